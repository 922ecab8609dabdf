//! CSV and JSON Lines as batches of text columns, which the table's cast then converts.

mod columns;
mod csv;
mod json_lines;
mod lines;
mod utf8_reader;

pub use utf8_reader::decode_text;

use std::io::Read;
use std::sync::Arc;

use alluvium_core::Result;
use arrow::array::RecordBatch;

use crate::{Format, InputOptions};
use columns::TextColumns;
use csv::CsvParser;
use json_lines::JsonLinesParser;

pub(crate) use json_lines::JsonValues;
pub(crate) use lines::{LineReader, Next};

/// Rows as text, and the line on which each starts.
pub(crate) struct TextBatch {
    pub rows: RecordBatch,
    pub lines: Vec<u64>,
}

pub(crate) enum TextEvent {
    Rows(TextBatch),
    Idle,
    End,
}

enum Parser {
    Csv(Box<CsvParser>),
    JsonLines(JsonLinesParser),
}

pub(crate) struct TextReader {
    name: Arc<str>,
    lines: LineReader,
    parser: Parser,
    columns: TextColumns,
    /// How many of the columns `new_columns` has returned.
    reported_column_count: usize,
}

impl TextReader {
    pub(crate) fn new(
        name: &Arc<str>,
        format: Format,
        bytes: impl Read + Send + 'static,
        options: &InputOptions,
        json_values: JsonValues,
    ) -> Result<Self> {
        Ok(Self {
            name: name.clone(),
            lines: LineReader::new(bytes, options).map_err(|error| error.context(name))?,
            parser: match format {
                Format::JsonLines => Parser::JsonLines(JsonLinesParser::new(json_values)),
                _ => Parser::Csv(Box::new(CsvParser::new(options))),
            },
            columns: TextColumns::default(),
            reported_column_count: 0,
        })
    }

    /// Reads until a limit is reached, the input pauses, or it ends.
    pub(crate) fn next_event(
        &mut self,
        max_row_count: usize,
        max_size_bytes: usize,
    ) -> Result<TextEvent> {
        let mut otherwise = TextEvent::Idle;
        while self.columns.row_count() < max_row_count && self.columns.size_bytes() < max_size_bytes
        {
            match self.read_line().map_err(|error| error.context(self.place()))? {
                Next::Line(()) => continue,
                Next::Idle => {}
                Next::End => otherwise = TextEvent::End,
            }
            break;
        }
        Ok(self.columns.take_batch()?.map_or(otherwise, TextEvent::Rows))
    }

    /// Whether all columns are named ahead of the rows.
    pub(crate) fn has_header(&self) -> bool {
        matches!(self.parser, Parser::Csv(_))
    }

    /// The columns that have appeared since the last call, each with its place.
    pub(crate) fn new_columns(&mut self) -> Vec<(String, String)> {
        let start = std::mem::replace(&mut self.reported_column_count, self.columns.column_count());
        let place =
            |(name, line): (&str, u64)| (name.to_owned(), format!("{}, line {line}", self.name));
        self.columns.names().skip(start).map(place).collect()
    }

    fn read_line(&mut self) -> Result<Next<()>> {
        let (text, number) = match self.lines.next_line()? {
            Next::Line(line) => line,
            Next::Idle => return Ok(Next::Idle),
            Next::End => {
                if let Parser::Csv(parser) = &self.parser {
                    parser.check_complete()?;
                }
                return Ok(Next::End);
            }
        };
        match &mut self.parser {
            Parser::Csv(parser) => parser.push_line(text, number, &mut self.columns),
            Parser::JsonLines(parser) => parser.push_line(text, number, &mut self.columns),
        }
        .map(Next::Line)
    }

    fn place(&self) -> String {
        let record_line = match &self.parser {
            Parser::Csv(parser) => parser.open_record_line(),
            Parser::JsonLines(_) => None,
        };
        format!("{}, line {}", self.name, record_line.unwrap_or(self.lines.line_number()))
    }
}
