use std::sync::Arc;

use alluvium::PreparedCommit;
use alluvium_core::{CommitOutcome, Error, Result, RowLevelChange};
use alluvium_write::{BucketRows, Changes, Checkpoint};
use crossbeam_channel::{Receiver, Sender};

use super::InUse;
use crate::open_table::{OpenTable, OpeningId};
use crate::{Reconfiguration, RowOrigin, SourceBatch};

/// From the source task to the router. A position is the source's after the message.
pub(crate) enum SourceMessage {
    Rows {
        batches: Vec<SourceBatch>,
        position: Option<String>,
        table_positions: Vec<(Arc<str>, String)>,
        /// No barrier may follow it.
        is_within_transaction: bool,
        in_use: Option<InUse>,
    },
    /// The commit policy calls for a barrier here.
    Commit {
        position: Option<String>,
    },
    Reconfigure {
        position: Option<String>,
        tables: Reconfiguration,
        /// Hears when those tables have committed.
        committed: Sender<()>,
    },
    Open(Arc<OpenTable>),
    End {
        position: Option<String>,
        row_level_change: Option<RowLevelChange>,
    },
}

/// To an assigner or writer task. Sharing a channel keeps a barrier from overtaking rows.
#[expect(clippy::large_enum_variant, reason = "nearly every message is rows")]
pub(crate) enum TaskMessage {
    Rows(RoutedBatch),
    Barrier(Arc<Barrier>),
}

/// A source's batch, and those of its rows that belong to the receiving task's buckets. A task opens
/// its share of a table when the first such batch comes.
#[derive(Clone)]
pub(crate) struct RoutedBatch {
    pub table: Arc<OpenTable>,
    pub changes: Changes,
    pub routes: Vec<BucketRows>,
    /// How many assigners share one partition's keys.
    pub slot_count: u16,
    pub origin: Arc<RowOrigin>,
    pub _in_use: Option<InUse>,
}

#[derive(Debug)]
pub(crate) struct Barrier {
    /// Rises from each barrier to the next.
    pub number: i64,
    pub kind: BarrierKind,
    /// The tables that commit at it.
    pub tables: Vec<TableCheckpoint>,
    /// The source's, which only it can read.
    pub position: Option<String>,
    /// No other table has rows from before it.
    pub is_complete: bool,
    pub row_level_change: Option<RowLevelChange>,
}

#[derive(Debug)]
pub(crate) enum BarrierKind {
    Checkpoint,
    /// The source waits to hear of its commit.
    Reconfiguration(Sender<()>),
    End,
}

/// What a barrier means for one table. After its last checkpoint, the tasks close it.
#[derive(Debug)]
pub(crate) struct TableCheckpoint {
    pub table: Arc<OpenTable>,
    pub checkpoint: Checkpoint,
    /// `None` keeps the one that the table has.
    pub position: Option<String>,
    /// How many rows it has got since its last checkpoint.
    pub row_count: u64,
    /// The newest time of the source among those.
    pub source_time_millis: Option<i64>,
}

/// From a task to the committer: the barrier, with what the task wrote before it.
pub(crate) struct Prepared {
    pub barrier: Arc<Barrier>,
    /// For each of the barrier's tables, unless the task has had none of its rows.
    pub commits: Vec<Option<PreparedCommit>>,
}

/// A task's channels to and from the committer.
pub(crate) struct CommitterLink {
    pub prepared: Sender<Prepared>,
    pub outcomes: Receiver<(OpeningId, CommitOutcome)>,
}

impl CommitterLink {
    pub(crate) fn send(&self, prepared: Prepared) -> Result<()> {
        self.prepared.send(prepared).map_err(|_| Error::internal("the committer has ended"))
    }
}
