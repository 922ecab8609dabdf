use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use alluvium_core::{BucketId, Cancellation, CommitMessage, ErrorKind, Result};
use alluvium_meta::{BucketFiles, LoadedTable};

use super::CompactionScope;
use super::concatenation::{Concatenation, Files, add_rewrites, is_worth_joining, packs};

/// Compacts an append table, whose many writers share each partition and so cannot.
///
/// It plans from the latest snapshot and keeps no list of files, so other jobs' commits and a
/// lost conflict need no repair.
#[derive(Debug)]
pub struct AppendCoordinator {
    table: Arc<LoadedTable>,
    /// Partitions with new files that have not been looked at.
    changed: BTreeSet<BucketId>,
    running: BTreeMap<BucketId, Concatenation>,
    cancellation: Cancellation,
}

impl AppendCoordinator {
    /// Idle until it notices partitions. Dropping it cancels only its own compactions.
    pub fn new(table: &Arc<LoadedTable>, cancellation: &Cancellation) -> Self {
        Self {
            table: table.clone(),
            changed: BTreeSet::new(),
            running: BTreeMap::new(),
            cancellation: cancellation.child(),
        }
    }

    /// Notes partitions whose committed files may need compacting.
    pub fn notice(&mut self, buckets: impl IntoIterator<Item = BucketId>) {
        self.changed.extend(buckets);
    }

    /// Starts compacting the noticed partitions that need it. Earlier results must have been
    /// committed or dropped.
    pub fn start(&mut self, scope: CompactionScope) -> Result<()> {
        let table = &self.table;
        let options = self.table.options();
        let ready: Vec<_> =
            self.changed.extract_if(.., |bucket| !self.running.contains_key(bucket)).collect();
        if ready.is_empty() {
            return Ok(());
        }
        let version = table.with_latest(|version| Ok(version.clone()))?;
        for bucket in ready {
            let BucketFiles { mut files, deletion_vector_files, .. } = match version.bucket(&bucket)
            {
                // The snapshot may have expired meanwhile.
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    table.with_latest(|version| version.bucket(&bucket))?
                }
                files => files?,
            };
            // A newer schema's file has columns that this job would drop.
            files.retain(|file| file.schema_id <= table.schema().id);
            let small =
                files.iter().filter(|file| is_worth_joining(file, &deletion_vector_files, options));
            let mut packs = packs(&Files::from_iter(small.cloned()), options, scope);
            if scope == CompactionScope::Full {
                add_rewrites(&mut packs, table.layout(), &bucket, &files, &deletion_vector_files)?;
            }
            if let Some(task) =
                Concatenation::start(table.layout(), &bucket, packs, &self.cancellation)
            {
                self.running.insert(bucket, task);
            }
        }
        Ok(())
    }

    /// The compactions that have ended, or with `wait` all of them.
    pub fn collect(&mut self, wait: bool) -> Result<Vec<CommitMessage>> {
        let mut messages = Vec::new();
        for (bucket, task) in self.running.extract_if(.., |_, task| wait || task.is_done()) {
            match task.wait() {
                Ok(result) => messages.push(CommitMessage {
                    compact_before: result.before,
                    compact_after: result.after,
                    ..CommitMessage::new(bucket, self.table.options().bucket.count)
                }),
                // Another job has compacted an input and expired it.
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    tracing::warn!("compaction skipped: {error}")
                }
                Err(error) => {
                    for m in &messages {
                        self.table.layout().discard_files(&m.bucket, &m.compact_after)
                    }
                    return Err(error);
                }
            }
        }
        Ok(messages)
    }
}

impl Drop for AppendCoordinator {
    fn drop(&mut self) {
        self.cancellation.cancel();
    }
}
