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
//! The tables and their schemas are fixed for a *stage*. A source that needs others ends the stage;
//! all that it has read is committed, and new tasks take over from it.
//!
//! This crate is a part of `alluvium`, and its items may change in any release.

mod aligner;
mod assigner_task;
mod commit_policy;
mod committer_task;
mod control;
mod inputs;
mod job;
mod job_state;
mod journal;
mod large_batches;
mod message;
mod outputs;
mod pipeline;
mod router_task;
mod shape;
mod source;
mod source_task;
mod topology;
mod writer_task;

pub use commit_policy::CommitPolicy;
pub use control::{JobControl, Progress};
pub use job::Job;
pub use journal::JournalSpec;
pub use pipeline::Pipeline;
pub use source::{RowOrigin, Source, SourceBatch, SourceEvent, Stage};
