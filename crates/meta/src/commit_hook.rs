use std::fmt::Debug;
use std::sync::Arc;

use alluvium_core::{Result, SnapshotIdentity};

use crate::{LoadedTable, TableVersion};

/// Keeps something outside a table in step with it, such as a metastore's partitions.
///
/// A hook stores how far it has come together with its own work, so whoever next works on the table
/// makes up for a crash. Two jobs may call it at once.
pub trait CommitHook: Debug + Send + Sync {
    /// What it maintains, for messages.
    fn name(&self) -> &str;

    /// Takes in what has happened to the table since the last call, whoever has done it.
    fn catch_up(&self, table: &Arc<LoadedTable>) -> Result<()>;

    /// Is told, once it has caught up, that the snapshots before this one are about to expire.
    fn before_expiry(&self, _table: &Arc<LoadedTable>, _earliest_id: i64) -> Result<()> {
        Ok(())
    }

    /// Lets go of the snapshots and tags that are gone, before the files that they kept are deleted.
    fn before_deletion(&self, _table: &Arc<LoadedTable>) -> Result<()> {
        Ok(())
    }
}

/// How a snapshot follows the last one that a hook has seen.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Succession {
    /// It is the next.
    Next,
    /// It is the latest, and those in between have expired or were rolled back.
    Anew,
}

impl LoadedTable {
    /// Gives `visit` each snapshot after `last_seen`, in order. The caller has read that first, so it
    /// cannot be past the latest unless the table was rolled back.
    pub fn replay(
        &self,
        last_seen: Option<SnapshotIdentity>,
        mut visit: impl FnMut(&TableVersion, Succession) -> Result<()>,
    ) -> Result<()> {
        let snapshots = self.snapshots();
        let Some(latest) = snapshots.latest()? else { return Ok(()) };
        let next_id = match last_seen {
            None => 1,
            Some(seen) if seen == latest.identity() || snapshots.has(&seen)? => seen.id + 1,
            Some(_) => return visit(&self.past_version(&latest)?, Succession::Anew),
        };
        for id in next_id..=latest.id {
            let Some(snapshot) = snapshots.find(id)? else {
                return visit(&self.past_version(&latest)?, Succession::Anew);
            };
            visit(&self.past_version(&snapshot)?, Succession::Next)?;
        }
        Ok(())
    }
}
