"""PostgreSQL, through Debezium's own engine and Kafka, into tables that Java reads."""

import base64
import json
import subprocess
import tempfile
from datetime import UTC, date, datetime, time
from decimal import Decimal
from types import SimpleNamespace

import pytest
from servers import HERE, USER, Postgres, save_properties, wait_until

pytestmark = pytest.mark.heavy
# Too long and too random to stay within a row, so an update that leaves it alone leaves it out.
LARGE = "(SELECT string_agg(md5(random()::text), '') FROM generate_series(1, 300))"
SERIES = "FROM generate_series(1, 3000))"


def instant(text):
    return datetime.fromisoformat(text).astimezone(UTC)


def binary(text):
    return bytes.fromhex(text[2:]) if text.startswith("\\x") else base64.b64decode(text)


# Each column's type, a random value, and what makes both sides' JSON comparable.
COLUMNS = {
    "name": ("text NOT NULL", "'né ' || md5(random()::text)", str),
    "big": ("bigint", "9007199254740993 + (random() * 99)::int", int),
    "flag": ("boolean", "random() < 0.5", bool),
    "ratio": ("float8", "random()", float),
    "body": ("text", LARGE, str),
    "numbers": ("int[]", f"(SELECT array_agg((random() * 1e9)::int) {SERIES}", str),
}
# Without a schema these would need --column.
TYPED_COLUMNS = {
    "price": ("numeric(9, 2)", "random() * 2000 - 1000", Decimal),
    "free": ("numeric", "round((random() * 1e6)::numeric, (random() * 9)::int)", Decimal),
    "day": ("date", "'1960-01-01'::date + (random() * 30000)::int", date.fromisoformat),
    "clock": ("time(3)", "'00:00'::time + random() * '23h'::interval", time.fromisoformat),
    "at": ("timestamp", "now() - random() * '80 years'::interval", datetime.fromisoformat),
    "zoned": ("timestamptz", "now() - random() * '9 years'::interval", instant),
    "blob": ("bytea", f"decode({LARGE}, 'hex')", binary),
    "ids": ("uuid[]", f"(SELECT array_agg(gen_random_uuid()) {SERIES}", list),
}
ADDED = {"added": ("int", "(random() * 99)::int", int)}


@pytest.fixture
def postgres():
    # The user that runs the server cannot enter pytest's directories.
    with tempfile.TemporaryDirectory() as directory:
        server = Postgres(directory)
        yield server
        server.stop()


@pytest.fixture
def debezium(peers, postgres, kafka, tmp_path):
    subprocess.run([HERE / "install_peer", "debezium", peers], check=True)
    engines = []

    def start(prefix, has_schemas):
        settings = {
            "name": prefix,
            "topic.prefix": prefix,
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "plugin.name": "pgoutput",
            "database.hostname": "127.0.0.1",
            "database.port": postgres.port,
            "database.user": USER,
            "database.dbname": "postgres",
            "offset.storage.file.filename": tmp_path / "offsets",
            "converter.schemas.enable": has_schemas,
            "provide.transaction.metadata": True,
            "heartbeat.interval.ms": 500,
        }
        command = ["java", "-XX:TieredStopAtLevel=1"]
        command += ["-cp", f"{peers}/debezium/classes:{peers}/debezium/jars/*", "Capture"]
        command += [save_properties(tmp_path / "debezium.properties", settings), kafka.address]
        with open(tmp_path / "debezium.log", "w") as log:
            engines.append(subprocess.Popen(command, stdout=log, stderr=log))

    yield start
    for engine in engines:
        engine.kill()
        engine.wait()


def random_statement(rng, table, columns):
    def value(name):
        return "NULL" if name != "name" and rng.random() < 0.1 else columns[name][1]

    key, kind = rng.randrange(40), rng.random()
    if kind < 0.35:
        row = f"(id, {', '.join(columns)}) VALUES ({key}, {', '.join(map(value, columns))})"
        return f"INSERT INTO {table} {row} ON CONFLICT DO NOTHING;"
    if kind < 0.45:
        return f"DELETE FROM {table} WHERE id = {key};"
    changes = {name: value(name) for name in rng.sample(sorted(columns), 2)}
    if kind < 0.5:
        # Under the default replica identity, a row with a new key must bring all its values.
        everything = {} if table == "whole" else {name: value(name) for name in columns}
        changes |= everything | {"id": rng.randrange(100, 1 << 30)}
    assignments = ", ".join(f"{name} = {text}" for name, text in changes.items())
    return f"UPDATE {table} SET {assignments} WHERE id = {key};"


def comparable(rows, columns):
    def value(name, row):
        found = row.get(name)
        if name == "numbers" and isinstance(found, str):
            found = json.loads(found)
        return None if found is None else columns[name][2](found)

    return {row["id"]: {name: value(name, row) for name in columns} for row in rows}


@pytest.mark.parametrize("has_schemas", [True, False])
def test_the_tables_equal_their_source(
    debezium, postgres, kafka, jobs, java, rng, tmp_path, has_schemas
):
    prefix, tables = f"shop{has_schemas}", ["item", "whole"]
    columns = COLUMNS | (TYPED_COLUMNS if has_schemas else {})
    definition = ", ".join(f"{name} {own[0]}" for name, own in columns.items())
    for table in tables:
        postgres.run(f"CREATE TABLE {table} (id int PRIMARY KEY, {definition});")
    postgres.run("ALTER TABLE whole REPLICA IDENTITY FULL;")

    def change(count):
        statements = (random_statement(rng, rng.choice(tables), columns) for _ in range(count))
        postgres.run("\n".join(statements))

    def source(table):
        lines = postgres.run(f"SELECT to_json(t) FROM {table} t;").splitlines()
        return comparable([json.loads(line, parse_float=str) for line in lines], columns)

    def copy(table):
        path = tmp_path / "lake.db" / table
        is_there = (path / "schema" / "schema-0").exists()
        rows = java.read(SimpleNamespace(path=path, storage={})) if is_there else []
        return comparable(rows, columns)

    def catch_up():
        assert job.poll() is None, job.communicate()[1]
        return all(copy(table) == source(table) for table in tables)

    command = ["ingest", "lake.{table}", kafka.url(f"*{prefix}*"), "--format=debezium-json"]
    command += ["--create", f"--job={prefix}", "--commit-interval=300ms"]
    change(150)
    debezium(prefix, has_schemas)
    job = jobs(*command)
    wait_until(catch_up, "the snapshot", 180)
    for step in range(4):
        if step == 2:
            postgres.run("".join(f"ALTER TABLE {table} ADD added int;" for table in tables))
            columns |= ADDED
        change(250)
        if step % 2:
            job.kill()
            job.wait()
            job = jobs(*command)
        wait_until(catch_up, f"step {step}", 180)
    assert all(len(source(table)) > 20 for table in tables)
    assert any(row["added"] is not None for row in copy("item").values())
