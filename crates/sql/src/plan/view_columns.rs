//! Gives a view's query the columns that the view was made with.

use alluvium_core::{Error, Result};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::SelectItem;

use crate::environment::namespace::View;
use crate::error::own;

/// They go by position, but by name after a `*`, whose table may have got other columns since. A Hive
/// metastore has the names in lower case.
pub(super) fn with_view_columns(plan: LogicalPlan, view: &View) -> Result<LogicalPlan> {
    if view.columns.is_empty() {
        return Ok(plan);
    }
    let queried = plan.schema().columns();
    let is_star = |item: &SelectItem| {
        matches!(item, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..))
    };
    let has_star =
        view.query.body.as_select().is_some_and(|own| own.projection.iter().any(is_star));
    let namesake = |name: &String| {
        let exact = queried.iter().find(|own| own.name == *name);
        exact.or_else(|| queried.iter().find(|own| own.name.to_lowercase() == *name))
    };
    let namesakes: Option<Vec<_>> = view.columns.iter().map(namesake).collect();
    let columns = namesakes.filter(|_| has_star && view.is_stored);
    let columns = columns.unwrap_or_else(|| queried.iter().collect());
    if columns.len() != view.columns.len() {
        return Err(Error::invalid_argument(format!(
            "the view has {} columns, and its query {}",
            view.columns.len(),
            columns.len()
        )));
    }
    let named = columns.into_iter().zip(&view.columns).map(|(column, name)| {
        let is_folded = view.is_stored && column.name.to_lowercase() == *name;
        Expr::Column(column.clone()).alias(if is_folded { &column.name } else { name })
    });
    let named = Vec::from_iter(named);
    LogicalPlanBuilder::new(plan).project(named).and_then(|own| own.build()).map_err(own)
}
