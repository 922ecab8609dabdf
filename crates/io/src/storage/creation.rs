//! Create-if-absent, on which every commit rests.

use std::io;

use alluvium_core::{Error, ErrorKind, Result};
use bytes::Bytes;
use object_store::{Error as StoreError, ObjectStoreExt, PutMode};

use super::location::{Medium, SINGLE_WRITER};
use super::lock::{Exclusion, ReservableLock, while_renewing};
use super::{Storage, local, unless};
use crate::Backoff;

const MAX_LEASE_COUNT: usize = 5;

/// The answer to a conditional put.
enum Put {
    Created,
    Taken,
    Conflict,
}

impl Storage {
    /// Creates a file atomically unless it exists, and says whether it did. A store that retries
    /// can answer no for a write that landed; only the content tells.
    pub fn create_if_absent(&self, path: &str, bytes: impl Into<Bytes>) -> Result<bool> {
        let bytes = bytes.into();
        match &self.exclusion {
            Exclusion::Lock(lock) => return self.create_under(lock, path, &bytes),
            Exclusion::StoreOrLock(lock) if !self.enforces_creation()? => {
                return self.create_under(lock, path, &bytes);
            }
            _ => self.check_creation()?,
        }
        Ok(self.may_create(path)? && self.create(path, bytes)?)
    }

    fn create_under(&self, lock: &ReservableLock, path: &str, bytes: &Bytes) -> Result<bool> {
        // The probe must not prolong the lock.
        self.enforces_creation()?;
        for _ in 0..MAX_LEASE_COUNT {
            let mut lease = lock.acquire()?;
            if !while_renewing(&mut *lease, || self.may_create(path))? {
                return Ok(false);
            }
            // After a stall, another may have had the lock, and created the file since that look.
            if lease.renew().is_err() {
                continue;
            }
            let is_created = while_renewing(&mut *lease, || self.create(path, bytes.clone()))?;
            if !is_created || lease.renew().is_ok() {
                return Ok(is_created);
            }
            // The next holder may be replacing the file. Once it has finished, the content tells.
            drop(lease);
            let _lease = lock.acquire()?;
            return Ok(self.read_if_exists(path)?.as_ref() == Some(bytes));
        }
        Err(Error::io("the catalog's lock was lost again and again")
            .context(self.location_of(path)))
    }

    /// Looks for the file only if the store would not refuse to replace it.
    fn may_create(&self, path: &str) -> Result<bool> {
        Ok(self.enforces_creation()? || !self.exists(path)?)
    }

    fn create(&self, path: &str, bytes: Bytes) -> Result<bool> {
        match self.backend.medium {
            Medium::Objects if self.enforces_creation()? => self.put_if_absent(path, bytes),
            Medium::Objects => self.write(path, bytes).map(|()| true),
            Medium::Local => self.create_locally(path, bytes),
            Medium::Hdfs => self.stage_and_link(path, bytes),
        }
    }

    /// Fails on an object store that would let two jobs create the same file, unless something else
    /// keeps them apart.
    pub fn check_creation(&self) -> Result<()> {
        let rests_on_store =
            matches!(self.exclusion, Exclusion::Store) && !self.backend.has_single_writer;
        if !rests_on_store || self.enforces_creation()? {
            return Ok(());
        }
        Err(Error::unsupported(format!(
            "the store of {} does not enforce create-if-absent, so two jobs could overwrite each other's \
             commits; if only one process ever changes the table, pass ⟨option: {SINGLE_WRITER}=true⟩",
            self.location
        )))
    }

    /// Whether two processes can both be told that they have created a file.
    pub fn may_create_twice(&self) -> Result<bool> {
        Ok(matches!(self.exclusion, Exclusion::Server) && !self.enforces_creation()?)
    }

    /// Some stores accept the condition of a put and ignore it, so it is tried, once.
    pub(super) fn enforces_creation(&self) -> Result<bool> {
        let backend = &self.backend;
        if backend.medium != Medium::Objects || backend.has_single_writer {
            return Ok(backend.medium != Medium::Objects);
        }
        if let Some(known) = backend.enforces_creation.get() {
            return Ok(*known);
        }
        let path = format!("alluvium/probe-{}", self.context.ids().new_uuid());
        let create = || self.put_if_absent(&path, "probe".into());
        let created_twice = create().and_then(|_| create());
        if !created_twice.as_ref().is_err_and(|error| error.kind() == ErrorKind::Io) {
            self.discard(&path);
        }
        let is_enforced = match created_twice {
            Ok(is_created) => !is_created,
            Err(error)
                if error.kind() == ErrorKind::Unsupported
                    || ["NotImplemented", "501 Not Implemented"]
                        .iter()
                        .any(|own| error.to_string().contains(own)) =>
            {
                false
            }
            Err(error) => return Err(error),
        };
        Ok(*backend.enforces_creation.get_or_init(|| is_enforced))
    }

    /// S3 answers 409 while another put of the name is under way, and that one may yet fail. Azure
    /// and OSS answer 409 for a name that is taken. So after a 409, only a look tells.
    fn put_if_absent(&self, path: &str, bytes: Bytes) -> Result<bool> {
        let mut backoff = Backoff::new(&self.context, self.backend.retries);
        loop {
            match self.put_once(path, bytes.clone())? {
                Put::Created => return Ok(true),
                Put::Taken => return Ok(false),
                Put::Conflict if self.exists(path)? => return Ok(false),
                Put::Conflict => {}
            }
            if backoff.is_at_longest() {
                tracing::warn!("waiting for another write of {}", self.location_of(path));
            }
            if !backoff.wait() {
                break;
            }
        }
        Err(Error::io("the store kept answering 409 Conflict").context(self.location_of(path)))
    }

    fn put_once(&self, path: &str, bytes: Bytes) -> Result<Put> {
        let refusing_store = self.connected()?.refusing_store.clone();
        self.call(path, |store, path| async move {
            let put = match refusing_store {
                Some(store) => store.put(&path, bytes.into()).await,
                None => store.put_opts(&path, bytes.into(), PutMode::Create.into()).await,
            };
            match put {
                Ok(_) => Ok(Put::Created),
                // The client wraps its own error for a failed precondition, and not for a 409.
                Err(StoreError::AlreadyExists { source, .. }) if source.is::<StoreError>() => {
                    Ok(Put::Taken)
                }
                Err(StoreError::AlreadyExists { .. }) => Ok(Put::Conflict),
                Err(error) => Err(error),
            }
        })
    }

    fn create_locally(&self, path: &str, bytes: Bytes) -> Result<bool> {
        let staged = self.location_of(&self.staged_path(path));
        let create = |target: String| match local::create(target.as_ref(), staged.as_ref(), &bytes)
        {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            created => created.map(|()| true),
        };
        // The store makes missing directories, and makes them durable.
        unless(ErrorKind::NotFound, self.on_local_file(path, create))?
            .map_or_else(|| self.stage_and_link(path, bytes), Ok)
    }

    pub(super) fn replace_unsynced(&self, path: &str, bytes: &[u8]) -> Result<()> {
        let staged = self.location_of(&self.staged_path(path));
        self.on_local_file(path, |target| {
            local::replace_unsynced(target.as_ref(), staged.as_ref(), bytes)
        })
    }

    fn stage_and_link(&self, path: &str, bytes: Bytes) -> Result<bool> {
        let staged = self.staged_path(path);
        self.write(&staged, bytes)?;
        let source = self.object_path(&staged)?;
        let medium = self.backend.medium;
        let linked = self.call(path, |store, path| async move {
            match medium {
                Medium::Local => store.copy_if_not_exists(&source, &path).await,
                _ => store.rename_if_not_exists(&source, &path).await,
            }
        });
        self.discard(&staged);
        unless(ErrorKind::AlreadyExists, linked).map(|linked| linked.is_some())
    }

    /// The local store would stage `snapshot-7#1`, and Java fails on such a name when it lists
    /// snapshots or schemas. A hidden name is harmless even if a crash leaves it behind.
    fn staged_path(&self, path: &str) -> String {
        let (directory, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
        format!("{directory}.{name}.{}.tmp", self.context.ids().new_uuid())
    }
}
