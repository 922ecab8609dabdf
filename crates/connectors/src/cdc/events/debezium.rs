use alluvium_core::cast::text::JsonObject;
use alluvium_core::{Error, Result, excerpt};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Change, Event, EventSource, Text, from_json};
use crate::cdc::types::SchemaText;

/// A change event, or the wrapper that gives it a schema.
#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a, 'a: 'de"))]
struct Envelope<'a> {
    #[serde(borrow)]
    schema: Option<&'a RawValue>,
    payload: Option<Box<Envelope<'a>>>,
    op: Option<Text<'a>>,
    before: Option<JsonObject<'a>>,
    after: Option<JsonObject<'a>>,
    source: Option<EventSource<'a>>,
    #[serde(rename = "pkNames")]
    key_names: Option<&'a RawValue>,
}

pub(super) fn parse(text: &str) -> Result<Event<'_>> {
    let mut outer: Envelope = from_json(text, "a Debezium event")?;
    let schema = outer.schema.map(|schema| SchemaText::Envelope(schema.get()));
    let Envelope { op, before, after, source, key_names, .. } =
        outer.payload.take().map_or(outer, |payload| *payload);
    let Some(Text(op)) = op else { return check_has_no_row(text).map(|()| Event::default()) };
    let needed = |image: Option<_>, name: &str| {
        let lacks = || Error::invalid_input(format!("an event with op {op:?} has no {name:?}"));
        image.map(|JsonObject(members)| members).ok_or_else(lacks)
    };
    let change = match &*op {
        "c" => Change::Insert(needed(after, "after")?),
        "r" => Change::Upsert(needed(after, "after")?),
        "u" => Change::Update { before: before.map(|row| row.0), after: needed(after, "after")? },
        "d" => Change::Delete(needed(before, "before")?),
        "t" => Change::Truncate,
        "m" => return Ok(Event::default()),
        other => return Err(Error::invalid_input(format!("{} is not an op", excerpt(other)))),
    };
    Ok(Event { table: source.unwrap_or_default(), schema, key_names, changes: vec![change] })
}

/// Passes a tombstone, a heartbeat, and the records of transactions and schema changes.
fn check_has_no_row(text: &str) -> Result<()> {
    let Some(members) = super::plain::unwrapped(text)?.0 else { return Ok(()) };
    let has = |name: &str| members.iter().any(|(own, _)| own == name);
    let status = members.iter().find(|(name, _)| name == "status").map(|(_, value)| value.get());
    let is_transaction = matches!(status, Some("\"BEGIN\"" | "\"END\"")) && has("event_count");
    let is_schema_change = has("source") && (has("ddl") || has("tableChanges"));
    match members.len() == 1 && has("ts_ms") || is_transaction || is_schema_change {
        true => Ok(()),
        false => Err(Error::invalid_input(
            "not a Debezium event: it has no \"op\"; pass --flattened if the messages are plain rows",
        )),
    }
}
