//! Paimon's vocabulary, free of I/O: types, schemas, options, row bytes, buckets and file
//! metadata. Every other Alluvium crate builds on it.
//!
//! This crate is a part of `alluvium`, and its items may change in any release.

pub mod batch;
mod bucket;
mod cancellation;
pub mod cast;
mod commit;
mod error;
mod file_meta;
mod filter;
#[cfg(test)]
mod java_vectors;
pub mod options;
mod partition;
mod row;
mod schema;
pub mod setting;
mod time;
mod types;
mod version;

pub use bucket::{BucketFunction, BucketId, writer_channel};
pub use cancellation::Cancellation;
pub use commit::message::CommitMessage;
pub use commit::outcome::CommitOutcome;
pub use commit::precondition::{Precondition, SnapshotIdentity};
pub use commit::row_level_change::{Removal, RowLevelChange};
pub use error::{Error, ErrorKind, Result, catch_panic, excerpt};
pub use file_meta::data_file::{
    DataFileMeta, FileIdentity, FileSource, IdentityRef, SimpleStats, UnknownField,
};
pub use file_meta::index_file::{
    DeletionVectorFile, DeletionVectorRange, IndexFileMeta, index_path,
};
pub use filter::{ColumnFacts, ColumnTest, Comparison, Filter, Literal, Predicate};
pub use partition::filter::PartitionFilter;
pub use partition::in_use::PartitionsInUse;
pub use partition::name::PartitionNamer;
pub use row::binary_row::BinaryRow;
pub use row::datum::{Datum, with_one_nan};
pub use row::hash::hash_rows;
pub use row::java_text;
pub use row::kind::RowKind;
pub use schema::{
    Alteration, ColumnPosition, Redefinition, TableContent, TableDefinition, TableSchema,
    field_index,
};
pub use time::{TimePattern, to_strftime, wall_clock};
pub use types::{DataType, Field, TypeKind, arrow_schema, quoted_name, with_views};
pub use version::Version;
