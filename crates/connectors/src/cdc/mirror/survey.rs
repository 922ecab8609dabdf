//! One look at the source's catalog: which tables the job is to have, and what each is made of.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use alluvium::TableLocation;
use alluvium_core::{Error, Result, excerpt};
use twox_hash::XxHash64;

use super::tables::{Source, TableRecord};
use crate::OnTruncate;
use crate::cdc::database::{Database, Point, Shape, SourceTable};
use crate::cdc::rules::{Effect, Rules, TablePolicy};
use crate::cdc::transform::Transform;
use crate::cdc::{Router, SourceName};

/// Says where each source table goes.
#[derive(Debug)]
pub(super) struct Routes {
    pub router: Router,
    /// The patterns of `accept-unlogged`.
    pub accepted: Vec<String>,
    pub omits_database: bool,
}

pub(super) struct Survey {
    /// When it was begun.
    pub time: Instant,
    /// The end of the log once the catalog was read.
    pub observed: Point,
    pub tables: BTreeMap<String, Arc<Wanted>>,
    /// Source tables that can have no table, as when their names cannot be one's.
    pub unplaced: Vec<String>,
}

/// A table as the source and the job's rules call for it.
#[derive(Clone)]
pub(super) struct Wanted {
    pub location: TableLocation,
    pub policy: Arc<TablePolicy>,
    rules: Option<Arc<Rules>>,
    /// By name. There are several if shards are merged.
    pub inlets: Vec<Inlet>,
    /// What keeps it from being mirrored, each with its remedy.
    pub problems: Vec<String>,
}

/// One source table's way into a table.
#[derive(Clone)]
pub(super) struct Inlet {
    pub source: SourceTable,
    /// As the job's rules know it.
    pub name: SourceName,
    transform: Option<usize>,
}

impl Routes {
    pub(super) fn name(&self, source: &SourceName) -> SourceName {
        let mut name = source.clone();
        name.0[0].take_if(|_| self.omits_database);
        name
    }

    pub(super) fn takes(&self, source: &SourceName) -> bool {
        !self.router.outlets(&self.name(source)).is_ok_and(|outlets| outlets.is_empty())
    }

    pub(super) fn rules(&self) -> Option<&Arc<Rules>> {
        if let Router::Rules(plan) = &self.router { Some(&plan.rules) } else { None }
    }

    pub(super) fn settings_hash(&self) -> u64 {
        let settings = match &self.router {
            Router::Flags(_, policy) => format!("{policy:?}"),
            Router::Rules(plan) => {
                let Rules { routing, policies, default_policy, partition_keys, .. } = &*plan.rules;
                format!("{:?}", (&routing.text, policies, default_policy, partition_keys))
            }
        };
        XxHash64::oneshot(0, format!("{settings} {:?}", self.accepted).as_bytes())
    }

    /// A table as the rules call for it, with the source tables of its record.
    pub(super) fn as_recorded(&self, record: &TableRecord) -> Option<Wanted> {
        let sources = record
            .sources
            .iter()
            .map(|own| SourceTable { shape: own.shape.clone(), ..SourceTable::default() });
        self.place(sources.collect()).0.remove(&record.table)
    }

    /// The second part has the errors of the source tables that can have no table.
    pub(super) fn place(&self, found: Vec<SourceTable>) -> (BTreeMap<String, Wanted>, Vec<String>) {
        let mut tables = BTreeMap::<String, Wanted>::new();
        let mut unplaced = Vec::new();
        for source in found {
            let name = self.name(&source.shape.name);
            let about = |problem: &dyn std::fmt::Display| {
                format!("source table {}: {problem}", excerpt(&name.dotted()))
            };
            let outlets = self.router.outlets(&name).unwrap_or_else(|error| {
                unplaced.push(about(&error));
                Vec::new()
            });
            for outlet in outlets {
                let (location, policy) = match outlet.place.clone() {
                    Ok(place) => place,
                    Err(error) => {
                        unplaced.push(about(&error));
                        continue;
                    }
                };
                let new = || Wanted {
                    location,
                    policy,
                    rules: self.rules().cloned(),
                    inlets: Vec::new(),
                    problems: Vec::new(),
                };
                let wanted = tables.entry(outlet.table.clone()).or_insert_with(new);
                let rivalry = self.router.check_alone(
                    &name,
                    wanted.inlets.first().map(|own| &own.name),
                    &outlet,
                );
                wanted.problems.extend(rivalry.err().map(|error| error.to_string()));
                wanted.problems.extend(source.problems.iter().map(|own| about(own)));
                if source.shape.name.selected_from(&self.accepted).is_none() {
                    let remedy = format!(
                        "; to take it all the same, pass ⟨accept-unlogged: {}⟩",
                        name.dotted()
                    );
                    wanted.problems.extend(source.omissions.iter().map(|own| about(own) + &remedy));
                }
                wanted.inlets.push(Inlet {
                    source: source.clone(),
                    name: name.clone(),
                    transform: outlet.transform,
                });
            }
        }
        for wanted in tables.values_mut() {
            wanted.inlets.sort_by(|a, b| a.name.cmp(&b.name));
        }
        (tables, unplaced)
    }
}

impl Survey {
    pub(super) fn take(database: &dyn Database, routes: &Routes) -> Result<Self> {
        Self::of_some(database, routes, &|name| routes.takes(name))
    }

    pub(super) fn of_some(
        database: &dyn Database,
        routes: &Routes,
        is_wanted: &dyn Fn(&SourceName) -> bool,
    ) -> Result<Self> {
        let time = Instant::now();
        let (tables, unplaced) = routes.place(database.tables(is_wanted)?);
        let tables = tables.into_iter().map(|(name, own)| (name, own.into())).collect();
        Ok(Self { time, observed: database.end_of_log()?, tables, unplaced })
    }

    /// Looks again at the source tables that some tables have.
    pub(super) fn again(
        database: &dyn Database,
        routes: &Routes,
        tables: &[&Wanted],
    ) -> Result<Self> {
        let names = std::collections::HashSet::<_>::from_iter(
            tables.iter().flat_map(|own| own.shapes()).map(|own| &own.name),
        );
        Self::of_some(database, routes, &|name| names.contains(name))
    }
}

impl Wanted {
    pub(super) fn applies_truncation(&self) -> bool {
        !matches!(self.policy.options.on_truncate, Some(OnTruncate::Ignore | OnTruncate::Fail))
    }

    pub(super) fn name(&self) -> &str {
        self.location.name()
    }

    pub(super) fn shapes(&self) -> impl Iterator<Item = &Shape> {
        self.inlets.iter().map(|own| &own.source.shape)
    }

    pub(super) fn transform(&self, inlet: &Inlet) -> Option<&Transform> {
        self.rules.as_ref()?.transforms[inlet.transform?].as_ref()
    }

    pub(super) fn effect(&self, inlet: &Inlet) -> Effect {
        let rule = self.rules.as_ref().zip(inlet.transform);
        rule.map(|(rules, index)| rules.routing.text.transforms[index].effect.clone())
            .unwrap_or_default()
    }

    pub(super) fn rules_hash(&self) -> u64 {
        let effects = Vec::from_iter(self.inlets.iter().map(|own| self.effect(own)));
        XxHash64::oneshot(0, serde_json::json!(effects).to_string().as_bytes())
    }

    /// Whether it keeps rows that its source has deleted or changed.
    pub(super) fn keeps_history(&self) -> bool {
        self.policy.drops_events
            || self.inlets.iter().any(|own| self.effect(own).converter.is_some())
    }

    pub(super) fn check(&self) -> Result<()> {
        if self.problems.is_empty() {
            Ok(())
        } else {
            Err(Error::unsupported(self.problems.join(" And ")))
        }
    }

    /// With its source tables as they were. `None` if those are other tables.
    pub(super) fn with_shapes(&self, sources: &[Source]) -> Option<Self> {
        if !self.shapes().map(|own| &own.name).eq(sources.iter().map(|own| &own.shape.name)) {
            return None;
        }
        let mut own = self.clone();
        for (inlet, source) in own.inlets.iter_mut().zip(sources) {
            inlet.source.shape = source.shape.clone();
        }
        Some(own)
    }
}
