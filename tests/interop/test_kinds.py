"""The two engines take turns on each kind of table."""

import json
from collections import defaultdict

import pytest
from column_types import BIGINT, INT, STRING
from engines import Table, write

COLUMNS = {"id": BIGINT, "part": INT, "text": STRING}
SMALL_BUCKETS = {"bucket": "-1", "dynamic-bucket.target-row-num": "9"}
# Java's delete of a moved key takes its kind from the new row's `rowkind.field`, and is lost.
PLAIN = {"rowkind.field": None}

KINDS = {
    "fixed": (["id", "part"], {}),
    "dynamic": (["id", "part"], SMALL_BUCKETS),
    "dynamic-capped": (["id", "part"], {**SMALL_BUCKETS, "dynamic-bucket.max-buckets": "4"}),
    "cross-partition": (["id"], {**SMALL_BUCKETS, **PLAIN}),
    "append": ([], {"bucket": "-1", **PLAIN}),
    "queue": ([], {"bucket-key": "id", **PLAIN}),
}


def table_of(kind, path, **options):
    key, defaults = KINDS[kind]
    return Table(path, COLUMNS, key, ["part"], defaults | options)


def rows_for(table, rng, count=30, parts=(1, 2)):
    return table.random_rows(
        rng, count, id=lambda: rng.randrange(70), part=lambda: rng.choice(parts)
    )


@pytest.mark.parametrize("file_format", ["parquet", "avro", "orc"])
@pytest.mark.parametrize("kind", KINDS)
def test_turns(first, second, java, path, rng, kind, file_format):
    table = table_of(kind, path, **{"file.format": file_format})
    first.create(table)
    for turn, parallelism in enumerate([2, 1, 3, 2]):
        writer, other = (first, second) if turn % 2 == 0 else (second, first)
        write(writer, table, [rows_for(table, rng) for _ in range(3)], parallelism=parallelism)
        table.check(first, second)
        other.compact(table, full=turn == 1)
    table.check(first, second)
    assert "COMPACT" in {snapshot["commitKind"] for snapshot in table.snapshots()}

    files = java.step("files", table)
    assert table.snapshots()[-1]["totalRecordCount"] == sum(file["rows"] for file in files)
    assert (max(file["bucket"] for file in files) == 0) == (kind == "append")
    java.step("expire", table)
    table.check(first, second)
    assert {p.name for p in path.rglob("data-*")} == {file["name"] for file in files}
    if kind.startswith("dynamic"):
        buckets = list(path.glob("part=*/bucket-*"))
        assert len(buckets) <= len(list(path.glob("index/index-*"))) <= len(buckets) + 2


def test_our_deletes_and_moves_across_partitions(alluvium, java, path, rng):
    table = table_of("cross-partition", path, **{"rowkind.field": "op"})
    alluvium.create(table)
    for parallelism in (1, 3, 2):
        commits = [rows_for(table, rng, 60, (None, 1, 2)) for _ in range(2)]
        write(alluvium, table, commits, parallelism=parallelism)
        table.check(alluvium, java)


def test_a_queue_keeps_the_order_of_each_bucket(first, second, alluvium, path, rng):
    table = Table(path, {"id": INT, "n": INT}, [], options={"bucket-key": "id", **PLAIN})
    numbers = iter(range(10_000))
    draws = {"id": lambda: rng.randrange(9), "n": lambda: next(numbers)}

    def orders(rows):
        by_id = defaultdict(list)
        for row in rows:
            by_id[row["id"]].append(row["n"])
        return by_id

    first.create(table)
    for writer, other in [(first, second), (second, first)] * 2:
        write(writer, table, [table.random_rows(rng, 20, **draws) for _ in range(7)])
        # Java's full compaction joins files in the order of a heap, not of their rows.
        other.compact(table, full=other is alluvium)
        for engine in (first, second):
            assert orders(engine.read(table)) == orders(table.expected.values())


def test_a_queue_puts_ids_where_java_does(alluvium, java, path):
    def buckets(engine):
        options = {"bucket": "5", "bucket-key": "id", "write-only": "true", **PLAIN}
        table = Table(path.with_name(type(engine).__name__), {"id": BIGINT}, [], options=options)
        engine.create(table)
        write(engine, table, [[{"id": key, "op": "+I"}] for key in range(1, 9)])
        return {f["valueStats"]["min"]["id"]: f["bucket"] for f in java.step("files", table)}

    expected = buckets(java)
    assert buckets(alluvium) == expected
    assert len(expected) == 8


def test_java_writes_a_queue_whose_bucket_key_we_chose(alluvium, java, path, rng):
    table = Table(path, COLUMNS, [], ["part"], PLAIN)
    alluvium.create(table)
    for engine in (alluvium, java):
        write(engine, table, [rows_for(table, rng)])
    table.check(alluvium, java)
    stored = json.loads((path / "schema" / "schema-0").read_text())["options"]
    assert stored["bucket-key"] == "id,text,op"


@pytest.mark.parametrize("static", [None, {"part": "1"}], ids=["dynamic", "static"])
@pytest.mark.parametrize("kind", ["fixed", "dynamic", "append", "queue"])
def test_we_overwrite_and_java_goes_on(alluvium, java, path, rng, kind, static):
    table = table_of(kind, path)
    java.create(table)
    write(java, table, [rows_for(table, rng)])
    for count in (30, 0):
        rows = rows_for(table, rng, count, parts=[1])
        alluvium.overwrite(table, rows, static)
        table.replace(rows, lambda row, rows=rows: row["part"] == 1 and bool(rows or static))
        table.check(alluvium, java)
        write(java, table, [rows_for(table, rng)], parallelism=2)
        java.step("expire", table)
        table.check(alluvium, java)


@pytest.mark.parametrize("kind", ["fixed", "queue"])
def test_one_rescales_and_the_other_goes_on(first, second, alluvium, java, path, rng, kind):
    table = table_of(kind, path)
    first.create(table)
    write(second, table, [rows_for(table, rng)])
    alluvium.succeed("alter", path, "-o", "bucket=5")
    if first is alluvium:
        alluvium.succeed("compact", path, "--rescale")
    else:
        java.overwrite(table, java.read(table))
    assert table.snapshots()[-1]["commitKind"] == "OVERWRITE"
    write(second, table, [rows_for(table, rng, 99)])
    table.check(first, second)
    assert {file["bucket"] for file in java.step("files", table)} == set(range(5))
