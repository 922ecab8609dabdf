"""Avro from Confluent's Python serializer, through a real broker and a stand-in registry."""

import json
import uuid
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pytest
from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
    header_schema_id_serializer,
)
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from registry import Registry
from servers import PASSWORD, USER, save_properties
from topics import finish, sums


def record(name, fields):
    """A field is its type, or a dict that has the type under `of`."""
    own = [
        {"name": field, "type": kind["of"]} | {key: kind[key] for key in kind.keys() - {"of"}}
        if isinstance(kind, dict) and "of" in kind
        else {"name": field, "type": kind}
        for field, kind in fields.items()
    ]
    return {"type": "record", "name": name, "fields": own}


def logical(physical, name, /, **details):
    return {"type": physical, "logicalType": name, **details}


KEY = record("Key", {"id": "long"})
COUNT = record("Row", {"id": "long", "n": "int"})


class Topic:
    def __init__(self, kafka, producer, jobs, registry):
        self.name, self.producer, self.jobs = kafka.new_topic(1), producer, jobs
        self.url, self.registry = kafka.url(self.name), registry
        settings = {"url": registry.url}
        if registry.certificate:
            settings["ssl.ca.location"] = str(registry.certificate)
            settings["basic.auth.user.info"] = f"{USER}:{PASSWORD}"
        self.client = SchemaRegistryClient(settings)

    def send(self, schema, rows, references=(), in_headers=False):
        """A row that is a number is the tombstone of that key."""
        settings = {"subject.name.strategy.type": "TOPIC"}
        settings |= {"schema.id.serializer": header_schema_id_serializer} if in_headers else {}
        keys, values = (
            AvroSerializer(self.client, Schema(json.dumps(own), "AVRO", used), conf=settings)
            for own, used in [(KEY, []), (schema, list(references))]
        )
        for row in rows:
            key, value = (row, None) if isinstance(row, int) else (row["id"], row)
            headers = []
            key = keys({"id": key}, SerializationContext(self.name, MessageField.KEY, headers))
            value = values(value, SerializationContext(self.name, MessageField.VALUE, headers))
            self.producer.produce(self.name, value, key, headers=headers)
        assert self.producer.flush(60) == 0

    def ingest(self, *flags, exit_code=0):
        flags = flags or [f"--schema-registry={self.registry.url}"]
        command = ["ingest", "t", self.url, "--format=avro", "--create", "--until-end", *flags]
        return finish(self.jobs(*command), exit_code)


@pytest.fixture
def topic(kafka, producer, jobs):
    with Registry() as registry:
        yield Topic(kafka, producer, jobs, registry)


def test_every_type_arrives(topic):
    local, identifier = datetime(1969, 12, 31, 23, 59, 59, 123456), uuid.UUID(int=2**100)
    instant = local.replace(tzinfo=UTC)
    price = {"precision": 20, "scale": 3}
    fixed_price = logical("fixed", "decimal", name="Price", size=9, **price)
    suit = {"type": "enum", "name": "Suit", "symbols": ["a", "b"]}
    # The type, the value that is sent and, if it is another, the value that is read.
    columns = {
        "id": ("long", -(2**63)),
        "small": ("int", 2**31 - 1),
        "flag": ("boolean", True),
        "single": ("float", 0.5),
        "ratio": ("double", 0.1),
        "text": ("string", "né"),
        "blob": ("bytes", b"\x00\xff"),
        "pair": ({"type": "fixed", "name": "Pair", "size": 2}, b"ab"),
        "suit": (suit, "b"),
        "nothing": (["null", "int"], None),
        "price": (logical("bytes", "decimal", **price), Decimal("-12345678901234567.891")),
        "fixed_price": (fixed_price, Decimal("-0.001")),
        "day": (logical("int", "date"), date(1, 1, 1)),
        "clock": (logical("int", "time-millis"), time(23, 59, 59, 999000)),
        "instant": (logical("long", "timestamp-micros"), instant),
        "local": (logical("long", "local-timestamp-micros"), -876544, local),
        "identifier": (logical("string", "uuid"), identifier, str(identifier)),
        "list": ({"type": "array", "items": ["null", "long"]}, [1, None, 3]),
        "map": ({"type": "map", "values": "double"}, {"k": 1.5}, [("k", 1.5)]),
        "row": (record("Inner", {"a": "Suit", "b": "bytes"}), {"a": "a", "b": b"\x80"}),
        "choice": (["null", "long", "string"], "x", {"long": None, "string": "x"}),
    }
    schema = record("Row", {name: own[0] for name, own in columns.items()})
    topic.send(schema, [{name: own[1] for name, own in columns.items()}])
    topic.ingest()
    job = topic.jobs("read", "t", "--output=arrow")
    found = pa.ipc.open_stream(job.stdout.buffer).read_all().to_pylist()
    assert found == [{name: own[-1] for name, own in columns.items()}]


@pytest.mark.parametrize("in_headers", [False, True])
def test_keys_references_and_new_versions_are_followed(topic, read, in_headers):
    def refer(name, schema, references=()):
        topic.client.register_schema(name, Schema(json.dumps(schema), "AVRO", list(references)))
        return [SchemaReference(name, name, 1)]

    city = refer("geo.City", record("geo.City", {"name": "string"}))
    address = refer("geo/Address", record("geo.Address", {"city": "geo.City"}), city)
    home = {"city": {"name": "Oslo"}}
    first = record("Row", {"id": "long", "n": "int", "home": "geo.Address"})
    rows = [{"id": key, "n": key, "home": home} for key in range(3000)]
    topic.send(first, rows, address, in_headers)
    topic.ingest()

    count, channel = {"of": "long", "aliases": ["n"]}, {"of": "string", "default": "web"}
    second = record(
        "Row", {"id": "long", "count": count, "home": "geo.Address", "channel": channel}
    )
    row = {"id": 1, "count": 2**40, "home": home, "channel": "app"}
    topic.send(second, [row, 2], address, in_headers)
    # A producer that has not been upgraded goes on with the first version.
    topic.send(first, [{"id": 3, "n": 33, "home": home}], address, in_headers)
    topic.ingest()
    expected = {key: (key, "web") for key in range(3000) if key != 2}
    expected |= {1: (2**40, "app"), 3: (33, "web")}
    assert {row["id"]: (row["count"], row["channel"]) for row in read()} == expected


def test_tls_and_a_login_work_and_the_password_stays_unseen(kafka, producer, jobs, read, tmp_path):
    with Registry(tmp_path) as registry:
        topic = Topic(kafka, producer, jobs, registry)
        topic.send(COUNT, [{"id": 1, "n": 1}])
        settings = {"schema.registry.url": registry.url}

        def ingest(exit_code):
            file = save_properties(kafka.directory / "registry.properties", settings)
            log = topic.ingest(f"--kafka-config={file}", "-vv", exit_code=exit_code)
            assert PASSWORD not in log
            return log

        assert "schema.registry.ssl.ca.location" in ingest(4)
        settings["schema.registry.ssl.ca.location"] = registry.certificate
        assert "basic.auth.user.info" in ingest(4)
        settings["basic.auth.user.info"] = f"{USER}:{PASSWORD}"
        ingest(0)
    assert sums(read()) == {1: 1}


def test_a_registry_that_is_down_is_waited_for(topic, read):
    topic.send(COUNT, [{"id": 1, "n": 1}])
    topic.registry.failure_count = 1
    assert "trying again" in topic.ingest()
    assert sums(read()) == {1: 1}


def test_what_is_not_avro_is_named(topic, read, tmp_path):
    topic.send(COUNT, [{"id": 1, "n": 1}])
    for value in (b'{"id": 2}', b"\0\0\0\0\x63\2", b"\0\0\0\0\2\x04"):
        topic.producer.produce(topic.name, value)
    topic.send(COUNT, [{"id": 5, "n": 1}])
    assert "offset 1" in topic.ingest(exit_code=4)
    flags = [f"--schema-registry={topic.registry.url}", f"--dead-letter={tmp_path}/bad"]
    topic.ingest(*flags)
    letters = (tmp_path / "bad").read_text().splitlines()
    for letter, cause in zip(
        letters, ["not framed", "no such schema", "does not fit"], strict=True
    ):
        assert cause in letter
    assert sums(read()) == {1: 1, 5: 1}

    number = topic.registry.register("other", 'syntax = "proto3";', [], "PROTOBUF")["id"]
    topic.producer.produce(topic.name, b"\0" + number.to_bytes(4) + b"\0")
    topic.producer.flush()
    assert "PROTOBUF" in topic.ingest(*flags, exit_code=4)
