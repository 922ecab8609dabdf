use std::sync::Arc;

use alluvium_commit::{Committable, Committer};
use alluvium_core::{Cancellation, CommitMessage, CommitOutcome, Error, Result, RowKind};
use alluvium_format::TableStore;
use alluvium_write::{BucketRouter, Changes, Checkpoint, SinkWrite};
use arrow::array::RecordBatch;

use crate::Table;

/// Writes rows to a table, compacting in the background. Rows become visible when committed;
/// dropping the writer discards the others.
///
/// Two writers must not write the same bucket at the same time.
#[derive(Debug)]
pub struct TableWriter {
    router: BucketRouter,
    sink: SinkWrite,
    committer: TableCommitter,
    next_identifier: i64,
    /// After a failed commit, the writer's idea of the table is wrong.
    failure: Option<Error>,
}

/// Files that are written and durable, but not yet part of the table.
#[derive(Debug)]
#[must_use = "commit or abort it, or its files stay behind as orphans"]
pub struct PreparedCommit {
    location: String,
    identifier: i64,
    messages: Vec<CommitMessage>,
}

/// The second phase of a two-phase write: publishes what writers prepared.
#[derive(Debug)]
pub struct TableCommitter {
    store: Arc<TableStore>,
    committer: Committer,
}

impl TableWriter {
    pub(crate) fn new(table: &Table, committer: TableCommitter) -> Result<Self> {
        Ok(Self {
            router: BucketRouter::new(table.store())?,
            sink: SinkWrite::new(
                table.store(),
                committer.committer.user(),
                &Cancellation::default(),
            )?,
            committer,
            next_identifier: 1,
            failure: None,
        })
    }

    /// Inserts rows, or replaces those with the same keys.
    ///
    /// Columns match by name, a missing one is null, and types convert where no value changes.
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
        self.prepare_and_commit(false)
    }

    /// Waits for compaction, commits and closes the writer.
    pub fn finish(mut self) -> Result<CommitOutcome> {
        self.prepare_and_commit(true)
    }

    /// The first phase of a two-phase write: flushes the rows written so far. Identifiers must
    /// rise, and every prepared commit must be committed, in order, for the writer to go on.
    pub fn prepare_commit(
        &mut self,
        identifier: i64,
        wait_for_compaction: bool,
    ) -> Result<PreparedCommit> {
        self.check_usable()?;
        let messages = self
            .sink
            .prepare_commit(Checkpoint { id: identifier, is_last: wait_for_compaction })?;
        self.next_identifier = identifier.saturating_add(1);
        let location = self.committer.store.storage().location().to_owned();
        Ok(PreparedCommit { location, identifier, messages })
    }

    /// Tells the writer that a prepared commit is in the table, so that it can close idle buckets.
    pub fn acknowledge(&mut self, outcome: &CommitOutcome) {
        self.sink.acknowledge(outcome);
    }

    /// How many buckets hold a writer's state in memory.
    pub fn open_bucket_count(&self) -> usize {
        self.sink.open_bucket_count()
    }

    fn check_usable(&self) -> Result<()> {
        self.failure
            .clone()
            .map_or(Ok(()), |failure| Err(failure.context("an earlier commit failed")))
    }

    fn write_kinds(&mut self, batch: &RecordBatch, kinds: Option<&[RowKind]>) -> Result<()> {
        self.check_usable()?;
        let changes = Changes::new(&self.committer.store, batch, kinds)?;
        self.sink.write(&changes, &self.router.route(&changes)?)
    }

    fn prepare_and_commit(&mut self, is_last: bool) -> Result<CommitOutcome> {
        let prepared = self.prepare_commit(self.next_identifier, is_last)?;
        let outcome = self.committer.commit([prepared]);
        let outcome = outcome.inspect_err(|error| self.failure = Some(error.clone()))?;
        self.acknowledge(&outcome);
        Ok(outcome)
    }
}

impl TableCommitter {
    pub(crate) fn new(store: &Arc<TableStore>, commit_user: Option<&str>) -> Result<Self> {
        Ok(Self { store: store.clone(), committer: Committer::new(store, commit_user)? })
    }

    /// Publishes, all or nothing, what this table's writers prepared under one identifier.
    pub fn commit(
        &self,
        prepared: impl IntoIterator<Item = PreparedCommit>,
    ) -> Result<CommitOutcome> {
        let (mut identifier, mut messages) = (None, Vec::new());
        for part in prepared {
            self.check_table(&part)?;
            if *identifier.get_or_insert(part.identifier) != part.identifier {
                return Err(Error::invalid_argument("one commit cannot have several identifiers"));
            }
            messages.extend(part.messages);
        }
        let identifier =
            identifier.ok_or_else(|| Error::invalid_argument("nothing is prepared"))?;
        self.committer.commit(Committable { identifier, messages, ..Committable::default() })
    }

    /// Deletes the files of a commit that will not be made. Its writer must not be used again.
    pub fn abort(&self, prepared: PreparedCommit) -> Result<()> {
        self.check_table(&prepared).map(|()| self.committer.abort(&prepared.messages))
    }

    fn check_table(&self, prepared: &PreparedCommit) -> Result<()> {
        match prepared.location == self.store.storage().location() {
            true => Ok(()),
            false => Err(Error::invalid_argument(format!(
                "the commit was prepared for {}",
                prepared.location
            ))),
        }
    }
}
