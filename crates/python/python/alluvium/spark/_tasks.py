"""What the tasks of all jobs have in common."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from zipimport import zipimporter

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from .. import _native
from .._handles import PerProcess, TableAddress


def current_task() -> TaskContext:
    task = TaskContext.get()
    assert task is not None, "only a task calls this"
    return task


def open_in_task(address: TableAddress) -> _native.Table:
    """The table with this task's cores, and a memory budget of its own."""
    _forget_archives()
    spill_directory = os.environ.get("SPARK_LOCAL_DIRS", "").split(",")[0] or None
    catalog = replace(
        address.catalog,
        threads=current_task().cpus(),
        temp_dir=address.catalog.temp_dir or spill_directory,
    )
    return _open(replace(address, catalog=catalog))


def _forget_archives() -> None:
    """Before each task, PySpark has every cached importer read its archive again. Until Python 3.13
    that costs more than a small write. An importer that is needed again is made anew."""
    for path, importer in list(sys.path_importer_cache.items()):
        if isinstance(importer, zipimporter):
            del sys.path_importer_cache[path]


@lru_cache(maxsize=1)
def _open(address: TableAddress) -> _native.Table:
    """Spark reuses its Python workers, and a table that stays open reads only new manifests."""
    return address.open(PerProcess(address.catalog.open))


def task_for_each(
    spark: SparkSession,
    items: Sequence[bytes],
    work: Callable[[bytes], Iterator[pa.RecordBatch]],
    schema: StructType | str,
) -> DataFrame:
    def run(numbers: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in numbers:
            for number in batch.column(0).to_pylist():
                yield from work(items[number])

    return spark.range(len(items), numPartitions=len(items) or 1).mapInArrow(run, schema)  # type: ignore[arg-type]
