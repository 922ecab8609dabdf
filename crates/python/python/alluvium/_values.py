"""Python's values as Arrow arrays, without changing any.

Left to guess, pyarrow takes a column's type from its first value and cuts the others to fit. Told
the table's type, it rounds. So only the nesting comes from the table. Values of mixed types go as
text, which the table's cast reads exactly or refuses by row and column.
"""

from collections.abc import Mapping, Sequence
from datetime import date, datetime
from itertools import accumulate, chain
from typing import Any

import pyarrow as pa

# NumPy's and pandas' ways to say that a value is missing.
MISSING_TYPE_NAMES = {"NAType", "NaTType"}


def to_array(values: Sequence[Any], target: pa.DataType | None = None) -> pa.Array:
    kinds = set(map(type, values)) - {type(None)}
    may_have_gaps = any(kind.__name__ in MISSING_TYPE_NAMES for kind in kinds)
    is_float = target is None or pa.types.is_floating(target)
    if may_have_gaps or (float in kinds and not is_float):
        values = [None if _is_missing(value, not is_float) else value for value in values]
        kinds = set(map(type, values)) - {type(None)}
    if target is not None and pa.types.is_nested(target) and kinds and str not in kinds:
        return _nested(values, target)
    if not _would_be_cut(values, kinds):
        try:
            return pa.array(values)
        except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
            if not all(map(_has_exact_text, kinds)):
                raise
    return pa.array([None if value is None else str(value) for value in values], pa.string())


def _is_missing(value: Any, includes_nan: bool) -> bool:
    is_nan = isinstance(value, float) and value != value
    return type(value).__name__ in MISSING_TYPE_NAMES or (includes_nan and is_nan)


def _would_be_cut(values: Sequence[Any], kinds: set[type]) -> bool:
    """Dates beside times, naive times beside zoned ones, and pandas' nanoseconds."""
    if not any(issubclass(kind, date) for kind in kinds):
        return False
    if kinds == {datetime}:
        return len({value.tzinfo is None for value in values if value is not None}) > 1
    return kinds != {date}


def _has_exact_text(kind: type) -> bool:
    return issubclass(kind, str | int | float) or kind.__name__ == "Decimal"


def _nested(values: Sequence[Any], target: pa.DataType) -> pa.Array:
    nulls = pa.array([value is None for value in values], pa.bool_())
    if pa.types.is_struct(target):
        return _rows(values, target, nulls)
    is_map = pa.types.is_map(target)
    for value in values:
        if isinstance(value, bytes) or (isinstance(value, Mapping) and not is_map):
            raise TypeError(f"{type(value).__name__} values cannot become {target}")
    lists = [
        [] if value is None else list(value.items() if isinstance(value, Mapping) else value)
        for value in values
    ]
    offsets = pa.array(accumulate(map(len, lists), initial=0), pa.int32())
    entries = list(chain.from_iterable(lists))
    if not is_map:
        return pa.ListArray.from_arrays(offsets, to_array(entries, target.value_type), mask=nulls)
    keys = to_array([key for key, _ in entries], target.key_type)
    items = to_array([item for _, item in entries], target.item_type)
    keys = keys if entries else pa.array([], target.key_type)
    return pa.MapArray.from_arrays(offsets, keys, items, mask=nulls)


def _rows(values: Sequence[Any], target: pa.StructType, nulls: pa.Array) -> pa.Array:
    if not all(isinstance(value, Mapping | None) for value in values):
        raise TypeError(f"only a dict can become {target}")
    members = columns_of([value or {} for value in values]) or {target[0].name: [None] * len(nulls)}
    arrays = [to_array(member, type_of(name, target)) for name, member in members.items()]
    return pa.StructArray.from_arrays(arrays, list(members), mask=nulls)


def columns_of(rows: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    """Also those that the first row lacks."""
    names = dict.fromkeys(chain.from_iterable(rows))
    return {name: [row.get(name) for row in rows] for name in names}


def type_of(name: object, fields: pa.Schema | pa.StructType | None) -> pa.DataType | None:
    """Only a hint; the table matches names itself."""
    similar = (field for field in fields or () if field.name.lower() == str(name).lower())
    return next((field.type for field in sorted(similar, key=lambda f: f.name != name)), None)
