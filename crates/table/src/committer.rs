use std::collections::BTreeMap;
use std::sync::Arc;

use alluvium_commit::{Committable, Committer, Overwrite};
use alluvium_core::options::TableKind;
use alluvium_core::{
    Cancellation, CommitMessage, CommitOutcome, Error, ErrorKind, Precondition, Result,
};
use alluvium_format::TableStore;
use alluvium_write::{AppendCoordinator, Checkpoint, CompactionScope, IndexIncrement};
use parking_lot::Mutex;

/// Files that are written and durable, but not yet part of the table.
#[derive(Debug)]
#[must_use = "commit or abort it, or its files stay behind as orphans"]
pub struct PreparedCommit {
    location: String,
    checkpoint: Checkpoint,
    messages: Vec<CommitMessage>,
    index: IndexIncrement,
}

/// The second phase of a two-phase write: publishes what writers prepared. For an append table
/// it also compacts the small files that it has committed.
#[derive(Debug)]
pub struct TableCommitter {
    store: Arc<TableStore>,
    committer: Committer,
    overwrite: Option<Overwrite>,
    coordinator: Option<Mutex<AppendCoordinator>>,
}

impl PreparedCommit {
    #[doc(hidden)]
    pub fn new(
        store: &TableStore,
        checkpoint: Checkpoint,
        messages: Vec<CommitMessage>,
        index: IndexIncrement,
    ) -> Self {
        Self { location: store.storage().location().to_owned(), checkpoint, messages, index }
    }

    pub(crate) fn requiring(mut self, preconditions: Vec<Precondition>) -> Self {
        self.index.preconditions.extend(preconditions);
        self
    }
}

impl TableCommitter {
    #[doc(hidden)]
    pub fn new(
        store: &Arc<TableStore>,
        commit_user: Option<&str>,
        overwrite: Option<Overwrite>,
        cancellation: &Cancellation,
    ) -> Result<Self> {
        let options = store.options();
        let compacts = options.bucket.kind == TableKind::Append
            && !options.compaction.write_only
            && overwrite.is_none();
        Ok(Self {
            committer: Committer::new(store, commit_user)?,
            coordinator: compacts.then(|| Mutex::new(AppendCoordinator::new(store, cancellation))),
            store: store.clone(),
            overwrite,
        })
    }

    /// The commit user that its snapshots carry.
    pub fn user(&self) -> &str {
        self.committer.user()
    }

    /// Publishes, all or nothing, what this table's writers prepared under one identifier.
    pub fn commit(
        &self,
        prepared: impl IntoIterator<Item = PreparedCommit>,
    ) -> Result<CommitOutcome> {
        self.commit_with(prepared, BTreeMap::new())
    }

    /// Like [`Self::commit`], with properties for the snapshot.
    pub fn commit_with(
        &self,
        prepared: impl IntoIterator<Item = PreparedCommit>,
        properties: BTreeMap<String, String>,
    ) -> Result<CommitOutcome> {
        let mut committable =
            Committable { properties, overwrite: self.overwrite.clone(), ..Committable::default() };
        let mut checkpoint = None;
        for part in prepared {
            self.check_table(&part)?;
            if checkpoint.get_or_insert(part.checkpoint).id != part.checkpoint.id {
                return Err(Error::invalid_argument("one commit cannot have several identifiers"));
            }
            committable.messages.extend(part.messages);
            committable.index_files.extend(part.index.files);
            committable.preconditions.extend(part.index.preconditions);
        }
        let checkpoint =
            checkpoint.ok_or_else(|| Error::invalid_argument("nothing is prepared"))?;
        let written: Vec<_> =
            committable.messages.iter().map(|message| message.bucket.clone()).collect();
        let mut outcome =
            self.committer.commit(Committable { identifier: checkpoint.id, ..committable })?;
        if let Some(coordinator) = &self.coordinator {
            let mut coordinator = coordinator.lock();
            coordinator.notice(written);
            // The rows are in. Reporting a failure now would invite a retry that doubles them.
            match self.compact(&mut coordinator, checkpoint, &mut outcome) {
                Err(error) if error.kind() == ErrorKind::Conflict => {
                    tracing::info!("compaction dropped: {error}")
                }
                Err(error) => tracing::warn!(
                    "the rows are committed, but small files are not compacted: {error}"
                ),
                Ok(()) => {}
            }
        }
        Ok(outcome)
    }

    /// Deletes the files of a commit that will not be made. Its writer must not be used again.
    pub fn abort(&self, prepared: PreparedCommit) -> Result<()> {
        self.check_table(&prepared)?;
        self.committer.abort(&prepared.messages, &prepared.index.files);
        Ok(())
    }

    fn compact(
        &self,
        coordinator: &mut AppendCoordinator,
        checkpoint: Checkpoint,
        outcome: &mut CommitOutcome,
    ) -> Result<()> {
        let wait = checkpoint.is_last || self.store.options().compaction.wait_at_every_commit;
        let mut commit = |messages| {
            let snapshot_id = self.committer.commit_compaction(checkpoint.id, messages)?;
            outcome.compact_snapshot_id = snapshot_id.or(outcome.compact_snapshot_id);
            Ok(())
        };
        commit(coordinator.collect(wait)?)?;
        coordinator.start(CompactionScope::AsNeeded)?;
        if wait { commit(coordinator.collect(true)?) } else { Ok(()) }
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
