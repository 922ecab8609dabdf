//! What a chunk needs of a table before its rows fit, and the table or alteration that gives it.

use alluvium::{Alteration, Filter, Table};
use alluvium_core::cast::find_field;
use alluvium_core::{Error, Field, Result, TableDefinition, TypeKind, quoted_name};
use indexmap::IndexMap;

use crate::TableSpec;

/// The comment of a column that is STRING only until its first value shows its type.
const UNTYPED: &str = "Type not known yet: only nulls have arrived";

#[derive(Debug, Default)]
pub(super) struct Wishes {
    /// New columns and new types. A new column has none as long as its values are null.
    pub columns: IndexMap<String, Option<TypeKind>>,
    /// The source table's primary key.
    pub key_names: Option<Vec<String>>,
    pub truncation: bool,
}

pub(super) fn is_untyped(field: &Field) -> bool {
    field.description.as_deref() == Some(UNTYPED)
}

impl Wishes {
    pub(super) fn is_empty(&self) -> bool {
        self.columns.is_empty() && !self.truncation
    }

    /// With `prefers_source_key`, the user's key is only for tables whose messages name none.
    pub(super) fn definition(
        &self,
        spec: &TableSpec,
        prefers_source_key: bool,
    ) -> Result<TableDefinition> {
        let given = Some(&spec.primary_key).filter(|names| !names.is_empty());
        let found = self.key_names.as_ref();
        let key = if prefers_source_key { found.or(given) } else { given.or(found) };
        let mut fields: Vec<_> =
            self.columns.iter().map(|(name, kind)| new_field(name, kind, spec)).collect();
        let mut exact = |flag: &str, names: &[String]| -> Result<Vec<String>> {
            let exact_name = |name: &String| {
                let index = find_field(name, &fields);
                let field =
                    &mut fields[index.map_err(|e| Error::invalid_argument(e).context(flag))?];
                field.description = None;
                Ok(field.name.clone())
            };
            names.iter().map(exact_name).collect()
        };
        let key = exact("--primary-key", key.map_or(&[], Vec::as_slice))?;
        let partition_by = exact("--partition-by", &spec.partition_by)?;
        let definition = TableDefinition::new(fields).primary_key(key).partition_by(partition_by);
        Ok(spec.options.iter().fold(definition, |own, (key, value)| own.option(key, value)))
    }

    pub(super) fn alteration(&self, table: &Table, spec: &TableSpec) -> Result<Alteration> {
        let mut alteration = Alteration::default();
        for (name, kind) in &self.columns {
            let path = quoted_name(name);
            let stored = table.schema().fields.iter().find(|field| field.name == *name);
            let mut wished = new_field(name, kind, spec);
            if stored.is_some_and(is_untyped) && has_values(table, name)? {
                wished.data_type.kind = TypeKind::STRING;
            }
            let change = if stored.is_some() { "becomes" } else { "is added as" };
            tracing::warn!("table {}: column {name:?} {change} {}", table.name(), wished.data_type);
            alteration = match stored {
                None => alteration.add_column(&path, wished.data_type.kind.nullable()),
                Some(_) => alteration.retype_column(&path, wished.data_type.kind),
            };
            if stored.is_none_or(is_untyped) {
                alteration = alteration.set_comment(path, wished.description);
            }
        }
        Ok(alteration)
    }
}

/// Another writer may have put text into a column that had no type yet.
fn has_values(table: &Table, column: &str) -> Result<bool> {
    let scan = table.scan().columns([column]).filter(!Filter::is_null(column)).limit(1);
    scan.read()?.try_fold(false, |found, batch| Ok(found || batch?.num_rows() > 0))
}

fn new_field(name: &str, kind: &Option<TypeKind>, spec: &TableSpec) -> Field {
    let found = kind.clone().map(TypeKind::nullable);
    match spec.type_of(name).cloned().or(found) {
        Some(data_type) => Field::new(0, name, data_type),
        None => {
            let mut field = Field::new(0, name, TypeKind::STRING.nullable());
            field.description = Some(UNTYPED.into());
            field
        }
    }
}
