"""Paimon 0.8 to 2.0: their tables take our writes, and they read those afterwards."""

import pytest
from column_types import BIGINT, FLAT, INT, STRING, Flat, clock, nested_types, storable_in
from engines import Java, Table, write

FORMATS = ["parquet", "avro", "orc"]
KINDS = {
    "fixed": (["id", "part"], {}),
    "dynamic": (["id", "part"], {"bucket": "-1"}),
    "append": ([], {"bucket": "-1", "rowkind.field": None}),
    "queue": ([], {"bucket-key": "id", "rowkind.field": None}),
}


@pytest.fixture(scope="module")
def release(peers):
    started = {}

    def start(version):
        if version not in started:
            started[version] = Java(peers, release=version)
        return started[version]

    yield start
    for peer in started.values():
        peer.close()


def draws(rng):
    return {"id": lambda: rng.randrange(50), "part": lambda: rng.randrange(2)}


@pytest.mark.parametrize("file_format", FORMATS)
@pytest.mark.parametrize("version", ["0.8.2", "0.9.0", "1.0.1", "1.3.1", "1.4.2", "2.0.0"])
def test_we_read_and_write_their_types(alluvium, java, release, path, rng, version, file_format):
    columns = storable_in(file_format)
    if file_format == "avro" and version < "0.9":
        del columns["map_of_rows"]  # Its keys must be strings.
    if file_format == "parquet" and version < "1.1":
        # They cannot read their own INT96 from before 1970.
        late = {n: Flat(FLAT[n].sql, FLAT[n].values[2:], clock) for n in ("timestamp9", "instant9")}
        columns = FLAT | late | nested_types(FLAT | late)
    if file_format == "parquet" and version < "1":
        columns = {name: t for name, t in columns.items() if name in FLAT or name == "array"}
    table = Table(path, {"id": BIGINT, **columns}, ["id"], options={"file.format": file_format})
    old = release(version)
    readers = [alluvium, java] + ([] if version < "0.9" else [old])
    old.create(table)
    for engine in (old, alluvium):
        write(engine, table, [table.random_rows(rng, 40, **draws(rng))])
        table.check(*readers)
    alluvium.compact(table, full=True)
    table.check(*readers)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("version", ["0.9.0", "1.0.1", "1.3.1", "1.4.2", "2.0.0"])
def test_turns_on_their_tables(alluvium, release, path, rng, version, kind):
    key, options = KINDS[kind]
    table = Table(path, {"id": BIGINT, "part": INT, "text": STRING}, key, ["part"], options)
    old = release(version)
    old.create(table)
    for engine in (old, alluvium, old, alluvium):
        commits = [table.random_rows(rng, 20, **draws(rng)) for _ in range(3)]
        # The old peer has no assigner, and puts every key in bucket 0, as one of ours does.
        write(engine, table, commits, parallelism=1)
        table.check(alluvium, old)
    alluvium.compact(table, full=True)
    table.check(alluvium, old)


def test_a_queue_of_0_8_hashes_its_whole_row(alluvium, release, path, rng):
    """Later releases cannot open it, as it has no `bucket-key`."""
    table = Table(path, {"id": BIGINT, "text": STRING}, [], options={"rowkind.field": None})
    release("0.8.2").create(table)
    for engine in (release("0.8.2"), alluvium):
        write(engine, table, [table.random_rows(rng, 30)])
    table.check(alluvium)
    alluvium.on(table, "verify")
