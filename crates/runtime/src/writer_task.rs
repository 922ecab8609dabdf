use alluvium_core::{CommitOutcome, Error, Result};
use alluvium_write::SinkWrite;
use crossbeam_channel::{Receiver, Sender};

use crate::message::{Barrier, Prepared, RoutedBatch, WriterMessage};

/// Writes the buckets of one channel, for every table of the job.
pub(crate) struct WriterTask {
    pub sinks: Vec<SinkWrite>,
    pub input: Receiver<WriterMessage>,
    /// Each commit's outcome, with its table's position.
    pub outcomes: Receiver<(usize, CommitOutcome)>,
    pub output: Sender<Prepared>,
}

impl WriterTask {
    pub(crate) fn run(&mut self) -> Result<()> {
        while let Ok(message) = self.input.recv() {
            match message {
                WriterMessage::Rows(batch) => self.write(&batch)?,
                WriterMessage::Barrier(barrier) => self.prepare(barrier)?,
            }
        }
        Ok(())
    }

    fn write(&mut self, batch: &RoutedBatch) -> Result<()> {
        self.sinks[batch.table].write(&batch.changes, &batch.routes).map_err(|error| {
            match error.row_index() {
                Some(_) => batch.origin.locate(error),
                None => error,
            }
        })
    }

    fn prepare(&mut self, barrier: Barrier) -> Result<()> {
        for (table, outcome) in self.outcomes.try_iter() {
            self.sinks[table].acknowledge(&outcome);
        }
        let messages = self.sinks.iter_mut().map(|sink| sink.prepare_commit(barrier.checkpoint));
        let prepared = Prepared { messages: messages.collect::<Result<_>>()?, barrier };
        self.output.send(prepared).map_err(|_| Error::internal("the committer has ended"))
    }
}
