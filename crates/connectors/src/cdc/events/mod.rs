//! What a message says, whichever tool wrote it. Values stay unparsed JSON.

mod canal;
mod debezium;
mod maxwell;
mod plain;

use std::borrow::Cow;

use alluvium_core::cast::text::JsonObject;
use alluvium_core::{Error, Result};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::feed::Message;
use super::types::SchemaText;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    Debezium,
    /// Debezium's rows without their envelope.
    Flattened,
    Canal,
    Maxwell,
    /// Any object is a row to insert.
    Plain,
}

impl Dialect {
    /// What follows `--format`. Jobs store it.
    pub(super) fn flags(self) -> &'static str {
        match self {
            Self::Debezium => "debezium-json",
            Self::Flattened => "debezium-json --flattened",
            Self::Canal => "canal-json",
            Self::Maxwell => "maxwell-json",
            Self::Plain => "jsonl",
        }
    }
}

/// A row's columns, in the message's order.
pub(super) type Image<'a> = Vec<(Cow<'a, str>, &'a RawValue)>;

#[derive(Debug, Default)]
pub(super) struct Event<'a> {
    pub table: EventSource<'a>,
    pub schema: Option<SchemaText<'a>>,
    /// A list of the names in the primary key.
    pub key_names: Option<&'a RawValue>,
    pub changes: Vec<Change<'a>>,
}

#[derive(Debug)]
pub(super) enum Change<'a> {
    /// Of a key that had no row.
    Insert(Image<'a>),
    /// Of a key that may have one.
    Upsert(Image<'a>),
    Update {
        before: Option<Image<'a>>,
        after: Image<'a>,
    },
    Delete(Image<'a>),
    Truncate,
}

#[derive(Debug, Default, Deserialize)]
pub(super) struct EventSource<'a> {
    #[serde(borrow, alias = "keyspace")]
    pub db: Option<Text<'a>>,
    #[serde(borrow)]
    pub schema: Option<Text<'a>>,
    #[serde(borrow, alias = "collection")]
    pub table: Option<Text<'a>>,
    #[serde(borrow)]
    pub connector: Option<Text<'a>>,
}

/// Borrows the text unless it has escapes, which a `Cow` in an `Option` would not.
#[derive(Debug, Deserialize)]
pub(super) struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

impl Dialect {
    pub(super) fn is_debezium(self) -> bool {
        matches!(self, Self::Debezium | Self::Flattened)
    }

    /// A message without a row gives an event without changes.
    pub(super) fn parse<'a>(self, message: Message<'a>) -> Result<Event<'a>> {
        let text = as_json(message.value)?;
        match self {
            Self::Flattened => plain::parse_flattened(text, message.key),
            _ if is_tombstone(text) => Ok(Event::default()),
            Self::Debezium => debezium::parse(text),
            Self::Canal => canal::parse(text),
            Self::Maxwell => maxwell::parse(text),
            Self::Plain => plain::parse(text),
        }
    }

    /// The primary key's columns, as the message or else its Kafka key names them.
    pub(super) fn key_names(self, event: &Event, key: &[u8]) -> Option<Vec<String>> {
        let listed = event.key_names.and_then(|names| serde_json::from_str(names.get()).ok());
        let of_key = || {
            let (members, _) = plain::unwrapped(as_json(key).ok()?).ok()?;
            let names = members?.into_iter().filter_map(|(name, _)| match self {
                Self::Maxwell => name.strip_prefix("pk.").map(str::to_owned),
                // Debezium adds this one where it merges shards into a topic.
                _ => (name != "__dbz__physicalTableIdentifier").then(|| name.into()),
            });
            Some(names.collect())
        };
        listed.or_else(of_key).filter(|names: &Vec<_>| !names.is_empty())
    }
}

impl EventSource<'_> {
    pub(super) fn parts(&self) -> [Option<&str>; 3] {
        [&self.db, &self.schema, &self.table].map(|part| part.as_ref().map(|text| &*text.0))
    }

    /// MySQL's log has whole rows, so a row of zeros there is no mere key.
    pub(super) fn logs_whole_rows(&self) -> bool {
        matches!(&self.connector, Some(Text(name)) if name == "mysql" || name == "mariadb")
    }
}

fn is_tombstone(text: &str) -> bool {
    matches!(text.trim(), "" | "null")
}

fn as_json(bytes: &[u8]) -> Result<&str> {
    match (bytes.first(), simdutf8::basic::from_utf8(bytes)) {
        (Some(0), _) => Err(Error::invalid_input(
            "the message is framed for a schema registry, as Avro is; only plain JSON is read",
        )),
        (_, Ok(text)) => Ok(text),
        (_, Err(_)) => Err(Error::invalid_input("the message is not UTF-8")),
    }
}

fn from_json<'a, T: Deserialize<'a>>(text: &'a str, expected: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| {
        let text = error.to_string();
        let cause = text.split(" at line ").next().unwrap_or_default();
        Error::invalid_input(format!("not {expected}: {cause} at character {}", error.column()))
    })
}

/// The row before an update, from the row after it and the old values of what has changed.
fn overlaid<'a>(after: &Image<'a>, old: Option<JsonObject<'a>>) -> Image<'a> {
    let mut before = after.clone();
    for (name, value) in old.into_iter().flat_map(|old| old.0) {
        match before.iter_mut().find(|(own, _)| *own == name) {
            Some(column) => column.1 = value,
            None => before.push((name, value)),
        }
    }
    before
}

/// For the fuzz target: parses a message in every dialect, and converts its values by its schema.
pub(crate) fn check_message(value: &[u8], mut check: impl FnMut(Result<()>)) {
    use Dialect::*;
    let input = super::feed::Input { name: "".into(), topic: None, has_siblings: false };
    for dialect in [Debezium, Flattened, Canal, Maxwell, Plain] {
        let parsed = dialect.parse(Message { key: b"", value, input: &input, number: 0 });
        check(parsed.and_then(|event| {
            let columns = event.schema.map(SchemaText::parse).transpose()?.unwrap_or_default();
            for change in event.changes {
                let (Change::Insert(row) | Change::Update { after: row, .. }) = change else {
                    continue;
                };
                for (name, value) in row {
                    super::types::kind_of_value(value.get(), dialect);
                    if let Some(column) = columns.get(&*name) {
                        column.wire.text(value, &Default::default())?;
                    }
                }
            }
            Ok(())
        }));
    }
}
