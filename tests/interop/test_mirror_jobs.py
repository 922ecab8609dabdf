"""Starting a mirror: its checks, its logins, job files, and the commands around it."""

import json
import re
import shlex
import shutil
import subprocess

import pytest
from mirrors import releases
from servers import HERE, PASSWORD, USER


def remedies(text):
    """The statements that a check has printed."""
    lines = re.findall(
        r"(?:run|restart the server|connect anew): (.*?;)(?: And |$)", text, re.MULTILINE
    )
    return [own.strip() for line in lines for own in line.split(";") if own.strip()]


def follow_the_check(mirror, restarts):
    """Runs what each check prints, until the job starts. Returns those statements."""
    done = []
    for _ in range(3):
        process = mirror.process([*mirror.words(), "--until-end"], stderr=subprocess.PIPE)
        text = process.communicate(timeout=120)[1]
        if process.returncode == 0:
            return done
        assert process.returncode == 2 and not (mirror.directory / "warehouse").exists(), text
        statements = [own for own in dict.fromkeys(remedies(text))]
        assert statements, text
        mirror.sql(*["SET ROLE NONE"] * mirror.server.is_postgres, *statements)
        done += statements
        if restarts:
            mirror.server.stop()
            mirror.server.start()
    raise AssertionError(done)


@releases("postgres")
def test_the_statements_of_the_check_are_enough_for_postgres(mirror_apart, release):
    mirror = mirror_apart(release, settings=[])
    mirror.sql(
        "SET ROLE NONE",
        f"ALTER ROLE {USER} NOREPLICATION",
        f"ALTER DATABASE {mirror.database} OWNER TO admin",
        "CREATE SCHEMA own",
        "CREATE TABLE own.t (id int PRIMARY KEY)",
        "ALTER TABLE own.t ENABLE ROW LEVEL SECURITY",
        "CREATE UNLOGGED TABLE own.keyless (n int)",
        "INSERT INTO own.t VALUES (1)",
    )
    done = " ".join(follow_the_check(mirror, restarts=True))
    for words in [
        "wal_level",
        "REPLICATION",
        "BYPASSRLS",
        "SET LOGGED",
        "IDENTITY FULL",
        "GRANT SELECT",
        "ADD TABLE",
    ]:
        assert words in done
    assert mirror.values("t") == [(1,)]
    mirror.run("job", "drop", "j")
    assert len(mirror.sql("SELECT 1 FROM pg_publication")) == 1


@releases("mysql", "mariadb")
def test_the_statements_of_the_check_are_enough_for_mysql(mirror_apart, release):
    mirror = mirror_apart(release, settings=["--binlog-format=MIXED", "--binlog-row-image=MINIMAL"])
    mirror.sql(
        f"REVOKE ALL PRIVILEGES, GRANT OPTION FROM {USER}",
        "CREATE TABLE t (id int PRIMARY KEY)",
        "INSERT INTO t VALUES (1)",
    )
    done = " ".join(follow_the_check(mirror, restarts=False))
    assert all(
        words in done
        for words in ["binlog_format", "binlog_row_image", "REPLICATION SLAVE", "GRANT SELECT"]
    )
    mirror.check("t")


@releases("postgres")
def test_a_table_without_an_identity_is_never_published(mirror):
    mirror.sql("CREATE TABLE t (id int PRIMARY KEY)")
    mirror.start()
    mirror.catch_up("t")
    mirror.sql(
        "CREATE TABLE keyless (n int)",
        "INSERT INTO keyless VALUES (1)",
        "ALTER TABLE t DROP CONSTRAINT t_pkey",
    )
    mirror.wait_for(
        lambda: mirror.states() == {"keyless": "stopped", "t": "stopped"}, "both to stop"
    )
    mirror.sql("UPDATE keyless SET n = 2", "UPDATE t SET id = 1")
    mirror.sql(
        "ALTER TABLE keyless ADD PRIMARY KEY (n)",
        "ALTER TABLE t ADD PRIMARY KEY (id)",
        "INSERT INTO t VALUES (5)",
    )
    mirror.catch_up("keyless", "t")


@releases()
def test_what_the_log_omits_must_be_accepted(mirror):
    if mirror.server.is_postgres:
        kind = "VIRTUAL" if mirror.server.release == "postgres-18" else "STORED"
        mirror.sql(
            f"CREATE TABLE t (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) {kind})",
            "INSERT INTO t VALUES (1)",
        )
    else:
        mirror.sql(
            "CREATE TABLE p (id int PRIMARY KEY)",
            (
                "CREATE TABLE t (id int PRIMARY KEY, FOREIGN "
                "KEY (id) REFERENCES p (id) ON DELETE CASCADE)"
            ),
        )
        mirror.sql("INSERT INTO p VALUES (1)", "INSERT INTO t VALUES (1)")
    if mirror.server.release.startswith("mysql-9"):
        mirror.sync()
        mirror.sql("DELETE FROM p")
        mirror.sync()
        return mirror.check("t")
    flag = re.search(r"--accept-unlogged \S+", mirror.sync(exit_code=2))[0]
    mirror.sync(*flag.split())
    assert mirror.values("t") == [(1,)]


def certify(directory, name):
    """Makes an authority, and a certificate of it for 127.0.0.1."""
    new = [
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
        "-nodes",
        "-days",
        "2",
    ]
    subprocess.run(
        [*new, "-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem"],
        cwd=directory,
        check=True,
        capture_output=True,
    )
    leaf = [
        "-subj",
        "/CN=server",
        "-addext",
        "subjectAltName=IP:127.0.0.1",
        "-addext",
        "basicConstraints=CA:FALSE",
    ]
    leaf += [
        "-CA",
        f"{name}.pem",
        "-CAkey",
        f"{name}.key",
        "-keyout",
        "server.key",
        "-out",
        "server.pem",
    ]
    subprocess.run([*new, *leaf], cwd=directory, check=True, capture_output=True)


@releases()
def test_tls_is_verified(mirror_apart, release):
    mirror = mirror_apart(release)
    server, home = mirror.server, mirror.server.directory
    mirror.sql("CREATE TABLE t (id int PRIMARY KEY)", "INSERT INTO t VALUES (1)")

    def sync(url, exit_code):
        return mirror.run(
            "ingest", "lake.t", url, "--create", "--job=j", "--until-end", exit_code=exit_code
        )

    if not release.startswith("mysql"):
        assert "has no TLS" in sync(f"{mirror.url}?sslmode=require", 4)
    # The first login to MySQL without TLS takes the server's public key.
    sync(f"{mirror.url}?sslmode=disable", 0)
    for name in ("other", "ca"):
        certify(home, name)
    if server.is_postgres:
        shutil.chown(home / "server.key", home.owner())
        server.settings += [
            "ssl=on",
            f"ssl_cert_file={home}/server.pem",
            f"ssl_key_file={home}/server.key",
        ]
    else:
        server.settings += [f"--ssl-cert={home}/server.pem", f"--ssl-key={home}/server.key"]
    server.stop()
    server.start()
    by_name = mirror.url.replace("127.0.0.1", "localhost")
    for url, exit_code in [
        (f"{mirror.url}?sslmode=verify-full&sslrootcert={home}/ca.pem", 0),
        (f"{mirror.url}?sslmode=verify-full", 4),
        (f"{mirror.url}?sslrootcert={home}/other.pem", 4),
        (f"{by_name}?sslmode=verify-full&sslrootcert={home}/ca.pem", 4),
        (f"{by_name}?sslmode=verify-ca&sslrootcert={home}/ca.pem", 0),
        (f"{mirror.url}?sslmode=require", 0),
    ]:
        assert ("TLS has failed" in sync(url, exit_code)) == (exit_code == 4)
    mirror.check("t")


@releases()
def test_a_password_comes_from_the_usual_places_and_goes_nowhere(mirror):
    mirror.sql("CREATE TABLE t (id int PRIMARY KEY)")
    mirror.variables = {"HOME": str(mirror.directory)}
    assert ("PGPASSWORD" if mirror.server.is_postgres else "MYSQL_PWD") in mirror.sync(exit_code=2)
    with_password = mirror.url.replace("@", f":{PASSWORD}@")
    mirror.run("ingest", "lake.{table}", with_password, "--create", "--job=j", "--until-end", "-vv")
    mirror.run("ingest", with_password, "lake.t", exit_code=2)
    mirror.run("ingest", "lake.t", f"{with_password}?nonsense=1", exit_code=2)
    mirror.run("diff", "lake.t", with_password)
    (mirror.directory / ".pgpass").write_text(f"127.0.0.1:*:*:{USER}:{PASSWORD}\n")
    (mirror.directory / ".my.cnf").write_text(f'[client]\npassword = "{PASSWORD}"\n')
    mirror.sync()
    files = [own for own in (mirror.directory / "warehouse").rglob("*") if own.is_file()]
    assert files and not any(PASSWORD.encode() in own.read_bytes() for own in files)


@releases()
def test_rows_of_another_writer_are_replaced_only_on_request(mirror):
    mirror.sql("CREATE TABLE t (id int PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    (mirror.directory / "old.csv").write_text("id\n7\n")
    mirror.run("ingest", "lake.t", "old.csv", "--create", "--primary-key=id")
    assert "--overwrite" in mirror.sync(exit_code=2)
    assert "merge-engine" in mirror.sync("-omerge-engine=first-row", "--overwrite", exit_code=2)
    assert mirror.values("t") == [(7,)]
    mirror.sync("--overwrite")
    mirror.check("t")


@releases()
def test_new_tables_and_a_resync_come_while_the_others_run(mirror):
    mirror.sql("CREATE TABLE a (id int PRIMARY KEY)", "INSERT INTO a VALUES (1)")
    mirror.start()
    mirror.catch_up("a")
    mirror.sql("CREATE TABLE b (id int PRIMARY KEY)")
    mirror.fill("b", 30_000)
    mirror.sql("INSERT INTO a VALUES (2)")
    mirror.catch_up("a", "b")
    (mirror.directory / "stale.csv").write_text("id\n0\n")
    mirror.run("ingest", "lake.b", "stale.csv")
    mirror.run("job", "resync", "j", "--table=b")
    mirror.check("b")
    mirror.sql("DROP TABLE a", "INSERT INTO b VALUES (-1)")
    mirror.catch_up("b")
    mirror.wait_for(lambda: mirror.states() == {"a": "removed", "b": "running"}, "the drop")
    assert mirror.values("a") == [(1,), (2,)]


@releases()
def test_diff_tells_lag_from_difference(mirror):
    def counts(exit_code):
        lines = mirror.run("diff", "lake.t", mirror.url, "--json", exit_code=exit_code).splitlines()
        *keys, last = (json.loads(line) for line in lines if line.startswith("{"))
        return [own["key"]["id"] for own in keys], {
            name: count for name, count in last["counts"].items() if count
        }

    mirror.sql("CREATE TABLE t (id int PRIMARY KEY, v int)")
    mirror.fill("t", 5, "n, n")
    mirror.sync()
    assert counts(0) == ([], {"equal": 5})
    mirror.sql(
        "UPDATE t SET v = 0 WHERE id = 1",
        "DELETE FROM t WHERE id = 2",
        "INSERT INTO t VALUES (6, 6)",
    )
    assert counts(1) == ([], {"equal": 3, "lag": 3})
    mirror.start("--commit-interval=1h")
    mirror.wait_for(lambda: "started writing" in mirror.log(), "the job")
    assert counts(0) == ([], {"equal": 3, "lag": 3})
    (mirror.directory / "wrong.csv").write_text("id,v\n3,0\n")
    mirror.run("ingest", "lake.t", "wrong.csv")
    assert counts(1) == (["3"], {"equal": 2, "changed": 1, "lag": 3})


@releases()
def test_a_pipeline_of_flink_cdc_runs(mirror, java):
    is_postgres = mirror.server.is_postgres
    orders = "public.orders" if is_postgres else f"{mirror.database}.orders"
    own_keys = (
        f"slot.name: {mirror.database}\ndecoding.plugin.name: pgoutput"
        if is_postgres
        else "server-id: 5400-5404"
    )
    mirror.save_job(
        source=(
            f"{own_keys}\nserver-time-zone: UTC\n"
            "scan.incremental.snapshot.chunk.size: 8096\nmetadata.list: op_ts"
        ),
        rules=f"""
route:
  - {{source-table: {orders}, sink-table: lake.large}}
  - {{source-table: {orders}, sink-table: lake.log}}
transform:
  - source-table: {f"{mirror.database}." * is_postgres}{orders}
    sink-table: lake.large
    projection: id, amount, paid, DATE_FORMAT(placed, 'yyyy-MM-dd') AS dt
    filter: amount > 10
    partition-keys: dt
    table-options: changelog-producer=input
  - source-table: {orders}
    projection: id, __data_event_type__ AS op, op_ts > 0 AS is_timed
    converter-after-transform: APPEND_ONLY
""",
        pipeline="parallelism: 2",
    )
    moment = "timestamp" if is_postgres else "datetime"
    mirror.sql(
        "CREATE TABLE orders (id int PRIMARY KEY, amount "
        f"int, paid boolean, placed {moment}, card text)"
    )
    mirror.fill("orders", 3, "n, n * 10, true, CAST('2026-01-01' AS date), 'card-4711'")
    if is_postgres:
        mirror.sql(
            *remedies(mirror.run("run", "job.yaml", "--check", exit_code=2).split("error: ")[1])
        )
    assert "Partitioned by  dt" in mirror.run("run", "job.yaml", "--check")
    assert not (mirror.directory / "warehouse").exists()
    mirror.sync()
    mirror.sql(
        "UPDATE orders SET amount = 11 WHERE id = 1", "UPDATE orders SET amount = 0 WHERE id = 2"
    )
    mirror.sql(
        "UPDATE orders SET placed = '2026-01-02' WHERE id = 3",
        "ALTER TABLE orders ADD note text",
        "DELETE FROM orders WHERE id = 2",
    )
    mirror.sync()
    assert mirror.values("large") == [(1, 11, True, "2026-01-01"), (3, 30, True, "2026-01-02")]
    copied = [(key, "+I", False) for key in (1, 2, 3)]
    assert mirror.values("log") == sorted(
        [*copied, *((key, "+U", True) for key in (1, 2, 3)), (2, "-D", True)]
    )
    mirror.variables |= {"PGPASSWORD": PASSWORD, "MYSQL_PWD": PASSWORD}
    mirror.run("diff", "lake.large", mirror.url)

    mirror.sql("ALTER TABLE orders DROP COLUMN note")
    assert "would lose the rows that only it has" in mirror.sync(exit_code=4)
    mirror.run("job", "resync", "j", "--table=log")
    assert mirror.values("log") == [(1, "+I", False), (3, "+I", False)]


@releases("postgres-18", "mysql-8.4")
@pytest.mark.parametrize(
    ("behavior", "rows"),
    [
        ("evolve", [{"id": 2, "b": 2, "c": 2}]),
        (
            "lenient",
            [{"id": 1, "a": 1, "b": None, "c": None}, {"id": 2, "a": None, "b": 2, "c": 2}],
        ),
        ("ignore", [{"id": 1, "a": 1}, {"id": 2, "a": None}]),
        ("exception", [{"id": 1, "a": 1}]),
    ],
    ids=lambda own: own if isinstance(own, str) else "",
)
def test_schema_change_behaviors(mirror, behavior, rows):
    mirror.save_job(pipeline=f"schema.change.behavior: {behavior}")
    mirror.sql("CREATE TABLE t (id int PRIMARY KEY, a int)", "INSERT INTO t VALUES (1, 1)")
    mirror.sync()
    for statement in [
        "ALTER TABLE t RENAME COLUMN a TO b",
        "ALTER TABLE t ADD c int",
        "TRUNCATE t",
        "INSERT INTO t VALUES (2, 2, 2)",
    ]:
        mirror.sql(statement)
        mirror.sync(exit_code=4 * (behavior == "exception"))
    assert sorted(mirror.rows("t"), key=lambda row: row["id"]) == rows


@releases("postgres-18", "mysql-8.4")
@pytest.mark.parametrize("mode", ["snapshot", "latest-offset"])
def test_startup_modes(mirror, mode):
    mirror.save_job(source=f"scan.startup.mode: {mode}")
    mirror.sql("CREATE TABLE t (id int PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    if mode == "snapshot":
        mirror.run("run", "job.yaml")
        assert json.loads(mirror.run("job", "list", "--json")) == []
        assert not mirror.server.is_postgres or mirror.sql("SELECT 1 FROM pg_publication") == []
        return mirror.check("t")
    mirror.sync()
    mirror.sql("INSERT INTO t VALUES (2)")
    mirror.sync()
    assert mirror.values("t") == [(2,)]


@releases("mysql-8.4")
@pytest.mark.parametrize("mode", ["specific-offset", "timestamp"])
def test_a_start_in_the_past(mirror, mode):
    mirror.sql("CREATE TABLE t (id int PRIMARY KEY)", "INSERT INTO t VALUES (1)", "DO SLEEP(1.1)")
    [(name, offset, *_)], [(seconds,)] = (
        mirror.sql("SHOW BINARY LOG STATUS"),
        mirror.sql("SELECT UNIX_TIMESTAMP()"),
    )
    mirror.sql("INSERT INTO t VALUES (2)")
    keys = {
        "mode": mode,
        "specific-offset.file": name,
        "specific-offset.pos": offset,
        "timestamp-millis": seconds * 1000,
    }
    mirror.save_job(source="\n".join(f"scan.startup.{key}: {value}" for key, value in keys.items()))
    mirror.sync()
    assert mirror.values("t") == [(2,)]


@releases("postgres-18")
def test_the_manuals_commands_run(mirror):
    mirror.sql("CREATE TABLE orders (id int PRIMARY KEY)", "INSERT INTO orders VALUES (1)")
    pages = "".join(
        (HERE.parents[1] / own).read_text() for own in ("README.md", "docs/databases.md")
    )
    lines = "".join(re.findall(r"```sh postgres\n(.*?)```", pages, re.DOTALL)).splitlines()
    endless, *others = (
        shlex.split(own.replace("postgres://app@db:5432/shop", mirror.url))[1:] for own in lines
    )
    with open(mirror.directory / "log", "w") as log:
        mirror.job = mirror.process(endless, stderr=log)
    mirror.catch_up("orders")
    mirror.stop()
    assert len(others) == 3
    for words in others:
        mirror.run(*words)
