use std::path::Path;
use std::sync::Arc;

use alluvium_core::options::OptionMap;
use alluvium_core::{Error, ErrorKind, Result, TableDefinition};
use alluvium_io::{Context, Storage};
use alluvium_meta::{DirectoryMetastore, Metastore, TableId};
use object_store::ObjectStore;

use crate::{Alteration, Table, TableLocation};

/// A warehouse directory, laid out as Paimon's filesystem catalog.
///
/// A table's name is `database.table`, or just `table` in the database `default`.
#[derive(Debug, Clone)]
pub struct Catalog {
    metastore: Arc<dyn Metastore>,
}

impl Catalog {
    /// The warehouse at a path or URL, with a default [`Context`] of its own.
    pub fn open(warehouse: impl AsRef<Path>) -> Result<Self> {
        Self::with_context(&Context::builder().build()?, warehouse)
    }

    /// The warehouse at a path or URL, using the context's memory and threads.
    pub fn with_context(context: &Context, warehouse: impl AsRef<Path>) -> Result<Self> {
        Self::with_options(context, warehouse, OptionMap::new())
    }

    /// Like [`Self::with_context`], with options for the store, such as `s3.endpoint`.
    pub fn with_options(
        context: &Context,
        warehouse: impl AsRef<Path>,
        options: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Result<Self> {
        let storage_options =
            options.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        let warehouse = warehouse.as_ref();
        let not_text = || Error::invalid_argument(format!("the path {warehouse:?} is not UTF-8"));
        let location = warehouse.to_str().ok_or_else(not_text)?;
        let storage = Storage::open(context, location, &storage_options)?;
        Ok(Self::with_metastore(Arc::new(DirectoryMetastore::new(storage, storage_options))))
    }

    /// The warehouse at the root of an object store that you have set up.
    pub fn with_store(context: &Context, store: Arc<dyn ObjectStore>) -> Result<Self> {
        let storage = Storage::of_store(context, store, &OptionMap::new())?;
        Ok(Self::with_metastore(Arc::new(DirectoryMetastore::new(storage, OptionMap::new()))))
    }

    /// The tables of any metastore.
    #[doc(hidden)]
    pub fn with_metastore(metastore: Arc<dyn Metastore>) -> Self {
        Self { metastore }
    }

    /// Opens a table at its latest schema.
    pub fn table(&self, name: &str) -> Result<Table> {
        self.location(name)?.open()
    }

    /// Creates a table, and its database if need be.
    pub fn create_table(&self, name: &str, definition: TableDefinition) -> Result<Table> {
        self.location(name)?.create(definition)
    }

    /// Changes a table's columns or stored options, and opens it with them.
    pub fn alter_table(&self, name: &str, alteration: &Alteration) -> Result<Table> {
        let location = self.location(name)?;
        location.alter(alteration)?;
        location.open()
    }

    /// Where a table of this name is or would be. A name cannot lead out of the warehouse.
    pub fn location(&self, name: &str) -> Result<TableLocation> {
        TableLocation::new(&self.metastore, &TableId::parse(name)?)
    }

    /// Deletes a table with all its files and history. Stop the jobs that write it first.
    pub fn drop_table(&self, name: &str) -> Result<()> {
        self.location(name)?.check_exists()?;
        self.metastore.drop_table(&TableId::parse(name)?)
    }

    /// Gives a table on local disk another name, in a database that exists.
    pub fn rename_table(&self, name: &str, new_name: &str) -> Result<()> {
        self.location(name)?.check_exists()?;
        let (new_database, _) = TableId::split(new_name);
        self.check_database(new_database)?;
        self.location(new_name)?.check_absent()?;
        self.metastore.rename_table(&TableId::parse(name)?, &TableId::parse(new_name)?)
    }

    /// Creates an empty database, or fails with [`ErrorKind::AlreadyExists`].
    pub fn create_database(&self, name: &str) -> Result<()> {
        if self.has_database(name)? {
            let message = format!("database {name} exists already");
            return Err(Error::new(ErrorKind::AlreadyExists, message));
        }
        self.metastore.create_database(name)
    }

    /// Deletes a database that has no tables, and no other files.
    pub fn drop_database(&self, name: &str) -> Result<()> {
        self.check_droppable(name)?;
        self.metastore.drop_database(name, false)
    }

    /// Deletes a database with its tables and all else in its directory.
    pub fn drop_database_cascade(&self, name: &str) -> Result<()> {
        self.check_droppable(name)?;
        self.metastore.drop_database(name, true)
    }

    fn check_droppable(&self, database: &str) -> Result<()> {
        self.check_database(database)?;
        if database == TableId::DEFAULT_DATABASE {
            return Err(Error::invalid_argument("the database default always exists"));
        }
        Ok(())
    }

    /// Whether [`Self::databases`] lists this name.
    pub fn has_database(&self, name: &str) -> Result<bool> {
        TableId::check_name(name)?;
        Ok(self.databases()?.iter().any(|database| database == name))
    }

    /// The memory and threads that its tables use.
    pub fn context(&self) -> &Context {
        self.metastore.warehouse().context()
    }

    /// Where a job that writes several tables keeps its journal.
    #[doc(hidden)]
    pub fn job_storage(&self, job: &str) -> Result<Storage> {
        Ok(self.metastore.warehouse().child(&alluvium_commit::job_directory(job)?))
    }

    /// Deletes that directory.
    #[doc(hidden)]
    pub fn delete_job_storage(&self, job: &str) -> Result<()> {
        self.metastore.warehouse().delete_directory(&alluvium_commit::job_directory(job)?)
    }

    /// The jobs that have such a directory.
    #[doc(hidden)]
    pub fn job_names(&self) -> Result<Vec<String>> {
        alluvium_commit::job_names(self.metastore.warehouse())
    }

    /// Every table, as `database.table`.
    #[doc(hidden)]
    pub fn all_tables(&self) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for database in self.databases()? {
            names.extend(self.tables(&database)?.iter().map(|table| format!("{database}.{table}")));
        }
        Ok(names)
    }

    #[doc(hidden)]
    pub fn check_database(&self, name: &str) -> Result<()> {
        if self.has_database(name)? {
            return Ok(());
        }
        let location = self.metastore.warehouse().location();
        Err(Error::not_found(format!("there is no database {name} at {location}")))
    }

    /// Like [`Self::location`], but text with a `/` is the path or URL of a table's directory.
    pub fn resolve(&self, name_or_path: &str) -> Result<TableLocation> {
        if !name_or_path.contains('/') {
            return self.location(name_or_path);
        }
        TableLocation::new(&self.metastore, &TableId::Path(name_or_path.into()))
    }

    /// The names of the databases, sorted. `default` always exists.
    pub fn databases(&self) -> Result<Vec<String>> {
        self.metastore.databases()
    }

    /// The names of a database's tables, sorted. One whose schema is lost is among them.
    pub fn tables(&self, database: &str) -> Result<Vec<String>> {
        TableId::check_name(database)?;
        self.metastore.tables(database)
    }
}
