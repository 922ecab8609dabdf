//! Follows a statement of the source: its renamed, dropped and added columns, and their defaults.

use alluvium_core::cast::{loose_name, storable_name};
use alluvium_core::{Error, Result, excerpt, quoted_name};

use super::schema::alteration::{TableEdit, has_values};
use super::schema::changes::{PlannedColumn, SchemaChanges};
use super::schema::watch::SchemaWatch;
use super::source_facts::{LaterDefault, StatementMark};
use super::target::Scope;
use crate::cdc::event::{AddedColumn, Backfill, Statement};
use crate::cdc::rules::{Action, Evolution};

/// Plans a statement, unless the table has had it. It comes again after a crash.
pub(super) fn check(watch: &mut SchemaWatch, scope: &Scope, statement: &Statement) {
    let time_millis = scope.event.time_millis;
    // Without a time, only its place tells a statement from another of the same text.
    let salt = time_millis.map_or(scope.place.number, |millis| millis as u64);
    let mark = StatementMark { id: statement.id ^ salt, time_millis };
    let facts = &scope.target.facts;
    let is_done = facts.last_statement.is_some_and(|last| {
        let is_older = time_millis.is_some() && time_millis < last.time_millis;
        last == mark || is_older && !scope.target.is_shared
    });
    if is_done {
        return;
    }
    if facts.simultaneous_statements.contains(&mark.id) {
        if !scope.target.needs_new_copy && !scope.target.is_shared {
            let reason = "a statement has come twice with one time, and may have been run twice";
            watch.needed.need_of_copy = Some(reason.into());
        }
        return;
    }
    watch.needed.is_ordered = true;
    if scope.target.table.is_some() {
        watch.needed.statement =
            Some((as_followed(statement.clone(), scope.evolution), Some(mark)));
        watch.needed.time_millis = time_millis;
        watch.needed.may_be_late = scope.place.input.has_siblings || scope.target.is_shared;
        watch.needed.may_bring_dropped = watch.needed.may_be_late;
    }
}

fn as_followed(mut statement: Statement, evolution: Evolution) -> Statement {
    if evolution.rename == Action::Skip {
        for [old, name] in std::mem::take(&mut statement.renamed) {
            statement.dropped.push(old);
            let backfill = Backfill::default();
            statement.added.push(AddedColumn { name, kind: None, is_required: false, backfill });
        }
    }
    if evolution.add == Action::Skip {
        statement.added.clear();
    }
    statement
}

impl TableEdit<'_> {
    /// Makes the drops and renames, and leaves the new columns in `changes`.
    pub(super) fn follow(
        &mut self,
        statement: Statement,
        changes: &mut SchemaChanges,
    ) -> Result<()> {
        let target = self.target;
        for position in statement.dropped.iter().filter_map(|name| target.present_position(name)) {
            let name = &target.columns[position].field.name;
            self.facts.column(name).dropped_millis = Some(changes.time_millis.unwrap_or(0));
        }
        // A dropped column counts when it is added again, and then only if it has values.
        let is_reused = |name: &String| {
            let is_leaving = statement.renamed.iter().any(|[old, _]| old == name);
            is_leaving || target.position(name) != target.present_position(name)
        };
        let takes_place = |[old, new]: &[String; 2]| {
            let owners = [old, new].map(|name| target.position(name));
            owners[0].is_some() && owners[1].is_some() && owners[0] != owners[1]
        };
        if statement.renamed.iter().any(takes_place)
            || statement.added.iter().any(|added| is_reused(&added.name))
        {
            self.facts.note_reused_name(changes.time_millis);
        }
        let mut renames = Vec::new();
        for [old, new] in &statement.renamed {
            // A column that is gone has been renamed for another shard, or by a person.
            renames.extend(target.present_position(old).map(|own| (own, storable_name(new))));
        }
        for (position, new) in &renames {
            target
                .policy
                .evolution
                .rename
                .check("renamed", &target.columns[*position].field.name)?;
            let rival = target.present_position(new);
            if let Some(rival) = rival.filter(|rival| renames.iter().all(|own| own.0 != *rival)) {
                self.make_room(rival, *position)?;
            }
        }
        self.rename_all(&renames);
        for (name, default) in statement.defaults {
            self.note_default(&name, default, changes.time_millis);
        }
        for added in statement.added {
            let column = PlannedColumn {
                kind: added.kind,
                backfill: Some(added.backfill),
                is_required: added.is_required,
            };
            changes.columns.insert(storable_name(&added.name).into_owned(), column);
        }
        if let Some(words) = statement.unlogged_change {
            self.need_copy(format!(
                "the source has run {words}, which sends no event for its rows"
            ));
        }
        Ok(())
    }

    fn note_default(&mut self, name: &str, mut value: Backfill, time_millis: Option<i64>) {
        let wanted = loose_name(&storable_name(name));
        let found = self.columns.iter().find(|(own, _)| loose_name(own) == wanted);
        let found = found.map(|(own, &position)| (own.clone(), position));
        let Some((name, position)) = found else { return };
        // `SET DEFAULT` names no type, and rows spell these values in other ways than it does.
        let kind = self.target.columns[position].kind();
        if !value.is_null() && (kind.is_binary() || kind.timestamp_precision().is_some()) {
            value = Backfill::UNKNOWN;
        }
        let facts = self.facts.column(&name);
        if value != *facts.later_default.as_ref().map_or(&facts.backfill, |own| &own.value) {
            let since_millis = time_millis.map(|millis| millis - millis.rem_euclid(1_000));
            facts.later_default = Some(LaterDefault { value, since_millis });
        }
    }

    /// Drops the column that has the name to which another is renamed.
    fn make_room(&mut self, rival: usize, renamed: usize) -> Result<()> {
        let [new, old] = [rival, renamed].map(|own| &self.target.columns[own].field.name);
        if self.facts.column(new).dropped_millis.is_none() && has_values(self.table, new)? {
            let [old, new] = [old, new].map(|name| excerpt(name));
            return Err(Error::unsupported(format!(
                "the source renames column {old} to {new}, but rows with {new} have come before that \
                 statement; fill its nulls from {old} with an UPDATE in `alluvium sql`, and drop {old}"
            )));
        }
        self.drop_column(new);
        Ok(())
    }

    /// Each goes by way of a name of its own, so that two can swap.
    fn rename_all(&mut self, renames: &[(usize, std::borrow::Cow<str>)]) {
        let mut moving = Vec::new();
        for (position, new) in renames {
            let column = &self.target.columns[*position];
            let old = &column.field.name;
            if column.is_partition {
                self.facts.column(old).source_name = Some(new.to_string());
            } else if old != new {
                tracing::warn!(table = self.table.name(), "column {old:?} is renamed to {new:?}");
                let interim = format!("{old} (renamed {position})");
                self.edit(|own| own.rename_column(quoted_name(old), &interim));
                self.columns.remove(old);
                moving.push((interim, new, *position, self.facts.columns.remove(old)));
            }
        }
        for name in self.facts.key.iter_mut().flatten() {
            let renamed = moving.iter().find(|own| self.target.columns[own.2].field.name == *name);
            if let Some((_, new, ..)) = renamed {
                *name = new.to_string();
            }
        }
        for (interim, new, position, facts) in moving {
            self.edit(|own| own.rename_column(quoted_name(&interim), &**new));
            self.columns.insert(new.to_string(), position);
            *self.facts.column(new) = facts.unwrap_or_default();
        }
    }
}
