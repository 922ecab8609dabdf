//! The state of a GROUP BY: a row for each group, whose first value is its number of rows.

use std::sync::Arc;

use alluvium_core::{Result, RowKind};
use arrow::array::AsArray;
use arrow::compute::filter_record_batch;
use arrow::datatypes::{DataType, Int64Type};
use datafusion::common::{JoinType, ScalarValue};
use datafusion::error::Result as PlanResult;
use datafusion::functions::expr_fn::{coalesce, greatest, least};
use datafusion::functions_aggregate::expr_fn::{max, min, sum};
use datafusion::logical_expr::{Expr, LogicalPlan, cast, ident, lit, when};

use super::exact_sum;
use super::plans::{self, WEIGHT, columns, held, in_chunks, join_groups, numbered, project};
use super::refresh::{Refresh, Version};
use super::relation::Relation;
use super::restriction::Restriction;
use super::state_table::StateTable;
use crate::error::own;

/// The column that says of a group whether its least or greatest value may have gone.
const IS_DOUBTFUL: &str = "#doubtful";

#[derive(Debug)]
pub(super) struct Grouping {
    pub input: Arc<Relation>,
    /// The first columns of the input.
    pub groups: Vec<String>,
    /// The aggregate of each value.
    pub functions: Vec<Expr>,
    /// The same, if each can follow changes.
    pub accumulators: Option<Vec<Accumulator>>,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Accumulator {
    Total(Expr),
    /// An [exact sum](exact_sum) of floats.
    FloatTotal(Expr),
    Least(Expr),
    Greatest(Expr),
}

impl Accumulator {
    pub(super) fn map(self, change: impl Fn(&Expr) -> PlanResult<Expr>) -> PlanResult<Self> {
        Ok(match self {
            Self::Total(value) => Self::Total(change(&value)?),
            Self::FloatTotal(value) => Self::FloatTotal(change(&value)?),
            Self::Least(value) => Self::Least(change(&value)?),
            Self::Greatest(value) => Self::Greatest(change(&value)?),
        })
    }

    /// Its value over all rows of a group.
    pub(super) fn function(&self) -> Expr {
        match self {
            Self::Total(value) => sum(value.clone()),
            Self::FloatTotal(value) => exact_sum::of(value.clone(), lit(1_i64)),
            Self::Least(value) => min(value.clone()),
            Self::Greatest(value) => max(value.clone()),
        }
    }
}

pub(super) fn value_name(position: usize) -> String {
    format!("#value{position}")
}

impl Grouping {
    /// Writes the groups that have changed.
    pub(super) fn follow(
        self: &Arc<Self>,
        refresh: &Arc<Refresh>,
        table: &mut StateTable,
    ) -> Result<()> {
        let Some(changes) = self.input.changes(refresh).map_err(own)? else { return Ok(()) };
        let groups = match self.accumulators {
            Some(_) => accumulated(self, table, refresh, changes),
            None => recomputed(self, refresh, changes),
        };
        let kind =
            |count: Option<i64>| if count > Some(0) { RowKind::Insert } else { RowKind::Delete };
        for batch in refresh.runner.rows(&groups.map_err(own)?)? {
            let batch = batch?;
            let counts = batch.column(self.groups.len()).as_primitive::<Int64Type>();
            table.write(&batch, Some(&Vec::from_iter(counts.iter().map(kind))))?;
        }
        Ok(())
    }

    pub(super) fn all_groups(&self, refresh: &Arc<Refresh>) -> PlanResult<LogicalPlan> {
        self.over(self.input.rows(refresh, Version::After)?)
    }

    fn value_names(&self) -> Vec<String> {
        (0..self.functions.len()).map(value_name).collect()
    }

    /// The groups of some rows of the input.
    fn over(&self, rows: LogicalPlan) -> PlanResult<LogicalPlan> {
        let values = self
            .functions
            .iter()
            .zip(self.value_names())
            .map(|(own, name)| own.clone().alias(name));
        plans::aggregate(rows, &self.groups, values.collect())
    }
}

/// Each group that has changed, from its rows. One that has gone has only nulls.
fn recomputed(
    grouping: &Arc<Grouping>,
    refresh: &Arc<Refresh>,
    changes: LogicalPlan,
) -> PlanResult<LogicalPlan> {
    let keys = numbered("key", grouping.groups.len());
    let touched = plans::distinct(changes, columns(&grouping.groups), &keys)?;
    let grouping = grouping.clone();
    let own = refresh.clone();
    in_chunks(&refresh.runner, touched, move |chunk| {
        let groups = columns(&grouping.groups);
        let found =
            grouping.over(grouping.input.rows_among(&own, Version::After, &groups, chunk)?)?;
        let all = join_groups(
            held(chunk)?,
            found,
            JoinType::Left,
            columns(&keys).into_iter().zip(groups),
        )?;
        let names = [keys.clone(), grouping.value_names()].concat();
        project(all, columns(&names), &names)
    })
}

/// Each group that has changed, from its stored values and its changes.
fn accumulated(
    grouping: &Arc<Grouping>,
    table: &StateTable,
    refresh: &Arc<Refresh>,
    changes: LogicalPlan,
) -> PlanResult<LogicalPlan> {
    let stored = table.stored.clone();
    let group_count = grouping.groups.len();
    let mut of_changes = Vec::new();
    let mut values = Vec::new();
    let mut doubts = Vec::new();
    for (index, accumulator) in grouping.accumulators.iter().flatten().enumerate() {
        let data_type = table.read.schema().field(group_count + index).data_type();
        let old = ident(&stored.columns[group_count + index]);
        let [come, gone] = ["come", "gone"].map(|prefix| format!("#{prefix}{index}"));
        let of_sign =
            |value: &Expr, weight: i64| when(ident(WEIGHT).eq(lit(weight)), value.clone()).end();
        match accumulator {
            Accumulator::Total(value) => {
                let sign = if data_type.is_integer() {
                    ident(WEIGHT)
                } else {
                    cast(ident(WEIGHT), DataType::Decimal128(1, 0))
                };
                of_changes.push(sum(value.clone() * sign).alias(&come));
                let zero = lit(ScalarValue::new_zero(data_type)?);
                let [old, come] = [old, ident(come)].map(|own| coalesce(vec![own, zero.clone()]));
                values.push(cast(old + come, data_type.clone()));
            }
            Accumulator::FloatTotal(value) => {
                of_changes.push(exact_sum::of(value.clone(), ident(WEIGHT)).alias(&come));
                values.push(exact_sum::added(old, ident(come)));
            }
            Accumulator::Least(value) => {
                of_changes.extend([
                    min(of_sign(value, 1)?).alias(&come),
                    min(of_sign(value, -1)?).alias(&gone),
                ]);
                let candidate = least(vec![old, ident(come)]);
                doubts.push(ident(gone).lt_eq(candidate.clone()));
                values.push(candidate);
            }
            Accumulator::Greatest(value) => {
                of_changes.extend([
                    max(of_sign(value, 1)?).alias(&come),
                    max(of_sign(value, -1)?).alias(&gone),
                ]);
                let candidate = greatest(vec![old, ident(come)]);
                doubts.push(ident(gone).gt_eq(candidate.clone()));
                values.push(candidate);
            }
        }
    }
    let keys = numbered("key", group_count);
    let mut names = [keys.clone(), numbered("new", values.len())].concat();
    let mut values = [columns(&keys), values].concat();
    let doubt = doubts.into_iter().reduce(Expr::or);
    if let Some(doubt) = &doubt {
        values.push(doubt.clone().is_true());
        names.push(IS_DOUBTFUL.into());
    }
    // The stored groups' names may be those of the input's columns.
    let deltas = plans::aggregate(changes, &grouping.groups, of_changes)?;
    let delta_names = [&keys[..], &plans::names_of(&deltas)[group_count..]].concat();
    let deltas = project(deltas.clone(), columns(&plans::names_of(&deltas)), &delta_names)?;
    let own = refresh.clone();
    let groups = in_chunks(&refresh.runner, deltas, move |chunk| {
        let groups = columns(&stored.columns[..group_count]);
        let found =
            stored.find(&own, Version::After, &Restriction::new(&groups, chunk.columns()))?;
        let both = join_groups(
            held(chunk)?,
            found.plan,
            JoinType::Left,
            columns(&keys).into_iter().zip(groups),
        )?;
        project(both, values.clone(), &names)
    })?;
    if doubt.is_some() { with_extremes(grouping, refresh, groups) } else { Ok(groups) }
}

/// Finds the least and the greatest values anew, in the groups that may have lost one.
fn with_extremes(
    grouping: &Arc<Grouping>,
    refresh: &Arc<Refresh>,
    groups: LogicalPlan,
) -> PlanResult<LogicalPlan> {
    let group_count = grouping.groups.len();
    let mut names = plans::names_of(&groups);
    names.pop();
    let grouping = grouping.clone();
    let own = refresh.clone();
    in_chunks(&refresh.runner, groups, move |chunk| {
        let doubtful = filter_record_batch(chunk, chunk.column(names.len()).as_boolean())?;
        let mut values = columns(&names);
        if doubtful.num_rows() == 0 {
            return project(held(chunk)?, values, &names);
        }
        let mut functions = Vec::new();
        let mut tests = Vec::new();
        for (index, accumulator) in grouping.accumulators.iter().flatten().enumerate() {
            if let Accumulator::Least(value) | Accumulator::Greatest(value) = accumulator {
                functions.push(grouping.functions[index].clone().alias(value_name(index)));
                tests.push(value.clone().is_not_null());
                let kept = values[group_count + index].clone();
                values[group_count + index] =
                    when(ident(IS_DOUBTFUL), ident(value_name(index))).otherwise(kept)?;
            }
        }
        let groups = columns(&grouping.groups);
        let rows = grouping
            .input
            .find(&own, Version::After, &Restriction::new(&groups, doubtful.columns()))?
            .plan;
        // This leaves out the whole branch of the input that only counts and sums need.
        let rows = plans::filter(rows, tests.into_iter().reduce(Expr::or).unwrap_or(lit(true)))?;
        let found = plans::aggregate(rows, &grouping.groups, functions)?;
        let both = join_groups(
            held(chunk)?,
            found,
            JoinType::Left,
            columns(&names).into_iter().zip(groups),
        )?;
        project(both, values, &names)
    })
}
