use alluvium_commit::{JobCommit, Overwrite};
use alluvium_core::options::Access;
use alluvium_core::{
    Cancellation, CommitOutcome, Error, ErrorKind, Precondition, Result, RowKind, RowLevelChange,
};
use alluvium_write::{Assigner, BucketRouter, Changes, Checkpoint, SinkWrite};
use arrow::array::RecordBatch;

use super::overwrite::Replaced;
use crate::{ColumnGuard, MissingColumns, MissingColumnsAdvice, PreparedCommit, Table, TableSink};

const ADVICE: MissingColumnsAdvice = MissingColumnsAdvice {
    keep: "MissingColumns::Keep to the writer's missing_columns",
    null: "MissingColumns::Null",
};

/// Writes rows to a table, compacting in the background. Rows become visible when committed;
/// dropping the writer discards the others.
///
/// Several writers can share a table with fixed buckets or without a key; the later commit wins a
/// key.
#[derive(Debug)]
pub struct TableWriter {
    sink: TableSink,
    columns: ColumnGuard,
    router: BucketRouter,
    assigner: Option<Assigner>,
    buckets: SinkWrite,
    is_overwrite: bool,
    replaced: Option<Replaced>,
    /// The rows that the next commit takes out of their files.
    pub(super) row_level_change: Option<RowLevelChange>,
    cancellation: Cancellation,
    next_identifier: i64,
    /// After most failures, the writer's idea of the table is wrong.
    failure: Option<Error>,
}

impl TableWriter {
    pub(crate) fn new(
        table: &Table,
        commit_user: Option<&str>,
        overwrite: Option<Overwrite>,
    ) -> Result<Self> {
        table.check_support(Access::Write)?;
        let cancellation = Cancellation::default();
        let is_overwrite = overwrite.is_some();
        let columns =
            ColumnGuard::of_overwrite(table, MissingColumns::Refuse, overwrite.clone(), ADVICE)?;
        let sink = TableSink::new(table, commit_user, overwrite, &cancellation)?;
        let router = sink.router(1)?;
        Ok(Self {
            assigner: sink.assigner(router.slot_count())?,
            buckets: sink.writer()?,
            sink,
            columns,
            router,
            is_overwrite,
            replaced: None,
            row_level_change: None,
            cancellation,
            next_identifier: 1,
            failure: None,
        })
    }

    pub(crate) fn replacing(self, replaced: Replaced) -> Self {
        Self { replaced: Some(replaced), ..self }
    }

    /// Says what rows do to the columns that their batch lacks. An overwrite cannot keep them.
    pub fn missing_columns(self, policy: MissingColumns) -> Result<Self> {
        let guard = self.columns.with_policy(policy)?;
        Ok(self.with_column_guard(guard))
    }

    /// Sets the guard, for an interface that spells [`MissingColumns`] in its own way.
    #[doc(hidden)]
    #[must_use]
    pub fn with_column_guard(self, columns: ColumnGuard) -> Self {
        Self { columns, ..self }
    }

    /// Lets another thread stop the writer's long work. The writer then fails.
    pub fn cancellation_handle(&self) -> Cancellation {
        self.cancellation.clone()
    }

    /// The last commit of this writer's commit user: see [`TableCommitter::recover`](crate::TableCommitter::recover). Call it before
    /// writing, and go on from its position.
    pub fn recover(&mut self) -> Result<Option<JobCommit>> {
        let last = self.sink.committer().recover()?;
        self.next_identifier = self
            .next_identifier
            .max(last.as_ref().map_or(1, |last| last.identifier.saturating_add(1)));
        Ok(last)
    }

    /// Inserts rows, or replaces those with the same keys.
    ///
    /// Columns match by name, and types convert where no value changes. A missing column is null,
    /// but is refused where that could erase stored values: see [`Self::missing_columns`].
    /// If a row is bad, nothing of the batch is written, [`Error::row_index`] names the row, and
    /// the writer stays usable.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.write_kinds(batch, None)
    }

    /// Like [`Self::write`], with a kind for each row. A table's `rowkind.field` outranks them.
    pub fn write_changes(&mut self, batch: &RecordBatch, kinds: &[RowKind]) -> Result<()> {
        self.write_kinds(batch, Some(kinds))
    }

    /// Makes the rows written so far visible. Running compactions join a later commit.
    pub fn commit(&mut self) -> Result<CommitOutcome> {
        self.refuse_if_overwriting()?;
        self.prepare_and_commit(false, |prepared| prepared)
    }

    /// Like [`Self::commit`], and stores with the rows how far your source has been read.
    pub fn commit_at(&mut self, position: &str) -> Result<CommitOutcome> {
        self.refuse_if_overwriting()?;
        self.prepare_and_commit(false, |prepared| prepared.at_position(position))
    }

    /// Waits for compaction, commits and closes the writer.
    pub fn finish(self) -> Result<CommitOutcome> {
        self.finish_if(Vec::new())
    }

    /// Like [`Self::finish`], with a position as in [`Self::commit_at`].
    #[doc(hidden)]
    pub fn finish_at(mut self, position: &str) -> Result<CommitOutcome> {
        self.prepare_and_commit(true, |prepared| prepared.at_position(position))
    }

    pub(crate) fn job_id(&self) -> &str {
        self.sink.job_id()
    }

    pub(crate) fn finish_if(mut self, preconditions: Vec<Precondition>) -> Result<CommitOutcome> {
        self.prepare_and_commit(true, |prepared| prepared.requiring(preconditions))
    }

    /// Writes rows that were read from the table, as they are.
    pub(crate) fn write_stored(&mut self, batch: RecordBatch) -> Result<()> {
        self.guarded(|writer| writer.route_and_write(Changes::stored(batch)))
    }

    /// The first phase of a two-phase write: flushes the rows written so far. Identifiers must
    /// rise, and every prepared commit must be committed, in order, for the writer to go on.
    pub fn prepare_commit(
        &mut self,
        identifier: i64,
        wait_for_compaction: bool,
    ) -> Result<PreparedCommit> {
        self.refuse_if_overwriting()?;
        self.guarded(|writer| {
            writer.prepare(Checkpoint { id: identifier, is_last: wait_for_compaction })
        })
    }

    /// The first phase of [`Self::finish`], also for an overwrite. A [`TableCommitter`](crate::TableCommitter) publishes
    /// what all the writers of a job have prepared under one identifier.
    ///
    /// A committer without a commit user refuses to publish it twice, and also refuses it once a
    /// snapshot that came after it has expired.
    pub fn prepare_finish(mut self, identifier: i64) -> Result<PreparedCommit> {
        let since =
            self.sink.table().loaded().snapshots().latest()?.map(|latest| latest.identity());
        let checkpoint = Checkpoint { id: identifier, is_last: true };
        let prepared = self.guarded(|writer| writer.prepare(checkpoint))?;
        let schema = self.sink.table().schema();
        Ok(prepared.replacing(self.replaced).requiring(vec![
            Precondition::SameTable {
                schema_id: schema.id,
                schema_time_millis: schema.time_millis,
            },
            Precondition::Uncommitted { id: self.sink.job_id().to_owned(), since },
        ]))
    }

    /// Tells the writer that a prepared commit is in the table, so that it can close idle buckets.
    pub fn acknowledge(&mut self, outcome: &CommitOutcome) {
        self.buckets.acknowledge(outcome);
        if let Some(assigner) = &mut self.assigner {
            assigner.acknowledge(outcome);
        }
    }

    /// How many buckets hold a writer's state in memory.
    #[doc(hidden)]
    pub fn open_bucket_count(&self) -> usize {
        self.buckets.open_bucket_count()
    }

    /// How many partitions have their dynamic-bucket index in memory.
    #[doc(hidden)]
    pub fn indexed_partition_count(&self) -> usize {
        self.assigner.as_ref().map_or(0, Assigner::loaded_partition_count)
    }

    fn refuse_if_overwriting(&self) -> Result<()> {
        if self.is_overwrite {
            Err(Error::invalid_argument(
                "an overwrite is a single commit; call finish or prepare_finish",
            ))
        } else {
            Ok(())
        }
    }

    /// A bad row or argument is refused before anything changes; any other failure is final.
    fn guarded<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone().context("the writer has failed"));
        }
        work(self).inspect_err(|error| {
            if !matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::InvalidArgument) {
                self.failure = Some(error.clone());
            }
        })
    }

    fn write_kinds(&mut self, batch: &RecordBatch, kinds: Option<&[RowKind]>) -> Result<()> {
        self.guarded(|writer| {
            let changes = writer.sink.changes(batch, kinds)?;
            let unchanged = writer.columns.check(batch, kinds, None)?;
            writer.route_and_write(changes.with_unchanged(unchanged))
        })
    }

    fn route_and_write(&mut self, mut changes: Changes) -> Result<()> {
        let mut routes = self.router.route(&mut changes)?;
        if let Some(assigner) = &mut self.assigner {
            (changes, routes) = assigner.assign(changes, &routes)?;
        }
        self.buckets.write(&changes, &routes)
    }

    fn prepare(&mut self, checkpoint: Checkpoint) -> Result<PreparedCommit> {
        let messages = self.buckets.prepare_commit(checkpoint)?;
        self.next_identifier = checkpoint.id.saturating_add(1);
        let index = self.assigner.as_mut().map(|assigner| assigner.prepare_commit(checkpoint.id));
        Ok(self.sink.prepared(checkpoint, messages, index.transpose()?.unwrap_or_default()))
    }

    fn prepare_and_commit(
        &mut self,
        is_last: bool,
        complete: impl FnOnce(PreparedCommit) -> PreparedCommit,
    ) -> Result<CommitOutcome> {
        self.guarded(Self::recover)?;
        let mut prepared = self
            .guarded(|writer| writer.prepare(Checkpoint { id: writer.next_identifier, is_last }))?;
        if let Some(change) = self.row_level_change.take() {
            prepared = prepared.with_row_level_change(change);
        }
        let outcome = self.sink.committer().commit([complete(prepared)]);
        let outcome = outcome.inspect_err(|error| self.failure = Some(error.clone()))?;
        self.acknowledge(&outcome);
        Ok(outcome)
    }
}
