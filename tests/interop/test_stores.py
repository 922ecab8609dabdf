"""Tables on S3, OSS and HDFS, shared with Java."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from column_types import BIGINT, STRING
from engines import Table, write

REMOTE = ["s3", "oss", pytest.param("hdfs", marks=pytest.mark.heavy)]
COLUMNS = {"id": BIGINT, "part": STRING, "text": STRING}


@pytest.mark.parametrize("store", REMOTE, indirect=True)
@pytest.mark.parametrize("bucket", ["2", "-1"])
def test_turns_and_upkeep(first, second, alluvium, java, store, location, rng, bucket):
    options = {"bucket": bucket}
    table = Table(location, COLUMNS, ["id", "part"], ["part"], options, storage=store.options)
    draws = {"id": lambda: rng.randrange(40), "part": lambda: rng.choice(['a/b=c%:"#', "ö +?"])}
    first.create(table)
    for writer, other in [(first, second), (second, first)]:
        write(writer, table, [table.random_rows(rng, 30, **draws) for _ in range(2)])
        other.compact(table, full=True)
        table.check(first, second)
    alluvium.on(table, "expire", "--retain=1")
    alluvium.on(table, "clean", "--older-than=0s", "--force")
    alluvium.on(table, "verify")
    table.check(alluvium, java)


@pytest.mark.parametrize("store", REMOTE, indirect=True)
@pytest.mark.parametrize("file_format", ["parquet", "orc"])
def test_files_of_many_parts_and_blocks(alluvium, java, store, location, rng, file_format):
    options = {"bucket": "1", "file.compression": "none", "file.format": file_format}
    table = Table(location, COLUMNS, ["id"], options=options, storage=store.options)
    draws = {"id": iter(range(10**6)).__next__, "text": lambda: rng.randbytes(6000).hex()}
    alluvium.create(table)
    write(alluvium, table, [table.random_rows(rng, 1000, op=lambda: "+I", **draws)])
    assert java.step("files", table)[0]["bytes"] > 11 << 20
    table.check(alluvium, java)


@pytest.mark.parametrize("store", ["s3"], indirect=True)
def test_the_aws_variables_reach_s3(alluvium, store, location, monkeypatch):
    names = {"ACCESS_KEY_ID": "access-key", "SECRET_ACCESS_KEY": "secret-key"}
    for variable, option in (names | {"ENDPOINT_URL": "endpoint"}).items():
        monkeypatch.setenv(f"AWS_{variable}", store.options[f"s3.{option}"])
    alluvium.succeed("-w", location, "ingest", "t", "-", "--format=csv", "--create", stdin="a\n1\n")
    assert alluvium.succeed("read", f"{location}/default.db/t") == "a\n1\n"
    result = alluvium.run("-w", location, "read", "t", "-o", "s3.secret-key=wrong-secret")
    assert result.returncode == 4 and "403" in result.stderr and "wrong-secret" not in result.stderr


def busy_table(store, location, key):
    options = {"write-only": "true", "num-sorted-run.compaction-trigger": "2"}
    options |= {"snapshot.num-retained.min": "20", "snapshot.num-retained.max": "20"}
    options |= {} if key else {"bucket": "-1", "rowkind.field": None}
    return Table(location, COLUMNS, key, options=options, storage=store.options)


def commits_for(table, rng):
    return [table.random_rows(rng, 20, id=lambda: rng.randrange(99)) for _ in range(20)]


@pytest.mark.heavy
@pytest.mark.parametrize("store", ["hdfs"], indirect=True)
@pytest.mark.parametrize("key", [["id"], []], ids=["keyed", "keyless"])
def test_we_compact_while_java_writes(alluvium, java, store, location, rng, key):
    table = busy_table(store, location, key)
    java.create(table)
    with alluvium.start(table, "compact", "--watch", "--interval=10ms", "--json") as watcher:
        try:
            write(java, table, commits_for(table, rng))
        finally:
            watcher.send_signal(signal.SIGTERM)
        reports, errors = watcher.communicate()
    assert watcher.returncode == 0 and len(reports.splitlines()) > 1, errors
    table.check(alluvium, java)
    alluvium.on(table, "verify")


@pytest.mark.heavy
@pytest.mark.parametrize("store", ["hdfs"], indirect=True)
@pytest.mark.parametrize("key", [["id"], []], ids=["keyed", "keyless"])
def test_java_compacts_while_we_write(alluvium, java, store, location, rng, key):
    table = busy_table(store, location, key)
    alluvium.create(table)
    write(alluvium, table, commits_for(table, rng)[:5])
    early = {file["name"] for file in java.step("files", table)}
    writing = ThreadPoolExecutor().submit(write, alluvium, table, commits_for(table, rng))
    while not writing.done():
        if len(java.step("files", table)) >= 5:
            java.compact(table, full=True)
    writing.result()
    assert early and early.isdisjoint(file["name"] for file in java.step("files", table))
    table.check(alluvium, java)
    alluvium.on(table, "verify")
