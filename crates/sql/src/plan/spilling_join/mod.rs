//! Lets a join spill. DataFusion's hash join cannot, and statistics do not tell whether it must.
//!
//! So each partition of the join finds out as it runs, in `execution`. This module puts such
//! joins into a plan.

mod execution;
mod fragments;
mod started;

use std::fmt;
use std::sync::Arc;

use alluvium::Context;
use datafusion::common::internal_datafusion_err;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::error::Result as PlanResult;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};
use futures_util::{TryStreamExt, stream};

use execution::Execution;

/// The hashed rows of all joins get one part in so many of a query's memory. A hash join copies
/// them once, and sorts and aggregates need room beside it.
const MEMORY_DIVISOR: usize = 4;

type Plan = Arc<dyn ExecutionPlan>;

/// Must be the last rule, as the others know only DataFusion's joins.
#[derive(Debug)]
pub(super) struct SpillingJoinRule {
    pub context: Context,
}

impl PhysicalOptimizerRule for SpillingJoinRule {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> PlanResult<Plan> {
        let mut partition_count = 0;
        plan.apply(|node| {
            if spillable(node).is_some() {
                partition_count += node.output_partitioning().partition_count();
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        let query_size_bytes = self.context.memory_plan().query_size_bytes;
        let max_hashed_size_bytes = query_size_bytes / MEMORY_DIVISOR / partition_count.max(1);
        let replace = |node: Plan| {
            if spillable(&node).is_none() {
                return Ok(Transformed::no(node));
            }
            let join = SpillingJoin {
                planned: node,
                context: self.context.clone(),
                max_hashed_size_bytes,
                metrics: ExecutionPlanMetricsSet::new(),
            };
            Ok(Transformed::yes(Arc::new(join) as Plan))
        };
        plan.transform_up(replace).data()
    }

    fn name(&self) -> &str {
        "spilling_join"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// A hash join whose partitions are independent, and whose sides both end. Partitions share a
/// hash table only where the planner knows that it is small.
fn spillable(node: &Plan) -> Option<&HashJoinExec> {
    let join = node.downcast_ref::<HashJoinExec>()?;
    let is_independent = join.mode == PartitionMode::Partitioned
        || join.right.output_partitioning().partition_count() == 1;
    let ends = !join.right.boundedness().is_unbounded();
    (is_independent && ends && !join.null_aware).then_some(join)
}

#[derive(Debug, Clone)]
struct SpillingJoin {
    planned: Plan,
    context: Context,
    max_hashed_size_bytes: usize,
    metrics: ExecutionPlanMetricsSet,
}

impl SpillingJoin {
    fn planned(&self) -> PlanResult<&HashJoinExec> {
        self.planned.downcast_ref().ok_or_else(|| internal_datafusion_err!("no hash join"))
    }
}

impl DisplayAs for SpillingJoin {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        self.planned.fmt_as(format, f)
    }
}

impl ExecutionPlan for SpillingJoin {
    fn name(&self) -> &str {
        self.planned.name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.planned.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        self.planned.children()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> PlanResult<TreeNodeRecursion>,
    ) -> PlanResult<TreeNodeRecursion> {
        self.planned.apply_expressions(visit)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> PlanResult<Plan> {
        let planned = self.planned()?.builder().with_new_children(children)?.build_exec()?;
        Ok(Arc::new(Self { planned, ..Self::clone(&self) }))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn execute(
        &self,
        partition: usize,
        task: Arc<TaskContext>,
    ) -> PlanResult<SendableRecordBatchStream> {
        let metrics = BaselineMetrics::new(&self.metrics, partition);
        let planned = self.planned()?;
        let left = planned.left.execute(partition, task.clone())?;
        let right = planned.right.execute(partition, task.clone())?;
        let joined = stream::once(Execution::new(self.clone(), task)?.run(left, right))
            .try_flatten()
            .inspect_ok(move |batch| metrics.record_output(batch.num_rows()));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), joined)))
    }
}
