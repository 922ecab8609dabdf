//! Stores each version of a table's Iceberg metadata, and tells readers and the catalog of it.
//!
//! There is no lock. Only one job can create a version. Each job looks at the table again after it has
//! written, and expiry updates the metadata after it has deleted snapshots, so one of two always sees
//! what the other has done.

use std::sync::Arc;
use std::time::{Duration, Instant};

use alluvium_catalog::{IcebergCatalog, IcebergVersion, open_iceberg_catalog};
use alluvium_commit::upkeep::DeletionMode;
use alluvium_core::options::{IcebergOptions, IcebergStorage};
use alluvium_core::{Error, ErrorKind, Result, SnapshotIdentity, TableSchema};
use alluvium_format::Snapshot;
use alluvium_format::iceberg::{ManifestFormat, TableMetadata, version_name};
use alluvium_io::unless;
use alluvium_meta::{LoadedTable, TableEntry, TableId};

use crate::directory::{Directory, Stored, place_in_warehouse};
use crate::snapshot_writer::{ManifestIndex, Output};
use crate::summary::identity_of;
use crate::sweep;
use crate::tags::TagCache;
use crate::update::{LAST_SEEN, MAX_STEP_COUNT, Update};

/// After so many, the job that keeps changing the table is left to catch up itself.
const MAX_PASS_COUNT: usize = 4;
/// A catalog that is away must not hold up every commit with its retries.
const CATALOG_PAUSE: Duration = Duration::from_secs(60);

/// A table's Iceberg metadata under one set of options.
#[derive(Debug)]
pub struct IcebergMetadata {
    pub(crate) options: IcebergOptions,
    pub(crate) directory: Directory,
    pub(crate) catalog: Option<Box<dyn IcebergCatalog>>,
    pub(crate) tags: TagCache,
    index: ManifestIndex,
    /// The version that this job has last stored or found to be right.
    pub(crate) current: Option<TableMetadata>,
    /// The version that the catalog is known to serve.
    served: Option<TableMetadata>,
    catalog_failure: Option<(Instant, Error)>,
    /// While there is no metadata, the latest snapshot when none was found to be readable.
    searched: Option<SnapshotIdentity>,
}

/// Fails if a table with this schema could not keep its Iceberg metadata where its options say.
/// `old` is the schema that it replaces.
pub fn check_new(entry: &TableEntry, old: Option<&TableSchema>, new: &TableSchema) -> Result<()> {
    let Some(metadata) = IcebergMetadata::open(entry, new)? else { return Ok(()) };
    let directory = &metadata.directory;
    directory.newest()?;
    let old = old.and_then(|old| IcebergOptions::of(old).ok().flatten());
    match &metadata.catalog {
        // An entry that the table has already moves with it.
        Some(catalog)
            if old.as_ref().map(catalog_entry) != Some(catalog_entry(&metadata.options)) =>
        {
            catalog.served_number(&directory.uri, &directory.table_uri).map(drop)
        }
        _ => Ok(()),
    }
}

/// What tells one entry of a catalog from another.
fn catalog_entry(options: &IcebergOptions) -> (IcebergStorage, [Option<&String>; 6]) {
    let keys = ["database", "table", "uri", "hive-conf-dir", "rest.uri", "rest.warehouse"];
    (options.storage, keys.map(|key| options.all.get(key)))
}

impl IcebergMetadata {
    /// `None` if the table has no such option. It makes no request.
    pub fn open(entry: &TableEntry, schema: &TableSchema) -> Result<Option<Self>> {
        let Some(options) = IcebergOptions::of(schema)? else { return Ok(None) };
        let name = match &entry.id {
            TableId::Named { database, table } => Some((database.clone(), table.clone())),
            TableId::Path(_) => {
                place_in_warehouse(&entry.storage).map(|(_, database, table)| (database, table))
            }
        };
        let name = name.as_ref().map(|(database, table)| (&**database, &**table));
        Ok(Some(Self {
            directory: Directory::new(
                &entry.storage,
                &options,
                ManifestFormat::new(schema, &options)?,
            )?,
            catalog: open_iceberg_catalog(entry.storage.context(), &options, name)?,
            options,
            tags: TagCache::default(),
            index: ManifestIndex::default(),
            current: None,
            served: None,
            catalog_failure: None,
            searched: None,
        }))
    }

    /// Takes the table out of its Iceberg catalog and deletes the metadata, but for what `next` goes on with.
    pub fn remove(&self, next: Option<&Self>) -> Result<()> {
        let keeps_directory = next.is_some_and(|next| next.directory.uri == self.directory.uri);
        let keeps_entry = keeps_directory
            && next.map(|next| catalog_entry(&next.options)) == Some(catalog_entry(&self.options));
        if let Some(catalog) = self.catalog.as_ref().filter(|_| !keeps_entry)
            && let Err(error) = catalog.withdraw(&self.directory.uri)
        {
            tracing::warn!("the Iceberg catalog may still list the table: {error}");
        }
        if keeps_directory {
            return Ok(());
        }
        // The files of a real Iceberg table stay.
        let Some(stored) = unless(ErrorKind::AlreadyExists, self.directory.newest())? else {
            return Ok(());
        };
        self.directory.delete_versions(stored.numbers)?;
        let Some((root, name)) = self.directory.storage.parent() else { return Ok(()) };
        root.delete_directory(name)?;
        match root.parent().filter(|_| !self.options.is_in_table) {
            Some((database, name)) => database.delete_empty_directory(name),
            None => Ok(()),
        }
    }

    /// Deletes what no snapshot needs, and returns the files' locations. The cutoff is for Java's files.
    pub fn clean(
        &self,
        table: &LoadedTable,
        cutoff_millis: i64,
        mode: DeletionMode,
    ) -> Result<Vec<String>> {
        let Some(&earliest_id) = table.snapshots().ids()?.first() else { return Ok(Vec::new()) };
        self.sweep(earliest_id, cutoff_millis, mode)
    }

    pub(crate) fn sweep(
        &self,
        earliest_id: i64,
        cutoff_millis: i64,
        mode: DeletionMode,
    ) -> Result<Vec<String>> {
        let stored = self.directory.newest()?;
        // Only our own snapshots are known to take their old files from their parents.
        if !stored.metadata.properties.contains_key(LAST_SEEN) {
            return Ok(Vec::new());
        }
        let earliest_id = earliest_id.min(stored.number);
        let names = Vec::from_iter(sweep::unneeded(
            &self.directory,
            &stored.metadata,
            earliest_id,
            cutoff_millis,
        )?);
        let storage = &self.directory.storage;
        if mode == DeletionMode::Delete {
            storage.delete_all(&names)?;
        }
        Ok(names.iter().map(|name| storage.location_of(name)).collect())
    }

    pub(crate) fn catch_up(&mut self, table: &LoadedTable) -> Result<()> {
        for pass in 0..MAX_PASS_COUNT {
            if self.pass(table, pass > 0)? {
                break;
            }
        }
        Ok(())
    }

    /// Says whether the table has stayed as it was.
    fn pass(&mut self, table: &LoadedTable, mut lists: bool) -> Result<bool> {
        let (stored, latest, seen_id) = loop {
            // The metadata is read first, so it is ahead of the table only after a rollback.
            let stored = if lists { self.directory.newest()? } else { self.directory.hinted()? };
            let Some(latest) = table.snapshots().latest()? else { return Ok(true) };
            let seen_id = self.seen_id(table, &stored, &latest)?;
            if lists || seen_id >= Some(latest.id - 1) && stored.hint == seen_id {
                break (stored, latest, seen_id);
            }
            lists = true;
        };
        let schema = newest_schema(table, &latest, &stored.metadata)?;
        // The next call goes by the new options.
        if IcebergOptions::of(&schema)?.as_ref() != Some(&self.options) {
            return Ok(true);
        }
        self.tags.refresh(table)?;
        let output = Output {
            directory: &self.directory,
            options: &self.options,
            index: &mut self.index,
            next_row_id: stored.metadata.next_row_id.unwrap_or(0),
        };
        let base = &stored.metadata;
        let update = Update {
            table,
            latest: &latest,
            schema: &schema,
            tags: &self.tags,
            base,
            seen_id,
            output,
        };
        let next = match update.run() {
            Err(error)
                if error.kind() == ErrorKind::NotFound
                    && !table.snapshots().is_latest(Some(&latest.identity()))? =>
            {
                return Ok(false);
            }
            next => next?,
        };
        let Some(mut next) = next else { return self.withdraw(&stored, &latest).map(|()| true) };

        let last_updated_ms = std::mem::replace(&mut next.last_updated_ms, base.last_updated_ms);
        let is_changed = stored.number != latest.id || next != *base;
        if is_changed {
            next.last_updated_ms = last_updated_ms;
            if !self.store(&stored, &latest, &next)? {
                return Ok(false);
            }
        }
        self.current = Some(next.clone());
        self.announce(table, &stored, &latest, &next)?;
        Ok(!is_changed || self.is_unchanged(table, &latest, &next)?)
    }

    /// The snapshot up to which the stored metadata is ours and matches the table's history.
    fn seen_id(
        &self,
        table: &LoadedTable,
        stored: &Stored,
        latest: &Snapshot,
    ) -> Result<Option<i64>> {
        if stored.number == 0 {
            let Some(searched) = &self.searched else { return Ok(None) };
            return Ok(table.snapshots().has(searched)?.then_some(searched.id));
        }
        let seen = if stored.number == latest.id {
            Some(latest.clone())
        } else {
            table.snapshots().find(stored.number)?
        };
        let is_seen = seen.is_some_and(|seen| {
            stored.metadata.properties.get(LAST_SEEN) == Some(&identity_of(&seen))
        });
        Ok(is_seen.then_some(stored.number))
    }

    /// Leaves readers without a table, as no snapshot would give them its rows.
    fn withdraw(&mut self, stored: &Stored, latest: &Snapshot) -> Result<()> {
        self.current = None;
        self.served = None;
        if stored.number > 0 {
            self.remove(None)?;
        }
        self.searched = Some(latest.identity());
        Ok(())
    }

    /// Says no if another job has created the version first.
    fn store(&self, stored: &Stored, latest: &Snapshot, next: &TableMetadata) -> Result<bool> {
        let bytes = bytes::Bytes::from(serde_json::to_vec(next).map_err(Error::internal)?);
        let storage = &self.directory.storage;
        if stored.number >= latest.id {
            return storage.write(&version_name(latest.id), bytes).map(|()| true);
        }
        if !storage.create_if_absent(&version_name(latest.id), bytes.clone())? {
            return Ok(false);
        }
        // A reader that has an older version looks only for the next number.
        if stored.number > 0 && latest.id - stored.number <= MAX_STEP_COUNT {
            for number in
                (self.first_kept_number(latest.id).max(stored.number + 1)..latest.id).rev()
            {
                storage.create_if_absent(&version_name(number), bytes.clone())?;
            }
        }
        Ok(true)
    }

    fn first_kept_number(&self, newest: i64) -> i64 {
        self.options.previous_version_count.map_or(0, |count| newest - count)
    }

    /// Points the catalog and the hint to the stored version, and deletes the versions that are due.
    fn announce(
        &mut self,
        table: &LoadedTable,
        stored: &Stored,
        latest: &Snapshot,
        next: &TableMetadata,
    ) -> Result<()> {
        let served = self.tell_catalog(table, latest, next);
        // Until the rolled-back versions are gone, the old hint makes the next job look for them.
        self.directory
            .delete_versions(stored.numbers.iter().copied().filter(|&number| number > latest.id))?;
        if stored.hint != Some(latest.id) {
            self.directory.set_hint(latest.id)?;
        }
        served?;
        let first_kept = self.first_kept_number(latest.id);
        let just_due =
            (stored.number < latest.id && stored.numbers.is_empty()).then_some(first_kept - 1);
        let due = stored
            .numbers
            .iter()
            .copied()
            .chain(just_due)
            .filter(|number| (1..first_kept).contains(number));
        self.directory.delete_versions(due)
    }

    fn tell_catalog(
        &mut self,
        table: &LoadedTable,
        latest: &Snapshot,
        metadata: &TableMetadata,
    ) -> Result<()> {
        let Some(catalog) =
            self.catalog.as_ref().filter(|_| self.served.as_ref() != Some(metadata))
        else {
            return Ok(());
        };
        let clock = table.context().clock();
        if let Some((_, error)) =
            self.catalog_failure.as_ref().filter(|(time, _)| clock.since(*time) < CATALOG_PAUSE)
        {
            return Err(error.clone());
        }
        let version = IcebergVersion {
            directory: &self.directory.storage,
            directory_uri: &self.directory.uri,
            metadata,
            schema: &*table.layout().schemas().get(metadata.current_schema_id)?,
            is_superseded: &|| Ok(!table.snapshots().is_latest(Some(&latest.identity()))?),
        };
        let published = catalog.publish(&version);
        self.catalog_failure = published.clone().err().map(|error| (clock.instant(), error));
        self.served = published.is_ok().then(|| metadata.clone());
        published
    }

    /// Whether no commit, tag or expiry has come while a version was being made.
    fn is_unchanged(
        &mut self,
        table: &LoadedTable,
        latest: &Snapshot,
        stored: &TableMetadata,
    ) -> Result<bool> {
        if !table.snapshots().is_latest(Some(&latest.identity()))? || self.tags.refresh(table)? {
            return Ok(false);
        }
        let tagged = self.tags.snapshots();
        let untagged = stored
            .snapshots
            .iter()
            .map(|own| own.snapshot_id)
            .filter(|id| !tagged.contains_key(id));
        match untagged.min().filter(|&id| id < latest.id) {
            Some(oldest_id) => Ok(table.snapshots().find(oldest_id)?.is_some()),
            None => Ok(true),
        }
    }
}

/// The newest schema that this job, the latest snapshot or the stored metadata knows of.
fn newest_schema(
    table: &LoadedTable,
    latest: &Snapshot,
    stored: &TableMetadata,
) -> Result<Arc<TableSchema>> {
    let schemas = table.layout().schemas();
    let of_snapshot = schemas.get(latest.schema_id)?;
    // Metadata that a dropped table has left may name a schema that this one lacks.
    unless(ErrorKind::NotFound, schemas.get(stored.current_schema_id))?;
    Ok(schemas.newest_known().unwrap_or(of_snapshot))
}
