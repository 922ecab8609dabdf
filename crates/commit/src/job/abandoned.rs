//! Finds the traces of a rollback in the manifest lists that no snapshot names any more.
//!
//! A commit that loses a race leaves its lists too, but nothing was built on those. The snapshots that a
//! rollback removes build on each other, so the manifests of one's delta end the next one's base:
//!
//! ```text
//! two lost races    base a b   delta x      base a b c   delta y
//! a rollback        base a b   delta x      base a b x   delta y
//! ```
//!
//! Before 1.2, Java's rollback deletes those lists too. So where such a release is at work, nothing
//! rules a rollback out.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use alluvium_core::{ErrorKind, Result};
use alluvium_format::Snapshot;
use alluvium_format::paths::{BRANCHES, CHANGELOGS, MANIFESTS, SNAPSHOTS};
use alluvium_io::Storage;
use alluvium_meta::{LoadedTable, TagStore};

/// Our own expiry deletes the lists a moment after their snapshots.
const EXPIRY_PATIENCE: Duration = Duration::from_secs(5);

/// Whether a rollback may have removed snapshots that were made at this time or later.
pub(super) fn has_rollback(table: &LoadedTable, since_millis: i64) -> Result<bool> {
    // Up to 1.0, a snapshot lacks the sizes of its lists. So does one of paimon-rust, which has a uuid.
    let is_of_old_release = |own: &Snapshot| {
        own.delta_manifest_list_size.is_none()
            && own.uuid.is_none()
            && own.time_millis >= since_millis
    };
    if snapshots_in(table.storage(), SNAPSHOTS, "snapshot-")?.iter().any(is_of_old_release) {
        return Ok(true);
    }
    if !has_abandoned_chain(table, since_millis)? {
        return Ok(false);
    }
    table.context().clock().sleep(EXPIRY_PATIENCE);
    has_abandoned_chain(table, since_millis)
}

fn has_abandoned_chain(table: &LoadedTable, since_millis: i64) -> Result<bool> {
    let storage = table.storage();
    let mut files = storage.list_files(MANIFESTS)?;
    // Listed after the files, so that each list of a snapshot is known as such.
    let mut kept = snapshots_in(storage, SNAPSHOTS, "snapshot-")?;
    kept.extend(table.tags().all()?.into_iter().map(|tag| tag.snapshot));
    kept.extend(snapshots_in(storage, CHANGELOGS, "changelog-")?);
    for name in storage.list_directories(BRANCHES)? {
        let branch = storage.child(&format!("{BRANCHES}/{name}"));
        kept.extend(snapshots_in(&branch, SNAPSHOTS, "snapshot-")?);
        kept.extend(TagStore::new(branch).all()?.into_iter().map(|tag| tag.snapshot));
    }
    let named = kept.iter().flat_map(|own| [&own.base_manifest_list, &own.delta_manifest_list]);
    let named = HashSet::<_>::from_iter(named);
    files.retain(|file| {
        file.name.starts_with("manifest-list-")
            && !file.is_unfinished()
            && file.modified_millis >= since_millis
            && !named.contains(&file.name)
    });
    let mut by_last = HashMap::<String, Vec<Vec<String>>>::new();
    for file in files {
        let manifests = match table.layout().manifests().unnamed_list(&file.name) {
            // It is deleted, or its writer was killed.
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Corrupt) => {
                continue;
            }
            read => read?,
        };
        let names = Vec::from_iter(manifests.into_iter().map(|own| own.file_name));
        let Some(last) = names.last() else { continue };
        let others = by_last.entry(last.clone()).or_default();
        let follows =
            |base: &[String], delta: &[String]| base.len() > delta.len() && base.ends_with(delta);
        if others.iter().any(|other| follows(other, &names) || follows(&names, other)) {
            return Ok(true);
        }
        others.push(names);
    }
    Ok(false)
}

fn snapshots_in(storage: &Storage, directory: &str, prefix: &str) -> Result<Vec<Snapshot>> {
    let read = |id| storage.read_json(&format!("{directory}/{prefix}{id}")).transpose();
    storage.list_numbered(directory, prefix)?.into_iter().filter_map(read).collect()
}
