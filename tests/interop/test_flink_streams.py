"""A streaming Flink job reads a table while Alluvium writes it."""

import dataclasses
import json
import time

import pytest
from column_types import BIGINT, INT
from engines import Table, write
from flink_session import flink_session
from reader_tables import FILTERS, KEY_COUNT, evolved_table
from servers import wait_until

pytestmark = pytest.mark.heavy
COLUMNS = {"id": BIGINT, "v": INT}
PRODUCERS = {
    "none": {},
    "lookup": {"changelog-producer": "lookup"},
    "vectors": {"changelog-producer": "lookup", "deletion-vectors.enabled": "true"},
    "full": {"changelog-producer": "full-compaction"},
}


@pytest.fixture
def flink(peers, tmp_path):
    with flink_session(peers, tmp_path, "streaming") as run:
        run(
            f"""SET 'table.dml-sync' = 'false';
            SET 'execution.checkpointing.interval' = '1s';
            SET 'execution.checkpointing.dir' = 'file:{tmp_path}/checkpoints';
            SET 'table.exec.sink.upsert-materialize' = 'NONE';
            CREATE CATALOG c WITH ('type' = 'paimon', 'warehouse' = 'file:{tmp_path}/lake');
            USE CATALOG c"""
        )
        yield run


@pytest.fixture
def create(alluvium, tmp_path):
    def create(name, key, options):
        options = {"continuous.discovery-interval": "200ms"} | options
        table = Table(tmp_path / "lake" / "default.db" / name, COLUMNS, key, options=options)
        alluvium.create(table)
        return table

    return create


@pytest.fixture
def await_rows(alluvium, tmp_path):
    def await_rows(name, expected):
        def rows():
            path = tmp_path / "lake" / "default.db" / name
            lines = alluvium.succeed("read", path, "--output=jsonl").splitlines()
            return dict(json.loads(line).values() for line in lines)

        wait_until(lambda: rows() == expected, name, 120)

    return await_rows


def change(alluvium, table, rng):
    draws = {"id": lambda: rng.randrange(KEY_COUNT), "v": lambda: rng.randrange(1000)}
    write(alluvium, table, [table.random_rows(rng, 5000, **draws) for _ in range(2)])


@pytest.mark.parametrize(
    ("kind", "producer"), [("append", "none"), ("keyed", "none"), ("vectors", "vectors")]
)
def test_a_copy_and_filters_follow_a_table_of_every_type(
    alluvium, flink, tmp_path, rng, kind, producer
):
    home = tmp_path / "lake" / "default.db"
    options = PRODUCERS[producer] | {"continuous.discovery-interval": "200ms"}
    table = evolved_table(alluvium, home / "source", kind, rng, (), more=options)
    # The copy has a row once for each filter that it passes.
    tests = {"true": lambda _: True} | FILTERS
    copy = dataclasses.replace(
        table,
        path=home / "copy",
        columns=table.columns | {"test": INT},
        primary_key=table.primary_key and [*table.primary_key, "test"],
        options={"bucket": table.options["bucket"], "rowkind.field": None},
    )
    alluvium.create(copy)
    selections = [f"SELECT *, {at} FROM source WHERE {own}" for at, own in enumerate(tests)]
    flink(f"INSERT INTO `copy` {' UNION ALL '.join(selections)}")
    draws = {"id": lambda: rng.randrange(KEY_COUNT), "part": lambda: rng.randrange(2)}
    for _ in range(2):
        rows = table.random_rows(rng, 1000, renamed=lambda: rng.randbytes(9).hex(), **draws)
        write(alluvium, table, [rows])
        expected = copy.by_key(
            [
                row | {"test": at}
                for at, passes in enumerate(tests.values())
                for row in filter(passes, table.expected.values())
            ]
        )
        wait_until(lambda own=expected: copy.by_key(alluvium.read(copy)) == own, "the copy", 120)


def test_sums_follow_each_kind_of_changelog(alluvium, flink, create, await_rows, rng):
    """A sum is right only if each retraction has the value that it takes back."""
    tables = {name: create(f"t_{name}", ["id"], own) for name, own in PRODUCERS.items()}
    inserts = ""
    for name, table in tables.items():
        change(alluvium, table, rng)
        flink(f"CREATE TABLE s_{name} (g BIGINT PRIMARY KEY NOT ENFORCED, total INT)")
        inserts += f"INSERT INTO s_{name} SELECT id / 100, sum(v) FROM t_{name} GROUP BY id / 100; "
    flink(f"EXECUTE STATEMENT SET BEGIN {inserts} END")
    for _ in range(3):
        for name, table in tables.items():
            change(alluvium, table, rng)
            sums = {}
            for row in table.expected.values():
                sums[row["id"] // 100] = sums.get(row["id"] // 100, 0) + row["v"]
            await_rows(f"s_{name}", sums)


@pytest.mark.parametrize("cache", ["AUTO", "FULL"])
@pytest.mark.parametrize("producer", ["none", "vectors"])
def test_a_lookup_join_sees_what_we_have_changed(
    alluvium, flink, create, await_rows, rng, producer, cache
):
    dimension = create("dimension", ["id"], PRODUCERS[producer] | {"lookup.cache": cache})
    facts = create("facts", [], {"bucket": "-1", "rowkind.field": None})
    change(alluvium, dimension, rng)
    flink(
        """CREATE TABLE joined (id BIGINT PRIMARY KEY NOT ENFORCED, v INT);
        INSERT INTO joined SELECT f.id, d.v FROM (SELECT *, PROCTIME() AS now FROM facts) f
        LEFT JOIN dimension FOR SYSTEM_TIME AS OF f.now d ON f.id = d.id"""
    )
    ids = range(0, KEY_COUNT, 3)
    for _ in range(3):
        write(alluvium, facts, [[{"id": own, "v": 0, "op": "+I"} for own in ids]])
        values = {row["id"]: row["v"] for row in dimension.expected.values()}
        await_rows("joined", {own: values.get(own) for own in ids})
        change(alluvium, dimension, rng)
        # The next lookup then refreshes the cache.
        time.sleep(0.5)


SHARED_TABLES = """CREATE TABLE {0}wide (id BIGINT PRIMARY KEY NOT ENFORCED, v INT, w INT);
    CREATE TABLE {0}sums (g BIGINT PRIMARY KEY NOT ENFORCED, n BIGINT, total INT, mean INT,
        least INT, kinds BIGINT);
    CREATE TABLE {0}best (w INT PRIMARY KEY NOT ENFORCED, id BIGINT)"""
SHARED_JOB = """EXECUTE STATEMENT SET BEGIN
    INSERT INTO {0}wide SELECT f.id, f.v, d.v FROM facts f LEFT JOIN dimension d ON f.v = d.id; \
    INSERT INTO {0}sums SELECT f.id / 1000, count(*), sum(f.v), avg(f.v), min(d.v),
        count(DISTINCT d.v) FROM facts f JOIN dimension d ON f.v = d.id GROUP BY f.id / 1000; \
    INSERT INTO {0}best SELECT v, id FROM (SELECT *,
        ROW_NUMBER() OVER (PARTITION BY v ORDER BY id DESC) AS r FROM facts) WHERE r = 1; END"""


def test_a_streaming_script_ends_with_the_same_rows_in_both(alluvium, flink, create, tmp_path, rng):
    sources = [create(name, ["id"], PRODUCERS["lookup"]) for name in ("facts", "dimension")]
    flink(f"{SHARED_TABLES.format('their_')};\n{SHARED_JOB.format('their_')}")

    def sql(script, *flags):
        return alluvium.succeed("-w", tmp_path / "lake", "sql", "-e", script, *flags)

    def rows(prefix):
        return [sql(f"SELECT * FROM {prefix}{own} ORDER BY 1") for own in ("wide", "sums", "best")]

    sql(SHARED_TABLES.format("our_"))
    for _ in range(3):
        for table in sources:
            change(alluvium, table, rng)
        sql(
            f"SET 'execution.runtime-mode' = 'streaming'; {SHARED_JOB.format('our_')}",
            "--until-end",
        )
        ours = rows("our_")
        assert all(len(own.splitlines()) > 10 for own in ours)
        wait_until(lambda own=ours: rows("their_") == own, "Flink's rows", 90)


ARRIVAL_TABLES = """CREATE TABLE {0}joined (id BIGINT PRIMARY KEY NOT ENFORCED, v BIGINT);
    CREATE TABLE {0}earliest (id BIGINT PRIMARY KEY NOT ENFORCED, v INT);
    CREATE TABLE {0}latest (id BIGINT PRIMARY KEY NOT ENFORCED, v INT)"""
ARRIVAL_JOB = """EXECUTE STATEMENT SET BEGIN
    INSERT INTO {0}joined SELECT f.id / 100, sum(CAST(d.v AS BIGINT)) FROM timed f
        JOIN dimension FOR SYSTEM_TIME AS OF f.p d ON f.id = d.id GROUP BY f.id / 100; \
    INSERT INTO {0}earliest SELECT id, v FROM (SELECT *,
        ROW_NUMBER() OVER (PARTITION BY id ORDER BY p) AS r FROM timed) WHERE r = 1; \
    INSERT INTO {0}latest SELECT id, v FROM (SELECT *,
        ROW_NUMBER() OVER (PARTITION BY id ORDER BY p DESC) AS r FROM timed) WHERE r = 1; END"""


def test_the_processing_time_means_the_same_in_both(alluvium, flink, create, tmp_path, rng):
    dimension = create("dimension", ["id"], {})
    facts = create("facts", [], {"bucket": "1", "bucket-key": "id", "rowkind.field": None})
    view = "CREATE TEMPORARY VIEW timed AS SELECT *, PROCTIME() AS p FROM facts"
    change(alluvium, dimension, rng)
    flink(f"{view};\n{ARRIVAL_TABLES.format('their_')};\n{ARRIVAL_JOB.format('their_')}")

    def sql(script, *flags):
        return alluvium.succeed("-w", tmp_path / "lake", "sql", "-e", script, *flags)

    def rows(prefix):
        names = ("joined", "earliest", "latest")
        return [sql(f"SELECT * FROM {prefix}{own} ORDER BY 1") for own in names]

    sql(ARRIVAL_TABLES.format("our_"))
    for _ in range(3):
        drawn = [{"id": rng.randrange(KEY_COUNT), "v": own, "op": "+I"} for own in range(9000)]
        write(alluvium, facts, [drawn])
        sql(f"{view}; {ARRIVAL_JOB.format('our_')}", "--job=ours", "--until-end")
        ours = rows("our_")
        assert all(len(own.splitlines()) > 10 for own in ours)
        wait_until(lambda own=ours: rows("their_") == own, "Flink's rows", 90)
        change(alluvium, dimension, rng)
        # Flink's next lookup then refreshes its cache.
        time.sleep(0.5)
