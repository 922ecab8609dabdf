"""Four readers of Iceberg tables behind one interface. `rows` reads a `Table` whose metadata is in
its own directory, at a snapshot's id or a tag if a `version` is given."""

import json
import uuid

from catalog_servers import Server, listeners
from chdb.session import Session
from column_types import BIGINT, INT, STRING, Array, Map, Row
from engines import Table, write
from java_catalog import JVM_FLAGS, installed
from pyiceberg.expressions.parser import parse
from pyiceberg.table import StaticTable

STORAGE = "metadata.iceberg.storage"
VERSION = "metadata.iceberg.format-version"
IN_TABLE = {STORAGE: "table-location"}


def metadata_file(directory):
    number = (directory / "metadata/version-hint.text").read_text()
    return directory / f"metadata/v{number}.metadata.json"


def metadata(directory):
    return json.loads(metadata_file(directory).read_text())


def named(column_type, value):
    """Gives the members of each ROW their names, where a reader has only listed them."""
    if value is None:
        return None
    if isinstance(column_type, Row):
        members = zip(column_type.fields.items(), value, strict=True)
        return {name: named(own, member) for (name, own), member in members}
    if isinstance(column_type, Array):
        return [named(column_type.element, element) for element in value]
    if isinstance(column_type, Map):
        return [(key, named(column_type.value, member)) for key, member in value]
    if column_type and column_type.sql.startswith("TIMESTAMP"):
        return value.removesuffix(" UTC").replace(" ", "T")
    return value


def named_rows(table, answer):
    row_type = Row(**{name: table.columns.get(name) for name in answer["columns"]})
    return [named(row_type, row) for row in answer["rows"]]


def without_nulls(column_type, value, is_filled):
    """Gives an empty ARRAY or MAP, or a ROW of nulls, for each null whose type `is_filled`."""
    if value is None and not is_filled(column_type):
        return None
    if isinstance(column_type, Row):
        members = column_type.fields.items()
        return {name: without_nulls(own, value and value[name], is_filled) for name, own in members}
    if isinstance(column_type, Array):
        return [without_nulls(column_type.element, own, is_filled) for own in value or []]
    if isinstance(column_type, Map):
        pairs = value.items() if isinstance(value, dict) else value or []
        return [(key, without_nulls(column_type.value, own, is_filled)) for key, own in pairs]
    return value


def from_clickhouse(column_type, value):
    """Its text is bytes."""
    if value is None:
        return None
    if isinstance(column_type, Row):
        return {name: from_clickhouse(own, value[name]) for name, own in column_type.fields.items()}
    if isinstance(column_type, Array):
        return [from_clickhouse(column_type.element, element) for element in value]
    if isinstance(column_type, Map):
        types = column_type.key, column_type.value
        return [tuple(map(from_clickhouse, types, pair)) for pair in value]
    return value.decode() if column_type.sql.startswith(("STRING", "CHAR", "VARCHAR")) else value


class Reader:
    # The reader has no type whose SQL contains one of these texts.
    lacking = ()

    def loses_null(self, column_type):
        return False

    def ids(self, table, condition):
        return [row["id"] for row in self.rows(table, condition)]

    def check(self, table, rows=None, **details):
        expected = table.expected.values() if rows is None else rows
        expected = [without_nulls(Row(**table.columns), row, self.loses_null) for row in expected]
        found, wanted = table.by_key(self.rows(table, **details)), table.by_key(expected)
        differing = [
            key for key in found.keys() | wanted.keys() if found.get(key) != wanted.get(key)
        ]
        assert not differing, [(key, found.get(key), wanted.get(key)) for key in differing[:2]]


class PyIceberg(Reader):
    def loses_null(self, column_type):
        """A test shows that for its own tables too."""
        member = getattr(column_type, "element", None) or getattr(column_type, "value", None)
        return isinstance(member, Row)

    def open(self, table):
        return StaticTable.from_metadata(str(table.path))

    def rows(self, table, condition="true", version=None, opened=None, columns=("*",)):
        opened = opened or self.open(table)
        if isinstance(version, str):
            version = opened.snapshot_by_name(version).snapshot_id
        return opened.scan(condition, columns, snapshot_id=version).to_arrow().to_pylist()

    def ids(self, table, condition):
        return [row["id"] for row in self.rows(table, condition, columns=("id",))]


class ClickHouse(Reader):
    def __init__(self):
        self.session = Session()

    def query(self, table, selection, condition="true", version=None):
        settings = "SETTINGS output_format_arrow_string_as_string = 0"
        settings += f", iceberg_snapshot_id = {version}" if version else ""
        text = f"SELECT {selection} FROM icebergLocal('{table.path}') WHERE {condition} {settings}"
        return self.session.query(text, "ArrowTable").to_pylist()

    def rows(self, table, condition="true", version=None):
        rows = self.query(table, "*", condition, version)
        return [from_clickhouse(Row(**table.columns), row) for row in rows]

    def loses_null(self, column_type):
        """Its arrays, maps and tuples cannot be null."""
        return isinstance(column_type, Array | Map | Row)

    def ids(self, table, condition):
        return [row["id"] for row in self.query(table, "id", condition)]


class IcebergJava(Reader, Server):
    def __init__(self, peers):
        home = installed(peers, "iceberg")
        self.launch(["java", *JVM_FLAGS], [home / "classes", home / "jars/*"], "IcebergPeer")

    def ask(self, op, table, condition=None, name=None, **details):
        expression = condition and parse(condition).model_dump_json()
        return self.step(op, table=str(name or table.path), filter=expression, **details)

    def rows(self, table, condition=None, **details):
        return named_rows(table, self.ask("read", table, condition, **details))

    def serve(self, directory, tokens):
        """Starts a REST catalog, and returns its address."""
        catalog = {
            "type": "jdbc",
            "uri": f"jdbc:sqlite:{directory}/catalog",
            "warehouse": str(directory),
        }
        catalog["jdbc.schema-version"] = "V1"
        port = self.step("serve", catalog=catalog, tokens=tokens)
        self.wait_for_listener(port)
        return f"http://127.0.0.1:{port}"


class Trino(Reader, Server):
    # It fails at Paimon's milliseconds.
    lacking = ("TIMESTAMP(3) WITH LOCAL",)

    def __init__(self, peers, directory):
        home = installed(peers, "trino")
        flags = ["-Xmx3g", *JVM_FLAGS[1:], "--add-modules=jdk.incubator.vector"]
        self.launch(
            [home / "java/bin/java", *flags], [home / "classes", home / "jars/*"], "TrinoSql"
        )
        options = {
            "iceberg.catalog.type": "TESTING_FILE_METASTORE",
            "hive.metastore.catalog.dir": f"local://{directory}",
            "iceberg.register-table-procedure.enabled": "true",
        }
        with self.killed_on_failure():
            self.add_catalog("files", options)
            assert all(own.startswith("0100007F:") for own in listeners(self.process.pid))
            self.sql("CREATE SCHEMA files.test")

    def add_catalog(self, name, options):
        local = {"fs.local.enabled": "true", "local.location": "/"}
        self.step("catalog", catalog=name, options=options | local)

    def sql(self, statement):
        return self.step("sql", sql=statement)

    def query(self, table, selection, condition="true", version=None, name=None):
        if name is None:
            own = f"t{uuid.uuid4().hex}"
            self.sql(f"CALL files.system.register_table('test', '{own}', 'file:{table.path}')")
            name = f"files.test.{own}"
        as_of = f"FOR VERSION AS OF {version!r}" if version else ""
        return named_rows(
            table, self.sql(f"SELECT {selection} FROM {name} {as_of} WHERE {condition}")
        )

    def rows(self, table, condition="true", **details):
        return self.query(table, "*", condition, **details)

    def ids(self, table, condition):
        return [row["id"] for row in self.query(table, "id", condition)]


def plain_table(path, options, key=("id", "part")):
    columns = {"id": BIGINT, "part": INT, "v": INT, "text": STRING}
    keyless = {} if key else {"bucket": "-1", "rowkind.field": None}
    return Table(path, columns, list(key), ["part"], {"bucket": "2"} | keyless | options)


def change(engine, table, rng, commit_count=1, row_count=200):
    """Inserts, updates and deletes rows of few keys."""
    draws = {"id": lambda: rng.randrange(300), "part": lambda: rng.randrange(2)}
    write(engine, table, [table.random_rows(rng, row_count, **draws) for _ in range(commit_count)])


def check_every_snapshot(alluvium, reader, table):
    """Returns the ids of the listed snapshots."""
    stored = metadata(table.path)
    tags = {own["snapshot-id"]: name for name, own in stored["refs"].items() if name != "main"}
    ids = [own["snapshot-id"] for own in stored["snapshots"]]
    for own in ids:
        flag = f"--tag={tags[own]}" if own in tags else f"--snapshot={own}"
        if not (table.path / "snapshot" / f"snapshot-{own}").exists() and own not in tags:
            flag = f"--tag=iceberg-view-{own}"
        reader.check(table, alluvium.read(table, flag), version=own)
    return ids


def check_rollback_and_new_columns(alluvium, reader, table, rng, **details):
    """The reader stays open, and has seen other content under the same numbers."""
    alluvium.create(table)
    change(alluvium, table, rng)
    early = dict(table.expected)
    alluvium.tag(table, "early")
    for _ in range(2):
        change(alluvium, table, rng)
        reader.check(table, **details)
        alluvium.rollback(table, "early")
        table.expected = dict(early)
        reader.check(table, **details)
    alluvium.on(table, "alter", "--drop-column=v")
    del table.columns["v"]
    assert "v" not in reader.query(table, "*", **details)[0]
    reader.check(table, **details)
