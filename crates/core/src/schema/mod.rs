//! A table's schema, and the rules for making and changing one.

mod alteration;
mod column_change;
mod column_options;
mod definition;
mod file;
mod option_change;
mod redefinition;
mod validation;
mod virtual_columns;

use indexmap::IndexMap;
use serde::Serialize;

use crate::{Error, Field, Result, excerpt};
pub use alteration::{Alteration, ColumnPosition};
pub use definition::TableDefinition;
pub use option_change::TableContent;
pub use redefinition::Redefinition;

const CURRENT_VERSION: u32 = 3;

/// One version of a table's columns, keys and options.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct TableSchema {
    version: u32,
    /// Counts from 0; data files name the schema that they were written with.
    pub id: i64,
    /// The columns, in order.
    pub fields: Vec<Field>,
    #[doc(hidden)]
    pub highest_field_id: i32,
    /// The columns that partition the table, in directory order.
    pub partition_keys: Vec<String>,
    /// The primary key, partition columns included.
    pub primary_keys: Vec<String>,
    /// The stored Paimon options.
    pub options: IndexMap<String, String>,
    /// The table's comment.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
    /// When this version was made.
    pub time_millis: i64,
    #[serde(skip)]
    unknown: file::UnknownMembers,
}

impl TableSchema {
    /// The position of a column.
    pub fn column_index(&self, name: &str) -> Result<usize> {
        field_index(&self.fields, name)
    }

    /// The column that has this id, whatever it is called now.
    pub fn field_by_id(&self, id: i32) -> Option<&Field> {
        self.fields.iter().find(|field| field.id == id)
    }

    /// Whether a Hive metastore lists the table's partitions.
    #[doc(hidden)]
    pub fn has_metastore_partitions(&self) -> bool {
        let value = self.options.get("metastore.partitioned-table");
        !self.partition_keys.is_empty() && value.is_some_and(|own| own.eq_ignore_ascii_case("true"))
    }

    /// The positions of several columns, in the order given.
    #[doc(hidden)]
    pub fn column_indices(&self, names: &[String]) -> Result<Vec<usize>> {
        names.iter().map(|name| self.column_index(name)).collect()
    }

    /// The names in a `bucket-key`. Java passes over spaces around them only from 2.1 on.
    pub(crate) fn bucket_key_names(&self, list: &str) -> Vec<String> {
        let name = |text: &str| {
            if self.column_index(text).is_ok() { text } else { text.trim() }.to_owned()
        };
        list.split(',').map(name).collect()
    }

    /// The fields at these positions.
    #[doc(hidden)]
    pub fn project(&self, indices: &[usize]) -> Vec<Field> {
        indices.iter().map(|&index| self.fields[index].clone()).collect()
    }

    /// The columns that have these names, in the order given.
    #[doc(hidden)]
    pub fn fields_named(&self, names: &[String]) -> Vec<Field> {
        names
            .iter()
            .filter_map(|name| self.fields.iter().find(|field| field.name == *name))
            .cloned()
            .collect()
    }

    /// The primary key without the partition columns: what files are sorted by.
    #[doc(hidden)]
    pub fn trimmed_primary_keys(&self) -> Vec<String> {
        self.primary_keys.iter().filter(|key| !self.partition_keys.contains(key)).cloned().collect()
    }
}

/// The position of the field with this name, or an error that lists them.
pub fn field_index(fields: &[Field], name: &str) -> Result<usize> {
    fields.iter().position(|field| field.name == name).ok_or_else(|| {
        let names: Vec<_> = fields.iter().map(|field| excerpt(&field.name)).collect();
        Error::invalid_argument(format!(
            "there is no column {}; the columns are {}",
            excerpt(name),
            names.join(", ")
        ))
    })
}
