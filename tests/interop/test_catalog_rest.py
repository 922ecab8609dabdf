"""What is particular to a REST catalog: its logins, its statistics, and answers that get lost."""

import itertools
import json
import re
import threading
import time
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from catalog_servers import RestServer
from engines import as_flags
from java_catalog import JavaCatalog
from lakes import Lake
from relay import HANG_UP, LOSE_ANSWER, relay
from servers import PASSWORD, USER, wait_until

rest = pytest.mark.parametrize("kind", ["rest"])


@pytest.mark.parametrize("auth", ["dlf", "dlf-openapi"])
def test_javas_signers_accept_our_requests(alluvium, peers, tmp_path, auth):
    with RestServer(peers, tmp_path / "lake", auth) as server:
        lake = Lake(alluvium.binary, tmp_path, server.options, None)
        names = [f"{lake.database}.{own}" for own in ("a", "b b", "c+d", "e~*", "f")]
        for name in names:
            lake.write([{"k": 1}], "--create", table=name)
        assert all(name in lake.run("tables") for name in names)
        assert "status 401" in lake.run("tables", exit_code=4, **{"dlf.access-key-secret": "x"})

        key = {"AccessKeyId": USER, "AccessKeySecret": PASSWORD, "SecurityToken": "s"}
        (tmp_path / "key").write_text(json.dumps(key | {"Expiration": "2100-01-01T00:00:00Z"}))
        del lake.options["dlf.access-key-id"], lake.options["dlf.access-key-secret"]
        lake.options["dlf.token-path"] = "key"
        assert lake.read(names[1]) == [{"k": 1}]


def test_a_key_is_fetched_as_from_ecs_and_again_before_it_ends(alluvium, peers, tmp_path):
    class Keys(BaseHTTPRequestHandler):
        def do_GET(self):
            paths.append(self.path)
            # The first key is about to end.
            end = datetime.now(UTC) + timedelta(minutes=1 if len(paths) <= 2 else 600)
            key = {"AccessKeyId": USER, "AccessKeySecret": PASSWORD, "SecurityToken": "s"}
            key["Expiration"] = end.strftime("%Y-%m-%dT%H:%M:%SZ")
            self.send_response_only(200)
            self.end_headers()
            self.wfile.write(b"writer" if self.path == "/" else json.dumps(key).encode())

    paths = []
    with (
        RestServer(peers, tmp_path / "lake", "dlf") as server,
        HTTPServer(("127.0.0.1", 0), Keys) as keys,
    ):
        threading.Thread(target=keys.serve_forever, daemon=True).start()
        lake = Lake(alluvium.binary, tmp_path, server.options, None)
        del lake.options["dlf.access-key-id"], lake.options["dlf.access-key-secret"]
        lake.options["dlf.token-loader"] = "ecs"
        lake.options["dlf.token-ecs-metadata-url"] = f"http://127.0.0.1:{keys.server_port}/"
        lake.write([{"k": 1}], "--create")
        assert paths == ["/", "/writer"] * 2
        assert lake.read() == [{"k": 1}]
        keys.shutdown()


def test_overrides_outrank_the_client_and_that_the_defaults(alluvium, peers, tmp_path):
    defaults = {"header.a": "default", "header.b": "default", "table-default.write-only": "true"}
    with (
        RestServer(
            peers, tmp_path / "lake", defaults=defaults, overrides={"header.c": "override"}
        ) as server,
        relay(server.options["uri"]) as proxy,
    ):
        seen = []
        proxy.fault = lambda request: seen.append([request.headers[own] for own in "abc"])
        own = {"uri": proxy.url, "header.b": "client", "header.c": "client"}
        lake = Lake(alluvium.binary, tmp_path, server.options | own, None)
        lake.write([{"k": 1}], "--create")
        assert seen[-1] == ["default", "client", "override"]
        assert {"key": "write-only", "value": "true"} in lake.read(f"{lake.table}$options")


@rest
def test_the_server_has_the_statistics_of_each_partition(lake):
    columns = {"k": "INT", "day": "DATE"}
    lake.create_in_java(
        columns, primary_key=["k", "day"], partition_by=["day"], options={"bucket": "2"}
    )
    days = ["2026-01-01", "2026-01-02", "2026-01-03"]
    lake.java.write(lake.table, [{"k": 0, "day": days[0]}])
    for _ in range(2):
        lake.write([{"k": key, "day": day} for key in range(50) for day in days])
    lake.run("compact", lake.table, "--full")
    lake.sql(f"ALTER TABLE {lake.table} DROP PARTITION (`day` = '{days[2]}')")
    found = [
        (own["recordCount"], own["fileCount"], own["fileSizeInBytes"])
        for own in lake.java.partitions(lake.table)
    ]
    stored = [(50, 2, own["file_size_in_bytes"]) for own in lake.read(f"{lake.table}$partitions")]
    assert sorted(found) == sorted(stored) and len(found) == 2


@rest
@pytest.mark.parametrize("fault", [HANG_UP, LOSE_ANSWER, 429, 500, 503])
def test_a_lost_request_or_answer_neither_doubles_nor_loses_a_commit(lake, fault):
    lake.create_in_java({"k": "INT"})
    numbers = itertools.count()

    def fail_each_other_commit(request):
        if request.path.endswith("/commit") and (number := next(numbers)) % 2 == 0:
            if number == 4:
                lake.java.write(lake.table, [{"k": -1}])
            return fault

    with relay(lake.options["uri"]) as proxy:
        proxy.fault, proxy.fault_headers = fail_each_other_commit, [("Retry-After", "0")]
        lake.write([{"k": key} for key in range(6)], "--commit-rows=1", uri=proxy.url)
    lake.check([{"k": key} for key in range(-1, 6)])


@rest
def test_a_job_learns_the_outcome_that_an_outage_has_hidden(lake):
    lake.create_in_java({"k": "INT"})
    (lake.directory / "in.csv").write_text("k\n1\n2\n")
    words = ["ingest", lake.table, "in.csv", "--job=j", "--commit-rows=1"]
    with relay(lake.options["uri"]) as proxy:

        def go_down(request):
            if request.path.endswith("/commit"):
                proxy.fault = lambda _: 502
                return LOSE_ANSWER

        proxy.fault = go_down
        assert "may or may not be committed" in lake.run(*words, exit_code=1, uri=proxy.url)
    lake.run(*words)
    lake.check([{"k": 1}, {"k": 2}])


@rest
def test_a_job_goes_on_after_java_has_rolled_its_compaction_back(lake):
    # With dynamic buckets, a job's index depends on its own snapshots, as a position does.
    options = {"bucket": "-1", "full-compaction.delta-commits": "1"}
    lake.create_in_java({"k": "INT", "v": "INT"}, primary_key=["k"], options=options)
    job = lake.start(
        "ingest",
        lake.table,
        "-",
        "--format=csv",
        "--commit-rows=1",
        "--commit-interval=50ms",
    )

    def send(line, kinds):
        print(line, file=job.stdin, flush=True)
        snapshots = f"{lake.table}$snapshots"
        wait_until(
            lambda: [own["commit_kind"][0] for own in lake.read(snapshots)] == list(kinds),
            kinds,
            20,
        )

    send("k,v\n1,1", "AC")
    send("2,1", "ACAC")
    lake.java.rollback(lake.table, 3)
    lake.java.compact(lake.table)
    _, log = job.communicate("2,2\n3,2\n")
    assert job.returncode == 0, log
    lake.check([{"k": 1, "v": 1}, {"k": 2, "v": 2}, {"k": 3, "v": 2}])


@rest
@pytest.mark.parametrize("is_running", [True, False])
def test_a_consumer_reads_the_commit_that_has_replaced_a_compaction(lake, is_running):
    lake.create_in_java({"k": "INT"}, primary_key=["k"], options={"bucket": "1"})
    for key in (1, 2):
        lake.write([{"k": key}])
    lake.run("compact", lake.table, "--full")
    words = ["tail", lake.table, "--consumer=c", "--output=csv"]
    tail = lake.start(*words)
    assert [tail.stdout.readline()[-2] for _ in range(3)] == ["k", "1", "2"]
    if not is_running:
        tail.terminate()
        assert tail.wait(20) == 0
    lake.java.rollback(lake.table, 2)
    lake.java.write(lake.table, [{"k": 3}])
    if not is_running:
        lake.java.write(lake.table, [{"k": 4}])
        lake.java.expire(lake.table)
        tail = lake.start(*words)
        tail.stdout.readline()
    line = tail.stdout.readline()
    tail.kill()
    assert line.endswith("3\n"), tail.stderr.read()


@rest
def test_columns_are_moved_renamed_and_changed_within(lake):
    columns = {"k": "INT", "a": "INT", "b": "STRING", "r": "ARRAY<ROW<x INT>>"}
    lake.create_in_java(columns, primary_key=["k"], options={"bucket": "1", "sequence.field": "a"})
    lake.write([{"k": 1, "a": 2, "b": "s", "r": None}])
    table = lake.table
    lake.sql(
        f"""ALTER TABLE {table} ADD (c INT FIRST, d INT AFTER k); ALTER TABLE {table} RENAME a TO z;
        ALTER TABLE {table} MODIFY b STRING FIRST;
        ALTER TABLE {table} MODIFY r ARRAY<ROW<x BIGINT, y INT>>"""
    )
    schema = lake.java.schema(table)
    assert [own["name"] for own in schema["fields"]] == ["b", "c", "k", "d", "z", "r"]
    assert [own["type"] for own in schema["fields"][-1]["type"]["element"]["fields"]] == [
        "BIGINT",
        "INT",
    ]
    assert schema["options"]["sequence.field"] == "z"
    lake.check([{"b": "s", "c": None, "k": 1, "d": None, "z": 2, "r": None}])


@rest
def test_an_external_table_passes_the_server_by(lake):
    path = str(lake.directory / "elsewhere")
    lake.write([{"k": 0}], "--create", "--column=k=INT", table=path)
    lake.create_in_java({"k": "INT"}, options={"path": path})
    lake.java.write(lake.table, [{"k": 1}])
    lake.write([{"k": 2}])
    lake.write([{"k": 3}], table=path)
    lake.check([{"k": key} for key in range(4)])


def test_a_running_job_renews_its_data_token(alluvium, peers, tmp_path):
    with (
        RestServer(peers, tmp_path / "lake", overrides={"data-token.enabled": "true"}) as server,
        relay(server.options["uri"]) as proxy,
    ):
        requests = []
        proxy.fault = lambda request: requests.append(request.path)
        lake = Lake(alluvium.binary, tmp_path, server.options | {"uri": proxy.url}, None)
        lake.write([{"k": 0}], "--create")
        server.set_data_token(lake.table, {}, round(time.time() * 1000) + 3000)
        requests.clear()
        job = lake.start("ingest", lake.table, "-", "--format=csv", "--commit-interval=100ms")
        print("k\n1", file=job.stdin, flush=True)
        time.sleep(2)
        server.set_data_token(lake.table, {}, round(time.time() * 1000) + 10**8)
        job.communicate("2\n")
        assert job.returncode == 0
        assert sum(own.endswith("/token") for own in requests) == 2
        with JavaCatalog(peers, server.options) as java:
            assert len(java.read(lake.table)) == 3


def test_a_store_gets_the_key_of_each_data_token(alluvium, peers, tmp_path, s3):
    def give_token(endpoint, lifetime_millis, **changes):
        token = s3.options | {"s3.endpoint": endpoint} | changes
        server.set_data_token(lake.table, token, round(time.time() * 1000) + lifetime_millis)

    with (
        RestServer(peers, tmp_path / "lake", overrides={"data-token.enabled": "true"}) as server,
        relay(server.options["uri"]) as catalog,
        relay(s3.options["s3.endpoint"]) as first,
    ):
        lake = Lake(alluvium.binary, tmp_path, server.options | {"uri": catalog.url}, None)
        lake.sql(f"CREATE DATABASE {lake.database}; CREATE TABLE {lake.table} (k INT)")
        # Paimon's test server has only local files, so its answers are given another location.
        location = f"{s3.root}/{lake.database}"
        alluvium.succeed("sql", "-w", location, *as_flags(s3.options), "-eCREATE TABLE t (k INT)")
        path = f'"path":"{location}/default.db/t"'.encode()
        catalog.amend = lambda _, content: re.sub(rb'"path":"[^"]*"', path, content, count=1)

        give_token(first.url, 10**8, **{"s3.secret-key": "wrong"})
        assert "403" in lake.write([{"k": 0}], exit_code=4)
        give_token(first.url, 4000)
        puts = []
        first.fault = lambda request: puts.extend([request.path] * (request.command == "PUT"))
        job = lake.start("ingest", lake.table, "-", "--format=csv", "--commit-interval=100ms")
        print("k\n1", file=job.stdin, flush=True)
        wait_until(lambda: any("manifest-list" in own for own in puts), "a commit")
        give_token(s3.options["s3.endpoint"], 10**8)
        time.sleep(4)
        first.fault = lambda _: 403
        _, log = job.communicate("2\n")
        assert job.returncode == 0, log
        assert sorted(row["k"] for row in lake.read()) == [1, 2]
