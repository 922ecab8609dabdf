use alluvium_core::{Error, Result};

use crate::{Snapshot, Storage};

const LATEST_HINT: &str = "snapshot/LATEST";
const EARLIEST_HINT: &str = "snapshot/EARLIEST";

/// A table's snapshot files.
#[derive(Debug, Clone)]
pub struct SnapshotStore {
    storage: Storage,
}

fn path_of(id: i64) -> String {
    format!("snapshot/snapshot-{id}")
}

impl SnapshotStore {
    pub fn new(storage: Storage) -> Self {
        Self { storage }
    }

    /// The snapshot with this id, unless it expired or never was.
    pub fn find(&self, id: i64) -> Result<Option<Snapshot>> {
        let path = path_of(id);
        let parse = |bytes: bytes::Bytes| match serde_json::from_slice::<Snapshot>(&bytes) {
            Ok(snapshot) if snapshot.id == id => Ok(snapshot),
            Ok(snapshot) => Err(Error::corrupt(format!("it holds snapshot {}", snapshot.id))),
            Err(error) => Err(Error::corrupt(format!("not a snapshot: {error}"))),
        };
        let snapshot = self.storage.read_if_exists(&path)?.map(parse).transpose();
        snapshot.map_err(|error| error.context(self.storage.location_of(&path)))
    }

    /// The snapshot with this id, or an error that says which there are.
    pub fn get(&self, id: i64) -> Result<Snapshot> {
        if let Some(snapshot) = self.find(id)? {
            return Ok(snapshot);
        }
        let ids = self.ids()?;
        Err(Error::not_found(match ids.first().zip(ids.last()) {
            Some((first, last)) => format!("there is no snapshot {id}, only {first} to {last}"),
            None => format!("there is no snapshot {id}: nothing has been committed"),
        }))
    }

    /// The ids of all snapshots, ascending.
    pub fn ids(&self) -> Result<Vec<i64>> {
        self.storage.list_numbered("snapshot", "snapshot-")
    }

    /// The newest snapshot. The hint may lag, lead or be garbage, so it is only a first guess.
    pub fn latest(&self) -> Result<Option<Snapshot>> {
        let hint = self.storage.read_if_exists(LATEST_HINT)?;
        let hinted_id =
            hint.and_then(|hint| str::from_utf8(&hint).ok()?.trim().parse::<i64>().ok());
        if let Some(id) = hinted_id
            && !self.storage.exists(&path_of(id.saturating_add(1)))?
            && let Some(snapshot) = self.find(id)?
        {
            return Ok(Some(snapshot));
        }
        self.ids()?.last().map(|&id| self.get(id)).transpose()
    }

    /// The newest snapshot of a commit user, looking back from `latest`.
    pub fn latest_of_user(
        &self,
        latest: Option<&Snapshot>,
        user: &str,
    ) -> Result<Option<Snapshot>> {
        let mut candidate = latest.cloned();
        while let Some(other) = candidate.as_ref().filter(|snapshot| snapshot.commit_user != user) {
            candidate = self.find(other.id - 1)?;
        }
        Ok(candidate)
    }

    /// Creates the snapshot's file and says whether its id was still free.
    /// After an error the file may or may not exist.
    pub fn publish(&self, snapshot: &Snapshot) -> Result<bool> {
        let json = serde_json::to_vec_pretty(snapshot).map_err(Error::internal)?;
        self.storage.create_if_absent(&path_of(snapshot.id), json)
    }

    /// Points the hints at a published snapshot. Readers cope without, so a failure is logged.
    pub fn update_hints(&self, id: i64) {
        let hints = [Some(LATEST_HINT), (id == 1).then_some(EARLIEST_HINT)];
        for hint in hints.into_iter().flatten() {
            if let Err(error) = self.storage.write(hint, id.to_string()) {
                tracing::warn!("snapshot {id} is committed, but its hint is stale: {error}");
            }
        }
    }
}
