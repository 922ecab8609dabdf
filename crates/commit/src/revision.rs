//! Whether another job has changed the rows that a commit read and now replaces.
//!
//! With a key, that is any record or overwrite since then in the range of the commit's keys. A
//! compaction changes no row, and is no obstacle. Without a key, rows are known by their place in a
//! file, so the files and their deletion vectors must be as they were.

use alluvium_core::options::TableKind;
use alluvium_core::{CommitMessage, Error, Removal, Result, Revision};
use alluvium_format::{CommitKind, ManifestEntry, TableStore};

use crate::key_range::KeyRange;
use crate::preconditions::TableState;

pub(crate) fn check(
    state: &TableState,
    revision: &Revision,
    messages: &[CommitMessage],
) -> Result<()> {
    let store = state.store;
    let conflict =
        |place: &str| Err(Error::conflict(format!("another job changed the same rows of {place}")));
    if state.was_rolled_back(revision.read.as_ref())? {
        return conflict("the table, by a rollback");
    }
    if let Some(stale) = revision.removals.iter().find(|removal| is_stale(state, removal)) {
        return conflict(&store.bucket_label(&stale.bucket));
    }
    if !store.layout().has_key() {
        return Ok(());
    }
    for id in revision.read.as_ref().map_or(0, |read| read.id) + 1
        ..=state.latest.map_or(0, |latest| latest.id)
    {
        let entries = match store.snapshots().find(id)? {
            Some(snapshot)
                if matches!(snapshot.commit_kind, CommitKind::Compact | CommitKind::Analyze) =>
            {
                continue;
            }
            Some(snapshot) => store.manifests().delta_entries(&snapshot)?,
            None => return conflict("the table, for all that its expired snapshots tell"),
        };
        for entry in &entries {
            if may_share_keys(store, entry, messages)? {
                return conflict(&store.bucket_label(&entry.bucket));
            }
        }
    }
    Ok(())
}

fn is_stale(state: &TableState, removal: &Removal) -> bool {
    let (live, bucket) = (state.live, &removal.bucket);
    let mut files = removal.removed_files.iter().chain(&removal.marked_files);
    // A queue's rewritten rows go to its end, and must not overtake newer ones.
    let last_number = removal.removed_files.iter().map(|file| file.max_sequence_number).max();
    let has_newer = state.store.options().bucket.kind == TableKind::Queue
        && last_number.is_some_and(|last| {
            live.files(bucket).any(|file| file.meta.max_sequence_number > last)
        });
    has_newer
        || !files.all(|file| live.contains(bucket, file))
        || live.vector_files(bucket) != removal.known_vector_files
}

fn may_share_keys(
    store: &TableStore,
    theirs: &ManifestEntry,
    messages: &[CommitMessage],
) -> Result<bool> {
    let is_near = |message: &&CommitMessage| match store.options().bucket.kind {
        TableKind::CrossPartition => true,
        TableKind::FixedBucket if message.total_buckets == theirs.total_buckets => {
            message.bucket == theirs.bucket
        }
        _ => message.bucket.partition == theirs.bucket.partition,
    };
    let range = KeyRange::of(store, &theirs.file)?;
    for ours in messages.iter().filter(is_near).flat_map(|message| &message.new_files) {
        if range.overlaps(&KeyRange::of(store, ours)?) {
            return Ok(true);
        }
    }
    Ok(false)
}
