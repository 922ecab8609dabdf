//! Keeps Iceberg metadata over a Paimon table's data files.
//!
//! Iceberg's readers cannot merge records. So a Paimon snapshot gets an Iceberg snapshot, under the same
//! id, only if its files can be read as they are. The newest such snapshot is the *view*.
//!
//! | Paimon commits | With deletion vectors | Without them |
//! |---|---|---|
//! | 5, a full compaction | `v5` shows 5 | `v5` shows 5 |
//! | 6, new rows at level 0 | `v6` shows 6, which hides level 0 in Paimon too | `v6` shows 5 |
//! | 7, a compaction of level 0 | `v7` shows 7, with deletes for the replaced rows | `v7` shows 5 |
//!
//! `vN.metadata.json` is numbered by Paimon's latest snapshot, as Java needs it to go on from there. A
//! new tag or schema, or an expiry, rewrites it in place. All of it follows from the Paimon table, so
//! each update compares the two and mends what differs, whichever job has left off.
//!
//! This crate is a part of `alluvium`, and its items may change in any release.

mod changes;
mod directory;
mod hook;
mod inspection;
mod publisher;
mod readability;
mod snapshot_writer;
mod summary;
mod sweep;
mod tags;
mod update;

pub use hook::IcebergHook;
pub use inspection::{IcebergView, verify};
pub use publisher::{IcebergMetadata, check_new};
