//! Paimon's files, and the resources that reading and writing them take.
//!
//! [`TableStore`] is the handle that the other crates share: one table's storage, schema,
//! options and live files.
//!
//! This crate is a part of `alluvium`, and its items may change in any release.

mod avro_file;
mod batch_size;
mod byte_values;
mod checked_zstd;
mod column_bounds;
mod consumer_store;
mod context;
mod data_file;
mod deletion_vectors;
mod file_codec;
mod file_index;
mod gather;
mod given_name;
mod hash_index;
mod manifest;
mod member_ids;
#[cfg(feature = "orc")]
mod orc_file;
mod orc_values;
mod parquet_file;
mod picked_rows;
mod row_ranges;
mod schema_store;
mod skipping;
mod snapshot;
mod snapshot_store;
mod spill;
mod storage;
mod table_store;
mod tag_store;
#[cfg(test)]
mod tests;
mod varint;
mod versioned;

pub use batch_size::{
    batch_size_bytes, batch_target_bytes, held_size_bytes, largest_row_size_bytes,
};
pub use consumer_store::{Consumer, ConsumerPlace, ConsumerStore};
pub use context::{
    BackgroundTask, CacheShare, Context, ContextBuilder, MemoryAccount, MemoryHolder, MemoryPlan,
    MemoryPool, Permit,
};
pub use data_file::{
    DataFile, DataFileReader, FileFacts, NewFiles, Pushdown, RecordLayout, RollingWriter,
};
pub use deletion_vectors::{DeletionVector, DeletionVectors};
pub use file_index::FileIndex;
pub use gather::{preload, take_rows};
pub use hash_index::HashIndexFiles;
pub use manifest::{
    EntryKind, IndexFiles, LiveFile, LiveFiles, MadeSnapshot, ManifestEntry, ManifestListRef,
    ManifestMeta, Manifests, NewManifests,
};
pub use orc_values::OrcValueRules;
pub use parquet_file::{ParquetBatches, ParquetFile};
pub use picked_rows::PickedRows;
pub use row_ranges::RowRanges;
pub use schema_store::SchemaStore;
pub use snapshot::{CommitKind, Snapshot};
pub use snapshot_store::SnapshotStore;
pub use spill::{SpillSpace, SpilledRun};
pub use storage::{DirectoryWatch, ReadableFile, Storage, StoredFile, is_storage_option, unless};
pub use table_store::TableStore;
pub use tag_store::{Tag, TagStore};
pub use versioned::Versioned;
