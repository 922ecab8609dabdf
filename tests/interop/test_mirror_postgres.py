"""What only PostgreSQL's catalog tells, and what a job must not do to its server."""

import pytest
from mirrors import releases
from servers import wait_until

pytestmark = releases("postgres")

ROWS = "INSERT INTO t VALUES (1, 'a'), (2, 'b')"
PLAIN = ["CREATE TABLE t (id int PRIMARY KEY, v text)", ROWS]
PARTITIONED = [
    "CREATE TABLE t (id int PRIMARY KEY, v text) PARTITION BY RANGE (id)",
    "CREATE TABLE p1 PARTITION OF t FOR VALUES FROM (0) TO (10)",
    ROWS,
]
RANGE = "FOR VALUES FROM (10) TO (20)"
NEW_PARTITION = [f"CREATE TABLE p2 PARTITION OF t {RANGE}", "INSERT INTO t VALUES (11, 'c')"]
UNLOGGED_CHANGES = {
    "attached again": (
        PARTITIONED,
        [
            "ALTER TABLE t DETACH PARTITION p1",
            "UPDATE p1 SET v = 'x'",
            "ALTER TABLE t ATTACH PARTITION p1 FOR VALUES FROM (0) TO (10)",
        ],
    ),
    "filled under a savepoint": (
        PARTITIONED,
        [
            "BEGIN",
            "CREATE TABLE p2 (LIKE t INCLUDING ALL)",
            "SAVEPOINT a",
            "INSERT INTO p2 VALUES (11, 'c')",
            "RELEASE a",
            f"ALTER TABLE t ATTACH PARTITION p2 {RANGE}",
            "COMMIT",
        ],
    ),
    "attached with partitions of its own": (
        PARTITIONED,
        [
            "CREATE TABLE p2 (LIKE t INCLUDING ALL) PARTITION BY RANGE (id)",
            f"CREATE TABLE leaf PARTITION OF p2 {RANGE}",
            "INSERT INTO p2 VALUES (11, 'c')",
            f"ALTER TABLE t ATTACH PARTITION p2 {RANGE}",
        ],
    ),
    "filled and dropped": (PARTITIONED, [*NEW_PARTITION, "DROP TABLE p2"]),
    "filled and truncated": (PARTITIONED, [*NEW_PARTITION, "TRUNCATE p2"]),
    "filled without a log": (
        PARTITIONED,
        [
            f"CREATE UNLOGGED TABLE p2 PARTITION OF t {RANGE}",
            NEW_PARTITION[1],
            "ALTER TABLE p2 SET LOGGED",
        ],
    ),
    "without its key for a while": (
        [*PLAIN, "ALTER TABLE t REPLICA IDENTITY FULL"],
        [
            "ALTER TABLE t DROP CONSTRAINT t_pkey",
            "INSERT INTO t VALUES (1, 'twin')",
            "DELETE FROM t WHERE v = 'twin'",
            "ALTER TABLE t ADD PRIMARY KEY (id)",
        ],
    ),
    "a label within a composite": (
        [
            "CREATE TYPE e AS ENUM ('a')",
            "CREATE TYPE c AS (x e)",
            "CREATE TABLE t (id int PRIMARY KEY, v c)",
            "INSERT INTO t VALUES (1, ROW('a'))",
        ],
        ["ALTER TYPE e RENAME VALUE 'a' TO 'b'"],
    ),
}


def as_superuser(mirror, *statements):
    return mirror.sql("SET ROLE NONE", *statements)


def slots(mirror):
    return mirror.sql("SELECT 1 FROM pg_replication_slots WHERE database = current_database()")


@pytest.mark.parametrize("case", UNLOGGED_CHANGES)
def test_a_change_that_the_log_omits_brings_a_new_copy(mirror, case):
    before, after = UNLOGGED_CHANGES[case]
    mirror.sql(*before)
    mirror.sync()
    mirror.sql(*after)
    assert "copied again" in mirror.sync()
    mirror.check("t")


def test_a_new_partition_costs_no_copy(mirror):
    mirror.sql(*PARTITIONED)
    mirror.sync()
    mirror.sql("BEGIN", *NEW_PARTITION, "COMMIT")
    assert "copied again" not in mirror.sync()
    mirror.check("t")


def test_a_publication_of_all_tables_misses_no_unlogged_rows(mirror):
    mirror.sql(*PLAIN)
    as_superuser(mirror, "CREATE PUBLICATION p FOR ALL TABLES WITH (publish_via_partition_root)")
    mirror.sync("--publication=p")
    mirror.sql(
        "ALTER TABLE t SET UNLOGGED", "DELETE FROM t WHERE id = 1", "ALTER TABLE t SET LOGGED"
    )
    mirror.sync()
    mirror.check("t")


def test_a_partition_needs_the_identity_of_its_root(mirror):
    mirror.sql(
        *PARTITIONED,
        "ALTER TABLE t ALTER v SET NOT NULL",
        "CREATE UNIQUE INDEX wide ON t (id, v)",
        "ALTER TABLE t REPLICA IDENTITY USING INDEX wide",
    )
    assert "ALTER TABLE public.p1 REPLICA IDENTITY FULL" in mirror.sync(exit_code=2)


def test_a_table_whose_new_partitions_would_refuse_updates_needs_consent(mirror):
    mirror.sql(
        "CREATE TABLE t (id int, v text) PARTITION BY RANGE (id)",
        *PARTITIONED[1:],
        *(f"ALTER TABLE {own} REPLICA IDENTITY FULL" for own in ("t", "p1")),
    )
    assert "new partitions to inherit" in mirror.sync(exit_code=2)
    mirror.sync("--accept-unlogged=t")
    mirror.check("t")


@pytest.mark.parametrize("policy", ["fail", "ignore"])
def test_a_truncated_partition_keeps_its_rows_on_request(mirror, policy):
    mirror.sql(*PARTITIONED)
    mirror.flags = [f"--on-truncate={policy}"]
    mirror.sync()
    mirror.sql("TRUNCATE p1")
    for _ in range(2):
        mirror.sync(exit_code=4 * (policy == "fail"))
    assert len(mirror.rows("t")) == 2


@pytest.mark.parametrize("kind", ["ltree", "citext"])
def test_a_key_of_an_extensions_type_is_read_in_ranges(mirror, kind):
    as_superuser(mirror, f"CREATE EXTENSION {kind}")
    mirror.sql(
        f"CREATE TABLE t (id {kind} PRIMARY KEY)",
        f"INSERT INTO t SELECT ('n' || n)::{kind} FROM generate_series(1, 101000) n",
    )
    mirror.sync()
    assert mirror.table("t").to_arrow().num_rows == 101_000


def test_a_bad_byte_stops_only_its_table(mirror):
    mirror.database += "_ascii"
    mirror.server.run(
        f"CREATE DATABASE {mirror.database} OWNER tester TEMPLATE template0 ENCODING 'SQL_ASCII'"
    )
    mirror.sql(*PLAIN, "CREATE TABLE u (id int PRIMARY KEY)")
    mirror.sync()
    mirror.sql(r"INSERT INTO t VALUES (3, E'caf\xe9')", "INSERT INTO u VALUES (1)")
    assert "lake.t" in mirror.sync(exit_code=4)
    assert mirror.values("u") == [(1,)]
    mirror.sql("DELETE FROM t WHERE id = 3")
    mirror.sync()
    assert mirror.values("t") == [(1, "a"), (2, "b")]


def test_a_job_that_waits_for_a_transaction_says_so_and_leaves_no_slot(mirror):
    mirror.sql(*PLAIN)
    mirror.sync()
    mirror.sql("CREATE TABLE u (id int PRIMARY KEY)")
    with mirror.server.connect() as connection:
        connection.execute("BEGIN; SELECT pg_current_xact_id()")
        mirror.start()
        mirror.wait_for(lambda: "open transactions" in mirror.log(), "the warning")
        mirror.stop()
        wait_until(lambda: len(slots(mirror)) == 1, "the end of the temporary slot", 10)


def test_a_table_that_cannot_be_published_stops(mirror):
    mirror.sql(*PLAIN)
    mirror.sync()
    mirror.sql("CREATE TABLE u (id int PRIMARY KEY)")
    as_superuser(mirror, f"ALTER DATABASE {mirror.database} SET default_transaction_read_only = on")
    assert 'ADD TABLE ONLY "public"."u"' in mirror.sync(exit_code=4)


def test_a_dropped_publication_ends_the_job(mirror):
    mirror.sql(*PLAIN)
    mirror.start("--publication=p")
    mirror.catch_up("t")
    mirror.sql("DROP PUBLICATION p")
    assert mirror.job.wait(30) == 4 and "publication p is gone" in mirror.log()


def test_the_publication_of_another_job_is_refused(mirror):
    mirror.sql(*PLAIN)
    mirror.sync("--publication=p")
    words = ["ingest", "other.{table}", mirror.url, "--create", "--job=k", "--publication=p"]
    assert "another job has made the publication" in mirror.run(*words, exit_code=2)


@pytest.mark.parametrize("is_truncated", [False, True])
def test_the_log_tells_an_ignored_truncation_from_another_rewrite(mirror, is_truncated):
    mirror.sql(*PLAIN)
    mirror.flags = ["--on-truncate=ignore"]
    mirror.sync()
    mirror.sql(*["TRUNCATE t"] * is_truncated, "ALTER TABLE t ALTER id TYPE bigint")
    mirror.sync(exit_code=4 * is_truncated)
    assert mirror.values("t") == [(1, "a"), (2, "b")]


def test_a_truncation_is_ignored_under_a_publication_of_all_tables(mirror):
    mirror.sql(*PLAIN)
    as_superuser(mirror, "CREATE PUBLICATION p FOR ALL TABLES WITH (publish_via_partition_root)")
    mirror.flags = ["--on-truncate=ignore", "--publication=p"]
    mirror.sync()
    mirror.sql("TRUNCATE t", "INSERT INTO t VALUES (3, 'c')")
    mirror.sync()
    assert len(mirror.rows("t")) == 3


def test_a_longer_key_costs_no_copy(mirror):
    mirror.sql("CREATE TABLE t (id varchar(5) PRIMARY KEY)", "INSERT INTO t VALUES ('a')")
    mirror.sync()
    mirror.sql("ALTER TABLE t ALTER id TYPE varchar(9)", "INSERT INTO t VALUES ('abcdefghi')")
    assert "copied again" not in mirror.sync()
    mirror.check("t")
