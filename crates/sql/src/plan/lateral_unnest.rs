//! `JOIN UNNEST(column)`, which DataFusion plans as a lateral join and then cannot run.
//!
//! The right side is first planned as a placeholder that has its columns. Once the join is known, that
//! becomes an unnest of the left side.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{
    Column, DFSchema, JoinType, NullHandling, UnnestOptions, not_impl_err, plan_err,
};
use datafusion::error::Result as PlanResult;
use datafusion::functions::core::expr_ext::FieldAccessor;
use datafusion::functions_nested::expr_fn::map_entries;
use datafusion::logical_expr::{
    Expr, ExprSchemable, Join, LogicalPlan, LogicalPlanBuilder, TableSource, ident, lit,
};

const ELEMENT: &str = "#element";

#[derive(Debug)]
struct Placeholder {
    /// An array, of the left side's columns.
    list: Expr,
    /// Each column's value, from an element.
    values: Vec<Expr>,
    schema: SchemaRef,
}

impl TableSource for Placeholder {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}

/// A ROW gives a column for each field, and a MAP its keys and its values.
pub(super) fn placeholder(collection: Expr) -> PlanResult<LogicalPlan> {
    let empty = DFSchema::empty();
    let list = if matches!(collection.get_type(&empty)?, DataType::Map(..)) {
        map_entries(collection)
    } else {
        collection
    };
    let DataType::List(element) = list.get_type(&empty)? else {
        return plan_err!("UNNEST takes an ARRAY or a MAP");
    };
    let (fields, values): (Vec<_>, _) = match element.data_type() {
        DataType::Struct(members) => {
            let column = |own: &Arc<Field>| {
                (
                    Field::new(own.name(), own.data_type().clone(), true),
                    ident(ELEMENT).field(own.name().as_str()),
                )
            };
            members.iter().map(column).unzip()
        }
        other => (vec![Field::new("f0", other.clone(), true)], vec![ident(ELEMENT)]),
    };
    let as_column = |part| match part {
        Expr::OuterReferenceColumn(_, column) => Ok(Transformed::yes(Expr::Column(column))),
        other => Ok(Transformed::no(other)),
    };
    let source = Placeholder {
        list: list.transform_up(as_column).data()?,
        values,
        schema: Schema::new(fields).into(),
    };
    LogicalPlanBuilder::scan("unnest", Arc::new(source), None)?.build()
}

pub(super) fn resolve(plan: LogicalPlan) -> PlanResult<LogicalPlan> {
    let replace = |node| match &node {
        LogicalPlan::Join(join) if let Some(own) = placeholder_in(&join.right) => {
            unnested(join, own).map(Transformed::yes)
        }
        _ => Ok(Transformed::no(node)),
    };
    let plan = plan.transform_up_with_subqueries(replace).data()?;
    plan.apply_with_subqueries(|node| match placeholder_in(node) {
        Some(_) => not_impl_err!("UNNEST of a column, other than on the right of a join"),
        None => Ok(TreeNodeRecursion::Continue),
    })?;
    Ok(plan)
}

/// An alias with the names of columns is a projection that only renames.
fn placeholder_in(plan: &LogicalPlan) -> Option<&Placeholder> {
    match plan {
        LogicalPlan::TableScan(scan) => scan.source.downcast_ref(),
        LogicalPlan::SubqueryAlias(alias) => placeholder_in(&alias.input),
        LogicalPlan::Projection(own)
            if own.expr.iter().map(|own| own.clone().unalias()).eq(own
                .input
                .schema()
                .columns()
                .into_iter()
                .map(Expr::Column)) =>
        {
            placeholder_in(&own.input)
        }
        _ => None,
    }
}

fn unnested(join: &Join, placeholder: &Placeholder) -> PlanResult<LogicalPlan> {
    let equalities = join.on.iter().map(|(left, right)| left.clone().eq(right.clone()));
    let condition =
        equalities.chain(join.filter.clone()).reduce(Expr::and).filter(|own| *own != lit(true));
    let null_handling = match join.join_type {
        JoinType::Inner => NullHandling::Drop,
        JoinType::Left if condition.is_none() => NullHandling::PreserveAndExpandEmpty,
        _ => return not_impl_err!("an outer join of UNNEST, other than LEFT JOIN with ON TRUE"),
    };
    let left = Vec::from_iter(join.left.schema().columns().into_iter().map(Expr::Column));
    let named = placeholder.values.iter().zip(join.right.schema().iter());
    let right = named.map(|(value, (qualifier, field))| {
        value.clone().alias_qualified(qualifier.cloned(), field.name())
    });
    let plan = LogicalPlanBuilder::from(join.left.clone())
        .project(left.iter().cloned().chain([placeholder.list.clone().alias(ELEMENT)]))?
        .unnest_columns_with_options(
            vec![Column::new_unqualified(ELEMENT)],
            UnnestOptions { null_handling, recursions: Vec::new() },
        )?
        .project(left.into_iter().chain(right))?;
    match condition {
        Some(condition) => plan.filter(condition)?.build(),
        None => plan.build(),
    }
}
