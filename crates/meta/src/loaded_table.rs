use std::sync::Arc;

use alluvium_core::options::{OptionMap, TableOptions};
use alluvium_core::{Error, ErrorKind, Result, SnapshotIdentity, TableSchema};
use alluvium_format::{ManifestMeta, SchemaStore, Snapshot, TableLayout};
use alluvium_io::{Context, Storage};
use bytes::Bytes;
use parking_lot::Mutex;

use crate::version::ManifestCache;
use crate::{
    CommitHook, ConsumerStore, DirectoryMetastore, Metastore, SnapshotLog, TableEntry,
    TableVersion, TagStore,
};

/// A table at one schema, as its metastore has handed it out: its layout, and its snapshot log.
#[derive(Debug)]
pub struct LoadedTable {
    layout: Arc<TableLayout>,
    entry: TableEntry,
    /// The table, until its first commit creates it. This is shared with the same table at other
    /// options, any of which may make the first commit.
    staged: Arc<Mutex<Option<StagedTable>>>,
    manifest_cache: Arc<ManifestCache>,
    /// It keeps its manifests in the cache, so that the next version reads only the new ones.
    last_version: Mutex<Option<TableVersion>>,
}

/// A table that is to appear with its first commit.
#[derive(Debug)]
struct StagedTable {
    metastore: Arc<dyn Metastore>,
    schema: Arc<TableSchema>,
}

impl LoadedTable {
    /// The table at one of its schemas.
    pub fn new(entry: TableEntry, schema: Arc<TableSchema>) -> Result<Arc<Self>> {
        let schemas = SchemaStore::knowing(entry.storage.clone(), schema.clone());
        let layout = TableLayout::open(Arc::new(schemas), schema, OptionMap::new())?;
        Ok(Self::of_layout(layout, entry, Arc::default()))
    }

    /// A table that exists only in memory until [`Self::create_if_staged`].
    pub fn stage(
        metastore: Arc<dyn Metastore>,
        entry: TableEntry,
        schema: Arc<TableSchema>,
    ) -> Result<Arc<Self>> {
        let table = Self::new(entry, schema.clone())?;
        *table.staged.lock() = Some(StagedTable { metastore, schema });
        Ok(table)
    }

    /// Stages a table in a directory of its own, outside any catalog.
    pub fn stage_at(storage: Storage, schema: TableSchema) -> Result<Arc<Self>> {
        let metastore = DirectoryMetastore::new(storage.clone());
        Self::stage(Arc::new(metastore), DirectoryMetastore::entry_at(storage), schema.into())
    }

    fn of_layout(
        layout: Arc<TableLayout>,
        entry: TableEntry,
        staged: Arc<Mutex<Option<StagedTable>>>,
    ) -> Arc<Self> {
        let manifest_cache = ManifestCache::new(&layout);
        Arc::new(Self { layout, entry, staged, manifest_cache, last_version: Mutex::default() })
    }

    /// The same table under a layout that was derived from its own, for another schema or other
    /// options.
    pub fn with_layout(self: &Arc<Self>, layout: Arc<TableLayout>) -> Arc<Self> {
        if Arc::ptr_eq(&layout, &self.layout) {
            return self.clone();
        }
        Self::of_layout(layout, self.entry.clone(), self.staged.clone())
    }

    /// The table as it is now, with the same overrides.
    pub fn at_latest_schema(self: &Arc<Self>) -> Result<Arc<Self>> {
        Ok(self.with_layout(self.layout.at_latest_schema()?))
    }

    /// The table with the columns of another schema and today's options, as time travel reads it.
    pub fn with_columns_of(self: &Arc<Self>, schema_id: i64) -> Result<Arc<Self>> {
        Ok(self.with_layout(self.layout.with_columns_of(schema_id)?))
    }

    /// Creates the table, if it is only staged. Another job may have created the very same table
    /// meanwhile, which does as well.
    pub fn create_if_staged(&self) -> Result<()> {
        let mut staged = self.staged.lock();
        let Some(StagedTable { metastore, schema }) = staged.as_ref() else { return Ok(()) };
        if !metastore.create_table(&self.entry, schema)? {
            let theirs = self.layout.schemas().read(schema.id)?;
            let mut comparable = theirs.clone();
            comparable.time_millis = schema.time_millis;
            if comparable != **schema {
                let location = self.storage().location();
                return Err(Error::conflict(format!(
                    "another job created {location} with another schema"
                )));
            }
            self.layout.schemas().adopt(theirs);
        }
        *staged = None;
        Ok(())
    }

    /// Fails if a commit could be lost here, or would pass by the table's catalog.
    pub fn check_publishing(&self) -> Result<()> {
        let (changeable, publishable) = self
            .storage()
            .together(|| self.entry.check_changeable(), || self.snapshots().check_publishing());
        changeable.and(publishable)?;
        self.check_partitions_can_be_listed()
    }

    /// Fails if the table's partitions belong in a metastore, and there is none.
    pub fn check_partitions_can_be_listed(&self) -> Result<()> {
        if !self.entry.is_by_path || !self.schema().has_metastore_partitions() {
            return Ok(());
        }
        Err(Error::unsupported(
            "option 'metastore.partitioned-table' needs a Hive catalog; use the table's name, with \
             the catalog's options 'metastore' and 'uri'",
        ))
    }

    /// Fails if a change would pass by a catalog that keeps the table.
    pub fn check_changeable(&self) -> Result<()> {
        self.entry.check_changeable()
    }

    /// Where the table's files lie, and how they are encoded.
    pub fn layout(&self) -> &Arc<TableLayout> {
        &self.layout
    }

    /// The schema that it was loaded at, which need not be the latest.
    pub fn schema(&self) -> &Arc<TableSchema> {
        self.layout.schema()
    }

    /// The schema's options, with the overrides on top.
    pub fn options(&self) -> &TableOptions {
        self.layout.options()
    }

    /// The memory and threads that the table runs on.
    pub fn context(&self) -> &Context {
        self.layout.context()
    }

    /// The table's directory.
    pub fn storage(&self) -> &Storage {
        self.layout.storage()
    }

    /// The snapshots of the main branch. Nothing of them is cached.
    pub fn snapshots(&self) -> &(dyn SnapshotLog + 'static) {
        &*self.entry.snapshots
    }

    /// The tags of the main branch.
    pub fn tags(&self) -> TagStore {
        TagStore::new(self.storage().clone())
    }

    /// The streaming readers that hold its snapshots back from expiry.
    pub fn consumers(&self) -> ConsumerStore {
        ConsumerStore::new(self.storage().clone())
    }

    /// What its metastore says of it.
    pub fn entry(&self) -> &TableEntry {
        &self.entry
    }

    /// What hears of its commits.
    pub fn hooks(&self) -> &[Arc<dyn CommitHook>] {
        &self.entry.hooks
    }

    /// The table at a snapshot, or the empty table. Going on from the last version that was asked
    /// for reads only the manifests that are new.
    pub fn version(&self, snapshot: Option<&Snapshot>) -> Result<TableVersion> {
        let mut last = self.last_version.lock();
        if let Some(version) = last.as_ref().filter(|last| last.snapshot() == snapshot) {
            return Ok(version.clone());
        }
        let version = self.manifest_cache.version(snapshot)?;
        Ok(last.insert(version).clone())
    }

    /// The version that was last asked for or published, if it is that of this snapshot.
    pub fn kept_version(&self, snapshot: &SnapshotIdentity) -> Option<TableVersion> {
        let is_wanted =
            |last: &TableVersion| last.snapshot().is_some_and(|own| own.identity() == *snapshot);
        self.last_version.lock().clone().filter(is_wanted)
    }

    /// Like [`Self::version`], for a caller who will come back to the latest and wants that kept.
    pub fn past_version(&self, snapshot: &Snapshot) -> Result<TableVersion> {
        self.manifest_cache.version(Some(snapshot))
    }

    /// Looks at the latest version, and again if it expires meanwhile.
    pub fn with_latest<T>(&self, mut look: impl FnMut(&TableVersion) -> Result<T>) -> Result<T> {
        loop {
            let latest = self.snapshots().latest()?;
            let result = self.version(latest.as_ref()).and_then(|version| look(&version));
            match (result, latest) {
                (Err(error), Some(latest))
                    if error.kind() == ErrorKind::NotFound
                        && !self.snapshots().has(&latest.identity())? => {}
                (result, _) => return result,
            }
        }
    }

    /// Spares the next commit the reading of a snapshot that was just published. `contents` has the
    /// bytes of some of its manifests, by name.
    pub fn note_published(
        &self,
        snapshot: Snapshot,
        manifests: Vec<ManifestMeta>,
        contents: Vec<(String, Bytes)>,
    ) {
        let version = self.manifest_cache.version_of(Some(snapshot), manifests, contents);
        *self.last_version.lock() = Some(version);
    }

    /// Whether the table was rebuilt under another key between this schema and a snapshot's.
    pub fn is_keyed_unlike(&self, snapshot: &Snapshot) -> Result<bool> {
        Ok(snapshot.schema_id != self.schema().id
            && self.schema().is_keyed_unlike(&*self.layout.schemas().get(snapshot.schema_id)?))
    }

    /// Fails if [`Self::is_keyed_unlike`].
    pub fn check_keyed_alike(&self, snapshot: &Snapshot) -> Result<()> {
        if !self.is_keyed_unlike(snapshot)? {
            return Ok(());
        }
        Err(Error::conflict(if snapshot.schema_id > self.schema().id {
            "the table has been rebuilt under another primary key since it was opened; start again"
                .into()
        } else {
            format!(
                "snapshot {} is from before the table was rebuilt under another primary key; only a scan reads it",
                snapshot.id
            )
        }))
    }

    /// Fails unless today's options merge a snapshot's records as those of its own schema do.
    pub fn check_merges_alike(&self, snapshot: &Snapshot) -> Result<()> {
        self.check_keyed_alike(snapshot)?;
        let schema = self.schema();
        if snapshot.schema_id == schema.id
            || !schema.merges_unlike(&*self.layout.schemas().get(snapshot.schema_id)?)
            || !self.version(Some(snapshot))?.content()?.has_unmerged_records
        {
            return Ok(());
        }
        Err(Error::conflict(if snapshot.schema_id > schema.id {
            "the table's merge options have changed since it was opened; start again".into()
        } else {
            format!(
                "snapshot {} has records that were to be merged under other options than today's; only time travel reads it rightly",
                snapshot.id
            )
        }))
    }
}
