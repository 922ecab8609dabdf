//! Debezium's change events, whose envelope is the same in JSON and in Avro.

use std::borrow::Cow;
use std::sync::Arc;

use alluvium_core::{Error, Result, excerpt};
use serde::Deserialize;
use serde_json::value::RawValue;
use twox_hash::XxHash64;

use super::MessageReader;
use super::json::{self, JsonRow, Text};
use super::layout::{Layout, SchemaText};
use crate::cdc::event::{Change, ChangeEvent, Coverage};
use crate::cdc::transport::Message;
use crate::cdc::value::{Members, Value};

/// Their logs have the whole old row, or Debezium does not start. For others it fills in the columns
/// that the log lacks, with their defaults or with zeros.
const CONNECTORS_WITH_WHOLE_ROWS: [&str; 5] = ["mysql", "mariadb", "vitess", "sqlserver", "db2"];

#[derive(Default)]
pub(super) struct Envelope<'a> {
    pub op: Cow<'a, str>,
    pub before: Option<Members<'a>>,
    pub after: Option<Members<'a>>,
    pub source: Source<'a>,
}

/// What an event says of its origin.
#[derive(Default)]
pub(super) struct Source<'a> {
    connector: Option<Cow<'a, str>>,
    table: [Option<Cow<'a, str>>; 3],
    time_millis: Option<i64>,
    transaction: Option<u64>,
    log_position: Option<u64>,
}

/// A change event, or the wrapper that gives it a schema.
#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a, 'a: 'de"))]
struct JsonEnvelope<'a> {
    #[serde(borrow)]
    schema: Option<&'a RawValue>,
    payload: Option<Box<JsonEnvelope<'a>>>,
    op: Option<Text<'a>>,
    before: Option<JsonRow<'a>>,
    after: Option<JsonRow<'a>>,
    source: Option<JsonSource<'a>>,
    #[serde(rename = "pkNames")]
    key_names: Option<Vec<Text<'a>>>,
}

#[derive(Deserialize)]
struct JsonSource<'a> {
    #[serde(borrow)]
    connector: Option<&'a RawValue>,
    db: Option<&'a RawValue>,
    keyspace: Option<&'a RawValue>,
    schema: Option<&'a RawValue>,
    table: Option<&'a RawValue>,
    ts_ms: Option<&'a RawValue>,
    #[serde(rename = "txId")]
    transaction: Option<&'a RawValue>,
    lsn: Option<&'a RawValue>,
}

pub(super) fn read_json<'a>(
    reader: &mut MessageReader<'a>,
    message: Message<'a>,
) -> Result<ChangeEvent<'a>> {
    let text = json::as_text(message.value)?;
    let mut outer: JsonEnvelope =
        json::parse(text, "a Debezium event").map_err(|error| explained(text, error))?;
    let schema = outer.schema.map(|schema| SchemaText::Envelope(schema.get()));
    let JsonEnvelope { op, before, after, source, key_names, .. } =
        outer.payload.take().map_or(outer, |payload| *payload);
    let Some(Text(op)) = op else {
        return match json::unwrapped(text)?.0 {
            Value::Row(members) => check_has_no_row(&members).map(|()| ChangeEvent::default()),
            _ => reader.tombstone(message),
        };
    };
    let envelope = Envelope {
        op,
        before: before.map(|row| row.0),
        after: after.map(|row| row.0),
        source: source.map(JsonSource::into_source).unwrap_or_default(),
    };
    let layout = schema.map(|schema| reader.layout(schema)).transpose()?;
    let mut event = envelope.into_event(reader, layout)?;
    event.key = key_names.map(|names| reader.key_of(names.iter().map(|name| &*name.0)));
    Ok(event)
}

/// MongoDB's documents are strings, so its events fail to parse before their source is seen.
fn explained(text: &str, error: Error) -> Error {
    let event: serde_json::Value = serde_json::from_str(text).unwrap_or_default();
    let connector = &event.get("payload").unwrap_or(&event)["source"]["connector"];
    check_connector(connector.as_str()).err().unwrap_or(error)
}

fn check_connector(name: Option<&str>) -> Result<()> {
    if name != Some("mongodb") {
        return Ok(());
    }
    Err(Error::unsupported(
        "the event is MongoDB's, which has a document in place of a row, and is not read; turn the \
         documents into rows with Debezium's ExtractNewDocumentState, and pass --flattened",
    ))
}

/// Passes a heartbeat, and the records of transactions and schema changes.
pub(super) fn check_has_no_row(members: &Members) -> Result<()> {
    let has = |name: &str| members.iter().any(|(own, _)| own == name);
    let is_transaction = has("status") && has("event_count");
    let is_schema_change = has("source") && (has("ddl") || has("tableChanges"));
    if members.len() == 1 && has("ts_ms") || is_transaction || is_schema_change {
        return Ok(());
    }
    Err(Error::invalid_input(
        "not a Debezium event: it has no \"op\"; pass --flattened if the messages are plain rows",
    ))
}

impl<'a> JsonSource<'a> {
    fn into_source(self) -> Source<'a> {
        let members = [
            ("connector", self.connector),
            ("db", self.db),
            ("keyspace", self.keyspace),
            ("schema", self.schema),
            ("table", self.table),
            ("ts_ms", self.ts_ms),
            ("txId", self.transaction),
            ("lsn", self.lsn),
        ];
        let mut source = Source::default();
        for (name, json) in members {
            if let Some(Ok(value)) = json.map(json::value_of) {
                source.set(name, value);
            }
        }
        source
    }
}

impl<'a> Source<'a> {
    #[inline]
    pub(super) fn set(&mut self, member: &str, value: Value<'a>) {
        match (member, value) {
            ("connector", Value::Text(name)) => self.connector = Some(name),
            // Vitess has a keyspace, and leaves the database empty.
            ("db" | "keyspace", Value::Text(name)) if !name.is_empty() => {
                self.table[0] = Some(name)
            }
            ("schema", Value::Text(name)) => self.table[1] = Some(name),
            ("table", Value::Text(name)) => self.table[2] = Some(name),
            ("ts_ms", Value::Integer(millis)) => self.time_millis = Some(millis),
            ("txId", Value::Integer(id)) => self.transaction = Some(id as u64),
            ("txId", Value::Text(id)) => {
                self.transaction = Some(XxHash64::oneshot(0, id.as_bytes()))
            }
            ("lsn", Value::Integer(position)) => self.log_position = Some(position as u64),
            _ => {}
        }
    }
}

impl<'a> Envelope<'a> {
    pub(super) fn into_event(
        self,
        reader: &MessageReader<'a>,
        layout: Option<Arc<Layout>>,
    ) -> Result<ChangeEvent<'a>> {
        let Self { op, before, after, source } = self;
        let connector = source.connector.as_deref();
        check_connector(connector)?;
        let typed = |row| reader.typed(row, layout.as_deref());
        let needed = |row: Option<_>, name: &str| {
            let lacks = || Error::invalid_input(format!("an event with op {op:?} has no {name:?}"));
            typed(row.ok_or_else(lacks)?)
        };
        let change = match &*op {
            "c" => Change::Insert(needed(after, "after")?),
            "r" => Change::Upsert(needed(after, "after")?),
            "u" => Change::Update {
                before: before.map(typed).transpose()?,
                after: needed(after, "after")?,
            },
            "d" => Change::Delete(needed(before, "before")?),
            "t" => Change::Truncate,
            "m" => return Ok(ChangeEvent::default()),
            other => return Err(Error::invalid_input(format!("{} is not an op", excerpt(other)))),
        };
        // Other producers imitate the format, and may leave out nulls or what has not changed.
        let is_debeziums_own = connector.is_some() && source.time_millis.is_some();
        let lists_all = layout.is_some()
            || is_debeziums_own && matches!(change, Change::Insert(_) | Change::Upsert(_));
        // Alluvium's own events have what the table's changelog has.
        let has_whole_rows = connector
            .is_some_and(|name| CONNECTORS_WITH_WHOLE_ROWS.contains(&name) || name == "paimon");
        Ok(ChangeEvent {
            schema: layout.map(|layout| layout.schema.clone()),
            time_millis: source.time_millis.filter(|_| is_debeziums_own),
            transaction: source.transaction,
            log_position: source.log_position,
            coverage: if lists_all { Coverage::AllColumns } else { Coverage::Partial },
            has_no_statements: is_debeziums_own,
            may_pad_old_rows: !has_whole_rows,
            changes: vec![change],
            table: source.table,
            ..ChangeEvent::default()
        })
    }
}
