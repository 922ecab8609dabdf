//! Has a table's hooks catch up with it.
//!
//! That happens after each commit, rollback and new tag, when a job recovers, and before files are
//! deleted. So a crash between a snapshot and its hook is made up for by whoever next works on the table.

use std::sync::Arc;

use alluvium_core::Result;
use alluvium_meta::{CommitHook, LoadedTable};

/// Brings every hook up to the latest snapshot. The table is right without, so a failure is logged.
pub fn notify(table: &Arc<LoadedTable>) {
    for hook in table.hooks() {
        if let Err(error) = hook.catch_up(table) {
            tracing::warn!("{} is behind the table, until the next commit: {error}", hook.name());
        }
    }
}

/// Fails unless every hook is done with the snapshots before this one.
pub(crate) fn before_expiry(table: &Arc<LoadedTable>, earliest_id: i64) -> Result<()> {
    each(table, |hook| hook.catch_up(table).and_then(|()| hook.before_expiry(table, earliest_id)))
}

/// Fails unless every hook has let go of the snapshots and tags that are gone.
pub(crate) fn before_deletion(table: &Arc<LoadedTable>) -> Result<()> {
    each(table, |hook| hook.before_deletion(table))
}

fn each(table: &LoadedTable, call: impl Fn(&dyn CommitHook) -> Result<()>) -> Result<()> {
    for hook in table.hooks() {
        call(&**hook).map_err(|error| error.context(hook.name()))?;
    }
    Ok(())
}
