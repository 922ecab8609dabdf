"""A definition is refused if Java cannot create the table or write its first row."""

import pytest
from column_types import FLAT, INT, LOCAL, NESTED, STRING, Array, Flat, Row
from engines import Table

COLUMNS = {"id": INT, "part": INT, "v": STRING, "tags": NESTED["array"]}
AVRO = {"file.format": "avro"}


def case(key="id", partition="", columns=None, **options):
    options = {name.replace("_", "-"): value for name, value in options.items()}
    return key.split(), partition.split(), columns or {}, options


REFUSED = [
    case(key="nothing"),
    case(key="tags"),
    case(key="id id"),
    case(partition="tags"),
    case(partition="id"),
    case(bucket="0"),
    case(bucket="-3"),
    case(key="", bucket="-2"),
    case(bucket="-1", bucket_key="id"),
    case(bucket_key="v"),
    case(bucket_key="nothing"),
    case(key="id part", partition="part", bucket_key="part"),
    case(key="", bucket_key="tags"),
    case(key="", bucket="-1", changelog_producer="input"),
    case(key="", bucket="-1", streaming_read_overwrite="true"),
    case(key="", bucket="-1", **{"full-compaction.delta-commits": "2"}),
    case(**{"primary-key": "v"}),
    case(**{"sequence.field": "nothing"}),
    case(**{"sequence.field": "v,v"}),
    case(partition="part", **{"sequence.field": "v"}),
    case(partition="part", bucket="-1", **{"sequence.field": "v"}),
    case(**{"rowkind.field": "nothing"}),
    case(**{"fields.nothing.stats-mode": "none"}),
    case(**{"record-level.time-field": "v"}),
    case(merge_engine="first-row", changelog_producer="input"),
    case(merge_engine="first-row", **{"deletion-vectors.enabled": "true"}),
    case(merge_engine="first-row", **{"sequence.field": "part"}),
    case(changelog_producer="full-compaction", **{"deletion-vectors.enabled": "true"}),
    case(changelog_producer="lookup", **{"full-compaction.delta-commits": "2"}),
    case(merge_engine="aggregation", **{"fields.v.aggregate-function": "sum"}),
    case(merge_engine="aggregation", **{"fields.v.aggregate-function": "nothing"}),
    case(merge_engine="partial-update", **{"fields.v.aggregate-function": "max"}),
    case(merge_engine="partial-update", **{"fields.part.sequence-group": "id"}),
    case(merge_engine="partial-update", **{"fields.part.sequence-group": "nothing"}),
    case(**{"snapshot.num-retained.min": "0"}),
    case(**{"snapshot.num-retained.min": "5", "snapshot.num-retained.max": "4"}),
    case(**{"scan.mode": "from-timestamp"}),
    case(**{"file.format": "nothing"}),
    case(**{"file.format": "orc", "orc.compress": "nothing"}),
    case(**{"avro.codec": "nothing"}, **AVRO),
    case(**{"file-index.nothing.columns": "v"}),
    case(**{"file-index.bitmap.columns": "tags"}),
    case(**{"sort-spill-threshold": "1"}),
    case(columns={"x²": INT}, **AVRO),
    case(columns={"t": FLAT["timestamp9"]}, **AVRO),
    case(columns={"t": Array(Flat(f"TIMESTAMP(7){LOCAL}", []))}, **AVRO),
    case(columns={"t": Flat("TIME(4)", [])}, **AVRO),
    case(columns={"a b": INT}, **AVRO),
    case(columns={"1st": INT}, **AVRO),
    case(columns={"r": Row(t=FLAT["instant9"])}, **AVRO),
]
ACCEPTED = [
    case(partition="part"),
    case(partition="part", bucket="-1"),
    case(key="id part", partition="part", bucket="-1", **{"sequence.field": "v"}),
    case(key="id v", bucket_key="v"),
    case(key="id v", bucket_key="id, v"),
    case(key="", bucket="-1"),
    case(key="", partition="part", bucket_key="id,v"),
    case(columns={"größe": INT, "t": FLAT["timestamp6"]}, **AVRO),
    case(columns={"a b": FLAT["timestamp9"]}, **{"file.format": "orc"}),
]


def table_of(definition, path):
    key, partition, columns, options = definition
    return Table(path, COLUMNS | columns, key, partition, {"rowkind.field": None, **options})


@pytest.mark.parametrize("definition", REFUSED, ids=lambda d: str([*d[:2], *d[2], d[3]]))
def test_refused(alluvium, java, path, definition):
    table = table_of(definition, path)
    with pytest.raises(AssertionError, match="^error: "):
        alluvium.create(table)
    assert not path.exists()
    with pytest.raises(AssertionError, match="Exception"):
        java.create(table)
        java.write(table, [[{"id": 1, "part": 1, "v": "a", "op": "+I"}]])


@pytest.mark.parametrize(
    ("name", "stored"),
    [("_VALUE_KIND", "_VALUE_KIND_"), ("_KEY_x", "__KEY_x"), ("rowkind", "rowkind_")],
)
def test_a_reserved_name_is_stored_under_another(alluvium, java, path, name, stored):
    table = table_of(case(columns={name: INT}), path)
    with pytest.raises(AssertionError, match="Exception"):
        java.create(table)
    alluvium.create(table)
    alluvium.on(table, "ingest", "-", "--format=csv", stdin=f"id,{name}\n1,7\n")
    assert [(row["id"], row[stored]) for row in java.read(table)] == [(1, 7)]


@pytest.mark.parametrize("definition", ACCEPTED, ids=lambda d: str([*d[:2], *d[2], d[3]]))
def test_accepted(first, second, path, rng, definition):
    table = table_of(definition, path)
    first.create(table)
    commits = [table.random_rows(rng, 1, t=lambda: None, **{"a b": lambda: None})]
    second.write(table, commits)
    table.apply(commits)
    table.check(first, second)
