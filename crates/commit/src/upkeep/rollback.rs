//! Makes an earlier snapshot the latest, by deleting those after it. Their data files become
//! orphans.

use std::sync::Arc;

use alluvium_core::{Error, ErrorKind, Result, SnapshotIdentity};
use alluvium_format::Snapshot;
use alluvium_io::unless;
use alluvium_meta::{ConsumerPlace, LoadedTable};

use super::references::References;
use super::{DeletionMode, Deletions};
use crate::job::JobRecord;
use crate::publish::hooks;

/// Holds expiry back, Java's too, while a rollback runs.
pub(super) const ROLLBACK_CONSUMER: &str = "alluvium-rollback";

/// The state to go back to.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum RollbackTarget {
    /// A snapshot that has not expired.
    Snapshot(i64),
    /// A tag, whose snapshot may have expired.
    Tag(String),
}

impl RollbackTarget {
    /// Fails if there is no such snapshot or tag.
    #[doc(hidden)]
    pub fn snapshot(&self, table: &LoadedTable) -> Result<Snapshot> {
        match self {
            Self::Snapshot(id) => table.snapshots().get(*id),
            Self::Tag(name) => Ok(table.tags().get(name)?.snapshot),
        }
    }
}

/// If it is interrupted, the table is at some snapshot between the two, and running it again ends
/// it.
pub fn rollback(
    table: &Arc<LoadedTable>,
    target: &RollbackTarget,
    mode: DeletionMode,
) -> Result<Deletions> {
    table.check_changeable()?;
    let snapshot = target.snapshot(table)?;
    // Nothing is given up for a state that cannot be read.
    References::default().add_snapshot(table.layout(), &snapshot)?;
    let later_tags = || {
        Ok::<_, Error>(table.tags().all()?.into_iter().filter(|tag| tag.snapshot.id > snapshot.id))
    };
    let mut deleted = Deletions {
        snapshots: later_ids(table, &snapshot)?,
        tags: later_tags()?.map(|tag| tag.name).collect(),
        ..Deletions::default()
    };
    if mode == DeletionMode::DryRun {
        return Ok(deleted);
    }
    table.consumers().set(ROLLBACK_CONSUMER, snapshot.id)?;
    let warn_jobs = |()| {
        JobRecord::all(table)?.iter_mut().try_for_each(|record| record.expect_rollback(snapshot.id))
    };
    if let Err(error) = check_not_expiring(table, &snapshot, target).and_then(warn_jobs) {
        table.consumers().delete(ROLLBACK_CONSUMER)?;
        return Err(error);
    }
    for tag in later_tags()? {
        table.tags().delete(&tag.name)?;
    }
    deleted.snapshots = table.snapshots().roll_back(&snapshot)?;
    hooks::notify(table);
    rewind_consumers(table, snapshot.id + 1)?;
    for mut record in JobRecord::all(table)? {
        // Such a job is told when it next starts.
        unless(
            ErrorKind::CommitUnknown,
            record.recover(None).inspect_err(|error| tracing::warn!("{error}")),
        )?;
    }
    table.consumers().delete(ROLLBACK_CONSUMER)?;
    Ok(deleted)
}

/// The ids after the target will be used again, and a consumer beyond them would skip those
/// snapshots. Java's readers go on from there. Ours stop, as what they last read is gone.
fn rewind_consumers(table: &LoadedTable, next_id: i64) -> Result<()> {
    for consumer in
        table.consumers().all()?.iter().filter(|consumer| consumer.next_snapshot_id > next_id)
    {
        tracing::warn!(
            "consumer {:?} has read changes that are now undone; start it anew, with 'consumer.ignore-progress' = 'true'",
            consumer.id
        );
        // A snapshot that never was stands for the one that the consumer has read.
        let undone = SnapshotIdentity { id: next_id, delta_manifest_list: String::new() };
        let place = ConsumerPlace { next_snapshot: next_id, last_read: Some(undone) };
        table.consumers().set_place(&consumer.id, &place)?;
    }
    Ok(())
}

fn later_ids(table: &LoadedTable, snapshot: &Snapshot) -> Result<Vec<i64>> {
    Ok(table.snapshots().ids()?.into_iter().filter(|&id| id > snapshot.id).collect())
}

/// A tag keeps its files whatever expires; a bare snapshot does not.
fn check_not_expiring(
    table: &LoadedTable,
    snapshot: &Snapshot,
    target: &RollbackTarget,
) -> Result<()> {
    let snapshots = table.snapshots();
    let is_safe = match target {
        RollbackTarget::Snapshot(id) => {
            snapshots.files().earliest_hint()? <= Some(*id)
                && snapshots.has(&snapshot.identity())?
        }
        RollbackTarget::Tag(name) => table.tags().get(name)?.snapshot == *snapshot,
    };
    if is_safe {
        Ok(())
    } else {
        Err(Error::conflict(format!("snapshot {} is being expired", snapshot.id)))
    }
}
