//! Applies a stretch of the log to tables that have been copied, beside the follower.

use std::collections::BTreeMap;
use std::sync::Arc;

use alluvium_core::Result;
use alluvium_runtime::{
    JournalSpec, Pipeline, Reconfiguration, Replay, Source, SourceEvent, TableOpener,
};
use parking_lot::Mutex;

use super::Halt;
use super::applier::{Applier, Cause, Followed, Step};
use super::positions::{JobPosition, TablePosition};
use super::tables::Shared;
use crate::cdc::database::{Log, Point, Position, Reader, connection_lost};

/// By table, how far it has got, and why no further if that is short of the end.
pub(super) type Reached = BTreeMap<String, (Position, Option<Halt>)>;

struct CatchUp {
    applier: Applier,
    end: Point,
    has_opened: bool,
    table_positions: Vec<(Arc<str>, String)>,
    reached: Arc<Mutex<Reached>>,
}

/// Each table comes with the position that it has all up to.
pub(super) fn run(
    shared: &Shared,
    tables: Vec<(Followed, Position)>,
    end: &Point,
) -> Result<Reached> {
    let Shared { job, database, stopper, .. } = shared;
    let reached = Reached::from_iter(
        tables.iter().map(|(table, from)| (table.name().to_owned(), (from.clone(), None))),
    );
    let start =
        tables.iter().map(|(_, from)| from.clone()).reduce(|earliest, own| earliest.earlier(&own));
    let Some(start) = start.filter(|start| !start.point.covers(end)) else { return Ok(reached) };
    let names = std::collections::HashSet::<_>::from_iter(
        tables.iter().flat_map(|(own, _)| &own.sources).map(|own| own.shape.name.clone()),
    );
    let reader =
        database.read_log(&start, Reader::Other, Arc::new(move |name| names.contains(name)))?;
    let mut applier = Applier::new(start);
    applier.read(Log::start(reader, || None, job.catalog.context())?);
    for (table, _) in tables {
        applier.add(table);
    }
    let identifiers = reached.keys().map(|name| (name.clone(), 0)).collect();
    let replay = Replay::new(None, identifiers, JobPosition::at(end.clone().into()).text());
    let reached = Arc::new(Mutex::new(reached));
    let source = CatchUp {
        applier,
        end: end.clone(),
        has_opened: false,
        table_positions: Vec::new(),
        reached: reached.clone(),
    };
    let pipeline = Pipeline::new([])
        .journal(Some(JournalSpec { replay: Some(replay), ..job.journal_spec() }))
        .job(Some(job.job.clone()))
        .parallelism(job.parallelism)
        .commit_policy(job.policy);
    let outcome = stopper.watch(pipeline.control(), || pipeline.run(source));
    stopper.cancellation.check()?;
    let reached = std::mem::take(&mut *reached.lock());
    let Err(error) = outcome else { return Ok(reached) };
    // A table that has failed within a transaction would do so again.
    for (table, (_, halt)) in reached {
        halt.map_or(Ok(()), |halt| shared.halt(&table, halt, None))?;
    }
    Err(error)
}

impl CatchUp {
    /// The table has all up to this position.
    fn leave(&mut self, index: usize, position: &Position, halt: Option<Halt>) {
        let table = &mut self.applier.tables[index];
        table.is_active = false;
        self.reached.lock().insert(table.name().to_owned(), (position.including(&table.has), halt));
    }
}

impl Source for CatchUp {
    fn next_event(&mut self, _: usize) -> Result<SourceEvent> {
        if !self.has_opened {
            return Ok(SourceEvent::Reconfigure(Reconfiguration::default()));
        }
        let position = self.applier.position.clone();
        let active =
            || (0..self.applier.tables.len()).filter(|&index| self.applier.tables[index].is_active);
        if !self.applier.is_within_transaction()
            && (position.point.covers(&self.end) || active().next().is_none())
        {
            for index in Vec::from_iter(active()) {
                self.leave(index, &position, None);
            }
            return Ok(SourceEvent::End);
        }
        match self.applier.step(Some(&self.end))? {
            Step::Idle => return Ok(SourceEvent::Idle),
            Step::Rows(rows) => {
                for (index, halt) in rows.halts {
                    self.leave(index, &position, Some(halt));
                }
                if rows.is_spoilt {
                    return Err(connection_lost("a table has stopped within a transaction"));
                }
                self.table_positions = rows.positions;
                return Ok(SourceEvent::Batches(rows.batches));
            }
            // The shapes are compared afterwards, and by the follower.
            Step::Obstacle { table, cause: Cause::Statement(_, statement), mark, .. }
                if !statement.may_change_columns() =>
            {
                self.applier.tables[table].has.add(&mark);
            }
            Step::Obstacle { table, cause, .. } => {
                self.leave(table, &position, Some(cause.into_halt()))
            }
        }
        Ok(SourceEvent::Idle)
    }

    fn reconfigure(&mut self, opener: &mut dyn TableOpener) -> Result<()> {
        for table in &mut self.applier.tables {
            let own = TablePosition::parse(opener.open(&table.target.table)?.as_deref())?;
            table.has.add(&own.log.unwrap_or(table.has.clone()));
        }
        self.has_opened = true;
        Ok(())
    }

    fn is_within_transaction(&self) -> bool {
        self.applier.is_within_transaction()
    }

    fn position(&self) -> Option<String> {
        Some(JobPosition::at(self.applier.position.clone()).text())
    }

    fn take_table_positions(&mut self) -> Vec<(Arc<str>, String)> {
        std::mem::take(&mut self.table_positions)
    }

    /// Each table tells its own position when it is opened.
    fn resume(&mut self, _: Option<&str>, _: Option<&str>) -> Result<()> {
        Ok(())
    }
}
