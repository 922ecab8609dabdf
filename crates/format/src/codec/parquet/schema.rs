//! The Parquet schema for Paimon fields, with Java's physical types, names and field ids.

use std::sync::Arc;

use alluvium_core::{DataType, Field, TypeKind};
use parquet::basic::{ConvertedType, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::errors::Result;
use parquet::schema::types::{Type, TypePtr};

use crate::codec::member_ids::Place;

pub(super) fn message<'a>(fields: impl Iterator<Item = &'a Field>) -> Result<TypePtr> {
    let columns = fields.map(named).collect::<Result<_>>()?;
    Type::group_type_builder("paimon_schema").with_fields(columns).build().map(Arc::new)
}

fn named(field: &Field) -> Result<TypePtr> {
    column(&field.name, &field.data_type, Place::of(field))
}

fn column(name: &str, data_type: &DataType, place: Place) -> Result<TypePtr> {
    let repetition = if data_type.nullable { Repetition::OPTIONAL } else { Repetition::REQUIRED };
    let group = |logical, members| {
        let builder = Type::group_type_builder(name).with_repetition(repetition);
        builder.with_logical_type(logical).with_id(Some(place.id)).with_fields(members).build()
    };
    let repeated = |name, converted, members| {
        let builder = Type::group_type_builder(name).with_repetition(Repetition::REPEATED);
        builder
            .with_converted_type(converted)
            .with_fields(members)
            .build()
            .map(|group| vec![Arc::new(group)])
    };
    let built = match (&data_type.kind, data_type.kind.entry_types()) {
        (TypeKind::Row(fields), _) => group(None, fields.iter().map(named).collect::<Result<_>>()?),
        (TypeKind::Array(element), _) => {
            let element = column("element", element, place.value())?;
            group(Some(LogicalType::List), repeated("list", ConvertedType::NONE, vec![element])?)
        }
        (_, Some((key, value))) => {
            let pair = [column("key", &key, place.key())?, column("value", &value, place.value())?];
            group(
                Some(LogicalType::Map),
                repeated("key_value", ConvertedType::MAP_KEY_VALUE, pair.into())?,
            )
        }
        (kind, None) => {
            let (physical, logical) = primitive(kind);
            let mut builder =
                Type::primitive_type_builder(name, physical).with_logical_type(logical);
            if let TypeKind::Decimal { precision, scale } = *kind {
                builder = builder.with_precision(precision.into()).with_scale(scale.into());
                if physical == Physical::FIXED_LEN_BYTE_ARRAY {
                    builder = builder.with_length(decimal_size_bytes(precision));
                }
            }
            builder.with_repetition(repetition).with_id(Some(place.id)).build()
        }
    };
    built.map(Arc::new)
}

fn primitive(kind: &TypeKind) -> (Physical, Option<LogicalType>) {
    let timestamp = |precision, is_instant| match precision {
        0..=3 => (Physical::INT64, Some(LogicalType::timestamp(is_instant, TimeUnit::MILLIS))),
        4..=6 => (Physical::INT64, Some(LogicalType::timestamp(is_instant, TimeUnit::MICROS))),
        // Java 1.0 to 1.3 misread INT64 nanoseconds.
        _ => (Physical::INT96, None),
    };
    match *kind {
        TypeKind::Boolean => (Physical::BOOLEAN, None),
        TypeKind::TinyInt => (Physical::INT32, Some(LogicalType::integer(8, true))),
        TypeKind::SmallInt => (Physical::INT32, Some(LogicalType::integer(16, true))),
        TypeKind::Int => (Physical::INT32, None),
        TypeKind::BigInt => (Physical::INT64, None),
        TypeKind::Float => (Physical::FLOAT, None),
        TypeKind::Double => (Physical::DOUBLE, None),
        TypeKind::Date => (Physical::INT32, Some(LogicalType::Date)),
        TypeKind::Time(_) => (Physical::INT32, Some(LogicalType::time(true, TimeUnit::MILLIS))),
        TypeKind::Timestamp(precision) => timestamp(precision, false),
        TypeKind::TimestampLtz(precision) => timestamp(precision, true),
        TypeKind::Decimal { precision, scale } => {
            let physical = match precision {
                0..=9 => Physical::INT32,
                10..=18 => Physical::INT64,
                _ => Physical::FIXED_LEN_BYTE_ARRAY,
            };
            (physical, Some(LogicalType::decimal(scale.into(), precision.into())))
        }
        _ => (Physical::BYTE_ARRAY, kind.is_string().then_some(LogicalType::String)),
    }
}

pub(crate) fn decimal_size_bytes(precision: u8) -> i32 {
    let magnitude_bits = 128 - (10u128.pow(precision.into()) - 1).leading_zeros();
    (magnitude_bits + 1).div_ceil(8) as i32
}
