//! An expression's results, as the values of events.

use alluvium_core::cast::cast_input;
use alluvium_core::{Field, Result, TypeKind};
use alluvium_text::row_texts;
use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray, RecordBatch};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Field as ArrowField, Float64Type, Int32Type, Int64Type,
};

use crate::cdc::value::Value;

/// The type is `None` where the array has none, because it is nothing but nulls.
pub(super) fn values_of(array: &ArrayRef) -> Result<(Vec<Value<'static>>, Option<TypeKind>)> {
    if *array.data_type() == DataType::Null {
        return Ok((vec![Value::Null; array.len()], None));
    }
    let kind =
        Field::from_arrow(&ArrowField::new("", array.data_type().clone(), true))?.data_type.kind;
    let array = cast_input(array, &kind)?;
    let values = match array.data_type() {
        DataType::Boolean => or_null(array.as_boolean().iter(), Value::Boolean),
        DataType::Utf8 => {
            or_null(array.as_string::<i32>().iter(), |text| Value::Text(text.to_owned().into()))
        }
        DataType::Int32 => primitives::<Int32Type>(&array, |own| Value::Integer(own.into())),
        DataType::Int64 => primitives::<Int64Type>(&array, Value::Integer),
        DataType::Float64 => primitives::<Float64Type>(&array, Value::Double),
        DataType::Date32 => primitives::<Date32Type>(&array, |days| Value::Date(days.into())),
        &DataType::Decimal128(_, scale) => primitives::<Decimal128Type>(&array, |unscaled| {
            Value::Decimal { unscaled, scale: scale as u8 }
        }),
        _ => {
            let texts = row_texts(&RecordBatch::try_from_iter([("", array)])?)?;
            texts.into_iter().flatten().map(Value::of_text).collect()
        }
    };
    Ok((values, Some(kind)))
}

fn primitives<T: ArrowPrimitiveType>(
    array: &ArrayRef,
    value: impl Fn(T::Native) -> Value<'static>,
) -> Vec<Value<'static>> {
    or_null(array.as_primitive::<T>().iter(), value)
}

fn or_null<T>(
    items: impl Iterator<Item = Option<T>>,
    value: impl Fn(T) -> Value<'static>,
) -> Vec<Value<'static>> {
    items.map(|item| item.map_or(Value::Null, &value)).collect()
}
