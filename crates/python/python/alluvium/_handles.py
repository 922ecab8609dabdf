"""What opens a catalog or table again, after a fork or in another process."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from . import _native
from ._arguments import Pairs
from .errors import ConflictError

T = TypeVar("T")


class PerProcess(Generic[T]):
    """A native object, opened on first use in each process. Only the way to open it is pickled."""

    def __init__(self, open_again: Callable[[], T], opened: T | None = None) -> None:
        self._open = open_again
        self._current = None if opened is None else (os.getpid(), opened)

    def get(self) -> T:
        current = self._current
        if current is None or current[0] != os.getpid():
            current = self._current = (os.getpid(), self._open())
        return current[1]

    def __reduce__(self) -> tuple[Any, ...]:
        return PerProcess, (self._open,)


@dataclass(frozen=True)
class CatalogAddress:
    warehouse: str
    options: Pairs = field(repr=False)  # They hold credentials.
    memory: str | None
    threads: int | None
    temp_dir: str | None

    def open(self) -> _native.Catalog:
        return _native.Catalog(
            self.warehouse, self.options, self.memory, self.threads, self.temp_dir
        )


@dataclass(frozen=True)
class TableAddress:
    catalog: CatalogAddress
    name: str
    schema_id: int
    schema_time_millis: int
    options: Pairs

    def open(self, catalog: PerProcess[_native.Catalog]) -> _native.Table:
        table = catalog.get().table(self.name, self.schema_id, self.options)
        if table.facts()["schema_time_millis"] != self.schema_time_millis:
            raise ConflictError(f"table {self.name} is another than the one that was opened")
        return table
