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
//! Java's `remove_orphan_files` deletes a list that was left behind. So the job writes a *witness* along
//! with it: an empty file that no snapshot names. While that is there, only expiry can have deleted the
//! list. Once both are gone, nothing tells, and the job has to ask.
//!
//! A rollback to a tag can also undo a snapshot that has expired, which [other lists](super::abandoned)
//! show. That is ruled out for good once the job has seen the expiry, and no older tag.

use std::sync::Arc;
use std::time::Duration;

use alluvium_core::{Result, SnapshotIdentity};
use alluvium_format::Snapshot;
use alluvium_format::paths::{BRANCHES, CHANGELOGS, MANIFESTS};
use alluvium_meta::LoadedTable;

use super::entry::{Entry, Pending, Progress};
use super::{JobRecord, abandoned};

/// A file in the job's directory, whose name ends with that of the list.
const EXPIRED: &str = "expired-";
/// That file is empty, unless it records a doubt, whose cause may be gone by the job's next run.
const DOUBTED: &[u8] = b"doubted";
/// Or it records that no tag was older than the expired snapshot, so that no rollback can undo that.
const FINAL: &[u8] = b"final";

fn list_path(snapshot: &SnapshotIdentity) -> String {
    format!("{MANIFESTS}/{}", snapshot.delta_manifest_list)
}

fn word_path(snapshot: &SnapshotIdentity) -> String {
    format!("{EXPIRED}{}", snapshot.delta_manifest_list)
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
        if snapshots.has(&progress.snapshot)? {
            return Ok(Presence::Kept);
        }
        let snapshot = &progress.snapshot;
        let storage = self.table.storage();
        let tagged = self.tagged_snapshots()?;
        let changelog = storage.read_json(&format!("{CHANGELOGS}/changelog-{}", snapshot.id))?;
        // A rollback past the snapshot would have deleted these copies.
        if tagged.iter().chain(&changelog).any(|own| own.identity() == *snapshot) {
            return Ok(Presence::Kept);
        }
        let word = self.word(snapshot)?;
        match word.as_deref() {
            Some(DOUBTED) => return Ok(Presence::Unproven),
            Some(FINAL) => return Ok(Presence::Kept),
            _ => {}
        }
        let is_doubted = self.is_doubted(progress, word.is_some())?;
        let new_word = if is_doubted { DOUBTED } else { self.word_of_expiry(snapshot, &tagged)? };
        if word.as_deref() != Some(new_word) {
            self.log.storage().write(&word_path(snapshot), new_word)?;
            self.forget_expiries(&self.last_snapshots()?)?;
        }
        Ok(if is_doubted { Presence::Unproven } else { Presence::Kept })
    }

    /// Whether the files that are left fit a loss of a snapshot whose id has expired.
    fn is_doubted(&self, last: &Progress, has_word: bool) -> Result<bool> {
        let storage = self.table.storage();
        if !has_word && storage.exists(&list_path(&last.snapshot))? {
            return Ok(true);
        }
        if !last.has_witness {
            return Ok(false);
        }
        match storage.modified_millis(&self.witness_path())? {
            None => Ok(true),
            Some(millis) => abandoned::has_rollback(&self.table, millis),
        }
    }

    /// After a conflict: records a loss of the job's last commit, whose traces may not last until its
    /// next run. This copy can then commit no more.
    pub(crate) fn record_any_loss(&mut self) -> Result<()> {
        let Some((number, entry)) = self.current.clone() else { return Ok(()) };
        if let Some(last) = &entry.confirmed
            && self.table.snapshots().was_rolled_back(&last.snapshot)?
            && self.append(number, Some(last.clone()), Some(Pending::Rollback))?
        {
            self.current = Some((number, entry));
        }
        Ok(())
    }

    pub(super) fn witness_path(&self) -> String {
        format!("{MANIFESTS}/alluvium-job-{}", super::escaped(&self.name))
    }

    /// Whether the witness is to be written with the next commit.
    pub(super) fn is_witness_due(&self) -> bool {
        let clock = self.table.context().clock();
        self.witness_time.is_none_or(|time| clock.since(time) >= WITNESS_LIFETIME)
    }

    fn word(&self, snapshot: &SnapshotIdentity) -> Result<Option<Vec<u8>>> {
        Ok(self.log.storage().read_if_exists(&word_path(snapshot))?.map(Vec::from))
    }

    fn tagged_snapshots(&self) -> Result<Vec<Snapshot>> {
        Ok(self.table.tags().all()?.into_iter().map(|tag| tag.snapshot).collect())
    }

    /// An older tag or a branch lets Java take the table back to before the snapshot.
    fn word_of_expiry(
        &self,
        snapshot: &SnapshotIdentity,
        tagged: &[Snapshot],
    ) -> Result<&'static [u8]> {
        let may_go_back = tagged.iter().any(|own| own.id < snapshot.id)
            || !self.table.storage().list_directories(BRANCHES)?.is_empty();
        Ok(if may_go_back { &[] } else { FINAL })
    }

    fn leave_word_of_expiry(&self, snapshot: &SnapshotIdentity) -> Result<()> {
        let word = self.word_of_expiry(snapshot, &self.tagged_snapshots()?)?;
        self.log.storage().write(&word_path(snapshot), word)
    }

    /// The user's word holds up to now, and not for a later rollback.
    pub(crate) fn assume_expiry(&self, snapshot: &SnapshotIdentity) -> Result<()> {
        self.table.storage().write(&self.witness_path(), Vec::new())?;
        self.leave_word_of_expiry(snapshot)
    }

    /// Removes the word of each snapshot but these.
    fn forget_expiries(&self, kept: &[SnapshotIdentity]) -> Result<()> {
        let storage = self.log.storage();
        for list in storage.list_named("", EXPIRED)? {
            if kept.iter().all(|own| own.delta_manifest_list != list) {
                storage.delete(&format!("{EXPIRED}{list}"))?;
            }
        }
        Ok(())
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
        record.forget_expiries(&last)?;
    }
    Ok(())
}

/// Lets each job draw its conclusions from the orphans that are about to be deleted.
pub(crate) fn announce_cleaning(table: &Arc<LoadedTable>) -> Result<()> {
    for record in JobRecord::all(table)? {
        let (_, Entry { confirmed, pending, .. }) = record.read()?;
        if let Some(last) = confirmed.filter(|_| !matches!(pending, Some(Pending::Rollback))) {
            record.presence(&last)?;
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
            && record.word(&snapshot)?.is_none_or(|own| own == DOUBTED)
        {
            paths.push(list_path(&snapshot));
        }
    }
    Ok(paths)
}
