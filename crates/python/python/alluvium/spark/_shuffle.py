"""Brings each bucket's rows to one task, in the DataFrame's order.

Rows cross the shuffle in parcels of Arrow, so the JVM hashes, sorts and converts one value for many
of them. Each piece of a parcel carries the number of its source partition and its place there.
Sorting by those restores the order, in whichever order the blocks were fetched.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import count

import pyarrow as pa
from pyspark.sql import DataFrame

from .. import _native
from .._handles import TableAddress
from ._parcels import cut, join
from ._tasks import current_task, open_in_task

MIN_GATHERED_SIZE_BYTES, MAX_GATHERED_SIZE_BYTES = 4 << 20, 64 << 20
PARCEL_SIZE_BYTES = 128 << 10
PIECES = "label INT, source INT, place BIGINT, piece BINARY"


def shuffle(
    frame: DataFrame,
    as_stored: Callable[[pa.RecordBatch], pa.RecordBatch],
    address: TableAddress,
    kind_column: str | None,
    task_count: int,
) -> DataFrame:
    """Gives partitions for `unpack`."""
    labels = labels_of_partitions(task_count)
    gathered_size_bytes = min(task_count * PARCEL_SIZE_BYTES, MAX_GATHERED_SIZE_BYTES)

    def pack(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        router = _native.Shuffle(open_in_task(address), task_count)
        source, place = current_task().partitionId(), 0
        for rows in map(as_stored, _gathered(batches, gathered_size_bytes)):
            for task, indices in router.split(rows.drop_columns(kind_column or [])):
                pieces = cut(rows.take(indices))
                yield pa.record_batch(
                    {
                        "label": pa.repeat(pa.scalar(labels[task], pa.int32()), len(pieces)),
                        "source": pa.repeat(pa.scalar(source, pa.int32()), len(pieces)),
                        "place": pa.array(range(place, place + len(pieces))),
                        "piece": pieces,
                    }
                )
                place += len(pieces)

    shuffled = frame.mapInArrow(pack, PIECES).repartition(task_count, "label")
    return shuffled.sortWithinPartitions("source", "place").select("piece")


def unpack(pieces: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    return _gathered(join(batch[0] for batch in pieces))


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


def _gathered(batches: Iterable[pa.RecordBatch], wanted_bytes: int = 0) -> Iterator[pa.RecordBatch]:
    """Joins small batches, so that each bucket's share of one is still worth handling."""
    waiting: list[pa.RecordBatch] = []
    size_bytes = 0
    for batch in batches:
        waiting.append(batch)
        size_bytes += batch.nbytes
        if size_bytes >= max(wanted_bytes, MIN_GATHERED_SIZE_BYTES):
            yield pa.concat_batches(waiting)
            waiting, size_bytes = [], 0
    if waiting:
        yield pa.concat_batches(waiting)
