//! CSV and JSON as batches of text columns, which the table's cast then converts.

mod columns;
mod csv;
mod csv_record;
mod delimiters;
mod json_frames;
mod json_lines;
mod lines;
mod preamble;
mod reader;
mod utf8_reader;

pub(crate) use columns::{TextBatch, TextColumns};
pub(crate) use json_lines::{JsonValues, check_depth};
pub(crate) use lines::{LineReader, Next, escaped};
pub(crate) use reader::{BadRecord, TextEvent, TextReader};
pub use utf8_reader::decode_text;

/// Of a line, a quoted record or a JSON object, each of which is held whole.
pub(crate) const MAX_RECORD_SIZE_BYTES: usize = 64 << 20;

#[cfg(test)]
mod tests;
