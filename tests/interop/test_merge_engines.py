"""Random histories under each engine, changelog producer and setting of deletion vectors. Java
alone writes one table, the engines take turns at its twin, and both must read the same from both.
"""

import random
from collections import Counter
from dataclasses import replace
from decimal import Decimal
from functools import cache

import pytest
from column_types import BIGINT, FLAT, INT, STRING, Array, Flat, Map, Row
from engines import Table

SMALL = Flat("INT", list(range(-3, 9)), int)
FACTOR = Flat("BIGINT", [-1, 1, 1, 2, 3], int)
HALVES = Flat("DOUBLE", ["-0.5", "0.25", "2.0", "1.0"], float)
MONEY = Flat("DECIMAL(20, 2)", ["-1.25", "0.50", "2.00", "10.00", "0.05"], Decimal)
WORDS = Flat("STRING", ["", " ", "a", "b", "a;c", "c; ;d", "é"])
ITEM = Row(n=Flat("INT", [1, 2, 3], int), version=SMALL, label=WORDS)
ADDS = ["+I", "+U"]
ALL_KINDS = [*ADDS, *ADDS, "-U", "-D"]


class Unordered(Array):
    """Java keeps these in a hash table."""

    def canonical(self, value):
        return None if value is None else frozenset(Counter(super().canonical(value)).items())


def functions(**by_column):
    return {f"fields.{name}.aggregate-function": function for name, function in by_column.items()}


def engine(name, columns, kinds, options):
    return columns, kinds, {"merge-engine": name, **options}


GROUPED = {"g": SMALL, "a": STRING, "total": SMALL, "h": SMALL, "i": WORDS, "b": INT, "c": INT}
GROUPS = {"fields.g.sequence-group": "a,total", "fields.h,i.sequence-group": "b"}
GROUPS |= functions(total="sum")
REVERSIBLE = {
    "total": (SMALL, "sum"),
    "weight": (HALVES, "sum"),
    "money": (MONEY, "sum"),
    "factor": (FACTOR, "product"),
    "scale": (HALVES, "product"),
    "rate": (MONEY, "product"),
    "last": (STRING, "last_value"),
    "known": (FLAT["timestamp6"], "last_non_null_value"),
    "bag": (Array(SMALL), "collect"),
    "tags": (Unordered(WORDS), "collect"),
    "map": (Map(STRING, INT), "merge_map"),
    "items": (Unordered(ITEM), "nested_update"),
    "log": (Array(ITEM), "nested_update"),
}
IRREVERSIBLE = {
    "least": (FLAT["double"], "min"),
    "most": (STRING, "max"),
    "latest": (FLAT["date"], "max"),
    "first": (INT, "first_value"),
    "earliest": (STRING, "first_non_null_value"),
    "words": (WORDS, "listagg"),
    "vocabulary": (WORDS, "listagg"),
    "every": (FLAT["boolean"], "bool_and"),
    "some": (FLAT["boolean"], "bool_or"),
    "few": (Array(ITEM), "nested_update"),
    "newest": (Unordered(ITEM), "nested_update"),
}
DETAILS = {
    "fields.tags.distinct": "true",
    "fields.items.nested-key": "n",
    "fields.vocabulary.distinct": "true",
    "fields.vocabulary.list-agg-delimiter": ";",
    "fields.few.count-limit": "3",
    "fields.newest.nested-key": "n",
    "fields.newest.nested-sequence-field": "version",
    "fields.newest.nested-key-null-strategy": "ignore",
}


def aggregated(name, specification, kinds, options=None, more_columns=None):
    columns = {column: column_type for column, (column_type, _) in specification.items()}
    details = {key: value for key, value in DETAILS.items() if key.split(".")[1] in columns}
    named = functions(**{column: function for column, (_, function) in specification.items()})
    return engine(name, columns | (more_columns or {}), kinds, named | details | (options or {}))


EVERYTHING = REVERSIBLE | IRREVERSIBLE
IGNORING = {f"fields.{name}.ignore-retract": "true" for name in IRREVERSIBLE}
PLAIN = {"a": STRING, "b": INT, "c": Array(INT)}
ENGINES = {
    "deduplicate": engine("deduplicate", PLAIN, ALL_KINDS, {}),
    "sequence-field": engine("deduplicate", {"v": SMALL, **PLAIN}, ADDS, {"sequence.field": "v"}),
    "first-row": engine("first-row", PLAIN, ["+I", "+I", "-U", "-D"], {"ignore-delete": "true"}),
    "partial": engine("partial-update", PLAIN, ADDS, {}),
    "partial-remove": engine(
        "partial-update", PLAIN, ALL_KINDS, {"partial-update.remove-record-on-delete": "true"}
    ),
    "groups": engine("partial-update", GROUPED, ALL_KINDS, GROUPS),
    "groups-remove": engine(
        "partial-update",
        GROUPED,
        ALL_KINDS,
        GROUPS | {"partial-update.remove-record-on-sequence-group": "g"},
    ),
    "groups-aggregate": aggregated(
        "partial-update",
        EVERYTHING,
        ADDS,
        {"fields.g.sequence-group": ",".join(EVERYTHING)},
        {"g": SMALL},
    ),
    "aggregation": aggregated("aggregation", EVERYTHING, ALL_KINDS, IGNORING),
    "aggregation-remove": aggregated(
        "aggregation",
        EVERYTHING,
        [*ADDS, *ADDS, "-D"],
        {"aggregation.remove-record-on-delete": "true"},
    ),
}
VECTORS = {"deletion-vectors.enabled": "true"}


def settings():
    """Every combination that Paimon allows."""
    for name in ENGINES:
        is_first_row = name == "first-row"
        for producer in ["none", "lookup"] + ([] if is_first_row else ["input", "full-compaction"]):
            yield name, producer, False
            if not is_first_row and producer != "full-compaction":
                yield name, producer, True


def history(table, rng, kinds, commit_count):
    """The first commit has each key twice and in order, as Java may move it up unmerged."""

    def rows(count, **draws):
        drawn = table.random_rows(rng, count, **{"op": lambda: rng.choice(kinds), **draws})
        for row in drawn:
            # Java fails on a quotient without an end.
            if row["op"] not in ADDS and "rate" in row:
                row["rate"] = "0.50"
        return drawn

    keys = iter([*range(0, 30, 2), 29] * 2)
    first = rows(32, id=lambda: next(keys), op=lambda: "+I", g=lambda: -3)
    return [first] + [rows(32, id=lambda: rng.randrange(30)) for _ in range(commit_count - 1)]


def shrinking(commits):
    """A compaction is picked by file sizes, which differ a little between the writers. So a row of
    ballast makes each commit much smaller than the one before it."""
    for number, rows in enumerate(commits):
        ballast = random.Random(number).randbytes((len(commits) - number) << 14).hex()
        heavy = commits[0][0] | {"id": 100 + number, "ballast": ballast}
        yield [row | {"ballast": None} for row in rows] + [heavy] * 2


def changes_by_key(table, changes):
    row_type, by_key = Row(**table.columns), {}
    for kind, row in changes:
        by_key.setdefault(row["id"], []).append((kind, row_type.canonical(row)))
    return by_key


def assert_alike(mixed, reference, alluvium, java):
    expected = reference.by_key(java.read(reference))
    for table in (mixed, reference):
        for reader in (java, alluvium):
            assert table.by_key(reader.read(table)) == expected, (table.path.name, reader)
    return expected


def assert_same_changelog(mixed, reference, alluvium, java):
    expected = changes_by_key(reference, java.changelog(reference))
    assert expected
    # Without a producer Java gives the rows as written, which we do only on request.
    has_producer = reference.options["changelog-producer"] != "none"
    flags = [] if has_producer else ["-oincremental-between-scan-mode=delta"]
    for table in (mixed, reference):
        assert changes_by_key(table, java.changelog(table)) == expected, table.path.name
        ours = alluvium.stream(table, "--from-snapshot=1", *flags)
        assert changes_by_key(table, ours) == expected, table.path.name


def twins(table, creator, java):
    mixed, reference = (
        replace(table, path=table.path.with_name(name)) for name in ("mixed", "java")
    )
    creator.create(mixed)
    java.create(reference)
    return mixed, reference


@pytest.mark.parametrize("name,producer,vectors", list(settings()))
def test_random_histories(alluvium, java, path, rng, name, producer, vectors):
    """Results may depend on when records are merged, so both tables compact at the same commits."""
    columns, kinds, options = ENGINES[name]
    options = (
        options | {"changelog-producer": producer, "bucket": "1"} | (VECTORS if vectors else {})
    )
    looks_up = vectors or producer == "lookup" or name == "first-row"
    options["write-only"] = "false" if looks_up and rng.random() < 0.6 else "true"
    options["file.format"] = rng.choice(["parquet", "parquet", "avro"])
    if vectors:
        options["deletion-vectors.bitmap64"] = rng.choice(["true", "false"])
    if looks_up:
        options["compaction.size-ratio"] = "0"
    table = Table(path, {"id": INT, **columns}, ["id"], options=options)
    creator, writers = rng.choice([alluvium, java]), [alluvium, java] * 3
    rng.shuffle(writers)
    commits = history(table, rng, kinds, len(writers))
    if looks_up and name == "groups-aggregate":
        # Java tidies a stale collection sooner, as test_merge_corners.py pins.
        for row in (row for rows in commits for row in rows if row["few"]):
            row["few"] = [item for item in row["few"] if item is not None]
    if looks_up:
        table = replace(table, columns=table.columns | {"ballast": STRING})
        commits = shrinking(commits)
    mixed, reference = twins(table, creator, java)
    for number, (writer, rows) in enumerate(zip(writers, commits, strict=True)):
        writer.write(mixed, [rows])
        java.write(reference, [rows])
        if options["write-only"] == "true" and number in (0, 3, 5):
            assert_alike(mixed, reference, alluvium, java)
            full = not looks_up or rng.random() < 0.3
            (java if writer is alluvium else alluvium).compact(mixed, full=full)
            java.compact(reference, full=full)
    assert assert_alike(mixed, reference, alluvium, java)
    assert_same_changelog(mixed, reference, alluvium, java)
    alluvium.succeed("verify", mixed.path)


@pytest.mark.parametrize("name", ["first-row", "partial", "groups", "aggregation"])
def test_cross_partition_tables(alluvium, java, path, rng, name):
    columns, _, options = ENGINES[name]
    options = options | {"bucket": "-1", "changelog-producer": "lookup"}
    table = Table(path, {"id": INT, "part": FACTOR, **columns}, ["id"], ["part"], options)
    mixed, reference = twins(table, alluvium, java)
    for writer, rows in zip([alluvium, java] * 2, history(table, rng, ADDS, 4), strict=True):
        writer.write(mixed, [rows])
        java.write(reference, [rows])
    assert assert_alike(mixed, reference, alluvium, java)


@pytest.mark.parametrize("producer", ["lookup", "full-compaction"])
@pytest.mark.parametrize("ignored", [None, "b"])
def test_row_deduplicate(alluvium, java, path, rng, producer, ignored):
    options = {
        "changelog-producer": producer,
        "changelog-producer.row-deduplicate": "true",
        "changelog-producer.row-deduplicate-ignore-fields": ignored,
        "changelog-file.format": "avro",
        "changelog-file.prefix": "log-",
    }
    two = Flat("INT", [0, 1], int)
    table = Table(path, {"id": INT, "a": two, "b": two}, ["id"], options=options)
    mixed, reference = twins(table, alluvium, java)
    for rows in history(table, rng, ["+I", "+I", "+I", "-D"], 5):
        alluvium.write(mixed, [rows])
        java.write(reference, [rows])
        java.compact(reference, full=True)
    assert_same_changelog(mixed, reference, alluvium, java)
    assert list(mixed.path.rglob("log-*.avro"))


@pytest.mark.parametrize("function", ["rbm32", "rbm64"])
def test_bitmaps(alluvium, java, path, rng, function):
    wide = function == "rbm64"
    table = Table(path, {"id": BIGINT}, ["id"])
    top = 1 << (62 if wide else 31)
    member_sets = [
        [],
        [7],
        range(100, 9000),
        range(1 << 20, (1 << 20) + 15000, 3),
        *([rng.randrange(top) for _ in range(count)] for count in (3, 12, 30, 300)),
        [high << 16 for high in range(40)],
    ]
    values = [java.step("bitmap", table, wide=wide, members=list(one)) for one in member_sets]
    members = cache(lambda value: tuple(java.step("members", table, wide=wide, bytes=value)))
    options = {"merge-engine": "aggregation", "write-only": "true", **functions(seen=function)}
    table = Table(
        path, {"id": INT, "seen": Flat("BYTES", values, members)}, ["id"], options=options
    )
    mixed, reference = twins(table, alluvium, java)
    for writer, rows in zip([alluvium, java, alluvium], history(table, rng, ADDS, 3), strict=True):
        writer.write(mixed, [rows])
        java.write(reference, [rows])
    assert_alike(mixed, reference, alluvium, java)
    alluvium.compact(mixed, full=True)
    assert_alike(mixed, reference, alluvium, java)
