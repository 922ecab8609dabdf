//! Notices the columns that a table gets while a write is running.
//!
//! The write knows nothing of them, so it would put null into them in each row that it replaces.

use std::time::{Duration, Instant};

use alluvium_core::{Result, TableSchema};

use crate::Table;

/// Each look costs the store a request.
const LOOK_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(crate) struct AddedColumns {
    last_look: Option<Instant>,
}

impl AddedColumns {
    /// The table as it is now, with the positions of the columns that `opened` lacks. `None` if the
    /// last look was only a moment ago.
    pub(crate) fn look(&mut self, opened: &Table) -> Result<Option<(Table, Vec<usize>)>> {
        let clock = opened.context().clock();
        if self.last_look.is_some_and(|last| clock.since(last) < LOOK_INTERVAL) {
            return Ok(None);
        }
        self.last_look = Some(clock.instant());
        let latest = opened.at_latest_schema()?;
        let added = added_since(opened.schema(), latest.schema());
        Ok(Some((latest, added)))
    }
}

fn added_since(earlier: &TableSchema, later: &TableSchema) -> Vec<usize> {
    let is_added = |&column: &usize| earlier.field_by_id(later.fields[column].id).is_none();
    (0..later.fields.len()).filter(is_added).collect()
}
