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
//!
//! Java's `remove_orphan_files` deletes a list that was left behind. So the job keeps a *witness* beside
//! it: an empty file that no snapshot names, and that is no younger. While that is there, only expiry
//! can have deleted the list. Once both are gone, nothing tells, and the job has to ask.

use std::sync::Arc;
use std::time::Duration;

use alluvium_core::{Result, SnapshotIdentity};
use alluvium_format::Snapshot;
use alluvium_format::paths::{CHANGELOGS, MANIFESTS};
use alluvium_meta::LoadedTable;

use super::JobRecord;
use super::entry::{Entry, Pending, Progress};

/// An empty file in the job's directory, whose name ends with that of the list.
const EXPIRED: &str = "expired-";

fn list_path(snapshot: &SnapshotIdentity) -> String {
    format!("{MANIFESTS}/{}", snapshot.delta_manifest_list)
}

/// A job that commits writes its witness again this often, so that cleaners take it for a new file.
const WITNESS_LIFETIME: Duration = Duration::from_secs(600);

/// Whether a snapshot of a job is a part of the table's history.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Presence {
    /// It is there, or has expired.
    Kept,
    Displaced,
    /// Its id has expired, and nothing proves that it had that to the end.
    Unproven,
}

impl JobRecord {
    pub(crate) fn presence(&self, progress: &Progress) -> Result<Presence> {
        let snapshots = self.table.snapshots();
        if snapshots.was_rolled_back(&progress.snapshot)? {
            return Ok(Presence::Displaced);
        }
        let is_kept = snapshots.has(&progress.snapshot)? || self.has_expired(progress)?;
        Ok(if is_kept { Presence::Kept } else { Presence::Unproven })
    }

    fn has_expired(&self, Progress { snapshot, has_witness, .. }: &Progress) -> Result<bool> {
        let storage = self.table.storage();
        if self.has_word_of_expiry(snapshot)? {
            return Ok(true);
        }
        if !storage.exists(&list_path(snapshot))? {
            return Ok(!has_witness || storage.exists(&self.witness_path())?);
        }
        // Expiry spares the list for these, and a rollback deletes them.
        let changelog = format!("{CHANGELOGS}/changelog-{}", snapshot.id);
        let tagged = self.table.tags().all()?.into_iter().map(|tag| tag.snapshot);
        let mut copies = tagged.chain(storage.read_json::<Snapshot>(&changelog)?);
        Ok(copies.any(|own| own.identity() == *snapshot))
    }

    pub(super) fn witness_path(&self) -> String {
        format!("{MANIFESTS}/alluvium-job-{}", super::escaped(&self.name))
    }

    /// Whether the witness is to be written with the next commit.
    pub(super) fn is_witness_due(&self) -> bool {
        let clock = self.table.context().clock();
        self.witness_time.is_none_or(|time| clock.since(time) >= WITNESS_LIFETIME)
    }

    pub(crate) fn leave_word_of_expiry(&self, snapshot: &SnapshotIdentity) -> Result<()> {
        self.log.storage().write(&format!("{EXPIRED}{}", snapshot.delta_manifest_list), Vec::new())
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
        let is_expiring =
            |own: &&SnapshotIdentity| expiring.iter().any(|other| other.identity() == **own);
        let told = Vec::from_iter(last.iter().filter(is_expiring));
        if told.is_empty() {
            continue;
        }
        for snapshot in told {
            record.leave_word_of_expiry(snapshot)?;
        }
        let storage = record.log.storage();
        for list in storage.list_named("", EXPIRED)? {
            if last.iter().all(|own| own.delta_manifest_list != list) {
                storage.delete(&format!("{EXPIRED}{list}"))?;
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
