//! A Parquet file's footer, and what it tells without decoding a page.

use std::ops::Range;
use std::sync::Arc;

use alluvium_core::{Error, Result};
use alluvium_io::ReadableFile;
use arrow::datatypes::SchemaRef;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowSelection,
};
use parquet::basic::{Encoding, Type as Physical};
use parquet::file::metadata::{ColumnChunkMask, PageIndexPolicy, ParquetStatisticsPolicy};
use parquet::schema::types::SchemaDescriptor;

use super::chunks::Chunks;
use super::row_size::row_size_bytes;
use super::{int96, page_sizes};
use crate::RowRanges;
use crate::codec::interface::decoding;

/// A Parquet file whose footer has been read. Its errors are of kind `Corrupt`.
#[derive(Debug, Clone)]
pub struct ParquetFile {
    pub(super) file: ReadableFile,
    schema: SchemaRef,
    pub(super) metadata: ArrowReaderMetadata,
    row_count: u64,
    /// A table's own file may have frames that are known here. An input's are left to the library.
    pub(super) is_of_table: bool,
    /// The columns whose strings may come as views.
    pub(super) view_names: Arc<[String]>,
}

impl ParquetFile {
    /// Reads the footer, without statistics or page indexes.
    pub fn open(file: ReadableFile) -> Result<Self> {
        Self::load(
            file,
            ArrowReaderOptions::new().with_column_stats_policy(ParquetStatisticsPolicy::SkipAll),
        )
    }

    /// With the places and sizes of its pages, which otherwise only their headers tell.
    pub(crate) fn open_with_offsets(file: ReadableFile) -> Result<Self> {
        let options = ArrowReaderOptions::new().with_offset_index_policy(PageIndexPolicy::Optional);
        Self::load(file, options.with_column_stats_policy(ParquetStatisticsPolicy::SkipAll))
    }

    /// Opens a file with its statistics and page indexes.
    pub(crate) fn open_with_indexes(file: ReadableFile) -> Result<Self> {
        Self::load(
            file,
            ArrowReaderOptions::new().with_page_index_policy(PageIndexPolicy::Optional),
        )
    }

    fn load(file: ReadableFile, options: ArrowReaderOptions) -> Result<Self> {
        let mut metadata =
            decoding(|| ArrowReaderMetadata::load(&Chunks::of(&file), options.clone()))?;
        let schema = metadata.schema().clone();
        let columns = metadata.parquet_schema();
        if columns.columns().iter().any(|column| column.physical_type() == Physical::INT96) {
            let root = columns.root_schema_ptr();
            let options = options
                .with_column_stats_policy(ParquetStatisticsPolicy::skip_except(&leaves_but_int96(
                    columns,
                )))
                .with_column_index_mask(ColumnChunkMask::columns(leaves_but_int96(columns)));
            metadata = decoding(|| {
                let disguised = Arc::new(SchemaDescriptor::new(int96::disguise_schema(&root)?));
                ArrowReaderMetadata::load(
                    &Chunks::of(&file),
                    options.with_parquet_schema(disguised),
                )
            })?;
        }
        let row_counts = metadata.metadata().row_groups().iter().map(|group| group.num_rows());
        let row_count = total_row_count(row_counts)?;
        Ok(Self { file, schema, metadata, row_count, is_of_table: false, view_names: [].into() })
    }

    pub(crate) fn of_table(self) -> Self {
        Self { is_of_table: true, ..self }
    }

    pub(crate) fn with_views(self, names: &[String]) -> Self {
        Self { view_names: names.into(), ..self }
    }

    /// The file's columns.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// The number of rows, by the footer. Reading fails if the pages have another number.
    pub fn row_count(&self) -> u64 {
        self.row_count
    }

    /// Whether its columns have ids. Java Paimon before 1.0 wrote none.
    pub(crate) fn has_field_ids(&self) -> bool {
        let columns = self.metadata.parquet_schema().root_schema().get_fields();
        columns.iter().all(|column| column.get_basic_info().has_id())
    }

    /// Whether any page has one of Parquet's delta encodings.
    pub(crate) fn has_delta_encodings(&self) -> bool {
        let groups = self.metadata.metadata().row_groups().iter();
        let chunks = groups.flat_map(|group| group.columns());
        chunks.flat_map(|chunk| chunk.encodings()).any(|encoding| {
            matches!(
                encoding,
                Encoding::DELTA_BINARY_PACKED
                    | Encoding::DELTA_LENGTH_BYTE_ARRAY
                    | Encoding::DELTA_BYTE_ARRAY
            )
        })
    }

    /// The size of each column's pages once decompressed.
    pub(super) fn column_sizes_bytes(&self) -> Vec<u64> {
        let schema = self.metadata.parquet_schema();
        let mut sizes = vec![0u64; schema.root_schema().get_fields().len()];
        for group in self.metadata.metadata().row_groups() {
            for (leaf, chunk) in group.columns().iter().enumerate() {
                let total = &mut sizes[schema.get_column_root_idx(leaf)];
                *total = total.saturating_add(chunk.uncompressed_size().max(0) as u64);
            }
        }
        sizes
    }

    /// The memory that the footer takes.
    pub(crate) fn footer_size_bytes(&self) -> usize {
        self.metadata.metadata().memory_size()
    }

    /// Whether this column is INT96, or has a member that is.
    pub fn has_int96_in(&self, column: usize) -> bool {
        int96::is_disguised(
            self.schema().field(column).data_type(),
            self.metadata.schema().field(column).data_type(),
        )
    }

    /// About the size of a decoded row in the row group where that is largest.
    pub(crate) fn row_size_bytes(&self, mask: &ProjectionMask) -> Result<usize> {
        decoding(|| {
            let row_groups = self.metadata.metadata().row_groups().iter();
            Ok::<_, Error>(
                row_groups.map(|group| row_size_bytes(&self.file, group, mask)).fold(1, usize::max),
            )
        })
    }

    /// The size of the largest page once decompressed; any smaller number if that is not `above`.
    pub fn largest_page_size_bytes(&self, above: u64) -> u64 {
        let groups = self.metadata.metadata().row_groups().iter();
        let chunks = groups.flat_map(|group| group.columns());
        let large = chunks.filter(|chunk| chunk.uncompressed_size() > above as i64);
        let pages = large.flat_map(|chunk| page_sizes::from_headers(&self.file, chunk, 0));
        pages.map(|page| page.plain_size_bytes).max().unwrap_or(0)
    }

    pub(super) fn reader_builder(
        &self,
        columns: &[usize],
        batch_row_count: usize,
    ) -> ParquetRecordBatchReaderBuilder<Chunks> {
        ParquetRecordBatchReaderBuilder::new_with_metadata(
            Chunks::of(&self.file),
            self.metadata.clone(),
        )
        .with_projection(self.mask(columns))
        .with_batch_size(batch_row_count)
    }

    pub(super) fn mask(&self, columns: &[usize]) -> ProjectionMask {
        ProjectionMask::roots(self.metadata.parquet_schema(), columns.iter().copied())
    }

    /// Takes the rows that are `among` some row groups. Returns the groups that hold any, and the
    /// rows within those.
    pub(super) fn locate(
        &self,
        rows: &mut RowRanges,
        among: Range<usize>,
    ) -> (Vec<usize>, RowSelection) {
        let mut row_groups = Vec::new();
        let mut ranges = Vec::new();
        let all = self.metadata.metadata().row_groups();
        let start: u64 = all[..among.start].iter().map(|group| group.num_rows() as u64).sum();
        let mut end = start;
        let mut omitted_count = start;
        for (index, group) in among.clone().zip(&all[among]) {
            end += group.num_rows() as u64;
            let within = rows.take_before(end);
            match within[..] {
                [] => omitted_count += group.num_rows() as u64,
                _ => row_groups.push(index),
            }
            let shifted = |position| (position - omitted_count) as usize;
            ranges.extend(within.iter().map(|range| shifted(range.start)..shifted(range.end)));
        }
        (
            row_groups,
            RowSelection::from_consecutive_ranges(
                ranges.into_iter(),
                (end - omitted_count) as usize,
            ),
        )
    }
}

/// Once this has passed, no sum of row groups overflows.
fn total_row_count(mut row_counts: impl Iterator<Item = i64>) -> Result<u64> {
    let total =
        row_counts.try_fold(0i64, |sum, count| sum.checked_add(count).filter(|_| count >= 0));
    total
        .map(i64::cast_unsigned)
        .ok_or_else(|| Error::corrupt("its footer has an impossible number of rows"))
}

/// An INT96's bounds mean nothing, and are not those of its disguise.
fn leaves_but_int96(schema: &SchemaDescriptor) -> Vec<usize> {
    (0..schema.num_columns())
        .filter(|&leaf| schema.column(leaf).physical_type() != Physical::INT96)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn row_counts_that_are_negative_or_overflow_are_damage() {
        assert_eq!(total_row_count([3, 0, 4].into_iter()).unwrap(), 7);
        total_row_count([3, -1].into_iter()).unwrap_err();
        total_row_count([i64::MAX, 1].into_iter()).unwrap_err();
    }
}
