"""`compact --watch` beside Paimon's dedicated compaction job on Flink, while another job writes."""

import contextlib
import json
import os
import shutil
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import flink_jobs
from bench import MIB, Bench, print_header, print_row, size_on_disk
from engines import peak_mib

TABLES = ("a", "b")
COMMIT_INTERVAL_SECONDS = 3
# Both compactors have caught up by then, which the count of sorted runs shows.
SETTLING_SECONDS = 15
DISCOVERY = "continuous.discovery-interval=1s"

Compactor = Callable[[Bench, Path], contextlib.AbstractContextManager[int]]


@dataclass(frozen=True)
class Cost:
    cpu_seconds: float
    peak_mib: float
    compaction_count: int
    on_disk_mib: float
    most_runs: int


@contextlib.contextmanager
def ours(bench: Bench, warehouse: Path) -> Iterator[int]:
    words = [f"--warehouse={warehouse}", "compact", "db.*", "--watch", f"-o{DISCOVERY}"]
    with subprocess.Popen([bench.alluvium.binary, *words], stderr=subprocess.DEVNULL) as process:
        try:
            yield process.pid
        finally:
            process.kill()


@contextlib.contextmanager
def flink(bench: Bench, warehouse: Path) -> Iterator[int]:
    home = flink_jobs.installed(bench, "flink")
    script = [
        "SET 'table.dml-sync' = 'false'",
        "SET 'parallelism.default' = '2'",
        f"SET 'execution.checkpointing.interval' = '{COMMIT_INTERVAL_SECONDS}s'",
        f"CREATE CATALOG p WITH ('type' = 'paimon', 'warehouse' = '{warehouse}')",
        "USE CATALOG p",
        f"CALL sys.compact_database(including_databases => 'db', table_options => '{DISCOVERY}')",
    ]
    with flink_jobs.submitted(home, home.glob("jars/*"), "3g", warehouse, script) as process:
        yield process.pid


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def cost_of(compactor: Compactor, bench: Bench) -> Cost:
    inputs = bench.inputs("upsert")
    job = inputs.job({"write-only": "true"})
    warehouse = bench.scratch / "compacted"
    shutil.rmtree(warehouse, ignore_errors=True)
    tables = [warehouse / "db.db" / name for name in TABLES]

    def commit(file: Path) -> None:
        for table in tables:
            bench.alluvium.ingest(replace(job, inputs=[file]), table)

    commit(job.inputs[0])
    with compactor(bench, warehouse) as pid:
        # The start of the JVM and of its job is left out.
        time.sleep(SETTLING_SECONDS)
        start = cpu_seconds(pid)
        for file in job.inputs[1:]:
            due = time.monotonic() + COMMIT_INTERVAL_SECONDS
            commit(file)
            time.sleep(max(0, due - time.monotonic()))
        time.sleep(SETTLING_SECONDS)
        used, peak = cpu_seconds(pid) - start, peak_mib(pid)

    def rows(table: Path, suffix: str) -> list[dict[str, object]]:
        words = [str(bench.alluvium.binary), "read", f"{table}${suffix}", "--output=jsonl"]
        return [json.loads(line) for line in subprocess.check_output(words).splitlines()]

    kinds = [own["commit_kind"] for table in tables for own in rows(table, "snapshots")]
    run_counts: Counter[object] = Counter()
    for table in tables:
        inputs.check(bench.java.digests(table))
        files = rows(table, "files")
        runs = {(own["bucket"], own["level"] or own["file_path"]) for own in files}
        run_counts.update((table, bucket) for bucket, _ in runs)
    on_disk_mib = size_on_disk(warehouse) / MIB
    shutil.rmtree(warehouse)
    return Cost(used, peak, kinds.count("COMPACT"), on_disk_mib, max(run_counts.values()))


def report(bench: Bench) -> None:
    costs = {"Alluvium": cost_of(ours, bench), "Flink": cost_of(flink, bench)}
    names = ["Engine", "CPU seconds", "Against Alluvium", "Peak MiB", "Compactions"]
    print_header([*names, "On disk MiB", "Most runs left in a bucket"])
    for name, own in costs.items():
        ratio = own.cpu_seconds / costs["Alluvium"].cpu_seconds
        figures = [f"{own.cpu_seconds:.1f}", f"{ratio:.1f}×", f"{own.peak_mib:.0f}"]
        print_row(name, *figures, own.compaction_count, f"{own.on_disk_mib:.0f}", own.most_runs)
