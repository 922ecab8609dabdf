use arrow::datatypes::Schema;
use indexmap::IndexMap;

use super::{CURRENT_VERSION, TableSchema};
use crate::options::{self, Access, IcebergOptions, ORC_LEGACY_INSTANTS, TableOptions};
use crate::{DataType, Error, Field, Result, TypeKind};

/// The columns, keys and options of a table to create.
#[derive(Debug, Clone, Default)]
pub struct TableDefinition {
    fields: Vec<Field>,
    primary_keys: Vec<String>,
    partition_keys: Vec<String>,
    options: IndexMap<String, String>,
    comment: Option<String>,
}

impl TableDefinition {
    /// A table with these columns.
    pub fn new(fields: impl IntoIterator<Item = Field>) -> Self {
        Self { fields: fields.into_iter().collect(), ..Self::default() }
    }

    /// A table with these columns, given as names and SQL types.
    pub fn from_columns<'a>(columns: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Self> {
        let field = |(name, type_name): (&str, &str)| Ok(Field::new(0, name, type_name.parse()?));
        columns.into_iter().map(field).collect::<Result<Vec<_>>>().map(Self::new)
    }

    /// A table that can hold batches of this Arrow schema.
    pub fn from_arrow(schema: &Schema) -> Result<Self> {
        let fields = schema.fields().iter().map(|field| Field::from_arrow(field));
        fields.collect::<Result<Vec<_>>>().map(Self::new)
    }

    /// Sets the primary key. Its columns become NOT NULL.
    #[must_use]
    pub fn primary_key(mut self, columns: impl IntoIterator<Item: Into<String>>) -> Self {
        self.primary_keys = columns.into_iter().map(Into::into).collect();
        self
    }

    /// Sets the partition columns.
    #[must_use]
    pub fn partition_by(mut self, columns: impl IntoIterator<Item: Into<String>>) -> Self {
        self.partition_keys = columns.into_iter().map(Into::into).collect();
        self
    }

    /// Sets a Paimon option.
    #[must_use]
    pub fn option(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.options.insert(key.into(), value.into());
        self
    }

    /// Sets an option unless it has a value.
    #[doc(hidden)]
    #[must_use]
    pub fn default_option(mut self, key: &str, value: &str) -> Self {
        self.options.entry(key.to_owned()).or_insert_with(|| value.to_owned());
        self
    }

    /// Adds the options that keep a new table current for Iceberg's readers, if it is to have any.
    #[doc(hidden)]
    #[must_use]
    pub fn with_iceberg_defaults(mut self) -> Self {
        let has_key = !self.primary_keys.is_empty() || self.options.contains_key("primary-key");
        for key in IcebergOptions::defaults(&self.options, has_key) {
            self = self.default_option(key, "true");
        }
        self
    }

    /// Sets the table's comment.
    #[must_use]
    pub fn comment(mut self, comment: impl Into<String>) -> Self {
        self.comment = Some(comment.into());
        self
    }

    /// The table's first schema, with field ids assigned.
    #[doc(hidden)]
    pub fn into_schema(mut self, time_millis: i64) -> Result<TableSchema> {
        for key in self.options.keys() {
            options::check_spelling(key)?;
        }
        take_keys_from_option(&mut self.options, "primary-key", &mut self.primary_keys)?;
        take_keys_from_option(&mut self.options, "partition", &mut self.partition_keys)?;
        let mut next_id = 0;
        assign_ids(&mut self.fields, &mut next_id);
        for field in &mut self.fields {
            field.data_type.nullable &= !self.primary_keys.contains(&field.name);
        }
        let mut schema = TableSchema {
            version: CURRENT_VERSION,
            id: 0,
            fields: self.fields,
            highest_field_id: next_id - 1,
            partition_keys: self.partition_keys,
            primary_keys: self.primary_keys,
            options: self.options,
            comment: self.comment,
            time_millis,
            unknown: Default::default(),
        };
        schema.validate_columns()?;
        schema.derive_bucket_key();
        schema.free_orc_instants_of_time_zones();
        options::check_storable(&schema)?;
        options::check_support(&schema.options, Access::Open)?;
        for file in TableOptions::parse(&schema, &schema.options)?.written_files() {
            file.check_new(&schema)?;
        }
        Ok(schema)
    }
}

impl TableSchema {
    /// By Java's default, readers in another time zone than the writer would see other instants.
    pub(super) fn free_orc_instants_of_time_zones(&mut self) {
        let names_orc = |key: &str| {
            self.options.get(key).is_some_and(|value| value.to_lowercase().contains("orc"))
        };
        let has_instants = |field: &Field| {
            field.data_type.kind.contains(&|kind| matches!(kind, TypeKind::TimestampLtz(_)))
        };
        if (names_orc("file.format") || names_orc("file.format.per.level"))
            && self.fields.iter().any(has_instants)
        {
            self.options.entry(ORC_LEGACY_INSTANTS.into()).or_insert_with(|| "false".into());
        }
    }

    /// Spells `bucket-key` as every Java release reads it. Java refuses buckets without a key, so a
    /// queue that has none hashes every column that can be hashed.
    pub(super) fn derive_bucket_key(&mut self) {
        if let Some(list) = self.options.get("bucket-key") {
            self.options.insert("bucket-key".into(), self.bucket_key_names(list).join(","));
            return;
        }
        let value = |key| options::effective_value(&self.options, key).map(str::trim);
        let has_buckets = value("bucket").and_then(|count| count.parse::<i32>().ok()) > Some(0);
        if !self.primary_keys.is_empty() || !has_buckets {
            return;
        }
        let is_hive = value("bucket-function.type").is_some_and(|f| f.eq_ignore_ascii_case("hive"));
        let is_eligible = |Field { name, data_type: DataType { kind, .. }, .. }: &&Field| {
            let is_hashable =
                !(kind.is_nested() || is_hive && kind.timestamp_precision().is_some());
            is_hashable && !self.partition_keys.contains(name) && !name.contains(',')
        };
        let names: Vec<_> =
            self.fields.iter().filter(is_eligible).map(|f| f.name.as_str()).collect();
        if !names.is_empty() {
            self.options.insert("bucket-key".into(), names.join(","));
        }
    }
}

fn take_keys_from_option(
    options: &mut IndexMap<String, String>,
    option: &str,
    keys: &mut Vec<String>,
) -> Result<()> {
    let Some(list) = options.shift_remove(option) else { return Ok(()) };
    if !keys.is_empty() {
        return Err(Error::invalid_argument(format!(
            "option '{option}' repeats columns that are already given; keep one of the two"
        )));
    }
    keys.extend(list.split(',').map(|name| name.trim().to_owned()));
    Ok(())
}

pub(super) fn assign_ids(fields: &mut [Field], next_id: &mut i32) {
    fn assign_within(data_type: &mut DataType, next_id: &mut i32) {
        match &mut data_type.kind {
            TypeKind::Array(element) | TypeKind::Multiset(element) => {
                assign_within(element, next_id);
            }
            TypeKind::Map(key, value) => {
                assign_within(key, next_id);
                assign_within(value, next_id);
            }
            TypeKind::Row(fields) => assign_ids(fields, next_id),
            _ => {}
        }
    }
    for field in fields {
        field.id = *next_id;
        *next_id += 1;
        assign_within(&mut field.data_type, next_id);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_queue_without_a_bucket_key_hashes_every_eligible_column() {
        let columns =
            [("a", "INT"), ("tags", "ARRAY<INT>"), ("x,y", "INT"), ("p", "INT"), ("b", "STRING")];
        let definition = TableDefinition::from_columns(columns).unwrap().partition_by(["p"]);
        let schema = definition.option("bucket", "1").into_schema(0).unwrap();
        assert_eq!(schema.options["bucket-key"], "a,b");
    }

    #[test]
    fn ids_are_unique_at_every_depth_and_keys_become_not_null() {
        let columns = [("k", "INT"), ("r", "ARRAY<ROW<a INT, b INT>>"), ("v", "INT")];
        let definition = TableDefinition::from_columns(columns).unwrap().primary_key(["k"]);
        let schema = definition.into_schema(0).unwrap();
        assert_eq!(schema.fields.iter().map(|field| field.id).collect::<Vec<_>>(), [0, 1, 4]);
        assert_eq!(schema.highest_field_id, 4);
        assert!(!schema.fields[0].data_type.nullable);
        assert_eq!(TableSchema::from_json(&schema.to_json().unwrap()).unwrap(), schema);
    }
}
