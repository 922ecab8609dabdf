use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use alluvium_core::{BucketId, Cancellation, CommitMessage, ErrorKind, Result};
use alluvium_format::TableStore;

use super::CompactionScope;
use super::concatenation::{Concatenation, Files, add_delta_encoded, is_worth_joining, packs};

/// Compacts an append table, whose many writers share each partition and so cannot.
///
/// It plans from the latest snapshot and keeps no list of files, so other jobs' commits and a
/// lost conflict need no repair.
#[derive(Debug)]
pub struct AppendCoordinator {
    store: Arc<TableStore>,
    /// Partitions with new files that have not been looked at.
    changed: BTreeSet<BucketId>,
    running: BTreeMap<BucketId, Concatenation>,
    cancellation: Cancellation,
}

impl AppendCoordinator {
    /// Idle until it notices partitions. Dropping it cancels only its own compactions.
    pub fn new(store: &Arc<TableStore>, cancellation: &Cancellation) -> Self {
        Self {
            store: store.clone(),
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
        let (store, options) = (&self.store, self.store.options());
        let ready: Vec<_> =
            self.changed.extract_if(.., |bucket| !self.running.contains_key(bucket)).collect();
        if ready.is_empty() {
            return Ok(());
        }
        let contents = store.with_latest_files(|_, live| {
            let of_bucket = |bucket: &BucketId| {
                let files: Files = live.files(bucket).map(|file| file.meta.clone()).collect();
                (files, live.vector_files(bucket).to_vec())
            };
            Ok(Vec::from_iter(ready.iter().map(of_bucket)))
        })?;
        for (bucket, (mut files, vector_files)) in ready.into_iter().zip(contents) {
            // A newer schema's file has columns that this job would drop.
            files.retain(|file| file.schema_id <= store.schema().id);
            files.sort_by_key(|file| (file.creation_time_millis, file.min_sequence_number));
            let small = files.iter().filter(|file| is_worth_joining(file, &vector_files, options));
            let mut packs = packs(&Files::from_iter(small.cloned()), options, scope);
            if scope == CompactionScope::Full {
                add_delta_encoded(&mut packs, store, &bucket, &files, &vector_files)?;
            }
            if let Some(task) = Concatenation::start(store, &bucket, packs, &self.cancellation) {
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
                    ..CommitMessage::new(bucket, self.store.options().bucket.count)
                }),
                // Another job has compacted an input and expired it.
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    tracing::warn!("compaction skipped: {error}")
                }
                Err(error) => {
                    messages.iter().for_each(|m: &CommitMessage| {
                        self.store.discard_files(&m.bucket, &m.compact_after)
                    });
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
