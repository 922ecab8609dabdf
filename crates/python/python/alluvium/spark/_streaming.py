from collections.abc import Callable

from pyspark.sql import DataFrame

from .. import _native
from .._arguments import MissingColumns
from .._table import Table
from ..errors import ConflictError, InvalidArgumentError
from ._write import prepare

QUERY_ID = "sql.streaming.queryId"


def sink(
    table: Table,
    job: str,
    *,
    kind_column: str | None = None,
    missing_columns: MissingColumns = None,
    parallelism: int | None = None,
) -> Callable[[DataFrame, int], None]:
    """A function for `foreachBatch` that commits each micro-batch exactly once.

    The batch's id is committed with its rows, so a batch that Spark repeats after a crash is passed
    over. The query's id is too, because under a new checkpoint the batch ids start again.

    Args:
        job: The name under which the table remembers the query. Give each query its own.
        kind_column: As for `write`.
        missing_columns: As for `write`.
        parallelism: As for `write`.
    """
    table.last_commit(job)  # Refuses a bad name before the query starts.

    def write_batch(frame: DataFrame, batch_id: int) -> None:
        query_id = frame.sparkSession.sparkContext.getLocalProperty(QUERY_ID)
        if query_id is None:
            raise InvalidArgumentError("a sink works only within foreachBatch")
        committer, position = _native.Committer(table._native.get(), job), f"query {query_id}"
        last_id, last_position = committer.recover() or (-1, position)
        if last_position != position or batch_id < last_id:
            raise ConflictError(
                f"job {job!r} has committed batch {last_id} of {last_position}, but this is batch "
                f"{batch_id} of {position}; use the job's latest checkpoint, or another job name"
            )
        if batch_id == last_id:
            # A stateful query saves its state only if the batch is computed.
            frame.write.format("noop").mode("append").save()
            return
        prepared = prepare(frame, table, False, kind_column, missing_columns, parallelism)
        prepared.commit(committer, batch_id, position)

    return write_batch
