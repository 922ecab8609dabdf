"""Write a workload through the Python package or Spark, and print the times as JSON.

Usage: python package_writes.py JOB   JOB is JSON; see `package.py`
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import alluvium
import pyarrow as pa
import pyarrow.parquet as pq

WARM_UP_ROW_COUNT = 200_000
# Each has one of the machine's two cores.
SPARK_MASTER = "local-cluster[2,1,4096]"


def create(job: Any, name: str) -> alluvium.Table:
    keys = {"primary_key": job["primary_key"], "partition_by": job["partition_by"]}
    catalog, schema = alluvium.Catalog(job["warehouse"]), pq.read_schema(job["inputs"][0])
    return catalog.create_table(name, schema, options=job["options"], **keys)


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def one_stream(job: Any) -> float:
    commit_rows = pq.read_metadata(job["inputs"][0]).num_rows
    batches = (batch for path in job["inputs"] for batch in pq.ParquetFile(path).iter_batches())
    return timed(lambda: create(job, job["table"]).write(batches, commit_rows=commit_rows))


def call_per_file(job: Any) -> float:
    table = create(job, job["table"])
    return timed(lambda: [table.write(pq.read_table(path)) for path in job["inputs"]])


def from_memory(job: Any) -> float:
    files = [pq.read_table(path) for path in job["inputs"]]
    return timed(lambda: create(job, job["table"]).write(files, commit_rows=len(files[0])))


def on_spark(job: Any) -> float:
    """One job for each input, on executors that have done a small write before."""
    import alluvium.spark
    import spark_cluster
    from pyspark.sql import DataFrame

    settings = {"spark.executor.memory": "3g"}
    if job["connector"]:
        settings |= {
            "spark.driver.extraClassPath": job["connector"],
            "spark.executor.extraClassPath": job["connector"],
            "spark.sql.catalog.paimon": "org.apache.paimon.spark.SparkCatalog",
            "spark.sql.catalog.paimon.warehouse": f"file:{job['warehouse']}",
            "spark.sql.extensions": "org.apache.paimon.spark.extensions.PaimonSparkSessionExtensions",  # noqa: E501
        }

    def write(frames: list[DataFrame], table: alluvium.Table) -> None:
        for frame in frames:
            if job["connector"]:
                frame.writeTo(f"paimon.{table.name}").append()
            else:
                alluvium.spark.write(frame, table)

    with spark_cluster.session(SPARK_MASTER, Path(job["warehouse"], "spark"), settings) as spark:
        warm_up = create(job, f"{job['table']}_{time.time_ns()}")
        write([spark.read.parquet(job["inputs"][0]).sample(job["warm_up_share"])] * 3, warm_up)
        table = create(job, job["table"])
        frames = [spark.read.parquet(path) for path in job["inputs"]]
        return timed(lambda: write(frames, table))


def main() -> None:
    job = json.loads(sys.argv[1])
    row_count = pq.read_metadata(job["inputs"][0]).num_rows
    job["warm_up_share"] = min(1.0, WARM_UP_ROW_COUNT / row_count)
    # pyarrow imports pandas on first use.
    pa.array([1])
    ways = {way.__name__: way for way in (one_stream, call_per_file, from_memory, on_spark)}
    print(json.dumps({"seconds": ways[job["way"]](job)}))


if __name__ == "__main__":
    main()
