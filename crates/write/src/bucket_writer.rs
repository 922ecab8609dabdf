//! What the two kinds of bucket writer have in common.

use std::fmt::Debug;
use std::sync::Arc;

use alluvium_core::{
    BucketId, Cancellation, CommitMessage, DataFileMeta, Error, ErrorKind, Result, VectorFileMeta,
};
use alluvium_format::{DeletionVectors, SpillSpace, TableStore};
use alluvium_mergetree::Merger;
use parking_lot::Mutex;

use crate::CompactionScope;
use crate::new_records::NewRecords;

/// What all bucket writers of one task share.
#[derive(Debug, Clone)]
pub(crate) struct WriterSetup {
    pub store: Arc<TableStore>,
    pub merger: Merger,
    pub spill_space: Arc<SpillSpace>,
    pub cancellation: Cancellation,
    pub compacts: bool,
    pub is_overwrite: bool,
}

/// A bucket as the latest snapshot has it.
pub(crate) struct RestoredBucket {
    pub bucket: BucketId,
    pub files: Vec<Arc<DataFileMeta>>,
    pub vector_files: Vec<Arc<VectorFileMeta>>,
    /// Read only for a writer that merges files.
    pub vectors: DeletionVectors,
    pub next_sequence_number: i64,
}

/// A bucket's new files of the checkpoints whose outcome its task has not heard. Clones share them.
#[derive(Debug, Clone, Default)]
pub(crate) struct PendingFiles(Arc<Mutex<Vec<PendingFile>>>);

/// With its checkpoint's id.
type PendingFile = (i64, Arc<DataFileMeta>);

impl PendingFiles {
    pub(crate) fn add(&self, checkpoint_id: i64, files: &[Arc<DataFileMeta>]) {
        self.0.lock().extend(files.iter().map(|file| (checkpoint_id, file.clone())));
    }

    pub(crate) fn settle(&self, committed_id: i64) {
        self.0.lock().retain(|(id, _)| *id > committed_id);
    }

    pub(crate) fn files(&self) -> Vec<Arc<DataFileMeta>> {
        self.0.lock().iter().map(|(_, file)| file.clone()).collect()
    }
}

impl WriterSetup {
    /// Whether a compaction of some of `files` failed only because another job has replaced them.
    pub(crate) fn is_overtaken<'a>(
        &self,
        bucket: &BucketId,
        files: impl Iterator<Item = &'a Arc<DataFileMeta>>,
        error: &Error,
    ) -> Result<bool> {
        let files: Vec<_> = files.collect();
        Ok(error.kind() == ErrorKind::NotFound
            && self.store.with_latest_files(|_, live| {
                Ok(files.iter().any(|file| !live.contains(bucket, file)))
            })?)
    }
}

impl RestoredBucket {
    pub(crate) fn empty(bucket: &BucketId) -> Self {
        Self {
            bucket: bucket.clone(),
            files: Vec::new(),
            vector_files: Vec::new(),
            vectors: DeletionVectors::default(),
            next_sequence_number: 0,
        }
    }

    /// Those of a writer's own files that the snapshot lacks, and the first sequence number that
    /// leaves room to renumber them.
    pub(crate) fn uncommitted<'a>(
        &self,
        own: impl Iterator<Item = &'a Arc<DataFileMeta>>,
    ) -> (Vec<Arc<DataFileMeta>>, i64) {
        let files: Vec<_> = own
            .filter(|own| self.files.iter().all(|file| file.file_name != own.file_name))
            .cloned()
            .collect();
        let ends = files
            .iter()
            .map(|file| file.min_sequence_number)
            .min()
            .zip(files.iter().map(|file| file.max_sequence_number).max());
        (files, self.next_sequence_number + ends.map_or(0, |(min, max)| max - min + 1))
    }
}

/// The bottom of the write stack. Dropping one deletes the files that it has not reported.
pub(crate) trait BucketWriter: Debug + Send {
    fn write(&mut self, records: NewRecords) -> Result<()>;

    /// What it holds of the write buffers' memory.
    fn memory_size_bytes(&self) -> usize;

    /// Brings [`Self::memory_size_bytes`] to zero.
    fn release_memory(&mut self) -> Result<()>;

    /// Puts all its rows into data files, and starts a compaction if one is due.
    fn flush(&mut self) -> Result<()>;

    /// Waits for the running compaction, then starts one of this scope.
    fn compact(&mut self, scope: CompactionScope) -> Result<()>;

    /// Takes in the running compaction's result if it is ready, waited for, or badly needed.
    fn collect_compaction(&mut self, wait: bool) -> Result<()>;

    fn is_compacting(&self) -> bool;

    /// Whether readers wait for a compaction that it has yet to make.
    fn owes_compaction(&self) -> bool {
        false
    }

    fn take_message(&mut self) -> Result<CommitMessage>;

    /// Stops compacting, and drops what it has not reported of that: its idea of the bucket's files
    /// is out of date. It goes on writing.
    fn mark_stale(&mut self);

    fn is_stale(&self) -> bool;

    /// Takes up compacting again. `pending` are its reported files that may not be committed yet.
    fn restore(&mut self, restored: RestoredBucket, pending: &[Arc<DataFileMeta>]) -> Result<()>;
}
