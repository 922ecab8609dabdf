use std::sync::Arc;
use std::time::Duration;

use alluvium_core::{Error, ErrorKind, Result, excerpt};
use alluvium_format::Snapshot;
use alluvium_meta::{BucketFiles, LoadedTable, Scope, TableVersion, Tag};

use super::references::{References, data_paths, metadata_paths};
use super::{DeletionMode, Deletions};
use crate::publish::hooks;

/// Tags a snapshot, until it is deleted or `retention` has passed.
pub fn create_tag(
    table: &Arc<LoadedTable>,
    name: &str,
    snapshot: &Snapshot,
    retention: Option<Duration>,
) -> Result<Tag> {
    let tags = table.tags();
    let is_new = tags.create(name, snapshot, retention)?;
    let tag = tags.get(name)?;
    if tag.snapshot.identity() != snapshot.identity() {
        return Err(Error::new(
            ErrorKind::AlreadyExists,
            format!("tag {} exists already, for snapshot {}", excerpt(name), tag.snapshot.id),
        ));
    }
    let is_same =
        |other: &Tag| other.name != name && other.snapshot.identity() == snapshot.identity();
    if is_new && !table.snapshots().has(&snapshot.identity())? && !tags.all()?.iter().any(is_same) {
        tags.delete(name)?;
        return Err(Error::not_found(format!(
            "snapshot {} expired while it was being tagged",
            snapshot.id
        )));
    }
    hooks::notify(table);
    Ok(tag)
}

/// Deletes a tag, and the files that only it has kept.
pub fn delete_tag(
    table: &Arc<LoadedTable>,
    tag: &Tag,
    mode: DeletionMode,
    deleted: &mut Deletions,
) -> Result<()> {
    deleted.tags.push(tag.name.clone());
    let mut paths = Vec::new();
    if !table.snapshots().has(&tag.snapshot.identity())? {
        // A damaged tag must still be removable; `clean` finds its files.
        paths = paths_of(table, &tag.snapshot)
            .inspect_err(|error| tracing::warn!("the files of tag {:?} stay: {error}", tag.name))
            .unwrap_or_default();
    }
    let mut kept = References::default();
    if !paths.is_empty() {
        // Once before anything is deleted, to stop at what cannot be read.
        spare_others(table, deleted, &mut kept)?;
    }
    if mode == DeletionMode::Delete {
        table.tags().delete(&tag.name)?;
        hooks::before_deletion(table)?;
        if !paths.is_empty() {
            spare_others(table, &Deletions::default(), &mut kept)?;
        }
    }
    deleted.delete_files(table, paths.into_iter().filter(|path| !kept.contains(path)), mode)
}

fn paths_of(table: &LoadedTable, snapshot: &Snapshot) -> Result<Vec<String>> {
    let mut paths = Vec::from_iter(metadata_paths(table.layout(), snapshot)?);
    for bucket in TableVersion::read(table.layout(), snapshot)?.files(Scope::All)? {
        let BucketFiles { bucket, files, .. } = bucket?;
        for file in files {
            paths.extend(data_paths(table.layout(), &bucket, &file)?);
        }
    }
    Ok(paths)
}

/// Snapshots first: one that expires after they are read has its tag in place by then.
fn spare_others(table: &LoadedTable, deleted: &Deletions, kept: &mut References) -> Result<()> {
    kept.add_history(table.layout(), table.storage(), &deleted.tags)?;
    kept.add_branches(table.layout())
}
