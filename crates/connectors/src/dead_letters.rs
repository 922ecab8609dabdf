//! Bad records, set aside in a file of JSON Lines with their places and reasons.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use alluvium::Table;
use alluvium_core::{Error, ErrorKind, Result};
use alluvium_runtime::{RowOrigin, SourceBatch};
use alluvium_write::RowScreen;
use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::util::display::array_value_to_string;
use serde_json::{Map, Value, json};

use crate::InputProgress;
use crate::text::BadRecord;

/// Each bad row costs another try of the rows around it, so those are few.
const RETRIED_ROW_COUNT: usize = 64;

#[derive(Debug)]
pub(crate) struct DeadLetters {
    path: PathBuf,
    file: BufWriter<File>,
    is_synced: bool,
    screen: RowScreen,
    progress: InputProgress,
}

impl DeadLetters {
    /// Earlier letters stay: a resumed job adds to them.
    pub(crate) fn open(path: &Path, table: &Table, progress: InputProgress) -> Result<Self> {
        let file = File::options().append(true).create(true).open(path);
        Ok(Self {
            file: BufWriter::new(file.map_err(|error| Error::io(error).context(path.display()))?),
            path: path.into(),
            is_synced: true,
            screen: RowScreen::new(table.store())?,
            progress,
        })
    }

    pub(crate) fn add_text(&mut self, input: &str, record: BadRecord) -> Result<()> {
        let BadRecord { line, text, error } = record;
        self.add(json!({"input": input, "line": line, "reason": error.to_string(), "record": text}))
    }

    /// Leaves the rows that the table takes. `written` has the same rows as their input spelt them.
    pub(crate) fn sift(&mut self, batch: &mut SourceBatch, written: &RecordBatch) -> Result<()> {
        let (row_count, mut kept, mut refused) = (batch.rows.num_rows(), Vec::new(), Vec::new());
        if let Ok(typed) = self.screen.check(&batch.rows) {
            batch.rows = typed;
            return Ok(());
        }
        for start in (0..row_count).step_by(RETRIED_ROW_COUNT) {
            let rows = start..row_count.min(start + RETRIED_ROW_COUNT);
            self.split(&batch.rows, rows, &mut kept, &mut refused)
                .map_err(|error| batch.origin.locate(error))?;
        }
        for (row, error) in refused {
            let (input, unit, number) = match &batch.origin {
                RowOrigin::Lines { input, lines } => (&**input, "line", lines[row]),
                RowOrigin::Rows { input, first_row } => (&**input, "row", first_row + row as u64),
                RowOrigin::Computed => ("", "row", row as u64),
            };
            let (reason, record) = (error.to_string(), as_object(written, row)?);
            self.add(json!({"input": input, unit: number, "reason": reason, "record": record}))?;
        }
        batch.rows = match kept.first() {
            Some(first) => concat_batches(first.schema_ref(), &kept)?,
            None => batch.rows.slice(0, 0),
        };
        batch.origin = RowOrigin::Computed;
        Ok(())
    }

    /// Must come before any position past the letters can be committed.
    pub(crate) fn sync(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.is_synced, true) {
            return Ok(());
        }
        self.file.flush().map_err(|error| self.failed(error))?;
        match self.file.get_ref().sync_data() {
            // A pipe or a terminal has nothing to sync.
            Err(error) if error.kind() != std::io::ErrorKind::InvalidInput => {
                Err(self.failed(error))
            }
            _ => Ok(()),
        }
    }

    /// Columns are checked one after another, so rows before the blamed one may be bad too.
    fn split(
        &self,
        batch: &RecordBatch,
        rows: Range<usize>,
        kept: &mut Vec<RecordBatch>,
        refused: &mut Vec<(usize, Error)>,
    ) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        match self.screen.check(&batch.slice(rows.start, rows.len())) {
            Ok(typed) => kept.push(typed),
            Err(error) => {
                let error = error.map_row(|row| rows.start + row);
                let Some(row) = error.row_index().filter(|_| error.kind() != ErrorKind::Internal)
                else {
                    return Err(error);
                };
                self.split(batch, rows.start..row, kept, refused)?;
                refused.push((row, error));
                self.split(batch, row + 1..rows.end, kept, refused)?;
            }
        }
        Ok(())
    }

    fn add(&mut self, letter: Value) -> Result<()> {
        self.is_synced = false;
        self.progress.add_dead_letter();
        self.file.write_all(format!("{letter}\n").as_bytes()).map_err(|error| self.failed(error))
    }

    fn failed(&self, error: std::io::Error) -> Error {
        Error::io(error).context(self.path.display())
    }
}

/// Values are text, so that no reader rounds them.
fn as_object(batch: &RecordBatch, row: usize) -> Result<Map<String, Value>> {
    let columns = batch.schema_ref().fields().iter().zip(batch.columns());
    columns
        .filter(|(_, column)| column.is_valid(row))
        .map(|(field, column)| {
            Ok((field.name().clone(), array_value_to_string(column, row)?.into()))
        })
        .collect()
}
