//! A deletion vector as Iceberg stores it: in format version 2 as a Parquet file of positions, and in
//! version 3 as a blob of a Puffin file.

use std::sync::Arc;

use alluvium_core::{Error, ErrorKind, Result, catch_panic};
use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::Encoding;
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedFileWriter, SerializedPageWriter, TrackedWrite};
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::ColumnDescPtr;
use serde_json::{Value, json};

use super::ContentFile;
use crate::DeletionVector;
use crate::codec::varint;

pub(super) const PATH_FIELD_ID: i32 = 2_147_483_546;
const POSITION_FIELD_ID: i32 = 2_147_483_545;
const GROUP_ROW_COUNT: usize = 1 << 20;
const BATCH_ROW_COUNT: usize = 4096;
const PUFFIN_MAGIC: &[u8] = b"PFA1";

/// A Puffin file that is being filled.
#[derive(Debug, Default)]
pub struct Puffin {
    content: Vec<u8>,
    blobs: Vec<Value>,
}

impl Puffin {
    /// Adds a data file's vector, and returns its offset and length.
    pub fn push(&mut self, data_path: &str, vector: &DeletionVector) -> Result<(u64, u64)> {
        let blob = vector.encode(true)?;
        let offset = PUFFIN_MAGIC.len() + self.content.len();
        self.blobs.push(json!({
            "type": "deletion-vector-v1",
            "fields": [i32::MAX - 2],
            "snapshot-id": -1,
            "sequence-number": -1,
            "offset": offset,
            "length": blob.len(),
            "properties": {"referenced-data-file": data_path, "cardinality": vector.row_count().to_string()},
        }));
        self.content.extend(&blob);
        Ok((offset as u64, blob.len() as u64))
    }

    /// The size of its vectors so far.
    pub fn size_bytes(&self) -> usize {
        self.content.len()
    }

    /// The file's bytes.
    pub fn finish(self) -> Vec<u8> {
        let footer = json!({"blobs": self.blobs}).to_string();
        let length = (footer.len() as u32).to_le_bytes();
        let flags = [0; 4];
        [
            PUFFIN_MAGIC,
            &self.content,
            PUFFIN_MAGIC,
            footer.as_bytes(),
            &length,
            &flags,
            PUFFIN_MAGIC,
        ]
        .concat()
    }
}

/// The bytes of a file that deletes these rows of one data file.
pub fn position_deletes(data_path: &str, vector: &DeletionVector) -> Result<Vec<u8>> {
    write_positions(data_path, vector).map_err(Error::internal)
}

fn write_positions(data_path: &str, vector: &DeletionVector) -> Result<Vec<u8>, ParquetError> {
    let schema = parse_message_type(&format!(
        "message table {{ required binary file_path (STRING) = {PATH_FIELD_ID}; required int64 pos = {POSITION_FIELD_ID}; }}"
    ))?;
    // Only Iceberg's readers open this file, and as deltas a position takes a few bits.
    let properties = WriterProperties::builder()
        .set_dictionary_enabled(false)
        .set_encoding(Encoding::DELTA_BINARY_PACKED)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_offset_index_disabled(true);
    let mut file =
        SerializedFileWriter::new(Vec::new(), Arc::new(schema), properties.build().into())?;
    let path_column = file.schema_descr().column(0);
    let mut positions = vector.positions().map(|position| position as i64);
    let mut remaining_count = vector.row_count() as usize;
    let mut batch = Vec::with_capacity(BATCH_ROW_COUNT);
    while remaining_count > 0 {
        let row_count = remaining_count.min(GROUP_ROW_COUNT);
        remaining_count -= row_count;
        let mut group = file.next_row_group()?;
        let (pages, chunk) = constant_chunk(path_column.clone(), data_path, row_count)?;
        group.append_column(&pages, chunk)?;
        let lack = || ParquetError::General("the column of positions is missing".into());
        let mut column = group.next_column()?.ok_or_else(lack)?;
        for start in (0..row_count).step_by(BATCH_ROW_COUNT) {
            batch.clear();
            batch.extend(positions.by_ref().take(BATCH_ROW_COUNT.min(row_count - start)));
            column.typed::<parquet::data_type::Int64Type>().write_batch(&batch, None, None)?;
        }
        column.close()?;
        group.close()?;
    }
    file.into_inner()
}

/// A dictionary of one text, and one run of its index. The library would hash the text for every row.
fn constant_chunk(
    column: ColumnDescPtr,
    text: &str,
    row_count: usize,
) -> Result<(Bytes, ColumnCloseResult), ParquetError> {
    let dictionary = Page::DictionaryPage {
        buf: [&(text.len() as u32).to_le_bytes(), text.as_bytes()].concat().into(),
        num_values: 1,
        encoding: Encoding::PLAIN,
        is_sorted: false,
    };
    let bit_width = 1;
    let mut run = vec![bit_width];
    varint::push_unsigned(&mut run, row_count as u128 * 2);
    run.push(0);
    let indices = Page::DataPage {
        buf: run.into(),
        num_values: row_count as u32,
        encoding: Encoding::RLE_DICTIONARY,
        def_level_encoding: Encoding::RLE,
        rep_level_encoding: Encoding::RLE,
        statistics: None,
    };
    let mut output = TrackedWrite::new(Vec::new());
    let mut writer = SerializedPageWriter::new(&mut output);
    let mut write = |page: Page| {
        let size_bytes = page.buffer().len();
        writer.write_page(CompressedPage::new(page, size_bytes))
    };
    write(dictionary)?;
    let data_offset = write(indices)?.offset;
    let pages = output.into_inner()?;
    let metadata = ColumnChunkMetaData::builder(column)
        .set_encodings(vec![Encoding::PLAIN, Encoding::RLE, Encoding::RLE_DICTIONARY])
        .set_num_values(row_count as i64)
        .set_dictionary_page_offset(Some(0))
        .set_data_page_offset(data_offset as i64)
        .set_total_compressed_size(pages.len() as i64)
        .set_total_uncompressed_size(pages.len() as i64);
    let chunk = ColumnCloseResult {
        bytes_written: pages.len() as u64,
        rows_written: row_count as u64,
        metadata: metadata.build()?,
        bloom_filter: None,
        column_index: None,
        offset_index: None,
    };
    Ok((pages.into(), chunk))
}

/// The rows that a delete file of either kind deletes, from the bytes of the whole file.
pub fn read_deletes(bytes: Bytes, file: &ContentFile) -> Result<DeletionVector> {
    if let Some((offset, _)) = file.blob {
        return DeletionVector::decode(bytes.get(offset as usize..).unwrap_or_default());
    }
    catch_panic(ErrorKind::Corrupt, || {
        let reader = ParquetRecordBatchReaderBuilder::try_new(bytes).map_err(Error::corrupt)?;
        let column = ProjectionMask::columns(reader.parquet_schema(), ["pos"]);
        let mut positions = Vec::new();
        for batch in reader.with_projection(column).build().map_err(Error::corrupt)? {
            let batch = batch.map_err(Error::corrupt)?;
            positions.extend(batch.column(0).as_primitive::<Int64Type>().values());
        }
        Ok(positions.into_iter().map(|position: i64| position as u64).collect())
    })
}
