//! What the pipeline, the connectors, SQL and Python need of a table beyond the documented interface.

use std::sync::Arc;
use std::time::Duration;

use alluvium_core::options::{ScanMode, ScanOptions, TableOptions};
use alluvium_core::{Field, Result, TableSchema};
use alluvium_format::Snapshot;
use alluvium_format::paths::TAGS;
use alluvium_io::{Context, Storage};
use alluvium_meta::Scope;
use alluvium_read::{ScanPlan, ScanRequest, TableLookup};
use alluvium_write::RowScreen;

use crate::{JobCommit, Table};

#[doc(hidden)]
impl Table {
    /// The stored options with those of [`Self::with_options`] on top, parsed.
    pub fn options(&self) -> &TableOptions {
        self.loaded().options()
    }

    /// Fails if a `scan.*` option is wrong.
    pub fn scan_options(&self) -> Result<ScanOptions> {
        self.layout().scan_options()
    }

    /// The memory and threads that the table runs on.
    pub fn context(&self) -> &Context {
        self.loaded().context()
    }

    /// A directory within the table's, for what a job stores beside it.
    pub fn subdirectory(&self, path: &str) -> Storage {
        self.loaded().storage().child(path)
    }

    /// An earlier or a later schema of the table.
    pub fn schema_at(&self, schema_id: i64) -> Result<Arc<TableSchema>> {
        self.layout().schemas().get(schema_id)
    }

    /// `None` if nothing has been committed.
    pub fn latest_snapshot_id(&self) -> Result<Option<i64>> {
        Ok(self.loaded().snapshots().latest()?.map(|latest| latest.id))
    }

    /// The last snapshot that passes a test, and the first that does not.
    pub fn snapshots_around(
        &self,
        is_before: impl Fn(&Snapshot) -> bool,
    ) -> Result<(Option<Snapshot>, Option<Snapshot>)> {
        self.loaded().snapshots().around(is_before)
    }

    /// Each tag's name and snapshot, and when its file was written.
    pub fn tagged_snapshots(&self) -> Result<Vec<(String, Snapshot, i64)>> {
        let mut all = Vec::new();
        for tag in self.loaded().tags().all()? {
            let millis =
                self.loaded().storage().modified_millis(&format!("{TAGS}/tag-{}", tag.name))?;
            all.extend(millis.map(|millis| (tag.name, tag.snapshot, millis)));
        }
        Ok(all)
    }

    /// The named jobs that have written the table.
    pub fn job_names(&self) -> Result<Vec<String>> {
        alluvium_commit::job_names(self.loaded().storage())
    }

    /// A job's last commit, with its snapshot's id. The job may be running.
    pub fn recorded_commit(&self, job: &str) -> Result<Option<(JobCommit, i64)>> {
        alluvium_commit::recorded_commit(self.loaded(), job)
    }

    /// When a snapshot was committed, unless it has expired.
    pub fn snapshot_time_millis(&self, id: i64) -> Result<Option<i64>> {
        Ok(self.loaded().snapshots().find(id)?.map(|snapshot| snapshot.time_millis))
    }

    /// Makes the table forget a job, so that a later one of its name starts afresh.
    pub fn forget_job(&self, job: &str) -> Result<()> {
        alluvium_commit::forget_job(self.loaded(), job)
    }

    /// Whether the latest snapshot has any data file.
    pub fn has_files(&self) -> Result<bool> {
        self.loaded()
            .with_latest(|version| Ok(version.files(Scope::All)?.next().transpose()?.is_some()))
    }

    /// Finds the rows that a writer would refuse.
    pub fn row_screen(&self) -> Result<RowScreen> {
        RowScreen::new(self.layout())
    }

    /// The columns that a read can choose from.
    pub fn fields_of(&self, request: &ScanRequest) -> Result<Vec<Field>> {
        request.fields(self.loaded())
    }

    /// Plans a read whose parts a query engine shares out itself.
    pub fn plan(&self, request: &ScanRequest) -> Result<ScanPlan> {
        request.plan(self.loaded())
    }

    /// Lookups in the state that any scan mode means.
    pub fn lookup_in(
        &self,
        mode: &ScanMode,
        columns: Option<&[String]>,
        refresh_interval: Duration,
    ) -> Result<TableLookup> {
        TableLookup::new(self.loaded(), mode, columns, refresh_interval)
    }
}
