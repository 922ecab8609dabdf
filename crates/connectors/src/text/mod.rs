//! CSV and JSON as batches of text columns, which the table's cast then converts.

mod columns;
mod csv;
mod delimiters;
mod json_frames;
mod json_lines;
mod lines;
mod preamble;
mod reader;
mod utf8_reader;

pub(crate) use columns::TextColumns;
pub(crate) use json_lines::{JsonValues, check_depth};
pub(crate) use lines::{LineReader, MAX_RECORD_SIZE_BYTES, Next, escaped};
pub(crate) use reader::{BadRecord, TextBatch, TextEvent, TextReader};
pub use utf8_reader::decode_text;

#[cfg(test)]
mod tests;
