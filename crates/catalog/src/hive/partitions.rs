//! Lists a table's partitions in the metastore, for `metastore.partitioned-table`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use alluvium_core::options::OptionMap;
use alluvium_core::{BinaryRow, Result, SnapshotIdentity};
use alluvium_format::{CommitKind, EntryKind, Snapshot};
use alluvium_io::{Storage, Versioned};
use alluvium_meta::{
    CommitHook, FileLog, LoadedTable, Scope, SnapshotLog, Succession, TableVersion,
};
use serde::{Deserialize, Serialize};

use super::client::Client;
use super::table::{LOCATION, field, registration_of};
use super::thrift::Struct;

const PROGRESS_PATH: &str = "alluvium/hive-partitions";
const BATCH_COUNT: usize = 300;

#[derive(Debug)]
pub(super) struct PartitionHook {
    pub client: Arc<Client>,
    pub database: String,
    pub table: String,
    pub storage: Storage,
    pub has_location_in_properties: bool,
}

#[derive(Serialize, Deserialize)]
struct Progress {
    version: u32,
    snapshot: SnapshotIdentity,
}

impl Versioned for Progress {
    const VERSION: u32 = 1;
}

impl PartitionHook {
    fn add(&self, version: &TableVersion, partitions: &[BinaryRow]) -> Result<()> {
        if partitions.is_empty() {
            return Ok(());
        }
        let Some(table) = super::get_table(&self.client, (&self.database, &self.table))? else {
            return Ok(());
        };
        let Some(registration) = registration_of(&table) else { return Ok(()) };
        let seconds = (self.client.context.clock().now_millis() / 1_000) as i32;
        let describe = |partition: &BinaryRow| {
            let directory = version.layout().partitions().directory(partition)?;
            let location = format!("{}/{}", registration.location, directory.trim_end_matches('/'));
            let mut storage = table.child(field::STORAGE);
            let mut parameters = OptionMap::new();
            if self.has_location_in_properties {
                storage.0.remove(&field::LOCATION);
                parameters.insert(LOCATION.into(), location);
            } else {
                storage = storage.with(field::LOCATION, &*location);
            }
            let named = Struct::of(1, values_of(version, partition)?)
                .with(2, &*self.database)
                .with(3, &*self.table);
            Ok(named.with(4, seconds).with(5, seconds).with(6, storage).with(7, parameters))
        };
        // A null and an empty text have one name.
        let named = partitions.iter().map(|own| Ok((values_of(version, own)?, own)));
        let distinct = Vec::from_iter(named.collect::<Result<BTreeMap<_, _>>>()?.into_values());
        for batch in distinct.chunks(BATCH_COUNT) {
            let parts = batch.iter().copied().map(describe).collect::<Result<Vec<_>>>()?;
            let request = Struct::of(1, &*self.database).with(2, &*self.table).with(3, parts);
            // Unless they exist, and without a result.
            self.client
                .call("add_partitions_req", Struct::of(1, request.with(4, true).with(5, false)))?;
        }
        Ok(())
    }

    fn drop_partition(&self, version: &TableVersion, partition: &BinaryRow) -> Result<()> {
        const NO_SUCH_PARTITION: i16 = 1;
        let named = Struct::of(1, &*self.database)
            .with(2, &*self.table)
            .with(3, values_of(version, partition)?);
        // Earlier snapshots still need its files.
        self.client.call_unless(NO_SUCH_PARTITION, "drop_partition", named.with(4, false)).map(drop)
    }

    fn note(&self, snapshot: &Snapshot) -> Result<()> {
        let progress = Progress { version: Progress::VERSION, snapshot: snapshot.identity() };
        self.storage.write(PROGRESS_PATH, serde_json::json!(progress).to_string())
    }
}

impl CommitHook for PartitionHook {
    fn name(&self) -> &str {
        "the metastore's list of partitions"
    }

    fn catch_up(&self, table: &Arc<LoadedTable>) -> Result<()> {
        let last_seen = Progress::read(&self.storage, PROGRESS_PATH)?.map(|own| own.snapshot);
        table.replay(last_seen, |version, succession| match succession {
            Succession::Next => self.after_commit(version),
            Succession::Anew => self.start_over(version),
        })
    }
}

impl PartitionHook {
    fn after_commit(&self, version: &TableVersion) -> Result<()> {
        let Some(snapshot) = version.snapshot() else { return Ok(()) };
        let mut added = BTreeSet::new();
        let mut emptied = BTreeSet::new();
        if snapshot.commit_kind != CommitKind::Compact {
            for entry in version.layout().manifests().delta_entries(snapshot)? {
                let partitions =
                    if entry.kind == EntryKind::Add { &mut added } else { &mut emptied };
                partitions.insert(entry.bucket.partition);
            }
        }
        for partition in emptied.difference(&added) {
            // Another job may have written it again since, and taken it for listed.
            if self.is_empty(version, partition)? {
                self.drop_partition(version, partition)?;
                if !self.is_empty_now(version, partition)? {
                    self.add(version, std::slice::from_ref(partition))?;
                }
            }
        }
        self.add(version, &Vec::from_iter(added))?;
        self.note(snapshot)
    }

    /// It drops nothing, as people and Java's jobs add partitions that have no files.
    fn start_over(&self, version: &TableVersion) -> Result<()> {
        let mut partitions = BTreeSet::new();
        for files in version.files(Scope::All)? {
            partitions.insert(files?.bucket.partition);
        }
        self.add(version, &Vec::from_iter(partitions))?;
        version.snapshot().map_or(Ok(()), |snapshot| self.note(snapshot))
    }

    fn is_empty(&self, version: &TableVersion, partition: &BinaryRow) -> Result<bool> {
        let values = values_of(version, partition)?;
        let has_namesakes = values.contains(&version.layout().options().partition.default_name);
        for files in
            version.files(if has_namesakes { Scope::All } else { Scope::Partition(partition) })?
        {
            if values_of(version, &files?.bucket.partition)? == values {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn is_empty_now(&self, version: &TableVersion, partition: &BinaryRow) -> Result<bool> {
        match FileLog::new(self.storage.clone()).latest()? {
            Some(latest) if Some(&latest) != version.snapshot() => {
                self.is_empty(&TableVersion::read(version.layout(), &latest)?, partition)
            }
            _ => Ok(true),
        }
    }
}

fn values_of(version: &TableVersion, partition: &BinaryRow) -> Result<Vec<String>> {
    Ok(version.layout().partitions().spec(partition)?.into_iter().map(|(_, value)| value).collect())
}
