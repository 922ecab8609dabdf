from collections.abc import Iterable, Iterator

import pyarrow as pa
from pyspark.sql import SparkSession

from .. import _native
from .._arguments import Partition, partition_list
from .._results import CompactionResult
from .._table import Table
from ._tasks import open_in_task, task_for_each


def compact(
    spark: SparkSession,
    table: Table,
    *,
    full: bool = False,
    partitions: Partition | Iterable[Partition] | None = None,
) -> CompactionResult:
    """Like `Table.compact`, with a task for each bucket and one commit."""
    address, selected = table._address, partition_list(partitions)
    compaction = _native.Compaction(table._native.get(), full, selected)

    def compact_bucket(task: bytes) -> Iterator[pa.RecordBatch]:
        result = _native.Compaction(open_in_task(address), full, []).run_task(task)
        yield pa.record_batch({"result": [result]})

    results = task_for_each(spark, compaction.plan_tasks(), compact_bucket, "result BINARY")
    return CompactionResult(*compaction.commit_tasks([bytes(row[0]) for row in results.collect()]))
