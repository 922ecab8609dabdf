use std::thread;
use std::time::Instant;

use alluvium::PreparedCommit;
use alluvium_core::{CommitOutcome, Error, Result};
use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;

use crate::channels::{Barrier, BarrierAligner, BarrierKind, Prepared, TableCheckpoint};
use crate::job::JobState;
use crate::open_table::OpeningId;
use crate::{JobControl, TableCommit};

/// A commit mostly waits for its store, so this many tables commit at once whatever the cores.
const MAX_THREAD_COUNT: usize = 128;

/// Commits each checkpoint that every task has passed, and deletes the files of the rest.
pub(super) struct CommitterTask<'a> {
    pub tasks: Vec<Sender<(OpeningId, CommitOutcome)>>,
    pub job: Option<&'a Mutex<JobState>>,
    pub committed_positions: Option<&'a Sender<String>>,
    pub control: &'a JobControl,
}

impl CommitterTask<'_> {
    pub(super) fn run(self, input: &Receiver<Prepared>) {
        let mut aligner = BarrierAligner::new(self.tasks.len());
        let mut has_failed = false;
        for prepared in input {
            let Some(mut parts) = aligner.arrive(prepared.barrier.number, prepared) else {
                continue;
            };
            // A later checkpoint builds on the failed one, so none of them may follow it.
            if !has_failed && !self.control.supervise(|| self.commit(&mut parts)) {
                has_failed = true;
                self.control.cancel();
            }
            for part in parts {
                self.abort(part);
            }
        }
        for part in aligner.into_unaligned() {
            self.abort(part);
        }
    }

    /// Takes the tables' commits out of `parts`, unless it fails before the first.
    fn commit(&self, parts: &mut [Prepared]) -> Result<()> {
        self.control.cancellation().check()?;
        let barrier = &*parts[0].barrier.clone();
        if let Some(job) = self.job {
            job.lock().begin(barrier)?;
        }
        let by_table = barrier.tables.iter().enumerate().map(|(index, own)| {
            (own, Vec::from_iter(parts.iter_mut().filter_map(|part| part.commits[index].take())))
        });
        self.commit_side_by_side(barrier, by_table.collect())?;
        let mut is_stored = !barrier.tables.is_empty();
        if let Some(job) = self.job {
            is_stored |= job.lock().end(barrier)?;
        }
        if let Some(position) =
            barrier.position.as_ref().filter(|_| barrier.is_complete && is_stored)
        {
            self.control.tell(|listener| listener.reached(position));
            if let Some(listener) = self.committed_positions {
                // Nothing depends on a listener.
                _ = listener.send(position.clone());
            }
        }
        if let BarrierKind::Reconfiguration(source) = &barrier.kind {
            _ = source.send(());
        }
        Ok(())
    }

    /// A table that fails keeps no other from committing, as each has its own position.
    fn commit_side_by_side(
        &self,
        barrier: &Barrier,
        tables: Vec<(&TableCheckpoint, Vec<PreparedCommit>)>,
    ) -> Result<()> {
        let busy_count = tables.iter().filter(|(own, _)| own.row_count > 0).count();
        let queue = Mutex::new(tables.into_iter());
        let next = || queue.lock().next();
        let failure = Mutex::new(None);
        let work = || {
            while let Some((own, commits)) = next() {
                if let Err(error) = self.commit_table(barrier, own, commits) {
                    failure.lock().get_or_insert(error);
                }
            }
        };
        thread::scope(|scope| {
            for index in 1..busy_count.min(MAX_THREAD_COUNT) {
                // Without this thread, the others do its share.
                _ = thread::Builder::new()
                    .name(format!("committer-{index}"))
                    .spawn_scoped(scope, work);
            }
            work();
        });
        failure.into_inner().map_or(Ok(()), Err)
    }

    fn commit_table(
        &self,
        barrier: &Barrier,
        own: &TableCheckpoint,
        mut commits: Vec<PreparedCommit>,
    ) -> Result<()> {
        let open = &own.table;
        let mut head = open.sink.prepared(own.checkpoint, Vec::new(), Default::default());
        if let Some(position) = &own.position {
            head = head.at_position(position);
        }
        if let Some(row_level_change) = &barrier.row_level_change {
            head = head.with_row_level_change(row_level_change.clone());
        }
        commits.push(head);
        let start = Instant::now();
        let outcome = open
            .sink
            .committer()
            .commit_checkpoint(commits, matches!(barrier.kind, BarrierKind::End));
        // A commit whose compaction failed has still published its rows.
        let snapshot_id =
            outcome.as_ref().map_or_else(Error::committed_snapshot_id, CommitOutcome::snapshot_id);
        self.control.update_progress(|progress| {
            if snapshot_id.is_some() {
                progress.commit_count += 1;
                progress.commit_time += start.elapsed();
                progress.snapshot_id = snapshot_id;
            }
            if outcome.is_ok() || snapshot_id.is_some() {
                progress.committed_row_count += own.row_count;
            }
        });
        if snapshot_id.is_some() || outcome.is_ok() && own.row_count > 0 {
            let commit = TableCommit {
                row_count: own.row_count,
                snapshot_id,
                source_time_millis: own.source_time_millis,
                duration: start.elapsed(),
            };
            self.control.tell(|listener| listener.committed(open.table(), commit));
        }
        let outcome = outcome.map_err(|error| open.naming(error))?;
        for task in &self.tasks {
            // A task that has ended has no idle buckets to close.
            _ = task.send((open.id, outcome.clone()));
        }
        self.job.map_or(Ok(()), |job| job.lock().note(open.table(), open.sink.committer()))
    }

    fn abort(&self, part: Prepared) {
        for (own, commit) in part.barrier.tables.iter().zip(part.commits) {
            if let Some(commit) = commit {
                self.control.supervise(|| own.table.sink.committer().abort(commit));
            }
        }
    }
}
