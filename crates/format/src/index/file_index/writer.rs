use alluvium_core::options::FileIndexOptions;
use alluvium_core::{Field, Result};
use arrow::array::ArrayRef;

use super::bitmap::BitmapWriter;
use super::{BITMAP, BLOOM_FILTER, BloomFilter, FileIndex};

/// Collects the indexes of one data file.
#[derive(Default)]
pub(crate) struct FileIndexWriter {
    /// Each with its column's position, in the order of those.
    indexes: Vec<(usize, ColumnIndex)>,
}

enum ColumnIndex {
    BloomFilter(BloomFilter<Vec<u8>>),
    Bitmap(BitmapWriter),
}

impl FileIndexWriter {
    pub(crate) fn new(options: &FileIndexOptions, fields: &[Field]) -> Self {
        let filters = options
            .bloom_filters
            .iter()
            .map(|own| (own.column, ColumnIndex::BloomFilter(BloomFilter::new(own))));
        let bitmap = |&column: &usize| {
            (column, ColumnIndex::Bitmap(BitmapWriter::new(&fields[column].data_type.kind)))
        };
        let mut indexes = Vec::from_iter(filters.chain(options.bitmap_columns.iter().map(bitmap)));
        indexes.sort_by_key(|own| own.0);
        Self { indexes }
    }

    /// `pieces` gives a column's next values, by its position.
    pub(crate) fn add<P: Iterator<Item = Result<ArrayRef>>>(
        &mut self,
        pieces: impl Fn(usize) -> P,
    ) -> Result<()> {
        for (column, index) in &mut self.indexes {
            for piece in pieces(*column) {
                match index {
                    ColumnIndex::BloomFilter(filter) => filter.add(&piece?)?,
                    ColumnIndex::Bitmap(bitmap) => bitmap.add(&piece?)?,
                }
            }
        }
        Ok(())
    }

    /// `None` if the file has no index.
    pub(crate) fn finish(self, fields: &[Field]) -> Result<Option<Vec<u8>>> {
        let mut encoded = Vec::new();
        for (column, index) in self.indexes {
            let (kind, bytes) = match index {
                ColumnIndex::BloomFilter(filter) => (BLOOM_FILTER, Some(filter.to_bytes())),
                ColumnIndex::Bitmap(bitmap) => (BITMAP, bitmap.finish()?),
            };
            encoded.extend(bytes.map(|bytes| (&*fields[column].name, kind, bytes)));
        }
        Ok((!encoded.is_empty()).then(|| FileIndex::encode(&encoded)))
    }
}
