use std::sync::Arc;

use alluvium_core::{BucketId, DataFileMeta, Result};

use crate::TableStore;
use crate::storage::PendingWrite;

/// Data files that nothing refers to yet. Dropping this deletes them.
#[derive(Debug)]
pub struct NewFiles {
    pub(super) store: Arc<TableStore>,
    pub(super) bucket: BucketId,
    pub(super) files: Vec<Arc<DataFileMeta>>,
}

impl NewFiles {
    /// Takes over the duty to commit or delete the files.
    pub fn keep(mut self) -> Vec<Arc<DataFileMeta>> {
        std::mem::take(&mut self.files)
    }
}

impl Drop for NewFiles {
    fn drop(&mut self) {
        self.store.discard_files(&self.bucket, &self.files);
    }
}

/// New files, the last of which may not be durable yet.
#[derive(Debug)]
pub struct UploadingFiles {
    /// Dropped first, so that the file cannot appear after its deletion.
    pub(super) last: Option<PendingWrite>,
    pub(super) all: NewFiles,
}

impl UploadingFiles {
    pub fn files(&self) -> &[Arc<DataFileMeta>] {
        &self.all.files
    }

    pub fn wait(mut self) -> Result<NewFiles> {
        self.last.take().map_or(Ok(()), PendingWrite::wait)?;
        Ok(self.all)
    }
}
