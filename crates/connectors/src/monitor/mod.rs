//! What a long command has done and how it is faring, for its metrics, its log and its terminal.
//!
//! All of it is kept in memory. Whatever needs the store or a broker is found out by threads of their
//! own, so a request for metrics is answered at once even while those hang.

mod metrics;
mod probes;
mod server;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use alluvium::{Context, Table};
use alluvium_runtime::{JobControl, JobListener, TableCommit};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::InputProgress;

/// The target of the log lines that a long command shows without being asked.
pub const JOB_LOG: &str = "job";
/// A source that has not answered for this long has an unknown lag.
const MAX_SILENCE: Duration = Duration::from_secs(15);

/// Collects the figures of one command. Clones share them.
#[derive(Debug, Clone)]
pub struct Monitor(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    context: Context,
    figures: Mutex<Figures>,
}

#[derive(Debug, Default)]
struct Figures {
    is_started: bool,
    /// The pipelines that are running, each with a number of its own.
    runs: BTreeMap<u64, (JobControl, InputProgress)>,
    /// These two count what no running pipeline does.
    read_row_count: u64,
    dead_letter_count: u64,
    commit_time: Duration,
    tables: BTreeMap<String, WatchedTable>,
    /// The newest position that every running table has committed.
    position: Option<String>,
    source: Option<SourceFigures>,
}

#[derive(Debug, Default)]
struct WatchedTable {
    figures: TableFigures,
    table: Option<Table>,
    /// When its sorted runs were counted, unless it has committed since.
    count_time: Option<Instant>,
}

/// What is known of one table.
#[derive(Debug, Clone, Default)]
pub struct TableFigures {
    /// Whether it is being written.
    pub state: TableState,
    /// Why it has stopped, without any value of a row.
    pub reason: Option<String>,
    /// The rows that this process has committed to it.
    pub row_count: u64,
    /// The number of those commits.
    pub commit_count: u64,
    /// When it last got a snapshot.
    pub commit_millis: Option<i64>,
    /// When the source made the newest change that is committed.
    pub source_millis: Option<i64>,
    /// The rows that its copy from a database has read, and the database's estimate of all.
    pub copied_row_counts: Option<[u64; 2]>,
    /// Whether this process has created it from a database's table.
    pub is_created: bool,
    sorted_run_count: Option<u64>,
    needs_new_copy: Option<bool>,
}

/// Whether a job writes a table.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TableState {
    /// It gets each event as the job reads it.
    #[default]
    Running,
    /// It has failed, and is tried again now and then.
    Stopped,
    /// It gets earlier events, which the other tables have had.
    CatchingUp,
    /// It is being rebuilt from its source.
    Resyncing,
    /// It is being copied from a database, or waits for that.
    Copying,
    /// The job file no longer sends it anything.
    Removed,
}

#[derive(Debug)]
struct SourceFigures {
    answer_time: Instant,
    error_count: u64,
    /// By topic, the messages that are not committed.
    lag: BTreeMap<String, u64>,
    /// The log that a database holds for the job.
    retained_bytes: Option<u64>,
}

/// Counts a pipeline as running until it is dropped.
#[derive(Debug)]
pub(crate) struct Watch(Monitor, u64);

impl TableState {
    /// As it is printed and stored.
    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Stopped => "stopped",
            Self::CatchingUp => "catching-up",
            Self::Resyncing => "resyncing",
            Self::Copying => "copying",
            Self::Removed => "removed",
        }
    }
}

impl Monitor {
    /// It starts no thread until it serves.
    pub fn new(context: &Context) -> Self {
        Self(Arc::new(Shared { context: context.clone(), figures: Mutex::default() }))
    }

    /// Says that the command has checked its settings and begun its work.
    pub fn note_start(&self) {
        self.0.figures.lock().is_started = true;
    }

    /// Adds a table, or takes its newer schema.
    pub fn note_table(&self, table: &Table) {
        self.update(table.name(), |own| {
            own.figures.needs_new_copy = Some(table.need_of_new_copy().is_some());
            own.table = Some(table.clone());
        });
    }

    /// Forgets a table that no longer exists.
    pub fn forget_table(&self, name: &str) {
        self.0.figures.lock().tables.remove(name);
    }

    /// Counts a commit, without a log line.
    pub fn note_commit(&self, table: &str, commit: TableCommit) {
        let now_millis = self.0.context.clock().now_millis();
        self.update(table, |own| {
            own.figures.row_count += commit.row_count;
            own.figures.source_millis = own.figures.source_millis.max(commit.source_time_millis);
            if commit.snapshot_id.is_some() {
                own.figures.commit_count += 1;
                own.figures.commit_millis = Some(now_millis);
                own.count_time = None;
            }
        });
        if commit.snapshot_id.is_some() {
            self.0.figures.lock().commit_time += commit.duration;
        }
    }

    /// Counts rows that a reader has passed on.
    pub fn note_read(&self, row_count: u64) {
        self.0.figures.lock().read_row_count += row_count;
    }

    /// `reason` must have no value of a row, as the metrics show it.
    pub fn set_state(&self, table: &str, state: TableState, reason: Option<String>) {
        self.update(table, |own| {
            own.figures.copied_row_counts.take_if(|_| state != TableState::Copying);
            own.figures.state = state;
            own.figures.reason = reason;
        });
    }

    pub(crate) fn note_copy(&self, table: &str, row_count: u64, expected_count: u64) {
        self.update(table, |own| own.figures.copied_row_counts = Some([row_count, expected_count]));
    }

    pub(crate) fn note_created(&self, table: &str) {
        self.update(table, |own| own.figures.is_created = true);
    }

    /// Says that a database has answered, with the log that it holds for the job if it tells that.
    pub(crate) fn note_answer(&self, retained_bytes: Option<u64>) {
        let mut figures = self.0.figures.lock();
        let source = figures.source.get_or_insert_with(SourceFigures::new);
        source.answer_time = Instant::now();
        source.retained_bytes = retained_bytes;
    }

    pub(crate) fn note_source_error(&self) {
        self.0.figures.lock().source.get_or_insert_with(SourceFigures::new).error_count += 1;
    }

    /// The records that have been set aside.
    pub fn dead_letter_count(&self) -> u64 {
        self.0.figures.lock().all_dead_letter_count()
    }

    /// Each table's figures, by name.
    pub fn tables(&self) -> Vec<(String, TableFigures)> {
        let figures = self.0.figures.lock();
        figures.tables.iter().map(|(name, own)| (name.clone(), own.figures.clone())).collect()
    }

    /// By topic, the messages that are not committed, as far as that is known now.
    pub(crate) fn lag(&self) -> BTreeMap<String, u64> {
        let figures = self.0.figures.lock();
        let source = figures.source.as_ref().filter(|own| !own.is_silent());
        source.map(|own| own.lag.clone()).unwrap_or_default()
    }

    pub(crate) fn watch(&self, control: JobControl, input: InputProgress) -> Watch {
        control.listen(Arc::new(self.clone()));
        self.note_start();
        self.count(control, input)
    }

    /// Like [`Self::watch`], for a pipeline that reads again what the job's first has read. Its
    /// position is not the job's.
    pub(crate) fn watch_replay(&self, control: JobControl, input: InputProgress) -> Watch {
        control.listen(Arc::new(Commits(self.clone())));
        self.count(control, input)
    }

    fn count(&self, control: JobControl, input: InputProgress) -> Watch {
        let mut figures = self.0.figures.lock();
        let number = figures.runs.last_key_value().map_or(0, |(last, _)| last + 1);
        figures.runs.insert(number, (control, input));
        Watch(self.clone(), number)
    }

    fn update(&self, table: &str, change: impl FnOnce(&mut WatchedTable)) {
        change(self.0.figures.lock().tables.entry(table.to_owned()).or_default());
    }
}

impl JobListener for Monitor {
    fn opened(&self, table: &Table) {
        let is_known = |own: &WatchedTable| own.table.is_some();
        if !self.0.figures.lock().tables.get(table.name()).is_some_and(is_known) {
            tracing::info!(target: JOB_LOG, table = table.name(), "started writing");
        }
        self.note_table(table);
    }

    fn committed(&self, table: &Table, commit: TableCommit) {
        self.note_commit(table.name(), commit);
        if let Some(snapshot) = commit.snapshot_id {
            let rows = commit.row_count;
            tracing::info!(target: JOB_LOG, table = table.name(), rows, snapshot, "committed");
        }
    }

    fn reached(&self, position: &str) {
        self.0.figures.lock().position = Some(position.to_owned());
    }
}

/// Passes on all but the position.
#[derive(Debug)]
struct Commits(Monitor);

impl JobListener for Commits {
    fn opened(&self, table: &Table) {
        self.0.opened(table);
    }

    fn committed(&self, table: &Table, commit: TableCommit) {
        self.0.committed(table, commit);
    }

    fn reached(&self, _: &str) {}
}

impl Figures {
    fn all_dead_letter_count(&self) -> u64 {
        self.dead_letter_count
            + self.runs.values().map(|(_, own)| own.dead_letter_count()).sum::<u64>()
    }
}

impl SourceFigures {
    fn new() -> Self {
        Self {
            answer_time: Instant::now(),
            error_count: 0,
            lag: BTreeMap::new(),
            retained_bytes: None,
        }
    }

    fn is_silent(&self) -> bool {
        self.answer_time.elapsed() > MAX_SILENCE
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut figures = self.0.0.figures.lock();
        if let Some((control, input)) = figures.runs.remove(&self.1) {
            figures.read_row_count += control.progress().read_row_count;
            figures.dead_letter_count += input.dead_letter_count();
        }
    }
}
