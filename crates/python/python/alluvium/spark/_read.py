from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession, types
from pyspark.sql.pandas.types import from_arrow_type, to_arrow_schema

from .. import _native
from .._arguments import Filter, Names, ScanRequest
from .._table import Table
from ._tasks import open_in_task, task_for_each


def read(
    spark: SparkSession,
    table: Table,
    columns: Names | None = None,
    filter: Filter | None = None,
    *,
    snapshot: int | None = None,
    tag: str | None = None,
) -> DataFrame:
    """Like `Table.scan`, with a task for each split. The frame stays at the snapshot of this call.

    Only the columns and filter given here spare any reading; Spark's own come afterwards.
    """
    address, request = table._address, ScanRequest.of(columns, filter, snapshot, tag)
    stored, splits = _native.Scan(table._native.get(), request).splits()
    schema = _spark_struct(stored)
    wanted = to_arrow_schema(schema)

    def read_split(split: bytes) -> Iterator[pa.RecordBatch]:
        batches = _native.Scan(open_in_task(address), request).read(split)
        while (rows := batches.next_batch()) is not None:
            yield pa.record_batch(list(map(_cast, rows.columns, wanted.types)), wanted)

    return task_for_each(spark, splits, read_split, schema)


def _cast(column: pa.Array, to: pa.DataType) -> pa.Array:
    """Spark's timestamps end at microseconds."""
    return pc.cast(column, options=pc.CastOptions(to, allow_time_truncate=True))


def _spark_struct(fields: pa.Schema | pa.StructType) -> types.StructType:
    return types.StructType(
        [types.StructField(field.name, _spark_type(field.type), field.nullable) for field in fields]
    )


def _spark_type(kind: pa.DataType) -> types.DataType:
    """As Paimon's own connector has them."""
    if pa.types.is_time(kind):
        return types.IntegerType()
    if pa.types.is_struct(kind):
        return _spark_struct(kind)
    if pa.types.is_map(kind):
        key, value = _spark_type(kind.key_type), _spark_type(kind.item_type)
        return types.MapType(key, value, kind.item_field.nullable)
    if pa.types.is_list(kind):
        return types.ArrayType(_spark_type(kind.value_type), kind.value_field.nullable)
    return from_arrow_type(kind, prefer_timestamp_ntz=True)
