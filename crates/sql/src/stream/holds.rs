//! The consumers that keep a job's sources from expiring the snapshots which it has yet to read.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use alluvium::Table;
use alluvium_connectors::fingerprint;
use alluvium_core::Result;

/// A consumer that lags only keeps more, so it is not written for each refresh.
const ADVANCE_INTERVAL: Duration = Duration::from_secs(5);
/// A consumer is written again this often, so that `consumer.expiration-time` does not take it.
const RENEWAL_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub(super) struct Holds {
    consumer: String,
    by_location: HashMap<String, Hold>,
}

#[derive(Debug)]
struct Hold {
    table: Table,
    needed_id: i64,
    written_id: i64,
    written_at: Instant,
}

impl Holds {
    pub(super) fn new(consumer: String) -> Self {
        Self { consumer, by_location: HashMap::new() }
    }

    /// Keeps this snapshot and the later ones.
    pub(super) fn keep(&mut self, table: &Table, id: i64) -> Result<()> {
        let clock = table.context().clock();
        if let Some(hold) = self.by_location.get_mut(table.location()) {
            hold.needed_id = id;
            let interval = if hold.written_id == id { RENEWAL_INTERVAL } else { ADVANCE_INTERVAL };
            if hold.written_id <= id && clock.since(hold.written_at) < interval {
                return Ok(());
            }
        }
        table.hold_snapshots(&self.consumer, Some(id))?;
        let hold = Hold {
            table: table.clone(),
            needed_id: id,
            written_id: id,
            written_at: clock.instant(),
        };
        self.by_location.insert(table.location().into(), hold);
        Ok(())
    }

    /// Brings the consumers that lag up to date.
    pub(super) fn finish(self) -> Result<()> {
        for hold in self.by_location.into_values().filter(|own| own.written_id != own.needed_id) {
            hold.table.hold_snapshots(&self.consumer, Some(hold.needed_id))?;
        }
        Ok(())
    }
}

/// People see it among a source's consumers, where it must tell the job and differ for each of its tables.
pub(super) fn consumer_name(job: &str, table: &Table) -> String {
    let plain = job.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).take(60);
    format!(
        "{}-{}",
        String::from_iter(plain),
        &fingerprint(&format!("{job} {}", table.location()))[..8]
    )
}
