//! One file of a job's record. Every later release must read what this one writes, so a change that
//! this one would misread takes a new version.

use alluvium_core::SnapshotIdentity;
use alluvium_format::Snapshot;
use alluvium_io::{LogEntry, Versioned};
use serde::{Deserialize, Serialize};

/// The snapshot property that holds a source's position. Its text is the source's own, which must
/// give it a version.
pub const SOURCE_POSITION: &str = "alluvium.source-position";

pub(crate) const VERSION: u32 = 1;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Entry {
    pub version: u32,
    /// Tells a copy of the job its own entry.
    pub author: String,
    pub confirmed: Option<Progress>,
    /// What was about to happen when the entry was written, until its outcome is known.
    #[serde(rename = "doubt")]
    pub pending: Option<Pending>,
    /// The snapshots up to this one are those of an earlier job of the name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub forgotten_id: Option<i64>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Progress {
    pub identifier: i64,
    pub position: Option<String>,
    pub snapshot: SnapshotIdentity,
    /// Where the job's history starts; 0 if that is unknown.
    pub first_snapshot_id: i64,
    /// Whether the job had a [witness](super::displacement) when it made the snapshot.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_witness: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Pending {
    /// This snapshot was about to be published.
    Intent { progress: Progress, parent: Option<SnapshotIdentity> },
    /// The table was about to be rolled back past the confirmed snapshot, or has been.
    Rollback,
}

impl Progress {
    pub(crate) fn of(snapshot: &Snapshot, first_snapshot_id: i64) -> Self {
        let position = snapshot.property(SOURCE_POSITION).map(str::to_owned);
        Self {
            identifier: snapshot.commit_identifier,
            position,
            snapshot: snapshot.identity(),
            first_snapshot_id,
            has_witness: false,
        }
    }
}

impl Versioned for Entry {
    const VERSION: u32 = VERSION;
}

impl LogEntry for Entry {
    fn author(&self) -> &str {
        &self.author
    }
}

#[cfg(test)]
mod tests {
    use alluvium_core::ErrorKind;
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn version_1_keeps_its_form() {
        let snapshot = json!({"id": 4, "deltaManifestList": "list"});
        let progress =
            json!({"identifier": 7, "position": "p", "snapshot": snapshot, "firstSnapshotId": 2});
        let intent = json!({"intent": {"progress": progress, "parent": snapshot}});
        for pending in [Value::Null, json!("rollback"), intent] {
            let stored =
                json!({"version": 1, "author": "a", "confirmed": progress, "doubt": pending});
            assert_eq!(
                json!(Entry::from_json(stored.clone()).unwrap()).to_string(),
                stored.to_string()
            );
        }
    }

    #[test]
    fn a_newer_version_of_any_shape_is_not_taken_for_damage() {
        let kind = |json| Entry::from_json(json).unwrap_err().kind();
        assert_eq!(kind(json!({"version": 2, "confirmed": [1]})), ErrorKind::Unsupported);
        for damaged in [json!({"version": 1}), json!({"version": 0, "author": "a"}), json!([])] {
            assert_eq!(kind(damaged), ErrorKind::Corrupt);
        }
    }
}
