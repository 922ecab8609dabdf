"""The Python package and Java Paimon read each other's tables."""

import pickle

import alluvium
import polars as pl
import pyarrow as pa
import pytest
from column_types import BIGINT, FLAT, INT, NESTED, STRING
from engines import Table, write
from test_python_readers import to_rows


def test_every_type_goes_from_java_through_pyarrow_and_back(java, tmp_path, path, rng):
    nested = {name: NESTED[name] for name in ("array", "array_of_arrays", "map", "multiset")}
    table = Table(path, {"id": BIGINT, **FLAT, **nested}, ["id"])
    java.create(table)
    write(java, table, [table.random_rows(rng, 99, id=lambda: rng.randrange(60)) for _ in "ab"])
    catalog = alluvium.Catalog(tmp_path)
    data = catalog.table("test.table").to_arrow()
    assert table.by_key(to_rows(data)) == table.by_key(table.expected.values())

    copy = catalog.create_table("copy", data.schema, primary_key=["id"], options={"bucket": "2"})
    copy.write(data)
    table.path = copy.location
    table.check(java)


@pytest.mark.parametrize("store", ["local", "s3"], indirect=True)
@pytest.mark.parametrize("bucket", ["2", "-1"])
def test_java_reads_and_continues_a_write_in_two_phases(java, store, location, rng, bucket):
    columns, options = {"id": BIGINT, "part": INT, "text": STRING}, {"bucket": bucket}
    table = Table(location, columns, ["id", "part"], ["part"], options, storage=store.options)
    java.create(table)
    warehouse, database, name = location.rsplit("/", 2)
    ours = alluvium.Catalog(warehouse, store.options).table(f"{database[:-3]}.{name}")

    def draw(part):
        return table.random_rows(rng, 50, id=lambda: rng.randrange(30), part=lambda: part)

    for identifier in (1, 2):
        shares, messages = [draw(1), draw(2)], []
        for rows in shares:
            with pickle.loads(pickle.dumps(ours)).writer() as writer:
                writer.write(pl.from_arrow(pa.Table.from_pylist(rows)))
                messages.append(pickle.dumps(writer.prepare()))
        ours.commit(map(pickle.loads, messages), job="etl", identifier=identifier)
        table.apply(shares)
        table.check(java)
        write(java, table, [draw(1)])
        assert table.by_key(ours.to_arrow().to_pylist()) == table.by_key(table.expected.values())
