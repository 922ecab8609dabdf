//! `compact --watch`: takes the tables in turn, round after round, so that all share one budget.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use alluvium::{Cancellation, CompactionWatch, Error, ErrorKind, Result, Table};
use alluvium_connectors::{Monitor, TableState};
use alluvium_runtime::TableCommit;

use super::compact::{compaction, print};
use super::many_tables::Tables;
use crate::arguments::CompactCommand;
use crate::output::{progress, terminal};

const CANCELLATION_CHECK_INTERVAL: Duration = Duration::from_millis(50);
/// How often new tables are looked for, and those that have failed are tried again.
const LISTING_INTERVAL: Duration = Duration::from_secs(5);

struct Watcher<'w> {
    command: &'w CompactCommand,
    tables: &'w Tables<'w>,
    cancellation: &'w Cancellation,
    monitor: Monitor,
    /// By name, each table's compaction, or why it has none.
    watched: BTreeMap<String, Result<(Table, CompactionWatch), String>>,
}

pub(super) fn run(
    command: &CompactCommand,
    tables: &Tables,
    cancellation: &Cancellation,
) -> Result<()> {
    let monitor = Monitor::new(tables.catalog.context());
    let mut watcher = Watcher { command, tables, cancellation, monitor, watched: BTreeMap::new() };
    watcher.list()?;
    progress::serve_metrics(&watcher.monitor, command.metrics_address.as_deref())?;
    watcher.monitor.note_start();
    let location =
        (!tables.is_pattern()).then(|| tables.catalog.resolve(tables.name)).transpose()?;
    let name = location.as_ref().map_or(tables.name, |own| own.name());
    terminal::note(&format!("Watching {name}; stop with Ctrl-C"));
    match watcher.watch() {
        Err(error) if error.kind() == ErrorKind::Cancelled => Ok(()),
        ended => ended,
    }
}

impl Watcher<'_> {
    fn watch(&mut self) -> Result<()> {
        let mut listing_time = Instant::now();
        loop {
            let start = Instant::now();
            if self.tables.is_pattern() && listing_time.elapsed() >= LISTING_INTERVAL {
                listing_time = start;
                if let Err(error) = self.list() {
                    tracing::warn!("new tables will be looked for again: {error}");
                }
            }
            for name in Vec::from_iter(self.watched.keys().cloned()) {
                self.cancellation.check()?;
                self.round(&name).or_else(|error| self.fail(&name, error))?;
            }
            while start.elapsed() < self.command.interval {
                self.cancellation.check()?;
                std::thread::sleep(CANCELLATION_CHECK_INTERVAL.min(self.command.interval));
            }
            self.cancellation.check()?;
        }
    }

    fn list(&mut self) -> Result<()> {
        let names = self.tables.list()?;
        for (gone, _) in self.watched.extract_if(.., |name, _| !names.contains(name)) {
            self.monitor.forget_table(&gone);
        }
        for name in names {
            if self.watched.get(&name).is_none_or(Result::is_err) {
                self.open(&name).or_else(|error| self.fail(&name, error))?;
            }
        }
        Ok(())
    }

    fn open(&mut self, name: &str) -> Result<()> {
        let table = self.tables.open(name)?;
        let mut watch = compaction(self.command, &table, self.cancellation).start_watch()?;
        // A table that has failed stays stopped until a round of it succeeds.
        if self.watched.contains_key(name) {
            compact(self.command, &table, &mut watch, &self.monitor)?;
        }
        self.monitor.note_table(&table);
        self.monitor.set_state(table.name(), TableState::Running, None);
        self.watched.insert(name.to_owned(), Ok((table, watch)));
        Ok(())
    }

    fn round(&mut self, name: &str) -> Result<()> {
        match self.watched.get_mut(name) {
            Some(Ok((table, watch))) => compact(self.command, table, watch, &self.monitor),
            _ => Ok(()),
        }
    }

    /// Of several tables, one that fails stops alone.
    fn fail(&mut self, name: &str, error: Error) -> Result<()> {
        if !self.tables.is_pattern() || error.kind() == ErrorKind::Cancelled {
            return Err(error);
        }
        let reason = error.to_string();
        let earlier = self.watched.insert(name.to_owned(), Err(reason.clone()));
        if earlier.and_then(Result::err).as_ref() != Some(&reason) {
            tracing::error!(table = name, "it is not compacted: {reason}");
        }
        self.monitor.set_state(name, TableState::Stopped, Some(reason));
        Ok(())
    }
}

fn compact(
    command: &CompactCommand,
    table: &Table,
    watch: &mut CompactionWatch,
    monitor: &Monitor,
) -> Result<()> {
    let Some(report) = watch.round()? else { return Ok(()) };
    monitor.note_commit(
        table.name(),
        TableCommit { snapshot_id: report.snapshot_id, ..<_>::default() },
    );
    // A closed pipe is no reason to stop compacting.
    _ = print(command, table, &report, None);
    Ok(())
}
