use std::sync::Arc;
use std::vec::IntoIter;

use alluvium_core::{Result, arrow_schema};
use alluvium_format::{PickedRows, RecordLayout, TableStore};
use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;

use crate::Split;
use crate::split_reader::SplitReader;

/// The rows of some splits, one split after another. It holds a few batches at a time.
#[derive(Debug)]
pub struct TableRead {
    store: Arc<TableStore>,
    layout: RecordLayout,
    schema: SchemaRef,
    remaining_row_count: usize,
    splits: IntoIter<Split>,
    current: Option<SplitReader>,
}

impl TableRead {
    /// Reads these columns of the table, and at most `limit` rows.
    pub fn new(
        store: &Arc<TableStore>,
        splits: Vec<Split>,
        columns: &[usize],
        limit: Option<usize>,
    ) -> Result<Self> {
        let layout = RecordLayout::new(store.schema(), &store.options().merge, Some(columns))?;
        Ok(Self {
            layout,
            store: store.clone(),
            schema: arrow_schema(&store.schema().project(columns)),
            remaining_row_count: limit.unwrap_or(usize::MAX),
            splits: splits.into_iter(),
            current: None,
        })
    }

    /// The schema of every batch.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn next_rows(&mut self) -> Result<Option<PickedRows>> {
        loop {
            if let Some(current) = &mut self.current
                && let Some(rows) = current.next_rows()?
            {
                return Ok(Some(rows));
            }
            let Some(split) = self.splits.next() else { return Ok(None) };
            self.current = Some(SplitReader::new(&self.store, &self.layout, split)?);
        }
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let Some(rows) = self.next_rows()? else { return Ok(None) };
        let row_count = rows.row_count().min(self.remaining_row_count);
        self.remaining_row_count -= row_count;
        let columns = (RecordLayout::FIRST_VALUE..).take(self.schema.fields().len()).collect();
        let size_bytes = row_count * rows.row_size_bytes();
        let columns = self
            .store
            .context()
            .map_parallel(columns, size_bytes, |c| rows.column(c, 0..row_count))?;
        let options = RecordBatchOptions::new().with_row_count(Some(row_count));
        Ok(Some(RecordBatch::try_new_with_options(self.schema(), columns, &options)?))
    }
}

impl Iterator for TableRead {
    type Item = Result<RecordBatch>;

    /// After an error there are no more batches: going on would skip the failed rows.
    fn next(&mut self) -> Option<Self::Item> {
        if self.remaining_row_count == 0 {
            return None;
        }
        self.next_batch().inspect_err(|_| self.remaining_row_count = 0).transpose()
    }
}
