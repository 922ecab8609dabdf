//! Narrows a read to the rows that some keys may have.
//!
//! A restriction is a hint: whoever asks for rows with it gets at least those that match, and has to drop
//! the others. So a part of it that cannot be followed down to a table's column is simply left out.

use std::sync::Arc;
use std::time::Duration;

use alluvium_core::cast::keeps_values;
use alluvium_core::{Field, Filter, Result, TypeKind};
use arrow::array::{ArrayRef, RecordBatch, new_empty_array};
use arrow::compute::{cast, take_arrays};
use arrow::datatypes::{DataType, Field as ArrowField, Schema};
use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::{Expr, LogicalPlan};

use super::plans;
use super::relation::Found;
use super::state_table;
use crate::PaimonTable;
use crate::error::external;
use crate::plan::Runner;
use crate::provider::{distinct_positions, listed};
use crate::types::assignment::truncated;
use crate::write::assigned_kind;

/// So many keys are always worth seeking.
const FEW_KEY_COUNT: u64 = 1_000;
/// With fewer records than this for each key, reading them all is faster.
const MIN_RECORDS_PER_KEY: u64 = 10;

/// Expressions, each with the value that it has in each key.
#[derive(Debug, Clone, Default)]
pub(super) struct Restriction(Vec<(Expr, ArrayRef)>);

impl Restriction {
    pub(super) fn new(expressions: &[Expr], values: &[ArrayRef]) -> Self {
        Self(expressions.iter().cloned().zip(values.to_vec()).collect())
    }

    /// `expressions` have the values that `partners` have in these rows.
    pub(super) fn by_values(
        runner: &Runner,
        expressions: &[Expr],
        partners: &[Expr],
        rows: &RecordBatch,
    ) -> PlanResult<Self> {
        let values = partners.iter().map(|own| runner.evaluate(own, rows));
        Ok(Self::new(expressions, &values.collect::<Result<Vec<_>>>().map_err(external)?))
    }

    /// The part that needs only some columns.
    pub(super) fn on(&self, has_column: impl Fn(&String) -> bool) -> Self {
        let fits = |(own, _): &&(Expr, ArrayRef)| {
            own.column_refs().iter().all(|column| has_column(&column.name))
        };
        Self(self.0.iter().filter(fits).cloned().collect())
    }

    /// The same below a projection.
    pub(super) fn substituted(&self, names: &[String], values: &[Expr]) -> PlanResult<Self> {
        let below =
            |(own, keys): &(Expr, ArrayRef)| Ok((substituted(own, names, values)?, keys.clone()));
        self.0.iter().map(below).collect::<PlanResult<_>>().map(Self)
    }

    /// Reads the `stored` columns under new `names`: by lookups if the whole key is known, and else with a
    /// filter, by which statistics and file indexes rule rows out.
    pub(super) fn scan(
        &self,
        runner: &Runner,
        table: PaimonTable,
        record_count: u64,
        stored: &[String],
        names: &[String],
    ) -> PlanResult<Found> {
        let max_count = FEW_KEY_COUNT.max(record_count / MIN_RECORDS_PER_KEY) as usize;
        let known = self.stored_values(table.fields()).map_err(external)?;
        let values_of =
            |name: &String| Some(known.iter().find(|(field, _)| field.name == *name)?.1.clone());
        let key: Option<Vec<_>> =
            table.table().schema().primary_keys.iter().map(values_of).collect();
        let key = key.filter(|_| table.has_lookups());
        if let Some(key) = &key
            && let Some(key) = few_distinct(key, max_count).map_err(external)?
        {
            return Ok(Found {
                plan: looked_up(runner, &table, &key, stored, names)?,
                is_narrow: true,
            });
        }
        let mut filters = Vec::new();
        for (field, values) in &known {
            let is_counted = matches!(key.as_deref(), Some([only]) if Arc::ptr_eq(only, values));
            if !is_counted
                && let Some(values) =
                    few_distinct(std::slice::from_ref(values), max_count).map_err(external)?
            {
                filters.push(listed(field, &values[0]).map_err(external)?);
            }
        }
        let is_narrow = !filters.is_empty();
        let table = table.filtered(filters.into_iter().reduce(Filter::and));
        Ok(Found { plan: plans::scan(Arc::new(table), stored, names)?, is_narrow })
    }

    /// One that only tells which expressions are sought.
    pub(super) fn without_keys(expressions: &[Expr]) -> Self {
        Self::new(expressions, &vec![new_empty_array(&DataType::Null); expressions.len()])
    }

    /// How [`Self::scan`] finds a few rows, in words for EXPLAIN. `None` if it has no column to go by.
    pub(super) fn way_in(&self, table: &PaimonTable) -> Option<String> {
        let known = self.stored_values(table.fields()).ok()?;
        let is_known = |name: &String| known.iter().any(|(field, _)| field.name == *name);
        let key = &table.table().schema().primary_keys;
        let first = &known.first()?.0.name;
        Some(if table.has_lookups() && key.iter().all(is_known) {
            "its primary key".into()
        } else if let Some(name) = table.indexed_columns().find(|name| is_known(name)) {
            format!("the bitmap index of {name}")
        } else {
            format!("a scan of {first}, which has no bitmap index")
        })
    }

    /// What it says of a table's columns, in their types. A value that does not fit becomes another or null,
    /// which only finds more rows.
    fn stored_values<'a>(&self, fields: &'a [Field]) -> Result<Vec<(&'a Field, ArrayRef)>> {
        let field = |name: &str| fields.iter().find(|own| own.name == name);
        let mut known = Vec::new();
        for (expression, values) in &self.0 {
            let (inner, kinds) = without_conversions(expression);
            let (column, null_flag) = match state_table::as_nullable_key(inner) {
                Some((value, flag)) => (field(value), field(flag)),
                None => (inner.try_as_col().and_then(|column| field(&column.name)), None),
            };
            let Some(column) = column else { continue };
            let kind = &column.data_type.kind;
            let is_lossless = |to: &TypeKind| {
                keeps_values(kind, to) || kind.to_arrow().is_integer() && to.to_arrow().is_integer()
            };
            if kind.is_nested() || kind.to_arrow().is_floating() || !kinds.iter().all(is_lossless) {
                continue;
            }
            let values = truncated(&cast(values, &kind.to_arrow())?, kind)?;
            match null_flag {
                Some(flag) => {
                    known.extend([flag, column].into_iter().zip(state_table::key_columns(&values)?))
                }
                None => known.push((column, values)),
            }
        }
        Ok(known)
    }
}

/// An expression over a projection's columns, as one over its input.
pub(super) fn substituted(
    expression: &Expr,
    names: &[String],
    values: &[Expr],
) -> PlanResult<Expr> {
    let substitute = |part: Expr| {
        let position =
            part.try_as_col().and_then(|column| names.iter().position(|own| *own == column.name));
        Ok(position.map_or(Transformed::no(part), |own| Transformed::yes(values[own].clone())))
    };
    expression.clone().transform_up(substitute).data()
}

/// What is within an expression's casts, and the type of each.
fn without_conversions(mut expression: &Expr) -> (&Expr, Vec<TypeKind>) {
    let mut kinds = Vec::new();
    loop {
        let (inner, kind) = match expression {
            Expr::Cast(cast) => {
                (&*cast.expr, Field::from_arrow(&cast.field).ok().map(|own| own.data_type.kind))
            }
            Expr::ScalarFunction(call) if call.args.len() == 1 => {
                (&call.args[0], assigned_kind(&call.func).cloned())
            }
            _ => return (expression, kinds),
        };
        let Some(kind) = kind else { return (expression, kinds) };
        kinds.push(kind);
        expression = inner;
    }
}

/// The rows without their repeats. `None` if they are more than `max_count`.
fn few_distinct(columns: &[ArrayRef], max_count: usize) -> Result<Option<Vec<ArrayRef>>> {
    let firsts = distinct_positions(columns, max_count + 1)?;
    if firsts.len() > max_count {
        return Ok(None);
    }
    Ok(Some(take_arrays(columns, &firsts, None)?))
}

/// The rows that have these values of the primary key, none of which is there twice.
pub(super) fn looked_up(
    runner: &Runner,
    table: &PaimonTable,
    key: &[ArrayRef],
    stored: &[String],
    names: &[String],
) -> PlanResult<LogicalPlan> {
    let labelled = table.schema();
    let mut fields = Vec::new();
    for (own, name) in stored.iter().zip(names) {
        fields.push(ArrowField::clone(labelled.field_with_name(own)?).with_name(name));
    }
    let keys =
        RecordBatch::try_from_iter(table.table().schema().primary_keys.iter().zip(key.to_vec()))?;
    let table = table.clone();
    let stored = stored.to_vec();
    plans::computed(runner, &Schema::new(fields), move |runner, send| {
        let lookup = table.table().lookup_in(table.mode(), Some(&stored), Duration::MAX)?;
        let mut start = 0;
        while start < keys.num_rows() {
            let count = lookup.batch_key_count()?.min(runner.chunk_row_count());
            let some = keys.slice(start, count.min(keys.num_rows() - start));
            start += some.num_rows();
            send(lookup.get(&some)?.rows)?;
        }
        Ok(())
    })
}
