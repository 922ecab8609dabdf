use alluvium_core::{Error, Result, SnapshotIdentity};
use alluvium_format::Snapshot;
use alluvium_format::paths::SNAPSHOTS;
use alluvium_io::{DirectoryWatch, Reservation, Storage, TrailingWrites};

const LATEST_HINT: &str = "snapshot/LATEST";
const EARLIEST_HINT: &str = "snapshot/EARLIEST";

/// A table's snapshot files and their hints. Every kind of log leaves its snapshots there.
#[derive(Debug, Clone)]
pub struct SnapshotFiles {
    storage: Storage,
}

fn path_of(id: i64) -> String {
    format!("{SNAPSHOTS}/snapshot-{id}")
}

/// Readers cope without a hint, so a failure is logged.
pub(super) fn finish_hints(writes: &TrailingWrites) {
    if let Err(error) = writes.finish() {
        tracing::info!("a snapshot is committed, but its hint is stale: {error}");
    }
}

impl SnapshotFiles {
    /// The snapshots of the table or branch in this directory.
    pub fn new(storage: Storage) -> Self {
        Self { storage }
    }

    /// The snapshot with this id, unless it expired or never was.
    pub fn find(&self, id: i64) -> Result<Option<Snapshot>> {
        let path = path_of(id);
        match self.storage.read_json::<Snapshot>(&path)? {
            Some(other) if other.id != id => Err(Error::corrupt(format!(
                "{}: it holds snapshot {}",
                self.storage.location_of(&path),
                other.id
            ))),
            found => Ok(found),
        }
    }

    pub(super) fn has_id(&self, id: i64) -> Result<bool> {
        self.storage.exists(&path_of(id))
    }

    pub(super) fn storage(&self) -> &Storage {
        &self.storage
    }

    /// Whether this very snapshot is still there.
    pub fn has(&self, identity: &SnapshotIdentity) -> Result<bool> {
        Ok(self.find(identity.id)?.is_some_and(|found| found.identity() == *identity))
    }

    /// The ids of all snapshots, ascending.
    pub fn ids(&self) -> Result<Vec<i64>> {
        self.storage.list_numbered(SNAPSHOTS, "snapshot-")
    }

    /// Keeps other jobs from publishing meanwhile, if they take a lock for that.
    pub fn reserve(&self) -> Result<Option<Reservation>> {
        self.storage.reserve_lock()
    }

    /// Calls `wake` whenever there may be a new snapshot, if the store can tell.
    pub fn watch(&self, wake: impl Fn() + Send + 'static) -> Option<DirectoryWatch> {
        self.storage.watch(SNAPSHOTS, wake)
    }

    /// Creates the snapshot's file and says whether its id was still free.
    /// After an error the file may or may not exist.
    pub fn create(&self, snapshot: &Snapshot) -> Result<bool> {
        let json = serde_json::to_vec_pretty(snapshot).map_err(Error::internal)?;
        self.storage.create_if_absent(&path_of(snapshot.id), json)
    }

    /// Deletes only the snapshot's own file, if it is there.
    pub fn delete(&self, id: i64) -> Result<()> {
        self.storage.delete(&path_of(id))
    }

    /// Deletes a snapshot's file, unless another has taken its id.
    pub fn withdraw(&self, snapshot: &SnapshotIdentity) -> Result<()> {
        if self.has(snapshot)? { self.delete(snapshot.id) } else { Ok(()) }
    }

    /// Starts pointing the hints at a published snapshot.
    pub fn update_hints(&self, id: i64, writes: &TrailingWrites) {
        finish_hints(writes);
        writes.write_hint(&self.storage, LATEST_HINT, id.to_string());
        if id == 1 {
            writes.write(&self.storage, EARLIEST_HINT, id.to_string());
            // Expiry must not be overtaken when it moves this hint on.
            finish_hints(writes);
        }
    }

    /// What `LATEST` says, which may be wrong; `None` if it is missing or no number.
    pub fn latest_hint(&self) -> Result<Option<i64>> {
        self.hint(LATEST_HINT)
    }

    /// What `EARLIEST` says, which may be wrong; `None` if it is missing or no number.
    pub fn earliest_hint(&self) -> Result<Option<i64>> {
        self.hint(EARLIEST_HINT)
    }

    /// Sets `LATEST` durably, unlike [`Self::update_hints`].
    pub fn set_latest_hint(&self, id: i64) -> Result<()> {
        self.storage.write(LATEST_HINT, id.to_string())
    }

    /// Sets `EARLIEST` durably. Expiry moves it before it deletes, which warns a rollback.
    pub fn set_earliest_hint(&self, id: i64) -> Result<()> {
        self.storage.write(EARLIEST_HINT, id.to_string())
    }

    fn hint(&self, path: &str) -> Result<Option<i64>> {
        Ok(self
            .storage
            .read_if_exists(path)?
            .and_then(|hint| str::from_utf8(&hint).ok()?.trim().parse().ok()))
    }
}
