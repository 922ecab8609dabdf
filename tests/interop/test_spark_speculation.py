"""Two attempts of one task write at once."""

import time
from pathlib import Path
from types import SimpleNamespace

import alluvium
import alluvium.spark
import pytest
import spark_cluster
from pyspark import TaskContext
from servers import free_port

pytestmark = pytest.mark.heavy
ROW_COUNT = 60_000


@pytest.fixture
def spark(tmp_path):
    settings = {
        "spark.executor.memory": "512m",
        "spark.speculation": "true",
        "spark.speculation.efficiency.enabled": "false",
        "spark.speculation.quantile": "0.5",
    }
    with (
        spark_cluster.two_hosts(tmp_path, free_port()) as master,
        spark_cluster.session(master, tmp_path, settings) as session,
    ):
        yield session


def test_only_one_attempts_files_are_committed(spark, java, tmp_path):
    columns = {"id": "BIGINT", "padding": "STRING"}
    options = {"target-file-row-num": 5_000, "write-only": True}
    table = alluvium.Catalog(tmp_path).create_table("t", columns, options=options)
    stalled = tmp_path / "stalled"

    def stall_once(batches):
        """The slow attempt has given the writer all its rows, and stays alive."""
        yield from batches
        if (TaskContext.get().partitionId(), TaskContext.get().attemptNumber()) == (0, 0):
            stalled.touch()
            time.sleep(240)
            (tmp_path / "woke").touch()

    frame = spark.range(ROW_COUNT, numPartitions=2).selectExpr("id", "repeat('x', 500) padding")
    alluvium.spark.write(frame.mapInArrow(stall_once, frame.schema), table)
    assert stalled.exists() and not (tmp_path / "woke").exists()
    committed = table.scan(system_table="files").to_arrow().num_rows
    on_disk = len(list(Path(table.location).glob("bucket-0/*")))
    assert on_disk > committed, "the slow attempt wrote nothing"
    rows = java.read(SimpleNamespace(path=table.location, storage={}))
    assert sorted(int(row["id"]) for row in rows) == list(range(ROW_COUNT))
