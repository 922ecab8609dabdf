use std::collections::BTreeSet;
use std::sync::Arc;

use alluvium_core::{Error, Result, TableSchema};
use alluvium_format::SchemaStore;
use alluvium_io::{Context, Storage};

use super::{Metastore, Placement, TableEntry, TableId};
use crate::FileLog;

const DATABASE_SUFFIX: &str = ".db";

/// Paimon's filesystem catalog: a table is the directory `DATABASE.db/TABLE` of a warehouse.
#[derive(Debug)]
pub struct DirectoryMetastore {
    warehouse: Storage,
}

impl DirectoryMetastore {
    /// The warehouse need not exist yet.
    pub fn new(warehouse: Storage) -> Self {
        Self { warehouse }
    }

    fn entry(&self, id: &TableId) -> Result<TableEntry> {
        let storage = self.warehouse.child(&table_directory(id)?);
        Ok(TableEntry { id: id.clone(), ..Self::entry_at(storage) })
    }

    /// The entry of the table in this directory.
    pub fn entry_at(storage: Storage) -> TableEntry {
        TableEntry {
            id: TableId::Path(storage.location().to_owned()),
            snapshots: Arc::new(FileLog::new(storage.clone())),
            storage,
            hooks: Vec::new(),
            is_by_path: true,
        }
    }
}

impl Metastore for DirectoryMetastore {
    fn context(&self) -> &Context {
        self.warehouse.context()
    }

    fn location(&self) -> &str {
        self.warehouse.location()
    }

    fn job_root(&self) -> Result<Storage> {
        Ok(self.warehouse.clone())
    }

    fn databases(&self) -> Result<Vec<String>> {
        let directories = self.warehouse.list_directories("")?;
        let names = directories.iter().filter_map(|name| name.strip_suffix(DATABASE_SUFFIX));
        let names: BTreeSet<_> = names.chain([TableId::DEFAULT_DATABASE]).collect();
        Ok(names.into_iter().map(str::to_owned).collect())
    }

    fn create_database(&self, name: &str) -> Result<()> {
        self.warehouse.create_directory(&database_directory(name))
    }

    fn drop_database(&self, name: &str, cascade: bool) -> Result<()> {
        let directory = database_directory(name);
        if cascade {
            for table in self.tables(name)? {
                self.entry(&TableId::Named { database: name.into(), table })?.check_changeable()?;
            }
            return self.warehouse.delete_directory(&directory);
        }
        let content = if let Some(table) = self.tables(name)?.first() {
            format!("tables, such as {table}")
        } else if let Some(path) = self.warehouse.any_file_under(&directory)? {
            format!("files, such as {:?}", self.warehouse.location_of(&path))
        } else {
            return self.warehouse.delete_empty_directory(&directory);
        };
        Err(Error::invalid_argument(format!(
            "database {name} still has {content}; CASCADE drops them too"
        )))
    }

    fn tables(&self, database: &str) -> Result<Vec<String>> {
        let directory = self.warehouse.child(&database_directory(database));
        let mut names = Vec::new();
        for name in directory.list_directories("")? {
            if self.has_table(&Self::entry_at(directory.child(&name)))? {
                names.push(name);
            }
        }
        names.sort();
        Ok(names)
    }

    fn has_fixed_locations(&self) -> bool {
        true
    }

    fn locate(&self, id: &TableId) -> Result<Option<TableEntry>> {
        self.entry(id).map(Some)
    }

    fn place(&self, id: &TableId, _: &TableSchema) -> Result<Placement> {
        self.entry(id).map(Placement::Planned)
    }

    fn has_table(&self, table: &TableEntry) -> Result<bool> {
        Ok(schemas_of(table).latest_id()?.is_some() || !table.snapshots.ids()?.is_empty())
    }

    fn latest_schema(&self, table: &TableEntry) -> Result<Option<Arc<TableSchema>>> {
        table.stored_schema()
    }

    fn create_table(&self, table: &TableEntry, schema: &TableSchema) -> Result<bool> {
        schemas_of(table).create(schema)
    }

    fn alter_table(&self, table: &TableEntry, schema: &TableSchema) -> Result<bool> {
        table.check_changeable()?;
        schemas_of(table).create(schema)
    }

    fn rename_table(&self, id: &TableId, new_id: &TableId) -> Result<()> {
        self.entry(id)?.check_changeable()?;
        if let TableId::Named { database, .. } = new_id {
            self.create_database(database)?;
        }
        self.warehouse.rename_directory(&table_directory(id)?, &table_directory(new_id)?)
    }

    fn drop_table(&self, id: &TableId) -> Result<()> {
        self.entry(id)?.check_changeable()?;
        self.warehouse.delete_directory(&table_directory(id)?)
    }
}

fn schemas_of(table: &TableEntry) -> SchemaStore {
    SchemaStore::new(table.storage.clone())
}

fn database_directory(name: &str) -> String {
    format!("{name}{DATABASE_SUFFIX}")
}

fn table_directory(id: &TableId) -> Result<String> {
    match id {
        TableId::Named { database, table } => {
            Ok(format!("{}/{table}", database_directory(database)))
        }
        TableId::Path(path) => {
            Err(Error::invalid_argument(format!("{path} is a path, and no table of the warehouse")))
        }
    }
}
