//! Parquet as Java Paimon writes and expects it.

mod batch_plan;
mod bounds;
mod chunks;
mod column_encoder;
mod encodings;
mod file;
mod flat;
mod footer;
mod general;
mod int96;
mod page_sizes;
mod page_source;
mod pages;
mod pruning;
mod reader;
mod row_size;
mod schema;
mod staging;
mod strides;
mod writer;
mod zstd_library;

use column_encoder::ColumnEncoder;
pub use file::ParquetFile;
pub use reader::ParquetBatches;
pub(crate) use schema::decimal_size_bytes;
pub(crate) use writer::ParquetWriter;
