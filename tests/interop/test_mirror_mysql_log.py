"""What a job makes of the statements in MySQL's log."""

from mirrors import releases

START = [
    "CREATE TABLE @ (id int PRIMARY KEY, period int)",
    "INSERT INTO @ VALUES (1, 7), (10, 8)",
]
PARTITION = (
    "ALTER TABLE @ PARTITION BY RANGE (id) "
    "(PARTITION a VALUES LESS THAN (5), PARTITION b VALUES LESS THAN MAXVALUE)"
)
# Each with its statements, and whether it needs a new copy.
COMMON = {
    "renamed": (["ALTER TABLE @ CHANGE period term int"], False),
    "implicit": (
        ["SET explicit_defaults_for_timestamp = 0", "ALTER TABLE @ ADD c timestamp"],
        True,
    ),
    "converted": (
        [
            "ALTER TABLE @ ADD c varchar(10)",
            "UPDATE @ SET c = 'é'",
            "ALTER TABLE @ CONVERT TO CHARACTER SET latin1",
        ],
        True,
    ),
    "defaults": (
        [
            "ALTER TABLE @ MODIFY period bigint",
            "ALTER TABLE @ ALTER period SET DEFAULT 3",
            "ALTER TABLE @ ALTER period DROP DEFAULT",
        ],
        False,
    ),
}
MYSQL = {
    "dropped": (["ALTER TABLE @ DROP period"], False),
    "added": (["ALTER TABLE @ DROP period", "ALTER TABLE @ ADD period int DEFAULT 5"], True),
}
MARIADB = {
    "late_default": (["ALTER TABLE @ ADD c int, ALTER c SET DEFAULT 5"], True),
    "nowait": ([PARTITION, "ALTER TABLE @ NOWAIT DROP PARTITION a"], True),
    "waited": (["ALTER TABLE @ WAIT 5 RENAME COLUMN period TO term"], False),
}


@releases("mysql", "mariadb")
def test_clauses_that_are_easily_misread(mirror):
    cases = COMMON | (MARIADB if mirror.server.is_mariadb else MYSQL)
    for name in cases:
        mirror.sql(*(own.replace("@", name) for own in START))
    mirror.sync()
    for name, (statements, _) in cases.items():
        mirror.sql(*(own.replace("@", name) for own in statements))
    mirror.sync()
    # The two clients give a timestamp different zones.
    mirror.check(*cases.keys() - {"implicit"})
    assert all(row["c"] for row in mirror.rows("implicit"))
    copied = {name for name in cases if mirror.copy_count(name)}
    assert copied == {name for name, (_, needs_copy) in cases.items() if needs_copy}


@releases("mysql", "mariadb")
def test_a_statement_leaves_other_tables_alone(mirror):
    mirror.sql(
        "CREATE TABLE t (id int PRIMARY KEY, a int, b int)",
        "CREATE TABLE T LIKE t",
        "INSERT INTO t VALUES (1, 1, 2)",
    )
    mirror.sync()
    mirror.sql(
        "ALTER TABLE T RENAME COLUMN a TO b, RENAME COLUMN b TO a",
        "SET binlog_format = STATEMENT, sql_mode = 'NO_BACKSLASH_ESCAPES'",
        f"REPLACE INTO {mirror.database}.T VALUES (1, 2, 3)",
        "ALTER TABLE T COMMENT 'c:\\'",
    )
    mirror.sync()
    mirror.check("t", "T")
    assert mirror.copy_count("t") == 0
