//! What a named job knows of its own commits while it runs.

use std::collections::BTreeMap;

use alluvium::{JobCommit, OverwriteScope, Table, TableCommitter, TableSink};
use alluvium_core::{Cancellation, Error, Result};
use alluvium_write::Checkpoint;

use super::journal::{Journal, JournalSpec};
use super::{Bookmark, Job, overtaken};
use crate::Source;
use crate::channels::{Barrier, BarrierKind};

#[derive(Debug)]
pub(crate) struct JobState {
    job: Job,
    /// The journal, which exists only in a job of several tables. Otherwise the table has the
    /// source's position.
    journal: Option<Journal>,
    /// By table, the job's last commit as this run has found or made it, or 0.
    identifiers: BTreeMap<String, i64>,
    /// The position of the one table.
    position: Option<String>,
    has_resumed: bool,
}

impl JobState {
    pub(crate) fn open(job: &Job, journal: Option<&JournalSpec>) -> Result<Self> {
        Ok(Self {
            job: job.clone(),
            journal: journal.map(|spec| Journal::open(spec, job)).transpose()?,
            identifiers: BTreeMap::new(),
            position: None,
            has_resumed: false,
        })
    }

    pub(crate) fn name(&self) -> &str {
        &self.job.name
    }

    /// Resumes the source. From here on, a commit that this run did not make is a conflict.
    pub(crate) fn resume(&mut self, source: &mut impl Source) -> Result<()> {
        self.has_resumed = true;
        let Some(journal) = &self.journal else {
            return source.resume(self.position.as_deref(), None);
        };
        source.resume(journal.position(), journal.furthest())?;
        for table in journal.unfinished() {
            // Such a table stops the job only when it gets rows.
            match journal.check_table(&self.job, table).and_then(|()| source.reopen(table)) {
                Err(error) if !error.is_transient() => {
                    tracing::warn!(table, "it does not get the end of input: {error}");
                }
                reopened => reopened?,
            }
        }
        Ok(())
    }

    pub(crate) fn bookmark(&self, table: &str) -> Bookmark {
        self.journal.as_ref().map(|journal| journal.bookmark(table)).unwrap_or_default()
    }

    pub(crate) fn admit(&mut self, table: &str, identifier: i64) {
        self.identifiers.remove(table);
        if let Some(journal) = &mut self.journal {
            journal.admit(table, identifier);
        }
    }

    pub(crate) fn has_committed(&self) -> bool {
        self.identifiers.values().any(|&identifier| identifier != 0)
    }

    /// Recovers a new committer, and makes sure that no other copy of the job has got ahead.
    pub(crate) fn adopt(
        &mut self,
        table: &Table,
        committer: &TableCommitter,
    ) -> Result<Option<JobCommit>> {
        let last = self.job.recover(committer)?;
        let identifier = identifier_of(last.as_ref());
        let expected = match (self.identifiers.get(table.name()), &self.journal) {
            (Some(&known), _) => known,
            (None, Some(journal)) => {
                journal.check(table.name(), identifier).map(|()| identifier)?
            }
            (None, None) if !self.identifiers.is_empty() => {
                return Err(Error::unsupported("a named job of several tables needs a journal"));
            }
            (None, None) if self.has_resumed => 0,
            (None, None) => {
                self.position = last.as_ref().and_then(|last| last.position.clone());
                identifier
            }
        };
        if identifier != expected {
            return Err(overtaken(&self.job.name));
        }
        self.identifiers.insert(table.name().to_owned(), identifier);
        Ok(last)
    }

    /// Comes before a barrier's first commit.
    pub(crate) fn begin(&mut self, barrier: &Barrier) -> Result<()> {
        let Some(journal) = &mut self.journal else { return Ok(()) };
        let names = || barrier.tables.iter().map(|own| own.table.table().name());
        let has_moved = barrier.tables.iter().any(|own| own.position.is_some());
        if has_moved || !names().all(|name| journal.knows(name)) {
            journal.announce(barrier.position.as_deref(), names())?;
        }
        Ok(())
    }

    /// Comes after each table's commit.
    pub(crate) fn note(&mut self, table: &Table, committer: &TableCommitter) -> Result<()> {
        let identifier = identifier_of(committer.recover()?.as_ref());
        self.identifiers.insert(table.name().to_owned(), identifier);
        Ok(())
    }

    /// Comes after a barrier's last commit. Says whether a journal has its position now.
    pub(crate) fn end(&mut self, barrier: &Barrier) -> Result<bool> {
        let (Some(journal), Some(position)) = (&mut self.journal, &barrier.position) else {
            return Ok(false);
        };
        if barrier.is_complete {
            journal.advance(
                position,
                &self.identifiers,
                matches!(barrier.kind, BarrierKind::End),
            )?;
        }
        Ok(barrier.is_complete)
    }

    /// Empties a table as the job, so that a copy which has fallen behind cannot.
    pub(crate) fn truncate(&mut self, table: &Table, cancellation: &Cancellation) -> Result<()> {
        let whole = OverwriteScope::WholeTable.resolve(table)?;
        let sink = TableSink::new(table, Some(self.name()), Some(whole), cancellation)?;
        let committer = sink.committer();
        let last = self.adopt(table, committer)?;
        if let Some(journal) = &mut self.journal {
            journal.announce(None, [table.name()])?;
        }
        let id = identifier_of(last.as_ref()).saturating_add(1);
        let checkpoint = Checkpoint { id, is_last: false };
        committer.commit([sink.prepared(checkpoint, Vec::new(), Default::default())])?;
        self.note(table, committer)
    }
}

fn identifier_of(last: Option<&JobCommit>) -> i64 {
    last.map_or(0, |last| last.identifier)
}
