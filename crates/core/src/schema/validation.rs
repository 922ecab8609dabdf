//! Java's rules for columns and keys. A table that broke them would not open there.

use std::collections::HashSet;

use super::TableSchema;
use crate::cast::storable_name;
use crate::types::{MAX_NESTING_DEPTH, nested_too_deeply};
use crate::{Error, Field, Result, TypeKind, excerpt};

impl TableSchema {
    pub(super) fn validate_columns(&self) -> Result<()> {
        validate_fields(&self.fields)?;
        for Field { name, data_type, .. } in &self.fields {
            if data_type.kind.depth() > MAX_NESTING_DEPTH {
                return Err(nested_too_deeply().context(format!("column {}", excerpt(name))));
            }
            if storable_name(name) != **name {
                return Err(Error::invalid_argument(format!(
                    "Paimon reserves the column name {}; rename the column",
                    excerpt(name)
                )));
            }
        }
        self.flat_columns(&self.primary_keys).map_err(|error| error.context("primary key"))?;
        self.flat_columns(&self.partition_keys).map_err(|error| error.context("partition key"))?;
        if !self.primary_keys.is_empty() && self.trimmed_primary_keys().is_empty() {
            return Err(Error::invalid_argument(
                "the primary key needs a column that is not a partition column",
            ));
        }
        Ok(())
    }

    /// The positions of columns that must exist, be distinct and not be nested.
    pub(crate) fn flat_columns(&self, names: &[String]) -> Result<Vec<usize>> {
        check_distinct(names.iter())?;
        let indices = self.column_indices(names)?;
        let mut fields = indices.iter().map(|&index| &self.fields[index]);
        match fields.find(|field| field.data_type.kind.is_nested()) {
            None => Ok(indices),
            Some(field) => Err(Error::invalid_argument(format!(
                "column {} has the nested type {}",
                excerpt(&field.name),
                field.data_type.kind
            ))),
        }
    }
}

fn validate_fields(fields: &[Field]) -> Result<()> {
    if fields.is_empty() {
        return Err(Error::invalid_argument("a table or ROW needs at least one column"));
    }
    check_distinct(fields.iter().map(|field| &field.name))?;
    for (position, field) in (1..).zip(fields) {
        if field.name.trim().is_empty() {
            return Err(Error::invalid_argument(format!("column {position} has no name")));
        }
        validate_type(&field.data_type.kind)
            .map_err(|error| error.context(format!("column {}", excerpt(&field.name))))?;
    }
    Ok(())
}

pub(super) fn validate_type(kind: &TypeKind) -> Result<()> {
    match kind {
        TypeKind::Array(element) | TypeKind::Multiset(element) => validate_type(&element.kind),
        TypeKind::Map(key, value) => validate_type(&key.kind).and(validate_type(&value.kind)),
        TypeKind::Row(fields) => validate_fields(fields),
        // The parser knows each length's and precision's range.
        flat => flat.to_string().parse::<crate::DataType>().map(drop),
    }
}

fn check_distinct<'a>(mut names: impl Iterator<Item = &'a String>) -> Result<()> {
    let mut seen = HashSet::new();
    match names.find(|name| !seen.insert(*name)) {
        Some(name) => Err(Error::invalid_argument(format!("column {} is repeated", excerpt(name)))),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use crate::{Alteration, TableContent, TableDefinition, TypeKind};

    #[test]
    fn a_column_cannot_change_to_an_impossible_type() {
        let definition = TableDefinition::from_columns([("k", "INT"), ("v", "INT")]).unwrap();
        let schema = definition.primary_key(["k"]).option("sequence.field", "v").into_schema(0);
        let change =
            Alteration::default().retype_column("v", TypeKind::Decimal { precision: 2, scale: 5 });
        let error = schema.unwrap().altered(&change, TableContent::default(), 0).unwrap_err();
        assert!(error.to_string().ends_with("expected a number from 0 to 2"), "{error}");
    }

    #[test]
    fn tables_that_java_would_refuse_are_refused() {
        let cases: [(&[_], &[&str], &[&str], &str); 6] = [
            (&[("a", "INT"), ("a", "INT")], &["a"], &[], "is repeated"),
            (&[("a", "INT"), ("r", "ROW<x INT, x INT>")], &["a"], &[], "is repeated"),
            (&[("_KEY_a", "INT")], &["_KEY_a"], &[], "reserves"),
            (&[("a", "INT")], &["b"], &[], "primary key: there is no column \"b\""),
            (&[("a", "ARRAY<INT>")], &["a"], &[], "nested type"),
            (&[("a", "INT")], &["a"], &["a"], "not a partition column"),
        ];
        for (columns, key, partition, expected) in cases {
            let definition = TableDefinition::from_columns(columns.iter().copied()).unwrap();
            let definition = definition.primary_key(key.to_vec()).partition_by(partition.to_vec());
            let error = definition.into_schema(0).unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }
}
