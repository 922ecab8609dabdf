//! The system table of a snapshot's index files.

use std::sync::Arc;

use alluvium_core::cast::cast_input;
use alluvium_core::{BucketId, Datum, Error, Result, TypeKind};
use alluvium_format::Snapshot;
use alluvium_meta::LoadedTable;
use arrow::array::{Array, ArrayRef, Int64Array, ListArray, StringArray, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::Field;

use super::files::partition;
use super::{Rows, number, text};

pub(super) const TABLE_INDEXES: &str = "
    partition STRING, bucket INT NOT NULL, index_type STRING NOT NULL, file_name STRING NOT NULL,
    file_size BIGINT NOT NULL, row_count BIGINT NOT NULL,
    dv_ranges ARRAY<ROW<f0 STRING NOT NULL; f1 INT NOT NULL; f2 INT NOT NULL; _CARDINALITY BIGINT>>,
    row_range_start BIGINT, row_range_end BIGINT, index_field_id INT, index_field_name STRING";

/// The hash indexes come first. [`vector_ranges`] has the values of `dv_ranges`.
pub(super) fn table_indexes(table: &LoadedTable, snapshot: Option<&Snapshot>) -> Result<Rows> {
    let version = table.version(snapshot)?;
    let index = version.index()?;
    if let Some(other) = index.other_files.first() {
        let kind = other.index_type.escape_debug();
        return Err(Error::unsupported(format!(
            "the table has an index of type {kind}, which only Java lists"
        )));
    }
    let row = |bucket: &BucketId, kind, name: &str, size_bytes: u64, count: u64| {
        let known = [
            partition(table, &bucket.partition)?,
            number(bucket.bucket),
            text(kind),
            text(name),
            number(size_bytes),
            number(count),
        ];
        Ok(known.into_iter().chain(vec![Datum::Null; 5]).collect())
    };
    let hashes = index
        .hash_files
        .iter()
        .map(|own| row(&own.bucket, "HASH", &own.file_name, own.file_size_bytes, own.hash_count));
    let vectors = (index.deletion_vector_files.iter()).map(|own| {
        row(
            &own.bucket,
            "DELETION_VECTORS",
            &own.file_name,
            own.file_size_bytes,
            own.vectors.len() as u64,
        )
    });
    hashes.chain(vectors).collect()
}

pub(super) fn vector_ranges(
    table: &LoadedTable,
    snapshot: Option<&Snapshot>,
    kind: &TypeKind,
) -> Result<ArrayRef> {
    let version = table.version(snapshot)?;
    let index = version.index()?;
    let vectors = || index.deletion_vector_files.iter().flat_map(|file| &file.vectors);
    let numbers = |values: Vec<Option<u64>>| -> ArrayRef {
        Arc::new(Int64Array::from_iter(values.into_iter().map(|own| Some(own? as i64))))
    };
    let ranges = StructArray::try_from(vec![
        (
            "f0",
            Arc::new(StringArray::from_iter_values(vectors().map(|own| &own.data_file_name))) as _,
        ),
        ("f1", numbers(vectors().map(|own| Some(own.offset.into())).collect())),
        ("f2", numbers(vectors().map(|own| Some(own.length.into())).collect())),
        ("_CARDINALITY", numbers(vectors().map(|own| own.deleted_row_count).collect())),
    ])?;
    let counts = (index.hash_files.iter().map(|_| None))
        .chain(index.deletion_vector_files.iter().map(|file| Some(file.vectors.len())));
    let lists = ListArray::try_new(
        Field::new_list_field(ranges.data_type().clone(), true).into(),
        OffsetBuffer::from_lengths(counts.clone().map(Option::unwrap_or_default)),
        Arc::new(ranges),
        Some(counts.map(|count| count.is_some()).collect()),
    )?;
    cast_input(&(Arc::new(lists) as _), kind)
}
