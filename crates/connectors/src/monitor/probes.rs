//! The threads that find out what takes a request to the store or to a broker. They last as long as
//! the process.

use std::thread;
use std::time::{Duration, Instant};

use alluvium::{BucketSummary, Table};
use alluvium_core::{Error, Result};

use super::Monitor;

const PAUSE: Duration = Duration::from_secs(1);
/// Another job may compact or write a table that this one leaves alone.
const MAX_COUNT_AGE: Duration = Duration::from_secs(60);

impl Monitor {
    pub(super) fn count_sorted_runs(&self) -> Result<()> {
        let monitor = self.clone();
        repeat("sorted-runs", PAUSE, move || {
            for table in monitor.take_uncounted() {
                match table.summary() {
                    Ok(summary) => monitor.update(table.name(), |own| {
                        let buckets = summary.iter().flat_map(|summary| &summary.buckets);
                        let most = buckets.map(BucketSummary::sorted_run_count).max();
                        own.figures.sorted_run_count = Some(most.unwrap_or(0));
                        let time_millis = summary.map(|summary| summary.time_millis);
                        own.figures.commit_millis = own.figures.commit_millis.max(time_millis);
                    }),
                    Err(error) => tracing::debug!(table = table.name(), "no sorted runs: {error}"),
                }
            }
        })
    }

    fn take_uncounted(&self) -> Vec<Table> {
        let mut tables = Vec::new();
        for own in self.0.figures.lock().tables.values_mut() {
            if own.count_time.is_none_or(|time| time.elapsed() > MAX_COUNT_AGE) {
                own.count_time = own.table.is_some().then(Instant::now);
                tables.extend(own.table.clone());
            }
        }
        tables
    }

    #[cfg(feature = "kafka")]
    pub(crate) fn probe(&self, input: &crate::kafka::KafkaInput) -> Result<()> {
        let probe = crate::kafka::LagProbe::new(input)?;
        self.0.figures.lock().source = Some(super::SourceFigures::new());
        let monitor = self.clone();
        repeat("lag", 2 * PAUSE, move || {
            let position = monitor.0.figures.lock().position.clone();
            let answer = probe.lag(position.as_deref());
            let Some(source) = &mut monitor.0.figures.lock().source else { return };
            match answer {
                Ok(lag) => {
                    source.answer_time = Instant::now();
                    source.lag = lag;
                }
                Err(_) => source.error_count += 1,
            }
        })
    }
}

fn repeat(name: &str, pause: Duration, work: impl Fn() + Send + 'static) -> Result<()> {
    let run = move || loop {
        work();
        thread::sleep(pause);
    };
    thread::Builder::new().name(name.into()).spawn::<_, ()>(run).map(drop).map_err(Error::io)
}
