//! Single values, as Iceberg stores them in partitions and in bounds.

use alluvium_core::{Datum, TypeKind};
use apache_avro::types::Value;
use serde_json::{Value as Json, json};

use crate::codec::parquet::decimal_size_bytes;

/// The Avro type of a partition column. `id` makes its name unique, where it needs one.
pub(super) fn avro_type(kind: &TypeKind, id: i32) -> Json {
    let timestamp = |is_instant: bool| json!({"type": "long", "logicalType": "timestamp-micros", "adjust-to-utc": is_instant});
    match kind {
        TypeKind::Boolean => "boolean".into(),
        TypeKind::TinyInt | TypeKind::SmallInt | TypeKind::Int => "int".into(),
        TypeKind::BigInt => "long".into(),
        TypeKind::Float => "float".into(),
        TypeKind::Double => "double".into(),
        TypeKind::Date => json!({"type": "int", "logicalType": "date"}),
        TypeKind::Timestamp(_) => timestamp(false),
        TypeKind::TimestampLtz(_) => timestamp(true),
        TypeKind::Decimal { precision, scale } => json!({
            "type": "fixed",
            "name": format!("decimal_{id}"),
            "size": decimal_size_bytes(*precision),
            "logicalType": "decimal",
            "precision": precision,
            "scale": scale,
        }),
        kind if kind.is_string() => "string".into(),
        _ => "bytes".into(),
    }
}

/// A value in the plain form of [`avro_type`]. `None` is null.
pub(super) fn avro_value(value: &Datum, kind: &TypeKind) -> Option<Value> {
    Some(match (value, kind) {
        (Datum::Null, _) => return None,
        (Datum::Boolean(flag), _) => Value::Boolean(*flag),
        (Datum::Integer(number), TypeKind::BigInt) => Value::Long(*number),
        (Datum::Integer(number), _) => Value::Int(*number as i32),
        (Datum::Float(number), TypeKind::Double) => Value::Double((*number).into()),
        (Datum::Float(number), _) => Value::Float(*number),
        (Datum::Double(number), _) => Value::Double(*number),
        (Datum::Timestamp { millis, nanos }, _) => {
            Value::Long(millis.saturating_mul(1000).saturating_add((nanos / 1000).into()))
        }
        (Datum::Decimal(unscaled), kind) => {
            let size = match kind {
                TypeKind::Decimal { precision, .. } => decimal_size_bytes(*precision) as usize,
                _ => size_of::<i128>(),
            };
            Value::Fixed(size, unscaled.to_be_bytes()[size_of::<i128>() - size..].to_vec())
        }
        (Datum::Bytes(text), kind) if kind.is_string() => {
            Value::String(String::from_utf8_lossy(text).into())
        }
        (Datum::Bytes(bytes), _) => Value::Bytes(bytes.clone()),
    })
}

/// The inverse of [`avro_value`] as far as order goes.
pub(super) fn sort_key(value: &Value) -> Datum {
    match value {
        Value::Boolean(flag) => Datum::Boolean(*flag),
        Value::Int(number) => Datum::Integer((*number).into()),
        Value::Long(number) => Datum::Integer(*number),
        Value::Float(number) => Datum::Float(*number),
        Value::Double(number) => Datum::Double(*number),
        Value::Fixed(_, bytes) => Datum::decimal_from_be_bytes(bytes).unwrap_or(Datum::Null),
        Value::String(text) => Datum::Bytes(text.as_bytes().into()),
        Value::Bytes(bytes) => Datum::Bytes(bytes.clone()),
        _ => Datum::Null,
    }
}

/// Iceberg's binary form of a value from [`avro_value`].
pub(super) fn bound(value: &Value) -> Vec<u8> {
    match value {
        Value::Boolean(flag) => vec![u8::from(*flag)],
        Value::Int(number) => number.to_le_bytes().into(),
        Value::Long(number) => number.to_le_bytes().into(),
        Value::Float(number) => number.to_le_bytes().into(),
        Value::Double(number) => number.to_le_bytes().into(),
        Value::Fixed(_, bytes) => {
            // A decimal takes as few bytes as its sign allows.
            let repeats_sign = |pair: &&[u8]| matches!(pair, [0, 0..=0x7f] | [0xff, 0x80..=0xff]);
            bytes[bytes.windows(2).take_while(repeats_sign).count()..].to_vec()
        }
        Value::String(text) => text.as_bytes().into(),
        Value::Bytes(bytes) => bytes.clone(),
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decimals_bound_is_its_shortest_twos_complement() {
        let kind = TypeKind::Decimal { precision: 20, scale: 2 };
        let cases: [(i128, &[u8]); 5] =
            [(0, &[0]), (127, &[127]), (128, &[0, 128]), (-128, &[128]), (-129, &[255, 127])];
        for (unscaled, expected) in cases {
            let value = avro_value(&Datum::Decimal(unscaled), &kind).unwrap();
            assert_eq!(bound(&value), expected);
            assert_eq!(sort_key(&value), Datum::Decimal(unscaled));
        }
    }
}
