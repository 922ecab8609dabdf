//! Pulls a source, and marks the commits that depend on its rows and files.

use alluvium::Table;
use alluvium_core::batch::batch_size_bytes;
use alluvium_core::{Error, ErrorKind, Result, catch_panic};
use crossbeam_channel::{Sender, bounded};

use crate::channels::{LargeBatches, SourceMessage};
use crate::open_table::Opener;
use crate::{
    Bookmark, CommitPolicy, JobControl, Reconfiguration, Source, SourceBatch, SourceEvent,
    TableOpener,
};

struct SourceTask {
    opener: Opener,
    output: Sender<Result<SourceMessage>>,
    control: JobControl,
    large_batches: LargeBatches,
    /// The rows read since the last commit that rows or files called for.
    row_count: usize,
}

/// An error travels behind the rows that were read before it, so their commits still happen.
pub(crate) fn run(
    mut source: impl Source,
    policy: CommitPolicy,
    opener: Opener,
    output: Sender<Result<SourceMessage>>,
) {
    let control = opener.control.clone();
    let large_batches = LargeBatches::default();
    let mut task = SourceTask { opener, output, control, large_batches, row_count: 0 };
    let last = catch_panic(ErrorKind::Internal, || {
        task.pull(&mut source, policy)?;
        Ok(SourceMessage::End {
            position: source.position(),
            row_level_change: source.row_level_change(),
        })
    });
    _ = task.output.send(last);
}

impl SourceTask {
    fn pull(&mut self, source: &mut impl Source, policy: CommitPolicy) -> Result<()> {
        let commit_row_count = policy.row_count.unwrap_or(usize::MAX).max(1);
        let mut is_draining = false;
        loop {
            if self.control.is_stopping() && !is_draining && !source.is_within_transaction() {
                is_draining = true;
                if !source.stop_reading() {
                    return Ok(());
                }
            }
            let event =
                source.next_event(commit_row_count.saturating_sub(self.row_count).max(1))?;
            let ends_file = matches!(event, SourceEvent::EndOfFile);
            match event {
                SourceEvent::End => return Ok(()),
                SourceEvent::Idle if is_draining => return Ok(()),
                SourceEvent::Idle => self.control.result()?,
                SourceEvent::EndOfFile => {}
                SourceEvent::Rows(batch) => self.send_rows(source, vec![batch])?,
                SourceEvent::Batches(batches) => self.send_rows(source, batches)?,
                SourceEvent::Reconfigure(tables) => self.reconfigure(source, tables)?,
            }
            let is_due = self.row_count >= commit_row_count || ends_file && policy.per_file;
            if is_due && !source.is_within_transaction() {
                self.row_count = 0;
                self.send(SourceMessage::Commit { position: source.position() })?;
            }
        }
    }

    fn send_rows(&mut self, source: &mut impl Source, batches: Vec<SourceBatch>) -> Result<()> {
        self.row_count += batches.iter().map(|batch| batch.rows.num_rows()).sum::<usize>();
        let size_bytes = batches.iter().map(|batch| batch_size_bytes(&batch.rows)).sum();
        self.control.set_source_held(true);
        let planned_size_bytes = self.control.planned_batch_size_bytes();
        let in_use = planned_size_bytes.and_then(|own| self.large_batches.admit(size_bytes, own));
        let table_positions = source.take_table_positions();
        self.send(SourceMessage::Rows {
            batches,
            position: source.position(),
            table_positions,
            is_within_transaction: source.is_within_transaction(),
            in_use,
        })?;
        self.control.set_source_held(false);
        Ok(())
    }

    fn reconfigure(&mut self, source: &mut impl Source, tables: Reconfiguration) -> Result<()> {
        self.control.set_source_held(true);
        let (committed, outcome) = bounded(1);
        self.send(SourceMessage::Reconfigure { position: source.position(), tables, committed })?;
        outcome.recv().map_err(|_| job_has_ended())?;
        source.reconfigure(self)?;
        self.control.set_source_held(false);
        Ok(())
    }

    fn send(&self, message: SourceMessage) -> Result<()> {
        self.output.send(Ok(message)).map_err(|_| job_has_ended())
    }
}

impl TableOpener for SourceTask {
    fn open(&mut self, table: &Table) -> Result<Option<String>> {
        let open = self.opener.open(table).map_err(|error| error.of_table(table.name()))?;
        let position = open.position.clone();
        self.send(SourceMessage::Open(open))?;
        Ok(position)
    }

    fn admit(&mut self, table: &str, identifier: i64) {
        if let Some(job) = &self.opener.job {
            job.lock().admit(table, identifier);
        }
    }

    fn truncate(&mut self, table: &Table) -> Result<()> {
        self.opener.truncate(table).map_err(|error| error.of_table(table.name()))
    }

    fn bookmark(&self, table: &str) -> Bookmark {
        self.opener.job.as_ref().map(|job| job.lock().bookmark(table)).unwrap_or_default()
    }
}

/// A job records its failure before it closes its channels, so this error is never shown.
fn job_has_ended() -> Error {
    Error::internal("the job has ended")
}
