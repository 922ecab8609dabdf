use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use alluvium::PreparedCommit;
use alluvium_core::Result;
use alluvium_write::SinkWrite;

use crate::channels::{
    AlignedInputs, Barrier, CommitterLink, Prepared, RoutedBatch, TableCheckpoint, TaskMessage,
};
use crate::open_table::OpeningId;

/// Writes the buckets of one channel, for every table of the job.
pub(super) struct WriterTask {
    pub sinks: HashMap<OpeningId, SinkWrite>,
    pub inputs: AlignedInputs,
    pub committer: CommitterLink,
}

impl WriterTask {
    pub(super) fn run(&mut self) -> Result<()> {
        while let Some(message) = self.inputs.next() {
            for (id, outcome) in self.committer.outcomes.try_iter() {
                if let Some(sink) = self.sinks.get_mut(&id) {
                    sink.acknowledge(&outcome);
                }
            }
            match message {
                TaskMessage::Rows(batch) => self.write(&batch)?,
                TaskMessage::Barrier(barrier) => self.pass(barrier)?,
            }
        }
        Ok(())
    }

    fn write(&mut self, batch: &RoutedBatch) -> Result<()> {
        let open = &batch.table;
        let sink = match self.sinks.entry(open.id) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                new.insert(open.sink.writer().map_err(|error| open.naming(error))?)
            }
        };
        sink.write(&batch.changes, &batch.routes)
            .map_err(|error| open.naming(batch.origin.locate_row(error)))
    }

    fn pass(&mut self, barrier: Arc<Barrier>) -> Result<()> {
        let commits = barrier.tables.iter().map(|own| self.prepare(own)).collect::<Result<_>>()?;
        self.committer.send(Prepared { barrier, commits })
    }

    fn prepare(&mut self, own: &TableCheckpoint) -> Result<Option<PreparedCommit>> {
        let Some(sink) = self.sinks.get_mut(&own.table.id) else { return Ok(None) };
        let messages = sink
            .prepare_without_waiting(own.checkpoint)
            .map_err(|error| own.table.naming(error))?;
        if own.checkpoint.is_last {
            self.sinks.remove(&own.table.id);
        }
        Ok(Some(own.table.sink.prepared(own.checkpoint, messages, Default::default())))
    }
}
