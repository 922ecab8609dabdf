"""Time Alluvium and Java Paimon on the same inputs, check their tables, and print the ratios."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import formats
import index_memory
import queries
import reads
import tail_latency
from engines import Alluvium, Engine, Java, Job, Usage

MIB = 1 << 20
WRITER_COUNT = 2


@dataclass(frozen=True)
class Case:
    workload: str
    options: dict[str, str] = field(default_factory=dict)
    primary_key: list[str] | None = None  # in place of the workload's
    sums: str = "sums"  # which of the generator's sums the table must have


NO_BUCKETS = {"bucket": "-1"}
SUMMING = {"merge-engine": "aggregation"} | {
    f"fields.{name}.aggregate-function": "sum" for name in ("customer_id", "quantity", "amount")
}
CASES = {
    "upsert": Case("upsert"),
    "load": Case("load"),
    "upsert-write-only": Case("upsert", {"write-only": "true"}),
    "upsert-string-key": Case("upsert-string-key"),
    "partial-update": Case("upsert", {"merge-engine": "partial-update"}),
    "aggregation": Case("upsert", SUMMING, sums="input_sums"),
    "lookup-changelog": Case("upsert", {"changelog-producer": "lookup"}),
    "deletion-vectors": Case("upsert", {"deletion-vectors.enabled": "true"}),
    "trickle": Case("trickle"),
    "append": Case("append", NO_BUCKETS),
    "upsert-dynamic": Case("upsert", NO_BUCKETS),
    "upsert-cross-partition": Case("upsert-moving", NO_BUCKETS),
    "partitions-fixed": Case("partitions", primary_key=["order_id", "region"]),
    "partitions-dynamic": Case("partitions", NO_BUCKETS, ["order_id", "region"]),
    "partitions-append": Case("partitions", NO_BUCKETS, []),
}
OTHER_CASES = ["formats", "index-memory", "reads", "sql", "tail"]
DEFAULT_CASES = ["upsert", "load"]


@dataclass(frozen=True)
class Run:
    usage: Usage
    live_bytes: int
    written_bytes: int


def inputs_of(workload: str, rows: int | None, scratch: Path) -> Path:
    """Generate a workload unless it is there. A child does it: on Linux, a process's peak memory
    starts at its parent's, so this one has to stay small."""
    directory = scratch / f"{workload}-{rows or 'default'}"
    if not (directory / "expected.json").exists():
        shutil.rmtree(directory, ignore_errors=True)
        generator = Path(__file__).with_name("workloads.py")
        size = ["--rows", str(rows)] if rows else []
        subprocess.run([sys.executable, generator, workload, directory, *size], check=True)
    return directory


def run_once(engine: Engine, java: Java, case: Case, inputs: Path, table: Path) -> Run:
    """Java reads every result, so the check also shows that it can read Alluvium's tables."""
    expected = json.loads((inputs / "expected.json").read_text())
    files = sorted(inputs.glob("*.parquet"))
    key = expected["primary_key"] if case.primary_key is None else case.primary_key
    job = Job(files, key, expected["partition_by"], {"bucket": "4", **case.options}, WRITER_COUNT)
    shutil.rmtree(table, ignore_errors=True)
    # Java does not fsync, and the next run must not pay for its dirty pages.
    os.sync()
    usage = engine.ingest(job, table)
    found, wanted = java.sums(table), {"rows": expected["rows"], **expected[case.sums]}
    if found != wanted:
        raise SystemExit(f"{engine.name} left {found} in {table}, not {wanted}")
    written_bytes = sum(path.stat().st_size for path in table.rglob("*") if path.is_file())
    run = Run(usage, java.live_bytes(table), written_bytes)
    shutil.rmtree(table)
    return run


def report_line(case: str, engine: str, runs: list[Run], java_seconds: float) -> str:
    times = [run.usage.seconds for run in runs]
    cells = [
        case,
        engine,
        f"{statistics.median(times):.1f} ({min(times):.1f} to {max(times):.1f})",
        f"{java_seconds / statistics.median(times):.1f}×",
        f"{max(run.usage.peak_mib for run in runs):.0f}",
        f"{statistics.median(run.live_bytes for run in runs) / MIB:.0f}",
        f"{statistics.median(run.written_bytes for run in runs) / MIB:.0f}",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join([*CASES, *OTHER_CASES])}")
    parser.add_argument("--rows", type=int, help="input rows (default: the workload's own)")
    parser.add_argument("--repeat", type=int, default=3, help="runs of each engine (default: 3)")
    parser.add_argument("--alluvium", type=Path, required=True, help="the release binary")
    parser.add_argument("--peers", type=Path, required=True, help="from tests/interop/install")
    parser.add_argument("--scratch", type=Path, required=True, help="for inputs and tables")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - {*CASES, *OTHER_CASES}:
        parser.error(f"unknown cases: {', '.join(sorted(unknown))}")

    scratch = arguments.scratch.resolve()
    java = Java(arguments.peers)
    alluvium = Alluvium(arguments.alluvium)
    engines: list[Engine] = [alluvium, java]
    names = [name for name in arguments.cases or DEFAULT_CASES if name in CASES]
    if names:
        print("| Case | Engine | Seconds, median | Speed | Peak MiB | Live MiB | On disk MiB |")
        print("|---|---|---|---|---|---|---|")
    for name in names:
        case = CASES[name]
        inputs = inputs_of(case.workload, arguments.rows, scratch)
        runs: dict[str, list[Run]] = {engine.name: [] for engine in engines}
        # Alternating spreads the machine's drift over both engines.
        for engine in engines * arguments.repeat:
            runs[engine.name].append(run_once(engine, java, case, inputs, scratch / "table"))
        java_seconds = statistics.median(run.usage.seconds for run in runs[java.name])
        for engine in engines:
            print(report_line(name, engine.name, runs[engine.name], java_seconds), flush=True)
    if "formats" in arguments.cases:
        inputs = inputs_of("upsert", arguments.rows, scratch)
        formats.report(alluvium, java, inputs, scratch, arguments.repeat)
    if "index-memory" in arguments.cases:
        inputs = inputs_of("keys", arguments.rows, scratch)
        print(index_memory.report(alluvium, java, inputs, scratch / "table"))
    if "reads" in arguments.cases:
        inputs = inputs_of("upsert", arguments.rows, scratch)
        reads.report(alluvium, java, inputs, scratch, arguments.repeat)
    if "sql" in arguments.cases:
        inputs = inputs_of("upsert", arguments.rows, scratch)
        queries.report(alluvium, inputs, scratch, arguments.repeat)
    if "tail" in arguments.cases:
        print(tail_latency.report(alluvium, scratch / "table"))


if __name__ == "__main__":
    main()
