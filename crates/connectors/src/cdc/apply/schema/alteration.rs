//! Makes planned changes: a new table's definition, or an alteration and the backfill after it.

use std::collections::HashMap;

use alluvium::{Alteration, Filter, Table};
use alluvium_core::cast::{find_field, keeps_values, loose_name};
use alluvium_core::options::{NEEDS_NEW_COPY, SOURCE_FACTS};
use alluvium_core::{Error, Field, Result, TableDefinition, TypeKind, excerpt, quoted_name};

use super::changes::{PlannedColumn, SchemaChanges};
use crate::TableSpec;
use crate::cdc::ChangeOptions;
use crate::cdc::apply::source_facts::{ColumnFacts, SourceFacts};
use crate::cdc::apply::target::{Column, Target};
use crate::cdc::event::{Backfill, Conventions};
use crate::cdc::rules::Action;
use crate::cdc::value::Value;

/// The comment of a column that is STRING only until its first value shows its type.
const UNTYPED: &str = "Type not known yet: only nulls have arrived";

/// An alteration in the making.
pub(crate) struct TableEdit<'t> {
    pub target: &'t Target,
    pub table: &'t Table,
    pub facts: SourceFacts,
    /// The target's columns that are left, by the names that they have by now.
    pub columns: HashMap<String, usize>,
    spec: &'t TableSpec,
    alteration: Alteration,
    need_of_copy: Option<String>,
}

pub(crate) fn is_untyped(field: &Field) -> bool {
    field.description.as_deref() == Some(UNTYPED)
}

/// `keeps_defaults` is for rows of an older schema that no time tells from later ones.
pub(crate) fn definition(
    changes: SchemaChanges,
    key: &[String],
    spec: &TableSpec,
    keeps_defaults: bool,
) -> Result<TableDefinition> {
    let mut fields =
        Vec::from_iter(changes.columns.iter().map(|(name, own)| new_field(name, &own.kind, spec)));
    let mut exact = |flag: &str, names: &[String]| -> Result<Vec<String>> {
        let exact_name = |name: &String| {
            let index = find_field(name, &fields);
            let field = &mut fields[index.map_err(|e| Error::invalid_argument(e).context(flag))?];
            field.description = None;
            Ok(field.name.clone())
        };
        names.iter().map(exact_name).collect()
    };
    let key = exact("⟨primary-key⟩", key)?;
    let partition_by = exact("⟨partition-by⟩", &spec.partition_by)?;
    let key = spec.with_partition_columns(key, &partition_by);
    let mut facts = changes.facts.unwrap_or_default();
    if facts.since_millis.is_some() || keeps_defaults {
        for (name, column) in changes.columns.into_iter().filter(|own| !key.contains(&own.0)) {
            facts.column(&name).backfill = column.backfill.unwrap_or_default();
        }
    }
    let mut definition = TableDefinition::new(fields).primary_key(key).partition_by(partition_by);
    let remembered = facts.into_option().map(|text| (SOURCE_FACTS.to_owned(), text));
    for (key, value) in spec.options.iter().chain(&remembered) {
        definition = definition.option(key, value);
    }
    Ok(definition)
}

impl<'t> TableEdit<'t> {
    pub(crate) fn plan(
        target: &'t Target,
        table: &'t Table,
        spec: &'t TableSpec,
        mut changes: SchemaChanges,
    ) -> Result<Alteration> {
        let mut edit = Self {
            target,
            table,
            facts: changes.facts.take().unwrap_or_else(|| target.facts.clone()),
            columns: target.columns.iter().map(|own| own.field.name.clone()).zip(0..).collect(),
            spec,
            alteration: Alteration::default(),
            need_of_copy: changes.need_of_copy.take(),
        };
        let is_stated = changes.statement.is_some();
        if let Some((statement, mark)) = changes.statement.take() {
            if let Some(mark) = mark {
                edit.facts.note_statement(mark);
            }
            edit.follow(statement, &mut changes)?;
        }
        for (name, planned) in &changes.columns {
            // A statement may spell a name in other letters than the rows do.
            let loosely = || edit.columns.iter().find(|own| loose_name(own.0) == loose_name(name));
            let found = edit.columns.get_key_value(name).or_else(|| is_stated.then(loosely)?);
            match (found.map(|(name, at)| (name.clone(), &target.columns[*at])), &planned.backfill)
            {
                (None, _) => edit.add_column(name, planned, &changes)?,
                (Some((name, column)), Some(_)) => {
                    edit.add_again(&name, column, planned, &changes)?
                }
                (Some((name, column)), None) => edit.retype(&name, column, &planned.kind)?,
            }
        }
        edit.follow_drops(changes.may_bring_dropped)?;
        let Self { mut facts, mut alteration, need_of_copy, .. } = edit;
        if changes.truncates() {
            facts.snapshot_millis = None;
            facts.has_changes = false;
        }
        if let Some(text) = facts.into_option() {
            alteration = alteration.set(SOURCE_FACTS, text);
        }
        if changes.truncates() && target.needs_new_copy {
            alteration = alteration.reset(NEEDS_NEW_COPY);
        }
        if let Some(reason) = need_of_copy.filter(|_| !target.needs_new_copy) {
            tracing::warn!(table = table.name(), "it needs a new copy of its source: {reason}");
            alteration = alteration.set(NEEDS_NEW_COPY, reason);
        }
        Ok(alteration)
    }

    /// Removes the columns that the source has just dropped, if the job is to do that.
    fn follow_drops(&mut self, may_bring_dropped: bool) -> Result<()> {
        let action = self.target.policy.evolution.drop;
        for column in self.target.columns.iter().filter(|column| !column.is_dropped()) {
            let name = &column.field.name;
            if self.facts.columns.get(name).is_none_or(|own| own.dropped_millis.is_none()) {
                continue;
            }
            action.check("dropped", name)?;
            if action == Action::Apply && !may_bring_dropped && !column.is_placing() {
                tracing::warn!(table = self.table.name(), "column {name:?} is dropped");
                self.edit(|own| own.drop_column(quoted_name(name)));
                self.facts.columns.remove(name);
            }
        }
        Ok(())
    }

    pub(crate) fn edit(&mut self, change: impl FnOnce(Alteration) -> Alteration) {
        self.alteration = change(std::mem::take(&mut self.alteration));
    }

    pub(crate) fn need_copy(&mut self, reason: String) {
        self.need_of_copy.get_or_insert(reason);
    }

    pub(crate) fn drop_column(&mut self, name: &str) {
        tracing::warn!(
            table = self.table.name(),
            "column {name:?} is dropped for another of its name"
        );
        self.edit(|own| own.drop_column(quoted_name(name)));
        self.columns.remove(name);
        self.facts.columns.remove(name);
    }

    fn add_column(
        &mut self,
        name: &str,
        planned: &PlannedColumn,
        changes: &SchemaChanges,
    ) -> Result<()> {
        self.target.policy.evolution.add.check("added", name)?;
        let field = new_field(name, &planned.kind, self.spec);
        tracing::warn!(
            table = self.table.name(),
            "column {name:?} is added as {}",
            field.data_type
        );
        let path = quoted_name(name);
        self.edit(|own| own.add_column(&path, field.data_type.kind.nullable()));
        self.edit(|own| own.set_comment(&path, field.description));
        let backfill = planned.backfill.clone();
        backfill.map_or(Ok(()), |backfill| self.note_added(name, backfill, changes.time_millis))
    }

    /// The source adds a column that the table has.
    fn add_again(
        &mut self,
        name: &str,
        column: &Column,
        planned: &PlannedColumn,
        changes: &SchemaChanges,
    ) -> Result<()> {
        let backfill = planned.backfill.clone().unwrap_or_default();
        let known = self.facts.column(name).clone();
        if known.dropped_millis.is_none() && known.backfill == backfill {
            return Ok(());
        }
        let has_values = has_values(self.table, &column.field.name)?;
        // The stream's first event may have lacked the column because it was older than the table.
        let is_new = known.dropped_millis > self.facts.since_millis;
        if known.dropped_millis.is_some() && !is_new && has_values {
            let since_millis = changes.time_millis;
            *self.facts.column(name) = ColumnFacts { backfill, since_millis, ..<_>::default() };
            return Ok(());
        }
        let may_fill_own_nulls = known.dropped_millis.is_none()
            && !planned.is_required
            && (has_values || backfill.value.is_some());
        if changes.may_be_late && (is_new && has_values || may_fill_own_nulls) {
            self.need_copy(format!(
                "the source has added column {}, and its rows from before and after that have come \
                 in no order",
                excerpt(name)
            ));
        }
        let has_other_type =
            planned.kind.as_ref().is_some_and(|own| !keeps_values(own, column.kind()));
        if is_new && has_values {
            self.facts.note_reused_name(known.dropped_millis);
        }
        if is_new && (has_values || has_other_type && !column.is_pinned) {
            self.drop_column(name);
            return self.add_column(name, planned, changes);
        }
        if column.is_untyped && planned.kind.is_some() {
            self.retype(name, column, &planned.kind)?;
        }
        self.note_added(name, backfill, changes.time_millis)
    }

    fn note_added(
        &mut self,
        name: &str,
        backfill: Backfill,
        time_millis: Option<i64>,
    ) -> Result<()> {
        let has_rows = self.table.has_files()?;
        if has_rows && backfill.is_doubtful {
            self.need_copy(unknown_values(name));
        }
        *self.facts.column(name) = ColumnFacts {
            is_unfilled: has_rows && backfill.value.is_some(),
            backfill,
            since_millis: time_millis,
            ..ColumnFacts::default()
        };
        Ok(())
    }

    fn retype(&mut self, name: &str, column: &Column, kind: &Option<TypeKind>) -> Result<()> {
        if !column.is_untyped && self.spec.type_of(name).is_none() {
            self.target.policy.evolution.retype.check("changed the type of", name)?;
        }
        let mut field = new_field(name, kind, self.spec);
        // Another writer may have put text into a column that had no type yet.
        if column.is_untyped && has_values(self.table, &column.field.name)? {
            field.data_type.kind = TypeKind::STRING;
        }
        tracing::warn!(table = self.table.name(), "column {name:?} becomes {}", field.data_type);
        self.retype_path(&quoted_name(name), column.kind(), &field.data_type.kind);
        if column.is_untyped {
            self.edit(|own| own.set_comment(quoted_name(name), field.description));
        }
        Ok(())
    }

    /// Paimon changes a ROW member by member.
    fn retype_path(&mut self, path: &str, from: &TypeKind, to: &TypeKind) {
        match (from, to) {
            _ if from == to => {}
            (TypeKind::Row(old), TypeKind::Row(new)) => {
                for (index, member) in new.iter().enumerate() {
                    let path = format!("{path}.{}", quoted_name(&member.name));
                    match old.get(index) {
                        Some(old) => {
                            self.retype_path(&path, &old.data_type.kind, &member.data_type.kind)
                        }
                        None => self.edit(|own| own.add_column(path, member.data_type.clone())),
                    }
                }
            }
            (TypeKind::Array(old), TypeKind::Array(new)) => {
                self.retype_path(&format!("{path}.element"), &old.kind, &new.kind)
            }
            (TypeKind::Map(_, old), TypeKind::Map(_, new)) => {
                self.retype_path(&format!("{path}.value"), &old.kind, &new.kind)
            }
            _ => self.edit(|own| own.retype_column(path, to.clone())),
        }
    }
}

/// Gives the stored rows their backfills, and returns the alteration that says so. After a crash it
/// is done again, which is safe because no event has been applied meanwhile.
pub(crate) fn fill_added_columns(
    target: &Target,
    options: &ChangeOptions,
    conventions: &dyn Conventions,
) -> Result<Option<Alteration>> {
    let mut unfilled = target.columns.iter().filter(|column| column.facts.is_unfilled).peekable();
    let Some(table) = target.table.as_ref().filter(|_| unfilled.peek().is_some()) else {
        return Ok(None);
    };
    let mut facts = target.facts.clone();
    let mut values = Vec::new();
    for column in unfilled {
        let name = &column.field.name;
        facts.column(name).is_unfilled = false;
        let mut value = Value::of_text(column.facts.backfill.value.clone());
        let fitting = column.fitting(options, conventions, false);
        let place = format!("the default of column {}", excerpt(name));
        fitting.fit(&mut value, column.kind()).map_err(|error| error.context(place))?;
        values.extend(value.to_text().map(|text| (name.clone(), text)));
    }
    if !values.is_empty() {
        tracing::warn!(table = table.name(), "its rows are rewritten with the defaults {values:?}");
        table.fill_nulls(&values)?;
    }
    Ok(Some(Alteration::default().set(SOURCE_FACTS, facts.into_option().unwrap_or("{}".into()))))
}

fn unknown_values(column: &str) -> String {
    format!(
        "the source has added column {}, and no event has its values in earlier rows",
        excerpt(column)
    )
}

pub(crate) fn has_values(table: &Table, column: &str) -> Result<bool> {
    let scan = table.scan().columns([column]).filter(!Filter::is_null(column)).limit(1);
    scan.read()?.try_fold(false, |found, batch| Ok(found || batch?.num_rows() > 0))
}

fn new_field(name: &str, kind: &Option<TypeKind>, spec: &TableSpec) -> Field {
    let found = kind.clone().map(TypeKind::nullable);
    match spec.type_of(name).cloned().or(found) {
        Some(data_type) => Field::new(0, name, data_type),
        None => {
            let mut field = Field::new(0, name, TypeKind::STRING.nullable());
            field.description = Some(UNTYPED.into());
            field
        }
    }
}
