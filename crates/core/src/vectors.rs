//! Loads the test vectors that Java Paimon produced.

use std::sync::Arc;

use arrow::array::*;
use arrow::compute::{cast, concat};
use serde_json::Value;

use crate::{DataType, Datum, TypeKind};

pub(crate) struct Vector {
    pub name: String,
    pub types: Vec<TypeKind>,
    pub values: Vec<Datum>,
    pub json: Value,
}

pub(crate) fn row_vectors() -> Vec<Vector> {
    load(include_str!("../testdata/binary-row.json"), 83)
}

pub(crate) fn partition_vectors() -> Vec<Vector> {
    load(include_str!("../testdata/partition-path.json"), 71)
}

fn load(text: &str, expected_count: usize) -> Vec<Vector> {
    let file: Value = serde_json::from_str(text).unwrap();
    let vector = |json: &Value| {
        let types: Vec<_> = (json["types"].as_array().unwrap().iter())
            .map(|name| name.as_str().unwrap().parse::<DataType>().unwrap().kind)
            .collect();
        let values = types.iter().zip(json["values"].as_array().unwrap()).map(datum).collect();
        Vector { name: json["name"].to_string(), types, values, json: json.clone() }
    };
    let vectors: Vec<_> = file["vectors"].as_array().unwrap().iter().map(vector).collect();
    assert_eq!(vectors.len(), expected_count);
    vectors
}

fn datum((kind, json): (&TypeKind, &Value)) -> Datum {
    let bits = || u64::from_str_radix(json["bits"].as_str().unwrap(), 16).unwrap();
    match (json, kind) {
        (Value::Null, _) => Datum::Null,
        (Value::Bool(value), _) => Datum::Boolean(*value),
        (Value::Number(value), _) => Datum::Integer(value.as_i64().unwrap()),
        (Value::String(text), TypeKind::BigInt) => Datum::Integer(text.parse().unwrap()),
        (Value::String(text), TypeKind::Decimal { .. }) => {
            Datum::Decimal(text.replace('.', "").parse().unwrap())
        }
        (Value::String(text), _) if kind.is_binary() => Datum::Bytes(hex::decode(text).unwrap()),
        (Value::String(text), _) => Datum::Bytes(text.as_bytes().into()),
        (_, TypeKind::Float) => Datum::Float(f32::from_bits(bits() as u32)),
        (_, TypeKind::Double) => Datum::Double(f64::from_bits(bits())),
        _ => Datum::Timestamp {
            millis: json["millis"].as_i64().unwrap(),
            nanos: json["nanos"].as_u64().unwrap() as u32,
        },
    }
}

impl Vector {
    /// The row as one-row columns, sliced so that their offsets are not zero.
    pub(crate) fn columns(&self) -> Vec<ArrayRef> {
        let column = |(kind, value): (&TypeKind, &Datum)| {
            let padding = new_null_array(&kind.to_arrow(), 1);
            concat(&[&padding, &single_value(kind, value)]).unwrap().slice(1, 1)
        };
        self.types.iter().zip(&self.values).map(column).collect()
    }
}

fn single_value(kind: &TypeKind, value: &Datum) -> ArrayRef {
    let arrow_type = kind.to_arrow();
    let array: ArrayRef = match value.clone() {
        Datum::Null => new_null_array(&arrow_type, 1),
        Datum::Boolean(value) => Arc::new(BooleanArray::from(vec![value])),
        Datum::Integer(value) => match i32::try_from(value) {
            Ok(narrow) => Arc::new(Int32Array::from(vec![narrow])),
            Err(_) => Arc::new(Int64Array::from(vec![value])),
        },
        Datum::Float(value) => Arc::new(Float32Array::from(vec![value])),
        Datum::Double(value) => Arc::new(Float64Array::from(vec![value])),
        Datum::Bytes(bytes) => Arc::new(BinaryArray::from_iter_values([bytes])),
        Datum::Decimal(value) => {
            Arc::new(Decimal128Array::from(vec![value]).with_data_type(arrow_type.clone()))
        }
        Datum::Timestamp { millis, nanos } => {
            let digits = kind.timestamp_precision().unwrap().div_ceil(3).max(1) * 3;
            let total_nanos = i128::from(millis) * 1_000_000 + i128::from(nanos);
            let ticks = total_nanos / 10i128.pow(9 - u32::from(digits));
            Arc::new(Int64Array::from(vec![i64::try_from(ticks).unwrap()]))
        }
    };
    cast(&array, &arrow_type).unwrap()
}
