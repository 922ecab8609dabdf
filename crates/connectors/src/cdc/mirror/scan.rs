//! Reads the rows that a copy still lacks, in chunks that several connections share.
//!
//! A copy that was cut short goes on in a new snapshot. If its table has a key, the log evens the two
//! moments out. Without a key, the rows that it has must be made those of the new snapshot:
//!
//! - PostgreSQL tells which rows of the part that is copied are new, and counts the others.
//! - MySQL cannot start in the middle of such a table. Its first rows are read again and passed over,
//!   and must have the checksum of those that are stored.
//!
//! If one of the stored rows has changed, the copy starts over, as it does after any such change.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use alluvium_core::{Error, ErrorKind, Result};
use alluvium_runtime::SourceBatch;
use parking_lot::{Mutex, RwLock};

use super::Halt;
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
    pub start: CopyPosition,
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
        mut start: CopyPosition,
        max_row_count: Option<usize>,
    ) -> Self {
        if !target.has_key() && start.transactions.is_none() {
            // The source tables that are complete may have more rows by now.
            start = CopyPosition {
                prefixes: start.prefixes,
                furthest: start.furthest,
                ..<_>::default()
            };
        }
        Self {
            next: (0, start.source_count, start.after.clone()).into(),
            target,
            start,
            database,
            source,
            max_row_count: max_row_count.map_or(u64::MAX, |count| count as u64),
            round: RwLock::default(),
            is_outdated: Arc::default(),
        }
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
            let table = self.target.wanted.inlets.get(inlet).map(|own| &own.source);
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
            let chunk = Chunk { after, until, partition: None };
            let is_whole = chunk.after.is_none() && chunk.until.is_none();
            let counts = match earlier {
                Some(earlier) => turn.read_new_rows(&mut **reader, earlier)?,
                None if is_whole && snapshot.transactions().is_none() => {
                    turn.read_whole(reader, inlet)?
                }
                None => turn.read(&mut **reader, inlet, &chunk)?,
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
        let shape = &self.scan.target.wanted.inlets[inlet].source.shape;
        let mut counts = RowCounts::default();
        reader.read(shape, chunk, &mut |values| self.hand_on(inlet, values, &mut counts, None))?;
        Ok(counts)
    }

    /// Reads the rows that have been added to the part that is copied.
    fn read_new_rows(&self, reader: &mut dyn ChunkReader, earlier: &str) -> Result<RowCounts> {
        let Scan { target, start, .. } = self.scan;
        let mut counts = RowCounts::default();
        let mut old_count = 0;
        let begun_count = start.source_count + usize::from(start.after.is_some());
        for (inlet, shape) in target.wanted.shapes().enumerate().take(begun_count) {
            let until = start.after.clone().filter(|_| inlet == start.source_count);
            let chunk = Chunk { until, ..Chunk::default() };
            let mut take = |values: Vec<Value>| self.hand_on(inlet, values, &mut counts, None);
            old_count += reader.read_since(earlier, shape, &chunk, &mut take)?;
        }
        if old_count == start.counts.read { Ok(counts) } else { Err(self.scan.outdated()) }
    }

    /// Reads a source table in one query for each partition, but for the rows that are stored.
    fn read_whole(&self, reader: &mut Box<dyn ChunkReader>, inlet: usize) -> Result<RowCounts> {
        let Scan { target, start, source, .. } = self.scan;
        let mut stored = start.prefixes.get(&inlet).cloned().unwrap_or_default();
        let names = reader.partitions(&target.wanted.inlets[inlet].source.shape)?;
        let partitions =
            if names.is_empty() { vec![None] } else { names.into_iter().map(Some).collect() };
        let mut total = RowCounts::default();
        for partition in partitions {
            let mut prefix =
                stored.remove(partition.as_deref().unwrap_or_default()).unwrap_or_default();
            let chunk = Chunk { partition, ..Chunk::default() };
            total += loop {
                match self.read_past(&mut **reader, (inlet, &chunk), prefix)? {
                    Some(counts) => break counts,
                    None if !target.has_key() => return Err(self.scan.outdated()),
                    // Rows with a key may be written twice.
                    None => prefix = Prefix::default(),
                }
                *reader = source.snapshot.reader()?;
            };
        }
        if stored.is_empty() || target.has_key() { Ok(total) } else { Err(self.scan.outdated()) }
    }

    /// `None` if the chunk does not start with these rows.
    fn read_past(
        &self,
        reader: &mut dyn ChunkReader,
        (inlet, chunk): (usize, &Chunk),
        stored: Prefix,
    ) -> Result<Option<RowCounts>> {
        let shape = &self.scan.target.wanted.inlets[inlet].source.shape;
        let width = shape.columns.len();
        let partition = chunk.partition.as_deref().unwrap_or_default();
        let mut counts = stored.counts;
        let mut unseen_count = stored.counts.read as usize * width;
        let mut checksum = 0u64;
        let mut has_changed = false;
        let outcome = reader.read(shape, chunk, &mut |mut values| {
            if unseen_count > 0 {
                let rest = values.split_off(unseen_count.min(values.len()));
                unseen_count -= values.len();
                checksum = checksum.wrapping_add(checksum_of(&values, width));
                has_changed = unseen_count == 0 && checksum != stored.checksum;
                values = rest;
            }
            if has_changed {
                return Err(Error::new(ErrorKind::Cancelled, "the rest is of no use"));
            }
            checksum = checksum.wrapping_add(checksum_of(&values, width));
            self.hand_on(inlet, values, &mut counts, Some((partition, checksum)))
        });
        if has_changed {
            return Ok(None);
        }
        outcome.map(|()| (unseen_count == 0).then_some(counts))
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
