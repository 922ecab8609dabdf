use std::sync::Arc;

use alluvium_core::{BucketId, Cancellation, DataFileMeta, Error, ErrorKind, Result};
use alluvium_format::{SpillSpace, TableStore};
use alluvium_mergetree::Merger;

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
