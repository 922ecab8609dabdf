use std::fmt::Debug;
use std::sync::Arc;

use alluvium_core::{Error, Result, SnapshotIdentity};
use alluvium_format::{Snapshot, TableLayout};

use super::{ChainStatus, SnapshotFiles};

/// Decides which snapshot is a table's latest. That may be the files themselves, or a server.
pub trait SnapshotLog: Debug + Send + Sync {
    /// Where the snapshots can be read by their ids.
    fn files(&self) -> &SnapshotFiles;

    /// The newest snapshot, unless nothing has been committed.
    fn latest(&self) -> Result<Option<Snapshot>>;

    /// Fails if two jobs could both publish the same id here.
    fn check_publishing(&self) -> Result<()>;

    /// Makes the snapshot the latest, and says no if another has followed `parent` first. An error
    /// of the kind `CommitUnknown` hides the outcome; after any other, the snapshot is not in.
    fn publish(
        &self,
        table: &Arc<TableLayout>,
        snapshot: &Snapshot,
        parent: Option<&SnapshotIdentity>,
    ) -> Result<bool>;

    /// Whether Java may roll back the latest compaction, to make room for a commit of its own.
    fn may_lose_compactions(&self) -> bool {
        false
    }

    /// Waits for what publishing has left under way, which the table is right without.
    fn finish_writes(&self) {}

    /// Whether a snapshot that has a file is part of the table's history.
    fn chain_status(
        &self,
        table: &Arc<TableLayout>,
        snapshot: &Snapshot,
        parent: Option<&SnapshotIdentity>,
    ) -> Result<ChainStatus>;

    /// Makes an earlier snapshot the latest, even one that only a tag has kept. Returns the ids of
    /// those that it has removed.
    fn roll_back(&self, target: &Snapshot) -> Result<Vec<i64>>;
}

impl dyn SnapshotLog {
    /// The snapshot with this id, unless it expired or never was.
    pub fn find(&self, id: i64) -> Result<Option<Snapshot>> {
        self.files().find(id)
    }

    /// Whether this very snapshot is still there.
    pub fn has(&self, identity: &SnapshotIdentity) -> Result<bool> {
        self.files().has(identity)
    }

    /// The ids of all snapshots, ascending.
    pub fn ids(&self) -> Result<Vec<i64>> {
        self.files().ids()
    }

    /// Whether this is the latest snapshot; for `None`, whether there is none yet.
    pub fn is_latest(&self, identity: Option<&SnapshotIdentity>) -> Result<bool> {
        Ok(self.latest()?.map(|latest| latest.identity()).as_ref() == identity)
    }

    /// Whether a rollback has removed a snapshot, as far as can be told: one that is older than all
    /// that are left counts as expired.
    pub fn was_rolled_back(&self, identity: &SnapshotIdentity) -> Result<bool> {
        match self.find(identity.id)? {
            Some(found) => Ok(found.identity() != *identity),
            None => Ok(self.latest()?.is_none_or(|latest| latest.id <= identity.id)),
        }
    }

    /// The snapshot with this id, or an error that says which there are.
    pub fn get(&self, id: i64) -> Result<Snapshot> {
        if let Some(snapshot) = self.find(id)? {
            return Ok(snapshot);
        }
        let ids = self.ids()?;
        Err(Error::not_found(match ids.first().zip(ids.last()) {
            Some((first, _)) if (1..*first).contains(&id) => {
                format!("snapshot {id} has expired; the earliest that is left is {first}")
            }
            Some((first, last)) if first == last => {
                format!("there is no snapshot {id}, only {last}")
            }
            Some((first, last)) => format!("there is no snapshot {id}, only {first} to {last}"),
            None => format!("there is no snapshot {id}: nothing has been committed"),
        }))
    }

    /// The oldest snapshot that has not expired.
    pub fn earliest(&self) -> Result<Option<Snapshot>> {
        self.ids()?.into_iter().find_map(|id| self.find(id).transpose()).transpose()
    }

    /// The last snapshot that passes a test, and the first that fails it. All that pass must come
    /// before all that fail.
    pub fn around(
        &self,
        passes: impl Fn(&Snapshot) -> bool,
    ) -> Result<(Option<Snapshot>, Option<Snapshot>)> {
        let ids = self.ids()?;
        let mut rest = &ids[..];
        let mut found = (None, None);
        while let (before, [middle, after @ ..]) = rest.split_at(rest.len() / 2) {
            rest = match self.find(*middle)? {
                Some(snapshot) if !passes(&snapshot) => {
                    found.1 = Some(snapshot);
                    before
                }
                // If it has expired meanwhile, so have those before it.
                passing => {
                    found.0 = passing;
                    after
                }
            };
        }
        Ok(found)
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
}
