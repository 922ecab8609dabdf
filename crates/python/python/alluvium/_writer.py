from dataclasses import dataclass
from typing import Self

import pyarrow as pa

from . import _native
from ._inputs import Data, batches


@dataclass(frozen=True, repr=False)
class CommitMessage:
    """Files that are written and durable, but not yet part of the table.

    Pickle it, or store `bytes(message)` and restore it with `CommitMessage(stored)`. The encoding
    carries its version, and later releases read it.
    """

    encoded: bytes

    def __bytes__(self) -> bytes:
        return self.encoded

    def __repr__(self) -> str:
        return f"<alluvium.CommitMessage of {len(self.encoded)} bytes>"

    def __reduce__(self) -> tuple[type[Self], tuple[bytes]]:
        return type(self), (self.encoded,)


# Stored pickles must not depend on a private module's name.
CommitMessage.__module__ = "alluvium"


class Writer:
    """The first phase of a write; `Table.writer` opens one. Any failure closes it."""

    def __init__(self, native: _native.Writer, schema: pa.Schema, keeps_missing: bool) -> None:
        self._native = native
        self._schema = schema
        self._keeps_missing = keeps_missing

    def write(self, data: Data) -> None:
        """Write rows, which `Table.write` describes."""
        try:
            for batch in batches(data, self._schema, self._keeps_missing):
                self._native.write(batch)
        except BaseException:
            # Nobody could tell which of the rows it has.
            self.close()
            raise

    def prepare(self) -> CommitMessage:
        """Write out the rows, wait for their compaction, and close."""
        return CommitMessage(self._native.prepare())

    def close(self) -> None:
        """Discard what is not prepared."""
        self._native.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
