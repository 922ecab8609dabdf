//! Hive's metastore, 2.3 and later. The ids of its calls' fields are those of `hive_metastore.thrift`.

mod client;
pub(crate) mod iceberg;
mod lock;
mod partitions;
mod settings;
mod table;
mod thrift;
mod views;

use std::sync::Arc;

use alluvium_core::options::OptionMap;
use alluvium_core::{Error, ErrorKind, Result, TableSchema};
use alluvium_format::SchemaStore;
use alluvium_io::{Context, Lock, Storage};
use alluvium_meta::{CommitHook, Metastore, TableId};
use client::Client;
use lock::HiveLock;
use partitions::PartitionHook;
use settings::Settings;
use table::{Dialect, LOCATION, field, registration_of};
use thrift::{Struct, Value};

use crate::options::Options;
use crate::registry::{LockTiming, Name, Registration, Registry, RegistryMetastore};
use crate::tables::Stores;

const ALREADY_EXISTS: i16 = 1;
const NO_SUCH_OBJECT: i16 = 1;
const TABLE_BATCH_COUNT: usize = 300;

#[derive(Debug)]
struct Hive {
    client: Arc<Client>,
    settings: Settings,
    stores: Arc<Stores>,
    warehouse: String,
}

pub(crate) fn open(context: &Context, mut options: Options) -> Result<Arc<dyn Metastore>> {
    let settings = Settings::read(&mut options)?;
    let locking = LockTiming::read(&mut options)?;
    options.refuse_rest()?;
    let client = Arc::new(Client::new(context, settings.uri.clone(), settings.patience)?);
    let stores = Arc::new(Stores::new(context, options.storage.clone()));
    // The default database lies in the metastore's own warehouse.
    let of_server = |lack| database_location(&client, TableId::DEFAULT_DATABASE)?.ok_or(lack);
    let warehouse = qualified(&stores, &options.warehouse().or_else(of_server)?)?;
    let uri = settings.uri.clone();
    let hive = Hive { client, settings, stores: stores.clone(), warehouse: warehouse.clone() };
    Ok(Arc::new(RegistryMetastore {
        registry: Box::new(hive),
        kind: "hive",
        uri,
        warehouse,
        stores,
        locking,
    }))
}

/// The metastore would look for a plain path in its own file system.
fn qualified(stores: &Stores, location: &str) -> Result<String> {
    let storage = stores.open(location)?;
    let location = storage.location();
    Ok(if location.starts_with('/') { format!("file:{location}") } else { location.to_owned() })
}

/// `None` if there is no such database.
fn database_location(client: &Client, name: &str) -> Result<Option<String>> {
    const NO_SUCH_DATABASE: i16 = 1;
    let found = client.call_unless(NO_SUCH_DATABASE, "get_database", Struct::of(1, name))?;
    let location =
        |database: Struct| database.map(4).shift_remove(LOCATION).unwrap_or(database.text(3));
    Ok(found.map(|own| location(own.child(0))))
}

fn get_table(client: &Client, (database, table): Name) -> Result<Option<Struct>> {
    const NO_SUCH_TABLE: i16 = 2;
    let request = Struct::of(1, Struct::of(1, database).with(2, table));
    Ok(client
        .call_unless(NO_SUCH_TABLE, "get_table_req", request)?
        .map(|own| own.child(0).child(1)))
}

fn replace_table(client: &Client, name: Name, table: Struct, context: OptionMap) -> Result<()> {
    let arguments =
        Struct::of(1, name.0).with(2, name.1).with(3, table).with(4, Struct::of(1, context));
    client.call("alter_table_with_environment_context", arguments).map(drop)
}

impl Hive {
    fn dialect(&self) -> Result<Dialect> {
        Ok(Dialect {
            has_location_in_properties: self.settings.has_location_in_properties,
            has_all_properties: self.settings.has_all_properties,
            has_local_time_zone: self.client.has_method("get_catalogs")?,
        })
    }

    fn table(&self, name: Name) -> Result<Struct> {
        let lack = || {
            Error::not_found(format!(
                "there is no table {}.{} at {}",
                name.0, name.1, self.client.uri
            ))
        };
        get_table(&self.client, name)?.ok_or_else(lack)
    }
}

impl Registry for Hive {
    fn has_lower_case_names(&self) -> bool {
        true
    }

    fn databases(&self) -> Result<Vec<String>> {
        let names = self.client.call("get_all_databases", Struct::default())?;
        Ok(names.list(0).iter().map(Value::text).collect())
    }

    fn create_database(&self, name: &str) -> Result<()> {
        if database_location(&self.client, name)?.is_some() {
            return Ok(());
        }
        let location = format!("{}/{name}.db", self.warehouse);
        let database = if self.settings.has_location_in_properties {
            Struct::of(1, name).with(4, OptionMap::from([(LOCATION.into(), location)]))
        } else {
            Struct::of(1, name).with(3, &*location).with(4, OptionMap::new())
        };
        self.client
            .call_unless(ALREADY_EXISTS, "create_database", Struct::of(1, database))
            .map(drop)
    }

    /// The files of other tables stay, as may those of an external one within its directory.
    fn drop_database(&self, name: &str, cascade: bool) -> Result<()> {
        const NO_SUCH_DATABASE: i16 = 1;
        let arguments = Struct::of(1, name).with(2, false).with(3, cascade);
        self.client.call_unless(NO_SUCH_DATABASE, "drop_database", arguments).map(drop)
    }

    fn tables(&self, database: &str) -> Result<Vec<String>> {
        if database_location(&self.client, database)?.is_none() {
            return Ok(Vec::new());
        }
        let all = self.client.call("get_all_tables", Struct::of(1, database))?;
        let mut names = Vec::new();
        for batch in all.list(0).chunks(TABLE_BATCH_COUNT) {
            let request =
                Struct::of(1, database).with(2, Vec::from_iter(batch.iter().map(Value::text)));
            let found =
                self.client.call("get_table_objects_by_name_req", Struct::of(1, request))?.child(0);
            let tables = found.list(1).iter().map(Value::fields);
            names.extend(
                tables
                    .filter(|own| registration_of(own).is_some())
                    .map(|own| own.text(field::NAME)),
            );
        }
        Ok(names)
    }

    fn find(&self, name: Name) -> Result<Option<Registration>> {
        Ok(get_table(&self.client, name)?.as_ref().and_then(registration_of))
    }

    fn plan(&self, name: Name, schema: &TableSchema) -> Result<Registration> {
        let (database, table) = name;
        if get_table(&self.client, name)?.is_some_and(|own| registration_of(&own).is_none()) {
            let message =
                format!("{database}.{table} exists in the metastore, and is no Paimon table");
            return Err(Error::new(ErrorKind::AlreadyExists, message));
        }
        let is_external = |(key, value): (&String, &String)| {
            key == "path"
                || key.eq_ignore_ascii_case("external") && value.eq_ignore_ascii_case("true")
        };
        let location =
            match (schema.options.get("path"), database_location(&self.client, database)?) {
                (Some(path), _) => qualified(&self.stores, path)?,
                (None, Some(parent)) => format!("{}/{table}", parent.trim_end_matches('/')),
                (None, None) => format!("{}/{database}.db/{table}", self.warehouse),
            };
        Ok(Registration {
            location,
            is_external: self.settings.makes_external_tables
                || schema.options.iter().any(is_external),
            has_partitions: schema.has_metastore_partitions(),
        })
    }

    fn register(&self, name: Name, planned: &Registration, schema: &TableSchema) -> Result<()> {
        let seconds = (self.client.context.clock().now_millis() / 1_000) as i32;
        let table = self.dialect()?.new_table(name, (&self.client.user, seconds), planned, schema);
        self.client.call_unless(ALREADY_EXISTS, "create_table", Struct::of(1, table))?;
        let directory = |own: &Registration| qualified(&self.stores, &own.location);
        if self.find(name)?.as_ref().map(directory).transpose()? == Some(directory(planned)?) {
            return Ok(());
        }
        let message = format!("another job has created {}.{} in another directory", name.0, name.1);
        Err(Error::new(ErrorKind::AlreadyExists, message))
    }

    fn alter(&self, name: Name, old: &TableSchema, new: &TableSchema) -> Result<()> {
        let mut context = OptionMap::new();
        context.insert("DO_NOT_UPDATE_STATS".into(), self.settings.skips_statistics.to_string());
        context.extend(self.settings.cascades.then(|| ("CASCADE".into(), "true".into())));
        replace_table(
            &self.client,
            name,
            self.dialect()?.altered(&self.table(name)?, old, new),
            context,
        )
    }

    /// The metastore moves a managed table's directory itself.
    fn rename(&self, name: Name, new_name: Name) -> Result<()> {
        let table =
            self.table(name)?.with(field::DATABASE, new_name.0).with(field::NAME, new_name.1);
        replace_table(&self.client, name, table.clone(), OptionMap::new())?;
        let renamed = self.table(new_name)?;
        // It may have moved the files but not the location in the properties, or the other way round.
        let listed = registration_of(&renamed).map(|own| own.location);
        let others = [
            registration_of(&table).map(|own| own.location),
            Some(renamed.child(field::STORAGE).text(field::LOCATION)),
        ];
        for location in [listed.clone()].into_iter().chain(others).flatten() {
            if SchemaStore::new(self.stores.open(&location)?).latest_id()?.is_none() {
                continue;
            }
            if Some(&location) == listed.as_ref() {
                return Ok(());
            }
            return replace_table(
                &self.client,
                new_name,
                table::moved(renamed, &location),
                OptionMap::new(),
            );
        }
        Err(Error::corrupt("the table is renamed, but its files are in none of its directories"))
    }

    fn unregister(&self, (database, table): Name) -> Result<()> {
        let arguments = Struct::of(1, database).with(2, table).with(3, false);
        self.client.call_unless(NO_SUCH_OBJECT, "drop_table", arguments).map(drop)
    }

    fn lock(&self, (database, table): Name, timing: LockTiming) -> Arc<dyn Lock> {
        Arc::new(HiveLock {
            client: self.client.clone(),
            database: database.into(),
            table: table.into(),
            timing,
        })
    }

    fn hooks(
        &self,
        name: Name,
        storage: &Storage,
        table: &Registration,
    ) -> Vec<Arc<dyn CommitHook>> {
        if !table.has_partitions {
            return Vec::new();
        }
        vec![Arc::new(PartitionHook {
            client: self.client.clone(),
            database: name.0.into(),
            table: name.1.into(),
            storage: storage.clone(),
            has_location_in_properties: self.settings.has_location_in_properties,
        })]
    }
}
