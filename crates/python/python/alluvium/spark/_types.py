"""Between a table's types and Spark's, which has no TIME and ends at microseconds."""

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import types
from pyspark.sql.pandas.types import from_arrow_type

from .._values import type_of


def to_spark(rows: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    options = (pc.CastOptions(kind, allow_time_truncate=True) for kind in schema.types)
    columns = [
        pc.cast(column, options=own) for column, own in zip(rows.columns, options, strict=True)
    ]
    return pa.record_batch(columns, schema)


def from_spark(rows: pa.RecordBatch, names: list[str], schema: pa.Schema) -> pa.RecordBatch:
    """Gives the columns their names back, and takes an INT for a TIME as milliseconds."""
    kinds = map(_with_times, rows.schema.types, (type_of(name, schema) for name in names))
    return pa.record_batch(list(map(pa.Array.cast, rows.columns, kinds)), names)


def _with_times(given: pa.DataType, stored: pa.DataType | None) -> pa.DataType:
    if stored is None:
        return given
    if pa.types.is_time(stored) and pa.types.is_int32(given):
        return stored
    if pa.types.is_struct(stored) and pa.types.is_struct(given):
        return pa.struct(f.with_type(_with_times(f.type, type_of(f.name, stored))) for f in given)
    if pa.types.is_map(stored) and pa.types.is_map(given):
        key = _with_times(given.key_type, stored.key_type)
        return pa.map_(key, _with_times(given.item_type, stored.item_type))
    if pa.types.is_list(stored) and pa.types.is_list(given):
        return pa.list_(_with_times(given.value_type, stored.value_type))
    return given


def spark_struct(fields: pa.Schema | pa.StructType) -> types.StructType:
    return types.StructType(
        [types.StructField(field.name, _spark_type(field.type), field.nullable) for field in fields]
    )


def _spark_type(kind: pa.DataType) -> types.DataType:
    """As Paimon's own connector has them."""
    if pa.types.is_time(kind):
        return types.IntegerType()
    if pa.types.is_struct(kind):
        return spark_struct(kind)
    if pa.types.is_map(kind):
        key, value = _spark_type(kind.key_type), _spark_type(kind.item_type)
        return types.MapType(key, value, kind.item_field.nullable)
    if pa.types.is_list(kind):
        return types.ArrayType(_spark_type(kind.value_type), kind.value_field.nullable)
    return from_arrow_type(kind, prefer_timestamp_ntz=True)
