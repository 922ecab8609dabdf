use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use alluvium::Table;
use alluvium_core::{Cancellation, Error, ErrorKind, Result, catch_panic};
use crossbeam_channel::{Receiver, Sender, bounded};
use parking_lot::Mutex;

use crate::JobListener;

/// Watches and stops a running job from another thread. Clones control the same job.
#[derive(Debug, Clone)]
pub struct JobControl(Arc<State>);

#[derive(Debug)]
struct State {
    progress: Mutex<Progress>,
    tables: Mutex<Vec<Table>>,
    listeners: Mutex<Vec<Arc<dyn JobListener>>>,
    /// The first failure; the others follow from it.
    failure: Mutex<Option<Error>>,
    is_stopping: AtomicBool,
    /// The source has read rows, and waits for room to send them or for their table.
    is_source_held: AtomicBool,
    /// Part of the input must never be committed.
    needs_all_input: AtomicBool,
    cancellation: Cancellation,
    wake_router: (Sender<()>, Receiver<()>),
}

/// What a job has done so far.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// Rows taken from the source.
    pub read_row_count: u64,
    /// The number of them that are committed.
    pub committed_row_count: u64,
    /// Commits that published a snapshot.
    pub commit_count: u64,
    /// How long those took.
    pub commit_time: Duration,
    /// The newest snapshot that the job published.
    pub snapshot_id: Option<i64>,
}

impl JobControl {
    pub(crate) fn new() -> Self {
        Self(Arc::new(State {
            progress: Mutex::default(),
            tables: Mutex::default(),
            listeners: Mutex::default(),
            failure: Mutex::default(),
            is_stopping: false.into(),
            is_source_held: false.into(),
            needs_all_input: false.into(),
            cancellation: Cancellation::default(),
            wake_router: bounded(1),
        }))
    }

    /// The counts as of now. They stay readable after the job has ended, also by a failure.
    pub fn progress(&self) -> Progress {
        *self.0.progress.lock()
    }

    /// The tables that the job writes now.
    pub fn tables(&self) -> Vec<Table> {
        self.0.tables.lock().clone()
    }

    pub(crate) fn table_count(&self) -> usize {
        self.0.tables.lock().len()
    }

    /// Adds a listener, which is best done before the job runs.
    pub fn listen(&self, listener: Arc<dyn JobListener>) {
        self.0.listeners.lock().push(listener);
    }

    pub(crate) fn tell(&self, news: impl Fn(&dyn JobListener)) {
        let listeners = self.0.listeners.lock().clone();
        for listener in listeners {
            news(&*listener);
        }
    }

    /// `None` while the job has no table.
    pub(crate) fn planned_batch_size_bytes(&self) -> Option<usize> {
        Some(self.0.tables.lock().first()?.context().memory_plan().input_batch_size_bytes)
    }

    pub(crate) fn set_source_held(&self, is_held: bool) {
        self.0.is_source_held.store(is_held, SeqCst);
    }

    pub(crate) fn is_source_held(&self) -> bool {
        self.0.is_source_held.load(SeqCst)
    }

    pub(crate) fn note_table(&self, table: &Table) {
        self.tell(|listener| listener.opened(table));
        let mut tables = self.0.tables.lock();
        match tables.iter_mut().find(|known| known.name() == table.name()) {
            Some(known) => *known = table.clone(),
            None => tables.push(table.clone()),
        }
    }

    /// Ends the job as if its input had ended: what it has read is committed. An overwrite is
    /// cancelled instead.
    pub fn stop(&self) {
        if self.0.needs_all_input.load(Relaxed) {
            return self.cancel();
        }
        self.0.is_stopping.store(true, Relaxed);
        self.wake();
    }

    /// Ends the job with [`ErrorKind::Cancelled`], dropping what is not committed.
    pub fn cancel(&self) {
        self.0.cancellation.cancel();
        self.wake();
    }

    pub(crate) fn require_all_input(&self) {
        self.0.needs_all_input.store(true, Relaxed);
    }

    pub(crate) fn update_progress(&self, update: impl FnOnce(&mut Progress)) {
        update(&mut self.0.progress.lock());
    }

    /// Whether [`Self::stop`] was called, so that input may be left.
    pub fn is_stopping(&self) -> bool {
        self.0.is_stopping.load(Relaxed)
    }

    pub(crate) fn cancellation(&self) -> &Cancellation {
        &self.0.cancellation
    }

    /// Receives whenever the job is stopped, cancelled or failed.
    pub(crate) fn wake_ups(&self) -> &Receiver<()> {
        &self.0.wake_router.1
    }

    pub(crate) fn result(&self) -> Result<()> {
        self.0.failure.lock().clone().map_or(Ok(()), Err)
    }

    /// Runs part of a task, and makes its error or panic the job's. Says whether it succeeded.
    pub(crate) fn supervise(&self, task: impl FnOnce() -> Result<()>) -> bool {
        let Err(error) = catch_panic(ErrorKind::Internal, task) else { return true };
        self.0.failure.lock().get_or_insert(error);
        self.wake();
        false
    }

    fn wake(&self) {
        // A full channel has woken the router already.
        let _ = self.0.wake_router.0.try_send(());
    }
}
