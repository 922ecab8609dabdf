//! Adds a table's computed columns to its stored ones.

use std::ops::ControlFlow;
use std::sync::Arc;

use alluvium_core::{DataType, Error, Result, excerpt};
use datafusion::common::DFSchema;
use datafusion::logical_expr::planner::RelationPlannerContext;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Volatility, create_udf,
    ident,
};
use datafusion::sql::sqlparser::ast;

use crate::error::{external, own};
use crate::syntax::{Column, Computed};

/// A stored column may use a function of its author's. It then fails only the queries that read it.
pub(super) fn with_computed_columns(
    stored: LogicalPlan,
    columns: Vec<Column>,
    context: &mut dyn RelationPlannerContext,
) -> Result<LogicalPlan> {
    let mut values = Vec::new();
    for column in columns {
        values.push(match column {
            Column::Stored(field) => ident(field.name),
            Column::Computed(column) => {
                let value = match (planned(&column, stored.schema(), context), &column.stored_type)
                {
                    (Err(cause), Some(data_type)) => failing(&column.name, data_type, cause),
                    (value, _) => value?,
                };
                value.alias(&column.name)
            }
        });
    }
    LogicalPlanBuilder::new(stored).project(values).and_then(LogicalPlanBuilder::build).map_err(own)
}

fn planned(
    column: &Computed,
    schema: &DFSchema,
    context: &mut dyn RelationPlannerContext,
) -> Result<Expr> {
    let value = column.value.clone()?;
    // Flink allows none, and a table's author could make its readers read their own files.
    if ast::visit_relations(&value, |_| ControlFlow::Break(())).is_break() {
        return Err(Error::unsupported("a computed column cannot have a subquery"));
    }
    let value = context.sql_to_expr(value, schema).map_err(own)?;
    value.to_field(schema).map_err(own)?;
    Ok(value)
}

fn failing(name: &str, data_type: &DataType, cause: Error) -> Expr {
    let error = Error::unsupported(format!(
        "only Flink can compute column {}, so select the other columns: {cause}",
        excerpt(name)
    ));
    let fail = Arc::new(move |_: &[ColumnarValue]| Err(external(error.clone())));
    create_udf("uncomputable", Vec::new(), data_type.kind.to_arrow(), Volatility::Stable, fail)
        .call(Vec::new())
}
