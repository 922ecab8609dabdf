//! Chooses lookups for a join of few rows to a table's whole primary key, or to a column with a bitmap index.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{JoinSide, JoinType};
use datafusion::config::ConfigOptions;
use datafusion::error::Result as PlanResult;
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{CastExpr, Column};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{
    ExecutionPlan, ExecutionPlanProperties, StatisticsArgs, StatisticsContext,
};

use super::lookup_join::{LookupJoin, Way};
use super::scan::PaimonScan;

/// So many lookups are quick in a table of any size.
const FEW_ROW_COUNT: usize = 1_000;
/// A lookup costs about as much as scanning this many records.
const RECORDS_PER_LOOKUP: usize = 50;

/// Lets a context join few rows to a [`PaimonTable`](crate::PaimonTable) by point lookups.
pub fn with_lookup_joins(mut builder: SessionStateBuilder) -> SessionStateBuilder {
    // First, while a join's inputs are not yet repartitioned.
    builder
        .physical_optimizers()
        .get_or_insert_with(PhysicalOptimizer::new)
        .rules
        .insert(0, Arc::new(LookupRule));
    builder
}

#[derive(Debug)]
struct LookupRule;

impl PhysicalOptimizerRule for LookupRule {
    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        _: &ConfigOptions,
    ) -> PlanResult<Arc<dyn ExecutionPlan>> {
        let replace = |node: Arc<dyn ExecutionPlan>| {
            let lookups = node.downcast_ref::<HashJoinExec>().and_then(|join| {
                [JoinSide::Right, JoinSide::Left]
                    .into_iter()
                    .find_map(|side| as_lookups(&node, join, side))
            });
            Ok(lookups
                .map_or(Transformed::no(node), |lookups| Transformed::yes(Arc::new(lookups) as _)))
        };
        plan.transform_up(replace).data()
    }

    fn name(&self) -> &str {
        "paimon_lookup_join"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn as_lookups(
    node: &Arc<dyn ExecutionPlan>,
    join: &HashJoinExec,
    table_side: JoinSide,
) -> Option<LookupJoin> {
    let is_right = table_side == JoinSide::Right;
    let (probe, table) =
        if is_right { (&join.left, &join.right) } else { (&join.right, &join.left) };
    let as_if_right = if is_right { join.join_type } else { join.join_type.swap() };
    let needs_only_matches = matches!(
        as_if_right,
        JoinType::Inner
            | JoinType::Left
            | JoinType::LeftSemi
            | JoinType::LeftAnti
            | JoinType::LeftMark
    );
    let scan = scan_under(table).filter(|scan| scan.request.limit.is_none())?;
    let is_few = |count: &usize| {
        *count
            <= FEW_ROW_COUNT.min(scan.record_count()).max(scan.record_count() / RECORDS_PER_LOOKUP)
    };
    let statistics =
        StatisticsContext::new().compute(probe.as_ref(), &StatisticsArgs::new()).ok()?;
    if !needs_only_matches
        || join.null_aware
        || !(probe.boundedness().is_unbounded()
            || statistics.num_rows.get_value().is_some_and(is_few))
    {
        return None;
    }
    let probe_key = |name: &String| {
        let mut pairs = join
            .on
            .iter()
            .map(|(left, right)| if is_right { (left, right) } else { (right, left) });
        let field = scan.source.fields.iter().find(|field| field.name == *name)?;
        let (key, _) =
            pairs.find(|(_, column)| source_column(table, column).as_ref() == Some(name))?;
        (!field.data_type.kind.to_arrow().is_floating()).then(|| (field.clone(), key.clone()))
    };
    let schema = scan.source.table.schema();
    let key: Option<_> = schema.primary_keys.iter().map(probe_key).collect();
    if let Some(key) = key.filter(|_| scan.source.has_lookups()) {
        return Some(LookupJoin::new(node.clone(), table_side, scan.clone(), Way::Key, key));
    }
    let indexed = Vec::from_iter(scan.source.indexed_columns().filter_map(probe_key));
    (!indexed.is_empty())
        .then(|| LookupJoin::new(node.clone(), table_side, scan.clone(), Way::Index, indexed))
}

/// The scan, if only row-by-row steps are above it.
fn scan_under(plan: &Arc<dyn ExecutionPlan>) -> Option<&PaimonScan> {
    match plan.children()[..] {
        [input]
            if plan.is::<ProjectionExec>() || plan.is::<FilterExec>() && plan.fetch().is_none() =>
        {
            scan_under(input)
        }
        _ => plan.downcast_ref(),
    }
}

/// The scan's column that an expression over a plan is, apart from casts that lose nothing.
fn source_column(
    plan: &Arc<dyn ExecutionPlan>,
    expression: &Arc<dyn PhysicalExpr>,
) -> Option<String> {
    if let Some(cast) = expression.downcast_ref::<CastExpr>() {
        let from = cast.expr().data_type(&plan.schema()).ok()?;
        let to = cast.cast_type();
        let widens = from.is_signed_integer()
            && to.is_signed_integer()
            && from.primitive_width() <= to.primitive_width();
        let is_same_text =
            from == DataType::Utf8 && matches!(to, DataType::Utf8View | DataType::LargeUtf8);
        return source_column(plan, cast.expr()).filter(|_| widens || is_same_text);
    }
    let index = expression.downcast_ref::<Column>()?.index();
    if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        return source_column(projection.input(), &projection.expr()[index].expr);
    }
    let Some(filter) = plan.downcast_ref::<FilterExec>() else {
        return Some(plan.schema().field(index).name().clone());
    };
    let index = filter.projection().as_ref().map_or(index, |kept| kept[index]);
    source_column(filter.input(), &(Arc::new(Column::new("", index)) as _))
}
