"""What Iceberg metadata adds to writing, and whether that grows with a table's history or files."""

import json
import statistics
import subprocess
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from bench import Bench, print_header, print_row

VECTORS = {"deletion-vectors.enabled": "true"}
HOOK = {"metadata.iceberg.storage": "table-location"}
SETTINGS = {
    "None": {},
    "Version 2": HOOK,
    "Version 3": HOOK | {"metadata.iceberg.format-version": "3"},
}
WINDOW_COUNT = 200
PARTITION_COUNT = 1000


def report(bench: Bench) -> None:
    report_upsert(bench)
    print_header(["Table", "Milliseconds a commit", "With Iceberg metadata", "Added"])
    report_history(bench)
    report_files(bench)


def check(bench: Bench, table: Path) -> None:
    """`verify` compares the metadata with the table, file by file."""
    subprocess.run([bench.alluvium.binary, "verify", table], check=True, capture_output=True)


def report_upsert(bench: Bench) -> None:
    inputs = bench.inputs("upsert")
    times: dict[str, list[float]] = {name: [] for name in SETTINGS}
    for _ in range(bench.repeat):
        for name, options in SETTINGS.items():
            table = bench.new_table()
            times[name].append(bench.alluvium.ingest(inputs.job(VECTORS | options), table).seconds)
            check(bench, table)
    inputs.check(bench.java.digests(table))
    print_header(["Iceberg metadata", "Seconds, median", "Range", "Time against none"])
    for name, own in times.items():
        median = statistics.median(own)
        ratio = median / statistics.median(times["None"])
        print_row(name, f"{median:.2f}", f"{min(own):.2f} to {max(own):.2f}", f"{ratio:.2f}×")


def commit_millis(table: Path) -> list[int]:
    """From each commit of rows to the next."""
    snapshots = (json.loads(path.read_text()) for path in table.glob("snapshot/snapshot-*"))
    times = sorted(own["timeMillis"] for own in snapshots if own["commitKind"] == "APPEND")
    return [later - earlier for earlier, later in pairwise(times)]


def print_costs(name: str, without: list[int], hooked: list[int]) -> None:
    means = [statistics.mean(without), statistics.mean(hooked)]
    print_row(name, *(f"{own:.1f}" for own in means), f"{means[1] - means[0]:.1f}")


def report_history(bench: Bench) -> None:
    runs = []
    for options in ({}, HOOK):
        table = bench.new_table()
        bench.alluvium.ingest(bench.inputs("trickle-long").job(VECTORS | options), table)
        check(bench, table)
        runs.append(commit_millis(table))
    for count in (2 * WINDOW_COUNT, len(runs[0])):
        print_costs(f"{count:,} commits", *(own[count - WINDOW_COUNT : count] for own in runs))


def report_files(bench: Bench) -> None:
    """Each large commit adds a file to every partition, and each small one a single file."""
    options = {"bucket": "-1", "write-only": "true"}
    large = bench.inputs("files").job(options, [])
    small = bench.inputs("one-row").job({}).inputs
    for large_count in (1, 100):
        runs = []
        for more in ({}, HOOK):
            table = bench.new_table()
            job = replace(large, options=large.options | more)
            for file in large.inputs[:1] * large_count:
                bench.alluvium.ingest(replace(job, inputs=[file]), table)
            copies = [bench.scratch / f"row-{own}.parquet" for own in range(WINDOW_COUNT + 1)]
            for copy in copies:
                copy.write_bytes(small[0].read_bytes())
            bench.alluvium.ingest(replace(job, inputs=copies), table)
            check(bench, table)
            runs.append(commit_millis(table)[-WINDOW_COUNT:])
        print_costs(f"{large_count * PARTITION_COUNT:,} files", *runs)
