//! A database's log as whole, committed transactions, which a thread of their own reads ahead.
//!
//! That thread goes on answering the server while the tables wait for their store.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::fmt::Debug;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use alluvium::Context;
use alluvium_core::{Error, ErrorKind, Result, catch_panic};
use alluvium_io::{SpillSpace, SpilledBytes};
use parking_lot::{Condvar, Mutex};

use super::{Point, Position, Shape};
use crate::cdc::event::{Statement, TableName};
use crate::cdc::value::Value;

/// A transaction's records go to disk in parts of this size.
const SEGMENT_SIZE_BYTES: usize = 1 << 20;
/// What a transaction takes beside its records.
const TRANSACTION_SIZE_BYTES: usize = 512;
const STATUS_INTERVAL: Duration = Duration::from_millis(250);

pub(crate) struct Transaction {
    /// A position that covers this has had the transaction.
    pub mark: Point,
    /// The reader's position after it.
    pub end: Position,
    pub time_millis: Option<i64>,
    pub content: Content,
}

#[derive(Default)]
pub(crate) struct Content {
    /// Those of its records, each once.
    pub layouts: Vec<Arc<dyn Layout>>,
    pub notices: Vec<Notice>,
    spilled: Vec<(SpilledBytes, usize)>,
    /// The records after those. Each starts with the index of its layout and its length.
    tail: Vec<u8>,
}

/// What a transaction does besides changing rows one by one.
#[derive(Debug)]
pub(crate) enum Notice {
    Truncated(Affected),
    Altered(Affected, Box<Statement>),
    /// A statement has made, dropped or renamed tables, or replaced their rows.
    Replaced(Affected, String),
    /// Rows have changed in a way that the log does not tell.
    Unlogged(Affected, String),
    /// It has rows of the partition with this OID.
    Partition(Affected, u32),
}

#[derive(Debug)]
pub(crate) enum Affected {
    Ids(Vec<String>),
    /// A name without a database stands for the tables of that name in all databases.
    Names(Vec<TableName>, LetterCase),
    Database(String, LetterCase),
    All,
}

/// How a server compares the names of its tables and databases.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum LetterCase {
    Significant,
    Ignored,
}

/// A table's columns, as the log describes them before its rows.
pub(crate) trait Layout: Debug + Send + Sync {
    fn table_id(&self) -> &str;

    /// `None` if its rows are not of this shape.
    fn decoder(&self, shape: &Shape) -> Option<Box<dyn RowDecoder>>;
}

pub(crate) trait RowDecoder: Send + Sync {
    /// Adds a record's changes, and the values of their rows. An old row comes before its new one.
    fn decode<'a>(
        &self,
        record: &'a [u8],
        values: &mut Vec<Value<'a>>,
        operations: &mut Vec<Operation>,
    ) -> Result<()>;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Operation {
    Insert,
    Update(Option<OldRow>),
    Delete(OldRow),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum OldRow {
    Key,
    Whole,
}

pub(crate) trait LogReader: Send {
    /// Reads one message, or waits about a second for it. Returns the transaction that it ends. One
    /// without content only moves the position.
    fn read(&mut self) -> Result<Option<Transaction>>;

    /// Shows the server that the reader lives, and how much of the log it may discard.
    fn send_status(&mut self, confirmed: Option<&Point>) -> Result<()>;
}

impl Notice {
    /// Whether rows may have come, gone or changed their order.
    fn may_move_rows(&self) -> bool {
        match self {
            Self::Partition(..) => false,
            Self::Altered(_, statement) => !statement.adds_plain_indexes,
            _ => true,
        }
    }

    pub(crate) fn affected(&self) -> &Affected {
        let (Self::Truncated(affected)
        | Self::Altered(affected, _)
        | Self::Replaced(affected, _)
        | Self::Unlogged(affected, _)
        | Self::Partition(affected, _)) = self;
        affected
    }
}

impl Affected {
    pub(crate) fn includes(&self, shape: &Shape) -> bool {
        let [database, _, table] = shape.name.parts().map(Option::unwrap_or_default);
        match self {
            Self::Ids(ids) => ids.contains(&shape.id),
            Self::Names(names, case) => names.iter().any(|own| {
                case.matches(&own.table, table)
                    && own.database.as_deref().is_none_or(|own| case.matches(own, database))
            }),
            Self::Database(name, case) => case.matches(name, database),
            Self::All => true,
        }
    }
}

impl LetterCase {
    /// Whether a statement's word may mean the catalog's name.
    fn matches(self, word: &str, name: &str) -> bool {
        // The client's character set was not UTF-8.
        let is_garbled = word.contains(char::REPLACEMENT_CHARACTER) && !name.is_ascii();
        word == name
            || is_garbled
            || self == Self::Ignored && word.to_lowercase() == name.to_lowercase()
    }
}

impl Content {
    pub(super) fn push(
        &mut self,
        layout: &Arc<dyn Layout>,
        parts: &[&[u8]],
        space: &SpillSpace,
    ) -> Result<()> {
        if self.tail.len() >= SEGMENT_SIZE_BYTES {
            self.spilled.push((space.store(&self.tail)?, self.tail.len()));
            self.tail.clear();
        }
        let known = self.layouts.iter().rposition(|own| Arc::ptr_eq(own, layout));
        let index = known.unwrap_or_else(|| {
            self.layouts.push(layout.clone());
            self.layouts.len() - 1
        });
        let length: usize = parts.iter().map(|part| part.len()).sum();
        self.tail.extend((index as u32).to_le_bytes());
        self.tail.extend((length as u32).to_le_bytes());
        for part in parts {
            self.tail.extend_from_slice(part);
        }
        Ok(())
    }

    pub(crate) fn segment_count(&self) -> usize {
        self.spilled.len() + 1
    }

    pub(crate) fn segment(&self, index: usize) -> Result<Cow<'_, [u8]>> {
        match self.spilled.get(index) {
            Some((bytes, length)) => bytes.read(0..*length).map(Cow::Owned),
            None => Ok(Cow::Borrowed(&self.tail)),
        }
    }

    /// Takes the first record of a segment, with the index of its layout.
    pub(crate) fn next_record<'a>(segment: &mut &'a [u8]) -> Option<(usize, &'a [u8])> {
        let (index, rest) = segment.split_first_chunk()?;
        let (length, rest) = rest.split_first_chunk()?;
        let (record, rest) = rest.split_at(u32::from_le_bytes(*length) as usize);
        *segment = rest;
        Some((u32::from_le_bytes(*index) as usize, record))
    }

    /// Shows each change of these tables, with its table's index and the values of its rows. Returns
    /// `false` if something else has happened to them, which the rows do not tell.
    pub(crate) fn visit_changes(
        &self,
        tables: &[&Shape],
        mut visit: impl FnMut(usize, Operation, &[Value]),
    ) -> Result<bool> {
        let mut decoders = Vec::new();
        for layout in &self.layouts {
            let Some(table) = tables.iter().position(|own| own.id == layout.table_id()) else {
                decoders.push(None);
                continue;
            };
            let Some(decoder) = layout.decoder(tables[table]) else { return Ok(false) };
            decoders.push(Some((table, decoder)));
        }
        for index in 0..self.segment_count() {
            let segment = self.segment(index)?;
            let mut records = &*segment;
            while let Some((layout, record)) = Self::next_record(&mut records) {
                let Some((table, decoder)) = &decoders[layout] else { continue };
                let mut values = Vec::new();
                let mut operations = Vec::new();
                decoder.decode(record, &mut values, &mut operations)?;
                let mut rest = &values[..];
                for operation in operations {
                    let row_count = if let Operation::Update(Some(_)) = operation { 2 } else { 1 };
                    let rows;
                    (rows, rest) = rest.split_at(row_count * tables[*table].columns.len());
                    visit(*table, operation, rows);
                }
            }
        }
        let mut others = self.notices.iter().filter(|own| own.may_move_rows());
        Ok(!others.any(|own| tables.iter().any(|shape| own.affected().includes(shape))))
    }

    pub(crate) fn size_bytes(&self) -> usize {
        TRANSACTION_SIZE_BYTES + self.tail.capacity() + self.spilled.len() * SEGMENT_SIZE_BYTES
    }
}

/// The transactions that are read ahead. Dropping it ends the connection.
pub(crate) struct Log {
    queue: Arc<Queue>,
    thread: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct Queue {
    state: Mutex<QueueState>,
    changed: Condvar,
    max_size_bytes: usize,
}

#[derive(Default)]
struct QueueState {
    transactions: VecDeque<Transaction>,
    size_bytes: usize,
    failure: Option<Error>,
    is_closed: bool,
}

impl Log {
    /// `confirmed` says how much of the log the server may discard.
    pub(crate) fn start(
        mut reader: Box<dyn LogReader>,
        confirmed: impl Fn() -> Option<Point> + Send + 'static,
        context: &Context,
    ) -> Result<Self> {
        let max_size_bytes = context.memory_plan().input_batch_size_bytes;
        let queue = Arc::new(Queue { max_size_bytes, ..Queue::default() });
        let shared = queue.clone();
        let read = move || {
            let outcome = catch_panic(ErrorKind::Internal, || shared.fill(&mut *reader, confirmed));
            shared.state.lock().failure = outcome.err();
            shared.changed.notify_all();
        };
        let thread = thread::Builder::new().name("log".into()).spawn(read).map_err(Error::io)?;
        Ok(Self { queue, thread: Some(thread) })
    }

    /// Waits until there is much to take, or the time is up. A failure comes after all that was read.
    pub(crate) fn take(&self, patience: Duration) -> Result<VecDeque<Transaction>> {
        let mut state = self.queue.state.lock();
        if !self.queue.is_half_full(&state) && state.failure.is_none() {
            self.queue.changed.wait_for(&mut state, patience);
        }
        if let Some(error) = state.failure.as_ref().filter(|_| state.transactions.is_empty()) {
            return Err(error.clone());
        }
        state.size_bytes = 0;
        self.queue.changed.notify_all();
        Ok(std::mem::take(&mut state.transactions))
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        self.queue.state.lock().is_closed = true;
        self.queue.changed.notify_all();
        // A server that hangs must not hold the job up. The thread ends with its next message.
        let deadline = Instant::now() + 2 * STATUS_INTERVAL;
        while self.thread.as_ref().is_some_and(|own| !own.is_finished())
            && Instant::now() < deadline
        {
            thread::sleep(Duration::from_millis(5));
        }
    }
}

impl Queue {
    fn is_half_full(&self, state: &QueueState) -> bool {
        state.size_bytes >= self.max_size_bytes / 2
    }

    fn fill(
        &self,
        reader: &mut dyn LogReader,
        confirmed: impl Fn() -> Option<Point>,
    ) -> Result<()> {
        let mut status_time = Instant::now();
        let mut waiting = None;
        loop {
            let is_due = status_time <= Instant::now();
            if is_due {
                reader.send_status(confirmed().as_ref())?;
                status_time = Instant::now() + STATUS_INTERVAL;
            }
            if waiting.is_none() {
                waiting = reader.read()?;
            }
            if waiting.is_none() && !is_due {
                continue;
            }
            let mut state = self.state.lock();
            if state.is_closed {
                return Ok(());
            }
            if state.size_bytes >= self.max_size_bytes {
                self.changed.wait_for(&mut state, STATUS_INTERVAL);
            } else if let Some(transaction) = waiting.take() {
                state.size_bytes += transaction.content.size_bytes();
                state.transactions.push_back(transaction);
                if self.is_half_full(&state) {
                    self.changed.notify_all();
                }
            }
        }
    }
}
