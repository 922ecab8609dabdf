//! Publishes one snapshot:
//!
//! 1. Write the delta manifests, once.
//! 2. Check the changes against the latest snapshot.
//! 3. Write the base list, merging manifests if they have become many.
//! 4. Create the next snapshot file, unless another job was faster; then go back to 2.
//!
//! An error in step 4 hides the outcome, so nothing is deleted after one.

use std::time::{Duration, Instant};

use alluvium_core::{Error, ErrorKind, Result};
use alluvium_format::{
    CommitKind, EntryKind, LiveFiles, ManifestEntry, ManifestListRef, Snapshot, TableStore,
};
use uuid::Uuid;

use crate::{Committable, Precondition, conflicts, manifest_merge};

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
        let delta = manifests.write_list(&delta, written)?;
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

    fn next_snapshot(
        &self,
        delta: &ManifestListRef,
        written: &mut Vec<String>,
    ) -> Result<Snapshot> {
        let store = self.store;
        let schema_id = self.latest_schema_id()?;
        let latest = store.snapshots().latest()?;
        let latest = latest.as_ref();
        let (manifests, previous_record_count, max_sequence_number) =
            store.with_live_files(latest, |live| {
                for precondition in self.preconditions {
                    precondition.check(store, self.user, latest, live)?;
                }
                conflicts::check(store, live, &self.entries)?;
                let recorded_count = latest.and_then(|latest| latest.total_record_count);
                let record_count = || live.all_files().map(|file| file.meta.row_count as i64).sum();
                Ok((
                    live.manifests().to_vec(),
                    recorded_count.unwrap_or_else(record_count),
                    self.max_sequence_number(latest, live),
                ))
            })?;
        let base = manifest_merge::merge(store, manifests, written)?;
        let base = store.manifests().write_list(&base, written)?;

        let mut properties = self.committable.properties.clone();
        properties.extend(
            max_sequence_number.map(|max| (Snapshot::MAX_SEQUENCE_NUMBER.into(), max.to_string())),
        );
        let signed_count = |entry: &ManifestEntry| match entry.kind {
            EntryKind::Add => entry.file.row_count as i64,
            EntryKind::Delete => -(entry.file.row_count as i64),
        };
        let delta_record_count: i64 = self.entries.iter().map(signed_count).sum();
        Ok(Snapshot {
            version: Some(Snapshot::VERSION),
            uuid: Some(Uuid::new_v4().to_string()),
            id: latest.map_or(1, |latest| latest.id + 1),
            schema_id,
            base_manifest_list: base.file_name,
            base_manifest_list_size: Some(base.file_size_bytes),
            delta_manifest_list: delta.file_name.clone(),
            delta_manifest_list_size: Some(delta.file_size_bytes),
            index_manifest: latest.and_then(|latest| latest.index_manifest.clone()),
            commit_user: self.user.to_owned(),
            commit_identifier: self.committable.identifier,
            commit_kind: self.kind,
            time_millis: chrono::Utc::now().timestamp_millis(),
            total_record_count: Some(previous_record_count + delta_record_count),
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
