use std::collections::HashMap;
use std::sync::Arc;

use alluvium_core::options::FileFormat;
use alluvium_core::{BucketId, DataFileMeta, Error, ErrorKind, Predicate, Result};
use alluvium_io::ReadableFile;
use parquet::arrow::ProjectionMask;

use super::formats::EncodedFile;
use crate::{FileFacts, ParquetFile, RowRanges, TableLayout};

/// An open data file, which any number of readers can share.
#[derive(Debug, Clone)]
pub struct DataFile {
    location: Arc<str>,
    readable: ReadableFile,
    pub(super) encoded: EncodedFile,
    pub(super) schema_id: i64,
    /// What the manifest says.
    pub(super) row_count: u64,
    pub(super) first_sequence_number: i64,
}

impl DataFile {
    /// Only `with_indexes` can [`Self::rows_that_may_pass`] leave any out.
    pub fn open(
        table: &TableLayout,
        bucket: &BucketId,
        file: &DataFileMeta,
        with_indexes: bool,
    ) -> Result<Self> {
        let path = table.file_path(bucket, &file.file_name)?;
        let location: Arc<str> = table.storage().location_of(&path).into();
        let format = format_of(file).map_err(|error| error.context(&location))?;
        let readable =
            table.storage().open_file(&path, file.file_size_bytes).map_err(with_causes)?;
        let encoded =
            EncodedFile::open(format, readable.clone(), with_indexes).and_then(|encoded| {
                let found =
                    encoded.as_parquet().map_or(file.row_count, |parquet| parquet.row_count());
                check_row_count(found, file.row_count).map(|()| encoded)
            });
        Ok(Self {
            encoded: encoded.map_err(|error| explain(&readable, &location, error))?,
            schema_id: file.schema_id,
            row_count: file.row_count,
            first_sequence_number: file.min_sequence_number,
            location,
            readable,
        })
    }

    /// Whether the file has Parquet's delta encodings, which Java Paimon before 2.1 misreads. It
    /// reads the footer of a Parquet file.
    pub fn is_delta_encoded(
        table: &TableLayout,
        bucket: &BucketId,
        file: &DataFileMeta,
    ) -> Result<bool> {
        if format_of(file)? != FileFormat::Parquet {
            return Ok(false);
        }
        let opened = Self::open(table, bucket, file, false)?;
        Ok(opened.encoded.as_parquet().is_some_and(ParquetFile::has_delta_encodings))
    }

    /// Whether it is a Parquet file whose columns have ids. It reads the footer.
    pub fn has_field_ids(
        table: &TableLayout,
        bucket: &BucketId,
        file: &DataFileMeta,
    ) -> Result<bool> {
        let opened = Self::open(table, bucket, file, false)?;
        Ok(opened.encoded.as_parquet().is_some_and(ParquetFile::has_field_ids))
    }

    /// By the statistics of row groups and pages, which only Parquet's reader knows.
    pub fn rows_that_may_pass(&self, predicate: &Predicate, facts: &FileFacts) -> RowRanges {
        let Some(parquet) = self.encoded.as_parquet() else { return (0..self.row_count).into() };
        let tests = predicate.tests().into_iter();
        let columns: HashMap<_, _> = tests
            .filter_map(|test| Some((test.field.id, facts.comparable(&test.field)?)))
            .collect();
        parquet.rows_that_may_pass(predicate, &columns, |field| facts.column(field))
    }

    /// About the size of a decoded record with every column.
    pub fn row_size_bytes(&self) -> Result<usize> {
        match self.encoded.as_parquet() {
            Some(parquet) => {
                parquet.row_size_bytes(&ProjectionMask::all()).map_err(|error| self.explain(error))
            }
            None => Ok((DataFileMeta::EXPANSION_FACTOR * self.readable.size_bytes()
                / self.row_count.max(1))
            .max(1) as usize),
        }
    }

    /// What keeping it open takes.
    pub fn memory_size_bytes(&self) -> usize {
        self.readable.memory_size_bytes()
            + self.encoded.as_parquet().map_or(0, |parquet| parquet.footer_size_bytes())
    }

    pub(super) fn explain(&self, error: Error) -> Error {
        explain(&self.readable, &self.location, error)
    }
}

fn explain(readable: &ReadableFile, location: &str, error: Error) -> Error {
    readable.storage_failure().unwrap_or_else(|| error.context(location))
}

fn with_causes(error: Error) -> Error {
    match error.kind() {
        ErrorKind::NotFound => error.followed_by(
            "; if its snapshot has expired meanwhile, start again, and otherwise restore the file",
        ),
        _ => error,
    }
}

fn format_of(file: &DataFileMeta) -> Result<FileFormat> {
    if file.external_path.is_some() {
        return Err(Error::unsupported(
            "files placed by 'data-file.external-paths' are not supported",
        ));
    }
    FileFormat::of_file(&file.file_name)
}

pub(super) fn check_row_count(found: u64, recorded: u64) -> Result<()> {
    if found == recorded {
        Ok(())
    } else {
        Err(Error::corrupt(format!("it has {found} rows, but its manifest says {recorded}")))
    }
}
