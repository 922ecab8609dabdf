"""The same input goes to a table of each engine, and Java's outcome is the expected one."""

import json
from dataclasses import replace

import pyarrow.parquet as pq
import pytest
from column_types import BIGINT, FLAT, INT, NESTED, STRING
from engines import Table, write


def twins(table, commits, alluvium, java, creator=None):
    tables = [replace(table, path=table.path.with_name(name)) for name in ("ours", "theirs")]
    for engine, twin in zip((alluvium, java), tables, strict=True):
        (creator or engine).create(twin)
        engine.write(twin, commits)
    return tables


def assert_same_rows(tables, alluvium, java):
    expected = tables[1].by_key(java.read(tables[1]))
    assert expected
    for table in tables:
        for engine in (alluvium, java):
            assert table.by_key(engine.read(table)) == expected


@pytest.mark.parametrize(
    "options",
    [
        {"ignore-delete": "true"},
        {"deduplicate.ignore-delete": "true"},
        {"ignore-update-before": "true"},
        {"sequence.field": "version"},
        {"sequence.field": "version", "sequence.field.sort-order": "descending"},
        {"sequence.field": "weight,label"},
        {"sequence.field": "seen"},
    ],
    ids=lambda options: ",".join(f"{key}={value}" for key, value in options.items()),
)
def test_row_rules(alluvium, java, path, rng, options):
    """`write-only`, because when a compaction drops a delete decides what a late row does."""
    columns = {
        "version": INT,
        "weight": FLAT["double"],
        "label": STRING,
        "seen": FLAT["timestamp9"],
    }
    table = Table(path, {"id": INT, **columns}, ["id"], options={"write-only": "true", **options})
    commits = [table.random_rows(rng, 150, id=lambda: rng.randrange(80)) for _ in range(3)]
    tables = twins(table, commits, alluvium, java)
    assert_same_rows(tables, alluvium, java)
    alluvium.compact(tables[0], full=True)
    assert_same_rows(tables, alluvium, java)


def test_column_defaults(alluvium, java, path, rng):
    defaults = {"part": "7", "string": "'n/a'", "decimal4": "1.5", "date": "2024-02-29"}
    defaults |= {"bytes": "ab", "boolean": "true", "timestamp3": "'2024-01-02 03:04:05'"}
    columns = {"id": INT, **{name: FLAT.get(name, INT) for name in defaults}}
    table = Table(path, columns, ["id"], ["part"], defaults=defaults)
    tables = twins(table, [table.random_rows(rng, 99)], alluvium, java, creator=java)
    assert_same_rows(tables, alluvium, java)
    assert all(None not in row.values() for row in alluvium.read(tables[0]))


def test_manifests_say_the_same_of_the_same_rows(alluvium, java, path, rng):
    # Binaries have bounds from Java 2.0 on, but earlier releases would misread them.
    without_bounds = ("float", "double", "timestamp9", "instant9", "binary", "bytes")
    columns = {name: t for name, t in FLAT.items() if name not in without_bounds}
    table = Table(path, {"id": BIGINT, **columns}, ["id", "string"], options={"write-only": "true"})
    commits = [table.random_rows(rng, count) for count in (30, 30)]

    def facts(twin):
        files = [{**file, "name": None, "bytes": None} for file in java.step("files", twin)]
        return sorted(files, key=lambda file: (file["bucket"], file["sequence"]))

    ours, theirs = twins(table, commits, alluvium, java)
    assert facts(ours) == facts(theirs)


def test_schema_files_and_parquet_schemas_are_javas(alluvium, java, path, rng):
    table = Table(path, {"id": BIGINT, **FLAT, **NESTED}, ["id"], options={"bucket": "1"})

    def facts(twin):
        schema = json.loads((twin.path / "schema" / "schema-0").read_text())
        parquet = str(pq.ParquetFile(next(twin.path.rglob("*.parquet"))).schema)
        return {**schema, "timeMillis": None}, parquet.splitlines()[1:]

    ours, theirs = twins(table, [table.random_rows(rng, 3)], alluvium, java)
    assert facts(ours) == facts(theirs)


def test_java_prunes_nothing_wrongly_by_our_statistics(alluvium, java, path, rng):
    options = {"target-file-row-num": "2", "compaction.force-rewrite-all-files": "true"}
    table = Table(path, {"id": INT, "part": STRING, **FLAT}, ["id"], ["part"], options)
    alluvium.create(table)
    write(alluvium, table, [table.random_rows(rng, 40, op=lambda: "+I")])
    alluvium.compact(table, full=True)
    for name, column_type in table.columns.items():
        for value in [None, *column_type.values]:
            wanted = [
                row
                for row in table.expected.values()
                if column_type.canonical(row[name]) == column_type.canonical(value)
            ]
            found = java.read(table, where=[name, value])
            assert table.by_key(found) == table.by_key(wanted), (name, value)
