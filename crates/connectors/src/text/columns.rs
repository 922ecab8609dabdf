use std::sync::Arc;

use alluvium_core::{Error, Result, excerpt};
use arrow::array::{ArrayBuilder, ArrayRef, RecordBatch, RecordBatchOptions, StringBuilder};
use arrow::datatypes::{DataType, Field, Schema};
use indexmap::IndexMap;

use super::TextBatch;

/// JSON whose keys are data would otherwise grow a column per row.
const MAX_COLUMN_COUNT: usize = 10_000;
/// What a value takes besides its text: its offset now, and its typed form later.
const VALUE_OVERHEAD_BYTES: usize = 12;

/// The rows of the batch being read, by column.
#[derive(Default)]
pub(super) struct TextColumns {
    columns: IndexMap<String, Column>,
    lines: Vec<u64>,
    size_bytes: usize,
}

struct Column {
    first_line: u64,
    values: StringBuilder,
}

impl TextColumns {
    pub(super) fn row_count(&self) -> usize {
        self.lines.len()
    }

    pub(super) fn column_count(&self) -> usize {
        self.columns.len()
    }

    pub(super) fn size_bytes(&self) -> usize {
        self.size_bytes
    }

    /// Each column's name, and the line on which it first appeared.
    pub(super) fn names(&self) -> impl Iterator<Item = (&str, u64)> {
        self.columns.iter().map(|(name, column)| (name.as_str(), column.first_line))
    }

    /// The position of a column, which is added if it is new. It is usually `guess`.
    pub(super) fn position(&mut self, name: &str, guess: usize, line: u64) -> Result<usize> {
        if self.columns.get_index(guess).is_some_and(|(guessed, _)| guessed == name) {
            return Ok(guess);
        }
        if let Some(position) = self.columns.get_index_of(name) {
            return Ok(position);
        }
        if self.columns.len() == MAX_COLUMN_COUNT {
            return Err(Error::invalid_input(format!("there are over {MAX_COLUMN_COUNT} columns")));
        }
        let mut values = StringBuilder::new();
        values.append_nulls(self.lines.len());
        Ok(self.columns.insert_full(name.to_owned(), Column { first_line: line, values }).0)
    }

    /// Sets a value of the open row.
    pub(super) fn push(&mut self, position: usize, value: Option<&str>) -> Result<()> {
        if self.columns[position].values.len() > self.lines.len() {
            let name = self.columns.keys().nth(position).map_or("", String::as_str);
            return Err(Error::invalid_input(format!("column {} is repeated", excerpt(name))));
        }
        self.columns[position].values.append_option(value);
        self.size_bytes += value.map_or(0, str::len);
        Ok(())
    }

    /// Ends the open row. Columns that it did not set are null.
    pub(super) fn end_row(&mut self, line: u64) {
        self.lines.push(line);
        self.size_bytes += VALUE_OVERHEAD_BYTES * self.columns.len().max(1);
        for column in
            self.columns.values_mut().filter(|column| column.values.len() < self.lines.len())
        {
            column.values.append_null();
        }
    }

    pub(super) fn take_batch(&mut self) -> Result<Option<TextBatch>> {
        if self.lines.is_empty() {
            return Ok(None);
        }
        let fields: Vec<_> =
            self.columns.keys().map(|name| Field::new(name, DataType::Utf8, true)).collect();
        let arrays =
            self.columns.values_mut().map(|column| Arc::new(column.values.finish()) as ArrayRef);
        let options = RecordBatchOptions::new().with_row_count(Some(self.lines.len()));
        let rows = RecordBatch::try_new_with_options(
            Arc::new(Schema::new(fields)),
            arrays.collect(),
            &options,
        )?;
        self.size_bytes = 0;
        Ok(Some(TextBatch { rows, lines: std::mem::take(&mut self.lines) }))
    }
}
