//! Reads the rows that a copy still lacks, in chunks that several connections share.
//!
//! A copy that was cut short goes on in a new snapshot. If its table has a key, the log evens the two
//! moments out. It goes on after the key that it has stored, or else after [so many rows](super::drift).
//! Without a key, the rows that it has must be made those of the new snapshot:
//!
//! - PostgreSQL tells which rows of the part that is copied are new, and counts the others.
//! - MySQL passes over the first rows if the table has not changed. Otherwise they are read again, and
//!   must have the checksum of those that are stored.
//!
//! If one of the stored rows has changed, the copy starts over, as it does after any such change.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use alluvium_core::{Error, Result};
use alluvium_runtime::SourceBatch;
use parking_lot::{Mutex, RwLock};

use super::Halt;
use super::drift::Drift;
use super::positions::{CopyPosition, Prefix, RowCounts};
use super::records::copied;
use super::target::Target;
use crate::cdc::database::{
    Boundary, Chunk, ChunkReader, Database, Position, Snapshot, SourceTable, checksum_of,
};
use crate::cdc::value::Value;

/// A chunk holds its table's lock, and is read again after a crash.
const MAX_CHUNK_ROW_COUNT: u64 = 100_000;
const MAX_CHUNK_SIZE_BYTES: u64 = 64 << 20;
/// Fewer rows are read again, rather than the log once for each of many small shards.
const MIN_SKIPPED_ROW_COUNT: u64 = 5000;
/// More connections would be a burden on the source.
const MAX_READER_COUNT: usize = 4;
/// The readers of a table without a key wait for each other after so many chunks, for a commit.
const ROUND_CHUNK_COUNT: u64 = 12;

/// A snapshot, and its position with a landmark.
#[derive(Clone)]
pub(super) struct MarkedSnapshot {
    pub snapshot: Arc<dyn Snapshot>,
    pub position: Position,
}

pub(super) struct Scan {
    pub target: Arc<Target>,
    /// By inlet, with the key that splits it into chunks.
    pub tables: Vec<SourceTable>,
    pub start: CopyPosition,
    /// No row that is stored was read before this.
    origin: Position,
    database: Arc<dyn Database>,
    source: MarkedSnapshot,
    max_row_count: u64,
    /// The next chunk's number, its source table, and its start.
    next: Mutex<(u64, usize, Option<Boundary>)>,
    /// Each reader shares it while it has a chunk.
    round: RwLock<()>,
    /// It is set when the scan fails because a row that is stored has changed.
    pub is_outdated: Arc<AtomicBool>,
}

pub(super) enum Message {
    Rows {
        chunk: u64,
        batch: Box<SourceBatch>,
        /// With its source table and partition, if that is read in one query.
        prefix: Option<(usize, String, Prefix)>,
    },
    Finished(u64, ChunkEnd),
}

/// The copy's position after a chunk, with that chunk's own counts.
pub(super) struct ChunkEnd {
    pub source_count: usize,
    pub after: Option<Boundary>,
    pub counts: RowCounts,
    pub transactions: Option<String>,
}

/// One connection's work on one chunk.
struct Turn<'t> {
    scan: &'t Scan,
    number: u64,
    send: &'t dyn Fn(Message) -> Result<()>,
}

impl Scan {
    /// `max_row_count` is that of one commit.
    pub(super) fn new(
        target: Arc<Target>,
        (database, source): (Arc<dyn Database>, MarkedSnapshot),
        (origin, mut start): (Position, CopyPosition),
        max_row_count: Option<usize>,
    ) -> Result<Self> {
        let mut tables = Vec::from_iter(target.wanted.inlets.iter().map(|own| own.source.clone()));
        if !target.has_key() {
            // The order in which rows are stored needs no value of theirs to go on from.
            for table in &mut tables {
                table.shape.key.clear();
            }
            if start.transactions.is_none() {
                // The source tables that are complete may have more rows by now.
                start = CopyPosition {
                    prefixes: start.prefixes,
                    furthest: start.furthest,
                    ..<_>::default()
                };
            }
        }
        let mut scan = Self {
            next: Mutex::default(),
            target,
            tables,
            start,
            origin,
            database,
            source,
            max_row_count: max_row_count.map_or(u64::MAX, |count| count as u64),
            round: RwLock::default(),
            is_outdated: Arc::default(),
        };
        if scan.start.after.is_none() && scan.start.last_counts.read > 0 {
            scan.find_start()?;
        }
        scan.next = (0, scan.start.source_count, scan.start.after.clone()).into();
        Ok(scan)
    }

    /// Finds a key to go on after, for one that was not stored.
    fn find_start(&mut self) -> Result<()> {
        let table = self.tables.get(self.start.source_count);
        let table = table.ok_or_else(|| Error::corrupt("a copy's position is damaged"))?;
        let stored = self.start.last_counts;
        let mut reader = self.source.snapshot.reader()?;
        let drift = self.drift(&mut *reader, table)?;
        let counts = drift.map(|own| own.reduce(stored)).unwrap_or_default();
        let start = &mut self.start;
        if counts.read > 0 {
            start.after = reader.boundary(table, None, counts.read - 1)?;
        }
        start.last_counts = if start.after.is_some() { counts } else { RowCounts::default() };
        start.counts.read -= stored.read - start.last_counts.read;
        start.counts.kept -= stored.kept - start.last_counts.kept;
        Ok(())
    }

    /// It covers all changes that the reader will ever see.
    fn drift(&self, reader: &mut dyn ChunkReader, table: &SourceTable) -> Result<Option<Drift>> {
        reader.hold(&table.shape)?;
        Drift::since(&self.origin, &*self.database, table, self.target.table.context())
    }

    pub(super) fn reader_count(&self) -> usize {
        let core_count = self.target.table.context().thread_count();
        if self.source.snapshot.is_shared() { core_count.min(MAX_READER_COUNT) } else { 1 }
    }

    /// The rows that the table has before this scan, as far as its position tells.
    pub(super) fn stored_row_count(&self) -> u64 {
        let begun = self.start.prefixes.range(self.start.source_count..);
        self.start.counts.kept
            + begun.flat_map(|(_, own)| own.values()).map(|own| own.counts.kept).sum::<u64>()
    }

    /// Takes chunks until none is left.
    pub(super) fn read(&self, send: &dyn Fn(Message) -> Result<()>) -> Result<()> {
        let snapshot = &self.source.snapshot;
        let transactions = snapshot.transactions().filter(|_| !self.target.has_key());
        let mut connection = None;
        loop {
            let mut next = self.next.lock();
            let (number, inlet, after) = next.clone();
            let earlier = self.start.transactions.as_deref().filter(|_| number == 0);
            let table = self.tables.get(inlet);
            if table.is_none() && earlier.is_none() {
                return Ok(());
            }
            let reader = match &mut connection {
                Some(reader) => reader,
                none => none.insert(snapshot.reader()?),
            };
            let until = match table.filter(|_| earlier.is_none()) {
                Some(table) if snapshot.is_shared() => {
                    let row_count = chunk_row_count(table, self.max_row_count);
                    reader.boundary(table, after.as_ref(), row_count)?
                }
                Some(_) => None,
                None => after.clone(),
            };
            let source_count = inlet + usize::from(earlier.is_none() && until.is_none());
            *next = (number + 1, source_count, until.clone());
            if !self.target.has_key() && number % ROUND_CHUNK_COUNT == 0 {
                drop(self.round.write());
            }
            let _round = self.round.read();
            drop(next);
            let turn = Turn { scan: self, number, send };
            let chunk = Chunk { after, until, ..Chunk::default() };
            let has_ranges = !chunk.is_whole() || snapshot.transactions().is_some();
            let counts = match earlier {
                Some(earlier) => turn.read_new_rows(&mut **reader, earlier)?,
                None if has_ranges => turn.read(&mut **reader, inlet, &chunk)?,
                None if self.target.has_key() => turn.read_rest(&mut **reader, inlet)?,
                None => turn.read_partitions(&mut **reader, inlet)?,
            };
            let transactions = transactions.map(str::to_owned);
            send(Message::Finished(
                number,
                ChunkEnd { source_count, after: chunk.until, counts, transactions },
            ))?;
        }
    }

    /// A position whose landmark is of a log that has all changes of the rows read so far.
    pub(super) fn furthest(&self) -> Result<Position> {
        let position = self.source.position.clone();
        if self.source.snapshot.is_exact() {
            Ok(position)
        } else {
            self.database.with_landmark(position)
        }
    }

    fn outdated(&self) -> Error {
        self.is_outdated.store(true, Ordering::Relaxed);
        Error::unsupported("rows that were copied have changed")
    }
}

impl Turn<'_> {
    fn read(&self, reader: &mut dyn ChunkReader, inlet: usize, chunk: &Chunk) -> Result<RowCounts> {
        let shape = &self.scan.tables[inlet].shape;
        let mut counts = RowCounts::default();
        reader.read(shape, chunk, &mut |values| self.hand_on(inlet, values, &mut counts, None))?;
        Ok(counts)
    }

    /// Reads the rows that have been added to the part that is copied.
    fn read_new_rows(&self, reader: &mut dyn ChunkReader, earlier: &str) -> Result<RowCounts> {
        let Scan { tables, start, .. } = self.scan;
        let mut counts = RowCounts::default();
        let mut old_count = 0;
        let begun_count = start.source_count + usize::from(start.after.is_some());
        for (inlet, table) in tables.iter().enumerate().take(begun_count) {
            let until = start.after.clone().filter(|_| inlet == start.source_count);
            let chunk = Chunk { until, ..Chunk::default() };
            let mut take = |values: Vec<Value>| self.hand_on(inlet, values, &mut counts, None);
            old_count += reader.read_since(earlier, &table.shape, &chunk, &mut take)?;
        }
        if old_count == start.counts.read { Ok(counts) } else { Err(self.scan.outdated()) }
    }

    /// Reads a source table in one query, for a table with a key, whose rows may be written twice.
    fn read_rest(&self, reader: &mut dyn ChunkReader, inlet: usize) -> Result<RowCounts> {
        let Scan { tables, start, source, .. } = self.scan;
        let table = &tables[inlet];
        let stored = start.prefixes.get(&inlet).and_then(|own| own.get("")).map(|own| own.counts);
        let mut counts = RowCounts::default();
        let mut held;
        let mut reader = reader;
        if let Some(stored) = stored.filter(|own| own.read >= MIN_SKIPPED_ROW_COUNT) {
            // The other reader may have more tables to read, and must not keep this one's lock.
            held = source.snapshot.reader()?;
            reader = &mut *held;
            let drift = self.scan.drift(reader, table)?;
            counts = drift.map(|own| own.reduce(stored)).unwrap_or_default();
        }
        let chunk = Chunk { offset: counts.read, ..Chunk::default() };
        let mut take = |values: Vec<Value>| self.hand_on(inlet, values, &mut counts, Some(("", 0)));
        reader.read(&table.shape, &chunk, &mut take)?;
        Ok(counts)
    }

    /// Reads a source table in one query for each partition, for a table without a key.
    fn read_partitions(&self, reader: &mut dyn ChunkReader, inlet: usize) -> Result<RowCounts> {
        let table = &self.scan.tables[inlet];
        let mut stored = self.scan.start.prefixes.get(&inlet).cloned().unwrap_or_default();
        let stored_count: u64 = stored.values().map(|own| own.counts.read).sum();
        let is_unchanged = stored_count >= MIN_SKIPPED_ROW_COUNT
            && self.scan.drift(reader, table)?.is_some_and(|own| !own.has_changes());
        let names = reader.partitions(&table.shape)?;
        let partitions =
            if names.is_empty() { vec![None] } else { names.into_iter().map(Some).collect() };
        let mut total = RowCounts::default();
        for partition in partitions {
            let prefix =
                stored.remove(partition.as_deref().unwrap_or_default()).unwrap_or_default();
            let offset = if is_unchanged { prefix.counts.read } else { 0 };
            let chunk = Chunk { partition, offset, ..Chunk::default() };
            total += self.read_past(reader, (inlet, &chunk), prefix)?;
        }
        if stored.is_empty() { Ok(total) } else { Err(self.scan.outdated()) }
    }

    /// Fails unless the chunk starts with these rows, or leaves them all out.
    fn read_past(
        &self,
        reader: &mut dyn ChunkReader,
        (inlet, chunk): (usize, &Chunk),
        stored: Prefix,
    ) -> Result<RowCounts> {
        let shape = &self.scan.tables[inlet].shape;
        let width = shape.columns.len();
        let partition = chunk.partition.as_deref().unwrap_or_default();
        let mut counts = stored.counts;
        let mut unseen_count = (stored.counts.read - chunk.offset) as usize * width;
        let mut checksum = if chunk.offset > 0 { stored.checksum } else { 0 };
        reader.read(shape, chunk, &mut |mut values| {
            if unseen_count > 0 {
                let rest = values.split_off(unseen_count.min(values.len()));
                unseen_count -= values.len();
                checksum = checksum.wrapping_add(checksum_of(&values, width));
                if unseen_count == 0 && checksum != stored.checksum {
                    return Err(self.scan.outdated());
                }
                values = rest;
            }
            checksum = checksum.wrapping_add(checksum_of(&values, width));
            self.hand_on(inlet, values, &mut counts, Some((partition, checksum)))
        })?;
        if unseen_count == 0 { Ok(counts) } else { Err(self.scan.outdated()) }
    }

    /// `so_far` has a partition that is read in one query, and the checksum of its rows.
    fn hand_on(
        &self,
        inlet: usize,
        values: Vec<Value>,
        counts: &mut RowCounts,
        so_far: Option<(&str, u64)>,
    ) -> Result<()> {
        let target = &self.scan.target;
        counts.read +=
            (values.len() / target.wanted.inlets[inlet].source.shape.columns.len()) as u64;
        let Some(batch) = batch_of(target, inlet, values)? else { return Ok(()) };
        counts.kept += batch.rows.num_rows() as u64;
        let prefix = so_far
            .map(|(name, checksum)| (inlet, name.into(), Prefix { counts: *counts, checksum }));
        (self.send)(Message::Rows { chunk: self.number, batch: batch.into(), prefix })
    }
}

pub(super) fn chunk_row_count(source: &SourceTable, limit: u64) -> u64 {
    let row_size_bytes = source.size_bytes.checked_div(source.row_count).unwrap_or(0).max(1);
    (MAX_CHUNK_SIZE_BYTES / row_size_bytes).clamp(1, limit.min(MAX_CHUNK_ROW_COUNT))
}

/// `None` if a filter leaves no row.
pub(super) fn batch_of<'a>(
    target: &'a Target,
    inlet: usize,
    values: Vec<Value<'a>>,
) -> Result<Option<SourceBatch>> {
    copied(target, inlet, values).map_err(|halt| match halt {
        Halt::Failure(error) => error,
        Halt::Copy(reason) => Error::internal(reason),
    })
}
