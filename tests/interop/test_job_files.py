"""`run` from real Kafka to MinIO: kills, a table that stops alone, and Prometheus's alerts."""

import contextlib
import json
import signal
import subprocess
import time
import urllib.error
import uuid
from collections import Counter, defaultdict
from types import SimpleNamespace

import pytest
import servers
from engines import as_flags
from servers import wait_until
from topics import change, finish, produce, sums

RULES = servers.HERE.parents[1] / "deploy/alerts.yaml"
SUMMING = {"merge-engine": "aggregation", "fields.n.aggregate-function": "sum"}


class Job:
    """A job whose tables sum their rows, so that an event lost or applied twice shows."""

    def __init__(self, alluvium, kafka, producer, store, directory):
        self.alluvium, self.kafka, self.producer, self.store = alluvium, kafka, producer, store
        self.prefix = f"shop-{uuid.uuid4()}"
        self.warehouse = f"{store.root}/{uuid.uuid4()}"
        self.address = f"127.0.0.1:{servers.free_port()}"
        self.file, self.log = directory / "job.yaml", directory / "log"
        self.expected = defaultdict(Counter)
        self.process = None
        self.save()

    def save(self, transforms=(), options=SUMMING, **source):
        sink = {"type": "paimon", "catalog.properties.warehouse": self.warehouse}
        sink |= {f"catalog.properties.{key}": value for key, value in self.store.options.items()}
        sink |= {f"table.properties.{key}": value for key, value in options.items()}
        source |= {"type": "kafka", "format": "debezium-json", "topic": f"{self.prefix}.*"}
        source["properties.bootstrap.servers"] = self.kafka.address
        pipeline = {"name": "shop", "commit-interval": "500ms", "metrics-address": self.address}
        parts = {"source": source, "sink": sink, "transform": transforms, "pipeline": pipeline}
        self.file.write_text(json.dumps(parts))

    def add_topics(self, tables):
        for table in tables:
            self.kafka.new_topic(2, f"{self.prefix}.{table}")

    def send(self, table, ids, **more):
        for key in ids:
            event = change("c", table, after={"id": key, "n": 1, **more})
            event["source"]["ts_ms"] = time.time_ns() // 1_000_000
            produce(self.producer, f"{self.prefix}.{table}", {"id": key}, event)
            self.expected[table][key] += 1
        assert self.producer.flush(60) == 0

    def start(self):
        with open(self.log, "ab") as log:
            command = [self.alluvium.binary, "run", self.file, "--log-format=json"]
            self.process = subprocess.Popen(command, stderr=log)

    def run_to_end(self):
        command = [self.alluvium.binary, "run", self.file, "--until-end"]
        return subprocess.Popen(command, stderr=subprocess.PIPE, encoding="utf-8")

    def kill(self):
        assert self.process.poll() is None, self.log.read_text()
        self.process.kill()
        self.process.wait()

    def words(self, *arguments):
        return [*arguments, f"--warehouse={self.warehouse}", *as_flags(self.store.options)]

    def command(self, *arguments):
        return self.alluvium.succeed(*self.words(*arguments))

    def show(self):
        result = self.alluvium.run(*self.words("job", "show", "shop", "--json"))
        job = json.loads(result.stdout or '{"tables": []}')
        return job | {"tables": {own["table"].removeprefix("shop."): own for own in job["tables"]}}

    def state(self, table):
        assert self.process.poll() is None, self.log.read_text()
        return self.show()["tables"].get(table, {}).get("state")

    def is_current(self, table):
        assert self.process.poll() is None, self.log.read_text()
        lines = self.alluvium.run(*self.words("read", f"shop.{table}", "--output=jsonl")).stdout
        return sums(map(json.loads, lines.splitlines())) == self.expected[table]

    def check(self, java):
        for name, expected in self.expected.items():
            path = f"{self.warehouse}/shop.db/{name}"
            rows = java.read(SimpleNamespace(path=path, storage=self.store.options))
            assert (len(rows), sums(rows)) == (len(expected), expected), name

    def metrics(self):
        return servers.metrics(f"http://{self.address}/metrics")

    def status(self, path):
        try:
            return servers.DIRECT.open(f"http://{self.address}/{path}", timeout=5).status
        except urllib.error.HTTPError as error:
            return error.code


@pytest.fixture
def job(alluvium, kafka, producer, s3, tmp_path):
    own = Job(alluvium, kafka, producer, s3, tmp_path)
    yield own
    if own.process:
        own.process.kill()
        own.process.wait()


def test_thirty_tables_under_kills_while_one_is_broken_repaired_and_resynced(job, java, jobs, rng):
    tables = [f"t{number:02}" for number in range(30)]
    broken, witness = tables[7], tables[8]
    job.add_topics(tables)

    def send_to_all():
        for table in tables:
            job.send(table, rng.choices(range(500), k=40), v=1)

    def kill_often(count):
        for _ in range(count):
            send_to_all()
            time.sleep(rng.uniform(0.2, 3))
            job.kill()
            job.start()

    def check_that_others_commit():
        send_to_all()
        wait_until(lambda: job.is_current(witness), "another table's commit")

    pinned = {"source-table": f"shop.{broken}", "column": "v=INT"}
    job.save([pinned])
    job.start()
    kill_often(3)
    job.send(broken, [1], v=2**40)
    wait_until(lambda: job.state(broken) == "stopped", "the stop")
    kill_often(2)
    check_that_others_commit()
    shown = job.show()
    assert shown["is_running"] and '"v"' in shown["tables"][broken]["reason"]
    assert len(shown["position"]["topics"]) == 30
    assert Counter(own["state"] for own in shown["tables"].values()) == {
        "running": 29,
        "stopped": 1,
    }
    job.kill()
    assert broken in finish(job.run_to_end(), exit_code=4)

    job.command("alter", f"shop.{broken}", "--retype-column=v=BIGINT")
    job.save()
    job.start()
    kill_often(2)
    wait_until(lambda: job.state(broken) == "running", "the repair")
    wait_until(lambda: job.is_current(broken), "the repaired table's rows")

    # A wider key stops it again, and a row that the source never had must go.
    job.send(broken, [2**70], v=1)
    wait_until(lambda: job.state(broken) == "stopped", "the second stop")
    stale = job.words("ingest", f"shop.{broken}", "-", "--format=csv")
    job.alluvium.succeed(*stale, stdin="id,n,v\n999,1,1\n")
    resync = jobs(*job.words("job", "resync", "shop", f"--table={broken}"))
    check_that_others_commit()
    finish(resync)
    kill_often(2)
    job.kill()
    finish(job.run_to_end())
    job.expected[broken] = Counter({str(key): n for key, n in job.expected[broken].items()})
    job.check(java)
    job.command("verify", "shop.*")


def test_a_table_whose_history_retention_has_deleted_says_so(job, java, kafka):
    job.add_topics(["a", "b"])
    job.send("a", range(10))
    job.send("b", range(10))
    job.save(tables="shop.a")
    finish(job.run_to_end())
    kafka.delete_messages(f"{job.prefix}.b")
    job.expected["b"].clear()
    job.send("b", range(10, 20))
    job.save()
    assert "shop.b has stopped" in finish(job.run_to_end(), exit_code=4)
    refusal = job.alluvium.run(*job.words("job", "resync", "shop", "--table=b"))
    assert refusal.returncode == 4 and "--start earliest" in refusal.stderr, refusal.stderr
    job.command("job", "resync", "shop", "--table=b", "--start=earliest")
    job.send("b", [10])
    finish(job.run_to_end())
    job.check(java)


def test_a_new_topic_that_lacks_its_start_marks_its_table(job, kafka):
    job.add_topics(["a"])
    job.send("a", [1])
    finish(job.run_to_end())
    job.add_topics(["b"])
    job.send("b", range(10))
    kafka.delete_messages(f"{job.prefix}.b")
    finish(job.run_to_end())
    job.send("b", [10])
    finish(job.run_to_end())

    def need(table):
        return job.show()["tables"][table]["needs_new_copy"]

    assert need("a") is None and "retention" in need("b")
    job.command("job", "resync", "shop", "--table=b", "--start=earliest")
    job.send("b", [11])
    finish(job.run_to_end())
    assert need("b") is None


def test_a_filter_of_times_lets_a_tombstone_pass(job, producer):
    job.add_topics(["a"])
    job.send("a", [1, 2])
    produce(producer, f"{job.prefix}.a", {"id": 1}, None)
    assert producer.flush(60) == 0
    transform = {"source-table": "shop.a", "filter": "op_ts > 0"}
    job.save([transform], options={}, **{"metadata.list": "op_ts"})
    finish(job.run_to_end())
    assert job.command("read", "shop.a").split() == ["id,n", "2,1"]


def test_a_projection_without_the_sources_key_needs_old_rows(job, producer):
    job.add_topics(["a"])
    for op, email in (("c", "old"), ("u", "new")):
        event = change(op, "a", after={"id": 1, "email": email, "n": 1})
        produce(producer, f"{job.prefix}.a", {"id": 1}, event)
    assert producer.flush(60) == 0
    job.save([{"source-table": "shop.a", "projection": "email, n", "primary-keys": "email"}])
    assert 'does not tell the row\'s old "email"' in finish(job.run_to_end(), exit_code=4)


@contextlib.contextmanager
def frozen(process):
    process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


def test_alerts_fire_for_a_frozen_broker_a_frozen_store_and_a_stopped_table(
    job, java, kafka, peers, s3, tmp_path
):
    promtool = f"{peers}/prometheus/usr/bin/promtool"
    subprocess.run([promtool, "check", "rules", RULES], check=True)
    job.add_topics(["a", "b"])
    job.send("a", [1])
    job.send("b", [1])
    job.start()
    wait_until(lambda: job.is_current("a") and job.is_current("b"), "the first rows")
    lag = f'topic_lag_messages{{topic="{job.prefix}.a"}}'
    wait_until(lambda: job.metrics().get(lag) == 0, "the lag")
    wait_until(lambda: job.metrics().get('sorted_runs{table="shop.a"}') == 1, "the sorted runs")
    found = job.metrics()
    assert found['table_rows_committed_total{table="shop.a"}'] == 1
    assert 0 < found['table_event_age_seconds{table="shop.a"}'] < 300
    assert 0 < time.time() - found['table_last_commit_timestamp_seconds{table="shop.a"}'] < 300
    text = servers.DIRECT.open(f"http://{job.address}/metrics").read()
    subprocess.run([promtool, "check", "metrics"], input=text, check=True)

    with servers.prometheus(peers, tmp_path, job.address, RULES) as firing:
        assert (firing(), job.status("readyz")) == ([], 200)
        with frozen(kafka.process):
            wait_until(lambda: firing() == ["AlluviumSourceSilent"], "the broker's alert")
            found = job.metrics()
            assert lag not in found and found["source_errors_total"] > 0
            assert (job.status("healthz"), job.status("readyz")) == (200, 503)
        wait_until(lambda: not firing(), "the end of the broker's alert")

        with frozen(s3.process):
            job.send("a", range(5))
            wait_until(lambda: firing() == ["AlluviumStoreSilent"], "the store's alert")
            assert job.metrics()[lag] == 5
            assert (job.status("healthz"), job.status("readyz")) == (200, 503)
        wait_until(lambda: not firing(), "the end of the store's alert")

        job.send("b", ["no number"])
        wait_until(lambda: firing() == ["AlluviumTableStopped"], "the table's alert")
        assert job.metrics()['table_state{table="shop.b",state="stopped"}'] == 1
        wait_until(lambda: job.is_current("a"), "the other table")
    del job.expected["b"]["no number"]
    job.check(java)
    lines = [json.loads(line) for line in job.log.read_text().splitlines()]
    assert {own["table"] for own in lines if own["level"] == "ERROR"} == {"shop.b"}


@pytest.mark.parametrize("words", [["tail", "t"], ["compact", "*", "--watch"]])
def test_tail_and_compact_serve_metrics(alluvium, jobs, tmp_path, words):
    (tmp_path / "rows.csv").write_text("id\n1\n2\n")
    finish(jobs("ingest", "t", tmp_path / "rows.csv", "--create", "--primary-key=id"))
    url = jobs(*words, "--metrics-address=127.0.0.1:0").stderr.readline().split()[-1]
    runs = 'sorted_runs{table="default.t"}'
    wait_until(lambda: servers.metrics(url).get(runs) == 1, "the sorted runs")
    assert servers.metrics(url)['table_state{table="default.t",state="running"}'] == 1
    for path in ("healthz", "readyz"):
        assert servers.DIRECT.open(url.replace("metrics", path)).read() == b"ok\n"
