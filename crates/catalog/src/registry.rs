//! The catalogs that only list and lock their tables. Schemas and snapshots stay in files.

use std::sync::Arc;
use std::time::Duration;

use alluvium_core::options::OptionMap;
use alluvium_core::{Error, ErrorKind, Result, TableSchema};
use alluvium_format::SchemaStore;
use alluvium_io::{Backoff, Context, Lock, ReservableLock, RetryPolicy, Storage};
use alluvium_meta::{
    CatalogMark, CommitHook, FileLog, Metastore, Placement, TableEntry, TableId, ViewStore,
};

use crate::options::Options;
use crate::tables::{Stores, empty_database, leave_mark, names_of, with_default_database};

/// The lock of the jobs' journals, which belong to no table.
const JOBS_LOCK: (&str, &str) = (TableId::DEFAULT_DATABASE, "alluvium_jobs");

/// It is in a table's directory from before its schema until the registry lists it.
const CREATING: &str = "alluvium/creating";

/// A table's database and name.
pub(crate) type Name<'n> = (&'n str, &'n str);

pub(crate) trait Registry: ViewStore {
    fn databases(&self) -> Result<Vec<String>>;

    fn has_lower_case_names(&self) -> bool {
        false
    }

    /// It may exist.
    fn create_database(&self, name: &str) -> Result<()>;

    /// Its Paimon tables are gone.
    fn drop_database(&self, name: &str, cascade: bool) -> Result<()>;

    /// The database need not exist.
    fn tables(&self, database: &str) -> Result<Vec<String>>;

    fn find(&self, name: Name) -> Result<Option<Registration>>;

    /// It fails if the name is that of something else, such as a view.
    fn plan(&self, name: Name, schema: &TableSchema) -> Result<Registration>;

    /// The database exists, and the table may.
    fn register(&self, name: Name, table: &Registration, schema: &TableSchema) -> Result<()>;

    fn alter(&self, name: Name, old: &TableSchema, new: &TableSchema) -> Result<()>;

    fn rename(&self, name: Name, new_name: Name) -> Result<()>;

    fn unregister(&self, name: Name) -> Result<()>;

    fn lock(&self, name: Name, timing: LockTiming) -> Arc<dyn Lock>;

    fn hooks(&self, _: Name, _: &Storage, _: &Registration) -> Vec<Arc<dyn CommitHook>> {
        Vec::new()
    }
}

pub(crate) struct Registration {
    pub location: String,
    /// Its files stay when it is dropped.
    pub is_external: bool,
    /// The registry lists its partitions too.
    pub has_partitions: bool,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct LockTiming {
    timeout: Duration,
    longest_wait: Duration,
    /// A holder of ours that is silent for so long loses the lock.
    pub lease: Duration,
}

#[derive(Debug)]
pub(crate) struct RegistryMetastore {
    pub registry: Box<dyn Registry>,
    /// The values of `metastore` and `uri`, without secrets.
    pub kind: &'static str,
    pub uri: String,
    pub warehouse: String,
    pub stores: Arc<Stores>,
    /// `None` with `lock.enabled=false`.
    pub locking: Option<LockTiming>,
}

impl LockTiming {
    pub(crate) fn read(options: &mut Options) -> Result<Option<Self>> {
        options.expect("lock.type", &options.metastore.clone())?;
        let lease = options.duration("alluvium.lock.lease")?.unwrap_or(Duration::from_secs(30));
        if lease < Duration::from_secs(1) {
            return Err(Error::invalid_argument(
                "catalog option 'alluvium.lock.lease' must be 1s or more",
            ));
        }
        let longest_wait = options.duration("lock-check-max-sleep")?.unwrap_or(Duration::MAX);
        let own = Self {
            timeout: options.duration("lock-acquire-timeout")?.unwrap_or(Duration::from_secs(480)),
            // A request that waits must not be taken for a dead one's.
            longest_wait: longest_wait.min(lease / 4).min(Duration::from_secs(1)),
            lease,
        };
        Ok((options.flag("lock.enabled")? != Some(false)).then_some(own))
    }

    /// Tries again until there is a result, or the time is up.
    pub(crate) fn wait_for<T>(
        self,
        context: &Context,
        lock: &str,
        mut attempt: impl FnMut() -> Result<Option<T>>,
    ) -> Result<T> {
        let first_wait = self.longest_wait.min(Duration::from_millis(10));
        let policy = RetryPolicy {
            max_retry_count: usize::MAX,
            timeout: self.timeout,
            first_wait,
            longest_wait: self.longest_wait,
        };
        let mut backoff = Backoff::new(context, policy);
        let mut warning_time = context.clock().instant();
        loop {
            if let Some(result) = attempt()? {
                return Ok(result);
            }
            if !backoff.wait() {
                return Err(Error::io(format!(
                    "another job still holds the catalog's lock on {lock}; stop that job, or raise the \
                     catalog option 'lock-acquire-timeout'"
                )));
            }
            if context.clock().since(warning_time) > Duration::from_secs(15) {
                tracing::warn!("waiting for the catalog's lock on {lock}, which another job holds");
                warning_time = context.clock().instant();
            }
        }
    }
}

/// Repeats a request through a restart of its server. An address that has never answered is probably
/// mistyped.
pub(crate) fn with_retries<T>(
    context: &Context,
    has_answered: bool,
    mut request: impl FnMut() -> Result<T>,
) -> Result<T> {
    let policy = RetryPolicy {
        max_retry_count: if has_answered { usize::MAX } else { 2 },
        timeout: Duration::from_secs(60),
        first_wait: Duration::from_millis(50),
        longest_wait: Duration::from_secs(2),
    };
    let mut backoff = Backoff::new(context, policy);
    loop {
        match request() {
            Err(error) if error.is_transient() && backoff.wait() => {
                tracing::info!("{error}; trying again")
            }
            outcome => return outcome,
        }
    }
}

/// The options and keys, as both catalogs show them to other programs.
pub(crate) fn properties_of(schema: &TableSchema) -> OptionMap {
    let mut all = schema.options.clone();
    let keys = [
        ("primary-key", schema.primary_keys.clone()),
        ("partition", schema.partition_keys.clone()),
        ("bucket-key", schema.trimmed_primary_keys()),
    ];
    for (key, names) in keys.into_iter().filter(|(_, names)| !names.is_empty()) {
        all.entry(key.into()).or_insert(names.join(","));
    }
    all
}

impl RegistryMetastore {
    fn entry(&self, id: &TableId, location: &str) -> Result<TableEntry> {
        let mut storage = self.stores.open(location)?;
        let mut locked = storage.clone();
        // A commit that has reserved the lock may need it for its job's record too.
        if let Some(lock) = self.lock(names_of(id)?) {
            locked = locked.under_lock(lock.clone());
            storage = storage.with_spare_lock(lock);
        }
        Ok(TableEntry {
            id: id.clone(),
            snapshots: Arc::new(FileLog::new(locked)),
            storage,
            hooks: Vec::new(),
            is_by_path: false,
        })
    }

    fn lock(&self, name: Name) -> Option<Arc<ReservableLock>> {
        self.locking.map(|timing| ReservableLock::new(self.registry.lock(name, timing)))
    }

    fn store_schema(&self, table: &TableEntry, schema: &TableSchema) -> Result<bool> {
        let mut storage = table.storage.clone();
        if let Some(lock) = self.lock(names_of(&table.id)?) {
            storage = storage.under_lock(lock);
        }
        SchemaStore::new(storage).create(schema)
    }

    fn mark(&self, table: &TableEntry) -> Result<()> {
        leave_mark(&CatalogMark::new(self.kind, &self.uri, table.id.to_string()), &table.storage)
    }

    fn register(&self, table: &TableEntry, schema: &TableSchema) -> Result<()> {
        let name = names_of(&table.id)?;
        self.registry.register(name, &self.registry.plan(name, schema)?, schema)?;
        self.mark(table)?;
        table.storage.delete(CREATING)
    }

    /// Takes over the files that a table without a name has left, as an external one does, or one
    /// whose creation was cut short.
    fn adopt(
        &self,
        table: &TableEntry,
        found: &TableSchema,
        wanted: &TableSchema,
    ) -> Result<Placement> {
        let name = names_of(&table.id)?;
        if self.registry.find(name)?.is_some() {
            return Ok(Placement::Taken);
        }
        let planned = self.registry.plan(name, wanted)?;
        let refusal = |cause: String| {
            Error::new(ErrorKind::AlreadyExists, format!("{} has {cause}", planned.location))
        };
        // A rename may leave a table's files under its old name.
        let owner = CatalogMark::table_at(&table.storage)?;
        if let Some(owner) = &owner
            && self.registry.find(TableId::split(owner))?.is_some()
        {
            return Err(refusal(format!(
                "the files of table {owner}; choose another name or 'path'"
            )));
        }
        let is_cut_short = owner.is_none() && table.storage.exists(CREATING)?;
        let columns = |own: &TableSchema| {
            Vec::from_iter(
                own.fields.iter().map(|own| (own.name.clone(), own.data_type.to_string())),
            )
        };
        let has_option = |(key, value)| key == "path" || found.options.get(key) == Some(value);
        let is_alike = columns(found) == columns(wanted)
            && found.primary_keys == wanted.primary_keys
            && found.partition_keys == wanted.partition_keys
            && wanted.options.iter().all(has_option);
        if !is_alike || !planned.is_external && !is_cut_short {
            return Err(refusal(format!(
                "a table that the catalog does not list as {}; choose another name. A Hive catalog takes \
                 it over with the same columns and the option 'path'",
                table.id
            )));
        }
        self.registry.create_database(name.0)?;
        self.registry.register(name, &planned, found)?;
        self.mark(table)?;
        table.storage.delete(CREATING)?;
        Ok(Placement::Created)
    }
}

impl Metastore for RegistryMetastore {
    fn context(&self) -> &Context {
        &self.stores.context
    }

    fn location(&self) -> &str {
        &self.uri
    }

    fn job_root(&self) -> Result<Storage> {
        let storage = self.stores.open(&self.warehouse)?;
        Ok(match self.lock(JOBS_LOCK) {
            Some(lock) => storage.with_spare_lock(lock),
            None => storage,
        })
    }

    fn view_store(&self) -> Option<&dyn ViewStore> {
        Some(&*self.registry)
    }

    fn databases(&self) -> Result<Vec<String>> {
        self.registry.databases().map(with_default_database)
    }

    fn create_database(&self, name: &str) -> Result<()> {
        self.registry.create_database(name)
    }

    fn drop_database(&self, name: &str, cascade: bool) -> Result<()> {
        empty_database(self, name, cascade)?;
        self.registry.drop_database(name, cascade)
    }

    fn tables(&self, database: &str) -> Result<Vec<String>> {
        let mut names = self.registry.tables(database)?;
        names.sort();
        Ok(names)
    }

    fn has_lower_case_names(&self) -> bool {
        self.registry.has_lower_case_names()
    }

    fn has_fixed_locations(&self) -> bool {
        false
    }

    fn locate(&self, id: &TableId) -> Result<Option<TableEntry>> {
        let name = names_of(id)?;
        let Some(found) = self.registry.find(name)? else { return Ok(None) };
        let mut entry = self.entry(id, &found.location)?;
        entry.hooks = self.registry.hooks(name, &entry.storage, &found);
        Ok(Some(entry))
    }

    fn place(&self, id: &TableId, schema: &TableSchema) -> Result<Placement> {
        let name = names_of(id)?;
        let planned = self.registry.plan(name, schema)?;
        let mut entry = self.entry(id, &planned.location)?;
        if let Some(found) = entry.stored_schema()? {
            return self.adopt(&entry, &found, schema);
        }
        entry.hooks = self.registry.hooks(name, &entry.storage, &planned);
        Ok(Placement::Planned(entry))
    }

    fn has_table(&self, _: &TableEntry) -> Result<bool> {
        Ok(true)
    }

    fn latest_schema(&self, table: &TableEntry) -> Result<Option<Arc<TableSchema>>> {
        let schema = table.stored_schema()?.ok_or_else(|| {
            Error::corrupt(format!(
                "the catalog has table {} at {}, where there is none; restore it, or drop the table",
                table.id,
                table.storage.location()
            ))
        })?;
        self.mark(table)?;
        Ok(Some(schema))
    }

    fn create_table(&self, table: &TableEntry, schema: &TableSchema) -> Result<bool> {
        let name = names_of(&table.id)?;
        self.registry.create_database(name.0)?;
        table.storage.write(CREATING, Vec::new())?;
        if !self.store_schema(table, schema)? {
            // Its creator may never come to list it, and no rows must be committed before that.
            let theirs = SchemaStore::new(table.storage.clone()).read(schema.id)?;
            return self.register(table, &theirs).map(|()| false);
        }
        let registered = self.register(table, schema);
        if registered.as_ref().is_err_and(|own| !own.is_transient())
            && self.registry.find(name)?.is_none()
        {
            table.storage.discard("schema/schema-0");
        }
        registered.map(|()| true)
    }

    /// The registry comes first, as it may refuse. A schema file cannot be taken back once a snapshot
    /// names it.
    fn alter_table(&self, table: &TableEntry, schema: &TableSchema) -> Result<bool> {
        let name = names_of(&table.id)?;
        let latest = || table.stored_schema()?.ok_or_else(|| table.lost_schema(0));
        let old = latest()?;
        if old.id >= schema.id {
            return Ok(false);
        }
        self.registry.alter(name, &old, schema)?;
        let stored = self.store_schema(table, schema);
        if !matches!(stored, Ok(true)) {
            self.registry.alter(name, schema, &*latest()?)?;
        }
        stored
    }

    fn rename_table(&self, id: &TableId, new_id: &TableId) -> Result<()> {
        let new_name = names_of(new_id)?;
        self.registry.create_database(new_name.0)?;
        self.registry.rename(names_of(id)?, new_name)?;
        self.locate(new_id)?.map_or(Ok(()), |table| self.mark(&table))
    }

    fn drop_table(&self, id: &TableId) -> Result<()> {
        let name = names_of(id)?;
        let Some(found) = self.registry.find(name)? else { return Ok(()) };
        let storage = self.stores.open(&found.location)?;
        // A directory without a schema is no table's, and may hold others.
        let has_schema = SchemaStore::new(storage.clone()).latest_id()?.is_some();
        self.registry.unregister(name)?;
        match (has_schema, found.is_external) {
            (true, true) => CatalogMark::remove(&storage),
            (true, false) => self.stores.delete(&found.location),
            (false, _) => Ok(()),
        }
    }
}
