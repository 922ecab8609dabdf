//! Which table each source table's changes go to, and the creation and evolution of those.

use std::collections::HashMap;

use alluvium::{Table, TableLocation};
use alluvium_core::cast::find_field;
use alluvium_core::{Error, ErrorKind, Result, excerpt};

use super::destination::{Destination, expanded};
use super::source_tables::{SourceName, SourceTable, SourceTables};
use super::target::Target;
use super::wishes::Wishes;
use super::{ChangeOptions, Dialect};
use crate::{InputProgress, TableSpec};

#[derive(Debug)]
pub(crate) struct Targets {
    pub(super) dialect: Dialect,
    pub(super) options: ChangeOptions,
    pub(super) list: Vec<Target>,
    pub(super) sources: SourceTables,
    destination: Destination,
    spec: TableSpec,
    /// `None` for a source table that is left out.
    routes: HashMap<SourceTable, Option<usize>>,
    last_route: Option<(SourceTable, Option<usize>)>,
    progress: InputProgress,
}

impl Targets {
    pub(crate) fn new(
        destination: Destination,
        spec: TableSpec,
        dialect: Dialect,
        options: ChangeOptions,
        progress: InputProgress,
    ) -> Result<Self> {
        let (list, routes, last_route) = (Vec::new(), HashMap::new(), None);
        let sources = SourceTables::default();
        let mut targets = Self {
            dialect,
            options,
            list,
            sources,
            destination,
            spec,
            routes,
            last_route,
            progress,
        };
        if let Destination::Table(location) = targets.destination.clone() {
            targets.add(location)?;
        }
        Ok(targets)
    }

    pub(crate) fn tables(&self) -> Vec<Table> {
        self.list.iter().filter_map(|target| target.table.clone()).collect()
    }

    /// The target of a source table, unless that is left out.
    #[inline]
    pub(super) fn route(
        &mut self,
        parts: [Option<&str>; 3],
        topic: Option<&str>,
    ) -> Result<Option<usize>> {
        if let Some((source, target)) = &self.last_route
            && source.name.0.each_ref().map(Option::as_deref) == parts
            && source.topic.as_deref() == topic
        {
            return Ok(*target);
        }
        let name = SourceName(parts.map(|part| part.map(str::to_owned)));
        let source = SourceTable { name, topic: topic.map(str::to_owned) };
        let target =
            self.routes.get(&source).copied().map_or_else(|| self.new_route(&source), Ok)?;
        self.sources.0.insert(source.clone());
        self.routes.insert(source.clone(), target);
        self.last_route = Some((source, target));
        Ok(target)
    }

    /// A flattened topic's tombstone belongs to the table whose rows the topic has had. Before the
    /// first of those, it has no row of this job to delete.
    pub(super) fn route_tombstone(&mut self, topic: &str) -> Result<Option<usize>> {
        if !self.is_routed() && self.options.source_tables.is_empty() {
            return self.route([None; 3], Some(topic));
        }
        let Some(name) = self.sources.only_name_in(topic)? else { return Ok(None) };
        self.route(name.0.each_ref().map(Option::as_deref), Some(topic))
    }

    fn new_route(&mut self, source: &SourceTable) -> Result<Option<usize>> {
        let Some(location) = self.location_of(&source.name)? else { return Ok(None) };
        self.check_alone(source, &location)?;
        match self.list.iter().position(|target| target.location.name() == location.name()) {
            None => self.add(location).map(|()| Some(self.list.len() - 1)),
            shared => Ok(shared),
        }
    }

    fn location_of(&self, name: &SourceName) -> Result<Option<TableLocation>> {
        let patterns = &self.options.source_tables;
        if !patterns.is_empty() && !name.has_table() {
            return Err(Error::invalid_input("the message names no table for --source-table"));
        }
        match &self.destination {
            _ if !patterns.is_empty() && name.selected_from(patterns).is_none() => Ok(None),
            Destination::Table(location) => Ok(Some(location.clone())),
            Destination::Routed { catalog, pattern } => {
                catalog.location(&expanded(pattern, name)?).map(Some).map_err(Error::invalid_input)
            }
        }
    }

    fn sources_of<'a>(
        &'a self,
        location: &'a TableLocation,
    ) -> impl Iterator<Item = &'a SourceTable> {
        self.sources.0.iter().filter(|source| {
            matches!(self.location_of(&source.name), Ok(Some(own)) if own.name() == location.name())
        })
    }

    /// Whether a target has rows of several source tables, or of several topics.
    pub(super) fn is_shared(&self, target: usize) -> bool {
        let mut sources = self.sources_of(&self.list[target].location);
        sources.next().is_some_and(|first| {
            sources.any(|own| {
                own.topic != first.topic || own.name.first_difference(&first.name).is_some()
            })
        })
    }

    /// Equal keys of two tables would replace each other, which only shards of one table may.
    fn check_alone(
        &self,
        SourceTable { name, .. }: &SourceTable,
        location: &TableLocation,
    ) -> Result<()> {
        let is_rival = |other: &&SourceTable| {
            name.first_difference(&other.name).is_some_and(|part| {
                let starts =
                    [name, &other.name].map(|own| own.selected_from(&self.options.source_tables));
                starts.iter().any(|start| start.is_none_or(|start| start > part))
            })
        };
        match self.sources_of(location).find(is_rival) {
            Some(other) => Err(Error::unsupported(format!(
                "both {} and {} would go to table {}; name a table for each, as in \
                 '{{database}}.{{table}}', or say with --source-table which of them it takes",
                excerpt(&other.name.dotted()),
                excerpt(&name.dotted()),
                location.name()
            ))),
            None => Ok(()),
        }
    }

    /// Flags that have had no effect are probably misspelt.
    pub(super) fn warn_of_unused_flags(&self) {
        for pattern in &self.options.source_tables {
            let selects =
                |own: &SourceTable| own.name.selected_from(std::slice::from_ref(pattern)).is_some();
            if !self.sources.0.iter().any(selects) {
                tracing::warn!("--source-table {pattern:?} has matched no table");
            }
        }
        let tables = self.tables();
        for (name, _) in self.spec.column_types.iter().filter(|_| !tables.is_empty()) {
            if tables.iter().all(|table| find_field(name, &table.schema().fields).is_err()) {
                tracing::warn!("--column {name:?} has matched no column");
            }
        }
    }

    fn add(&mut self, location: TableLocation) -> Result<()> {
        let table = match location.find()? {
            None if self.spec.create => None,
            None => Some(TableSpec::open_existing(&location)?),
            found => found,
        };
        self.list.push(self.target(location, table)?);
        Ok(())
    }

    fn target(&self, location: TableLocation, table: Option<Table>) -> Result<Target> {
        let table = table.map(|table| self.spec_of(&table).apply_to(&table)).transpose()?;
        Target::new(location, table, &self.spec, self.dialect, &self.options)
    }

    /// What must be true of a table now: it may get more columns, and each of many has its own key.
    fn spec_of(&self, table: &Table) -> TableSpec {
        let mut spec = self.spec.clone();
        let fields = &table.schema().fields;
        spec.column_types.retain(|(name, _)| find_field(name, fields).is_ok());
        if self.is_routed() {
            spec.primary_key.clear();
        }
        spec
    }

    fn is_routed(&self) -> bool {
        matches!(self.destination, Destination::Routed { .. })
    }

    /// Creates or alters a table. What another job has done to it meanwhile is taken up instead, and
    /// may leave nothing to wish for.
    pub(super) fn grant(&mut self, index: usize, wishes: &Wishes) -> Result<()> {
        let Target { location, table: known, .. } = &self.list[index];
        let schema_id = |table: &Option<Table>| table.as_ref().map(|table| table.schema().id);
        let latest = location.find()?;
        let table = match &latest {
            _ if schema_id(&latest) != schema_id(known) => location.open(),
            None => self.create(location, wishes),
            Some(table) => self.alter(location, table, wishes),
        };
        let table = table.map_err(|error| error.context(format!("table {}", location.name())))?;
        self.list[index] = self.target(location.clone(), Some(table))?;
        Ok(())
    }

    fn create(&self, location: &TableLocation, wishes: &Wishes) -> Result<Table> {
        let has_key = wishes.key_names.is_some() || !self.spec.primary_key.is_empty();
        if !has_key && self.dialect != Dialect::Plain {
            return Err(Error::invalid_argument(
                "neither its messages nor their keys name a primary key; pass --primary-key",
            ));
        }
        let definition = wishes.definition(&self.spec, self.is_routed())?;
        let staged = location.stage(definition.clone())?;
        self.target(location.clone(), Some(staged.clone()))?;
        // A journal's commits need their tables after a crash.
        let table = if self.is_routed() { location.create(definition)? } else { staged };
        self.progress.add_created_table(table.name());
        Ok(table)
    }

    fn alter(&self, location: &TableLocation, table: &Table, wishes: &Wishes) -> Result<Table> {
        let altered = location.alter(&wishes.alteration(table, &self.spec)?);
        match altered.map(|schema| schema.id == table.schema().id) {
            Ok(true) => Err(Error::internal("an alteration for new messages changed nothing")),
            Err(error) if error.kind() == ErrorKind::InvalidArgument => {
                Err(error.with_kind(ErrorKind::InvalidInput))
            }
            Err(error) if error.kind() != ErrorKind::Conflict => Err(error),
            _ => location.open(),
        }
    }
}
