//! Messages that are just a row.

use alluvium_core::Result;
use alluvium_core::cast::text::JsonObject;

use super::{Change, Event, EventSource, Image, as_json, from_json, is_tombstone};
use crate::cdc::types::SchemaText;

pub(super) fn parse(text: &str) -> Result<Event<'_>> {
    let JsonObject(row) = from_json(text, "an object")?;
    Ok(Event { changes: vec![Change::Upsert(row)], ..Event::default() })
}

pub(super) fn parse_flattened<'a>(text: &'a str, key: &'a [u8]) -> Result<Event<'a>> {
    let (Some(mut row), schema) = unwrapped(text)? else {
        // A key's schema describes only the key, which is no loss for a delete.
        let (key, schema) = unwrapped(as_json(key)?)?;
        let changes = key.into_iter().map(Change::Delete).collect();
        return Ok(Event { schema, changes, ..Event::default() });
    };
    let marks = row.extract_if(.., |(name, _)| name == "__deleted").collect::<Vec<_>>();
    let is_deleted = marks.iter().any(|(_, value)| matches!(value.get(), "true" | "\"true\""));
    let [db, source_schema, table] = ["__db", "__schema", "__table"].map(|wanted| {
        let (_, value) = row.iter().find(|(name, _)| name == wanted)?;
        serde_json::from_str(value.get()).ok()
    });
    Ok(Event {
        table: EventSource { db, schema: source_schema, table, connector: None },
        schema,
        key_names: None,
        changes: vec![if is_deleted { Change::Delete(row) } else { Change::Upsert(row) }],
    })
}

/// An object, or the payload of Kafka Connect's wrapper with its schema. `None` for a tombstone.
pub(super) fn unwrapped(text: &str) -> Result<(Option<Image<'_>>, Option<SchemaText<'_>>)> {
    if is_tombstone(text) {
        return Ok((None, None));
    }
    let JsonObject(members) = from_json(text, "an object")?;
    let member = |wanted| members.iter().find(|(name, _)| name == wanted).map(|(_, v)| v.get());
    let (Some(schema), Some(payload), 2) = (member("schema"), member("payload"), members.len())
    else {
        return Ok((Some(members), None));
    };
    let row: Option<JsonObject> = from_json(payload, "an object")?;
    Ok((row.map(|row| row.0), (schema != "null").then_some(SchemaText::Row(schema))))
}
