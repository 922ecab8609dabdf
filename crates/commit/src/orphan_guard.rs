//! Keeps a commit from naming a file that a cleaner has taken, or is about to take, for an orphan.

use std::time::Duration;

use alluvium_core::{DataFileMeta, Error, Result};
use alluvium_format::{CommitKind, TableStore};

use crate::Committable;
use crate::clock::{millis_of, now_millis};

const DIRECTORY: &str = "alluvium/cleaning";
const PREFIX: &str = "before-";

/// From now on, uncommitted files older than the cutoff may vanish at any moment.
pub(crate) fn announce(store: &TableStore, cutoff_millis: i64) -> Result<()> {
    let (storage, path_of) =
        (store.storage(), |millis: i64| format!("{DIRECTORY}/{PREFIX}{millis}"));
    storage.write(&path_of(cutoff_millis), "")?;
    let cutoffs = storage.list_numbered(DIRECTORY, PREFIX)?;
    cutoffs.iter().rev().skip(1).for_each(|&earlier| storage.discard(&path_of(earlier)));
    Ok(())
}

/// Looks at the files of one snapshot, if some could be older than a cutoff. `idle_time` has passed since the job's
/// last commit, and stands in for the age of index files.
pub(crate) fn check(
    store: &TableStore,
    commit: &Committable,
    kind: CommitKind,
    idle_time: Duration,
) -> Result<()> {
    let (is_compaction, recheck_age) =
        (kind == CommitKind::Compact, store.options().commit.recheck_age);
    let vector_files = commit.new_vectors(kind).into_values().flatten().map(|file| &file.file_name);
    let hash_files =
        commit.index_files.iter().filter(|_| !is_compaction).map(|file| &file.file_name);
    let index_files: Vec<_> = vector_files.chain(hash_files).collect();
    let mut data_files = Vec::new();
    for message in &commit.messages {
        let files: Vec<_> = if is_compaction {
            message.rewritten_files().collect()
        } else {
            message.flushed_files().collect()
        };
        data_files.extend(files.into_iter().map(|file| (&message.bucket, file)));
    }
    let clock_millis = DataFileMeta::wall_clock_millis();
    let is_old = |file: &DataFileMeta| {
        file.creation_time_millis
            .is_none_or(|created| (clock_millis - created).abs() >= millis_of(recheck_age))
    };
    let cutoff_millis = store.storage().list_numbered(DIRECTORY, PREFIX)?.pop();
    let is_recent = |cutoff: i64| now_millis().saturating_sub(cutoff) / 2 < millis_of(recheck_age);
    if !(commit.is_saved
        || cutoff_millis.is_some_and(is_recent)
        || data_files.iter().any(|(_, file)| is_old(file))
        || !index_files.is_empty() && idle_time >= recheck_age)
    {
        return Ok(());
    }
    let data_paths = data_files
        .iter()
        .map(|(bucket, file)| Ok(store.bucket_directory(bucket)? + &file.file_name));
    for path in
        data_paths.chain(index_files.iter().map(|name| Ok::<_, Error>(format!("index/{name}"))))
    {
        let path = path?;
        if store
            .storage()
            .modified_millis(&path)?
            .is_none_or(|modified| Some(modified) < cutoff_millis)
        {
            return Err(Error::conflict(format!(
                "{} waited so long for its commit that a cleaner took it for an orphan; write its rows again",
                store.storage().location_of(&path)
            )));
        }
    }
    Ok(())
}
