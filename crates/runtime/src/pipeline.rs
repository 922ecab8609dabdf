use std::thread;
use std::time::Duration;

use alluvium::{OverwriteScope, Table, TableKind};
use alluvium_core::{Error, Result};
use crossbeam_channel::bounded;

use crate::topology::{JobShape, Topology};
use crate::{JobControl, Progress, Source, SourceEvent, source_task};

const SOURCE_QUEUE_LENGTH: usize = 2;

/// When to commit, besides at the end of input. Whichever comes first counts.
#[derive(Debug, Clone, Copy, Default)]
pub struct CommitPolicy {
    pub per_file: bool,
    pub row_count: Option<usize>,
    pub interval: Option<Duration>,
}

/// What makes a run one of a job that resumes, exactly once.
#[derive(Debug, Clone)]
pub struct Job {
    pub name: String,
    /// The user's finding, should a crash and expiry hide the outcome of the job's last commit.
    pub assume_committed: Option<bool>,
}

/// A job that writes one source to one or more tables.
#[derive(Debug)]
pub struct Pipeline {
    tables: Vec<Table>,
    parallelism: Option<usize>,
    policy: CommitPolicy,
    overwrite: Option<OverwriteScope>,
    is_revising: bool,
    job: Option<Job>,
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

    pub fn control(&self) -> JobControl {
        self.control.clone()
    }

    /// Runs to the end of input. The first failure of any task stops the job and is returned;
    /// checkpoints that were complete before it stay committed.
    pub fn run(self, mut source: impl Source) -> Result<Progress> {
        let CommitPolicy { per_file, row_count, interval } = self.policy;
        if (self.overwrite.is_some() || self.is_revising)
            && (per_file || row_count.is_some() || interval.is_some())
        {
            return Err(Error::invalid_argument(
                "an overwrite is one commit at the end of input, and takes no commit policy",
            ));
        }
        let (control, writer_count) = (&self.control, self.writer_count()?);
        let assigner_count = self.assigner_count(writer_count);
        let shape = JobShape {
            writer_count,
            assigner_count,
            interval,
            overwrite: self.overwrite.as_ref(),
            is_revising: self.is_revising,
            job: self.job.as_ref(),
        };
        let Topology { mut router, assigners, writers, committer, prepared, last_commit } =
            Topology::new(&self.tables, &shape, control)?;

        if self.job.is_some() {
            source.resume(last_commit.as_ref().and_then(|last| last.position.as_deref()))?;
        }
        if let Some(last) = last_commit {
            router.resume_after(last.identifier);
            if self.overwrite.is_some() {
                let mut event = source.next_event(1)?;
                while matches!(event, SourceEvent::EndOfFile | SourceEvent::Idle) {
                    event = source.next_event(1)?;
                }
                return match event {
                    SourceEvent::End => Ok(control.progress()),
                    _ => Err(Error::invalid_argument(
                        "this job has made its one commit, and overwriting with only the new input would drop those rows; use another job name",
                    )),
                };
            }
        }

        // Not joined: a source that is stuck in a read must not hold up a failed job.
        let (source_sender, source_messages) = bounded(SOURCE_QUEUE_LENGTH);
        let (policy, source_control) = (self.policy, control.clone());
        named("source")
            .spawn(move || source_task::run(source, policy, &source_sender, &source_control))
            .map_err(Error::io)?;

        thread::scope(|scope| {
            named("committer").spawn_scoped(scope, move || committer.run(&prepared))?;
            for (index, mut writer) in writers.into_iter().enumerate() {
                named(&format!("writer-{index}"))
                    .spawn_scoped(scope, move || control.supervise(|| writer.run()))?;
            }
            for (index, mut assigner) in assigners.into_iter().enumerate() {
                named(&format!("assigner-{index}"))
                    .spawn_scoped(scope, move || control.supervise(|| assigner.run()))?;
            }
            control.supervise(|| router.run(&source_messages));
            // Only now may the other tasks see their channels close: the failure is recorded.
            drop((router, source_messages));
            Ok(())
        })
        .map_err(|error: std::io::Error| Error::io(error))?;
        control.result().map(|()| control.progress())
    }

    /// Each has a channel to every writer, so the default stops at the cores.
    fn assigner_count(&self, writer_count: usize) -> usize {
        let indexed = self.tables.iter().filter(|table| table.kind().needs_assigner());
        indexed
            .map(|table| {
                table
                    .store()
                    .options()
                    .bucket
                    .assigner_count
                    .unwrap_or(writer_count.min(table.store().context().memory_plan().task_count))
            })
            .max()
            .unwrap_or(0)
    }

    fn writer_count(&self) -> Result<usize> {
        let first =
            self.tables.first().ok_or_else(|| Error::invalid_argument("a job needs a table"))?;
        let bucket_count = |table: &Table| match table.kind() {
            TableKind::FixedBucket | TableKind::Queue
                if table.schema().partition_keys.is_empty() =>
            {
                table.store().options().bucket.count as usize
            }
            _ => usize::MAX,
        };
        let bucket_count = self.tables.iter().map(bucket_count).fold(0, usize::saturating_add);
        let affordable = first.store().context().memory_plan().task_count;
        match self.parallelism.or(first.store().options().sink_parallelism) {
            Some(0) => Err(Error::invalid_argument("a job needs at least one writer task")),
            asked => Ok(asked.unwrap_or(affordable.min(bucket_count))),
        }
    }
}

fn named(name: &str) -> thread::Builder {
    thread::Builder::new().name(name.to_owned())
}
