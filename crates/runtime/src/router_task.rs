//! Converts each batch to its table's types, sends its rows on to the tasks that its kind calls
//! for, and injects the barriers.

use std::sync::Arc;
use std::time::{Duration, Instant};

use alluvium::{Table, TableKind};
use alluvium_core::{Error, Result, Revision};
use alluvium_write::{BucketRouter, Changes, Checkpoint};
use crossbeam_channel::{Receiver, Sender, at, never, select_biased};

use crate::large_batches::InUse;
use crate::message::{Barrier, RoutedBatch, SourceMessage};
use crate::outputs::Outputs;
use crate::shape::JobShape;
use crate::{JobControl, SourceBatch};

/// How long a stopped job waits for a silent source before it commits without it.
const STOP_PATIENCE: Duration = Duration::from_secs(2);

pub(crate) struct RouterTask<'a> {
    tables: &'a [Table],
    routers: Vec<BucketRouter>,
    assigners: Outputs,
    writers: Outputs,
    control: &'a JobControl,
    interval: Option<Duration>,
    last_barrier_time: Instant,
    next_checkpoint_id: i64,
    /// The source's position after the rows routed so far.
    position: Option<String>,
    is_revising: bool,
    revision: Option<Arc<Revision>>,
    /// Set if the source has ended only this stage.
    pub awaiting_source: Option<Sender<()>>,
}

impl<'a> RouterTask<'a> {
    pub(crate) fn new(
        tables: &'a [Table],
        routers: Vec<BucketRouter>,
        [assigners, writers]: [Outputs; 2],
        shape: &JobShape,
        control: &'a JobControl,
    ) -> Self {
        let last_barrier_time = Instant::now();
        Self {
            tables,
            routers,
            assigners,
            writers,
            control,
            interval: shape.interval,
            last_barrier_time,
            next_checkpoint_id: 1,
            position: None,
            is_revising: shape.is_revising,
            revision: None,
            awaiting_source: None,
        }
    }

    pub(crate) fn resume_after(&mut self, checkpoint_id: i64) {
        self.next_checkpoint_id = checkpoint_id.saturating_add(1);
    }

    /// Without a last barrier, the writers discard their rows when their channels close.
    pub(crate) fn run(&mut self, source: &Receiver<Result<SourceMessage>>) -> Result<()> {
        loop {
            self.control.result()?;
            self.control.cancellation().check()?;
            let commit_time =
                self.interval.and_then(|interval| self.last_barrier_time.checked_add(interval));
            let give_up_time = self.control.is_stopping().then(|| Instant::now() + STOP_PATIENCE);
            if commit_time.is_some_and(|time| time <= Instant::now()) {
                self.send_barrier(false)?;
                continue;
            }
            select_biased! {
                recv(self.control.wake_ups()) -> _ => {}
                recv(source) -> message => match message.map_err(Error::internal)?? {
                    SourceMessage::Rows { batches, position, in_use } => {
                        for batch in batches {
                            self.route(batch, in_use.clone())?;
                        }
                        self.position = position;
                    }
                    SourceMessage::Commit { position } => {
                        self.position = position;
                        self.send_barrier(false)?;
                    }
                    SourceMessage::EndOfStage { position, committed } => {
                        (self.position, self.awaiting_source) = (position, Some(committed));
                        return self.send_barrier(true);
                    }
                    SourceMessage::Stage(_) => return Err(Error::internal("the stage goes on")),
                    SourceMessage::End { position, revision } => {
                        (self.position, self.revision) = (position, revision.map(Arc::new));
                        return self.send_barrier(true);
                    }
                },
                recv(give_up_time.map_or_else(never, at)) -> _ => {
                    // Rows from a pipe cannot be read again, so those that are on their way must come.
                    if !self.control.is_source_held() && source.is_empty() {
                        return self.send_barrier(true);
                    }
                }
                recv(commit_time.filter(|_| give_up_time.is_none()).map_or_else(never, at)) -> _ => {}
            }
        }
    }

    fn route(&mut self, batch: SourceBatch, in_use: Option<InUse>) -> Result<()> {
        let is_target =
            |table: &Table| *table.name() == *batch.table && table.schema().id == batch.schema_id;
        let table = self.tables.iter().position(is_target).ok_or_else(|| {
            let (name, id) = (&batch.table, batch.schema_id);
            Error::invalid_argument(format!("the job does not write table {name} at schema {id}"))
        })?;
        let changes = match self.is_revising {
            true => Ok(Changes::verbatim(batch.rows.clone(), batch.kinds.as_deref())),
            false => Changes::new(self.tables[table].store(), &batch.rows, batch.kinds.as_deref()),
        };
        let mut changes =
            changes.map_err(|error| batch.origin.locate(error))?.with_gaps(batch.gaps);
        let routes =
            self.routers[table].route(&mut changes).map_err(|error| batch.origin.locate(error))?;
        let origin = Arc::new(batch.origin);
        let routed = RoutedBatch { table, changes, routes, origin, _in_use: in_use };
        match self.tables[table].kind() {
            TableKind::Append => self.writers.send_unshuffled(routed)?,
            kind if kind.needs_assigner() => self.assigners.send_rows(routed)?,
            _ => self.writers.send_rows(routed)?,
        }
        self.control
            .update_progress(|progress| progress.read_row_count += batch.rows.num_rows() as u64);
        Ok(())
    }

    fn send_barrier(&mut self, is_last: bool) -> Result<()> {
        let barrier = Barrier {
            checkpoint: Checkpoint { id: self.next_checkpoint_id, is_last },
            position: self.position.clone(),
            revision: self.revision.take(),
            row_count: self.control.progress().read_row_count,
        };
        self.next_checkpoint_id = self.next_checkpoint_id.saturating_add(1);
        self.assigners.send_barrier(&barrier)?;
        self.writers.send_barrier(&barrier)?;
        self.last_barrier_time = Instant::now();
        Ok(())
    }
}
