use alluvium_core::cast::text::JsonObject;
use alluvium_core::{Error, Result, excerpt};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Change, Event, EventSource, Text, from_json, overlaid};

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a, 'a: 'de"))]
struct MaxwellMessage<'a> {
    #[serde(borrow, rename = "type")]
    kind: Text<'a>,
    database: Option<Text<'a>>,
    table: Option<Text<'a>>,
    primary_key_columns: Option<&'a RawValue>,
    data: Option<JsonObject<'a>>,
    old: Option<JsonObject<'a>>,
}

pub(super) fn parse(text: &str) -> Result<Event<'_>> {
    let message: MaxwellMessage = from_json(text, "a Maxwell message")?;
    let kind = &*message.kind.0;
    let lacks_row = || Error::invalid_input(format!("{} has no \"data\"", excerpt(kind)));
    let row = message.data.map(|row| row.0).ok_or_else(lacks_row);
    let change = match kind {
        "insert" => Change::Insert(row?),
        "bootstrap-insert" => Change::Upsert(row?),
        "delete" => Change::Delete(row?),
        "update" => {
            let after = row?;
            Change::Update { before: Some(overlaid(&after, message.old)), after }
        }
        "bootstrap-start" | "bootstrap-complete" | "heartbeat" => return Ok(Event::default()),
        _ if kind.starts_with("table-") || kind.starts_with("database-") => {
            return Ok(Event::default());
        }
        _ => return Err(Error::invalid_input(format!("{} is not a change", excerpt(kind)))),
    };
    Ok(Event {
        table: EventSource { db: message.database, table: message.table, ..EventSource::default() },
        schema: None,
        key_names: message.primary_key_columns,
        changes: vec![change],
    })
}
