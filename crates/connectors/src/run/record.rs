//! What a job file's job remembers beside its journal: its rules, and the tables that are held back.
//!
//! The journal has the position of all other tables. A table is entered here before the journal can move
//! on without it, and leaves only after it has reached the journal's position.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use alluvium_core::{Error, Result};
use alluvium_io::{LogEntry, NumberedLog, Storage, Versioned};
use alluvium_runtime::Bookmark;
use serde::{Deserialize, Serialize};

use crate::TableState;
use crate::cdc::rules::RulesText;

const PREFIX: &str = "tables-";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Record {
    version: u32,
    author: String,
    /// The job file, and the directory that its relative paths start at.
    pub file: PathBuf,
    pub directory: PathBuf,
    /// The running tables have their rows by these.
    pub rules: RulesText,
    /// Changes with the keys, types and options that the file gives its tables.
    pub settings_hash: u64,
    pub groups: Vec<Group>,
}

/// The held tables that have got equally far. Positions are long, so they share theirs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Group {
    /// `None` is the start of the source.
    pub position: Option<String>,
    /// The tables have their rows by these.
    pub rules: RulesText,
    pub tables: BTreeMap<String, Held>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Held {
    pub state: TableState,
    /// The job's last commit to the table as of its position, or 0.
    pub identifier: i64,
    /// The error at which it has stopped.
    pub reason: Option<String>,
    /// That error is about a row, and may show its values.
    pub is_about_row: bool,
}

/// The stored record, as the one process that has taken it over sees it.
#[derive(Debug)]
pub(super) struct RecordLog {
    job: String,
    log: NumberedLog<Record>,
    number: i64,
    record: Record,
}

impl Versioned for Record {
    const VERSION: u32 = 1;
}

impl LogEntry for Record {
    fn author(&self) -> &str {
        &self.author
    }
}

impl Record {
    /// `None` if the job has none. The job may be running.
    pub(super) fn read(storage: &Storage) -> Result<Option<Self>> {
        Ok(NumberedLog::new(storage.clone(), PREFIX).last()?.map(|(_, record)| record))
    }

    pub(super) fn held(&self) -> impl Iterator<Item = (&String, &Held, &Group)> {
        self.groups
            .iter()
            .flat_map(|group| group.tables.iter().map(move |(name, own)| (name, own, group)))
    }

    pub(super) fn names(&self) -> BTreeSet<String> {
        self.held().map(|(name, ..)| name.clone()).collect()
    }

    pub(super) fn find(&self, table: &str) -> Option<(&Held, &Group)> {
        self.groups.iter().find_map(|group| Some((group.tables.get(table)?, group)))
    }

    /// Enters a table, or moves it on. It keeps its reason while its state stays the same.
    pub(super) fn hold(
        &mut self,
        table: &str,
        state: TableState,
        bookmark: Bookmark,
        rules: &RulesText,
    ) {
        let Bookmark { position, identifier } = bookmark;
        let held = match self.release(table) {
            Some(held) if held.state == state => Held { identifier, ..held },
            _ => Held { state, identifier, reason: None, is_about_row: false },
        };
        let is_own = |group: &Group| group.position == position && group.rules == *rules;
        let index = self.groups.iter().position(is_own).unwrap_or_else(|| {
            self.groups.push(Group { position, rules: rules.clone(), tables: BTreeMap::new() });
            self.groups.len() - 1
        });
        self.groups[index].tables.insert(table.to_owned(), held);
    }

    /// Changes the state of a table that is held, and leaves it where it is.
    pub(super) fn set_state(&mut self, table: &str, state: TableState, cause: Option<&Error>) {
        for held in self.groups.iter_mut().filter_map(|group| group.tables.get_mut(table)) {
            held.state = state;
            held.reason = cause.map(Error::to_string);
            held.is_about_row =
                cause.is_some_and(|own| own.kind() == alluvium::ErrorKind::InvalidInput);
        }
    }

    pub(super) fn release(&mut self, table: &str) -> Option<Held> {
        let held = self.groups.iter_mut().find_map(|group| group.tables.remove(table));
        self.groups.retain(|group| !group.tables.is_empty());
        held
    }
}

impl RecordLog {
    /// Makes any other copy of the job stop. `update` gets the stored record, if there is one.
    pub(super) fn take_over(
        job: &str,
        storage: Storage,
        update: impl FnOnce(Option<Record>) -> Result<Record>,
    ) -> Result<Self> {
        let author = storage.context().ids().new_uuid().to_string();
        let log = NumberedLog::new(storage, PREFIX);
        let (number, stored) = log.last()?.unzip();
        let record = Record { version: Record::VERSION, author, ..update(stored)? };
        let mut own = Self {
            job: job.to_owned(),
            log,
            number: number.unwrap_or(0),
            record: Record::default(),
        };
        own.store(record)?;
        Ok(own)
    }

    pub(super) fn record(&self) -> &Record {
        &self.record
    }

    pub(super) fn store(&mut self, record: Record) -> Result<()> {
        if record == self.record {
            return Ok(());
        }
        if !self.log.append(self.number + 1, &record)? {
            return Err(overtaken(&self.job));
        }
        self.log.finish_writes();
        self.number += 1;
        self.record = record;
        Ok(())
    }

    /// Fails if another copy of the job has started, or the job has been dropped.
    pub(super) fn check_owner(&self) -> Result<()> {
        let last = self.log.storage().list_numbered("", PREFIX)?.pop();
        if last == Some(self.number) { Ok(()) } else { Err(overtaken(&self.job)) }
    }
}

pub(crate) fn overtaken(job: &str) -> Error {
    Error::conflict(format!(
        "another copy of job {job:?} has started, or the job was dropped; this copy stops"
    ))
}
