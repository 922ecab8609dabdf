//! CSV with a header. `csv-core` splits the fields; this adds what it is lenient about, because a
//! stray quote would otherwise swallow rows in silence.

use alluvium_core::{Error, Result, excerpt};
use csv_core::{Reader, ReaderBuilder};

use super::columns::TextColumns;
use super::csv_record::{CsvField, Record};
use super::delimiters::Delimiters;
use crate::InputOptions;

const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];

pub(super) struct CsvParser {
    delimiter: Option<u8>,
    null_text: Option<String>,
    /// Replaced once the header's line shows the delimiter.
    splitter: Reader,
    header: Option<Header>,
    record: Record,
}

struct Header {
    /// Each field's column; `None` for the unnamed ones that spreadsheets leave at the edge.
    positions: Vec<Option<usize>>,
    delimiter: u8,
    /// A file that quotes everything has no other way to write null than `""`.
    is_all_quoted: bool,
}

impl CsvParser {
    pub(super) fn new(options: &InputOptions) -> Self {
        let (delimiter, null_text) = (options.delimiter, options.null_text.clone());
        Self {
            delimiter,
            null_text,
            splitter: Reader::new(),
            header: None,
            record: Record::default(),
        }
    }

    pub(super) fn open_record_line(&self) -> Option<u64> {
        self.record.first_line
    }

    /// Once there is a header.
    pub(super) fn delimiter(&self) -> Option<u8> {
        self.header.as_ref().map(|header| header.delimiter)
    }

    /// Forgets a record that has failed, and returns its lines before the last.
    pub(super) fn abandon_record(&mut self) -> String {
        let lines = std::mem::take(&mut self.record.earlier_lines);
        self.splitter.reset();
        self.record.clear();
        lines
    }

    pub(super) fn check_complete(&self) -> Result<()> {
        match self.record.first_line {
            None => Ok(()),
            Some(_) => Err(Error::invalid_input("a quote opens here and is never closed")),
        }
    }

    pub(super) fn push_line(
        &mut self,
        line: &str,
        number: u64,
        columns: &mut TextColumns,
    ) -> Result<()> {
        // DOS programs end a file with Ctrl-Z.
        if self.record.first_line.is_none() && line.trim().trim_matches('\x1a').is_empty() {
            return Ok(());
        }
        if self.header.is_none() && self.record.first_line.is_none() {
            if let Some(delimiter) = declared_delimiter(line) {
                self.delimiter.get_or_insert(delimiter);
                return Ok(());
            }
            let delimiter = *self.delimiter.get_or_insert_with(|| most_frequent_delimiter(line));
            let mut later_names = line.trim_end().split(char::from(delimiter)).skip(1).peekable();
            self.record.is_padded =
                later_names.peek().is_some() && later_names.all(|name| name.starts_with(' '));
            self.splitter = ReaderBuilder::new().delimiter(delimiter).build();
        }
        if let Some(header) = &self.header
            && self.record.first_line.is_none()
            && !self.record.is_padded
            && header.push_plain(line, self.null_text.as_deref(), columns)?
        {
            columns.end_row(number);
            return Ok(());
        }
        let splitter = &mut self.splitter;
        let first_line = *self.record.first_line.get_or_insert(number);
        let has_ending = line.ends_with(['\r', '\n']);
        if self.record.feed(splitter, line.as_bytes())?
            || !has_ending && self.record.feed(splitter, b"\n")?
        {
            self.end_record(first_line, columns)?;
            self.record.clear();
        } else {
            self.record.earlier_lines.push_str(line);
        }
        Ok(())
    }

    fn end_record(&mut self, line: u64, columns: &mut TextColumns) -> Result<()> {
        // Fields end at ASCII bytes, so valid lines give valid fields.
        let text = str::from_utf8(&self.record.text).map_err(Error::invalid_input)?;
        let fields = &self.record.fields;
        let quotes_mean_text = self.header.as_ref().is_some_and(|header| !header.is_all_quoted);
        if text.trim().is_empty()
            && !(quotes_mean_text && fields.iter().any(|field| field.is_quoted))
        {
            return Ok(());
        }
        let Some(header) = &self.header else {
            self.header =
                Some(Header::parse(text, fields, self.delimiter.unwrap_or(b','), line, columns)?);
            return Ok(());
        };
        let wrong_count = || {
            Error::invalid_input(format!(
                "the row has {} fields, but the header has {}; quote fields that hold the \
                 delimiter, or pass --skip-lines if a title stands above the header",
                fields.len(),
                header.positions.len()
            ))
        };
        if header.positions.iter().skip(fields.len()).any(Option::is_some) {
            return Err(wrong_count());
        }
        for (index, field) in fields.iter().enumerate() {
            let value = &text[field.range.clone()];
            let may_be_null = !field.is_quoted || header.is_all_quoted;
            let is_null =
                may_be_null && (value.is_empty() || Some(value) == self.null_text.as_deref());
            match header.positions.get(index) {
                Some(Some(position)) => {
                    columns.push(*position, Some(value).filter(|_| !is_null))?
                }
                _ if value.is_empty() => {}
                None => return Err(wrong_count()),
                Some(None) => {
                    return Err(Error::invalid_input(format!(
                        "field {} holds {}, but has no name in the header; name it, or pass \
                         --skip-lines if a title stands above the header",
                        index + 1,
                        excerpt(value)
                    )));
                }
            }
        }
        columns.end_row(line);
        Ok(())
    }
}

impl Header {
    fn parse(
        text: &str,
        fields: &[CsvField],
        delimiter: u8,
        line: u64,
        columns: &mut TextColumns,
    ) -> Result<Self> {
        let position = |field: &CsvField| {
            let name = text[field.range.clone()].trim();
            (!name.is_empty()).then(|| columns.add(name, line)).transpose()
        };
        Ok(Self {
            positions: fields.iter().map(position).collect::<Result<_>>()?,
            delimiter,
            is_all_quoted: fields.iter().all(|field| field.is_quoted),
        })
    }

    /// Most lines have no quotes and a field for each column, and need no state machine. Says
    /// whether this is one; if not, the row is left unset.
    fn push_plain(
        &self,
        line: &str,
        null_text: Option<&str>,
        columns: &mut TextColumns,
    ) -> Result<bool> {
        let line = line.trim_end_matches(['\r', '\n']);
        if memchr::memchr(b'"', line.as_bytes()).is_some() {
            return Ok(false);
        }
        let ends = Delimiters::new(self.delimiter, line.as_bytes());
        let (mut start, mut is_blank) = (0, true);
        for (end, position) in ends.zip(&self.positions) {
            let Some(position) = position else { break };
            let value = &line[start..end];
            is_blank = is_blank && value.trim().is_empty();
            let is_null = value.is_empty() || Some(value) == null_text;
            columns.push(*position, Some(value).filter(|_| !is_null))?;
            if end == line.len() && *position + 1 == self.positions.len() && !is_blank {
                return Ok(true);
            }
            start = end + 1;
        }
        columns.discard_open_row();
        Ok(false)
    }
}

/// Excel's own way to name the delimiter, on a line above the header.
pub(super) fn declared_delimiter(line: &str) -> Option<u8> {
    match line.trim_end_matches(['\r', '\n']).strip_prefix("sep=")?.as_bytes() {
        &[delimiter] => Some(delimiter),
        _ => None,
    }
}

/// The delimiter that a header has most of, outside quotes; a comma if in doubt.
pub(super) fn most_frequent_delimiter(header: &str) -> u8 {
    let unquoted = || header.split('"').step_by(2).flat_map(str::bytes);
    let count = |delimiter: &u8| unquoted().filter(|byte| byte == delimiter).count();
    DELIMITERS.into_iter().rev().max_by_key(count).unwrap_or(b',')
}
