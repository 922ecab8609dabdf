import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from ._arguments import Names, Options, Pairs, names, number, pairs
from ._handles import CatalogAddress, PerProcess
from ._inputs import schema_of
from ._table import Table


@dataclass(frozen=True)
class Definition:
    columns: Pairs | pa.Schema
    primary_key: list[str]
    partition_by: list[str]
    options: Pairs
    comment: str | None


class Catalog:
    """A warehouse directory, or a REST, Hive or JDBC catalog.

    A table's name is `database.table`, or just `table` in the database `default`. Threads can share
    a catalog and its tables, and both survive a fork and pickling.
    """

    def __init__(
        self,
        warehouse: str | os.PathLike[str],
        options: Options | None = None,
        *,
        memory: int | str | None = None,
        threads: int | None = None,
        temp_dir: str | os.PathLike[str] | None = None,
    ) -> None:
        """
        Args:
            warehouse: A directory or URL, or a REST catalog's name. If it is empty, the option
                `warehouse` or the server decides.
            options: Paimon's catalog options, such as `metastore` and `uri`, and those for the
                store, such as `s3.endpoint`. A pickle has them too.
            memory: The budget of all its tables together, in bytes or as `"1gb"`. 512 MiB if None.
            threads: The threads that compute. One per core if None.
            temp_dir: Where rows are spilled.
        """
        given = dict(pairs(options))
        place = os.fspath(warehouse) or given.get("warehouse", "")
        if given.get("warehouse") == place:
            del given["warehouse"]
        metastore = given.get("metastore", "filesystem").lower()
        is_directory = metastore == "filesystem" or (metastore != "rest" and place)
        self._address = CatalogAddress(
            _absolute(place) if is_directory else place,
            tuple(given.items()),
            None if memory is None else str(memory),
            number("threads", threads),
            None if temp_dir is None else os.path.abspath(temp_dir),
        )
        self._native = PerProcess(self._address.open, self._address.open())

    def create_table(
        self,
        name: str,
        schema: Any,
        *,
        primary_key: Names = (),
        partition_by: Names = (),
        options: Options | None = None,
        comment: str | None = None,
    ) -> Table:
        """Create a table, and its database if need be.

        Args:
            schema: An Arrow, polars or Spark schema, a data frame, or a dict of Paimon's type
                names such as `{"k": "BIGINT", "amount": "DECIMAL(12, 2)"}`.
            options: Paimon's table options, which are stored.
        """
        is_typed = isinstance(schema, Mapping) and all(isinstance(t, str) for t in schema.values())
        columns = tuple(schema.items()) if is_typed else schema_of(schema)
        keys = names(primary_key), names(partition_by)
        definition = Definition(columns, *keys, pairs(options), comment)
        created = self._native.get().create_table(name, definition)
        return Table(self._address, self._native, created, ())

    def table(self, name: str, options: Options | None = None) -> Table:
        """Open a table at its latest schema, with tuning or scan options that are not stored."""
        overrides = pairs(options)
        opened = self._native.get().table(name, None, overrides)
        return Table(self._address, self._native, opened, overrides)

    def drop_table(self, name: str) -> None:
        """Delete a table with all its files and history."""
        self._native.get().drop_table(name)

    def databases(self) -> list[str]:
        return self._native.get().databases()

    def tables(self, database: str = "default") -> list[str]:
        return self._native.get().tables(database)

    def __repr__(self) -> str:
        return f"<alluvium.Catalog {self._address.warehouse!r}>"


def _absolute(warehouse: str) -> str:
    """Another process may have another working directory."""
    is_url = "://" in warehouse or warehouse.startswith("file:")
    return warehouse if is_url else os.path.join(os.getcwd(), os.path.expanduser(warehouse))
