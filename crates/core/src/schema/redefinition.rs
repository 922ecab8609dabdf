//! A change of schema that no stored row has to survive, because all rows are replaced with it.

use super::definition::assign_ids;
use super::{CURRENT_VERSION, TableSchema};
use crate::cast::keeps_values;
use crate::options::IcebergOptions;
use crate::{DataType, Field, Result, TableDefinition};

/// What is to be different in a table that is rebuilt. The partition columns cannot change, as
/// expiry finds the old files by them.
#[doc(hidden)]
#[derive(Debug, Clone, Default)]
pub struct Redefinition {
    /// New columns, and new types of any kind.
    pub columns: Vec<(String, DataType)>,
    /// The columns that go.
    pub dropped: Vec<String>,
    /// The whole key.
    pub primary_key: Vec<String>,
    /// The options to set, or with `None` to remove.
    pub options: Vec<(String, Option<String>)>,
}

impl TableSchema {
    /// The next schema. A column keeps its id if its old values can be read in its new type.
    #[doc(hidden)]
    pub fn redefined(&self, redefinition: &Redefinition, time_millis: i64) -> Result<Self> {
        let mut next =
            Self { version: CURRENT_VERSION, id: self.id + 1, time_millis, ..self.clone() };
        for name in &redefinition.dropped {
            next.fields.retain(|field| field.name != *name);
            next.forget_in_options(name);
        }
        for (name, data_type) in &redefinition.columns {
            next.set_column(name, data_type);
        }
        for (key, value) in &redefinition.options {
            match value {
                Some(value) => next.options.insert(key.clone(), value.clone()),
                None => next.options.shift_remove(key),
            };
        }
        // The rules for a new table decide whether this is a sound one.
        let mut definition = TableDefinition::new(next.fields.clone())
            .primary_key(&redefinition.primary_key)
            .partition_by(&next.partition_keys);
        for (key, value) in &next.options {
            definition = definition.option(key, value);
        }
        let checked = definition.into_schema(time_millis)?;
        for field in &mut next.fields {
            field.data_type.nullable &= !checked.primary_keys.contains(&field.name);
        }
        Ok(Self { primary_keys: checked.primary_keys, options: checked.options, ..next })
    }

    /// The same columns, key and options, as the first schema of a table.
    #[doc(hidden)]
    #[must_use]
    pub fn as_first(&self) -> Self {
        Self { id: 0, ..self.clone() }
    }

    /// Whether the files of the two schemas have different keys, and so cannot be merged.
    #[doc(hidden)]
    pub fn is_keyed_unlike(&self, other: &Self) -> bool {
        let key = |schema: &Self| {
            let fields = schema.fields_named(&schema.primary_keys).into_iter();
            Vec::from_iter(fields.map(|field| (field.id, field.data_type.kind)))
        };
        key(self) != key(other)
    }

    fn set_column(&mut self, name: &str, data_type: &DataType) {
        let has_iceberg = matches!(IcebergOptions::of(self), Ok(Some(_)));
        let position = self.fields.iter().position(|field| field.name == name);
        if let Some(field) = position.map(|position| &mut self.fields[position]) {
            // Stored ROW types carry field ids, which their spelling does not.
            if field.data_type.kind.to_string() == data_type.kind.to_string() {
                return;
            }
            let from = &field.data_type.kind;
            if !data_type.kind.is_nested()
                && keeps_values(from, &data_type.kind)
                && (!has_iceberg || from.is_promoted_by_iceberg(&data_type.kind))
            {
                field.data_type.kind = data_type.kind.clone();
                return;
            }
        }
        let mut field = Field::new(0, name, data_type.clone());
        let mut next_id = self.highest_field_id + 1;
        assign_ids(std::slice::from_mut(&mut field), &mut next_id);
        self.highest_field_id = next_id - 1;
        match position {
            Some(position) => self.fields[position] = field,
            None => self.fields.push(field),
        }
    }
}
