//! Refreshes a script's tables round after round, each after the tables that it reads.

use std::sync::Arc;
use std::time::Duration;

use alluvium_connectors::JOB_LOG;
use alluvium_core::{Error, ErrorKind, Result};
use alluvium_io::Context;
use alluvium_runtime::TableCommit;
use indexmap::IndexMap;
use tokio_util::sync::CancellationToken;

use super::layers::inputs_of;
use super::refresh::Round;
use super::target::{self, Target};
use super::{JobOptions, QueuedInsert};
use crate::Written;
use crate::environment::Environment;
use crate::error::{interrupted, own};

const INTERRUPT_CHECK_INTERVAL: Duration = Duration::from_millis(20);

pub(super) struct Job {
    /// Each with the INSERTs into it.
    targets: Vec<(Target, Vec<Arc<QueuedInsert>>)>,
    options: JobOptions,
    context: Context,
    interval: Duration,
}

impl Job {
    /// Takes the queued INSERTs.
    pub(super) fn of_queued(environment: &mut Environment) -> Result<Self> {
        let options = environment.job.clone();
        let mut targets = Vec::new();
        for inserts in in_order(std::mem::take(&mut environment.queued))? {
            let target = Target::open(&inserts, &options)?;
            if let Some(monitor) = &options.monitor {
                monitor.note_table(target.table());
                monitor.note_start();
            }
            tracing::info!(target: JOB_LOG, table = target.table().name(), "started writing");
            targets.push((target, inserts));
        }
        Ok(Self {
            targets,
            options: JobOptions { rebuild: false, ..options },
            context: environment.context.clone(),
            interval: environment.settings.refresh_interval()?,
        })
    }

    /// `after_round` may read more at the same snapshots. An endless job ends well when it is stopped.
    pub(super) fn run(
        &mut self,
        stop: &CancellationToken,
        mut after_round: impl FnMut(&mut Round) -> Result<()>,
    ) -> Result<()> {
        let clock = self.context.clock().clone();
        let mut run = || loop {
            let start = clock.instant();
            let mut round = Round::default();
            for index in 0..self.targets.len() {
                let name = self.targets[index].0.table().name().to_owned();
                self.refresh(index, &mut round)
                    .map_err(|error| error.context(format!("table {name}")))?;
            }
            after_round(&mut round)?;
            if self.options.until_end {
                return Ok(());
            }
            while let Some(rest) =
                self.interval.checked_sub(clock.since(start)).filter(|_| !stop.is_cancelled())
            {
                clock.sleep(rest.min(INTERRUPT_CHECK_INTERVAL));
            }
            if stop.is_cancelled() {
                return Err(interrupted());
            }
        };
        match run() {
            Err(error) if error.kind() == ErrorKind::Cancelled && !self.options.until_end => Ok(()),
            ended => ended,
        }
    }

    pub(super) fn finish(self) -> Result<Vec<Written>> {
        self.targets.into_iter().map(|(target, _)| target.finish()).collect()
    }

    fn refresh(&mut self, index: usize, round: &mut Round) -> Result<()> {
        let start = self.context.clock().instant();
        let (target, inserts) = &mut self.targets[index];
        if target.is_outdated(round)? {
            let row_count = target.output.row_count;
            *target = Target::open(inserts, &self.options)?;
            target.output.row_count = row_count;
        }
        let before = (target.output.snapshot_id, target.output.row_count);
        target.refresh(round)?;
        let Some(snapshot) = target.output.snapshot_id.filter(|id| Some(*id) != before.0) else {
            return Ok(());
        };
        let rows = target.output.row_count - before.1;
        let duration = self.context.clock().since(start);
        let table = target.table().name();
        tracing::info!(target: JOB_LOG, table, rows, snapshot, millis = duration.as_millis() as u64, "committed");
        if let Some(monitor) = &self.options.monitor {
            let mut source_time_millis = None;
            for source in &target.layers.sources {
                source_time_millis = source_time_millis
                    .max(round.snapshot(&source.table)?.map(|own| own.time_millis));
            }
            monitor.note_commit(
                table,
                TableCommit {
                    row_count: rows,
                    snapshot_id: Some(snapshot),
                    source_time_millis,
                    duration,
                },
            );
        }
        Ok(())
    }
}

/// The INSERTs by their table, so that each table comes after those that it reads.
fn in_order(queued: Vec<Arc<QueuedInsert>>) -> Result<Vec<Vec<Arc<QueuedInsert>>>> {
    let mut waiting = IndexMap::<String, (Vec<_>, Vec<String>)>::new();
    for insert in queued {
        let (table, _, plan) = target::plan(std::slice::from_ref(&insert))?;
        let (inserts, sources) = waiting.entry(table.location().into()).or_default();
        inserts.push(insert);
        sources.extend(
            inputs_of(&plan).map_err(own)?.iter().map(|own| own.table.location().to_owned()),
        );
    }
    let mut ordered = Vec::new();
    while !waiting.is_empty() {
        let ready = waiting
            .values()
            .position(|(_, sources)| !sources.iter().any(|own| waiting.contains_key(own)));
        let Some((_, (inserts, _))) = ready.and_then(|index| waiting.shift_remove_index(index))
        else {
            let names =
                Vec::from_iter(waiting.values().map(|(inserts, _)| inserts[0].target.to_string()));
            return Err(Error::invalid_argument(format!(
                "a streaming INSERT cannot read its own table, even through others; see those into {}",
                names.join(", ")
            )));
        };
        ordered.push(inserts);
    }
    Ok(ordered)
}
