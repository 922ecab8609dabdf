//! Checks what a commit relies on.

use std::collections::{BTreeMap, HashMap};

use alluvium_core::{BinaryRow, Error, Precondition, Result};
use alluvium_format::{CommitKind, HashIndexFiles, LiveFiles, Snapshot, TableStore};

/// The table as one attempt sees it.
pub(crate) struct TableState<'a> {
    pub store: &'a TableStore,
    pub user: &'a str,
    pub latest: Option<&'a Snapshot>,
    pub live: &'a LiveFiles,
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
    /// What another job did, if the precondition no longer holds.
    fn broken_by(&self, precondition: &Precondition) -> Result<Option<String>> {
        let (store, latest) = (self.store, self.latest);
        Ok(match precondition {
            Precondition::LatestSnapshot { delta_manifest_list } => {
                let current = latest.map(|latest| &latest.delta_manifest_list);
                (current != delta_manifest_list.as_ref()).then(|| "changed the table".into())
            }
            Precondition::BucketFiles { bucket, files } => {
                let current = self.live.files(bucket).map(|file| file.meta.identity());
                current
                    .ne(files.iter().cloned())
                    .then(|| format!("changed {}", store.bucket_label(bucket)))
            }
            Precondition::HashIndex { job, partition, known_files }
                if !self.index_is_as(job, partition, known_files) =>
            {
                let label =
                    Some(store.partitions().label(partition)?).filter(|label| !label.is_empty());
                Some(format!(
                    "assigned buckets or replaced rows in {}; {ONE_ASSIGNER}",
                    label.as_deref().unwrap_or("the table")
                ))
            }
            Precondition::HashIndex { .. } => None,
            Precondition::NoOtherWriter { since_snapshot_id, .. } => (self
                .has_other_writer(*since_snapshot_id)?)
            .then(|| format!("wrote to this cross-partition table; {ONE_ASSIGNER}")),
            Precondition::LastIdentifier { identifier } => {
                let current = store.snapshots().latest_of_user(latest, self.user)?;
                (current.map(|snapshot| snapshot.commit_identifier) != *identifier)
                    .then(|| format!("committed as {:?}", self.user))
            }
        })
    }

    fn index_is_as(
        &self,
        job: &str,
        partition: &BinaryRow,
        known_files: &BTreeMap<i32, String>,
    ) -> bool {
        let current: HashMap<_, _> = self
            .live
            .hash_files(partition)
            .map(|file| (file.bucket.bucket, &file.file_name))
            .collect();
        let is_known = |(&bucket, &name): (&i32, &&String)| {
            HashIndexFiles::is_written_by(name, job) || known_files.get(&bucket) == Some(name)
        };
        current.iter().all(is_known)
            && known_files.keys().all(|bucket| current.contains_key(bucket))
    }

    /// Looks back only as far as this user's last rows, whose commit checked the rest.
    fn has_other_writer(&self, since_id: Option<i64>) -> Result<bool> {
        let (latest_id, since_id) =
            (self.latest.map_or(0, |latest| latest.id), since_id.unwrap_or(0));
        for id in (since_id + 1..=latest_id).rev() {
            match self.store.snapshots().find(id)? {
                Some(snapshot)
                    if matches!(
                        snapshot.commit_kind,
                        CommitKind::Compact | CommitKind::Analyze
                    ) => {}
                // An expired snapshot may have been anyone's.
                snapshot => {
                    return Ok(snapshot.is_none_or(|snapshot| snapshot.commit_user != self.user));
                }
            }
        }
        Ok(latest_id < since_id)
    }
}
