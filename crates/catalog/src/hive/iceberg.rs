//! An Iceberg table in Hive's metastore, which is an entry with the path of the current metadata.
//!
//! Trino caches metadata by its path, and a tag or a rollback changes a numbered version in place. So the
//! entry names a copy, which never changes.

use alluvium_core::options::{IcebergOptions, OptionMap};
use alluvium_core::{Error, ErrorKind, Result};
use alluvium_format::iceberg::version_number;
use alluvium_io::Context;

use super::client::Client;
use super::settings::Settings;
use super::table::{Dialect, EXTERNAL, field, registration_of};
use super::thrift::Struct;
use super::{ALREADY_EXISTS, NO_SUCH_OBJECT, database_location, get_table, replace_table};
use crate::iceberg::{IcebergCatalog, IcebergVersion, name_taken};
use crate::options::Options;

const METADATA: &str = "metadata_location";
const PREVIOUS_METADATA: &str = "previous_metadata_location";
const COPIES: &str = "hive";
const TABLE_TYPE: &str = "table_type";
/// Each of the table's options, with its name among a Hive catalog's.
const OPTIONS: [(&str, &str); 4] = [
    ("uri", "uri"),
    ("hive-conf-dir", "hive-conf-dir"),
    ("hive-client-class", "metastore.client.class"),
    ("hive-skip-update-stats", "hive.skip-update-stats"),
];

#[derive(Debug)]
struct HiveEntry {
    client: Client,
    databases: Vec<String>,
    table: String,
    skips_statistics: bool,
    previous_version_count: Option<i64>,
}

pub(crate) fn open(
    context: &Context,
    options: &IcebergOptions,
    databases: &str,
    table: String,
) -> Result<Box<dyn IcebergCatalog>> {
    if !options.all.contains_key("uri") && !options.all.contains_key("hive-conf-dir") {
        return Err(Error::invalid_argument(
            "'metadata.iceberg.storage' = hive-catalog needs the option 'metadata.iceberg.uri'",
        ));
    }
    let mut of_catalog = OptionMap::from([("metastore".into(), "hive".into())]);
    for (own, name) in OPTIONS {
        of_catalog.extend(options.all.get(own).map(|value| (name.to_owned(), value.clone())));
    }
    let settings = Settings::read(&mut Options::new("", &of_catalog)?)?;
    Ok(Box::new(HiveEntry {
        client: Client::new(context, settings.uri, settings.patience)?,
        databases: databases.split(';').map(|name| name.trim().to_lowercase()).collect(),
        table: table.to_lowercase(),
        skips_statistics: settings.skips_statistics,
        previous_version_count: options.previous_version_count,
    }))
}

/// Hadoop writes a local path as `file:/a`, `file:///a` or `/a`.
fn same_path(left: &str, right: &str) -> bool {
    let plain = |path: &str| path.trim_start_matches("file:").trim_matches('/').to_owned();
    plain(left) == plain(right)
}

fn points_into(entry: &Struct, directory_uri: &str) -> bool {
    let location = entry.map(field::PARAMETERS).shift_remove(METADATA).unwrap_or_default();
    location.rsplit_once('/').is_some_and(|(directory, _)| {
        same_path(directory, directory_uri)
            || same_path(directory, &format!("{directory_uri}/{COPIES}"))
    })
}

/// The number of the version in a copy of ours, or in the file that Java's entry names.
fn number_of(path: &str) -> Option<i64> {
    let name = path.rsplit('/').next()?;
    version_number(name).or_else(|| name.split_once('-')?.0.parse().ok())
}

/// As in Java, the Paimon table's own entry can serve both kinds of reader.
fn is_ours(entry: &Struct, directory_uri: &str, table_uri: &str) -> bool {
    match registration_of(entry) {
        Some(own) => same_path(&own.location, table_uri),
        None => points_into(entry, directory_uri),
    }
}

impl HiveEntry {
    fn columns(&self, version: &IcebergVersion) -> Vec<Struct> {
        let dialect = Dialect {
            has_location_in_properties: false,
            has_all_properties: false,
            has_local_time_zone: false,
        };
        version.schema.fields.iter().map(|field| dialect.column(field)).collect()
    }

    fn create(&self, database: &str, version: &IcebergVersion, location: &str) -> Result<()> {
        if database_location(&self.client, database)?.is_none() {
            let new = Struct::of(1, database).with(4, OptionMap::new());
            self.client.call_unless(ALREADY_EXISTS, "create_database", Struct::of(1, new))?;
        }
        let serde = Struct::of(2, "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe");
        let storage = Struct::of(field::COLUMNS, self.columns(version))
            .with(field::LOCATION, version.directory_uri.trim_end_matches("/metadata"))
            .with(field::INPUT_FORMAT, "org.apache.hadoop.mapred.FileInputFormat")
            .with(field::OUTPUT_FORMAT, "org.apache.hadoop.mapred.FileOutputFormat")
            .with(field::SERDE, serde.with(3, OptionMap::new()));
        let parameters = [
            ("EXTERNAL", "TRUE"),
            (TABLE_TYPE, "ICEBERG"),
            (METADATA, location),
            ("DO_NOT_UPDATE_STATS", &self.skips_statistics.to_string()),
        ];
        let seconds = (self.client.context.clock().now_millis() / 1_000) as i32;
        let entry = Struct::of(field::NAME, &*self.table)
            .with(field::DATABASE, database)
            .with(field::OWNER, &*self.client.user)
            .with(field::CREATION_TIME, seconds)
            .with(field::ACCESS_TIME, seconds)
            .with(field::RETENTION, i32::MAX)
            .with(field::STORAGE, storage)
            .with(field::PARTITION_KEYS, Vec::<Struct>::new())
            .with(
                field::PARAMETERS,
                OptionMap::from(parameters.map(|(key, value)| (key.into(), value.into()))),
            )
            .with(field::TYPE, EXTERNAL);
        match self.client.call_unless(ALREADY_EXISTS, "create_table", Struct::of(1, entry))? {
            Some(_) => Ok(()),
            None => self.publish_in(database, version, location),
        }
    }

    fn publish_in(&self, database: &str, version: &IcebergVersion, location: &str) -> Result<()> {
        let Some(entry) = get_table(&self.client, (database, &self.table))? else {
            return self.create(database, version, location);
        };
        if !is_ours(&entry, version.directory_uri, &version.metadata.location) {
            return Err(name_taken(database, &self.table));
        }
        let is_of_paimon = registration_of(&entry).is_some();
        let mut parameters = entry.map(field::PARAMETERS);
        parameters.insert(TABLE_TYPE.into(), "ICEBERG".into());
        if let Some(previous) = parameters.insert(METADATA.into(), location.into())
            && previous != location
        {
            parameters.insert(PREVIOUS_METADATA.into(), previous);
        }
        let pointed = entry.with(field::PARAMETERS, parameters);
        if !is_of_paimon {
            let storage = pointed.child(field::STORAGE).with(field::COLUMNS, self.columns(version));
            match self.replace(database, pointed.clone().with(field::STORAGE, storage)) {
                // By default a metastore refuses most changes of columns. Readers take them from the metadata.
                Err(error) if error.kind() == ErrorKind::Unsupported => tracing::info!("{error}"),
                replaced => return replaced,
            }
        }
        self.replace(database, pointed)
    }

    fn replace(&self, database: &str, entry: Struct) -> Result<()> {
        let context = [("DO_NOT_UPDATE_STATS".into(), self.skips_statistics.to_string())];
        replace_table(&self.client, (database, &self.table), entry, context.into())
    }
}

impl IcebergCatalog for HiveEntry {
    fn publish(&self, version: &IcebergVersion) -> Result<()> {
        let number = version.metadata.last_sequence_number;
        let copies = version.directory.child(COPIES);
        let name = format!("{number:05}-{}.metadata.json", copies.context().ids().new_uuid());
        copies.write(&name, serde_json::json!(version.metadata).to_string())?;
        let location = format!("{}/{COPIES}/{name}", version.directory_uri);
        for database in &self.databases {
            self.publish_in(database, version, &location)?;
        }
        let Some(count) = self.previous_version_count else { return Ok(()) };
        let mut due = copies.list_named("", "")?;
        due.retain(|name| number_of(name).is_some_and(|own| own < number - count));
        copies.delete_all(&due)
    }

    fn served_number(&self, directory_uri: &str, table_uri: &str) -> Result<Option<i64>> {
        let mut numbers = Vec::new();
        for database in &self.databases {
            let entry = get_table(&self.client, (database, &self.table))?;
            if entry.as_ref().is_some_and(|own| !is_ours(own, directory_uri, table_uri)) {
                return Err(name_taken(database, &self.table));
            }
            let location = entry.and_then(|own| own.map(field::PARAMETERS).shift_remove(METADATA));
            numbers.push(location.and_then(|own| number_of(&own)));
        }
        Ok(numbers.into_iter().min().flatten())
    }

    fn withdraw(&self, directory_uri: &str) -> Result<()> {
        for database in &self.databases {
            let found = get_table(&self.client, (database, &self.table))?;
            let Some(entry) = found.filter(|own| points_into(own, directory_uri)) else { continue };
            if registration_of(&entry).is_some() {
                let mut parameters = entry.map(field::PARAMETERS);
                parameters.retain(|key, _| key != METADATA && key != PREVIOUS_METADATA);
                parameters.insert(TABLE_TYPE.into(), "PAIMON".into());
                self.replace(database, entry.with(field::PARAMETERS, parameters))?;
            } else {
                let arguments = Struct::of(1, &**database).with(2, &*self.table).with(3, false);
                self.client.call_unless(NO_SUCH_OBJECT, "drop_table", arguments)?;
            }
        }
        Ok(())
    }
}
