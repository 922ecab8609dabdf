"""Tables for other engines to read: of every type, with nulls, deletes and evolved columns, and
large enough to cross pages and to fill a dictionary."""

import itertools

from column_types import BIGINT, FLAT, INT, STRING, Flat, nested_types, storable_in
from engines import Table, write

COMMIT_ROW_COUNT = 6000
KEY_COUNT = 15_000
KINDS = {
    "append": ([], {"bucket": "-1", "rowkind.field": None}),
    "keyed": (["id", "part"], {"bucket": "2"}),
    "dynamic": (["id", "part"], {"bucket": "-1", "dynamic-bucket.target-row-num": "3000"}),
    "vectors": (["id", "part"], {"bucket": "2", "deletion-vectors.enabled": "true"}),
    "orc": (["id", "part"], {"bucket": "2", "file.format": "orc"}),
    "avro": (["id", "part"], {"bucket": "2", "file.format": "avro"}),
}
# Each in SQL, and as a test of a row.
FILTERS = {
    "id = 7001": lambda row: row["id"] == 7001,
    "part = 1 AND id BETWEEN 100 AND 900": lambda row: row["part"] == 1 and 100 <= row["id"] <= 900,
    "later IS NULL AND id < 500": lambda row: row["later"] is None and row["id"] < 500,
    "later = 77": lambda row: row["later"] == 77,
    "widened > 77": lambda row: (row["widened"] or 0) > 77,
    "renamed >= 'ff'": lambda row: row["renamed"] >= "ff",
}


def evolved_table(alluvium, path, kind, rng, lacking, is_readable=lambda *_: True, more=None):
    """The reader has no type whose SQL contains one of the `lacking` texts. `is_readable` takes a
    type's SQL and a value. `more` are further options."""
    key, options = KINDS[kind]
    options = options | (more or {})
    storable = storable_in(options.get("file.format", "parquet"))
    flat = {}
    for name in filter(storable.get, FLAT):
        own = storable[name]
        if not any(text in own.sql for text in lacking):
            values = [value for value in own.values if is_readable(own.sql, value)]
            flat[name] = Flat(own.sql, values, own.canonical)
    types = flat | nested_types(flat)
    columns = {"id": BIGINT, "part": INT, "text": STRING, "widened": INT}
    for name, own in types.items():
        if not any(text in own.sql for text in lacking):
            columns[f"c_{name}"] = own
    # At its default settings, a metastore lets no column take the place of one of another type.
    columns["dropped"] = STRING
    table = Table(path, columns, key, ["part"], options)
    alluvium.create(table)

    def commit(count, text_column):
        ids = itertools.count(rng.randrange(KEY_COUNT), 7)
        draws = {"id": lambda: next(ids) % KEY_COUNT, text_column: lambda: rng.randbytes(200).hex()}
        # Most rows have few values, as drawing them all takes long.
        sparse = draws | {name: lambda: None for name in table.columns if name.startswith("c_")}
        commits = [
            table.random_rows(rng, 300, **draws)
            + table.random_rows(rng, COMMIT_ROW_COUNT - 300, **sparse)
            for _ in range(count)
        ]
        for row in itertools.chain(*commits):
            row["part"] = row["id"] % 2
        write(alluvium, table, commits)

    commit(2, "text")
    alluvium.compact(table, full=True)
    changes = ["--rename-column=text=renamed", "--retype-column=widened=BIGINT"]
    alluvium.on(table, "alter", *changes, "--drop-column=dropped")
    alluvium.on(table, "alter", "--add-column=later=INT")

    def evolved(values, later):
        kept = {name: own for name, own in values.items() if name != "dropped"}
        names = ["renamed" if name == "text" else name for name in kept]
        return dict(zip(names, kept.values(), strict=True)) | {"later": later}

    table.columns = evolved(table.columns, INT) | {"widened": BIGINT}
    table.expected = {key: evolved(row, None) for key, row in table.expected.items()}
    commit(2, "renamed")
    return table


def check_filters(table, select_ids):
    """`select_ids` gives the ids of the rows that pass a condition."""
    for condition, passes in FILTERS.items():
        expected = sorted(row["id"] for row in table.expected.values() if passes(row))
        assert sorted(select_ids(condition)) == expected, condition
