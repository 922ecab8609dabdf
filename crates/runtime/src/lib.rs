//! The dataflow of a write job, shaped like Flink's.
//!
//! ```text
//! source ─▶ router ─by (partition, bucket)─▶ writer task 0..n ─messages─▶ committer ─▶ snapshot
//!              └─ barrier n, in the same bounded channels ─┘    ◀─outcomes─┘
//! ```
//!
//! Each box is a thread. One router feeds each bucket to one task through one channel, so a key's
//! rows keep their order at any parallelism. A checkpoint is committed once every task has passed
//! its barrier, and otherwise not at all.
//!
//! Where an index chooses the bucket, assigner tasks stand between the router and the writers. A
//! key always goes to the same one, so the order still holds.
//!
//! The tasks last as long as the job, and tables open and close in band. A source that has to alter a
//! table asks for a *reconfiguration*: a barrier that commits and closes that table alone.
//!
//! ```text
//! rows of a, b ─ barrier: close a ─ (the source alters a) ─ open a ─ rows of a, b ─ barrier: a, b
//! ```
//!
//! This crate is a part of `alluvium`, and its items may change in any release.

mod channels;
mod commit_policy;
mod control;
mod job;
mod listener;
mod open_table;
mod pipeline;
mod source;
mod tasks;

pub use commit_policy::CommitPolicy;
pub use control::{JobControl, Progress};
pub use job::{Bookmark, Job, JournalSpec, JournalSummary, Replay};
pub use listener::{JobListener, TableCommit};
pub use pipeline::Pipeline;
pub use source::{Reconfiguration, RowOrigin, Source, SourceBatch, SourceEvent, TableOpener};
