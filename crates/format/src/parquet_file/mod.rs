//! Parquet as Java Paimon writes and expects it.

mod bounds;
mod checksums;
mod encodings;
mod int96;
mod pruning;
mod reader;
mod schema;
mod writer;

pub use reader::{ParquetBatches, ParquetFile};
pub(crate) use writer::ParquetWriter;
