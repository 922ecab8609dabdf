use alluvium::{PreparedCommit, TableCommitter};
use alluvium_core::{CommitOutcome, Error, Result};
use crossbeam_channel::{Receiver, Sender};

use crate::JobControl;
use crate::aligner::BarrierAligner;
use crate::message::Prepared;

/// Commits each checkpoint that every task has passed, and deletes the files of the rest.
pub(crate) struct CommitterTask<'a> {
    /// By table.
    committers: Vec<TableCommitter>,
    tasks: Vec<Sender<(usize, CommitOutcome)>>,
    control: &'a JobControl,
}

impl<'a> CommitterTask<'a> {
    pub(crate) fn new(
        committers: Vec<TableCommitter>,
        tasks: Vec<Sender<(usize, CommitOutcome)>>,
        control: &'a JobControl,
    ) -> Self {
        Self { committers, tasks, control }
    }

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
        for (table, committer) in self.committers.iter().enumerate() {
            let prepared = parts.iter_mut().filter_map(|part| part.commits[table].take());
            let at_position = |part: PreparedCommit| {
                barrier.position.iter().fold(part, PreparedCommit::at_position)
            };
            let mut revision = barrier.revision.as_deref().cloned();
            let revising = |part| revision.take().into_iter().fold(part, PreparedCommit::revising);
            let outcome = committer.commit(prepared.map(at_position).map(revising));
            let outcome =
                outcome.inspect_err(|error| self.count_partial_commit(error, barrier.row_count))?;
            self.control.update_progress(|progress| {
                progress.commit_count += u64::from(outcome.snapshot_id().is_some());
                progress.snapshot_id = outcome.snapshot_id().or(progress.snapshot_id);
            });
            for task in &self.tasks {
                // A task that has ended has no idle buckets to close.
                let _ = task.send((table, outcome.clone()));
            }
        }
        self.control.update_progress(|progress| progress.committed_row_count = barrier.row_count);
        Ok(())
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
