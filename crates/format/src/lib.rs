//! Paimon's files: snapshots, schemas, manifests, data files and indexes.
//!
//! A [`TableLayout`] says where one table's files lie and how they are encoded. Which files the
//! table consists of is for `alluvium-meta` to say.
//!
//! This crate is a part of `alluvium`, and its items may change in any release.

mod avro_records;
mod codec;
mod data_file;
pub mod iceberg;
mod index;
mod layout;
mod manifest;
mod snapshot;
#[cfg(test)]
mod tests;

pub use codec::parquet::{ParquetBatches, ParquetFile};
pub use codec::row_ranges::RowRanges;
pub use data_file::orc_values::OrcValueRules;
pub use data_file::{
    DataFile, DataFileReader, FileFacts, KeyRange, NewFiles, Pushdown, RollingWriter,
};
pub use index::deletion_vectors::{DeletionVector, DeletionVectors};
pub use index::file_index::FileIndex;
pub use index::hash_index::HashIndexFiles;
pub use layout::paths;
pub use layout::record_layout::RecordLayout;
pub use layout::schema_store::SchemaStore;
pub use layout::table_layout::TableLayout;
pub use manifest::{
    BucketOutline, EntryKind, IndexFiles, IndexedManifest, ManifestEntry, ManifestListRef,
    ManifestMeta, Manifests, NewManifests,
};
pub use snapshot::{CommitKind, Snapshot};
