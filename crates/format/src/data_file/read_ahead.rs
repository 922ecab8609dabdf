use alluvium_core::{Error, Result};
use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::Schema;

use crate::file_codec::FileBatches;
use crate::{BackgroundTask, Context};

type Decoded = (Box<dyn FileBatches>, Option<RecordBatch>);

/// Decodes a file's next batch on the reader threads while the last is being used. Each lane has
/// some of the columns, so one file can keep several threads busy.
#[derive(Debug)]
pub(super) struct ReadAhead {
    context: Context,
    /// Empty at the end.
    lanes: Vec<BackgroundTask<Decoded>>,
}

impl ReadAhead {
    pub(super) fn start(context: &Context, lanes: Vec<Box<dyn FileBatches>>) -> Self {
        Self {
            lanes: lanes.into_iter().map(|lane| decode(context, lane)).collect(),
            context: context.clone(),
        }
    }
}

fn decode(context: &Context, mut lane: Box<dyn FileBatches>) -> BackgroundTask<Decoded> {
    context.spawn_read(move || lane.next_batch().map(|batch| (lane, batch)))
}

impl FileBatches for ReadAhead {
    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let (mut fields, mut columns, mut row_count) = (Vec::new(), Vec::new(), None);
        for task in std::mem::take(&mut self.lanes) {
            let (lane, Some(batch)) = task.wait()? else { return Ok(None) };
            self.lanes.push(decode(&self.context, lane));
            fields.extend_from_slice(batch.schema_ref().fields());
            columns.extend_from_slice(batch.columns());
            row_count = Some(batch.num_rows());
        }
        let options = RecordBatchOptions::new().with_row_count(row_count);
        let joined = row_count.map(|_| {
            RecordBatch::try_new_with_options(Schema::new(fields).into(), columns, &options)
        });
        joined.transpose().map_err(Error::corrupt)
    }
}
