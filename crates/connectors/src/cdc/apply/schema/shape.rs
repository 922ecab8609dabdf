//! Tells from the columns that a row lists which ones the source has added and dropped.
//!
//! A topic's partitions are in no order, so an event that lacks a column may also be from before the
//! column was added. The source's own times tell the two apart:
//!
//! ```text
//! time 10   id            an earlier row, whenever it arrives: it gets the backfill
//! time 20   id, channel   the column is added
//! time 30   id            it is dropped
//! time 40   id, channel   it is another column, and the values from time 20 must go
//! ```

use alluvium_core::{Error, excerpt, quoted_name};

use super::watch::{SchemaWatch, planned_name};
use crate::cdc::apply::target::{Column, Engine, Scope};
use crate::cdc::event::{Backfill, Change, Coverage, SourceColumn, Statement};
use crate::cdc::rules::Action;
use crate::cdc::value::{Members, Value};
use crate::cdc::widening::widened;

/// Notes what earlier rows hold in a column that a schema brings.
pub(crate) fn add_declared(
    watch: &mut SchemaWatch,
    scope: &Scope,
    name: &str,
    declared: &SourceColumn,
) {
    let schema = scope.event.schema.as_deref();
    let is_gone = |old: &&String| schema.is_some_and(|schema| !schema.contains_key(*old));
    let follows_renames = scope.evolution.rename != Action::Skip;
    let mut former_names =
        declared.former_names.iter().filter(|own| follows_renames && is_gone(own));
    if let Some(old) = former_names
        .find(|old| scope.target.present_position(old).is_some() || watch.was_planned(old))
    {
        watch.needed.columns.shift_remove(name);
        let (statement, _) = watch.needed.statement.get_or_insert((Statement::default(), None));
        statement.renamed.push([old.clone(), name.to_owned()]);
        watch.needed.is_ordered = true;
    } else if !declared.backfill.is_null() {
        plan_backfill(watch, scope, name, declared.backfill.clone());
    }
}

fn plan_backfill(watch: &mut SchemaWatch, scope: &Scope, name: &str, backfill: Backfill) {
    watch.needed.columns.entry(name.to_owned()).or_default().backfill = Some(backfill);
    watch.needed.time_millis = scope.event.time_millis;
    // A new table's first event has no rows before it.
    watch.needed.is_ordered |= scope.target.table.is_some() || watch.planned_count() > 0;
}

#[inline]
pub(crate) fn check(
    watch: &mut SchemaWatch,
    scope: &Scope,
    change: &Change,
    row: &Members,
    positions: &[Option<usize>],
) {
    if !watch.needed.columns.is_empty() {
        check_new_columns(watch, scope, change, row, positions);
    }
    if scope.target.facts.reused_name_millis.is_some() && !matches!(change, Change::Delete(_)) {
        check_age(watch, scope);
    }
    if !scope.event.has_no_statements || !follows_columns(watch, scope) {
        return;
    }
    let columns = &scope.target.columns;
    let is_live = |own: &Option<usize>| own.is_some_and(|position| !columns[position].is_dropped());
    let live_count = columns.iter().filter(|column| !column.is_dropped()).count();
    if positions.len() == live_count && positions.iter().all(is_live) {
        return;
    }
    // A delete may list its key alone, but one that brings a column lists them all.
    let lists_all = scope.event.coverage == Coverage::AllColumns;
    if !lists_all && matches!(change, Change::Delete(_)) && positions.iter().all(is_live) {
        return;
    }
    if watch.planned_count() > 0 {
        // The table is not as it will be, so a row of other columns than the planned ones has to wait.
        let is_new_table = scope.target.table.is_none();
        watch.needed.is_ordered |= !is_new_table
            || row.len() != watch.planned_count()
            || row.iter().any(|(name, _)| !watch.was_planned(&planned_name(name, None)));
        return;
    }
    compare(watch, scope, change, row, positions)
}

/// A row from before a name passed to another column puts its value in the wrong one.
fn check_age(watch: &mut SchemaWatch, scope: &Scope) {
    let target = scope.target;
    let is_older = |time| Some(time) < target.facts.reused_name_millis;
    if scope.event.time_millis.is_some_and(is_older) && !target.needs_new_copy {
        let reason = "the source has given a column's name to another, and a row from before that has \
                      come after it";
        watch.needed.need_of_copy = Some(reason.into());
    }
}

/// Completes what [`add_declared`] has planned, now that the row is at hand.
fn check_new_columns(
    watch: &mut SchemaWatch,
    scope: &Scope,
    change: &Change,
    row: &Members,
    positions: &[Option<usize>],
) {
    for ((name, value), _) in row.iter().zip(positions).filter(|(_, own)| own.is_none()) {
        // Its name is an existing column's but for letter case, so it changes which one later rows mean.
        watch.needed.is_ordered |= scope.target.position(name).is_some();
        let declared = scope.event.schema.as_ref().and_then(|schema| schema.get(&**name));
        let planned = watch.needed.columns.get_mut(&*planned_name(name, None));
        if let Some((declared, backfill)) =
            declared.zip(planned.and_then(|own| own.backfill.as_mut()))
        {
            backfill.is_doubtful |= is_computed(declared, change, value);
        }
    }
}

/// Whether a declared zero may stand for a function such as `nextval`. The first row that has the
/// column shows that it does not, if that has the zero too.
fn is_computed(declared: &SourceColumn, change: &Change, value: &Value) -> bool {
    declared.may_have_computed_default
        && (matches!(change, Change::Delete(_)) || value.to_text() != declared.backfill.value)
}

/// Only a table that mirrors one source table has the same columns as that.
#[inline]
fn follows_columns(watch: &mut SchemaWatch, scope: &Scope) -> bool {
    let facts = watch.facts(scope.target);
    if facts.is_shared || scope.target.engine != Engine::Deduplicate {
        return false;
    }
    let parts = scope.event.table.iter().flatten().map(|part| &**part);
    let is_same = facts.table.as_ref().map(|name| is_named(name, parts.clone()));
    if is_same != Some(true) {
        let facts = watch.facts_mut(scope.target);
        facts.is_shared = is_same.is_some();
        facts.table.get_or_insert_with(|| Vec::from_iter(parts).join("."));
    }
    if scope.event.coverage == Coverage::AllColumns
        && watch.facts(scope.target).since_millis.is_none()
    {
        watch.facts_mut(scope.target).since_millis = scope.event.time_millis;
    }
    is_same != Some(false)
}

fn is_named<'p>(dotted: &str, mut parts: impl Iterator<Item = &'p str>) -> bool {
    let rest = parts.try_fold(dotted, |rest, part| {
        rest.strip_prefix(part).map(|rest| rest.strip_prefix('.').unwrap_or(rest))
    });
    rest == Some("")
}

fn compare(
    watch: &mut SchemaWatch,
    scope: &Scope,
    change: &Change,
    row: &Members,
    positions: &[Option<usize>],
) {
    let target = scope.target;
    let mut is_listed = vec![false; target.columns.len()];
    for &position in positions.iter().flatten() {
        is_listed[position] = true;
    }
    let unlisted = target.columns.iter().zip(is_listed).filter(|(_, is_listed)| !is_listed);
    let lacking = Vec::from_iter(unlisted.map(|own| own.0).filter(|own| !own.is_dropped()));
    for ((name, value), position) in row.iter().zip(positions) {
        let column = position.map(|position| &target.columns[position]);
        if column.is_some_and(|own| !own.is_dropped() || !is_added_again(scope, column)) {
            continue;
        }
        let declared = scope.event.schema.as_ref().and_then(|schema| schema.get(&**name));
        if let Some(other) = lacking.iter().find(|own| may_be_renamed(scope, own, declared)) {
            watch.refuse(scope, perhaps_renamed(scope, other, name));
        }
        let name = planned_name(name, column);
        if target.table.is_some() && (column.is_some() || watch.planned_column(&name).is_some()) {
            let mut backfill = declared.map(|own| own.backfill.clone()).unwrap_or_default();
            backfill.is_doubtful |= declared.is_some_and(|own| is_computed(own, change, value));
            plan_backfill(watch, scope, &name, backfill);
            // A value's look is no reason to replace the type that a column has been given.
            let inferred = scope.conventions.kind_of(value).filter(|_| column.is_none());
            watch.needed.columns[&*name].kind = declared.map(|own| own.kind.clone()).or(inferred);
            watch.needed.may_be_late = scope.place.input.has_siblings && column.is_some();
        }
    }
    if scope.event.coverage == Coverage::AllColumns {
        for column in lacking.into_iter().filter(|own| !is_before_column(scope, own)) {
            let facts = watch.facts_mut(target).column(&column.field.name);
            facts.dropped_millis = scope.event.time_millis;
            watch.needed.may_bring_dropped = scope.place.input.has_siblings;
            watch.needed.is_ordered = true;
        }
    }
}

/// Whether a column that an event lacks may be the one that it brings, under another name.
fn may_be_renamed(scope: &Scope, lacking: &Column, declared: Option<&SourceColumn>) -> bool {
    let is_added_later = lacking.facts.since_millis.is_some() && is_before_column(scope, lacking);
    let has_same_type =
        |own: &SourceColumn| own.is_open || widened(lacking.kind(), &own.kind).is_some();
    scope.evolution.rename != Action::Skip
        && !is_added_later
        && (lacking.is_untyped || lacking.is_pinned || declared.is_none_or(has_same_type))
}

/// Going on would split a renamed column's values between two.
fn perhaps_renamed(scope: &Scope, lacking: &Column, name: &str) -> Error {
    let table = scope.target.location.name();
    let other = &lacking.field.name;
    let rename =
        |from: &str, to: &str| format!("⟨rename-column of {table}: '{}={to}'⟩", path_of(from));
    let (if_renamed, otherwise) =
        if is_before_column(scope, lacking) && scope.place.input.has_siblings {
            // The table's name is the newer one. It follows every name that it has had.
            let both = format!("{} and then {}", rename(other, name), rename(name, other));
            (both, format!("⟨add-column of {table}: '{}=TYPE'⟩", path_of(name)))
        } else {
            (rename(other, name), format!("⟨drop-column of {table}: '{}'⟩", path_of(other)))
        };
    Error::unsupported(format!(
        "the event has column {} and lacks {}, and does not say whether the source has renamed one to \
         the other; if so, run {if_renamed}, and otherwise {otherwise}",
        excerpt(name),
        excerpt(other),
    ))
}

fn path_of(name: &str) -> String {
    if name.contains(['.', '`']) { quoted_name(name) } else { name.to_owned() }
}

/// Whether an event that lists a dropped column is later than the drop.
pub(crate) fn is_added_again(scope: &Scope, column: Option<&Column>) -> bool {
    let dropped_millis = column.and_then(|column| column.facts.dropped_millis);
    scope.event.has_no_statements
        && !scope.target.facts.is_shared
        && dropped_millis.is_some_and(|dropped| scope.event.time_millis > Some(dropped))
}

/// Whether an event that lacks a column is from before the source had it.
pub(crate) fn is_before_column(scope: &Scope, column: &Column) -> bool {
    let since_millis = column.facts.since_millis.or(scope.target.facts.since_millis);
    scope.event.time_millis.is_some_and(|time| Some(time) <= since_millis)
}
