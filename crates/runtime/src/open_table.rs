//! A table from its opening to its closing, as all tasks share it.

use alluvium_core::Error;
use std::sync::Arc;

use alluvium::{OverwriteScope, Table, TableSink};
use alluvium_core::Result;
use alluvium_core::options::Access;
use parking_lot::Mutex;

use crate::JobControl;
use crate::job::JobState;

#[derive(Debug)]
pub(crate) struct OpenTable {
    /// Tells this opening from the table's others, and from those of other tables.
    pub id: OpeningId,
    pub sink: TableSink,
    /// The identifier of the job's last commit before the opening, or 0.
    pub last_identifier: i64,
    /// The position of the same commit.
    pub position: Option<String>,
    control: JobControl,
}

impl OpenTable {
    pub(crate) fn table(&self) -> &Table {
        self.sink.table()
    }

    /// In a job of several tables, adds this one's name to an error.
    pub(crate) fn naming(&self, error: Error) -> Error {
        let error = error.of_table(self.table().name());
        if self.control.table_count() == 1 {
            return error;
        }
        error.context(format!("table {}", self.table().name()))
    }
}

pub(crate) type OpeningId = u64;

/// Opens the tables of one run.
#[derive(Debug)]
pub(crate) struct Opener {
    pub job: Option<Arc<Mutex<JobState>>>,
    pub overwrite: Option<OverwriteScope>,
    pub control: JobControl,
    pub opening_count: u64,
}

impl Opener {
    pub(crate) fn open(&mut self, table: &Table) -> Result<Arc<OpenTable>> {
        self.control.note_table(table);
        table.check_support(Access::Write)?;
        let overwrite = self.overwrite.as_ref().map(|scope| scope.resolve(table)).transpose()?;
        let mut job = self.job.as_ref().map(|job| job.lock());
        let name = job.as_ref().map(|job| job.name());
        let sink = TableSink::new(table, name, overwrite, self.control.cancellation())?;
        let last = job.as_mut().map_or(Ok(None), |job| job.adopt(table, sink.committer()))?;
        self.opening_count += 1;
        Ok(Arc::new(OpenTable {
            id: self.opening_count,
            sink,
            control: self.control.clone(),
            last_identifier: last.as_ref().map_or(0, |last| last.identifier),
            position: last.and_then(|last| last.position),
        }))
    }

    pub(crate) fn truncate(&self, table: &Table) -> Result<()> {
        match &self.job {
            Some(job) => job.lock().truncate(table, self.control.cancellation())?,
            None => _ = table.truncate()?,
        }
        let snapshot_id = table.latest_snapshot_id()?;
        self.control.update_progress(|progress| {
            progress.commit_count += 1;
            progress.snapshot_id = snapshot_id;
        });
        Ok(())
    }
}
