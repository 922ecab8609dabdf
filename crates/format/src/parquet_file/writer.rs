//! Writes one Parquet file, gathering and encoding its columns in parallel.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use alluvium_core::options::FileOptions;
use alluvium_core::{Error, Result};
use arrow::datatypes::{FieldRef, Schema};
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::Type as Physical;
use parquet::errors::ParquetError;
use parquet::file::properties::WriterPropertiesBuilder;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::SchemaDescriptor;

use super::checksums::RowGroupPages;
use super::{bounds, encodings, int96, schema};
use crate::column_bounds::ColumnBounds;
use crate::file_codec::{FileColumn, FileWriter, NewFile};
use crate::storage::Upload;
use crate::{Context, PickedRows};

pub(crate) struct ParquetWriter {
    context: Context,
    options: FileOptions,
    columns: Arc<[FileColumn]>,
    properties: WriterPropertiesBuilder,
    file: SerializedFileWriter<Upload>,
    /// The open row group: empty between two of them.
    encoders: Vec<ColumnEncoder>,
    pages: Arc<RowGroupPages>,
    row_group_limit_bytes: usize,
}

/// Encodes one column of the open row group. A nested column has several leaves.
struct ColumnEncoder {
    source: usize,
    field: FieldRef,
    leaves: Vec<ArrowColumnWriter>,
}

/// Storage errors travel through the Parquet crate; anything else that it reports is our bug.
fn failure(error: ParquetError) -> Error {
    let io_error = match &error {
        ParquetError::External(source) => source.downcast_ref::<io::Error>(),
        _ => None,
    };
    let ours =
        io_error.and_then(io::Error::get_ref).and_then(|inner| inner.downcast_ref::<Error>());
    ours.cloned().unwrap_or_else(|| Error::internal(error))
}

impl ParquetWriter {
    /// Bounds longer than `max_bound_size_bytes` are shortened.
    pub(crate) fn create(file: NewFile, max_bound_size_bytes: Option<usize>) -> Result<Self> {
        let row_group_limit_bytes = file.row_group_limit_bytes();
        let NewFile { context, upload, columns, options, compression } = file;
        let message =
            schema::message(columns.iter().map(|column| &column.field)).map_err(failure)?;
        let leaf_count = SchemaDescriptor::new(message.clone()).num_columns();
        let properties =
            encodings::file_properties(&options, compression, leaf_count, max_bound_size_bytes)
                .map_err(failure)?;
        let file = SerializedFileWriter::new(upload, message, properties.clone().build().into());
        Ok(Self {
            row_group_limit_bytes,
            file: file.map_err(failure)?,
            options,
            encoders: Vec::new(),
            pages: Arc::default(),
            context,
            columns,
            properties,
        })
    }

    fn row_group_size_bytes(&self) -> usize {
        let leaves = self.encoders.iter().flat_map(|encoder| &encoder.leaves);
        leaves.map(ArrowColumnWriter::get_estimated_total_bytes).sum()
    }

    fn start_row_group(&self, rows: &PickedRows) -> Result<Vec<ColumnEncoder>> {
        let schema = self.file.schema_descr();
        let mut properties = self.properties.clone();
        let mut encoders: Vec<_> = self.columns.iter().map(ColumnEncoder::new).collect();
        for (leaf, descriptor) in schema.columns().iter().enumerate() {
            let column = &self.columns[schema.get_column_root_idx(leaf)];
            let is_flat = !column.field.data_type.kind.is_nested();
            let sample = is_flat.then(|| rows.sample(column.source, encodings::SAMPLE_ROW_COUNT));
            let sample = sample.transpose()?;
            properties = encodings::choose(properties, descriptor, sample.as_ref(), &self.options)
                .map_err(failure)?;
        }
        // Leaf writers come only from a file writer, so a throwaway one carries this row group's
        // encodings and the INT96 disguise.
        let fields: Vec<_> = encoders.iter().map(|encoder| encoder.field.clone()).collect();
        let leaves = int96::disguise_schema(&schema.root_schema_ptr())
            .and_then(|schema| {
                SerializedFileWriter::new(io::sink(), schema, properties.build().into())
            })
            .and_then(|carrier| {
                ArrowRowGroupWriterFactory::try_new(&carrier, Schema::new(fields).into())
            })
            .map(|factory| factory.with_page_store_factory(self.pages.clone()))
            .and_then(|factory| factory.create_column_writers(0));
        for (leaf, writer) in leaves.map_err(failure)?.into_iter().enumerate() {
            encoders[schema.get_column_root_idx(leaf)].leaves.push(writer);
        }
        Ok(encoders)
    }

    fn finish_row_group(&mut self) -> Result<()> {
        if self.encoders.is_empty() {
            return Ok(());
        }
        let size_bytes = self.row_group_size_bytes();
        let leaves = self.encoders.drain(..).flat_map(|encoder| encoder.leaves).collect();
        let chunks =
            self.context.map_parallel(leaves, size_bytes, |leaf| leaf.close().map_err(failure))?;
        let descriptors = self.file.schema_descr().columns().to_vec();
        let mut row_group = self.file.next_row_group().map_err(failure)?;
        for ((chunk, pages), descriptor) in chunks.iter().zip(self.pages.take()).zip(descriptors) {
            let mut chunk = pages.locate(chunk.close().clone()).map_err(failure)?;
            if descriptor.physical_type() == Physical::INT96 {
                chunk.metadata =
                    int96::reveal_chunk(&chunk.metadata, descriptor).map_err(failure)?;
            }
            bounds::drop_bounds_that_hide_nan(&mut chunk).map_err(failure)?;
            row_group.append_column(&pages, chunk).map_err(failure)?;
        }
        row_group.close().map(drop).map_err(failure)
    }
}

impl FileWriter for ParquetWriter {
    fn size_bytes(&self) -> u64 {
        (self.file.bytes_written() + self.row_group_size_bytes()) as u64
    }

    fn row_group_room_bytes(&self) -> usize {
        self.row_group_limit_bytes.saturating_sub(self.row_group_size_bytes())
    }

    fn write(&mut self, rows: &PickedRows, picks: Range<usize>) -> Result<()> {
        if self.encoders.is_empty() {
            self.encoders = self.start_row_group(rows)?;
        }
        let size_bytes = picks.len() * rows.row_size_bytes();
        self.context.map_parallel(self.encoders.iter_mut().collect(), size_bytes, |encoder| {
            rows.pieces(encoder.source, picks.clone())
                .try_for_each(|piece| encoder.write(piece?).map_err(failure))
        })?;
        if self.row_group_room_bytes() == 0 {
            self.finish_row_group()?;
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<(u64, Vec<ColumnBounds>)> {
        self.finish_row_group()?;
        let metadata = self.file.finish().map_err(failure)?;
        let schema = metadata.file_metadata().schema_descr();
        let mut bounds = vec![ColumnBounds::default(); self.columns.len()];
        for leaf in 0..schema.num_columns() {
            let column = schema.get_column_root_idx(leaf);
            let kind = &self.columns[column].field.data_type.kind;
            if !kind.is_nested() {
                let chunks = metadata.row_groups().iter().map(|group| group.column(leaf));
                bounds[column] = ColumnBounds::of_chunks(kind, chunks);
            }
        }
        Ok((self.file.inner_mut().finish()?, bounds))
    }
}

impl ColumnEncoder {
    fn new(column: &FileColumn) -> Self {
        let field = int96::disguise_field(&column.field.to_arrow());
        Self { source: column.source, field, leaves: Vec::new() }
    }

    fn write(&mut self, piece: arrow::array::ArrayRef) -> Result<(), ParquetError> {
        let piece = int96::disguise_array(piece, self.field.data_type())?;
        let leaves = compute_leaves(&self.field, &piece)?;
        self.leaves.iter_mut().zip(&leaves).try_for_each(|(writer, leaf)| writer.write(leaf))
    }
}
