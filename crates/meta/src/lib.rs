//! A table's identity and state.
//!
//! | Question | Answer |
//! |---|---|
//! | Which tables are there, and where? | A [`Metastore`] |
//! | Which snapshot is the latest, and how does the next get in? | The table's [`SnapshotLog`] |
//! | Which files does a snapshot consist of? | Its [`TableVersion`] |
//!
//! A [`LoadedTable`] is what a metastore hands out: the table's layout with its snapshot log.
//!
//! This crate is a part of `alluvium`, and its items may change in any release.

mod commit_hook;
mod consumer_store;
mod given_name;
mod loaded_table;
mod metastore;
mod snapshot_log;
mod tag_store;
mod version;

pub use commit_hook::{CommitHook, Succession};
pub use consumer_store::{Consumer, ConsumerPlace, ConsumerStore};
pub use loaded_table::LoadedTable;
pub use metastore::{
    CatalogMark, DirectoryMetastore, Metastore, NamedQuery, Placement, TableEntry, TableId, View,
    ViewStore,
};
pub use snapshot_log::{ChainStatus, FileLog, SnapshotFiles, SnapshotLog};
pub use tag_store::{Tag, TagStore};
pub use version::{BucketFiles, Scope, TableVersion};
