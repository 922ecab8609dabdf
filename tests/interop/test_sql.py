"""Java reads what SQL has made and changed."""

import json

import pytest
from column_types import BIGINT
from engines import Table, write

KINDS = {
    "fixed": (["k", "p"], {"bucket": "2"}),
    "dynamic": (["k", "p"], {"bucket": "-1", "dynamic-bucket.target-row-num": "20"}),
    "cross-partition": (["k"], {"bucket": "-1"}),
    "keyed-vectors": (["k", "p"], {"bucket": "2", "deletion-vectors.enabled": "true"}),
    "lookup": (["k", "p"], {"bucket": "2", "changelog-producer": "lookup"}),
    "append": ([], {"bucket": "-1", "file.format": "orc"}),
    "append-vectors": ([], {"bucket": "-1", "deletion-vectors.enabled": "true"}),
    "append-wide-vectors": (
        [],
        {"bucket": "-1", "deletion-vectors.enabled": "true", "deletion-vectors.bitmap64": "true"},
    ),
    "queue": ([], {"bucket": "2", "bucket-key": "k", "file.format": "avro"}),
}


@pytest.fixture
def sql(alluvium, path):
    """`path` is the table `table`, in the current database."""

    def run(script):
        script = f"CREATE DATABASE IF NOT EXISTS test; USE test; {script}"
        lines = alluvium.succeed("sql", "-w", path.parents[1], "--output=jsonl", "-e", script)
        return [json.loads(line) for line in lines.splitlines()]

    return run


def values(rows):
    return sorted(tuple(row.values()) for row in rows)


@pytest.mark.parametrize("kind", KINDS)
def test_each_statement_on_each_kind(sql, first, alluvium, java, path, kind):
    key, options = KINDS[kind]
    columns = {"k": BIGINT, "p": BIGINT, "v": BIGINT}
    table = Table(path, columns, key, ["p"], {**options, "rowkind.field": None})
    rows = [{"k": k, "p": k % 3, "v": 0, "op": "+I"} for k in range(120)]
    if first is java:
        java.create(table)
        write(java, table, [rows[:60], rows[60:]])
    else:
        constraint = f", PRIMARY KEY ({', '.join(key)}) NOT ENFORCED" if key else ""
        listed = ", ".join(f"'{name}' = '{value}'" for name, value in options.items())
        sql(f"""CREATE TABLE `table` (k BIGINT, p BIGINT, v BIGINT, op STRING{constraint})
            PARTITIONED BY (p) WITH ({listed});
            INSERT INTO `table` SELECT value, value % 3, 0, '+I' FROM range(120)""")
    expected = {k: (k % 3, 0) for k in range(120)}

    def check(statement):
        own = sql(f"{statement}; SELECT * FROM `table`")
        wanted = sorted((k, p, v, "+I") for k, (p, v) in expected.items())
        assert values(java.read(table)) == values(own) == wanted, statement

    expected = {k: row for k, row in expected.items() if k % 7}
    check("DELETE FROM `table` WHERE k % 7 = 0")
    expected |= {k: (p, k) for k, (p, _) in expected.items() if k < 50}
    check("UPDATE `table` SET v = v + k WHERE k < 50")
    if "p" not in key:
        expected |= {k: (2, v) for k, (_, v) in expected.items() if k < 9}
        check("UPDATE `table` SET p = 2 WHERE k < 9")
    for k in range(40, 140):
        if k not in expected:
            expected[k] = (k % 3, -1)
        elif k % 2:
            del expected[k]
        else:
            expected[k] = (expected[k][0], expected[k][1] + 1000)
    check("""MERGE INTO `table` t USING (SELECT value AS k FROM range(40, 140)) s ON t.k = s.k
        WHEN MATCHED AND s.k % 2 = 1 THEN DELETE WHEN MATCHED THEN UPDATE SET v = v + 1000
        WHEN NOT MATCHED THEN INSERT VALUES (s.k, s.k % 3, -1, '+I')""")
    write(java, table, [[{"k": 500, "p": 2, "v": 5, "op": "+I"}]])
    expected[500] = (2, 5)
    if kind != "cross-partition":
        expected = {k: row for k, row in expected.items() if row[0] != 0} | {300: (0, 3)}
        check("INSERT OVERWRITE `table` PARTITION (p = 0) VALUES (300, 3, '+I')")
    expected = {k: row for k, row in expected.items() if row[0] != 1}
    check("ALTER TABLE `table` DROP PARTITION (p = 1)")
    alluvium.on(table, "verify")
    expected = {1: (1, 1)}
    check("TRUNCATE TABLE `table`; INSERT INTO `table` VALUES (1, 1, 1, '+I')")


@pytest.mark.parametrize("compacts", [False, True], ids=["merged-on-read", "compacted"])
@pytest.mark.parametrize(
    "options",
    [
        "'merge-engine' = 'partial-update', 'partial-update.remove-record-on-delete' = 'true'",
        """'merge-engine' = 'partial-update', 'fields.b.sequence-group' = 'a,note',
           'partial-update.remove-record-on-sequence-group' = 'b'""",
        """'merge-engine' = 'aggregation', 'aggregation.remove-record-on-delete' = 'true',
           'fields.a.aggregate-function' = 'sum', 'fields.b.aggregate-function' = 'max'""",
    ],
    ids=["partial-update", "sequence-group", "aggregation"],
)
def test_a_key_that_comes_back_has_none_of_its_old_values(sql, java, path, options, compacts):
    own = sql(f"""CREATE TABLE `table` (k INT PRIMARY KEY NOT ENFORCED, a INT NOT NULL, b INT,
        note STRING) WITH ('bucket' = '1', 'write-only' = 'true', {options});
        INSERT INTO `table` VALUES (1, 10, 7, 'old'), (2, 20, 7, 'old');
        DELETE FROM `table`;
        INSERT INTO `table` (k, a, b) VALUES (1, 3, 8);
        SELECT * FROM `table`""")
    table = Table(path, {}, ["k"])
    if compacts:
        java.set_option(table, "write-only", "false")
        java.compact(table, full=True)
    assert java.read(table) == own == [{"k": 1, "a": 3, "b": 8, "note": None}]


def test_definitions(sql, java, path):
    sql("""CREATE TABLE model (
          Id BIGINT PRIMARY KEY NOT ENFORCED COMMENT 'the key', status STRING DEFAULT 'it''s new',
          quantity INT DEFAULT -1, gone DATE, place ROW<city STRING, zip INT>,
          notes MAP<STRING, ARRAY<DECIMAL(5, 2)>>
        ) COMMENT 'orders' WITH ('bucket' = '1');
        CREATE TABLE staged LIKE model;
        INSERT INTO staged (Id, place, notes) VALUES (1, ROW('Oslo', 150), MAP['a', ARRAY[1.5]]);
        ALTER TABLE staged DROP gone;
        ALTER TABLE staged ADD paid TIMESTAMP(3) AFTER Id;
        ALTER TABLE staged RENAME quantity TO amount;
        ALTER TABLE staged MODIFY amount BIGINT;
        UPDATE staged SET paid = TIMESTAMP '2024-02-29 10:00:00.125';
        ALTER TABLE staged RENAME TO `table`;
        CREATE TABLE copied AS SELECT * FROM `table`""")
    row = {
        "Id": 1,
        "paid": "2024-02-29T10:00:00.125",
        "status": "it's new",
        "amount": -1,
        "place": {"city": "Oslo", "zip": 150},
        "notes": [["a", ["1.50"]]],
    }
    table = Table(path, {}, ["Id"])
    assert java.read(table) == java.read(Table(path.with_name("copied"), {}, [])) == [row]
    java.write(table, [[{"Id": 2, "op": "+I"}]])
    assert sql("SELECT status FROM `table` WHERE Id = 2") == [{"status": "it's new"}]
