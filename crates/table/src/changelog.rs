use std::ops::{Bound, RangeBounds};

use alluvium_core::options::Access;
use alluvium_core::{Error, Result};
use alluvium_read::{ChangeBatch, ChangelogRead};
use arrow::datatypes::SchemaRef;

use crate::Table;

/// A table's changes, snapshot by snapshot. One key's changes in one partition come in order.
#[derive(Debug)]
pub struct Changelog {
    read: ChangelogRead,
    schema: SchemaRef,
}

impl Table {
    /// Reads what the table's `changelog-producer` wrote in a range of snapshots; without one, the
    /// rows that they added. An overwrite has no changes.
    ///
    /// An open start is the earliest snapshot that has not expired, and an open end is the latest.
    /// A range may start right after the latest. Any other snapshot that is missing is an error.
    pub fn changelog(&self, snapshot_ids: impl RangeBounds<i64>) -> Result<Changelog> {
        self.check_support(Access::Read)?;
        let existing = self.store().snapshots().ids()?;
        let latest = existing.last().copied().unwrap_or(0);
        let first = match snapshot_ids.start_bound() {
            Bound::Included(&id) => id,
            Bound::Excluded(id) => id.saturating_add(1),
            Bound::Unbounded => existing.first().copied().unwrap_or(1),
        };
        let last = match snapshot_ids.end_bound() {
            Bound::Included(&id) => id,
            Bound::Excluded(id) => id.saturating_sub(1),
            Bound::Unbounded => latest,
        };
        if first > latest + 1 {
            return Err(Error::not_found(format!(
                "there is no snapshot {first}; the latest is {latest}"
            )));
        }
        Ok(Changelog {
            read: ChangelogRead::new(self.store(), first..=last),
            schema: self.arrow_schema(),
        })
    }
}

impl Changelog {
    /// The schema of every batch's rows: the table's columns as they are now.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}

impl Iterator for Changelog {
    type Item = Result<ChangeBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read.next()
    }
}
