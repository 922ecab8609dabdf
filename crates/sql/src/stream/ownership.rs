//! Tells what has happened to a job's table besides the job's own commits.

use alluvium::Table;
use alluvium_connectors::QueryPosition;
use alluvium_core::{Error, Result, SnapshotIdentity};
use alluvium_format::CommitKind;

/// Whether anyone else may have changed rows in these snapshots. Fails if another query has taken over.
pub(super) fn has_changes_of_others(
    table: &Table,
    job: &str,
    after_id: i64,
    last_id: i64,
) -> Result<bool> {
    let mut has_changes = false;
    for id in (after_id + 1..=last_id).rev() {
        let Some(snapshot) = table.find_snapshot(id)? else { return Ok(true) };
        if snapshot.commit_user == job {
            continue;
        }
        if let Some(text) = Table::position_in(&snapshot)
            && QueryPosition::parse(text)?.is_some()
        {
            return Err(Error::invalid_argument(format!(
                "job {:?} has taken the table over; pass ⟨rebuild⟩ to take it back",
                snapshot.commit_user
            )));
        }
        has_changes |= match snapshot.commit_kind {
            CommitKind::Append => snapshot.delta_record_count != Some(0),
            kind => kind == CommitKind::Overwrite,
        };
    }
    Ok(has_changes)
}

/// Whether the table has been altered or replaced, or rolled back beyond a snapshot that it had.
pub(super) fn needs_reopening(table: &Table, seen: Option<&SnapshotIdentity>) -> Result<bool> {
    if table.check_not_replaced().is_err() || table.has_newer_schema()? {
        return Ok(true);
    }
    let Some(seen) = seen else { return Ok(false) };
    Ok(match table.find_snapshot(seen.id)? {
        Some(snapshot) => snapshot.identity() != *seen,
        None => table.latest_snapshot_id()? < Some(seen.id),
    })
}
