//! One CSV record, split by `csv-core` and checked for stray quotes.

use std::ops::Range;

use alluvium_core::{Error, Result};
use csv_core::{ReadFieldResult, Reader};

use super::MAX_RECORD_SIZE_BYTES;

/// The record being read, which goes on over several lines inside quotes.
#[derive(Default)]
pub(super) struct Record {
    pub first_line: Option<u64>,
    /// The fields' text, unquoted, one after another.
    pub text: Vec<u8>,
    pub fields: Vec<CsvField>,
    /// The open field as the file has it.
    raw_field: Vec<u8>,
    /// The lines so far, if there are several.
    pub earlier_lines: String,
    /// The header has a space after every delimiter, so such spaces are not part of values.
    pub is_padded: bool,
}

pub(super) struct CsvField {
    pub range: Range<usize>,
    pub is_quoted: bool,
}

impl Record {
    pub(super) fn clear(&mut self) {
        self.first_line = None;
        self.text.clear();
        self.fields.clear();
        self.raw_field.clear();
        self.earlier_lines.clear();
    }

    /// Adds a line, and says whether it ended the record.
    pub(super) fn feed(&mut self, splitter: &mut Reader, mut input: &[u8]) -> Result<bool> {
        if self.text.len() > MAX_RECORD_SIZE_BYTES {
            return Err(Error::invalid_input(format!(
                "a quote opens here and is not closed within {} MiB",
                MAX_RECORD_SIZE_BYTES >> 20
            )));
        }
        let mut end = self.text.len();
        self.text.resize(end + input.len() + 1, 0);
        let mut is_complete = false;
        while !input.is_empty() && !is_complete {
            if self.is_padded
                && input[0] == b' '
                && self.raw_field.is_empty()
                && !self.fields.is_empty()
            {
                input = &input[1..];
                continue;
            }
            let (result, read_count, written_count) =
                splitter.read_field(input, &mut self.text[end..]);
            self.raw_field.extend_from_slice(&input[..read_count]);
            (input, end) = (&input[read_count..], end + written_count);
            if let ReadFieldResult::Field { record_end } = result {
                self.end_field(end)?;
                is_complete = record_end;
            }
        }
        self.text.truncate(end);
        Ok(is_complete)
    }

    fn end_field(&mut self, end: usize) -> Result<()> {
        let range = self.fields.last().map_or(0, |field| field.range.end)..end;
        let value = &self.text[range.clone()];
        let raw = &self.raw_field[..self.raw_field.len() - 1];
        let is_quoted = raw.starts_with(b"\"");
        let quoted_length = || value.len() + 2 + value.iter().filter(|&&byte| byte == b'"').count();
        if is_quoted && !(raw.ends_with(b"\"") && raw.len() == quoted_length()) {
            return Err(Error::invalid_input(format!(
                "field {} goes on after its closing quote; a quote inside quotes is written twice",
                self.fields.len() + 1
            )));
        }
        self.raw_field.clear();
        self.fields.push(CsvField { range, is_quoted });
        Ok(())
    }
}
