"""What a job file's transform costs, and the memory of a job of many tables."""

import json
import shutil
import statistics
from pathlib import Path
from typing import Any

from bench import Bench, print_header, print_row
from engines import Usage, measure
from formats import text_inputs

TYPES = ["amount=DECIMAL(12, 2)", "updated_at=TIMESTAMP(3)", "quantity=INT"]
# Every row passes the filter, so that both jobs write the same rows.
TRANSFORM = {
    "source-table": r"\.*",
    "projection": r"\*, DATE_FORMAT(updated_at, 'yyyy-MM-dd') AS dt",
    "filter": "quantity > 0",
}
TABLE_COUNTS = [100, 1_000]
ROUND_COUNT = 5
ROWS_IN_ROUND = 200


def report_transform(bench: Bench) -> None:
    inputs = bench.inputs("upsert")
    files = sorted(text_inputs(inputs.directory, bench.python).glob("*.json"))
    source = {"decimal-encoding": "base64", "column": TYPES, "primary-key": "order_id"}
    cases = {"None": [], "A computed column and a filter": [TRANSFORM]}
    runs: dict[str, list[Usage]] = {name: [] for name in cases}
    for name in list(cases) * bench.repeat:
        job = {
            "source": source | {"path": list(map(str, files))},
            "sink": {"table.properties.bucket": 4},
            "transform": cases[name],
            "route": [{"source-table": r"\.*", "sink-table": "lake.orders"}],
        }
        usage, warehouse = run(bench, job)
        runs[name].append(usage)
        check_rows(bench, warehouse, "lake.orders", inputs.expected["rows"])
    print_header(["Transform", "Seconds, median", "Against none", "Peak MiB"])
    medians = {name: statistics.median(own.seconds for own in runs[name]) for name in runs}
    for name, seconds in medians.items():
        peak_mib = max(own.peak_mib for own in runs[name])
        print_row(name, f"{seconds:.2f}", f"{seconds / medians['None']:.2f}×", f"{peak_mib:.0f}")


def report_tables(bench: Bench) -> None:
    print_header(["Tables", "Rows", "Seconds", "Peak MiB"])
    directory = bench.scratch / "many-tables"
    for count in TABLE_COUNTS:
        write_events(directory, count)
        source = {"path": str(directory), "primary-key": "id", "commit-per-file": True}
        usage, warehouse = run(bench, {"source": source, "sink": {}})
        for number in range(0, count, count // 10):
            check_rows(bench, warehouse, f"shop.t{number}", ROUND_COUNT * ROWS_IN_ROUND)
        row_count = count * ROUND_COUNT * ROWS_IN_ROUND
        print_row(f"{count:,}", f"{row_count:,}", f"{usage.seconds:.1f}", f"{usage.peak_mib:.0f}")
    shutil.rmtree(directory)


def write_events(directory: Path, table_count: int) -> None:
    """Each file has rows of every table, in turn."""
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    for number in range(ROUND_COUNT):
        with (directory / f"{number}.json").open("w") as file:
            for key in range(number * ROWS_IN_ROUND, (number + 1) * ROWS_IN_ROUND):
                row = json.dumps({"id": key, "name": f"customer {key}", "credit": key * 7})
                for table in range(table_count):
                    source = f'{{"db":"shop","table":"t{table}"}}'
                    file.write(f'{{"op":"c","after":{row},"source":{source}}}\n')


def run(bench: Bench, job: dict[str, Any]) -> tuple[Usage, Path]:
    warehouse = bench.new_table("warehouse")
    job["source"] |= {"type": "files", "format": "debezium-json"}
    job["sink"] |= {"type": "paimon", "catalog.properties.warehouse": str(warehouse)}
    path = bench.scratch / "job.yaml"
    path.write_text(json.dumps(job | {"pipeline": {"name": "bench", "parallelism": 2}}))
    return measure([str(bench.alluvium.binary), "run", str(path)], keeps_log=True)[0], warehouse


def check_rows(bench: Bench, warehouse: Path, table: str, count: int) -> None:
    query = f"SELECT count(*) FROM {table}"
    output = measure([str(bench.alluvium.binary), "sql", f"--warehouse={warehouse}", "-e", query])[
        1
    ]
    if int(output.split()[-1]) != count:
        raise SystemExit(f"{table} has {output.split()[-1]} rows, not {count}")
