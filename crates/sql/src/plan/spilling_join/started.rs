use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::internal_datafusion_err;
use datafusion::error::Result as PlanResult;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures_util::stream;
use parking_lot::Mutex;

use super::Plan;

/// A stream that is under way, as the input of a plan that runs once.
pub(super) struct Started {
    schema: SchemaRef,
    rows: Mutex<Option<SendableRecordBatchStream>>,
}

impl Started {
    pub(super) fn plan(rows: SendableRecordBatchStream) -> PlanResult<Plan> {
        let schema = rows.schema();
        let started = Arc::new(Self { schema: schema.clone(), rows: Mutex::new(Some(rows)) });
        Ok(Arc::new(StreamingTableExec::try_new(schema, vec![started], None, [], false, None)?))
    }
}

impl PartitionStream for Started {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        self.rows.lock().take().unwrap_or_else(|| {
            let failure = stream::iter([Err(internal_datafusion_err!("a join ran twice"))]);
            Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), failure))
        })
    }
}

impl fmt::Debug for Started {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Started").finish_non_exhaustive()
    }
}
