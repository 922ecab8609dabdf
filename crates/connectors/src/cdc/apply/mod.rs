//! From typed events to the rows of tables, and to the changes of schema that those need.
//!
//! Events are applied a *segment* at a time: as many as can go to the tables as they are now.
//!
//! ```text
//! insert  insert  │ rename a to b  insert  insert with a new column
//!                 └ cut: the rows before are committed first
//! ```
//!
//! A segment that needs a schema change yields no rows. The pipeline commits that table's earlier rows, the
//! change is made, and the same events are applied again. So the event that brings a change is never
//! behind a position, and a crash between the two finds the change made.
//!
//! A new column of nulls means the same before and after the rows around it, so a segment collects
//! any number of those. Every other change is *ordered*: the segment is cut before its event, unless
//! that is the table's first. The result therefore does not depend on where commits fall.

mod destination;
mod replay;
mod routes;
mod rows;
pub(crate) mod schema;
mod snapshots;
mod source_facts;
mod source_key;
mod source_tables;
mod statement;
mod table_position;
mod target;
mod targets;

use std::borrow::Cow;
use std::collections::BTreeMap;

use alluvium_core::{Error, Result};

use super::OnTruncate;
use super::event::{Change, ChangeEvent, Novelty, TableName};
use super::rules::Plan;
use super::transport::Input;
pub(crate) use destination::{Destination, Router};
pub(super) use rows::arrays::array_of;
pub(super) use rows::doubled_keys::DoubledKeys;
use rows::row_changes::RowChanges;
pub(super) use rows::temporal::Fitting;
pub(super) use rows::{Obstacle, TableRows};
pub(super) use schema::changes::SchemaChanges;
use schema::watch::{SchemaWatch, skips_new_columns};
pub(super) use source_facts::SourceFacts;
pub(super) use source_key::stays_in_two_partitions;
pub(crate) use source_tables::{SourceName, SourceTables};
use table_position::Ordinals;
pub(super) use target::zero;
pub(crate) use targets::Targets;

/// The events since the last rows were handed on, by target.
pub(super) struct Segment<'a> {
    /// The rules of a job file.
    plan: Option<&'a Plan>,
    tables: BTreeMap<usize, TableSegment<'a>>,
    value_count: usize,
}

#[derive(Default)]
struct TableSegment<'a> {
    watch: SchemaWatch,
    changes: RowChanges<'a>,
    has_events: bool,
    has_statement: bool,
    ordinals: Ordinals,
    source_time_millis: Option<i64>,
}

/// By branch, what its transform has made of an event, where that has been done ahead.
pub(super) type Transformed<'a> = Vec<Option<Result<ChangeEvent<'a>>>>;

/// Where an event stands in its stream.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub input: &'a Input,
    /// The message's line or offset.
    pub number: u64,
    /// The message's offset, or the count of the job's earlier messages in all files.
    pub ordinal: u64,
    /// The index of its message in the chunk.
    pub index: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub(super) enum Flow {
    Taken,
    /// The segment ends before this event.
    Cut,
}

impl<'a> Segment<'a> {
    pub(super) fn new(plan: Option<&'a Plan>) -> Self {
        Self { plan, tables: BTreeMap::new(), value_count: 0 }
    }

    #[inline]
    pub(super) fn add(
        &mut self,
        targets: &mut Targets,
        place: Place<'a>,
        event: &mut ChangeEvent<'a>,
        transformed: &mut Transformed<'a>,
    ) -> Result<Flow> {
        let statement = match &event.changes[..] {
            [Change::Alter(statement)] if !statement.tables.is_empty() => statement,
            _ => return self.add_to_tables(targets, place, event, transformed),
        };
        // After a cut the event comes again, and the tables that have had it pass over it.
        for TableName { database, table } in statement.tables.iter().cloned() {
            let database = database.map(Cow::Owned).or_else(|| event.table[0].clone());
            // Where MySQL ignores letter case, only the message spells the name as the rows do.
            let spelling = event.table[2].clone().filter(|own| own.eq_ignore_ascii_case(&table));
            let mut own = ChangeEvent {
                table: [database, None, spelling.or(Some(table.into()))],
                time_millis: event.time_millis,
                changes: vec![Change::Alter(statement.clone())],
                ..ChangeEvent::default()
            };
            if self.add_to_tables(targets, place, &mut own, &mut Vec::new())? == Flow::Cut {
                return Ok(Flow::Cut);
            }
        }
        Ok(Flow::Taken)
    }

    /// After a cut the event comes again, and the tables that have had it pass over it.
    #[inline]
    fn add_to_tables(
        &mut self,
        targets: &mut Targets,
        place: Place<'a>,
        event: &mut ChangeEvent<'a>,
        transformed: &mut Transformed<'a>,
    ) -> Result<Flow> {
        if self.value_count > targets.max_value_count {
            return Ok(Flow::Cut);
        }
        let met_count = targets.routes.met_count;
        let routes = targets.route_event(event, place.input.topic())?;
        for index in routes.clone() {
            let route = targets.routes.get(index);
            if targets.routes.met_count > met_count && place.input.lacks_start() {
                targets.list[route.target].gap = Some(target::Gap::StartOfTopic);
            }
            let target = &targets.list[route.target];
            // A table that is not open has yet to tell its position, and the segment is made again then.
            if target.awaits_opening() || target.ordinals.include(place) {
                continue;
            }
            let own = match transformed.get_mut(route.branch).and_then(Option::take) {
                Some(own) => Some(own),
                None if transformed.is_empty() => {
                    self.transform_alone(targets, event, route.branch)
                }
                None => None,
            };
            let added = match own {
                Some(own) => own.and_then(|mut own| {
                    own.novelty = event.novelty;
                    own.is_move = event.is_move;
                    self.add_to_table(targets, route.target, place, &mut own)
                }),
                None if index + 1 == routes.end => {
                    self.add_to_table(targets, route.target, place, event)
                }
                None => self.add_to_table(targets, route.target, place, &mut event.clone()),
            };
            let table = targets.list[route.target].location.name();
            if added.map_err(|error| error.of_table(table))? == Flow::Cut {
                return Ok(Flow::Cut);
            }
        }
        Ok(Flow::Taken)
    }

    /// Only now is the table of a tombstone known, or each table of a statement.
    #[inline]
    fn transform_alone(
        &self,
        targets: &Targets,
        event: &ChangeEvent<'a>,
        branch: usize,
    ) -> Option<Result<ChangeEvent<'a>>> {
        let plan = self.plan.filter(|_| event.is_transformed_alone())?;
        let transform =
            plan.rules.transform(&plan.branches(&SourceName::of(event.table_name()))[branch])?;
        transform.apply(&mut [event.clone()], &*targets.conventions).pop()
    }

    /// An event that fails or is cut leaves nothing behind.
    #[inline]
    fn add_to_table(
        &mut self,
        targets: &Targets,
        route: usize,
        place: Place<'a>,
        event: &mut ChangeEvent<'a>,
    ) -> Result<Flow> {
        let target = &targets.list[route];
        if event.changes.is_empty() {
            return Ok(Flow::Taken);
        }
        if matches!(event.changes[..], [Change::Truncate])
            && !applies_truncation(targets, route, place)?
        {
            return Ok(Flow::Taken);
        }
        if let Some(&inherited_millis) = targets.inherited_millis.get(target.location.name())
            && event.novelty == Novelty::New
            && event.time_millis <= Some(inherited_millis)
        {
            event.novelty = Novelty::Unknown;
        }
        let table = self.tables.entry(route).or_default();
        let mark = table.changes.mark();
        let changes = std::mem::take(&mut event.changes);
        let is_statement = matches!(changes[..], [Change::Alter(_)]);
        let scope = targets.scope(route, event, place);
        let added = table.add(&scope, changes);
        if matches!(added, Ok(Flow::Taken)) {
            self.value_count += table.changes.value_count_since(mark);
            table.has_events = true;
            table.has_statement |= is_statement;
            table.source_time_millis = table.source_time_millis.max(event.source_time_millis());
            if targets.has_table_positions {
                table.ordinals.add(place);
            }
            table.watch.accept_event();
        } else {
            table.changes.roll_back(mark);
            table.watch.forget_event();
        }
        added
    }

    /// Takes the schema changes, by target. While there are any, the segment has no rows.
    pub(super) fn take_schema_changes(&mut self) -> Vec<(usize, SchemaChanges)> {
        let all = self.tables.iter_mut().map(|(&target, own)| (target, own.watch.take_changes()));
        all.filter(|(_, changes)| !changes.is_empty()).collect()
    }

    pub(super) fn into_rows(self, targets: &mut Targets) -> Result<Vec<TableRows>, Obstacle> {
        let mut all = Vec::new();
        for (route, table) in self.tables {
            let TableSegment { changes, ordinals, has_statement, source_time_millis, .. } = table;
            let rows = TableRows::new(targets, route, changes, ordinals, has_statement);
            let rows = rows.map_err(|own| own.of_table(targets.list[route].location.name()))?;
            all.extend(rows.map(|rows| TableRows { source_time_millis, ..rows }));
        }
        Ok(all)
    }
}

impl<'a> TableSegment<'a> {
    fn add(&mut self, scope: &target::Scope<'_, 'a>, changes: Vec<Change<'a>>) -> Result<Flow> {
        if self.has_events && self.watch.is_closed() {
            return Ok(Flow::Cut);
        }
        for mut change in changes {
            if skips_new_columns(scope) {
                change.retain_columns(|name| scope.target.position(name).is_some());
            }
            self.watch.check(scope, &change)?;
            if self.has_events && self.watch.event_is_ordered() {
                return Ok(Flow::Cut);
            }
            if self.watch.is_satisfied() {
                self.changes.push(scope, &mut self.watch, change)?;
            }
        }
        Ok(Flow::Taken)
    }
}

fn applies_truncation(targets: &Targets, route: usize, place: Place) -> Result<bool> {
    match targets.list[route].policy.options.on_truncate.unwrap_or_default() {
        OnTruncate::Ignore => Ok(false),
        OnTruncate::Apply if targets.list[route].is_shared => Err(Error::unsupported(
            "the source table was truncated, but its table also has rows of another source; pass \
             ⟨on-truncate: ignore⟩ and delete them yourself",
        )),
        OnTruncate::Apply if place.input.has_siblings => Err(Error::unsupported(
            "the source table was truncated, but the topic has several partitions, so which rows came \
             before is unknown; pass ⟨on-truncate: ignore⟩ and delete them yourself",
        )),
        OnTruncate::Apply => Ok(targets.list[route].truncated_at != Some(place.index)),
        OnTruncate::Fail => Err(Error::unsupported(
            "the source table was truncated; pass ⟨on-truncate: apply⟩ or ignore",
        )),
    }
}
