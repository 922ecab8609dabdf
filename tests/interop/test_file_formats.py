"""Avro and ORC data files, written by each engine and read by the other."""

import json

import pyarrow.orc
import pytest
from column_types import BIGINT, FLAT, INT, LOCAL, STRING, Flat, clock, storable_in
from engines import Alluvium, Java, Table, write

CODECS = {
    "avro": ["zstd", "snappy", "deflate", "null"],
    "orc": ["zstd", "snappy", "zlib", "lz4", "none"],
}


@pytest.mark.parametrize("key", [["id"], []], ids=["keyed", "keyless"])
@pytest.mark.parametrize(("name", "codec"), [(n, c) for n, all in CODECS.items() for c in all])
def test_every_type(first, second, path, rng, name, codec, key):
    options = {"file.format": name, "file.compression": codec}
    options |= {} if key else {"bucket": "-1", "rowkind.field": None}
    table = Table(path, {"id": BIGINT, **storable_in(name)}, key, options=options)
    first.create(table)
    for writer, compactor in [(first, second), (second, first)]:
        write(writer, table, [table.random_rows(rng, 30, id=lambda: rng.randrange(50))])
        table.check(first, second)
        compactor.compact(table, full=True)
    table.check(first, second)
    assert {file.suffix for file in path.rglob("data-*")} == {f".{name}"}


@pytest.mark.parametrize("name", CODECS)
def test_many_blocks_and_every_run_length_encoding(first, second, path, rng, name):
    columns = {n: FLAT[n] for n in ("boolean", "tinyint", "smallint", "int", "bigint", "string")}
    options = {"file.format": name, "bucket": "1", "file.block-size": "64kb"}
    table = Table(path, {"id": INT, **columns}, ["id"], options=options)

    def stretches(bits):
        """Constant, evenly and unevenly stepping, noisy with outliers, extreme, and null."""
        limit = 2 ** (bits - 1)
        while True:
            start, step = rng.randrange(-limit, limit), rng.randrange(-3, 4)
            shape, width = rng.randrange(6), rng.randrange(1, bits)
            for _ in range(rng.choice([1, 5, 200, 1500])):
                start += [0, step, step * rng.randrange(2**width // 1500 + 2), 0, 0, 0][shape]
                noise = rng.randrange(2**width if rng.random() < 0.02 else 4) * (shape == 3)
                value = rng.choice([-limit, limit - 1]) if shape == 4 else start + noise
                yield None if shape == 5 else max(-limit, min(limit - 1, value))

    widths = {"tinyint": 8, "smallint": 16, "int": 32, "bigint": 64}
    draws = {column: stretches(bits).__next__ for column, bits in widths.items()}
    draws |= {"id": iter(range(10**6)).__next__, "op": lambda: "+I"}
    first.create(table)
    write(first, table, [table.random_rows(rng, 25_000, **draws)])
    table.check(first, second)


def test_formats_mix_by_level_and_over_time(first, second, alluvium, java, path, rng):
    options = {"file.format.per.level": "0:avro,5:orc", "file.compression.per.level": "0:snappy"}
    table = Table(path, {"id": INT, "text": STRING}, ["id"], options=options)

    def turn(engine):
        write(engine, table, [table.random_rows(rng, 30, id=lambda: rng.randrange(60))])
        table.check(first, second)

    def formats():
        return {(f["level"], f["name"].rpartition(".")[2]) for f in java.step("files", table)}

    first.create(table)
    turn(first)
    alluvium.compact(table, full=True)
    turn(second)
    assert formats() == {(0, "avro"), (5, "orc")}
    alluvium.succeed("alter", path, "--reset=file.format.per.level")
    turn(first)
    assert formats() == {(0, "avro"), (0, "parquet"), (5, "orc")}
    second.compact(table, full=True)
    assert formats() == {(5, "parquet")}
    table.check(first, second)


@pytest.mark.parametrize("name", CODECS)
def test_our_statistics_are_javas_and_prune_nothing_wrongly(alluvium, java, path, rng, name):
    columns = {n: t for n, t in storable_in(name).items() if n in FLAT}
    options = {"file.format": name, "bucket": "-1", "rowkind.field": None, "write-only": "true"}
    table = Table(path, {"id": INT, **columns}, [], options=options)
    twin = Table(path.with_name("twin"), {"id": INT, **columns}, [], options=options)
    ids = iter(range(99))
    commits = [table.random_rows(rng, 3, id=ids.__next__) for _ in range(8)]
    for engine, each in [(alluvium, table), (java, twin)]:
        engine.create(each)
        write(engine, each, commits)

    def stats(each):
        # Java's ORC bounds pad a CHAR and omit binaries, and its float bounds vary with NaN.
        skipped = {"char", "binary", "bytes", "float", "double"}
        files = sorted(java.step("files", each), key=lambda f: f["valueStats"]["min"]["id"])
        parts = [part for file in files for _, part in sorted(file["valueStats"].items())]
        return [{n: value for n, value in part.items() if n not in skipped} for part in parts]

    assert stats(table) == stats(twin)
    for column, column_type in columns.items():
        for value in [None, *column_type.values]:
            wanted = column_type.canonical(value)
            rows = [
                r for r in table.expected.values() if column_type.canonical(r[column]) == wanted
            ]
            found = java.read(table, where=[column, value])
            assert table.by_key(found) == table.by_key(rows), (column, value)


def test_the_orc_projects_own_reader_reads_our_files(alluvium, path, rng):
    names = ("boolean", "tinyint", "int", "double", "string", "bytes", "decimal38", "array", "map")
    columns = {name: storable_in("orc")[name] for name in names}
    options = {"file.format": "orc", "bucket": "-1", "rowkind.field": None}
    table = Table(path, columns, [], options=options)
    alluvium.create(table)
    write(alluvium, table, [table.random_rows(rng, 2000)])
    [file] = path.rglob("*.orc")
    rows = pyarrow.orc.read_table(file).to_pylist()
    assert table.by_key(rows) == table.by_key(table.expected.values())


@pytest.mark.parametrize("legacy", ["true", "false"])
@pytest.mark.parametrize("zone", ["America/Los_Angeles", "Asia/Shanghai", "GMT+05:30"])
def test_orc_timestamps_outside_utc(alluvium, peers, path, rng, zone, legacy):
    times = ["1800-06-01T00:00:00.5", "1969-12-31T20:00:00.25", "1970-01-01T03:00:00.25"]
    times += ["2024-01-15T12:00:00", "2024-07-15T12:00:00.000001", "2500-07-01T00:00:00"]
    columns = {n: Flat(f"TIMESTAMP(6){end}", times, clock) for n, end in [("t", ""), ("i", LOCAL)]}
    options = {"file.format": "orc", "orc.timestamp-ltz.legacy.type": legacy, "bucket": "1"}
    table = Table(path, {"id": INT, **columns}, ["id"], options=options)
    # POSIX counts offsets westward.
    engines = [Alluvium(alluvium.binary, zone.replace("GMT+", "GMT-")), Java(peers, zone=zone)]
    engines[0].create(table)
    for index, engine in enumerate(engines):
        rows = [{"id": 10 * index + n, "t": t, "i": t, "op": "+I"} for n, t in enumerate(times)]
        write(engine, table, [rows])
    table.check(*engines)
    if legacy == "false":
        table.check(alluvium)
    engines[1].close()


@pytest.mark.parametrize(
    "options", [{"bucket": "-1"}, {"bucket-key": "id"}], ids=["append", "queue"]
)
def test_a_full_compaction_rewrites_large_files_with_delta_encodings(alluvium, java, path, options):
    """Java writes them too if it is told to. A queue keeps its order."""
    options = {"bucket": "1", "rowkind.field": None, "parquet.enable.dictionary": "false"} | options
    table = Table(path, {"id": BIGINT}, [], options=options | {"parquet.writer.version": "v2"})
    java.create(table)
    commits = [[{"id": 10 * commit + n, "op": "+I"} for n in range(5)] for commit in range(3)]
    for engine, rows in zip((java, alluvium, java), commits, strict=True):
        write(engine, table, [rows], parallelism=1)
    before = alluvium.read(table)

    def delta_encoded_count():
        return len(json.loads(alluvium.on(table, "verify", "--json"))["delta_encoded_files"])

    assert delta_encoded_count() == 2
    alluvium.on(table, "compact", "--full", "-otarget-file-size=1b")
    assert delta_encoded_count() == 0
    table.check(alluvium, java)
    assert "bucket-key" not in options or alluvium.read(table) == before
