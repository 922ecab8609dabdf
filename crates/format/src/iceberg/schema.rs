//! Paimon's schemas as Iceberg spells them. Java extends our metadata only if they equal its own.

use alluvium_core::{DataType, Field, TableSchema, TypeKind};
use serde_json::{Value, json};

use crate::codec::member_ids::Place;

pub(super) const FIRST_PARTITION_FIELD_ID: i32 = 1000;
/// A data file has a copy of each key column, whose id is the column's own plus this.
const KEY_ID_BASE: i32 = i32::MAX / 2;

/// The schema, under Paimon's ids for it and for its fields.
pub fn schema_json(schema: &TableSchema) -> Value {
    json!({"type": "struct", "schema-id": schema.id, "fields": fields_json(&schema.fields)})
}

/// The fields of the table's only partition spec.
pub fn partition_fields(schema: &TableSchema) -> Vec<Value> {
    let columns = schema.fields_named(&schema.partition_keys).into_iter();
    let field = |(column, id): (Field, i32)| json!({"name": column.name, "transform": "identity", "source-id": column.id, "field-id": id});
    columns.zip(FIRST_PARTITION_FIELD_ID..).map(field).collect()
}

/// The highest id in the table's data files. ClickHouse refuses a file with an id above `last-column-id`.
pub fn highest_column_id(schema: &TableSchema) -> i32 {
    KEY_ID_BASE.saturating_add(schema.highest_field_id)
}

fn fields_json(fields: &[Field]) -> Vec<Value> {
    let field_json = |field: &Field| {
        let mut json = json!({
            "id": field.id,
            "name": field.name,
            "required": !field.data_type.nullable,
            "type": type_json(&field.data_type, Place::of(field)),
        });
        if let Some(comment) = &field.description {
            json["doc"] = comment.as_str().into();
        }
        json
    };
    fields.iter().map(field_json).collect()
}

fn type_json(data_type: &DataType, place: Place) -> Value {
    if let Some((key, value)) = data_type.kind.entry_types() {
        return json!({
            "type": "map",
            "key-id": place.key().id,
            "key": type_json(&key, place.key()),
            "value-id": place.value().id,
            "value-required": !value.nullable,
            "value": type_json(&value, place.value()),
        });
    }
    match &data_type.kind {
        TypeKind::Row(fields) => json!({"type": "struct", "fields": fields_json(fields)}),
        TypeKind::Array(element) => json!({
            "type": "list",
            "element-id": place.value().id,
            "element-required": !element.nullable,
            "element": type_json(element, place.value()),
        }),
        TypeKind::Boolean => "boolean".into(),
        TypeKind::TinyInt | TypeKind::SmallInt | TypeKind::Int => "int".into(),
        TypeKind::BigInt => "long".into(),
        TypeKind::Float => "float".into(),
        TypeKind::Double => "double".into(),
        TypeKind::Date => "date".into(),
        TypeKind::Timestamp(_) => "timestamp".into(),
        TypeKind::TimestampLtz(_) => "timestamptz".into(),
        TypeKind::Decimal { precision, scale } => format!("decimal({precision}, {scale})").into(),
        kind if kind.is_string() => "string".into(),
        _ => "binary".into(),
    }
}
