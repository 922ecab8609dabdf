"""Columns of PostgreSQL and MySQL with random values, and a way to compare both sides' JSON."""

import base64
import json
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

# So many random values do not stay within a PostgreSQL row, so an update may leave them out.
LARGE_COUNT = 3000


@dataclass
class Column:
    definition: str
    literal: Callable
    comparable: Callable


def instant(text):
    found = datetime.fromisoformat(text)
    return found.astimezone(UTC) if found.tzinfo else found.replace(tzinfo=UTC)


def binary(text):
    """PostgreSQL's hex, or base64, which MySQL gives after the name of a type."""
    if text.startswith("\\x"):
        return bytes.fromhex(text[2:])
    return base64.b64decode(text.rpartition(":")[2])


def elements(comparable):
    """Without a schema, an array is kept as JSON."""
    return lambda found: [
        comparable(own) for own in (json.loads(found) if isinstance(found, str) else found)
    ]


def moment(rng):
    return datetime(1971, 1, 1) + timedelta(microseconds=rng.randrange(2 * 10**15))


def array(element, count=LARGE_COUNT):
    return lambda rng: "'{" + ",".join(str(element(rng)) for _ in range(count)) + "}'"


def integer(rng):
    return rng.randrange(10**9)


def word(rng):
    return f"'né {rng.randrange(99)}'"


def large_hex(rng):
    return rng.randbytes(2 * LARGE_COUNT).hex()


def price(rng):
    return Decimal(rng.randrange(-99999, 99999)) / 100


SHARED = {
    "name": Column("varchar(40) NOT NULL", word, str),
    "status": Column("varchar(40) DEFAULT 'new'", word, str),
    "version": Column("int NOT NULL DEFAULT 5", lambda rng: rng.randrange(99), int),
    "big": Column("bigint", lambda rng: 2**53 + rng.randrange(99), int),
    "flag": Column("boolean", lambda rng: rng.choice(["true", "false"]), bool),
    "ratio": Column("float8", lambda rng: rng.random(), float),
    "body": Column("text", lambda rng: f"'{large_hex(rng)}'", str),
}
POSTGRES = SHARED | {
    "numbers": Column("int[]", array(integer), elements(int)),
    # Debezium has no mark for an unchanged array of this type, and sends null.
    "readings": Column("float8[]", array(lambda rng: rng.random()), elements(float)),
}
# Without a schema these would need --column.
SHARED_TYPED = {
    "price": Column("numeric(9, 2)", price, Decimal),
    "day": Column("date", lambda rng: f"'{moment(rng).date()}'", date.fromisoformat),
    "clock": Column("time(3)", lambda rng: f"'{moment(rng):%T}.125'", time.fromisoformat),
}
POSTGRES_TYPED = POSTGRES | SHARED_TYPED
POSTGRES_TYPED |= {
    "free": Column("numeric", lambda rng: Decimal(integer(rng)).scaleb(-rng.randrange(9)), Decimal),
    "at": Column("timestamp", lambda rng: f"'{moment(rng)}'", datetime.fromisoformat),
    "zoned": Column("timestamptz DEFAULT now()", lambda rng: f"'{moment(rng)}+02'", instant),
    "bytes": Column("bytea", lambda rng: f"'\\x{large_hex(rng)}'", binary),
    "ids": Column("uuid[]", array(lambda rng: uuid.UUID(int=rng.getrandbits(128)), 600), list),
}
MYSQL_TYPED = SHARED | SHARED_TYPED
MYSQL_TYPED |= {
    "at": Column("datetime(6)", lambda rng: f"'{moment(rng)}'", datetime.fromisoformat),
    "zoned": Column("timestamp(6) NULL DEFAULT now(6)", lambda rng: f"'{moment(rng)}'", instant),
    "bytes": Column("blob", lambda rng: f"x'{large_hex(rng)}'", binary),
    "size": Column("enum('s', 'm', 'l')", lambda rng: rng.choice(["'s'", "'m'", "'l'"]), str),
    "count": Column("int unsigned", lambda rng: 2**32 - 1 - rng.randrange(99), int),
}
ADDED = [Column("int", integer, int), Column("varchar(40)", word, str)]
ADDED_WITH_DEFAULTS = [
    Column("varchar(40) NOT NULL DEFAULT 'web'", word, str),
    Column("int DEFAULT 7", integer, int),
    Column("numeric(9, 2) NOT NULL DEFAULT 1.50", price, Decimal),
    Column("date DEFAULT '2024-02-29'", SHARED_TYPED["day"].literal, date.fromisoformat),
]
