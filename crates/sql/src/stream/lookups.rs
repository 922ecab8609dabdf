//! Lookup joins, whose earlier rows cannot be computed again: the table that was looked up has moved on.
//!
//! A new row is simply joined. For a row that goes, a table with a key needs only that key, if the key
//! does not depend on what was looked up. Anything else, such as a total, would lose another row than it
//! has got, and so is computed anew.

use std::sync::Arc;

use alluvium_core::Error;
use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::{Expr, LogicalPlan};

use super::plans::{self, WEIGHT, columns, numbered};
use super::refresh::Refresh;
use super::relation::{Operator, Relation, Step};
use super::restriction::substituted;
use crate::provider::Role;

impl Relation {
    /// Whether any of its rows' values are looked up.
    pub(super) fn has_lookup(&self) -> bool {
        self.has_table(Role::LookedUp)
    }

    /// Whether it has a table whose changes count.
    pub(super) fn is_followed(&self) -> bool {
        self.has_table(Role::Followed)
    }

    fn has_table(&self, role: Role) -> bool {
        match &self.operator {
            Operator::Scan(table, _) => table.role == role,
            _ => self.inputs().iter().any(|input| input.has_table(role)),
        }
    }

    /// At least the different values that some expressions have in the rows that come or go.
    pub(super) fn touched(
        &self,
        refresh: &Arc<Refresh>,
        values: Vec<Expr>,
    ) -> PlanResult<Option<LogicalPlan>> {
        let names = numbered("key", values.len());
        let needs_only = |input: &Relation| {
            values.iter().flat_map(Expr::column_refs).all(|own| input.columns.contains(&own.name))
        };
        let below = |own: &[Expr]| -> PlanResult<Vec<Expr>> {
            values.iter().map(|value| substituted(value, &self.columns, own)).collect()
        };
        match &self.operator {
            _ if !self.has_lookup() => {}
            Operator::Step(input, Step::Filter(_)) => return input.touched(refresh, values),
            Operator::Step(input, Step::Project(own)) => {
                return input.touched(refresh, below(own)?);
            }
            Operator::Union(inputs) => {
                let mut all = Vec::new();
                for input in inputs {
                    all.extend(input.touched(refresh, below(&columns(&input.columns))?)?);
                }
                let all = plans::union(all)?;
                return all.map(|own| plans::distinct(own, columns(&names), &names)).transpose();
            }
            Operator::Join(join) if !join.right.is_followed() && needs_only(&join.left) => {
                return join.left.touched(refresh, values);
            }
            _ => {}
        }
        self.changes(refresh)?.map(|own| plans::distinct(own, values, &names)).transpose()
    }
}

/// The same changes, which fail at a row that goes. The refresh then computes its query anew.
pub(super) fn only_new_rows(refresh: &Refresh, changes: LogicalPlan) -> PlanResult<LogicalPlan> {
    let runner = refresh.runner.clone();
    let schema = changes.schema().inner().clone();
    let weight = schema.index_of(WEIGHT)?;
    plans::computed(&schema, move |send| {
        for batch in runner.rows(&changes)? {
            let batch = batch?;
            if batch.column(weight).as_primitive::<Int64Type>().values().contains(&-1) {
                return Err(Error::invalid_input(
                    "a row has changed or gone, which it cannot take back",
                ));
            }
            send(batch)?;
        }
        Ok(())
    })
}
