//! Parquet as Java Paimon writes and expects it.

mod batch_plan;
mod bounds;
mod encodings;
mod flat;
mod general;
mod int96;
mod page_sizes;
mod pages;
mod pruning;
mod reader;
mod schema;
mod staging;
mod writer;

pub use reader::{ParquetBatches, ParquetFile};
use writer::ColumnEncoder;
pub(crate) use writer::ParquetWriter;
