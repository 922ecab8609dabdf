//! Compares events with their table, and plans the columns and types that it lacks.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;

use alluvium_core::cast::{loose_name, storable_name};
use alluvium_core::{Error, Result, TypeKind, excerpt};
use alluvium_text::MAX_COLUMN_COUNT;

use super::changes::{PlannedColumn, SchemaChanges};
use super::shape;
use crate::cdc::apply::source_facts::SourceFacts;
use crate::cdc::apply::target::{Column, Scope, Target};
use crate::cdc::apply::{snapshots, source_key, statement};
use crate::cdc::event::{Change, SourceColumn, SourceSchema};
use crate::cdc::inferred::{widened_for_value, with_members_of};
use crate::cdc::rules::Action;
use crate::cdc::value::{Members, Value};
use crate::cdc::widening::widened;

#[derive(Default)]
pub(crate) struct SchemaWatch {
    /// What the segment's earlier events need.
    planned: SchemaChanges,
    /// The loose names of their new columns.
    planned_names: HashSet<String>,
    /// What the event at hand needs.
    pub needed: SchemaChanges,
    has_checked_table: bool,
    /// The last schema and key that were compared with the table.
    schema: Option<Arc<SourceSchema>>,
    key: Option<Arc<[String]>>,
    /// By column, whether that schema describes it.
    pub is_declared: Vec<bool>,
    /// For each member of the change's row, and of its old row, its column.
    pub positions: Vec<Option<usize>>,
    pub old_positions: Vec<Option<usize>>,
}

impl SchemaWatch {
    /// Whether the table takes the rows as it is.
    #[inline]
    pub(crate) fn is_satisfied(&self) -> bool {
        self.planned.is_empty() && self.needed.is_empty()
    }

    /// Later events cannot be compared with the table until it is altered.
    pub(crate) fn is_closed(&self) -> bool {
        self.planned.is_ordered
    }

    pub(crate) fn event_is_ordered(&self) -> bool {
        self.needed.is_ordered
    }

    #[inline]
    pub(crate) fn accept_event(&mut self) {
        if !self.needed.is_empty() {
            let needed = std::mem::take(&mut self.needed);
            self.planned_names.extend(needed.columns.keys().map(|name| loose_name(name)));
            self.planned.extend(needed);
        }
        self.needed.is_ordered = false;
    }

    pub(crate) fn forget_event(&mut self) {
        self.needed = SchemaChanges::default();
        self.has_checked_table = false;
        self.schema = None;
        self.key = None;
        self.is_declared.fill(false);
    }

    pub(crate) fn take_changes(&mut self) -> SchemaChanges {
        std::mem::take(&mut self.planned)
    }

    pub(crate) fn refuse(&mut self, scope: &Scope, error: Error) {
        let place = scope.place.input.place_of(scope.place.number);
        self.needed.refusal.get_or_insert(error.context(place));
        self.needed.is_ordered = true;
    }

    /// The facts as they will be.
    pub(crate) fn facts<'t>(&'t self, target: &'t Target) -> &'t SourceFacts {
        self.needed.facts.as_ref().or(self.planned.facts.as_ref()).unwrap_or(&target.facts)
    }

    pub(crate) fn facts_mut(&mut self, target: &Target) -> &mut SourceFacts {
        let earlier = self.planned.facts.as_ref().unwrap_or(&target.facts);
        self.needed.facts.get_or_insert_with(|| earlier.clone())
    }

    pub(crate) fn check(&mut self, scope: &Scope, change: &Change) -> Result<()> {
        if !std::mem::replace(&mut self.has_checked_table, true) {
            self.check_table(scope);
        }
        let (row, old_row) = match change {
            Change::Truncate => {
                self.needed.truncation = scope.target.table.as_ref().map(|_| scope.place.index);
                self.needed.is_ordered = true;
                return Ok(());
            }
            Change::Alter(statement) => {
                statement::check(self, scope, statement);
                return Ok(());
            }
            // A key says nothing of the table's columns.
            Change::Tombstone(key) => return self.locate(scope.target, key, None),
            Change::Exclude(_) | Change::Amend(_) if scope.target.table.is_none() => return Ok(()),
            Change::Exclude(key) | Change::Amend(key) => {
                self.check_schema(scope)?;
                return self.locate(scope.target, key, None);
            }
            Change::Update { before, after } => (after, before.as_ref()),
            Change::Insert(row) | Change::Upsert(row) | Change::Replace(row) => (row, None),
            Change::Delete(row) => (row, None),
        };
        if let Some(key) = &scope.event.key
            && self.key.as_ref().is_none_or(|last| !Arc::ptr_eq(last, key) && last != key)
            && source_key::check(self, scope, change)?
        {
            self.key = Some(key.clone());
        }
        snapshots::check(self, scope, change);
        self.check_schema(scope)?;
        self.locate(scope.target, row, old_row)?;
        let positions = std::mem::take(&mut self.positions);
        self.check_values(scope, row, &positions)?;
        shape::check(self, scope, change, row, &positions);
        self.positions = positions;
        if !self.needed.columns.is_empty() {
            self.check_column_count(scope.target)?;
            if scope.target.table.is_none() {
                self.plan_new_table(scope, row);
            }
        }
        if let Some(row) = old_row {
            let positions = std::mem::take(&mut self.old_positions);
            self.check_values(scope, row, &positions)?;
            self.old_positions = positions;
        }
        Ok(())
    }

    fn plan_new_table(&mut self, scope: &Scope, row: &Members) {
        // A transform declares only its own columns, which would otherwise come first.
        if scope.event.schema.as_ref().is_some_and(|schema| schema.len() < row.len()) {
            let place = |name: &String| row.iter().position(|(own, _)| storable_name(own) == *name);
            self.needed.columns.sort_by_cached_key(|name, _| place(name).unwrap_or(usize::MAX));
        }
        // The first row alone decides the columns of a table that is to get no more.
        self.needed.is_ordered |= scope.evolution.add != Action::Apply;
    }

    /// JSON whose keys are data would otherwise add a column for each row.
    fn check_column_count(&self, target: &Target) -> Result<()> {
        let planned_count = self.planned.columns.len() + self.needed.columns.len();
        if target.columns.len() + planned_count <= MAX_COLUMN_COUNT {
            return Ok(());
        }
        let names = self.planned.columns.keys().chain(self.needed.columns.keys());
        let new_names: HashSet<_> =
            names.filter(|name| target.exact_position(name, 0).is_none()).collect();
        if target.columns.len() + new_names.len() <= MAX_COLUMN_COUNT {
            return Ok(());
        }
        Err(Error::invalid_input(format!("there are over {MAX_COLUMN_COUNT} columns")))
    }

    /// Plans what an earlier run has left half done, and what this run's flags ask for.
    fn check_table(&mut self, scope: &Scope) {
        self.is_declared.resize(scope.target.columns.len(), false);
        if let Some(gap) = scope.target.gap.filter(|_| !scope.target.needs_new_copy) {
            self.needed.need_of_copy = Some(gap.reason().into());
        }
        for column in &scope.target.columns {
            if column.facts.is_unfilled {
                self.facts_mut(scope.target);
                self.needed.is_ordered = true;
            }
            let chosen = scope.spec.type_of(&column.field.name).filter(|_| column.is_pinned);
            if let Some(chosen) = chosen.filter(|own| becomes_text(column.kind(), &own.kind)) {
                self.plan_type(&column.field.name, Some(chosen.kind.clone()));
                self.needed.is_ordered = true;
            }
        }
    }

    fn locate(&mut self, target: &Target, row: &Members, old_row: Option<&Members>) -> Result<()> {
        locate(target, row.iter().map(|(name, _)| &**name), &mut self.positions)?;
        if let Some(row) = old_row {
            locate(target, row.iter().map(|(name, _)| &**name), &mut self.old_positions)?;
        }
        Ok(())
    }

    /// Compares the event's schema with the table, unless it is that of the last.
    #[inline]
    fn check_schema(&mut self, scope: &Scope) -> Result<()> {
        let schema = &scope.event.schema;
        if schema.as_ref().map(Arc::as_ptr) == self.schema.as_ref().map(Arc::as_ptr) {
            return Ok(());
        }
        self.is_declared.fill(false);
        self.schema.clone_from(schema);
        let Some(schema) = schema else { return Ok(()) };
        let mut positions = Vec::new();
        locate(scope.target, schema.keys().map(String::as_str), &mut positions)?;
        for ((name, declared), position) in schema.iter().zip(positions) {
            let column = position.map(|position| &scope.target.columns[position]);
            if let Some(position) = position {
                self.is_declared[position] = true;
            }
            if column.is_some() || !skips_new_columns(scope) {
                self.check_declared(scope, name, column, declared)?;
            }
        }
        Ok(())
    }

    fn check_declared(
        &mut self,
        scope: &Scope,
        name: &str,
        column: Option<&Column>,
        declared: &SourceColumn,
    ) -> Result<()> {
        let name = &*planned_name(name, column);
        let Some(current) = self.current_kind(name, column) else {
            let is_new = column.is_none() && self.planned_column(name).is_none();
            self.plan_type(name, Some(declared.kind.clone()));
            if is_new {
                shape::add_declared(self, scope, name, declared);
            }
            return Ok(());
        };
        let is_pinned =
            column.map_or_else(|| scope.spec.type_of(name).is_some(), |own| own.is_pinned);
        if declared.is_open || is_pinned {
            return Ok(());
        }
        match widened(current, &declared.kind) {
            // The values of a column that the source has dropped are not kept for one of its name.
            _ if column.is_some_and(Column::is_dropped) && shape::is_added_again(scope, column) => {
            }
            None if scope.evolution.converts_unfit_types => {}
            None => return Err(changed_type(name, current, &declared.kind)),
            Some(kind) if kind == *current => {}
            // A key keeps its type, which does as long as the values fit.
            Some(_) if self.is_placing(scope, name, column) => {}
            wider => self.plan_type(name, wider),
        }
        Ok(())
    }

    /// Lets the values that no schema describes speak for their columns.
    #[inline]
    fn check_values(
        &mut self,
        scope: &Scope,
        row: &Members,
        positions: &[Option<usize>],
    ) -> Result<()> {
        let is_satisfied = self.is_satisfied();
        for ((name, value), position) in row.iter().zip(positions) {
            let column = position.map(|position| &scope.target.columns[position]);
            let fits = position.is_some_and(|position| self.is_declared[position])
                || column.is_some_and(|own| own.is_pinned || own.is_placing())
                || is_satisfied && column.is_some_and(|own| is_usual(own, value));
            if !fits {
                let checked = self.check_value(scope, name, column, value);
                checked.map_err(|error| error.context(format!("column {}", excerpt(name))))?;
            }
        }
        Ok(())
    }

    fn check_value(
        &mut self,
        scope: &Scope,
        name: &str,
        column: Option<&Column>,
        value: &Value,
    ) -> Result<()> {
        if column.is_none() && self.schema.as_ref().is_some_and(|schema| schema.contains_key(name))
        {
            return Ok(());
        }
        let name = &*planned_name(name, column);
        let conventions = scope.conventions;
        let Some(kind) = self.current_kind(name, column) else {
            let kind = conventions.kind_of(value);
            if kind.is_some() || column.is_none() && self.planned_column(name).is_none() {
                self.plan_type(name, kind);
            }
            return Ok(());
        };
        let wider = match column.and_then(|own| own.reader.as_ref()).filter(|_| kind.is_nested()) {
            Some(read) => with_members_of(kind, &read(value.clone())?, conventions).map(Ok),
            None => widened_for_value(kind, value).transpose(),
        };
        if wider.is_none() || column.is_none() && scope.spec.type_of(name).is_some() {
            return Ok(());
        }
        if let Some(wider) = wider.transpose()?.filter(|_| !self.is_placing(scope, name, column)) {
            // The values before it must still be read by the type that they met.
            let has_reader = |kind| conventions.reader(kind, &[]).is_some();
            self.needed.is_ordered |= has_reader(kind) || has_reader(&wider);
            self.plan_type(name, Some(wider));
        }
        Ok(())
    }

    /// The answer holds also for a table that is yet to be created, so that its first commit
    /// changes nothing in this.
    fn is_placing(&self, scope: &Scope, name: &str, column: Option<&Column>) -> bool {
        if scope.target.table.is_some() {
            return column.is_some_and(Column::is_placing);
        }
        let key = source_key::of_new_table(scope, self.facts(scope.target));
        let mut placing = key.into_iter().flatten().chain(&scope.spec.partition_by);
        placing.any(|own| loose_name(&storable_name(own)) == loose_name(name))
    }

    /// The type that a column will have, if that is known yet.
    fn current_kind<'c>(&'c self, name: &str, column: Option<&'c Column>) -> Option<&'c TypeKind> {
        let stored = column.filter(|own| !own.is_untyped).map(Column::kind);
        self.planned_column(name).and_then(|own| own.kind.as_ref()).or(stored)
    }

    pub(crate) fn planned_column(&self, name: &str) -> Option<&PlannedColumn> {
        self.needed.columns.get(name).or_else(|| self.planned.columns.get(name))
    }

    /// Whether an earlier event of the segment has brought the column.
    pub(crate) fn was_planned(&self, name: &str) -> bool {
        self.planned.columns.contains_key(name)
    }

    pub(crate) fn planned_count(&self) -> usize {
        self.planned.columns.len()
    }

    fn plan_type(&mut self, name: &str, kind: Option<TypeKind>) {
        // Only the table can say whether it is the planned column in other letters, or a second one.
        self.needed.is_ordered |=
            !self.was_planned(name) && self.planned_names.contains(&loose_name(name));
        self.needed.columns.entry(name.to_owned()).or_default().kind = kind;
    }
}

/// Finds each name's column. A name that is spelt exactly as its column comes first, so that another
/// which differs only in letter case is a column of its own.
#[inline]
fn locate<'n>(
    target: &Target,
    names: impl Iterator<Item = &'n str> + Clone,
    positions: &mut Vec<Option<usize>>,
) -> Result<()> {
    positions.clear();
    let mut next = 0;
    let mut is_in_order = true;
    for name in names.clone() {
        let position = target.exact_position(name, next);
        is_in_order &= position.is_some_and(|own| own >= next);
        next = position.map_or(next, |own| own + 1);
        positions.push(position);
    }
    if is_in_order {
        return Ok(());
    }
    let mut is_taken = vec![false; target.columns.len()];
    for (name, position) in names.clone().zip(&*positions) {
        if position.is_some_and(|own| std::mem::replace(&mut is_taken[own], true)) {
            return Err(Error::invalid_input(format!("column {}: it is repeated", excerpt(name))));
        }
    }
    for (name, position) in names.zip(positions).filter(|(_, position)| position.is_none()) {
        *position =
            target.position(name).filter(|&own| !std::mem::replace(&mut is_taken[own], true));
    }
    Ok(())
}

pub(crate) fn skips_new_columns(scope: &Scope) -> bool {
    scope.evolution.add == Action::Skip && scope.target.table.is_some()
}

pub(crate) fn planned_name<'n>(name: &'n str, column: Option<&'n Column>) -> Cow<'n, str> {
    column.map_or_else(|| storable_name(name), |column| column.field.name.as_str().into())
}

/// Whether a column takes the value without a closer look.
#[inline]
fn is_usual(column: &Column, value: &Value) -> bool {
    match (column.kind(), value) {
        (_, Value::Null | Value::Unchanged) => true,
        (TypeKind::VarChar(_), _) => !column.is_untyped,
        (TypeKind::BigInt, Value::Integer(_)) | (TypeKind::Boolean, Value::Boolean(_)) => true,
        _ => false,
    }
}

/// Whether `column` asks to keep a column's dates or times as text, which holds any of them.
pub(crate) fn becomes_text(stored: &TypeKind, chosen: &TypeKind) -> bool {
    *chosen == TypeKind::STRING && stored.to_arrow().is_temporal()
}

/// This error is not a fault of one message, so dead letters do not take it.
fn changed_type(name: &str, stored: &TypeKind, source: &TypeKind) -> Error {
    Error::unsupported(format!(
        "column {} is {stored} in the table and {source} in the source, and neither holds all values \
         of the other; alter the table, or give the table's type with ⟨column⟩ to convert each value",
        excerpt(name)
    ))
}
