//! Paimon's files, and the resources that reading and writing them take.
//!
//! [`TableStore`] is the handle that the other crates share: one table's storage, schema,
//! options and live files.

mod context;
mod data_file;
mod manifest;
mod parquet_file;
mod picked_rows;
mod schema_store;
mod snapshot;
mod snapshot_store;
mod storage;
mod table_store;

pub use context::{
    BackgroundTask, Context, ContextBuilder, MemoryAccount, MemoryHolder, MemoryPlan, MemoryPool,
};
pub use data_file::{DataFileReader, NewFiles, RecordLayout, RollingWriter};
pub use manifest::{
    EntryKind, LiveFile, LiveFiles, ManifestEntry, ManifestListRef, ManifestMeta, Manifests,
};
pub use parquet_file::{ParquetBatches, ParquetFile};
pub use picked_rows::{PickedRows, batch_size_bytes};
pub use schema_store::SchemaStore;
pub use snapshot::{CommitKind, Snapshot};
pub use snapshot_store::SnapshotStore;
pub use storage::{ReadableFile, Storage};
pub use table_store::TableStore;
