use alluvium_core::cast::text::JsonObject;
use alluvium_core::{Error, Result, excerpt};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Change, Event, EventSource, Text, from_json, overlaid};
use crate::cdc::types::SchemaText;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
#[serde(bound(deserialize = "'de: 'a, 'a: 'de"))]
struct CanalMessage<'a> {
    #[serde(borrow, rename = "type")]
    kind: Text<'a>,
    database: Option<Text<'a>>,
    table: Option<Text<'a>>,
    is_ddl: Option<bool>,
    pk_names: Option<&'a RawValue>,
    mysql_type: Option<&'a RawValue>,
    data: Option<Vec<JsonObject<'a>>>,
    old: Option<Vec<Option<JsonObject<'a>>>>,
}

pub(super) fn parse(text: &str) -> Result<Event<'_>> {
    let message: CanalMessage = from_json(text, "a Canal message")?;
    let rows = message.data.filter(|_| message.is_ddl != Some(true)).unwrap_or_default();
    let (row_count, rows) = (rows.len(), rows.into_iter().map(|row| row.0));
    let changes = match &*message.kind.0 {
        "TRUNCATE" => vec![Change::Truncate],
        _ if row_count == 0 => Vec::new(),
        "INSERT" => rows.map(Change::Insert).collect(),
        "DELETE" => rows.map(Change::Delete).collect(),
        "UPDATE" => match message.old.filter(|old| !old.is_empty()) {
            None => rows.map(|after| Change::Update { before: None, after }).collect(),
            Some(old) if old.len() == row_count => (rows.zip(old))
                .map(|(after, old)| Change::Update { before: Some(overlaid(&after, old)), after })
                .collect(),
            Some(old) => {
                let message = format!("\"old\" has {} rows, and \"data\" {row_count}", old.len());
                return Err(Error::invalid_input(message));
            }
        },
        other => {
            return Err(Error::invalid_input(format!("{} is not a change", excerpt(other))));
        }
    };
    Ok(Event {
        table: EventSource { db: message.database, table: message.table, ..EventSource::default() },
        schema: message.mysql_type.map(|types| SchemaText::Mysql(types.get())),
        key_names: message.pk_names,
        changes,
    })
}
