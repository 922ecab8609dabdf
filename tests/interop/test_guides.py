"""The guides that need Python or servers, from start to finish, with the output that they show."""

import contextlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import urllib.request

import pytest
import spark_cluster
from confluent_kafka import Consumer, TopicPartition
from databases import Connect, Postgres
from flink_session import flink_session
from servers import HERE, free_port, wait_until

ROOT = HERE.parents[1]


def steps(guide, label, replacements=()):
    """Each block with this label, and the lines that the guide shows after it."""
    page = (ROOT / "docs" / "guides" / f"{guide}.md").read_text()
    for old, new in dict(replacements).items():
        assert old in page
        page = page.replace(old, str(new))
    blocks = re.findall(r"```([^\n]*)\n(.*?)```", page, re.DOTALL)
    return [
        (text, shown.splitlines() if next_label == "text" else [])
        for (own, text), (next_label, shown) in zip(blocks, [*blocks[1:], ("", "")], strict=True)
        if own == label
    ]


def assert_shows(printed, shown):
    for line in shown:
        assert re.search(".*".join(map(re.escape, line.split("…"))), printed), (line, printed)


def follow(shell, step):
    script, shown = step
    assert_shows(shell(f"exec 2>&1\n{script}"), shown)


def wait_for_messages(kafka, topic, count):
    def has_them():
        known = consumer.list_topics(timeout=30).topics.get(topic)
        partitions = [TopicPartition(topic, index) for index in (known.partitions if known else [])]
        return sum(consumer.get_watermark_offsets(own, 30)[1] for own in partitions) >= count

    with contextlib.closing(Consumer(kafka.client(group_id="guide"))) as consumer:
        wait_until(has_them, f"{count} messages in {topic}")


def test_query_from_python(shell, capsys):
    follow(shell, steps("query", "sh")[0])
    names, examples = {}, steps("query", "python")
    assert len(examples) == 4
    for code, shown in examples:
        exec(code, names)
        assert capsys.readouterr().out.splitlines() == shown


def test_connect_the_readers_of_iceberg(shell, tmp_path):
    follow(shell, steps("connect-an-engine", "sh")[0])
    examples = steps("connect-an-engine", "python", {"/data/": f"{tmp_path}/"})
    assert len(examples) == 2
    for code, shown in examples:
        assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == shown


@pytest.mark.heavy
def test_connect_flink(shell, peers, tmp_path):
    follow(shell, steps("connect-an-engine", "sh")[0])
    [(script, _)] = steps("connect-an-engine", "sql flink", {"/data/": f"{tmp_path}/"})
    with flink_session(peers, tmp_path, "batch") as flink:
        assert flink(script) == [[200]]


@pytest.mark.heavy
def test_query_from_spark(shell, peers):
    follow(shell, steps("query", "sh")[0])
    [(code, shown)] = steps("query", "python spark")
    package = re.search(r'"spark.jars.packages", "(.*?)"', code)
    jar = spark_cluster.connector_jar(peers, package[1])
    code = code.replace(package[0], f'"spark.jars", "{jar}"')
    settings = [f"--conf {key}={value}" for key, value in spark_cluster.SETTINGS.items()]
    arguments = {"PYSPARK_SUBMIT_ARGS": " ".join([*settings, "pyspark-shell"])}
    environment = os.environ | spark_cluster.ENVIRONMENT | arguments
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert printed.splitlines() == shown


@pytest.mark.heavy
def test_mirror_a_database(shell, peers, kafka, tmp_path, monkeypatch):
    with contextlib.ExitStack() as stack:
        database = Postgres(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.callback(database.stop)
        database.run("CREATE USER debezium REPLICATION; CREATE DATABASE crm OWNER debezium;")
        monkeypatch.setenv("PATH", str(database.home), prepend=os.pathsep)
        for name, value in {"HOST": "127.0.0.1", "PORT": database.port, "USER": "debezium"}.items():
            monkeypatch.setenv(f"PG{name}", str(value))
        connect = Connect(peers, kafka, tmp_path, 60)
        connect.start()
        stack.callback(connect.kill)

        def is_up():
            connect.check()
            with contextlib.suppress(OSError):
                return urllib.request.urlopen(f"http://{connect.address}/connectors", timeout=5)

        wait_until(is_up, "Kafka Connect")
        addresses = {"localhost:9092": kafka.address, "localhost:8083": connect.address}
        login = {"5432": database.port, '"localhost"': '"127.0.0.1"'}
        prepare, capture, copy, change, again = steps(
            "mirror-a-database", "sh debezium", login | addresses
        )
        follow(shell, prepare)
        follow(shell, capture)
        wait_for_messages(kafka, "crm.public.contacts", 2)
        follow(shell, copy)
        follow(shell, change)
        wait_for_messages(kafka, "crm.public.contacts", 5)
        follow(shell, again)
        assert shell("alluvium read lake.contacts").splitlines() == again[1]


@pytest.mark.heavy
def test_take_over_from_flink_and_hand_back(shell, peers, kafka, producer, alluvium, tmp_path):
    """Each engine gets new keys. One that applied a message again would add a second record."""
    topic = kafka.new_topic(2, "billing.public.accounts")
    places = {"localhost:9092": kafka.address, "/data/": f"{tmp_path}/"}
    [(job, _), (stop, _)] = steps("take-over-from-flink", "sql flink", places)
    check, take_over = steps("take-over-from-flink", "sh flink", places)
    job = "SET 'table.dml-sync' = 'false';\n" + job.replace("'10s'", "'1s'")

    def send(ids):
        for key in ids:
            event = {"before": None, "after": {"id": key, "owner": f"o{key}"}, "op": "c"}
            producer.produce(topic, json.dumps(event), json.dumps({"id": key}))
        assert producer.flush(60) == 0

    def has_rows(count):
        printed = alluvium.run("read", "accounts").stdout.splitlines()
        return sorted(printed[1:]) == sorted(f"{key},o{key}" for key in range(count))

    def has_no_lag():
        with contextlib.closing(Consumer(kafka.client(group_id="accounts-sync"))) as consumer:
            offsets = consumer.committed([TopicPartition(topic, index) for index in (0, 1)], 30)
        return sum(own.offset for own in offsets) == 10

    send(range(10))
    with flink_session(peers, tmp_path, "streaming") as flink:
        flink(job)
        wait_until(lambda: has_rows(10), "Flink's rows", 120)
        follow(shell, check)
        wait_until(has_no_lag, "Flink's offsets")
        flink(stop)
    send(range(10, 20))
    follow(shell, take_over)
    assert has_rows(20)
    send(range(20, 30))
    with flink_session(peers, tmp_path, "streaming") as flink:
        flink(job)
        wait_until(lambda: has_rows(30), "Flink's later rows", 120)
        flink(stop)
    written = (
        "SELECT sum(delta_record_count) FROM `accounts$snapshots` WHERE commit_kind = 'APPEND'"
    )
    assert shell(f"alluvium sql -e {shlex.quote(written)}").split()[-1] == "30"


def deployed_arguments(name):
    text = (ROOT / "deploy" / name).read_text()
    if name.endswith(".service"):
        return re.search(r"ExecStart=(.*)", text.replace("\\\n", ""))[1].split()[1:]
    return re.findall(r"- (.*)", text.split("args:")[1].split("envFrom:")[0])


@pytest.mark.parametrize("name", ["alluvium.service", "kubernetes.yaml"])
def test_a_deployed_command_mirrors_a_topic_until_sigterm(
    name, alluvium, kafka, producer, tmp_path
):
    prefix, port = f"deployed{free_port()}", free_port()
    topic = kafka.new_topic(1, f"{prefix}.public.items")
    event = {"after": {"id": 7}, "op": "c", "source": {"table": "items"}}
    producer.produce(topic, json.dumps(event), json.dumps({"id": 7}))
    assert producer.flush(60) == 0
    command = shlex.join(deployed_arguments(name))
    for pattern, own in {
        r"\w+:9092/shop": f"{kafka.address}/{prefix}",
        r"/var/lib/alluvium|s3://lake|/var/cache/alluvium|/spill": str(tmp_path),
        r"[\d.]+:9464": f"127.0.0.1:{port}",
    }.items():
        command, count = re.subn(pattern, own, command)
        assert count > 0

    def has_read():
        assert job.poll() is None
        with contextlib.suppress(OSError):
            metrics = urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics", timeout=5).read()
            return b"alluvium_rows_read_total 1" in metrics

    with subprocess.Popen([alluvium.binary, *shlex.split(command)]) as job:
        try:
            wait_until(has_read, "the job")
        finally:
            job.terminate()
    assert job.returncode == 0
    assert alluvium.succeed("read", tmp_path / "warehouse/lake.db/items").split() == ["id", "7"]
