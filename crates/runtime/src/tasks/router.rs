//! Converts each batch to its table's types, sends its rows on to the tasks that its kind calls
//! for, and injects the barriers.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use alluvium::TableKind;
use alluvium_core::{Error, Result, RowLevelChange};
use alluvium_write::{BucketRouter, Checkpoint};
use crossbeam_channel::{Sender, at, never, select_biased};

use super::routing::Routing;
use super::{SourceMessages, TaskCounts, TaskSettings};
use crate::channels::{Barrier, BarrierKind, InUse, Outputs, SourceMessage, TableCheckpoint};
use crate::open_table::OpenTable;
use crate::{Reconfiguration, SourceBatch};

/// How long a stopped job waits for a silent source before it commits without it.
const STOP_PATIENCE: Duration = Duration::from_secs(2);

pub(super) struct RouterTask<'a> {
    settings: &'a TaskSettings<'a>,
    counts: TaskCounts,
    /// The open ones, by name.
    tables: BTreeMap<Arc<str>, RoutedTable>,
    routing: Routing,
    assigners: Outputs,
    writers: Outputs,
    last_checkpoint_time: Instant,
    barrier_count: i64,
    /// The source's position after the rows routed so far.
    position: Option<String>,
    /// Those rows end with a part of one of the source's transactions.
    is_within_transaction: bool,
}

struct RoutedTable {
    open: Arc<OpenTable>,
    router: Arc<BucketRouter>,
    last_identifier: i64,
    /// The rows routed since its last checkpoint.
    row_count: u64,
    /// The newest time of the source among those.
    source_time_millis: Option<i64>,
    /// Its own, if that has moved since its last checkpoint.
    position: Option<String>,
}

impl<'a> RouterTask<'a> {
    pub(super) fn new(
        settings: &'a TaskSettings<'a>,
        counts: TaskCounts,
        assigners: Outputs,
        writers: Outputs,
    ) -> Self {
        Self {
            settings,
            counts,
            tables: BTreeMap::new(),
            routing: Routing::default(),
            assigners,
            writers,
            last_checkpoint_time: Instant::now(),
            barrier_count: 0,
            is_within_transaction: false,
            position: None,
        }
    }

    pub(super) fn open(&mut self, open: Arc<OpenTable>) -> Result<()> {
        if open.table().kind().needs_assigner() && self.counts.assigner_count == 0 {
            return Err(Error::internal("the job has no assigner for a table that opens late"));
        }
        let router = open.sink.router(self.counts.assigner_count.max(1));
        let router = router.map_err(|error| open.naming(error))?.into();
        let table = RoutedTable {
            router,
            last_identifier: open.last_identifier,
            row_count: 0,
            source_time_millis: None,
            position: None,
            open,
        };
        match self.tables.insert(table.open.table().name().into(), table) {
            Some(_) => Err(Error::internal("a table is opened twice")),
            None => Ok(()),
        }
    }

    /// Without a last barrier, the writers discard their rows when their channels close. Returns the
    /// job's first table, if that calls for other tasks than these.
    pub(super) fn run(&mut self, source: &SourceMessages) -> Result<Option<Arc<OpenTable>>> {
        let control = self.settings.control;
        loop {
            control.result()?;
            control.cancellation().check()?;
            let commit_time =
                self.settings.interval.and_then(|own| self.last_checkpoint_time.checked_add(own));
            let commit_time = commit_time.filter(|_| !self.is_within_transaction);
            let may_give_up = control.is_stopping() && !self.is_within_transaction;
            let give_up_time = may_give_up.then(|| Instant::now() + STOP_PATIENCE);
            if commit_time.is_some_and(|time| time <= Instant::now()) {
                self.checkpoint()?;
                continue;
            }
            if source.is_empty() {
                self.send_all_routed()?;
            }
            let message = select_biased! {
                recv(control.wake_ups()) -> _ => continue,
                recv(source) -> message => match message.map_err(Error::internal)? {
                    Ok(message) => message,
                    // The rows before the failure may have a fault of their own, which comes first.
                    Err(error) => return self.send_all_routed().and(Err(error)),
                },
                recv(give_up_time.map_or_else(never, at)) -> _ => {
                    // Rows from a pipe cannot be read again, so those that are on their way must come.
                    if control.is_source_held() || !source.is_empty() {
                        continue;
                    }
                    SourceMessage::End { position: self.position.take(), row_level_change: None }
                }
                recv(commit_time.filter(|_| give_up_time.is_none()).map_or_else(never, at)) -> _ => continue,
            };
            match message {
                SourceMessage::Rows {
                    batches,
                    position,
                    table_positions,
                    is_within_transaction,
                    in_use,
                } => {
                    self.is_within_transaction = is_within_transaction;
                    for batch in batches {
                        self.route(batch, in_use.clone())?;
                    }
                    for (name, position) in table_positions {
                        let table = self.tables.get_mut(&name);
                        table.ok_or_else(|| not_open(&name))?.position = Some(position);
                    }
                    self.position = position;
                }
                SourceMessage::Commit { position } => {
                    self.position = position;
                    self.checkpoint()?;
                }
                SourceMessage::Reconfigure { position, tables, committed } => {
                    self.position = position;
                    self.reconfigure(&tables, committed)?;
                }
                SourceMessage::Open(open) if self.needs_other_tasks(&open)? => {
                    return Ok(Some(open));
                }
                SourceMessage::Open(open) => self.open(open)?,
                SourceMessage::End { position, row_level_change } => {
                    self.position = position;
                    let tables = self.take_checkpoints(|_| Some(true));
                    return self
                        .send_barrier(BarrierKind::End, tables, row_level_change)
                        .map(|()| None);
                }
            }
        }
    }

    fn needs_other_tasks(&self, open: &OpenTable) -> Result<bool> {
        let counts = || self.settings.parallelism.counts_for(std::slice::from_ref(open.table()));
        Ok(self.tables.is_empty() && counts()? != self.counts)
    }

    fn route(&mut self, batch: SourceBatch, in_use: Option<InUse>) -> Result<()> {
        let table = self.tables.get_mut(&batch.table);
        let table = table.filter(|own| own.open.table().schema().id == batch.schema_id);
        let table = table
            .ok_or_else(|| not_open(&format!("{} at schema {}", batch.table, batch.schema_id)))?;
        table.row_count += batch.rows.num_rows() as u64;
        table.source_time_millis = table.source_time_millis.max(batch.source_time_millis);
        self.routing.start((&table.open, &table.router), batch, self.settings.is_row_level, in_use);
        while self.routing.is_due() {
            self.send_routed()?;
        }
        Ok(())
    }

    /// Sends the oldest batch on, and says whether there was one.
    fn send_routed(&mut self) -> Result<bool> {
        let Some((routed, row_count)) = self.routing.take()? else { return Ok(false) };
        match routed.table.table().kind() {
            TableKind::Append => self.writers.send_unshuffled(routed)?,
            kind if kind.needs_assigner() => self.assigners.send_rows(routed)?,
            _ => self.writers.send_rows(routed)?,
        }
        self.settings.control.update_progress(|progress| progress.read_row_count += row_count);
        Ok(true)
    }

    fn send_all_routed(&mut self) -> Result<()> {
        while self.send_routed()? {}
        Ok(())
    }

    fn checkpoint(&mut self) -> Result<()> {
        let tables = self.take_checkpoints(|_| Some(false));
        self.send_barrier(BarrierKind::Checkpoint, tables, None)?;
        self.last_checkpoint_time = Instant::now();
        Ok(())
    }

    fn reconfigure(&mut self, asked: &Reconfiguration, committed: Sender<()>) -> Result<()> {
        let tables = self.take_checkpoints(|name| {
            let closes = asked.closed.contains(name);
            (closes || asked.committed.contains(name)).then_some(closes)
        });
        self.send_barrier(BarrierKind::Reconfiguration(committed), tables, None)
    }

    /// `closes` says of a table whether this is its last checkpoint, or `None` to leave it out.
    fn take_checkpoints(
        &mut self,
        closes: impl Fn(&Arc<str>) -> Option<bool>,
    ) -> Vec<TableCheckpoint> {
        let mut checkpoints = Vec::new();
        self.tables.retain(|name, table| {
            let Some(is_last) = closes(name) else { return true };
            table.last_identifier = table.last_identifier.saturating_add(1);
            let own_position = table.position.take();
            checkpoints.push(TableCheckpoint {
                table: table.open.clone(),
                checkpoint: Checkpoint { id: table.last_identifier, is_last },
                position: if self.settings.has_journal {
                    own_position
                } else {
                    self.position.clone()
                },
                row_count: std::mem::take(&mut table.row_count),
                source_time_millis: table.source_time_millis.take(),
            });
            !is_last
        });
        checkpoints
    }

    fn send_barrier(
        &mut self,
        kind: BarrierKind,
        tables: Vec<TableCheckpoint>,
        row_level_change: Option<RowLevelChange>,
    ) -> Result<()> {
        self.send_all_routed()?;
        self.barrier_count += 1;
        let barrier = Arc::new(Barrier {
            number: self.barrier_count,
            kind,
            tables,
            position: self.position.clone(),
            is_complete: self
                .tables
                .values()
                .all(|own| own.row_count == 0 && own.position.is_none()),
            row_level_change,
        });
        self.assigners.send_barrier(&barrier)?;
        self.writers.send_barrier(&barrier)
    }
}

fn not_open(table: &str) -> Error {
    Error::invalid_argument(format!("the job does not write table {table}"))
}
