use alluvium::{Table, TableLocation};
use alluvium_core::cast::find_field;
use alluvium_core::{DataType, Error, Field, Result, TableDefinition, excerpt};
use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, de};

use crate::Inputs;
use crate::files::infer::infer_fields;

/// What the user says about the table. For one that exists, it must be true.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct TableSpec {
    /// Create the table from the input's columns if it is missing.
    pub create: bool,
    /// The columns that identify a row. If empty, a new table has its change events' key, or none.
    pub primary_key: Vec<String>,
    /// The columns that split the table into directories. If empty, nothing is checked.
    pub partition_by: Vec<String>,
    /// Types to use in place of the inferred ones.
    #[serde(rename = "column", deserialize_with = "column_types")]
    pub column_types: Vec<(String, DataType)>,
    /// Stored in a new table. For one that exists, they hold for this job only.
    #[serde(deserialize_with = "pairs")]
    pub options: Vec<(String, String)>,
    /// As in Flink CDC, the partition columns join the key of a table with fixed buckets.
    #[serde(skip)]
    pub extends_key: bool,
}

impl TableSpec {
    /// Opens a table that is not to be created.
    pub(crate) fn open_existing(location: &TableLocation) -> Result<Table> {
        location
            .open()
            .map_err(|error| error.followed_by("; pass ⟨create⟩ to make it from the input"))
    }

    /// The type that the user has chosen for a column.
    pub(crate) fn type_of(&self, column: &str) -> Option<&DataType> {
        let mut given = self.column_types.iter();
        let means =
            |name, own: &DataType| find_field(name, &[Field::new(0, column, own.clone())]).is_ok();
        given.find(|(name, own)| means(name, own)).map(|(_, own)| own)
    }

    /// With dynamic buckets a row can move to another partition, so those need no longer key.
    pub(crate) fn with_partition_columns(
        &self,
        mut key: Vec<String>,
        partition_by: &[String],
    ) -> Vec<String> {
        let is_fixed = self.options.iter().any(|(key, count)| key == "bucket" && count != "-1");
        if self.extends_key && is_fixed && !key.is_empty() {
            let lacking = Vec::from_iter(partition_by.iter().filter(|own| !key.contains(own)));
            key.extend(lacking.into_iter().cloned());
        }
        key
    }

    pub(crate) fn definition(&self, inputs: &mut Inputs) -> Result<TableDefinition> {
        let mut fields = infer_fields(inputs, self)?;
        for (name, data_type) in &self.column_types {
            let index = find("⟨column⟩", name, &fields)?;
            fields[index].data_type = data_type.clone();
        }
        self.definition_of(fields)
    }

    pub(crate) fn definition_of(&self, fields: Vec<Field>) -> Result<TableDefinition> {
        let primary_key = exact_names("⟨primary-key⟩", &self.primary_key, &fields)?;
        let partition_by = exact_names("⟨partition-by⟩", &self.partition_by, &fields)?;
        let mut definition =
            TableDefinition::new(fields).primary_key(primary_key).partition_by(partition_by);
        for (key, value) in &self.options {
            definition = definition.option(key, value);
        }
        Ok(definition)
    }

    pub(crate) fn apply_to(&self, table: &Table) -> Result<Table> {
        let schema = table.schema();
        let differs = |flag: &str, stored: String| {
            let message = format!(
                "{flag} differs from table {}, which has {stored}; leave it out, or create a new table",
                table.name()
            );
            Err(Error::invalid_argument(message))
        };
        let key = self.with_partition_columns(self.primary_key.clone(), &schema.partition_keys);
        for (flag, given, stored) in [
            ("⟨primary-key⟩", &key, &schema.primary_keys),
            ("⟨partition-by⟩", &self.partition_by, &schema.partition_keys),
        ] {
            if !given.is_empty() && exact_names(flag, given, &schema.fields)? != *stored {
                let stored = if stored.is_empty() { "none".into() } else { format!("{stored:?}") };
                return differs(flag, stored);
            }
        }
        for (name, given) in &self.column_types {
            let stored = &schema.fields[find("⟨column⟩", name, &schema.fields)?].data_type;
            // Stored ROW types carry field ids, which their spelling does not.
            if stored.kind.to_string() != given.kind.to_string()
                || stored.nullable && !given.nullable
            {
                return differs(&format!("⟨column: {}⟩", excerpt(name)), stored.to_string());
            }
        }
        table.with_options(self.options.iter().cloned())
    }
}

fn find(flag: &str, name: &str, fields: &[Field]) -> Result<usize> {
    find_field(name, fields).map_err(|error| Error::invalid_argument(error).context(flag))
}

pub(crate) fn exact_names(flag: &str, names: &[String], fields: &[Field]) -> Result<Vec<String>> {
    names.iter().map(|name| Ok(fields[find(flag, name, fields)?].name.clone())).collect()
}

pub(crate) fn pairs<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<Vec<(String, String)>, D::Error> {
    Ok(IndexMap::<String, String>::deserialize(input)?.into_iter().collect())
}

fn column_types<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<(String, DataType)>, D::Error> {
    let parse =
        |(name, text): (String, String)| Ok((name, text.parse().map_err(de::Error::custom)?));
    pairs(input)?.into_iter().map(parse).collect()
}
