use std::sync::Arc;

use alluvium_commit::Committer;
use alluvium_core::options::{Access, TableKind};
use alluvium_core::{Cancellation, CommitMessage, DataFileMeta, Error, Result};
use alluvium_read::{Split, plan};
use alluvium_write::{
    AppendCoordinator, Checkpoint, CompactionScope, Purpose, SinkWrite, WriteJob,
};

use crate::{Table, rescale};

/// Java's batch jobs commit under this identifier.
const BATCH_IDENTIFIER: i64 = i64::MAX;

/// What to compact: by default, whatever the table's compaction options call for in any bucket.
/// It also compacts a `write-only` table.
#[derive(Debug, Clone)]
#[must_use]
pub struct Compaction {
    table: Table,
    scope: CompactionScope,
    partitions: Vec<Vec<(String, String)>>,
    cancellation: Cancellation,
}

/// What a compaction did.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct CompactionReport {
    /// The new snapshot, unless there was nothing to do.
    pub snapshot_id: Option<i64>,
    /// The buckets that changed.
    pub bucket_count: usize,
    /// The files that went in.
    pub file_count_before: usize,
    /// The files that came out.
    pub file_count_after: usize,
    /// The size of the files that went in.
    pub size_bytes_before: u64,
    /// The size of the files that came out.
    pub size_bytes_after: u64,
}

impl Compaction {
    pub(crate) fn new(table: Table) -> Self {
        let cancellation = Cancellation::default();
        Self { table, scope: CompactionScope::AsNeeded, partitions: Vec::new(), cancellation }
    }

    /// Merges each bucket into one sorted run, dropping deleted rows. Without a key, joins all
    /// small files.
    pub fn full(mut self) -> Self {
        self.scope = CompactionScope::Full;
        self
    }

    /// Selects the partitions whose columns have these values, given as text. Call it again to
    /// select more.
    pub fn partition(
        mut self,
        values: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        self.partitions
            .push(values.into_iter().map(|(name, text)| (name.into(), text.into())).collect());
        self
    }

    #[doc(hidden)]
    pub fn cancellation(mut self, cancellation: Cancellation) -> Self {
        self.cancellation = cancellation;
        self
    }

    /// Compacts, and commits the result as one snapshot.
    pub fn run(self) -> Result<CompactionReport> {
        self.table.check_support(Access::Write)?;
        let (store, splits) = (self.table.store(), self.selected_splits()?);
        let (committer, buckets) =
            (Committer::new(store, None)?, splits.into_iter().map(|split| split.bucket));
        let messages = if self.table.kind() == TableKind::Append {
            let mut coordinator = AppendCoordinator::new(store, &self.cancellation);
            coordinator.notice(buckets);
            coordinator.start(self.scope)?;
            coordinator.collect(true)?
        } else {
            let mut sink = SinkWrite::new(
                store,
                &WriteJob::new(committer.user(), Purpose::Compact, &self.cancellation),
            )?;
            buckets.into_iter().try_for_each(|bucket| sink.compact(&bucket, self.scope))?;
            sink.prepare_commit(Checkpoint { id: BATCH_IDENTIFIER, is_last: true })?
        };
        let report = CompactionReport::of(&messages);
        Ok(CompactionReport {
            snapshot_id: committer.commit_compaction(BATCH_IDENTIFIER, messages)?,
            ..report
        })
    }

    /// Instead of compacting, rewrites the partitions whose number of buckets is not the table's
    /// `bucket`, as one OVERWRITE snapshot.
    pub fn rescale(self) -> Result<CompactionReport> {
        self.table.check_support(Access::Write)?;
        let (snapshot_id, changes) =
            rescale::run(&self.table, self.selected_splits()?, &self.cancellation)?;
        Ok(CompactionReport { snapshot_id, ..CompactionReport::of(&changes) })
    }

    fn selected_splits(&self) -> Result<Vec<Split>> {
        let (table, store) = (&self.table, self.table.store());
        let splits = plan(store, store.snapshots().latest()?.as_ref())?;
        if self.partitions.is_empty() {
            return Ok(splits);
        }
        let filters = self
            .partitions
            .iter()
            .map(|values| table.partition_filter(values))
            .collect::<Result<Vec<_>>>()?;
        let mut selected = Vec::new();
        for split in splits {
            let verdicts = filters.iter().map(|filter| filter.selects(&split.bucket.partition));
            if verdicts.collect::<Result<Vec<_>>>()?.contains(&true) {
                selected.push(split);
            }
        }
        match selected.is_empty() {
            true => Err(Error::not_found(format!("table {} has no such partition", table.name()))),
            false => Ok(selected),
        }
    }
}

impl CompactionReport {
    fn of(messages: &[CommitMessage]) -> Self {
        let before = || messages.iter().flat_map(|message| &message.compact_before);
        let after = || messages.iter().flat_map(|message| &message.compact_after);
        let size = |file: &Arc<DataFileMeta>| file.file_size_bytes;
        Self {
            snapshot_id: None,
            bucket_count: messages.len(),
            file_count_before: before().count(),
            file_count_after: after().count(),
            size_bytes_before: before().map(size).sum(),
            size_bytes_after: after().map(size).sum(),
        }
    }
}
