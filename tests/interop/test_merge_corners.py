"""The cases under "Merge results" in docs/compatibility.md, with each engine's own result."""

from dataclasses import replace
from decimal import Decimal

import pytest
from column_types import INT, Array, Flat, Row
from engines import Table

FAILS = "fails"
PRICE = Flat("DECIMAL(4, 2)", [], Decimal)
REQUIRED = Flat("INT NOT NULL", [], int)
AGGREGATION = {"merge-engine": "aggregation"}
SUM = AGGREGATION | {"fields.v.aggregate-function": "sum"}
GROUP = {"merge-engine": "partial-update", "fields.g.sequence-group": "v"}


def applying(function):
    return AGGREGATION | {"fields.v.aggregate-function": function}


def outcome(engine, table, steps):
    """A step is a full compaction, or a commit of (kind, g, v) rows of one key."""
    table = replace(table, path=table.path.with_name(type(engine).__name__))
    engine.create(table)
    try:
        for step in steps:
            if step == "compact":
                engine.compact(table, full=True)
            else:
                engine.write(table, [[{"id": 1, "op": op, "g": g, "v": v} for op, g, v in step]])
        return [table.columns["v"].canonical(row["v"]) for row in engine.read(table)]
    except AssertionError:
        return FAILS


def table_of(path, value_type, options):
    return Table(path, {"id": INT, "g": INT, "v": value_type}, ["id"], options=options)


def add(value, g=None):
    return "+I", g, value


def retract(value, g=None):
    return "-U", g, value


def delete(value, g=None):
    return "-D", g, value


TIMING = {
    "lone retraction": (INT, SUM, [[retract(5)]], []),
    "two retractions": (INT, SUM, [[retract(5), retract(1)]], [-6]),
    "add after delete": (
        INT,
        SUM | {"aggregation.remove-record-on-delete": "true"},
        [[add(9), delete(5), add(1)]],
        [6],
    ),
    "add after compacted delete": (
        INT,
        SUM | {"aggregation.remove-record-on-delete": "true"},
        [[add(9), delete(5)], "compact", [add(1)]],
        [1],
    ),
    "retraction meets its row": (INT, AGGREGATION, [[add(1)], [retract(1)]], [None]),
    "retractions merge first": (INT, AGGREGATION, [[add(1)], [retract(1), retract(1)]], [1]),
    "lone row without a sequence": (INT, GROUP, [[add(5)]], [5]),
    "merged rows without a sequence": (INT, GROUP, [[add(5), add(5)]], [None]),
    "lone collection": (
        Array(INT),
        applying("collect") | {"fields.v.distinct": "true"},
        [[add([1, 1])]],
        [(1, 1)],
    ),
    "late row behind a delete": (INT, {"sequence.field": "g"}, [[delete(1, 9)], [add(2, 1)]], []),
    "late row after a compacted delete": (
        INT,
        {"sequence.field": "g"},
        [[delete(1, 9)], "compact", [add(2, 1)]],
        [2],
    ),
}


@pytest.mark.parametrize("case", TIMING)
def test_results_that_depend_on_when_rows_merge(first, path, case):
    value_type, options, steps, expected = TIMING[case]
    assert outcome(first, table_of(path, value_type, options), steps) == expected


DIFFERENCES = {
    "lone row moved up": (INT, GROUP | {"changelog-producer": "lookup"}, [[add(5)]], [None], [5]),
    "lone retraction": (INT, applying("max"), [[retract(5)]], FAILS, []),
    "decimal sum": (PRICE, SUM, [[add("99.00"), add("1.00")]], FAILS, [Decimal(100)]),
    "endless quotient": (
        PRICE,
        applying("product"),
        [[add("2.00"), retract("3.00")]],
        [Decimal("0.67")],
        FAILS,
    ),
    "cleared NOT NULL": (REQUIRED, AGGREGATION, [[add(4), retract(5)]], [5], FAILS),
    "distinct order": (
        Array(INT),
        applying("collect") | {"fields.v.distinct": "true"},
        [[add([3, 1]), add([2])]],
        [(3, 1, 2)],
        [(1, 2, 3)],
    ),
}


@pytest.mark.parametrize("case", DIFFERENCES)
def test_results_in_which_the_engines_differ(alluvium, java, path, case):
    value_type, options, steps, ours, theirs = DIFFERENCES[case]
    table = table_of(path, value_type, options)
    assert (outcome(alluvium, table, steps), outcome(java, table, steps)) == (ours, theirs)


def test_the_first_row_changelog_has_only_inserts(first, java, path):
    table = table_of(path, INT, {"merge-engine": "first-row", "changelog-producer": "lookup"})
    first.create(table)
    first.write(table, [[{"id": 1, "op": "+U", "g": 1, "v": 1}]])
    assert [kind for kind, _ in java.changelog(table)] == ["+U" if first is java else "+I"]


def test_a_delete_that_has_expired(alluvium, java, path):
    options = {"record-level.expire-time": "1 d", "record-level.time-field": "g"}
    table, steps = table_of(path, INT, options), [[add(1)], [delete(1, 0)], "compact"]
    assert (outcome(alluvium, table, steps), outcome(java, table, steps)) == ([], [1])


def test_the_full_compaction_changelog_after_adding_levels(first, alluvium, java, path):
    table = table_of(path, INT, {"changelog-producer": "full-compaction"})
    alluvium.create(table)
    alluvium.write(table, [[{"id": 1, "op": "+I", "g": 1, "v": 1}]])
    alluvium.on(table, "alter", "-onum-levels=8")
    first.compact(table, full=True)
    assert len(java.changelog(table)) == (2 if first is java else 1)


def test_a_stale_collection_above_an_older_level(alluvium, java, path):
    options = GROUP | {"changelog-producer": "lookup", "bucket": "1"}
    options |= {"fields.v.aggregate-function": "nested_update", "fields.v.nested-key": "n"}
    table = table_of(path, Array(Row(n=INT)), options)
    java.create(table)
    java.write(table, [[{"id": key, "op": "+I", "g": key + 5, "v": None} for key in range(5000)]])
    java.write(table, [[{"id": 1, "op": "+I", "g": 1, "v": [{"n": 1}, {"n": 1}]}]])
    found = [
        [len(row["v"]) for row in reader.read(table) if row["v"]] for reader in (alluvium, java)
    ]
    assert found == [[2], [1]]


def test_a_stale_collection_in_a_lookup_compaction_of_other_keys(alluvium, java, path):
    options = GROUP | {"changelog-producer": "lookup", "bucket": "1"}
    options |= {"fields.v.aggregate-function": "nested_update", "compaction.size-ratio": "10000"}
    found = []
    for name, writer in (("ours", alluvium), ("theirs", java)):
        table = table_of(path.with_name(name), Array(Row(n=INT)), options)
        java.create(table)
        java.write(table, [[{"id": 1, "op": "+I", "g": 5, "v": None}]])
        java.write(table, [[{"id": 1, "op": "+I", "g": 1, "v": [{"n": 1}, None]}]])
        writer.write(table, [[{"id": key, "op": "+I", "g": 1, "v": None} for key in (0, 2)]])
        found += [len(row["v"]) for row in java.read(table) if row["v"]]
    assert found == [2, 1]
