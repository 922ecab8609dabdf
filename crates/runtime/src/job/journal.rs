//! Remembers where a job of several tables has to go on reading.
//!
//! Each table commits a position of its own with its rows. The journal has the source's position up to
//! which all of them have done so, and that is where a restart begins. A table that is ahead passes
//! over what it has:
//!
//! ```text
//! message    1  2  3  4  5  6
//! table a    ─────────────┤       has committed; passes over 3 to 5
//! table b    ────┤                met a conflict; gets 3 to 5 again
//! journal        ▲        ▲
//!            position  furthest
//! ```
//!
//! So no commit is ever tried again: one that has failed may no longer fit its table. The journal is a
//! [`NumberedLog`] in the warehouse, so of two copies of a job only one goes on.

use std::collections::{BTreeMap, BTreeSet};

use alluvium::{Catalog, PreparedCommit};
use alluvium_core::{Error, Result, excerpt};
use alluvium_io::{LogEntry, NumberedLog, Versioned};
use serde::{Deserialize, Serialize};

use super::replay::ReplayProgress;
use super::{Bookmark, Job, Replay, overtaken};

const PREFIX: &str = "checkpoint-";

/// Where a job of several tables finds them, and keeps its journal.
#[derive(Debug, Clone)]
pub struct JournalSpec {
    /// Its warehouse has the journal and the tables.
    pub catalog: Catalog,
    /// Says which tables the job writes. One name cannot be used for two.
    pub scope: String,
    /// The tables that are behind, which this run must not touch.
    pub left_out: BTreeSet<String>,
    /// With this, the run neither reads nor writes the stored journal.
    pub replay: Option<Replay>,
}

/// What a stored journal says.
#[derive(Debug, Clone, Default)]
pub struct JournalSummary {
    /// The [scope](JournalSpec::scope) of its job.
    pub scope: String,
    /// Every table that is not left out has its rows from before here.
    pub position: Option<String>,
    /// No table has rows from after here. `None` if that is `position`.
    pub furthest: Option<String>,
    /// Each table that the job may have written, with its last commit as of `position`, or 0.
    pub identifiers: BTreeMap<String, i64>,
}

impl JournalSpec {
    /// For a run that writes all of its job's tables.
    pub fn new(catalog: Catalog, scope: String) -> Self {
        Self { catalog, scope, left_out: BTreeSet::new(), replay: None }
    }

    /// Takes tables back that a replay has brought to the journal's position, with their last commits.
    /// The job must not be running.
    pub fn admit(&self, job: &Job, identifiers: BTreeMap<String, i64>) -> Result<()> {
        let mut journal = Journal::open(self, job)?;
        journal.entry.identifiers.extend(identifiers);
        journal.append()?;
        journal.log.finish_writes();
        Ok(())
    }
}

impl JournalSummary {
    /// `None` if the job has no journal. It may be running.
    pub fn read(catalog: &Catalog, job: &str) -> Result<Option<Self>> {
        let last = NumberedLog::new(catalog.job_storage_to_read(job)?, PREFIX).last()?;
        Ok(last.map(|(_, Entry { scope, position, furthest, identifiers, .. })| Self {
            scope,
            position,
            furthest,
            identifiers,
        }))
    }

    /// How far a table that is not left out has certainly got.
    pub fn bookmark(&self, table: &str) -> Bookmark {
        Bookmark::of(table, self.position.as_deref(), &self.identifiers)
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    version: u32,
    author: String,
    scope: String,
    /// Every table has its rows from before here.
    position: Option<String>,
    /// No table has rows from after here. `None` if that is `position`.
    #[serde(default)]
    furthest: Option<String>,
    /// Each table that the job may have written, with its last commit as of `position`, or 0.
    identifiers: BTreeMap<String, i64>,
    /// The tables that were written since the last end of input, which may have tags or compactions due.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    unfinished: BTreeSet<String>,
    /// Stored only in version 1: by table, prepared commits from before `position` that may not be
    /// made yet.
    #[serde(default, skip_serializing)]
    pending: BTreeMap<String, Vec<String>>,
}

#[derive(Debug)]
pub(super) struct Journal {
    job: String,
    catalog: Catalog,
    log: NumberedLog<Entry>,
    replay: Option<Replay>,
    number: i64,
    entry: Entry,
    /// This run has appended the last entry, for commits that were yet to be made.
    is_announced: bool,
}

impl Versioned for Entry {
    const VERSION: u32 = 2;
    const OLDEST_VERSION: u32 = 1;
}

impl LogEntry for Entry {
    fn author(&self) -> &str {
        &self.author
    }
}

impl Journal {
    pub(super) fn open(spec: &JournalSpec, job: &Job) -> Result<Self> {
        let log = NumberedLog::new(spec.catalog.job_storage(&job.name)?, PREFIX);
        let fresh = Entry { scope: spec.scope.clone(), ..Entry::default() };
        let (number, mut entry) = match &spec.replay {
            Some(replay) => {
                let ReplayProgress { position, identifiers } = replay.progress.lock().clone();
                (0, Entry { position, furthest: Some(replay.end.clone()), identifiers, ..fresh })
            }
            None => log.last()?.unwrap_or((0, fresh)),
        };
        entry.unfinished.retain(|table| !spec.left_out.contains(table));
        if entry.scope != spec.scope {
            return Err(Error::invalid_argument(format!(
                "job {:?} writes the tables {}; use another job name",
                job.name,
                excerpt(&entry.scope)
            )));
        }
        entry.version = Entry::VERSION;
        entry.author = spec.catalog.context().ids().new_uuid().to_string();
        let mut journal = Self {
            job: job.name.clone(),
            catalog: spec.catalog.clone(),
            log,
            replay: spec.replay.clone(),
            number,
            entry,
            is_announced: false,
        };
        for (name, saved) in std::mem::take(&mut journal.entry.pending) {
            let completed = journal.complete(job, &name, &saved);
            completed.map_err(|error| error.context(format!("table {name}")))?;
        }
        Ok(journal)
    }

    /// Makes the commits of an entry of version 1, which has no earlier position to go back to.
    fn complete(&mut self, job: &Job, table: &str, saved: &[String]) -> Result<()> {
        let committer = self.catalog.table(table)?.committer(Some(&job.name))?;
        self.entry.identifiers.entry(table.to_owned()).or_default();
        self.check(table, job.recover(&committer)?.map_or(0, |last| last.identifier))?;
        let parts = saved.iter().map(|part| PreparedCommit::from_bytes(part.as_bytes()));
        committer.filter_and_commit(parts.collect::<Result<Vec<_>>>()?)?;
        let last = committer.recover()?;
        self.entry.identifiers.extend(last.map(|last| (table.to_owned(), last.identifier)));
        Ok(())
    }

    pub(super) fn position(&self) -> Option<&str> {
        self.entry.position.as_deref()
    }

    pub(super) fn furthest(&self) -> Option<&str> {
        self.entry.furthest.as_deref()
    }

    pub(super) fn unfinished(&self) -> &BTreeSet<String> {
        &self.entry.unfinished
    }

    pub(super) fn bookmark(&self, table: &str) -> Bookmark {
        Bookmark::of(table, self.entry.position.as_deref(), &self.entry.identifiers)
    }

    pub(super) fn admit(&mut self, table: &str, identifier: i64) {
        self.entry.identifiers.insert(table.to_owned(), identifier);
    }

    pub(super) fn knows(&self, table: &str) -> bool {
        self.entry.identifiers.contains_key(table)
    }

    /// Fails if a table has lost a commit from before the position, which is not read again; or if it
    /// has one that the journal cannot account for.
    pub(super) fn check(&self, table: &str, identifier: i64) -> Result<()> {
        match self.entry.identifiers.get(table) {
            None if identifier != 0 => Err(Error::conflict(format!(
                "table {table} has rows of job {:?}, but {} had no journal of them; unless another copy \
                 of the job has just started, restore that directory or use another job name",
                self.job,
                self.log.storage().location()
            ))),
            Some(&known) if identifier < known => Err(Error::conflict(format!(
                "table {table} was dropped or rolled back, and lacks rows that job {:?} wrote; start a \
                 job of another name from an earlier position",
                self.job
            ))),
            _ => Ok(()),
        }
    }

    /// Fails unless a table is there, and passes [`Self::check`].
    pub(super) fn check_table(&self, job: &Job, table: &str) -> Result<()> {
        let committer = self.catalog.table(table)?.committer(Some(&job.name))?;
        self.check(table, job.recover(&committer)?.map_or(0, |last| last.identifier))
    }

    /// Comes before these tables commit their rows from before a position.
    pub(super) fn announce<'a>(
        &mut self,
        position: Option<&str>,
        tables: impl IntoIterator<Item = &'a str>,
    ) -> Result<()> {
        if let Some(position) = position {
            self.entry.furthest = Some(position.to_owned());
        }
        for table in tables {
            self.entry.identifiers.entry(table.to_owned()).or_default();
            self.entry.unfinished.insert(table.to_owned());
        }
        self.append()?;
        self.is_announced = true;
        Ok(())
    }

    /// Comes after all tables have committed their rows from before a position.
    pub(super) fn advance(
        &mut self,
        position: &str,
        identifiers: &BTreeMap<String, i64>,
        is_end_of_input: bool,
    ) -> Result<()> {
        let has_finished =
            is_end_of_input && !std::mem::take(&mut self.entry.unfinished).is_empty();
        if !self.is_announced && !has_finished && self.position() == Some(position) {
            return Ok(());
        }
        self.entry.position = Some(position.to_owned());
        self.entry.furthest = None;
        self.entry.identifiers.extend(identifiers.clone());
        if let Some(replay) = &self.replay {
            let position = self.entry.position.clone();
            let identifiers = self.entry.identifiers.clone();
            *replay.progress.lock() = ReplayProgress { position, identifiers };
        } else if std::mem::take(&mut self.is_announced) {
            return self.log.replace(self.number, &self.entry);
        }
        self.append()
    }

    fn append(&mut self) -> Result<()> {
        if self.replay.is_some() {
            return Ok(());
        }
        self.number += 1;
        if self.log.append(self.number, &self.entry)? { Ok(()) } else { Err(overtaken(&self.job)) }
    }
}

#[cfg(test)]
mod tests {
    use alluvium_core::ErrorKind;
    use serde_json::json;

    use super::*;

    #[test]
    fn the_first_version_is_read() {
        let stored = r#"{"version":1,"author":"00ff","scope":"ods.{table}","position":"p","identifiers":{"ods.a":3},"pending":{"ods.b":["c"]}}"#;
        let entry = Entry::from_json(stored.parse().unwrap()).unwrap();
        assert_eq!((entry.position.as_deref(), entry.identifiers["ods.a"]), (Some("p"), 3));
        assert_eq!(entry.pending["ods.b"], ["c"]);
    }

    #[test]
    fn the_second_version_is_read_and_written_as_it_was() {
        let stored = r#"{"version":2,"author":"00ff","scope":"ods.{table}","position":"p","furthest":"q","identifiers":{"ods.a":3}}"#;
        assert_eq!(json!(Entry::from_json(stored.parse().unwrap()).unwrap()).to_string(), stored);
    }

    #[test]
    fn a_newer_version_is_told_from_damage() {
        let kind = |json| Entry::from_json(json).unwrap_err().kind();
        assert_eq!(kind(json!({"version": 3, "pending": []})), ErrorKind::Unsupported);
        assert_eq!(kind(json!({"version": 1, "pending": []})), ErrorKind::Corrupt);
        assert_eq!(kind(json!(Entry::default())), ErrorKind::Corrupt);
    }
}
