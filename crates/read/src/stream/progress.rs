use std::time::{Duration, Instant};

use alluvium_core::Result;
use alluvium_format::{ConsumerStore, TableStore};

/// A consumer's place in the table, which also keeps the snapshots from there on.
#[derive(Debug)]
pub(super) struct Progress {
    consumers: ConsumerStore,
    id: String,
    /// Whether this process has saved a place yet, which, and when.
    saved: Option<(i64, Instant)>,
    /// A consumer that is not written for `consumer.expiration-time` is deleted.
    renewal_interval: Duration,
}

impl Progress {
    pub(super) fn new(store: &TableStore, id: &str) -> Self {
        let renewal_interval =
            store.options().upkeep.consumer_lifetime.map_or(Duration::MAX, |lifetime| lifetime / 4);
        Self { consumers: store.consumers(), id: id.into(), saved: None, renewal_interval }
    }

    pub(super) fn stored(&self) -> Result<Option<i64>> {
        self.consumers.next_snapshot_id(&self.id)
    }

    pub(super) fn renewal_interval(&self) -> Duration {
        self.renewal_interval
    }

    /// Keeps a snapshot whose whole state is being read. Under the consumer's own id, that would make
    /// a restart skip the rest of the state.
    pub(super) fn hold(&self, snapshot_id: i64) -> Result<()> {
        self.consumers.delete(&self.id)?;
        self.consumers.set(&self.holder_id(), snapshot_id)
    }

    pub(super) fn save(&mut self, next_snapshot_id: i64) -> Result<()> {
        if self.saved.is_some_and(|(id, time)| {
            id == next_snapshot_id && time.elapsed() < self.renewal_interval
        }) {
            return Ok(());
        }
        self.consumers.set(&self.id, next_snapshot_id)?;
        match self.saved.replace((next_snapshot_id, Instant::now())) {
            None => self.consumers.delete(&self.holder_id()),
            Some(_) => Ok(()),
        }
    }

    fn holder_id(&self) -> String {
        format!("{}.starting", self.id)
    }
}
