//! JSON's own types as values. Numbers keep their digits, and nested values stay unparsed.

use std::borrow::Cow;
use std::fmt;

use alluvium_core::cast::text::{JsonObject, json_text};
use alluvium_core::{Error, Result};
use serde::de::{self, Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::layout::SchemaText;
use super::{MessageReader, Record};
use crate::cdc::value::{Members, Value};
use crate::text::check_depth;

/// Borrows the text unless it has escapes, which a `Cow` in an `Option` would not.
#[derive(Debug, serde::Deserialize)]
pub(super) struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// An object's members, in order.
#[derive(Debug)]
pub(super) struct JsonRow<'a>(pub Members<'a>);

#[inline]
pub(super) fn value_of(json: &RawValue) -> serde_json::Result<Value<'_>> {
    let text = json.get();
    Ok(match text.as_bytes()[0] {
        b'n' => Value::Null,
        b't' => Value::Boolean(true),
        b'f' => Value::Boolean(false),
        b'"' => json_text(json)?.map_or(Value::Null, Value::Text),
        b'[' | b'{' => Value::Json(text),
        _ => text.parse().map_or(Value::Number(text), Value::Integer),
    })
}

/// One level of an array or an object.
pub(super) fn taken_apart(json: &str) -> Result<Value<'_>> {
    if json.starts_with('{') {
        return parse(json, "an object").map(|JsonRow(members)| Value::Row(members));
    }
    let elements = parse::<Vec<&RawValue>>(json, "an array")?.into_iter().map(value_of);
    elements.collect::<Result<_, _>>().map(Value::Array).map_err(Error::invalid_input)
}

pub(super) fn is_null(bytes: &[u8]) -> bool {
    matches!(bytes.trim_ascii(), b"" | b"null")
}

pub(super) fn as_text(bytes: &[u8]) -> Result<&str> {
    if bytes.first() == Some(&0) {
        return Err(Error::invalid_input(
            "the message is framed for a schema registry; if it is Avro, pass --format \
             debezium-avro or avro, with --schema-registry",
        ));
    }
    simdutf8::basic::from_utf8(bytes).map_err(|_| Error::invalid_input("the message is not UTF-8"))
}

pub(super) fn parse<'a, T: Deserialize<'a>>(text: &'a str, expected: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| {
        let text = error.to_string();
        let cause = text.split(" at line ").next().unwrap_or_default();
        Error::invalid_input(format!("not {expected}: {cause} at character {}", error.column()))
    })
}

/// The payload and the schema of Kafka Connect's wrapper, or else the object itself.
pub(super) fn unwrapped(text: &str) -> Result<(Value<'_>, Option<SchemaText<'_>>)> {
    let JsonObject(members) = parse(text, "an object")?;
    let member = |wanted| members.iter().find(|(name, _)| name == wanted).map(|(_, own)| *own);
    let (Some(schema), Some(payload), 2) = (member("schema"), member("payload"), members.len())
    else {
        let row = members.into_iter().map(|(name, json)| checked_member(name, json));
        return Ok((Value::Row(row.collect::<Result<_>>()?), None));
    };
    let payload = match value_of(payload).map_err(Error::invalid_input)? {
        Value::Json(json) => taken_apart(json)?,
        bare => bare,
    };
    Ok((payload, Some(SchemaText::Row(schema.get())).filter(|own| own.text() != "null")))
}

/// A key that is no JSON is text, as Kafka's string serializer writes it.
pub(super) fn read_key<'a>(
    reader: &MessageReader<'a>,
    bytes: &'a [u8],
) -> Result<Option<Record<'a>>> {
    let text = as_text(bytes).map_err(|error| error.context("its key"))?;
    let (key, schema) = unwrapped(text).unwrap_or_else(|_| {
        let bare = serde_json::from_str(text).and_then(value_of);
        (bare.unwrap_or(Value::Text(text.into())), None)
    });
    Ok(match key {
        Value::Null => None,
        Value::Row(members) => {
            let layout = schema.map(|schema| reader.decoder.layouts.get(schema)).transpose()?;
            Some(Record { members, layout })
        }
        bare => Some(Record { members: vec![("".into(), bare)], layout: None }),
    })
}

#[inline]
fn checked_member<'a>(name: Cow<'a, str>, json: &'a RawValue) -> Result<(Cow<'a, str>, Value<'a>)> {
    check_depth(&name, json.get())?;
    Ok((name, value_of(json).map_err(Error::invalid_input)?))
}

impl<'de> Deserialize<'de> for JsonRow<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(RowVisitor)
    }
}

struct RowVisitor;

impl<'de> Visitor<'de> for RowVisitor {
    type Value = JsonRow<'de>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut members = Vec::with_capacity(12);
        while let Some((Text(name), json)) = map.next_entry()? {
            members.push(checked_member(name, json).map_err(de::Error::custom)?);
        }
        Ok(JsonRow(members))
    }
}
