//! What travels between the tasks.

use std::sync::Arc;

use alluvium_core::CommitMessage;
use alluvium_write::{BucketRows, Changes, Checkpoint};

use crate::{RowOrigin, SourceBatch};

/// From the source task to the router.
pub(crate) enum SourceMessage {
    Rows {
        batch: SourceBatch,
        position: Option<String>,
    },
    /// The commit policy calls for a barrier here.
    Commit {
        position: Option<String>,
    },
    End {
        position: Option<String>,
    },
}

/// From the router to a writer task. Sharing a channel keeps a barrier from overtaking rows.
pub(crate) enum WriterMessage {
    Rows(RoutedBatch),
    Barrier(Barrier),
}

/// A source's batch, and those of its rows that belong to the receiving task's buckets.
pub(crate) struct RoutedBatch {
    /// The position among the job's tables.
    pub table: usize,
    pub changes: Changes,
    pub routes: Vec<BucketRows>,
    pub origin: Arc<RowOrigin>,
}

#[derive(Debug, Clone)]
pub(crate) struct Barrier {
    pub checkpoint: Checkpoint,
    /// The source's, which only it can read.
    pub position: Option<String>,
    /// How many rows the job has read before this barrier.
    pub row_count: u64,
}

/// From a writer task to the committer: the barrier, with what the task wrote before it.
pub(crate) struct Prepared {
    pub barrier: Barrier,
    /// By table.
    pub messages: Vec<Vec<CommitMessage>>,
}
