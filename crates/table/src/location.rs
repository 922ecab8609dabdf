use std::sync::Arc;

use alluvium_core::options::{Access, OptionMap, TableKind, is_known_by_name};
use alluvium_core::{Error, ErrorKind, Result, TableDefinition, TableSchema};
use alluvium_io::{Storage, is_storage_option};
use alluvium_meta::{LoadedTable, Metastore, TableEntry, TableId};
use alluvium_write::BucketRouter;

use crate::Table;

/// A directory that holds a table, or could.
#[derive(Debug, Clone)]
pub struct TableLocation {
    name: String,
    pub(crate) metastore: Arc<dyn Metastore>,
    pub(crate) entry: TableEntry,
}

impl TableLocation {
    pub(crate) fn new(metastore: &Arc<dyn Metastore>, id: &TableId) -> Result<Self> {
        let entry = metastore.locate(id)?;
        Ok(Self { name: entry.id.to_string(), metastore: metastore.clone(), entry })
    }

    /// Opens the table at its latest schema.
    pub fn open(&self) -> Result<Table> {
        self.find()?.ok_or_else(|| self.not_found())
    }

    /// Opens the table, if there is one.
    pub fn find(&self) -> Result<Option<Table>> {
        self.metastore.latest_schema(&self.entry)?.map(|schema| self.table_at(schema)).transpose()
    }

    /// Creates the table, or fails with [`ErrorKind::AlreadyExists`].
    pub fn create(&self, definition: TableDefinition) -> Result<Table> {
        let schema = self.stage(definition)?.loaded().schema().clone();
        if !self.metastore.create_table(&self.entry, &schema)? {
            return Err(self.already_exists());
        }
        self.table_at(schema)
    }

    /// Prepares a table that appears with its first commit, so that a failed first write leaves
    /// no table behind.
    pub fn stage(&self, definition: TableDefinition) -> Result<Table> {
        self.check_absent()?;
        self.stage_schema(
            definition.into_schema(self.entry.storage.context().clock().now_millis())?,
        )
    }

    pub(crate) fn stage_schema(&self, schema: TableSchema) -> Result<Table> {
        let schema = Arc::new(schema);
        refuse_storage_options(&schema.options)?;
        let staged = LoadedTable::stage(self.metastore.clone(), self.entry.clone(), schema.clone());
        let table = self.named(staged)?;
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
        Ok(table)
    }

    /// `database.table`, or the directory if it was given as a path.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The directory, whether or not it holds a table yet.
    #[doc(hidden)]
    pub fn storage(&self) -> &Storage {
        &self.entry.storage
    }

    /// Whether there is a table, even one that Alluvium cannot open.
    pub fn exists(&self) -> Result<bool> {
        self.metastore.has_table(&self.entry)
    }

    pub(crate) fn check_exists(&self) -> Result<()> {
        if self.exists()? { Ok(()) } else { Err(self.not_found()) }
    }

    pub(crate) fn check_absent(&self) -> Result<()> {
        if self.exists()? { Err(self.already_exists()) } else { Ok(()) }
    }

    pub(crate) fn not_found(&self) -> Error {
        Error::not_found(format!(
            "there is no table {} at {}",
            self.name,
            self.entry.storage.location()
        ))
    }

    pub(crate) fn table_at(&self, schema: Arc<TableSchema>) -> Result<Table> {
        self.named(LoadedTable::new(self.entry.clone(), schema))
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
pub(crate) fn refuse_storage_options(options: &OptionMap) -> Result<()> {
    match options.keys().find(|key| is_storage_option(key)) {
        None => Ok(()),
        Some(key) => Err(Error::invalid_argument(format!(
            "option '{}' belongs to the catalog, and is not stored with a table",
            key.escape_debug()
        ))),
    }
}
