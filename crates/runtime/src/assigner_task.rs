use alluvium::{PreparedCommit, Table};
use alluvium_core::{Error, Result};
use alluvium_write::Assigner;
use crossbeam_channel::Receiver;

use crate::message::{Barrier, CommitterLink, RoutedBatch, TaskMessage};
use crate::outputs::Outputs;

/// Chooses the buckets of its share of the keys, for every table of the job that has an index.
pub(crate) struct AssignerTask<'a> {
    pub tables: &'a [Table],
    /// By table.
    pub assigners: Vec<Option<Assigner>>,
    pub input: Receiver<TaskMessage>,
    pub writers: Outputs,
    pub committer: CommitterLink,
}

impl AssignerTask<'_> {
    pub(crate) fn run(&mut self) -> Result<()> {
        while let Ok(message) = self.input.recv() {
            match message {
                TaskMessage::Rows(batch) => self.assign(batch)?,
                TaskMessage::Barrier(barrier) => self.prepare(barrier)?,
            }
        }
        Ok(())
    }

    fn assign(&mut self, batch: RoutedBatch) -> Result<()> {
        let assigner = self.assigners[batch.table]
            .as_mut()
            .ok_or_else(|| Error::internal("the table has no index"))?;
        let assigned = assigner.assign(batch.changes, &batch.routes);
        let (changes, routes) = assigned.map_err(|error| batch.origin.locate_row(error))?;
        self.writers.send_rows(RoutedBatch { changes, routes, ..batch })
    }

    fn prepare(&mut self, barrier: Barrier) -> Result<()> {
        // First, so that the writers flush while the index is being written.
        self.writers.send_barrier(&barrier)?;
        for (table, outcome) in self.committer.outcomes.try_iter() {
            self.assigners[table].iter_mut().for_each(|assigner| assigner.acknowledge(&outcome));
        }
        let prepare = |(table, assigner): (&Table, &mut Option<Assigner>)| {
            let index =
                assigner.as_mut().map(|assigner| assigner.prepare_commit(barrier.checkpoint.id));
            Ok(PreparedCommit::new(
                table.store(),
                barrier.checkpoint,
                Vec::new(),
                index.transpose()?.unwrap_or_default(),
            ))
        };
        let commits =
            self.tables.iter().zip(&mut self.assigners).map(prepare).collect::<Result<_>>()?;
        self.committer.send(barrier, commits)
    }
}
