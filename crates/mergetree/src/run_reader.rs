//! Sorted runs as streams of batches.

use std::sync::Arc;

use alluvium_core::{BucketId, DataFileMeta, Result};
use alluvium_format::{DataFileReader, RecordLayout, TableStore};
use arrow::array::RecordBatch;

use crate::{RecordOrigin, SortedRun};

/// Consecutive records of one run.
#[derive(Debug, Clone)]
pub struct RunBatch {
    pub(crate) records: RecordBatch,
    first_origin: Option<RecordOrigin>,
}

impl RunBatch {
    pub(crate) fn new(records: RecordBatch, first_origin: Option<RecordOrigin>) -> Self {
        Self { records, first_origin }
    }

    pub(crate) fn origin(&self, row: usize) -> Option<RecordOrigin> {
        let first = self.first_origin.as_ref()?;
        Some(RecordOrigin {
            file: first.file.clone(),
            row_position: first.row_position + row as u64,
        })
    }

    pub(crate) fn slice(&self, start: usize, row_count: usize) -> Self {
        Self::new(self.records.slice(start, row_count), self.origin(start))
    }
}

/// Yields batches that are not empty, with ascending and distinct keys.
pub(crate) trait RunReader: Send {
    fn next_batch(&mut self) -> Result<Option<RunBatch>>;
}

/// Reads a run's files in turn, with one open at a time.
pub(crate) struct FileRunReader {
    store: Arc<TableStore>,
    bucket: BucketId,
    layout: RecordLayout,
    unopened: std::vec::IntoIter<Arc<DataFileMeta>>,
    open: Option<(DataFileReader, RecordOrigin)>,
}

impl FileRunReader {
    pub(crate) fn new(
        store: &Arc<TableStore>,
        bucket: &BucketId,
        layout: &RecordLayout,
        run: &SortedRun,
    ) -> Self {
        let files: Vec<_> = run.files().iter().map(|file| file.meta.clone()).collect();
        let (store, bucket, layout) = (store.clone(), bucket.clone(), layout.clone());
        Self { store, bucket, layout, unopened: files.into_iter(), open: None }
    }
}

impl RunReader for FileRunReader {
    fn next_batch(&mut self) -> Result<Option<RunBatch>> {
        loop {
            if let Some((reader, origin)) = &mut self.open
                && let Some(records) = reader.next_batch()?
            {
                let first_origin = origin.clone();
                origin.row_position += records.num_rows() as u64;
                return Ok(Some(RunBatch::new(records, Some(first_origin))));
            }
            self.open = None;
            let Some(file) = self.unopened.next() else { return Ok(None) };
            let reader = DataFileReader::open(&self.store, &self.bucket, &file, &self.layout)?;
            self.open = Some((reader, RecordOrigin { file, row_position: 0 }));
        }
    }
}
