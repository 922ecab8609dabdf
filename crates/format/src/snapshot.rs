use std::collections::BTreeMap;

use alluvium_core::SnapshotIdentity;
use serde::{Deserialize, Serialize};

/// Why a snapshot was made.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
#[non_exhaustive]
pub enum CommitKind {
    /// New rows.
    Append,
    /// The same rows in other files.
    Compact,
    /// Rows replaced.
    Overwrite,
    /// New statistics.
    Analyze,
}

impl std::fmt::Display for CommitKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&format!("{self:?}").to_uppercase())
    }
}

/// One state of a table: the content of a snapshot file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    pub version: Option<u32>,
    /// Tells apart snapshots that had the same id; absent before Paimon 2.0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uuid: Option<String>,
    pub id: i64,
    pub schema_id: i64,
    pub base_manifest_list: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base_manifest_list_size: Option<u64>,
    pub delta_manifest_list: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delta_manifest_list_size: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changelog_manifest_list: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changelog_manifest_list_size: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub index_manifest: Option<String>,
    pub commit_user: String,
    pub commit_identifier: i64,
    pub commit_kind: CommitKind,
    pub time_millis: i64,
    /// Rows in live files, superseded and retracting ones included.
    pub total_record_count: Option<i64>,
    pub delta_record_count: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changelog_record_count: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub watermark: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub statistics: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub properties: Option<BTreeMap<String, String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_row_id: Option<i64>,
    /// What Alluvium does not use, kept so that a tag is a whole copy.
    #[serde(flatten)]
    pub other_fields: serde_json::Map<String, serde_json::Value>,
}

impl Snapshot {
    /// The format version that Alluvium writes.
    pub const VERSION: u32 = 3;
    /// The property that `write.sequence-number-init-mode` = `snapshot` keeps.
    pub const MAX_SEQUENCE_NUMBER: &str = "sequence.generation.max-sequence-number";

    pub fn identity(&self) -> SnapshotIdentity {
        SnapshotIdentity { id: self.id, delta_manifest_list: self.delta_manifest_list.clone() }
    }

    /// One of the snapshot's properties.
    pub fn property(&self, key: &str) -> Option<&str> {
        self.properties.as_ref()?.get(key).map(String::as_str)
    }

    /// The largest sequence number that the table has used, if the snapshot records it.
    pub fn max_sequence_number(&self) -> Option<i64> {
        self.property(Self::MAX_SEQUENCE_NUMBER)?.parse().ok()
    }
}
