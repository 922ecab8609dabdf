//! A second run of a job beside the first, for tables that have fallen behind.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

/// How far a table has certainly got.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Bookmark {
    /// The table has the source's rows up to here. `None` is the start.
    pub position: Option<String>,
    /// The job's last commit to it as of that position, or 0. A table with a lower one has lost rows.
    pub identifier: i64,
}

impl Bookmark {
    pub(super) fn of(
        table: &str,
        position: Option<&str>,
        identifiers: &BTreeMap<String, i64>,
    ) -> Self {
        let identifier = identifiers.get(table).copied().unwrap_or(0);
        Self { position: position.map(str::to_owned), identifier }
    }
}

/// Stands in for the journal in such a run. It is kept in memory alone: after a crash the run starts
/// over, and each table passes over what it has. Clones share their progress.
#[derive(Debug, Clone)]
pub struct Replay {
    /// The position of the job's first run, which no table has passed.
    pub(super) end: String,
    pub(super) progress: Arc<Mutex<ReplayProgress>>,
}

#[derive(Debug, Clone)]
pub(super) struct ReplayProgress {
    pub position: Option<String>,
    pub identifiers: BTreeMap<String, i64>,
}

impl Replay {
    /// For tables that have these identifiers at one position.
    pub fn new(position: Option<String>, identifiers: BTreeMap<String, i64>, end: String) -> Self {
        Self { end, progress: Arc::new(Mutex::new(ReplayProgress { position, identifiers })) }
    }

    /// How far the run has brought a table.
    pub fn bookmark(&self, table: &str) -> Bookmark {
        let progress = self.progress.lock();
        Bookmark::of(table, progress.position.as_deref(), &progress.identifiers)
    }
}
