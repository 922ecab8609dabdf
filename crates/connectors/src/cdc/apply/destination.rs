use std::sync::Arc;

use alluvium::{Catalog, TableLocation};
use alluvium_core::{Error, Result, excerpt};

use super::source_tables::SourceName;
use crate::cdc::rules::{Branch, Plan, TablePolicy};

/// The placeholders, in the order of a source table's name.
const PLACEHOLDERS: [&str; 3] = ["{database}", "{schema}", "{table}"];

/// Where an ingest's rows go.
#[derive(Debug, Clone)]
pub(crate) enum Destination {
    /// One table for all rows. It need not exist yet.
    Table(TableLocation),
    /// A table for each source table. `{database}`, `{schema}` and `{table}` in the pattern stand for
    /// the parts of the source's name.
    Routed {
        /// Where the tables are found or created.
        catalog: Catalog,
        /// The tables' names, as in `ods.{database}_{table}`.
        pattern: String,
    },
}

impl Destination {
    /// A table's name or path, or a pattern of names.
    pub(crate) fn resolve(catalog: &Catalog, name: &str) -> Result<Self> {
        if !PLACEHOLDERS.iter().any(|placeholder| name.contains(placeholder)) {
            return catalog.resolve(name).map(Self::Table);
        }
        catalog.location(name)?;
        Ok(Self::Routed { catalog: catalog.clone(), pattern: name.to_owned() })
    }

    /// `database.table` or its pattern, whether a name or a path was given.
    #[cfg(feature = "kafka")]
    pub(crate) fn job_scope(&self) -> String {
        let location = match self {
            Self::Table(location) => Ok(location.clone()),
            Self::Routed { catalog, pattern } => catalog.location(pattern),
        };
        let path = location.map(|own| own.name().to_owned()).unwrap_or_default();
        let mut parts = path.trim_end_matches('/').rsplit('/');
        let table = parts.next().unwrap_or_default();
        match parts.next().and_then(|parent| parent.strip_suffix(".db")) {
            Some(database) => format!("{database}.{table}"),
            None => table.to_owned(),
        }
    }
}

/// Says which tables each source table goes to.
#[derive(Debug, Clone)]
pub(crate) enum Router {
    /// The flags of an ingest, which hold for all tables alike.
    Flags(Destination, Arc<TablePolicy>),
    /// The rules of a job file.
    Rules(Arc<Plan>),
}

/// One table that a source table goes to.
pub(in crate::cdc) struct Outlet {
    pub table: String,
    /// It fails if the name is no table's.
    pub place: Result<(TableLocation, Arc<TablePolicy>)>,
    /// The user has asked for other source tables to be merged into it, whichever they are.
    pub is_merged: bool,
    /// The index of its transform among a job file's.
    pub transform: Option<usize>,
}

impl Router {
    /// Whether the job has a table for each source table, and so a journal.
    pub(super) fn is_routed(&self) -> bool {
        !matches!(self, Self::Flags(Destination::Table(_), _))
    }

    /// The patterns of `source-table`.
    pub(in crate::cdc) fn patterns(&self) -> &[String] {
        match self {
            Self::Flags(_, policy) => &policy.options.source_tables,
            Self::Rules(plan) => &plan.rules.routing.text.source_tables,
        }
    }

    /// Equal keys of two tables would replace each other, which only shards of one table may.
    pub(in crate::cdc) fn check_alone<'n>(
        &self,
        name: &SourceName,
        others: impl IntoIterator<Item = &'n SourceName>,
        outlet: &Outlet,
    ) -> Result<()> {
        let is_rival = |other: &&SourceName| {
            name.first_difference(other).is_some_and(|part| {
                let starts = [name, other].map(|own| own.selected_from(self.patterns()));
                starts.iter().any(|start| start.is_none_or(|start| start > part))
            })
        };
        let Some(other) = others.into_iter().find(is_rival).filter(|_| !outlet.is_merged) else {
            return Ok(());
        };
        let remedy = match self {
            Router::Flags(..) => {
                "name a table for each, as in '{database}.{table}', or say with ⟨source-table⟩ which of them it takes"
            }
            Router::Rules(_) => "add a route for each, or one route that merges them",
        };
        Err(Error::unsupported(format!(
            "both {} and {} would go to table {}; {remedy}",
            excerpt(&other.dotted()),
            excerpt(&name.dotted()),
            outlet.table
        )))
    }

    /// With rules, there is one for each of the plan's branches.
    pub(in crate::cdc) fn outlets(&self, name: &SourceName) -> Result<Vec<Outlet>> {
        let (destination, policy) = match self {
            Self::Flags(destination, policy) => (destination, policy),
            Self::Rules(_) if !name.has_table() => {
                return Err(Error::invalid_input("the message names no table"));
            }
            Self::Rules(plan) => {
                let outlet = |branch: &Branch| Outlet {
                    table: branch.table.clone(),
                    place: plan.table(branch),
                    is_merged: branch.is_routed,
                    transform: branch.transform,
                };
                return Ok(plan.branches(name).iter().map(outlet).collect());
            }
        };
        let patterns = self.patterns();
        if !patterns.is_empty() && !name.has_table() {
            return Err(Error::invalid_input("the message names no table for ⟨source-table⟩"));
        }
        let location = match destination {
            _ if !patterns.is_empty() && name.selected_from(patterns).is_none() => {
                return Ok(Vec::new());
            }
            Destination::Table(location) => location.clone(),
            Destination::Routed { catalog, pattern } => {
                catalog.location(&expanded(pattern, name)?).map_err(Error::invalid_input)?
            }
        };
        let table = location.name().to_owned();
        Ok(vec![Outlet {
            table,
            place: Ok((location, policy.clone())),
            is_merged: false,
            transform: None,
        }])
    }
}

fn expanded(pattern: &str, name: &SourceName) -> Result<String> {
    let mut expanded = pattern.to_owned();
    for (placeholder, part) in PLACEHOLDERS.iter().zip(&name.0) {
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
