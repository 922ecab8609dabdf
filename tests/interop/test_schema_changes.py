"""Changes of columns: Java's mean the same to Alluvium, and Alluvium's to Java."""

import json
import shutil

import pytest
from column_types import BIGINT, FLAT, INT, STRING, Array, Flat, Map, Row
from engines import Alluvium, Java, Table, write

TEXTS = {
    "int": ["7", "-7.9", "+127"],
    "bigint": ["9223372036854775807"],
    "float": ["0.1", " 1e40", "NaN", "2.5f"],
    "double": ["0.1", "-Infinity", "9007199254740993"],
    "decimal4": ["1.005", "-1.005", "99.995", "1e1", "0.004"],
    "boolean": ["Y", "no", "1"],
    "date": ["2024-2-9", "2024-02-29 13:45:00", "19782", "2024-02"],
    "time3": ["1:2:3.4567", "13:45", "45296050"],
    "timestamp3": ["2024-02-29", "2024-02-29 13:45:00.1239", "1709214300123"],
    "instant6": ["2024-03-31 02:30:00", "2024-10-27 02:30:00.000001"],
}
NESTED = {
    "array": Array(FLAT["decimal4"]),
    "map": Map(STRING, FLAT["date"]),
    "row": Row(a=FLAT["double"], b=Array(INT)),
}
# The calendars and time zones of early years differ from one library to the next.
MOMENTS = ["1969-12-31T23:59:59.999", "2024-03-31T02:30:00.120", "2024-10-27T02:30:00"]


def sources():
    """Every flat type. As most text is no number or time, each such target has texts of its own."""
    for name, column_type in FLAT.items():
        values = column_type.values
        if name.startswith(("timestamp", "instant")):
            values = [values[2], values[3], *(MOMENTS if name[-1] != "0" else [])]
        elif name == "date":
            values = values[1:3]
        yield name, Flat(column_type.sql, values)
    yield from NESTED.items()


def is_compared(source, target):
    is_text = {"char", "varchar", "string"}
    if source in is_text:
        return target in is_text | {"binary", "bytes"}
    # Java fails on such a value, or it is beyond the year 9999.
    return not (
        (source in ("float", "double") and target.startswith("decimal"))
        or (source == "bigint" and target.startswith(("timestamp", "instant")))
        or (source in ("binary", "bytes") and target in is_text)
    )


def retype(name, column_type):
    return {"change": "retype", "name": name, "type": column_type.json}


def is_allowed_by_java(java, table, change):
    try:
        java.step("alter", table, changes=[change])
    except AssertionError:
        return False
    return True


def retype_columns(java, alluvium, path, rng, pairs):
    """Java changes each column from one type to the other, and then both engines read them."""
    table = Table(path, {"id": INT, **{name: old for name, (old, _) in pairs.items()}}, ["id"])
    java.create(table)
    rows = table.random_rows(rng, 12, id=iter(range(12)).__next__, op=lambda: "+I")
    for name, (old, _) in pairs.items():
        for row, value in zip(rows, getattr(old, "values", []), strict=False):
            row[name] = value
    java.write(table, [rows])
    java.step("alter", table, changes=[retype(name, new) for name, (_, new) in pairs.items()])
    ours, theirs = (sorted(e.read(table), key=lambda row: row["id"]) for e in (alluvium, java))
    differences = [
        (name, row[name], own[name], javas[name])
        for name, (_, new) in pairs.items()
        for row, own, javas in zip(rows, ours, theirs, strict=True)
        if new.canonical(own[name]) != new.canonical(javas[name])
    ]
    assert not differences, "\n".join(map(str, dict.fromkeys(map(str, differences))))


@pytest.fixture(scope="module")
def allowed_pairs(java, tmp_path_factory):
    """The changes that Java allows."""
    table, allowed = Table(tmp_path_factory.mktemp("pairs") / "t", {}, []), set()
    table.options = {}
    for source, old in sources():
        table.columns = dict.fromkeys(FLAT, old)
        java.create(table)
        allowed |= {
            (source, n) for n in FLAT if is_allowed_by_java(java, table, retype(n, FLAT[n]))
        }
        shutil.rmtree(table.path)
    return allowed


def test_the_same_changes_of_type_are_allowed(alluvium, path, allowed_pairs):
    for source, old in sources():
        table = Table(path / source, {"id": INT, **dict.fromkeys(FLAT, old)}, ["id"])
        alluvium.create(table)
        # Before Paimon 2.1, a date or time can only become text of any length.
        is_new = {"char", "varchar"} if source.startswith(("date", "time", "instant")) else set()
        allowed = {n for n in FLAT if (source, n) in allowed_pairs or n == source} - is_new
        alluvium.on(table, "alter", *(f"--retype-column={n}={FLAT[n].sql}" for n in allowed))
        for name in FLAT.keys() - allowed:
            result = alluvium.run("alter", table.path, f"--retype-column={name}={FLAT[name].sql}")
            assert "cannot change" in result.stderr, (source, name)


@pytest.mark.parametrize("zone", ["UTC", "Europe/Berlin"])
def test_old_values_convert_as_in_java(alluvium, peers, path, rng, allowed_pairs, zone):
    pairs = {
        f"{source}_to_{target}": (old, FLAT[target])
        for source, old in sources()
        for target in FLAT
        if (source, target) in allowed_pairs and is_compared(source, target)
    }
    for target, texts in TEXTS.items():
        pairs[f"text_to_{target}"] = (Flat("STRING", texts), FLAT[target])
    for source in ("FLOAT", "DOUBLE"):
        for target in ("decimal4", "decimal38"):
            pairs[f"{source}_{target}"] = (Flat(source, ["0.1", "-1.005", "1.0E10"]), FLAT[target])
    pairs["bytes_to_text"] = (Flat("BYTES", ["", "w6RiY2Q="]), FLAT["char"])
    assert len(pairs) > 300
    java = Java(peers, zone=zone)
    try:
        retype_columns(java, Alluvium(alluvium.binary, zone), path, rng, pairs)
    finally:
        java.close()


@pytest.mark.parametrize("file_format", ["parquet", "avro", "orc"])
def test_alluvium_writes_the_schema_that_java_would(alluvium, java, tmp_path, rng, file_format):
    items = Array(Row(x=INT, y=STRING))
    columns = {"id": INT, "a": BIGINT, "b": STRING, "seq": INT, "items": items, "m": Map(INT, INT)}
    options = {"file.format": file_format, "bucket-key": "id", "sequence.field": "seq"}
    ours, theirs = (Table(tmp_path / n, columns, ["id"], options=options) for n in ("ours", "java"))
    draws = {"id": lambda: rng.randrange(40), "a": lambda: rng.randrange(9)}
    java.create(ours)
    for engine in (alluvium, java):
        engine.write(ours, [ours.random_rows(rng, 30, **draws)])
    shutil.copytree(ours.path, theirs.path)

    flags = ["--drop-column=b", "--drop-column=items.element.y", "--rename-column=id=key"]
    flags += ["--rename-column=seq=b", "--add-column=items.element.y=INT"]
    flags += ["--add-column=r=ROW<z INT>", "--retype-column=a=INT", "--move-column=a=after:m"]
    alluvium.on(ours, "alter", *flags, "--retype-column=m.value=BIGINT")
    changes = [
        {"change": "drop", "name": "b"},
        {"change": "drop", "name": "items.element.y"},
        {"change": "rename", "name": "id", "to": "key"},
        {"change": "rename", "name": "seq", "to": "b"},
        {"change": "add", "name": "items.element.y", "type": "INT"},
        {"change": "add", "name": "r", "type": Row(z=INT).json},
        retype("a", INT),
        retype("m.value", BIGINT),
        {"change": "after", "name": "a", "to": "m"},
    ]
    java.step("alter", theirs, changes=changes)
    own, javas = (json.loads((t.path / "schema/schema-1").read_text()) for t in (ours, theirs))
    assert own | {"timeMillis": 0} == javas | {"timeMillis": 0}

    columns = {"key": INT, "b": INT, "items": Array(Row(x=INT, y=INT)), "m": Map(INT, BIGINT)}
    ours.columns, ours.primary_key = columns | {"a": INT, "op": STRING, "r": Row(z=INT)}, ["key"]
    ours.expected = {ours.key_of(row): row for row in java.read(theirs)}
    ours.check(alluvium, java)
    for engine, start in [(alluvium, 100), (java, 200)]:
        keys = iter(range(start, start + 9))
        write(engine, ours, [ours.random_rows(rng, 9, key=keys.__next__)])
    alluvium.compact(ours, full=True)
    ours.check(alluvium, java)
