use std::sync::Arc;

use alluvium_core::cast::cast_stored;
use alluvium_core::options::FileFormat;
use alluvium_core::{
    BucketId, DataFileMeta, Error, ErrorKind, Field, Result, RowKind, TypeKind, excerpt,
};
use arrow::array::{ArrayRef, Int8Array, Int64Array, RecordBatch, UInt64Array, new_null_array};
use arrow::compute::take_record_batch;

use crate::file_codec::{self, FileBatches};
use crate::{DeletionVector, DeletionVectors, ReadableFile, RecordLayout, TableStore};

/// Reads one data file as records of the current schema, whichever schema wrote it.
#[derive(Debug)]
pub struct DataFileReader {
    location: String,
    file: ReadableFile,
    batches: Box<dyn FileBatches>,
    read_row_count: u64,
    /// What the manifest says.
    row_count: u64,
    layout: RecordLayout,
    /// For each column of the layout, its name and type in the file, unless it was added later.
    stored: Vec<Option<Field>>,
    first_sequence_number: i64,
    deleted: Option<DeletionVector>,
    /// The last batch that `take` read whole, as its next positions may be in it too.
    passed: Option<RecordBatch>,
}

impl DataFileReader {
    pub fn open(
        store: &TableStore,
        bucket: &BucketId,
        file: &DataFileMeta,
        layout: &RecordLayout,
    ) -> Result<Self> {
        let path = format!("{}{}", store.bucket_directory(bucket)?, file.file_name);
        let location = store.storage().location_of(&path);
        let in_file = |error: Error| error.context(&location);
        let format = format_of(file).map_err(in_file)?;
        let stored = stored_fields(store, file, layout).map_err(in_file)?;
        let readable = store.storage().open_file(&path, file.file_size_bytes)?;
        let wanted: Vec<_> = stored.iter().flatten().collect();
        let batches = file_codec::open(format, store, readable.clone(), &wanted);
        Ok(Self {
            batches: batches
                .map_err(|error| readable.storage_failure().unwrap_or_else(|| in_file(error)))?,
            file: readable,
            layout: layout.clone(),
            stored,
            location,
            read_row_count: 0,
            row_count: file.row_count,
            first_sequence_number: file.min_sequence_number,
            deleted: None,
            passed: None,
        })
    }

    /// Leaves out the rows that the bucket's vectors delete from `file`.
    #[must_use]
    pub fn without_deleted(self, vectors: &DeletionVectors, file: &DataFileMeta) -> Self {
        Self { deleted: vectors.of(&file.file_name).cloned(), ..self }
    }

    /// The next records, never empty.
    pub fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            let first_position = self.read_row_count;
            let records =
                match (self.next_records().map_err(|error| self.explain(error))?, &self.deleted) {
                    (Some(records), Some(deleted)) => deleted.apply(&records, first_position)?,
                    (records, _) => return Ok(records),
                };
            if records.num_rows() > 0 {
                return Ok(Some(records));
            }
        }
    }

    /// In place of [`Self::next_batch`], for a table with a key: the records at these positions,
    /// which rise from call to call too.
    pub fn take(&mut self, positions: &[u64]) -> Result<Vec<RecordBatch>> {
        self.take_records(positions).map_err(|error| self.explain(error))
    }

    fn explain(&self, error: Error) -> Error {
        self.file.storage_failure().unwrap_or_else(|| error.context(&self.location))
    }

    fn take_records(&mut self, mut positions: &[u64]) -> Result<Vec<RecordBatch>> {
        let mut taken = Vec::new();
        if self.batches.select(positions)? {
            while let Some(batch) = self.batches.next_batch()? {
                taken.push(self.records_of(&batch)?);
            }
            return Ok(taken);
        }
        while !positions.is_empty() {
            let passed_count =
                positions.partition_point(|&position| position < self.read_row_count);
            match self.passed.as_ref().filter(|_| passed_count > 0) {
                Some(passed) => {
                    let start = self.read_row_count - passed.num_rows() as u64;
                    let rows = positions[..passed_count].iter().map(|position| position - start);
                    taken.push(take_record_batch(passed, &UInt64Array::from_iter_values(rows))?);
                    positions = &positions[passed_count..];
                }
                None => {
                    self.passed = Some(
                        self.next_records()?
                            .ok_or_else(|| Error::internal("a position is past the end"))?,
                    )
                }
            }
        }
        Ok(taken)
    }

    fn next_records(&mut self) -> Result<Option<RecordBatch>> {
        let Some(batch) = self.batches.next_batch()? else {
            return check_row_count(self.read_row_count, self.row_count).map(|()| None);
        };
        let records = self.records_of(&batch)?;
        self.read_row_count += batch.num_rows() as u64;
        Ok(Some(records))
    }

    fn records_of(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let column = |(field, stored): (&Field, &Option<Field>)| {
            let kind = &field.data_type.kind;
            match stored
                .as_ref()
                .and_then(|stored| Some((stored, batch.column_by_name(&stored.name)?)))
            {
                None => Ok(new_null_array(&kind.to_arrow(), batch.num_rows())),
                Some((stored, values)) => cast_stored(values, &stored.data_type.kind, kind)
                    .map_err(|error| error.with_kind(ErrorKind::Unsupported))
                    .map_err(|error| error.context(format!("column {}", excerpt(&field.name)))),
            }
        };
        let mut columns: Vec<ArrayRef> = Vec::with_capacity(self.stored.len());
        if !self.layout.has_key() {
            let first = self.first_sequence_number + self.read_row_count as i64;
            let numbers = first..first + batch.num_rows() as i64;
            columns.push(Arc::new(Int64Array::from_iter_values(numbers)));
            columns.push(Arc::new(Int8Array::from_value(RowKind::Insert as i8, batch.num_rows())));
        }
        for pair in self.layout.fields().iter().zip(&self.stored).skip(columns.len()) {
            columns.push(column(pair)?);
        }
        RecordBatch::try_new(self.layout.schema().clone(), columns).map_err(Error::corrupt)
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

fn check_row_count(found: u64, recorded: u64) -> Result<()> {
    match found == recorded {
        true => Ok(()),
        false => {
            Err(Error::corrupt(format!("it has {found} rows, but its manifest says {recorded}")))
        }
    }
}

/// Columns are found by field id in the schema that wrote the file, which gives their names.
fn stored_fields(
    store: &TableStore,
    file: &DataFileMeta,
    layout: &RecordLayout,
) -> Result<Vec<Option<Field>>> {
    let schema = store.schemas().get(file.schema_id)?;
    let (system_fields, value_fields) = layout.fields().split_at(RecordLayout::FIRST_VALUE);
    let stored = |field: &Field| match schema.fields.iter().find(|stored| stored.id == field.id) {
        Some(stored) if !keeps_values(&stored.data_type.kind, &field.data_type.kind) => {
            Err(Error::unsupported(format!(
                "column {} changed from {} to {}, and only widening changes are supported",
                excerpt(&field.name),
                stored.data_type.kind,
                field.data_type.kind
            )))
        }
        stored => Ok(stored.cloned()),
    };
    let system = |field: &Field| Ok(layout.has_key().then(|| field.clone()));
    system_fields.iter().map(system).chain(value_fields.iter().map(stored)).collect()
}

/// Whether Java's cast between these types leaves values as they are, as ours does. Its other
/// casts pad, cut, wrap or format.
fn keeps_values(from: &TypeKind, to: &TypeKind) -> bool {
    use TypeKind::*;
    let integer_digits = |kind: &TypeKind| {
        [(TinyInt, 3), (SmallInt, 5), (Int, 10), (BigInt, 19)]
            .into_iter()
            .find(|(k, _)| k == kind)
            .map(|(_, digits)| digits)
    };
    match (from, to) {
        _ if from == to => true,
        (Float, Double) | (TinyInt | SmallInt | Int, Double) => true,
        (Char(from) | VarChar(from), VarChar(to)) => from <= to,
        (Binary(from) | VarBinary(from), VarBinary(to)) => from <= to,
        (Time(from), Time(to)) | (Timestamp(from), Timestamp(to)) => from <= to,
        (TimestampLtz(from), TimestampLtz(to)) => from <= to,
        (Decimal { precision, scale }, Decimal { precision: to_precision, scale: to_scale }) => {
            scale <= to_scale && precision - scale <= to_precision - to_scale
        }
        (_, Decimal { precision, scale }) => {
            integer_digits(from).is_some_and(|digits| digits <= precision - scale)
        }
        (Array(from), Array(to)) | (Multiset(from), Multiset(to)) => {
            keeps_values(&from.kind, &to.kind)
        }
        (Map(key, value), Map(to_key, to_value)) => {
            keeps_values(&key.kind, &to_key.kind) && keeps_values(&value.kind, &to_value.kind)
        }
        (Row(from), Row(to)) => to.iter().all(|to| {
            let from = from.iter().find(|from| from.id == to.id);
            from.is_none_or(|from| keeps_values(&from.data_type.kind, &to.data_type.kind))
        }),
        _ => integer_digits(from).zip(integer_digits(to)).is_some_and(|(from, to)| from <= to),
    }
}
