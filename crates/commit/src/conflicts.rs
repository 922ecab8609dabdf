//! Whether changes still fit the table, which other jobs may have changed meanwhile.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use alluvium_core::options::TableKind;
use alluvium_core::{CommitMessage, DataFileMeta, Error, ErrorKind, FileIdentity, Result};
use alluvium_format::{CommitKind, EntryKind, LiveFiles, ManifestEntry, TableStore};

use crate::key_range::KeyRange;

/// The way out of most conflicts.
pub const SHARING_ADVICE: &str = "Jobs that share a table should have the option 'write-only' = 'true', \
                                 beside one `alluvium compact --watch`";

/// An upgraded file can be at its new level by another job's compaction, so only new ones count.
pub(crate) fn check_not_committed(
    store: &TableStore,
    live: &LiveFiles,
    entries: &[ManifestEntry],
    kind: CommitKind,
) -> Result<()> {
    let moved: HashSet<_> = entries
        .iter()
        .filter(|entry| kind == CommitKind::Compact && entry.kind == EntryKind::Delete)
        .map(|entry| &entry.file.file_name)
        .collect();
    let mut added = entries.iter().filter(|entry| !moved.contains(&entry.file.file_name));
    match added.find(|entry| live.contains(&entry.bucket, &entry.file)) {
        None => Ok(()),
        Some(ManifestEntry { bucket, file, .. }) => Err(Error::new(
            ErrorKind::AlreadyExists,
            format!("{}: {} is committed already", store.bucket_label(bucket), file.file_name),
        )),
    }
}

pub(crate) fn check_bucket_counts(
    store: &TableStore,
    live: &LiveFiles,
    messages: &[CommitMessage],
) -> Result<()> {
    for CommitMessage { bucket, total_buckets, .. } in
        messages.iter().filter(|message| !message.new_files.is_empty())
    {
        if let Some(other) = live.other_bucket_count(bucket, *total_buckets) {
            return Err(Error::conflict(format!(
                "{}: another job rescaled the data to {other} buckets",
                store.bucket_label(bucket)
            )));
        }
    }
    Ok(())
}

/// The messages whose compaction no longer fits.
pub(crate) fn lost_compactions(
    store: &TableStore,
    live: &LiveFiles,
    messages: &[CommitMessage],
) -> Result<Vec<usize>> {
    let (mut lost, mut compacted_buckets) = (Vec::new(), HashSet::new());
    for (index, message) in
        messages.iter().enumerate().filter(|(_, message)| message.has_compaction())
    {
        let cause = match compacted_buckets.insert(&message.bucket) {
            true => obstacle(store, live, message)?,
            false => Some("another writer of this commit compacts it too".into()),
        };
        if let Some(cause) = cause {
            tracing::info!("compaction dropped: {}: {cause}", store.bucket_label(&message.bucket));
            lost.push(index);
        }
    }
    Ok(lost)
}

fn obstacle(
    store: &TableStore,
    live: &LiveFiles,
    message: &CommitMessage,
) -> Result<Option<String>> {
    let mut others: HashMap<_, _> =
        live.files(&message.bucket).map(|file| (file.meta.identity(), &*file.meta)).collect();
    for input in &message.compact_before {
        // A queue's file keeps its name when it is renumbered.
        if others
            .remove(&input.identity())
            .is_none_or(|live| live.min_sequence_number != input.min_sequence_number)
        {
            return Ok(Some(format!("{} is no longer in the table", input.file_name)));
        }
    }
    if let Some(cause) =
        stale_vectors(store, live, message).or_else(|| stale_lookups(store, live, message))
    {
        return Ok(Some(cause.into()));
    }
    if store.options().bucket.kind == TableKind::Append {
        return Ok(None);
    }
    let files_after =
        others.values().copied().chain(message.compact_after.iter().map(AsRef::as_ref));
    if let Some(level) = overlapping_level(store, files_after)? {
        return Ok(Some(format!("another job has compacted the same keys into level {level}")));
    }
    // The compaction may have dropped a delete, believing that no older row is left to hide. In a
    // queue it may have joined files that are no neighbours.
    message.known_files.iter().for_each(|file| _ = others.remove(&file.identity()));
    for unseen in others.into_values() {
        let range = KeyRange::of(store, unseen)?;
        for input in message
            .compact_before
            .iter()
            .filter(|input| unseen.min_sequence_number <= input.max_sequence_number)
        {
            if range.overlaps(&KeyRange::of(store, input)?) {
                return Ok(Some(format!("it has not seen the older rows in {}", unseen.file_name)));
            }
        }
    }
    Ok(None)
}

/// Rows that another job has deleted meanwhile would come back.
fn stale_vectors(
    store: &TableStore,
    live: &LiveFiles,
    message: &CommitMessage,
) -> Option<&'static str> {
    let mut files = live.vector_files(&message.bucket).iter();
    let is_stale = match store.layout().has_key() {
        true => files.map(|file| &file.file_name).ne(&message.known_vector_files),
        false => files.any(|file| message.compact_before.iter().any(|input| file.covers(input))),
    };
    is_stale.then_some("another job has changed the deletion vectors")
}

/// Lookups and changelogs rest on all files above level 0, and not only on the inputs.
fn stale_lookups(
    store: &TableStore,
    live: &LiveFiles,
    message: &CommitMessage,
) -> Option<&'static str> {
    fn settled<'a>(files: impl Iterator<Item = &'a Arc<DataFileMeta>>) -> HashSet<FileIdentity> {
        files.filter(|file| file.level > 0).map(|file| file.identity()).collect()
    }
    let are_others_as_known = || {
        &settled(live.files(&message.bucket).map(|file| &file.meta))
            - &settled(message.compact_before.iter())
            == &settled(message.known_files.iter()) - &settled(message.compact_after.iter())
    };
    (store.options().owes_compaction(0) && !are_others_as_known())
        .then_some("another job has compacted the levels that it looked into")
}

/// Above level 0, a level's files must not overlap.
fn overlapping_level<'a>(
    store: &TableStore,
    files: impl Iterator<Item = &'a DataFileMeta>,
) -> Result<Option<u32>> {
    let ranges = files
        .filter(|file| file.level > 0)
        .map(|file| Ok((file.level, KeyRange::of(store, file)?)));
    let mut ranges = ranges.collect::<Result<Vec<_>>>()?;
    ranges.sort();
    let mut neighbours = ranges.array_windows();
    let overlap = neighbours
        .find(|[(level, range), (next_level, next)]| level == next_level && !range.precedes(next));
    Ok(overlap.map(|[(level, _), _]| *level))
}
