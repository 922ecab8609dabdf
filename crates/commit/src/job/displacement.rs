//! Tells a job's snapshot that has expired from one that Java has overwritten or rolled back.
//!
//! Once its id has expired, no snapshot tells. But expiry deletes a snapshot's own manifest list, and
//! the other two leave that behind:
//!
//! ```text
//! the job commits 5, Java replaces it, 1 to 7 expire      the list of the job's 5 is still there
//! the job commits 5, Java adds 6 to 9, 1 to 7 expire      it is gone
//! ```
//!
//! Java's expiry deletes the list before the snapshot. Ours deletes it afterwards, and may crash in
//! between, so it first leaves word with the job.

use std::sync::Arc;

use alluvium_core::{Result, SnapshotIdentity};
use alluvium_format::Snapshot;
use alluvium_format::paths::{BRANCHES, CHANGELOGS, MANIFESTS};
use alluvium_meta::LoadedTable;

use super::JobRecord;
use super::entry::{Entry, Pending};

/// An empty file in the job's directory, whose name ends with that of the list.
const EXPIRED: &str = "expired-";

fn list_path(snapshot: &SnapshotIdentity) -> String {
    format!("{MANIFESTS}/{}", snapshot.delta_manifest_list)
}

impl JobRecord {
    /// Whether a snapshot of the job is not, and has not expired as, a part of the table's history.
    pub(crate) fn is_displaced(&self, snapshot: &SnapshotIdentity) -> Result<bool> {
        let table = &self.table;
        let snapshots = table.snapshots();
        if snapshots.was_rolled_back(snapshot)? {
            return Ok(true);
        }
        // Only a plain warehouse lets Java commit without a look at the latest snapshot.
        if !table.is_by_path()
            || snapshots.has(snapshot)?
            || !table.storage().exists(&list_path(snapshot))?
        {
            return Ok(false);
        }
        let is_kept = self.has_word_of_expiry(snapshot)?
            || table.tags().all()?.iter().any(|tag| tag.snapshot.identity() == *snapshot)
            || table.storage().exists(&format!("{CHANGELOGS}/changelog-{}", snapshot.id))?
            || !table.storage().list_directories(BRANCHES)?.is_empty();
        Ok(!is_kept)
    }

    fn has_word_of_expiry(&self, snapshot: &SnapshotIdentity) -> Result<bool> {
        self.log.storage().exists(&format!("{EXPIRED}{}", snapshot.delta_manifest_list))
    }

    /// Those that the job would go on from.
    fn last_snapshots(&self) -> Result<Vec<SnapshotIdentity>> {
        let (_, Entry { confirmed, pending, .. }) = self.read()?;
        let intended = match pending {
            Some(Pending::Intent { progress, .. }) => Some(progress),
            _ => None,
        };
        Ok(confirmed.into_iter().chain(intended).map(|own| own.snapshot).collect())
    }
}

/// Tells each job whose last snapshot is about to expire.
pub(crate) fn announce_expiry(table: &Arc<LoadedTable>, expiring: &[Snapshot]) -> Result<()> {
    for record in JobRecord::all(table)? {
        if expiring.iter().all(|own| own.commit_user != record.name) {
            continue;
        }
        let last = record.last_snapshots()?;
        let storage = record.log.storage();
        for snapshot in
            last.iter().filter(|own| expiring.iter().any(|other| other.identity() == **own))
        {
            storage.write(&format!("{EXPIRED}{}", snapshot.delta_manifest_list), Vec::new())?;
            for list in storage.list_named("", EXPIRED)? {
                if last.iter().all(|own| own.delta_manifest_list != list) {
                    storage.delete(&format!("{EXPIRED}{list}"))?;
                }
            }
        }
    }
    Ok(())
}

/// The lists that are no orphans, as they may tell a job of its loss.
pub(crate) fn telling_lists(table: &Arc<LoadedTable>) -> Result<Vec<String>> {
    let mut paths = Vec::new();
    for record in JobRecord::all(table)? {
        let (_, Entry { confirmed, .. }) = record.read()?;
        if let Some(snapshot) = confirmed.map(|own| own.snapshot)
            && !record.has_word_of_expiry(&snapshot)?
        {
            paths.push(list_path(&snapshot));
        }
    }
    Ok(paths)
}
