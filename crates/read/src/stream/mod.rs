//! A table's changes, snapshot after snapshot. A snapshot that is missing is an error: nothing is
//! ever passed over to catch up.

mod progress;
mod start;
mod waiting;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use alluvium_core::options::{ChangelogProducer, ScanOptions};
use alluvium_core::{Error, ErrorKind, Result, RowKind, SnapshotIdentity, arrow_schema};
use alluvium_format::{CommitKind, RecordLayout, Snapshot, TableStore};
use alluvium_mergetree::Retracts;
use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

pub use waiting::Stopper;

use crate::history::{NarrowingWatch, State};
use crate::output::{Output, chosen_fields, row_kinds};
use crate::piece::Piece;
use crate::pruning::Pruner;
use crate::{TableRead, changes};
use progress::Progress;
use start::Start;
use waiting::Waiter;

/// Consecutive changes of one bucket in one snapshot.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ChangeBatch {
    /// The snapshot that published them.
    pub snapshot_id: i64,
    /// With the table's columns.
    pub rows: RecordBatch,
    /// One for each row.
    pub kinds: Vec<RowKind>,
}

/// The last snapshot whose changes a stream gives.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StreamEnd {
    /// It waits for new snapshots until it is stopped.
    Never,
    /// The snapshot that is the latest when the stream starts.
    Latest,
    /// The snapshot of this id, which must exist by the time that the stream comes to it.
    Snapshot(i64),
}

/// A table's changes in the order of their snapshots. Taking a batch may block until a commit.
#[derive(Debug)]
pub struct ChangeStream {
    store: Arc<TableStore>,
    options: ScanOptions,
    /// Its last column is the kind.
    output: Output,
    /// The snapshot before the next, unless it had expired by the start.
    previous: Option<SnapshotIdentity>,
    next_id: i64,
    last_id: i64,
    /// The rest of the previous snapshot's rows.
    reading: Option<TableRead>,
    progress: Option<Progress>,
    waiter: Waiter,
    known_schema_id: i64,
    types: NarrowingWatch,
    has_ended: bool,
}

impl ChangeStream {
    /// Begins at the stored place of `consumer-id`, or else where the scan mode says. Without
    /// `columns`, all are returned.
    pub fn start(
        store: &Arc<TableStore>,
        options: ScanOptions,
        columns: Option<&[String]>,
        end: StreamEnd,
    ) -> Result<Self> {
        let mut fields = chosen_fields(&store.schema().fields, columns)?;
        fields.push(store.layout().fields()[RecordLayout::KIND].clone());
        let progress = options.consumer_id.as_ref().map(|id| Progress::new(store, id));
        let stored = progress.as_ref().map(Progress::stored).transpose()?.flatten();
        let start = match stored.filter(|_| !options.ignores_progress) {
            Some(id) => Start::Changes(id),
            None => Start::of(store, &options.mode)?,
        };
        let mut stream = Self {
            output: Output::unfiltered(fields, Retracts::Keep),
            last_id: match end {
                StreamEnd::Never => i64::MAX,
                StreamEnd::Latest => store.snapshots().latest()?.map_or(0, |latest| latest.id),
                StreamEnd::Snapshot(id) => id,
            },
            waiter: Waiter::new((end == StreamEnd::Never).then(|| store.snapshots())),
            known_schema_id: store.schema().id,
            types: NarrowingWatch::default(),
            previous: None,
            next_id: 1,
            reading: None,
            has_ended: false,
            store: store.clone(),
            options,
            progress,
        };
        stream.begin(start).map(|()| stream)
    }

    /// The schema of every batch's rows.
    pub fn schema(&self) -> SchemaRef {
        arrow_schema(&self.output.fields[..self.output.fields.len() - 1])
    }

    /// A handle that ends this stream from another thread.
    pub fn stopper(&self) -> Stopper {
        self.waiter.stopper.clone()
    }

    fn begin(&mut self, start: Start) -> Result<()> {
        let options = self.store.options();
        if options.changelog.producer == ChangelogProducer::None && !options.merge.is_last_write() {
            tracing::warn!(
                "without a 'changelog-producer', changes come as written, not as merged"
            );
        }
        let (snapshot, state) = match start {
            Start::Whole(whole) => *whole,
            Start::Changes(id) => {
                self.next_id = id;
                self.previous = self
                    .store
                    .snapshots()
                    .find(id.saturating_sub(1))?
                    .map(|previous| previous.identity());
                return self.find_next().and_then(|_| self.save_progress());
            }
        };
        if matches!(state, State::Travelled(_)) {
            self.store.check_merges_alike(&snapshot)?;
        }
        self.progress.as_mut().map_or(Ok(()), |progress| progress.hold(snapshot.id))?;
        self.read(&snapshot, |pruner| start::whole_state(pruner, &snapshot, &state))
    }

    fn next_changes(&mut self) -> Result<Option<ChangeBatch>> {
        loop {
            let is_stopped = self.waiter.stopper.is_stopped();
            if let Some(reading) =
                self.reading.as_mut().filter(|_| !is_stopped || self.progress.is_some())
            {
                match reading
                    .next()
                    .transpose()
                    .map_err(|error| self.explain(self.next_id - 1, error))?
                {
                    Some(mut rows) => {
                        self.progress.as_mut().map_or(Ok(()), Progress::renew)?;
                        let kinds = row_kinds(&rows.remove_column(rows.num_columns() - 1))?;
                        return Ok(Some(ChangeBatch {
                            snapshot_id: self.next_id - 1,
                            rows,
                            kinds,
                        }));
                    }
                    None => self.reading = None,
                }
                // Whoever asks for more has dealt with all that came before.
                self.save_progress()?;
            }
            if is_stopped || self.next_id > self.last_id || !self.advance()? {
                return self.save_progress().map(|()| None);
            }
        }
    }

    /// Starts on the next snapshot, or waits a while for it. Says whether the stream goes on.
    fn advance(&mut self) -> Result<bool> {
        self.waiter.arm();
        let Some(snapshot) = self.find_next()? else {
            if self.last_id < i64::MAX {
                return self.store.snapshots().get(self.next_id).map(|_| true);
            }
            return self.wait(self.options.discovery_interval).map(|()| true);
        };
        if self.options.last_watermark.is_some_and(|last| snapshot.watermark > Some(last)) {
            return Ok(false);
        }
        if !self.options.delay.is_zero() {
            let made =
                SystemTime::UNIX_EPOCH + Duration::from_millis(snapshot.time_millis.max(0) as u64);
            if let Some(rest) = self.options.delay.checked_sub(made.elapsed().unwrap_or_default()) {
                return self.wait(rest).map(|()| true);
            }
        }
        let is_overwrite =
            snapshot.commit_kind == CommitKind::Overwrite && self.options.streams_overwrites;
        self.read(&snapshot, |pruner| match is_overwrite {
            true => changes::of_overwrite(pruner, &snapshot),
            false => changes::of_snapshot(pruner, &snapshot, None),
        })?;
        Ok(true)
    }

    fn read(
        &mut self,
        snapshot: &Snapshot,
        plan: impl FnOnce(&mut Pruner) -> Result<Vec<Piece>>,
    ) -> Result<()> {
        if snapshot.schema_id > self.known_schema_id {
            self.known_schema_id = snapshot.schema_id;
            if self.store.schemas().get(snapshot.schema_id)?.fields != self.store.schema().fields {
                tracing::warn!(
                    "the columns have changed by snapshot {}; start again to see the new ones",
                    snapshot.id
                );
            }
        }
        self.types.look(&self.store, snapshot)?;
        let mut pruner = Pruner::new(&self.store, &self.output.predicate)?;
        let pieces = plan(&mut pruner).map_err(|error| self.explain(snapshot.id, error))?;
        self.reading = (!pieces.is_empty())
            .then(|| TableRead::new(&pruner, pieces, self.output.clone()))
            .transpose()?;
        (self.next_id, self.previous) = (snapshot.id + 1, Some(snapshot.identity()));
        Ok(())
    }

    /// `None` if it has not been committed yet.
    fn find_next(&self) -> Result<Option<Snapshot>> {
        let (snapshots, id) = (self.store.snapshots(), self.next_id);
        let mut next = snapshots.find(id)?;
        if next.is_none() {
            let latest_id = snapshots.latest()?.map_or(0, |latest| latest.id);
            if latest_id >= id {
                next = Some(snapshots.find(id)?.ok_or_else(|| self.expired(id))?);
            } else if latest_id < id - 1 && self.previous.is_none() {
                return Err(self.for_consumer(Error::not_found(format!(
                    "there is no snapshot {id}; the latest is {latest_id}"
                ))));
            }
        }
        match &self.previous {
            Some(previous) if snapshots.was_rolled_back(previous)? => Err(Error::conflict(
                format!("snapshot {}, which was read, has been rolled back", previous.id),
            )),
            _ => Ok(next),
        }
    }

    fn wait(&mut self, at_most: Duration) -> Result<()> {
        self.save_progress()?;
        self.waiter.wait(
            self.progress
                .as_ref()
                .map_or(at_most, |progress| at_most.min(progress.renewal_interval())),
        );
        Ok(())
    }

    fn save_progress(&mut self) -> Result<()> {
        self.progress.as_mut().map_or(Ok(()), |progress| progress.save(self.next_id))
    }

    /// A file that is missing has usually gone with its snapshot.
    fn explain(&self, snapshot_id: i64, error: Error) -> Error {
        if error.kind() != ErrorKind::NotFound {
            return error;
        }
        match self.store.snapshots().find(snapshot_id) {
            Ok(None) => self.expired(snapshot_id),
            _ => self.for_consumer(error),
        }
    }

    fn expired(&self, id: i64) -> Error {
        let earliest_id = self
            .store
            .snapshots()
            .ids()
            .ok()
            .and_then(|ids| ids.first().copied())
            .unwrap_or(id + 1);
        let cause = if id < 1 { "never was" } else { "has expired before it was read" };
        self.for_consumer(Error::not_found(format!(
            "snapshot {id} {cause}; the earliest is {earliest_id}"
        )))
    }

    fn for_consumer(&self, error: Error) -> Error {
        match &self.options.consumer_id {
            Some(id) => Error::new(
                error.kind(),
                format!(
                    "consumer {id:?}: {error}. To start it anew, set 'consumer.ignore-progress' = 'true'"
                ),
            ),
            None => error,
        }
    }
}

impl Iterator for ChangeStream {
    type Item = Result<ChangeBatch>;

    /// After an error there are no more batches: going on would leave a gap.
    fn next(&mut self) -> Option<Self::Item> {
        let next = (!self.has_ended).then(|| self.next_changes().transpose()).flatten();
        self.has_ended = !matches!(next, Some(Ok(_)));
        next
    }
}
