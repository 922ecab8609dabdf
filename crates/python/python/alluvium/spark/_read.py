from collections.abc import Iterator

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import to_arrow_schema

from .. import _native
from .._arguments import Filter, Names, ScanRequest
from .._table import Table
from ..errors import InvalidArgumentError
from ._tasks import open_in_task, task_for_each
from ._types import spark_struct, to_spark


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
    if request.columns == []:
        raise InvalidArgumentError("Spark cannot take rows without a column")
    stored, splits = _native.Scan(table._native.get(), request).splits()
    schema = spark_struct(stored)
    wanted = to_arrow_schema(schema)

    def read_split(split: bytes) -> Iterator[pa.RecordBatch]:
        batches = _native.Scan(open_in_task(address), request).read(split)
        while (rows := batches.next_batch()) is not None:
            yield to_spark(rows, wanted)

    return task_for_each(spark, splits, read_split, schema)
