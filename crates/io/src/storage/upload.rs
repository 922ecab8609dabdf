use std::io::{self, Write};

use alluvium_core::{Error, Result};
use object_store::{MultipartUpload, ObjectStoreExt};
use tokio::sync::oneshot;

use super::failure::describe;
use super::location::Medium;
use super::{PendingWrite, Storage};
use crate::context::IoTask;

const PART_SIZE_BYTES: usize = 2 << 20;
/// The least that S3 takes.
const OBJECT_PART_SIZE_BYTES: usize = 5 << 20;

/// A file being written in parts. It appears after `finish`, and dropping it leaves nothing.
#[derive(Debug)]
pub struct Upload {
    storage: Storage,
    path: String,
    part: Vec<u8>,
    part_size_bytes: usize,
    /// Starts with the first full part, as a small file takes a single write.
    sending: Option<Sending>,
    /// The first error. It is kept, so that no later call makes a file of the remaining parts.
    failure: Option<Error>,
    size_bytes: u64,
}

/// The previous part, which is sent while the next fills.
#[derive(Debug)]
struct Sending {
    task: IoTask<()>,
    /// A failed upload has been aborted.
    outcome: oneshot::Receiver<object_store::Result<Multipart>>,
}

type Multipart = Box<dyn MultipartUpload>;

impl Upload {
    /// Nothing reaches the store until a part is full.
    pub fn new(storage: &Storage, path: &str) -> Self {
        let storage = storage.clone();
        let path = path.to_owned();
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
            failure: None,
            part: Vec::new(),
            size_bytes: 0,
        }
    }

    /// How much has been written so far.
    pub fn size_bytes(&self) -> u64 {
        self.size_bytes
    }

    /// Sends the rest.
    pub fn finish(&mut self) -> Result<PendingWrite> {
        self.failure.clone().map_or(Ok(()), Err)?;
        let part = std::mem::take(&mut self.part);
        let Some(Sending { outcome, .. }) = self.sending.take() else {
            return self.storage.start_write(&self.path, part);
        };
        let held_size_bytes = self.part_size_bytes + part.len();
        Ok(self.storage.pending(&self.path, self.size_bytes, held_size_bytes, async move {
            let multipart = outcome.await.map_err(lost)??;
            let mut multipart = put_part(multipart, part).await?;
            let completed = multipart.complete().await;
            if completed.is_err() {
                // The first failure is the one to report, and may have ended the upload already.
                drop(multipart.abort().await);
            }
            completed.map(drop)
        }))
    }

    /// The upload, once it has all parts so far.
    fn wait_for_parts(&mut self) -> Result<Option<Multipart>> {
        let Some(Sending { task, mut outcome }) = self.sending.take() else { return Ok(None) };
        task.wait()?;
        let sent = outcome.try_recv().map_err(lost).flatten();
        sent.map(Some).map_err(|error| self.storage.store_error(&self.path, error))
    }

    fn send_part(&mut self) -> Result<()> {
        let started = self.wait_for_parts()?;
        let object = self.storage.object_path(&self.path)?;
        let store = self.storage.store()?;
        let part = std::mem::take(&mut self.part);
        let send = async move {
            match started {
                Some(multipart) => put_part(multipart, part).await,
                None => put_part(store.put_multipart(&object).await?, part).await,
            }
        };
        let (sender, outcome) = oneshot::channel();
        let task = self.storage.context().io().spawn(async move { drop(sender.send(send.await)) });
        self.sending = Some(Sending { task, outcome });
        Ok(())
    }
}

async fn put_part(mut multipart: Multipart, part: Vec<u8>) -> object_store::Result<Multipart> {
    if let Err(error) = multipart.put_part(part.into()).await {
        warn_if_left(multipart.abort().await);
        return Err(error);
    }
    Ok(multipart)
}

fn lost(error: impl std::error::Error + Send + Sync + 'static) -> object_store::Error {
    object_store::Error::Generic { store: "upload", source: error.into() }
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.part.len() == self.part_size_bytes {
            self.failure = self.failure.take().or_else(|| self.send_part().err());
            self.failure.clone().map_or(Ok(()), Err).map_err(io::Error::other)?;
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
        if let Ok(Some(mut multipart)) = self.wait_for_parts() {
            warn_if_left(
                self.storage.call(&self.path, |_, _| async move { multipart.abort().await }),
            );
        }
    }
}

fn warn_if_left(aborted: Result<(), impl std::error::Error + 'static>) {
    if let Err(error) = aborted {
        tracing::warn!("an unfinished file remains: {}", describe(&error));
    }
}
