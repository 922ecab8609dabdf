//! Reads a Parquet file a page at a time: a table's data files and users' input alike.

use std::sync::Arc;

use alluvium_core::{Error, Result};
use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader,
    ParquetRecordBatchReaderBuilder, RowSelection,
};
use parquet::basic::{Encoding, Type as Physical};
use parquet::column::page::PageReader;
use parquet::file::metadata::{
    ColumnChunkMask, ColumnChunkMetaData, PageIndexPolicy, ParquetStatisticsPolicy,
    RowGroupMetaData,
};
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::SchemaDescriptor;

use super::int96;
use super::staging::StagedBatches;
use crate::file_codec::{FileBatches, MAX_BATCH_ROW_COUNT, SelectableBatches, decoding};
use crate::{Context, ReadableFile, RowRanges};

/// A Parquet file whose footer has been read. Its errors are of kind `Corrupt`.
#[derive(Debug, Clone)]
pub struct ParquetFile {
    pub(super) file: ReadableFile,
    schema: SchemaRef,
    pub(super) metadata: ArrowReaderMetadata,
}

/// The batches of a [`ParquetFile`]. INT96 columns hold their twelve bytes, for the cast to read.
#[derive(Debug)]
pub struct ParquetBatches {
    file: ParquetFile,
    columns: Vec<usize>,
    batch_row_count: usize,
    selection: Option<RowRanges>,
    /// Where columns go whose pages take more than so many bytes together.
    staging: Option<(Context, usize)>,
    /// Made for the first batch.
    reader: Option<Reader>,
    remaining_row_count: u64,
}

#[derive(Debug)]
enum Reader {
    Direct(ParquetRecordBatchReader),
    Staged(StagedBatches),
}

impl ParquetFile {
    pub fn open(file: ReadableFile) -> Result<Self> {
        Self::load(
            file,
            ArrowReaderOptions::new().with_column_stats_policy(ParquetStatisticsPolicy::SkipAll),
        )
    }

    /// With its statistics and page indexes.
    pub(crate) fn open_with_indexes(file: ReadableFile) -> Result<Self> {
        Self::load(
            file,
            ArrowReaderOptions::new().with_page_index_policy(PageIndexPolicy::Optional),
        )
    }

    fn load(file: ReadableFile, options: ArrowReaderOptions) -> Result<Self> {
        let mut metadata = decoding(|| ArrowReaderMetadata::load(&file, options.clone()))?;
        let (schema, columns) = (metadata.schema().clone(), metadata.parquet_schema());
        if columns.columns().iter().any(|column| column.physical_type() == Physical::INT96) {
            let root = columns.root_schema_ptr();
            let options = options
                .with_column_stats_policy(ParquetStatisticsPolicy::skip_except(&leaves_but_int96(
                    columns,
                )))
                .with_column_index_mask(ColumnChunkMask::columns(leaves_but_int96(columns)));
            metadata = decoding(|| {
                let disguised = Arc::new(SchemaDescriptor::new(int96::disguise_schema(&root)?));
                ArrowReaderMetadata::load(&file, options.with_parquet_schema(disguised))
            })?;
        }
        Ok(Self { file, schema, metadata })
    }

    /// The file's columns.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    pub fn row_count(&self) -> u64 {
        self.metadata.metadata().row_groups().iter().map(|group| group.num_rows() as u64).sum()
    }

    /// The memory that the footer takes.
    pub(crate) fn footer_size_bytes(&self) -> usize {
        self.metadata.metadata().memory_size()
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

    /// Reads these columns, in the file's order, in batches of about `batch_size_bytes`.
    pub fn batches(
        self,
        columns: impl IntoIterator<Item = usize>,
        batch_size_bytes: usize,
    ) -> Result<ParquetBatches> {
        let mut columns: Vec<_> = columns.into_iter().collect();
        columns.sort_unstable();
        let batch_row_count = batch_size_bytes / self.row_size_bytes(&self.mask(&columns))?;
        Ok(ParquetBatches {
            batch_row_count: batch_row_count.clamp(1, MAX_BATCH_ROW_COUNT),
            remaining_row_count: self.row_count(),
            selection: None,
            staging: None,
            reader: None,
            file: self,
            columns,
        })
    }

    pub(super) fn reader_builder(
        &self,
        columns: &[usize],
        batch_row_count: usize,
    ) -> ParquetRecordBatchReaderBuilder<ReadableFile> {
        ParquetRecordBatchReaderBuilder::new_with_metadata(self.file.clone(), self.metadata.clone())
            .with_projection(self.mask(columns))
            .with_batch_size(batch_row_count)
    }

    fn mask(&self, columns: &[usize]) -> ProjectionMask {
        ProjectionMask::roots(self.metadata.parquet_schema(), columns.iter().copied())
    }

    /// The row groups that hold some of the rows, and those rows within them.
    fn locate(&self, mut rows: RowRanges) -> (Vec<usize>, RowSelection) {
        let (mut row_groups, mut ranges) = (Vec::new(), Vec::new());
        let (mut end, mut omitted_count) = (0, 0);
        for (index, group) in self.metadata.metadata().row_groups().iter().enumerate() {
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

/// An INT96's bounds mean nothing, and are not those of its disguise.
fn leaves_but_int96(schema: &SchemaDescriptor) -> Vec<usize> {
    (0..schema.num_columns())
        .filter(|&leaf| schema.column(leaf).physical_type() != Physical::INT96)
        .collect()
}

/// About the size of a decoded row.
fn row_size_bytes(file: &ReadableFile, group: &RowGroupMetaData, mask: &ProjectionMask) -> usize {
    let chunks = group.columns().iter().enumerate().filter(|(leaf, _)| mask.leaf_included(*leaf));
    let sizes = chunks.map(|(_, chunk)| {
        let of_each = |size_bytes: i64| chunk.num_values().saturating_mul(size_bytes);
        match (chunk.column_type(), chunk.unencoded_byte_array_data_bytes()) {
            (Physical::BYTE_ARRAY, Some(size_bytes)) => size_bytes.saturating_add(of_each(4)),
            (Physical::BYTE_ARRAY, None) => {
                of_each(dictionary_value_size_bytes(file, chunk).unwrap_or(4))
                    .max(chunk.uncompressed_size())
            }
            _ => of_each(chunk.column_descr().type_length().max(8).into()),
        }
    });
    (sizes.fold(0, i64::saturating_add) / group.num_rows().max(1)).max(0) as usize
}

/// Older writers record no decoded size, and a dictionary can make that thousands of times the
/// stored one. Damage is left for the decoder to report.
fn dictionary_value_size_bytes(file: &ReadableFile, chunk: &ColumnChunkMetaData) -> Option<i64> {
    let is_dictionary =
        |encoding| matches!(encoding, Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY);
    chunk.encodings().any(is_dictionary).then_some(())?;
    let mut pages = SerializedPageReader::new(Arc::new(file.clone()), chunk, 0, None).ok()?;
    let page = pages.get_next_page().ok()?.filter(|page| page.is_dictionary_page())?;
    (page.buffer().len() as i64).checked_div(page.num_values().into())
}

impl ParquetBatches {
    /// The next batch, or `None` once every row that the footer promises has come.
    pub fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let reader = match self.reader.take() {
            Some(reader) => reader,
            None => self.start()?,
        };
        let batch = match self.reader.insert(reader) {
            Reader::Direct(reader) => decoding(|| reader.next().transpose())?,
            Reader::Staged(reader) => reader.next_batch()?,
        };
        let row_count = batch.as_ref().map_or(0, RecordBatch::num_rows) as u64;
        match self.remaining_row_count.checked_sub(row_count) {
            Some(remaining) if remaining == 0 || batch.is_some() => {
                self.remaining_row_count = remaining
            }
            _ => return Err(Error::corrupt("its pages and its footer count different rows")),
        }
        Ok(batch)
    }

    pub(crate) fn of_at_most(self, row_count: usize) -> Self {
        Self { batch_row_count: self.batch_row_count.min(row_count), ..self }
    }

    /// Goes through temporary files if a page of each column would take more than this. Their
    /// failures are of kind `Io`.
    #[must_use]
    pub fn holding_at_most(self, size_bytes: usize, context: &Context) -> Self {
        Self { staging: Some((context.clone(), size_bytes)), ..self }
    }

    fn staged(&self) -> Option<StagedBatches> {
        let (context, limit) = self.staging.as_ref()?;
        StagedBatches::if_needed(&self.file, &self.columns, self.batch_row_count, (context, *limit))
    }

    fn start(&self) -> Result<Reader> {
        let mut builder = self.file.reader_builder(&self.columns, self.batch_row_count);
        if let Some(rows) = self.selection.clone() {
            let (row_groups, rows) = self.file.locate(rows);
            builder = builder.with_row_groups(row_groups).with_row_selection(rows);
        } else if let Some(staged) = self.staged() {
            return Ok(Reader::Staged(staged));
        }
        decoding(|| builder.build()).map(Reader::Direct)
    }
}

impl FileBatches for ParquetBatches {
    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        Self::next_batch(self)
    }
}

impl SelectableBatches for ParquetBatches {
    fn select(&mut self, rows: RowRanges) {
        self.remaining_row_count = rows.row_count();
        (self.selection, self.reader) = (Some(rows), None);
    }

    fn into_lanes(self: Box<Self>, count: usize) -> Vec<Box<dyn FileBatches>> {
        // Where pages are skipped or staged, different columns' batches may end at different rows.
        if self.selection.is_some() || self.staged().is_some() {
            return vec![self];
        }
        let count = count.min(self.columns.len()).max(1);
        let lane = |first: usize| -> Box<dyn FileBatches> {
            let columns = self.columns.iter().copied().skip(first).step_by(count).collect();
            Box::new(Self {
                file: self.file.clone(),
                columns,
                selection: None,
                staging: None,
                reader: None,
                ..*self
            })
        };
        (0..count).map(lane).collect()
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{ArrayRef, StringArray};
    use parquet::arrow::ArrowWriter;
    use parquet::file::properties::{EnabledStatistics, WriterProperties};

    use super::*;

    #[test]
    fn batches_are_sized_by_decoded_values_without_size_statistics() {
        let values: ArrayRef = Arc::new(StringArray::from(vec!["x".repeat(10_000); 300]));
        let batch = RecordBatch::try_from_iter([("v", values)]).unwrap();
        let properties =
            WriterProperties::builder().set_statistics_enabled(EnabledStatistics::None);
        let mut writer = ArrowWriter::try_new(
            tempfile::tempfile().unwrap(),
            batch.schema(),
            Some(properties.build()),
        )
        .unwrap();
        writer.write(&batch).unwrap();
        let file = writer.into_inner().unwrap();
        let size_bytes = file.metadata().unwrap().len();

        let file = ParquetFile::open(ReadableFile::new(file, size_bytes)).unwrap();
        assert_eq!(
            file.metadata.metadata().row_group(0).column(0).unencoded_byte_array_data_bytes(),
            None
        );
        assert_eq!(
            file.batches([0], 105_000).unwrap().next_batch().unwrap().unwrap().num_rows(),
            10
        );
    }
}
