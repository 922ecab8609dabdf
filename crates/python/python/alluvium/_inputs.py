"""Users' data, from whichever library, as Arrow batches."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Protocol, TypeAlias

import pyarrow as pa

from .errors import InvalidInputError


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


Data: TypeAlias = ArrowStream | Mapping[str, Any] | Iterable[Any]


def batches(data: Data) -> Iterator[pa.RecordBatch]:
    """It holds one part of an iterable at a time."""
    if (table := _as_table(data)) is not None:
        yield from table.to_batches() or [pa.RecordBatch.from_pylist([], table.schema)]
    elif isinstance(data, pa.RecordBatch):
        yield data
    elif isinstance(data, pa.RecordBatchReader):
        # Through the C interface, its exceptions would become text.
        yield from data
    elif hasattr(data, "__arrow_c_stream__"):
        yield from pa.RecordBatchReader.from_stream(data)
    elif _is_of(data, "polars", "LazyFrame"):
        yield from batches(data.collect_batches())  # type: ignore[union-attr]
    elif isinstance(data, Iterable) and not isinstance(data, str | bytes):
        for part in data:
            yield from batches(part)
    else:
        raise TypeError(
            "data must be an Arrow stream, a data frame, a dict of columns, a list of dicts, "
            f"or an iterable of those; found {type(data).__name__}"
        )


def schema_of(source: Any) -> pa.Schema:
    if hasattr(source, "__arrow_c_schema__"):
        return pa.schema(source)
    if isinstance(source, Mapping) and all(isinstance(t, pa.DataType) for t in source.values()):
        return pa.schema(source)
    if (table := _as_table(source)) is not None:
        return table.schema
    if hasattr(source, "__arrow_c_stream__") and not isinstance(source, Iterator):
        return pa.RecordBatchReader.from_stream(source).schema
    raise TypeError(
        "schema must be an Arrow schema, a data frame, or a dict of Paimon's type names; "
        f"found {type(source).__name__}"
    )


def validate(batch: pa.RecordBatch) -> None:
    """The native module calls this, and relies on it for memory safety."""
    with _blaming_data():
        pa.RecordBatch.validate(batch, full=True)


def _as_table(data: Any) -> pa.Table | None:
    with _blaming_data():
        if isinstance(data, pa.Table):
            return data
        if _is_of(data, "pandas", "DataFrame"):
            # An index without a name only numbers the rows, however they were filtered.
            columns = [name for name in data.index.names if name not in (None, *data.columns)]
            frame = data.reset_index(columns) if columns else data
            return pa.Table.from_pandas(frame, preserve_index=False)
        if isinstance(data, Mapping):
            return pa.table({name: _column(name, values) for name, values in data.items()})
        if isinstance(data, list | tuple) and data and all(isinstance(r, dict) for r in data):
            # `from_pylist` would drop the columns that the first row lacks.
            return pa.Table.from_struct_array(pa.array(data))
    return None


def _column(name: str, values: Any) -> Any:
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise TypeError(f"column {name!r} is one value, not a list; rows go in a list of dicts")
    return values


def _is_of(data: object, module: str, class_name: str) -> bool:
    """Without importing the module, which may not be installed."""
    return module in sys.modules and isinstance(data, getattr(sys.modules[module], class_name))


@contextmanager
def _blaming_data() -> Iterator[None]:
    try:
        yield
    except (ValueError, OverflowError, pa.ArrowTypeError, pa.ArrowNotImplementedError) as error:
        raise InvalidInputError(f"data: {'; '.join(map(str, error.args))}") from error
