use std::fmt::Debug;
use std::time::Duration;

use alluvium::Table;

/// Hears what a job does, on the job's own threads. So it must not wait for anything.
pub trait JobListener: Debug + Send + Sync {
    /// The job has started to write a table, or to write it under a new schema.
    fn opened(&self, table: &Table);

    /// A table has got rows or a snapshot.
    fn committed(&self, table: &Table, commit: TableCommit);

    /// Every table has the source's rows up to here.
    fn reached(&self, position: &str);
}

/// One commit to one table.
#[derive(Debug, Clone, Copy, Default)]
pub struct TableCommit {
    /// The rows that the source had sent for it.
    pub row_count: u64,
    /// The newest snapshot that it published, if any.
    pub snapshot_id: Option<i64>,
    /// When the source made the newest of its changes, if it tells that.
    pub source_time_millis: Option<i64>,
    /// How long publishing took.
    pub duration: Duration,
}
