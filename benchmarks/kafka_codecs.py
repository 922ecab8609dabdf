"""Peak memory on compressed topics, whose events with schemas shrink a hundredfold."""

import json
import tempfile
from pathlib import Path

import servers
from bench import Bench, print_header, print_row
from confluent_kafka import Producer
from engines import measure

CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]
MESSAGE_COUNT = 100_000
BUDGET = "--memory=128mb"
TEXT_COLUMNS = [f"attribute_{number}" for number in range(12)]


def report(bench: Bench) -> None:
    print_header(["Codec", "Seconds", f"Peak MiB with `{BUDGET}`"])
    with tempfile.TemporaryDirectory(dir=bench.scratch) as directory:
        broker = servers.Kafka(bench.java.peers, Path(directory))
        broker.start()
        try:
            for codec in CODECS:
                topic = broker.new_topic(6)
                fill(Producer(broker.client(compression_type=codec, linger_ms=100)), topic)
                command = [str(bench.alluvium.binary), "ingest", str(bench.new_table())]
                command += [broker.url(topic), "--format=debezium-json", "--create", "--until-end"]
                usage, output = measure([*command, "--json", BUDGET])
                if (row_count := json.loads(output)["rows"]) != MESSAGE_COUNT:
                    raise SystemExit(f"{row_count} rows came from the {codec} topic")
                print_row(codec, f"{usage.seconds:.1f}", f"{usage.peak_mib:.0f}")
        finally:
            broker.process.kill()


def fill(producer: Producer, topic: str) -> None:
    fields = [{"field": "id", "type": "int64", "optional": False}]
    fields += [{"field": name, "type": "string", "optional": True} for name in TEXT_COLUMNS]
    rows = [{"field": name, "type": "struct", "fields": fields} for name in ("before", "after")]
    schema = json.dumps({"type": "struct", "fields": rows})
    for key in range(MESSAGE_COUNT):
        row = {"id": key, **dict.fromkeys(TEXT_COLUMNS, f"value {key % 100}")}
        payload = json.dumps({"op": "c", "after": row})
        producer.produce(topic, f'{{"schema":{schema},"payload":{payload}}}', f'{{"id":{key}}}')
        # The queue is kept short, because a child's peak memory starts at its parent's.
        if key % 5_000 == 0:
            producer.flush()
    producer.flush()
