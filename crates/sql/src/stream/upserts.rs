//! Turns a key's stored row and the query's rows for it into the changes that lead from one to the other.

use std::ops::Range;
use std::sync::Arc;

use alluvium::Table;
use alluvium_core::options::{ChangelogProducer, ColumnRule, ColumnRules, MergeEngine};
use alluvium_core::{Result, RowKind};
use arrow::array::{
    Array, AsArray, Int64Array, RecordBatch, UInt64Array, make_comparator, new_null_array,
};
use arrow::compute::{SortOptions, take_record_batch};
use arrow::datatypes::{DataType, Field, Int64Type, Schema};
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, ident, lit};

use super::key_groups::for_each_key;
use super::output::Output;
use super::plans::{self, columns, names_of, project, with_column};
use crate::error::own;
use crate::plan::Runner;

/// The last column of the rows to compare: 0 in a stored row, and the query's rows count from 1.
const ORDINAL: &str = "#ordinal";

/// How a table with a key takes a key's new rows.
#[derive(Debug, Clone)]
pub(super) enum Upserts {
    /// The last row replaces the stored one.
    Replace,
    /// The rows fill the stored one's columns.
    Fill(Arc<ColumnRules>),
}

/// Positions in a batch of rows to compare, each with the kind that it is written as.
type Picks = Vec<(usize, RowKind)>;

impl Upserts {
    /// `None` if writing a key's rows again would not give their result.
    pub(super) fn of(table: &Table) -> Option<Self> {
        let options = table.options();
        let is_aggregated = |rule: &ColumnRule| matches!(rule, ColumnRule::Aggregated { .. });
        match &options.merge.engine {
            _ if !table.kind().has_key() || options.rows.kind_column.is_some() => None,
            MergeEngine::Deduplicate => Some(Self::Replace),
            MergeEngine::PartialUpdate(rules) if !rules.columns.iter().any(is_aggregated) => {
                Some(Self::Fill(rules.clone()))
            }
            _ => None,
        }
    }

    /// Whether a write can replace or delete any stored row.
    pub(super) fn replaces(&self, table: &Table) -> bool {
        let options = table.options();
        matches!(self, Self::Replace)
            && !options.rows.ignore_delete
            && options.merge.sequence_columns.is_empty()
    }

    /// Both plans have the table's columns. Says no if a change is one that the merge engine cannot make.
    pub(super) fn write(
        &self,
        runner: &Runner,
        stored: LogicalPlan,
        wanted: LogicalPlan,
        output: &mut Output,
    ) -> Result<bool> {
        let table = output.table.clone();
        let key = key_positions(&table)?;
        let sorted = sorted(runner, &table, &key, stored, wanted).map_err(own)?;
        let mut is_possible = true;
        let written = for_each_key(runner.rows(&sorted)?, &key, |rows, keys| {
            let picks = match self {
                Self::Replace => Some(replacements(&table, rows, keys)?),
                Self::Fill(rules) => fillings(&table, rules, rows, keys),
            };
            let Some(picks) = picks else {
                is_possible = false;
                return Err(alluvium_core::Error::internal("the comparison has stopped"));
            };
            picks.iter().enumerate().try_for_each(|(index, own)| {
                write_picks(output, rows, own, index == 0 && matches!(self, Self::Fill(_)))
            })
        });
        if is_possible { written.map(|()| true) } else { Ok(false) }
    }
}

/// The positions of the primary key among the table's columns.
pub(super) fn key_positions(table: &Table) -> Result<Vec<usize>> {
    table.schema().primary_keys.iter().map(|name| table.schema().column_index(name)).collect()
}

/// Each key's stored row, and then the query's rows in the order in which the table merges them.
fn sorted(
    runner: &Runner,
    table: &Table,
    key: &[usize],
    stored: LogicalPlan,
    wanted: LogicalPlan,
) -> PlanResult<LogicalPlan> {
    let names = names_of(&wanted);
    let stored = project(stored.clone(), columns(&names_of(&stored)), &names)?;
    let mut fields = wanted.schema().fields().to_vec();
    fields.push(Field::new(ORDINAL, DataType::Int64, true).into());
    let wanted = plans::computed(runner, &Schema::new(fields), move |runner, send| {
        let mut next = 1;
        for batch in runner.rows(&wanted)? {
            let batch = batch?;
            let ordinals = Int64Array::from_iter_values((next..).take(batch.num_rows()));
            next += batch.num_rows() as i64;
            let values = batch.columns().iter().cloned().chain([Arc::new(ordinals) as _]);
            send(RecordBatch::try_from_iter(values.map(|own| ("", own)))?)?;
        }
        Ok(())
    })?;
    let merge = &table.options().merge;
    let order = (key.iter().map(|&column| ident(&names[column]).sort(true, true)))
        .chain([ident(ORDINAL).gt(lit(0_i64)).sort(true, true)])
        .chain(
            merge
                .sequence_columns
                .iter()
                .map(|&column| ident(&names[column]).sort(!merge.sequence_descending, true)),
        )
        .chain([ident(ORDINAL).sort(true, true)]);
    LogicalPlanBuilder::new(with_column(stored, ORDINAL, lit(0_i64))?)
        .union(wanted)?
        .sort(Vec::from_iter(order))?
        .build()
}

/// A key's stored row if it has one, and the query's rows.
fn split(rows: &RecordBatch, key: &Range<usize>) -> (Option<usize>, Range<usize>) {
    let ordinals = rows.column(rows.num_columns() - 1).as_primitive::<Int64Type>();
    let stored = (ordinals.value(key.start) == 0).then_some(key.start);
    (stored, stored.map_or(key.start, |own| own + 1)..key.end)
}

/// The retractions, and the new rows.
fn replacements(table: &Table, rows: &RecordBatch, keys: &[Range<usize>]) -> Result<[Picks; 2]> {
    let values = &rows.columns()[..rows.num_columns() - 1];
    let comparators = values.iter().map(|own| make_comparator(own, own, SortOptions::default()));
    let comparators = comparators.collect::<Result<Vec<_>, _>>()?;
    let logs_input = table.options().changelog.producer == ChangelogProducer::Input;
    let [mut gone, mut come] = [Picks::new(), Picks::new()];
    for key in keys {
        let (stored, wanted) = split(rows, key);
        match (stored, wanted.last()) {
            (Some(old), Some(new)) if comparators.iter().all(|own| own(old, new).is_eq()) => {}
            (Some(old), Some(new)) => {
                gone.extend(logs_input.then_some((old, RowKind::UpdateBefore)));
                come.push((new, RowKind::UpdateAfter));
            }
            (old, new) => {
                gone.extend(old.map(|own| (own, RowKind::Delete)));
                come.extend(new.map(|own| (own, RowKind::Insert)));
            }
        }
    }
    Ok([gone, come])
}

/// As [`replacements`]. `None` if a stored value must go, and its row stays or cannot be deleted. A delete
/// and a new row would not do, as the two may be merged before they meet the stored one.
fn fillings(
    table: &Table,
    rules: &ColumnRules,
    rows: &RecordBatch,
    keys: &[Range<usize>],
) -> Option<[Picks; 2]> {
    let [mut gone, mut come] = [Picks::new(), Picks::new()];
    for key in keys {
        let (stored, wanted) = split(rows, key);
        if let Some(stored) = stored.filter(|_| !table.options().rows.ignore_delete) {
            let is_cleared = |(values, rule): (&Arc<dyn Array>, &ColumnRule)| {
                !matches!(rule, ColumnRule::Grouped(_))
                    && values.is_valid(stored)
                    && wanted.clone().all(|row| values.is_null(row))
            };
            if rows.columns().iter().zip(&rules.columns).any(is_cleared) {
                gone.push(
                    (rules.removes_on_delete && wanted.is_empty())
                        .then_some((stored, RowKind::Delete))?,
                );
            }
        }
        come.extend(wanted.map(|row| (row, RowKind::Insert)));
    }
    Some([gone, come])
}

/// With `is_blanked`, the rows keep only what they must, as the key's next row builds on their values.
fn write_picks(
    output: &mut Output,
    rows: &RecordBatch,
    picks: &Picks,
    is_blanked: bool,
) -> Result<()> {
    if picks.is_empty() {
        return Ok(());
    }
    let picked = take_record_batch(
        rows,
        &UInt64Array::from_iter_values(picks.iter().map(|own| own.0 as u64)),
    )?;
    let sequence = &output.table.options().merge.sequence_columns;
    let fields = output.table.schema().fields.iter().zip(picked.columns()).enumerate();
    let named = fields.map(|(index, (field, values))| {
        let is_blank = is_blanked && field.data_type.nullable && !sequence.contains(&index);
        (
            &field.name,
            if is_blank {
                new_null_array(values.data_type(), values.len())
            } else {
                values.clone()
            },
        )
    });
    let rows = RecordBatch::try_from_iter(named)?;
    output.write(&rows, Some(&Vec::from_iter(picks.iter().map(|own| own.1))))
}
