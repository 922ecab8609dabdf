"""Every Paimon type: its spellings, values that probe its edges, and a form that compares equal
whichever engine printed the value."""

import base64
import datetime
import json
import struct
from decimal import Decimal


class Flat:
    def __init__(self, sql, values, canonical=lambda value: value):
        self.sql = self.json = sql
        self.values = values
        self._canonical = canonical

    def draw(self, rng):
        return rng.choice(self.values)

    def canonical(self, value):
        return None if value is None else self._canonical(value)


def maybe(rng, column_type):
    return None if rng.random() < 0.2 else column_type.draw(rng)


class Array:
    def __init__(self, element):
        self.element = element
        self.sql = f"ARRAY<{element.sql}>"
        self.json = {"type": "ARRAY", "element": element.json}

    def draw(self, rng):
        return [maybe(rng, self.element) for _ in range(rng.randrange(4))]

    def canonical(self, value):
        return None if value is None else tuple(map(self.element.canonical, value))


class Map:
    def __init__(self, key, value):
        self.key, self.value = key, value
        self.sql = f"MAP<{key.sql}, {value.sql}>"
        self.json = {"type": "MAP", "key": key.json, "value": value.json}

    def draw(self, rng):
        keys = rng.sample(self.key.values, rng.randrange(3))
        return [[key, self.draw_value(rng)] for key in keys]

    def draw_value(self, rng):
        return maybe(rng, self.value)

    def canonical(self, value):
        if value is None:
            return None
        pairs = value.items() if isinstance(value, dict) else value
        return frozenset((self.key.canonical(k), self.value.canonical(v)) for k, v in pairs)


class Multiset(Map):
    def __init__(self, element):
        super().__init__(element, INT)
        self.sql = f"MULTISET<{element.sql}>"
        self.json = {"type": "MULTISET", "element": element.json}

    def draw_value(self, rng):
        return rng.randrange(1, 4)


class Row:
    def __init__(self, **fields):
        self.fields = fields
        self.sql = f"ROW<{', '.join(f'{name} {t.sql}' for name, t in fields.items())}>"
        members = [{"name": name, "type": t.json} for name, t in fields.items()]
        self.json = {"type": "ROW", "fields": [{"id": i, **m} for i, m in enumerate(members)]}

    def draw(self, rng):
        return {name: maybe(rng, member) for name, member in self.fields.items()}

    def canonical(self, value):
        if value is None:
            return None
        assert list(value) == list(self.fields)
        return tuple(member.canonical(value[name]) for name, member in self.fields.items())


def integer(sql, bits):
    return Flat(sql, [-(2 ** (bits - 1)), -1, 0, 1, 77, 2 ** (bits - 1) - 1], int)


def floating(sql, code, extremes):
    values = ["-Infinity", "-1.5", "-0.0", "0.0", "0.1", "100.0", "Infinity", "NaN", *extremes]
    return Flat(sql, values, lambda value: struct.pack(code, float(value)))


def decimal(precision, scale):
    largest = 10**precision - 1
    unscaled = [-largest, -129, -1, 0, 128, 500, largest]
    values = [f"{Decimal(f'{number}e-{scale}'):f}" for number in unscaled]
    return Flat(f"DECIMAL({precision}, {scale})", values, Decimal)


def binary(sql, values):
    def canonical(value):
        return value if isinstance(value, bytes) else base64.b64decode(value)

    return Flat(sql, [base64.b64encode(value).decode() for value in values], canonical)


def clock(value):
    """A time or timestamp as ISO text with nine digits after the seconds."""
    if isinstance(value, datetime.datetime | datetime.time):
        value = value.replace(tzinfo=None).isoformat()
    whole, _, fraction = value.removesuffix("Z").partition(".")
    return f"{whole}.{fraction:0<9}"


def with_fraction(precision, *pairs):
    return [f"{whole}.{digits[:precision]}".rstrip(".") for whole, digits in pairs]


def time(precision):
    pairs = [("00:00:00", "000"), ("12:34:56", "050"), ("23:59:59", "999")]
    return Flat(f"TIME({precision})", with_fraction(precision, *pairs), clock)


def timestamp(precision, suffix=""):
    first, last = ("1678", "2261") if precision > 6 else ("0001", "9999")
    values = with_fraction(
        precision,
        (f"{first}-01-01T00:00:00", "000000001"),
        ("1969-12-31T23:59:59", "999999999"),
        ("1970-01-01T00:00:00", "000000000"),
        ("2024-02-29T12:34:00", "120450789"),
        (f"{last}-12-31T23:59:59", "999999999"),
    )
    return Flat(f"TIMESTAMP({precision}){suffix}", values, clock)


INT = integer("INT", 32)
BIGINT = integer("BIGINT", 64)
STRING = Flat(
    "STRING",
    [
        "",
        " ",
        "a",
        "7 bytes",
        "8 bytes!",
        'a/b=c%:"#',
        "größer 😀 than sixteen chars",
        "\uffff",
        "😀",
    ],
)
LOCAL = " WITH LOCAL TIME ZONE"

FLAT = {
    "boolean": Flat(
        "BOOLEAN", [False, True], lambda value: json.loads(value) if type(value) is str else value
    ),
    "tinyint": integer("TINYINT", 8),
    "smallint": integer("SMALLINT", 16),
    "int": INT,
    "bigint": BIGINT,
    "float": floating("FLOAT", "f", ["1.0E10"]),
    "double": floating("DOUBLE", "d", ["1.0E-4", "1.7976931348623157E308"]),
    "char": Flat("CHAR(3)", ["abc", "a", "äöü"]),
    "varchar": Flat("VARCHAR(20)", ["", "x", "twenty characters..."]),
    "string": STRING,
    "binary": binary("BINARY(2)", [b"ab", b"\x00\xff", b"\x80\x00"]),
    "bytes": binary("BYTES", [b"", b"\x00", b"a/b", b"\x7f" * 8, b"\xff" * 20]),
    "decimal4": decimal(4, 2),
    "decimal9": decimal(9, 0),
    "decimal18": decimal(18, 6),
    "decimal19": decimal(19, 2),
    "decimal38": decimal(38, 10),
    "date": Flat("DATE", ["0001-01-01", "1969-12-31", "2024-02-29", "9999-12-31"], str),
    "time0": time(0),
    "time3": time(3),
    "timestamp0": timestamp(0),
    "timestamp3": timestamp(3),
    "timestamp4": timestamp(4),
    "timestamp6": timestamp(6),
    "timestamp9": timestamp(9),
    "instant3": timestamp(3, LOCAL),
    "instant6": timestamp(6, LOCAL),
    "instant9": timestamp(9, LOCAL),
}


def nested_types(flat):
    finest = flat.get("timestamp9", flat["timestamp6"])
    return {
        "array": Array(INT),
        "array_of_arrays": Array(Array(STRING)),
        "map": Map(STRING, flat["decimal38"]),
        "map_of_rows": Map(INT, Row(when=finest, tags=Array(STRING))),
        "multiset": Multiset(STRING),
        "row": Row(**flat),
        "array_of_rows": Array(Row(**flat)),
    }


NESTED = nested_types(FLAT)


def storable_in(file_format):
    """Every type that the format has, with the values that Java's own files give back."""
    flat = dict(FLAT)
    if file_format == "avro":
        del flat["timestamp9"], flat["instant9"]
    if file_format == "orc":
        for name, column_type in FLAT.items():
            if column_type.sql.startswith("TIMESTAMP"):
                # Java moves times before 1582 by days, and those in 1969's last second by one.
                moved = [value.replace("0001-", "1600-") for value in column_type.values]
                moved = [value.replace("1969-12-31", "1969-12-30") for value in moved]
                flat[name] = Flat(column_type.sql, moved, clock)
    return flat | nested_types(flat)
