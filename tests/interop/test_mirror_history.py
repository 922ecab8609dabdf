"""A job notices a log that has its positions, but other transactions."""

import contextlib
import shutil
import subprocess
import time

import pytest
from mirrors import releases
from servers import wait_until
from source_servers import ERRORS, new_server

with_gtids = pytest.mark.parametrize("release", ["mysql-8.4-gtid", "mariadb"])


def back_up(server):
    """As a disk's snapshot does, which the server takes for a crash."""
    if server.is_postgres:
        server.run("CHECKPOINT")
    else:
        server.run("FLUSH ENGINE LOGS")
    server.crash()
    subprocess.run(["cp", "-a", "data", "backup"], cwd=server.directory, check=True)
    server.start()


def restore(server):
    server.crash()
    shutil.rmtree(server.directory / "data")
    (server.directory / "backup").rename(server.directory / "data")
    # A file of MySQL's log tells its age in seconds.
    time.sleep(1)
    server.start()


def write_many(mirror, first):
    """It takes the log past all that a test's job has read."""
    mirror.sql(*(f"INSERT INTO t VALUES ({first + key})" for key in range(40)))
    mirror.fill("other", 20_000)


def purge(mirror):
    def is_purged():
        mirror.sql(f"PURGE BINARY LOGS TO '{mirror.sql('SHOW BINARY LOGS')[-1][0]}'")
        return len(mirror.sql("SHOW BINARY LOGS")) == 1

    mirror.sql("FLUSH BINARY LOGS")
    wait_until(is_purged, "the purge", 20)


def reset(mirror):
    time.sleep(1)
    mirror.sql("RESET MASTER" if mirror.server.is_mariadb else "RESET BINARY LOGS AND GTIDS")


def create_tables(mirror):
    mirror.sql("CREATE TABLE t (id int PRIMARY KEY)", "CREATE TABLE other (id int)")
    mirror.flags = ["--source-table=t"]


@releases()
@pytest.mark.parametrize("source", ["log", "copy"])
def test_a_restored_server_is_noticed(mirror_apart, release, source):
    mirror = mirror_apart(release)
    create_tables(mirror)
    mirror.sync()
    back_up(mirror.server)
    if source == "log":
        mirror.sql("INSERT INTO t VALUES (-1)")
    else:
        mirror.sql("CREATE TABLE late (id int PRIMARY KEY)", "INSERT INTO late VALUES (1)")
        mirror.flags += ["--source-table=late"]
    mirror.sync()
    restore(mirror.server)
    mirror.flags = ["--source-table=t"]
    write_many(mirror, 0)
    assert "changes would be lost" in mirror.sync(exit_code=4)


@releases("postgres")
@pytest.mark.parametrize("has_read_commit", [True, False])
def test_a_restore_is_noticed_by_a_job_that_has_only_moved_on(
    mirror_apart, release, has_read_commit
):
    mirror = mirror_apart(release)
    create_tables(mirror)
    mirror.sync()
    if has_read_commit:
        mirror.sql("INSERT INTO t VALUES (-1)")
        mirror.sync()
    back_up(mirror.server)
    mirror.fill("other", 1000)
    mirror.sync()
    restore(mirror.server)
    write_many(mirror, 0)
    assert "as after a restore" in mirror.sync(exit_code=4)


@pytest.mark.parametrize("release", ["postgres-18", "mysql-8.4-gtid"])
def test_a_copy_with_rows_that_a_restore_has_lost_starts_over(mirror_apart, release):
    mirror = mirror_apart(release)
    create_tables(mirror)
    mirror.fill("t", 60_000)
    mirror.interrupt_copy()
    back_up(mirror.server)
    mirror.sql("DELETE FROM t WHERE id % 400 = 0")
    # Only the copy commits anything of that.
    mirror.interrupt_copy("--commit-interval=1h")
    restore(mirror.server)
    write_many(mirror, 100_000)
    mirror.sync()
    mirror.check("t")


@releases("postgres")
def test_a_slot_from_before_the_publication_survives_a_crash(mirror_apart, release):
    mirror = mirror_apart(release)
    create_tables(mirror)
    mirror.sql("SELECT pg_create_logical_replication_slot('older', 'pgoutput')")
    mirror.sql("INSERT INTO t VALUES (1)")
    mirror.flags += ["--slot=older"]
    mirror.start("--commit-interval=1h")
    mirror.wait_for(lambda: "it is copied" in mirror.log(), "the copy")
    mirror.kill()
    mirror.server.crash()
    mirror.server.start()
    mirror.sql("INSERT INTO t VALUES (2)")
    mirror.sync()
    mirror.check("t")


@releases("postgres-18")
def test_a_standby_that_is_replaying_its_log_again_is_waited_for(mirror_apart, peers, release):
    mirror = mirror_apart(release)
    primary = mirror.server
    create_tables(mirror)
    mirror.sql("CREATE PUBLICATION p FOR TABLE t WITH (publish_via_partition_root)")
    settings = ["wal_level=logical", "hot_standby_feedback=on"]
    with new_server(peers, release, primary=primary, settings=settings) as mirror.server:
        mirror.start("--publication=p")

        def is_copied():
            # A standby makes a slot only once its primary has logged the open transactions.
            primary.run("SELECT pg_log_standby_snapshot()")
            return "it is copied" in mirror.log()

        mirror.wait_for(is_copied, "the copy")
        primary.run("INSERT INTO t VALUES (1)", database=mirror.database)
        mirror.wait_for(lambda: mirror.rows("t"), "the row")
        mirror.server.crash()
        # It then stays before that commit.
        mirror.server.settings += ["recovery_min_apply_delay=1h"]
        mirror.server.start()
        mirror.wait_for(lambda: "the standby has replayed" in mirror.log(), "the wait")
        mirror.server.crash()
        mirror.server.settings.pop()
        mirror.server.start()
        primary.run("INSERT INTO t VALUES (2)", database=mirror.database)
        mirror.wait_for(lambda: mirror.values("t") == [(1,), (2,)], "the rows")
        mirror.kill()


@with_gtids
def test_a_reset_log_is_told_from_a_purged_one(mirror_apart, release):
    mirror = mirror_apart(release)
    create_tables(mirror)
    mirror.sync()
    purge(mirror)
    mirror.sql("INSERT INTO t VALUES (-1)")
    mirror.sync()
    mirror.check("t")

    # The first reset removes the job's file, and the second makes another of the same name.
    for first in (100, 200):
        reset(mirror)
        for part in range(first // 100):
            write_many(mirror, first + 40 * part)
        assert "log has been reset" in mirror.sync(exit_code=4)
        mirror.run("job", "drop", "j")
        mirror.sync()
        mirror.check("t")


@with_gtids
def test_a_reset_is_noticed_after_the_new_log_is_purged(mirror_apart, release):
    mirror = mirror_apart(release)
    create_tables(mirror)
    mirror.start()
    mirror.wait_for(lambda: "it is copied" in mirror.log(), "the copy")
    write_many(mirror, 0)
    mirror.catch_up("t")
    mirror.stop()
    reset(mirror)
    # The new log then starts between the job's start and its position.
    mirror.sql(*(f"INSERT INTO t VALUES ({100 + key})" for key in range(20)), "FLUSH BINARY LOGS")
    purge(mirror)
    write_many(mirror, 200)
    assert "log has been reset" in mirror.sync(exit_code=4)


@pytest.mark.parametrize("has_read_log", [True, False])
def test_an_unrelated_mariadb_with_the_same_gtid_is_told_from_a_late_replica(
    mirror_apart, peers, has_read_log
):
    mirror = mirror_apart("mariadb", settings=["--server-id=1"])
    create_tables(mirror)
    mirror.sync()
    if has_read_log:
        mirror.sql("SET gtid_seq_no = 1000", "INSERT INTO t VALUES (-1)")
        mirror.sync()
    [(gtid,)] = mirror.sql("SELECT @@gtid_binlog_pos")
    primary, number = mirror.server, int(gtid.split("-")[-1])
    time.sleep(1)
    with new_server(peers, "mariadb", settings=["--server-id=1"]) as mirror.server:
        mirror.server.run(f"CREATE DATABASE {mirror.database}")
        create_tables(mirror)
        mirror.sql(f"SET gtid_seq_no = {max(number, 6)}", "INSERT INTO t VALUES (7)")
        assert "changes would be lost" in mirror.sync(exit_code=4)
        mirror.sql("SET GLOBAL server_id = 2")
        assert "that it is a replica" in mirror.sync(exit_code=4)

    with new_server(peers, "mariadb", primary=primary) as mirror.server:
        primary.run("INSERT INTO t VALUES (8)", database=mirror.database)

        def has_all():
            with contextlib.suppress(*ERRORS):
                return mirror.sql("SELECT 1 FROM t WHERE id = 8")

        wait_until(has_all, "the replica", 20)
        mirror.sync()
        mirror.check("t")
    mirror.server = primary


@releases("mysql-8.4", "mariadb")
def test_a_file_that_is_read_may_be_deleted_by_hand(mirror_apart, release):
    mirror = mirror_apart(release)
    mirror.sql("CREATE TABLE t (id int PRIMARY KEY)")
    mirror.start()
    mirror.catch_up("t")
    name = mirror.sql("SHOW BINARY LOGS")[-1][0]
    mirror.sql("FLUSH BINARY LOGS", "INSERT INTO t VALUES (1)")
    mirror.catch_up("t")
    mirror.stop()
    (mirror.server.directory / "data" / name).unlink()
    mirror.sql("INSERT INTO t VALUES (2)")
    mirror.sync()
    mirror.check("t")
