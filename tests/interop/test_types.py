"""Every type, as a value, a key and a partition, written by each engine and read by the other."""

import pytest
from column_types import BIGINT, FLAT, INT, NESTED
from engines import Table, write


def take_turns(table, engines, draw_rows):
    engines[0].create(table)
    for writer, compactor in (engines, engines[::-1]):
        write(writer, table, [draw_rows(), draw_rows()])
        table.check(*engines)
        compactor.compact(table, full=True)
        table.check(*engines)
    assert table.expected


@pytest.mark.parametrize("partition_by", [[], ["part"]], ids=["flat", "partitioned"])
def test_values(first, second, path, rng, partition_by):
    columns = {"id": BIGINT, "part": INT, **FLAT, **NESTED}
    table = Table(path, columns, ["id", *partition_by], partition_by)
    take_turns(
        table, [first, second], lambda: table.random_rows(rng, 150, id=lambda: rng.randrange(99))
    )


@pytest.mark.parametrize("name", FLAT)
def test_keys(first, second, path, rng, name):
    table = Table(path, {"key": FLAT[name], "value": INT}, ["key"])

    def rows():
        return table.random_rows(rng, 19) + table.random_rows(rng, 1, op=lambda: "+I")

    take_turns(table, [first, second], rows)


def test_a_key_of_every_type_at_once(first, second, path, rng):
    table = Table(path, {**FLAT, "value": INT}, list(reversed(FLAT)))
    keys = table.random_rows(rng, 40)

    def rows():
        return [{**row, "op": rng.choice(["+I", "+U", "-D"])} for row in rng.sample(keys, 30)]

    take_turns(table, [first, second], rows)


@pytest.mark.parametrize("legacy_name", ["true", "false"])
@pytest.mark.parametrize("name", [name for name in FLAT if name not in ("binary", "bytes")])
def test_partitions(alluvium, java, path, rng, name, legacy_name):
    """The key lacks the partition column, so that it can be null."""
    options = {"partition.legacy-name": legacy_name, "bucket": "1"}
    table = Table(path, {"id": INT, "part": FLAT[name]}, ["id"], ["part"], options)
    alluvium.create(table)
    for engine in (alluvium, java):
        write(engine, table, [table.random_rows(rng, 60)])
        table.check(alluvium, java)
