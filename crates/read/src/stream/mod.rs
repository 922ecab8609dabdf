//! A table's changes, snapshot after snapshot. A snapshot that is missing is an error: nothing is
//! ever passed over to catch up.

mod looked_up;
mod progress;
mod start;
mod waiting;

use std::sync::Arc;
use std::time::Duration;

use alluvium_core::options::ScanOptions;
use alluvium_core::{Error, ErrorKind, Field, Result, RowKind, SnapshotIdentity, arrow_schema};
use alluvium_format::{CommitKind, RecordLayout, Snapshot};
use alluvium_mergetree::Retracts;
use alluvium_meta::LoadedTable;
use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use crate::TableRead;
use crate::output::{Output, chosen_fields, row_kinds};
use crate::plan::changes;
use crate::plan::history::State;
use crate::plan::pruning::Pruner;
use crate::plan::task_list::TaskList;
use looked_up::LookedUpChanges;
use progress::Progress;
use start::Start;
pub use waiting::Stopper;
use waiting::Waiter;

/// Consecutive changes of one bucket in one snapshot.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ChangeBatch {
    /// The snapshot that published them.
    pub snapshot_id: i64,
    /// The rows, with the table's columns.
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
    table: Arc<LoadedTable>,
    options: ScanOptions,
    /// Its last column is the kind.
    output: Output,
    /// The snapshot before the next, unless it had expired by the start.
    previous: Option<SnapshotIdentity>,
    /// Set if only compactions without changes have followed it, and Java may roll those back.
    before_compactions: Option<SnapshotIdentity>,
    next_id: i64,
    last_id: i64,
    /// The rest of the previous snapshot's rows.
    reading: Option<Reading>,
    progress: Option<Progress>,
    waiter: Waiter,
    known_schema_id: i64,
    follows_columns: bool,
    has_ended: bool,
}

/// One snapshot's rows, each with its kind in the last column.
#[derive(Debug)]
enum Reading {
    Stored(TableRead),
    LookedUp(Box<LookedUpChanges>),
}

impl Reading {
    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        match self {
            Self::Stored(read) => read.next().transpose(),
            Self::LookedUp(changes) => changes.next_batch(),
        }
    }
}

impl ChangeStream {
    /// Begins at the stored place of `consumer-id`, or else where the scan mode says. Without
    /// `columns`, all are returned.
    pub fn start(
        table: &Arc<LoadedTable>,
        options: ScanOptions,
        columns: Option<&[String]>,
        end: StreamEnd,
    ) -> Result<Self> {
        let output = output_of(table, columns)?;
        let progress = options.consumer_id.as_ref().map(|id| Progress::new(table, id));
        let stored = progress.as_ref().map(Progress::stored).transpose()?.flatten();
        let stored = stored.filter(|_| !options.ignores_progress);
        let start = match &stored {
            Some(place) => Start::Changes(place.next_snapshot),
            None => Start::of(table, &options.mode)?,
        };
        let mut stream = Self {
            output,
            last_id: match end {
                StreamEnd::Never => i64::MAX,
                StreamEnd::Latest => table.snapshots().latest()?.map_or(0, |latest| latest.id),
                StreamEnd::Snapshot(id) => id,
            },
            waiter: Waiter::new((end == StreamEnd::Never).then(|| table.snapshots().files())),
            known_schema_id: table.schema().id,
            follows_columns: false,
            previous: stored.and_then(|place| place.last_read),
            before_compactions: None,
            next_id: 1,
            reading: None,
            has_ended: false,
            table: table.clone(),
            options,
            progress,
        };
        stream.begin(start).map(|()| stream)
    }

    /// From now on, each batch has all columns that the table had at its snapshot, or newer ones.
    pub fn follow_columns(&mut self) {
        self.follows_columns = true;
    }

    /// The schema of every batch's rows, unless it follows the table's columns.
    pub fn schema(&self) -> SchemaRef {
        arrow_schema(self.columns())
    }

    /// A handle that ends this stream from another thread.
    pub fn stopper(&self) -> Stopper {
        self.waiter.stopper.clone()
    }

    fn begin(&mut self, start: Start) -> Result<()> {
        let (snapshot, state) = match start {
            Start::Whole(whole) => *whole,
            Start::Changes(id) => {
                self.next_id = id;
                if self.previous.is_none()
                    && let Some(previous) = self.table.snapshots().find(id.saturating_sub(1))?
                {
                    self.pass(&previous)?;
                }
                return self.find_next().and_then(|_| self.save_progress());
            }
        };
        if matches!(state, State::Travelled(_)) {
            self.table.check_merges_alike(&snapshot)?;
        }
        self.progress.as_mut().map_or(Ok(()), |progress| progress.hold(snapshot.id))?;
        self.read(&snapshot, |stream| {
            stream.read_tasks(|pruner| start::whole_state(pruner, &snapshot, &state))
        })
    }

    fn next_changes(&mut self) -> Result<Option<ChangeBatch>> {
        loop {
            let is_stopped = self.waiter.stopper.is_stopped();
            if let Some(reading) =
                self.reading.as_mut().filter(|_| !is_stopped || self.progress.is_some())
            {
                match reading.next_batch().map_err(|error| self.explain(self.next_id - 1, error))? {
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
                return self.table.snapshots().get(self.next_id).map(|_| true);
            }
            return self.wait(self.options.discovery_interval).map(|()| true);
        };
        if self.options.last_watermark.is_some_and(|last| snapshot.watermark > Some(last)) {
            return Ok(false);
        }
        if !self.options.delay.is_zero() {
            let age_millis =
                self.table.context().clock().now_millis().saturating_sub(snapshot.time_millis);
            let age = Duration::from_millis(age_millis.max(0) as u64);
            if let Some(rest) = self.options.delay.checked_sub(age) {
                return self.wait(rest).map(|()| true);
            }
        }
        self.read(&snapshot, |stream| stream.read_changes(&snapshot))?;
        Ok(true)
    }

    /// Makes the snapshot the one that is being read.
    fn read(
        &mut self,
        snapshot: &Snapshot,
        open: impl FnOnce(&Self) -> Result<Option<Reading>>,
    ) -> Result<()> {
        if snapshot.schema_id > self.known_schema_id {
            self.meet_schema(snapshot)?;
        }
        self.reading = open(self).map_err(|error| self.explain(snapshot.id, error))?;
        self.pass(snapshot)
    }

    /// Makes the snapshot the previous one.
    fn pass(&mut self, snapshot: &Snapshot) -> Result<()> {
        let snapshots = self.table.snapshots();
        let may_vanish = snapshots.may_lose_compactions()
            && snapshot.commit_kind == CommitKind::Compact
            && snapshot.changelog_manifest_list.is_none();
        let before = self.before_compactions.take().or(self.previous.take());
        if may_vanish {
            self.before_compactions = match before {
                None => snapshots.find(snapshot.id - 1)?.map(|own| own.identity()),
                known => known,
            };
        }
        self.next_id = snapshot.id + 1;
        self.previous = Some(snapshot.identity());
        Ok(())
    }

    fn meet_schema(&mut self, snapshot: &Snapshot) -> Result<()> {
        self.known_schema_id = snapshot.schema_id;
        if self.follows_columns {
            self.table =
                self.table.with_layout(self.table.layout().at_newer_schema(snapshot.schema_id)?);
            self.output = output_of(&self.table, None)?;
        } else if self.table.layout().schemas().get(snapshot.schema_id)?.fields
            != self.table.schema().fields
        {
            tracing::warn!(
                "the columns have changed by snapshot {}; start again to see the new ones",
                snapshot.id
            );
        }
        Ok(())
    }

    fn read_changes(&self, snapshot: &Snapshot) -> Result<Option<Reading>> {
        let columns = self.columns();
        if let Some(changes) = LookedUpChanges::new(&self.table, snapshot, &self.options, columns)?
        {
            return Ok(Some(Reading::LookedUp(changes.into())));
        }
        self.read_tasks(|pruner| {
            let tasks = changes::of_snapshot(pruner, snapshot, &self.options, Retracts::Keep)?;
            Ok(TaskList::of(self.table.layout(), tasks))
        })
    }

    fn read_tasks(
        &self,
        plan: impl FnOnce(&mut Pruner) -> Result<TaskList>,
    ) -> Result<Option<Reading>> {
        let mut pruner = Pruner::new(&self.table, &self.output.predicate)?;
        let tasks = plan(&mut pruner)?;
        if tasks.all().is_empty() {
            return Ok(None);
        }
        Ok(Some(Reading::Stored(TableRead::new(&pruner, &tasks, self.output.clone())?)))
    }

    /// The columns of the output, without the kind.
    fn columns(&self) -> &[Field] {
        &self.output.fields[..self.output.fields.len() - 1]
    }

    /// `None` if it has not been committed yet.
    fn find_next(&mut self) -> Result<Option<Snapshot>> {
        let snapshots = self.table.snapshots();
        let id = self.next_id;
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
            Some(previous) if snapshots.was_rolled_back(previous)? => {
                let Some(before) = self.before_compactions.take() else {
                    return Err(self.for_consumer(Error::conflict(format!(
                        "snapshot {}, which was read, has been rolled back",
                        previous.id
                    ))));
                };
                self.next_id = before.id + 1;
                self.previous = Some(before);
                self.find_next()
            }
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
        let Some(progress) = &mut self.progress else { return Ok(()) };
        match &self.before_compactions {
            // The snapshots that take their ids must not expire unread.
            Some(before) => progress.save(before.id + 1, Some(before.clone())),
            None => progress.save(self.next_id, self.previous.clone()),
        }
    }

    /// A file that is missing has usually gone with its snapshot.
    fn explain(&self, snapshot_id: i64, error: Error) -> Error {
        if error.kind() != ErrorKind::NotFound {
            return error;
        }
        match self.table.snapshots().find(snapshot_id) {
            Ok(None) => self.expired(snapshot_id),
            _ => self.for_consumer(error),
        }
    }

    fn expired(&self, id: i64) -> Error {
        let earliest_id = self
            .table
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

fn output_of(table: &LoadedTable, columns: Option<&[String]>) -> Result<Output> {
    let mut fields = chosen_fields(&table.schema().fields, columns)?;
    fields.push(table.layout().record_layout().fields()[RecordLayout::KIND].clone());
    Ok(Output::unfiltered(fields, Retracts::Keep))
}

impl Iterator for ChangeStream {
    type Item = Result<ChangeBatch>;

    /// After an error there are no more batches: going on would leave a gap.
    fn next(&mut self) -> Option<Self::Item> {
        let next = (!self.has_ended).then(|| self.next_changes().transpose()).flatten();
        self.has_ended = !matches!(next, Some(Ok(_)));
        self.waiter.stopper.count_batch();
        next
    }
}
