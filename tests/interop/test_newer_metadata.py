"""What Java has written and Alluvium does not use survives Alluvium's commits and upkeep."""

import json

import fastavro
from column_types import INT, STRING
from engines import Table, write

# Every Python can read this codec.
READABLE = {"manifest.compression": "deflate"}


def records(table, name):
    with open(table.path / "manifest" / name, "rb") as file:
        return list(fastavro.reader(file))


def listed(table):
    latest = table.snapshots()[-1]
    lists = (latest["baseManifestList"], latest["deltaManifestList"])
    return {meta["_FILE_NAME"]: meta for name in lists for meta in records(table, name)}


def rows(table, rng, first_id):
    ids = iter(range(first_id, first_id + 20))
    return [table.random_rows(rng, 20, id=ids.__next__, op=lambda: "+I")]


def test_sidecars_live_and_die_with_their_manifests(alluvium, java, path, rng):
    options = {"manifest.sidecar.enabled": "true", "changelog-producer": "input", **READABLE}
    table = Table(path, {"id": INT, "v": STRING}, ["id"], options=options)
    java.create(table)
    for step in range(2):
        write(java, table, rows(table, rng, step * 10))
    javas = listed(table)
    sidecars = set(path.glob("manifest/*.sidecar"))
    assert all(meta["_EXTRA_FILES"] and meta["_TOTAL_BUCKETS"] == 3 for meta in javas.values())

    write(alluvium, table, rows(table, rng, 30))
    assert javas.items() <= listed(table).items()
    alluvium.tag(table, "kept")
    alluvium.on(table, "clean", "--older-than=0s", "--force")
    assert set(path.glob("manifest/*.sidecar")) == sidecars

    alluvium.on(table, "compact", "--full", "-omanifest.merge-min-count=1")
    alluvium.expire(table)
    alluvium.on(table, "clean", "--older-than=0s", "--force")
    tagged = {path / "manifest" / meta["_EXTRA_FILES"][0] for meta in javas.values()}
    assert set(path.glob("manifest/*.sidecar")) == tagged
    assert table.by_key(java.read(table, options={"scan.tag-name": "kept"})) == table.by_key(
        table.expected.values()
    )
    alluvium.succeed("tag", "delete", path, "kept")
    assert not list(path.glob("manifest/*.sidecar"))
    write(java, table, rows(table, rng, 40))
    table.check(alluvium, java)


def add_field(table, name, value, within=None, change=lambda record: None):
    """Rewrites a file as a newer Paimon would have written it. Returns its size."""
    path = table.path / "manifest" / name
    with open(path, "rb") as file:
        reader = fastavro.reader(file)
        schema, content = json.loads(reader.metadata["avro.schema"]), list(reader)
    fields = schema["fields"]
    if within:
        fields = next(field for field in fields if field["name"] == within)["type"]["fields"]
    fields.append({"name": "_NEWER", "type": ["null", {"type": "array", "items": "long"}]})
    for record in content:
        (record[within] if within else record)["_NEWER"] = value
        change(record)
    with open(path, "wb") as file:
        fastavro.writer(file, schema, content)
    return path.stat().st_size


def test_unknown_fields_survive_in_lists_entries_and_index_manifests(alluvium, java, path, rng):
    options = {"bucket": "-1", "write-only": "true", **READABLE}
    table = Table(path, {"id": INT, "day": STRING}, ["id", "day"], ["day"], options)
    java.create(table)
    write(java, table, [[{"id": 1, "day": "a", "op": "+I"}]])
    [snapshot], [manifest] = table.snapshots(), listed(table)
    size = add_field(table, manifest, [1], within="_FILE")
    snapshot["deltaManifestListSize"] = add_field(
        table, snapshot["deltaManifestList"], [2], change=lambda m: m.update(_FILE_SIZE=size)
    )
    add_field(table, snapshot["indexManifest"], [3])
    (path / "snapshot" / "snapshot-1").write_text(json.dumps(snapshot))

    write(alluvium, table, [[{"id": 2, "day": "b", "op": "+I"}]])
    assert listed(table)[manifest]["_NEWER"] == [2]
    index = records(table, table.snapshots()[-1]["indexManifest"])
    assert [entry["_NEWER"] for entry in index] == [[3], None]

    # The manifests are merged, and both files move to the top level under their names.
    alluvium.on(table, "compact", "--full", "-omanifest.merge-min-count=1")
    assert manifest not in listed(table)
    entries = [entry for name in listed(table) for entry in records(table, name)]
    moved = [entry["_FILE"]["_NEWER"] for entry in entries if entry["_FILE"]["_LEVEL"] > 0]
    assert sorted(moved, key=str) == [None, [1]]
    table.check(alluvium, java)
