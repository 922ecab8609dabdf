//! Keeps the follower running, watches the catalog, and gives the tables that need a copy to copiers.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use alluvium_core::{Error, ErrorKind, Result, catch_panic};
use alluvium_runtime::Pipeline;
use crossbeam_channel::bounded;

use super::copier::Copier;
use super::follower::Follower;
use super::job::{MirrorJob, StartMode};
use super::positions::JobPosition;
use super::schedule::Schedule;
use super::setup;
use super::survey::Wanted;
use super::tables::{Commits, Shared, Stage, TableRecord};
use crate::cdc::database::{Point, is_connection_lost};
use crate::run::is_lasting;
use crate::run::requests::{Request, with_heartbeat};
use crate::{InputProgress, Monitor, RunOutcome, RunStopper, TableState};

const TICK: Duration = Duration::from_millis(20);
/// How often it looks for requests, and at the source's log.
const TENDING_INTERVAL: Duration = Duration::from_secs(2);
/// The catalog is read after so many times as long as that took, within these bounds.
const SURVEY_PAUSE_FACTOR: u32 = 50;
const SURVEY_INTERVALS: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(60)];
const RECONNECT_DELAYS: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(10)];
/// A job that is to end gives up on a source that has been away this long.
const MAX_OUTAGE: Duration = Duration::from_secs(120);
/// A second copier keeps small tables from waiting for a large one.
const MAX_COPIER_COUNT: usize = 2;
const SECOND_COPIER_DELAY: Duration = Duration::from_secs(10);

struct Supervisor {
    shared: Arc<Shared>,
    end: Option<Point>,
    follower: Option<JoinHandle<Result<()>>>,
    /// Each with its start and its tables.
    copiers: Vec<(JoinHandle<Result<()>>, Instant, Vec<String>)>,
    schedule: Schedule,
    requests: BTreeMap<String, Request>,
    /// The source must be verified before it is read again.
    is_disconnected: bool,
    tending_time: Instant,
    survey_time: Instant,
}

/// Blocks until the job ends, is stopped, or meets a failure that is not one table's alone.
pub(crate) fn run(job: MirrorJob, monitor: Monitor, stopper: RunStopper) -> Result<RunOutcome> {
    let has_file = job.file.is_some();
    supervise(job, monitor, stopper)
        .map_err(|error| if has_file { crate::job_file::as_keys(error) } else { error })
}

fn supervise(job: MirrorJob, monitor: Monitor, stopper: RunStopper) -> Result<RunOutcome> {
    monitor.note_answer(None);
    let (shared, end) = match setup::start(job, monitor, stopper.clone()) {
        Err(error) if error.kind() == ErrorKind::Cancelled => return Ok(RunOutcome::default()),
        started => started?,
    };
    let shared = Arc::new(shared);
    let mut supervisor = Supervisor {
        shared: shared.clone(),
        schedule: Schedule::new(end.is_some()),
        end,
        follower: None,
        copiers: Vec::new(),
        requests: BTreeMap::new(),
        is_disconnected: false,
        tending_time: Instant::now(),
        survey_time: Instant::now() + SURVEY_INTERVALS[0],
    };
    let is_owner = || shared.record.lock().check_owner().is_ok();
    with_heartbeat(&shared.job.storage, &shared.monitor, is_owner, || {
        let outcome = supervisor.run();
        outcome.and(supervisor.shut_down())
    })?;
    let state = shared.state();
    let behind = state.tables.values().map(|own| (own.table.clone(), own.state()));
    let behind = behind
        .filter(|(_, (state, _))| !matches!(state, TableState::Running | TableState::Removed));
    let behind = Vec::from_iter(
        behind.map(|(name, (state, reason))| (name, state, reason.map(str::to_owned))),
    );
    let confirmed = state.confirmed();
    drop(state);
    if shared.job.options.of_file.start == StartMode::CopyOnly
        && behind.is_empty()
        && !stopper.is_stopping()
    {
        shared.database.detach(&shared.record.lock().record.attachment)?;
        crate::Jobs(shared.job.catalog.clone()).forget(&shared.job.job.name)?;
    } else if let Err(error) = shared.database.confirm(&confirmed) {
        tracing::warn!("the source keeps some log that the job has read: {error}");
    }
    Ok(RunOutcome { behind })
}

impl Supervisor {
    fn run(&mut self) -> Result<()> {
        self.act_on_survey()?;
        let mut outage = None;
        while !self.shared.stopper.is_stopping() {
            let pause = match self.tend() {
                Ok(true) => break,
                Ok(false) => {
                    outage.take_if(|(_, _, last): &mut (_, _, Instant)| {
                        last.elapsed() > RECONNECT_DELAYS[1]
                    });
                    TICK
                }
                Err(_) if self.shared.stopper.is_stopping() => break,
                Err(error) if is_connection_lost(&error) => {
                    let (start, delay, _) =
                        outage.unwrap_or((Instant::now(), RECONNECT_DELAYS[0], Instant::now()));
                    if self.end.is_some() && start.elapsed() > MAX_OUTAGE {
                        return Err(error);
                    }
                    tracing::warn!("{error}; trying again");
                    self.shared.monitor.note_source_error();
                    self.is_disconnected = true;
                    outage =
                        Some((start, RECONNECT_DELAYS[1].min(delay * 2), Instant::now() + delay));
                    delay
                }
                Err(error) => return Err(error),
            };
            let wake_time = Instant::now() + pause;
            while Instant::now() < wake_time && !self.shared.stopper.is_stopping() {
                thread::sleep(TICK);
            }
        }
        Ok(())
    }

    /// Says whether the job has reached its end.
    fn tend(&mut self) -> Result<bool> {
        if self.follower.as_ref().is_some_and(JoinHandle::is_finished) && self.end_follower()? {
            return Ok(true);
        }
        while let Some(index) = self.copiers.iter().position(|(thread, ..)| thread.is_finished()) {
            self.end_copier(index)?;
        }
        if self.is_disconnected {
            self.reconnect()?;
        }
        self.answer_requests()?;
        if self.tending_time <= Instant::now() {
            self.tending_time = Instant::now() + TENDING_INTERVAL;
            self.shared.record.lock().check_owner()?;
            self.take_requests()?;
            let position = self.shared.state().committed.log.clone();
            self.shared.monitor.note_answer(self.shared.database.retained_bytes(&position)?);
        }
        let is_wanted = std::mem::take(&mut self.shared.state().wants_survey);
        if is_wanted || self.survey_time <= Instant::now() {
            self.survey()?;
        }
        if self.follower.is_none() {
            self.start_follower()?;
        }
        self.start_copier().map(|()| false)
    }

    /// The server may be another now, so nothing reads it until it is verified.
    fn reconnect(&mut self) -> Result<()> {
        let shared = self.shared.clone();
        let mut attachment = shared.record.lock().record.attachment.clone();
        let state = shared.state();
        let (start, furthest) = (state.start(), state.furthest());
        drop(state);
        // A follower that still has its connection may have confirmed more since.
        if self.follower.is_some() {
            shared.database.end_of_log()?;
        } else {
            shared.database.verify(&mut attachment, &start, &furthest)?;
            shared.record.lock().set_attachment(&attachment)?;
            if let Some(problem) = shared.database.check_server(&attachment)?.pop() {
                return Err(Error::invalid_argument(problem));
            }
        }
        self.is_disconnected = false;
        self.survey_time = Instant::now();
        Ok(())
    }

    fn survey(&mut self) -> Result<()> {
        let Shared { job, database, record, .. } = &*self.shared;
        let start = Instant::now();
        self.survey_time = start;
        let attachment = record.lock().record.attachment.clone();
        let survey = setup::survey(job, &**database, &attachment)?;
        let [least, most] = SURVEY_INTERVALS;
        let pause = if database.logs_statements() {
            most
        } else {
            (start.elapsed() * SURVEY_PAUSE_FACTOR).clamp(least, most)
        };
        self.survey_time = Instant::now() + pause;
        let earlier = std::mem::replace(&mut self.shared.state().survey, survey.into());
        for problem in
            self.shared.state().survey.unplaced.iter().filter(|own| !earlier.unplaced.contains(own))
        {
            tracing::error!("{problem}");
        }
        self.act_on_survey()
    }

    /// Updates the tables that neither the follower nor a copier has.
    fn act_on_survey(&mut self) -> Result<()> {
        let shared = &*self.shared;
        let state = shared.state();
        let survey = state.survey.clone();
        let is_free = |name: &&String| {
            let is_following = state
                .tables
                .get(*name)
                .is_some_and(|own| matches!(own.stage, Stage::Following { .. }));
            !is_following && !state.open.contains(*name) && !state.claimed.contains_key(*name)
        };
        let names = std::collections::BTreeSet::from_iter(
            survey.tables.keys().chain(state.tables.keys()).filter(is_free).cloned(),
        );
        let requested = state.requested.clone();
        drop(state);
        let mut due = Vec::new();
        for name in names {
            let record = shared.table(&name);
            let is_requested = requested.contains(&name);
            let Some(wanted) = survey.tables.get(&name) else {
                if record.stage != Stage::Removed || is_requested {
                    shared.remove(&name)?;
                }
                continue;
            };
            match (wanted.check(), &record.stage) {
                (Err(error), Stage::Stopped { reason, .. })
                    if !is_requested
                        && *reason == shared.job.spelled(error.clone()).to_string() => {}
                (Err(error), _) => {
                    self.schedule.forget(&name);
                    shared.halt(&name, error.into(), None)?;
                }
                (Ok(()), Stage::Removed) if record.has_history && !is_requested => {
                    shared.halt(&name, super::Halt::Copy("its source is back".into()), None)?;
                }
                (Ok(()), Stage::Stopped { .. })
                    if !is_requested
                        && (record.has_history || !self.schedule.is_retry_due(wanted)) => {}
                (Ok(()), Stage::Stopped { .. } | Stage::Removed) => {
                    due.push(TableRecord { stage: Stage::Waiting { after: None }, ..record })
                }
                (Ok(()), _) if !shared.state().tables.contains_key(&name) => due.push(record),
                (Ok(()), _) => {}
            }
        }
        shared.store(due)
    }

    fn take_requests(&mut self) -> Result<()> {
        for request in Request::open_ones(&self.shared.job.storage)? {
            if request.start.is_some() {
                let refusal = Error::invalid_argument("⟨start⟩ is for a job that reads Kafka");
                request.answer(&self.shared.job.storage, Some(&refusal))?;
            } else if self.requests.insert(request.table.clone(), request.clone()).is_none() {
                self.shared.state().requested.insert(request.table);
                self.survey_time = Instant::now();
            }
        }
        // A stopped table's retry is due by the clock, also where the catalog is seldom read.
        self.act_on_survey()
    }

    fn answer_requests(&mut self) -> Result<()> {
        let answers = std::mem::take(&mut self.shared.state().answers);
        for (table, failure) in answers {
            self.requests
                .remove(&table)
                .map_or(Ok(()), |own| own.answer(&self.shared.job.storage, failure.as_ref()))?;
        }
        Ok(())
    }

    fn start_follower(&mut self) -> Result<()> {
        let shared = self.shared.clone();
        let job = &shared.job;
        let pipeline = Pipeline::new([])
            .journal(Some(job.journal_spec()))
            .job(Some(job.job.clone()))
            .parallelism(job.parallelism)
            .commit_policy(job.policy);
        pipeline.control().listen(Arc::new(Commits(shared.clone())));
        let (alive, has_ended) = bounded(0);
        let follower = Follower::new(shared.clone(), self.end.clone(), alive);
        let thread = spawn("follower", move || {
            let _watch = shared.monitor.watch(pipeline.control(), InputProgress::default());
            let outcome = shared.stopper.watch(pipeline.control(), || pipeline.run(follower));
            // A pipeline that has failed does not wait for its source.
            _ = has_ended.recv();
            outcome.map(drop)
        })?;
        self.follower = Some(thread);
        Ok(())
    }

    /// Says whether it has ended in good order.
    fn end_follower(&mut self) -> Result<bool> {
        let Some(thread) = self.follower.take() else { return Ok(false) };
        let Err(error) = join(thread) else { return Ok(true) };
        let Shared { job, record, .. } = &*self.shared;
        let start = record
            .lock()
            .record
            .attachment
            .start
            .clone()
            .ok_or_else(|| Error::internal("the job has no start"))?;
        let committed = JobPosition::read(&job.catalog, &job.job.name, &start)?;
        let mut state = self.shared.state();
        state.committed = committed;
        state.open.clear();
        drop(state);
        self.is_disconnected = true;
        match error.table().filter(|_| is_lasting(&error)) {
            Some(table) => self.shared.halt(table, error.clone().into(), None).map(|()| false),
            None => Err(error),
        }
    }

    fn start_copier(&mut self) -> Result<()> {
        let has_room = self.copiers.len() < MAX_COPIER_COUNT
            && self.copiers.iter().all(|own| own.1.elapsed() > SECOND_COPIER_DELAY);
        if !has_room || self.schedule.due(&self.shared).is_empty() {
            return Ok(());
        }
        // The shapes have to be of a moment after whatever has called for the copy.
        self.survey()?;
        let group = self.schedule.due(&self.shared);
        let names = Vec::from_iter(group.iter().map(|own| own.name().to_owned()));
        let shared = self.shared.clone();
        let mut state = shared.state();
        let confirmed = state.confirmed();
        state.claimed.extend(names.iter().map(|name| (name.clone(), confirmed.clone())));
        let observed = state.survey.observed.clone();
        drop(state);
        let thread = spawn("copier", move || copy(&shared, &group, &observed))?;
        self.copiers.push((thread, Instant::now(), names));
        Ok(())
    }

    fn end_copier(&mut self, index: usize) -> Result<()> {
        let (thread, start, names) = self.copiers.remove(index);
        let outcome = join(thread);
        for name in names {
            self.schedule.note_copy(&self.shared, &name, start.elapsed());
            self.shared.state().claimed.remove(&name);
        }
        outcome
    }

    fn shut_down(&mut self) -> Result<()> {
        self.shared.stopper.stop_work();
        let mut outcomes = vec![self.end_follower().map(drop)];
        while !self.copiers.is_empty() {
            outcomes.push(self.end_copier(0));
        }
        outcomes.push(self.answer_requests());
        let is_failure =
            |error: &Error| error.kind() != ErrorKind::Cancelled && !is_connection_lost(error);
        outcomes.into_iter().filter_map(Result::err).find(is_failure).map_or(Ok(()), Err)
    }
}

/// A failure that concerns the whole group stops its tables, unless it names one or may pass.
fn copy(shared: &Shared, group: &[Arc<Wanted>], observed: &Point) -> Result<()> {
    let error = match Copier::run(shared, group, observed) {
        Err(error) if is_lasting(&error) => error,
        other => return other,
    };
    for name in group
        .iter()
        .map(|own| own.name())
        .filter(|name| error.table().is_none_or(|own| own == *name))
    {
        if matches!(shared.table(name).state().0, TableState::Copying | TableState::CatchingUp) {
            shared.halt(name, error.clone().into(), None)?;
        }
    }
    Ok(())
}

fn spawn(
    name: &str,
    work: impl FnOnce() -> Result<()> + Send + 'static,
) -> Result<JoinHandle<Result<()>>> {
    thread::Builder::new()
        .name(name.into())
        .spawn(|| catch_panic(ErrorKind::Internal, work))
        .map_err(Error::io)
}

fn join(thread: JoinHandle<Result<()>>) -> Result<()> {
    thread.join().map_err(|_| Error::internal("a thread of the job has failed"))?
}
