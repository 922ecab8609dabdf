"""How costs grow with the depth of a type, the number of columns and the size of a join.

Each is timed at one and ten times the size.
"""

import json
import statistics
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from bench import Bench, print_header, print_row
from engines import Usage, measure

CELL_COUNT = 8_000_000
HEADER = ["Work", "Size", "Seconds", "Ten times the size", "Growth", "Peak MiB"]


def run(bench: Bench, *words: object) -> tuple[Usage, str]:
    return measure([str(bench.alluvium.binary), *map(str, words)])


def timed(bench: Bench, *words: object) -> Usage:
    command = [str(bench.alluvium.binary), *map(str, words)]
    usages = [measure(command, keeps_log=True)[0] for _ in range(bench.repeat)]
    seconds = statistics.median(usage.seconds for usage in usages)
    return Usage(seconds, max(usage.peak_mib for usage in usages))


def print_growth(work: str, size: str, usages: Sequence[Usage]) -> None:
    small, large = usages
    growth = f"{large.seconds / small.seconds:.1f}×"
    peaks = f"{small.peak_mib:.0f} / {large.peak_mib:.0f}"
    print_row(work, size, f"{small.seconds:.3f}", f"{large.seconds:.3f}", growth, peaks)


def read_nested(bench: Bench, depth: int) -> Usage:
    table, rows = bench.new_table(), bench.scratch / "nested.jsonl"
    line = '{"r":' + '{"a":' * depth + "1" + "}" * (depth + 1) + "\n"
    rows.write_text(line)
    column = f"--column=r={'ROW<a ' * depth}INT{'>' * depth}"
    run(bench, "ingest", table, rows, "--create", column, "--json")
    if run(bench, "read", table, "--output=jsonl")[1] != line:
        raise SystemExit(f"a ROW of depth {depth} came back changed")
    return timed(bench, "read", table, "--output=jsonl")


def save_wide(path: Path, column_count: int) -> None:
    """Neighbouring columns are shifted slices of one array, so this process stays small."""
    row_count = CELL_COUNT // column_count
    numbers = pa.array(range(row_count + column_count))
    columns = {f"c{index}": numbers.slice(index, row_count) for index in range(column_count)}
    pq.write_table(pa.table(columns), path)


def read_wide(bench: Bench, column_count: int) -> Usage:
    table, rows = bench.new_table(), bench.scratch / "wide.parquet"
    save_wide(rows, column_count)
    run(bench, "ingest", table, rows, "--create", "--json")
    first = json.loads(run(bench, "read", table, "--output=jsonl", "--where=c0 = 7")[1])
    if list(first.values()) != list(range(7, 7 + column_count)):
        raise SystemExit(f"a row of {column_count} columns came back changed")
    return timed(bench, "read", table, "--output=arrow")


def ingest_wide(bench: Bench, column_count: int) -> Usage:
    """The header is in capitals, so no name matches its column exactly."""
    table, rows = bench.new_table(), bench.scratch / "wide.csv"
    header = ",".join(f"c{index}" for index in range(column_count)) + "\n"
    line = ",".join(map(str, range(column_count))) + "\n"
    rows.write_text(header + line)
    run(bench, "ingest", table, rows, "--create", "--json")
    with rows.open("w") as file:
        file.write(header.upper())
        file.writelines(line for _ in range(CELL_COUNT // column_count))
    return timed(bench, "ingest", table, rows, "--json")


def report(bench: Bench) -> None:
    bench.scratch.mkdir(parents=True, exist_ok=True)
    print_header(HEADER)
    print_growth("Read a nested ROW", "Depth 3", [read_nested(bench, n) for n in (3, 30)])
    print_growth(
        f"Read {CELL_COUNT:,} values", "400 columns", [read_wide(bench, n) for n in (400, 4000)]
    )
    print_growth("Ingest them as CSV", "400 columns", [ingest_wide(bench, n) for n in (400, 4000)])


def join_and_merge(bench: Bench, row_count: int) -> tuple[Usage, Usage]:
    """Two tables with rows of 200 bytes, which share half their keys."""
    sql = ["sql", f"--warehouse={bench.new_table('joins')}", "-e"]
    for name, start in (("a", 0), ("b", row_count // 2)):
        columns = "k BIGINT, v STRING, PRIMARY KEY (k) NOT ENFORCED"
        rows = f"value, repeat(md5('{name}' || value), 6) FROM range({start}, {start + row_count})"
        run(bench, *sql, f"CREATE TABLE {name} ({columns}); INSERT INTO {name} SELECT {rows}")
    query = "SELECT count(*) FROM a JOIN b ON a.k = b.k WHERE a.v {} b.v"
    join, different = run(bench, *sql, query.format("<>"))
    merge = """MERGE INTO a USING b ON a.k = b.k
        WHEN MATCHED THEN UPDATE SET v = b.v WHEN NOT MATCHED THEN INSERT VALUES (b.k, b.v)"""
    merged = run(bench, *sql, merge)[0]
    same = run(bench, *sql, query.format("="))[1]
    counts = [int(text.split()[-1]) for text in (different, same)]
    if counts != [row_count // 2, row_count]:
        raise SystemExit(f"joins of {row_count} rows found {counts}")
    return join, merged


def report_joins(bench: Bench) -> None:
    joins, merges = zip(*(join_and_merge(bench, n) for n in (500_000, 5_000_000)), strict=True)
    print_header(HEADER)
    print_growth("Join", "500,000 rows a side", joins)
    print_growth("`MERGE`", "500,000 rows a side", merges)
