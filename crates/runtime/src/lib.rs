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

mod aligner;
mod committer_task;
mod control;
mod message;
mod pipeline;
mod router_task;
mod source;
mod source_task;
mod writer_task;

pub use control::{JobControl, Progress};
pub use pipeline::{CommitPolicy, Pipeline, SOURCE_POSITION};
pub use source::{RowOrigin, Source, SourceBatch, SourceEvent};
