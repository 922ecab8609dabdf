//! Kafka Connect's schemas, with Debezium's logical types.

use std::collections::HashMap;

use alluvium_core::{Error, Field, Result, TypeKind, excerpt};
use serde::Deserialize;

use super::{Declarations, Declared, MAX_DIGIT_COUNT, Wire};
use crate::cdc::TimeUnit;

/// The most that PostgreSQL lets a column declare. A value's text is about as long.
const MAX_SCALE: u32 = 1_000;

#[derive(Deserialize)]
struct Schema {
    #[serde(rename = "type")]
    physical: String,
    name: Option<String>,
    field: Option<String>,
    #[serde(default)]
    parameters: HashMap<String, serde_json::Value>,
    #[serde(default)]
    fields: Vec<Schema>,
    items: Option<Box<Schema>>,
    keys: Option<Box<Schema>>,
    values: Option<Box<Schema>>,
}

pub(super) fn columns(text: &str, is_envelope: bool) -> Result<Declarations> {
    let schema: Schema = serde_json::from_str(text)
        .map_err(|error| Error::invalid_input(format!("not a Kafka Connect schema: {error}")))?;
    let image = |name| schema.fields.iter().find(|own| own.field.as_deref() == Some(name));
    match is_envelope {
        true => {
            (image("after").or(image("before"))).map_or(Ok(Declarations::new()), Schema::members)
        }
        false => schema.members(),
    }
}

impl Schema {
    fn members(&self) -> Result<Declarations> {
        let member = |member: &Self| {
            let name = member.field.clone().unwrap_or_default();
            let declared = member.declared();
            Ok((
                name.clone(),
                declared.map_err(|e| e.context(format!("column {}", excerpt(&name))))?,
            ))
        };
        self.fields.iter().map(member).collect()
    }

    fn declared(&self) -> Result<Declared> {
        let name = self.name.as_deref().unwrap_or_default();
        let known = ["io.debezium.time.", "io.debezium.data.", "org.apache.kafka.connect.data."];
        let logical = known.iter().find_map(|prefix| name.strip_prefix(prefix));
        logical.and_then(|name| self.logical(name)).map_or_else(|| self.physical(), Ok)
    }

    fn logical(&self, name: &str) -> Option<Declared> {
        use TimeUnit::{Micros, Millis, Nanos};
        let (kind, wire) = match name {
            "Decimal" => {
                let scale =
                    self.number("scale").filter(|scale| scale.unsigned_abs() <= MAX_SCALE)?;
                let precision = self.number("connect.decimal.precision");
                let whole = precision.map(|precision| precision.saturating_sub(scale).max(0));
                let fraction = scale.max(0) as usize;
                let precision = whole.map_or(MAX_DIGIT_COUNT, |whole| whole as usize + fraction);
                let mut declared =
                    Declared::decimal(Some((precision, fraction)), Wire::Decimal(scale));
                declared.is_open |= whole.is_none();
                return Some(declared);
            }
            "VariableScaleDecimal" => return Some(Declared::decimal(None, Wire::Decimal(0))),
            "Date" | "IsoDate" => (TypeKind::Date, Wire::Date),
            "Time" | "IsoTime" => (TypeKind::Time(3), Wire::Time(Some(Millis))),
            "MicroTime" => (TypeKind::Time(3), Wire::Time(Some(Micros))),
            "NanoTime" => (TypeKind::Time(3), Wire::Time(Some(Nanos))),
            "Timestamp" => (TypeKind::Timestamp(3), Wire::Timestamp(Some(Millis))),
            "MicroTimestamp" => (TypeKind::Timestamp(6), Wire::Timestamp(Some(Micros))),
            "NanoTimestamp" => (TypeKind::Timestamp(9), Wire::Timestamp(Some(Nanos))),
            "IsoTimestamp" => {
                return Some(Declared::open(TypeKind::Timestamp(6), Wire::Timestamp(None)));
            }
            "ZonedTimestamp" => {
                return Some(Declared::open(TypeKind::TimestampLtz(6), Wire::Timestamp(None)));
            }
            // A string of any length has the largest.
            "Bits" => match self.number("length").filter(|length| (1..=1 << 16).contains(length)) {
                Some(length) => {
                    let size_bytes = (length as u32).div_ceil(8);
                    (TypeKind::Binary(size_bytes), Wire::Bits(size_bytes as usize))
                }
                None => (TypeKind::BYTES, Wire::Bits(0)),
            },
            _ => return None,
        };
        Some(Declared::new(kind, wire))
    }

    fn physical(&self) -> Result<Declared> {
        let part = |part: &Option<Box<Self>>| {
            let lacks = || Error::invalid_input("its schema lacks the type of its elements");
            part.as_ref().ok_or_else(lacks)?.declared()
        };
        let (kind, wire) = match self.physical.as_str() {
            "boolean" => (TypeKind::Boolean, Wire::Plain),
            "int8" => (TypeKind::TinyInt, Wire::Plain),
            "int16" => (TypeKind::SmallInt, Wire::Plain),
            "int32" => (TypeKind::Int, Wire::Plain),
            "int64" => (TypeKind::BigInt, Wire::Plain),
            "float" | "float32" => (TypeKind::Float, Wire::Plain),
            "double" | "float64" => (TypeKind::Double, Wire::Plain),
            "string" => (TypeKind::STRING, Wire::Plain),
            "bytes" => (TypeKind::BYTES, Wire::Plain),
            "array" => {
                let Declared { kind, wire, is_open } = part(&self.items)?;
                let kind = TypeKind::Array(kind.nullable().into());
                return Ok(Declared { kind, wire: Wire::array(wire), is_open });
            }
            "map" => {
                let (key, value) = (part(&self.keys)?, part(&self.values)?);
                let kind = TypeKind::Map(key.kind.nullable().into(), value.kind.nullable().into());
                (kind, Wire::map(key.wire, value.wire))
            }
            "struct" if !self.fields.is_empty() => {
                let members = self.members()?;
                let field = |(name, member): (&String, &Declared)| {
                    Field::new(0, name, member.kind.clone().nullable())
                };
                let kind = TypeKind::Row(members.iter().map(field).collect());
                (kind, Wire::row(members.into_iter().map(|(name, own)| (name, own.wire))))
            }
            "struct" => (TypeKind::STRING, Wire::Plain),
            other => return Err(Error::invalid_input(format!("{} is no type", excerpt(other)))),
        };
        Ok(Declared::new(kind, wire))
    }

    fn number(&self, parameter: &str) -> Option<i32> {
        let value = self.parameters.get(parameter)?;
        value.as_str().map_or_else(|| value.to_string().parse(), str::parse).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_absurd_scale_makes_no_decimal() {
        let schema = r#"{"type": "struct", "fields": [{"field": "a", "type": "bytes",
            "name": "org.apache.kafka.connect.data.Decimal",
            "parameters": {"scale": "-2147483648"}}]}"#;
        assert_eq!(columns(schema, false).unwrap()["a"].wire, Wire::Plain);
    }
}
