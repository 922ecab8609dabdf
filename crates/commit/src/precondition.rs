use std::collections::BTreeSet;

use alluvium_core::{BucketId, Error, FileIdentity, Result};
use alluvium_format::{LiveFiles, Snapshot, TableStore};

/// Something that a commit relies on. Paimon itself checks nothing before an APPEND.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Precondition {
    /// The latest snapshot is still the one that was read, known by its delta manifest list
    /// because ids are reused. `None` is the empty table.
    LatestSnapshot { delta_manifest_list: Option<String> },
    /// The bucket still has exactly these files.
    BucketFiles { bucket: BucketId, files: BTreeSet<FileIdentity> },
    /// The index files are still those of this index manifest.
    IndexManifest { file_name: Option<String> },
    /// The committing user's newest snapshot has this identifier, so no other copy of the job
    /// has committed since.
    LastIdentifier { identifier: Option<i64> },
}

impl Precondition {
    pub(crate) fn check(
        &self,
        store: &TableStore,
        user: &str,
        latest: Option<&Snapshot>,
        live: &LiveFiles,
    ) -> Result<()> {
        let (holds, changed) = match self {
            Self::LatestSnapshot { delta_manifest_list } => {
                let current = latest.map(|latest| &latest.delta_manifest_list);
                (current == delta_manifest_list.as_ref(), "the table".to_owned())
            }
            Self::BucketFiles { bucket, files } => {
                let current = live.files(bucket).map(|file| file.meta.identity());
                (current.eq(files.iter().cloned()), store.bucket_label(bucket))
            }
            Self::IndexManifest { file_name } => {
                let current = latest.and_then(|latest| latest.index_manifest.as_ref());
                (current == file_name.as_ref(), "the table's index".to_owned())
            }
            Self::LastIdentifier { identifier } => {
                let current = store.snapshots().latest_of_user(latest, user)?;
                let current = current.map(|snapshot| snapshot.commit_identifier);
                (current == *identifier, format!("the progress of commit user {user:?}"))
            }
        };
        match holds {
            true => Ok(()),
            false => {
                Err(Error::conflict(format!("another job changed {changed} before this commit")))
            }
        }
    }
}
