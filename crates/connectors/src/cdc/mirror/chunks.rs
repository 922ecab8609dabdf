//! The source of a copy's pipeline. It takes the rows of several connections, and keeps its position.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use alluvium_core::{Error, ErrorKind, Result, catch_panic};
use alluvium_runtime::{Source, SourceEvent};
use crossbeam_channel::{Receiver, RecvTimeoutError, bounded};

use super::positions::{CopyPosition, RowCounts, TablePosition};
use super::scan::{ChunkEnd, Message, Scan};
use crate::cdc::database::SourceTable;

pub(super) struct ChunkSource {
    scan: Arc<Scan>,
    messages: Receiver<Result<Message>>,
    /// The chunks that are read, but follow one that is not.
    finished: BTreeMap<u64, ChunkEnd>,
    finished_count: u64,
    /// The position has all rows that were handed on once so many chunks are finished.
    begun_count: u64,
    position: CopyPosition,
    has_key: bool,
    /// By inlet, whether its key's values may be stored.
    keeps_boundaries: Vec<bool>,
    on_rows: Box<dyn FnMut(u64) + Send>,
}

impl ChunkSource {
    pub(super) fn start(scan: Scan, on_rows: Box<dyn FnMut(u64) + Send>) -> Result<Self> {
        let scan = Arc::new(scan);
        let target = &scan.target;
        let may_store_key = |(inlet, table): (_, &SourceTable)| {
            let transform = target.wanted.transform(inlet);
            transform.is_none_or(|own| table.shape.key.iter().all(|name| own.reveals(name)))
        };
        let keeps_boundaries =
            target.wanted.inlets.iter().zip(&scan.tables).map(may_store_key).collect();
        let (sender, messages) = bounded(1);
        for index in 0..scan.reader_count() {
            let (scan, sender) = (scan.clone(), sender.clone());
            // It is not joined, as it may wait long for the server. It ends at its next message.
            let read = move || {
                let send = |message| {
                    let sent = sender.send(Ok(message));
                    sent.map_err(|_| Error::new(ErrorKind::Cancelled, "the copy has ended"))
                };
                if let Err(error) = catch_panic(ErrorKind::Internal, || scan.read(&send)) {
                    _ = sender.send(Err(error));
                }
            };
            thread::Builder::new().name(format!("copy-{index}")).spawn(read).map_err(Error::io)?;
        }
        Ok(Self {
            messages,
            finished: BTreeMap::new(),
            finished_count: 0,
            begun_count: 0,
            position: scan.start.clone(),
            has_key: target.has_key(),
            keeps_boundaries,
            on_rows,
            scan: scan.clone(),
        })
    }

    fn finish(&mut self, number: u64, end: ChunkEnd) {
        self.finished.insert(number, end);
        while let Some(end) = self.finished.remove(&self.finished_count) {
            self.finished_count += 1;
            self.position.last_counts += end.counts;
            if end.after.is_none() {
                self.position.last_counts = RowCounts::default();
            }
            self.position.source_count = end.source_count;
            self.position.after = end.after;
            self.position.counts += end.counts;
            self.position.transactions = end.transactions;
        }
    }
}

impl Source for ChunkSource {
    fn next_event(&mut self, _: usize) -> Result<SourceEvent> {
        let message = match self.messages.recv_timeout(Duration::from_millis(100)) {
            Err(RecvTimeoutError::Timeout) => return Ok(SourceEvent::Idle),
            Err(RecvTimeoutError::Disconnected) => return Ok(SourceEvent::End),
            Ok(message) => message?,
        };
        match message {
            Message::Rows { chunk, batch, prefix } => {
                match prefix {
                    Some((inlet, partition, prefix)) => {
                        self.position.prefixes.entry(inlet).or_default().insert(partition, prefix);
                    }
                    None => self.begun_count = self.begun_count.max(chunk + 1),
                }
                self.position.furthest = Some(self.scan.furthest()?);
                (self.on_rows)(batch.rows.num_rows() as u64);
                Ok(SourceEvent::Rows(*batch))
            }
            Message::Finished(number, end) => {
                self.finish(number, end);
                Ok(SourceEvent::Batches(Vec::new()))
            }
        }
    }

    /// Rows without a key cannot be written twice, so none is committed before the position has it.
    fn is_within_transaction(&self) -> bool {
        !self.has_key && self.finished_count < self.begun_count
    }

    fn position(&self) -> Option<String> {
        let may_store = self.keeps_boundaries.get(self.position.source_count) == Some(&true);
        let after = self.position.after.clone().filter(|_| may_store);
        Some(TablePosition::text(None, Some(&CopyPosition { after, ..self.position.clone() })))
    }

    /// The copier has read the table's position.
    fn resume(&mut self, _: Option<&str>, _: Option<&str>) -> Result<()> {
        Ok(())
    }
}
