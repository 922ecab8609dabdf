use std::sync::Arc;

use alluvium::Table;
use alluvium_core::{Error, Result, RowKind, RowLevelChange};
use alluvium_write::UnchangedValues;
use arrow::array::RecordBatch;

use crate::Bookmark;

/// Where a job's rows come from.
pub trait Source: Send + 'static {
    /// The next event, with at most `max_row_count` rows. A source that is waiting for input
    /// returns [`SourceEvent::Idle`] several times a second.
    fn next_event(&mut self, max_row_count: usize) -> Result<SourceEvent>;

    /// Where to resume after the events returned so far. It is committed with their rows, and
    /// means nothing to the runtime.
    fn position(&self) -> Option<String> {
        None
    }

    /// Whether the last event has left a transaction unfinished. Nothing is committed until it ends,
    /// not even when the job is stopped.
    fn is_within_transaction(&self) -> bool {
        false
    }

    /// In a job with a journal: the tables for which the last event has moved a position of their own,
    /// each with that. It commits with the table's rows, and [`TableOpener::open`] returns it.
    fn take_table_positions(&mut self) -> Vec<(Arc<str>, String)> {
        Vec::new()
    }

    /// Called first in a named job, with the position up to which all its tables have committed, if
    /// they ever have. In a job with a journal, some tables may have gone on as far as `furthest`.
    fn resume(&mut self, _position: Option<&str>, _furthest: Option<&str>) -> Result<()> {
        Err(Error::invalid_argument("this source cannot be read again, so no job can resume it"))
    }

    /// Called next, for each table that a run with a journal has written without reaching the end of
    /// input. The source is to open it even without rows, so that it gets this run's end.
    fn reopen(&mut self, _table: &str) -> Result<()> {
        Ok(())
    }

    /// Called after the last event of a [row-level](crate::Pipeline::row_level) job: what its rows
    /// were made from, and which stored rows they replace.
    fn row_level_change(&mut self) -> Option<RowLevelChange> {
        None
    }

    /// Called after [`SourceEvent::Reconfigure`], once that is committed. The source may now create
    /// tables and alter the closed ones.
    fn reconfigure(&mut self, _tables: &mut dyn TableOpener) -> Result<()> {
        Ok(())
    }

    /// Takes no more input. Returns true if input that cannot be read again is still buffered;
    /// it is then drained up to the next [`SourceEvent::Idle`].
    fn stop_reading(&mut self) -> bool {
        false
    }
}

/// What a source has to say.
#[derive(Debug)]
#[non_exhaustive]
pub enum SourceEvent {
    /// A commit may follow them.
    Rows(SourceBatch),
    /// Batches that no commit may come between. With none, only the position has moved.
    Batches(Vec<SourceBatch>),
    /// The next rows need other tables or schemas, or earlier rows in their table.
    Reconfigure(Reconfiguration),
    /// One file has ended, and another follows.
    EndOfFile,
    /// Nothing has arrived for a while.
    Idle,
    /// There is no more input.
    End,
}

/// The tables that must commit before a source can go on, by name. The others are left alone.
#[derive(Debug, Default)]
pub struct Reconfiguration {
    /// The tables that commit and stay open.
    pub committed: Vec<Arc<str>>,
    /// These take no more rows until they are opened again.
    pub closed: Vec<Arc<str>>,
}

/// What a source may do to its job's tables in a reconfiguration.
pub trait TableOpener {
    /// Makes a table take rows of its present schema. Returns the position that the job has last
    /// committed to it.
    fn open(&mut self, table: &Table) -> Result<Option<String>>;

    /// Comes before the opening of a table that the job has written apart from its journal, up to the
    /// commit of this identifier.
    fn admit(&mut self, table: &str, identifier: i64);

    /// Empties a table that is not open.
    fn truncate(&mut self, table: &Table) -> Result<()>;

    /// In a job with a journal, where a table that is not open has to go on from.
    fn bookmark(&self, table: &str) -> Bookmark;
}

/// Rows for one table, in any types that convert to its columns.
#[derive(Debug)]
pub struct SourceBatch {
    /// The name of one of the job's tables.
    pub table: Arc<str>,
    /// The schema of that table which the rows are meant for.
    pub schema_id: i64,
    /// Their columns are matched with the table's by name.
    pub rows: RecordBatch,
    /// `None` if all are inserts.
    pub kinds: Option<Vec<RowKind>>,
    /// The values to take from each key's previous row.
    pub unchanged: Option<UnchangedValues>,
    /// Where the rows are from, for an error that blames one of the rows.
    pub origin: RowOrigin,
    /// When the source made the newest of these changes, if it tells that.
    pub source_time_millis: Option<i64>,
}

/// Where a batch's rows came from, for errors.
#[derive(Debug, Clone)]
pub enum RowOrigin {
    /// The line of a text file on which each row starts.
    Lines {
        /// The file's name in messages.
        input: Arc<str>,
        /// By row, counted from 1.
        lines: Vec<u64>,
    },
    /// Consecutive rows of a binary file.
    Rows {
        /// The file's name in messages.
        input: Arc<str>,
        /// The place of the batch's first row in the file, counted from 1.
        first_row: u64,
    },
    /// Each row's partition of a topic, and its offset there.
    Offsets(Vec<(Arc<str>, u64)>),
    /// Rows that a statement made, which their number would not help to find.
    Computed,
}

impl RowOrigin {
    /// Like [`Self::locate`], but leaves an error that blames no row as it is.
    pub fn locate_row(&self, error: Error) -> Error {
        if error.row_index().is_some() { self.locate(error) } else { error }
    }

    /// Names the place of the row that an error blames, or else its input.
    pub fn locate(&self, error: Error) -> Error {
        let place = error.row_index().and_then(|row| self.place_of(row));
        match (place, self) {
            (Some(place), _) => error.context(place),
            (None, Self::Lines { input, .. } | Self::Rows { input, .. }) => error.context(input),
            (None, Self::Offsets(_) | Self::Computed) => error,
        }
    }

    fn place_of(&self, row: usize) -> Option<String> {
        match self {
            Self::Lines { input, lines } => Some(format!("{input}, line {}", lines.get(row)?)),
            Self::Rows { input, first_row } => {
                Some(format!("{input}, row {}", first_row + row as u64))
            }
            Self::Offsets(all) => {
                all.get(row).map(|(partition, offset)| format!("{partition}, offset {offset}"))
            }
            Self::Computed => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_without_a_line_is_placed_in_its_file() {
        let origin = RowOrigin::Lines { input: "a.csv".into(), lines: vec![7] };
        let located = |row| origin.locate(Error::invalid_input("bad").at_row(row)).to_string();
        assert!(located(0).starts_with("a.csv, line 7"));
        assert!(located(1).starts_with("a.csv") && !located(1).contains("line"));
    }
}
