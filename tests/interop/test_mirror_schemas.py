"""A table stays equal to its source through every kind of statement."""

import re

import pytest
from mirrors import releases

START = [
    "CREATE TABLE t (id int PRIMARY KEY, a int, b varchar(10))",
    "INSERT INTO t VALUES (1, 10, 'x'), (2, 20, 'y')",
]
# Each with its statements, and whether it needs a new copy.
COMMON = {
    "add": (["ALTER TABLE t ADD c int"], False),
    "add_default": (["ALTER TABLE t ADD c int NOT NULL DEFAULT 7"], True),
    "rename": (["ALTER TABLE t RENAME COLUMN a TO z"], False),
    "rename_key": (["ALTER TABLE t RENAME COLUMN id TO k"], False),
    "drop": (["ALTER TABLE t DROP COLUMN a"], False),
    "drop_add": (["ALTER TABLE t DROP COLUMN b", "ALTER TABLE t ADD b varchar(10)"], True),
    "index": (["CREATE INDEX t_a ON t (a)"], False),
    "truncate": (["TRUNCATE t"], True),
    "swap": (
        [
            "CREATE TABLE u (id int PRIMARY KEY, b varchar(10))",
            "DROP TABLE t",
            "ALTER TABLE u RENAME TO t",
        ],
        True,
    ),
}
POSTGRES = {
    "volatile": (["ALTER TABLE t ADD c int DEFAULT random() * 1000"], True),
    "lengthen": (["ALTER TABLE t ALTER b TYPE text"], False),
    "using": (["ALTER TABLE t ALTER a TYPE int USING a + 1"], True),
    "retype": (["ALTER TABLE t ALTER a TYPE text"], True),
    "key": (["ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (a, id)"], True),
    "no_key": (
        ["ALTER TABLE t REPLICA IDENTITY FULL", "ALTER TABLE t DROP CONSTRAINT t_pkey"],
        True,
    ),
    "vacuum": (["VACUUM FULL t", "ALTER TABLE t REPLICA IDENTITY FULL"], False),
    "cross": (
        ["ALTER TABLE t RENAME a TO c; ALTER TABLE t RENAME b TO a; ALTER TABLE t RENAME c TO b"],
        False,
    ),
}
MYSQL = {
    "first": (["ALTER TABLE t ADD c int FIRST"], False),
    "required": (["ALTER TABLE t ADD c int NOT NULL"], True),
    "widen": (["ALTER TABLE t MODIFY a bigint, CHANGE b c text"], False),
    "cut": (["SET sql_mode = ''", "UPDATE t SET a = 1000", "ALTER TABLE t MODIFY a tinyint"], True),
    "charset": (["ALTER TABLE t CONVERT TO CHARACTER SET latin1"], True),
    "key": (["ALTER TABLE t DROP PRIMARY KEY, ADD PRIMARY KEY (a, id)"], True),
    "no_key": (["ALTER TABLE t DROP PRIMARY KEY"], True),
    "gh_ost": (
        [
            "CREATE TABLE _t_gho LIKE t",
            "ALTER TABLE _t_gho ADD c int DEFAULT 1",
            "INSERT INTO _t_gho SELECT *, 2 FROM t",
            "RENAME TABLE t TO _t_del, _t_gho TO t",
        ],
        True,
    ),
    "partition": (
        [
            (
                "ALTER TABLE t PARTITION BY RANGE (id) (PARTITION p VALUES "
                "LESS THAN (2), PARTITION q VALUES LESS THAN MAXVALUE)"
            ),
            "ALTER TABLE t DROP PARTITION p",
        ],
        True,
    ),
    "minimal": (["SET binlog_row_image = MINIMAL", "UPDATE t SET a = a + 1"], True),
}


def add_row(mirror, name, key):
    """Gives each column a value, whichever columns the table has."""
    count = len(mirror.sql(f"SELECT t.* FROM (SELECT 1) one LEFT JOIN {name} t ON false")[0])
    mirror.sql(f"INSERT INTO {name} VALUES ({', '.join([f'{key}'] * count)})")


@releases()
@pytest.mark.parametrize("is_running", [False, True])
def test_each_kind_of_statement(mirror, java, is_running):
    cases = COMMON | (POSTGRES if mirror.server.is_postgres else MYSQL)
    names = {f"t_{case}": own for case, own in cases.items()}

    def run(name, statements):
        for table in ("t", "_t_gho", "_t_del", "t_pkey", "t_a", "u"):
            own = table.replace("t", name, 1) if table != "u" else "u"
            statements = [re.sub(rf"\b{table}\b", own, text) for text in statements]
        mirror.sql(*statements)

    for name in names:
        run(name, START)
    if is_running:
        mirror.start()
        mirror.catch_up(*names)
    else:
        mirror.sync()
    for name, (statements, _) in names.items():
        add_row(mirror, name, 3)
        run(name, statements)
        add_row(mirror, name, 4)
    if is_running:
        mirror.catch_up(*names)
        mirror.stop()
    mirror.sync()
    mirror.check(*names, java=java)
    copied = {name for name in names if mirror.copy_count(name)}
    expected = {name for name, (_, needs_copy) in names.items() if needs_copy}
    # A running job may see two statements apart, and follow each in place.
    assert copied <= expected if is_running else copied == expected
    assert not any(name.startswith("_") for name in mirror.states())


@releases("mysql", "mariadb")
def test_rows_that_a_session_logs_as_a_statement_are_copied(mirror):
    mirror.sql(*START)
    mirror.sync()
    mirror.sql("SET binlog_format = STATEMENT", "UPDATE t SET a = a + 1")
    assert "a statement in place of its rows" in mirror.sync()
    mirror.check("t")


@releases("mysql", "mariadb")
def test_compressed_and_xa_transactions(mirror):
    mirror.sql("CREATE TABLE t (id int PRIMARY KEY, v text)")
    mirror.sync()
    setting = (
        "GLOBAL log_bin_compress" if mirror.server.is_mariadb else "binlog_transaction_compression"
    )
    mirror.sql(
        f"SET {setting} = ON",
        "INSERT INTO t VALUES (1, repeat('a', 5000))",
        "UPDATE t SET v = repeat('b', 5000)",
        f"SET {setting} = OFF",
    )
    names = {key: f"'{mirror.database}{key}'" for key in (2, 3)}
    for key, name in names.items():
        mirror.sql(
            f"XA START {name}",
            f"INSERT INTO t VALUES ({key}, 'xa')",
            f"XA END {name}",
            f"XA PREPARE {name}",
        )
    mirror.sql("INSERT INTO t VALUES (4, 'later')")
    try:
        mirror.sync()
        mirror.check("t")
    finally:
        mirror.sql(f"XA ROLLBACK {names[2]}", f"XA COMMIT {names[3]}")
    mirror.sync()
    mirror.check("t")
    assert len(mirror.rows("t")) == 3 and mirror.copy_count("t") == 0


@releases("postgres")
def test_partitions_come_and_go(mirror):
    def part(name, first):
        return f"{name} FOR VALUES FROM ({first}) TO ({first + 10})"

    mirror.sql(
        "CREATE TABLE t (id int PRIMARY KEY, v int) PARTITION BY RANGE (id)",
        f"CREATE TABLE {part('a PARTITION OF t', 0)}",
        "INSERT INTO t VALUES (1, 1)",
    )
    mirror.flags = ["--source-table=t"]
    for statements, copy_count in [
        ([], 0),
        (
            [
                f"CREATE TABLE {part('b PARTITION OF t', 10)}",
                "INSERT INTO t VALUES (11, 1), (2, 1)",
                "UPDATE t SET id = 12 WHERE id = 2",
            ],
            0,
        ),
        (
            [
                "CREATE TABLE c (v int, id int PRIMARY KEY)",
                "INSERT INTO c VALUES (1, 21)",
                f"ALTER TABLE t ATTACH PARTITION {part('c', 20)}",
            ],
            1,
        ),
        (["UPDATE t SET v = 2"], 1),
        (["TRUNCATE b"], 2),
        (["DROP TABLE a"], 3),
        (["ALTER TABLE t ADD w int DEFAULT 5"], 4),
    ]:
        mirror.sql(*statements, "SELECT 1")
        mirror.sync()
        mirror.check("t")
        assert mirror.copy_count("t") == copy_count, statements


@releases("postgres")
def test_a_deferrable_key_and_a_renamed_label(mirror):
    mirror.sql(
        "CREATE TYPE mood AS ENUM ('a', 'b')",
        "CREATE TABLE t (id int PRIMARY KEY DEFERRABLE, v int, m mood)",
        "ALTER TABLE t REPLICA IDENTITY FULL",
    )
    mirror.fill("t", 100, "n, n, 'a'")
    mirror.sync()
    mirror.sql(
        "UPDATE t SET id = id + 1", "UPDATE t SET id = 103 - id", "ALTER TYPE mood ADD VALUE 'c'"
    )
    mirror.sync()
    mirror.check("t")
    assert mirror.copy_count("t") == 0
    mirror.sql("ALTER TYPE mood RENAME VALUE 'a' TO 'z'")
    mirror.sync()
    mirror.check("t")


@releases()
def test_a_table_without_a_key_keeps_its_equal_rows(mirror, java):
    mirror.sql(
        "CREATE TABLE t (a int, b int)",
        *["ALTER TABLE t REPLICA IDENTITY FULL"] * mirror.server.is_postgres,
    )
    mirror.fill("t", 3000, "n / 1000, 0")
    mirror.sync()
    mirror.sql("INSERT INTO t VALUES (1, 0), (1, 0)")
    mirror.sync()
    mirror.check("t")
    assert mirror.copy_count("t") == 0
    mirror.sql("DELETE FROM t WHERE a = 2", "UPDATE t SET b = 1 WHERE a = 0")
    mirror.sync()
    mirror.check("t", java=java)
    mirror.sql("DELETE FROM t", "ALTER TABLE t ADD PRIMARY KEY (a)", "INSERT INTO t VALUES (1, 1)")
    mirror.sync()
    mirror.check("t", java=java)


@releases()
def test_shards_merge_and_equal_keys_are_refused(mirror):
    mirror.sql(
        "CREATE TABLE t1 (id int PRIMARY KEY, a smallint)",
        "CREATE TABLE t2 (id bigint PRIMARY KEY, a int, b int)",
    )
    mirror.sql("INSERT INTO t1 VALUES (1, 1)", "INSERT INTO t2 VALUES (2, 100000, 2)")
    mirror.destination = "lake.t"
    assert "would go to table lake.t" in mirror.sync(exit_code=2)
    mirror.flags = ["--source-table=t*"]
    mirror.sync()
    mirror.sql("INSERT INTO t1 VALUES (3, 3)", "TRUNCATE t2", "INSERT INTO t2 VALUES (4, 4, 4)")
    mirror.sync()
    assert mirror.values("t") == [(1, 1, None), (3, 3, None), (4, 4, 4)]
    mirror.sql("CREATE TABLE t3 (id int PRIMARY KEY)", "INSERT INTO t3 VALUES (1)")
    assert "1 of its source's rows have the key of another" in mirror.sync(exit_code=4)


@releases()
def test_names_stay_names(mirror):
    quote = mirror.server.quote
    table, key = (
        f"{quote}{own.replace(quote, quote * 2)}{quote}" for own in ("Or\"d`er's; --", "k\"`'\\ é")
    )
    mirror.sql(f"CREATE TABLE {table} ({key} varchar(20), n int, PRIMARY KEY ({key}, n))")
    mirror.fill(table, 50, "concat('''é\\\\', n / 20), n")
    mirror.sync("--commit-rows=7")
    mirror.sql(f"DELETE FROM {table} WHERE n < 10")
    mirror.sync()
    mirror.check("Or\"d`er's; --")


@releases()
@pytest.mark.parametrize("end", ["DROP TABLE t", "ALTER TABLE t RENAME TO u"])
def test_a_table_that_goes_keeps_its_last_changes(mirror, end):
    mirror.sql("CREATE TABLE t (id int PRIMARY KEY)", "INSERT INTO t VALUES (1), (2)")
    mirror.sync()
    mirror.sql("INSERT INTO t VALUES (3)", "DELETE FROM t WHERE id = 1", end)
    mirror.sync()
    assert mirror.values("t") == [(2,), (3,)]
    assert mirror.states()["t"] == "removed"


@releases()
@pytest.mark.parametrize("policy", ["fail", "ignore"])
def test_only_a_resync_takes_the_rows_that_a_truncation_has_left(mirror, policy):
    mirror.sql("CREATE TABLE t (id int PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    mirror.flags = [f"--on-truncate={policy}"]
    mirror.sync()
    mirror.sql("TRUNCATE t")
    mirror.sync(exit_code=4 * (policy == "fail"))
    mirror.sql("ALTER TABLE t ADD v int DEFAULT 5", "INSERT INTO t VALUES (2, 2)")
    for _ in range(2):
        assert "resync" in mirror.sync(exit_code=4)
    assert mirror.values("t") == [(1,)]
    mirror.run("job", "resync", "j", "--table=t")
    mirror.sync()
    mirror.check("t")


@releases("mysql", "mariadb")
def test_a_change_of_columns_that_is_kept_out_of_the_log_is_found(mirror):
    mirror.sql("CREATE TABLE t (id int PRIMARY KEY, a int)", "INSERT INTO t VALUES (1, 1)")
    mirror.sync()
    mirror.sql("SET sql_log_bin = 0", "ALTER TABLE t RENAME COLUMN a TO b")
    mirror.sync()
    assert [row["b"] for row in mirror.rows("t")] == [1]
