//! The names that a view defines: those of its columns, and those of its WITH clauses.

use std::collections::HashSet;
use std::ops::ControlFlow;

use alluvium_core::{Error, Result};
use datafusion::common::Column;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::{Query, SelectItem, Visit, Visitor};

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
    let position = |column: &&Column| queried.iter().position(|own| own == *column);
    if columns.as_ref().is_some_and(|own| !own.iter().map(position).is_sorted()) {
        return Err(Error::invalid_argument(
            "the view has its query's column names in another order; list the columns in place of the *",
        ));
    }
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

/// The names that a query's WITH clauses define, in lower case.
pub(super) fn defined_names(query: &Query) -> HashSet<String> {
    struct Names(HashSet<String>);
    impl Visitor for Names {
        type Break = ();

        fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
            let tables = query.with.iter().flat_map(|with| &with.cte_tables);
            self.0.extend(tables.map(|own| own.alias.name.value.to_lowercase()));
            ControlFlow::Continue(())
        }
    }
    let mut names = Names(HashSet::new());
    let _ = query.visit(&mut names);
    names.0
}
