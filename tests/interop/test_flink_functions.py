"""Pasted expressions and streaming statements give the same answers here as in real Flink."""

import json

import pytest
from flink_session import flink_session

pytestmark = pytest.mark.heavy
TABLE = """CREATE TABLE t (i INT, d DECIMAL(7, 2), f DOUBLE, s STRING, b BOOLEAN, t0 TIMESTAMP(0),
    t2 TIMESTAMP(2), t6 TIMESTAMP(6), z TIMESTAMP_LTZ(3), dt DATE, j STRING, a ARRAY<INT>,
    m MAP<STRING, INT>, r ARRAY<ROW<x INT, y STRING>>)"""
DOCUMENT = '{"a": {"z": 1.50, "b": [1, "two", null, {"c": true}]}, "k y": "v", "n": null, "i": 7}'
ROWS = f"""INSERT INTO t VALUES
    (-7, 1.25, 1e10, 'größer', true, '2024-01-31 23:59:58', '2024-02-29 00:00:00.50',
     '1969-12-31 10:20:30.000120', '2024-03-30 02:30:00.007', '2024-01-31', '{DOCUMENT}',
     ARRAY[1, 2], MAP['p', 1], ARRAY[ROW(1, 'u'), ROW(2, 'v')]),
    (2, 3.00, 0.5, 'a-12-b', false, '2023-02-28 00:00:00', '2023-10-01 12:00:00',
     '2024-07-07 00:00:00', '2024-10-27 00:30:00', '2023-12-25', '[1, 2', ARRAY[3], NULL, NULL),
    (1, 0.01, NULL, '', NULL, NULL, NULL, NULL, NULL, NULL, '3', NULL, NULL, NULL)"""
UNITS = ["SECOND", "MINUTE", "HOUR", "DAY", "WEEK", "MONTH", "QUARTER", "YEAR"]
PATHS = ["$.a.z", "$.a.b[1]", "$.a.b[3].c", "$.a", "$.a.b", "$[''k y'']", "$.n", "$.none", "$"]
MODES = ["", "lax "]
EXPRESSIONS = [
    *["f", "b", "t0", "t2", "t6", "z", "d", "dt", "CAST(t6 AS TIMESTAMP(1))"],
    "TIMESTAMP '2024-01-02 03:04:05'",
    *[f"SUBSTRING(s, {start})" for start in (-9, -2, 0, 1, 3, 9)],
    *[f"SUBSTRING(s FROM {start} FOR {count})" for start in (-3, 0, 2) for count in (-1, 0, 2)],
    "SUBSTR(s, i, 3)",
    *["LEFT(s, i)", "RIGHT(s, i)", "CHR(i + 360)", "CHR(i)", "CARDINALITY(m)"],
    *["CARDINALITY(ARRAY[a, a, a])", "ARRAY_POSITION(a, 2)", "IF(b, t0, t0)"],
    *["FLOOR(i)", "CEIL(CAST(i AS BIGINT) + 9007199254740993)", "FLOOR(f)", "CEIL(d)", "FLOOR(d)"],
    *["ROUND(i)", "ROUND(d, 1)", "ROUND(f)", "ABS(i)", "i / 2", "MOD(i, 2)", "POWER(i, 2)"],
    *["TO_TIMESTAMP(CAST(t0 AS STRING))", "CONVERT_TZ(CAST(t0 AS STRING), 'UTC', 'GMT+8')"],
    *[r"REGEXP_EXTRACT(s, '(\w+)', 1)", r"REGEXP_REPLACE(s, '[\W\d]', '_')"],
    "REGEXP_REPLACE(s, '(r|b)', '$1x')",
    *["LPAD(s, i, '*')", "RPAD(s, 8, '*')", "REPEAT(s, i)", "INITCAP(s)", "ASCII(s)", "UPPER(s)"],
    *["REPLACE(s, '', '-')", "POSITION('' IN s)", "INSTR(s, 'e')", "CONCAT_WS('/', s, j)"],
    *["SPLIT_INDEX(s, '-', i)", "CAST(d AS INT)", "CAST(f AS BIGINT)", "ARRAY_CONTAINS(a, 3)"],
    *[f"REGEXP_EXTRACT(s, '([a-z])-([0-9]+)'{group})" for group in ("", ", 0", ", 2")],
    *[f"TIMESTAMPADD({unit}, i, {time})" for unit in UNITS for time in ("t0", "t2")],
    *[f"TIMESTAMPADD({unit}, 1, dt)" for unit in ("DAY", "MONTH")],
    *[f"TIMESTAMPDIFF({unit}, t0, t2)" for unit in UNITS],
    *[f"TIMESTAMPDIFF({unit}, t2, t0)" for unit in ("DAY", "MONTH")],
    "TIMESTAMPDIFF(DAY, dt, DATE '2024-03-01')",
    *[f"{way}(t2 TO {unit})" for way in ("FLOOR", "CEIL") for unit in UNITS[:6]],
    *["FLOOR(t0 TO YEAR)", "FLOOR(t0 TO QUARTER)", "FLOOR(dt TO MONTH)", "FLOOR(z TO DAY)"],
    "CONVERT_TZ(CAST(t0 AS STRING), 'UTC', 'America/Los_Angeles')",
    "CONVERT_TZ(s, 'GMT+08:00', 'UTC')",
    *[f"JSON_VALUE(j, '{mode}{path}')" for mode in MODES for path in PATHS],
    *[
        f"JSON_VALUE(j, '{mode}{path}' DEFAULT 'e' ON EMPTY DEFAULT 'f' ON ERROR)"
        for mode in MODES
        for path in PATHS
    ],
    "JSON_VALUE(j, '$.i' RETURNING INTEGER) + 1",
    *[f"JSON_QUERY(j, '{mode}{path}')" for mode in MODES for path in PATHS],
    "JSON_QUERY(j, '$.a.b[*]')",
    "JSON_QUERY(j, '$.a.b' WITH CONDITIONAL ARRAY WRAPPER)",
    "JSON_QUERY(j, '$.i' WITH UNCONDITIONAL ARRAY WRAPPER)",
    "JSON_QUERY(j, 'lax $.none' EMPTY OBJECT ON EMPTY EMPTY ARRAY ON ERROR)",
    *[f"JSON_EXISTS(j, '{mode}{path}')" for mode in MODES for path in PATHS],
    "JSON_EXISTS(j, 'strict $.none' TRUE ON ERROR)",
    *[f"(j IS JSON {kind})" for kind in ("", "OBJECT", "SCALAR")],
]
QUERIES = [
    # Flink fails to push the mean of decimals into a scan.
    "SELECT 1, CAST(AVG(i) AS STRING), CAST(AVG(d) AS STRING), CAST(AVG(f) AS STRING)"
    " FROM (SELECT * FROM t LIMIT 9)",
    "SELECT FIRST_VALUE(NULLIF(i, -7)), CAST(LAST_VALUE(f) AS STRING) FROM t",
    "SELECT i, x FROM t CROSS JOIN UNNEST(a) AS u (x)",
    "SELECT i, k, v FROM t, UNNEST(t.m) AS u (k, v)",
    "SELECT i, u.x, y FROM t LEFT JOIN UNNEST(r) AS u (x, y) ON TRUE",
    *[
        f"""SELECT i, CAST(window_start AS STRING), CAST(window_end AS STRING)
        FROM TABLE({name}(TABLE known, DESCRIPTOR(t2), {intervals}))"""
        for name, intervals in {
            "TUMBLE": "INTERVAL '7' HOURS, INTERVAL '10' MINUTES",
            "HOP": "INTERVAL '5' HOUR, INTERVAL '12' HOUR",
            "CUMULATE": "INTERVAL '6' HOUR, INTERVAL '1' DAY",
        }.items()
    ],
]
PREAMBLE = """SET 'table.local-time-zone' = 'Europe/Oslo';
    CREATE CATALOG c WITH ('type' = 'paimon', 'warehouse' = 'file:{}');
    USE CATALOG c;
"""
VIEW = "CREATE TEMPORARY VIEW known AS SELECT i, t2 FROM t WHERE t2 IS NOT NULL;\n"


def test_expressions_and_joins_mean_what_they_do_in_flink(alluvium, peers, tmp_path):
    preamble = PREAMBLE.format(tmp_path / "lake")
    alluvium.succeed("sql", "-e", f"{preamble}{TABLE}; {ROWS}")

    def ours(query):
        script = preamble + VIEW + query
        lines = alluvium.succeed("sql", "--output=jsonl", "-e", script).splitlines()
        return sorted((list(json.loads(line).values()) for line in lines), key=str)

    items = ", ".join(f"CAST({own} AS STRING) AS c{at}" for at, own in enumerate(EXPRESSIONS))
    selection = f"SELECT i, {items} FROM t"
    with flink_session(peers, tmp_path, "batch") as flink:
        flink(preamble + VIEW)
        theirs = {query: sorted(flink(query), key=str) for query in [selection, *QUERIES]}
    differences = [
        (name, own[0], mine, other)
        for own, wanted in zip(ours(selection), theirs[selection], strict=True)
        for name, mine, other in zip(EXPRESSIONS, own[1:], wanted[1:], strict=True)
        if mine != other
    ]
    differences += [(own, ours(own), theirs[own]) for own in QUERIES if ours(own) != theirs[own]]
    assert not differences, "\n".join(map(str, differences))


def test_each_reads_the_others_computed_columns(alluvium, peers, tmp_path):
    preamble = PREAMBLE.format(tmp_path / "lake")
    table = """CREATE TABLE {0} (a INT, twice AS a * 2 COMMENT 'b', gone INT, j STRING,
        k AS JSON_VALUE(j, '$.k') || 'ö''' || UPPER(j), t TIMESTAMP(3), p AS PROCTIME(),
        WATERMARK FOR t AS t - INTERVAL '5' SECOND);
        INSERT INTO {0} VALUES (4, 0, '{{"k": "v"}}', TIMESTAMP '2024-01-01 00:00:01')"""
    query = """SELECT a, twice, k, CAST(window_end AS STRING)
        FROM TABLE(TUMBLE(TABLE {0}, DESCRIPTOR(t), INTERVAL '1' DAY)) WHERE p IS NOT NULL"""
    expected = [[4, 8, 'vö\'{"K": "V"}', "2024-01-02 00:00:00.000"]]
    alluvium.succeed("sql", "-e", preamble + table.format("ours"))
    with flink_session(peers, tmp_path, "batch") as flink:
        flink(preamble + table.format("theirs"))
    for name in ("ours", "theirs"):
        alluvium.succeed("sql", "-e", f"{preamble} ALTER TABLE {name} DROP gone")
    with flink_session(peers, tmp_path, "batch") as flink:
        flink(preamble)
        for own in map(query.format, ("ours", "theirs")):
            assert flink(own) == expected
            row = json.loads(alluvium.succeed("sql", "--output=jsonl", "-e", preamble + own))
            assert [list(row.values())] == expected
