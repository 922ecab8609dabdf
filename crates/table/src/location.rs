use std::sync::Arc;

use alluvium_catalog::may_hold_secret;
use alluvium_core::options::{Access, OptionMap, TableKind, is_known_by_name};
use alluvium_core::{Error, ErrorKind, Result, TableDefinition, TableSchema};
use alluvium_iceberg::IcebergHook;
use alluvium_io::Storage;
use alluvium_meta::{DirectoryMetastore, LoadedTable, Metastore, Placement, TableEntry, TableId};
use alluvium_write::BucketRouter;

use crate::Table;

/// A table's name or directory, whether or not there is such a table.
#[derive(Debug, Clone)]
pub struct TableLocation {
    name: String,
    id: TableId,
    pub(crate) metastore: Arc<dyn Metastore>,
    /// A catalog that chooses the directories is asked each time instead.
    fixed: Option<Arc<TableEntry>>,
    /// The options that it is created with unless it has others.
    defaults: Arc<OptionMap>,
    /// It stands in for a table while that is built apart, and no other engine must find it.
    pub(crate) is_stand_in: bool,
}

impl TableLocation {
    pub(crate) fn new(metastore: &Arc<dyn Metastore>, id: TableId) -> Result<Self> {
        let fixed = if metastore.has_fixed_locations() {
            metastore.locate(&id)?.map(Arc::new)
        } else {
            None
        };
        Ok(Self {
            name: id.to_string(),
            id,
            metastore: metastore.clone(),
            fixed,
            defaults: Arc::default(),
            is_stand_in: false,
        })
    }

    /// A table outside any catalog.
    pub(crate) fn at(directory: Storage) -> Self {
        let entry = DirectoryMetastore::entry_at(directory.clone());
        Self {
            name: entry.id.to_string(),
            id: entry.id.clone(),
            metastore: Arc::new(DirectoryMetastore::new(directory)),
            fixed: Some(entry.into()),
            defaults: Arc::default(),
            is_stand_in: false,
        }
    }

    pub(crate) fn with_defaults(self, defaults: &Arc<OptionMap>) -> Self {
        Self { defaults: defaults.clone(), ..self }
    }

    /// A directory where a table of this name is built apart, whatever keeps the real one.
    pub(crate) fn stand_in(&self, directory: Storage) -> Self {
        let mut own = Self::at(directory);
        own.name.clone_from(&self.name);
        own.is_stand_in = true;
        own.fixed =
            own.fixed.map(|entry| TableEntry { is_by_path: false, ..(*entry).clone() }.into());
        own
    }

    /// Opens the table at its latest schema.
    pub fn open(&self) -> Result<Table> {
        self.find()?.ok_or_else(|| self.not_found())
    }

    /// Opens the table, if there is one.
    pub fn find(&self) -> Result<Option<Table>> {
        let Some(entry) = self.find_entry()? else { return Ok(None) };
        self.metastore
            .latest_schema(&entry)?
            .map(|schema| self.table_at(&entry, schema))
            .transpose()
    }

    /// Creates the table, or fails with [`ErrorKind::AlreadyExists`].
    pub fn create(&self, definition: TableDefinition) -> Result<Table> {
        let schema = self.first_schema(definition)?;
        let Some(entry) = self.place(&schema)? else { return self.open() };
        if !self.metastore.create_table(&entry, &schema)? {
            return Err(self.already_exists());
        }
        self.table_at(&entry, schema)
    }

    /// Prepares a table that appears with its first commit, so that a failed first write leaves
    /// no table behind. A REST catalog creates it at once, as only that tells its directory.
    pub fn stage(&self, definition: TableDefinition) -> Result<Table> {
        self.stage_schema(self.first_schema(definition)?)
    }

    fn first_schema(&self, mut definition: TableDefinition) -> Result<Arc<TableSchema>> {
        self.check_absent()?;
        for (key, value) in self.metastore.table_defaults().iter().chain(&*self.defaults) {
            definition = definition.default_option(key, value);
        }
        definition
            .with_iceberg_defaults()
            .into_schema(self.metastore.context().clock().now_millis())
            .map(Arc::new)
    }

    pub(crate) fn stage_schema(&self, schema: Arc<TableSchema>) -> Result<Table> {
        match self.place(&schema)? {
            Some(entry) => self.named(LoadedTable::stage(
                self.metastore.clone(),
                self.with_hooks(entry),
                schema,
            )),
            None => self.open(),
        }
    }

    /// `None` if the catalog has created the table.
    fn place(&self, schema: &Arc<TableSchema>) -> Result<Option<TableEntry>> {
        self.check_new(schema)?;
        let entry = match &self.fixed {
            Some(entry) => TableEntry::clone(entry),
            None => match self.metastore.place(&self.id, schema)? {
                Placement::Planned(entry) => entry,
                Placement::Created => return Ok(None),
                Placement::Taken => return Err(self.already_exists()),
            },
        };
        self.check_iceberg(&entry, None, schema)?;
        Ok(Some(entry))
    }

    fn check_new(&self, schema: &Arc<TableSchema>) -> Result<()> {
        refuse_catalog_options(&schema.options)?;
        let table = match &self.fixed {
            Some(entry) => self.table_at(entry, schema.clone())?,
            None => {
                let nowhere = Storage::in_memory(self.metastore.context())?;
                self.table_at(&self.stand_in(nowhere).entry()?, schema.clone())?
            }
        };
        table.loaded().check_partitions_can_be_listed()?;
        table.check_support(Access::Write)?;
        table.check_support(Access::Read)?;
        // Refuses column defaults that do not parse.
        BucketRouter::new(table.loaded().layout(), 1)?;
        warn_of_unknown_options(&schema.options);
        if let Some(column) =
            schema.partition_keys.iter().find(|key| !schema.primary_keys.contains(key))
            && table.kind() == TableKind::FixedBucket
        {
            tracing::warn!(
                "the primary key lacks {column:?}, so keys are unique only within a partition"
            );
        }
        Ok(())
    }

    /// `database.table`, or the directory if it was given as a path.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The table's directory. `None` if its catalog has yet to choose one.
    #[doc(hidden)]
    pub fn storage(&self) -> Result<Option<Storage>> {
        Ok(self.find_entry()?.map(|entry| entry.storage))
    }

    /// Whether its name or path alone decides where it is.
    #[doc(hidden)]
    pub fn has_fixed_directory(&self) -> bool {
        self.fixed.is_some()
    }

    /// Whether there is a table, even one that Alluvium cannot open.
    pub fn exists(&self) -> Result<bool> {
        self.find_entry()?.map_or(Ok(false), |entry| self.metastore.has_table(&entry))
    }

    fn find_entry(&self) -> Result<Option<TableEntry>> {
        match &self.fixed {
            Some(entry) => Ok(Some(TableEntry::clone(entry))),
            None => self.metastore.locate(&self.id),
        }
    }

    pub(crate) fn entry(&self) -> Result<TableEntry> {
        self.find_entry()?.ok_or_else(|| self.not_found())
    }

    pub(crate) fn check_exists(&self) -> Result<()> {
        if self.exists()? { Ok(()) } else { Err(self.not_found()) }
    }

    pub(crate) fn check_absent(&self) -> Result<()> {
        if self.exists()? { Err(self.already_exists()) } else { Ok(()) }
    }

    pub(crate) fn not_found(&self) -> Error {
        let place =
            self.fixed.as_ref().map_or(self.metastore.location(), |own| own.storage.location());
        Error::not_found(format!("there is no table {} at {place}", self.name))
    }

    pub(crate) fn table_at(&self, entry: &TableEntry, schema: Arc<TableSchema>) -> Result<Table> {
        self.named(LoadedTable::new(self.with_hooks(entry.clone()), schema))
    }

    fn with_hooks(&self, mut entry: TableEntry) -> TableEntry {
        if !self.is_stand_in {
            entry.hooks.push(Arc::new(IcebergHook::default()));
        }
        entry
    }

    /// Fails if the table could not keep Iceberg metadata where the schema's options say.
    pub(crate) fn check_iceberg(
        &self,
        entry: &TableEntry,
        old: Option<&TableSchema>,
        new: &TableSchema,
    ) -> Result<()> {
        if self.is_stand_in { Ok(()) } else { alluvium_iceberg::check_new(entry, old, new) }
    }

    fn named(&self, loaded: Result<Arc<LoadedTable>>) -> Result<Table> {
        let loaded = loaded.map_err(|error| error.context(format!("table {}", self.name)))?;
        Ok(Table::new(self.name.clone(), loaded))
    }

    fn already_exists(&self) -> Error {
        Error::new(ErrorKind::AlreadyExists, format!("table {} exists already", self.name))
    }
}

pub(crate) fn warn_of_unknown_options(options: &OptionMap) {
    for key in options.keys().filter(|key| !is_known_by_name(key)) {
        tracing::warn!("Alluvium knows no option {key:?}, so it has no effect here");
    }
}

/// Anyone who can read the table could read its credentials.
pub(crate) fn refuse_catalog_options(options: &OptionMap) -> Result<()> {
    let is_iceberg_secret = |key: &&String| {
        let name = key.strip_prefix("metadata.iceberg.rest.").unwrap_or_default().to_lowercase();
        ["token", "credential", "header.authorization"].contains(&&*name) || name.contains("secret")
    };
    if let Some(key) = options.keys().find(is_iceberg_secret) {
        return Err(Error::invalid_argument(format!(
            "option '{}' is a secret, and is not stored with a table; set the variable \
             ALLUVIUM_ICEBERG_TOKEN or ALLUVIUM_ICEBERG_CREDENTIAL instead",
            key.escape_debug()
        )));
    }
    match options.keys().find(|key| may_hold_secret(key)) {
        None => Ok(()),
        Some(key) => Err(Error::invalid_argument(format!(
            "option '{}' belongs to the catalog, and is not stored with a table",
            key.escape_debug()
        ))),
    }
}
