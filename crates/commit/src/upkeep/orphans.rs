//! Deletes old files that nothing names, in Paimon's own directories only.
//!
//! A file is an orphan only if it is of a kind whose references we can follow. Any other may be a
//! user's, or one that a newer Paimon names in a field that we do not know.

use std::sync::Arc;

use alluvium_core::{Error, ErrorKind, Result};
use alluvium_format::paths::{
    CHANGELOGS, CONSUMERS, INDEXES, MANIFESTS, SCHEMAS, SNAPSHOTS, STATISTICS, TAGS,
};
use alluvium_io::StoredFile;
use alluvium_meta::LoadedTable;
use uuid::Uuid;
use uuid::fmt::Hyphenated;

use super::references::References;
use super::{DeletionMode, Deletions};
use crate::checks::orphan_guard;
use crate::job::displacement;
use crate::publish::hooks;

const METADATA_DIRECTORIES: [&str; 3] = [MANIFESTS, INDEXES, STATISTICS];
/// Only unfinished files are deleted here.
const OTHER_DIRECTORIES: [&str; 4] = [SNAPSHOTS, SCHEMAS, TAGS, CONSUMERS];
const METADATA_PREFIXES: [&str; 5] =
    ["manifest-", "manifest-list-", "index-manifest-", "index-", "stat-"];
const DATA_EXTENSIONS: [&str; 3] = [".parquet", ".orc", ".avro"];
const SIDECAR_SUFFIX: &str = ".avro.sidecar";
const FILE_INDEX_SUFFIX: &str = ".index";

/// Deletes the orphans that were last written before `cutoff_millis`.
pub fn clean(
    table: &Arc<LoadedTable>,
    cutoff_millis: i64,
    mode: DeletionMode,
) -> Result<Deletions> {
    let mut orphans = old_files(table, cutoff_millis)?;
    let mut kept = References::default();
    kept.add_paths(displacement::telling_lists(table)?);
    spare_history(table, &mut kept)?;
    orphans.retain(|path| !kept.contains(path));
    if mode == DeletionMode::Delete && !orphans.is_empty() {
        displacement::announce_cleaning(table)?;
        orphan_guard::announce(table.layout(), cutoff_millis)?;
        spare_open_commits(table, cutoff_millis, &mut kept)?;
        spare_history(table, &mut kept)?;
        orphans.retain(|path| !kept.contains(path));
    }
    if mode == DeletionMode::Delete {
        hooks::before_deletion(table)?;
    }
    orphans.sort();
    let mut deleted = Deletions::default();
    deleted.delete_files(table, orphans, mode).map(|()| deleted)
}

fn old_files(table: &LoadedTable, cutoff_millis: i64) -> Result<Vec<String>> {
    let mut paths = Vec::new();
    let mut collect = |directory: &str, is_ours: fn(&StoredFile) -> bool| {
        let files = table.storage().list_files(directory)?.into_iter();
        let old = files.filter(|file| file.modified_millis < cutoff_millis && is_ours(file));
        paths.extend(old.map(|file| format!("{directory}/{}", file.name)));
        Ok::<_, Error>(())
    };
    for directory in &OTHER_DIRECTORIES {
        collect(directory, StoredFile::is_unfinished)?;
    }
    for directory in METADATA_DIRECTORIES {
        collect(directory, |file| file.is_unfinished() || is_metadata_name(&file.name))?;
    }
    for directory in bucket_directories(table)? {
        collect(&directory, |file| file.is_unfinished() || is_data_name(&file.name))?;
    }
    Ok(paths)
}

fn is_metadata_name(name: &str) -> bool {
    split_generated_name(name).is_some_and(|(prefix, suffix)| {
        METADATA_PREFIXES.contains(&prefix) && ["", SIDECAR_SUFFIX].contains(&suffix)
    })
}

/// The prefix is an option, and Java may put the codec before the extension.
fn is_data_name(name: &str) -> bool {
    let Some((prefix, suffix)) = split_generated_name(name) else { return false };
    let suffix = suffix.strip_suffix(FILE_INDEX_SUFFIX).unwrap_or(suffix);
    !prefix.starts_with(['.', '_'])
        && suffix.starts_with('.')
        && DATA_EXTENSIONS.iter().any(|extension| suffix.ends_with(extension))
}

/// Every engine names a file by a UUID and a count. Returns what stands before and after them.
fn split_generated_name(name: &str) -> Option<(&str, &str)> {
    (0..name.len()).find_map(|start| {
        let end = start + Hyphenated::LENGTH;
        Uuid::try_parse(name.get(start..end)?).ok()?;
        let count = name[end..].strip_prefix('-')?;
        Some((&name[..start], count.trim_start_matches(|c: char| c.is_ascii_digit())))
    })
}

fn bucket_directories(table: &LoadedTable) -> Result<Vec<String>> {
    let partition_depth = table.schema().partition_keys.len();
    let mut directories = vec![String::new()];
    for depth in 0..=partition_depth {
        let is_wanted = |name: &String| {
            if depth < partition_depth {
                name.contains('=')
            } else {
                name.strip_prefix("bucket-").is_some_and(|number| number.parse::<u32>().is_ok())
            }
        };
        for parent in std::mem::take(&mut directories) {
            let names = table.storage().list_directories(&parent)?.into_iter().filter(is_wanted);
            directories.extend(
                names.map(|name| if depth == 0 { name } else { format!("{parent}/{name}") }),
            );
        }
    }
    Ok(directories)
}

fn spare_history(table: &LoadedTable, kept: &mut References) -> Result<()> {
    if !table.storage().list_named(CHANGELOGS, "changelog-")?.is_empty() {
        return Err(Error::unsupported(
            "the table keeps changelogs beyond their snapshots ('changelog.time-retained')",
        ));
    }
    // Without snapshots everything looks like an orphan, and a hint shows that there were some.
    if table.snapshots().latest()?.is_none() && table.snapshots().files().latest_hint()?.is_some() {
        return Err(Error::corrupt(format!(
            "the snapshots of {} are missing",
            table.storage().location()
        )));
    }
    kept.add_history(table.layout(), table.storage(), &[])?;
    kept.add_branches(table.layout())?;
    match kept.newer_snapshot_id {
        None => Ok(()),
        Some(id) => Err(Error::unsupported(format!(
            "snapshot {id} is of a newer Paimon, and may name files in ways that Alluvium does \
             not know; clean the table with the engine that wrote it"
        ))),
    }
}

/// The files in new manifests that no snapshot names yet.
fn spare_open_commits(
    table: &LoadedTable,
    cutoff_millis: i64,
    kept: &mut References,
) -> Result<()> {
    let manifests = table.layout().manifests();
    for file in table.storage().list_files(MANIFESTS)? {
        if file.modified_millis < cutoff_millis || kept.contains(&file.name) {
            continue;
        }
        let added = if file.name.starts_with("index-manifest-") {
            manifests.index(&file.name).map(|index| kept.add_paths(index.file_names()))
        } else if file.name.starts_with("manifest-") && !file.name.starts_with("manifest-list-") {
            manifests.unlisted_entries(&file.name).map(|entries| {
                for entry in &entries {
                    kept.add_data_file(&entry.file);
                }
            })
        } else {
            Ok(())
        };
        match added {
            // Withdrawn, or still being written by Java.
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Corrupt) => {}
            added => added?,
        }
    }
    Ok(())
}
