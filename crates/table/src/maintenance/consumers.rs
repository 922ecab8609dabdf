//! The readers whose progress a table keeps.

use alluvium_core::{Error, Result, excerpt};
use serde::Serialize;

use crate::Table;

/// A consumer, as [`Table::consumers`] lists it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ConsumerSummary {
    /// The reader's `consumer-id`.
    pub name: String,
    /// The first snapshot that it has not read. Neither that nor a later one expires.
    pub next_snapshot_id: i64,
    /// When it last saved its progress.
    pub time_millis: i64,
}

impl Table {
    /// The table's consumers, by name.
    pub fn consumers(&self) -> Result<Vec<ConsumerSummary>> {
        let mut all = Vec::new();
        for own in self.loaded().consumers().all()? {
            all.push(ConsumerSummary {
                name: own.id,
                next_snapshot_id: own.next_snapshot_id,
                time_millis: own.modified_millis,
            });
        }
        all.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(all)
    }

    /// Makes a consumer read on from a snapshot, or with `None` from the next commit. Stop its reader
    /// first, which would save its own progress again. Returns that snapshot's id.
    pub fn reset_consumer(&self, name: &str, next_snapshot_id: Option<i64>) -> Result<i64> {
        self.check_consumer(name)?;
        let after_latest = self.latest_snapshot_id()?.unwrap_or(0) + 1;
        let id = next_snapshot_id.unwrap_or(after_latest);
        if id != after_latest {
            self.loaded().snapshots().get(id)?;
        }
        self.loaded().consumers().set(name, id).map(|()| id)
    }

    /// Forgets a consumer, so that the snapshots which it has not read can expire.
    pub fn delete_consumer(&self, name: &str) -> Result<()> {
        self.check_consumer(name)?;
        self.loaded().consumers().delete(name)
    }

    fn check_consumer(&self, name: &str) -> Result<()> {
        if self.loaded().consumers().place(name)?.is_some() {
            return Ok(());
        }
        let names = Vec::from_iter(self.consumers()?.iter().map(|own| excerpt(&own.name)));
        let known = if names.is_empty() { "none".into() } else { names.join(", ") };
        Err(Error::not_found(format!(
            "table {} has no consumer {}; it has {known}",
            self.name(),
            excerpt(name)
        )))
    }
}
