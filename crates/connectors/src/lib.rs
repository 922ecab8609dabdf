//! Rows in the forms that people have them: Parquet, CSV, JSON Lines and change events from files,
//! standard input and Kafka, and the formats in which commands print rows.
//!
//! This crate is a part of `alluvium`, and its items may change in any release.

mod cdc;
mod dead_letters;
mod directory;
mod disguised_events;
mod file_log;
mod file_mark;
mod file_source;
mod file_table;
pub mod fuzzing;
mod infer;
mod ingest;
mod input;
mod input_options;
mod input_queue;
mod julian_dates;
#[cfg(feature = "kafka")]
mod kafka;
mod keys;
mod ledger;
mod metrics;
mod moved_files;
mod open_input;
mod output;
mod parquet_input;
mod pipe;
mod position;
mod progress;
mod row_kinds;
mod spellings;
mod table_spec;
mod text;

pub use cdc::{ChangeOptions, DecimalEncoding, Destination, OnBadValue, OnTruncate, TimeUnit};
pub use file_source::FileSource;
pub use file_table::FileTable;
pub use ingest::{Ingest, IngestInput, IngestJob};
pub use input::Inputs;
pub use input_options::{CsvHeader, Format, InputOptions};
#[cfg(feature = "kafka")]
pub use kafka::{
    KafkaAddress, KafkaInput, KafkaProperties, KafkaStart, RegistryUrl, publish_changes,
};
pub use keys::{KeyFile, parse_keys};
pub use output::{
    OutputError, OutputFormat, escape_controls, printable, printable_json, write_rows,
};
pub use progress::InputProgress;
pub use spellings::{DateOrder, DecimalMark, NumericDates};
pub use table_spec::TableSpec;
pub use text::decode_text;
