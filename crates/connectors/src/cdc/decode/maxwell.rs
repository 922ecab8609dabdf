//! Maxwell's messages. Each has one row or one statement, and no types.

use alluvium_core::{Error, Result, excerpt};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::json::{self, JsonRow, Text};
use super::{Dialect, MessageReader, ddl, mysql};
use crate::cdc::event::{Change, ChangeEvent};
use crate::cdc::value::Value;

/// Rows are timed in seconds, and statements in milliseconds. As seconds, this is the year 5138.
const MIN_MILLIS: i64 = 100_000_000_000;

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a, 'a: 'de"))]
struct MaxwellMessage<'a> {
    #[serde(borrow, rename = "type")]
    kind: Text<'a>,
    database: Option<Text<'a>>,
    table: Option<Text<'a>>,
    primary_key_columns: Option<Vec<Text<'a>>>,
    data: Option<JsonRow<'a>>,
    old: Option<JsonRow<'a>>,
    sql: Option<Text<'a>>,
    ts: Option<&'a RawValue>,
}

pub(super) fn read<'a>(reader: &mut MessageReader<'a>, text: &'a str) -> Result<ChangeEvent<'a>> {
    let message: MaxwellMessage = json::parse(text, "a Maxwell message")?;
    let kind = &*message.kind.0;
    let lacks_row = || Error::invalid_input(format!("{} has no \"data\"", excerpt(kind)));
    let row = message.data.map(|row| row.0).ok_or_else(lacks_row);
    let change = match kind {
        "insert" => Some(Change::Insert(row?)),
        "bootstrap-insert" => Some(Change::Upsert(row?)),
        "delete" => Some(Change::Delete(row?)),
        "update" => {
            let mut after = row?;
            // With `output_nulls=false`, a value that has become null is only among the old ones.
            for (name, _) in message.old.iter().flat_map(|old| &old.0) {
                if after.iter().all(|(own, _)| own != name) {
                    after.push((name.clone(), Value::Null));
                }
            }
            Some(mysql::update(after, message.old.map(|old| old.0)))
        }
        "table-alter" | "table-drop" => {
            message.sql.and_then(|sql| ddl::read(&sql.0, Dialect::Maxwell)).map(Change::Alter)
        }
        "bootstrap-start" | "bootstrap-complete" | "heartbeat" => None,
        _ if kind.starts_with("table-") || kind.starts_with("database-") => None,
        _ => return Err(Error::invalid_input(format!("{} is not a change", excerpt(kind)))),
    };
    let time = message.ts.and_then(|time| time.get().parse::<i64>().ok());
    let key_names = message.primary_key_columns;
    Ok(ChangeEvent {
        table: [message.database.map(|name| name.0), None, message.table.map(|name| name.0)],
        key: key_names.map(|names| reader.key_of(names.iter().map(|name| &*name.0))),
        time_millis: time.map(|own| if own < MIN_MILLIS { own.saturating_mul(1_000) } else { own }),
        changes: change.into_iter().collect(),
        ..ChangeEvent::default()
    })
}
