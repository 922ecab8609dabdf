//! What an edit of a job file means for the tables that the job has.
//!
//! | A table | Is |
//! |---|---|
//! | Gets a source table whose events the job has passed over, and had none | Filled from the source's start |
//! | Gets another such source table, or another transform | Stopped, until it is resynced or the edit is undone |
//! | Is given a key, type or option that it does not have | The same |
//! | Gets nothing any more | Kept at its position, in case it comes back |

use std::collections::BTreeMap;

use alluvium_core::{Error, Result};
use alluvium_runtime::Bookmark;
use twox_hash::XxHash64;

use super::job::{FiledJob, Front};
use super::record::{Group, Record};
use crate::TableState;
use crate::cdc::SourceName;
use crate::cdc::rules::{Effect, Routing, TablePolicy};

type Inputs<'s> = BTreeMap<&'s SourceName, Effect>;

/// Whether a table that has got `had` lacks nothing of `wanted`.
fn covers(had: Option<&Inputs>, wanted: &Inputs) -> bool {
    had.is_some_and(|had| wanted.iter().all(|(source, effect)| had.get(source) == Some(effect)))
}

impl FiledJob {
    /// The record under this job file. Each table that the edit concerns is held.
    pub(super) fn edited(&self, stored: Option<Record>, front: &Front) -> Result<Record> {
        let rules = &self.rules().routing.text;
        let mut record = stored.unwrap_or_else(|| {
            let mut first = Record::default();
            first.rules = rules.clone();
            first
        });
        record.file.clone_from(&self.file.path);
        record.directory.clone_from(&self.file.directory);
        let earlier = Routing::new(std::mem::replace(&mut record.rules, rules.clone()))?;
        let settings_hash = self.settings_hash();
        let has_new_settings =
            std::mem::replace(&mut record.settings_hash, settings_hash) != settings_hash;
        if !has_new_settings && earlier.text == *rules {
            return Ok(record);
        }
        let had = earlier.inputs(front.sources.keys());
        let wanted = self.rules().routing.inputs(front.sources.keys());
        for table in had.keys().filter(|table| !wanted.contains_key(*table)) {
            if record.find(table).is_none() {
                record.hold(
                    table,
                    TableState::Removed,
                    front.journal.bookmark(table),
                    &earlier.text,
                );
            }
            record.set_state(table, TableState::Removed, None);
        }
        for (table, policy) in self.policies(front) {
            let bookmark = front.journal.bookmark(&table);
            match record.find(&table) {
                Some((held, _)) if held.state == TableState::Removed => {
                    record.set_state(&table, TableState::CatchingUp, None);
                }
                Some(_) => {}
                None if !had.contains_key(&table) => {
                    record.hold(
                        &table,
                        TableState::CatchingUp,
                        Bookmark { position: None, ..bookmark },
                        rules,
                    );
                }
                None if covers(had.get(&table), &wanted[&table])
                    && self.fits(&table, &policy)? => {}
                None => record.hold(&table, TableState::CatchingUp, bookmark, &earlier.text),
            }
        }
        Ok(record)
    }

    fn settings_hash(&self) -> u64 {
        let rules = self.rules();
        let settings = (&rules.policies, &rules.default_policy, &rules.partition_keys);
        XxHash64::oneshot(0, format!("{settings:?}").as_bytes())
    }

    fn fits(&self, table: &str, policy: &TablePolicy) -> Result<bool> {
        match self.check_settings(table, policy) {
            Err(error) if error.is_transient() => Err(error),
            checked => Ok(checked.is_ok()),
        }
    }

    fn check_settings(&self, table: &str, policy: &TablePolicy) -> Result<()> {
        let table = self.catalog.location(table)?.find()?;
        table.map_or(Ok(()), |table| policy.apply_to(&table).map(drop))
    }

    /// Where each table of a group can go on from under this job file, or why it cannot. A table that
    /// has no source is left out.
    pub(super) fn starts(
        &self,
        group: &Group,
        front: &Front,
    ) -> Result<BTreeMap<String, Result<Bookmark>>> {
        let had = Routing::new(group.rules.clone())?.inputs(front.sources.keys());
        let wanted = self.rules().routing.inputs(front.sources.keys());
        let mut starts = BTreeMap::new();
        for (table, policy) in self.policies(front) {
            let Some(held) = group.tables.get(&table) else { continue };
            let bookmark =
                Bookmark { position: group.position.clone(), identifier: held.identifier };
            let is_covered = covers(had.get(&table), &wanted[&table]);
            let start = self.start(&table, bookmark, is_covered);
            let start =
                start.and_then(|start| self.check_settings(&table, &policy).map(|()| start));
            starts.insert(table, start);
        }
        Ok(starts)
    }

    fn start(&self, name: &str, mut bookmark: Bookmark, is_covered: bool) -> Result<Bookmark> {
        if is_covered && bookmark.position.is_some() {
            return Ok(bookmark);
        }
        let table = self.catalog.location(name)?.find()?;
        let commit =
            table.as_ref().map(|table| table.recorded_commit(&self.file.name)).transpose()?;
        let has_own_rows = commit.flatten().is_some();
        if !is_covered && has_own_rows {
            return Err(Error::unsupported(
                "the job file has changed its transform or added a source table, and its rows are of \
                 the earlier rules; undo that edit",
            ));
        }
        if !has_own_rows
            && self.starts_late()
            && table.map_or(Ok(false), |table| table.has_files())?
        {
            return Err(Error::unsupported(
                "it is new to the job and has rows, but the job cannot tell which of its topic's \
                 messages those are of; give it a job of its own",
            ));
        }
        bookmark.position = None;
        Ok(bookmark)
    }
}
