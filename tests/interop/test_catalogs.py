"""Java and Alluvium share the tables of each kind of catalog."""

import itertools
import json
import re
import signal
import time

import alluvium
import pyarrow as pa
import pytest
from engines import as_flags
from java_catalog import JavaError
from lakes import LIGHT, catalogs
from relay import cutting_relay, relay
from servers import PASSWORD

KEYED = {"primary_key": ["k"], "options": {"bucket": "2"}}


def rows_of(keys, **others):
    return [{"k": key, **others} for key in keys]


@catalogs()
def test_java_lists_reads_alters_and_drops_our_tables(lake):
    java = lake.java
    names = [lake.name(own) for own in "abcde"]
    for name in names[1:]:
        lake.sql(f"CREATE DATABASE IF NOT EXISTS {lake.database}; CREATE TABLE {name} (k INT)")
    rows = rows_of(range(3000), v="é")
    lake.write(rows, "--create", "--primary-key=k", "--column=k=INT", table=names[0])
    assert lake.database in java.databases()
    assert sorted(java.tables(lake.database)) == [own.split(".")[1] for own in names]
    lake.check(rows, names[0])

    java.alter(names[0], [{"action": "addColumn", "fieldNames": ["n"], "dataType": "INT"}])
    java.write(names[0], rows_of([0], v="java", n=1))
    lake.write(rows_of([1], v="ours", n=2), table=names[0])
    later = rows_of([0], v="java", n=1) + rows_of([1], v="ours", n=2)
    lake.check(later + rows_of(range(2, 3000), v="é", n=None), names[0])

    java.drop_table(names[0])
    assert "there is no table" in lake.run("read", names[0], exit_code=4)
    listed = lake.run("tables")
    assert names[0] not in listed and all(own in listed for own in names[1:])


@catalogs()
def test_we_list_read_alter_rename_and_drop_javas_tables(lake, kind):
    java, table = lake.java, lake.table
    lake.create_in_java({"k": "INT", "v": "STRING", "n": "INT", "old": "INT"}, **KEYED)
    java.write(table, rows_of(range(3000), v="a", n=1, old=2))
    lake.sql(
        f"""ALTER TABLE {table} RENAME v TO w; ALTER TABLE {table} MODIFY n BIGINT COMMENT 'count';
        ALTER TABLE {table} DROP `old`; ALTER TABLE {table} ADD (r ROW<a INT>, d INT);
        ALTER TABLE {table} SET ('snapshot.num-retained.min' = '5')"""
    )
    schema = java.schema(table)
    assert [own["name"] for own in schema["fields"]] == ["k", "w", "n", "r", "d"]
    assert schema["fields"][2] == {"id": 2, "name": "n", "type": "BIGINT", "description": "count"}
    assert schema["options"]["snapshot.num-retained.min"] == "5"
    lake.write(rows_of([3000], w="b", n=2, r=None, d=7))
    rows = rows_of(range(3000), w="a", n=1, r=None, d=None) + rows_of(
        [3000], w="b", n=2, r=None, d=7
    )
    lake.run("compact", f"{lake.database}.*", "--full")
    lake.check(rows)

    rename = f"ALTER TABLE {table} RENAME TO {lake.name('u')}"
    if kind.endswith("-s3") and not kind.startswith("hive"):
        assert "only on local disk" in lake.sql(rename, exit_code=4)
    else:
        lake.sql(rename)
        table = lake.name("u")
    assert java.tables(lake.database) == [table.split(".")[1]]
    # Paimon's test server keeps the old path of a table whose files it has moved.
    if kind != "rest":
        lake.check(rows, table)
    assert "still has tables" in lake.sql(f"DROP DATABASE {lake.database}", exit_code=2)
    lake.sql(f"DROP DATABASE {lake.database} CASCADE")
    assert lake.database not in java.databases()
    with pytest.raises(JavaError, match="not exist"):
        java.read(table)


@catalogs()
def test_a_dropped_table_leaves_no_rows_to_its_successor(lake):
    lake.write(rows_of([1]), "--create", "--column=k=INT")
    lake.sql(f"DROP TABLE {lake.table}")
    lake.java.create_table(lake.table, {"k": "INT"})
    lake.check([])


@catalogs()
def test_both_commit_at_the_same_moment_and_kills_lose_nothing(lake, rng):
    count = 200
    lake.create_in_java({"k": "INT"}, options={"commit.max-retries": "1000", "write-only": "true"})
    (lake.directory / "in.csv").write_text("k\n" + "".join(f"{own}\n" for own in range(count)))
    words = ["ingest", lake.table, "in.csv", "--job=j", "--commit-rows=1"]
    lake.java.start_commits(lake.table, [rows_of([-1 - own]) for own in range(count)])
    for _ in range(8):
        job = lake.start("-v", *words)
        while "committed" not in job.stderr.readline():
            assert job.poll() is None
        time.sleep(rng.uniform(0, 0.1))
        job.kill()
        assert job.wait() == -signal.SIGKILL
    lake.run(*words)
    lake.java.finish_commits()
    lake.check(rows_of(range(-count, count)))
    snapshots = lake.read(f"{lake.table}$snapshots")
    are_ours = [own["commit_user"] == "j" for own in snapshots if own["delta_record_count"]]
    assert sum(are_ours) == count
    assert sum(one != other for one, other in itertools.pairwise(are_ours)) > 4


@pytest.mark.heavy
@pytest.mark.parametrize("kind", LIGHT)
def test_a_connection_that_ends_at_any_message_loses_and_doubles_nothing(lake):
    lake.java.create_database(lake.database)
    (lake.directory / "in.csv").write_text("k\n1\n2\n")
    port = re.search(r":(\d+)", lake.options["uri"])[1]
    with cutting_relay(int(port)) as proxy:
        uri = lake.options["uri"].replace(f":{port}", f":{proxy.port}")
        for number in itertools.count():
            table = lake.name(f"t{number}")
            words = [
                "ingest",
                table,
                "in.csv",
                "--create",
                "--column=k=INT",
                "--job=j",
                "--commit-rows=1",
            ]
            proxy.countdown = number
            job = lake.start(*words, uri=uri)
            _, log = job.communicate(timeout=60)
            if proxy.countdown >= 0:
                break
            assert job.returncode in (0, 1), log
            if job.returncode:
                lake.run(*words)
            lake.check(rows_of([1, 2]), table)
    assert number > 10


@catalogs()
def test_a_change_by_path_is_refused_once_the_catalog_has_been_used(lake, alluvium):
    lake.create_in_java({"k": "INT"})
    lake.java.write(lake.table, rows_of([1]))
    assert lake.read() == rows_of([1])
    store = as_flags({key: value for key, value in lake.options.items() if key.startswith("s3.")})
    path = lake.java.location(lake.table)
    for words in (
        ["ingest", path, "-", "--format=csv"],
        ["alter", path, "-owrite-only=true"],
        ["rollback", path, "--snapshot=1"],
        ["expire", path],
        ["clean", path],
        ["tag", "create", path, "first"],
    ):
        result = alluvium.run(*words, *store, stdin="k\n2\n")
        assert result.returncode == 2 and f"this is table {lake.table} of the" in result.stderr
        assert PASSWORD not in result.stderr
    assert alluvium.succeed("read", path, *store, "--output=csv") == "k\n1\n"
    lake.check(rows_of([1]))


@catalogs()
def test_a_rollback_by_either_is_seen_by_the_other(lake):
    lake.create_in_java({"k": "INT"})
    for key in range(3):
        lake.write(rows_of([key]))
    lake.run("rollback", lake.table, "--snapshot=2")
    lake.check(rows_of([0, 1]))
    lake.java.rollback(lake.table, 1)
    lake.write(rows_of([5]))
    lake.java.write(lake.table, rows_of([6]))
    lake.check(rows_of([0, 5, 6]))


@catalogs()
@pytest.mark.parametrize("is_rolled_back", [False, True])
def test_a_job_tells_an_expiry_by_java_from_a_rollback(lake, is_rolled_back):
    lake.create_in_java({"k": "INT"})
    lake.java.write(lake.table, rows_of([1]))
    (lake.directory / "in.csv").write_text("k\n2\n")
    words = ["ingest", lake.table, "in.csv", "--job=j"]
    lake.run(*words)
    if is_rolled_back:
        lake.java.rollback(lake.table, 1)
    for key in (3, 4):
        lake.java.write(lake.table, rows_of([key]))
    lake.java.expire(lake.table)
    job = lake.start(*words)
    _, log = job.communicate(timeout=60)
    assert job.returncode == (4 if is_rolled_back else 0), log
    lake.check(rows_of([1, 3, 4] if is_rolled_back else [1, 2, 3, 4]))


@catalogs()
def test_job_files_sql_and_python_take_the_same_options(lake):
    options, database = lake.options, lake.database
    lake.options = {}
    events = [
        {"op": "c", "after": {"k": 1}, "source": {"db": database, "table": f"{own}_{database}"}}
        for own in "ab"
    ]
    (lake.directory / "events.jsonl").write_text("".join(json.dumps(own) + "\n" for own in events))
    sink = {"type": "paimon"} | {f"catalog.properties.{key}": own for key, own in options.items()}
    source = {
        "type": "files",
        "path": "events.jsonl",
        "format": "debezium-json",
        "primary-key": "k",
    }
    job = {"source": source, "sink": sink, "pipeline": {"name": database}}
    (lake.directory / "job.yaml").write_text(json.dumps(job))
    for _ in range(2):
        lake.run("run", "job.yaml")

    pairs = ", ".join(f"'{key}' = '{value}'" for key, value in options.items())
    lake.sql(
        f"CREATE CATALOG c WITH ('type' = 'paimon', {pairs}); "
        f"INSERT INTO c.{lake.name('a')} VALUES (2)"
    )
    alluvium.Catalog("", options).table(lake.name("b")).write(pa.table({"k": [3]}))
    assert not (lake.directory / "warehouse").exists()
    lake.options = options | {"uri": "elsewhere"}
    assert "give the same in both" in lake.run("run", "job.yaml", exit_code=2)
    lake.options = options
    lake.check(rows_of([1, 2]), lake.name("a"))
    lake.check(rows_of([1, 3]), lake.name("b"))
    assert database in lake.run("job", "list")


@pytest.mark.parametrize("kind", ["hive-3.1", "postgres-18"])
def test_under_a_lock_a_store_needs_no_conditional_puts(lake, s3, kind):
    with relay(s3.options["s3.endpoint"]) as store:
        store.fault = lambda request: 501 if "If-None-Match" in request.headers else None
        lake.options |= s3.options | {
            "s3.endpoint": store.url,
            "warehouse": f"{s3.root}/{lake.database}",
        }
        lake.options |= {"location-in-properties": "true"} if kind.startswith("hive") else {}
        lake.sql(f"CREATE DATABASE {lake.database}; CREATE TABLE {lake.table} (k INT)")
        jobs = []
        for number in range(3):
            keys = "".join(f"{number * 10 + own}\n" for own in range(10))
            (lake.directory / f"{number}.csv").write_text(f"k\n{keys}")
            flags = [f"--job=j{number}", "--commit-rows=1", "-ocommit.max-retries=100"]
            jobs.append(lake.start("ingest", lake.table, f"{number}.csv", *flags))
        assert [job.wait(120) for job in jobs] == [0] * 3, jobs[0].stderr.read()
        assert sorted(row["k"] for row in lake.read()) == list(range(30))
        refusal = lake.write(rows_of([0]), exit_code=4, **{"lock.enabled": "false"})
        assert "does not enforce create-if-absent" in refusal


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("metastore=glue", "use filesystem, rest, hive or jdbc"),
        ("uri=thrift://127.0.0.1:1", "set 'metastore'"),
        ("lock.enabled=true", "needs a lock"),
        ("metastore=hive", "needs the option 'uri'"),
        ("metastore=hive uri=127.0.0.1:1", "thrift://HOST:PORT"),
        ("metastore=hive uri=thrift://127.0.0.1:1 hive.metastore.sasl.enabled=true", "Kerberos"),
        ("metastore=hive uri=thrift://127.0.0.1:1 security.kerberos.login.keytab=k", "Kerberos"),
        ("metastore=hive uri=thrift://127.0.0.1:1", "refused"),
        (f"metastore=jdbc uri=jdbc:sqlite:{PASSWORD}", "jdbc:postgresql://"),
        (
            f"metastore=jdbc uri=jdbc:mysql://127.0.0.1:1/d?user=u&password={PASSWORD}",
            "'warehouse'",
        ),
        (
            f"metastore=rest uri=http://u:{PASSWORD}@127.0.0.1:1 token.provider=bear token=t",
            "login",
        ),
        (f"metastore=rest uri=127.0.0.1:1 token.provider=bear token=t tokn={PASSWORD}", "'tokn'"),
        (f"metastore=jdbc uri=jdbc:mysql://127.0.0.1:1/d;password={PASSWORD}", "'jdbc.password'"),
        (PASSWORD, "expected an '='"),
    ],
)
def test_a_wrong_option_is_named_without_its_value(alluvium, options, message):
    result = alluvium.run("tables", *(f"--catalog={own}" for own in options.split()))
    assert result.returncode and message in result.stderr and PASSWORD not in result.stderr


def test_no_table_stores_a_catalogs_secret(alluvium, tmp_path):
    words = ["-w", tmp_path, "ingest", "t", "-", "--format=csv", "--create", f"-otoken={PASSWORD}"]
    result = alluvium.run(*words, stdin="k\n1\n")
    assert "belongs to the catalog" in result.stderr and PASSWORD not in result.stderr
    assert not list(tmp_path.iterdir())


@catalogs()
def test_a_view_outlives_its_session(lake):
    table, view, star = lake.table, lake.name("v"), lake.name("star")

    def rows(query):
        lines = lake.run("sql", "--output=jsonl", "-e", query).splitlines()
        return [json.loads(line) for line in lines]

    def refusal(script):
        job = lake.start("sql", "-e", script)
        log = job.communicate(timeout=180)[1]
        assert job.returncode in (2, 4), log
        return log

    query = f"SELECT Id + 1, 'it''s 😀\\' -- why\n FROM {table.split('.')[1]}"
    lake.sql(
        f"""CREATE DATABASE {lake.database}; USE {lake.database}; CREATE TABLE {table} (Id INT);
        INSERT INTO {table} VALUES (1); CREATE VIEW {view} (n, s) COMMENT 'c' AS {query};
        CREATE VIEW {star} AS SELECT * FROM {table}; ALTER TABLE {table} ADD later INT;
        CREATE VIEW IF NOT EXISTS {view} AS SELECT 1"""
    )
    assert rows(f"SELECT * FROM {view}") == [{"n": 2, "s": "it's 😀\\"}]
    assert rows(f"SELECT * FROM {star}") == [{"Id": 1}]
    assert [own["name"] for own in rows(f"DESCRIBE {view}")] == ["n", "s"]
    assert lake.sql(f"SHOW CREATE VIEW {view}").count("COMMENT 'c' AS") == 1
    listed = [own["view name"] for own in rows(f"SHOW VIEWS IN {lake.database}")]
    assert [f"{lake.database}.{own}" for own in listed] == [star, view]
    (lake.directory / "own.csv").write_text("a\n1\n")
    other = lake.name("other")
    for script, cause in {
        f"CREATE VIEW {view} AS SELECT 1": "exists",
        f"CREATE VIEW {table} AS SELECT 1": "exists",
        f"DROP TABLE {view}": "use DROP VIEW",
        f"CREATE VIEW {other} (later, Id) AS SELECT * FROM {table}": "another order",
        f"DROP VIEW {table}": "there is no view",
        f"CREATE VIEW {other} AS SELECT * FROM 'own.csv'": "another session",
        f"CREATE TEMPORARY VIEW t AS SELECT 1; CREATE VIEW {other} AS SELECT * FROM t": "another",
    }.items():
        assert cause in refusal(script), script
    lake.sql(f"DROP VIEW {view}; DROP VIEW IF EXISTS {view}; DROP TABLE {table}")
    assert star in refusal(f"SELECT * FROM {star}")
    lake.sql(f"DROP DATABASE {lake.database} CASCADE")
