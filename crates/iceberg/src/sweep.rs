//! Finds the files in the metadata's directory that no snapshot needs any more.
//!
//! A file's name starts with the id of the snapshot that it was written for, its *birth*. A snapshot
//! takes its older files from its parent. So a file that was born before the earliest snapshot is needed
//! only if the first of some line of snapshots has it. A snapshot that is no longer listed still counts
//! until it expires in Paimon, as a query may be reading it.

use std::collections::{BTreeSet, HashSet};

use alluvium_core::{ErrorKind, Result};
use alluvium_format::iceberg::{Content, TableMetadata};
use alluvium_io::{Ids, StoredFile, unless};

use crate::directory::Directory;
use crate::summary::{DATA_FILES, DELETE_FILES, total};

pub(crate) const LIST_SUFFIX: &str = "list.avro";

pub(crate) fn name_prefix(birth_id: i64, ids: &Ids) -> String {
    format!("s{birth_id}-{}", ids.new_uuid())
}

fn birth_of(file: &StoredFile) -> Option<i64> {
    file.name.strip_prefix('s')?.split_once('-')?.0.parse().ok()
}

/// How many snapshots expire between two sweeps. It grows as a sweep's cost does, so that each commit's
/// share stays the same.
pub(crate) fn interval(metadata: &TableMetadata, earliest_id: i64) -> i64 {
    let of_files = metadata
        .current()
        .map_or(0, |own| total(own, DELETE_FILES) / 64 + total(own, DATA_FILES) / 4096);
    let of_history = metadata.last_sequence_number.abs_diff(earliest_id) / 16;
    (of_files + of_history + metadata.refs.len() as u64).next_power_of_two() as i64
}

/// The names of the unneeded files. Java's and unfinished ones count if they are older than the cutoff.
pub(crate) fn unneeded(
    directory: &Directory,
    metadata: &TableMetadata,
    earliest_id: i64,
    cutoff_millis: i64,
) -> Result<BTreeSet<String>> {
    let files = directory.storage.list_files("")?;
    let is_old = |file: &&StoredFile| match birth_of(file) {
        Some(birth_id) => birth_id < earliest_id,
        None => {
            file.modified_millis < cutoff_millis
                && (file.name.ends_with(".avro") || file.is_unfinished())
        }
    };
    let mut unneeded = Unneeded {
        directory,
        names: files.iter().filter(is_old).map(|file| file.name.clone()).collect(),
        opened: HashSet::new(),
    };
    if unneeded.names.is_empty() {
        return Ok(unneeded.names);
    }
    for snapshot in &metadata.snapshots {
        let has_parent = snapshot.parent_snapshot_id.and_then(|id| metadata.snapshot(id)).is_some();
        if !has_parent || snapshot.snapshot_id < earliest_id || Some(snapshot) == metadata.current()
        {
            unneeded.spare(&snapshot.manifest_list)?;
        }
    }
    let lists = files.iter().filter(|file| file.name.ends_with(LIST_SUFFIX));
    let first_id = lists.clone().filter_map(birth_of).filter(|&id| id >= earliest_id).min();
    for list in lists.filter(|file| first_id.is_some() && birth_of(file) == first_id) {
        // It may be what is left of a failed attempt.
        unless(ErrorKind::NotFound, unneeded.spare(&format!("{}/{}", directory.uri, list.name)))?;
    }
    Ok(unneeded.names)
}

struct Unneeded<'a> {
    directory: &'a Directory,
    names: BTreeSet<String>,
    /// The manifests of deletes that have been read.
    opened: HashSet<String>,
}

impl Unneeded<'_> {
    fn spare(&mut self, list_uri: &str) -> Result<()> {
        self.spare_file(list_uri);
        for manifest in self.directory.manifests(list_uri)? {
            self.spare_file(&manifest.path);
            if manifest.content == Content::Deletes && self.opened.insert(manifest.path.clone()) {
                for entry in self.directory.entries(&manifest)? {
                    self.spare_file(&entry.file.path);
                }
            }
        }
        Ok(())
    }

    fn spare_file(&mut self, uri: &str) {
        self.names.remove(uri.rsplit('/').next().unwrap_or(uri));
    }
}
