"""Time travel, incremental reads, streams, system tables and file indexes, as Java has them."""

import json
import re
import time
from collections import Counter, defaultdict

import pytest
from column_types import BIGINT, FLAT, INT, STRING, Flat, Row, clock
from engines import Alluvium, Java, Table, as_flags, write

COLUMNS = {"id": INT, "day": FLAT["date"], "v": BIGINT, "s": STRING}
PRODUCERS = {
    "none": {},
    "input": {"changelog-producer": "input"},
    "lookup": {"changelog-producer": "lookup"},
    "full-compaction": {"changelog-producer": "full-compaction"},
    "vectors": {"changelog-producer": "lookup", "deletion-vectors.enabled": "true"},
}


def with_history(engine, path, rng, options):
    """Commits at different times, with a compaction among them and none at the end."""
    table = Table(path, COLUMNS, ["id", "day"], ["day"], {"bucket": "2", **options})
    engine.create(table)
    for step in range(5):
        if step == 4:
            engine.compact(table, full=True)
            engine.set_option(table, "write-only", "true")
        time.sleep(0.01)
        write(engine, table, [table.random_rows(rng, 30, id=lambda: rng.randrange(12))])
        engine.tag(table, f"t{step}")
    return table


def counted(table, rows):
    return Counter((row.pop("rowkind", None), Row(**table.columns).canonical(row)) for row in rows)


def by_key(table, changes):
    """Each key's changes in order. In a whole state Java keeps some rows' kind `+U`."""
    keyed = defaultdict(list)
    for kind, row in changes:
        changes_so_far = keyed[table.key_of(row)]
        is_first = not changes_so_far or changes_so_far[-1][0] == "-D"
        kind = "+I" if is_first and kind == "+U" else kind
        changes_so_far.append((kind, Row(**table.columns).canonical(row)))
    return keyed


def middle_of(table):
    snapshot = table.snapshots()[len(table.snapshots()) // 2]
    return str(snapshot["id"]), snapshot["timeMillis"]


@pytest.mark.parametrize("options", PRODUCERS.values(), ids=PRODUCERS)
def test_batch_scan_modes(alluvium, java, first, path, rng, options):
    table = with_history(first, path, rng, options)
    (middle, millis), last = middle_of(table), table.snapshots()[-1]
    scans = [
        {},
        {"scan.snapshot-id": middle},
        {"scan.tag-name": "t1"},
        {"scan.version": "t2"},
        {"scan.timestamp-millis": millis},
        {"scan.timestamp-millis": millis - 1},
        {"scan.mode": "compacted-full"},
        {"scan.file-creation-time-millis": table.snapshots()[-2]["timeMillis"] + 5},
        {"scan.creation-time-millis": millis},
        {"incremental-between": f"1,{last['id']}"},
        {"incremental-between": f"0,{middle}", "incremental-between-scan-mode": "delta"},
        {"incremental-between": "t1,t3", "incremental-between-tag-to-snapshot": "true"},
        {"incremental-between-timestamp": f"{millis},{last['timeMillis']}"},
    ]
    for scan in scans:
        for system in ("audit_log", "ro"):
            if system == "audit_log" or "incremental" not in str(scan):
                ours = alluvium.rows(table, "read", *as_flags(scan), suffix=f"${system}")
                theirs = [row for _, row in java.step("batch", table, system=system, options=scan)]
                assert counted(table, ours) == counted(table, theirs), (scan, system)
        theirs = [row for kind, row in java.step("batch", table, options=scan) if kind[0] == "+"]
        assert counted(table, alluvium.read(table, *as_flags(scan))) == counted(table, theirs), scan
    for tags in [("t0", "t3"), ("t2", "t4")]:
        between = {"incremental-between": ",".join(tags)}
        ours = counted(table, alluvium.read(table, *as_flags(between)))
        theirs = counted(table, [row for _, row in java.step("batch", table, options=between)])
        # Java passes over the files that both states have, and so also gives unchanged rows.
        merging = {"deletion-vectors.merge-on-read": "true"} if "vectors" in str(options) else {}
        before, after = (
            counted(table, java.read(table, options={"scan.tag-name": tag, **merging}))
            for tag in tags
        )
        assert ours and ours == after - before and ours <= theirs


@pytest.mark.parametrize("options", PRODUCERS.values(), ids=PRODUCERS)
def test_stream_scan_modes(alluvium, java, first, path, rng, options):
    table = with_history(first, path, rng, options)
    middle, millis = middle_of(table)
    for scan in [
        {},
        {"scan.mode": "latest"},
        {"scan.mode": "compacted-full"},
        {"scan.snapshot-id": middle},
        {"scan.mode": "from-snapshot-full", "scan.snapshot-id": middle},
        {"scan.timestamp-millis": millis},
        {"scan.timestamp-millis": 0},
        {"scan.creation-time-millis": millis},
    ]:
        ours, theirs = (
            alluvium.stream(table, *as_flags(scan)),
            java.step("stream", table, options=scan),
        )
        assert by_key(table, ours) == by_key(table, theirs), scan


def test_a_consumer_passes_from_one_engine_to_the_other(alluvium, java, path, rng):
    table = Table(
        path, COLUMNS, [], options={"bucket": "1", "bucket-key": "id", "rowkind.field": None}
    )
    options = {"consumer-id": "c", "consumer.expiration-time": "1 d"}
    java.create(table)
    for turn in range(4):
        commits = [table.random_rows(rng, 5) for _ in range(2)]
        (alluvium if turn < 2 else java).write(table, commits, parallelism=1)
        java.expire(table)
        if turn % 2:
            changes = java.step("stream", table, options=options)
        else:
            changes = alluvium.stream(table, "--consumer=c")
        canonical = Row(**table.columns).canonical
        assert [canonical(row) for _, row in changes] == list(map(canonical, sum(commits, [])))


def test_overwrites_are_streamed_as_in_java(alluvium, java, first, path, rng):
    table = with_history(first, path, rng, {"streaming-read-overwrite": "true"})
    first.overwrite(table, table.random_rows(rng, 9, day=lambda: "2024-02-29", op=lambda: "+I"))
    assert by_key(table, alluvium.changelog(table)) == by_key(table, java.changelog(table))
    last = alluvium.stream(table, f"--from-snapshot={table.snapshots()[-1]['id']}")
    assert {kind for kind, _ in last} == {"-D", "+I"}


SYSTEM_TABLES = "snapshots files schemas options partitions buckets manifests tags consumers"
SYSTEM_TABLES += " aggregation_fields table_indexes"


def comparable(row):
    def value(name, value):
        if value is not None and name.endswith("_time"):
            return clock(value)[:23]
        if name in ("fields", "options") and value:
            return json.dumps(json.loads(value), sort_keys=True)
        return repr(value) if name == "dv_ranges" else value

    # Paimon 2.1 has added a column to `$snapshots`.
    return tuple((n, value(n, found)) for n, found in row.items() if n != "writer_version")


@pytest.mark.parametrize("key", [["id", "day", "s"], []], ids=["key", "no key"])
def test_system_tables(alluvium, peers, path, rng, key):
    alluvium, java = Alluvium(alluvium.binary, "Asia/Kolkata"), Java(peers, zone="Asia/Kolkata")
    names = ("decimal4", "double", "timestamp3", "time3", "boolean")
    columns = {**COLUMNS, "s": Flat("STRING", ["a", "b c"]), **{name: FLAT[name] for name in names}}
    options = PRODUCERS["vectors"] if key else {"bucket": "-1", "rowkind.field": None}
    table = Table(path, columns, key, ["day", "s"], options)
    try:
        java.create(table)
        for engine, retain in [(alluvium, "36h"), (java, "61s"), (java, None)]:
            engine.write(table, [table.random_rows(rng, 40, id=lambda: rng.randrange(9))])
            engine.tag(table, f"for-{retain}", retain)
        alluvium.on(table, "alter", "--add-column=new=INT", "--rename-column=v=w")
        alluvium.stream(table, "--consumer=c")
        for system in SYSTEM_TABLES.split():
            # Java's `$buckets` is always the latest snapshot's.
            for scan in [{}, {} if system == "buckets" else {"scan.snapshot-id": "1"}]:
                ours = alluvium.rows(table, "read", *as_flags(scan), suffix=f"${system}")
                theirs = [row for _, row in java.step("batch", table, system=system, options=scan)]
                # Java's is that of the newest file even if a compaction has removed it.
                for row in [*ours, *theirs] if key else []:
                    row.pop("last_update_time", None)
                assert ours or (system == "table_indexes" and (scan or not key))
                assert Counter(map(comparable, ours)) == Counter(map(comparable, theirs))
    finally:
        java.close()


INDEXED = [name for name in FLAT if name != "boolean" and not name.startswith("decimal")]


@pytest.mark.parametrize("items", ["20", "5000"], ids=["embedded", "beside"])
def test_bloom_filters_equal_javas_byte_for_byte(alluvium, java, tmp_path, rng, items):
    for name in INDEXED:
        prefix, column = "file-index.bloom-filter", f"größe {name}"
        options = {"bucket": "1", f"{prefix}.columns": column, f"{prefix}.{column}.items": items}
        indexes, rows = [], None
        for engine in (alluvium, java):
            path = tmp_path / f"{name}{len(indexes)}"
            table = Table(path, {"id": INT, column: FLAT[name]}, ["id"], options=options)
            rows = rows or table.random_rows(rng, 20, id=iter(range(20)).__next__)
            java.create(table)
            engine.write(table, [rows])
            indexes.append(java.step("indexes", table))
        assert indexes[0] == indexes[1] and indexes[0][0]["embedded"] == (items == "20"), name


@pytest.mark.parametrize("key", [["id"], []], ids=["key", "no key"])
def test_each_engine_filters_by_the_others_indexes(alluvium, java, first, path, rng, key):
    options = {"file-index.bloom-filter.columns": ",".join(INDEXED), "bucket": "2"}
    options |= {f"file-index.bloom-filter.{name}.items": "30" for name in INDEXED}
    options |= {} if key else {"bucket-key": "id", "rowkind.field": None}
    table = Table(path, {"id": INT, **FLAT}, key, options=options)
    first.create(table)
    write(first, table, [table.random_rows(rng, 4, id=lambda: rng.randrange(99)) for _ in range(4)])
    for name, column_type in table.columns.items():
        for value in {row[name] for row in list(table.expected.values())[:3]} - {None}:
            wanted = column_type.canonical(value)
            rows = [r for r in table.expected.values() if column_type.canonical(r[name]) == wanted]
            literal = str(value).replace("'", "''")
            found = alluvium.read(table, f"--where=`{name}` = '{literal}'")
            assert table.by_key(found) == table.by_key(rows), (name, value)
            if first is alluvium and value != "NaN":
                assert table.by_key(java.read(table, where=[name, value])) == table.by_key(rows)


@pytest.mark.parametrize("file_format", ["parquet", "avro", "orc"])
@pytest.mark.parametrize("bucket", ["3", "-1"])
def test_lookups_and_ranges_in_javas_files(alluvium, java, path, rng, file_format, bucket):
    options = {"bucket": bucket, "file.format": file_format, "parquet.page.row.count.limit": "100"}
    options |= {"dynamic-bucket.target-row-num": "1000", "file-index.bloom-filter.columns": "id"}
    table = Table(path, {"id": BIGINT, "s": STRING, "x": FLAT["double"]}, ["id", "s"], [], options)
    java.create(table)
    write(java, table, [table.random_rows(rng, 1500, id=lambda: rng.randrange(900)) for _ in "123"])
    keys = [{"id": rng.randrange(900), "s": STRING.draw(rng)} for _ in range(40)]
    found = alluvium.rows(table, "lookup", *(f"s={key['s']},id={key['id']}" for key in keys))
    expected = [table.expected[k] for k in map(table.key_of, keys) if k in table.expected]
    canonical = Row(**table.columns).canonical
    assert expected and list(map(canonical, found)) == list(map(canonical, expected))

    java.compact(table, full=True)
    found = alluvium.read(table, "--where=id BETWEEN 400 AND 410 OR x > 1e308")
    large = ("NaN", "Infinity", "1.7976931348623157E308")
    passing = [r for r in table.expected.values() if 400 <= r["id"] <= 410 or r["x"] in large]
    assert table.by_key(found) == table.by_key(passing)


BITMAPPED = [name for name in FLAT if not name.startswith(("decimal", "binary", "bytes"))]


@pytest.mark.parametrize(("key", "version"), [(["id"], "2"), ([], "1")])
def test_each_engine_finds_rows_by_the_others_bitmaps(
    alluvium, java, first, path, rng, key, version
):
    options = {"file-index.bitmap.columns": ",".join([*BITMAPPED, "many"]), "bucket": "1"}
    options |= {f"file-index.bitmap.{name}.version": version for name in [*BITMAPPED, "many"]}
    options |= {"file-index.bloom-filter.columns": "int", "rowkind.field": None}
    options |= {} if key else {"bucket-key": "id"}
    table = Table(path, {"id": INT, "many": STRING, **FLAT}, key, options=options)
    first.create(table)
    draws = {"id": iter(range(9000)).__next__, "many": lambda: f"text {rng.randrange(4000)}"}
    sparse = draws | {name: lambda: None for name in FLAT}
    rows = table.random_rows(rng, 30, **draws) + table.random_rows(rng, 5000, **sparse)
    write(first, table, [rows])
    for name in [*BITMAPPED, "many"]:
        column_type = table.columns[name]
        for value in {row[name] for row in rows[:3]} - {None, "NaN"}:
            wanted = column_type.canonical(value)
            passing = table.by_key([r for r in rows if column_type.canonical(r[name]) == wanted])
            where = f"--where=`{name}` = '{value}'"
            assert table.by_key(alluvium.read(table, where)) == passing, (name, value)
            if first is alluvium:
                assert table.by_key(java.read(table, where=[name, value])) == passing, (name, value)
    # Statistics cannot rule out a value in the middle of all, so it is the index that does.
    log = alluvium.run("read", path, f"--where=many = '{rows[0]['many']}'", "-v")
    assert re.search(r"50[0-2]\d", (log.stdout + log.stderr).replace(",", "")), log
