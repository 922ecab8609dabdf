//! Rows in the forms that people have them: Parquet, CSV and JSON Lines from files and standard
//! input, and the formats in which commands print rows.

mod file_mark;
mod file_source;
mod file_table;
mod infer;
mod ingest;
mod input;
mod keys;
mod ledger;
mod output;
mod pipe;
mod text;

pub use file_source::{FileSource, InputProgress};
pub use file_table::FileTable;
pub use ingest::{Ingest, IngestJob, TableSpec};
pub use input::{Format, InputOptions, Inputs};
pub use keys::{KeyFile, parse_keys};
pub use output::{OutputError, OutputFormat, printable, write_rows};
pub use text::decode_text;
