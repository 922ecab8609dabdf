use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use alluvium::PreparedCommit;
use alluvium_core::{Error, Result};
use alluvium_write::Assigner;
use crossbeam_channel::Receiver;

use crate::channels::{
    Barrier, CommitterLink, Outputs, Prepared, RoutedBatch, TableCheckpoint, TaskMessage,
};
use crate::open_table::OpeningId;

/// Chooses the buckets of its share of the keys, for every table of the job that has an index.
pub(super) struct AssignerTask {
    pub assigners: HashMap<OpeningId, Assigner>,
    pub input: Receiver<TaskMessage>,
    pub writers: Outputs,
    pub committer: CommitterLink,
}

impl AssignerTask {
    pub(super) fn run(&mut self) -> Result<()> {
        while let Ok(message) = self.input.recv() {
            match message {
                TaskMessage::Rows(batch) => self.assign(batch)?,
                TaskMessage::Barrier(barrier) => self.pass(barrier)?,
            }
        }
        Ok(())
    }

    fn assign(&mut self, batch: RoutedBatch) -> Result<()> {
        let open = &batch.table;
        let assigner = match self.assigners.entry(open.id) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let assigner = open.sink.assigner(batch.slot_count);
                let assigner = assigner.map_err(|error| open.naming(error))?;
                new.insert(assigner.ok_or_else(|| Error::internal("the table has no index"))?)
            }
        };
        let assigned = assigner.assign(batch.changes, &batch.routes);
        let (changes, routes) =
            assigned.map_err(|error| open.naming(batch.origin.locate_row(error)))?;
        self.writers.send_rows(RoutedBatch { changes, routes, ..batch })
    }

    fn pass(&mut self, barrier: Arc<Barrier>) -> Result<()> {
        // First, so that the writers flush while the index is being written.
        self.writers.send_barrier(&barrier)?;
        for (id, outcome) in self.committer.outcomes.try_iter() {
            if let Some(assigner) = self.assigners.get_mut(&id) {
                assigner.acknowledge(&outcome);
            }
        }
        let commits = self.prepare_all(&barrier.tables)?;
        self.committer.send(Prepared { barrier, commits })
    }

    /// Each index waits for its store, so the tables write theirs side by side.
    fn prepare_all(&mut self, tables: &[TableCheckpoint]) -> Result<Vec<Option<PreparedCommit>>> {
        let mut commits = Vec::from_iter(tables.iter().map(|_| None));
        let take = |(at, own): (usize, &TableCheckpoint)| {
            Some((at, self.assigners.remove(&own.table.id)?))
        };
        let mut taken: Vec<_> = tables.iter().enumerate().filter_map(take).collect();
        let Some(first) = tables.first() else { return Ok(commits) };
        let prepare = |(at, assigner): &mut (usize, Assigner)| {
            assigner.prepare_commit(tables[*at].checkpoint.id)
        };
        let storage = first.table.sink.storage();
        let indexes = storage.map_together(taken.iter_mut().collect(), prepare);
        for ((at, assigner), index) in taken.into_iter().zip(indexes) {
            let TableCheckpoint { table, checkpoint, .. } = &tables[at];
            let index = index.map_err(|error| table.naming(error))?;
            commits[at] = Some(table.sink.prepared(*checkpoint, Vec::new(), index));
            if !checkpoint.is_last {
                self.assigners.insert(table.id, assigner);
            }
        }
        Ok(commits)
    }
}
