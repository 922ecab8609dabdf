from collections.abc import Iterable
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any

import pyarrow as pa

from . import _native
from ._arguments import (
    Filter,
    MissingColumns,
    Names,
    Overwrite,
    Pairs,
    Partition,
    ScanRequest,
    interval,
    number,
    partition_list,
    scope,
)
from ._handles import CatalogAddress, PerProcess, TableAddress
from ._inputs import Data, batches, key_columns
from ._results import CompactionResult, JobCommit, WriteResult
from ._stream import Stream
from ._writer import CommitMessage, Writer
from .errors import InvalidArgumentError, InvalidInputError


class Table:
    """A table at the schema that it had when a `Catalog` opened it. Reads see the latest rows.

    It is an Arrow stream of all its rows, so DuckDB and polars take it directly.
    """

    def __init__(
        self,
        catalog_address: CatalogAddress,
        catalog: PerProcess[_native.Catalog],
        native: _native.Table,
        overrides: Pairs,
    ) -> None:
        self._facts = facts = native.facts()
        version = facts["schema_id"], facts["schema_time_millis"]
        self._address = TableAddress(catalog_address, facts["name"], *version, overrides)
        self._native = PerProcess(partial(self._address.open, catalog), native)
        self._key_reader: tuple[ScanRequest, PerProcess[_native.KeyReader]] | None = None

    @property
    def name(self) -> str:
        """`database.table`"""
        return self._facts["name"]

    @property
    def location(self) -> str:
        return self._facts["location"]

    @property
    def schema(self) -> pa.Schema:
        return self._facts["schema"]

    @property
    def primary_key(self) -> list[str]:
        return list(self._facts["primary_key"])

    @property
    def partition_by(self) -> list[str]:
        return list(self._facts["partition_by"])

    @property
    def options(self) -> dict[str, str]:
        """Those that are stored."""
        return dict(self._facts["options"])

    def latest_snapshot_id(self) -> int | None:
        return self._native.get().latest_snapshot_id()

    def create_tag(self, name: str, snapshot: int | None = None) -> int:
        """Keep a snapshot, by default the latest, under a name. Returns its id."""
        return self._native.get().create_tag(name, number("snapshot", snapshot))

    def write(
        self,
        data: Data,
        *,
        overwrite: Overwrite = False,
        kind_column: str | None = None,
        missing_columns: MissingColumns = None,
        commit_rows: int | None = None,
        commit_interval: timedelta | float | None = None,
    ) -> WriteResult:
        """Insert rows, or merge them with those of the same keys. By default it is one commit.

        Columns match by name, and types convert where no value changes.
        Arrow's buffers are shared, not copied, so they must not change during the call.

        Args:
            data: Any Arrow stream, a pandas or polars frame, a dict of columns, a list of dicts,
                or an iterable of such.
            overwrite: True replaces the partitions that get rows, or the whole table if it has
                none or `dynamic-partition-overwrite` is off. A dict of partition columns' values
                replaces the partitions that it selects.
            kind_column: A further column of the data, with `+I`, `-U`, `+U` or `-D` for each row.
            missing_columns: What a row that replaces another does to a column that the data lacks:
                "keep" leaves the stored value, and "null" erases it. By default the write fails if
                it could erase one.
            commit_rows: Commit after so many rows, too.
            commit_interval: Commit this often, too. A number is seconds.
        """
        policy = number("commit_rows", commit_rows), interval("commit_interval", commit_interval)
        job = _native.WriteJob(
            self._native.get(), scope(overwrite), kind_column, missing_columns, *policy
        )
        try:
            has_columns = False
            for batch in batches(data, self.schema, missing_columns == "keep"):
                has_columns |= batch.num_columns > 0
                if not job.write(batch):
                    break
            if overwrite is True and not has_columns:
                raise InvalidInputError(
                    "data has neither rows nor columns, so overwrite=True is refused; to leave no "
                    "rows on purpose, write table.schema.empty_table()"
                )
            job.finish()
        except BaseException as error:
            if row_count := job.cancel():
                error.add_note(f"The first {row_count} rows are committed to {self.name}")
            raise
        return WriteResult(*job.progress())

    def writer(
        self,
        *,
        overwrite: Overwrite = False,
        kind_column: str | None = None,
        missing_columns: MissingColumns = None,
    ) -> Writer:
        """Start a write in two phases, with the arguments of `write`. `commit` ends it."""
        native = _native.Writer(self._native.get(), scope(overwrite), kind_column, missing_columns)
        return Writer(native, self.schema, missing_columns == "keep")

    def commit(
        self,
        messages: CommitMessage | Iterable[CommitMessage],
        *,
        job: str | None = None,
        identifier: int | None = None,
        position: str | None = None,
    ) -> int | None:
        """Publish what writers prepared, all or nothing. A later message wins a key.

        With a job, the call does nothing if that has got as far as `identifier`. Without one, a
        message that has been committed before is an `AlreadyExistsError`.

        Args:
            job: The name under which the table remembers commits.
            identifier: A number that rises with each commit of the job.
            position: Text that `last_commit` gives back, such as a source's offset.

        Returns:
            The newest snapshot that it published, if any.
        """
        if (job is None) != (identifier is None) or job is None and position is not None:
            raise InvalidArgumentError("job and identifier go together, and position needs both")
        listed = [messages] if isinstance(messages, CommitMessage) else list(messages)
        if not all(isinstance(message, CommitMessage) for message in listed):
            raise TypeError("messages must be what Writer.prepare returns")
        identifier = number("identifier", identifier, least=0)
        committer = _native.Committer(self._native.get(), job)
        if identifier is not None and (last := committer.recover()) and identifier <= last[0]:
            return None
        encoded = list(map(bytes, listed or [self.writer().prepare()]))
        return committer.commit(encoded, identifier, position, may_be_repeated=True)

    def last_commit(self, job: str) -> JobCommit | None:
        """Where a job has got to, even if its snapshots have expired."""
        last = _native.Committer(self._native.get(), job).recover()
        return None if last is None else JobCommit(*last)

    def compact(
        self, *, full: bool = False, partitions: Partition | Iterable[Partition] | None = None
    ) -> CompactionResult:
        """Compact as the table's options call for, or with `full` into one run a bucket.

        Args:
            partitions: A dict of partition columns' values, or a list of such. All if None.
        """
        compaction = _native.Compaction(self._native.get(), full, partition_list(partitions))
        return CompactionResult(*compaction.run())

    def scan(
        self,
        columns: Names | None = None,
        filter: Filter | None = None,
        *,
        snapshot: int | None = None,
        tag: str | None = None,
        limit: int | None = None,
        system_table: str | None = None,
    ) -> Stream:
        """Stream the merged rows.

        Args:
            filter: SQL's spelling such as `"amount > 5 AND city IN ('Oslo')"`, a tuple such as
                `("city", "=", name)`, or a list of those, all of which must hold.
            snapshot: Read this earlier state, with the columns that it had.
            tag: Read the snapshot that this tag keeps.
            system_table: Read `"snapshots"`, `"files"` or another in the table's place.
        """
        request = ScanRequest.of(columns, filter, snapshot, tag)
        request = replace(request, limit=number("limit", limit, 0), system_table=system_table)
        return Stream(partial(_read, self._native, request))

    def to_arrow(
        self,
        columns: Names | None = None,
        filter: Filter | None = None,
        *,
        snapshot: int | None = None,
        tag: str | None = None,
        limit: int | None = None,
    ) -> pa.Table:
        """All of a `scan`, in memory."""
        return self.scan(columns, filter, snapshot=snapshot, tag=tag, limit=limit).to_arrow()

    def lookup(
        self,
        keys: Data,
        columns: Names | None = None,
        *,
        snapshot: int | None = None,
        tag: str | None = None,
    ) -> pa.Table:
        """The rows of these primary keys, in their order. A missing key has none.

        Args:
            keys: The key's columns as any data that `write` takes, or a list of tuples; or if the
                key is one column, its values. Many at once are much faster than each alone.
        """
        request, cached = ScanRequest.of(columns, None, snapshot, tag), self._key_reader
        # A tag may have been moved, or a snapshot rolled back.
        if cached is None or cached[0] != request or request.state is not None:
            cached = request, PerProcess(partial(_open_key_reader, self._native, request))
            self._key_reader = cached
        reader = cached[1].get()
        wanted = batches(key_columns(keys, self.primary_key), self.schema)
        found = [rows for batch in wanted for rows in reader.get(batch)]
        return pa.Table.from_batches(found, reader.schema())

    def changelog(
        self, start: int | None = None, end: int | None = None, *, kind_column: str = "rowkind"
    ) -> Stream:
        """The changes of the snapshots from `start` to `end`, each row after its kind.

        They are what the `changelog-producer` wrote, or without one the rows that were added. Both
        ends count; by default they are the earliest snapshot and the latest.
        """
        ends = number("start", start), number("end", end, least=0)
        return Stream(partial(_read_changelog, self._native, *ends, kind_column))

    def tail(
        self,
        start: int | None = None,
        *,
        consumer: str | None = None,
        follow: bool = True,
        kind_column: str = "rowkind",
    ) -> Stream:
        """The latest rows as inserts, and then the changes as they are committed.

        Args:
            start: Begin with the changes of this snapshot instead.
            consumer: Keep the stream's place in the table under this name, and go on from there.
                A snapshot counts as read once the batch after its last is asked for.
            follow: Wait for more at the end.
        """
        first = number("start", start)
        read = partial(_read_tail, self._native, first, consumer, follow, kind_column)
        return Stream(read, consumer is not None or "consumer-id" in self._all_options())

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.scan().__arrow_c_stream__(requested_schema)

    def __repr__(self) -> str:
        return f"<alluvium.Table {self.name!r} at {self.location!r}>"

    def _all_options(self) -> dict[str, str]:
        return self.options | dict(self._address.options)

    def _as_input(self) -> Stream:
        return self.scan()


def _read(table: PerProcess[_native.Table], request: ScanRequest) -> _native.Batches:
    return _native.Scan(table.get(), request).read(None)


def _open_key_reader(table: PerProcess[_native.Table], request: ScanRequest) -> _native.KeyReader:
    return _native.KeyReader(table.get(), request.columns, request.state)


def _read_changelog(table: PerProcess[_native.Table], *arguments: Any) -> _native.Batches:
    return _native.changelog(table.get(), *arguments)


def _read_tail(table: PerProcess[_native.Table], *arguments: Any) -> _native.Batches:
    return _native.tail(table.get(), *arguments)
