"""Users' data, from whichever library, as Arrow batches."""

import sys
from collections.abc import Iterable, Iterator, KeysView, Mapping
from contextlib import contextmanager
from itertools import chain, groupby
from typing import Any, Protocol, TypeAlias

import pyarrow as pa

from ._values import columns_of, to_array, type_of
from .errors import InvalidArgumentError, InvalidInputError


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


Data: TypeAlias = ArrowStream | Mapping[str, Any] | Iterable[Any]

COLUMN_CLASSES = [
    ("numpy", "ndarray"),
    ("pandas", "Series"),
    ("pandas", "Index"),
    ("polars", "Series"),
]


def batches(data: Any, schema: pa.Schema, keeps_missing: bool = False) -> Iterator[pa.RecordBatch]:
    """It holds one part of an iterable at a time. The table's schema says how values nest.

    A source that has columns gives a batch, even without rows. Where missing columns are to be
    kept, each batch of dicts has only the keys that all of its rows have.
    """
    if keeps_missing and _is_list_of_rows(data):
        for _, alike in groupby(data, key=frozenset):
            yield from batches(list(alike), schema)
    elif (table := _as_table(data, schema)) is not None:
        yield from table.to_batches() or [pa.RecordBatch.from_pylist([], table.schema)]
    elif isinstance(data, pa.RecordBatch):
        yield data
    # Through the C interface, these would lose their exceptions' types and miss Ctrl-C.
    elif isinstance(data, pa.RecordBatchReader):
        yield from _or_empty(data, data)
    elif hasattr(type(data), "_as_input"):
        yield from _or_empty(data._as_input(), data)
    elif hasattr(data, "__arrow_c_stream__"):
        with _blaming("data"):
            reader = pa.RecordBatchReader.from_stream(data)
        yield from _or_empty(reader, reader)
    elif _is_of(data, "polars", "LazyFrame"):
        yield from batches(chain(data.collect_batches(), [data.clear().collect()]), schema)
    elif isinstance(data, Iterable) and not isinstance(data, str | bytes):
        for part in data:
            yield from batches(part, schema, keeps_missing)
    else:
        raise TypeError(
            "data must be an Arrow stream, a data frame, a dict of columns, a list of dicts, "
            f"or an iterable of those; found {type(data).__name__}"
        )


def key_columns(keys: Any, primary_key: list[str]) -> Data:
    """Names the columns of keys that are given as bare values or tuples."""
    is_column = isinstance(keys, pa.Array | pa.ChunkedArray)
    if not is_column and not any(_is_of(keys, *name) for name in COLUMN_CLASSES):
        if not isinstance(keys, list | tuple | set | range | KeysView) or any(
            isinstance(key, Mapping) or hasattr(key, "__arrow_c_stream__") for key in keys
        ):
            return keys  # type: ignore[no-any-return]
        keys = list(keys)
        if all(isinstance(key, tuple) and len(key) == len(primary_key) for key in keys):
            return {name: [key[at] for key in keys] for at, name in enumerate(primary_key)}
    if len(primary_key) != 1:
        raise InvalidArgumentError(f"each key needs the columns {primary_key}")
    return {primary_key[0]: keys}


def schema_of(source: Any) -> pa.Schema:
    if _is_of(source, "polars", "LazyFrame"):
        source = source.collect_schema()
    if _is_of(source, "pyspark.sql.types", "StructType"):
        from pyspark.sql.pandas.types import to_arrow_schema

        return to_arrow_schema(source)
    is_typed = isinstance(source, Mapping) and all(
        isinstance(kind, pa.DataType) for kind in source.values()
    )
    if is_typed or hasattr(source, "__arrow_c_schema__"):
        with _blaming("schema"):
            return pa.schema(source)
    if (table := _as_table(source, None)) is not None:
        return table.schema
    if hasattr(source, "__arrow_c_stream__") and not isinstance(source, Iterator):
        with _blaming("schema"):
            return pa.RecordBatchReader.from_stream(source).schema
    raise TypeError(
        "schema must be an Arrow schema, a data frame, or a dict of Paimon's type names; "
        f"found {type(source).__name__}"
    )


def validate(batch: pa.RecordBatch) -> None:
    """The native module calls this, and relies on it for memory safety."""
    with _blaming("data"):
        pa.RecordBatch.validate(batch, full=True)


def _or_empty(parts: Iterable[pa.RecordBatch], source: Any) -> Iterator[pa.RecordBatch]:
    is_empty = True
    for batch in parts:
        is_empty = False
        yield batch
    if is_empty:
        yield pa.RecordBatch.from_pylist([], source.schema)


def _is_list_of_rows(data: Any) -> bool:
    return (
        isinstance(data, list | tuple) and bool(data) and all(isinstance(row, dict) for row in data)
    )


def _as_table(data: Any, schema: pa.Schema | None) -> pa.Table | None:
    if isinstance(data, pa.Table):
        return data
    if _is_of(data, "pandas", "DataFrame"):
        # An index without a name only numbers the rows, however they were filtered.
        index_names = [name for name in data.index.names if name not in (None, *data.columns)]
        data = data.reset_index(index_names) if index_names else data
    elif _is_list_of_rows(data):
        data = columns_of(data)
    elif not isinstance(data, Mapping):
        return None
    columns = [_column(name, values, type_of(name, schema)) for name, values in data.items()]
    with _blaming("data"):
        return pa.table(columns, list(map(str, data)))


def _column(name: str, values: Any, target: pa.DataType | None) -> pa.Array | pa.ChunkedArray:
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise TypeError(f"column {name!r} is one value, not a list; rows go in a list of dicts")
    with _blaming(f"data: column {name!r}"):
        return _convert(values, target)


def _convert(values: Any, target: pa.DataType | None) -> pa.Array | pa.ChunkedArray:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if _is_of(values, "polars", "Series"):
        return pa.chunked_array(values)
    has_objects = getattr(getattr(values, "dtype", None), "name", "object") == "object"
    if _is_of(values, "pandas", "Series"):
        if has_objects and sys.modules["pandas"].api.types.infer_dtype(values) != "string":
            return to_array(values.where(values.notna(), None).tolist(), target)
        return pa.array(values, from_pandas=True)
    # A generator may fill one NumPy array again while its last rows are still being written.
    return to_array(list(values), target) if has_objects else pa.array(values.copy())


def _is_of(data: object, module: str, class_name: str) -> bool:
    """Without importing the module, which may not be installed."""
    return module in sys.modules and isinstance(data, getattr(sys.modules[module], class_name))


@contextmanager
def _blaming(place: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, OverflowError, pa.ArrowNotImplementedError) as error:
        raise InvalidInputError(f"{place}: {'; '.join(map(str, error.args))}") from error
