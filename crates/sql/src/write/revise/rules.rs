//! A new record is merged with the stored ones, and only some come out as they were written. This
//! refuses the others, by the option that is in the way, and shapes records so that more do.

use std::sync::Arc;

use alluvium::Table;
use alluvium_core::cast::{cast_input, first_null};
use alluvium_core::options::{AggregateFunction, ColumnRule, ColumnRules, MergeEngine, TableKind};
use alluvium_core::{Error, Field, Result, excerpt};
use arrow::array::{
    Array, ArrayRef, Int8Array, RecordBatch, UInt32Array, make_comparator, new_null_array,
};
use arrow::compute::{SortOptions, take};

use super::changes::Action;
use super::query::ChangeQuery;

pub(super) struct Rules {
    table: Table,
    /// The columns that a `-D` does not take from the stored row, each with its one value.
    in_tombstones: Vec<(usize, ArrayRef)>,
    /// Likewise for a `+U`.
    in_updates: Vec<(usize, ArrayRef)>,
}

pub(super) fn refusal(option: &str, consequence: impl std::fmt::Display) -> Error {
    Error::unsupported(format!("option '{}' {consequence}", option.escape_debug()))
}

fn null_of(field: &Field) -> ArrayRef {
    new_null_array(&field.data_type.kind.to_arrow(), 1)
}

impl Rules {
    pub(super) fn new(table: &Table, query: &ChangeQuery) -> Result<Self> {
        let mut rules =
            Self { table: table.clone(), in_tombstones: Vec::new(), in_updates: Vec::new() };
        let is_set = |column: usize| {
            query
                .clauses
                .iter()
                .any(|clause| clause.action == Action::Update && clause.values[column].is_some())
        };
        let options = table.store().options();
        if options
            .rows
            .kind_column
            .is_some_and(|column| is_set(column) || query.has(Action::Insert))
        {
            return Err(refusal(
                "rowkind.field",
                "takes a row's kind from a column, which only INSERT can set",
            ));
        }
        if query.has(Action::Delete) && table.kind().has_key() {
            rules.prepare_deletes()?;
        }
        if query.has(Action::Update) {
            rules.prepare_updates(is_set)?;
        }
        Ok(rules)
    }

    /// Under an engine that folds records, a `-D` is what the key's next row starts from. So it has
    /// only what it must.
    fn prepare_deletes(&mut self) -> Result<()> {
        let (schema, options) = (self.table.schema(), self.table.store().options());
        let rules = match &options.merge.engine {
            _ if options.rows.ignore_delete => {
                return Err(refusal("ignore-delete", "passes over deletes"));
            }
            MergeEngine::Deduplicate => return Ok(()),
            MergeEngine::FirstRow => {
                return Err(refusal("merge-engine", "is first-row, which cannot delete a row"));
            }
            MergeEngine::Aggregation(rules) if !rules.removes_on_delete => {
                return Err(refusal(
                    "merge-engine",
                    "is aggregation, which deletes a row only with 'aggregation.remove-record-on-delete'",
                ));
            }
            MergeEngine::PartialUpdate(rules)
                if !rules.removes_on_delete && removing_columns(rules).next().is_none() =>
            {
                return Err(refusal(
                    "merge-engine",
                    "is partial-update, which deletes a row only with 'partial-update.remove-record-on-delete' or 'partial-update.remove-record-on-sequence-group'",
                ));
            }
            MergeEngine::Aggregation(rules) | MergeEngine::PartialUpdate(rules) => rules,
        };
        let is_removing = |group: usize| rules.groups[group].removes_on_delete;
        if (0..rules.groups.len()).filter(|&group| is_removing(group)).count() > 1 {
            return Err(refusal(
                "partial-update.remove-record-on-sequence-group",
                "names several groups, so one could bring the row back with another's deleted sequence",
            ));
        }
        for (column, field) in schema.fields.iter().enumerate() {
            let rule = &rules.columns[column];
            if let Some(group) = rule.group().filter(|&group| !is_removing(group))
                && !field.data_type.nullable
            {
                let sequence = &rules.groups[group].sequence_columns;
                let name = excerpt(&field.name);
                return Err(refusal(
                    &group_option(sequence, &schema.fields),
                    format!(
                        "would carry the deleted value of the NOT NULL column {name} into the key's next row"
                    ),
                ));
            }
            let is_needed = schema.primary_keys.contains(&field.name)
                || schema.partition_keys.contains(&field.name)
                || options.merge.sequence_columns.contains(&column)
                || removing_columns(rules).any(|removing| removing == column);
            let value = match rule {
                _ if is_needed => continue,
                ColumnRule::Aggregated { aggregate, .. }
                    if matches!(
                        aggregate.function,
                        AggregateFunction::FirstValue | AggregateFunction::FirstNonNullValue
                    ) =>
                {
                    return Err(refusal(
                        &format!("fields.{}.aggregate-function", field.name),
                        "would take the delete for the first value of the key's next row",
                    ));
                }
                _ if field.data_type.nullable => null_of(field),
                ColumnRule::Aggregated { aggregate, .. } => match aggregate.function {
                    AggregateFunction::LastValue | AggregateFunction::LastNonNullValue => continue,
                    AggregateFunction::Sum => number(0, field)?,
                    AggregateFunction::Product => number(1, field)?,
                    _ => {
                        let option = format!("fields.{}.aggregate-function", field.name);
                        return Err(refusal(
                            &option,
                            "would carry the deleted value of this NOT NULL column into the key's next row",
                        ));
                    }
                },
                _ => continue,
            };
            self.in_tombstones.push((column, value));
        }
        Ok(())
    }

    fn prepare_updates(&mut self, is_set: impl Fn(usize) -> bool) -> Result<()> {
        let rules = match &self.table.store().options().merge.engine {
            MergeEngine::Deduplicate => return Ok(()),
            MergeEngine::FirstRow => {
                return Err(refusal("merge-engine", "is first-row, which cannot update a row"));
            }
            MergeEngine::Aggregation(_) => {
                return Err(refusal(
                    "merge-engine",
                    "is aggregation, which would add an update to the row",
                ));
            }
            MergeEngine::PartialUpdate(rules) => rules,
        };
        // A group that aggregates would count its stored values twice, so it must be left out whole.
        let fields = &self.table.schema().fields;
        for (aggregated, rule) in rules
            .columns
            .iter()
            .enumerate()
            .filter(|(_, rule)| matches!(rule, ColumnRule::Aggregated { .. }))
        {
            for column in
                (0..fields.len()).filter(|&column| rules.columns[column].group() == rule.group())
            {
                if is_set(column) || !fields[column].data_type.nullable {
                    let option = format!("fields.{}.aggregate-function", fields[aggregated].name);
                    return Err(refusal(
                        &option,
                        format!(
                            "would aggregate an update of the sequence group of {}",
                            excerpt(&fields[column].name)
                        ),
                    ));
                }
                self.in_updates.push((column, null_of(&fields[column])));
            }
        }
        Ok(())
    }

    pub(super) fn tombstones(&self, stored: RecordBatch) -> Result<RecordBatch> {
        if let MergeEngine::PartialUpdate(rules) = &self.table.store().options().merge.engine
            && !rules.removes_on_delete
            && (0..stored.num_rows())
                .any(|row| removing_columns(rules).all(|column| stored.column(column).is_null(row)))
        {
            return Err(refusal(
                "partial-update.remove-record-on-sequence-group",
                "cannot delete a row whose sequence is null",
            ));
        }
        with_values(stored, &self.in_tombstones)
    }

    pub(super) fn updates(&self, before: &RecordBatch, after: RecordBatch) -> Result<RecordBatch> {
        let (schema, options) = (self.table.schema(), self.table.store().options());
        let pair = Versions { before, after: &after };
        let can_move = self.table.kind() == TableKind::CrossPartition
            && options.merge.engine.rules().is_none();
        for name in
            schema.primary_keys.iter().chain(schema.partition_keys.iter().filter(|_| !can_move))
        {
            if pair.orders(&[schema.column_index(name)?])?.iter().any(|order| order.is_ne()) {
                return Err(Error::unsupported(format!(
                    "column {} identifies its row, and cannot be updated; INSERT the new row and DELETE the old",
                    excerpt(name)
                )));
            }
        }
        let (sequence, is_descending) =
            (&options.merge.sequence_columns, options.merge.sequence_descending);
        let changes_null = |&column: &usize| {
            (0..after.num_rows())
                .any(|row| before.column(column).is_null(row) != after.column(column).is_null(row))
        };
        if pair
            .orders(sequence)?
            .iter()
            .any(|order| if is_descending { order.is_gt() } else { order.is_lt() })
            || is_descending && sequence.iter().any(changes_null)
        {
            return Err(refusal(
                "sequence.field",
                "would keep the stored row, as the update moves its sequence back",
            ));
        }
        if let MergeEngine::PartialUpdate(rules) = &options.merge.engine {
            pair.check_partial_update(rules, &schema.fields)?;
        }
        with_values(after, &self.in_updates)
    }
}

/// Rows before and after an update.
struct Versions<'a> {
    before: &'a RecordBatch,
    after: &'a RecordBatch,
}

impl Versions<'_> {
    /// How each new row's values in these columns compare with the old row's. Null is the least.
    fn orders(&self, columns: &[usize]) -> Result<Vec<std::cmp::Ordering>> {
        let mut orders = vec![std::cmp::Ordering::Equal; self.after.num_rows()];
        for &column in columns {
            let compare = make_comparator(
                self.after.column(column),
                self.before.column(column),
                SortOptions::default(),
            )?;
            orders
                .iter_mut()
                .enumerate()
                .for_each(|(row, order)| *order = order.then_with(|| compare(row, row)));
        }
        Ok(orders)
    }

    fn check_partial_update(&self, rules: &ColumnRules, fields: &[Field]) -> Result<()> {
        for (column, rule) in rules.columns.iter().enumerate() {
            let (name, old, new) = (
                excerpt(&fields[column].name),
                self.before.column(column),
                self.after.column(column),
            );
            let Some(group) = rule.group() else {
                if first_null(new).is_some()
                    && (0..new.len()).any(|row| new.is_null(row) && old.is_valid(row))
                {
                    return Err(refusal(
                        "merge-engine",
                        format!(
                            "is partial-update, under which NULL leaves column {name} as it is"
                        ),
                    ));
                }
                continue;
            };
            let sequence = &rules.groups[group].sequence_columns;
            let (moves, changes) = (self.orders(sequence)?, self.orders(&[column])?);
            let is_ignored = |row: usize| {
                moves[row].is_lt()
                    || sequence.iter().all(|&column| self.after.column(column).is_null(row))
            };
            if (0..new.len()).any(|row| changes[row].is_ne() && is_ignored(row)) {
                return Err(refusal(
                    &group_option(sequence, fields),
                    format!(
                        "would keep column {name} as it is, as the sequence is null or moves back"
                    ),
                ));
            }
        }
        Ok(())
    }
}

fn group_option(sequence: &[usize], fields: &[Field]) -> String {
    let names: Vec<_> = sequence.iter().map(|&column| fields[column].name.as_str()).collect();
    format!("fields.{}.sequence-group", names.join(","))
}

/// The sequences in which a `-D` removes the row.
pub(super) fn removing_columns(rules: &ColumnRules) -> impl Iterator<Item = usize> {
    rules
        .groups
        .iter()
        .filter(|group| group.removes_on_delete)
        .flat_map(|group| group.sequence_columns.iter().copied())
}

fn number(value: i8, field: &Field) -> Result<ArrayRef> {
    cast_input(&(Arc::new(Int8Array::from(vec![value])) as _), &field.data_type.kind)
}

fn with_values(rows: RecordBatch, values: &[(usize, ArrayRef)]) -> Result<RecordBatch> {
    let (schema, mut columns, row_count) = rows.into_parts();
    for (column, value) in values {
        columns[*column] = take(value, &UInt32Array::from_value(0, row_count), None)?;
    }
    Ok(RecordBatch::try_new(schema, columns)?)
}
