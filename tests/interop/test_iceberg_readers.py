"""Iceberg's readers get our tables' rows exactly, through the metadata that we write."""

import pyarrow as pa
import pytest
from column_types import BIGINT, FLAT, INT
from engines import Table, write
from iceberg_readers import IN_TABLE, STORAGE, VERSION
from java_catalog import JavaError
from pyiceberg.catalog.memory import InMemoryCatalog
from reader_tables import check_filters, evolved_table

REFUSED = ("TIMESTAMP(9)", "TIME(")


@pytest.mark.parametrize(("kind", "version"), [("append", 2), ("keyed", 2), ("dynamic", 3)])
def test_every_type_with_deletes_evolution_and_filters(
    alluvium, iceberg_reader, path, rng, kind, version
):
    reader = iceberg_reader
    options = {STORAGE: "table-location", VERSION: version}
    table = evolved_table(alluvium, path, kind, rng, REFUSED + reader.lacking, more=options)
    alluvium.on(table, "verify")
    reader.check(table)
    check_filters(table, lambda condition: reader.ids(table, condition))


@pytest.mark.parametrize("name", [name for name in FLAT if not FLAT[name].sql.startswith(REFUSED)])
def test_a_partition_of_each_type(alluvium, iceberg_reader, path, rng, name):
    columns = {"id": BIGINT, "1 part": FLAT[name], "v": INT}
    options = {STORAGE: "table-location", "bucket": "1", "partition.legacy-name": "false"}
    table = Table(path, columns, ["id"], ["1 part"], options)
    alluvium.create(table)
    write(alluvium, table, [table.random_rows(rng, 40) for _ in range(2)])
    iceberg_reader.check(table)


@pytest.mark.heavy
def test_trino_fails_at_an_instant_of_milliseconds(alluvium, trino, path, rng):
    table = Table(path, {"id": BIGINT, "at": FLAT["instant3"]}, ["id"], options=IN_TABLE)
    alluvium.create(table)
    write(alluvium, table, [table.random_rows(rng, 40)])
    with pytest.raises(JavaError, match="Unsupported Trino column type"):
        trino.check(table)


def test_pyiceberg_loses_a_null_list_of_rows_in_its_own_table_too(tmp_path):
    catalog = InMemoryCatalog("own", warehouse=str(tmp_path))
    catalog.create_namespace("test")
    rows = pa.table({"items": [[{"k": 1}], None]})
    table = catalog.create_table("test.own", rows.schema)
    table.append(rows)
    assert table.scan().to_arrow()["items"].to_pylist() == [[{"k": 1}], []]
