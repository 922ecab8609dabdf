"""Time Alluvium and its peers on the same inputs, check their results, and print the ratios."""

import argparse
from collections.abc import Callable
from pathlib import Path

import budgets
import compactor
import distant_store
import formats
import growth
import iceberg
import index_memory
import input_costs
import job_files
import kafka_codecs
import metadata
import mirroring
import package
import queries
import reads
import shapes
import streaming
import tail_latency
import writes
from bench import Bench
from engines import Alluvium, Java

WRITE_CASES = [*writes.CASES, writes.COMPACTION]
REPORTS: dict[str, Callable[[Bench], None]] = {
    "budgets": budgets.report,
    "cluster-costs": package.report_costs,
    "compactor": compactor.report,
    "distant-store": distant_store.report,
    "formats": formats.report,
    "iceberg": iceberg.report,
    "index-memory": index_memory.report,
    "input-costs": input_costs.report,
    "joins": shapes.report_joins,
    "kafka": kafka_codecs.report,
    "many-commits": growth.report_commits,
    "many-files": growth.report_files,
    "many-rows": growth.report_rows,
    "many-tables": job_files.report_tables,
    "metadata": metadata.report,
    "mysql": mirroring.report_mysql,
    "postgres": mirroring.report_postgres,
    "python": package.report_python,
    "reads": reads.report,
    "shapes": shapes.report,
    "spark": package.report_spark,
    "sql": queries.report,
    "streaming": streaming.report,
    "tail": tail_latency.report,
    "transform": job_files.report_transform,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join([*WRITE_CASES, *REPORTS])}")
    parser.add_argument("--rows", type=int, help="input rows (default: the workload's own)")
    parser.add_argument("--repeat", type=int, default=3, help="runs of each engine (default: 3)")
    parser.add_argument("--alluvium", type=Path, required=True, help="the release binary")
    parser.add_argument("--peers", type=Path, required=True, help="from tests/interop/install")
    parser.add_argument("--scratch", type=Path, required=True, help="for inputs and tables")
    arguments = parser.parse_args()
    names = arguments.cases or [*writes.HEADLINE_CASES, writes.COMPACTION]
    if unknown := set(names) - {*WRITE_CASES, *REPORTS}:
        parser.error(f"unknown cases: {', '.join(sorted(unknown))}")

    alluvium, java = Alluvium(arguments.alluvium), Java(arguments.peers.resolve())
    bench = Bench(alluvium, java, arguments.scratch.resolve(), arguments.rows, arguments.repeat)
    if write_cases := [name for name in names if name in WRITE_CASES]:
        writes.report(bench, write_cases)
    for name in names:
        if name in REPORTS:
            REPORTS[name](bench)
    bench.delete_tables()


if __name__ == "__main__":
    main()
