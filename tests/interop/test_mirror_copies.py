"""A copy blocks no writer, matches its place in the log, and goes on after a kill."""

import contextlib
import itertools
import json
import re
import signal
import threading
import time

import pytest
from mirrors import releases
from servers import wait_until

ROW_COUNT = 200_000
POSITION = "alluvium.source-position"


def create_keyless(mirror, name="t"):
    mirror.sql(
        f"CREATE TABLE {name} (n int, v varchar(200))",
        *[f"ALTER TABLE {name} REPLICA IDENTITY FULL"] * mirror.server.is_postgres,
    )


def written_count(mirror):
    return json.loads(mirror.sync("--json").splitlines()[0])["rows"]


@contextlib.contextmanager
def writing(mirror, *statements):
    """A connection for each statement runs it without a pause, with a new number for `{}`."""
    has_ended, numbers = threading.Event(), itertools.count()

    def write(statement):
        with mirror.server.connect(mirror.database) as connection, connection.cursor() as cursor:
            while not has_ended.is_set():
                cursor.execute(statement.format(next(numbers)))

    threads = [threading.Thread(target=write, args=[own]) for own in statements]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        has_ended.set()
        for thread in threads:
            thread.join()


@releases()
def test_a_killed_copy_goes_on_and_is_marked_meanwhile(mirror):
    mirror.sql("CREATE TABLE t (id int PRIMARY KEY, v int)")
    mirror.fill("t", 60_000, "n, n")
    mirror.interrupt_copy()
    assert mirror.states() == {"t": "copying"}
    assert "is not complete" in mirror.run("describe", "lake.t")
    copied_count = len(mirror.rows("t"))
    mirror.sql(
        "UPDATE t SET v = 0 WHERE id < 5 OR id > 59995", "DELETE FROM t WHERE id IN (7, 50000)"
    )
    summary = json.loads(mirror.sync("--json").splitlines()[0])
    assert 500 < copied_count < 60_000 and summary["rows"] <= 60_000 - copied_count + 5000
    assert "is not complete" not in mirror.run("describe", "lake.t")
    mirror.check("t")


@releases()
def test_a_copy_without_a_key_goes_on_and_gets_each_new_row_once(mirror):
    for name in ("t1", "t2"):
        create_keyless(mirror, name)
    mirror.fill("t1", 300, "n % 7, 'small'")
    mirror.fill("t2", ROW_COUNT, "n % 1000, repeat('x', 100)")
    if mirror.server.is_postgres:
        # New rows then land on the pages that are copied.
        mirror.sql("DELETE FROM t2 WHERE n < 100", "VACUUM t2")
    mirror.destination, mirror.flags = "lake.t", ["--source-table=t*"]
    for _ in range(2):
        mirror.interrupt_copy()
        mirror.sql("INSERT INTO t1 VALUES (1, 'small')")
        mirror.fill("t2", 200, "n, repeat('x', 100)")
    expected = sorted(mirror.sql("SELECT * FROM t1 UNION ALL SELECT * FROM t2"))
    copied_count = len(mirror.rows("t"))
    assert mirror.states() == {"t": "copying"} and copied_count > 1000
    assert written_count(mirror) == len(expected) - copied_count
    assert mirror.values("t") == expected and mirror.copy_count("t") == 0


@releases()
@pytest.mark.parametrize("flags", [[], ["--primary-key=n"]])
def test_a_copy_without_a_key_notices_a_change_of_a_copied_row(mirror, flags):
    create_keyless(mirror)
    mirror.fill("t", ROW_COUNT, "n, repeat('x', 100)")
    mirror.flags = flags
    mirror.interrupt_copy()
    [first, second, *_] = (row["n"] for row in mirror.rows("t"))
    mirror.sql(f"DELETE FROM t WHERE n = {first}", f"UPDATE t SET v = 'y' WHERE n = {second}")
    mirror.sync()
    mirror.check("t")
    assert mirror.copy_count("t") == (0 if flags else 1)


@releases("postgres")
def test_a_column_that_is_filled_while_the_copy_waits_has_its_values(mirror):
    mirror.sql("CREATE TABLE t (id int PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    mirror.sync()
    mirror.sql("TRUNCATE t", "INSERT INTO t VALUES (2)")
    with mirror.server.connect(mirror.database) as migration:
        migration.execute("BEGIN; SELECT pg_current_xact_id()")
        mirror.start()
        waiting = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'transactionid'"
        mirror.wait_for(lambda: mirror.server.run(waiting), "the snapshot")
        migration.execute("ALTER TABLE t ADD v int; UPDATE t SET v = 5; COMMIT")
    mirror.catch_up("t")


@pytest.mark.parametrize("release", ["mysql-8.4", "mysql-8.4-gtid"])
def test_a_server_that_is_never_between_commits_gives_exact_copies(mirror_apart, release):
    # Some commit is then always in the log, and not yet visible.
    settings = ["--sync-binlog=1", "--binlog-group-commit-sync-delay=3000"]
    mirror = mirror_apart(release, settings=settings)
    for name in ("idle", "busy"):
        create_keyless(mirror, name)
        mirror.fill(name, 1000, "n, 'old'")
    mirror.sql("ALTER TABLE busy ADD (d decimal(9, 2), t datetime(3), f float, e enum('a'))")
    insert = "INSERT INTO busy VALUES ({}, NULL, 1.5, now(3), 0.1, 'a')"
    with writing(mirror, *[insert] * 6):
        time.sleep(0.2)
        for _ in range(2):
            mirror.sync()
            mirror.run("job", "drop", "j")
        mirror.sync()
    mirror.sync()
    mirror.check("idle")
    assert sorted(row["n"] for row in mirror.rows("busy")) == sorted(
        n for (n,) in mirror.sql("SELECT n FROM busy")
    )
    assert mirror.sql("SHOW GLOBAL STATUS LIKE 'Com_lock_tables'")[0][1] == "0"


KEYS = {
    "prefix_second": ("a int, u varchar(40), PRIMARY KEY (a, u(20))", "n DIV 7, HEX(n * 7919)"),
    "descending": ("a int, u varchar(40), PRIMARY KEY (a, u DESC)", "n DIV 7, HEX(n * 7919)"),
    "enum_first": ("e enum('z', '1', 'm'), a int, PRIMARY KEY (e, a)", "1 + n % 3, n"),
    "enum_second": ("a int, e enum('y', 'x'), PRIMARY KEY (a, e)", "n DIV 2, 1 + n % 2"),
    "times": ("t time(3) PRIMARY KEY", "SEC_TO_TIME((n - 1500) / 8)"),
    "bits": ("b bit(64) PRIMARY KEY", "18446744073709551615 - n"),
    "one_bit": ("b bit(1), a int, PRIMARY KEY (b, a)", "n % 2, n"),
    "floats": ("f float PRIMARY KEY", "(n - 1500) / 7"),
    "rounded": ("f float(9, 2) PRIMARY KEY", "n / 7"),
    "doubles": ("f double PRIMARY KEY", "n * 1e300 / 7"),
}


@releases("mysql", "mariadb")
def test_a_copy_is_split_into_ranges_that_the_index_finds(mirror):
    def count(name):
        return sum(int(own) for _, own in mirror.sql(f"SHOW GLOBAL STATUS LIKE '{name}'"))

    addresses = {"addresses": ("i inet6 PRIMARY KEY", "CONCAT('::', n)")}
    for name, (columns, values) in (KEYS | addresses if mirror.server.is_mariadb else KEYS).items():
        mirror.sql(f"CREATE TABLE {name} ({columns})")
        mirror.fill(name, 6000, values)
        sorted_count, read_count = count("Sort_rows"), count("Handler_read_%next")
        words = ["ingest", f"lake.{name}", mirror.url, f"--source-table={name}", "--create"]
        text = mirror.run(*words, f"--job={name}", "--until-end", "--commit-rows=200", "--json")
        assert (name, json.loads(text.splitlines()[0])["rows"]) == (name, 6000)
        assert len(mirror.rows(name)) == 6000 and len(mirror.snapshots(name)) > 10, name
        assert count("Sort_rows") - sorted_count < 1000, name
        assert count("Handler_read_%next") - read_count < 30_000, name


def count_sent_rows(mirror):
    """MySQL counts only bytes, of which these tests' rows have about 120."""
    name, size = ("Rows_sent", 1) if mirror.server.is_mariadb else ("Bytes_sent", 120)
    return int(mirror.sql(f"SHOW GLOBAL STATUS LIKE '{name}'")[0][1]) // size


def change_copied_rows(mirror, move):
    """More rows leave the part that is copied than join it, so a plain count would lose some."""
    numbers = sorted(row["n"] for row in mirror.rows("t"))
    mirror.sql(
        f"DELETE FROM t WHERE n IN {tuple(numbers[:60])}",
        f"UPDATE t SET {move} WHERE n IN {tuple(numbers[60:100])}",
        f"UPDATE t SET v = 'y' WHERE n IN {tuple(numbers[100:900])}",
    )
    return len(numbers)


@releases("mysql", "mariadb")
@pytest.mark.parametrize(
    ("key", "rest"),
    [
        ("PRIMARY KEY (s, n)", ""),
        ("PRIMARY KEY (u(12)), KEY (v, u, s, n)", ""),
        # InnoDB stores the rows by the second of these.
        ("UNIQUE KEY a (u(12)), UNIQUE KEY b (s, n)", ""),
        ("PRIMARY KEY (s, n)", "PARTITION BY HASH (n) PARTITIONS 3"),
    ],
)
def test_a_copy_whose_key_has_no_ranges_goes_on(mirror, key, rest):
    columns = "s set('a', 'b') NOT NULL, n int NOT NULL, u varchar(40) NOT NULL, v varchar(200)"
    mirror.sql(f"CREATE TABLE t ({columns}, {key}) {rest}")
    mirror.fill("t", ROW_COUNT, "n % 3, n, concat('k', n), repeat('x', 100)")
    move = "u = concat('z', n)" if "PRIMARY KEY (u" in key else "s = 3"
    for _ in range(2):
        mirror.interrupt_copy()
        copied_count = change_copied_rows(mirror, move)
    mirror.sql("CREATE INDEX later ON t (n)")
    assert copied_count > 20_000
    assert written_count(mirror) < ROW_COUNT - copied_count + 4000
    assert sorted((row["n"], row["u"], row["v"]) for row in mirror.rows("t")) == sorted(
        mirror.sql("SELECT n, u, v FROM t")
    )


@releases("mysql", "mariadb")
def test_a_copy_without_a_key_fetches_no_row_of_an_unchanged_table_twice(mirror):
    create_keyless(mirror)
    mirror.fill("t", ROW_COUNT, "n, repeat('x', 100)")
    for _ in range(2):
        mirror.interrupt_copy()
    rest_count = ROW_COUNT - len(mirror.rows("t"))
    # The server may still be sending to the job that was killed.
    readers = "SELECT 1 FROM information_schema.PROCESSLIST WHERE INFO LIKE 'SELECT `n`%'"
    wait_until(lambda: not mirror.sql(readers), "the end of the reading")
    sent_count = count_sent_rows(mirror)
    assert written_count(mirror) == rest_count < ROW_COUNT - 40_000
    assert count_sent_rows(mirror) - sent_count < ROW_COUNT - 15_000
    mirror.check("t")


def leave_key_out(mirror, row_count, rest="", projection="n, v"):
    mirror.sql(
        "CREATE TABLE t (email varchar(40) PRIMARY KEY, n int, v varchar(200))",
        *["ALTER TABLE t REPLICA IDENTITY FULL"] * mirror.server.is_postgres,
    )
    mirror.fill("t", row_count, "concat(n + 10000000, '@private'), n, 'x'")
    rule = f"source-table: \\.*, projection: '{projection}', {rest}"
    mirror.save_job(rules=f"transform:\n  - {{{rule}}}")


def interrupt_after_a_chunk(mirror):
    """Returns the count of rows in the position, which must have no key, as text or as digits."""

    def position():
        last = mirror.snapshots("t")[-2:]
        return "".join(own.get("properties", {}).get(POSITION, "") for own in last)

    def read_count():
        counts = re.findall(r'"lastCounts":{[^}]*"read":(\d+)', position())
        return max(map(int, counts), default=0)

    mirror.start()
    mirror.wait_for(read_count, "a whole chunk")
    mirror.kill()
    assert "@private" not in position() and b"@private".hex() not in position()
    return read_count()


@releases()
def test_a_copy_goes_on_without_storing_a_key_that_its_transform_leaves_out(mirror):
    leave_key_out(mirror, 450_000, "primary-keys: n")
    copied_count = interrupt_after_a_chunk(mirror)
    change_copied_rows(mirror, "email = concat('z', n)")
    assert written_count(mirror) < 450_000 - copied_count + 2000
    assert mirror.values("t") == sorted(mirror.sql("SELECT n, v FROM t"))


@releases("postgres-18")
def test_a_key_that_is_masked_under_its_own_name_is_not_stored(mirror):
    leave_key_out(mirror, 350_000, "primary-keys: n", "*, substr(email, 1, 2) AS email")
    assert interrupt_after_a_chunk(mirror) > 0


@releases("postgres")
def test_a_row_that_is_read_twice_is_not_taken_for_two_with_one_key(mirror):
    create_keyless(mirror)
    mirror.fill("t", ROW_COUNT, "n, repeat('x', 100)")
    mirror.flags = ["--primary-key=n"]
    mirror.interrupt_copy()
    mirror.sql("UPDATE t SET v = repeat('y', 150) WHERE n <= 50")
    assert written_count(mirror) < ROW_COUNT
    mirror.check("t")


@pytest.mark.heavy
@releases("postgres-18")
def test_a_copy_goes_on_whose_transform_leaves_it_no_key(mirror):
    leave_key_out(mirror, 2_000_000, "converter-after-transform: APPEND_ONLY")
    mirror.sql("ANALYZE t")
    copied_count = interrupt_after_a_chunk(mirror)
    mirror.sql("INSERT INTO t VALUES ('0', 0, 'x')")
    assert written_count(mirror) == 2_000_001 - copied_count
    assert sorted(mirror.table("t").to_arrow()["n"].to_pylist()) == list(range(2_000_001))


@releases("mysql", "mariadb")
def test_a_key_whose_prefixes_sort_otherwise_than_its_values_loses_no_row(mirror):
    mirror.sql(
        "CREATE TABLE t (u varchar(50) COLLATE utf8mb4_unicode_ci, n int, PRIMARY KEY (u(8), n))"
    )
    mirror.fill("t", 3000, "CONCAT(IF(n % 2, 'Großmann ', 'Grossmann '), n * 7919 % 10007), n")
    mirror.sync("--commit-rows=500")
    mirror.check("t")


@releases("mysql", "mariadb")
@pytest.mark.parametrize("rest", [") PARTITION BY HASH (n) PARTITIONS 16", ", KEY (n, v))"])
def test_a_copy_goes_on_where_a_scan_has_new_rows_first(mirror, rest):
    mirror.sql(f"CREATE TABLE t (n int, v varchar(200){rest}")
    mirror.fill("t", 100_000, "n, repeat('x', 100)")
    mirror.interrupt_copy()
    copied_count = len(mirror.rows("t"))
    mirror.sql("INSERT INTO t VALUES (0, 'new')")
    assert written_count(mirror) == 100_001 - copied_count
    assert sorted(row["n"] for row in mirror.rows("t")) == list(range(100_001))


@releases("mysql", "mariadb")
@pytest.mark.parametrize(
    ("statement", "reason"),
    [("ALTER TABLE t ADD c int", "altered during"), ("LOCK TABLES t WRITE", "has given way")],
)
def test_a_reading_that_waits_for_its_store_gives_way(mirror, s3, statement, reason):
    create_keyless(mirror)
    mirror.fill("t", 2 * ROW_COUNT, "n, repeat('x', 200)")
    options = [f"-o{key}={value}" for key, value in s3.options.items()]
    mirror.start(f"--warehouse={s3.root}/{mirror.database}", *options, "--commit-rows=500")
    mirror.wait_for(lambda: "committed" in mirror.log(), "a part of the copy")
    s3.process.send_signal(signal.SIGSTOP)
    try:
        mirror.sql("SET lock_wait_timeout = 20", statement, "UNLOCK TABLES")
    finally:
        s3.process.send_signal(signal.SIGCONT)
    mirror.wait_for(lambda: reason in mirror.log(), "the reason")


@releases("mysql", "mariadb")
def test_rows_that_move_between_partitions_during_a_copy_are_copied(mirror):
    bounds = "".join(f"PARTITION p{own} VALUES LESS THAN ({own * 10}), " for own in range(1, 300))
    rest = "PARTITION rest VALUES LESS THAN MAXVALUE"
    mirror.sql(f"CREATE TABLE t (id int PRIMARY KEY) PARTITION BY RANGE (id) ({bounds}{rest})")
    mirror.fill("t", 4000)
    mirror.start()
    while "copying" not in mirror.log():
        assert mirror.job.poll() is None, mirror.log()
    split = f"PARTITION last VALUES LESS THAN (3500), {rest}"
    mirror.sql(f"ALTER TABLE t REORGANIZE PARTITION rest INTO ({split})")
    mirror.catch_up("t")


@releases("mysql-8.4")
def test_new_rows_do_not_hide_that_two_rows_have_one_key(mirror):
    mirror.sql("CREATE TABLE t (n int)")
    mirror.fill("t", 50_000, "n % 49997")
    with writing(mirror, "INSERT INTO t (n) VALUES (100000 + {})"):
        assert "3 of its source's rows have" in mirror.sync("--primary-key=n", exit_code=4)
