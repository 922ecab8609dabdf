//! Computed columns and the watermark, in the options where Flink's catalog keeps them.

use alluvium_core::options::OptionMap;
use alluvium_core::{DataType, TableSchema, TypeKind};

use super::script::stored_expression;
use super::{Column, Computed, Options};

const WATERMARK_KEYS: [&str; 3] = [
    "schema.watermark.0.rowtime",
    "schema.watermark.0.strategy.expr",
    "schema.watermark.0.strategy.data-type",
];

fn column_keys(position: usize) -> [String; 4] {
    ["name", "expr", "data-type", "comment"].map(|part| format!("schema.{position}.{part}"))
}

/// The stored and the computed columns, in order. The options of the latter are taken out.
pub(super) fn take_columns(schema: &TableSchema, options: &mut OptionMap) -> Vec<Column> {
    let mut columns = Vec::from_iter(schema.fields.iter().cloned().map(Column::Stored));
    for (position, name) in schema.virtual_columns() {
        let [_, source, data_type, comment] =
            column_keys(position).map(|key| options.shift_remove(&key));
        let source = source.unwrap_or_default();
        let stored_type = data_type.and_then(|own| own.parse().ok());
        let computed = Computed {
            name: name.into(),
            value: stored_expression(&source),
            // A type that only Flink has matters only to a column that only Flink can compute.
            stored_type: Some(stored_type.unwrap_or(TypeKind::STRING.nullable())),
            source,
            comment,
        };
        columns.insert(position.min(columns.len()), Column::Computed(computed.into()));
    }
    columns
}

pub(super) fn take_watermark(options: &mut OptionMap) -> Option<(String, String)> {
    let [column, expression, _] = WATERMARK_KEYS.map(|key| options.shift_remove(key));
    column.zip(expression)
}

pub(crate) fn column_options(position: usize, column: &Computed, data_type: &DataType) -> Options {
    let values = [column.name.clone(), column.source.clone(), data_type.to_string()];
    let values = values.into_iter().chain(column.comment.clone());
    column_keys(position).into_iter().zip(values).collect()
}

pub(crate) fn watermark_options(column: &str, expression: &str, data_type: &DataType) -> Options {
    let values = [column.into(), expression.into(), data_type.to_string()];
    WATERMARK_KEYS.map(String::from).into_iter().zip(values).collect()
}
