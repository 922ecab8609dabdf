use std::sync::Arc;

use alluvium_core::options::{Access, FileFormat, OptionMap, TableKind, is_known};
use alluvium_core::{Error, ErrorKind, Result, TableContent, TableDefinition, TableSchema};
use alluvium_format::{
    LiveFile, LiveFiles, SchemaStore, SnapshotStore, Storage, TableStore, is_storage_option,
};
use alluvium_write::BucketRouter;

use crate::narrowing::TypeCheck;
use crate::{Alteration, Table};

/// A directory that holds a table, or could.
#[derive(Debug, Clone)]
pub struct TableLocation {
    name: String,
    storage: Storage,
}

impl TableLocation {
    pub(crate) fn new(name: String, storage: Storage) -> Self {
        Self { name, storage }
    }

    /// Opens the table at its latest schema.
    pub fn open(&self) -> Result<Table> {
        self.find()?.ok_or_else(|| self.not_found())
    }

    /// Opens the table, if there is one.
    pub fn find(&self) -> Result<Option<Table>> {
        let schemas = SchemaStore::new(self.storage.clone());
        schemas.latest()?.map(|schema| self.table(schemas, schema)).transpose()
    }

    /// Creates the table, or fails with [`ErrorKind::AlreadyExists`].
    pub fn create(&self, definition: TableDefinition) -> Result<Table> {
        let schema = self.stage(definition)?.store().schema().clone();
        let schemas = SchemaStore::new(self.storage.clone());
        match schemas.create(&schema)? {
            true => self.table(schemas, schema),
            false => Err(self.already_exists()),
        }
    }

    /// Prepares a table that appears with its first commit, so that a failed first write leaves
    /// no table behind.
    pub fn stage(&self, definition: TableDefinition) -> Result<Table> {
        if SchemaStore::new(self.storage.clone()).latest_id()?.is_some() {
            return Err(self.already_exists());
        }
        let schema = Arc::new(definition.into_schema(chrono::Utc::now().timestamp_millis())?);
        refuse_storage_options(&schema.options)?;
        let table =
            self.table(SchemaStore::staged(self.storage.clone(), schema.clone()), schema.clone())?;
        table.check_support(Access::Write)?;
        table.check_support(Access::Read)?;
        // Refuses column defaults that do not parse.
        BucketRouter::new(table.store(), 1)?;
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

    /// Stores changed columns and options as the table's next schema. Open [`Table`]s keep the old
    /// one. A change of type that a stored value would not survive is refused.
    pub fn alter(&self, alteration: &Alteration) -> Result<TableSchema> {
        let schemas = SchemaStore::new(self.storage.clone());
        refuse_storage_options(alteration.new_options())?;
        let current = schemas.latest()?.ok_or_else(|| self.not_found())?;
        let (content, time_millis) = (self.content()?, chrono::Utc::now().timestamp_millis());
        let next = current.altered(alteration, content, time_millis)?;
        if (&next.options, &next.fields) == (&current.options, &current.fields) {
            return Ok(TableSchema::clone(&current));
        }
        let mut type_check = None;
        if next.fields != current.fields {
            let at = |schema| self.table(SchemaStore::new(self.storage.clone()), schema);
            // Refuses column defaults that do not parse.
            BucketRouter::new(at(next.clone().into())?.store(), 1)?;
            type_check = TypeCheck::new(at(current.clone())?, &next);
        }
        type_check.iter_mut().try_for_each(TypeCheck::run)?;
        self.publish(&schemas, &next)?;
        // From now on writers of the old schema are refused, but some may have committed meanwhile.
        if let Err(error) = type_check.iter_mut().try_for_each(TypeCheck::run) {
            self.publish(&schemas, &next.undone(&current))?;
            return Err(error);
        }
        warn_of_unknown_options(alteration.new_options());
        Ok(next)
    }

    fn publish(&self, schemas: &SchemaStore, schema: &TableSchema) -> Result<()> {
        let conflict = || {
            Error::conflict(format!("another job altered table {} meanwhile; try again", self.name))
        };
        schemas.create(schema)?.then_some(()).ok_or_else(conflict)
    }

    /// `database.table`, or the directory if it was given as a path.
    pub fn name(&self) -> &str {
        &self.name
    }

    fn content(&self) -> Result<TableContent> {
        if SnapshotStore::new(self.storage.clone()).latest()?.is_none() {
            return Ok(TableContent::default());
        }
        let found = self.open().and_then(|table| {
            table.store().with_latest_files(|_, live| Ok(content_of(live, table.kind())))
        });
        // A table that cannot be opened may have any files, and only an alteration can open it.
        Ok(found.unwrap_or(TableContent {
            has_data: true,
            has_orc_files: true,
            has_unmerged_records: false,
        }))
    }

    fn not_found(&self) -> Error {
        Error::not_found(format!("there is no table {} at {}", self.name, self.storage.location()))
    }

    fn table(&self, schemas: SchemaStore, schema: Arc<TableSchema>) -> Result<Table> {
        let store = TableStore::open(Arc::new(schemas), schema, OptionMap::new());
        let store = store.map_err(|error| error.context(format!("table {}", self.name)))?;
        Ok(Table::new(self.name.clone(), store))
    }

    fn already_exists(&self) -> Error {
        Error::new(ErrorKind::AlreadyExists, format!("table {} exists already", self.name))
    }
}

fn warn_of_unknown_options(options: &OptionMap) {
    for key in options.keys().filter(|key| !is_known(key)) {
        tracing::warn!("{key:?} is not a Paimon option; it is stored, and has no effect");
    }
}

/// Anyone who can read the table could read its credentials.
fn refuse_storage_options(options: &OptionMap) -> Result<()> {
    match options.keys().find(|key| is_storage_option(key)) {
        None => Ok(()),
        Some(key) => Err(Error::invalid_argument(format!(
            "option '{}' belongs to the catalog, and is not stored with a table",
            key.escape_debug()
        ))),
    }
}

fn content_of(live: &LiveFiles, kind: TableKind) -> TableContent {
    let is_orc = |file: &LiveFile| {
        FileFormat::of_file(&file.meta.file_name).is_ok_and(|format| format == FileFormat::Orc)
    };
    let is_unmerged = |bucket| {
        let level = live.files(bucket).map(|file| file.meta.level).max().filter(|&level| level > 0);
        live.files(bucket)
            .any(|file| Some(file.meta.level) != level || file.meta.delete_row_count > Some(0))
    };
    TableContent {
        has_data: true,
        has_orc_files: live.all_files().any(is_orc),
        has_unmerged_records: kind.has_key() && live.buckets().any(is_unmerged),
    }
}
