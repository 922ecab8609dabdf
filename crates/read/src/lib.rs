//! Everything that reads a table.
//!
//! ```text
//! scan options ── history ── snapshot ── pruning ── buckets ── tasks ── TableRead ── batches
//!                    └────── snapshots ── changes ───────────────┘          └── ChangeStream
//! ```
//!
//! A scan task is as many of one bucket's files as must be read together.
//!
//! This crate is a part of `alluvium`, and its items may change in any release.

mod candidate_keys;
mod execute;
mod inspect;
mod lookup;
mod output;
mod plan;
mod stream;
mod task;
#[cfg(test)]
mod test_tables;

pub use execute::table_read::{TableRead, Threads};
pub use inspect::findings::{Finding, FindingKind};
pub use inspect::summary::{BucketSummary, LevelSummary, SnapshotSummary};
pub use inspect::system::SystemTable;
pub use lookup::{Found, TableLookup};
pub use plan::changed_files::ChangedFiles;
pub use plan::changes::files_of_changes;
pub use plan::history::snapshot_in;
pub use plan::pruning::{Pruned, Pruning};
pub use plan::scan_plan::ScanPlan;
pub use plan::scan_request::{FileReading, ScanRequest};
pub use plan::task_list::TaskOutline;
pub use stream::{ChangeBatch, ChangeStream, Stopper, StreamEnd};
