"""Iceberg's readers find our tables in a Hadoop, Hive or REST catalog."""

import uuid
from types import SimpleNamespace

import pytest
from engines import as_flags
from iceberg_readers import STORAGE, VERSION, change, check_rollback_and_new_columns, plain_table
from java_catalog import JavaError
from pyiceberg.catalog import load_catalog
from pyiceberg.exceptions import NoSuchTableError
from servers import PASSWORD, USER

PREFIX = "metadata.iceberg."
# What Iceberg's test server gives for client credentials.
GRANTED = f"client-credentials-token:sub={USER}"


@pytest.fixture(scope="module")
def rest_uri(iceberg_java, tmp_path_factory):
    return iceberg_java.serve(tmp_path_factory.mktemp("iceberg-rest"), [PASSWORD, GRANTED])


@pytest.fixture
def catalog(request, shared_catalog, iceberg_java, pyiceberg, tmp_path, monkeypatch):
    """The options that publish a table in a kind of catalog, and a way to read a table there."""
    kind = request.param
    if kind == "hadoop":
        options = {STORAGE: "hadoop-catalog"}
        client = {"type": "hadoop", "warehouse": f"{tmp_path}/iceberg"}
    elif kind == "rest":
        monkeypatch.setenv("ALLUVIUM_ICEBERG_TOKEN", PASSWORD)
        uri = request.getfixturevalue("rest_uri")
        options = {STORAGE: "rest-catalog", f"{PREFIX}rest.uri": uri}
        client = {"type": "rest", "uri": uri, "token": PASSWORD}
    else:
        uri = shared_catalog(kind)[0]["uri"]
        options = {STORAGE: "hive-catalog", f"{PREFIX}uri": uri}
        client = {"type": "hive", "uri": uri, "hive.hive2-compatible": str(kind == "hive-2.3")}

    def rows(table, name, **details):
        if client["type"] == "hive":
            opened = load_catalog("lake", **client).load_table(name)
            return pyiceberg.rows(table, opened=opened, **details)
        return iceberg_java.rows(table, name=name, catalog=client, **details)

    def check(table, name, expected=None, **details):
        expected = table.expected if expected is None else expected
        assert table.by_key(rows(table, name, **details)) == table.by_key(expected.values())

    def check_absent(table, name):
        with pytest.raises((JavaError, NoSuchTableError), match="does not exist"):
            rows(table, name)

    return SimpleNamespace(options=options, client=client, check=check, check_absent=check_absent)


@pytest.fixture
def database():
    return f"d{uuid.uuid4().hex[:8]}"


def in_catalogs(*kinds):
    heavy = [pytest.param(own, marks=pytest.mark.heavy) for own in ("hive-2.3", "hive-4")]
    return pytest.mark.parametrize("catalog", [*kinds, *heavy], indirect=True)


@in_catalogs("hadoop", "rest", "hive-3.1")
@pytest.mark.parametrize("version", ["2", "3"])
def test_a_catalog_follows_the_table(alluvium, catalog, database, tmp_path, rng, version):
    table = plain_table(tmp_path / f"{database}.db/t", catalog.options | {VERSION: version})
    name = f"{database}.t"

    def sql(statement):
        alluvium.succeed("-w", tmp_path, "sql", "-e", statement)

    alluvium.create(table)
    change(alluvium, table, rng, 3)
    catalog.check(table, name)
    alluvium.tag(table, "early")
    early = dict(table.expected)
    change(alluvium, table, rng, 2)
    alluvium.expire(table)
    alluvium.on(table, "clean", "--older-than=0s", "--force")
    catalog.check(table, name)
    catalog.check(table, name, early, version="early")

    alluvium.rollback(table, "early")
    table.expected = early
    catalog.check(table, name)
    alluvium.on(table, "alter", "--rename-column=v=w", "--add-column=more=STRING")
    table.columns = {"w" if own == "v" else own: kind for own, kind in table.columns.items()}
    table.columns["more"] = table.columns["text"]
    table.expected = {table.key_of(row): row for row in alluvium.read(table)}
    catalog.check(table, name)
    change(alluvium, table, rng, 2)
    catalog.check(table, name)
    alluvium.on(table, "verify")

    sql(f"ALTER TABLE {name} RENAME TO {database}.u")
    catalog.check(table, f"{database}.u")
    catalog.check_absent(table, name)
    sql(f"DROP TABLE {database}.u")
    catalog.check_absent(table, f"{database}.u")
    assert not [own for own in tmp_path.rglob("*") if own.is_file()]


@in_catalogs("rest", "hive-3.1")
def test_another_tables_name_is_not_taken(alluvium, catalog, database, tmp_path, rng):
    options = catalog.options | {f"{PREFIX}database": database, f"{PREFIX}table": "shared"}
    first, second = (plain_table(tmp_path / "test.db" / name, options) for name in "ab")
    alluvium.create(first)
    alluvium.create(second)
    change(alluvium, first, rng)
    change(alluvium, second, rng)
    third = ["ingest", tmp_path / "test.db/c", "-", "--format=csv", "--create", *as_flags(options)]
    for result in (alluvium.run("verify", second.path), alluvium.run(*third, stdin="k\n1\n")):
        assert result.returncode != 0 and f"set '{PREFIX}table'" in result.stdout + result.stderr
    alluvium.succeed("-w", tmp_path, "sql", "-e", "DROP TABLE test.b")
    catalog.check(first, f"{database}.shared")


@pytest.mark.parametrize("catalog", ["rest"], indirect=True)
def test_a_catalog_that_refuses_fails_no_commit_and_catches_up(
    alluvium, catalog, database, tmp_path, rng, monkeypatch
):
    table = plain_table(tmp_path / f"{database}.db/t", catalog.options)
    alluvium.create(table)
    change(alluvium, table, rng, 2)
    served = dict(table.expected)
    monkeypatch.setenv("ALLUVIUM_ICEBERG_TOKEN", "outdated")
    change(alluvium, table, rng, 2)
    alluvium.compact(table, full=True)
    result = alluvium.run("expire", table.path, "--retain=1")
    assert result.returncode != 0 and "outdated" not in result.stderr
    assert "ALLUVIUM_ICEBERG_TOKEN" in result.stderr
    catalog.check(table, f"{database}.t", served)

    monkeypatch.delenv("ALLUVIUM_ICEBERG_TOKEN")
    monkeypatch.setenv("ALLUVIUM_ICEBERG_CREDENTIAL", f"{USER}:{PASSWORD}")
    result = alluvium.run("verify", table.path)
    assert result.returncode != 0 and "catalog" in result.stdout + result.stderr
    alluvium.expire(table)
    catalog.check(table, f"{database}.t")
    alluvium.on(table, "verify")


@pytest.mark.parametrize("kind", ["hive-3.1"])
def test_one_entry_of_a_metastore_serves_both_kinds_of_reader(lake):
    uri = lake.options["uri"]
    lake.sql(
        f"""CREATE DATABASE {lake.database};
        CREATE TABLE {lake.table} (k INT PRIMARY KEY NOT ENFORCED, v INT)
        WITH ('{STORAGE}' = 'hive-catalog', '{PREFIX}uri' = '{uri}')"""
    )
    lake.write([{"k": 1, "v": 1}, {"k": 2, "v": 2}])
    lake.write([{"k": 2, "v": 3}])
    lake.run("alter", lake.table, "--add-column=w=INT")
    rows = [{"k": 1, "v": 1, "w": None}, {"k": 2, "v": 3, "w": None}]
    opened = load_catalog("lake", type="hive", uri=uri).load_table(lake.table)
    assert sorted(opened.scan().to_arrow().to_pylist(), key=str) == rows
    lake.check(rows)


@pytest.mark.heavy
@pytest.mark.parametrize("catalog", ["rest", "hive-3.1"], indirect=True)
def test_trino_finds_the_table(alluvium, trino, catalog, database, tmp_path, rng):
    client = catalog.client
    if client["type"] == "hive":
        options = {"iceberg.catalog.type": "hive_metastore", "hive.metastore.uri": client["uri"]}
    else:
        options = {"uri": client["uri"], "security": "OAUTH2", "oauth2.token": PASSWORD}
        options = {f"iceberg.rest-catalog.{key}": value for key, value in options.items()}
        options["iceberg.catalog.type"] = "rest"
    trino.add_catalog(database, options)
    table = plain_table(tmp_path / f"{database}.db/t", catalog.options)
    name = f"{database}.{database}.t"
    check_rollback_and_new_columns(alluvium, trino, table, rng, name=name)
    alluvium.tag(table, "late")
    trino.check(table, name=name, version="late")
