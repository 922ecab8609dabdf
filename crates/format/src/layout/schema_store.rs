use std::collections::HashMap;
use std::sync::Arc;

use alluvium_core::{Error, ErrorKind, Result, TableSchema};
use alluvium_io::Storage;
use parking_lot::Mutex;

use crate::layout::paths::SCHEMAS;

/// A table's schema files, which never change once written.
#[derive(Debug)]
pub struct SchemaStore {
    storage: Storage,
    cache: Mutex<HashMap<i64, Arc<TableSchema>>>,
}

fn path_of(id: i64) -> String {
    format!("{SCHEMAS}/schema-{id}")
}

impl SchemaStore {
    /// The schemas of the table in this directory.
    pub fn new(storage: Storage) -> Self {
        Self { storage, cache: Mutex::default() }
    }

    /// The same, with one schema that need not be read, or even be written yet.
    pub fn knowing(storage: Storage, schema: Arc<TableSchema>) -> Self {
        Self { storage, cache: Mutex::new(HashMap::from([(schema.id, schema)])) }
    }

    pub(crate) fn storage(&self) -> &Storage {
        &self.storage
    }

    /// One version of the schema.
    pub fn get(&self, id: i64) -> Result<Arc<TableSchema>> {
        if let Some(schema) = self.cache.lock().get(&id) {
            return Ok(schema.clone());
        }
        let schema = Arc::new(self.read(id)?);
        self.cache.lock().insert(id, schema.clone());
        Ok(schema)
    }

    /// The newest schema, or `None` if there is no table here.
    pub fn latest(&self) -> Result<Option<Arc<TableSchema>>> {
        self.latest_id()?.map(|id| self.get(id)).transpose()
    }

    /// The newest of the schemas that have been read so far. It makes no request.
    pub fn newest_known(&self) -> Option<Arc<TableSchema>> {
        self.cache.lock().values().max_by_key(|schema| schema.id).cloned()
    }

    /// The newest schema's id, or `None` if there is no table here.
    pub fn latest_id(&self) -> Result<Option<i64>> {
        Ok(self.ids()?.pop())
    }

    /// The ids of all versions, ascending.
    pub fn ids(&self) -> Result<Vec<i64>> {
        self.storage.list_numbered(SCHEMAS, "schema-")
    }

    /// Takes a stored schema in the place of the one that was known under its id.
    pub fn adopt(&self, schema: TableSchema) {
        self.cache.lock().insert(schema.id, Arc::new(schema));
    }

    /// Writes a schema file and says whether its id was still free.
    pub fn create(&self, schema: &TableSchema) -> Result<bool> {
        let is_created = self.storage.create_if_absent(&path_of(schema.id), schema.to_json()?)?;
        self.cache.lock().extend(is_created.then(|| (schema.id, Arc::new(schema.clone()))));
        Ok(is_created)
    }

    /// Fails if the table has been dropped since this schema was read. Another of the same name
    /// counts its schemas from 0 too, and differs in their times.
    pub fn check_not_replaced(&self, id: i64) -> Result<()> {
        let known = self.get(id)?;
        let location = self.storage.location();
        match alluvium_io::unless(ErrorKind::NotFound, self.read(id))? {
            Some(stored) if stored.time_millis == known.time_millis => Ok(()),
            None if self.latest_id()?.is_none() => {
                Err(Error::not_found(format!("{location} was dropped")))
            }
            _ => Err(Error::conflict(format!(
                "{location} was dropped and created again; open the new table"
            ))),
        }
    }

    /// Reads a schema from its file, whatever is known of it.
    pub fn read(&self, id: i64) -> Result<TableSchema> {
        let path = path_of(id);
        TableSchema::from_json(&self.storage.read(&path)?)
            .map_err(|error| error.context(self.storage.location_of(&path)))
    }
}
