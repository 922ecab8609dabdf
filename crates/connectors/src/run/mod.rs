//! Runs a job file, so that a table which cannot go on stops alone.
//!
//! The job's *first pipeline* reads the source and writes the running tables. A table that fails is
//! *held*: the record keeps its position, and that pipeline passes over its events from then on. A second
//! pipeline tries it again from there, up to the first one's position. Once it is near, the first pauses,
//! the second closes the gap, and the table runs again:
//!
//! ```text
//! first pipeline    a b c ──── a b ──────────────────────┤     ├── a b c ──▶
//! second pipeline             c stops    ├── c ──────┤   ├─ c ─┤
//! ```
//!
//! Each table commits its own position with its rows, so none gets an event twice, whichever pipeline
//! brings it. A new table and a resync take the same way, from the start of the source.

mod catch_up;
pub(crate) mod check;
mod edits;
pub(crate) mod inspect;
mod job;
pub(crate) mod query_position;
mod record;
mod repairs;
pub(crate) mod requests;
mod resync;
mod state;

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use alluvium::Catalog;
use alluvium_core::{Error, Result};
use alluvium_runtime::{JobListener, JournalSpec};
use crossbeam_channel::{RecvTimeoutError, bounded};
use parking_lot::Mutex;

use crate::cdc::mirror::{self, MirrorJob};
use crate::cdc::rules::Selection;
use crate::job::messages::RuledRun;
use crate::job_file::as_keys;
use crate::{IngestJob, JobDescription, JobFile, Monitor, TableState};
use job::FiledJob;
use record::RecordLog;
pub(crate) use record::overtaken;
use repairs::Repairs;
use requests::with_heartbeat;
use state::RunState;
pub use state::RunStopper;
pub(crate) use state::{is_lasting, public_reason};

/// How often a running job looks for requests, and for tables that are due.
const TENDING_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Debug)]
enum AnyJob {
    Events(Box<FiledJob>),
    Database(Box<MirrorJob>),
}

/// A job file, or the mirror of a database, that is ready to run.
#[derive(Debug)]
pub struct Run {
    job: AnyJob,
    monitor: Monitor,
    stopper: RunStopper,
}

/// How a run has ended.
#[derive(Debug, Clone, Default)]
pub struct RunOutcome {
    /// The tables that lack some of what the job has read, each with its state and any reason.
    pub behind: Vec<(String, TableState, Option<String>)>,
}

impl Run {
    /// Checks the file's settings against each other, and changes nothing in the warehouse.
    pub fn new(file: JobFile, catalog: Catalog) -> Result<Self> {
        let monitor = Monitor::new(catalog.context());
        let job = match MirrorJob::of_file(&file, &catalog).map_err(as_keys)? {
            Some(mirror) => AnyJob::Database(mirror.into()),
            None => AnyJob::Events(FiledJob::new(file, catalog).map_err(as_keys)?.into()),
        };
        Ok(Self { job, monitor, stopper: RunStopper::default() })
    }

    /// For a description that [reads a database](JobDescription::reads_database).
    pub fn of_database(description: JobDescription, catalog: Catalog) -> Result<Self> {
        let monitor = Monitor::new(catalog.context());
        let job = AnyJob::Database(MirrorJob::of_flags(description, catalog)?.into());
        Ok(Self { job, monitor, stopper: RunStopper::default() })
    }

    /// The job's name.
    pub fn name(&self) -> &str {
        match &self.job {
            AnyJob::Events(job) => &job.file.name,
            AnyJob::Database(job) => &job.job.name,
        }
    }

    /// It has the run's figures, and can serve them.
    pub fn monitor(&self) -> Monitor {
        self.monitor.clone()
    }

    /// A handle for other threads.
    pub fn stopper(&self) -> RunStopper {
        self.stopper.clone()
    }

    /// Blocks until the input ends, the run is stopped, or something fails that is not one table's alone.
    pub fn run(self) -> Result<RunOutcome> {
        match self.job {
            AnyJob::Events(job) => job.run(self.monitor, self.stopper),
            AnyJob::Database(job) => mirror::run(*job, self.monitor, self.stopper),
        }
    }
}

impl FiledJob {
    fn run(self, monitor: Monitor, stopper: RunStopper) -> Result<RunOutcome> {
        let job = self;
        let front = job.front()?;
        let record = RecordLog::take_over(&job.file.name, job.storage.clone(), |stored| {
            job.edited(stored, &front)
        })?;
        if let Some(position) = &front.journal.position {
            monitor.reached(position);
        }
        for table in job.policies(&front).keys() {
            monitor.set_state(table, TableState::Running, None);
        }
        let state = Arc::new(RunState::new(job, record, monitor, stopper));
        let storage = &state.job.storage;
        storage.delete_directory(resync::DRAFTS)?;
        let is_owner = || state.check_owner().is_ok();
        with_heartbeat(storage, &state.monitor, is_owner, || supervise(&state)).map_err(as_keys)?;
        let record = state.record();
        let behind = record.held().filter(|(_, held, _)| held.state != TableState::Removed);
        let mut behind = Vec::from_iter(
            behind.map(|(name, own, _)| (name.clone(), own.state, own.reason.clone())),
        );
        behind.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(RunOutcome { behind })
    }
}

fn supervise(state: &Arc<RunState>) -> Result<()> {
    let mut repairs = Repairs::new(state.clone());
    let outcome = run_to_end(state, &mut repairs);
    if outcome.is_err() {
        state.stopper.stop();
    }
    outcome.and(repairs.wait())?;
    if state.stopper.is_stopping() {
        return Ok(());
    }
    let front = state.job.front()?;
    for warning in state.job.rules().routing.unused(&Vec::from_iter(front.sources.keys())) {
        tracing::warn!("{warning}");
    }
    match repairs.finish() {
        Err(_) if state.stopper.is_stopping() => Ok(()),
        finished => finished,
    }
}

/// Starts the first pipeline again after each pause, and after each failure of one table in its tasks.
fn run_to_end(state: &Arc<RunState>, repairs: &mut Repairs) -> Result<()> {
    let is_endless = state.job.ingest()?.is_endless();
    repairs.at_start()?;
    let mut is_first = true;
    while !state.stopper.is_stopping() {
        repairs.between_runs()?;
        // The pipeline's source may outlive it, and must then hold no table.
        let is_running = Arc::new(Mutex::new(true));
        let pipeline = first_pipeline(state, is_running.clone())?;
        if std::mem::take(&mut is_first) {
            pipeline.probe_source(&state.monitor)?;
        }
        let outcome = run_tended(state, pipeline, is_endless.then_some(repairs));
        *is_running.lock() = false;
        match outcome {
            Ok(()) if !is_endless => break,
            Ok(()) => {}
            Err(error) => {
                let Some(table) = error.table().filter(|_| is_lasting(&error)).map(str::to_owned)
                else {
                    return Err(error);
                };
                state.stop_at(&table, error, state.job.front()?.journal.bookmark(&table))?;
            }
        }
    }
    Ok(())
}

fn first_pipeline(state: &Arc<RunState>, is_running: Arc<Mutex<bool>>) -> Result<IngestJob> {
    let left_out = state.record().names();
    let shared = state.clone();
    state.job.ingest()?.plan_ruled(RuledRun {
        plan: state.job.plan(Selection::AllBut(left_out.clone())),
        journal: JournalSpec { left_out, ..state.job.journal_spec() },
        span: None,
        on_stop: Box::new(move |table, error, bookmark| {
            let is_running = is_running.lock();
            if *is_running { shared.stop_at(table, error, bookmark) } else { Err(error) }
        }),
    })
}

/// A job that ends makes its repairs afterwards, so it has none to tend meanwhile.
fn run_tended(
    state: &RunState,
    pipeline: IngestJob,
    mut repairs: Option<&mut Repairs>,
) -> Result<()> {
    let control = pipeline.control();
    let _watch = state.monitor.watch(control.clone(), pipeline.input_progress());
    let (sender, ended) = bounded(1);
    thread::scope(|scope| {
        scope.spawn(move || sender.send(state.stopper.run(pipeline)));
        loop {
            match ended.recv_timeout(TENDING_INTERVAL) {
                Ok(outcome) => return outcome.map(drop),
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(Error::internal("the pipeline has failed"));
                }
                Err(RecvTimeoutError::Timeout) if control.is_stopping() => continue,
                Err(RecvTimeoutError::Timeout) => {}
            }
            let tend = |()| repairs.as_mut().map_or(Ok(false), |repairs| repairs.tend());
            match state.check_owner().and_then(tend) {
                Ok(false) => {}
                Ok(true) => control.stop(),
                Err(error) if error.is_transient() => {
                    tracing::warn!("the job's requests cannot be read: {error}")
                }
                Err(error) => {
                    control.cancel();
                    return Err(error);
                }
            }
        }
    })
}
