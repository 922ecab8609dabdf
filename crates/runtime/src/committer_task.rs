use std::time::Instant;

use alluvium::{PreparedCommit, Table, TableCommitter};
use alluvium_core::{CommitOutcome, Error, Result};
use crossbeam_channel::{Receiver, Sender};

use crate::JobControl;
use crate::aligner::BarrierAligner;
use crate::job_state::JobState;
use crate::message::{Barrier, Prepared};

/// Commits each checkpoint that every task has passed, and deletes the files of the rest.
pub(crate) struct CommitterTask<'a> {
    pub tables: &'a [Table],
    /// By table.
    pub committers: Vec<TableCommitter>,
    pub tasks: Vec<Sender<(usize, CommitOutcome)>>,
    pub job: Option<&'a mut JobState>,
    pub stores_positions: bool,
    pub committed_positions: Option<&'a Sender<String>>,
    pub control: &'a JobControl,
}

impl CommitterTask<'_> {
    pub(crate) fn run(mut self, input: &Receiver<Prepared>) {
        let (control, mut aligner) = (self.control, BarrierAligner::new(self.tasks.len()));
        let mut has_failed = false;
        for prepared in input {
            let Some(mut parts) = aligner.arrive(prepared.barrier.checkpoint.id, prepared) else {
                continue;
            };
            // A later checkpoint builds on the failed one, so none of them may follow it.
            if !has_failed && !control.supervise(|| self.commit(&mut parts)) {
                has_failed = true;
                control.cancel();
            }
            parts.into_iter().for_each(|part| self.abort(part));
        }
        aligner.into_unaligned().for_each(|part| self.abort(part));
    }

    /// Takes each table's messages out of `parts` as it commits them.
    fn commit(&mut self, parts: &mut [Prepared]) -> Result<()> {
        self.control.cancellation().check()?;
        let barrier = parts[0].barrier.clone();
        if let Some(job) = &mut self.job {
            let commits = parts.iter().flat_map(|part| self.tables.iter().zip(&part.commits));
            let commits = commits.filter_map(|(table, commit)| Some((table, commit.as_ref()?)));
            // After a crash, a journal's copies are committed as they are.
            commits.clone().try_for_each(|(table, own)| own.wait_until_durable(table.store()))?;
            let named = commits.map(|(table, commit)| (table.name(), commit));
            job.begin(barrier.position.as_ref(), named)?;
        }
        for table in 0..self.tables.len() {
            let prepared = parts.iter_mut().filter_map(|part| part.commits[table].take());
            self.commit_table(table, prepared, &barrier)?;
        }
        self.job.iter_mut().for_each(|job| job.end());
        self.control.update_progress(|progress| progress.committed_row_count = barrier.row_count);
        let is_stored = !self.tables.is_empty();
        if let Some((listener, position)) = self.committed_positions.zip(barrier.position)
            && is_stored
        {
            // Nothing depends on a listener.
            drop(listener.send(position));
        }
        Ok(())
    }

    fn commit_table(
        &mut self,
        table: usize,
        prepared: impl Iterator<Item = PreparedCommit>,
        barrier: &Barrier,
    ) -> Result<()> {
        let position = barrier.position.as_ref().filter(|_| self.stores_positions);
        let at_position = |part| position.into_iter().fold(part, PreparedCommit::at_position);
        let mut revision = barrier.revision.as_deref().cloned();
        let revising = |part| revision.take().into_iter().fold(part, PreparedCommit::revising);
        let (committer, start) = (&self.committers[table], Instant::now());
        let outcome = committer.commit(prepared.map(at_position).map(revising));
        let outcome =
            outcome.inspect_err(|error| self.count_partial_commit(error, barrier.row_count))?;
        if let Some(id) = outcome.snapshot_id() {
            self.control.update_progress(|progress| {
                progress.commit_count += 1;
                progress.commit_time += start.elapsed();
                progress.snapshot_id = Some(id);
            });
        }
        for task in &self.tasks {
            // A task that has ended has no idle buckets to close.
            let _ = task.send((table, outcome.clone()));
        }
        self.job.iter_mut().try_for_each(|job| job.note(&self.tables[table], committer))
    }

    /// A commit whose compaction failed has still published its rows.
    fn count_partial_commit(&self, error: &Error, row_count: u64) {
        let Some(id) = error.committed_snapshot_id() else { return };
        self.control.update_progress(|progress| {
            progress.commit_count += 1;
            progress.snapshot_id = Some(id);
            if self.committers.len() == 1 {
                progress.committed_row_count = row_count;
            }
        });
    }

    fn abort(&self, part: Prepared) {
        for (committer, commit) in self.committers.iter().zip(part.commits) {
            self.control.supervise(|| commit.map_or(Ok(()), |commit| committer.abort(commit)));
        }
    }
}
