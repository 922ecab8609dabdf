//! Finds where a plan uses a column that is `PROCTIME()`, which is spelled `now()` by then.
//!
//! Flink gives such a column two meanings. After `FOR SYSTEM_TIME AS OF` it marks a lookup join, and in
//! the ORDER BY of a ROW_NUMBER it stands for the order in which rows arrive.

use std::sync::Arc;

use alluvium_core::{Error, excerpt};
use arrow::datatypes::DataType;
use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::datasource::source_as_provider;
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{
    ColumnarValue, Distinct, Expr, LogicalPlan, Volatility, create_udf,
};

use crate::PaimonTable;
use crate::error::external;

const ARRIVAL_ORDER: &str = "arrival_order";

pub(super) fn refusal(time: &str) -> Error {
    Error::unsupported(format!(
        "AS OF takes a constant time or a PROCTIME() column, not {}",
        excerpt(time)
    ))
}

/// Fails if a table is read as of a column that is not the processing time of its join's left side.
pub(super) fn check_lookups(plan: &LogicalPlan) -> PlanResult<()> {
    let mut unchecked = Vec::new();
    let mut checked = Vec::new();
    plan.apply_with_subqueries(|node| {
        match node {
            LogicalPlan::Join(join) => checked.extend(
                lookup_time(&join.right)
                    .filter(|own| is_processing_time(&Expr::Column(own.clone()), &join.left)),
            ),
            LogicalPlan::TableScan(_) => unchecked.extend(lookup_time(node)),
            _ => {}
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    for time in unchecked {
        match checked.iter().position(|own| *own == time) {
            Some(index) => drop(checked.swap_remove(index)),
            None => return Err(external(refusal(&time.flat_name()))),
        }
    }
    Ok(())
}

/// The column after AS OF, if the plan is such a table.
fn lookup_time(plan: &LogicalPlan) -> Option<Column> {
    match plan {
        LogicalPlan::SubqueryAlias(alias) => lookup_time(&alias.input),
        LogicalPlan::Projection(projection) => lookup_time(&projection.input),
        LogicalPlan::TableScan(scan) => {
            source_as_provider(&scan.source).ok()?.downcast_ref::<PaimonTable>()?.as_of.clone()
        }
        _ => None,
    }
}

/// Has each ROW_NUMBER that is ordered by the processing time use a [marker](is_arrival_order).
pub(super) fn mark_arrival_orders(plan: LogicalPlan) -> PlanResult<LogicalPlan> {
    let mark = |node: LogicalPlan| {
        let LogicalPlan::Window(window) = &node else { return Ok(Transformed::no(node)) };
        let input = window.input.clone();
        let names = NamePreserver::new(&node);
        node.map_expressions(|mut expression| {
            let name = names.save(&expression);
            if let Expr::WindowFunction(function) = &mut expression
                && function.fun.name() == "row_number"
            {
                for sort in &mut function.params.order_by {
                    if is_processing_time(&sort.expr, &input) {
                        sort.expr = arrival_order();
                    }
                }
            }
            Ok(Transformed::yes(name.restore(expression)))
        })
    };
    plan.transform_up(mark).data()
}

/// A streaming query puts its rows' numbers in the place of this call.
pub(crate) fn is_arrival_order(expression: &Expr) -> bool {
    matches!(expression, Expr::ScalarFunction(call) if call.name() == ARRIVAL_ORDER)
}

fn arrival_order() -> Expr {
    let fail = |_: &[ColumnarValue]| {
        Err(external(Error::unsupported(
            "ORDER BY PROCTIME() cannot be in a subquery of an expression; write it into a table first",
        )))
    };
    create_udf(ARRIVAL_ORDER, Vec::new(), DataType::Int64, Volatility::Volatile, Arc::new(fail))
        .call(Vec::new())
}

fn is_processing_time(expression: &Expr, input: &LogicalPlan) -> bool {
    match expression {
        Expr::Alias(alias) => is_processing_time(&alias.expr, input),
        Expr::ScalarFunction(call) => call.name() == "now",
        Expr::Column(column) => {
            input.schema().index_of_column(column).is_ok_and(|own| has_processing_time(input, own))
        }
        _ => false,
    }
}

fn has_processing_time(plan: &LogicalPlan, mut column: usize) -> bool {
    match plan {
        LogicalPlan::Projection(own) => is_processing_time(&own.expr[column], &own.input),
        LogicalPlan::Union(own) => own.inputs.iter().all(|own| has_processing_time(own, column)),
        LogicalPlan::Unnest(own) => has_processing_time(&own.input, own.dependency_indices[column]),
        // These begin with the columns of their inputs.
        LogicalPlan::SubqueryAlias(_)
        | LogicalPlan::Filter(_)
        | LogicalPlan::Sort(_)
        | LogicalPlan::Limit(_)
        | LogicalPlan::Distinct(Distinct::All(_))
        | LogicalPlan::Window(_)
        | LogicalPlan::Join(_) => {
            for input in plan.inputs() {
                match column.checked_sub(input.schema().fields().len()) {
                    Some(rest) => column = rest,
                    None => return has_processing_time(input, column),
                }
            }
            false
        }
        _ => false,
    }
}
