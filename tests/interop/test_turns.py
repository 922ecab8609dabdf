"""The two engines take turns writing and compacting one table, under each supported option."""

import pytest
from column_types import BIGINT, FLAT, INT, STRING
from engines import Table, write

COLUMNS = {"id": BIGINT, "name": STRING, "part": INT, "amount": FLAT["decimal18"], "text": STRING}

OPTION_SETS = {
    "defaults": {},
    "one-bucket": {"bucket": "1"},
    "bucket-key": {"bucket-key": "name"},
    "mod": {"bucket-key": "id", "bucket-function.type": "mod"},
    "hive": {"bucket-function.type": "hive"},
    "write-only": {"write-only": "true"},
    "tiny-files": {"target-file-row-num": "7", "compaction.small-file-ratio": "0.00001"},
    "eager": {"num-sorted-run.compaction-trigger": "2", "num-levels": "4"},
    "force-up": {"compaction.force-up-level-0": "true"},
    "thin": {"data-file.thin-mode": "true"},
    "snappy": {"file.compression": "snappy", "manifest.compression": "snappy"},
    "lz4": {"file.compression": "lz4", "manifest.compression": "deflate"},
    "gzip": {"file.compression": "gzip", "data-file.prefix": "rows-"},
    "plain": {"file.compression": "none", "parquet.enable.dictionary": "false"},
    "no-stats": {"metadata.stats-mode": "none", "fields.amount.stats-mode": "full"},
    "sparse-stats": {"metadata.stats-mode": "counts", "metadata.stats-dense-store": "false"},
    "merged-manifests": {"manifest.merge-min-count": "3"},
    "fully-merged-manifests": {"manifest.full-compaction-threshold-size": "8kb"},
    "snapshot-sequence": {"write.sequence-number-init-mode": "snapshot", "write-only": "true"},
    "default-name": {"partition.default-name": "none"},
}


@pytest.mark.parametrize("name", OPTION_SETS)
def test_turns(first, second, java, path, rng, name):
    table = Table(path, COLUMNS, ["name", "id"], ["part"], OPTION_SETS[name])
    draws = {
        "id": lambda: rng.randrange(-9, 9),
        "name": lambda: rng.choice(["a", "b", "a longer name"]),
        "part": lambda: rng.choice([None, 1]),
    }
    first.create(table)
    for turn in range(4):
        writer, other = (first, second) if turn % 2 == 0 else (second, first)
        write(writer, table, [table.random_rows(rng, 40, **draws) for _ in range(4)])
        other.compact(table, full=turn == 1)
        table.check(first, second)

    files = java.step("files", table)
    assert table.snapshots()[-1]["totalRecordCount"] == sum(file["rows"] for file in files)
    # Java's expiry deletes by our manifests, so a wrong entry would lose a file or leave one.
    java.step("expire", table)
    table.check(first, second)
    assert {p.name for p in path.rglob("*.parquet")} == {file["name"] for file in files}


def test_upgraded_files_survive_javas_expiry(alluvium, java, path):
    options = {"bucket": "1", "compaction.small-file-ratio": "0.000001"}
    table = Table(path, {"id": INT}, ["id"], options=options)
    alluvium.create(table)
    write(alluvium, table, [[{"id": key, "op": "+I"}] for key in range(4)])
    before = {file["name"] for file in java.step("files", table)}
    alluvium.compact(table, full=True)
    java.step("expire", table)
    assert {(f["name"], f["level"]) for f in java.step("files", table)} == {(n, 5) for n in before}
    table.check(alluvium, java)


def test_the_table_wide_sequence_number_is_kept_by_both(first, second, java, path):
    options = {"bucket": "2", "write.sequence-number-init-mode": "snapshot"}
    table = Table(path, {"id": BIGINT}, ["id"], options=options)
    first.create(table)
    for engine, keys in [(first, [1, 2]), (second, [3]), (first, [1])]:
        write(engine, table, [[{"id": key, "op": "+I"} for key in keys]])
    ranges = sorted((file["sequence"], file["bucket"]) for file in java.step("files", table))
    assert ranges == [([0, 1], 0), ([2, 2], 1), ([3, 3], 0)]
    properties = table.snapshots()[-1]["properties"]
    assert properties == {"sequence.generation.max-sequence-number": "3"}


@pytest.mark.parametrize("hint", ["", "1", "\0"])
def test_both_go_on_from_a_hint_that_a_power_failure_has_left(first, second, path, hint):
    table = Table(path, {"id": BIGINT}, ["id"], options={"bucket": "1"})
    first.create(table)
    write(first, table, [[{"id": key, "op": "+I"}] for key in range(3)])
    (path / "snapshot" / "LATEST").write_text(hint)
    table.check(first, second)
    write(second, table, [[{"id": 3, "op": "+I"}]])
    table.check(first, second)


def test_rows_that_are_scattered_over_many_buckets(alluvium, java, path, rng):
    table = Table(path, COLUMNS, ["id", "part"], ["part"], {"bucket": "3"})
    draws = {"id": lambda: rng.randrange(9), "part": lambda: rng.randrange(40)}
    alluvium.create(table)
    write(alluvium, table, [table.random_rows(rng, 600, **draws) for _ in range(2)])
    table.check(alluvium, java)
