"""No option that Alluvium stores may keep Java from using the table."""

from pathlib import Path

import pytest
from column_types import INT
from engines import Table, write

KINDS = Path(__file__).resolve().parents[2] / "crates/core/src/options/java_kinds.txt"


def test_the_list_of_option_kinds_is_javas(java, path, tmp_path):
    kinds = java.step("options", Table(path, {}, []))
    current = tmp_path / KINDS.name
    current.write_text("".join(f"{key} {kind}\n" for key, kind in kinds.items()))
    assert KINDS.read_text() == current.read_text(), f"copy {current} over it"


@pytest.mark.parametrize(
    ("key", "bad", "good"),
    [
        ("file-index.bloom-filter.columns", "zz", "v"),
        ("sort-engine", "foo", "MIN-HEAP"),
        ("page-size", "abc", "32 kb"),
        ("manifest.compression", "none", "null"),
        ("file.compression.per.level", "x", "0:lz4,1:zstd"),
        ("write-buffer-size", "1", "192kb"),
        ("write-buffer-size", "8589934592gb", "1gb"),
        ("lookup.cache-file-retention", "soon", "1 h"),
    ],
)
def test_values_are_checked_before_they_are_stored(alluvium, java, path, rng, key, bad, good):
    table = Table(path, {"id": INT, "v": INT}, ["id"], options={key: bad})
    with pytest.raises(AssertionError, match=f"option '{key}'"):
        alluvium.create(table)
    table.options[key] = good
    alluvium.create(table)
    for engine in (alluvium, java):
        write(engine, table, [table.random_rows(rng, 9)])
    java.compact(table, full=True)
    table.check(alluvium, java)
