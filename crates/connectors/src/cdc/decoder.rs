//! One pass over a chunk of messages.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use alluvium::Context;
use alluvium_core::{Error, ErrorKind, Result};

use super::events::{Change, Event};
use super::feed::{Message, Messages};
use super::placeholder::Placeholder;
use super::reading::Reading;
use super::rows::TableRows;
use super::types::{Declarations, SchemaText};
use super::{Dialect, OnTruncate, Targets};
use crate::text::MAX_RECORD_SIZE_BYTES;

const MAX_CACHED_SCHEMA_SIZE_BYTES: usize = 4 << 20;
/// So many are parsed at a time, as a short message is many times larger once parsed.
const WINDOW_MESSAGE_COUNT: usize = 1024;
const TASK_MESSAGE_COUNT: usize = 64;

/// The errors of a chunk's bad messages, by their indices.
pub(super) type BadMessages = BTreeMap<usize, Error>;

#[derive(Debug)]
pub(super) struct Decoder {
    pub targets: Targets,
    context: Context,
    placeholder: Placeholder,
    /// Every message repeats its schema, which is most of its size.
    schemas: HashMap<Box<str>, Arc<Declarations>>,
    schema_size_bytes: usize,
}

/// By target.
pub(super) type Decoded = BTreeMap<usize, TableRows>;

/// Each with the index of its message, in lists that follow each other.
type Events<'a> = Vec<Vec<(usize, Result<Event<'a>>)>>;

impl Decoder {
    pub(super) fn new(targets: Targets, context: Context) -> Self {
        let placeholder = Placeholder::new(targets.options.unavailable_value.as_deref());
        Self { targets, context, placeholder, schemas: HashMap::new(), schema_size_bytes: 0 }
    }

    /// With `bad`, passes over the messages in it, and adds those that it finds. Otherwise the first
    /// is an error.
    pub(super) fn decode(
        &mut self,
        chunk: &Messages,
        mut bad: Option<&mut BadMessages>,
    ) -> Result<Decoded> {
        let (mut decoded, mut is_spoilt) = (Decoded::new(), false);
        let (context, dialect) = (self.context.clone(), self.targets.dialect);
        let mut add_all = |events: Events| {
            for (index, event) in events.into_iter().flatten() {
                if bad.as_ref().is_some_and(|bad| bad.contains_key(&index)) {
                    continue;
                }
                let message = chunk.get(index);
                let added = event.and_then(|event| self.add(index, message, event, &mut decoded));
                match (added, &mut bad) {
                    (Ok(()), _) => {}
                    (Err(error), Some(bad)) if error.kind() == ErrorKind::InvalidInput => {
                        bad.insert(index, error);
                        is_spoilt = true;
                    }
                    (Err(error), _) => return Err(error.context(message.place())),
                }
            }
            Ok(())
        };
        let mut windows = windows(0..chunk.len(), WINDOW_MESSAGE_COUNT);
        let mut events = parse(&context, dialect, chunk, windows.next().unwrap_or_default())?;
        for next in windows {
            events =
                context.beside(|| parse(&context, dialect, chunk, next), || add_all(events))?;
        }
        add_all(events)?;
        // A bad message may have left rows and wishes behind.
        if is_spoilt { self.decode(chunk, bad) } else { Ok(decoded) }
    }

    fn add(
        &mut self,
        index: usize,
        message: Message,
        event: Event,
        all: &mut Decoded,
    ) -> Result<()> {
        let dialect = self.targets.dialect;
        if event.changes.is_empty() {
            return Ok(());
        }
        let (parts, topic) = (event.table.parts(), message.input.topic.as_deref());
        let is_tombstone = dialect == Dialect::Flattened
            && parts[2].is_none()
            && matches!(event.changes[..], [Change::Delete(_)]);
        let route = match topic.filter(|_| is_tombstone) {
            Some(topic) => self.targets.route_tombstone(topic)?,
            None => self.targets.route(parts, topic)?,
        };
        let Some(route) = route else { return Ok(()) };
        let is_truncation = matches!(event.changes[..], [Change::Truncate]);
        if is_truncation && !self.applies_truncation(message, route)? {
            return Ok(());
        }
        let schema = event.schema.map(|text| self.declarations(text)).transpose()?;
        let target = &self.targets.list[route];
        let rows = match all.entry(route) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(TableRows::new(target)?),
        };
        rows.watch.expect(schema.as_ref().filter(|_| !is_truncation), target)?;
        rows.watch.wishes.truncation |= is_truncation && target.table.is_some();
        if rows.watch.wishes.key_names.is_none()
            && (event.key_names.is_some() || !message.key.is_empty())
        {
            rows.watch.wishes.key_names = dialect.key_names(&event, message.key);
            rows.learn_source_key(target);
        }
        let (options, placeholder) = (&self.targets.options, &self.placeholder);
        let pads_keys = dialect.is_debezium() && !event.table.logs_whole_rows();
        let reading = Reading { target, dialect, options, placeholder, pads_keys, message: index };
        event.changes.into_iter().try_for_each(|change| rows.push(change, &reading))
    }

    fn applies_truncation(&self, message: Message, target: usize) -> Result<bool> {
        match self.targets.options.on_truncate {
            OnTruncate::Ignore => Ok(false),
            OnTruncate::Apply if self.targets.is_shared(target) => Err(Error::unsupported(
                "the source table was truncated, but its table also has rows of another source; \
                 pass --on-truncate ignore and delete them yourself",
            )),
            OnTruncate::Apply if !message.input.has_siblings => Ok(true),
            OnTruncate::Apply => Err(Error::unsupported(
                "the source table was truncated, but the topic has several partitions, so which rows \
                 came before is unknown; pass --on-truncate ignore and delete them yourself",
            )),
            OnTruncate::Fail => Err(Error::unsupported(
                "the source table was truncated; pass --on-truncate apply or ignore",
            )),
        }
    }

    fn declarations(&mut self, schema: SchemaText) -> Result<Arc<Declarations>> {
        if let Some(known) = self.schemas.get(schema.text()) {
            return Ok(known.clone());
        }
        if self.schema_size_bytes > MAX_CACHED_SCHEMA_SIZE_BYTES {
            (self.schemas, self.schema_size_bytes) = (HashMap::new(), 0);
        }
        let declarations = Arc::new(schema.parse()?);
        self.schema_size_bytes += schema.text().len();
        self.schemas.insert(schema.text().into(), declarations.clone());
        Ok(declarations)
    }
}

/// Parsing is most of the work, and the only part that no earlier message bears on.
fn parse<'a>(
    context: &Context,
    dialect: Dialect,
    chunk: &'a Messages,
    indices: Range<usize>,
) -> Result<Events<'a>> {
    let parse_one = |message: Message<'a>| {
        if message.value.len() > MAX_RECORD_SIZE_BYTES {
            let limit = MAX_RECORD_SIZE_BYTES >> 20;
            return Err(Error::invalid_input(format!("the message is over {limit} MiB")));
        }
        dialect.parse(message)
    };
    let size_bytes = indices.clone().map(|index| chunk.get(index).value.len()).sum();
    context.map_parallel(windows(indices, TASK_MESSAGE_COUNT).collect(), size_bytes, |indices| {
        Ok(indices.map(|index| (index, parse_one(chunk.get(index)))).collect())
    })
}

fn windows(all: Range<usize>, length: usize) -> impl Iterator<Item = Range<usize>> {
    all.clone().step_by(length).map(move |start| start..all.end.min(start + length))
}
