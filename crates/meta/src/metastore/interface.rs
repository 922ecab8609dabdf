use std::fmt::Debug;
use std::sync::Arc;

use alluvium_core::options::OptionMap;
use alluvium_core::{Error, Result, TableSchema};
use alluvium_format::SchemaStore;
use alluvium_io::{Context, Storage};

use super::{CatalogMark, TableId, ViewStore};
use crate::{CommitHook, SnapshotLog};

/// The record of which databases and tables there are. Its callers have checked the names, and
/// that what they drop or rename exists.
pub trait Metastore: Debug + Send + Sync {
    /// The memory and threads that its tables use.
    fn context(&self) -> &Context;

    /// Where it is, for messages. It has no secret.
    fn location(&self) -> &str;

    /// The directory for what belongs to no table, such as the journals of jobs.
    fn job_root(&self) -> Result<Storage>;

    /// Like [`Self::job_root`], but `None` where that would have to make something.
    fn existing_job_root(&self) -> Result<Option<Storage>> {
        self.job_root().map(Some)
    }

    /// The options that its server wants a new table to get unless that has others.
    fn table_defaults(&self) -> OptionMap {
        OptionMap::new()
    }

    /// Whether it takes a name in any case, and lists it in lower case.
    fn has_lower_case_names(&self) -> bool {
        false
    }

    /// `None` if it cannot store views.
    fn view_store(&self) -> Option<&dyn ViewStore> {
        None
    }

    /// The names of the databases, sorted.
    fn databases(&self) -> Result<Vec<String>>;

    /// Creates an empty database.
    fn create_database(&self, name: &str) -> Result<()>;

    /// Deletes a database. Without `cascade`, it fails unless the database is empty.
    fn drop_database(&self, name: &str, cascade: bool) -> Result<()>;

    /// The names of a database's tables, sorted.
    fn tables(&self, database: &str) -> Result<Vec<String>>;

    /// Whether a name always leads to the same directory, so that an entry stays right.
    fn has_fixed_locations(&self) -> bool;

    /// Where a table is, and how it takes commits. With fixed locations, the table need not exist.
    fn locate(&self, id: &TableId) -> Result<Option<TableEntry>>;

    /// Finds the directory of a new table.
    fn place(&self, id: &TableId, schema: &TableSchema) -> Result<Placement>;

    /// Whether there is such a table, even one that cannot be loaded.
    fn has_table(&self, table: &TableEntry) -> Result<bool>;

    /// The table's newest schema, or `None` if there is no such table.
    fn latest_schema(&self, table: &TableEntry) -> Result<Option<Arc<TableSchema>>>;

    /// Creates a planned table with its first schema, and says whether there was none yet.
    fn create_table(&self, table: &TableEntry, schema: &TableSchema) -> Result<bool>;

    /// Adds a table's next schema, and says whether its id was still free. A server stores it under
    /// a time of its own.
    fn alter_table(&self, table: &TableEntry, schema: &TableSchema) -> Result<bool>;

    /// Gives a table a name that is free, in a database that exists.
    fn rename_table(&self, id: &TableId, new_id: &TableId) -> Result<()>;

    /// Deletes a table, with all its files unless it is external.
    fn drop_table(&self, id: &TableId) -> Result<()>;
}

/// Where a new table goes.
#[derive(Debug)]
pub enum Placement {
    /// It can be written there before [`Metastore::create_table`].
    Planned(TableEntry),
    /// Only creating it has told.
    Created,
    /// Another job has just created a table of its name.
    Taken,
}

/// What a metastore says of one table, whether or not that exists yet.
#[derive(Debug, Clone)]
pub struct TableEntry {
    /// The table's name or path.
    pub id: TableId,
    /// The table's directory.
    pub storage: Storage,
    /// Takes the table's commits.
    pub snapshots: Arc<dyn SnapshotLog>,
    /// They hear of the table's commits.
    pub hooks: Vec<Arc<dyn CommitHook>>,
    /// It is reached by its directory alone, past any catalog that may keep it.
    pub is_by_path: bool,
}

impl TableEntry {
    /// Fails if a change would pass by a catalog that keeps the table.
    pub fn check_changeable(&self) -> Result<()> {
        if self.is_by_path { CatalogMark::check_absent(&self.storage) } else { Ok(()) }
    }

    /// The newest of its schema files, or `None` if there is no table here.
    ///
    /// A lost schema is damage, as a new one in its place would give the rows another meaning.
    pub fn stored_schema(&self) -> Result<Option<Arc<TableSchema>>> {
        let schemas = SchemaStore::new(self.storage.clone());
        match schemas.latest()? {
            // Another job may have created the table since the first look.
            None if !self.snapshots.ids()?.is_empty() => {
                schemas.latest()?.map(Some).ok_or_else(|| self.lost_schema(0))
            }
            latest => Ok(latest),
        }
    }

    /// The error for a schema that snapshots need, and whose file is gone.
    pub fn lost_schema(&self, schema_id: i64) -> Error {
        Error::corrupt(format!(
            "{}/schema/schema-{schema_id} is missing, though snapshots need it; restore it",
            self.storage.location()
        ))
    }
}
