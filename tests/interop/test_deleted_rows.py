"""Rows that a table drops without a delete record: by deletion vectors, and by their age."""

import time

import pytest
from column_types import BIGINT, FLAT, INT, STRING
from engines import Table, write

VECTORS = {"deletion-vectors.enabled": "true"}


@pytest.mark.parametrize("wide", ["false", "true"])
@pytest.mark.parametrize("file_format", ["parquet", "avro", "orc"])
def test_turns_at_a_table_with_vectors(first, second, java, path, rng, wide, file_format):
    options = VECTORS | {"deletion-vectors.bitmap64": wide, "file.format": file_format}
    options |= {"bucket": "-1", "changelog-producer": "lookup"}
    table = Table(path, {"id": STRING, "n": INT, "v": BIGINT}, ["id", "n"], options=options)
    first.create(table)
    write(first, table, [table.random_rows(rng, 9000, n=lambda: rng.randrange(900))])
    for writer in (first, second, first, second):
        write(writer, table, [table.random_rows(rng, 90, n=lambda: rng.randrange(900))])
        assert sum(file["rows"] for file in java.step("files", table)) > len(table.expected)
        table.check(first, second)
    first.compact(table, full=True)
    table.check(first, second)
    assert sum(file["rows"] for file in java.step("files", table)) == len(table.expected)


def test_level_0_is_out_of_sight_unless_merged_on_read(first, second, alluvium, java, path, rng):
    table = Table(path, {"id": INT, "v": BIGINT}, ["id"], options=VECTORS | {"write-only": "true"})
    first.create(table)
    write(first, table, [table.random_rows(rng, 200, id=lambda: rng.randrange(99))])
    second.compact(table, full=False)
    late = table.random_rows(rng, 30, id=lambda: rng.randrange(99))
    first.write(table, [late])
    table.check(first, second)
    table.apply([late])
    merged = {"deletion-vectors.merge-on-read": "true"}
    for rows in (
        java.read(table, options=merged),
        alluvium.read(table, f"-o{next(iter(merged))}=true"),
    ):
        assert table.by_key(rows) == table.by_key(table.expected.values())


@pytest.mark.parametrize("wide", ["false", "true"])
@pytest.mark.parametrize("buckets", [{"bucket": "-1"}, {"bucket": "1", "bucket-key": "id"}])
def test_rows_that_java_deleted_from_a_table_without_a_key(
    alluvium, java, path, rng, wide, buckets
):
    options = VECTORS | buckets | {"deletion-vectors.bitmap64": wide, "rowkind.field": None}
    table = Table(path, {"id": INT, "v": STRING}, [], options=options)
    java.create(table)
    java.write(table, [table.random_rows(rng, 50) for _ in range(2)])
    java.step("deletePositions", table, positions=[0, 7, 8, 9, 49])
    assert len(kept := java.read(table)) == 90
    table.apply([kept])
    table.check(alluvium)
    write(alluvium, table, [table.random_rows(rng, 5) for _ in range(3)])
    alluvium.compact(table, full=True)
    table.check(alluvium, java)
    assert len(java.step("files", table)) == 3


@pytest.mark.parametrize(
    "column_type,spell",
    [
        (INT, int),
        (BIGINT, lambda seconds: int(seconds * 1000)),
        (FLAT["timestamp3"], lambda seconds: time.strftime("%FT%T.000", time.gmtime(seconds))),
    ],
    ids=["seconds", "milliseconds", "timestamp"],
)
@pytest.mark.parametrize("more", [{}, VECTORS], ids=["merged", "vectors"])
def test_old_records_expire_in_compaction(first, second, path, rng, column_type, spell, more):
    options = {"record-level.expire-time": "1 h", "record-level.time-field": "seen", **more}
    options |= {"write-only": "true", "bucket": "1"}
    table = Table(path, {"id": INT, "seen": column_type}, ["id"], options=options)
    old, recent = (spell(time.time() - age) for age in (4000, 3000))
    rows = [{"id": key, "seen": [old, recent, None][key % 3], "op": "+I"} for key in range(30)]
    first.create(table)
    write(first, table, [rows])
    second.compact(table, full=True)
    table.replace([], lambda row: row["seen"] == old)
    table.check(first, second)
