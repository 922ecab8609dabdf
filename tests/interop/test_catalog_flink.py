"""Real Flink and Alluvium as clients of one catalog."""

import signal

import pytest
from flink_session import flink_session
from lakes import catalogs
from servers import wait_until

pytestmark = pytest.mark.heavy
ROW_COUNT = 30_000
KINDS = {
    "latest": {},
    "summed": {"merge-engine": "aggregation", "fields.n.aggregate-function": "sum"},
    "vectors": {"deletion-vectors.enabled": "true"},
}


def listed(options):
    return ", ".join(f"'{key}' = '{value}'" for key, value in options.items())


@catalogs("rest", "hive-3.1", "postgres", "mysql")
def test_the_result_equals_that_of_javas_own_compaction(lake, peers, shared_catalog, kind):
    """A streaming Flink job only writes, and Alluvium compacts its tables meanwhile."""
    served, own = lake.database, f"{lake.database}_own"
    inserts = []
    for database in (served, own):
        lake.java.create_database(database)
        for name, options in KINDS.items():
            options = options | {"bucket": "2", "write-only": str(database == served).lower()}
            table = f"{database}.{name}_{database}"
            lake.java.create_table(table, {"k": "INT", "n": "BIGINT"}, ["k"], options=options)
            inserts.append(
                f"INSERT INTO {table} SELECT CAST(MOD(n * 7919, 5000) AS INT), n FROM numbers"
            )
    numbers = {"connector": "datagen", "rows-per-second": 2000, "fields.n.kind": "sequence"}
    numbers |= {"fields.n.start": 1, "fields.n.end": ROW_COUNT}
    compactor = lake.start(
        "compact", f"{served}.*", "--watch", "-ocontinuous.discovery-interval=200ms"
    )
    with flink_session(peers, lake.directory, "streaming", with_catalogs=True) as flink:
        flink(
            f"""SET 'execution.checkpointing.interval' = '500ms';
            SET 'table.exec.sink.upsert-materialize' = 'NONE';
            CREATE CATALOG c WITH ('type' = 'paimon', {listed(shared_catalog(kind)[0])});
            USE CATALOG c;
            USE {served};
            CREATE TEMPORARY TABLE numbers (n BIGINT) WITH ({listed(numbers)});
            EXECUTE STATEMENT SET BEGIN {"; ".join(inserts)}; END"""
        )

    def rows(database, name):
        return sorted(
            (row["k"], row["n"]) for row in lake.java.read(f"{database}.{name}_{database}")
        )

    for name in KINDS:
        expected = rows(own, name)
        assert len(expected) == 5000
        wait_until(lambda name=name, expected=expected: rows(served, name) == expected, name, 30)
        history = lake.read(f"{served}.{name}_{served}$snapshots")
        assert "CA" in "".join(snapshot["commit_kind"][0] for snapshot in history)
    compactor.send_signal(signal.SIGTERM)
    assert compactor.wait(30) == 0, compactor.stderr.read()


@catalogs("rest", "hive-3.1", "postgres", "mysql")
def test_each_queries_and_drops_the_others_views(lake, peers, shared_catalog, kind):
    ours, theirs = lake.name("ours"), lake.name("theirs")
    query = f"SELECT n + 1, s || 'o''', ARRAY[n] FROM {lake.table}"
    lake.sql(
        f"""CREATE DATABASE {lake.database}; CREATE TABLE {lake.table} (n INT, s STRING);
        INSERT INTO {lake.table} VALUES (1, 'a'); CREATE VIEW {ours} (a, b, c) AS {query}"""
    )
    with flink_session(peers, lake.directory, "batch", with_catalogs=True) as flink:
        flink(
            f"""CREATE CATALOG c WITH ('type' = 'paimon', {listed(shared_catalog(kind)[0])});
            USE CATALOG c;
            CREATE VIEW {theirs} (a, b, c) AS {query}"""
        )
        for view in (ours, theirs):
            selection = f"SELECT a, b, c[1] FROM {view}"
            assert flink(selection) == [[2, "ao'", 1]]
            assert lake.run("sql", "--output=csv", "-e", selection).endswith("\n2,ao',1\n")
        flink(f"DROP VIEW {ours}")
    lake.sql(f"DROP VIEW {theirs}")
    assert lake.run("sql", "--output=jsonl", "-e", f"SHOW VIEWS IN {lake.database}") == ""
