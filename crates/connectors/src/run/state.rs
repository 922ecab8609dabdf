//! What the threads of a run share: the record, the monitor, and the means to stop them all.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use alluvium_core::{Cancellation, Error, ErrorKind, Result};
use alluvium_runtime::{Bookmark, JobControl, Progress};
use parking_lot::Mutex;

use super::job::FiledJob;
use super::record::{Held, Record, RecordLog};
use crate::job_file::as_keys;
use crate::{IngestJob, JOB_LOG, Monitor, TableState};

#[derive(Debug)]
pub(super) struct RunState {
    pub job: FiledJob,
    pub monitor: Monitor,
    pub stopper: RunStopper,
    record: Mutex<RecordLog>,
}

/// Ends a run from another thread. What it has read is committed.
#[derive(Debug, Clone, Default)]
pub struct RunStopper {
    pub(crate) cancellation: Cancellation,
    is_asked: Arc<AtomicBool>,
    /// The pipelines that are running, each with a number of its own.
    pipelines: Arc<Mutex<BTreeMap<u64, JobControl>>>,
}

impl RunStopper {
    /// Returns at once.
    pub fn stop(&self) {
        self.is_asked.store(true, Relaxed);
        self.stop_work();
    }

    /// Ends what is left of a run that has ended by itself.
    pub(crate) fn stop_work(&self) {
        self.cancellation.cancel();
        for control in self.pipelines.lock().values() {
            control.stop();
        }
    }

    /// Whether [`Self::stop`] was called.
    pub fn is_stopping(&self) -> bool {
        self.is_asked.load(Relaxed)
    }

    pub(super) fn run(&self, pipeline: IngestJob) -> Result<Progress> {
        self.watch(pipeline.control(), || pipeline.run())
    }

    /// Runs a pipeline that this can stop.
    pub(crate) fn watch(
        &self,
        control: JobControl,
        run: impl FnOnce() -> Result<Progress>,
    ) -> Result<Progress> {
        let mut pipelines = self.pipelines.lock();
        let number = pipelines.last_key_value().map_or(0, |(last, _)| last + 1);
        pipelines.insert(number, control.clone());
        drop(pipelines);
        if self.cancellation.check().is_err() {
            control.stop();
        }
        let outcome = run();
        self.pipelines.lock().remove(&number);
        outcome
    }
}

/// Whether a failure lasts until somebody mends its cause.
pub(crate) fn is_lasting(error: &Error) -> bool {
    !error.is_transient() && error.kind() != ErrorKind::Cancelled
}

impl RunState {
    pub(super) fn new(
        job: FiledJob,
        record: RecordLog,
        monitor: Monitor,
        stopper: RunStopper,
    ) -> Self {
        for (table, held, _) in record.record().held() {
            show(&monitor, table, Some(held));
            match &held.reason {
                Some(reason) => tracing::warn!(table, "trying it again, after: {reason}"),
                None => log_state(table, Some(held)),
            }
        }
        Self { job, monitor, stopper, record: record.into() }
    }

    pub(super) fn record(&self) -> Record {
        self.record.lock().record().clone()
    }

    pub(super) fn check_owner(&self) -> Result<()> {
        self.record.lock().check_owner()
    }

    /// Stores a change of the record, and reports each table whose state it has changed.
    pub(super) fn update(&self, change: impl FnOnce(&mut Record)) -> Result<()> {
        let mut log = self.record.lock();
        let before = log.record().clone();
        let mut after = before.clone();
        change(&mut after);
        log.store(after)?;
        for table in before.names().union(&log.record().names()) {
            let [old, new] =
                [&before, log.record()].map(|own| own.find(table).map(|(held, _)| held));
            if old.map(|own| (own.state, &own.reason)) != new.map(|own| (own.state, &own.reason)) {
                show(&self.monitor, table, new);
                log_state(table, new);
            }
        }
        Ok(())
    }

    /// Holds a table that has its rows up to the bookmark by the present rules.
    pub(super) fn stop_at(&self, table: &str, error: Error, bookmark: Bookmark) -> Result<()> {
        let error = self.with_remedy(table, error);
        self.update(|record| {
            record.hold(table, TableState::Stopped, bookmark, &self.job.rules().routing.text);
            record.set_state(table, TableState::Stopped, Some(&error));
        })
    }

    /// Gives the reason why a table that is held stays where it is.
    pub(super) fn stop(&self, table: &str, error: Error) -> Result<()> {
        let error = self.with_remedy(table, error);
        self.update(|record| record.set_state(table, TableState::Stopped, Some(&error)))
    }

    fn with_remedy(&self, table: &str, error: Error) -> Error {
        let exists = self.job.catalog.location(table).and_then(|own| own.exists());
        // Mending the job file is then enough.
        if error.kind() == ErrorKind::InvalidArgument && matches!(exists, Ok(false)) {
            return as_keys(error);
        }
        let job = &self.job.file.name;
        let start = match error.kind() {
            ErrorKind::InvalidInput => {
                ". If a column's type is at fault, change it with `alluvium alter`. For a key, give the \
                 type under `column`, and rebuild"
            }
            // The store or the program is at fault, and a rebuild would meet that too.
            ErrorKind::Io | ErrorKind::Internal => return as_keys(error),
            _ => ". Or rebuild",
        };
        let remedy = format!("{start} the table with ⟨resync of {table}: {job}⟩");
        as_keys(error).followed_by(&remedy)
    }
}

fn show(monitor: &Monitor, table: &str, held: Option<&Held>) {
    let state = held.map_or(TableState::Running, |held| held.state);
    let reason =
        held.and_then(|held| Some(public_reason(held.reason.as_deref()?, held.is_about_row)));
    monitor.set_state(table, state, reason);
}

/// A reason without its remedy, and without any value of a row.
pub(crate) fn public_reason(reason: &str, is_about_row: bool) -> String {
    let cause = reason.split_once("; ").map_or(reason, |(cause, _)| cause);
    if is_about_row { "an event does not fit the table" } else { cause }.to_owned()
}

fn log_state(table: &str, held: Option<&Held>) {
    let state = held.map_or(TableState::Running, |held| held.state);
    match (state, held.and_then(|held| held.reason.as_deref())) {
        (TableState::Stopped, Some(reason)) => tracing::error!(table, "it has stopped: {reason}"),
        (TableState::Running, _) => tracing::info!(target: JOB_LOG, table, "it has caught up"),
        (TableState::Removed, _) => {
            tracing::info!(target: JOB_LOG, table, "the job file sends it nothing")
        }
        _ => tracing::info!(target: JOB_LOG, table, "it is {}", state.name().replace('-', " ")),
    }
}
