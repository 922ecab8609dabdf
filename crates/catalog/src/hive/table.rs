//! A Paimon table as the metastore describes it to Hive and to Java's catalog.

use alluvium_core::options::OptionMap;
use alluvium_core::{Field, TableSchema};

use super::thrift::Struct;
use crate::registry::{Name, Registration, properties_of};

const INPUT_FORMAT: &str = "org.apache.paimon.hive.mapred.PaimonInputFormat";
const OUTPUT_FORMAT: &str = "org.apache.paimon.hive.mapred.PaimonOutputFormat";
const SERDE: &str = "org.apache.paimon.hive.PaimonSerDe";
const STORAGE_HANDLER: &str = "org.apache.paimon.hive.PaimonStorageHandler";
/// Where `location-in-properties` keeps the location.
pub(super) const LOCATION: &str = "paimon_location";
pub(super) const EXTERNAL: &str = "EXTERNAL_TABLE";
/// They decide what and where the table is, so no option of it may replace them.
const OWN_PARAMETERS: [&str; 5] =
    [LOCATION, "table_type", "storage_handler", "EXTERNAL", "external.table.purge"];
const MAX_COMMENT_LENGTH: usize = 255;

/// The ids of a table's fields, and then those of its storage descriptor's.
pub(super) mod field {
    pub(in crate::hive) const NAME: i16 = 1;
    pub(in crate::hive) const DATABASE: i16 = 2;
    pub(in crate::hive) const OWNER: i16 = 3;
    pub(in crate::hive) const CREATION_TIME: i16 = 4;
    pub(in crate::hive) const ACCESS_TIME: i16 = 5;
    pub(in crate::hive) const RETENTION: i16 = 6;
    pub(in crate::hive) const STORAGE: i16 = 7;
    pub(in crate::hive) const PARTITION_KEYS: i16 = 8;
    pub(in crate::hive) const PARAMETERS: i16 = 9;
    pub(in crate::hive) const ORIGINAL_QUERY: i16 = 10;
    pub(in crate::hive) const EXPANDED_QUERY: i16 = 11;
    pub(in crate::hive) const TYPE: i16 = 12;

    pub(in crate::hive) const COLUMNS: i16 = 1;
    pub(in crate::hive) const LOCATION: i16 = 2;
    pub(in crate::hive) const INPUT_FORMAT: i16 = 3;
    pub(in crate::hive) const OUTPUT_FORMAT: i16 = 4;
    pub(in crate::hive) const SERDE: i16 = 7;
}

/// How tables are written to one metastore.
#[derive(Debug, Clone, Copy)]
pub(super) struct Dialect {
    pub has_location_in_properties: bool,
    pub has_all_properties: bool,
    /// From Hive 3 on.
    pub has_local_time_zone: bool,
}

/// `None` for a table of another format, or a view.
pub(super) fn registration_of(table: &Struct) -> Option<Registration> {
    let storage = table.child(field::STORAGE);
    if storage.text(field::INPUT_FORMAT) != INPUT_FORMAT
        || storage.text(field::OUTPUT_FORMAT) != OUTPUT_FORMAT
    {
        return None;
    }
    let mut parameters = table.map(field::PARAMETERS);
    // Hive 4 stores a managed table so.
    let is_purged =
        parameters.get("external.table.purge").is_some_and(|own| own.eq_ignore_ascii_case("true"));
    Some(Registration {
        location: parameters.shift_remove(LOCATION).unwrap_or(storage.text(field::LOCATION)),
        is_external: table.text(field::TYPE) == EXTERNAL && !is_purged,
        has_partitions: !table.list(field::PARTITION_KEYS).is_empty(),
    })
}

pub(super) fn moved(table: Struct, location: &str) -> Struct {
    let mut parameters = table.map(field::PARAMETERS);
    if let Some(known) = parameters.get_mut(LOCATION) {
        location.clone_into(known);
        return table.with(field::PARAMETERS, parameters);
    }
    let storage = table.child(field::STORAGE).with(field::LOCATION, location);
    table.with(field::STORAGE, storage)
}

impl Dialect {
    pub(super) fn new_table(
        self,
        (database, name): Name,
        (owner, seconds): (&str, i32),
        planned: &Registration,
        schema: &TableSchema,
    ) -> Struct {
        let mut parameters = OptionMap::from([
            ("table_type".into(), "PAIMON".into()),
            ("storage_handler".into(), STORAGE_HANDLER.into()),
        ]);
        parameters.extend(planned.is_external.then(|| ("EXTERNAL".into(), "TRUE".into())));
        let mut storage = Struct::of(field::INPUT_FORMAT, INPUT_FORMAT)
            .with(field::OUTPUT_FORMAT, OUTPUT_FORMAT)
            .with(field::SERDE, Struct::of(2, SERDE).with(3, OptionMap::new()));
        if self.has_location_in_properties {
            parameters.insert(LOCATION.into(), planned.location.clone());
        } else {
            storage = storage.with(field::LOCATION, &*planned.location);
        }
        let table = Struct::of(field::NAME, name)
            .with(field::DATABASE, database)
            .with(field::OWNER, owner)
            .with(field::CREATION_TIME, seconds)
            .with(field::ACCESS_TIME, seconds)
            .with(field::RETENTION, i32::MAX)
            .with(field::STORAGE, storage)
            .with(field::PARAMETERS, parameters)
            .with(field::TYPE, if planned.is_external { EXTERNAL } else { "MANAGED_TABLE" });
        self.altered(&table, schema, schema)
    }

    /// It keeps what other programs have added.
    pub(super) fn altered(self, table: &Struct, old: &TableSchema, new: &TableSchema) -> Struct {
        let mut parameters = table.map(field::PARAMETERS);
        for key in self.parameters(old).keys() {
            parameters.shift_remove(key);
        }
        parameters.extend(self.parameters(new));
        let keys = if new.has_metastore_partitions() { &new.partition_keys[..] } else { &[] };
        let columns = new.fields.iter().filter(|own| !keys.contains(&own.name));
        let columns = Vec::from_iter(columns.map(|own| self.column(own)));
        let keys = Vec::from_iter(new.fields_named(keys).iter().map(|own| self.column(own)));
        let storage = table.child(field::STORAGE).with(field::COLUMNS, columns);
        table
            .clone()
            .with(field::STORAGE, storage)
            .with(field::PARTITION_KEYS, keys)
            .with(field::PARAMETERS, parameters)
    }

    fn parameters(self, schema: &TableSchema) -> OptionMap {
        let mut all = properties_of(schema);
        if !self.has_all_properties {
            let kept = |(key, value): (String, String)| match key.strip_prefix("hive.") {
                Some(rest) => Some((rest.to_owned(), value)),
                None => (key == "partition.expiration-time").then_some((key, value)),
            };
            all = all.into_iter().filter_map(kept).collect();
        }
        all.retain(|key, _| !OWN_PARAMETERS.contains(&key.as_str()));
        all.extend(schema.comment.clone().map(|own| ("comment".into(), own)));
        all
    }

    pub(super) fn column(self, field: &Field) -> Struct {
        let column = Struct::of(1, &*field.name)
            .with(2, &*field.data_type.kind.hive_name(self.has_local_time_zone));
        let Some(comment) = &field.description else { return column };
        let line = comment.chars().map(|own| if own.is_control() { ' ' } else { own });
        column.with(3, &*String::from_iter(line.take(MAX_COMMENT_LENGTH)))
    }
}
