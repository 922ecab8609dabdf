//! Bad records, set aside in a file of JSON Lines with their places and reasons.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use alluvium_core::{Error, ErrorKind, Result};
use alluvium_runtime::{RowOrigin, SourceBatch};
use alluvium_text::{BadRecord, InputOptions, escaped, printable_json};
use alluvium_write::RowScreen;
use arrow::array::RecordBatch;
use arrow::compute::filter_record_batch;
use arrow::util::display::array_value_to_string;
use serde_json::{Map, Value, json};

use crate::InputProgress;

/// Each bad row costs another try of the rows around it, so those are few.
const RETRIED_ROW_COUNT: usize = 64;

#[derive(Debug)]
pub(crate) struct DeadLetters {
    path: PathBuf,
    file: BufWriter<File>,
    is_synced: bool,
    progress: InputProgress,
    spell: Option<fn(&str) -> String>,
}

impl DeadLetters {
    /// Earlier letters stay: a resumed job adds to them.
    pub(crate) fn open(
        path: &Path,
        options: &InputOptions,
        progress: InputProgress,
    ) -> Result<Self> {
        let file = File::options().append(true).create(true).open(path);
        Ok(Self {
            file: BufWriter::new(
                file.map_err(|error| Error::of_io(error).context(path.display()))?,
            ),
            path: path.into(),
            is_synced: true,
            progress,
            spell: options.spell_reason,
        })
    }

    pub(crate) fn add_text(&mut self, input: &str, record: BadRecord) -> Result<()> {
        let BadRecord { line, text, error } = record;
        self.add(
            json!({"input": input, "line": line, "reason": self.reason(&error), "record": text}),
        )
    }

    /// `place` is the input, the unit of its positions, and the message's. `content` is its key and
    /// value, unless those must not be kept.
    pub(crate) fn add_message(
        &mut self,
        (input, unit, number): (&str, &str, u64),
        error: &Error,
        content: Option<[&[u8]; 2]>,
    ) -> Result<()> {
        let mut letter = json!({"input": input, unit: number, "reason": self.reason(error)});
        if let Some([key, value]) = content {
            letter["record"] = escaped(value).into();
            if !key.is_empty() {
                letter["key"] = escaped(key).into();
            }
        }
        self.add(letter)
    }

    /// Leaves the rows that the table takes. `written` has the same rows as their input spelt them.
    pub(crate) fn sift(
        &mut self,
        screen: &RowScreen,
        batch: &mut SourceBatch,
        written: &RecordBatch,
    ) -> Result<()> {
        let refused = refused_rows(screen, batch)?;
        if refused.is_empty() {
            return Ok(());
        }
        let mut is_kept = vec![true; batch.rows.num_rows()];
        for (row, error) in refused {
            let (input, unit, number) = match &batch.origin {
                RowOrigin::Lines { input, lines } => (&**input, "line", lines[row]),
                RowOrigin::Rows { input, first_row } => (&**input, "row", first_row + row as u64),
                _ => ("", "row", row as u64),
            };
            let reason = self.reason(&error);
            let record = as_object(written, row)?;
            self.add(json!({"input": input, unit: number, "reason": reason, "record": record}))?;
            is_kept[row] = false;
        }
        if let Some(unchanged) = &mut batch.unchanged {
            let kept = (0..).zip(&is_kept).filter_map(|(row, is_kept)| is_kept.then_some(row));
            *unchanged = unchanged.of_rows(&Vec::from_iter(kept));
        }
        if let Some(kinds) = &mut batch.kinds {
            let mut is_kept = is_kept.iter();
            kinds.retain(|_| is_kept.next() == Some(&true));
        }
        batch.rows = filter_record_batch(&batch.rows, &is_kept.into())?;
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

    fn add(&mut self, letter: Value) -> Result<()> {
        self.is_synced = false;
        self.progress.add_dead_letter();
        // The file may be a terminal, and will be shown on one.
        let line = printable_json(&format!("{letter}\n"));
        self.file.write_all(line.as_bytes()).map_err(|error| self.failed(error))
    }

    fn reason(&self, error: &Error) -> String {
        let message = error.to_string();
        self.spell.map(|spell| spell(&message)).unwrap_or(message)
    }

    fn failed(&self, error: std::io::Error) -> Error {
        Error::of_io(error).context(self.path.display())
    }
}

/// The rows that the table would refuse, in order. If there are none, the batch gets the table's
/// types, which spares the router the work.
pub(crate) fn refused_rows(
    screen: &RowScreen,
    batch: &mut SourceBatch,
) -> Result<Vec<(usize, Error)>> {
    let row_count = batch.rows.num_rows();
    let mut refused = Vec::new();
    if let Ok(typed) = screen.check(&batch.rows, batch.kinds.as_deref(), batch.unchanged.clone()) {
        batch.rows = typed;
        return Ok(refused);
    }
    for start in (0..row_count).step_by(RETRIED_ROW_COUNT) {
        let rows = start..row_count.min(start + RETRIED_ROW_COUNT);
        search(screen, batch, rows, &mut refused).map_err(|error| batch.origin.locate(error))?;
    }
    Ok(refused)
}

/// Columns are checked one after another, so rows before the blamed one may be bad too.
fn search(
    screen: &RowScreen,
    batch: &SourceBatch,
    rows: Range<usize>,
    refused: &mut Vec<(usize, Error)>,
) -> Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let kinds = batch.kinds.as_ref().map(|kinds| &kinds[rows.clone()]);
    let unchanged = batch
        .unchanged
        .as_ref()
        .map(|unchanged| unchanged.of_rows(&Vec::from_iter(rows.start as u32..rows.end as u32)));
    let Err(error) = screen.check(&batch.rows.slice(rows.start, rows.len()), kinds, unchanged)
    else {
        return Ok(());
    };
    let error = error.map_row(|row| rows.start + row);
    let Some(row) = error.row_index().filter(|_| error.kind() != ErrorKind::Internal) else {
        return Err(error);
    };
    search(screen, batch, rows.start..row, refused)?;
    refused.push((row, error));
    search(screen, batch, row + 1..rows.end, refused)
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
