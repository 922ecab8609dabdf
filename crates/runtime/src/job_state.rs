//! What a named job knows of its own commits, from one stage to the next.

use std::collections::HashMap;

use alluvium::{OverwriteScope, PreparedCommit, Table, TableCommitter};
use alluvium_core::{Cancellation, Error, Result};
use alluvium_write::Checkpoint;

use crate::Job;
use crate::job::overtaken;
use crate::journal::{Journal, JournalSpec};

#[derive(Debug)]
pub(crate) struct JobState {
    job: Job,
    /// Only in a job of several tables. Otherwise the table has the position.
    journal: Option<Journal>,
    /// By table, the job's last commit as this run has found or made it.
    identifiers: HashMap<String, Option<i64>>,
    position: Option<String>,
    has_resumed: bool,
}

impl JobState {
    pub(crate) fn open(job: &Job, journal: Option<&JournalSpec>) -> Result<Self> {
        let journal = journal.map(|spec| Journal::open(spec, job)).transpose()?;
        Ok(Self {
            job: job.clone(),
            position: journal.as_ref().and_then(Journal::position).cloned(),
            journal,
            identifiers: HashMap::new(),
            has_resumed: false,
        })
    }

    pub(crate) fn name(&self) -> &str {
        &self.job.name
    }

    /// The position for the source. From here on, a commit that this run did not make is a conflict.
    pub(crate) fn resume(&mut self) -> Option<&str> {
        self.has_resumed = true;
        self.position.as_deref()
    }

    pub(crate) fn last_identifier(&self) -> Option<i64> {
        self.identifiers.values().copied().max().flatten()
    }

    /// Recovers a new committer, and makes sure that no other copy of the job has got ahead.
    pub(crate) fn adopt(&mut self, table: &Table, committer: &TableCommitter) -> Result<()> {
        let last = self.job.recover(committer)?;
        let identifier = last.as_ref().map(|last| last.identifier);
        let expected = match (self.identifiers.get(table.name()), &self.journal) {
            (Some(known), _) => *known,
            (None, Some(journal)) => {
                journal.check(table.name(), identifier).map(|()| identifier)?
            }
            (None, None) if !self.identifiers.is_empty() => {
                return Err(Error::unsupported("a named job of several tables needs a journal"));
            }
            (None, None) if self.has_resumed => None,
            (None, None) => {
                self.position = last.and_then(|last| last.position);
                identifier
            }
        };
        if identifier != expected {
            return Err(overtaken(&self.job.name));
        }
        self.note(table, committer)
    }

    /// Comes before a checkpoint's first commit.
    pub(crate) fn begin<'a>(
        &mut self,
        position: Option<&String>,
        commits: impl IntoIterator<Item = (&'a str, &'a PreparedCommit)>,
    ) -> Result<()> {
        let Some(journal) = &mut self.journal else { return Ok(()) };
        let mut commits = commits.into_iter().filter(|(_, commit)| commit.has_files()).peekable();
        let position = position.or(journal.position()).cloned();
        if commits.peek().is_none() && position.as_ref() == journal.position() {
            return Ok(());
        }
        journal.save(position, commits)
    }

    /// Comes after each table's commit.
    pub(crate) fn note(&mut self, table: &Table, committer: &TableCommitter) -> Result<()> {
        let identifier = committer.recover()?.map(|last| last.identifier);
        self.identifiers.insert(table.name().to_owned(), identifier);
        self.journal.iter_mut().for_each(|journal| journal.note(table.name(), identifier));
        Ok(())
    }

    /// Comes after a checkpoint's last commit.
    pub(crate) fn end(&mut self) {
        self.journal.iter_mut().for_each(Journal::settle);
    }

    /// Empties a table as the job, so that a copy which has fallen behind cannot.
    pub(crate) fn truncate(&mut self, table: &Table, cancellation: &Cancellation) -> Result<()> {
        let whole = OverwriteScope::WholeTable.resolve(table)?;
        let committer =
            TableCommitter::new(table.store(), Some(self.name()), Some(whole), cancellation)?;
        self.adopt(table, &committer)?;
        if let Some(journal) = &mut self.journal {
            journal.save(journal.position().cloned(), [])?;
        }
        let id = self.last_identifier().unwrap_or(0).saturating_add(1);
        let checkpoint = Checkpoint { id, is_last: false };
        let nothing =
            PreparedCommit::new(table.store(), checkpoint, Vec::new(), Default::default());
        committer.commit([nothing])?;
        self.note(table, &committer)
    }
}
