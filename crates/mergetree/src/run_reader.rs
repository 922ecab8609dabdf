//! Sorted runs as streams of batches.

use std::sync::Arc;

use alluvium_core::{BucketId, DataFileMeta, Result, VectorFileMeta};
use alluvium_format::{DataFileReader, DeletionVectors, RecordLayout, TableStore};
use arrow::array::RecordBatch;
use arrow::buffer::ScalarBuffer;
use arrow::compute::filter_record_batch;

use crate::{RecordExpiry, SortedRun};

/// The bucket that a merge reads, and which of its stored records no longer count.
#[derive(Debug, Clone)]
pub struct BucketSource {
    pub bucket: BucketId,
    pub vectors: DeletionVectors,
    pub expiry: Option<RecordExpiry>,
}

impl BucketSource {
    /// The bucket as a read sees it.
    pub fn stored(
        store: &TableStore,
        bucket: BucketId,
        vector_files: &[Arc<VectorFileMeta>],
    ) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            bucket,
            vectors: DeletionVectors::read(store, vector_files)?,
            expiry: None,
        }))
    }
}

/// Consecutive records of one run.
#[derive(Debug, Clone)]
pub(crate) struct RunBatch {
    pub records: RecordBatch,
    pub origin: Origin,
}

#[derive(Debug, Clone)]
pub(crate) enum Origin {
    /// Keys are distinct. Rows that are in no file yet count as level 0.
    Level(u32),
    /// Several runs, interleaved but not merged: a level for each record.
    Mixed(ScalarBuffer<u32>),
}

impl RunBatch {
    pub(crate) fn new(records: RecordBatch, level: u32) -> Self {
        Self { records, origin: Origin::Level(level) }
    }

    #[inline]
    pub(crate) fn level(&self, row: usize) -> u32 {
        match &self.origin {
            Origin::Level(level) => *level,
            Origin::Mixed(levels) => levels[row],
        }
    }
}

/// Yields batches that are not empty, in key order.
pub(crate) trait RunReader: Send {
    fn next_batch(&mut self) -> Result<Option<RunBatch>>;
}

/// Reads a run's files in turn, with one open at a time.
pub(crate) struct FileRunReader {
    store: Arc<TableStore>,
    source: Arc<BucketSource>,
    layout: RecordLayout,
    unopened: std::vec::IntoIter<Arc<DataFileMeta>>,
    open: Option<(DataFileReader, u32)>,
}

impl FileRunReader {
    pub(crate) fn new(
        store: &Arc<TableStore>,
        source: &Arc<BucketSource>,
        layout: &RecordLayout,
        run: &SortedRun,
    ) -> Self {
        let files: Vec<_> = run.files().iter().map(|file| file.meta.clone()).collect();
        let (store, source, layout) = (store.clone(), source.clone(), layout.clone());
        Self { store, source, layout, unopened: files.into_iter(), open: None }
    }
}

impl RunReader for FileRunReader {
    fn next_batch(&mut self) -> Result<Option<RunBatch>> {
        let BucketSource { bucket, vectors, expiry } = &*self.source;
        loop {
            while let Some((reader, level)) = &mut self.open
                && let Some(mut records) = reader.next_batch()?
            {
                if let Some(expiry) = expiry {
                    records = filter_record_batch(&records, &expiry.is_alive(&records)?)?;
                }
                if records.num_rows() > 0 {
                    return Ok(Some(RunBatch::new(records, *level)));
                }
            }
            self.open = None;
            let Some(file) = self.unopened.next() else { return Ok(None) };
            let reader = DataFileReader::open(&self.store, bucket, &file, &self.layout)?;
            self.open = Some((reader.without_deleted(vectors, &file), file.level));
        }
    }
}
