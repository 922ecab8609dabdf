//! Paimon's JDBC catalog, on PostgreSQL and MySQL. It lists names, and a name decides its directory.

mod lock;
mod pool;
mod views;

use std::sync::Arc;

use alluvium_core::{Error, ErrorKind, Result, TableSchema, excerpt};
use alluvium_database::Engine;
use alluvium_io::{Context, Lock, Storage};
use alluvium_meta::{Metastore, ViewStore};
use lock::JdbcLock;
use pool::Pool;

use crate::options::Options;
use crate::registry::{LockTiming, Name, Registration, Registry, RegistryMetastore, properties_of};
use crate::tables::Stores;

const TABLES: &str = "paimon_tables";
const DATABASES: &str = "paimon_database_properties";
const PROPERTIES: &str = "paimon_table_properties";
const VIEWS: &str = "paimon_views";
const MAX_NAME_LENGTH: usize = 255;
const MAX_VALUE_LENGTH: usize = 1_000;

#[derive(Debug)]
struct Jdbc {
    pool: Arc<Pool>,
    /// Several catalogs can share the tables.
    key: String,
    warehouse: Storage,
    has_properties: bool,
}

pub(crate) fn open(context: &Context, mut options: Options) -> Result<Arc<dyn Metastore>> {
    let pool = Arc::new(Pool::new(context, &mut options)?);
    let key = options.take("catalog-key").unwrap_or("jdbc".into());
    let has_properties = options.flag("sync-all-properties")?.unwrap_or(true);
    let lock_length =
        options.take("lock-key-max-length").map_or(Ok(MAX_NAME_LENGTH), |own| own.parse());
    let lock_length = lock_length.map_err(|_| {
        Error::invalid_argument("catalog option 'lock-key-max-length' must be a whole number")
    })?;
    let locking = LockTiming::read(&mut options)?;
    options.expect("table.type", "managed")?;
    options.refuse_rest()?;
    let stores = Arc::new(Stores::new(context, options.storage.clone()));
    let warehouse = stores.open(&options.warehouse()?)?;
    create_tables(&pool, locking.map(|_| lock_length))?;
    Ok(Arc::new(RegistryMetastore {
        kind: "jdbc",
        uri: pool.address.to_string(),
        warehouse: warehouse.location().to_owned(),
        registry: Box::new(Jdbc { pool, key, warehouse, has_properties }),
        stores,
        locking,
    }))
}

/// Makes those of Java's tables that are missing. The user may lack the right to make any.
fn create_tables(pool: &Pool, lock_length: Option<usize>) -> Result<()> {
    let keyed = |names: &[&str], more: &str| {
        let key = [&["catalog_key", "database_name"], names].concat();
        let columns = String::from_iter(
            key.iter().map(|own| format!("{own} VARCHAR({MAX_NAME_LENGTH}) NOT NULL, ")),
        );
        format!("({columns}{more}PRIMARY KEY ({}))", key.join(", "))
    };
    let value = format!("property_value VARCHAR({MAX_VALUE_LENGTH}), ");
    // In MySQL's default character set, a key of four names would be too long.
    let narrow = if pool.address.engine == Engine::Mysql { " CHARACTER SET utf8mb3" } else { "" };
    let mut all = vec![
        (TABLES, keyed(&["table_name"], "")),
        (DATABASES, keyed(&["property_key"], &value)),
        (PROPERTIES, keyed(&["table_name", "property_key"], &value) + narrow),
        (VIEWS, keyed(&["view_name"], "view_schema TEXT NOT NULL, ")),
    ];
    all.extend(lock_length.map(|length| {
        let columns = format!(
            "(lock_id VARCHAR({length}) NOT NULL, acquired_at TIMESTAMP DEFAULT CURRENT_TIMESTAMP NOT NULL, \
             expire_time_seconds BIGINT DEFAULT 0 NOT NULL, PRIMARY KEY (lock_id))"
        );
        ("paimon_distributed_locks", columns)
    }));
    pool.query("SELECT 1")?;
    for (name, columns) in all {
        let probe = || pool.query(&format!("SELECT 1 FROM {name} WHERE false"));
        if probe().is_err()
            && let Err(error) = pool.query(&format!("CREATE TABLE {name} {columns}"))
        {
            // Another job may have been quicker.
            probe().map_err(|_| error)?;
        }
    }
    Ok(())
}

impl Jdbc {
    /// The FROM and WHERE for the rows of one database.
    fn of_database(&self, table: &str, database: &str) -> String {
        let [key, database] = [&self.key, database].map(|own| self.pool.literal(own));
        format!("FROM {table} WHERE catalog_key = {key} AND database_name = {database}")
    }

    fn of_table(&self, table: &str, name: Name) -> String {
        let column = if table == VIEWS { "view_name" } else { "table_name" };
        format!("{} AND {column} = {}", self.of_database(table, name.0), self.pool.literal(name.1))
    }

    /// `values` follow the catalog's key. MySQL would cut a long one short.
    fn insertion(&self, table: &str, values: &[&str]) -> Result<String> {
        let mut all = vec![self.pool.literal(&self.key)];
        for (index, value) in values.iter().enumerate() {
            let is_name = table == TABLES || index + 1 < values.len();
            let limit = if is_name { MAX_NAME_LENGTH } else { MAX_VALUE_LENGTH };
            if value.chars().count() > limit {
                return Err(Error::invalid_argument(format!(
                    "{} is longer than the {limit} characters that a JDBC catalog can store",
                    excerpt(value)
                )));
            }
            all.push(self.pool.literal(value));
        }
        Ok(self.pool.insertion(&format!("{table} VALUES ({})", all.join(", "))))
    }

    fn property_changes(&self, name: Name, schema: &TableSchema) -> Result<Vec<String>> {
        let mut all = Vec::new();
        if self.has_properties {
            all.push(format!("DELETE {}", self.of_table(PROPERTIES, name)));
            for (key, value) in &properties_of(schema) {
                all.push(self.insertion(PROPERTIES, &[name.0, name.1, key, value])?);
            }
        }
        Ok(all)
    }

    fn registration(&self, name: Name) -> Registration {
        let location = self.warehouse.location_of(&directory_of(name));
        Registration { location, is_external: false, has_partitions: false }
    }

    fn check_no_view(&self, name: Name) -> Result<()> {
        if self.pool.query(&format!("SELECT 1 {}", self.of_table(VIEWS, name)))?.is_empty() {
            return Ok(());
        }
        Err(Error::new(ErrorKind::AlreadyExists, format!("{}.{} is a view", name.0, name.1)))
    }
}

fn directory_of((database, table): Name) -> String {
    format!("{database}.db/{table}")
}

impl Registry for Jdbc {
    fn databases(&self) -> Result<Vec<String>> {
        let key = self.pool.literal(&self.key);
        let selects = [TABLES, DATABASES, VIEWS]
            .map(|table| format!("SELECT database_name FROM {table} WHERE catalog_key = {key}"));
        Ok(self.pool.query(&selects.join(" UNION "))?.concat())
    }

    fn create_database(&self, name: &str) -> Result<()> {
        let known = self
            .pool
            .query(&format!("SELECT database_name {}", self.of_database(DATABASES, name)))?;
        if let Some(other) = known.concat().into_iter().find(|own| own != name) {
            return Err(Error::invalid_argument(format!(
                "the catalog takes {name} for its database {other}; write the name so"
            )));
        }
        let location = self.warehouse.location_of(&format!("{name}.db"));
        self.pool.change(&[
            self.insertion(DATABASES, &[name, "exists", "true"])?,
            self.insertion(DATABASES, &[name, "location", &location])?,
        ])
    }

    fn drop_database(&self, name: &str, cascade: bool) -> Result<()> {
        if !cascade {
            crate::tables::check_no_tables(name, &self.views(name)?)?;
        }
        self.pool.change(
            &[DATABASES, VIEWS].map(|table| format!("DELETE {}", self.of_database(table, name))),
        )
    }

    fn tables(&self, database: &str) -> Result<Vec<String>> {
        Ok(self
            .pool
            .query(&format!("SELECT table_name {}", self.of_database(TABLES, database)))?
            .concat())
    }

    /// MySQL finds a name in any letter case, but directories and locks go by the exact one.
    fn find(&self, name: Name) -> Result<Option<Registration>> {
        let found = self
            .pool
            .query(&format!("SELECT database_name, table_name {}", self.of_table(TABLES, name)))?;
        match &found.concat()[..] {
            [database, table] if (&**database, &**table) != name => {
                Err(Error::invalid_argument(format!(
                    "the catalog takes {}.{} for its table {database}.{table}; write the name so",
                    name.0, name.1
                )))
            }
            found => Ok((!found.is_empty()).then(|| self.registration(name))),
        }
    }

    fn plan(&self, name: Name, schema: &TableSchema) -> Result<Registration> {
        if schema.options.contains_key("path") {
            return Err(Error::unsupported(
                "option 'path' is not supported by a JDBC catalog, where a table's name decides its directory",
            ));
        }
        self.check_no_view(name)?;
        Ok(self.registration(name))
    }

    fn register(&self, name: Name, _: &Registration, schema: &TableSchema) -> Result<()> {
        let mut changes = self.property_changes(name, schema)?;
        changes.push(self.insertion(TABLES, &[name.0, name.1])?);
        self.pool.change(&changes)
    }

    fn alter(&self, name: Name, _: &TableSchema, new: &TableSchema) -> Result<()> {
        self.pool.change(&self.property_changes(name, new)?)
    }

    fn rename(&self, name: Name, new_name: Name) -> Result<()> {
        self.check_no_view(new_name)?;
        let [database, table] = [new_name.0, new_name.1].map(|own| self.pool.literal(own));
        let renames = [TABLES, PROPERTIES].map(|own| {
            let rows = self.of_table(own, name);
            let condition = rows.split_once(" WHERE ").unwrap_or_default().1;
            format!("UPDATE {own} SET database_name = {database}, table_name = {table} WHERE {condition}")
        });
        let [old, new] = [name, new_name].map(directory_of);
        self.warehouse.create_directory(&format!("{}.db", new_name.0))?;
        self.warehouse.rename_directory(&old, &new)?;
        let renamed = self.pool.change(&renames);
        if renamed.is_err() && !matches!(self.find(name), Ok(None)) {
            self.warehouse.rename_directory(&new, &old)?;
        }
        renamed
    }

    fn unregister(&self, name: Name) -> Result<()> {
        self.pool.change(
            &[TABLES, PROPERTIES].map(|table| format!("DELETE {}", self.of_table(table, name))),
        )
    }

    fn lock(&self, (database, table): Name, timing: LockTiming) -> Arc<dyn Lock> {
        Arc::new(JdbcLock {
            pool: self.pool.clone(),
            id: format!("{}.{database}.{table}", self.key),
            timing,
        })
    }
}
