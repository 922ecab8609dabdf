//! From a message's bytes to a typed event. Each message is read alone, so many are read at once.

#[cfg(feature = "kafka")]
mod avro;
mod canal;
mod connect;
pub(super) mod ddl;
mod debezium;
mod dialect;
mod json;
mod json_parser;
mod json_tokens;
mod layout;
mod maxwell;
pub(super) mod mysql;
mod origin;
mod placeholder;
mod plain;
mod resends;
mod sequences;
mod wire;

use std::sync::Arc;

use alluvium_core::{Error, Result};
use alluvium_text::MAX_RECORD_SIZE_BYTES;

use super::ChangeOptions;
use super::event::{Change, ChangeEvent, Conventions};
use super::transport::{Input, Message, Messages};
use super::value::{Members, Value};
#[cfg(feature = "kafka")]
pub(crate) use avro::Registry;
pub(crate) use dialect::Dialect;
use dialect::DialectConventions;
use layout::{Layout, LayoutCache, SchemaText};
use placeholder::Placeholder;
pub(super) use sequences::Sequences;
#[cfg(test)]
pub(super) use wire::Wire;

/// Debezium adds this member to a key where it merges shards into a topic.
const SHARD_MEMBER: &str = "__dbz__physicalTableIdentifier";
/// Debezium sets it on the insert that follows the delete of a changed key.
const OLD_KEY_HEADER: &str = "__debezium.oldkey";

#[derive(Debug)]
pub(crate) struct Decoder {
    dialect: Dialect,
    options: ChangeOptions,
    placeholder: Option<Placeholder>,
    layouts: LayoutCache,
    #[cfg(feature = "kafka")]
    registry: Option<Registry>,
}

/// Reads messages one after another, and remembers what neighbours tend to share.
pub(super) struct MessageReader<'a> {
    decoder: &'a Decoder,
    last_layout: Option<(&'a str, Arc<Layout>)>,
    last_key: Option<Arc<[String]>>,
}

/// A row or a key, in the types of its encoding.
struct Record<'a> {
    members: Members<'a>,
    layout: Option<Arc<Layout>>,
}

impl Decoder {
    pub(crate) fn new(dialect: Dialect, options: &ChangeOptions) -> Self {
        let placeholder = Placeholder::new(options.unavailable_value.as_deref());
        Self {
            dialect,
            options: options.clone(),
            placeholder: dialect.is_debezium().then_some(placeholder),
            layouts: LayoutCache::default(),
            #[cfg(feature = "kafka")]
            registry: None,
        }
    }

    #[cfg(feature = "kafka")]
    pub(crate) fn with_registry(self, registry: Option<Registry>) -> Self {
        Self { registry, ..self }
    }

    pub(super) fn dialect(&self) -> Dialect {
        self.dialect
    }

    pub(super) fn conventions(&self) -> Arc<dyn Conventions> {
        Arc::new(DialectConventions { dialect: self.dialect, options: self.options.clone() })
    }

    /// Fetches the schemas that a chunk needs, so that no compute thread waits for one.
    #[cfg(feature = "kafka")]
    pub(super) fn prepare(&mut self, chunk: &Messages) -> Result<()> {
        self.registry.as_mut().map_or(Ok(()), |registry| registry.prepare(chunk))
    }

    pub(super) fn reader(&self) -> MessageReader<'_> {
        MessageReader { decoder: self, last_layout: None, last_key: None }
    }
}

impl<'a> MessageReader<'a> {
    pub(super) fn read(&mut self, message: Message<'a>) -> Result<ChangeEvent<'a>> {
        if message.value.len() > MAX_RECORD_SIZE_BYTES {
            let limit = MAX_RECORD_SIZE_BYTES >> 20;
            return Err(Error::invalid_input(format!("the message is over {limit} MiB")));
        }
        let dialect = self.decoder.dialect;
        if json::is_null(message.value) {
            return self.tombstone(message);
        }
        let mut event = match dialect {
            Dialect::Debezium => debezium::read_json(self, message)?,
            Dialect::Canal => canal::read(self, json::as_text(message.value)?)?,
            Dialect::Maxwell => maxwell::read(self, json::as_text(message.value)?)?,
            Dialect::Flattened | Dialect::Plain => plain::read_json(self, message)?,
            #[cfg(feature = "kafka")]
            Dialect::DebeziumAvro | Dialect::FlattenedAvro | Dialect::PlainAvro => {
                avro::read(self, message)?
            }
        };
        if event.key.is_none() && !event.changes.is_empty() {
            event.key = self.key_names(message);
        }
        // A message without a key may come again in another partition, and its first copy be lost.
        event.log_place.take_if(|_| message.key.is_empty() && message.input.has_siblings);
        event.is_move = message.header(OLD_KEY_HEADER).is_some();
        Ok(event)
    }

    fn tombstone(&mut self, message: Message<'a>) -> Result<ChangeEvent<'a>> {
        // The keys of these are no rows, and their producers write no tombstones.
        if matches!(self.decoder.dialect, Dialect::Canal | Dialect::Maxwell) {
            return Ok(ChangeEvent::default());
        }
        let Some(Record { members, layout }) = self.key(message)? else {
            return Ok(ChangeEvent::default());
        };
        Ok(ChangeEvent {
            changes: vec![Change::Tombstone(self.typed(members, layout.as_deref())?)],
            schema: layout.map(|layout| layout.schema.clone()),
            ..ChangeEvent::default()
        })
    }

    /// The message's key. One that is no record is a single member without a name.
    fn key(&mut self, message: Message<'a>) -> Result<Option<Record<'a>>> {
        if json::is_null(message.key) {
            return Ok(None);
        }
        #[cfg(feature = "kafka")]
        let framed = avro::read_key(self.decoder, message)?;
        #[cfg(not(feature = "kafka"))]
        let framed = None;
        let mut key =
            framed.map_or_else(|| json::read_key(self, message.key), |key| Ok(Some(key)))?;
        if let Some(key) = &mut key {
            key.members.retain(|(name, _)| name != SHARD_MEMBER);
        }
        Ok(key)
    }

    /// The primary key's columns, as the message's Kafka key names them.
    fn key_names(&mut self, message: Message<'a>) -> Option<Arc<[String]>> {
        let dialect = self.decoder.dialect;
        if message.key.is_empty() {
            let has_none = message.input.partition.is_some() && dialect.is_debezium();
            return has_none.then(|| self.key_of([].into_iter()));
        }
        let members = self.key(message).ok()??.members;
        let names = members.iter().map(|(name, _)| &**name);
        if dialect == Dialect::Maxwell {
            let is_maxwells = names.clone().any(|name| name == "_uuid" || name.starts_with("pk."));
            return is_maxwells
                .then(|| self.key_of(names.filter_map(|own| own.strip_prefix("pk."))));
        }
        names.clone().all(|name| !name.is_empty()).then(|| self.key_of(names))
    }

    fn key_of<'n>(&mut self, names: impl Iterator<Item = &'n str> + Clone) -> Arc<[String]> {
        match &self.last_key {
            Some(last) if last.iter().eq(names.clone()) => last.clone(),
            _ => self.last_key.insert(names.map(str::to_owned).collect()).clone(),
        }
    }

    fn layout(&mut self, schema: SchemaText<'a>) -> Result<Arc<Layout>> {
        if let Some((_, layout)) = self.last_layout.as_ref().filter(|own| own.0 == schema.text()) {
            return Ok(layout.clone());
        }
        let layout = self.decoder.layouts.get(schema)?;
        self.last_layout = Some((schema.text(), layout.clone()));
        Ok(layout)
    }

    /// Marks the values that are left out as unchanged, and gives the others their declared types.
    fn typed(&self, mut row: Members<'a>, layout: Option<&Layout>) -> Result<Members<'a>> {
        if let Some(placeholder) = &self.decoder.placeholder {
            for (_, value) in row.iter_mut().filter(|(_, value)| placeholder.matches(value)) {
                *value = Value::Unchanged;
            }
        }
        layout.map_or(Ok(()), |layout| layout.read(&mut row))?;
        Ok(row)
    }
}

/// For the fuzz target: reads a message in every format, and prints its values.
pub(crate) fn check_message(bytes: &[u8], mut check: impl FnMut(Result<()>)) {
    let mut chunk = Messages::default();
    chunk.push(&Input { name: "".into(), partition: None, has_siblings: false }, 0, b"", bytes);
    for dialect in [Dialect::Debezium, Dialect::Flattened, Dialect::Canal, Dialect::Maxwell] {
        let decoder = Decoder::new(dialect, &ChangeOptions::default());
        let conventions = decoder.conventions();
        match decoder.reader().read(chunk.get(0)) {
            // A producer that is refused by name is no damage.
            Err(error) if error.kind() == alluvium_core::ErrorKind::Unsupported => {}
            Err(error) => check(Err(error)),
            Ok(event) => {
                for change in event.changes {
                    if let Change::Insert(row) | Change::Update { after: row, .. } = change {
                        for (_, value) in row {
                            drop((conventions.kind_of(&value), value.to_text()));
                        }
                    }
                }
            }
        }
    }
    #[cfg(feature = "kafka")]
    check(avro::check_message(bytes));
}
