"""Arrow batches as rows of bytes, for Spark to move without looking inside.

A batch is an Arrow stream cut into pieces. They are small because Spark 4.0 gives Python 10,000
rows at a time whatever their size. Laid end to end again, they are one stream after another.
"""

import io
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

PIECE_SIZE_BYTES = 4 << 10


def cut(rows: pa.RecordBatch) -> pa.BinaryArray:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema) as stream:
        stream.write_batch(rows)
    encoded = sink.getvalue()
    offsets = pa.array([*range(0, encoded.size, PIECE_SIZE_BYTES), encoded.size], pa.int32())
    buffers = [None, offsets.buffers()[1], encoded]
    return pa.Array.from_buffers(pa.binary(), len(offsets) - 1, buffers)


def join(pieces: Iterable[pa.Array]) -> Iterator[pa.RecordBatch]:
    file = io.BufferedReader(_EndToEnd(pieces))
    while file.peek(1):
        yield from pa.ipc.open_stream(file)


class _EndToEnd(io.RawIOBase):
    def __init__(self, pieces: Iterable[pa.Array]) -> None:
        self._unread = (_bytes_of(array) for array in pieces if len(array))
        self._current = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        current = self._current or next(self._unread, self._current)
        size = min(len(buffer), len(current))
        buffer[:size], self._current = current[:size], current[size:]
        return size


def _bytes_of(pieces: pa.Array) -> memoryview:
    assert pieces.offset == 0, "an array that Spark has sent is no slice"
    size = pc.sum(pc.binary_length(pieces)).as_py()
    return memoryview(pieces.buffers()[2]).cast("B")[:size]
