//! Which table each source table's changes go to, and the creation and evolution of those.

use std::collections::HashMap;

use alluvium::{Catalog, Table, TableLocation};
use alluvium_core::{Error, ErrorKind, Result, excerpt};
use wildmatch::WildMatch;

use super::target::Target;
use super::wishes::Wishes;
use super::{ChangeOptions, Dialect};
use crate::{InputProgress, TableSpec};

/// In the order of a source table's name.
const PLACEHOLDERS: [&str; 3] = ["{database}", "{schema}", "{table}"];

/// The database, schema and table of a source.
type SourceName = [Option<String>; 3];

/// Where an ingest's rows go.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Destination {
    Table(TableLocation),
    /// A table for each source table. `{database}`, `{schema}` and `{table}` in the pattern stand for
    /// the parts of the source's name.
    Routed {
        catalog: Catalog,
        pattern: String,
    },
}

#[derive(Debug)]
pub(crate) struct Targets {
    pub(super) dialect: Dialect,
    pub(super) options: ChangeOptions,
    pub(super) list: Vec<Target>,
    destination: Destination,
    spec: TableSpec,
    /// `None` for a source table that is left out.
    routes: HashMap<SourceName, Option<usize>>,
    last_route: Option<(SourceName, Option<usize>)>,
    progress: InputProgress,
}

impl Destination {
    /// A table's name or path, or a pattern of names.
    pub fn resolve(catalog: &Catalog, name: &str) -> Result<Self> {
        if !PLACEHOLDERS.iter().any(|placeholder| name.contains(placeholder)) {
            return catalog.resolve(name).map(Self::Table);
        }
        catalog.location(name)?;
        Ok(Self::Routed { catalog: catalog.clone(), pattern: name.to_owned() })
    }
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
        let mut targets =
            Self { dialect, options, list, destination, spec, routes, last_route, progress };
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
    pub(super) fn route(&mut self, parts: [Option<&str>; 3]) -> Result<Option<usize>> {
        if let Some((name, target)) = &self.last_route
            && name.each_ref().map(Option::as_deref) == parts
        {
            return Ok(*target);
        }
        let name = parts.map(|part| part.map(str::to_owned));
        let target = self.routes.get(&name).copied().map_or_else(|| self.new_route(&name), Ok)?;
        self.routes.insert(name.clone(), target);
        self.last_route = Some((name, target));
        Ok(target)
    }

    fn new_route(&mut self, name: &SourceName) -> Result<Option<usize>> {
        let patterns = &self.options.source_tables;
        // A flattened tombstone names no table.
        let is_named = name[2].is_some();
        if !patterns.is_empty() && is_named && !patterns.iter().any(|own| selects(own, name)) {
            return Ok(None);
        }
        let Destination::Routed { catalog, pattern } = &self.destination else {
            return self.check_alone(name, 0).map(|()| Some(0));
        };
        let location = catalog.location(&expanded(pattern, name)?).map_err(Error::invalid_input)?;
        match self.list.iter().position(|target| target.location.name() == location.name()) {
            Some(shared) => self.check_alone(name, shared).map(|()| Some(shared)),
            None => self.add(location).map(|()| Some(self.list.len() - 1)),
        }
    }

    /// Equal keys of two tables would replace each other, which only shards of one table may.
    fn check_alone(&self, name: &SourceName, target: usize) -> Result<()> {
        let is_rival = |other: &SourceName| {
            name[2].is_some()
                && other.iter().zip(name).any(|(a, b)| a.is_some() && b.is_some() && a != b)
        };
        let mut others = self.routes.iter().filter(|(_, own)| **own == Some(target));
        match others.find(|(other, _)| is_rival(other)) {
            Some((other, _)) if self.options.source_tables.is_empty() => {
                Err(Error::unsupported(format!(
                    "both {} and {} would go to table {}; name a table for each, as in \
                     'lake.{{table}}', or choose with --source-table",
                    excerpt(&dotted(other)),
                    excerpt(&dotted(name)),
                    self.list[target].location.name()
                )))
            }
            _ => Ok(()),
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
        spec.column_types.retain(|(name, _)| alluvium_core::cast::find_field(name, fields).is_ok());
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
        let altered = location.alter(&wishes.alteration(table, &self.spec));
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

fn dotted(name: &SourceName) -> String {
    name.iter().flatten().map(String::as_str).collect::<Vec<_>>().join(".")
}

/// A pattern may leave out the database, or that and the schema.
fn selects(pattern: &str, name: &SourceName) -> bool {
    let (pattern, parts) =
        (WildMatch::new(pattern), Vec::from_iter(name.iter().flatten().cloned()));
    (0..parts.len()).any(|start| pattern.matches(&parts[start..].join(".")))
}

fn expanded(pattern: &str, name: &SourceName) -> Result<String> {
    let mut expanded = pattern.to_owned();
    for (placeholder, part) in PLACEHOLDERS.iter().zip(name) {
        match part {
            _ if !pattern.contains(placeholder) => {}
            Some(part) if !part.contains(['.', '{']) => {
                expanded = expanded.replace(placeholder, part)
            }
            Some(part) => {
                let message = format!("{} cannot be part of a table's name", excerpt(part));
                return Err(Error::invalid_input(message));
            }
            None => {
                return Err(Error::invalid_input(format!("the message names no {placeholder}")));
            }
        }
    }
    Ok(expanded)
}
