"""A mirror equals its source whatever crashes, or it says that it cannot."""

import contextlib
import json
import random
import re
import signal
import threading
import time

import pytest
from mirrors import releases
from servers import PASSWORD, metrics, wait_until
from source_servers import ERRORS, new_server

ACCOUNT_COUNT = 20_000
TABLES = ("accounts", "items", "visits")


def random_statements(rng, is_postgres):
    """One transaction. It may fail, as another connection alters the table."""
    key, other = rng.randrange(1, 300), rng.randrange(1, 300)
    column, renamed = rng.sample(["c1", "c2", "c3"], 2)
    retype = "ALTER {} TYPE bigint" if is_postgres else "MODIFY {} bigint"
    payer, payee = sorted(rng.sample(range(1, ACCOUNT_COUNT + 1), 2))
    choices = {
        (
            f"UPDATE accounts SET balance = balance - {key} WHERE id = {payer}",
            f"UPDATE accounts SET balance = balance + {key} WHERE id = {payee}",
        ): 200,
        (f"INSERT INTO items (id, v) VALUES ({key}, 'v{other}')",): 100,
        (f"UPDATE items SET v = 'w{key}' WHERE id BETWEEN {other} AND {other + 5}",): 40,
        (f"UPDATE items SET {column} = {other} WHERE id < {key}",): 20,
        (f"UPDATE items SET id = {other} WHERE id = {key}",): 30,
        (f"DELETE FROM items WHERE id = {key}", f"INSERT INTO visits VALUES ({key % 3})"): 40,
        (f"DELETE FROM items WHERE id < {key}", "ROLLBACK"): 5,
        (f"ALTER TABLE items ADD {column} int",): 0.5,
        (f"ALTER TABLE items ADD {column} int DEFAULT {key}",): 0.2,
        (f"ALTER TABLE items DROP COLUMN {column}",): 0.3,
        (f"ALTER TABLE items RENAME COLUMN {column} TO {renamed}",): 0.5,
        (f"ALTER TABLE items {retype.format(column)}",): 0.3,
        ("TRUNCATE items",): 0.05,
        (f"DELETE FROM visits WHERE n = {key % 3}",): 0.1,
    }
    return rng.choices(list(choices), list(choices.values()))[0]


@contextlib.contextmanager
def busy(mirror, seed):
    """Three connections write, and connect anew when they must. It gives their count of commits."""
    has_ended, commits = threading.Event(), []

    def write(rng):
        while not has_ended.wait(0.05):
            with contextlib.suppress(*ERRORS), mirror.server.connect(mirror.database) as connection:
                cursor = connection.cursor()
                while not has_ended.wait(0.004):
                    try:
                        for statement in (
                            "BEGIN",
                            *random_statements(rng, mirror.server.is_postgres),
                            "COMMIT",
                        ):
                            cursor.execute(statement)
                        commits.append(1)
                    except ERRORS:
                        cursor.execute("ROLLBACK")

    threads = [threading.Thread(target=write, args=[random.Random(seed + own)]) for own in range(3)]
    for thread in threads:
        thread.start()
    try:
        yield commits
    finally:
        has_ended.set()
        for thread in threads:
            thread.join()


def create_tables(mirror):
    mirror.sql(
        "CREATE TABLE accounts (id int PRIMARY KEY, balance bigint)",
        "CREATE TABLE items (id int PRIMARY KEY, v varchar(20))",
        "CREATE TABLE visits (n int)",
        *["ALTER TABLE visits REPLICA IDENTITY FULL"] * mirror.server.is_postgres,
    )
    mirror.fill("accounts", ACCOUNT_COUNT, "n, 100")


def check_every_sum(mirror):
    complete = [
        own["id"]
        for own in mirror.snapshots("accounts")
        if "alluvium.mirror.copying" not in own["options"]
    ]
    assert len(complete) > 3
    for snapshot in complete:
        balances = mirror.table("accounts").to_arrow(snapshot=snapshot)["balance"].to_pylist()
        assert (snapshot, len(balances), sum(balances)) == (
            snapshot,
            ACCOUNT_COUNT,
            100 * ACCOUNT_COUNT,
        )


@releases()
def test_random_statements_with_kills_and_restarts(mirror_apart, release, java, rng):
    mirror = mirror_apart(release)
    create_tables(mirror)
    with busy(mirror, rng.random()) as commits:
        for number in range(10):
            mirror.start("--commit-rows=1000", "--commit-interval=500ms")
            time.sleep(rng.uniform(0.3, 1) + number / 4)
            if number in (4, 7):
                (mirror.server.stop if number == 4 else mirror.server.crash)()
                mirror.server.start()
                time.sleep(2)
            assert mirror.job.poll() is None, mirror.log()
            mirror.kill()
        mirror.start()
        mirror.wait_for(lambda: mirror.states().get("accounts") == "running", "the copy")
        mirror.run("job", "resync", "j", "--table=accounts")
        time.sleep(2)
    assert len(commits) > 500
    mirror.catch_up(*TABLES)
    mirror.stop()
    mirror.check(*TABLES, java=java)
    check_every_sum(mirror)
    assert "stopped" not in mirror.log().replace("a signal stopped it", "")


@releases()
def test_a_long_transaction_is_one_commit(mirror):
    mirror.sql("CREATE TABLE t (id int PRIMARY KEY, v text)")
    mirror.sync()
    mirror.fill("t", 100_000, "n, repeat('x', 800)")
    mirror.sync("--memory=64mb", "--commit-rows=10", "--commit-interval=10ms")
    added = [
        own["deltaRecordCount"] for own in mirror.snapshots("t") if own["commitKind"] == "APPEND"
    ]
    assert [count for count in added if count] == [100_000]


@releases("postgres-17", "postgres-18", "mysql-9", "mariadb")
@pytest.mark.parametrize("is_behind", [False, True])
def test_a_failover(mirror_apart, peers, release, is_behind):
    is_postgres = release.startswith("postgres")
    mirror = mirror_apart(release)
    primary = mirror.server
    settings = [
        "wal_level=logical",
        "hot_standby_feedback=on",
        "sync_replication_slots=on",
    ] * is_postgres
    with new_server(peers, release, primary=primary, settings=settings) as standby:
        create_tables(mirror)
        mirror.sync()

        def has_all():
            # A standby keeps a slot only once the slot has passed the standby's own horizon.
            if is_postgres:
                primary.run("SELECT pg_log_standby_snapshot()")
                mirror.sync()
                if not standby.run("SELECT 1 FROM pg_replication_slots WHERE NOT temporary"):
                    return False
            with contextlib.suppress(*ERRORS):
                return len(standby.run("SELECT * FROM items", database=mirror.database)) == 5

        mirror.fill("items", 5, "n, 'old'")
        wait_until(has_all, "the standby", 40)
        standby.run("SELECT pg_promote()" if is_postgres else "STOP REPLICA")
        if is_behind:
            mirror.sql("DELETE FROM items")
            mirror.sync()
        primary.crash()
        mirror.server = standby
        mirror.sql("INSERT INTO items VALUES (6, 'new')", "UPDATE items SET v = 'newer'")
        if is_behind:
            assert "changes would be lost" in mirror.sync(exit_code=4)
            assert mirror.values("items") == []
            mirror.run("job", "drop", "j", "--keep-slot")
        mirror.sync()
        mirror.check(*TABLES)
        assert mirror.copy_count("items") == is_behind


@releases()
def test_a_lost_log_and_another_server_are_noticed(mirror_apart, peers, release):
    mirror = mirror_apart(release)
    mirror.sql("CREATE TABLE t (id int PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    mirror.sync()
    with new_server(peers, release) as other:
        other.run(f"CREATE DATABASE {mirror.database}")
        words = [other.url(mirror.database) if own == mirror.url else own for own in mirror.words()]
        assert "changes would be lost" in mirror.run(*words, "--until-end", exit_code=4)

    slot = json.loads(mirror.run("job", "show", "j", "--json"))["position"].get("slot")
    losses = [
        [f"SELECT pg_replication_slot_advance('{slot}', pg_current_wal_lsn())"],
        [f"SELECT pg_drop_replication_slot('{slot}')"],
    ]
    for key, loss in enumerate(losses if slot else [None], 2):
        mirror.sql(f"INSERT INTO t VALUES ({key})")
        if loss:
            mirror.sql(*loss)
        else:
            mirror.server.stop()
            mirror.server.start()
            mirror.sql(f"PURGE BINARY LOGS TO '{mirror.sql('SHOW BINARY LOGS')[-1][0]}'")
        assert "changes would be lost" in mirror.sync(exit_code=4)
        mirror.run("job", "drop", "j")
        mirror.sync()
        mirror.check("t")


@releases("postgres-18", "mysql-8.4")
def test_a_frozen_store_costs_no_connection(mirror_apart, release, s3, tmp_path):
    is_postgres = release.startswith("postgres")
    mirror = mirror_apart(
        release,
        settings=["wal_level=logical", "wal_sender_timeout=2s"]
        if is_postgres
        else ["--net-write-timeout=2"],
    )
    store = [
        f"--warehouse={s3.root}/{mirror.database}",
        *(f"-o{key}={value}" for key, value in s3.options.items()),
    ]
    mirror.sql("CREATE TABLE t (id int PRIMARY KEY, v text)", "INSERT INTO t VALUES (0, '')")
    mirror.start(*store, "--memory=64mb")
    mirror.wait_for(lambda: "it is copied" in mirror.log(), "the copy")
    mirror.settle()
    s3.process.send_signal(signal.SIGSTOP)
    try:
        for part in range(12):
            mirror.fill("t", 1000, f"n + {part * 1000}, repeat('x', 1900)")
        time.sleep(6)
    finally:
        s3.process.send_signal(signal.SIGCONT)
    mirror.wait_for(
        lambda: sum(map(int, re.findall(r"committed rows=(\d+)", mirror.log()))) == 12_001,
        "all rows",
    )
    assert "trying again" not in mirror.log()
    mirror.run("diff", "lake.t", mirror.url, *store)


@releases("postgres")
def test_neither_idleness_nor_a_stopped_table_holds_the_log_back(mirror):
    mirror.sql("CREATE TABLE t (id int PRIMARY KEY, day date)", "CREATE TABLE other (v text)")
    mirror.start("--source-table=t", "--metrics-address=127.0.0.1:0")
    mirror.wait_for(lambda: "it is copied" in mirror.log(), "the copy")
    mirror.sql("INSERT INTO t VALUES (1, 'infinity')")
    mirror.fill("other", 1000, "'x'")
    [(end,)] = mirror.sql("SELECT pg_current_wal_lsn()")
    advanced = (
        f"SELECT bool_and(confirmed_flush_lsn >= '{end}') FROM "
        "pg_replication_slots WHERE database = current_database()"
    )
    mirror.wait_for(
        lambda: mirror.states() == {"t": "stopped"} and mirror.sql(advanced) == [(True,)],
        "the slot",
    )
    assert metrics(re.search(r"http://\S+", mirror.log())[0])["source_retained_log_bytes"] > 0

    mirror.sql("UPDATE t SET day = '2026-01-01'")
    mirror.catch_up("t")
    assert "is running" in mirror.run("job", "drop", "j", exit_code=3)
    mirror.stop()
    mirror.run("job", "drop", "j")
    assert (
        mirror.sql(
            "SELECT slot_name FROM pg_replication_slots WHERE database "
            "= current_database() UNION SELECT pubname FROM pg_publication"
        )
        == []
    )
    assert PASSWORD not in mirror.log()


@releases("postgres-18")
def test_a_start_against_another_server_leaves_no_slot_behind(mirror_apart, peers, release):
    mirror = mirror_apart(release)
    mirror.sql("CREATE TABLE t (id int PRIMARY KEY)")
    mirror.sync()
    with new_server(peers, release) as other:
        other.run(f"CREATE DATABASE {mirror.database}")
        words = [other.url(mirror.database) if own == mirror.url else own for own in mirror.words()]
        mirror.run(*words, "--until-end", exit_code=4)
        mirror.run("job", "drop", "j")
    assert mirror.sql("SELECT 1 FROM pg_replication_slots") == []
