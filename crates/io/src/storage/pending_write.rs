//! Writes that go on while their writer does.
//!
//! A data file is *detached* once it is encoded, and from then on is treated as if it were in the
//! store: opening or deleting it waits for it, and so does the commit that names it.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use alluvium_core::{Error, Result};
use bytes::Bytes;
use object_store::ObjectStoreExt;
use parking_lot::Mutex;

use super::Storage;
use super::failure::{describe, store_error};
use super::location::Medium;

/// Each holds a descriptor and a thread.
const MAX_LOCAL_WRITE_COUNT: usize = 32;
/// Each holds a connection, and mostly waits.
const MAX_REMOTE_WRITE_COUNT: usize = 256;

type Outcome = Arc<OnceLock<Result<()>>>;

/// A file on its way to the store. Dropping this waits too, so that the file can then be deleted.
#[derive(Debug)]
#[must_use = "the file is durable only after `wait`"]
pub struct PendingWrite {
    /// The size of the whole file.
    pub size_bytes: u64,
    location: String,
    /// `None` once detached.
    outcome: Option<Outcome>,
}

/// The writes that nobody waits for, by location. Each stays until it is known to be durable, so a
/// failure is never forgotten.
#[derive(Debug, Default)]
pub(super) struct DetachedWrites(Mutex<HashMap<String, Outcome>>);

/// Writes and deletions that a table is right without, such as a hint's. They go on beside whatever
/// comes next. Dropping this waits for them.
#[derive(Debug, Default)]
pub struct TrailingWrites(Mutex<Vec<Result<PendingWrite>>>);

/// Tells the waiters even if its task is dropped.
struct Reporter(Outcome);

impl Storage {
    /// Like [`Self::write`], without waiting.
    pub fn start_write(&self, path: &str, bytes: impl Into<Bytes>) -> Result<PendingWrite> {
        let store = self.store()?;
        let object = self.object_path(path)?;
        let bytes = bytes.into();
        let held_size_bytes = bytes.len();
        let write = async move { store.put(&object, bytes.into()).await.map(drop) };
        Ok(self.pending(path, held_size_bytes as u64, held_size_bytes, write))
    }

    /// Waits until the budget has room for what the write holds.
    pub(super) fn pending(
        &self,
        path: &str,
        size_bytes: u64,
        held_size_bytes: usize,
        write: impl Future<Output = object_store::Result<()>> + Send + 'static,
    ) -> PendingWrite {
        let max_count = match self.backend.medium {
            Medium::Local | Medium::Hdfs => MAX_LOCAL_WRITE_COUNT,
            Medium::Objects => MAX_REMOTE_WRITE_COUNT,
        };
        let permit = self.context.upload_permit(held_size_bytes, max_count);
        let outcome = Outcome::default();
        let reporter = Reporter(outcome.clone());
        let location = self.location_of(path);
        self.context.io().spawn(async move {
            reporter.report(write.await.map_err(|error| match error {
                // A put without a condition gets a 409 only while another request is in its way.
                object_store::Error::AlreadyExists { .. } => {
                    Error::io(describe(&error)).context(location)
                }
                _ => store_error(location, error),
            }));
            drop(permit);
        });
        PendingWrite { size_bytes, location: self.location_of(path), outcome: Some(outcome) }
    }

    /// Lets a write go on alone. [`Self::wait_for`] finds it by its path.
    pub fn detach(&self, mut write: PendingWrite) {
        let entry = write.outcome.take().map(|outcome| (write.location.clone(), outcome));
        self.backend.detached.0.lock().extend(entry);
    }

    /// Returns once the file is durable, if it was detached.
    pub fn wait_for(&self, path: &str) -> Result<()> {
        let detached = &self.backend.detached.0;
        let location = self.location_of(path);
        let Some(outcome) = detached.lock().get(&location).cloned() else { return Ok(()) };
        outcome.wait().clone()?;
        detached.lock().remove(&location);
        Ok(())
    }
}

impl TrailingWrites {
    /// Waits for those so far, so that later ones cannot overtake them. Returns the first failure.
    pub fn finish(&self) -> Result<()> {
        let mut writes = self.0.lock();
        writes.drain(..).try_for_each(|write| write?.wait())
    }

    /// Starts creating or replacing a file.
    pub fn write(&self, storage: &Storage, path: &str, bytes: impl Into<Bytes>) {
        let write = storage.start_write(path, bytes);
        self.0.lock().push(write);
    }

    /// Like [`Self::write`], in a directory that exists. A power failure may leave the file old or
    /// empty.
    pub fn write_hint(&self, storage: &Storage, path: &str, bytes: impl Into<Bytes>) {
        match storage.backend.medium {
            Medium::Local => self.note(storage.replace_unsynced(path, &bytes.into())),
            _ => self.write(storage, path, bytes),
        }
    }

    /// Starts deleting a file, if it is there.
    pub fn delete(&self, storage: &Storage, path: &str) {
        if storage.backend.medium == Medium::Local {
            return self.note(storage.delete(path));
        }
        let store = match storage.store() {
            Ok(store) => store,
            Err(error) => return self.note(Err(error)),
        };
        let delete = |object| async move {
            match store.delete(&object).await {
                Err(object_store::Error::NotFound { .. }) => Ok(()),
                deleted => deleted,
            }
        };
        let started = storage.object_path(path).map(|own| storage.pending(path, 0, 0, delete(own)));
        self.0.lock().push(started);
    }

    fn note(&self, outcome: Result<()>) {
        self.0.lock().extend(outcome.err().map(Err));
    }
}

impl PendingWrite {
    /// Returns once the file is durable.
    pub fn wait(self) -> Result<()> {
        self.outcome.as_ref().map_or(Ok(()), |outcome| outcome.wait().clone())
    }
}

impl Drop for PendingWrite {
    fn drop(&mut self) {
        if let Some(outcome) = &self.outcome {
            _ = outcome.wait();
        }
    }
}

impl Reporter {
    fn report(self, result: Result<()>) {
        self.0.get_or_init(|| result);
    }
}

impl Drop for Reporter {
    fn drop(&mut self) {
        self.0.get_or_init(|| Err(Error::internal("an I/O task was lost")));
    }
}
