from pathlib import Path


def rows(data):
    """Sorted tuples."""
    table = data.to_arrow() if hasattr(data, "to_arrow") else data
    return sorted(tuple(row.values()) for row in table.to_pylist())


def keys(data):
    table = data.to_arrow() if hasattr(data, "to_arrow") else data
    return sorted(table["k"].to_pylist())


def data_files(table):
    return sorted(Path(table.location).rglob("data-*"))
