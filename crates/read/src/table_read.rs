use std::sync::Arc;
use std::vec::IntoIter;

use alluvium_core::{BucketId, Result, arrow_schema};
use alluvium_format::{PickedRows, RecordLayout, TableStore};
use alluvium_mergetree::{KeyedFile, MergedRows, Merger, Retracts, Section, split_into_sections};
use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;

use crate::Split;

/// The merged rows of some splits, each split in key order. It holds a few batches at a time.
#[derive(Debug)]
pub struct TableRead {
    store: Arc<TableStore>,
    merger: Merger,
    schema: SchemaRef,
    remaining_row_count: usize,
    splits: IntoIter<Split>,
    /// The current split's unopened sections.
    sections: IntoIter<(BucketId, Section)>,
    merged: Option<MergedRows>,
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
            merger: Merger::new(store, layout)?,
            store: store.clone(),
            schema: arrow_schema(&store.schema().project(columns)),
            remaining_row_count: limit.unwrap_or(usize::MAX),
            splits: splits.into_iter(),
            sections: IntoIter::default(),
            merged: None,
        })
    }

    /// The schema of every batch.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn next_rows(&mut self) -> Result<Option<PickedRows>> {
        loop {
            if let Some(merged) = &mut self.merged {
                match merged.next_rows()? {
                    Some(rows) => return Ok(Some(rows)),
                    None => self.merged = None,
                }
            } else if let Some((bucket, section)) = self.sections.next() {
                self.merged = Some(self.merger.merge_section(&bucket, &section, Retracts::Drop)?);
            } else if let Some(Split { bucket, files }) = self.splits.next() {
                let key_types = self.store.layout().key_types();
                let files = files.into_iter().map(|file| KeyedFile::new(file, &key_types));
                let sections = split_into_sections(files.collect::<Result<_>>()?).into_iter();
                self.sections = sections
                    .map(|section| (bucket.clone(), section))
                    .collect::<Vec<_>>()
                    .into_iter();
            } else {
                return Ok(None);
            }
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
