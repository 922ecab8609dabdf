//! The JSON file that is one version of an Iceberg table.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

const VERSION_SUFFIX: &str = ".metadata.json";

/// The content of `vN.metadata.json`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", default)]
#[expect(missing_docs, reason = "Iceberg's specification defines each field under its name")]
pub struct TableMetadata {
    pub format_version: u8,
    pub table_uuid: String,
    pub location: String,
    pub last_sequence_number: i64,
    pub last_updated_ms: i64,
    pub last_column_id: i32,
    pub schemas: Vec<Value>,
    pub current_schema_id: i64,
    pub partition_specs: Vec<Value>,
    pub default_spec_id: i32,
    pub last_partition_id: i32,
    pub sort_orders: Vec<Value>,
    pub default_sort_order_id: i32,
    pub properties: BTreeMap<String, String>,
    pub current_snapshot_id: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_row_id: Option<i64>,
    pub refs: BTreeMap<String, Reference>,
    pub snapshots: Vec<Snapshot>,
    pub snapshot_log: Vec<LogEntry>,
}

/// One state of the table. Its id and its sequence number are both the id of Paimon's snapshot.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", default)]
#[expect(missing_docs, reason = "Iceberg's specification defines each field under its name")]
pub struct Snapshot {
    pub snapshot_id: i64,
    pub sequence_number: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_snapshot_id: Option<i64>,
    pub timestamp_ms: i64,
    pub manifest_list: String,
    pub schema_id: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_row_id: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub added_rows: Option<i64>,
    pub summary: BTreeMap<String, String>,
}

/// A name for a snapshot.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Reference {
    /// The snapshot, which must be listed.
    pub snapshot_id: i64,
    /// `branch` or `tag`.
    #[serde(rename = "type")]
    pub kind: String,
}

/// When a snapshot became the current one, which time travel goes by.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct LogEntry {
    /// The snapshot.
    pub snapshot_id: i64,
    /// In epoch milliseconds.
    pub timestamp_ms: i64,
}

impl TableMetadata {
    /// A listed snapshot.
    pub fn snapshot(&self, id: i64) -> Option<&Snapshot> {
        self.snapshots.iter().find(|snapshot| snapshot.snapshot_id == id)
    }

    /// The snapshot that readers get unless they name another.
    pub fn current(&self) -> Option<&Snapshot> {
        self.snapshot(self.current_snapshot_id?)
    }

    /// A listed schema.
    pub fn schema(&self, id: i64) -> Option<&Value> {
        self.schemas.iter().find(|schema| schema["schema-id"] == id)
    }
}

impl Reference {
    /// The name of the branch that has the current snapshot.
    pub const MAIN: &str = "main";
}

/// The name of the file that has this version of the metadata.
pub fn version_name(number: i64) -> String {
    format!("v{number}{VERSION_SUFFIX}")
}

/// The inverse of [`version_name`].
pub fn version_number(file_name: &str) -> Option<i64> {
    file_name.strip_prefix('v')?.strip_suffix(VERSION_SUFFIX)?.parse().ok()
}
