//! The pieces from which a refresh puts its plans together. No column in them has a qualifier.

use std::sync::Arc;

use alluvium_core::Result;
use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::common::{JoinConstraint, JoinType, NullEquality};
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::{
    Aggregate, Expr, Join, LogicalPlan, LogicalPlanBuilder, Projection, Union, ident, lit,
};

use crate::error::{external, own};
use crate::plan::Runner;
use crate::provider::{Outlet, computed_table};
use crate::types::plain_types::relabelled;

/// The last column of a plan of changes: 1 for a row that comes, and -1 for one that goes.
pub(super) const WEIGHT: &str = "#weight";

pub(super) fn columns(names: &[String]) -> Vec<Expr> {
    names.iter().map(ident).collect()
}

pub(super) fn names_of(plan: &LogicalPlan) -> Vec<String> {
    plan.schema().fields().iter().map(|field| field.name().clone()).collect()
}

/// `count` names that start alike.
pub(super) fn numbered(prefix: &str, count: usize) -> Vec<String> {
    (0..count).map(|index| format!("#{prefix}{index}")).collect()
}

/// The values under these names, and then the input's weight if it has one.
pub(super) fn project(
    input: LogicalPlan,
    values: impl IntoIterator<Item = Expr>,
    names: &[String],
) -> PlanResult<LogicalPlan> {
    let weight = input.schema().has_column_with_unqualified_name(WEIGHT).then(|| ident(WEIGHT));
    let named = |(value, name): (Expr, &String)| {
        if value == ident(name) { value } else { value.alias(name) }
    };
    let values = values.into_iter().zip(names).map(named).chain(weight);
    Projection::try_new(values.collect(), input.into()).map(LogicalPlan::Projection)
}

pub(super) fn with_column(input: LogicalPlan, name: &str, value: Expr) -> PlanResult<LogicalPlan> {
    let mut values = columns(&names_of(&input));
    values.push(value.alias(name));
    Projection::try_new(values, input.into()).map(LogicalPlan::Projection)
}

pub(super) fn weighted(rows: LogicalPlan, weight: i64) -> PlanResult<LogicalPlan> {
    with_column(rows, WEIGHT, lit(weight))
}

/// The changes from one set of rows to another.
pub(super) fn replacing(before: LogicalPlan, after: LogicalPlan) -> PlanResult<LogicalPlan> {
    LogicalPlanBuilder::new(weighted(before, -1)?).union(weighted(after, 1)?)?.build()
}

pub(super) fn filter(input: LogicalPlan, condition: Expr) -> PlanResult<LogicalPlan> {
    LogicalPlanBuilder::new(input).filter(condition)?.build()
}

/// `None` without any input.
pub(super) fn union(
    inputs: impl IntoIterator<Item = LogicalPlan>,
) -> PlanResult<Option<LogicalPlan>> {
    let mut inputs = Vec::from_iter(inputs);
    if inputs.len() < 2 {
        return Ok(inputs.pop());
    }
    let union = Union::try_new_with_loose_types(inputs.into_iter().map(Arc::new).collect())?;
    Ok(Some(LogicalPlan::Union(union)))
}

pub(super) fn aggregate(
    input: LogicalPlan,
    groups: &[String],
    values: Vec<Expr>,
) -> PlanResult<LogicalPlan> {
    Aggregate::try_new(input.into(), columns(groups), values).map(LogicalPlan::Aggregate)
}

/// The different values of some expressions, under these names.
pub(super) fn distinct(
    input: LogicalPlan,
    values: Vec<Expr>,
    names: &[String],
) -> PlanResult<LogicalPlan> {
    aggregate(project(input, values, names)?, names, Vec::new())
}

/// Nulls are last, as a window sorts its partitions, so that its rows need no second sort.
pub(super) fn sorted(input: LogicalPlan, names: &[impl AsRef<str>]) -> PlanResult<LogicalPlan> {
    let order = Vec::from_iter(names.iter().map(|own| ident(own.as_ref()).sort(true, false)));
    LogicalPlanBuilder::new(input).sort(order)?.build()
}

/// As [`distinct`], but in order, so that the lookups of many chunks together pass over a table only once.
pub(super) fn sorted_distinct(
    input: LogicalPlan,
    values: Vec<Expr>,
    names: &[String],
) -> PlanResult<LogicalPlan> {
    sorted(distinct(input, values, names)?, names)
}

/// A join in which null equals null, as it does among groups.
pub(super) fn join_groups(
    left: LogicalPlan,
    right: LogicalPlan,
    join_type: JoinType,
    on: impl IntoIterator<Item = (Expr, Expr)>,
) -> PlanResult<LogicalPlan> {
    let on = on.into_iter().collect();
    let nulls = NullEquality::NullEqualsNull;
    Join::try_new(left.into(), right.into(), on, None, join_type, JoinConstraint::On, nulls, false)
        .map(LogicalPlan::Join)
}

/// The rows in which some expressions have the values of one of the `keys`.
pub(super) fn among(
    rows: LogicalPlan,
    values: &[Expr],
    keys: &RecordBatch,
) -> PlanResult<LogicalPlan> {
    let names = numbered("sought", keys.num_columns());
    let keys =
        project(held(keys)?, keys.schema().fields().iter().map(|own| ident(own.name())), &names)?;
    join_groups(keys, rows, JoinType::RightSemi, columns(&names).into_iter().zip(values.to_vec()))
}

/// Some columns of a table, under new names.
pub(super) fn scan(
    table: Arc<dyn TableProvider>,
    stored: &[String],
    names: &[String],
) -> PlanResult<LogicalPlan> {
    let scan = LogicalPlanBuilder::scan("input", provider_as_source(table), None)?;
    scan.project(stored.iter().zip(names).map(|(own, name)| ident(own).alias(name)))?.build()
}

/// Rows that are in memory.
pub(super) fn held(rows: &RecordBatch) -> PlanResult<LogicalPlan> {
    let (schema, stored, names) = anonymous(&rows.schema());
    let rows = relabelled(rows, &schema).map_err(external)?;
    scan(Arc::new(MemTable::try_new(schema, vec![vec![rows]])?), &stored, &names)
}

/// A schema whose names cannot be confused with a plan's, those names, and the former ones.
fn anonymous(schema: &Schema) -> (SchemaRef, Vec<String>, Vec<String>) {
    let stored = numbered("stored", schema.fields().len());
    let fields = schema.fields().iter().zip(&stored);
    let fields = fields.map(|(own, name)| Field::new(name, own.data_type().clone(), true));
    let names = schema.fields().iter().map(|own| own.name().clone()).collect();
    (Schema::new(Vec::from_iter(fields)).into(), stored, names)
}

/// The rows that a function sends when the plan runs. It may block.
pub(super) fn computed(
    runner: &Runner,
    schema: &Schema,
    compute: impl Fn(&Runner, Outlet) -> Result<()> + Send + Sync + 'static,
) -> PlanResult<LogicalPlan> {
    let (schema, stored, names) = anonymous(schema);
    let runner = runner.clone();
    let table = computed_table(schema, move |send| {
        compute(&runner, &mut |batch| {
            runner.measure(&batch);
            send(batch)
        })
    });
    scan(table?, &stored, &names)
}

pub(super) fn nullable_schema(plan: &LogicalPlan) -> SchemaRef {
    let fields = plan.schema().fields().iter().map(|own| Field::clone(own).with_nullable(true));
    Schema::new(Vec::from_iter(fields)).into()
}

/// A plan's rows, in batches that are as large as memory allows.
pub(super) fn chunks(
    runner: &Runner,
    plan: &LogicalPlan,
) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
    let max_size_bytes = runner.chunk_size_bytes();
    let schema = nullable_schema(plan);
    let mut batches = runner.rows(plan)?;
    let runner = runner.clone();
    let mut next = move || {
        let mut chunk = Vec::new();
        let mut size_bytes = 0;
        while size_bytes < max_size_bytes
            && let Some(batch) = batches.next()
        {
            let batch = relabelled(&batch?, &schema)?;
            size_bytes += runner.measure(&batch).max(batch.num_rows());
            chunk.push(batch);
        }
        Ok((!chunk.is_empty()).then(|| concat_batches(&schema, &chunk)).transpose()?)
    };
    Ok(std::iter::from_fn(move || next().transpose()))
}

/// The rows of one plan for each chunk of the input, which is planned with that chunk's values at hand.
pub(super) fn in_chunks(
    runner: &Runner,
    input: LogicalPlan,
    plan: impl Fn(&RecordBatch) -> PlanResult<LogicalPlan> + Send + Sync + 'static,
) -> PlanResult<LogicalPlan> {
    let schema = plan(&RecordBatch::new_empty(nullable_schema(&input)))?.schema().inner().clone();
    computed(runner, &schema, move |runner, send| {
        for chunk in chunks(runner, &input)? {
            runner.rows(&plan(&chunk?).map_err(own)?)?.try_for_each(|batch| send(batch?))?;
        }
        Ok(())
    })
}
