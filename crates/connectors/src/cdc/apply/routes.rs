//! Finds each event's targets, and adds those that a new source table brings.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use alluvium_core::{Error, Result};

use super::Targets;
use super::destination::{Outlet, Router};
use super::source_tables::{SourceName, SourceTable, SourceTables};
use super::target::Gap;
use crate::cdc::event::{Change, ChangeEvent};

#[derive(Debug, Default)]
pub(in crate::cdc) struct Routes {
    /// All that the job has met, also those that it leaves out.
    pub sources: SourceTables,
    /// How many of them this run was the first to meet.
    pub met_count: usize,
    /// Those whose events an ingest has passed over. Its tables would lack them, were they taken later.
    pub passed_over: BTreeSet<SourceName>,
    /// The sources, by the tables that they go to.
    sources_by_table: HashMap<String, Vec<SourceTable>>,
    /// The routes of each source table follow each other.
    list: Vec<Route>,
    by_source: HashMap<SourceTable, Range<usize>>,
    last: Option<(SourceTable, Range<usize>)>,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Route {
    pub target: usize,
    /// The index of its outlet among those of the source table.
    pub branch: usize,
}

impl Routes {
    #[inline]
    pub(super) fn get(&self, index: usize) -> Route {
        self.list[index]
    }

    pub(super) fn sources_of(&self, table: &str) -> &[SourceTable] {
        self.sources_by_table.get(table).map_or(&[], Vec::as_slice)
    }

    /// Whether a table has rows of several source tables, or of several topics.
    pub(super) fn is_shared(&self, table: &str) -> bool {
        self.sources_of(table).split_first().is_some_and(|(first, others)| {
            let differs = |own: &SourceTable| {
                own.topic != first.topic || own.name.first_difference(&first.name).is_some()
            };
            others.iter().any(differs)
        })
    }

    /// Makes each source table find its targets again.
    pub(super) fn forget(&mut self) {
        self.by_source.clear();
        self.last = None;
    }

    fn note(&mut self, source: &SourceTable, table: &str) {
        let known = self.sources_by_table.entry(table.to_owned()).or_default();
        if !known.contains(source) {
            known.push(source.clone());
        }
    }

    fn push(&mut self, routes: Vec<Route>) -> Range<usize> {
        let start = self.list.len();
        self.list.extend(routes);
        start..self.list.len()
    }
}

impl Targets {
    /// Takes what a job's position says of its earlier runs.
    pub(in crate::cdc) fn resume_routes(
        &mut self,
        sources: SourceTables,
        passed_over: BTreeSet<SourceName>,
    ) -> Result<()> {
        for source in &sources.0 {
            for outlet in self.router.outlets(&source.name).unwrap_or_default() {
                if passed_over.contains(&source.name) {
                    return Err(lacks_history(&source.name, &outlet.table));
                }
                self.routes.note(source, &outlet.table);
            }
        }
        self.routes.sources = sources;
        self.routes.passed_over = passed_over;
        Ok(())
    }

    /// The indices of an event's routes. It has none if it has no changes or its table is left out.
    #[inline]
    pub(super) fn route_event(
        &mut self,
        event: &mut ChangeEvent,
        topic: Option<&str>,
    ) -> Result<Range<usize>> {
        match (event.changes.first(), topic) {
            (None, _) => Ok(0..0),
            (Some(Change::Tombstone(_)), Some(topic)) => self.route_tombstone(event, topic),
            (Some(Change::Alter(_)), _) => self.route_statement(event.table_name(), topic),
            _ => self.route(event.table_name(), topic),
        }
    }

    /// The tables of a message that cannot be read, if its topic has had only one source table.
    pub(in crate::cdc) fn tables_of_topic(&self, topic: &str) -> Option<Vec<String>> {
        let name = self.routes.sources.only_name_in(topic).ok()??;
        let tables = self.router.outlets(&name).ok()?.into_iter().map(|outlet| outlet.table);
        Some(tables.filter(|table| !self.stopped.contains(table)).collect())
    }

    /// Producers send the statements of tables whose rows they leave out, so one never brings a table.
    fn route_statement(
        &mut self,
        parts: [Option<&str>; 3],
        topic: Option<&str>,
    ) -> Result<Range<usize>> {
        let source = SourceTable { name: SourceName::of(parts), topic: topic.map(str::to_owned) };
        let mut routes = Vec::new();
        let outlets = self.router.outlets(&source.name).unwrap_or_default();
        for (branch, outlet) in outlets.into_iter().enumerate() {
            let Ok((location, _)) = &outlet.place else { continue };
            let is_known = self.index_of(&outlet.table).is_some();
            if self.stopped.contains(&outlet.table)
                || self.check_alone(&source, &outlet).is_err()
                || !is_known && !location.exists()?
            {
                continue;
            }
            routes.push(Route { target: self.target_of(outlet)?, branch });
        }
        Ok(self.routes.push(routes))
    }

    #[inline]
    fn route(&mut self, parts: [Option<&str>; 3], topic: Option<&str>) -> Result<Range<usize>> {
        if let Some((source, routes)) = &self.routes.last
            && source.name.parts() == parts
            && source.topic.as_deref() == topic
        {
            return Ok(routes.clone());
        }
        let source = SourceTable { name: SourceName::of(parts), topic: topic.map(str::to_owned) };
        let known = self.routes.by_source.get(&source).cloned();
        let routes = known.map_or_else(|| self.new_routes(&source), Ok)?;
        self.routes.last = Some((source, routes.clone()));
        Ok(routes)
    }

    /// A tombstone belongs to the table whose rows the topic has had. One that comes before the first
    /// of those is noted as a source without a name.
    fn route_tombstone(&mut self, event: &mut ChangeEvent, topic: &str) -> Result<Range<usize>> {
        if !self.routes_by_name() {
            return self.route([None; 3], Some(topic));
        }
        let Some(name) = self.routes.sources.only_name_in(topic)? else {
            self.routes.sources.0.insert(SourceTable::nameless(Some(topic)));
            return Ok(0..0);
        };
        event.table = name.0.map(|part| part.map(Into::into));
        self.route(event.table_name(), Some(topic))
    }

    fn routes_by_name(&self) -> bool {
        self.router.is_routed() || !self.router.patterns().is_empty()
    }

    fn new_routes(&mut self, source: &SourceTable) -> Result<Range<usize>> {
        let outlets = self.router.outlets(&source.name)?;
        if outlets.is_empty() && matches!(self.router, Router::Flags(..)) {
            self.routes.passed_over.insert(source.name.clone());
        }
        let mut routes = Vec::new();
        let mut tables = Vec::new();
        for (branch, outlet) in outlets.into_iter().enumerate() {
            if !self.stopped.contains(&outlet.table) {
                self.check_alone(source, &outlet).map_err(|error| error.of_table(&outlet.table))?;
                tables.push(outlet.table.clone());
                routes.push(Route { target: self.target_of(outlet)?, branch });
            }
        }
        let nameless = SourceTable::nameless(source.topic.as_deref());
        let has_missed_tombstones =
            self.routes_by_name() && self.routes.sources.0.remove(&nameless);
        self.routes.met_count += usize::from(self.routes.sources.0.insert(source.clone()));
        for (route, name) in routes.iter().zip(&tables) {
            self.routes.note(source, name);
            let target = &mut self.list[route.target];
            target.is_shared = self.routes.is_shared(name);
            if let Some(table) = target.table.as_ref().filter(|_| has_missed_tombstones) {
                target.gap = table.latest_snapshot_id()?.map(|_| Gap::FirstTombstones);
            }
        }
        let routes = self.routes.push(routes);
        self.routes.by_source.insert(source.clone(), routes.clone());
        Ok(routes)
    }

    fn check_alone(&self, source: &SourceTable, outlet: &Outlet) -> Result<()> {
        let others = self.routes.sources_of(&outlet.table).iter().map(|own| &own.name);
        self.router.check_alone(&source.name, others, outlet)
    }
}

fn lacks_history(source: &SourceName, table: &str) -> Error {
    let source = source.dotted();
    Error::invalid_argument(format!(
        "the job has passed over the events of {source} so far, so table {table} would lack them; leave \
         it out here, and load it by a job of another name with ⟨source-table: {source}⟩"
    ))
}
