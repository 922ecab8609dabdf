import logging
import pickle

import alluvium
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from rows import data_files, keys


def test_tables_are_created_listed_opened_and_dropped(catalog):
    schema = pa.schema({"day": pa.date32(), "id": pa.int64()})
    catalog.create_table(
        "shop.a b",
        schema,
        primary_key=["day", "id"],
        partition_by="day",
        options={"bucket": 2, "write-only": True},
    )
    table = catalog.table("shop.a b")
    assert (catalog.databases(), catalog.tables("shop")) == (["default", "shop"], ["a b"])
    assert (table.primary_key, table.partition_by) == (["day", "id"], ["day"])
    assert table.options.items() >= {"bucket": "2", "write-only": "true"}.items()
    assert table.schema.types == schema.types
    assert (table.latest_snapshot_id(), table.to_arrow().schema) == (None, table.schema)
    catalog.drop_table(table.name)
    assert catalog.tables("shop") == []


COLUMNS = {"k": [1], "v": ["a"]}


@pytest.mark.parametrize(
    "schema",
    [
        pa.table(COLUMNS).schema,
        pa.table(COLUMNS),
        pl.DataFrame(COLUMNS).schema,
        pl.DataFrame(COLUMNS),
        pl.LazyFrame(COLUMNS),
        pd.DataFrame(COLUMNS),
        {"k": "BIGINT", "v": "STRING"},
        {"k": pa.int64(), "v": pa.string()},
    ],
    ids=lambda schema: f"{type(schema).__module__}.{type(schema).__name__}",
)
def test_a_schema_comes_from_any_library(catalog, schema):
    assert catalog.create_table("t", schema).schema == pa.table(COLUMNS).schema


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda c: c.table("absent"), alluvium.NotFoundError, "default.absent"),
        (lambda c: c.tables("absent"), alluvium.NotFoundError, "absent"),
        (lambda c: c.create_table("t", {"k": "INT"}), alluvium.AlreadyExistsError, "default.t"),
        (lambda c: c.create_table("../u", {"k": "INT"}), alluvium.InvalidArgumentError, "name"),
        (lambda c: c.create_table("u", {"k": "NUMBR"}), alluvium.InvalidArgumentError, "NUMBR"),
        (lambda c: c.table("t", {"bucket": 7}), alluvium.InvalidArgumentError, "bucket"),
        (
            lambda c: c.create_table("u", {"k": "INT"}, options={"row-tracking.enabled": True}),
            alluvium.UnsupportedError,
            "row-tracking.enabled",
        ),
        (lambda _: alluvium.Catalog("w", memory="1mb"), alluvium.InvalidArgumentError, "64mb"),
        (lambda _: alluvium.Catalog("w", threads=0), alluvium.InvalidArgumentError, "threads"),
    ],
)
def test_each_remedy_has_its_exception(catalog, table, call, kind, words):
    with pytest.raises(kind, match=words) as raised:
        call(catalog)
    assert isinstance(raised.value, alluvium.Error)
    assert type(pickle.loads(pickle.dumps(raised.value))) is kind


def test_damage_and_a_failing_store_have_theirs(table, tmp_path):
    table.write(COLUMNS)
    data_files(table)[0].write_bytes(b"not Parquet")
    with pytest.raises(alluvium.CorruptError, match="data-"):
        table.to_arrow()
    with pytest.raises(pa.ArrowException, match="data-"):
        pa.table(table)
    (tmp_path / "file").touch()
    with pytest.raises(alluvium.StorageError):
        alluvium.Catalog(tmp_path / "file").create_table("t", {"k": "INT"})


def test_warnings_go_to_the_logger(catalog, caplog):
    catalog.create_table("t", {"k": "INT"}, options={"100%s": "x"})
    [(name, level, text)] = caplog.record_tuples
    assert (name, level) == ("alluvium", logging.WARNING)
    assert text.startswith('Alluvium knows no option "100%s"')


def test_a_pickled_table_is_the_same_from_another_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    catalog = alluvium.Catalog("lake")
    table = catalog.create_table("t", {"k": "INT"})
    table.write({"k": [1]})
    saved = pickle.dumps(table)
    monkeypatch.chdir("/")
    assert keys(pickle.loads(saved)) == [1]
    catalog.drop_table("t")
    catalog.create_table("t", {"k": "STRING"})
    with pytest.raises(alluvium.ConflictError, match="another"):
        pickle.loads(saved).to_arrow()
    with pytest.raises(alluvium.ConflictError, match="created again"):
        table.write({"k": [2]})
