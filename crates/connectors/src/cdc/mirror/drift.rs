//! Tells how many of a source table's first rows a copy still has, where it has stored only their count.
//!
//! The copy has read the five rows `a c d f g`. Since then, `c` was deleted and `b` inserted. One row has
//! left, so the first four are now at or before `g`, wherever that is: `a b d f`. Each of those is stored,
//! or comes with the log. To count the insert in would lose a row, as it might have come after `g`.

use std::sync::Arc;
use std::time::Duration;

use alluvium::Context;
use alluvium_core::Result;

use super::positions::RowCounts;
use crate::JOB_LOG;
use crate::cdc::database::{Database, Log, Operation, Position, Reader, SourceTable};
use crate::cdc::value::Value;

/// What has happened to a source table since its copy began.
#[derive(Default)]
pub(super) struct Drift {
    /// The rows that were deleted, or have moved.
    pub departure_count: u64,
    /// The rows that were inserted, or have moved.
    pub arrival_count: u64,
    has_changes: bool,
}

impl Drift {
    /// Reads the log up to its present end. `None` if that does not tell all.
    pub(super) fn since(
        from: &Position,
        database: &dyn Database,
        table: &SourceTable,
        context: &Context,
    ) -> Result<Option<Self>> {
        if !table.omissions.is_empty() {
            return Ok(None);
        }
        let end = database.reachable_end_of_log()?;
        let mut drift = Self::default();
        if from.point.covers(&end) {
            return Ok(Some(drift));
        }
        let shape = &table.shape;
        tracing::info!(target: JOB_LOG, source = shape.name.dotted(), "reading the log since the copy began");
        let placing = database.placing_columns(shape)?.and_then(|names| {
            names.iter().map(|name| shape.position(name)).collect::<Option<Vec<_>>>()
        });
        let name = shape.name.clone();
        let reader = database.read_log(from, Reader::Other, Arc::new(move |own| *own == name))?;
        let log = Log::start(reader, || None, context)?;
        loop {
            for transaction in log.take(Duration::from_millis(50))? {
                let count =
                    |_, operation, rows: &[Value]| drift.count(placing.as_deref(), operation, rows);
                if !transaction.content.visit_changes(&[shape], count)? {
                    return Ok(None);
                }
                if transaction.end.point.covers(&end) {
                    return Ok(Some(drift));
                }
            }
        }
    }

    /// `placing` has the positions of the [columns that place a row](Database::placing_columns).
    fn count(&mut self, placing: Option<&[usize]>, operation: Operation, rows: &[Value]) {
        let (old, new) = rows.split_at(rows.len() / 2);
        let has_moved = matches!(operation, Operation::Update(Some(_)))
            && placing.is_none_or(|own| own.iter().any(|&at| old[at] != new[at]));
        self.departure_count += u64::from(has_moved || matches!(operation, Operation::Delete(_)));
        self.arrival_count += u64::from(has_moved || operation == Operation::Insert);
        self.has_changes = true;
    }

    pub(super) fn has_changes(&self) -> bool {
        self.has_changes
    }

    /// The first rows that need not be read again. `kept` counts none that will be.
    pub(super) fn reduce(&self, stored: RowCounts) -> RowCounts {
        RowCounts {
            read: stored.read.saturating_sub(self.departure_count),
            kept: stored.kept.saturating_sub(self.departure_count + self.arrival_count),
        }
    }
}
