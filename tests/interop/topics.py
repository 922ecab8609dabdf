"""What the tests of Kafka share: events to produce, and jobs to wait for."""

import json
from collections import Counter

DEBEZIUM = ["--format=debezium-json", "--create", "-obucket=2"]
# Any message that is lost or applied twice changes a sum.
SUMMING = ["-omerge-engine=aggregation", "-ofields.n.aggregate-function=sum"]


def change(op, table="item", before=None, after=None):
    return {"op": op, "before": before, "after": after, "source": {"db": "shop", "table": table}}


def produce(producer, topic, key, value, **details):
    producer.produce(
        topic, None if value is None else json.dumps(value), json.dumps(key), **details
    )


def insert(producer, topic, ids, table="item", **details):
    for key in ids:
        value = change("c", table, after={"id": key, "n": 1})
        produce(producer, topic, {"id": key}, value, **details)
    assert producer.flush(60) == 0


def finish(job, exit_code=0):
    errors = job.communicate(timeout=120)[1]
    assert job.returncode == exit_code, errors
    return errors


def sums(rows):
    return Counter({row["id"]: row["n"] for row in rows})
