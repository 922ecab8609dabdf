//! What a user says about the input's encoding.

use std::path::PathBuf;

use alluvium_core::{Error, Result};

use crate::{DateOrder, DecimalMark, NumericDates};

/// How an input's rows are encoded.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// From a pipe, it is first copied to a temporary file.
    Parquet,
    /// With a header, and any delimiter.
    Csv,
    /// An object on each line; also an array of objects, or objects that span lines.
    JsonLines,
    /// Change events, with or without their schemas.
    DebeziumJson,
    /// Canal's flat messages.
    CanalJson,
    /// Maxwell's messages, which carry no types.
    MaxwellJson,
}

/// How to read the inputs. What is not set is found from each file.
#[derive(Debug, Clone, Default)]
pub struct InputOptions {
    /// `None` goes by each file's extension.
    pub format: Option<Format>,
    /// The character between CSV fields.
    pub delimiter: Option<u8>,
    /// Lines to pass over at the start of each text file.
    pub skip_line_count: u64,
    /// A job may go on within a file that has changed since.
    pub resumes_repaired: bool,
    /// Unquoted CSV text that means null, besides the empty field.
    pub null_text: Option<String>,
    /// The encoding of text without a byte-order mark, if not UTF-8.
    pub encoding: Option<String>,
    /// `--decimal-mark`, which settles `1,234`.
    pub decimal_mark: Option<DecimalMark>,
    /// `--date-order`, which settles `02/03/2026`.
    pub date_order: Option<DateOrder>,
    /// `--numeric-dates`. With `None`, a column of numbers is not taken for dates.
    pub numeric_dates: Option<NumericDates>,
    /// A file to which bad records are added, so that the job goes on.
    pub dead_letter: Option<PathBuf>,
}

impl InputOptions {
    /// One character, or `tab`.
    pub fn parse_delimiter(text: &str) -> Result<u8> {
        match text.as_bytes() {
            b"tab" | b"\\t" => Ok(b'\t'),
            &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
            _ => Err(Error::invalid_argument(
                "a delimiter is one ASCII character other than a quote",
            )),
        }
    }
}
