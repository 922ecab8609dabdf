//! Decides which tables are copied next, so that copies do not keep the source busy.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::survey::Wanted;
use super::tables::{Shared, Stage};
use crate::cdc::database::Shape;

/// A table rests so many times as long as its last copy took, and at least a moment.
const REST_FACTOR: u32 = 3;
const MIN_REST: Duration = Duration::from_secs(1);
/// Each try of a stopped table is a copy, so the waits between them grow far.
const RETRY_DELAYS: [Duration; 2] = [Duration::from_secs(5), Duration::from_secs(3600)];
/// The tables of a group share a snapshot, and start running together.
const MAX_GROUP_SIZE_BYTES: u64 = 256 << 20;
const MAX_GROUP_TABLE_COUNT: usize = 100;

pub(super) struct Schedule {
    /// A job that ends makes no table wait, and tries a stopped one only once.
    is_ending: bool,
    /// By table, until when.
    rests: HashMap<String, Instant>,
    retries: HashMap<String, Retry>,
}

struct Retry {
    time: Instant,
    delay: Duration,
    /// A change of these may be the repair.
    shapes: Vec<Shape>,
}

impl Schedule {
    pub(super) fn new(is_ending: bool) -> Self {
        Self { is_ending, rests: HashMap::new(), retries: HashMap::new() }
    }

    /// The next group, with the smallest tables first.
    pub(super) fn due(&self, shared: &Shared) -> Vec<Arc<Wanted>> {
        let state = shared.state();
        let is_due = |name: &String, stage: &Stage| {
            let is_rested = self.is_ending
                || state.requested.contains(name)
                || self.rests.get(name).is_none_or(|until| *until <= Instant::now());
            let is_free = !state.open.contains(name) && !state.claimed.contains_key(name);
            matches!(stage, Stage::Waiting { .. } | Stage::Copying { .. } | Stage::Loaded { .. })
                && is_rested
                && is_free
        };
        let names = state
            .tables
            .iter()
            .filter(|(name, own)| is_due(name, &own.stage))
            .map(|(name, _)| name);
        let is_published =
            |own: &Shape| own.membership.is_some() || shared.database.logs_statements();
        let due = names
            .filter_map(|name| state.survey.tables.get(name))
            .filter(|own| own.shapes().all(is_published));
        let mut due = Vec::from_iter(due.filter(|own| own.problems.is_empty()).cloned());
        let size_bytes =
            |own: &Arc<Wanted>| own.inlets.iter().map(|own| own.source.size_bytes).sum::<u64>();
        due.sort_by_key(size_bytes);
        let mut total_bytes = 0;
        let fitting = due.iter().take(MAX_GROUP_TABLE_COUNT).take_while(|own| {
            total_bytes += size_bytes(own);
            total_bytes <= MAX_GROUP_SIZE_BYTES
        });
        due.truncate(fitting.count().max(1));
        due
    }

    pub(super) fn note_copy(&mut self, shared: &Shared, table: &str, duration: Duration) {
        let stage = shared.table(table).stage;
        // A copy that was cut short goes on at once.
        let rest = if matches!(stage, Stage::Copying { .. }) {
            MIN_REST
        } else {
            MIN_REST.max(duration * REST_FACTOR)
        };
        self.rests.insert(table.to_owned(), Instant::now() + rest);
        let shapes =
            shared.state().survey.tables.get(table).map(|own| own.shapes().cloned().collect());
        let delay = match (self.retries.get(table), stage) {
            (Some(last), Stage::Stopped { .. }) => RETRY_DELAYS[1].min(last.delay * 2),
            _ => RETRY_DELAYS[0],
        };
        self.retries.insert(
            table.to_owned(),
            Retry { time: Instant::now() + delay, delay, shapes: shapes.unwrap_or_default() },
        );
    }

    /// A stopped table is tried at once if no copy of it has been made in this run.
    pub(super) fn is_retry_due(&self, wanted: &Wanted) -> bool {
        self.retries.get(wanted.name()).is_none_or(|own| {
            !self.is_ending && (own.time <= Instant::now() || !wanted.shapes().eq(&own.shapes))
        })
    }

    /// The table is tried as soon as its problem has gone.
    pub(super) fn forget(&mut self, table: &str) {
        self.retries.remove(table);
    }
}
