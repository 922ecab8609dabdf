"""Brings each bucket's rows to one task, in the DataFrame's order.

Rows cross the shuffle in parcels of Arrow, so the JVM hashes, sorts and converts one value for
thousands of them. A parcel carries the number of its source partition and its place there. Sorting
by those restores the order, in whichever order the blocks were fetched.
"""

from collections.abc import Iterable, Iterator
from itertools import count

import pyarrow as pa
from pyspark.sql import DataFrame

from .. import _native
from .._handles import TableAddress
from ._tasks import current_task, open_in_task

GATHERED_SIZE_BYTES = 8 << 20
PARCELS = "label INT, source INT, place BIGINT, rows BINARY"
PARCELS_IN_ARROW = pa.schema(
    {"label": pa.int32(), "source": pa.int32(), "place": pa.int64(), "rows": pa.binary()}
)


def shuffle(
    frame: DataFrame,
    names: list[str],
    address: TableAddress,
    kind_column: str | None,
    task_count: int,
) -> DataFrame:
    """Gives partitions for `unpack`. `names` are those of the frame's columns."""
    labels = labels_of_partitions(task_count)

    def pack(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        router = _native.Shuffle(open_in_task(address), task_count)
        source = current_task().partitionId()
        for place, rows in enumerate(_gathered(batches)):
            rows = rows.rename_columns(names)
            shares = router.split(rows.drop_columns([kind_column] if kind_column else []))
            columns = [
                [labels[task] for task, _ in shares],
                [source] * len(shares),
                [place] * len(shares),
                [_encode(rows.take(indices)) for _, indices in shares],
            ]
            yield pa.record_batch(columns, PARCELS_IN_ARROW)

    parcels = frame.mapInArrow(pack, PARCELS).repartition(task_count, "label")
    return parcels.sortWithinPartitions("source", "place").select("rows")


def unpack(parcels: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    streams = (pa.ipc.open_stream(rows.as_buffer()) for batch in parcels for rows in batch[0])
    return _gathered(batch for stream in streams for batch in stream)


def labels_of_partitions(partition_count: int) -> list[int]:
    """For each partition, a number that `repartition` sends there.

    Spark hashes what it is given. By their own numbers, some writers would share a task and leave
    others idle. Only the balance depends on this.
    """
    labels: dict[int, int] = {}
    candidates = count()
    while len(labels) < partition_count:
        label = next(candidates)
        labels.setdefault(_spark_hash(label) % partition_count, label)
    return [labels[partition] for partition in range(partition_count)]


def _spark_hash(number: int) -> int:
    """MurmurHash3 of one 32-bit word, with the seed 42."""
    mask = 0xFFFFFFFF

    def rotate(word: int, bit_count: int) -> int:
        return (word << bit_count | word >> 32 - bit_count) & mask

    word = rotate(number * 0xCC9E2D51 & mask, 15) * 0x1B873593 & mask
    state = (rotate(42 ^ word, 13) * 5 + 0xE6546B64 & mask) ^ 4
    state = (state ^ state >> 16) * 0x85EBCA6B & mask
    state = (state ^ state >> 13) * 0xC2B2AE35 & mask
    state ^= state >> 16
    return state - (state >> 31 << 32)


def _gathered(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Joins small batches, so that each bucket's share of one is still worth handling."""
    waiting: list[pa.RecordBatch] = []
    size_bytes = 0
    for batch in batches:
        waiting.append(batch)
        size_bytes += batch.nbytes
        if size_bytes >= GATHERED_SIZE_BYTES:
            yield pa.concat_batches(waiting)
            waiting, size_bytes = [], 0
    if waiting:
        yield pa.concat_batches(waiting)


def _encode(rows: pa.RecordBatch) -> memoryview:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema) as stream:
        stream.write_batch(rows)
    return memoryview(sink.getvalue())
