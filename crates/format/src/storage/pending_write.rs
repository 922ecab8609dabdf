use alluvium_core::Result;
use bytes::Bytes;
use object_store::ObjectStoreExt;

use super::Storage;
use crate::context::IoTask;

/// A file on its way to the store. Dropping this waits too, so that the file can then be deleted.
#[derive(Debug)]
#[must_use = "the file is durable only after `wait`"]
pub(crate) struct PendingWrite {
    pub size_bytes: u64,
    task: Option<IoTask<Result<()>>>,
}

impl Storage {
    /// Like [`Self::write`], without waiting.
    pub(crate) fn start_write(&self, path: &str, bytes: impl Into<Bytes>) -> Result<PendingWrite> {
        let (store, object, bytes) =
            (self.backend.store.clone(), self.object_path(path)?, bytes.into());
        let size_bytes = bytes.len() as u64;
        let write = async move { store.put(&object, bytes.into()).await.map(drop) };
        Ok(self.pending(path, size_bytes, write))
    }

    pub(super) fn pending(
        &self,
        path: &str,
        size_bytes: u64,
        write: impl Future<Output = object_store::Result<()>> + Send + 'static,
    ) -> PendingWrite {
        let location = self.location_of(path);
        let write =
            async move { write.await.map_err(|error| super::store_error(location, &error)) };
        PendingWrite { size_bytes, task: Some(self.context.io().spawn(write)) }
    }
}

impl PendingWrite {
    /// Returns once the file is durable.
    pub(crate) fn wait(mut self) -> Result<()> {
        self.task.take().map_or(Ok(()), |task| task.wait()?)
    }
}

impl Drop for PendingWrite {
    fn drop(&mut self) {
        drop(self.task.take().map(IoTask::wait));
    }
}
