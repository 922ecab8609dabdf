//! The tasks that say what changed: in one snapshot, or between two.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use alluvium_core::options::{ChangelogProducer, IncrementalMode, ScanOptions, TableKind};
use alluvium_core::{Error, ErrorKind, Predicate, Result, Version};
use alluvium_format::{CommitKind, EntryKind, ManifestMeta, Snapshot};
use alluvium_io::unless;
use alluvium_mergetree::{Differences, Retracts};
use alluvium_meta::{BucketFiles, LoadedTable};

use super::buckets::reading_order;
use super::pruning::Pruner;
use super::{history, overwrite};
use crate::task::{ScanTask, guard_narrowed, tasks_of};

/// A snapshot's changes, unmerged. Unless the options give a mode, they are its changelog if the
/// table had a producer then, and else its new files. An overwrite's are its old rows and its new.
pub(crate) fn of_snapshot(
    pruner: &mut Pruner,
    snapshot: &Snapshot,
    options: &ScanOptions,
    retracts: Retracts,
) -> Result<Vec<ScanTask>> {
    if has_other_key(pruner.table(), snapshot)? {
        return Err(Error::unsupported(format!(
            "the table has been rebuilt under another primary key, so the changes of snapshot {} \
             cannot be given; read it anew from its current rows, which a consumer does with \
             ⟨option: consumer.ignore-progress=true⟩",
            snapshot.id
        )));
    }
    if snapshot.commit_kind == CommitKind::Overwrite {
        if options.streams_overwrites {
            let tasks = overwrite::changes(pruner, snapshot, retracts)?;
            return guard_narrowed(pruner.table().layout(), snapshot, tasks);
        }
        tracing::warn!("snapshot {} is an overwrite, which the options pass over", snapshot.id);
    }
    let all_bucket_files = changed_splits(pruner, snapshot, options.incremental_mode)?;
    let tasks = tasks_of(all_bucket_files, |bucket_files| pruner.unmerged(bucket_files))?;
    guard_narrowed(pruner.table().layout(), snapshot, tasks)
}

/// Whether a snapshot adds or replaces files of another primary key than the table has now.
fn has_other_key(table: &LoadedTable, snapshot: &Snapshot) -> Result<bool> {
    let is_overwrite = snapshot.commit_kind == CommitKind::Overwrite && snapshot.id > 1;
    let replaced = if is_overwrite { table.snapshots().find(snapshot.id - 1)? } else { None };
    Ok(table.is_keyed_unlike(snapshot)?
        || replaced.map_or(Ok(false), |own| table.is_keyed_unlike(&own))?)
}

/// The files that a stream reads for a snapshot.
pub fn files_of_changes(table: &Arc<LoadedTable>, snapshot: &Snapshot) -> Result<Vec<BucketFiles>> {
    if has_other_key(table, snapshot)? {
        return Ok(Vec::new());
    }
    if snapshot.commit_kind == CommitKind::Overwrite {
        // No stream can read an overwrite once the rows that it replaced have expired.
        let all_bucket_files =
            unless(ErrorKind::NotFound, overwrite::removed_and_added(table, snapshot))?;
        return Ok(all_bucket_files.into_iter().flatten().flatten().collect());
    }
    changed_splits(&mut Pruner::new(table, &Predicate::default())?, snapshot, None)
}

pub(crate) fn changed_splits(
    pruner: &mut Pruner,
    snapshot: &Snapshot,
    mode: Option<IncrementalMode>,
) -> Result<Vec<BucketFiles>> {
    let table = pruner.table().clone();
    let had_producer = ChangelogProducer::of(&*table.layout().schemas().get(snapshot.schema_id)?)?
        != ChangelogProducer::None;
    let reads_changelog = mode.map_or(had_producer, |mode| mode == IncrementalMode::Changelog);
    if reads_changelog
        && !had_producer
        && table.layout().manifests().changelog(snapshot)?.is_empty()
    {
        return Err(Error::invalid_argument(format!(
            "the table has no 'changelog-producer' at snapshot {}, so read its delta or a diff",
            snapshot.id
        )));
    }
    Ok(match snapshot.commit_kind {
        CommitKind::Overwrite => Vec::new(),
        _ if reads_changelog => (table.layout().manifests().changelog(snapshot))
            .and_then(|manifests| splits_in(pruner, manifests))
            .map_err(|error| error.context(format!("the changelog of snapshot {}", snapshot.id)))?,
        CommitKind::Append => splits_in(pruner, table.layout().manifests().delta(snapshot)?)?,
        _ => Vec::new(),
    })
}

/// The changes after one state, up to and with another.
pub(crate) fn between(
    pruner: &mut Pruner,
    [start, end]: [&Version; 2],
    options: &ScanOptions,
    retracts: Retracts,
) -> Result<Vec<ScanTask>> {
    let table = pruner.table().clone();
    let [start, end] = [history::resolved(&table, start)?, history::resolved(&table, end)?];
    let are_tags = matches!((&start, &end), (Version::Tag(_), Version::Tag(_)))
        && !options.takes_tags_as_snapshots;
    let mode = options.incremental_mode.or(are_tags.then_some(IncrementalMode::Diff));
    let start_id = id_of(&table, &start)?;
    let end_id = id_of(&table, &end)?;
    if start_id > end_id
        || matches!((&start, &end), (Version::Time(start), Version::Time(end)) if start > end)
    {
        return Err(Error::invalid_argument(format!(
            "the start, {start}, is after the end, {end}"
        )));
    }
    if mode == Some(IncrementalMode::Diff) {
        let state =
            |version, id| (id > 0).then(|| history::snapshot_of(&table, version)).transpose();
        let states = [state(&start, start_id)?, state(&end, end_id)?];
        let mut tasks = diff(pruner, &states)?;
        for snapshot in states.iter().flatten() {
            tasks = guard_narrowed(table.layout(), snapshot, tasks)?;
        }
        return Ok(tasks);
    }
    tasks_of(start_id + 1..=end_id, |id| {
        of_snapshot(pruner, &table.snapshots().get(id)?, options, retracts)
    })
}

/// The empty table before the first snapshot is 0.
fn id_of(table: &LoadedTable, version: &Version) -> Result<i64> {
    match *version {
        // The start itself is not read, and may have expired.
        Version::Snapshot(id)
            if (0..=table.snapshots().latest()?.map_or(0, |latest| latest.id)).contains(&id) =>
        {
            Ok(id)
        }
        Version::Time(millis)
            if table.snapshots().find(1)?.is_some_and(|first| first.time_millis > millis) =>
        {
            Ok(0)
        }
        _ => Ok(history::snapshot_of(table, version)?.id),
    }
}

/// As in Java, level 0 counts even where batch reads leave it out.
fn diff(pruner: &mut Pruner, snapshots: &[Option<Snapshot>; 2]) -> Result<Vec<ScanTask>> {
    let table = pruner.table().clone();
    let mut buckets = BTreeMap::new();
    let mut bucket_counts = BTreeMap::new();
    for (side, snapshot) in snapshots.iter().enumerate() {
        if let Some(snapshot) = snapshot {
            table.check_merges_alike(snapshot)?;
        }
        let (version, passing) = pruner.buckets_of(snapshot.as_ref())?;
        for bucket in passing {
            let bucket_files = version.bucket(&bucket)?;
            if bucket_files.files.is_empty() {
                continue;
            }
            let count = *bucket_counts
                .entry(bucket_files.bucket.partition.clone())
                .or_insert(bucket_files.total_buckets);
            if count != bucket_files.total_buckets && table.layout().record_layout().has_key() {
                return Err(Error::unsupported(format!(
                    "{} was rescaled between the two states, so they cannot be compared",
                    table.layout().bucket_label(&bucket_files.bucket)
                )));
            }
            let empty = BucketFiles {
                files: Vec::new(),
                deletion_vector_files: Vec::new(),
                ..bucket_files.clone()
            };
            let order = reading_order(table.layout(), &bucket_files.bucket)?;
            buckets.entry(order).or_insert_with(|| [empty.clone(), empty])[side] = bucket_files;
        }
    }
    let changed = buckets.into_values().filter(|[before, after]| {
        before.files != after.files || before.deletion_vector_files != after.deletion_vector_files
    });
    if !table.layout().record_layout().has_key() {
        return tasks_of(changed, |states| pruner.unmerged(new_files(&table, states)?));
    }
    // A key that has moved must leave its old bucket before it comes in the new one.
    let passes: &[_] = match table.options().bucket.kind {
        TableKind::FixedBucket => &[Differences { gone: true, new_or_changed: true }],
        _ => &[
            Differences { gone: true, new_or_changed: false },
            Differences { gone: false, new_or_changed: true },
        ],
    };
    let changed: Vec<_> = changed.collect();
    tasks_of(passes, |&shown| tasks_of(&changed, |states| pruner.diff(states, shown)))
}

/// Without a key, nothing tells a row that was rewritten from one that is new.
fn new_files(table: &LoadedTable, [before, mut after]: [BucketFiles; 2]) -> Result<BucketFiles> {
    let old_names: HashSet<_> = before.files.iter().map(|file| &file.file_name).collect();
    let file_count = after.files.len();
    after.files.retain(|file| !old_names.contains(&file.file_name));
    if file_count - after.files.len() == old_names.len()
        && before.deletion_vector_files == after.deletion_vector_files
    {
        Ok(after)
    } else {
        Err(Error::unsupported(format!(
            "{} was rewritten between the two states, and has no key to compare rows by; set 'incremental-between-scan-mode' = 'delta'",
            table.layout().bucket_label(&after.bucket)
        )))
    }
}

/// The files that these manifests add, by partition value and bucket, and within those as written.
fn splits_in(pruner: &mut Pruner, manifests: Vec<ManifestMeta>) -> Result<Vec<BucketFiles>> {
    let table = pruner.table().clone();
    let mut all_bucket_files = BTreeMap::new();
    for manifest in pruner.manifests(manifests) {
        for entry in table
            .layout()
            .manifests()
            .entries(&manifest)?
            .into_iter()
            .filter(|entry| entry.kind == EntryKind::Add)
        {
            let order = reading_order(table.layout(), &entry.bucket)?;
            let empty = BucketFiles {
                bucket: entry.bucket,
                total_buckets: entry.total_buckets,
                files: Vec::new(),
                deletion_vector_files: Vec::new(),
            };
            all_bucket_files.entry(order).or_insert(empty).files.push(entry.file);
        }
    }
    if table.options().bucket.kind == TableKind::Queue {
        for bucket_files in all_bucket_files.values_mut() {
            bucket_files.files.sort_by_key(|file| file.min_sequence_number)
        }
    }
    pruner.buckets(all_bucket_files.into_values().collect())
}
