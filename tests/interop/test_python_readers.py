"""Other implementations of Paimon read our tables, and other libraries our files."""

import json
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from column_types import BIGINT, FLAT, INT, NESTED
from engines import Table, write


def read_with_pypaimon(warehouse):
    from pypaimon import CatalogFactory

    builder = CatalogFactory.create({"warehouse": warehouse}).get_table("test.table")
    builder = builder.new_read_builder()
    return builder.new_read().to_arrow(builder.new_scan().plan().splits())


def read_with_pypaimon_rust(warehouse):
    from pypaimon_rust.datafusion import PaimonCatalog

    builder = PaimonCatalog({"warehouse": warehouse}).get_table("test.table").new_read_builder()
    return pa.Table.from_batches(builder.new_read().read(builder.new_scan().plan().splits()))


def to_rows(arrow_table):
    """Python's datetime stops at microseconds, so Arrow prints the timestamps."""
    for index, field in enumerate(arrow_table.schema):
        if pa.types.is_timestamp(field.type):
            text = arrow_table[index].cast(pa.timestamp(field.type.unit)).cast(pa.string())
            iso = pa.compute.replace_substring(text, " ", "T")
            arrow_table = arrow_table.set_column(index, field.name, iso)
    return arrow_table.to_pylist()


@pytest.mark.parametrize("partition_by", [[], ["part"]], ids=["flat", "partitioned"])
@pytest.mark.parametrize("read", [read_with_pypaimon, read_with_pypaimon_rust])
def test_merged_and_compacted_tables(alluvium, path, rng, read, partition_by):
    nested = {name: NESTED[name] for name in ("array", "array_of_arrays", "map", "multiset")}
    columns = {"id": BIGINT, "part": INT, **FLAT, **nested}
    if read is read_with_pypaimon:
        # Whoever wrote the table, it has no MULTISET and its merge cuts nanoseconds off.
        del columns["multiset"], columns["timestamp9"], columns["instant9"]
    table = Table(path, columns, ["id", *partition_by], partition_by)
    alluvium.create(table)
    commits = [table.random_rows(rng, 200, id=lambda: rng.randrange(99)) for _ in range(3)]
    write(alluvium, table, commits)
    expected = table.by_key(table.expected.values())
    assert table.by_key(to_rows(read(str(path.parent.parent)))) == expected
    alluvium.compact(table, full=True)
    assert table.by_key(to_rows(read(str(path.parent.parent)))) == expected


@pytest.fixture
def file_of_floats(alluvium, path):
    columns = {name: FLAT[name] for name in ("float", "double", "timestamp9")}
    table = Table(path, columns, [], options={"bucket": "-1", "rowkind.field": None})
    alluvium.create(table)
    values = [-1.5, None, 0.25, 8.0]
    alluvium.write(table, [[{"float": value, "double": value} for value in values]])
    (file,) = path.rglob("*.parquet")
    return file


def test_polars_1_41_opens_a_file_with_floats(peers, file_of_floats):
    script = """if True:
        import json, sys, polars
        frame = polars.read_parquet(sys.argv[1])
        print(json.dumps([polars.__version__[:5], list(frame["float"]), list(frame["double"])]))"""
    command = [sys.executable, "-c", script, file_of_floats]
    printed = subprocess.check_output(command, env={"PYTHONPATH": f"{peers}/polars-1.41"})
    assert json.loads(printed) == ["1.41.", *[[-1.5, None, 0.25, 8.0]] * 2]


def test_pyarrow_sees_the_bounds_of_floats(file_of_floats):
    group = pq.read_metadata(file_of_floats).row_group(0)
    for column in (0, 1):
        bounds = group.column(column).statistics
        assert (bounds.min, bounds.max, bounds.null_count) == (-1.5, 8.0, 1)
