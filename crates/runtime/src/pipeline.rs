use std::thread;

use alluvium::{OverwriteScope, Table};
use alluvium_core::{Error, Result};
use crossbeam_channel::{Receiver, Sender, bounded};

use crate::job_state::JobState;
use crate::message::SourceMessage;
use crate::shape::{JobShape, assigner_count, writer_count};
use crate::topology::Topology;
use crate::{
    CommitPolicy, Job, JobControl, JournalSpec, Progress, Source, SourceEvent, source_task,
};

type SourceMessages = Receiver<Result<SourceMessage>>;

const SOURCE_QUEUE_LENGTH: usize = 2;

/// A job that writes one source to one or more tables.
#[derive(Debug)]
pub struct Pipeline {
    tables: Vec<Table>,
    parallelism: Option<usize>,
    policy: CommitPolicy,
    overwrite: Option<OverwriteScope>,
    is_revising: bool,
    job: Option<Job>,
    journal: Option<JournalSpec>,
    committed_positions: Option<Sender<String>>,
    control: JobControl,
}

impl Pipeline {
    /// A job that commits once, at the end of input.
    pub fn new(tables: impl IntoIterator<Item = Table>) -> Self {
        let tables = tables.into_iter().collect();
        Self {
            tables,
            parallelism: None,
            policy: CommitPolicy::default(),
            overwrite: None,
            is_revising: false,
            job: None,
            journal: None,
            committed_positions: None,
            control: JobControl::new(),
        }
    }

    /// The number of writer tasks. The default is `sink.parallelism`, or else as many as the
    /// cores, the memory budget and the buckets can keep busy.
    #[must_use]
    pub fn parallelism(mut self, task_count: Option<usize>) -> Self {
        self.parallelism = task_count;
        self
    }

    /// Commits before the end of input too. An overwrite or a revision refuses that.
    #[must_use]
    pub fn commit_policy(mut self, policy: CommitPolicy) -> Self {
        self.policy = policy;
        self
    }

    /// Replaces the rows in `scope`, in one commit at the end of input.
    #[must_use]
    pub fn overwrite(mut self, scope: OverwriteScope) -> Self {
        self.overwrite = Some(scope);
        self.control.require_all_input();
        self
    }

    /// Writes new versions of rows that were read from the one table, in one commit, unless another
    /// job changes them first. They have all the table's columns and types, and get no defaults.
    #[must_use]
    pub fn revising(mut self) -> Self {
        self.is_revising = true;
        self.control.require_all_input();
        self
    }

    /// Goes on from where this job last committed.
    #[must_use]
    pub fn job(mut self, job: Option<Job>) -> Self {
        self.job = job;
        self
    }

    /// Lets a named job write several tables.
    #[must_use]
    pub fn journal(mut self, journal: Option<JournalSpec>) -> Self {
        self.journal = journal;
        self
    }

    /// Sends each position of the source once it is committed. The channel must never be full.
    #[must_use]
    pub fn reporting_positions(mut self, listener: Sender<String>) -> Self {
        self.committed_positions = Some(listener);
        self
    }

    /// A handle for other threads, to be taken before [`Self::run`].
    pub fn control(&self) -> JobControl {
        self.control.clone()
    }

    /// Runs to the end of input. The first failure of any task stops the job and is returned;
    /// checkpoints that were complete before it stay committed.
    pub fn run(mut self, source: impl Source) -> Result<Progress> {
        let CommitPolicy { per_file, row_count, interval } = self.policy;
        if (self.overwrite.is_some() || self.is_revising)
            && (per_file || row_count.is_some() || interval.is_some())
        {
            return Err(Error::invalid_argument(
                "an overwrite is one commit at the end of input, and takes no commit policy",
            ));
        }
        let job = self.job.as_ref().map(|job| JobState::open(job, self.journal.as_ref()));
        let mut job = job.transpose()?;
        let mut topology = self.topology(job.as_mut())?;
        let Some(messages) = self.start(source, topology.committer.job.as_deref_mut())? else {
            return Ok(self.control.progress());
        };
        let mut awaiting_source = self.run_stage(topology, &messages)?;
        while let Some(source) = awaiting_source {
            source.send(()).map_err(Error::internal)?;
            let SourceMessage::Stage(stage) = messages.recv().map_err(Error::internal)?? else {
                return Err(Error::internal("the source has no next stage"));
            };
            for table in &stage.truncated {
                self.truncate(table, job.as_mut())?;
            }
            self.tables = stage.tables;
            awaiting_source = self.run_stage(self.topology(job.as_mut())?, &messages)?;
        }
        Ok(self.control.progress())
    }

    fn truncate(&self, table: &Table, job: Option<&mut JobState>) -> Result<()> {
        match job {
            Some(job) => job.truncate(table, self.control.cancellation())?,
            None => drop(table.truncate()?),
        }
        let snapshot_id = table.store().snapshots().latest()?.map(|latest| latest.id);
        self.control.update_progress(|progress| {
            progress.commit_count += 1;
            progress.snapshot_id = snapshot_id;
        });
        Ok(())
    }

    fn topology<'a>(&'a self, job: Option<&'a mut JobState>) -> Result<Topology<'a>> {
        self.control.set_tables(&self.tables);
        let writer_count = writer_count(&self.tables, self.parallelism)?;
        let shape = JobShape {
            writer_count,
            assigner_count: assigner_count(&self.tables, writer_count),
            interval: self.policy.interval,
            overwrite: self.overwrite.as_ref(),
            is_revising: self.is_revising,
            stores_positions: self.journal.is_none(),
            committed_positions: self.committed_positions.as_ref(),
        };
        Topology::new(&self.tables, &shape, job, &self.control)
    }

    /// Starts the source task, unless the job has nothing left to do.
    fn start(
        &self,
        mut source: impl Source,
        job: Option<&mut JobState>,
    ) -> Result<Option<SourceMessages>> {
        if let Some(job) = job {
            source.resume(job.resume())?;
            if self.overwrite.is_some() && job.last_identifier().is_some() {
                return check_exhausted(source).map(|()| None);
            }
        }
        // Not joined: a source that is stuck in a read must not hold up a failed job.
        let (sender, messages) = bounded(SOURCE_QUEUE_LENGTH);
        let (policy, control) = (self.policy, self.control.clone());
        named("source")
            .spawn(move || source_task::run(source, policy, &sender, &control))
            .map_err(Error::io)?;
        Ok(Some(messages))
    }

    /// Returns the way to the source, if that waits to begin another stage.
    fn run_stage(
        &self,
        topology: Topology,
        messages: &SourceMessages,
    ) -> Result<Option<Sender<()>>> {
        let Topology { mut router, assigners, writers, committer, prepared } = topology;
        let control = &self.control;
        let awaiting_source = thread::scope(|scope| {
            named("committer").spawn_scoped(scope, move || committer.run(&prepared))?;
            for (index, mut writer) in writers.into_iter().enumerate() {
                named(&format!("writer-{index}"))
                    .spawn_scoped(scope, move || control.supervise(|| writer.run()))?;
            }
            for (index, mut assigner) in assigners.into_iter().enumerate() {
                named(&format!("assigner-{index}"))
                    .spawn_scoped(scope, move || control.supervise(|| assigner.run()))?;
            }
            control.supervise(|| router.run(messages));
            let awaiting_source = router.awaiting_source.take();
            // Only now may the other tasks see their channels close: the failure is recorded.
            drop(router);
            Ok(awaiting_source)
        });
        let awaiting_source = awaiting_source.map_err(|error: std::io::Error| Error::io(error))?;
        control.result().map(|()| awaiting_source)
    }
}

fn check_exhausted(mut source: impl Source) -> Result<()> {
    loop {
        match source.next_event(1)? {
            SourceEvent::EndOfFile | SourceEvent::Idle => {}
            SourceEvent::End => return Ok(()),
            _ => {
                return Err(Error::invalid_argument(
                    "this job has made its one commit, and overwriting with only the new input would drop those rows; use another job name",
                ));
            }
        }
    }
}

fn named(name: &str) -> thread::Builder {
    thread::Builder::new().name(name.to_owned())
}
