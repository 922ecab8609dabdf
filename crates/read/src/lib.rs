//! Everything that reads a table.
//!
//! ```text
//! scan options ── history ── snapshot ── pruning ── splits ── pieces ── TableRead ── batches
//!                    └────── snapshots ── changes ───────────────┘          └── ChangeStream
//! ```
//!
//! A [`Split`] is one bucket's files, and a piece is as much of it as must be read together.
//!
//! This crate is a part of `alluvium`, and its items may change in any release.

mod bucket_keys;
mod changes;
mod delta_encodings;
mod findings;
mod history;
mod lookup;
mod output;
mod overwrite;
mod piece;
mod piece_reader;
mod pruning;
mod read_queue;
mod scan_plan;
mod scan_request;
mod split;
mod stream;
mod summary;
mod system;
mod table_read;

pub use changes::files_of_changes;
pub use findings::{Finding, FindingKind};
pub use lookup::{Found, TableLookup};
pub use pruning::{Pruned, Pruning};
pub use scan_plan::{Part, ScanPlan};
pub use scan_request::ScanRequest;
pub use split::{Split, plan, plan_latest};
pub use stream::{ChangeBatch, ChangeStream, Stopper, StreamEnd};
pub use summary::{BucketSummary, LevelSummary, SnapshotSummary};
pub use system::SystemTable;
pub use table_read::{TableRead, Threads};
