//! Plans one statement's query with DataFusion.

mod computed_columns;
mod dialect;
mod floats;
mod format_time;
mod lateral_unnest;
mod processing_time;
mod relations;
mod row_cast;
mod runner;
mod running_aggregate;
mod spilling_join;
pub(crate) mod transform;
mod view_columns;

use std::sync::Arc;

use alluvium_core::{Error, Result};
use arrow::datatypes::SchemaRef;
use datafusion::error::Result as PlanResult;
use datafusion::execution::{FunctionRegistry, SessionState, SessionStateBuilder};
use datafusion::logical_expr::{LogicalPlan, ScalarUDF, Volatility};
use datafusion::optimizer::Analyzer;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, Query};
use futures_util::FutureExt;

use crate::environment::Environment;
use crate::error::own;
use crate::provider::{with_grouped_views, with_lookup_joins};
use crate::{Rows, functions};
pub(crate) use processing_time::is_arrival_order;
pub(crate) use relations::Relations;
pub(crate) use runner::Runner;
use running_aggregate::RunningAggregateRule;
pub(crate) use running_aggregate::updated_by;
use spilling_join::SpillingJoinRule;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Query,
    /// The rows keep their order, as of two with one key the later wins. The writers use the other
    /// cores.
    Write,
    /// Like [`Self::Write`], for a query that follows its tables.
    Stream,
}

pub(crate) struct Planner<'a> {
    environment: &'a Environment,
    state: SessionState,
    pub relations: Arc<Relations>,
}

impl<'a> Planner<'a> {
    pub(crate) fn new(environment: &'a Environment, purpose: Purpose) -> Result<Self> {
        let partition_count =
            if purpose == Purpose::Query { environment.context.thread_count() } else { 1 };
        let query_size_bytes = environment.context.memory_plan().query_size_bytes;
        let zone = environment.settings.time_zone()?;
        let mut analyzer_rules = Analyzer::new().rules;
        analyzer_rules.insert(0, Arc::new(floats::FloatsPrevail));
        analyzer_rules.insert(0, Arc::new(functions::FlinkText(zone.clone())));
        analyzer_rules.insert(0, Arc::new(row_cast::RowsByPosition(zone.clone())));
        let mut builder = SessionStateBuilder::new()
            .with_analyzer_rules(analyzer_rules)
            .with_config(environment.settings.datafusion(partition_count, query_size_bytes)?)
            .with_runtime_env(environment.resources.clone())
            .with_default_features()
            .with_type_planner(Arc::new(dialect::FlinkTypes(zone.clone())));
        builder = with_lookup_joins(builder);
        for all in builder.physical_optimizers().iter_mut() {
            all.rules.insert(1, Arc::new(RunningAggregateRule));
        }
        for all in builder.expr_planners().iter_mut() {
            all.insert(0, Arc::new(dialect::MapKeys));
        }
        let joins = SpillingJoinRule { context: environment.context.clone() };
        builder = builder.with_physical_optimizer_rule(Arc::new(joins));
        let mut state = builder.build();
        state.register_udf(dialect::clock(&zone, Volatility::Stable).into()).map_err(own)?;
        state.register_function_rewrite(Arc::new(dialect::FlinkMeanings)).map_err(own)?;
        state.register_udf(Arc::new(row_cast::RowCast::new(zone.clone()).into())).map_err(own)?;
        for function in functions::all(&zone) {
            state.register_udf(function.into()).map_err(own)?;
        }
        state.mark_start_execution();
        let relations = Arc::new(Relations::new(environment.clone(), state.clone(), zone, purpose));
        state.register_relation_planner(relations.clone()).map_err(own)?;
        Ok(Self { environment, state, relations })
    }

    pub(crate) fn add_function(&mut self, function: ScalarUDF) -> Result<()> {
        self.state.register_udf(function.into()).map(drop).map_err(own)
    }

    pub(crate) fn is_aggregate(&self, function: &str) -> bool {
        self.state.udaf(function).is_ok()
    }

    pub(crate) fn is_volatile(&self, function: &str) -> bool {
        self.state.udf(function).is_ok_and(|own| own.signature().volatility == Volatility::Volatile)
    }

    pub(crate) fn plan_query(&self, query: Box<Query>) -> Result<Arc<dyn ExecutionPlan>> {
        self.plan(&ast::Statement::Query(query))
    }

    pub(crate) fn columns_of(&self, query: Box<Query>) -> Result<SchemaRef> {
        Ok(self.logical_plan(&self.state, &ast::Statement::Query(query))?.schema().inner().clone())
    }

    pub(crate) fn plan(&self, statement: &ast::Statement) -> Result<Arc<dyn ExecutionPlan>> {
        let mut state = self.state.clone();
        let mut plan = self.logical_plan(&state, statement)?;
        if self.relations.has_endless_source() {
            state = self.endless_state()?;
            plan = self.logical_plan(&state, statement)?;
        }
        self.environment.executor.wait(async {
            physical_plan(&state, &plan).await.map_err(|error| match own(error) {
                error if error.to_string().contains("pipeline breaking") => Error::unsupported(
                    "this sort, join or aggregate would wait for the end of an endless table; give that 'number-of-rows'",
                ),
                error => error,
            })
        })
    }

    /// The optimised plan of a query that reads a table which it can follow, and no endless one.
    pub(crate) fn plan_stream(&self, query: &Query) -> Result<Option<LogicalPlan>> {
        let state = self.endless_state()?;
        let plan = self.logical_plan(&state, &ast::Statement::Query(query.clone().into()))?;
        if !self.relations.can_follow()? {
            return Ok(None);
        }
        let plan = processing_time::mark_arrival_orders(plan).map_err(own)?;
        state.optimize(&plan).map(Some).map_err(own)
    }

    /// Runs plans that name no table any more.
    pub(crate) fn runner(&self) -> Runner {
        Runner::new(self.environment, self.state.clone())
    }

    /// It has nothing to wait for, as [`Relations`] finds the tables by blocking calls.
    fn logical_plan(
        &self,
        state: &SessionState,
        statement: &ast::Statement,
    ) -> Result<LogicalPlan> {
        let planned =
            state.statement_to_plan(Statement::Statement(statement.clone().into())).now_or_never();
        let plan = planned.ok_or_else(|| Error::internal("planning has stalled"))?;
        let plan = plan.and_then(lateral_unnest::resolve).map_err(own)?;
        processing_time::check_lookups(&plan).map_err(own)?;
        Ok(plan)
    }

    fn endless_state(&self) -> Result<SessionState> {
        // A limit that is pushed into another operator no longer marks the rows as ending.
        let mut rules = self.state.physical_optimizers().to_vec();
        rules.retain(|rule| rule.name() != "LimitPushdown");
        let mut state = SessionStateBuilder::new_from_existing(self.state.clone())
            .with_physical_optimizer_rules(rules)
            .build();
        state.mark_start_execution();
        state
            .register_udf(dialect::clock(self.relations.zone(), Volatility::Volatile).into())
            .map_err(own)?;
        Ok(state)
    }

    pub(crate) fn rows(&self, plan: Arc<dyn ExecutionPlan>) -> Result<Rows> {
        Rows::start(
            &self.environment.executor,
            plan,
            self.state.task_ctx(),
            self.environment.interrupter.query_token(),
        )
    }
}

async fn physical_plan(
    state: &SessionState,
    plan: &LogicalPlan,
) -> PlanResult<Arc<dyn ExecutionPlan>> {
    let plan = with_grouped_views(state.optimize(plan)?)?;
    state.query_planner().create_physical_plan(&plan, state).await
}
