use alluvium::{PreparedCommit, Table};
use alluvium_core::Result;
use alluvium_write::SinkWrite;

use crate::inputs::AlignedInputs;
use crate::message::{Barrier, CommitterLink, TaskMessage};

/// Writes the buckets of one channel, for every table of the job.
pub(crate) struct WriterTask<'a> {
    pub tables: &'a [Table],
    /// By table.
    pub sinks: Vec<SinkWrite>,
    pub inputs: AlignedInputs,
    pub committer: CommitterLink,
}

impl WriterTask<'_> {
    pub(crate) fn run(&mut self) -> Result<()> {
        while let Some(message) = self.inputs.next() {
            for (table, outcome) in self.committer.outcomes.try_iter() {
                self.sinks[table].acknowledge(&outcome);
            }
            match message {
                TaskMessage::Rows(batch) => (self.sinks[batch.table]
                    .write(&batch.changes, &batch.routes))
                .map_err(|error| batch.origin.locate_row(error))?,
                TaskMessage::Barrier(barrier) => self.prepare(barrier)?,
            }
        }
        Ok(())
    }

    fn prepare(&mut self, barrier: Barrier) -> Result<()> {
        let prepare = |(table, sink): (&Table, &mut SinkWrite)| {
            let messages = sink.prepare_without_waiting(barrier.checkpoint)?;
            Ok(PreparedCommit::new(table.store(), barrier.checkpoint, messages, Default::default()))
        };
        let commits =
            self.tables.iter().zip(&mut self.sinks).map(prepare).collect::<Result<_>>()?;
        self.committer.send(barrier, commits)
    }
}
