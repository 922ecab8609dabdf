"""Tables whose schema or options Java has changed, or that use what Alluvium lacks."""

import pytest
from column_types import BIGINT, FLAT, INT, STRING, Array, Row
from engines import Table, write


@pytest.mark.parametrize("file_format", ["parquet", "avro", "orc"])
def test_old_files_are_read_by_field_id(alluvium, java, path, rng, file_format):
    columns = {"id": INT, "a": INT, "b": STRING, "c": FLAT["float"], "r": Row(x=INT, y=STRING)}
    table = Table(path, columns, ["id"], options={"file.format": file_format})
    draws = {"id": lambda: rng.randrange(60)}
    java.create(table)
    write(alluvium, table, [table.random_rows(rng, 30, **draws)])
    write(java, table, [table.random_rows(rng, 30, **draws)])
    first_state = table.by_key(table.expected.values())
    old_table = Table(path, columns, ["id"])

    changes = [
        {"change": "drop", "name": "b"},
        {"change": "rename", "name": "a", "to": "b"},
        {"change": "retype", "name": "b", "type": "BIGINT"},
        {"change": "retype", "name": "c", "type": "DOUBLE"},
        {"change": "drop", "name": "r.y"},
        {"change": "rename", "name": "r.x", "to": "y"},
        {"change": "add", "name": "r.x", "type": "INT"},
        {"change": "add", "name": "a", "type": Array(INT).json},
    ]
    for change in changes:
        java.step("alter", table, changes=[change])
    table.columns = {"id": INT, "b": BIGINT, "c": FLAT["double"], "r": Row(y=INT, x=INT)}
    table.columns |= {"op": STRING, "a": Array(INT)}
    table.expected = {table.key_of(row): row for row in java.read(table)}
    assert len(table.expected) == len(first_state)
    table.check(alluvium)

    write(alluvium, table, [table.random_rows(rng, 30, **draws)])
    table.check(alluvium, java)
    alluvium.compact(table, full=True)
    table.check(alluvium, java)
    assert old_table.by_key(alluvium.read(table, "--snapshot=2")) == first_state


def test_a_changed_bucket_count_blocks_writes_only(alluvium, java, path, rng):
    table = Table(path, {"id": INT}, ["id"])
    java.create(table)
    write(java, table, [table.random_rows(rng, 9, op=lambda: "+I")])
    java.step("alter", table, changes=[{"change": "option", "name": "bucket", "to": "5"}])
    result = alluvium.run("ingest", path, "-", "--format=csv", stdin="id,op\n1,+I\n")
    assert result.returncode == 4 and "option 'bucket' is 5" in result.stderr
    table.check(alluvium)


@pytest.mark.parametrize(
    ("key", "value", "is_readable"),
    [
        ("index-file-in-data-file-dir", "true", False),
        ("changelog.num-retained.max", "20", True),
    ],
)
def test_missing_features_are_refused_by_name(alluvium, java, path, key, value, is_readable):
    table = Table(path, {"id": INT}, ["id"], options={key: value})
    java.create(table)
    write(java, table, [[{"id": 1, "op": "+I"}]])
    files = sorted(path.rglob("*"))
    commands = [["ingest", path, "-", "--format=csv"], ["compact", path, "--full"]]
    for command in commands + ([] if is_readable else [["read", path]]):
        result = alluvium.run(*command, stdin="id,op\n2,+I\n")
        assert result.returncode == 4 and f"option '{key}'" in result.stderr
    assert sorted(path.rglob("*")) == files
    if is_readable:
        table.check(alluvium)


def test_ignore_delete_also_ignores_the_deletes_already_stored(alluvium, java, path, rng):
    table = Table(path, {"id": INT, "v": INT}, ["id"], options={"write-only": "true"})
    java.create(table)
    java.write(table, [table.random_rows(rng, 30, id=lambda: rng.randrange(30)) for _ in range(3)])
    count_before = len(java.read(table))
    java.step("alter", table, changes=[{"change": "option", "name": "ignore-delete", "to": "true"}])
    table.expected = {table.key_of(row): row for row in java.read(table)}
    assert len(table.expected) > count_before
    table.check(alluvium)


def test_a_rescale_leaves_nulls_that_came_before_a_default(alluvium, java, path):
    table = Table(path, {"id": INT, "v": STRING}, ["id"])
    java.create(table)
    write(java, table, [[{"id": 1, "v": None, "op": "+I"}]])
    changes = [{"change": "default", "name": "v", "to": "'late'"}]
    java.step("alter", table, changes=[*changes, {"change": "option", "name": "bucket", "to": "5"}])
    alluvium.on(table, "compact", "--rescale")
    table.check(alluvium, java)
