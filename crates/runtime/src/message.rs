//! What travels between the tasks.

use std::sync::Arc;

use alluvium::PreparedCommit;
use alluvium_core::{CommitOutcome, Error, Result, Revision};
use alluvium_write::{BucketRows, Changes, Checkpoint};
use crossbeam_channel::{Receiver, Sender};

use crate::large_batches::InUse;
use crate::{RowOrigin, SourceBatch, Stage};

/// From the source task to the router.
pub(crate) enum SourceMessage {
    Rows {
        batches: Vec<SourceBatch>,
        position: Option<String>,
        in_use: Option<InUse>,
    },
    /// The commit policy calls for a barrier here.
    Commit {
        position: Option<String>,
    },
    EndOfStage {
        position: Option<String>,
        /// Hears when the stage is committed. The source then answers with the next.
        committed: Sender<()>,
    },
    Stage(Stage),
    End {
        position: Option<String>,
        revision: Option<Revision>,
    },
}

/// To an assigner or writer task. Sharing a channel keeps a barrier from overtaking rows.
pub(crate) enum TaskMessage {
    Rows(RoutedBatch),
    Barrier(Barrier),
}

/// A source's batch, and those of its rows that belong to the receiving task's buckets.
#[derive(Clone)]
pub(crate) struct RoutedBatch {
    /// The position among the job's tables.
    pub table: usize,
    pub changes: Changes,
    pub routes: Vec<BucketRows>,
    pub origin: Arc<RowOrigin>,
    pub _in_use: Option<InUse>,
}

#[derive(Debug, Clone)]
pub(crate) struct Barrier {
    pub checkpoint: Checkpoint,
    /// The source's, which only it can read.
    pub position: Option<String>,
    pub revision: Option<Arc<Revision>>,
    /// How many rows the job has read before this barrier.
    pub row_count: u64,
}

/// From a task to the committer: the barrier, with what the task wrote before it.
pub(crate) struct Prepared {
    pub barrier: Barrier,
    /// By table; `None` once handed to its committer.
    pub commits: Vec<Option<PreparedCommit>>,
}

/// A task's channels to and from the committer.
pub(crate) struct CommitterLink {
    pub prepared: Sender<Prepared>,
    /// Each with its table.
    pub outcomes: Receiver<(usize, CommitOutcome)>,
}

impl CommitterLink {
    pub(crate) fn send(&self, barrier: Barrier, commits: Vec<PreparedCommit>) -> Result<()> {
        let prepared = Prepared { barrier, commits: commits.into_iter().map(Some).collect() };
        self.prepared.send(prepared).map_err(|_| Error::internal("the committer has ended"))
    }
}
