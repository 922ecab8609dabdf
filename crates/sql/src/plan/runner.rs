use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use alluvium::Context;
use alluvium_core::Result;
use alluvium_core::batch::batch_size_bytes;
use arrow::array::{ArrayRef, RecordBatch};
use datafusion::common::DFSchema;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan};

use super::physical_plan;
use crate::environment::Environment;
use crate::error::own;
use crate::execution::executor::Executor;
use crate::{Interrupter, Rows};

/// A batch takes at most this share of a query's memory, as a sort merges many at once.
const BATCHES_PER_BUDGET: usize = 256;
/// A chunk takes at most this share, as each join of a plan may hold one.
const CHUNKS_PER_BUDGET: usize = 32;
/// After a refresh has run out of memory, its batches get so many times fewer rows.
const SHRINK_FACTOR: usize = 16;

/// Runs logical plans that the program has put together, from any thread that may block.
///
/// DataFusion counts a batch in rows, so the runner makes them fewer once it has seen wide ones.
#[derive(Debug, Clone)]
pub(crate) struct Runner {
    context: Context,
    executor: Executor,
    interrupter: Interrupter,
    state: Arc<SessionState>,
    /// The mean size of a row in the widest of the recent batches. Clones share it.
    row_size_bytes: Arc<AtomicUsize>,
}

impl Runner {
    pub(super) fn new(environment: &Environment, state: SessionState) -> Self {
        Self {
            context: environment.context.clone(),
            executor: environment.executor.clone(),
            interrupter: environment.interrupter.clone(),
            state: state.into(),
            row_size_bytes: Arc::default(),
        }
    }

    /// For the plans of a refresh, which runs about ten whose parts are optimised already.
    pub(crate) fn for_refreshes(mut self) -> Self {
        let options = &mut Arc::make_mut(&mut self.state).config_mut().options_mut().optimizer;
        options.max_passes = 1;
        // The merge of a union's sorted inputs cannot spill, and the other sorts leave it no memory.
        options.repartition_sorts = false;
        self
    }

    /// Has it learn the size of rows together with another.
    pub(crate) fn sized_like(self, other: &Self) -> Self {
        Self { row_size_bytes: other.row_size_bytes.clone(), ..self }
    }

    pub(crate) fn rows(&self, plan: &LogicalPlan) -> Result<Rows> {
        let mut state = Cow::Borrowed(&*self.state);
        let row_count = self.batch_row_count();
        if row_count < state.config().batch_size() {
            let config = state.to_mut().config_mut();
            *config = config.clone().with_batch_size(row_count);
        }
        let plan = self.executor.wait(async { physical_plan(&state, plan).await.map_err(own) })?;
        Rows::start(&self.executor, plan, state.task_ctx(), self.interrupter.query_token())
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

    /// Notes how wide these rows are, and returns their size.
    pub(crate) fn measure(&self, rows: &RecordBatch) -> usize {
        let size_bytes = batch_size_bytes(rows);
        self.row_size_bytes
            .fetch_max(size_bytes.checked_div(rows.num_rows()).unwrap_or(0), Relaxed);
        size_bytes
    }

    /// For rows that have turned out wider than those measured. Says no if a batch is one row already.
    pub(crate) fn shrink_batches(&self) -> bool {
        let row_count = self.batch_row_count();
        self.row_size_bytes
            .fetch_max(self.batch_size_bytes().div_ceil(row_count) * SHRINK_FACTOR, Relaxed);
        row_count > 1
    }

    /// Lets batches grow again after a few wide rows.
    pub(crate) fn discount_row_size(&self) {
        self.row_size_bytes.store(self.row_size_bytes.load(Relaxed) / 2, Relaxed);
    }

    pub(crate) fn chunk_size_bytes(&self) -> usize {
        self.context.memory_plan().query_size_bytes / CHUNKS_PER_BUDGET
    }

    pub(crate) fn chunk_row_count(&self) -> usize {
        self.row_count_in(self.chunk_size_bytes())
    }

    fn batch_size_bytes(&self) -> usize {
        self.context.memory_plan().query_size_bytes / BATCHES_PER_BUDGET
    }

    fn batch_row_count(&self) -> usize {
        self.row_count_in(self.batch_size_bytes()).min(self.state.config().batch_size())
    }

    fn row_count_in(&self, size_bytes: usize) -> usize {
        (size_bytes / self.row_size_bytes.load(Relaxed).max(1)).max(1)
    }
}
