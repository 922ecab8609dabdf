//! Expires the snapshots before some id, the *end*:
//!
//! 1. Collect the data files that the snapshots up to the end deleted, and the metadata of those
//!    before it.
//! 2. Spare what the end, a later overwrite, a tag or a branch names. An upgraded file is deleted
//!    and added under one name, and is spared like any other that is still live.
//! 3. Delete the snapshot files, oldest first, and then the rest.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use alluvium_core::options::Retention;
use alluvium_core::{ErrorKind, Result, SnapshotIdentity};
use alluvium_format::{CommitKind, EntryKind, Snapshot};
use alluvium_io::{millis_of, unless};
use alluvium_meta::{LoadedTable, TableVersion};

use super::references::{References, changelog_paths, data_paths, metadata_paths};
use super::{DeletionMode, Deletions};
use crate::job::displacement;
use crate::publish::hooks;

#[derive(Debug)]
pub(super) struct SnapshotExpiry {
    table: Arc<LoadedTable>,
    /// The last end, so that the next reads only the manifests that are new.
    end_version: Option<TableVersion>,
    /// The earliest id, and the time before which it is too young.
    quiet: Option<(i64, i64)>,
    /// The OVERWRITE snapshots after the last end.
    overwrites: Vec<Snapshot>,
    /// Up to where they were looked for.
    last_searched: Option<SnapshotIdentity>,
    /// The snapshots from this one on stay, as an automatic tag may be due for them.
    pub first_untagged_id: Option<i64>,
}

impl SnapshotExpiry {
    pub(super) fn new(table: &Arc<LoadedTable>) -> Self {
        Self {
            table: table.clone(),
            end_version: None,
            quiet: None,
            overwrites: Vec::new(),
            last_searched: None,
            first_untagged_id: None,
        }
    }

    /// Whether the last run showed that nothing can be due with `latest_id` as the latest.
    pub(super) fn is_quiet(&self, retention: Retention, latest_id: i64) -> bool {
        latest_id <= retention.min_count as i64
            || self.quiet.is_some_and(|(earliest_id, until_millis)| {
                latest_id - earliest_id < retention.max_count as i64
                    && self.table.context().clock().now_millis() < until_millis
            })
    }

    pub(super) fn run(
        &mut self,
        retention: Retention,
        mode: DeletionMode,
        deleted: &mut Deletions,
    ) -> Result<()> {
        let table = self.table.clone();
        let Some(latest) = table.snapshots().latest()? else { return Ok(()) };
        // After the latest was read, so that a listing which overlaps commits shows no false gap.
        let mut ids = table.snapshots().ids()?;
        ids.retain(|&id| id <= latest.id);
        let Some((expiring, end)) = self.choose(&ids, retention, deleted)? else { return Ok(()) };
        let mut kept = References::default();
        let paths = match self.plan(&expiring, &end, &mut kept, deleted) {
            // Another job is expiring them.
            Err(error)
                if error.kind() == ErrorKind::NotFound
                    && !table.snapshots().has(&end.identity())? =>
            {
                return Ok(());
            }
            planned => planned?,
        };
        if mode == DeletionMode::Delete {
            hooks::before_expiry(&table, end.id)?;
            match displacement::announce_expiry(&table, &expiring) {
                // Neither a full store nor a damaged record must keep snapshots from expiring.
                Err(error) if !error.is_transient() => {
                    tracing::warn!("a job is not told of an expiry: {error}")
                }
                announced => announced?,
            }
            if !self.delete_snapshots(&expiring, &end, deleted)? {
                return Ok(());
            }
            hooks::before_deletion(&table)?;
            self.spare_tags_and_branches(expiring[0].id, end.id, &mut kept, deleted)?;
        }
        tracing::info!("expiry: snapshots {} to {}", expiring[0].id, end.id - 1);
        deleted.snapshots.extend(expiring.iter().map(|snapshot| snapshot.id));
        deleted.delete_files(&table, paths.into_iter().filter(|path| !kept.contains(path)), mode)
    }

    /// The snapshots that are due, and the end.
    fn choose(
        &mut self,
        ids: &[i64],
        retention: Retention,
        deleted: &Deletions,
    ) -> Result<Option<(Vec<Snapshot>, Snapshot)>> {
        let (Some(&earliest_id), Some(&latest_id)) = (ids.first(), ids.last()) else {
            return Ok(None);
        };
        let last_end_id = (latest_id + 1 - retention.min_count as i64)
            .min(self.first_unread_id(deleted)?)
            .min(self.first_untagged_id.unwrap_or(i64::MAX));
        let mut candidates = Vec::new();
        for &id in ids
            .iter()
            .take_while(|&&id| id <= last_end_id)
            .take(retention.step_count.saturating_add(1))
        {
            let Some(snapshot) = self.table.snapshots().find(id)? else { return Ok(None) };
            // A snapshot's age counts from when the next one replaced it.
            let due_millis = snapshot.time_millis.saturating_add(millis_of(retention.time));
            if id > earliest_id
                && latest_id - id + 1 < retention.max_count as i64
                && self.table.context().clock().now_millis() < due_millis
            {
                self.quiet = Some((id - 1, due_millis));
                break;
            }
            candidates.push(snapshot);
        }
        let end = candidates.pop().filter(|_| !candidates.is_empty());
        Ok(end.map(|end| (candidates, end)))
    }

    fn first_unread_id(&self, deleted: &Deletions) -> Result<i64> {
        let consumers = self
            .table
            .consumers()
            .all()?
            .into_iter()
            .filter(|consumer| !deleted.consumers.contains(&consumer.id));
        let Some(id) = consumers.map(|consumer| consumer.next_snapshot_id).min() else {
            return Ok(i64::MAX);
        };
        // The rows that an overwrite retracts are in the files of the snapshot before it.
        let next = self.table.snapshots().find(id)?;
        Ok(id - i64::from(next.is_some_and(|next| next.commit_kind == CommitKind::Overwrite)))
    }

    /// The paths that may go, unless `kept` has them.
    fn plan(
        &mut self,
        expiring: &[Snapshot],
        end: &Snapshot,
        kept: &mut References,
        deleted: &Deletions,
    ) -> Result<Vec<String>> {
        self.find_overwrites(end.id)?;
        let table = self.table.layout();
        let mut metadata = BTreeSet::new();
        let mut paths = Vec::new();
        // Java deletes a snapshot's file last, so a crash of its own leaves one without the rest.
        for snapshot in expiring {
            let own = unless(ErrorKind::NotFound, metadata_paths(table, snapshot))?;
            metadata.extend(own.unwrap_or_default());
            let changelog = unless(ErrorKind::NotFound, changelog_paths(table, snapshot))?;
            paths.extend(changelog.unwrap_or_default());
        }
        let mut buckets = HashSet::new();
        for snapshot in expiring.iter().skip(1).chain([end]) {
            let found = table.manifests().for_each_change(snapshot, EntryKind::Delete, |entry| {
                paths.extend(data_paths(table, &entry.bucket, &entry.file)?);
                buckets.insert(entry.bucket);
                Ok(())
            });
            unless(ErrorKind::NotFound, found)?;
        }
        let end_version = self.end_version.insert(self.table.past_version(end)?);
        for bucket in buckets {
            for file in end_version.bucket(&bucket)?.files {
                kept.add_data_file(&file);
            }
        }
        kept.add_paths(metadata_paths(table, end)?);
        // Java can bring old files back, by a rollback that it commits as an overwrite.
        for overwrite in &self.overwrites {
            kept.add_paths(metadata_paths(table, overwrite)?);
            table.manifests().for_each_change(overwrite, EntryKind::Add, |entry| {
                kept.add_data_file(&entry.file);
                Ok(())
            })?;
        }
        self.spare_tags_and_branches(expiring[0].id, end.id, kept, deleted)?;
        paths.extend(metadata);
        paths.sort_unstable();
        paths.dedup();
        Ok(paths)
    }

    fn find_overwrites(&mut self, end_id: i64) -> Result<()> {
        let snapshots = self.table.snapshots();
        let found = &mut self.overwrites;
        let last = &mut self.last_searched;
        if !last.as_ref().map_or(Ok(false), |last| snapshots.has(last))? {
            *found = Vec::new();
            *last = None;
        }
        found.retain(|snapshot| snapshot.id > end_id);
        while let Some(next) =
            snapshots.find(last.as_ref().map_or(end_id, |last| last.id.max(end_id)) + 1)?
        {
            *last = Some(next.identity());
            found.extend(Some(next).filter(|next| next.commit_kind == CommitKind::Overwrite));
        }
        Ok(())
    }

    /// A file that is in an older tag and in the earliest snapshot is in every tag between them.
    fn spare_tags_and_branches(
        &self,
        earliest_id: i64,
        end_id: i64,
        kept: &mut References,
        deleted: &Deletions,
    ) -> Result<()> {
        let mut tags = self.table.tags().all()?;
        tags.retain(|tag| tag.snapshot.id < end_id && !deleted.tags.contains(&tag.name));
        let older_count = tags.partition_point(|tag| tag.snapshot.id < earliest_id);
        for (position, tag) in tags.iter().enumerate().rev() {
            let is_there = kept.add_tag(self.table.layout(), &self.table.tags(), tag)?;
            if is_there && position < older_count {
                break;
            }
        }
        kept.add_branches(self.table.layout())
    }

    /// Deletes the snapshots' own files, unless a rollback has started. Moving the hint tells one
    /// that starts later.
    fn delete_snapshots(
        &self,
        expiring: &[Snapshot],
        end: &Snapshot,
        deleted: &Deletions,
    ) -> Result<bool> {
        let snapshots = self.table.snapshots().files();
        match snapshots.set_earliest_hint(end.id) {
            // The store is full, most likely, and deleting is the way to make room.
            Err(error) if error.kind() == ErrorKind::Io && !error.is_transient() => {
                return self.delete_without_hint(expiring, end, deleted);
            }
            moved => moved?,
        }
        if self.first_unread_id(deleted)? < end.id || !snapshots.has(&end.identity())? {
            let earliest_id = snapshots.ids()?.first().copied().unwrap_or(expiring[0].id);
            return snapshots.set_earliest_hint(earliest_id).map(|()| false);
        }
        for snapshot in expiring {
            snapshots.withdraw(&snapshot.identity())?;
        }
        Ok(true)
    }

    /// Each deletion is its own mark: a rollback that starts later misses its snapshot, and one
    /// that has started gets it back, into the room that the deletion has made.
    fn delete_without_hint(
        &self,
        expiring: &[Snapshot],
        end: &Snapshot,
        deleted: &Deletions,
    ) -> Result<bool> {
        let snapshots = self.table.snapshots().files();
        for snapshot in expiring {
            if self.first_unread_id(deleted)? < end.id || !snapshots.has(&end.identity())? {
                return Ok(false);
            }
            snapshots.withdraw(&snapshot.identity())?;
            if self.first_unread_id(deleted)? <= snapshot.id {
                return snapshots.create(snapshot).map(|_| false);
            }
        }
        // Readers list the snapshots if the hint names one that is gone.
        if let Err(error) = snapshots.set_earliest_hint(end.id) {
            tracing::info!("the snapshots have expired, but their hint is stale: {error}");
        }
        Ok(true)
    }
}
