"""Each Iceberg snapshot equals a Paimon snapshot, whatever happens to the table."""

import copy
import json
import shutil
import time
import uuid

import pyarrow as pa
import pytest
from column_types import BIGINT, FLAT, INT, STRING
from engines import Java, Table, as_flags, write
from iceberg_readers import (
    IN_TABLE,
    STORAGE,
    VERSION,
    change,
    check_every_snapshot,
    check_rollback_and_new_columns,
    metadata,
    metadata_file,
    plain_table,
)
from pyiceberg.catalog.memory import InMemoryCatalog
from pyiceberg.table import StaticTable

NO_VECTORS = {"deletion-vectors.enabled": "false"}
KEY = ("id", "part")
# Each is current for Iceberg's readers after every commit.
CURRENT = {
    "append": ({}, ()),
    "queue": ({"bucket": "2", "bucket-key": "id"}, ()),
    "keyed": ({}, KEY),
    "version 3": ({VERSION: "3"}, KEY),
    "dynamic": ({"bucket": "-1"}, KEY),
    "cross-partition": ({"bucket": "-1"}, ("id",)),
    "changelog": ({"changelog-producer": "lookup"}, KEY),
}


def view(alluvium, table):
    return json.loads(alluvium.on(table, "describe", "--json"))["iceberg"]


def clean(alluvium, table):
    alluvium.on(table, "clean", "--older-than=0s", "--force")


@pytest.mark.parametrize("kind", CURRENT)
def test_readers_follow_every_kind_of_commit(alluvium, iceberg_java, pyiceberg, path, rng, kind):
    options, key = CURRENT[kind]
    table = plain_table(path, IN_TABLE | options, key)
    alluvium.create(table)

    def check():
        pyiceberg.check(table)
        alluvium.on(table, "verify")

    for _ in range(3):
        change(alluvium, table, rng)
        check()
    alluvium.tag(table, "early")
    early = dict(table.expected)
    alluvium.compact(table, full=True)
    check()
    rows = table.random_rows(rng, 9, part=lambda: 1, op=lambda: "+I")
    if kind == "cross-partition":
        alluvium.on(table, "alter", "-odynamic-partition-overwrite=false")
    alluvium.overwrite(table, rows)
    table.replace(rows, lambda row: row["part"] == 1 or kind == "cross-partition")
    check()
    if table.options["bucket"] != "-1":
        alluvium.set_option(table, "bucket", "3")
        alluvium.on(table, "compact", "--rescale")
        alluvium.set_option(table, "bucket", "2")
        alluvium.on(table, "compact", "--rescale")
    change(alluvium, table, rng, 2)
    check()
    ids = check_every_snapshot(alluvium, iceberg_java, table)
    assert ids == [own["id"] for own in table.snapshots()]

    alluvium.expire(table)
    clean(alluvium, table)
    assert len(check_every_snapshot(alluvium, iceberg_java, table)) == 2
    pyiceberg.check(table, early.values(), version="early")

    alluvium.rollback(table, "early")
    table.expected = early
    check()
    change(alluvium, table, rng, 2)
    check()
    alluvium.succeed("tag", "delete", path, "early")
    alluvium.expire(table)
    clean(alluvium, table)
    assert len(check_every_snapshot(alluvium, iceberg_java, table)) == 1
    assert list(metadata(path)["refs"]) == ["main"]


@pytest.mark.parametrize("engine", ["partial-update", "aggregation", "first-row"])
def test_readers_get_the_merged_rows(alluvium, pyiceberg, path, rng, engine):
    summed = {"fields.v.aggregate-function": "max"} if engine == "aggregation" else {}
    table = plain_table(path, IN_TABLE | {"merge-engine": engine, "rowkind.field": None} | summed)
    alluvium.create(table)
    for _ in range(6):
        change(alluvium, table, rng)
        pyiceberg.check(table, alluvium.read(table))


@pytest.mark.parametrize("key", [KEY, ()])
def test_readers_follow_statements_that_change_rows(alluvium, pyiceberg, path, rng, key):
    table = plain_table(path, IN_TABLE | {"rowkind.field": None}, key)
    alluvium.create(table)
    change(alluvium, table, rng, 2)
    for statement in (
        "DELETE FROM test.`table` WHERE id % 3 = 0",
        "UPDATE test.`table` SET v = 5 WHERE id < 100",
        "DELETE FROM test.`table` WHERE part = 0",
        "TRUNCATE TABLE test.`table`",
    ):
        before = alluvium.read(table)
        alluvium.succeed("-w", path.parents[1], "sql", "-e", statement)
        assert alluvium.read(table) != before
        pyiceberg.check(table, alluvium.read(table))


def test_a_view_without_vectors_is_the_last_full_compaction(
    alluvium, java, iceberg_java, pyiceberg, path, rng
):
    table = plain_table(path, IN_TABLE | NO_VECTORS | {"write-only": "true"})
    alluvium.create(table)
    change(alluvium, table, rng, 2)
    assert not list(path.glob("metadata/*.json"))
    assert "compact" in view(alluvium, table)["remark"]
    alluvium.compact(table, full=True)
    compacted = list(table.expected.values())
    change(alluvium, table, rng, 12)
    assert "12 snapshots and" in alluvium.on(table, "describe")
    assert view(alluvium, table)["snapshot_id"] == 3
    # The view's files outlast each engine's expiry.
    java.expire(table)
    clean(alluvium, table)
    pyiceberg.check(table, compacted)
    alluvium.on(table, "verify")

    alluvium.compact(table, full=True)
    pyiceberg.check(table)
    change(alluvium, table, rng)
    alluvium.expire(table)
    assert check_every_snapshot(alluvium, iceberg_java, table) == [16]
    assert [own.name for own in (path / "tag").iterdir()] == ["tag-iceberg-view-16"]
    alluvium.set_option(table, STORAGE, "disabled")
    assert not list(path.glob("tag/*")) + list(path.glob("metadata/*"))


@pytest.mark.parametrize("vectors", ["true", "false"])
def test_it_is_turned_on_for_a_table_with_rows(alluvium, first, pyiceberg, path, rng, vectors):
    table = plain_table(path, {"deletion-vectors.enabled": vectors})
    first.create(table)
    change(first, table, rng, 3, 2000)
    alluvium.set_option(table, STORAGE, "table-location")
    if vectors == "false":
        assert view(alluvium, table)["snapshot_id"] is None
        alluvium.compact(table, full=True)
    pyiceberg.check(table)


@pytest.mark.parametrize("kind", ["append", "queue", "keyed"])
def test_files_without_field_ids_are_not_shown(alluvium, peers, pyiceberg, path, rng, kind):
    options, key = CURRENT[kind]
    table = plain_table(path, {"file.format": "parquet"} | options, key)
    old = Java(peers, release="0.9.0")
    old.create(table)
    change(old, table, rng)
    if key:
        old.compact(table, full=True)
    old.close()
    alluvium.set_option(table, STORAGE, "table-location")
    assert "compaction.force-rewrite-all-files" in view(alluvium, table)["remark"]
    alluvium.on(table, "compact", "--full", "-ocompaction.force-rewrite-all-files=true")
    pyiceberg.check(table)


@pytest.mark.parametrize("catch_up", ["compact", "ingest"])
@pytest.mark.parametrize("damage", ["behind", "hint", "emptied", "gone"])
def test_the_metadata_catches_up(alluvium, pyiceberg, path, tmp_path, rng, damage, catch_up):
    table = plain_table(path, IN_TABLE)
    alluvium.create(table)
    change(alluvium, table, rng, 2)
    shutil.copytree(path / "metadata", tmp_path / "earlier")
    change(alluvium, table, rng, 2)
    if damage == "emptied":
        metadata_file(path).write_text("")
    elif damage == "hint":
        shutil.copy(tmp_path / "earlier/version-hint.text", path / "metadata")
    else:
        shutil.rmtree(path / "metadata")
    if damage == "behind":
        shutil.copytree(tmp_path / "earlier", path / "metadata")
    result = alluvium.run("verify", path)
    assert result.returncode != 0 and "the Iceberg metadata" in result.stdout + result.stderr
    if catch_up == "compact":
        alluvium.compact(table, full=False)
    else:
        change(alluvium, table, rng)
    pyiceberg.check(table)
    alluvium.on(table, "verify")


@pytest.mark.parametrize("suffix", ["manifest.avro", "list.avro", "deletes.parquet"])
def test_verify_names_a_lost_file_and_a_remedy(alluvium, pyiceberg, path, rng, suffix):
    table = plain_table(path, IN_TABLE | {"compaction.size-ratio": "0"})
    alluvium.create(table)
    change(alluvium, table, rng, 1, 2000)
    change(alluvium, table, rng, 1, 20)
    for file in path.glob(f"metadata/*{suffix}"):
        file.unlink()
    result = alluvium.run("verify", path)
    assert result.returncode != 0 and "to disabled and back" in result.stdout + result.stderr
    for value in ("disabled", "table-location"):
        alluvium.set_option(table, STORAGE, value)
    pyiceberg.check(table)


@pytest.mark.parametrize("key", [KEY, ()])
def test_jobs_that_race_and_die_leave_only_right_snapshots(
    alluvium, iceberg_java, path, tmp_path, rng, key
):
    retention = {"snapshot.num-retained.min": "5", "snapshot.num-retained.max": "12"}
    table = plain_table(path, IN_TABLE | retention, key)
    alluvium.create(table)
    flags = []
    for part in range(2):
        rows = table.random_rows(
            rng, 1500, id=lambda: rng.randrange(300), part=lambda own=part: own
        )
        table.apply([rows])
        file = tmp_path / f"{part}.jsonl"
        file.write_text("".join(json.dumps(row) + "\n" for row in rows))
        flags.append([file, f"--job=j{part}", "--commit-rows=50"])
    for _ in range(4):
        jobs = [alluvium.start(table, "ingest", *own) for own in flags]
        time.sleep(rng.uniform(0.2, 0.8))
        for job in jobs:
            job.kill()
            job.communicate()
        if (path / "metadata/version-hint.text").exists():
            stored = metadata(path)
            kept = {own["id"] for own in table.snapshots()}
            for listed in stored["snapshots"]:
                rows = iceberg_java.rows(table, version=listed["snapshot-id"])
                if listed["snapshot-id"] in kept:
                    expected = alluvium.read(table, f"--snapshot={listed['snapshot-id']}")
                    assert table.by_key(rows) == table.by_key(expected)
    for job in [alluvium.start(table, "ingest", *own) for own in flags]:
        _, log = job.communicate()
        assert job.returncode == 0, log
    iceberg_java.check(table)
    check_every_snapshot(alluvium, iceberg_java, table)
    alluvium.on(table, "verify")


def test_old_metadata_files_do_not_pile_up(alluvium, pyiceberg, path, rng):
    retention = {"snapshot.num-retained.min": "3", "snapshot.num-retained.max": "3"}
    table = plain_table(path, IN_TABLE | retention)
    alluvium.create(table)
    change(alluvium, table, rng, 60, 20)
    pyiceberg.check(table)
    assert len(list(path.glob("metadata/*.json"))) == 11
    assert len(list(path.glob("metadata/*list.avro"))) < 10
    assert len(list(path.glob("metadata/*"))) < 60


def test_statistics_prune_files(alluvium, iceberg_java, pyiceberg, path):
    ordered = ["int", "bigint", "string", "decimal9", "decimal38", "date", "timestamp3", "instant6"]
    columns = {name: FLAT[name] for name in ordered}
    options = IN_TABLE | {"bucket": "-1", "rowkind.field": None, "write-only": "true"}
    table = Table(path, {"part": INT} | columns, [], ["part"], options)
    alluvium.create(table)

    def row(day):
        moment = f"2024-01-0{day}T00:00:00"
        values = [day, day, f"{day}", f"{day}", f"{day}", moment[:10], moment, moment]
        return {"part": day % 2, "op": "+I"} | dict(zip(ordered, values, strict=True))

    write(alluvium, table, [[row(day)] * 2 for day in range(1, 7)], parallelism=1)
    conditions = {"part = 1": 3, "int = 2": 1, "bigint > 4": 2, "string < '3'": 2, "int IS NULL": 0}
    conditions |= {"decimal9 >= 6": 1, "decimal38 <= 1.0000000000": 1, "date = '2024-01-03'": 1}
    conditions |= {"timestamp3 > '2024-01-05T00:00:00'": 1}
    conditions |= {"instant6 <= '2024-01-02T00:00:00+00:00'": 2}
    for condition, count in conditions.items():
        assert len(list(pyiceberg.open(table).scan(condition).plan_files())) == count, condition
    assert len(iceberg_java.ask("plan", table, "part = 0 AND bigint < 5")) == 2


@pytest.mark.parametrize(("version", "key"), [("2", ()), ("2", KEY), ("3", KEY)])
def test_java_takes_the_table_over_and_hands_it_back(
    alluvium, java, iceberg_java, path, rng, version, key
):
    # Java describes deletion vectors only in version 3.
    vectors = NO_VECTORS if key and version == "2" else {}
    table = plain_table(path, IN_TABLE | {VERSION: version} | vectors, key)
    alluvium.create(table)
    # Java spells the files' paths as it was given the table's.
    as_uri = copy.copy(table)
    as_uri.path = f"file:{path}"
    for engine, own in [(alluvium, table), (java, as_uri)] * 2 + [(alluvium, table)]:
        change(engine, own, rng, 3)
        if vectors:
            engine.compact(own, full=True)
        iceberg_java.check(table)
        table.check(alluvium, java)
        engine.expire(own)
        iceberg_java.check(table)
    clean(alluvium, table)
    check_every_snapshot(alluvium, iceberg_java, table)
    alluvium.on(table, "verify")


def test_a_table_on_an_object_store(alluvium, s3, pyiceberg, rng):
    table = plain_table(f"{s3.root}/{uuid.uuid4()}.db/table", IN_TABLE)
    table.storage = s3.options
    alluvium.create(table)
    change(alluvium, table, rng, 4)
    alluvium.expire(table)
    clean(alluvium, table)
    properties = {
        "s3.endpoint": s3.options["s3.endpoint"],
        "s3.region": s3.options["s3.endpoint.region"],
        "s3.access-key-id": s3.options["s3.access-key"],
        "s3.secret-access-key": s3.options["s3.secret-key"],
    }
    pyiceberg.check(table, opened=StaticTable.from_metadata(table.path, properties))
    alluvium.on(table, "verify")


@pytest.mark.parametrize(
    ("column", "options", "message"),
    [
        ("TIMESTAMP(9)", {}, "use TIMESTAMP(6)"),
        ("ARRAY<TIMESTAMP_LTZ(7)>", {}, "use TIMESTAMP(6)"),
        ("TIME(3)", {}, "use STRING"),
        ("INT", {"file.format": "orc"}, "set 'file.format' to parquet"),
        ("INT", {VERSION: "1"}, VERSION),
        ("INT", {STORAGE: "hive-catalog"}, "metadata.iceberg.uri"),
        ("INT", {STORAGE: "rest-catalog"}, "metadata.iceberg.rest.uri"),
        ("INT", {"metadata.iceberg.rest.token": "hidden"}, "ALLUVIUM_ICEBERG_TOKEN"),
    ],
)
def test_what_iceberg_cannot_read_is_refused(alluvium, path, column, options, message):
    create = ["ingest", path, "-", "--format=csv", "--create", f"--column=c={column}"]
    flags = as_flags(IN_TABLE | options)
    results = [alluvium.run(*create, *flags, stdin="c")]
    alluvium.succeed(*create, stdin="c")
    results.append(alluvium.run("alter", path, *flags))
    for result in results:
        assert result.returncode != 0 and message in result.stderr, result.stderr
        assert "hidden" not in result.stderr
    assert [own.name for own in (path / "schema").iterdir()] == ["schema-0"]


def test_a_change_of_columns_reaches_readers_or_is_refused(alluvium, pyiceberg, path, rng):
    table = plain_table(path, IN_TABLE)
    alluvium.create(table)
    change(alluvium, table, rng)
    for flag in ("--retype-column=v=STRING", "--add-column=late=TIMESTAMP(9)"):
        result = alluvium.run("alter", path, flag)
        assert result.returncode != 0 and "Iceberg cannot read" in result.stderr
    alluvium.on(table, "alter", "--drop-column=text", "--retype-column=v=BIGINT")
    alluvium.on(table, "alter", "--add-column=text=STRING")
    table.columns = {"id": BIGINT, "part": INT, "v": BIGINT, "op": STRING, "text": STRING}
    rows = alluvium.read(table)
    assert {row["text"] for row in rows} == {None}
    pyiceberg.check(table, rows)


def test_a_reader_with_a_cache_sees_a_rollback_and_new_columns(alluvium, clickhouse, path, rng):
    check_rollback_and_new_columns(alluvium, clickhouse, plain_table(path, IN_TABLE), rng)


@pytest.mark.parametrize("work", ["create", "clean", "disable", "drop"])
def test_a_real_iceberg_table_in_the_directory_is_left_alone(alluvium, tmp_path, rng, work):
    table = plain_table(tmp_path / "test.db/t", {STORAGE: "hadoop-catalog"})
    if work != "create":
        alluvium.create(table)
        change(alluvium, table, rng)
    catalog = InMemoryCatalog("own", warehouse=str(tmp_path / "iceberg"))
    catalog.create_namespace("test")
    rows = pa.table({"k": [1, 2]})
    catalog.create_table("test.t", rows.schema).append(rows)
    command = {
        "create": [
            "ingest",
            "test.t",
            "-",
            "--format=csv",
            "--create",
            *as_flags(table.options)[-1:],
        ],
        "clean": ["clean", "test.t", "--older-than=0s", "--force"],
        "disable": ["alter", "test.t", f"-o{STORAGE}=disabled"],
        "drop": ["sql", "-e", "DROP TABLE test.t"],
    }[work]
    result = alluvium.run("-w", tmp_path, *command, stdin="k\n1\n")
    assert ("another Iceberg table's" in result.stderr) == (work in ("create", "clean"))
    assert catalog.load_table("test.t").scan().to_arrow() == rows


def test_a_default_key_table_is_prepared_for_java(alluvium, java, iceberg_java, path, rng):
    table = plain_table(path, IN_TABLE)
    alluvium.create(table)
    change(alluvium, table, rng, 3, 3000)
    change(alluvium, table, rng, 2, 10)
    alluvium.on(table, "alter", f"-o{VERSION}=3", "-odeletion-vectors.bitmap64=true")
    alluvium.compact(table, full=True)
    as_uri = copy.copy(table)
    as_uri.path = f"file:{path}"
    for _ in range(3):
        change(java, as_uri, rng, 1, 10)
        iceberg_java.check(table)


def test_turning_it_on_tells_of_an_old_view(alluvium, pyiceberg, path, rng):
    table = plain_table(path, {})
    alluvium.create(table)
    change(alluvium, table, rng, 2)
    alluvium.compact(table, full=True)
    change(alluvium, table, rng)
    assert "the old snapshot 3" in alluvium.run("alter", path, *as_flags(IN_TABLE)).stderr


def test_a_dropped_column_is_no_obstacle(alluvium, iceberg_java, path, rng):
    table = plain_table(path, {}, ())
    table.columns["at"] = FLAT["time3"]
    alluvium.create(table)
    change(alluvium, table, rng)
    alluvium.on(table, "alter", "--drop-column=at")
    del table.columns["at"]
    alluvium.set_option(table, STORAGE, "table-location")
    iceberg_java.check(table, alluvium.read(table))
