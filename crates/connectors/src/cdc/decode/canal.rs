//! Canal's flat messages. Each has several rows, or one statement.

use alluvium_core::{Error, Result, excerpt};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::json::{self, JsonRow, Text};
use super::layout::SchemaText;
use super::{Dialect, MessageReader, ddl, mysql};
use crate::cdc::event::{Change, ChangeEvent};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
#[serde(bound(deserialize = "'de: 'a, 'a: 'de"))]
struct CanalMessage<'a> {
    #[serde(borrow, rename = "type")]
    kind: Text<'a>,
    database: Option<Text<'a>>,
    table: Option<Text<'a>>,
    is_ddl: Option<bool>,
    sql: Option<Text<'a>>,
    /// Canal writes null for a table without a key. Only its imitators leave the member out.
    #[serde(default, deserialize_with = "list_or_null")]
    pk_names: Option<Vec<Text<'a>>>,
    mysql_type: Option<&'a RawValue>,
    data: Option<Vec<JsonRow<'a>>>,
    old: Option<Vec<Option<JsonRow<'a>>>>,
    es: Option<&'a RawValue>,
}

fn list_or_null<'de, D: Deserializer<'de>>(json: D) -> Result<Option<Vec<Text<'de>>>, D::Error> {
    Ok(Some(Option::deserialize(json)?.unwrap_or_default()))
}

pub(super) fn read<'a>(reader: &mut MessageReader<'a>, text: &'a str) -> Result<ChangeEvent<'a>> {
    let message: CanalMessage = json::parse(text, "a Canal message")?;
    let mut event = ChangeEvent {
        table: [message.database.map(|name| name.0), None, message.table.map(|name| name.0)],
        time_millis: message.es.and_then(|millis| millis.get().parse().ok()),
        ..ChangeEvent::default()
    };
    let kind = &*message.kind.0;
    let rows = message.data.unwrap_or_default();
    if kind == "TRUNCATE" {
        event.changes.push(Change::Truncate);
    } else if message.is_ddl == Some(true) {
        let sql = message.sql.as_ref().map_or("", |sql| &sql.0);
        event.changes.extend(ddl::read(sql, Dialect::Canal).map(Change::Alter));
    } else if !rows.is_empty() {
        let layout = message.mysql_type.map(|types| reader.layout(SchemaText::Mysql(types.get())));
        let layout = layout.transpose()?;
        let old = message.old.unwrap_or_default();
        if kind == "UPDATE" && !old.is_empty() && old.len() != rows.len() {
            let message = format!("\"old\" has {} rows, and \"data\" {}", old.len(), rows.len());
            return Err(Error::invalid_input(message));
        }
        let mut old = old.into_iter();
        let typed = |JsonRow(row)| reader.typed(row, layout.as_deref());
        for row in rows {
            event.changes.push(match kind {
                "INSERT" => Change::Insert(typed(row)?),
                "DELETE" => Change::Delete(typed(row)?),
                "UPDATE" => {
                    mysql::update(typed(row)?, old.next().flatten().map(typed).transpose()?)
                }
                _ => {
                    return Err(Error::invalid_input(format!("{} is not a change", excerpt(kind))));
                }
            });
        }
        event.schema = layout.map(|layout| layout.schema.clone());
        event.key = message.pk_names.map(|names| reader.key_of(names.iter().map(|name| &*name.0)));
    }
    Ok(event)
}
