//! Decides when held tables are tried again, and does that beside the running ones.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use alluvium_core::{Error, ErrorKind, Result, catch_panic};

use super::requests::Request;
use super::state::{RunState, is_lasting};
use crate::TableState;

const FIRST_RETRY_DELAY: Duration = Duration::from_secs(5);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(60);
/// The other tables pause for a table's last pass, so passes are repeated until one is this short.
const SHORT_PASS_TIME: Duration = Duration::from_secs(3);
const MAX_PASS_COUNT: usize = 10;

#[derive(Debug)]
pub(super) struct Repairs {
    state: Arc<RunState>,
    /// By table, when it is tried next, and how long it will then wait.
    retries: BTreeMap<String, (Instant, Duration)>,
    /// It returns the tables that have nearly caught up.
    worker: Option<JoinHandle<Result<BTreeSet<String>>>>,
    /// Those tables, until the first pipeline pauses to take them back.
    near: BTreeSet<String>,
}

impl Repairs {
    /// The tables that are held at the start are due at once.
    pub(super) fn new(state: Arc<RunState>) -> Self {
        let due = |table| (table, (Instant::now(), FIRST_RETRY_DELAY));
        let retries = state.record().names().into_iter().map(due).collect();
        Self { state, retries, worker: None, near: BTreeSet::new() }
    }

    /// Comes while the first pipeline is not running.
    pub(super) fn between_runs(&mut self) -> Result<()> {
        let front = self.state.job.front()?;
        let requests = Request::open_ones(&self.state.job.storage)?;
        self.state.update(|record| {
            for Request { table, .. } in &requests {
                if record.find(table).is_none() {
                    let rules = record.rules.clone();
                    record.hold(
                        table,
                        TableState::Resyncing,
                        front.journal.bookmark(table),
                        &rules,
                    );
                }
            }
        })?;
        let mut near = std::mem::take(&mut self.near);
        near.retain(|table| requests.iter().all(|request| request.table != *table));
        let arrived = unless_passing(self.state.catch_up(&near, &front))?;
        self.state.admit(&arrived)
    }

    /// Finds out at once which tables an edit has stopped, and takes back those that miss nothing.
    pub(super) fn at_start(&mut self) -> Result<()> {
        let position = self.state.job.front()?.journal.position;
        let record = self.state.record();
        let level =
            record.held().filter(|(.., group)| position.is_some() && group.position == position);
        // A table whose rules have changed before its first commit starts over, which may take long.
        let level = level.filter(|(_, held, _)| held.identifier != 0);
        self.near = level.map(|(table, ..)| table.clone()).collect();
        Ok(())
    }

    /// Comes now and then while the first pipeline runs. Says whether that has to pause.
    pub(super) fn tend(&mut self) -> Result<bool> {
        if self.worker.as_ref().is_some_and(JoinHandle::is_finished) {
            self.wait()?;
        }
        let record = self.state.record();
        let requests = Request::open_ones(&self.state.job.storage)?;
        if !self.near.is_empty() || requests.iter().any(|own| record.find(&own.table).is_none()) {
            return Ok(true);
        }
        if self.worker.is_some() {
            return Ok(false);
        }
        let due = self.take_due();
        if !due.is_empty() || !requests.is_empty() {
            let state = self.state.clone();
            let work =
                move || catch_panic(ErrorKind::Internal, || approach(&state, &requests, due));
            let worker = thread::Builder::new().name("repairs".into()).spawn(work);
            self.worker = Some(worker.map_err(Error::io)?);
        }
        Ok(false)
    }

    /// Comes after the first pipeline has reached the end of its input. Tables that have stopped on the
    /// way are not tried again.
    pub(super) fn finish(&mut self) -> Result<()> {
        self.between_runs()?;
        let mut tables = BTreeSet::from_iter(self.retries.keys().cloned());
        let front = self.state.job.front()?;
        for request in Request::open_ones(&self.state.job.storage)? {
            if self.state.record().find(&request.table).is_some() {
                resync(&self.state, &request)?;
                tables.insert(request.table);
            }
        }
        self.state.admit(&self.state.catch_up(&tables, &front)?)
    }

    pub(super) fn wait(&mut self) -> Result<()> {
        let Some(worker) = self.worker.take() else { return Ok(()) };
        let outcome = worker.join().map_err(|_| Error::internal("the repairs have failed"))?;
        self.near = unless_passing(outcome)?;
        Ok(())
    }

    fn take_due(&mut self) -> BTreeSet<String> {
        let now = Instant::now();
        let record = self.state.record();
        // A table that runs for a while and then stops again starts with a short wait.
        self.retries.retain(|table, (time, _)| {
            record.find(table).is_some() || now < *time + MAX_RETRY_DELAY
        });
        let mut due = BTreeSet::new();
        for table in record.names() {
            let first = (now + FIRST_RETRY_DELAY, FIRST_RETRY_DELAY);
            let (time, delay) = self.retries.entry(table.clone()).or_insert(first);
            if *time <= now {
                *time = now + *delay;
                *delay = MAX_RETRY_DELAY.min(*delay * 2);
                due.insert(table);
            }
        }
        due
    }
}

fn resync(state: &RunState, request: &Request) -> Result<()> {
    state.update(|record| record.set_state(&request.table, TableState::Resyncing, None))?;
    state.resync(request, &state.job.front()?)
}

/// Brings tables as near to the running ones as they can get while those move on.
fn approach(
    state: &RunState,
    requests: &[Request],
    mut tables: BTreeSet<String>,
) -> Result<BTreeSet<String>> {
    let mut front = state.job.front()?;
    // The running tables have yet to pass the event at which such a table has stopped.
    for (table, held, group) in state.record().held() {
        if held.state == TableState::Stopped && group.position == front.journal.position {
            tables.remove(table);
        }
    }
    for request in requests {
        resync(state, request)?;
        tables.insert(request.table.clone());
    }
    for _ in 0..MAX_PASS_COUNT {
        let start = Instant::now();
        front = state.job.front()?;
        tables = state.catch_up(&tables, &front)?;
        if start.elapsed() < SHORT_PASS_TIME {
            break;
        }
    }
    Ok(tables)
}

/// A store or a broker that fails a repair for a while must not end the job.
fn unless_passing(outcome: Result<BTreeSet<String>>) -> Result<BTreeSet<String>> {
    match outcome {
        Err(error) if !is_lasting(&error) => {
            if error.kind() != ErrorKind::Cancelled {
                tracing::warn!("the tables that are behind will be tried again: {error}");
            }
            Ok(BTreeSet::new())
        }
        other => other,
    }
}
