use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{BinaryRow, BucketId, FileIdentity};

/// Something that a commit relies on. Paimon itself checks nothing before an APPEND.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Precondition {
    /// The latest snapshot is still the one that was read. `None` is the empty table.
    LatestSnapshot(Option<SnapshotIdentity>),
    /// The bucket still has exactly these files.
    BucketFiles { bucket: BucketId, files: BTreeSet<FileIdentity> },
    /// The partition's hash index has the buckets that `job` knows, with those files or others that
    /// it wrote. Otherwise a key of its may have a second bucket, or be missing from the index.
    HashIndex { job: String, partition: BinaryRow, known_files: BTreeMap<i32, String> },
    /// No other job has added or replaced rows since `job` read this snapshot.
    NoOtherWriter { job: String, since: Option<SnapshotIdentity> },
    /// The table is the one that has a schema of this id and time, and not its successor.
    SameTable { schema_id: i64, schema_time_millis: i64 },
    /// No snapshot after `since` has published the prepared commit `id`.
    Uncommitted { id: String, since: Option<SnapshotIdentity> },
}

/// One snapshot among all that have had its id, which a rollback frees again.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SnapshotIdentity {
    pub id: i64,
    pub delta_manifest_list: String,
}
