//! Checks what a commit relies on.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use alluvium_core::{BinaryRow, Error, ErrorKind, Precondition, Result, SnapshotIdentity};
use alluvium_format::{CommitKind, HashIndexFiles, IndexFiles, Snapshot};
use alluvium_io::unless;
use alluvium_meta::{LoadedTable, TableVersion};

use crate::history::History;
use crate::job::JobRecord;
use crate::job::displacement::Presence;

/// The table as one attempt sees it.
pub(crate) struct TableState<'a> {
    pub table: &'a LoadedTable,
    pub history: &'a History,
    pub version: &'a TableVersion,
}

const ONE_ASSIGNER: &str = "only one job at a time may write there, or a key could end up twice";

pub(crate) fn check(state: &TableState, preconditions: &[Precondition]) -> Result<()> {
    let mut assigning_jobs = HashMap::new();
    for precondition in preconditions {
        if let Some(change) = state.broken_by(precondition)? {
            return Err(Error::conflict(format!("another job {change}")));
        }
        let (scope, job) = match precondition {
            Precondition::HashIndex { job, partition, .. } => (Some(partition), job),
            Precondition::NoOtherWriter { job, .. } => (None, job),
            _ => continue,
        };
        if *assigning_jobs.entry(scope).or_insert(job) != job {
            return Err(Error::conflict(format!(
                "two writers of one commit assigned buckets; {ONE_ASSIGNER}"
            )));
        }
    }
    Ok(())
}

impl TableState<'_> {
    pub(crate) fn latest(&self) -> Option<&Snapshot> {
        self.version.snapshot()
    }

    /// The committer's own snapshot is proof enough, which spares most commits a request.
    pub(crate) fn check_not_replaced(&self) -> Result<()> {
        if self.latest().is_some_and(|latest| Some(latest.identity()) == self.history.last) {
            Ok(())
        } else {
            self.table.layout().schemas().check_not_replaced(self.table.schema().id)
        }
    }

    /// A job's index or position would otherwise be ahead of the table.
    pub(crate) fn check_not_rolled_back(&self) -> Result<()> {
        if self.was_rolled_back(self.history.last.as_ref())?
            && self.was_rolled_back(self.history.last_with_rows.as_ref())?
        {
            Err(Error::conflict("the table was rolled back under this job; start it again"))
        } else {
            Ok(())
        }
    }

    /// Like [`Self::check_not_rolled_back`], for a job that has been idle until its snapshot's id expired.
    pub(crate) fn check_not_displaced(&self, record: &JobRecord) -> Result<()> {
        let is_own_latest = self.latest().map(Snapshot::identity) == self.history.last;
        let last = record
            .confirmed()
            .filter(|own| Some(&own.snapshot) == self.history.last_with_rows.as_ref());
        match last {
            Some(last) if !is_own_latest && record.presence(last)? != Presence::Kept => {
                Err(Error::conflict(
                    "another engine may have replaced or rolled back this job's last commit; start it again",
                ))
            }
            _ => Ok(()),
        }
    }

    /// Where two copies of a job can both write the next file of its record, only the snapshots tell
    /// that one of them has been overtaken.
    pub(crate) fn check_no_other_copy(&self, job: &str, known_id: i64) -> Result<()> {
        let mut later = self.latest().cloned();
        while let Some(snapshot) = later.filter(|snapshot| snapshot.id > known_id) {
            // A checkpoint's compaction is not in the record.
            if snapshot.commit_user == job && snapshot.commit_kind != CommitKind::Compact {
                return Err(Error::conflict(format!(
                    "another copy of job {job:?} has committed; this copy stops"
                )));
            }
            later = self.table.snapshots().find(snapshot.id - 1)?;
        }
        Ok(())
    }

    pub(crate) fn was_rolled_back(&self, snapshot: Option<&SnapshotIdentity>) -> Result<bool> {
        let older = snapshot
            .filter(|&snapshot| self.latest().is_none_or(|latest| latest.identity() != *snapshot));
        older.map_or(Ok(false), |snapshot| self.table.snapshots().was_rolled_back(snapshot))
    }

    /// What another job did, if the precondition no longer holds.
    fn broken_by(&self, precondition: &Precondition) -> Result<Option<String>> {
        let table = self.table;
        let latest = self.latest();
        Ok(match precondition {
            Precondition::LatestSnapshot(expected) => {
                (latest.map(Snapshot::identity) != *expected).then(|| "changed the table".into())
            }
            Precondition::BucketFiles { bucket, files } => {
                let live = self.version.bucket(bucket)?.files;
                let current: BTreeSet<_> = live.iter().map(|file| file.identity()).collect();
                (current != *files)
                    .then(|| format!("changed {}", table.layout().bucket_label(bucket)))
            }
            Precondition::HashIndex { job, partition, known_files }
                if !is_index_as_known(self.version.index()?, job, partition, known_files) =>
            {
                let label = Some(table.layout().partitions().label(partition)?)
                    .filter(|label| !label.is_empty());
                Some(format!(
                    "assigned buckets or replaced rows in {}; {ONE_ASSIGNER}",
                    label.as_deref().unwrap_or("the table")
                ))
            }
            Precondition::HashIndex { .. } | Precondition::Uncommitted { .. } => None,
            &Precondition::SameTable { schema_id, schema_time_millis } => {
                let schema = unless(ErrorKind::NotFound, table.layout().schemas().get(schema_id))?;
                (schema.map(|schema| schema.time_millis) != Some(schema_time_millis))
                    .then(|| "dropped the table that the commit was prepared for".into())
            }
            Precondition::NoOtherWriter { since, .. } => self
                .has_other_writer(since.as_ref())?
                .then(|| format!("wrote to this cross-partition table; {ONE_ASSIGNER}")),
        })
    }

    fn has_other_writer(&self, since: Option<&SnapshotIdentity>) -> Result<bool> {
        let mut checked_id = self.history.checked_id;
        // Another's snapshot may have taken the id of a compaction.
        if self.was_rolled_back(self.history.last.as_ref())? {
            checked_id = checked_id.min(self.history.last_with_rows.as_ref().map(|own| own.id));
        }
        let checked_id = checked_id.max(since.map(|since| since.id)).unwrap_or(0);
        for id in checked_id + 1..=self.latest().map_or(0, |latest| latest.id) {
            let kind = self.table.snapshots().find(id)?.map(|snapshot| snapshot.commit_kind);
            // An expired snapshot may have been anyone's.
            if !matches!(kind, Some(CommitKind::Compact | CommitKind::Analyze)) {
                return Ok(true);
            }
        }
        self.was_rolled_back(since)
    }
}

fn is_index_as_known(
    index: &IndexFiles,
    job: &str,
    partition: &BinaryRow,
    known_files: &BTreeMap<i32, String>,
) -> bool {
    let files = index.hash_files_of(partition).iter();
    let current: HashMap<_, _> = files.map(|file| (file.bucket.bucket, &file.file_name)).collect();
    let is_known = |(&bucket, &name): (&i32, &&String)| {
        HashIndexFiles::is_written_by(name, job) || known_files.get(&bucket) == Some(name)
    };
    current.iter().all(is_known) && known_files.keys().all(|bucket| current.contains_key(bucket))
}
