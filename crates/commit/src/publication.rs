//! Publishes one snapshot:
//!
//! 1. Write the manifests of the commit's own files, once.
//! 2. Check the changes against the latest snapshot, and find what an overwrite removes from it.
//! 3. Write the lists and the index manifest, merging manifests if they have become many.
//! 4. Create the next snapshot file, unless another job was faster; then go back to 2.
//!
//! An error in step 4 hides the outcome, so nothing is deleted after one.

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

use alluvium_core::{BinaryRow, Error, ErrorKind, IndexFileMeta, Precondition, Result};
use alluvium_format::{
    CommitKind, EntryKind, LiveFiles, ManifestEntry, ManifestMeta, Snapshot, TableStore,
};
use uuid::Uuid;

use crate::preconditions::{self, TableState};
use crate::{Committable, conflicts, manifest_merge, overwrite};

/// What one attempt takes from the latest snapshot.
struct Basis {
    manifests: Vec<ManifestMeta>,
    record_count: i64,
    max_sequence_number: Option<i64>,
    /// The files that an overwrite removes.
    deletions: Vec<ManifestEntry>,
    /// The whole index after the commit, if that changes it.
    index_files: Option<Vec<IndexFileMeta>>,
}

pub(crate) struct Publication<'a> {
    pub store: &'a TableStore,
    pub user: &'a str,
    pub committable: &'a Committable,
    pub kind: CommitKind,
    pub entries: Vec<ManifestEntry>,
    pub preconditions: &'a [Precondition],
}

impl Publication<'_> {
    /// Returns the new snapshot's id.
    pub(crate) fn publish(self) -> Result<i64> {
        let mut written = Vec::new();
        let result = self.attempt_until_published(&mut written);
        if result.as_ref().is_err_and(|error| error.kind() != ErrorKind::CommitUnknown) {
            self.store.manifests().discard(&written);
        }
        result
    }

    fn attempt_until_published(&self, written: &mut Vec<String>) -> Result<i64> {
        let (manifests, options) = (self.store.manifests(), &self.store.options().commit);
        let delta = manifests.write_entries(&self.entries, written)?;
        let (delta_file_count, start) = (written.len(), Instant::now());
        let mut wait = options.min_retry_wait;
        for retry_count in 0.. {
            let snapshot = self.next_snapshot(&delta, written)?;
            if self.create(&snapshot)? {
                self.store.snapshots().update_hints(snapshot.id);
                tracing::info!(
                    "snapshot {}: {:?} of {} files",
                    snapshot.id,
                    self.kind,
                    self.entries.len()
                );
                return Ok(snapshot.id);
            }
            manifests.discard(&written.split_off(delta_file_count));
            if retry_count >= options.max_retry_count
                || options.timeout.is_some_and(|t| start.elapsed() > t)
            {
                break;
            }
            std::thread::sleep(with_jitter(wait));
            wait = wait.saturating_mul(2).min(options.max_retry_wait);
        }
        Err(Error::conflict(
            "other jobs kept committing first; raise 'commit.max-retries' or 'commit.timeout'",
        ))
    }

    /// Whether the snapshot is now in the table.
    fn create(&self, snapshot: &Snapshot) -> Result<bool> {
        let snapshots = self.store.snapshots();
        let publish_error = match snapshots.publish(snapshot) {
            Ok(true) => return Ok(true),
            other => other.err(),
        };
        // A store can report a failure, or a taken name, for a write of ours that landed. Only
        // the uuid tells: another copy of this job would have the same user and identifier.
        match (snapshots.find(snapshot.id), publish_error) {
            (Ok(Some(found)), _) => Ok(found.uuid == snapshot.uuid),
            (Ok(None), None) => Ok(false),
            (_, Some(error)) | (Err(error), None) => Err(Error::new(
                ErrorKind::CommitUnknown,
                format!("snapshot {} may or may not be committed: {error}", snapshot.id),
            )),
        }
    }

    fn basis(&self, latest: Option<&Snapshot>, live: &LiveFiles) -> Result<Basis> {
        let store = self.store;
        preconditions::check(
            &TableState { store, user: self.user, latest, live },
            self.preconditions,
        )?;
        let replaced = match self
            .committable
            .overwrite
            .as_ref()
            .filter(|_| self.kind == CommitKind::Overwrite)
        {
            Some(overwrite) => {
                conflicts::check_files(store, live, &self.entries)?;
                overwrite.target(store, live, &self.entries)?
            }
            None => conflicts::check(store, live, &self.entries).map(|()| HashSet::new())?,
        };
        let count_records = || live.all_files().map(|file| file.meta.row_count as i64).sum();
        Ok(Basis {
            manifests: live.manifests().to_vec(),
            record_count: latest
                .and_then(|latest| latest.total_record_count)
                .unwrap_or_else(count_records),
            max_sequence_number: self.max_sequence_number(latest, live),
            deletions: overwrite::deletions(live, &replaced),
            index_files: self.next_index(live, &replaced)?,
        })
    }

    fn next_index(
        &self,
        live: &LiveFiles,
        replaced: &HashSet<BinaryRow>,
    ) -> Result<Option<Vec<IndexFileMeta>>> {
        let (index, new_files) = (live.index(), &self.committable.index_files);
        if self.kind == CommitKind::Compact || new_files.is_empty() && replaced.is_empty() {
            return Ok(None);
        }
        if let Some(other) = index.other_types.first() {
            return Err(Error::unsupported(format!(
                "the table has an index of type {other:?}, which Alluvium cannot update"
            )));
        }
        let kept =
            index.hash_files.iter().filter(|file| !replaced.contains(&file.bucket.partition));
        let by_bucket: BTreeMap<_, _> =
            kept.chain(new_files).map(|file| (&file.bucket, file)).collect();
        Ok(Some(by_bucket.into_values().cloned().collect()))
    }

    fn next_snapshot(
        &self,
        own_manifests: &[ManifestMeta],
        written: &mut Vec<String>,
    ) -> Result<Snapshot> {
        let (store, manifests) = (self.store, self.store.manifests());
        let schema_id = self.latest_schema_id()?;
        let latest = store.snapshots().latest()?;
        let latest = latest.as_ref();
        let basis = store.with_live_files(latest, |live| self.basis(latest, live))?;
        let mut delta = manifests.write_entries(&basis.deletions, written)?;
        delta.extend_from_slice(own_manifests);
        let delta = manifests.write_list(&delta, written)?;
        let base = manifest_merge::merge(store, basis.manifests, written)?;
        let base = manifests.write_list(&base, written)?;
        let index_manifest = match &basis.index_files {
            None => latest.and_then(|latest| latest.index_manifest.clone()),
            Some(files) if files.is_empty() => None,
            Some(files) => Some(manifests.write_index(files, written)?),
        };

        let mut properties = self.committable.properties.clone();
        properties.extend(
            basis
                .max_sequence_number
                .map(|max| (Snapshot::MAX_SEQUENCE_NUMBER.into(), max.to_string())),
        );
        let signed_count = |entry: &ManifestEntry| match entry.kind {
            EntryKind::Add => entry.file.row_count as i64,
            EntryKind::Delete => -(entry.file.row_count as i64),
        };
        let delta_record_count: i64 =
            self.entries.iter().chain(&basis.deletions).map(signed_count).sum();
        Ok(Snapshot {
            version: Some(Snapshot::VERSION),
            uuid: Some(Uuid::new_v4().to_string()),
            id: latest.map_or(1, |latest| latest.id + 1),
            schema_id,
            base_manifest_list: base.file_name,
            base_manifest_list_size: Some(base.file_size_bytes),
            delta_manifest_list: delta.file_name,
            delta_manifest_list_size: Some(delta.file_size_bytes),
            index_manifest,
            commit_user: self.user.to_owned(),
            commit_identifier: self.committable.identifier,
            commit_kind: self.kind,
            time_millis: chrono::Utc::now().timestamp_millis(),
            total_record_count: Some(basis.record_count + delta_record_count),
            delta_record_count: Some(delta_record_count),
            watermark: latest.and_then(|latest| latest.watermark),
            statistics: latest
                .filter(|l| l.schema_id == schema_id)
                .and_then(|l| l.statistics.clone()),
            properties: Some(properties).filter(|properties| !properties.is_empty()),
            next_row_id: latest.and_then(|latest| latest.next_row_id).or(Some(0)),
        })
    }

    fn latest_schema_id(&self) -> Result<i64> {
        let dropped =
            || Error::not_found(format!("{} was dropped", self.store.storage().location()));
        let schema = self.store.schemas().latest()?.ok_or_else(dropped)?;
        if schema.id != self.store.schema().id {
            self.store.check_still_writable(schema.clone())?;
        }
        Ok(schema.id)
    }

    /// The table-wide maximum that `write.sequence-number-init-mode` = `snapshot` keeps.
    fn max_sequence_number(&self, latest: Option<&Snapshot>, live: &LiveFiles) -> Option<i64> {
        if !self.store.options().merge.sequence_from_snapshot {
            return None;
        }
        let of_files = || live.all_files().map(|file| file.meta.max_sequence_number).max();
        let previous = latest.and_then(Snapshot::max_sequence_number).or_else(of_files);
        previous.max(self.entries.iter().map(|entry| entry.file.max_sequence_number).max())
    }
}

/// Up to half as long again, so that jobs which collided do not collide again.
fn with_jitter(wait: Duration) -> Duration {
    wait.saturating_add(wait / 512 * u32::from(Uuid::new_v4().as_bytes()[0]))
}
