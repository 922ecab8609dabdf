use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use alluvium_core::{BucketId, DataFileMeta, Predicate, Result};
use roaring::RoaringBitmap;

use crate::codec::interface::MAX_BATCH_ROW_COUNT;
use crate::codec::read_ahead::MIN_READ_AHEAD_SIZE_BYTES;
use crate::{DataFile, DataFileReader, FileFacts, FileIndex, RecordLayout, TableLayout};

/// If an index leaves more of a file than one row in so many, testing all is faster than picking those.
const MIN_ROWS_PER_PICK: u64 = 8;

/// What a read hands down to each of its files.
#[derive(Debug, Clone, Default)]
pub struct Pushdown {
    /// Records that do not pass are left out.
    pub predicate: Predicate,
    /// How many reader threads decode one file ahead of its use.
    pub lane_count: usize,
    /// Counts the records that were never decoded.
    pub skipped_row_count: Arc<AtomicU64>,
    /// Whether an older file's value is an error if it does not fit its column's type of today.
    /// Otherwise it is wrapped or cut, as in Java.
    pub refuses_loss: bool,
}

impl Pushdown {
    /// A reader of the file's records that pass, unless its index shows that none does.
    pub fn open(
        &self,
        table: &TableLayout,
        bucket: &BucketId,
        file: &DataFileMeta,
        layout: &RecordLayout,
    ) -> Result<Option<DataFileReader>> {
        let is_filtered = !self.predicate.passes_all();
        let facts = is_filtered.then(|| FileFacts::of(table, bucket, file)).transpose()?;
        let mut indexed = None;
        if let Some(facts) = &facts
            && self.predicate.tests().iter().any(|test| test.listed_values().is_some())
        {
            let index = FileIndex::read(table, bucket, file)?;
            indexed = facts.indexed_rows(&self.predicate, &index);
            if !facts.may_pass(&self.predicate, &index)
                || indexed.as_ref().is_some_and(RoaringBitmap::is_empty)
            {
                self.skipped_row_count.fetch_add(file.row_count, Relaxed);
                return Ok(None);
            }
        }
        let opened = DataFile::open(table, bucket, file, is_filtered)?;
        let mut reader = DataFileReader::new(table, &opened, layout, MAX_BATCH_ROW_COUNT)?;
        reader.refuses_loss = self.refuses_loss;
        if let Some(facts) = &facts {
            let mut rows = opened.rows_that_may_pass(&self.predicate, facts);
            if let Some(indexed) =
                indexed.filter(|own| own.len() * MIN_ROWS_PER_PICK <= file.row_count)
            {
                let within =
                    |range: Range<u64>| indexed.range(range.start as u32..range.end as u32);
                rows = rows
                    .iter()
                    .flat_map(within)
                    .map(|row| u64::from(row)..u64::from(row) + 1)
                    .collect();
            }
            self.skipped_row_count.fetch_add(file.row_count - rows.row_count(), Relaxed);
            if rows.row_count() < file.row_count {
                reader.select(rows);
            }
            reader.predicate = Some(self.predicate.clone());
        }
        Ok(Some(if self.lane_count > 0 && file.file_size_bytes >= MIN_READ_AHEAD_SIZE_BYTES {
            reader.reading_ahead(table.context(), self.lane_count)
        } else {
            reader
        }))
    }
}
