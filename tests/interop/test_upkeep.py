"""Each engine's upkeep honours what the other has marked."""

import json
import os
import time

import pytest
from column_types import INT, STRING
from engines import Table, write


def with_history(engine, path, rng, **options):
    """Returns the table, and its rows after the first commit."""
    table = Table(path, {"id": INT, "v": STRING}, ["id"], options={"bucket": "-1", **options})
    engine.create(table)
    write(engine, table, [table.random_rows(rng, 30, id=lambda: rng.randrange(20))])
    return table, table.by_key(table.expected.values())


def churn(engine, table, rng):
    write(engine, table, [table.random_rows(rng, 30, id=lambda: rng.randrange(40))] * 2)
    engine.compact(table, full=True)


def files(path):
    directories = ("bucket-*", "manifest", "index")
    return {str(file.relative_to(path)) for d in directories for file in path.glob(f"{d}/*")}


def test_tags_survive_expiry_and_are_rolled_back_to(first, second, alluvium, java, path, rng):
    table, tagged = with_history(first, path, rng)
    first.tag(table, "kept", retain="3 d")
    churn(second, table, rng)
    second.expire(table)
    alluvium.on(table, "clean", "--older-than=0s", "--force")
    assert len(table.snapshots()) == 1
    assert table.by_key(alluvium.read(table, "--tag=kept")) == tagged
    assert table.by_key(java.read(table, options={"scan.tag-name": "kept"})) == tagged
    [tag] = json.loads(alluvium.succeed("tag", "list", path, "--json"))
    expiry = time.strftime("%F %T", time.gmtime(tag["expiry_time_millis"] // 1000))
    assert java.step("tags", table) == {"kept": expiry}

    second.rollback(table, "kept")
    table.expected = {table.key_of(row): row for row in first.read(table)}
    assert table.by_key(table.expected.values()) == tagged
    churn(first, table, rng)
    table.check(first, second)


@pytest.mark.parametrize("producer", ["none", "input"])
def test_we_expire_the_same_files_as_java(alluvium, java, path, rng, producer):
    table, _ = with_history(java, path, rng, **{"changelog-producer": producer})
    churn(java, table, rng)
    java.tag(table, "kept")
    churn(java, table, rng)
    assert alluvium.on(table, "clean", "--older-than=0s", "--force", "--dry-run") == ""
    planned = json.loads(alluvium.on(table, "expire", "--retain=1", "--dry-run", "--json"))
    before = files(path)
    java.expire(table)
    assert set(planned["deleted"]["files"]) == before - files(path)


def test_javas_branches_and_consumers_are_honoured(alluvium, java, path, rng):
    table, branched = with_history(alluvium, path, rng)
    alluvium.tag(table, "start")
    java.step("branch", table, name="side", tag="start")
    alluvium.succeed("tag", "delete", path, "start")
    on_branch = {"options": {"branch": "side"}}
    java.step("write", table, commits=[[["+I", {"id": 99, "op": "+I"}]]], **on_branch)
    churn(alluvium, table, rng)
    java.step("consume", table, id="reader", next=3)
    alluvium.expire(table)
    assert table.snapshots()[0]["id"] == 3
    os.remove(path / "consumer" / "consumer-reader")
    alluvium.expire(table)
    alluvium.on(table, "clean", "--older-than=0s", "--force")
    assert table.by_key(java.read(table, **on_branch)).keys() == branched.keys() | {(99,)}
    table.check(alluvium, java)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"tag.creation-period": "hourly", "tag.period-formatter": "without_dashes"},
        {"tag.creation-period": "two-hours", "tag.period-formatter": "without_dashes"},
        {"tag.creation-period-duration": "30 min", "sink.process-time-zone": "Asia/Kolkata"},
        {"tag.creation-period": "hourly", "sink.process-time-zone": "GMT+8"},
        {"tag.creation-period": "hourly", "sink.process-time-zone": "UT-0330"},
    ],
    ids=str,
)
def test_automatic_tags_have_javas_names(alluvium, java, path, rng, options):
    table, _ = with_history(
        alluvium, path, rng, **{"tag.automatic-creation": "process-time"} | options
    )
    [ours] = path.glob("tag/*")
    ours.unlink()
    churn(java, table, rng)
    assert ours.exists()


def test_the_same_partitions_expire(first, alluvium, java, path):
    options = {"partition.expiration-time": "1 d", "partition.expiration-check-interval": "0"}
    options |= {"partition.timestamp-formatter": "yyyyMMdd", "bucket": "-1"}
    table = Table(path, {"id": INT, "day": STRING}, ["id", "day"], ["day"], options)
    first.create(table)
    days = ["20200101", "29990101", "never"]
    first.write(table, [[{"id": 1, "day": day, "op": "+I"} for day in days]])
    for engine in (alluvium, java):
        assert sorted(row["day"] for row in engine.read(table)) == days[1:]


@pytest.mark.parametrize(
    ("pattern", "expiring", "staying"),
    [
        ("yyMMdd", ["200101", "200231"], ["990101", "20011", "201301"]),
        ("yyyy-MM-dd", ["2020-01-01"], ["2020-1-1"]),
        ("d MMM yyyy[ h a]", ["1 Jan 2020", "01 Feb 2020 3 PM"], ["1 jan 2020", "1 Jan 2999"]),
        ("yyyyDDD'T'HH", ["2020366T24"], ["2021366T00", "2020001T25"]),
        ("EEE yyyyMMdd", ["Wed 20200101"], ["Thu 20200101"]),
        ("YYYYMMdd", [], ["20200101"]),
        ("yyyyMM", [], ["202001"]),
    ],
)
def test_javas_patterns_expire_the_same_partitions(first, java, path, pattern, expiring, staying):
    options = {"partition.expiration-time": "1 d", "partition.expiration-check-interval": "0"}
    options |= {"partition.timestamp-formatter": pattern, "bucket": "1"}
    table = Table(path, {"id": INT, "day": STRING}, ["id", "day"], ["day"], options)
    java.create(table)
    first.write(table, [[{"id": 1, "day": day, "op": "+I"} for day in expiring + staying]])
    assert sorted(row["day"] for row in first.read(table)) == sorted(staying)


@pytest.mark.parametrize("day", ["a", "b"])
def test_java_sees_a_moved_key_once_after_one_partition_is_compacted(alluvium, java, path, day):
    options = {"bucket": "-1", "deletion-vectors.enabled": "true"}
    table = Table(path, {"id": INT, "day": STRING}, ["id"], ["day"], options)
    alluvium.create(table)
    write(alluvium, table, [[{"id": key, "day": "a", "op": "+I"} for key in range(3)]])
    alluvium.set_option(table, "write-only", "true")
    write(alluvium, table, [[{"id": 1, "day": "b", "op": "+I"}]])
    alluvium.on(table, "compact", f"--partition=day={day}")
    table.check(alluvium, java)


def test_a_job_resumes_after_javas_expiry_and_rollback(alluvium, java, path, tmp_path):
    options = {"bucket": "-1", "rowkind.field": None}
    table = Table(path, {"id": INT}, [], options=options)
    java.create(table)

    def run_job_with(key):
        (tmp_path / "in").mkdir(exist_ok=True)
        (tmp_path / "in" / f"{key}.csv").write_text(f"id\n{key}\n")
        alluvium.on(table, "ingest", tmp_path / "in", "--job=load")
        return sorted(row["id"] for row in java.read(table))

    run_job_with(1)
    java.tag(table, "first")
    run_job_with(2)
    java.rollback(table, "first")
    assert run_job_with(3) == [1, 2, 3]
    java.write(table, [[{"id": 0, "op": "+I"}]] * 2)
    java.expire(table)
    assert "load" not in {snapshot["commitUser"] for snapshot in table.snapshots()}
    assert run_job_with(4) == [0, 0, 1, 2, 3, 4]


def test_files_that_java_brought_back_outlive_their_first_deletion(alluvium, java, path, rng):
    table, first_rows = with_history(alluvium, path, rng)
    alluvium.tag(table, "first")
    alluvium.overwrite(table, [{"id": 1, "op": "+I"}])
    java.step("restore", table, tag="first")
    for tag in path.glob("tag/*"):
        tag.unlink()
    alluvium.overwrite(table, [{"id": 2, "op": "+I"}])
    alluvium.on(table, "expire", "--retain=3")
    assert table.by_key(alluvium.read(table, "--snapshot=3")) == first_rows
