"""Python's own values arrive unchanged, or are refused."""

from datetime import UTC, date, datetime
from decimal import Decimal

import alluvium
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from rows import keys

DAY, NOON = date(2024, 1, 1), datetime(2024, 1, 1, 12, 30)
FINE = pd.Timestamp("2024-01-01 00:00:00.123456789")
SHAPES = {
    "columns": lambda values: {"a": values},
    "rows": lambda values: [{"a": value} for value in values],
    "pandas": lambda values: pd.DataFrame({"a": pd.Series(values, dtype=object)}),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("kind", "values", "expected"),
    [
        ("TIMESTAMP(6)", [DAY, NOON, None], [datetime(2024, 1, 1), NOON, None]),
        ("TIMESTAMP(9)", [FINE, pd.NaT], [FINE, None]),
        ("TIMESTAMP_LTZ(9)", [FINE.tz_localize(UTC)], None),
        ("ARRAY<TIMESTAMP(9)>", [[FINE, None], None, []], None),
        ("STRING", ["x", float("nan"), pd.NA], ["x", None, None]),
        ("DECIMAL(20, 0)", [1, 2**63], [Decimal(1), Decimal(2**63)]),
        ("BIGINT", [2**53 + 1, float("nan")], [2**53 + 1, None]),
        ("MAP<STRING, INT>", [{"x": 1}, [("y", None)], None], [[("x", 1)], [("y", None)], None]),
        ("MAP<INT, INT>", [{}], [[]]),
        ("ROW<m MAP<INT, INT>, n INT>", [{"m": {1: 2}}, None], [{"m": [(1, 2)], "n": None}, None]),
    ],
)
def test_values_arrive(catalog, shape, kind, values, expected):
    table = catalog.create_table("t", {"a": kind})
    table.write(SHAPES[shape](values))
    assert table.to_arrow()["a"].to_pylist() == (expected or values)


@pytest.mark.parametrize(
    ("kind", "values", "words"),
    [
        ("BIGINT", [1, "a"], 'row 2: column "a"'),
        ("BIGINT", [1, 2**63], 'row 2: column "a"'),
        ("DATE", [DAY, NOON], 'row 2: column "a"'),
        ("TIMESTAMP(6)", [FINE], 'row 1: column "a"'),
        ("STRING", ["x", object()], "column 'a'"),
        ("ARRAY<INT>", [{1: 2}], "column 'a'"),
        ("ARRAY<INT>", [[1], 2], "column 'a'"),
    ],
)
def test_values_that_would_change_are_refused(catalog, kind, values, words):
    with pytest.raises(alluvium.InvalidInputError, match=words):
        catalog.create_table("t", {"a": kind}).write({"a": values})


def test_a_value_that_was_read_finds_its_row(catalog):
    table = catalog.create_table("t", {"a": "TIMESTAMP(9)"}, primary_key="a")
    table.write({"a": [FINE, NOON]})
    assert table.lookup([FINE]).num_rows == table.to_arrow(filter=("a", "=", FINE)).num_rows == 1
    assert table.to_arrow(filter=("a", "in", [DAY, NOON]))["a"].to_pylist() == [NOON]


@pytest.mark.parametrize(
    "container",
    [pd.Series, pd.Index, pl.Series, np.array, pa.array, set, lambda k: dict.fromkeys(k).keys()],
)
def test_keys_come_in_any_container(table, container):
    table.write({"k": [1, 2, 3]})
    assert keys(table.lookup(container([3, 1]))) == [1, 3]


def test_a_generator_may_refill_its_array(log):
    def source():
        buffer = np.zeros(2, np.int64)
        for first in (0, 2, 4):
            buffer[:] = first, first + 1
            yield {"k": buffer}

    log.write(source())
    assert keys(log) == list(range(6))
