"""Iceberg's readers get our tables' rows exactly, through the metadata that we write."""

import pytest
from column_types import BIGINT, FLAT, INT
from engines import Table, write
from iceberg_readers import STORAGE, VERSION
from reader_tables import check_filters, evolved_table

NANOSECONDS = ("TIMESTAMP(9)",)


@pytest.mark.parametrize(("kind", "version"), [("append", 2), ("keyed", 2), ("dynamic", 3)])
def test_every_type_with_deletes_evolution_and_filters(alluvium, iceberg_reader, path, rng, kind, version):
    reader = iceberg_reader
    options = {STORAGE: "table-location", VERSION: version}
    table = evolved_table(alluvium, path, kind, rng, NANOSECONDS + reader.lacking, reader.is_readable, options)
    alluvium.on(table, "verify")
    reader.check(table)
    check_filters(table, lambda condition: reader.ids(table, condition))


@pytest.mark.parametrize("name", [name for name in FLAT if "9)" not in FLAT[name].sql])
def test_a_partition_of_each_type(alluvium, iceberg_reader, path, rng, name):
    columns = {"id": BIGINT, "1 part": FLAT[name], "v": INT}
    table = Table(path, columns, ["id"], ["1 part"], {STORAGE: "table-location", "bucket": "1"})
    alluvium.create(table)
    write(alluvium, table, [table.random_rows(rng, 40) for _ in range(2)])
    iceberg_reader.check(table)
