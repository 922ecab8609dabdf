"""One exception for each remedy."""


class Error(Exception):
    """The base of all. On its own, it is a bug in Alluvium."""

    committed_snapshot_id: int | None = None
    """If only a commit's compaction failed: the snapshot that has its rows."""


class InvalidInputError(Error, ValueError):
    """A row does not fit the table: fix the data."""


class InvalidArgumentError(Error, ValueError):
    """A name, schema, filter or option is wrong: fix the call."""


class UnsupportedError(Error):
    """The table uses a Paimon feature that Alluvium lacks: use another engine for it."""


class NotFoundError(Error, LookupError):
    """A table, snapshot, tag or file is missing."""


class AlreadyExistsError(Error):
    """The table or tag exists already, or the message has been committed."""


class ConflictError(Error):
    """Another job changed the table first: open it again, and redo the uncommitted work."""


class CommitUnknownError(Error):
    """A commit may or may not have landed: look at the table before writing again."""


class CorruptError(Error):
    """A file of the table is damaged: repair or restore it."""


class StorageError(Error, OSError):
    """The storage failed: try again once it works."""
