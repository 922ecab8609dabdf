import json
import multiprocessing
import pickle

import alluvium
import pytest
from rows import data_files, keys, rows


def prepare(table, data, overwrite=False):
    with table.writer(overwrite=overwrite) as writer:
        writer.write(data)
        return writer.prepare()


@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_other_processes_prepare_and_one_snapshot_has_all(table, method):
    table.write({"k": [0], "v": ["parent"]})
    shares = [(table, {"k": [number, 9], "v": [str(number)] * 2}) for number in (1, 2)]
    with multiprocessing.get_context(method).Pool(2) as pool:
        messages = pool.starmap(prepare, shares)
    assert keys(table) == [0]
    assert table.commit(messages) == 2
    assert rows(table) == [(0, "parent"), (1, "1"), (2, "2"), (9, "2")]


def test_an_overwrite_travels_with_its_messages(partitioned):
    table = partitioned("append")
    table.write({"p": [1, 2, 3], "k": [1, 2, 3]})
    messages = [prepare(table, {"p": [p], "k": [10 * p]}, overwrite=True) for p in (1, 2)]
    with pytest.raises(alluvium.InvalidArgumentError, match="all overwrite"):
        table.commit([*messages, prepare(table, {"p": [3], "k": [30]})])
    table.commit(pickle.loads(pickle.dumps(messages)))
    assert keys(table) == [3, 10, 20]


def test_a_job_commits_each_identifier_once(log):
    assert log.last_commit("etl") is None
    for number in (0, 5):
        message = prepare(log, {"k": [number]})
        assert log.commit(message, job="etl", identifier=number, position=f"at {number}")
    log.compact(full=True)
    assert log.commit(message, job="etl", identifier=5) is None
    assert log.last_commit("etl") == alluvium.JobCommit(5, "at 5")
    assert keys(log) == [0, 5]
    with pytest.raises(alluvium.InvalidArgumentError, match="go together"):
        log.commit(message, job="etl")


def test_a_repeated_or_foreign_message_is_refused(log, table):
    message = prepare(log, {"k": [1]})
    with pytest.raises(alluvium.InvalidArgumentError, match="twice"):
        log.commit([message, message])
    with pytest.raises(alluvium.InvalidArgumentError, match="prepared for"):
        table.commit(message)
    log.commit(message)
    with pytest.raises(alluvium.AlreadyExistsError):
        log.commit(message)
    assert keys(log) == [1]


SUMMING = {"bucket": 1, "merge-engine": "aggregation", "fields.n.aggregate-function": "sum"}


@pytest.mark.parametrize(
    "options", [{}, {"changelog-producer": "lookup"}, {"deletion-vectors.enabled": True}], ids=str
)
def test_a_repeat_is_refused_after_renumbering_and_compaction(catalog, options):
    columns = {"k": "INT", "n": "INT"}
    table = catalog.create_table("t", columns, primary_key="k", options=SUMMING | options)
    first, renumbered = (prepare(table, {"k": [1], "n": [n]}) for n in (1, 10))
    table.commit(first)
    table.commit(renumbered)
    table.compact(full=True)
    for repeated in (first, renumbered, [prepare(table, {"k": [2]}), first]):
        with pytest.raises(alluvium.AlreadyExistsError, match="committed already, in snapshot"):
            table.commit(repeated)
    assert rows(table) == [(1, 11)]


def test_a_message_older_than_the_history_needs_a_job(catalog):
    options = {"snapshot.num-retained.min": 1, "snapshot.num-retained.max": 1}
    table = catalog.create_table("t", {"k": "INT"}, options=options)
    message = prepare(table, {"k": [0]})
    table.write({"k": [1, 2]}, commit_rows=1)
    with pytest.raises(alluvium.CommitUnknownError, match="expired"):
        table.commit(message)
    table.commit(message, job="late", identifier=1)
    assert keys(table) == [0, 1, 2]


def test_a_position_is_committed_without_messages(log):
    log.commit([], job="etl", identifier=3, position="here")
    assert log.last_commit("etl") == alluvium.JobCommit(3, "here")


def test_the_encoding_names_its_version(log):
    message = prepare(log, {"k": [1]})
    assert json.loads(bytes(message))["version"] == 1
    assert b"_writer" not in pickle.dumps(message)
    with pytest.raises(alluvium.UnsupportedError, match="newer"):
        log.commit(alluvium.CommitMessage(b'{"version": 2, "shape": "another"}'))
    with pytest.raises(alluvium.InvalidArgumentError, match="not a prepared commit"):
        log.commit(alluvium.CommitMessage(bytes(message)[:-9]))
    log.commit(alluvium.CommitMessage(bytes(message)))
    assert keys(log) == [1]


def test_two_writers_cannot_both_assign_a_partitions_buckets(partitioned):
    table = partitioned("dynamic")
    first, second, other = (prepare(table, {"p": [p], "k": [1]}) for p in (1, 1, 2))
    with pytest.raises(alluvium.ConflictError, match="assigned buckets"):
        table.commit([first, second])
    table.commit([first, other])
    assert keys(table) == [1, 1]


def test_a_failure_closes_the_writer_and_leaves_no_file(log):
    writer = log.writer()
    writer.write({"v": [f"{number:01000}" for number in range(5_000)]})
    with pytest.raises(alluvium.InvalidInputError, match="row 5001"):
        writer.write({"k": ["x"]})
    with pytest.raises(alluvium.InvalidArgumentError, match="open another"):
        writer.prepare()
    assert data_files(log) == []
