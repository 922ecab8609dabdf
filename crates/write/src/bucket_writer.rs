//! What the two kinds of bucket writer have in common.

use std::fmt::Debug;
use std::sync::Arc;

use alluvium_core::{BucketId, Cancellation, CommitMessage, DataFileMeta, Result};
use alluvium_format::TableStore;
use alluvium_mergetree::{Merger, SpillSpace};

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
}

/// A bucket as the latest snapshot has it.
pub(crate) struct RestoredBucket {
    pub bucket: BucketId,
    pub files: Vec<Arc<DataFileMeta>>,
    pub next_sequence_number: i64,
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

    fn take_message(&mut self) -> CommitMessage;
}
