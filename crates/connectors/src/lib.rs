//! Rows in the forms that people have them: Parquet, CSV and JSON Lines from files and standard
//! input, and the formats in which commands print rows.

mod dead_letters;
mod file_mark;
mod file_source;
mod file_table;
#[doc(hidden)]
pub mod fuzzing;
mod infer;
mod ingest;
mod input;
mod keys;
mod ledger;
mod output;
mod pipe;
mod progress;
mod spellings;
mod text;

pub use file_source::FileSource;
pub use file_table::FileTable;
pub use ingest::{Ingest, IngestJob, TableSpec};
pub use input::{Format, InputOptions, Inputs};
pub use keys::{KeyFile, parse_keys};
pub use output::{OutputError, OutputFormat, printable, write_rows};
pub use progress::InputProgress;
pub use spellings::{DateOrder, DecimalMark, NumericDates};
pub use text::decode_text;
