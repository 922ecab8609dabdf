use std::path::Path;
use std::sync::Arc;

use alluvium_core::options::OptionMap;
use alluvium_core::{Error, ErrorKind, Result, TableDefinition};
use alluvium_io::{Context, Storage, is_storage_option};
use alluvium_meta::{DirectoryMetastore, Metastore, TableId, ViewStore};
use object_store::ObjectStore;

use crate::{Alteration, Table, TableLocation};

/// The databases and tables of a warehouse directory, a REST server, a Hive metastore or a JDBC
/// catalog.
///
/// A table's name is `database.table`, or just `table` in the database `default`.
#[derive(Clone)]
pub struct Catalog {
    metastore: Arc<dyn Metastore>,
    /// For the tables that are given by their paths.
    storage_options: Arc<OptionMap>,
    table_defaults: Arc<OptionMap>,
}

/// The options hold credentials.
impl std::fmt::Debug for Catalog {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Catalog")
            .field("location", &self.metastore.location())
            .finish_non_exhaustive()
    }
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

    /// Like [`Self::with_context`], with Paimon's catalog options, such as `metastore` and `uri`, and
    /// those for the store, such as `s3.endpoint`. A REST catalog's warehouse is a name. An empty one
    /// stands for the option `warehouse`, or for the server's default.
    pub fn with_options(
        context: &Context,
        warehouse: impl AsRef<Path>,
        options: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Result<Self> {
        let options: OptionMap =
            options.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        let warehouse = warehouse.as_ref();
        let not_text = || Error::invalid_argument(format!("the path {warehouse:?} is not UTF-8"));
        let location = warehouse.to_str().ok_or_else(not_text)?;
        let metastore = alluvium_catalog::open(context, location, &options)?;
        let table_defaults = alluvium_catalog::table_defaults(&options).into();
        let storage_options = options.into_iter().filter(|(key, _)| is_storage_option(key));
        Ok(Self { metastore, storage_options: Arc::new(storage_options.collect()), table_defaults })
    }

    /// The warehouse at the root of an object store that you have set up.
    pub fn with_store(context: &Context, store: Arc<dyn ObjectStore>) -> Result<Self> {
        let storage = Storage::of_store(context, store, &OptionMap::new())?;
        Ok(Self::with_metastore(Arc::new(DirectoryMetastore::new(storage))))
    }

    /// The tables of any metastore.
    #[doc(hidden)]
    pub fn with_metastore(metastore: Arc<dyn Metastore>) -> Self {
        Self { metastore, storage_options: Arc::default(), table_defaults: Arc::default() }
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
        Ok(TableLocation::new(&self.metastore, self.id_of(name)?)?
            .with_defaults(&self.table_defaults))
    }

    /// Makes the default database, which is listed before it exists. Any other must exist.
    #[doc(hidden)]
    pub fn provide_database(&self, name: &str) -> Result<()> {
        match name {
            TableId::DEFAULT_DATABASE => self.metastore.create_database(name),
            _ => self.check_database(name),
        }
    }

    /// `None` for a plain warehouse.
    #[doc(hidden)]
    pub fn view_store(&self) -> Option<&dyn ViewStore> {
        self.metastore.view_store()
    }

    /// Whether it takes a name in any case and lists it in lower case, as Hive's metastore does.
    pub fn has_lower_case_names(&self) -> bool {
        self.metastore.has_lower_case_names()
    }

    /// The form in which the catalog lists a name.
    pub fn canonical_name(&self, name: &str) -> String {
        if self.has_lower_case_names() { name.to_lowercase() } else { name.to_owned() }
    }

    fn id_of(&self, name: &str) -> Result<TableId> {
        TableId::parse(&self.canonical_name(name))
    }

    /// Deletes a table with all its files and history, or only the name of an external one. Stop the jobs that write it first.
    pub fn drop_table(&self, name: &str) -> Result<()> {
        let location = self.location(name)?;
        location.check_exists()?;
        location.remove_iceberg();
        self.metastore.drop_table(&self.id_of(name)?)
    }

    /// Gives a table another name, in a database that exists. Where the name decides the directory,
    /// as in a plain warehouse, the table must be on local disk.
    pub fn rename_table(&self, name: &str, new_name: &str) -> Result<()> {
        self.location(name)?.check_exists()?;
        let (new_database, _) = TableId::split(new_name);
        self.check_database(new_database)?;
        self.location(new_name)?.check_absent()?;
        let has_iceberg = self.location(name)?.remove_iceberg();
        let renamed = self.metastore.rename_table(&self.id_of(name)?, &self.id_of(new_name)?);
        if has_iceberg {
            self.location(if renamed.is_ok() { new_name } else { name })?.restore_iceberg();
        }
        renamed
    }

    /// Creates an empty database, or fails with [`ErrorKind::AlreadyExists`].
    pub fn create_database(&self, name: &str) -> Result<()> {
        if self.has_database(name)? {
            let message = format!("database {name} exists already");
            return Err(Error::new(ErrorKind::AlreadyExists, message));
        }
        self.metastore.create_database(&self.canonical_name(name))
    }

    /// Deletes a database that has no tables, and no other files.
    pub fn drop_database(&self, name: &str) -> Result<()> {
        self.check_droppable(name)?;
        self.metastore.drop_database(name, false)
    }

    /// Deletes a database with its tables and all else in its directory.
    pub fn drop_database_cascade(&self, name: &str) -> Result<()> {
        self.check_droppable(name)?;
        for table in self.tables(name)? {
            if let Ok(location) = self.location(&format!("{name}.{table}")) {
                location.remove_iceberg();
            }
        }
        self.metastore.drop_database(name, true)
    }

    fn check_droppable(&self, database: &str) -> Result<()> {
        self.check_database(database)?;
        if self.canonical_name(database) == TableId::DEFAULT_DATABASE {
            return Err(Error::invalid_argument("the database default always exists"));
        }
        Ok(())
    }

    /// Whether [`Self::databases`] lists this name.
    pub fn has_database(&self, name: &str) -> Result<bool> {
        TableId::check_name(name)?;
        Ok(self.databases()?.contains(&self.canonical_name(name)))
    }

    /// The memory and threads that its tables use.
    pub fn context(&self) -> &Context {
        self.metastore.context()
    }

    /// Where a job that writes several tables keeps its journal.
    #[doc(hidden)]
    pub fn job_storage(&self, job: &str) -> Result<Storage> {
        Ok(self.metastore.job_root()?.child(&alluvium_commit::job_directory(job)?))
    }

    /// The same directory for a reader, who makes nothing in the catalog.
    #[doc(hidden)]
    pub fn job_storage_to_read(&self, job: &str) -> Result<Storage> {
        Ok(self.existing_job_root()?.child(&alluvium_commit::job_directory(job)?))
    }

    fn existing_job_root(&self) -> Result<Storage> {
        self.metastore.existing_job_root()?.map_or_else(|| Storage::in_memory(self.context()), Ok)
    }

    /// Deletes that directory.
    #[doc(hidden)]
    pub fn delete_job_storage(&self, job: &str) -> Result<()> {
        self.existing_job_root()?.delete_directory(&alluvium_commit::job_directory(job)?)
    }

    /// The jobs that have such a directory.
    #[doc(hidden)]
    pub fn job_names(&self) -> Result<Vec<String>> {
        alluvium_commit::job_names(&self.existing_job_root()?)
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
        let location = self.metastore.location();
        Err(Error::not_found(format!("there is no database {name} at {location}")))
    }

    /// Like [`Self::location`], but text with a `/` is the path or URL of a table's directory.
    pub fn resolve(&self, name_or_path: &str) -> Result<TableLocation> {
        if !name_or_path.contains('/') {
            return self.location(name_or_path);
        }
        let directory = Storage::open(self.context(), name_or_path, &self.storage_options)?;
        Ok(TableLocation::at(directory).with_defaults(&self.table_defaults))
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
