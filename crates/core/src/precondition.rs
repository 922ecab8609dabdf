use std::collections::{BTreeMap, BTreeSet};

use crate::{BinaryRow, BucketId, FileIdentity};

/// Something that a commit relies on. Paimon itself checks nothing before an APPEND.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Precondition {
    /// The latest snapshot is still the one that was read, known by its delta manifest list
    /// because ids are reused. `None` is the empty table.
    LatestSnapshot { delta_manifest_list: Option<String> },
    /// The bucket still has exactly these files.
    BucketFiles { bucket: BucketId, files: BTreeSet<FileIdentity> },
    /// The partition's hash index has the buckets that `job` knows, with those files or others that
    /// it wrote. Otherwise a key of its may have a second bucket, or be missing from the index.
    HashIndex { job: String, partition: BinaryRow, known_files: BTreeMap<i32, String> },
    /// No other commit user has added or replaced rows since `job` read this snapshot.
    NoOtherWriter { job: String, since_snapshot_id: Option<i64> },
    /// The committing user's newest snapshot has this identifier, so no other copy of the job
    /// has committed since.
    LastIdentifier { identifier: Option<i64> },
}
