//! Write, compact and read [Apache Paimon](https://paimon.apache.org) tables without a JVM.
//!
//! A [`Catalog`] finds tables in a warehouse directory. A [`Table`] gives a [`TableWriter`] for
//! Arrow batches, a [`Scan`] that returns them merged, a [`Tail`] that follows their changes, and a
//! [`Lookup`] that finds them by key.
//!
//! ```
//! use alluvium::arrow::array::record_batch;
//! use alluvium::{Catalog, TableDefinition};
//!
//! # let warehouse = tempfile::tempdir()?;
//! let definition = TableDefinition::from_columns([("id", "BIGINT"), ("status", "STRING")])?
//!     .primary_key(["id"])
//!     .option("bucket", "2");
//! let table = Catalog::open(warehouse.path())?.create_table("shop.orders", definition)?;
//!
//! let mut writer = table.writer()?;
//! writer.write(&record_batch!(("id", Int64, [1, 1]), ("status", Utf8, ["new", "paid"]))?)?;
//! writer.finish()?;
//!
//! let batches = table.scan().read()?.collect::<Result<Vec<_>, _>>()?;
//! assert_eq!(batches[0].num_rows(), 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Calls block. They are safe anywhere in a tokio program, because Alluvium does its I/O on
//! threads of its own; put long ones in `spawn_blocking`. The `examples` directory has complete
//! programs.
//!
//! A program that uses what is documented here keeps working in every later release. Hidden items
//! connect Alluvium's own crates, and may change. Name [`arrow`] and the other re-exported crates
//! through this one, as their versions move on. Alluvium is an independent implementation of
//! Paimon's format.

mod alter;
mod catalog;
mod front_ends;
mod location;
mod maintenance;
mod read;
mod table;
#[cfg(test)]
mod test_tables;
mod write;

#[doc(hidden)]
pub use alluvium_catalog::{is_catalog_option, may_hold_secret};
pub use alluvium_commit::JobCommit;
pub use alluvium_commit::upkeep::{DeletionMode, Deletions, RollbackTarget};
pub use alluvium_core::options::{IncrementalMode, TableKind};
pub use alluvium_core::{
    Alteration, Cancellation, ColumnPosition, CommitOutcome, Comparison, DataType, Error,
    ErrorKind, Field, Filter, Literal, Result, RowKind, TableDefinition, TableSchema, TypeKind,
    Version,
};
pub use alluvium_format::CommitKind;
pub use alluvium_iceberg::IcebergView;
#[doc(hidden)]
pub use alluvium_io::is_storage_option;
pub use alluvium_io::{Context, ContextBuilder};
pub use alluvium_read::{
    BucketSummary, ChangeBatch, Finding, FindingKind, Found, LevelSummary, Pruned, Pruning,
    SnapshotSummary, Stopper, SystemTable,
};
pub use arrow;
pub use catalog::Catalog;
pub use indexmap;
pub use location::TableLocation;
#[doc(hidden)]
pub use maintenance::compaction::watch::CompactionWatch;
pub use maintenance::compaction::{Compaction, CompactionReport};
pub use maintenance::consumers::ConsumerSummary;
pub use maintenance::tags::TagSummary;
pub use maintenance::upkeep::Expiry;
pub use maintenance::verification::Verification;
pub use object_store;
pub use read::changelog::{Changelog, Tail};
pub use read::lookup::{KeyReader, Lookup};
pub use read::scan::{Batches, Scan};
pub use read::scan_split::ScanSplit;
pub use table::Table;
pub use write::committer::TableCommitter;
pub use write::missing_columns::MissingColumns;
#[doc(hidden)]
pub use write::missing_columns::{ColumnGuard, MissingColumnsAdvice};
pub use write::overwrite::OverwriteScope;
pub use write::prepared_commit::PreparedCommit;
#[doc(hidden)]
pub use write::row_edits::EditTarget;
pub use write::shuffle::Shuffle;
#[doc(hidden)]
pub use write::sink::TableSink;
pub use write::writer::TableWriter;
