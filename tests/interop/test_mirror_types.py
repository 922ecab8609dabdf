"""Each type arrives exactly, and the same from a copy as from the log."""

import contextlib
import json
import struct
from datetime import UTC, date, datetime, time
from decimal import Decimal
from types import SimpleNamespace

from mirrors import releases

LTZ = "WITH LOCAL TIME ZONE"
UUID = "123e4567-e89b-12d3-a456-426614174000"
LONG = "-1234567890123456789012345678901234567890.0123456789"


def as_float(number):
    return struct.unpack("f", struct.pack("f", number))[0]


def comparable(printed):
    """The two engines print numbers and times in their own ways."""
    if isinstance(printed, list):
        return [comparable(own) for own in printed]
    for read in (Decimal, datetime.fromisoformat, time.fromisoformat):
        with contextlib.suppress(ArithmeticError, ValueError, AttributeError):
            return printed if printed == "NaN" else read(printed.removesuffix("Z"))
    return printed


# By the source's type: the table's type, and values as SQL and as they must be read.
POSTGRES = {
    "boolean": ("BOOLEAN", {"true": True, "false": False}),
    "smallint": ("SMALLINT", {"-32768": -32768}),
    "integer": ("INT", {"2147483647": 2**31 - 1}),
    "bigint": ("BIGINT", {"-9223372036854775808": -(2**63), "9223372036854775807": 2**63 - 1}),
    "real": ("FLOAT", {"1.2345678": as_float(1.2345678), "'-Infinity'": float("-inf")}),
    "double precision": ("DOUBLE", {"0.1::float8 + 0.2::float8": 0.1 + 0.2, "1e-300": 1e-300}),
    "numeric(38, 9)": (
        "DECIMAL(38, 9)",
        {f"-{'9' * 29}.{'9' * 9}": Decimal(f"-{'9' * 29}.{'9' * 9}"), "0.5": Decimal("0.5")},
    ),
    "numeric(50, 10)": ("STRING", {LONG: LONG}),
    "numeric": ("STRING", {"1.50": "1.50", "'NaN'": "NaN"}),
    "text": ("STRING", {"E'é\\t\\\\😀''\\n'": "é\t\\😀'\n", "''": ""}),
    "char(4)": ("STRING", {"'ab'": "ab  "}),
    "bytea": ("BYTES", {"'\\x00ff5c'": b"\0\xff\\", "''": b""}),
    "date": ("DATE", {"'0001-01-01'": date(1, 1, 1), "'9999-12-31'": date(9999, 12, 31)}),
    "time": ("STRING", {"'24:00:00'": "24:00:00", "'01:02:03.000004'": "01:02:03.000004"}),
    "time(3)": ("TIME(3)", {"'23:59:59.9'": time(23, 59, 59, 900000)}),
    "timetz": ("STRING", {"'01:02:03+05:30'": "01:02:03+05:30"}),
    "timestamp": (
        "TIMESTAMP(6)",
        {"'1969-12-31 23:59:59.000001'": datetime(1969, 12, 31, 23, 59, 59, 1)},
    ),
    "timestamp(0)": ("TIMESTAMP(0)", {"'1500-02-03 04:05:06'": datetime(1500, 2, 3, 4, 5, 6)}),
    "timestamptz": (
        f"TIMESTAMP(6) {LTZ}",
        {"'2026-03-01 12:00:00.5+05:30'": datetime(2026, 3, 1, 6, 30, 0, 500000, UTC)},
    ),
    "interval": ("STRING", {"'1 month -2 days 03:00'": "1 mon -2 days +03:00:00"}),
    "uuid": ("STRING", {f"'{UUID}'": UUID}),
    "json": ("STRING", {"""'{"b":1,  "a":1.0}'""": '{"b":1,  "a":1.0}'}),
    "jsonb": ("STRING", {"""'{"b":1,"a":[1.50]}'""": '{"a": [1.50], "b": 1}'}),
    "mood": ("STRING", {"'so so'": "so so"}),
    "price": ("DECIMAL(6, 2)", {"12.5": Decimal("12.50")}),
    "inet": ("STRING", {"'::1'": "::1"}),
    "int4range": ("STRING", {"'[1,3]'": "[1,4)"}),
    "point": ("STRING", {"'(1,2.5)'": "(1,2.5)"}),
    "bit(3)": ("STRING", {"B'010'": "010"}),
    "integer[]": ("ARRAY<INT>", {"'{1,NULL,-3}'": [1, None, -3], "'{}'": []}),
    "text[]": (
        "ARRAY<STRING>",
        {
            "ARRAY['a,b', 'NULL', NULL, '', '\"\\{}', ' é ']": [
                "a,b",
                "NULL",
                None,
                "",
                '"\\{}',
                " é ",
            ]
        },
    ),
    "mood[]": ("ARRAY<STRING>", {"'{so so}'": ["so so"]}),
    "bytea[]": ("ARRAY<BYTES>", {"ARRAY['\\x00ff'::bytea]": [b"\0\xff"]}),
    "float8[]": ("ARRAY<DOUBLE>", {"'{0.1,Infinity}'": [0.1, float("inf")]}),
    "numeric(5, 2)[]": ("ARRAY<DECIMAL(5, 2)>", {"'{1.5}'": [Decimal("1.50")]}),
    "timestamptz[]": (
        f"ARRAY<TIMESTAMP(6) {LTZ}>",
        {"ARRAY['2026-01-02 03:04:05+01'::timestamptz]": [datetime(2026, 1, 2, 2, 4, 5, 0, UTC)]},
    ),
    "integer[][]": ("STRING", {"'{{1,2},{3,4}}'": "{{1,2},{3,4}}"}),
}
MYSQL = {
    "tinyint(1)": ("TINYINT", {"-128": -128, "2": 2}),
    "tinyint unsigned": ("SMALLINT", {"255": 255}),
    "smallint unsigned": ("INT", {"65535": 65535}),
    "mediumint": ("INT", {"-8388608": -(2**23)}),
    "mediumint unsigned": ("INT", {"16777215": 2**24 - 1}),
    "int unsigned zerofill": ("BIGINT", {"4294967295": 2**32 - 1, "1": 1}),
    "bigint": ("BIGINT", {"-9223372036854775808": -(2**63)}),
    "bigint unsigned": ("DECIMAL(20, 0)", {"18446744073709551615": 2**64 - 1}),
    "float": ("FLOAT", {"1.2345678": as_float(1.2345678)}),
    "double": ("DOUBLE", {"0.1e0 + 0.2e0": 0.1 + 0.2}),
    "decimal(38, 11)": (
        "DECIMAL(38, 11)",
        {f"-{'9' * 27}.{'9' * 11}": Decimal(f"-{'9' * 27}.{'9' * 11}"), "0": 0},
    ),
    "decimal(4, 4)": ("DECIMAL(4, 4)", {"-0.0012": Decimal("-0.0012")}),
    "decimal(50, 10)": ("STRING", {LONG: LONG, "0.5": "0.5000000000"}),
    "bit(1)": ("BOOLEAN", {"1": True, "0": False}),
    "bit(10)": ("BIGINT", {"513": 513}),
    "bit(64)": ("DECIMAL(20, 0)", {"18446744073709551615": 2**64 - 1}),
    "year": ("INT", {"2155": 2155, "0": 0}),
    "char(100)": ("STRING", {"' é😀 '": " é😀", "''": ""}),
    "varchar(300)": ("STRING", {"repeat('é ', 150)": "é " * 150}),
    "varchar(5) charset latin1": ("STRING", {"'é€'": "é€"}),
    "char(5) charset utf16": ("STRING", {"'a😀'": "a😀"}),
    "text charset gbk": ("STRING", {"'中文'": "中文"}),
    "tinytext charset cp1251": ("STRING", {"'да'": "да"}),
    "longtext": ("STRING", {"repeat('x', 70000)": "x" * 70000}),
    "binary(4)": ("BYTES", {"x'00ff'": b"\0\xff\0\0"}),
    "varbinary(4)": ("BYTES", {"x'ff00'": b"\xff\0"}),
    "mediumblob": ("BYTES", {"x'00'": b"\0"}),
    "point": ("BYTES", {"Point(1, 2)": bytes(4) + struct.pack("<BIdd", 1, 1, 1, 2)}),
    "date": ("DATE", {"'1000-01-01'": date(1000, 1, 1), "'9999-12-31'": date(9999, 12, 31)}),
    "time": ("STRING", {"'-838:59:59'": "-838:59:59", "'09:00'": "09:00:00"}),
    "time(1)": ("STRING", {"'-00:00:00.1'": "-00:00:00.1"}),
    "time(4)": ("STRING", {"'-01:02:03.0405'": "-01:02:03.0405"}),
    "time(6)": ("STRING", {"'-100:00:00.000001'": "-100:00:00.000001"}),
    "datetime": ("TIMESTAMP(0)", {"'1000-02-03 04:05:06'": datetime(1000, 2, 3, 4, 5, 6)}),
    "datetime(3)": (
        "TIMESTAMP(3)",
        {"'2026-02-03 23:05:06.007'": datetime(2026, 2, 3, 23, 5, 6, 7000)},
    ),
    "datetime(6)": ("TIMESTAMP(6)", {"'9999-12-31 23:59:59.999999'": datetime.max}),
    "timestamp(2) null": (
        f"TIMESTAMP(2) {LTZ}",
        {"'2038-01-19 03:14:07.99'": datetime(2038, 1, 19, 3, 14, 7, 990000, UTC)},
    ),
    "enum('a', 'it''s, \\\\é')": ("STRING", {"2": "it's, \\é"}),
    "set('a', 'b', 'c') charset latin1": ("STRING", {"'c,a'": "a,c", "''": ""}),
}
DOCUMENT = '{"a": [1, -70000, 18446744073709551615, 1.5, null, true], "bb": {"é\\n": "\\"\\u0001"}}'
ONLY_MYSQL = {
    "json": (
        "STRING",
        {
            f"CONVERT(x'{DOCUMENT.encode().hex()}' USING utf8mb4)": DOCUMENT,
            (
                "JSON_ARRAY(1.50, DATE '2026-01-02', TIME "
                "'-1:00:00.5', TIMESTAMP '2026-01-02 03:04:05', x'ff')"
            ): (
                '[1.50, "2026-01-02", "-01:00:00.500000", '
                '"2026-01-02 03:04:05.000000", "base64:type15:/w=="]'
            ),
        },
    )
}
ONLY_MARIADB = {
    "json": ("STRING", {"'{\"a\":1}'": '{"a":1}'}),
    "uuid": ("STRING", {f"'{UUID}'": UUID}),
    "inet6": ("STRING", {"'2001:db8::'": "2001:db8::", "'::1.2.3.4'": "::102:304"}),
    "inet4": ("STRING", {"'10.0.0.0'": "10.0.0.0"}),
    "text unique": ("STRING", {}),
}


@releases()
def test_every_type_is_the_same_from_a_copy_and_from_the_log(mirror, alluvium, java):
    if mirror.server.is_postgres:
        types = POSTGRES
        mirror.sql("CREATE TYPE mood AS ENUM ('so so')", "CREATE DOMAIN price AS numeric(6, 2)")
        for setting in [
            "DateStyle = German",
            "TimeZone = 'Asia/Tokyo'",
            "extra_float_digits = -3",
            "bytea_output = escape",
        ]:
            mirror.sql(f"ALTER DATABASE {mirror.database} SET {setting}")
    else:
        types = MYSQL | (ONLY_MARIADB if mirror.server.is_mariadb else ONLY_MYSQL)
    columns = "".join(f", c{index} {name}" for index, name in enumerate(types))
    mirror.sql(f"CREATE TABLE t (id int PRIMARY KEY{columns})")
    cases = [
        [[*values.items(), *[("NULL", None)] * 3][row] for _, values in types.values()]
        for row in range(3)
    ]
    for first_id in (0, 10):
        for key, row in enumerate(cases, first_id):
            mirror.sql(f"INSERT INTO t VALUES ({key}, {', '.join(sql for sql, _ in row)})")
        mirror.sync()
    assert mirror.copy_count("t") == 0

    fields = json.loads(mirror.run("describe", "lake.t", "--json"))["schema"]["fields"][1:]
    rows = {row.pop("id"): row for row in mirror.rows("t")}
    for index, (name, (kind, _)) in enumerate(types.items()):
        stored = fields[index]["type"]
        assert (name, stored if isinstance(stored, str) else f"ARRAY<{stored['element']}>") == (
            name,
            kind,
        )
        for key in rows:
            assert (name, key, rows[key][f"c{index}"]) == (name, key, cases[key % 10][index][1])
    table = SimpleNamespace(path=mirror.path("t"), storage={})
    by_java, by_us = (
        sorted(own.read(table), key=lambda row: row["id"]) for own in (java, alluvium)
    )
    for theirs, ours in zip(by_java, by_us, strict=True):
        for name in ours:
            assert (name, comparable(theirs[name])) == (name, comparable(ours[name]))
    mirror.run("diff", "lake.t", mirror.url)


@releases("mysql")
def test_a_double_in_json_is_printed_as_the_server_does(mirror, rng):
    mirror.sql("CREATE TABLE t (id int PRIMARY KEY, j json)")
    mirror.sync()
    numbers = [own * 10.0**power for power in range(-25, 25) for own in (1.0, -1.25, rng.random())]
    numbers += [0.0, 1e300, 5e-324, 1234567890123456.0, 1234567890123456.5]
    mirror.sql(*(f"INSERT INTO t VALUES ({key}, '[{own!r}]')" for key, own in enumerate(numbers)))
    mirror.sync()
    mirror.check("t")


@releases("postgres")
def test_large_values_that_the_log_leaves_out_are_kept(mirror):
    large = "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 1000) n)"
    for name, identity in [("plain", "DEFAULT"), ("whole", "FULL")]:
        mirror.sql(
            f"CREATE TABLE {name} (id int PRIMARY KEY, n int, body text)",
            f"ALTER TABLE {name} REPLICA IDENTITY {identity}",
        )
        mirror.sql(f"INSERT INTO {name} VALUES (1, 0, {large}), (2, 0, {large})")
    mirror.sync()
    for statement, copy_count in [
        ("UPDATE {} SET n = n + 1", 0),
        ("UPDATE {} SET id = 3 WHERE id = 1", 1),
    ]:
        mirror.sql(statement.format("plain"), statement.format("whole"))
        mirror.sync()
        mirror.check("plain", "whole")
        assert [mirror.copy_count("plain"), mirror.copy_count("whole")] == [copy_count, 0]


@releases()
def test_a_date_that_paimon_lacks_stops_its_table_until_a_flag_says_what_to_do(mirror):
    value = "infinity" if mirror.server.is_postgres else "2026-00-00"
    lenient = ["SET sql_mode = ''"] * (not mirror.server.is_postgres)
    mirror.sql(
        "CREATE TABLE t (id int PRIMARY KEY, day date)", "CREATE TABLE other (id int PRIMARY KEY)"
    )
    mirror.sync()
    mirror.sql(*lenient, f"INSERT INTO t VALUES (1, '{value}')", "INSERT INTO other VALUES (1)")
    assert "--invalid-dates null" in mirror.sync(exit_code=4)
    mirror.check("other")
    mirror.sync("--invalid-dates=null")
    assert mirror.values("t") == [(1, None)]
    mirror.sync("--column=day=STRING")
    assert mirror.values("t") == [(1, value)]
