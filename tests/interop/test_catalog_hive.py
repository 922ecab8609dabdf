"""A metastore has the same record of a table, whichever engine has made it."""

import json
from pathlib import Path

import pytest
from lakes import catalogs
from servers import PASSWORD

hive = catalogs("hive")
on_disk = pytest.mark.parametrize("kind", ["hive-3.1"])
COLUMNS = {
    "k": "BIGINT NOT NULL",
    "day": "DATE NOT NULL",
    "flag": "BOOLEAN",
    "amount": "DECIMAL(12, 2)",
    "code": "CHAR(3)",
    "long_code": "CHAR(300)",
    "word": "VARCHAR(20)",
    "note": "STRING",
    "raw": "BYTES",
    "opens": "TIME(3)",
    "seen": "TIMESTAMP(3)",
    "numbers": "ARRAY<TINYINT>",
    "counts": "MAP<STRING, FLOAT>",
    "bag": "MULTISET<SMALLINT>",
    "place": "ROW<x DOUBLE, y INT>",
}


def record_of(lake, name):
    record = lake.java.hive_table(name)
    for key in ("transient_lastDdlTime", "numFiles", "totalSize", "numFilesErasureCoded"):
        record["parameters"].pop(key, None)
    record["parameters"].pop("paimon_location", None)
    assert lake.java.location(name).endswith(f"/{lake.database}.db/{name.split('.')[1]}")
    return record | {"location": None, "owner": None}


@hive
@pytest.mark.parametrize("has_partitions", ["true", "false"])
def test_a_table_is_registered_and_altered_as_java_does(lake, has_partitions):
    options = {"bucket": "2", "metastore.partitioned-table": has_partitions, "write-only": "true"}
    keys = {"primary_key": ["k", "day"], "partition_by": ["day"]}
    lake.create_in_java(COLUMNS, options=options, comment="orders", **keys)
    ours = lake.name("ours")
    lake.sql(
        f"""CREATE TABLE {ours} ({", ".join(f"`{name}` {own}" for name, own in COLUMNS.items())},
        PRIMARY KEY (k, `day`) NOT ENFORCED) COMMENT 'orders' PARTITIONED BY (`day`)
        WITH ({", ".join(f"'{key}' = '{value}'" for key, value in options.items())})"""
    )
    assert record_of(lake, ours) == record_of(lake, lake.table)
    added = {"action": "addColumn", "fieldNames": ["n"], "dataType": "INT", "comment": "new"}
    lake.java.alter(lake.table, [added, {"action": "removeOption", "key": "write-only"}])
    lake.sql(f"ALTER TABLE {ours} ADD n INT COMMENT 'new'; ALTER TABLE {ours} RESET ('write-only')")
    assert record_of(lake, ours) == record_of(lake, lake.table)


@hive
def test_partitions_are_added_and_dropped(lake):
    def listed(name):
        found = lake.java.hive_partitions(name)
        places = (own["parameters"].get("paimon_location", own["location"]) for own in found)
        root = name.split(".")[1]
        return sorted(
            (own["values"], place.split(root)[1].rstrip("/"))
            for own, place in zip(found, places, strict=True)
        )

    options = {"metastore.partitioned-table": "true"}
    rows = [{"k": 1, "p": own} for own in ("a", "b/c=d", "é", None)]
    lake.create_in_java({"k": "INT", "p": "STRING"}, partition_by=["p"], options=options)
    ours = lake.name("ours")
    lake.java.write(lake.table, rows[:2] + rows[3:])
    flags = ["--create", "--partition-by=p", "--column=k=INT", "-ometastore.partitioned-table=true"]
    lake.write(rows[:2] + rows[3:], *flags, table=ours)
    assert listed(ours) == listed(lake.table) and len(listed(ours)) == 3
    lake.sql(f"ALTER TABLE {ours} DROP PARTITION (p = 'a')")
    assert listed(ours) == [own for own in listed(lake.table) if own[0] != ["a"]]
    lake.run("rollback", ours, "--snapshot=1")
    assert listed(ours) == listed(lake.table)


@on_disk
def test_an_external_table_keeps_its_files_and_can_come_back(lake, alluvium):
    path = lake.directory / "elsewhere"
    creation = f"CREATE TABLE {lake.table} (k INT) WITH ('path' = '{path}')"
    lake.sql(f"CREATE DATABASE {lake.database}; {creation}; INSERT INTO {lake.table} VALUES (1)")
    assert lake.java.hive_table(lake.table)["type"] == "EXTERNAL_TABLE"
    lake.sql(f"DROP TABLE {lake.table}")
    alluvium.succeed("ingest", path, "-", "--format=csv", stdin="k\n2\n")
    assert "does not list" in lake.sql(creation.replace("k INT", "other INT"), exit_code=4)
    lake.sql(creation)
    lake.check([{"k": 1}, {"k": 2}])


@on_disk
def test_what_the_metastore_refuses_or_lacks_changes_no_file(lake):
    lake.create_in_java({"k": "INT", "s": "STRING", "n": "INT"})
    foreign = lake.name("foreign")
    lake.java.create_foreign_table(foreign)
    assert foreign not in lake.run("tables")
    assert "no Paimon table" in lake.write([{"k": 1}], "--create", table=foreign, exit_code=4)
    assert "incompatible" in lake.sql(f"ALTER TABLE {lake.table} DROP k", exit_code=4)
    schemas = Path(lake.java.location(lake.table).removeprefix("file:")) / "schema"
    assert [own.name for own in schemas.iterdir()] == ["schema-0"]


@on_disk
def test_hive_site_names_the_metastore_and_the_server_its_warehouse(lake):
    def save(**settings):
        properties = "".join(
            f"<property><name>hive.metastore.{name}</name><value>{value}</value></property>"
            for name, value in settings.items()
        )
        site = f'<?xml version="1.0"?><!-- Hive --><configuration>{properties}</configuration>'
        (lake.directory / "hive-site.xml").write_text(site)

    uris, warehouse = f"thrift://127.0.0.1:1,{lake.options['uri']}", lake.options["warehouse"]
    lake.options = {"metastore": "hive", "hive-conf-dir": "."}
    save(uris=uris, port=1)
    lake.write([{"k": 1}], "--create", "--column=k=INT")
    assert lake.java.location(lake.table).startswith(warehouse)
    save(uris=uris, **{"sasl.enabled": "true"})
    assert "Kerberos" in lake.run("tables", exit_code=4)


@on_disk
@pytest.mark.parametrize("warehouse", ["", "apart"])
@pytest.mark.parametrize("option", ["location-in-properties=true", "table.type=external"])
def test_a_new_table_never_gets_the_files_of_a_renamed_one(lake, warehouse, option):
    lake.options |= dict([option.split("=")]) | ({"warehouse": warehouse} if warehouse else {})
    old, creation = lake.name("old"), f"CREATE TABLE {lake.table} (k INT)"
    lake.sql(
        f"CREATE DATABASE {lake.database}; {creation}; ALTER TABLE {lake.table} RENAME TO {old}"
    )
    job = lake.start("sql", "-e", f"{creation}; INSERT INTO {lake.table} VALUES (2)")
    assert job.wait(60) == 0 or f"the files of table {old}" in job.stderr.read()
    lake.sql(f"INSERT INTO {old} VALUES (1); DROP TABLE IF EXISTS {lake.table}")
    assert lake.read(old) == [{"k": 1}]


@on_disk
def test_a_null_and_an_empty_value_share_a_partition(lake):
    options = {"metastore.partitioned-table": "true"}
    lake.create_in_java({"k": "INT", "p": "STRING"}, partition_by=["p"], options=options)
    lake.sql(f"INSERT INTO {lake.table} VALUES (1, NULL), (2, '')")
    for condition, count in [("k = 1", 1), ("k = 2", 0)]:
        lake.sql(f"DELETE FROM {lake.table} WHERE {condition}")
        assert len(lake.java.hive_partitions(lake.table)) == count


@on_disk
def test_names_are_in_lower_case(lake, source_server):
    database = lake.database.upper()
    lake.sql(f"CREATE DATABASE {database}; CREATE TABLE {database}.Plain (k INT)")
    event = {"op": "c", "after": {"k": 1}, "source": {"db": "d", "table": "Events"}}
    (lake.directory / "in.jsonl").write_text(json.dumps(event))
    flags = ["--create", "--primary-key=k", f"--job={database}"]
    for _ in range(2):
        lake.run("ingest", database + ".{table}", "in.jsonl", "--format=debezium-json", *flags)
    lake.run("compact", f"{database}.E*")
    lake.check([{"k": 1}], f"{lake.database}.events")

    server = source_server("mysql-8.4")
    source = server.new_database()
    server.run(
        "CREATE TABLE Orders (k int PRIMARY KEY)", "INSERT INTO Orders VALUES (1)", database=source
    )
    url = server.url(source).replace("@", f":{PASSWORD}@")
    words = ["ingest", database + ".{table}", url, "--create", "--until-end"]
    lake.run(*words, f"--job={source}")
    server.run("INSERT INTO Orders VALUES (2)", database=source)
    lake.run(*words, f"--job={source}")
    lake.check([{"k": 1}, {"k": 2}], f"{lake.database}.orders")
    server.run("CREATE TABLE orders (k int PRIMARY KEY)", database=source)
    assert "orders" in lake.run(*words, "--job=both", exit_code=2)
    server.drop_database(source)


@on_disk
def test_a_job_file_fills_a_new_table_whose_name_has_capitals(lake):
    source = {"db": "d", "table": "Events"}
    event = {"op": "c", "after": {"k": 1, "p": 7}, "source": source}
    (lake.directory / "in.jsonl").write_text(json.dumps(event))
    first, second = (f"{lake.database}.{name}" for name in ["First", "Second"])
    job = {
        "source": {"type": "files", "path": "in.jsonl", "format": "debezium-json"},
        "sink": {"type": "paimon", "partition.key": f"{first}:p"},
        "route": [],
        "pipeline": {"name": lake.database},
    }
    job["source"]["primary-key"] = "k"
    for table in [first, second]:
        job["route"].append({"source-table": "d.Events", "sink-table": table})
        (lake.directory / "job.yaml").write_text(json.dumps(job))
        lake.run("run", "job.yaml")
        lake.check([{"k": 1, "p": 7}], table.lower())
    assert "p=7" in lake.sql(f"SHOW PARTITIONS {first}")
