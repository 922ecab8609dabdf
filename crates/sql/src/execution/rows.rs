//! A statement's result, as batches of the types that a table's have.

use std::sync::Arc;

use alluvium_core::{Error, ErrorKind, Result, catch_panic};
use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use crossbeam_channel::{Receiver, bounded};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, execute_stream};
use futures_util::StreamExt;
use tokio::runtime::Handle;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::executor::Executor;
use crate::error::{interrupted, own};
use crate::types::plain_types::{plain_schema, relabelled};

/// The rows of a query, computed as they are taken. Dropping them stops it.
#[derive(Debug)]
pub struct Rows {
    schema: SchemaRef,
    batches: Receiver<Result<RecordBatch>>,
    is_endless: bool,
    is_text: bool,
    stop: DropGuard,
}

impl Rows {
    pub(crate) fn start(
        executor: &Executor,
        plan: Arc<dyn ExecutionPlan>,
        task: Arc<TaskContext>,
        token: CancellationToken,
    ) -> Result<Self> {
        let schema = plain_schema(&plan.schema());
        let is_endless = plan.boundedness().is_unbounded();
        Self::produced(executor, schema.clone(), is_endless, token, move |runtime, token, send| {
            send_all(runtime, plan, task, token, &schema, send)
        })
    }

    /// The rows that a thread of its own sends. Sending says no once they are dropped.
    pub(crate) fn produced(
        executor: &Executor,
        schema: SchemaRef,
        is_endless: bool,
        token: CancellationToken,
        produce: impl FnOnce(&Handle, &CancellationToken, &dyn Fn(RecordBatch) -> bool) -> Result<()>
        + Send
        + 'static,
    ) -> Result<Self> {
        let (sender, batches) = bounded(1);
        let stop = token.clone().drop_guard();
        executor.start(move |runtime| {
            let send = |batch| sender.send(Ok(batch)).is_ok();
            let sent = catch_panic(ErrorKind::Internal, || produce(runtime, &token, &send));
            // Nobody may be left to tell.
            let _ = sent.map_err(|error| sender.send(Err(error)));
        })?;
        Ok(Self { schema, batches, is_endless, is_text: false, stop })
    }

    pub(crate) fn of_columns<'a>(
        columns: impl IntoIterator<Item = (&'a str, ArrayRef)>,
    ) -> Result<Self> {
        let batch = RecordBatch::try_from_iter_with_nullable(
            columns.into_iter().map(|(name, column)| (name, column, true)),
        )?;
        let (sender, batches) = bounded(1);
        let schema = batch.schema();
        sender.send(Ok(batch)).map_err(Error::internal)?;
        Ok(Self {
            schema,
            batches,
            is_endless: false,
            is_text: false,
            stop: CancellationToken::new().drop_guard(),
        })
    }

    /// The schema of every batch. A name that is repeated gets a number, as in Flink.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// Whether they come until the statement is interrupted.
    pub fn is_endless(&self) -> bool {
        self.is_endless
    }

    /// Whether their last column is text of many lines, as from EXPLAIN, which a grid would spoil.
    #[doc(hidden)]
    pub fn is_text(&self) -> bool {
        self.is_text
    }

    pub(crate) fn into_text(self, is_text: bool) -> Self {
        Self { is_text, ..self }
    }

    /// Stops the query when it is dropped, wherever the rows have gone by then.
    pub(crate) fn stopper(&self) -> DropGuard {
        self.stop.token().clone().drop_guard()
    }
}

impl Iterator for Rows {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.batches.recv().ok()
    }
}

fn send_all(
    runtime: &Handle,
    plan: Arc<dyn ExecutionPlan>,
    task: Arc<TaskContext>,
    token: &CancellationToken,
    schema: &SchemaRef,
    send: &dyn Fn(RecordBatch) -> bool,
) -> Result<()> {
    let _inside = runtime.enter();
    let mut stream = execute_stream(plan, task).map_err(own)?;
    loop {
        let next = runtime.block_on(token.run_until_cancelled(stream.next()));
        let next = next.ok_or_else(interrupted)?;
        let Some(batch) = next.transpose().map_err(own)? else { return Ok(()) };
        if batch.num_rows() > 0 && !send(relabelled(&batch, schema)?) {
            return Ok(());
        }
    }
}
