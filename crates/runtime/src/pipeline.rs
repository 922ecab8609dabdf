use std::thread;
use std::time::Duration;

use alluvium::Table;
use alluvium_commit::Committer;
use alluvium_core::options::Access;
use alluvium_core::{Error, Result};
use alluvium_write::SinkWrite;
use crossbeam_channel::{bounded, unbounded};

use crate::committer_task::CommitterTask;
use crate::router_task::RouterTask;
use crate::writer_task::WriterTask;
use crate::{JobControl, Progress, Source, source_task};

/// The snapshot property that holds the source's position.
pub const SOURCE_POSITION: &str = "alluvium.source-position";

const SOURCE_QUEUE_LENGTH: usize = 2;
/// Tasks share the batches in their queues, so this bounds the memory of all of them.
const WRITER_QUEUE_LENGTH: usize = 8;

/// When to commit, besides at the end of input. Whichever comes first counts.
#[derive(Debug, Clone, Copy, Default)]
pub struct CommitPolicy {
    pub per_file: bool,
    pub row_count: Option<usize>,
    pub interval: Option<Duration>,
}

/// A job that writes one source to one or more tables.
#[derive(Debug)]
pub struct Pipeline {
    tables: Vec<Table>,
    parallelism: Option<usize>,
    policy: CommitPolicy,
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

    pub fn control(&self) -> JobControl {
        self.control.clone()
    }

    /// Runs to the end of input. The first failure of any task stops the job and is returned;
    /// checkpoints that were complete before it stay committed.
    pub fn run(self, source: impl Source) -> Result<Progress> {
        let (control, task_count) = (&self.control, self.task_count()?);
        self.tables.iter().try_for_each(|table| table.check_support(Access::Write))?;
        let committers = self.tables.iter().map(|table| Committer::new(table.store(), None));
        let committers = committers.collect::<Result<Vec<_>>>()?;

        let (prepared_sender, prepared) = bounded(task_count);
        let (mut writers, mut writer_inputs, mut outcome_senders) =
            (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..task_count {
            let sinks = (self.tables.iter().zip(&committers))
                .map(|(table, committer)| {
                    SinkWrite::new(table.store(), committer.user(), control.cancellation())
                })
                .collect::<Result<_>>()?;
            let (input_sender, input) = bounded(WRITER_QUEUE_LENGTH);
            // The committer must never wait for a writer, which may be waiting for it.
            let (outcome_sender, outcomes) = unbounded();
            writers.push(WriterTask { sinks, input, outcomes, output: prepared_sender.clone() });
            writer_inputs.push(input_sender);
            outcome_senders.push(outcome_sender);
        }
        drop(prepared_sender);
        let committer = CommitterTask::new(committers, outcome_senders, control);
        let router = RouterTask::new(&self.tables, writer_inputs, self.policy.interval, control)?;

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
            control.supervise(move || router.run(&source_messages));
            Ok(())
        })
        .map_err(|error: std::io::Error| Error::io(error))?;
        control.result().map(|()| control.progress())
    }

    fn task_count(&self) -> Result<usize> {
        let first =
            self.tables.first().ok_or_else(|| Error::invalid_argument("a job needs a table"))?;
        let bucket_count = |table: &Table| match table.schema().partition_keys.is_empty() {
            true => table.store().options().bucket.count.max(1) as usize,
            false => usize::MAX,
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
