//! The source of a copy's pipeline. Several connections read the table, a range of keys each.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use alluvium_core::{Error, ErrorKind, Result, catch_panic};
use alluvium_runtime::{Source, SourceBatch, SourceEvent};
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded};
use parking_lot::Mutex;

use super::Halt;
use super::positions::{CopyPosition, TablePosition};
use super::records::copied;
use super::target::Target;
use crate::cdc::database::{Boundary, Chunk, ChunkReader, Snapshot, SourceTable};

/// A chunk holds its table's lock, and is read again after a crash.
const MAX_CHUNK_ROW_COUNT: u64 = 100_000;
const MAX_CHUNK_SIZE_BYTES: u64 = 64 << 20;
/// More connections would be a burden on the source.
const MAX_READER_COUNT: usize = 4;

pub(super) struct ChunkSource {
    messages: Receiver<Result<Message>>,
    /// The chunks that are read, but follow one that is not.
    finished: BTreeMap<u64, CopyPosition>,
    finished_count: u64,
    position: CopyPosition,
    /// Whether a key's values may be stored.
    keeps_boundaries: bool,
    on_rows: Box<dyn FnMut(u64) + Send>,
}

enum Message {
    Rows(SourceBatch),
    /// A chunk's number, and its end with its own count of rows.
    Finished(u64, CopyPosition),
}

/// What the readers share.
struct Work {
    target: Arc<Target>,
    snapshot: Arc<dyn Snapshot>,
    max_row_count: u64,
    /// The next chunk's number, its source table, and its start.
    next: Mutex<(u64, usize, Option<Boundary>)>,
}

impl ChunkSource {
    /// `max_row_count` is that of one commit.
    pub(super) fn start(
        target: Arc<Target>,
        snapshot: Arc<dyn Snapshot>,
        position: CopyPosition,
        max_row_count: Option<usize>,
        on_rows: Box<dyn FnMut(u64) + Send>,
    ) -> Result<Self> {
        let core_count = target.table.context().thread_count();
        let reader_count = if snapshot.is_shared() { core_count.min(MAX_READER_COUNT) } else { 1 };
        let keeps_boundaries = target
            .wanted
            .shapes()
            .flat_map(|own| &own.key)
            .all(|name| target.position(name).is_some());
        let work = Arc::new(Work {
            target,
            snapshot,
            max_row_count: max_row_count
                .map_or(MAX_CHUNK_ROW_COUNT, |count| MAX_CHUNK_ROW_COUNT.min(count as u64)),
            next: (0, position.source_count, position.after.clone()).into(),
        });
        let (sender, messages) = bounded(1);
        for index in 0..reader_count {
            let (work, sender) = (work.clone(), sender.clone());
            // It is not joined, as it may wait long for the server. It ends at its next message.
            let read = move || {
                if let Err(error) = catch_panic(ErrorKind::Internal, || work.read(&sender)) {
                    _ = sender.send(Err(error));
                }
            };
            thread::Builder::new().name(format!("copy-{index}")).spawn(read).map_err(Error::io)?;
        }
        Ok(Self {
            messages,
            finished: BTreeMap::new(),
            finished_count: 0,
            position,
            keeps_boundaries,
            on_rows,
        })
    }
}

impl Work {
    fn read(&self, sender: &Sender<Result<Message>>) -> Result<()> {
        let send = |message| {
            sender
                .send(Ok(message))
                .map_err(|_| Error::new(ErrorKind::Cancelled, "the copy has ended"))
        };
        let mut connection = None;
        loop {
            let mut next = self.next.lock();
            let (number, inlet, after) = next.clone();
            let Some(source) = self.target.wanted.inlets.get(inlet).map(|own| &own.source) else {
                return Ok(());
            };
            let reader = match &mut connection {
                Some(reader) => reader,
                none => none.insert(self.snapshot.reader()?),
            };
            let until = reader.boundary(
                source,
                after.as_ref(),
                chunk_row_count(source, self.max_row_count),
            )?;
            let source_count = inlet + usize::from(until.is_none());
            *next = (number + 1, source_count, until.clone());
            drop(next);
            let chunk = Chunk { after, until };
            let row_count = read_chunk(&mut **reader, &self.target, inlet, &chunk, &mut |batch| {
                send(Message::Rows(batch))
            })?;
            send(Message::Finished(
                number,
                CopyPosition { source_count, after: chunk.until, row_count },
            ))?;
        }
    }
}

pub(super) fn chunk_row_count(source: &SourceTable, limit: u64) -> u64 {
    let row_size_bytes = source.size_bytes.checked_div(source.row_count).unwrap_or(0).max(1);
    (MAX_CHUNK_SIZE_BYTES / row_size_bytes).clamp(1, limit.min(MAX_CHUNK_ROW_COUNT))
}

/// Returns the number of rows, after any filter.
pub(super) fn read_chunk(
    reader: &mut dyn ChunkReader,
    target: &Target,
    inlet: usize,
    chunk: &Chunk,
    take: &mut dyn FnMut(SourceBatch) -> Result<()>,
) -> Result<u64> {
    let mut row_count = 0;
    reader.read(&target.wanted.inlets[inlet].source.shape, chunk, &mut |values| match copied(
        target, inlet, values,
    ) {
        Ok(None) => Ok(()),
        Ok(Some(batch)) => {
            row_count += batch.rows.num_rows() as u64;
            take(batch)
        }
        Err(Halt::Failure(error)) => Err(error),
        Err(Halt::Copy(reason)) => Err(Error::internal(reason)),
    })?;
    Ok(row_count)
}

impl Source for ChunkSource {
    fn next_event(&mut self, _: usize) -> Result<SourceEvent> {
        match self.messages.recv_timeout(Duration::from_millis(100)) {
            Err(RecvTimeoutError::Timeout) => Ok(SourceEvent::Idle),
            Err(RecvTimeoutError::Disconnected) => Ok(SourceEvent::End),
            Ok(message) => Ok(match message? {
                Message::Rows(batch) => {
                    (self.on_rows)(batch.rows.num_rows() as u64);
                    SourceEvent::Rows(batch)
                }
                Message::Finished(number, end) => {
                    self.finished.insert(number, end);
                    while let Some(end) = self.finished.remove(&self.finished_count) {
                        self.finished_count += 1;
                        self.position = CopyPosition {
                            row_count: self.position.row_count + end.row_count,
                            ..end
                        };
                    }
                    SourceEvent::Batches(Vec::new())
                }
            }),
        }
    }

    /// Without boundaries, a copy that is cut short reads all of its rows again.
    fn position(&self) -> Option<String> {
        let is_storable = self.keeps_boundaries || self.position.after.is_none();
        Some(TablePosition::text(None, Some(&self.position).filter(|_| is_storable)))
    }

    /// The copier has read the table's position.
    fn resume(&mut self, _: Option<&str>, _: Option<&str>) -> Result<()> {
        Ok(())
    }
}
