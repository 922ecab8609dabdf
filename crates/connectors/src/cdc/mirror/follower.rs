//! The source of the pipeline that writes the running tables.

use std::sync::Arc;
use std::time::Instant;

use alluvium::Table;
use alluvium_core::{Error, Result};
use alluvium_runtime::{Reconfiguration, Source, SourceEvent, TableOpener};
use crossbeam_channel::Sender;

use super::Halt;
use super::applier::{Applier, Cause, Deferred, Followed, Rows, Step};
use super::columns::{Columns, check_options};
use super::positions::{JobPosition, TablePosition};
use super::reshaping::{self, Finding, Reshaping};
use super::survey::{Survey, Wanted};
use super::tables::{Shared, Stage, TableRecord};
use super::target::Target;
use crate::OnTruncate;
use crate::cdc::database::{Log, Point, Position, Reader, Shape, connection_lost};
use crate::cdc::event::Statement;

/// A table's new shapes, and the position after the statement that has brought them, if one has.
type Change = (Reshaping, Option<Position>);

pub(super) struct Follower {
    shared: Arc<Shared>,
    applier: Applier,
    /// Its `log` is the applier's, as of the last event.
    position: JobPosition,
    /// Where a job that ends does so.
    end: Option<Point>,
    has_opened: bool,
    /// The time of the last survey that it has acted on.
    survey_time: Option<Instant>,
    /// The tables to close, each with what is then to become of it. Without that, it stays closed.
    closing: Vec<(usize, Option<Change>)>,
    table_positions: Vec<(Arc<str>, String)>,
    /// Dropping it tells the supervisor that the follower changes nothing any more.
    _alive: Sender<()>,
}

impl Follower {
    pub(super) fn new(shared: Arc<Shared>, end: Option<Point>, alive: Sender<()>) -> Self {
        let position = shared.state().committed.clone();
        Self {
            applier: Applier::new(position.log.clone()),
            shared,
            position,
            end,
            has_opened: false,
            survey_time: None,
            closing: Vec::new(),
            table_positions: Vec::new(),
            _alive: alive,
        }
    }

    /// Comes between transactions. Says whether tables have to be opened or closed.
    fn tend(&mut self) -> Result<bool> {
        let mut state = self.shared.state();
        state.wants_survey |= std::mem::take(&mut self.applier.has_seen_statement);
        let has_arrivals = !self.has_opened || state.epoch > self.position.epoch;
        let survey = state.survey.clone();
        let requested = state.requested.clone();
        drop(state);
        if has_arrivals || !self.closing.is_empty() {
            return Ok(true);
        }
        let is_news = self.survey_time.replace(survey.time) != Some(survey.time);
        for index in (0..self.applier.tables.len()).filter(|_| is_news || !requested.is_empty()) {
            let table = &self.applier.tables[index];
            if table.is_active && requested.contains(table.name()) {
                self.halt(index, Halt::Copy("a resync is asked for".into()), None)?;
            } else if table.is_active && is_news && table.since <= survey.time {
                self.compare(index, &survey)?;
            }
        }
        for index in 0..self.applier.tables.len() {
            self.do_deferred(index)?;
        }
        Ok(!self.closing.is_empty())
    }

    fn do_deferred(&mut self, index: usize) -> Result<()> {
        let table = &mut self.applier.tables[index];
        let is_due = table.is_active;
        match table
            .deferred
            .take_if(|(point, _)| is_due && self.applier.position.point.covers(point))
        {
            None => Ok(()),
            Some((_, Deferred::Copy)) => self.halt(
                index,
                Halt::Copy("it has changed in a way that the log does not tell".into()),
                None,
            ),
            Some((_, Deferred::Removal)) => {
                table.is_active = false;
                self.closing.push((index, None));
                self.shared.remove(table.name())
            }
        }
    }

    /// From now on, only a person can have it copied again.
    fn keep_rows(&mut self, index: usize) -> Result<()> {
        let table = &mut self.applier.tables[index];
        table.has_history = true;
        self.shared
            .store(vec![TableRecord { has_history: true, ..self.shared.table(table.name()) }])
    }

    fn compare(&mut self, index: usize, survey: &Survey) -> Result<()> {
        let table = &mut self.applier.tables[index];
        // It keeps its first point, which a reader that is always behind reaches too.
        let earlier = table.deferred.take();
        let awaits_copy = matches!(earlier, Some((_, Deferred::Copy)));
        let await_log = |step| {
            earlier
                .filter(|(_, own)| *own == step)
                .or_else(|| Some((survey.observed.clone(), step)))
        };
        let Some(wanted) = survey.tables.get(table.name()) else {
            table.deferred = await_log(Deferred::Removal);
            return Ok(());
        };
        if let Err(error) = wanted.check() {
            return self.halt(index, error.into(), None);
        }
        if !wanted.shapes().map(|own| &own.name).eq(table.sources.iter().map(|own| &own.shape.name))
        {
            return self.halt(index, Halt::Copy("it has other source tables".into()), None);
        }
        let differing =
            wanted.shapes().enumerate().filter(|(inlet, own)| **own != table.sources[*inlet].shape);
        let finding =
            Finding { shapes: differing.collect(), observed: &survey.observed, statement: None };
        if finding.shapes.is_empty() {
            return Ok(());
        }
        if awaits_copy || self.shared.database.logs_statements() {
            table.deferred = await_log(Deferred::Copy);
            return Ok(());
        }
        self.reshape(index, &finding, None)
    }

    /// A new file under the same columns stems from TRUNCATE or VACUUM FULL, and the rows stay after both.
    fn ignore_new_files(&mut self, index: usize, finding: &Finding) -> Result<()> {
        for &(inlet, new) in &finding.shapes {
            let old = &mut self.applier.tables[index].sources[inlet].shape;
            if old.columns != new.columns || !old.is_rewritten_in(new) {
                continue;
            }
            for (oid, file) in &mut old.files {
                *file = *new.files.get(oid).unwrap_or(file);
            }
            // The log does not tell of a partition's truncation.
            if !old.attachments.is_empty() {
                self.keep_rows(index)?;
            }
        }
        Ok(())
    }

    /// `after` is the position after a statement that the log has brought.
    fn reshape(&mut self, index: usize, finding: &Finding, after: Option<Position>) -> Result<()> {
        if self.applier.tables[index].target.wanted.policy.options.on_truncate
            == Some(OnTruncate::Ignore)
        {
            self.ignore_new_files(index, finding)?;
        }
        let table = &self.applier.tables[index];
        let rewritten = || {
            let pairs =
                finding.shapes.iter().map(|&(inlet, new)| (&table.sources[inlet].shape, new));
            pairs.filter(|(old, new)| old.is_rewritten_in(new))
        };
        match reshaping::plan(table, finding, &self.applier.position.point, &*self.shared.database)
        {
            // The catalog cannot tell a truncation from other rewrites. The log can, but for a partition's.
            Err(Halt::Copy(_))
                if !table.target.wanted.applies_truncation() && rewritten().next().is_some() =>
            {
                let is_of_partition = |(old, new): (&Shape, &Shape)| {
                    !old.attachments.is_empty() && old.columns == new.columns
                };
                if rewritten().any(is_of_partition) {
                    self.keep_rows(index)?;
                }
                self.applier.tables[index].deferred =
                    Some((finding.observed.clone(), Deferred::Copy));
                Ok(())
            }
            Err(halt) => self.halt(index, halt, after.map(|own| own.point)),
            // It commits first, so that no restart meets rows of a shape that its record has forgotten.
            Ok(reshaping) => {
                self.applier.tables[index].is_active = false;
                self.closing.push((index, Some((reshaping, after))));
                Ok(())
            }
        }
    }

    /// Its record changes first, as the job's position is about to pass rows that it has not got.
    fn halt(&mut self, index: usize, halt: Halt, after: Option<Point>) -> Result<()> {
        let table = &mut self.applier.tables[index];
        table.is_active = false;
        self.closing.push((index, None));
        self.shared.halt(table.name(), halt, after)
    }

    fn overcome(&mut self, index: usize, cause: Cause, mark: Point, end: Position) -> Result<()> {
        let Shared { database, job, .. } = &*self.shared.clone();
        let wanted = self.applier.tables[index].target.wanted.clone();
        let look = || Survey::again(&**database, &job.routes, &[&wanted]);
        match cause {
            Cause::Halt(halt) => self.halt(index, halt, None),
            Cause::KeptRows => self.keep_rows(index),
            Cause::Replaced(reason) => self.halt(index, Halt::Copy(reason), Some(end.point)),
            Cause::Statement(inlet, statement) => {
                database.await_statement(&wanted.inlets[inlet].source.shape)?;
                self.follow_statement(index, (inlet, &statement), &look()?, (mark, end))
            }
            Cause::UnknownLayout => {
                self.compare(index, &look()?)?;
                if self.applier.tables[index].is_active {
                    self.halt(
                        index,
                        Halt::Copy("its columns or partitions have changed more than once".into()),
                        None,
                    )?;
                }
                Ok(())
            }
        }
    }

    fn follow_statement(
        &mut self,
        index: usize,
        (inlet, statement): (usize, &Statement),
        survey: &Survey,
        (mark, end): (Point, Position),
    ) -> Result<()> {
        let table = &mut self.applier.tables[index];
        let source = &table.sources[inlet];
        let new = survey
            .tables
            .get(table.name())
            .and_then(|own| own.shapes().find(|new| new.name == source.shape.name));
        // The shape may then be of a later moment than some rows that were read under it.
        let is_overtaken = statement.may_change_columns() && source.observed.covers(&mark);
        let Some(new) = new.filter(|_| !is_overtaken) else {
            return self.halt(
                index,
                Halt::Copy("its columns have changed more than once".into()),
                Some(end.point),
            );
        };
        // Other names stem from a later statement, at which the rest is compared too.
        let has_other_names = !new.columns.iter().map(|own| &own.name).eq(source
            .shape
            .columns
            .iter()
            .map(|own| &own.name));
        if !statement.may_change_columns() && (*new == source.shape || has_other_names) {
            table.has.add(&mark);
            return Ok(());
        }
        self.reshape(
            index,
            &Finding {
                shapes: vec![(inlet, new)],
                observed: &survey.observed,
                statement: Some(statement),
            },
            Some(end),
        )
    }

    fn take_rows(&mut self, rows: Rows) -> Result<SourceEvent> {
        for (index, halt) in rows.halts {
            self.halt(index, halt, None)?;
        }
        if rows.is_spoilt {
            return Err(connection_lost(
                "a table has stopped within a transaction, which is read again for the others",
            ));
        }
        self.table_positions = rows.positions;
        self.position.log = self.applier.position.clone();
        self.position.furthest.add(&self.position.log);
        Ok(SourceEvent::Batches(rows.batches))
    }

    fn start_reading(&mut self) -> Result<()> {
        let Shared { database, job, .. } = &*self.shared;
        let routes = job.routes.clone();
        let reader = database.read_log(
            &self.applier.position,
            Reader::Job,
            Arc::new(move |name| routes.takes(name)),
        )?;
        let shared = self.shared.clone();
        self.applier.read(Log::start(
            reader,
            move || Some(shared.state().confirmed()),
            job.catalog.context(),
        )?);
        Ok(())
    }

    /// The table is closed. If a crash comes between its alteration and its record, it is copied again.
    fn alter(
        &mut self,
        index: usize,
        (change, after): Change,
        opener: &mut dyn TableOpener,
    ) -> Result<(), Halt> {
        let Reshaping { wanted, sources, columns, alteration } = change;
        let mut record = self.shared.table(wanted.name());
        let mut has = self.applier.tables[index].has.clone();
        if let Stage::Following { from, .. } = &mut record.stage {
            let reached = after.unwrap_or(self.applier.position.clone());
            *from = reached.including(&has);
            has.clone_from(&from.point);
        }
        if !alteration.is_empty() {
            let interim = TableRecord { rules_hash: 0, ..record.clone() };
            self.shared.store(vec![interim])?;
            wanted.location.alter(&alteration).map_err(|error| {
                if error.is_transient() {
                    error.into()
                } else {
                    Halt::Copy(format!("it cannot be altered ({error})"))
                }
            })?;
            tracing::warn!(table = wanted.name(), "its columns are altered as its source's were");
        }
        record.sources.clone_from(&sources);
        self.shared.store(vec![record])?;
        let target =
            Target::new(&wanted.location.open()?, wanted.into(), columns.needs_whole_old_rows)?;
        opener.open(&target.table)?;
        self.applier.add(Followed::new(target, sources, has));
        Ok(())
    }

    /// Opens the tables that have been handed over, and goes back to the earliest of them.
    fn admit(&mut self, opener: &mut dyn TableOpener) -> Result<()> {
        let state = self.shared.state();
        let epoch = state.epoch;
        let survey = state.survey.clone();
        let is_due = |own: &&Arc<TableRecord>| {
            own.joins_at(self.position.epoch).is_some()
                || !self.has_opened && matches!(own.stage, Stage::Following { .. })
        };
        let records = Vec::from_iter(state.tables.values().filter(is_due).cloned());
        drop(state);
        let mut start = self.applier.position.clone();
        for table in &mut self.applier.tables {
            table.has.add(&start.point);
        }
        for record in records {
            // The log may still have changes of a source table that is gone.
            let former = || self.shared.job.routes.as_recorded(&record).map(Arc::new);
            let Some(wanted) = survey.tables.get(&record.table).cloned().or_else(former) else {
                self.shared.remove(&record.table)?;
                continue;
            };
            if let Err(halt) = self.open(&record, &wanted, survey.time, opener) {
                self.shared.halt(&record.table, halt, None)?;
            } else if let Some(from) = record.joins_at(self.position.epoch) {
                start = start.earlier(from);
            }
        }
        if start != self.applier.position {
            self.applier.go_back(start.clone());
        }
        self.position.log = start;
        self.position.epoch = epoch;
        self.has_opened = true;
        self.survey_time = None;
        Ok(())
    }

    fn open(
        &mut self,
        record: &TableRecord,
        present: &Wanted,
        since: Instant,
        opener: &mut dyn TableOpener,
    ) -> Result<(), Halt> {
        let Stage::Following { from, identifier, .. } = &record.stage else { return Ok(()) };
        present.check()?;
        let wanted = present
            .with_shapes(&record.sources)
            .ok_or_else(|| Halt::Copy("it has other source tables".into()))?;
        let table =
            wanted.location.find()?.ok_or_else(|| Halt::Copy("it has been dropped".into()))?;
        let target = fitting_target(&table, wanted, record)?;
        if record.joins_at(self.position.epoch).is_some() {
            opener.admit(&record.table, *identifier);
        }
        let own = opener.open(&target.table)?;
        self.shared.state().open.insert(record.table.clone());
        let mut has = from.point.clone();
        if record.joins_at(self.position.epoch).is_none() {
            has.add(&self.position.log.point);
        }
        has.add(&TablePosition::parse(own.as_deref())?.log.unwrap_or(from.point.clone()));
        self.position.furthest.add(from);
        self.position.furthest.end.add(&has);
        let mut followed = Followed::new(target, record.sources.clone(), has);
        followed.since = since;
        self.applier.add(followed);
        Ok(())
    }
}

/// Halts unless the table is what its record and the job's settings say.
fn fitting_target(table: &Table, wanted: Wanted, record: &TableRecord) -> Result<Target, Halt> {
    let columns = Columns::of(&wanted, Some(table.schema()), wanted.policy.evolution)?;
    let unfit = || {
        Halt::Copy(
            "its columns or options are not those that its source and the job call for".into(),
        )
    };
    if record.rules_hash != wanted.rules_hash() || !columns.fit(table.schema()) {
        return Err(unfit());
    }
    let target = Target::new(table, wanted.into(), columns.needs_whole_old_rows)
        .map_err(|_: Error| unfit())?;
    check_options(&table.schema().options)?;
    Ok(target)
}

impl Source for Follower {
    fn next_event(&mut self, _: usize) -> Result<SourceEvent> {
        loop {
            if !self.applier.is_within_transaction() && self.tend()? {
                let closed =
                    self.closing.iter().map(|(index, _)| self.applier.tables[*index].name().into());
                return Ok(SourceEvent::Reconfigure(Reconfiguration {
                    closed: closed.collect(),
                    committed: Vec::new(),
                }));
            }
            let is_at_end =
                self.end.as_ref().is_some_and(|end| self.applier.position.point.covers(end));
            if is_at_end && self.shared.state().is_settled(self.position.epoch) {
                return Ok(SourceEvent::End);
            }
            if !is_at_end && !self.applier.is_reading() {
                self.start_reading()?;
            }
            match self.applier.step(self.end.as_ref())? {
                Step::Idle => return Ok(SourceEvent::Idle),
                Step::Rows(rows) => return self.take_rows(rows),
                Step::Obstacle { table, cause, mark, end } => {
                    self.overcome(table, cause, mark, end)?
                }
            }
        }
    }

    fn reconfigure(&mut self, opener: &mut dyn TableOpener) -> Result<()> {
        for (index, change) in std::mem::take(&mut self.closing) {
            let name = self.applier.tables[index].name().to_owned();
            match change.map(|change| self.alter(index, change, opener)) {
                Some(Ok(())) => continue,
                Some(Err(halt)) => self.shared.halt(&name, halt, None)?,
                None => {}
            }
            self.shared.state().open.remove(&name);
        }
        self.admit(opener)
    }

    fn is_within_transaction(&self) -> bool {
        self.applier.is_within_transaction()
    }

    fn position(&self) -> Option<String> {
        Some(self.position.text())
    }

    fn take_table_positions(&mut self) -> Vec<(Arc<str>, String)> {
        std::mem::take(&mut self.table_positions)
    }

    /// The supervisor has read the journal's position.
    fn resume(&mut self, _: Option<&str>, _: Option<&str>) -> Result<()> {
        Ok(())
    }
}
