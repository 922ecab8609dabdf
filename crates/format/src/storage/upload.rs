use std::io::{self, Write};

use alluvium_core::Result;
use object_store::{MultipartUpload, ObjectStoreExt};

use super::location::Medium;
use super::{PendingWrite, Storage};
use crate::context::IoTask;

const PART_SIZE_BYTES: usize = 2 << 20;
/// The least that S3 takes.
const OBJECT_PART_SIZE_BYTES: usize = 5 << 20;

/// A file being written in parts. It appears after `finish`, and dropping it leaves nothing.
#[derive(Debug)]
pub(crate) struct Upload {
    storage: Storage,
    path: String,
    part: Vec<u8>,
    part_size_bytes: usize,
    /// The previous part, which is sent while this one fills.
    sending: Option<IoTask<object_store::Result<()>>>,
    /// Started with the first full part, as a small file takes a single write.
    multipart: Option<Box<dyn MultipartUpload>>,
    size_bytes: u64,
}

impl Upload {
    pub(crate) fn new(storage: &Storage, path: &str) -> Self {
        let (storage, path) = (storage.clone(), path.to_owned());
        let part_size_bytes = if storage.backend.medium == Medium::Objects {
            OBJECT_PART_SIZE_BYTES
        } else {
            PART_SIZE_BYTES
        };
        Self {
            storage,
            path,
            part_size_bytes,
            sending: None,
            part: Vec::new(),
            multipart: None,
            size_bytes: 0,
        }
    }

    pub(crate) fn size_bytes(&self) -> u64 {
        self.size_bytes
    }

    /// Sends the rest.
    pub(crate) fn finish(&mut self) -> Result<PendingWrite> {
        self.wait_for_part()?;
        let part = std::mem::take(&mut self.part);
        let Some(mut multipart) = self.multipart.take() else {
            return self.storage.start_write(&self.path, part);
        };
        Ok(self.storage.pending(&self.path, self.size_bytes, async move {
            if let Err(error) = multipart.put_part(part.into()).await {
                warn_if_left(multipart.abort().await);
                return Err(error);
            }
            multipart.complete().await.map(drop)
        }))
    }

    fn wait_for_part(&mut self) -> Result<()> {
        let sent = self.sending.take().map_or(Ok(Ok(())), IoTask::wait)?;
        sent.map_err(|error| self.storage.store_error(&self.path, &error))
    }

    fn send_part(&mut self) -> Result<()> {
        self.wait_for_part()?;
        let multipart = match self.multipart.take() {
            Some(multipart) => multipart,
            None => self
                .storage
                .call(&self.path, |store, path| async move { store.put_multipart(&path).await })?,
        };
        let sending =
            self.multipart.insert(multipart).put_part(std::mem::take(&mut self.part).into());
        self.sending = Some(self.storage.context().io().spawn(sending));
        Ok(())
    }
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.part.len() == self.part_size_bytes {
            self.send_part().map_err(io::Error::other)?;
            self.part.reserve_exact(self.part_size_bytes);
        }
        let accepted = &bytes[..bytes.len().min(self.part_size_bytes - self.part.len())];
        self.part.extend_from_slice(accepted);
        self.size_bytes += accepted.len() as u64;
        Ok(accepted.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        drop(self.wait_for_part());
        if let Some(mut multipart) = self.multipart.take() {
            warn_if_left(
                self.storage.call(&self.path, |_, _| async move { multipart.abort().await }),
            );
        }
    }
}

fn warn_if_left(aborted: Result<(), impl std::fmt::Display>) {
    if let Err(error) = aborted {
        tracing::warn!("an unfinished file remains: {error}");
    }
}
