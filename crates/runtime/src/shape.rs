//! How many tasks a stage has, and how they commit.

use std::time::Duration;

use alluvium::{OverwriteScope, Table, TableKind};
use alluvium_core::{Error, Result};
use crossbeam_channel::Sender;

pub(crate) struct JobShape<'a> {
    pub writer_count: usize,
    /// Zero if no table has an index.
    pub assigner_count: usize,
    pub interval: Option<Duration>,
    pub overwrite: Option<&'a OverwriteScope>,
    pub is_revising: bool,
    /// Not with a journal: a position makes a snapshot even in a table without new rows.
    pub stores_positions: bool,
    pub committed_positions: Option<&'a Sender<String>>,
}

pub(crate) fn writer_count(tables: &[Table], parallelism: Option<usize>) -> Result<usize> {
    // The source has yet to name its tables.
    let Some(first) = tables.first() else { return Ok(1) };
    let bucket_count = |table: &Table| match table.kind() {
        TableKind::FixedBucket | TableKind::Queue if table.schema().partition_keys.is_empty() => {
            table.store().options().bucket.count as usize
        }
        _ => usize::MAX,
    };
    let bucket_count = tables.iter().map(bucket_count).fold(0, usize::saturating_add);
    let affordable = first.store().context().memory_plan().task_count;
    match parallelism.or(first.store().options().sink_parallelism) {
        Some(0) => Err(Error::invalid_argument("a job needs at least one writer task")),
        asked => Ok(asked.unwrap_or(affordable.min(bucket_count))),
    }
}

/// Each has a channel to every writer, so the default stops at the cores.
pub(crate) fn assigner_count(tables: &[Table], writer_count: usize) -> usize {
    let count = |table: &Table| {
        let affordable = table.store().context().memory_plan().task_count;
        table.store().options().bucket.assigner_count.unwrap_or(writer_count.min(affordable))
    };
    tables.iter().filter(|table| table.kind().needs_assigner()).map(count).max().unwrap_or(0)
}
