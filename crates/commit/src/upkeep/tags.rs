use std::time::Duration;

use alluvium_core::{Error, ErrorKind, Result, excerpt};
use alluvium_format::{LiveFiles, Snapshot, TableStore, Tag};

use super::references::{References, data_paths, metadata_paths};
use super::{DeletionMode, Deletions};

/// Tags a snapshot, until it is deleted or `retention` has passed.
pub fn create_tag(
    store: &TableStore,
    name: &str,
    snapshot: &Snapshot,
    retention: Option<Duration>,
) -> Result<Tag> {
    let tags = store.tags();
    let is_new = tags.create(name, snapshot, retention)?;
    let tag = tags.get(name)?;
    if tag.snapshot.identity() != snapshot.identity() {
        return Err(Error::new(
            ErrorKind::AlreadyExists,
            format!("tag {} exists already, for snapshot {}", excerpt(name), tag.snapshot.id),
        ));
    }
    if is_new && !store.snapshots().has(&snapshot.identity())? {
        tags.delete(name)?;
        return Err(Error::not_found(format!(
            "snapshot {} expired while it was being tagged",
            snapshot.id
        )));
    }
    Ok(tag)
}

/// Deletes a tag, and the files that only it has kept.
pub fn delete_tag(
    store: &TableStore,
    tag: &Tag,
    mode: DeletionMode,
    deleted: &mut Deletions,
) -> Result<()> {
    deleted.tags.push(tag.name.clone());
    let mut paths = Vec::new();
    if !store.snapshots().has(&tag.snapshot.identity())? {
        // A damaged tag must still be removable; `clean` finds its files.
        paths = paths_of(store, &tag.snapshot)
            .inspect_err(|error| tracing::warn!("the files of tag {:?} stay: {error}", tag.name))
            .unwrap_or_default();
    }
    let mut kept = References::default();
    if !paths.is_empty() {
        // Once before anything is deleted, to stop at what cannot be read.
        spare_others(store, deleted, &mut kept)?;
    }
    if mode == DeletionMode::Delete {
        store.tags().delete(&tag.name)?;
        if !paths.is_empty() {
            spare_others(store, &Deletions::default(), &mut kept)?;
        }
    }
    deleted.delete_files(store, paths.into_iter().filter(|path| !kept.contains(path)), mode)
}

fn paths_of(store: &TableStore, snapshot: &Snapshot) -> Result<Vec<String>> {
    let mut paths = Vec::from_iter(metadata_paths(store, snapshot)?);
    let live = LiveFiles::default().advance(store.manifests(), Some(snapshot))?;
    for bucket in live.buckets() {
        for file in live.files(bucket) {
            paths.extend(data_paths(store, bucket, &file.meta)?);
        }
    }
    Ok(paths)
}

/// Snapshots first: one that expires after they are read has its tag in place by then.
fn spare_others(store: &TableStore, deleted: &Deletions, kept: &mut References) -> Result<()> {
    kept.add_history(store, store.storage(), &deleted.tags)?;
    kept.add_branches(store)
}
