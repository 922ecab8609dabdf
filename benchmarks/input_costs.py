"""How the costs of reading input grow: with a job's files, and with a record's size."""

import gzip
import json
import os
import shutil
import statistics
import subprocess
import time
from pathlib import Path

from bench import MIB, Bench, print_header, print_row, size_on_disk
from engines import Usage, measure

FILE_COUNTS = [2_000, 20_000]
COMMIT_COUNTS = [300, 3_000]
COMMA_SIZES_MIB = [6, 60]
RECORD_COUNTS = [20, 200]
RECORD_SIZE_BYTES = 4 * MIB
BUDGET = "--memory=128mb"


def report(bench: Bench) -> None:
    """Each case is at one and at ten times the size."""
    directory = bench.scratch / "input-costs"
    for case in (report_files, report_commits, report_commas, report_records):
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir(parents=True)
        case(bench, directory)
    shutil.rmtree(directory)


def report_files(bench: Bench, directory: Path) -> None:
    print_header(["Files in one commit", "Seconds", "With `--job`", "Run again"])
    for count in FILE_COUNTS:
        write_files(directory, count)
        runs = []
        for _ in range(bench.repeat):
            plain = ingest(bench, bench.new_table(), directory, count)
            table = bench.new_table()
            first = ingest(bench, table, directory, count, "--job=load")
            again = ingest(bench, table, directory, 0, "--job=load")
            runs.append([plain.seconds, first.seconds, again.seconds])
        print_row(
            f"{count:,}", *(f"{statistics.median(own):.2f}" for own in zip(*runs, strict=True))
        )


def report_commits(bench: Bench, directory: Path) -> None:
    print_header(["Files, a commit each", "Snapshots, MiB", "With `--job`", "The job's own files"])
    for count in COMMIT_COUNTS:
        write_files(directory, count)
        sizes = []
        for flags in ([], ["--job=load"]):
            table = bench.new_table()
            ingest(bench, table, directory, count, "--commit-per-file", *flags)
            sizes.append(size_on_disk(table / "snapshot"))
        sizes.append(size_on_disk(table / "alluvium"))
        print_row(f"{count:,}", *(f"{size / MIB:.2f}" for size in sizes))


def report_commas(bench: Bench, directory: Path) -> None:
    print_header(
        ["A gzip with a row of commas", "Seconds to refuse (peak MiB)", f"With `{BUDGET}`"]
    )
    for size_mib in COMMA_SIZES_MIB:
        path = directory / "commas.csv.gz"
        with gzip.open(path, "wb") as file:
            file.write(b"id,v\n1,a\n")
            file.writelines(b"," * MIB for _ in range(size_mib))
        usages = [refusal(bench, path, flags) for flags in ([], [BUDGET])]
        print_row(f"{size_mib} MiB", *(f"{own.seconds:.2f} ({own.peak_mib:.0f})" for own in usages))


def report_records(bench: Bench, directory: Path) -> None:
    tables = {
        "No key": [],
        "Fixed buckets": ["--primary-key=id", "--option=bucket=2"],
        "Dynamic buckets": ["--primary-key=id"],
    }
    print_header([f"Records of 4 MiB, peak MiB with `{BUDGET}`", *tables])
    for count in RECORD_COUNTS:
        for name, header, form in (
            ("records.csv", "id,v\n", "{},{}\n"),
            ("records.jsonl", "", '{{"id":{},"v":"{}"}}\n'),
        ):
            path = directory / name
            with path.open("w") as file:
                file.write(header)
                for key in range(count):
                    file.write(form.format(key, "x" + os.urandom(RECORD_SIZE_BYTES // 2).hex()))
            usages = [
                ingest(bench, bench.new_table(), path, count, BUDGET, *flags)
                for flags in tables.values()
            ]
            print_row(f"{count} in `{path.suffix}`", *(f"{own.peak_mib:.0f}" for own in usages))
            path.unlink()


def write_files(directory: Path, count: int) -> None:
    for key in range(count):
        (directory / f"{key:05}.csv").write_text(f"id,v\n{key},a\n")


def ingest(bench: Bench, table: Path, source: Path, row_count: int, *flags: str) -> Usage:
    command = [str(bench.alluvium.binary), "ingest", str(table), str(source), "--create", "--json"]
    usage, summary = measure([*command, *flags])
    if (found := json.loads(summary)["rows"]) != row_count:
        raise SystemExit(f"{source} gave {found} rows, not {row_count}")
    return usage


def refusal(bench: Bench, source: Path, flags: list[str]) -> Usage:
    words = [bench.alluvium.binary, "ingest", bench.new_table(), source, "--create", *flags]
    command = [str(word) for word in words]
    start = time.perf_counter()
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        message = process.stderr.read() if process.stderr else ""
    if process.returncode != 4 or "line 3" not in message:
        raise SystemExit(f"{source} was not refused at its third line: {message}")
    return Usage(seconds, usage.ru_maxrss / 1024)
