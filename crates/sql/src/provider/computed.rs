//! A table whose rows a function sends, each time that a plan reads it.

use std::fmt;
use std::sync::Arc;

use alluvium_core::Result;
use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::error::Result as PlanResult;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::streaming::PartitionStream;

use crate::execution::blocking_stream::blocking_stream;
use crate::types::plain_types::relabelled;

pub(crate) type Outlet<'a> = &'a mut dyn FnMut(RecordBatch) -> Result<()>;

struct Computed {
    schema: SchemaRef,
    compute: Arc<dyn Fn(Outlet) -> Result<()> + Send + Sync>,
}

/// The function may block.
pub(crate) fn computed_table(
    schema: SchemaRef,
    compute: impl Fn(Outlet) -> Result<()> + Send + Sync + 'static,
) -> PlanResult<Arc<dyn TableProvider>> {
    let rows = Arc::new(Computed { schema: schema.clone(), compute: Arc::new(compute) });
    Ok(Arc::new(StreamingTable::try_new(schema, vec![rows])?))
}

impl fmt::Debug for Computed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Computed")
    }
}

impl PartitionStream for Computed {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let compute = self.compute.clone();
        let schema = self.schema.clone();
        blocking_stream(schema.clone(), move |send| {
            compute(&mut |batch| send(relabelled(&batch, &schema)?))
        })
    }
}
