"""Have Java Paimon write tests/fixtures anew, each table with the rows that its release reads.

"$(tests/interop/install)/python/bin/python" tests/interop/make_fixtures.py
"""

import json
import random
import shutil
import sys
from pathlib import Path

from column_types import BIGINT, FLAT, INT, NESTED, STRING, Array, Row
from engines import Java, Table

FIXTURES = Path(__file__).resolve().parent.parent / "fixtures"


def all_types(java, path, rng):
    nested = {name: t for name, t in NESTED.items() if "row" not in name or "map" in name}
    columns = {"id": BIGINT, "day": FLAT["date"], **FLAT, **nested}
    table = Table(path, columns, ["id", "day"], ["day"], {"bucket": "1"})
    draws = {"id": lambda: rng.randrange(9), "day": lambda: rng.choice(FLAT["date"].values[1:3])}
    java.create(table)
    java.write(table, [table.random_rows(rng, 20, **draws)])
    java.compact(table, full=True)
    java.write(table, [table.random_rows(rng, 10, **draws)])
    return table


def sequence_field(java, path, rng):
    options = {"bucket": "2", "sequence.field": "version", "write-only": "true"}
    table = Table(path, {"name": STRING, "version": INT, "value": BIGINT}, ["name"], [], options)
    java.create(table)
    java.write(table, [table.random_rows(rng, 12) for _ in range(3)])
    return table


def evolved(java, path, rng):
    columns = {"id": INT, "a": INT, "b": STRING, "r": Row(x=INT, y=STRING)}
    table = Table(path, columns, ["id"], options={"bucket": "1"})
    java.create(table)
    java.write(table, [table.random_rows(rng, 9, op=lambda: "+I")])
    changes = [
        {"change": "drop", "name": "b"},
        {"change": "rename", "name": "a", "to": "b"},
        {"change": "retype", "name": "b", "type": "BIGINT"},
        {"change": "drop", "name": "r.x"},
        {"change": "add", "name": "a", "type": "STRING"},
    ]
    java.step("alter", table, changes=changes)
    java.write(table, [[{"id": 5, "b": 2**40, "r": {"y": "new"}, "a": "added", "op": "+I"}]])
    return table


def of_old_release(name, key, options):
    def make(java, path, rng):
        columns = {"id": BIGINT, "text": STRING, "amount": FLAT["decimal18"], "tags": Array(STRING)}
        table = Table(path, {**columns, "day": FLAT["date"]}, key, options=options)
        java.create(table)
        java.write(table, [table.random_rows(rng, 12, id=lambda: rng.randrange(9))] * 2)
        return table

    make.__name__ = name
    return make


KEYLESS = {"bucket": "-1", "rowkind.field": None}
BY_RELEASE = {
    None: [all_types, sequence_field, evolved],
    "0.8.2": [
        of_old_release("v0_8_dynamic_orc", ["id"], {"bucket": "-1"}),
        of_old_release("v0_8_append_avro", [], {**KEYLESS, "file.format": "avro"}),
    ],
    "0.9.0": [of_old_release("v0_9_fixed_parquet", ["id"], {"bucket": "1"})],
    "1.0.1": [of_old_release("v1_0_dynamic_avro", ["id"], {"bucket": "-1", "file.format": "avro"})],
    "1.3.1": [
        of_old_release(
            "v1_3_queue_orc",
            [],
            {**KEYLESS, "bucket": "1", "bucket-key": "id", "file.format": "orc"},
        )
    ],
}


def main():
    shutil.rmtree(FIXTURES, ignore_errors=True)
    for release, makers in BY_RELEASE.items():
        java = Java(Path(sys.prefix).parent, release)
        for make in makers:
            table = make(java, FIXTURES / make.__name__, random.Random(1))
            if release is None:
                java.step("expire", table)
            lines = [json.dumps(row) + "\n" for row in java.read(table)]
            table.path.with_suffix(".jsonl").write_text("".join(lines))
        java.close()


if __name__ == "__main__":
    main()
