//! Whether changes still fit the table, which other jobs may have changed meanwhile.

use std::collections::{BTreeMap, HashSet};

use alluvium_core::{BucketId, DataFileMeta, Error, ErrorKind, Result};
use alluvium_format::{EntryKind, LiveFiles, ManifestEntry, TableStore};

const ADVICE: &str = "Only one job may compact a bucket: give all other writers the option \
                      'write-only' = 'true'";

pub(crate) fn check(store: &TableStore, live: &LiveFiles, entries: &[ManifestEntry]) -> Result<()> {
    check_files(store, live, entries)?;
    let mut by_bucket: BTreeMap<&BucketId, Vec<&ManifestEntry>> = BTreeMap::new();
    entries.iter().for_each(|entry| by_bucket.entry(&entry.bucket).or_default().push(entry));
    by_bucket.into_iter().try_for_each(|(bucket, entries)| {
        check_bucket_count(live, bucket, entries[0].total_buckets)
            .and_then(|()| check_key_ranges(store, live, bucket, &entries))
            .and_then(|()| check_sequence_numbers(store, live, bucket, &entries))
            .map_err(|error| error.context(store.bucket_label(bucket)))
    })
}

/// An overwrite needs no other check, as nothing else stays in its partitions.
pub(crate) fn check_files(
    store: &TableStore,
    live: &LiveFiles,
    entries: &[ManifestEntry],
) -> Result<()> {
    for ManifestEntry { kind, bucket, file, .. } in entries {
        let name = &file.file_name;
        let error = match (kind, live.contains(bucket, file)) {
            (EntryKind::Add, true) => {
                Error::new(ErrorKind::AlreadyExists, format!("{name} is committed already"))
            }
            (EntryKind::Delete, false) => {
                Error::conflict(format!("another job has removed {name}. {ADVICE}"))
            }
            _ => continue,
        };
        return Err(error.context(store.bucket_label(bucket)));
    }
    Ok(())
}

fn check_bucket_count(live: &LiveFiles, bucket: &BucketId, expected: i32) -> Result<()> {
    match live.other_bucket_count(bucket, expected) {
        Some(other) => {
            Err(Error::conflict(format!("another job rescaled the data to {other} buckets")))
        }
        None => Ok(()),
    }
}

/// Above level 0, a level's files must not overlap.
fn check_key_ranges(
    store: &TableStore,
    live: &LiveFiles,
    bucket: &BucketId,
    entries: &[&ManifestEntry],
) -> Result<()> {
    if !store.layout().has_key() {
        return Ok(());
    }
    let files_of =
        |kind| entries.iter().filter(move |entry| entry.kind == kind).map(|entry| &*entry.file);
    let levels: HashSet<_> =
        files_of(EntryKind::Add).map(|file| file.level).filter(|&level| level > 0).collect();
    let deleted: HashSet<_> = files_of(EntryKind::Delete).map(DataFileMeta::identity).collect();
    let key_types = store.layout().key_types();
    let mut ranges = (live.files(bucket).map(|file| &*file.meta).chain(files_of(EntryKind::Add)))
        .filter(|file| levels.contains(&file.level) && !deleted.contains(&file.identity()))
        .map(|file| {
            Ok((file.level, file.min_key.decode(&key_types)?, file.max_key.decode(&key_types)?))
        })
        .collect::<Result<Vec<_>>>()?;
    ranges.sort();
    match ranges.array_windows().find(|[left, right]| left.0 == right.0 && left.2 >= right.1) {
        None => Ok(()),
        Some([(level, ..), _]) => Err(Error::conflict(format!(
            "another job has compacted the same keys into level {level}. {ADVICE}"
        ))),
    }
}

/// A writer numbers its rows above those that it restored. If another job has since committed
/// higher numbers for the same keys, these newer rows would lose to that job's.
fn check_sequence_numbers(
    store: &TableStore,
    live: &LiveFiles,
    bucket: &BucketId,
    entries: &[&ManifestEntry],
) -> Result<()> {
    if !store.layout().has_key() || !store.options().merge.sequence_columns.is_empty() {
        return Ok(());
    }
    let key_types = store.layout().key_types();
    let precedes = |left: &DataFileMeta, right: &DataFileMeta| {
        Ok::<_, Error>(left.max_key.decode(&key_types)? < right.min_key.decode(&key_types)?)
    };
    for new in entries.iter().filter(|entry| entry.kind == EntryKind::Add && entry.file.level == 0)
    {
        for other in live
            .files(bucket)
            .filter(|other| other.meta.max_sequence_number >= new.file.min_sequence_number)
        {
            if !precedes(&new.file, &other.meta)? && !precedes(&other.meta, &new.file)? {
                return Err(Error::conflict(
                    "another job has written the same range of keys meanwhile, and its rows could hide \
                     these; write them again, or let a 'sequence.field' decide",
                ));
            }
        }
    }
    Ok(())
}
