use std::sync::Arc;

use alluvium_core::{BucketId, DataFileMeta, DeletionVectorFile, Result};

use super::concatenation::{Concatenation, Files, add_rewrites, is_worth_joining, packs};
use super::{CompactionResult, CompactionScope};
use crate::bucket::restored_bucket::RestoredBucket;
use crate::bucket::writer_setup::WriterSetup;

/// Compacts a queue's bucket. Only neighbours in write order are joined, so the order survives.
#[derive(Debug)]
pub(crate) struct QueueCompactor {
    setup: WriterSetup,
    bucket: BucketId,
    files: Files,
    deletion_vector_files: Vec<Arc<DeletionVectorFile>>,
    running: Option<Concatenation>,
}

impl QueueCompactor {
    pub(crate) fn new(setup: &WriterSetup, restored: RestoredBucket) -> Self {
        let RestoredBucket { bucket, files, deletion_vector_files, newer_setup, .. } = restored;
        let setup = newer_setup.unwrap_or_else(|| setup.clone());
        Self { setup, bucket, files, deletion_vector_files, running: None }
    }

    pub(crate) fn add(&mut self, files: &[Arc<DataFileMeta>]) {
        self.files.extend_from_slice(files);
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = &Arc<DataFileMeta>> {
        self.files.iter()
    }

    pub(crate) fn is_running(&self) -> bool {
        self.running.is_some()
    }

    pub(crate) fn start(&mut self, scope: CompactionScope) -> Result<()> {
        if self.is_running() {
            return Ok(());
        }
        let table = &self.setup.table;
        let options = self.setup.table.options();
        self.files.sort_by_key(|file| file.min_sequence_number);
        let small_neighbours =
            self.files.split(|file| !is_worth_joining(file, &self.deletion_vector_files, options));
        let mut packs = small_neighbours.flat_map(|files| packs(files, options, scope)).collect();
        if scope == CompactionScope::Full {
            add_rewrites(
                &mut packs,
                table.layout(),
                &self.bucket,
                &self.files,
                &self.deletion_vector_files,
            )?;
        }
        self.running =
            Concatenation::start(table.layout(), &self.bucket, packs, &self.setup.cancellation);
        Ok(())
    }

    pub(crate) fn collect(&mut self, wait: bool) -> Result<CompactionResult> {
        let Some(running) = self.running.take_if(|running| wait || running.is_done()) else {
            return Ok(CompactionResult::default());
        };
        let result = running.wait()?;
        self.files.retain(|file| !result.before.iter().any(|input| Arc::ptr_eq(input, file)));
        self.add(&result.after);
        Ok(result)
    }
}
