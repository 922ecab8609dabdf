//! Debezium's change events, whose envelope is the same in JSON and in Avro.

use std::borrow::Cow;
use std::sync::Arc;

use alluvium_core::{Error, Result, excerpt};

use super::json_parser::{Parser, parse};
use super::layout::{Layout, SchemaText};
use super::origin::{Origin, hash};
use super::{MessageReader, json};
use crate::cdc::event::{Change, ChangeEvent, Coverage};
use crate::cdc::transport::Message;
use crate::cdc::value::{Members, Value};

/// Their logs have the whole old row, or Debezium does not start. For others it fills in the columns
/// that the log lacks, with their defaults or with zeros.
const CONNECTORS_WITH_WHOLE_ROWS: [&str; 5] = ["mysql", "mariadb", "vitess", "sqlserver", "db2"];

#[derive(Default)]
pub(super) struct Envelope<'a> {
    pub op: Option<Cow<'a, str>>,
    pub before: Option<Members<'a>>,
    pub after: Option<Members<'a>>,
    pub source: Origin<'a>,
    /// When the connector made the event.
    pub sent_millis: Option<i64>,
    /// A hash of its rows.
    pub fingerprint: u64,
}

/// What only an event in JSON may have.
#[derive(Default)]
struct Extras<'a> {
    schema: Option<&'a str>,
    /// That of the event before, which is most of each event's text.
    last_schema: Option<&'a str>,
    key_names: Option<Vec<Cow<'a, str>>>,
}

pub(super) fn read_json<'a>(
    reader: &mut MessageReader<'a>,
    message: Message<'a>,
) -> Result<ChangeEvent<'a>> {
    let text = json::as_text(message.value)?;
    let mut envelope = Envelope::default();
    let last_schema = reader.last_layout.as_ref().map(|(schema, _)| *schema);
    let mut extras = Extras { last_schema, ..Extras::default() };
    parse(text, "a Debezium event", |parser| envelope.read(parser, &mut extras, true))
        .map_err(|error| explained(text, error))?;
    if envelope.op.is_none() {
        return match json::unwrapped(text)?.0 {
            Value::Row(members) => check_has_no_row(&members).map(|()| ChangeEvent::default()),
            _ => reader.tombstone(message),
        };
    }
    let layout = extras.schema.map(|schema| reader.layout(SchemaText::Envelope(schema)));
    let mut event = envelope.into_event(reader, layout.transpose()?)?;
    event.key = extras.key_names.map(|names| reader.key_of(names.iter().map(|name| &**name)));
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
         documents into rows with Debezium's ExtractNewDocumentState, and pass ⟨flattened⟩",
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
        "not a Debezium event: it has no \"op\"; pass ⟨flattened⟩ if the messages are plain rows",
    ))
}

impl<'a> Envelope<'a> {
    /// With `may_be_wrapper`, the event may be the payload beside a schema.
    fn read(
        &mut self,
        parser: &mut Parser<'a>,
        extras: &mut Extras<'a>,
        may_be_wrapper: bool,
    ) -> Result<()> {
        parser.members(|parser, name| {
            match &*name {
                "schema" if may_be_wrapper => {
                    extras.schema =
                        parser.optional(|schema| schema.raw_like(extras.last_schema))?;
                }
                "payload" if may_be_wrapper => {
                    parser.optional(|payload| self.read(payload, extras, false))?;
                }
                "op" => self.op = parser.optional(Parser::text)?,
                "before" => self.before = self.read_row(parser)?,
                "after" => self.after = self.read_row(parser)?,
                "source" => _ = parser.optional(|source| self.source.read(source))?,
                "ts_ms" => self.sent_millis = parser.integer()?,
                "pkNames" => extras.key_names = parser.optional(Parser::texts)?,
                _ => parser.skip()?,
            }
            Ok(())
        })
    }

    fn read_row(&mut self, parser: &mut Parser<'a>) -> Result<Option<Members<'a>>> {
        let (row, json) = parser.with_text(|parser| parser.optional(Parser::row))?;
        self.fingerprint = hash(self.fingerprint, json);
        Ok(row)
    }

    pub(super) fn into_event(
        self,
        reader: &MessageReader<'a>,
        layout: Option<Arc<Layout>>,
    ) -> Result<ChangeEvent<'a>> {
        let Self { op, before, after, source, sent_millis, fingerprint } = self;
        let op = op.unwrap_or_default();
        let connector = source.connector.as_deref();
        check_connector(connector)?;
        // A snapshot's rows are read from the table, and have no place in the log.
        let log_place = sent_millis
            .filter(|_| op != "r" && source.time_millis.is_some())
            .and_then(|millis| source.log_place(millis, fingerprint, op == "c"));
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
            untrusted_time_millis: source.time_millis,
            transaction: source.transaction,
            log_position: source.offset,
            log_place,
            starts_snapshot: source.starts_snapshot,
            coverage: if lists_all { Coverage::AllColumns } else { Coverage::Partial },
            has_no_statements: is_debeziums_own,
            may_pad_old_rows: !has_whole_rows,
            changes: vec![change],
            table: source.table,
            ..ChangeEvent::default()
        })
    }
}
