//! Deletes old files that nothing names, in Paimon's own directories only.

use alluvium_core::{Error, ErrorKind, Result};
use alluvium_format::{StoredFile, TableStore};

use super::references::References;
use super::{DeletionMode, Deletions};
use crate::orphan_guard;

const METADATA_DIRECTORIES: [&str; 3] = ["manifest", "index", "statistics"];
/// Only unfinished files are deleted here.
const OTHER_DIRECTORIES: [&str; 4] = ["snapshot", "schema", "tag", "consumer"];

/// Deletes the orphans that were last written before `cutoff_millis`.
pub fn clean(store: &TableStore, cutoff_millis: i64, mode: DeletionMode) -> Result<Deletions> {
    let mut orphans = old_files(store, cutoff_millis)?;
    let mut kept = References::default();
    spare_history(store, &mut kept)?;
    orphans.retain(|path| !kept.contains(path));
    if mode == DeletionMode::Delete && !orphans.is_empty() {
        orphan_guard::announce(store, cutoff_millis)?;
        spare_open_commits(store, cutoff_millis, &mut kept)?;
        spare_history(store, &mut kept)?;
        orphans.retain(|path| !kept.contains(path));
    }
    orphans.sort();
    let mut deleted = Deletions::default();
    deleted.delete_files(store, orphans, mode).map(|()| deleted)
}

fn old_files(store: &TableStore, cutoff_millis: i64) -> Result<Vec<String>> {
    let mut paths = Vec::new();
    let mut collect = |directory: &str, is_ours: fn(&StoredFile) -> bool| {
        let files = store.storage().list_files(directory)?.into_iter();
        let old = files.filter(|file| file.modified_millis < cutoff_millis && is_ours(file));
        paths.extend(old.map(|file| format!("{directory}/{}", file.name)));
        Ok::<_, Error>(())
    };
    OTHER_DIRECTORIES
        .iter()
        .try_for_each(|directory| collect(directory, StoredFile::is_unfinished))?;
    // Hadoop keeps a checksum beside each local file, as a hidden one.
    let is_visible = |file: &StoredFile| file.is_unfinished() || !file.name.starts_with(['.', '_']);
    METADATA_DIRECTORIES.iter().try_for_each(|directory| collect(directory, is_visible))?;
    bucket_directories(store)?.iter().try_for_each(|directory| collect(directory, is_visible))?;
    Ok(paths)
}

fn bucket_directories(store: &TableStore) -> Result<Vec<String>> {
    let partition_depth = store.schema().partition_keys.len();
    let mut directories = vec![String::new()];
    for depth in 0..=partition_depth {
        let is_wanted = |name: &String| match depth < partition_depth {
            true => name.contains('='),
            false => {
                name.strip_prefix("bucket-").is_some_and(|number| number.parse::<u32>().is_ok())
            }
        };
        for parent in std::mem::take(&mut directories) {
            let names = store.storage().list_directories(&parent)?.into_iter().filter(is_wanted);
            directories.extend(
                names.map(|name| if depth == 0 { name } else { format!("{parent}/{name}") }),
            );
        }
    }
    Ok(directories)
}

fn spare_history(store: &TableStore, kept: &mut References) -> Result<()> {
    if !store.storage().list_named("changelog", "changelog-")?.is_empty() {
        return Err(Error::unsupported(
            "the table keeps changelogs beyond their snapshots ('changelog.time-retained')",
        ));
    }
    // Without snapshots everything looks like an orphan, and a hint shows that there were some.
    if store.snapshots().latest()?.is_none() && store.snapshots().latest_hint()?.is_some() {
        return Err(Error::corrupt(format!(
            "the snapshots of {} are missing",
            store.storage().location()
        )));
    }
    kept.add_history(store, store.storage(), &[])?;
    kept.add_branches(store)
}

/// The files in new manifests that no snapshot names yet.
fn spare_open_commits(store: &TableStore, cutoff_millis: i64, kept: &mut References) -> Result<()> {
    let manifests = store.manifests();
    for file in store.storage().list_files("manifest")? {
        if file.modified_millis < cutoff_millis || kept.contains(&file.name) {
            continue;
        }
        let added = if file.name.starts_with("index-manifest-") {
            manifests.index(&file.name).map(|index| kept.add_paths(index.file_names()))
        } else if file.name.starts_with("manifest-") && !file.name.starts_with("manifest-list-") {
            manifests
                .unlisted_entries(&file.name)
                .map(|entries| entries.iter().for_each(|entry| kept.add_data_file(&entry.file)))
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
