use std::sync::Arc;

use alluvium::Context;
use alluvium_core::Result;
use arrow::array::{ArrayRef, RecordBatch};
use datafusion::common::DFSchema;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan};

use super::physical_plan;
use crate::environment::Environment;
use crate::error::own;
use crate::execution::executor::Executor;
use crate::{Interrupter, Rows};

/// Runs logical plans that the program has put together, from any thread that may block.
#[derive(Debug, Clone)]
pub(crate) struct Runner {
    pub context: Context,
    executor: Executor,
    interrupter: Interrupter,
    state: Arc<SessionState>,
}

impl Runner {
    pub(super) fn new(environment: &Environment, state: SessionState) -> Self {
        Self {
            context: environment.context.clone(),
            executor: environment.executor.clone(),
            interrupter: environment.interrupter.clone(),
            state: state.into(),
        }
    }

    /// For plans whose parts are optimised already. A refresh runs about ten, and a third of its time is
    /// planning.
    pub(crate) fn optimising_once(mut self) -> Self {
        Arc::make_mut(&mut self.state).config_mut().options_mut().optimizer.max_passes = 1;
        self
    }

    pub(crate) fn rows(&self, plan: &LogicalPlan) -> Result<Rows> {
        let plan =
            self.executor.wait(async { physical_plan(&self.state, plan).await.map_err(own) })?;
        Rows::start(&self.executor, plan, self.state.task_ctx(), self.interrupter.query_token())
    }

    /// An expression's value for each row.
    pub(crate) fn evaluate(&self, expression: &Expr, rows: &RecordBatch) -> Result<ArrayRef> {
        let evaluate = || {
            let schema = DFSchema::try_from(rows.schema())?;
            let expression = self.state.create_physical_expr(expression.clone(), &schema)?;
            expression.evaluate(rows)?.into_array(rows.num_rows())
        };
        evaluate().map_err(own)
    }
}
