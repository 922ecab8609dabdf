"""The manual's commands that need a server or Java. The binary's own tests run the others."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from servers import REGION, wait_until

ROOT = Path(__file__).parents[2]


def blocks(label):
    pages = "".join(path.read_text() for path in sorted((ROOT / "docs").rglob("*.md")))
    found = re.findall(rf"```{label}\n(.*?)```", pages, re.DOTALL)
    assert found
    return list(dict.fromkeys(found))


@pytest.fixture(scope="module")
def topics(kafka):
    source, producer = kafka.new_topic(1, "shop.public.customers"), Producer(kafka.client())
    for path in sorted((ROOT / "samples" / "changes").iterdir()):
        for line in path.read_text().splitlines():
            event = json.loads(line)
            producer.produce(
                source, line, json.dumps({"id": (event["after"] or event["before"])["id"]})
            )
    assert producer.flush(60) == 0
    kafka.new_topic(1, "order-changes")


@pytest.mark.parametrize("command", blocks("sh kafka"))
def test_kafka(command, shell, kafka, topics, alluvium):
    shell("alluvium ingest orders samples/orders.csv --create --primary-key order_id")
    table = "lake.customers" if "{table}" in command else "customers"

    def is_done():
        assert job.poll() is None
        if command.startswith("alluvium ingest"):
            printed = alluvium.run("read", table, "--columns=id").stdout
            return sorted(printed.split()) == ["1", "201", "3", "id"]
        consumer = Consumer(kafka.client(group_id="manual"))
        offsets = consumer.get_watermark_offsets(TopicPartition("order-changes", 0), timeout=30)
        consumer.close()
        return offsets == (0, 500)

    script = "exec " + command.replace("localhost:9092", kafka.address)
    with subprocess.Popen(["sh", "-c", script]) as job:
        try:
            wait_until(is_done, "the job")
        finally:
            job.terminate()
    assert job.returncode == 0


@pytest.mark.parametrize("script", blocks("sh s3"))
def test_s3(script, shell, s3, monkeypatch):
    endpoint = s3.options["s3.endpoint"]
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", s3.options["s3.access-key"])
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", s3.options["s3.secret-key"])
    monkeypatch.setenv("AWS_REGION", REGION)
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    printed = shell(script.replace("http://localhost:9000", endpoint))
    assert sorted(printed.splitlines()) == sorted(
        Path("samples/customers.csv").read_text().splitlines()
    )


@pytest.mark.parametrize("script", blocks("sh java"))
def test_java(script, shell, peers, tmp_path):
    (scenario,) = (block for block in blocks("json") if block.startswith('{"op": "create"'))
    Path("scenario.jsonl").write_text(scenario.replace("/tmp/t", f"{tmp_path}/t"))
    assert '"v":"a"' in shell(script.replace("target/peers", peers)).replace(" ", "")


@pytest.mark.parametrize("script", blocks("sh hive"))
@pytest.mark.parametrize("kind", ["hive-3.1"])
def test_hive(script, shell, lake):
    script = script.replace("thrift://localhost:9083", lake.options["uri"])
    shell(script.replace("shop.", f"{lake.database}."))
    assert len(lake.java.read(f"{lake.database}.customers")) == 200
