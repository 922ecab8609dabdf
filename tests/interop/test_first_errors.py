"""First mistakes with Kafka and a store. Each error names its cause, and its remedy works."""

import socket
import uuid

import pytest
from engines import as_flags
from servers import PASSWORD, USER, save_properties
from topics import DEBEZIUM, finish, insert


@pytest.fixture
def closed_address():
    """A port of the test's own, which is bound but takes no connection."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{bound.getsockname()[1]}"


def test_mistakes_with_kafka(kafka, producer, jobs, closed_address, tmp_path):
    topic = kafka.new_topic(1)
    insert(producer, topic, [1])
    login = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "PLAIN"}
    login |= {"sasl.username": USER, "sasl.password": PASSWORD}
    right = save_properties(tmp_path / "right", login)
    wrong = save_properties(tmp_path / "wrong", login | {"sasl.password": "another"})
    guarded = f"kafka://{kafka.sasl_address}/{topic}"
    cases = [
        ([f"kafka://{closed_address}/{topic}"], 1, ["refused", "check the address"]),
        ([guarded, f"--kafka-config={wrong}"], 4, ["Authentication failed", "check the login"]),
        ([guarded, "--kafka=ssl.truststore.type=JKS"], 2, ["ssl.truststore.type", "librdkafka"]),
    ]
    ingest = ["ingest", "t", *DEBEZIUM, "--until-end"]
    started = [jobs(*ingest, *arguments) for arguments, _, _ in cases]
    for job, (_, exit_code, parts) in zip(started, cases, strict=True):
        error = finish(job, exit_code).splitlines()[-1]
        assert all(part in error for part in ["default.t", *parts]), error
    assert "1 row" in finish(jobs(*ingest, guarded, f"--kafka-config={right}"))


def test_mistakes_with_a_store(s3, jobs, closed_address, tmp_path, monkeypatch):
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY", raising=False)
    (tmp_path / "a.csv").write_text("k\n1\n")
    table = f"{s3.root}/{uuid.uuid4()}"

    def ingest(options, exit_code):
        flags = as_flags(options | {"alluvium.storage.retry-timeout": "100ms"})
        return finish(jobs("ingest", table, tmp_path / "a.csv", "--create", *flags), exit_code)

    half = {key: value for key, value in s3.options.items() if key != "s3.secret-key"}
    assert "'s3.access-key' and 's3.secret-key'" in ingest(half, 2)
    error = ingest(s3.options | {"s3.secret-key": "another"}, 4)
    assert table in error and "check the store's credentials" in error
    error = ingest(s3.options | {"s3.endpoint": f"http://{closed_address}"}, 1)
    assert table in error and "check the store's endpoint" in error
    assert "1 row" in ingest(s3.options, 0)
