//! DESCRIBE and SHOW CREATE TABLE.

use std::sync::Arc;

use alluvium::SystemTable;
use alluvium_core::{Field, Result, quoted_name};
use arrow::array::{ArrayRef, BooleanArray, StringArray};

use super::views::fields_of;
use crate::Rows;
use crate::environment::Environment;
use crate::environment::namespace::FullName;
use crate::plan::{Planner, Purpose};
use crate::syntax::{Column, Name, quoted_text};

pub(super) fn describe(environment: &Environment, name: &Name) -> Result<Rows> {
    let full_name = environment.namespace.current.table(name)?;
    let planner = Planner::new(environment, Purpose::Query)?;
    let (fields, key) = match environment.namespace.find_temporary(&full_name) {
        None if SystemTable::split_name(&full_name.table)?.1.is_some() => {
            (planner.relations.paimon_table(&full_name, Vec::new())?.fields().to_vec(), Vec::new())
        }
        None if environment.namespace.stored_view(&full_name)?.is_none() => {
            let table = environment.namespace.location(&full_name)?.open()?;
            let schema = table.schema();
            let mut fields = schema.fields.clone();
            if !schema.virtual_columns().is_empty() {
                let stored = |own: Field| {
                    schema.fields.iter().find(|it| it.name == own.name).cloned().unwrap_or(own)
                };
                fields = fields_of(&planner, name)?.into_iter().map(stored).collect();
            }
            (fields, schema.primary_keys.clone())
        }
        _ => (fields_of(&planner, name)?, Vec::new()),
    };
    let key_text = format!("PRI({})", key.join(", "));
    Rows::of_columns([
        ("name", texts(fields.iter().map(|field| Some(&field.name)))),
        ("type", texts(fields.iter().map(|field| Some(field.data_type.kind.to_string())))),
        (
            "null",
            Arc::new(BooleanArray::from_iter(
                fields.iter().map(|field| Some(field.data_type.nullable)),
            )),
        ),
        ("key", texts(fields.iter().map(|field| key.contains(&field.name).then_some(&key_text)))),
        ("extras", texts(fields.iter().map(default_clause))),
        ("comment", texts(fields.iter().map(|field| field.description.as_ref()))),
    ])
}

fn default_clause(field: &Field) -> Option<String> {
    let text = field.default_value.as_ref()?;
    let is_bare = text.parse::<bool>().is_ok() || text.parse::<f64>().is_ok_and(f64::is_finite);
    let unquoted = text.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')).unwrap_or(text);
    Some(format!("DEFAULT {}", if is_bare { text.clone() } else { quoted_text(unquoted) }))
}

/// Running it makes an empty table that is otherwise the same.
pub(super) fn create_statement(environment: &Environment, name: &FullName) -> Result<String> {
    let table = environment.namespace.definition_of(name)?;
    let list =
        |names: &[String]| Vec::from_iter(names.iter().map(|name| quoted_name(name))).join(", ");
    let comment = |comment: &Option<String>| {
        comment.as_ref().map(|text| format!("COMMENT {}", quoted_text(text)))
    };
    let column = |column: &Column| match column {
        Column::Stored(field) => {
            let start = format!("  {} {}", quoted_name(&field.name), field.data_type);
            Vec::from_iter(
                [Some(start), default_clause(field), comment(&field.description)]
                    .into_iter()
                    .flatten(),
            )
            .join(" ")
        }
        Column::Computed(own) => {
            let start = format!("  {} AS {}", quoted_name(&own.name), own.source);
            comment(&own.comment).map_or(start.clone(), |comment| format!("{start} {comment}"))
        }
    };
    let key = (!table.primary_key.is_empty())
        .then(|| format!("  PRIMARY KEY ({}) NOT ENFORCED", list(&table.primary_key)));
    let watermark = (table.watermark.as_ref())
        .map(|(column, value)| format!("  WATERMARK FOR {} AS {value}", quoted_name(column)));
    let options = table
        .options
        .iter()
        .filter(|(key, _)| key != "path")
        .map(|(key, value)| format!("  {} = {}", quoted_text(key), quoted_text(value)));
    let parts = [
        Some(format!(
            "CREATE {}TABLE {} (\n{}\n)",
            if table.is_temporary { "TEMPORARY " } else { "" },
            [&name.catalog, &name.database, &name.table].map(|part| quoted_name(part)).join("."),
            Vec::from_iter(table.columns.iter().map(column).chain(watermark).chain(key))
                .join(",\n")
        )),
        comment(&table.comment),
        (!table.partition_keys.is_empty())
            .then(|| format!("PARTITIONED BY ({})", list(&table.partition_keys))),
        (!table.options.is_empty())
            .then(|| format!("WITH (\n{}\n)", Vec::from_iter(options).join(",\n"))),
    ];
    Ok(Vec::from_iter(parts.into_iter().flatten()).join(" "))
}

pub(super) fn texts(values: impl IntoIterator<Item = Option<impl AsRef<str>>>) -> ArrayRef {
    Arc::new(StringArray::from_iter(values))
}
