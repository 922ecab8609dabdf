//! What an Iceberg snapshot's summary says of its origin and its files.

use std::collections::BTreeMap;

use alluvium_format::Snapshot;
use alluvium_format::iceberg::{self, ContentFile};

/// Java's key for the Paimon snapshot that an Iceberg snapshot equals.
pub(crate) const COMMIT_IDENTITY: &str = "paimon-commit-identity";
/// The settings that the manifests were written under. Java's snapshots lack it.
pub(crate) const SETTINGS: &str = "alluvium.settings";

pub(crate) const DATA_FILES: &str = "data-files";
pub(crate) const RECORDS: &str = "records";
pub(crate) const DELETE_FILES: &str = "delete-files";
pub(crate) const POSITION_DELETES: &str = "position-deletes";
const FILES_SIZE: &str = "files-size";
/// Each figure, with the specification's word for what a snapshot takes from it.
const FIGURES: [(&str, &str); 5] = [
    (DATA_FILES, "deleted"),
    (RECORDS, "deleted"),
    (DELETE_FILES, "removed"),
    (POSITION_DELETES, "removed"),
    (FILES_SIZE, "removed"),
];

/// Tells a snapshot from any other that has had its id, as Java does.
pub(crate) fn identity_of(snapshot: &Snapshot) -> String {
    let Snapshot { commit_user, commit_identifier, time_millis, .. } = snapshot;
    snapshot
        .uuid
        .clone()
        .unwrap_or_else(|| format!("{commit_user}:{commit_identifier}:{time_millis}"))
}

pub(crate) fn equals(listed: &iceberg::Snapshot, snapshot: &Snapshot) -> bool {
    listed.snapshot_id == snapshot.id
        && listed.summary.get(COMMIT_IDENTITY) == Some(&identity_of(snapshot))
}

/// One of the figures, over all of a snapshot's files.
pub(crate) fn total(snapshot: &iceberg::Snapshot, figure: &str) -> u64 {
    snapshot.summary.get(&format!("total-{figure}")).and_then(|text| text.parse().ok()).unwrap_or(0)
}

/// The figures of some files.
#[derive(Debug, Default)]
pub(crate) struct Tally(BTreeMap<&'static str, u64>);

impl Tally {
    pub(crate) fn add(&mut self, file: &ContentFile) {
        let [files, rows] = if file.data_path.is_some() {
            [DELETE_FILES, POSITION_DELETES]
        } else {
            [DATA_FILES, RECORDS]
        };
        let size_bytes = file.blob.map_or(file.size_bytes, |(_, length)| length);
        for (figure, amount) in [(files, 1), (rows, file.record_count), (FILES_SIZE, size_bytes)] {
            *self.0.entry(figure).or_default() += amount;
        }
    }

    pub(crate) fn of(&self, figure: &str) -> u64 {
        self.0.get(figure).copied().unwrap_or(0)
    }
}

/// The figures of a snapshot that extends `base`. ClickHouse and Trino count rows by the totals.
pub(crate) fn figures(
    base: Option<&iceberg::Snapshot>,
    added: &Tally,
    removed: &Tally,
) -> BTreeMap<String, String> {
    let mut all = BTreeMap::from([("total-equality-deletes".into(), "0".into())]);
    for (figure, removal) in FIGURES {
        let before = base.map_or(0, |base| total(base, figure));
        let after = (before + added.of(figure)).saturating_sub(removed.of(figure));
        all.insert(format!("total-{figure}"), after.to_string());
        for (word, tally) in [("added", added), (removal, removed)] {
            if tally.of(figure) > 0 {
                all.insert(format!("{word}-{figure}"), tally.of(figure).to_string());
            }
        }
    }
    all
}
