import threading

import alluvium
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from rows import data_files, keys, rows

COLUMNS = {"k": [1, 2, 1], "v": ["old", None, "größer"]}
SOURCES = {
    "table": lambda: pa.table(COLUMNS),
    "batch": lambda: pa.record_batch(COLUMNS),
    "reader": lambda: pa.table(COLUMNS).to_reader(max_chunksize=1),
    "slices": lambda: pa.table(COLUMNS).to_batches(max_chunksize=2),
    "columns": lambda: COLUMNS,
    "dicts": lambda: [{"k": 2}, {"k": 1, "v": "größer"}],
    "polars": lambda: pl.DataFrame(COLUMNS),
    "lazy polars": lambda: pl.LazyFrame(COLUMNS),
    "categories": lambda: pl.DataFrame(COLUMNS, {"k": pl.UInt8, "v": pl.Categorical}),
    "duckdb": lambda: duckdb.sql("FROM (VALUES (1, 'old'), (2, NULL), (1, 'größer')) s(k, v)"),
    "pandas": lambda: pd.DataFrame(COLUMNS),
    "filtered pandas": lambda: pd.DataFrame(COLUMNS, index=[7, 3, 4]),
    "indexed pandas": lambda: pd.DataFrame(COLUMNS).set_index("k"),
    "generator of frames": lambda: (pd.DataFrame(COLUMNS)[n : n + 1] for n in range(3)),
}


@pytest.mark.parametrize("source", SOURCES)
def test_every_source_gives_the_same_rows(table, source):
    assert table.write(SOURCES[source]()).snapshot_id == 1
    assert rows(table) == [(1, "größer"), (2, None)]


@pytest.mark.parametrize("kind", ["fixed", "dynamic", "cross-partition", "append", "queue"])
def test_every_kind_is_written_and_compacted(partitioned, kind):
    table = partitioned(kind)
    for value in "ab":
        table.write({"p": [1, 2], "k": [1, 2], "v": [value] * 2})
    expected = [(n, n, v) for n in (1, 2) for v in ("b" if table.primary_key else "ab")]
    assert rows(table) == expected
    table.compact(full=True)
    assert rows(table) == expected
    assert table.compact(full=True).snapshot_id is None


def test_compaction_keeps_to_its_partitions(partitioned):
    table = partitioned()
    for _ in range(2):
        table.write({"p": [1, 2, 3], "k": [1, 1, 1]})
    result = table.compact(full=True, partitions=[{"p": 1}, {"p": 3}])
    assert (result.bucket_count, result.file_count_before, result.file_count_after) == (2, 4, 2)
    with pytest.raises(alluvium.InvalidArgumentError, match="empty"):
        table.compact(partitions=[])


@pytest.mark.parametrize("text_type", [pa.string(), pa.large_string(), pa.string_view()], ids=str)
def test_one_large_batch_is_written_in_slices(tmp_path, text_type):
    count = 60_000
    texts = [f"{number:0200}" for number in range(count)]
    lists = pa.ListArray.from_arrays(np.arange(count + 1), np.arange(count))
    data = pa.table({"k": np.arange(count), "v": pa.array(texts, text_type), "list": lists})
    table = alluvium.Catalog(tmp_path, memory="64mb").create_table("t", data.schema)
    table.write(data.slice(7))
    assert rows(table) == [(k, texts[k], [k]) for k in range(7, count)]


def test_a_bad_row_is_named_and_nothing_stays(table):
    good = {"k": range(5_000), "v": ["x" * 1_000] * 5_000}
    with pytest.raises(alluvium.InvalidInputError, match='row 5002: column "k".*"two"'):
        table.write([pa.table(good), pa.table({"k": ["1", "two"], "v": ["a", "b"]})])
    assert (table.latest_snapshot_id(), data_files(table)) == (None, [])


NOT_UTF8 = pa.array([b"\xff"]).view(pa.string())


@pytest.mark.parametrize(
    ("data", "kind", "words"),
    [
        ({"k": [1], "w": [1]}, alluvium.InvalidInputError, '"w" is not among'),
        (pa.table({"w": pa.nulls(0)}), alluvium.InvalidInputError, '"w" is not among'),
        ({"k": [None]}, alluvium.InvalidInputError, "primary key"),
        ({"k": [1.5]}, alluvium.InvalidInputError, "1.5"),
        ({"k": [1], "v": NOT_UTF8}, alluvium.InvalidInputError, "UTF8"),
        (pa.chunked_array([[1]]), alluvium.InvalidInputError, "data"),
        ("orders.csv", TypeError, "str"),
        ({"k": 1, "v": "a"}, TypeError, "list of dicts"),
        ([1, 2], TypeError, "int"),
    ],
)
def test_bad_data_is_refused(table, data, kind, words):
    with pytest.raises(kind, match=words):
        table.write(data)
    assert table.latest_snapshot_id() is None


def test_an_endless_source_stops_at_a_bad_row(table):
    with pytest.raises(alluvium.InvalidInputError, match="row 1:"):
        table.write(iter(lambda: {"k": ["x"]}, None))


def test_a_source_runs_on_the_callers_thread_and_keeps_its_exception(table):
    def source():
        assert threading.current_thread() is threading.main_thread()
        yield {"k": [1]}
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        table.write(source())
    assert table.latest_snapshot_id() is None


def test_commits_by_rows_and_a_failure_says_how_many_are_in(log):
    assert log.write({"k": range(5)}, commit_rows=2) == alluvium.WriteResult(5, 3, 3)
    with pytest.raises(alluvium.InvalidInputError) as raised:
        log.write({"k": ["5", "6", "x"]}, commit_rows=2)
    assert raised.value.__notes__ == ["The first 2 rows are committed to default.log"]
    assert keys(log) == list(range(7))


def test_commits_by_time_while_the_source_waits(log):
    def source():
        yield {"k": [1]}
        yield {"k": [2 * next(iter(log.tail(1)))["k"][0].as_py()]}

    log.write(source(), commit_interval=0.02)
    assert keys(log) == [1, 2]


def test_overwriting_follows_its_scope(partitioned):
    table = partitioned()
    table.write({"p": [1, 2, 3], "k": [1, 2, 3]})
    table.write({"p": [1], "k": [4]}, overwrite=True)
    assert keys(table) == [2, 3, 4]
    table.write([], overwrite={"p": 2})
    assert keys(table) == [3, 4]
    with pytest.raises(alluvium.InvalidInputError, match="p=1"):
        table.write({"p": [1], "k": [5]}, overwrite={"p": 3})
    assert keys(table) == [3, 4]


def test_none_selects_the_null_partition(partitioned):
    table = partitioned("append")
    table.write({"p": [1, None], "k": [1, 2]})
    table.write({"k": [3]}, overwrite={"p": None})
    assert keys(table) == [1, 3]


def test_a_kind_column_deletes_and_replays_a_changelog(catalog, table):
    table.write({"k": [1, 2]})
    table.write({"k": [1, 3], "op": ["-D", "+I"]}, kind_column="op")
    copy = catalog.create_table("copy", table.schema, primary_key="k")
    copy.write(table.changelog(), kind_column="rowkind")
    assert keys(table) == keys(copy) == [2, 3]
    with pytest.raises(alluvium.InvalidInputError, match='row 2: kind_column "op": "delete"'):
        table.write({"k": [1, 2], "op": ["+I", "delete"]}, kind_column="op")
    with pytest.raises(alluvium.InvalidArgumentError, match="column of the table"):
        table.write({"k": [1], "v": ["+I"]}, kind_column="v")


def test_a_consumers_stream_is_refused_as_a_failure_would_lose_its_rows(table, log):
    log.write({"k": [1]})
    stream = log.tail(consumer="copy", follow=False)
    with pytest.raises(alluvium.InvalidArgumentError, match="would lose rows"):
        table.write(stream, kind_column="rowkind")
    for batch in stream:
        table.write(batch, kind_column="rowkind")
    assert keys(table) == [1]


def test_another_tables_error_keeps_its_kind(table, log):
    log.write({"k": [1]})
    data_files(log)[0].write_bytes(b"not Parquet")
    with pytest.raises(alluvium.CorruptError):
        table.write(log)


@pytest.mark.parametrize("lacking", [{"k": [1]}, [{"k": 1}], pd.DataFrame({"k": [1]})])
def test_a_missing_column_erases_only_on_request(table, lacking):
    table.write({"k": [1], "v": ["stored"]})
    with pytest.raises(alluvium.InvalidInputError, match='"v".*missing_columns="keep"'):
        table.write(lacking)
    with (
        table.writer() as writer,
        pytest.raises(alluvium.InvalidInputError, match="missing_columns="),
    ):
        writer.write(lacking)
    table.write(lacking, missing_columns="keep")
    with table.writer(missing_columns="keep") as writer:
        writer.write(lacking)
        table.commit(writer.prepare())
    assert rows(table) == [(1, "stored")]
    table.write(lacking, missing_columns="null")
    assert rows(table) == [(1, None)]


def test_each_dict_keeps_what_it_leaves_out(table):
    table.write({"k": [1, 2], "v": ["a", "b"]})
    table.write(
        [{"k": 1}, {"k": 2, "v": None}, {"k": 3, "v": "c"}, {"k": 3}], missing_columns="keep"
    )
    assert rows(table) == [(1, "a"), (2, None), (3, "c")]
    with pytest.raises(alluvium.InvalidArgumentError, match="keep or null"):
        table.write({"k": [1]}, missing_columns="ignore")


def test_only_data_with_columns_empties_a_table(table, log):
    table.write({"k": [1], "v": ["a"]})
    for nothing in ([], {}, iter(()), pd.DataFrame()):
        with pytest.raises(alluvium.InvalidInputError, match="neither rows nor columns"):
            table.write(nothing, overwrite=True)
    assert rows(table) == [(1, "a")]
    empty = table.schema.empty_table()
    for meant in (empty, empty.to_reader(), pl.LazyFrame(empty), log, log.scan()):
        table.write({"k": [1], "v": ["a"]})
        table.write(meant, overwrite=True)
        assert rows(table) == []
