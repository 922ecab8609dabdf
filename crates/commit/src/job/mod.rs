//! A named job's progress, which outlives its snapshots.
//!
//! The record is a [`NumberedLog`] under `alluvium/jobs/NAME/`. Each attempt to publish first appends
//! its intent, so of two copies of a job only one goes on. That entry is then replaced by the outcome.

mod abandoned;
pub(crate) mod displacement;
pub(crate) mod entry;

use std::sync::Arc;
use std::time::Instant;

use alluvium_core::{Error, Result, SnapshotIdentity, excerpt};
use alluvium_format::Snapshot;
use alluvium_io::{NumberedLog, Storage};
use alluvium_meta::LoadedTable;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

pub use entry::SOURCE_POSITION;
use entry::{Entry, Pending, Progress, VERSION};

const DIRECTORY: &str = "alluvium/jobs";
const PREFIX: &str = "record-";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
const MAX_DIRECTORY_NAME_SIZE_BYTES: usize = 200;

/// What a job has committed.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct JobCommit {
    /// The identifier of its last commit.
    pub identifier: i64,
    /// The source position that was committed last, if any ever was.
    pub position: Option<String>,
}

#[derive(Debug)]
pub(crate) struct JobRecord {
    pub table: Arc<LoadedTable>,
    pub name: String,
    log: NumberedLog<Entry>,
    author: String,
    /// The highest file's number and content, once recovered; 0 without any.
    pub current: Option<(i64, Entry)>,
    /// See [`Entry::forgotten_id`].
    pub forgotten_id: Option<i64>,
    /// When this copy last wrote the job's witness.
    witness_time: Option<Instant>,
}

fn escaped(name: &str) -> String {
    utf8_percent_encode(name, ESCAPED).to_string()
}

/// Where a job keeps its records, within a table's directory or a warehouse.
pub fn job_directory(name: &str) -> Result<String> {
    let directory = escaped(name);
    if name.trim().is_empty() || directory.len() > MAX_DIRECTORY_NAME_SIZE_BYTES {
        return Err(Error::invalid_argument(format!(
            "{} cannot name a job: it is empty or too long",
            excerpt(name)
        )));
    }
    Ok(format!("{DIRECTORY}/{directory}"))
}

/// The names of the jobs that have a record within a table's directory or a warehouse.
pub fn job_names(storage: &Storage) -> Result<Vec<String>> {
    let directories = storage.list_directories(DIRECTORY)?;
    Ok(directories.iter().map(|name| percent_decode_str(name).decode_utf8_lossy().into()).collect())
}

/// A job's last commit that its record confirms, with its snapshot's id. Unlike recovery, this writes
/// nothing, so the job may be running.
pub fn recorded_commit(table: &Arc<LoadedTable>, job: &str) -> Result<Option<(JobCommit, i64)>> {
    let (_, entry) = JobRecord::new(table, job)?.read()?;
    let progress = match entry.pending {
        Some(Pending::Intent { progress, .. }) if table.snapshots().has(&progress.snapshot)? => {
            Some(progress)
        }
        _ => entry.confirmed,
    };
    Ok(progress.map(|Progress { identifier, position, snapshot, .. }| {
        (JobCommit { identifier, position }, snapshot.id)
    }))
}

/// Removes a job's record. While snapshots of that commit user remain, recovery would find its progress
/// there, so an empty entry takes the record's place. That also stops a copy which is still running.
pub fn forget_job(table: &Arc<LoadedTable>, job: &str) -> Result<()> {
    let snapshots = table.snapshots();
    let mut record = JobRecord::new(table, job)?;
    table.storage().delete(&record.witness_path())?;
    let Some(last) = snapshots.latest_of_user(snapshots.latest()?.as_ref(), job)? else {
        return table.storage().delete_directory(&job_directory(job)?);
    };
    record.forgotten_id = Some(last.id);
    while !record.append(record.read()?.0, None, None)? {}
    record.finish_writes();
    Ok(())
}

impl JobRecord {
    pub(crate) fn new(table: &Arc<LoadedTable>, name: &str) -> Result<Self> {
        let storage = table.storage().child(&job_directory(name)?);
        Ok(Self {
            table: table.clone(),
            name: name.to_owned(),
            log: NumberedLog::new(storage, PREFIX),
            author: table.context().ids().new_uuid().to_string(),
            current: None,
            forgotten_id: None,
            witness_time: None,
        })
    }

    /// The records of all of a table's jobs.
    pub(crate) fn all(table: &Arc<LoadedTable>) -> Result<Vec<Self>> {
        job_names(table.storage())?.iter().map(|name| Self::new(table, name)).collect()
    }

    pub(crate) fn has_recovered(&self) -> bool {
        self.current.is_some()
    }

    pub(crate) fn confirmed(&self) -> Option<&Progress> {
        self.current.as_ref()?.1.confirmed.as_ref()
    }

    pub(crate) fn confirmed_snapshot(&self) -> Option<&SnapshotIdentity> {
        Some(&self.confirmed()?.snapshot)
    }

    /// No later snapshot of the job is this copy's, or one that it knows of.
    pub(crate) fn known_snapshot_id(&self) -> i64 {
        self.confirmed_snapshot().map(|own| own.id).or(self.forgotten_id).unwrap_or(0)
    }

    /// Notes that `snapshot` is about to be published. Fails if another copy has taken over.
    pub(crate) fn intend(
        &mut self,
        snapshot: &Snapshot,
        parent: Option<SnapshotIdentity>,
    ) -> Result<()> {
        let (number, entry) =
            self.current.clone().ok_or_else(|| Error::internal("the job has not recovered"))?;
        let first_snapshot_id =
            entry.confirmed.as_ref().map_or(snapshot.id, |confirmed| confirmed.first_snapshot_id);
        let progress = Progress { has_witness: true, ..Progress::of(snapshot, first_snapshot_id) };
        let pending = Some(Pending::Intent { progress, parent });
        let table = self.table.clone();
        let due_witness = self.is_witness_due().then(|| self.witness_path());
        let (has_won, witnessed) = table.storage().together(
            || self.append(number, entry.confirmed, pending),
            || due_witness.as_ref().map_or(Ok(()), |path| table.storage().write(path, Vec::new())),
        );
        if has_won? {
            witnessed?;
            if due_witness.is_some() {
                self.witness_time = Some(table.context().clock().instant());
            }
            Ok(())
        } else {
            Err(Error::conflict(format!(
                "another copy of job {:?} has committed, or the table was rolled back; this copy stops",
                self.name
            )))
        }
    }

    /// Starts replacing this copy's intent by its outcome, which recovery can find without.
    pub(crate) fn record_outcome(&mut self, is_committed: bool) {
        let Some((number, entry)) = &mut self.current else { return };
        let Some(Pending::Intent { progress, .. }) = entry.pending.take() else { return };
        if is_committed {
            entry.confirmed = Some(progress);
        }
        self.log.amend(*number, entry);
    }

    pub(crate) fn finish_writes(&self) -> bool {
        self.log.finish_writes()
    }

    /// The highest file's number and content.
    pub(crate) fn read(&self) -> Result<(i64, Entry)> {
        Ok(self.log.last()?.unwrap_or_default())
    }

    /// Writes the file after `previous`, and says whether that one was still the highest.
    pub(crate) fn append(
        &mut self,
        previous: i64,
        confirmed: Option<Progress>,
        pending: Option<Pending>,
    ) -> Result<bool> {
        let entry = Entry {
            version: VERSION,
            author: self.author.clone(),
            confirmed,
            pending,
            forgotten_id: self.forgotten_id,
        };
        let has_won = self.log.append(previous + 1, &entry)?;
        if has_won {
            self.current = Some((previous + 1, entry));
        }
        Ok(has_won)
    }
}
