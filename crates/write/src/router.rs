use std::collections::HashMap;
use std::sync::Arc;

use alluvium_core::cast::cast_batch;
use alluvium_core::{BinaryRow, BucketId, Datum, Error, Result, RowKind, TypeKind};
use alluvium_format::TableStore;
use arrow::array::{ArrayRef, Int8Array, RecordBatch, UInt32Array};
use arrow::row::{RowConverter, SortField};

use crate::column_defaults::ColumnDefaults;

/// Rows with the table's columns and types, not yet checked against its rules.
#[derive(Debug, Clone)]
pub struct Changes {
    pub(crate) rows: RecordBatch,
    /// `None` if all are inserts.
    pub(crate) kinds: Option<Int8Array>,
}

/// The rows of a batch that belong to one bucket, in their order.
#[derive(Debug, Clone)]
pub struct BucketRows {
    pub bucket: BucketId,
    pub(crate) rows: UInt32Array,
}

/// Finds each row's partition and bucket.
#[derive(Debug)]
pub struct BucketRouter {
    store: Arc<TableStore>,
    defaults: ColumnDefaults,
    partition_columns: Vec<usize>,
    partition_converter: RowConverter,
    bucket_key_types: Vec<TypeKind>,
}

impl Changes {
    /// Converts a user's batch to the table's types.
    pub fn new(store: &TableStore, batch: &RecordBatch, kinds: Option<&[RowKind]>) -> Result<Self> {
        let row_count = batch.num_rows();
        if let Some(kinds) = kinds.filter(|kinds| kinds.len() != row_count) {
            let message = format!("there are {} row kinds for {row_count} rows", kinds.len());
            return Err(Error::invalid_argument(message));
        }
        Ok(Self {
            rows: cast_batch(batch, &store.schema().fields)?,
            kinds: kinds.map(|kinds| kinds.iter().map(|&kind| kind as i8).collect()),
        })
    }
}

impl BucketRouter {
    pub fn new(store: &Arc<TableStore>) -> Result<Self> {
        let schema = store.schema();
        let partition_types = store.partitions().types().iter();
        let bucket_key = schema.project(&store.options().bucket.key_columns);
        Ok(Self {
            store: store.clone(),
            defaults: ColumnDefaults::new(&schema.fields)?,
            partition_columns: schema.column_indices(&schema.partition_keys)?,
            partition_converter: RowConverter::new(
                partition_types.map(|t| SortField::new(t.to_arrow())).collect(),
            )?,
            bucket_key_types: bucket_key.into_iter().map(|field| field.data_type.kind).collect(),
        })
    }

    /// Groups the rows by bucket.
    pub fn route(&self, changes: &Changes) -> Result<Vec<BucketRows>> {
        let (rows, options) = (&changes.rows, &self.store.options().bucket);
        let bucket_count = options.count as u32;
        let buckets = if bucket_count == 1 {
            vec![0; rows.num_rows()]
        } else {
            let keys: Vec<_> =
                options.key_columns.iter().map(|&c| rows.column(c).clone()).collect();
            options.function.buckets(&self.bucket_key_types, &keys, rows.num_rows(), bucket_count)
        };
        let (partitions, partition_of_row) = self.partitions(rows)?;
        let slot = |row: usize| {
            let partition = partition_of_row.get(row).copied().unwrap_or(0);
            u64::from(partition) * u64::from(bucket_count) + u64::from(buckets[row])
        };
        let slot_count = partitions.len() as u64 * u64::from(bucket_count);
        let route = |(slot, rows): (u64, Vec<u32>)| {
            let partition = partitions[(slot / u64::from(bucket_count)) as usize].clone();
            let bucket = BucketId { partition, bucket: (slot % u64::from(bucket_count)) as i32 };
            BucketRows { bucket, rows: rows.into() }
        };
        Ok(group_rows(rows.num_rows(), slot_count, slot).into_iter().map(route).collect())
    }

    /// The batch's distinct partitions, and each row's index among them (none if unpartitioned).
    fn partitions(&self, rows: &RecordBatch) -> Result<(Vec<BinaryRow>, Vec<u32>)> {
        if self.partition_columns.is_empty() {
            return Ok((vec![BinaryRow::empty()], Vec::new()));
        }
        let column = |&column: &usize| self.defaults.fill(column, rows.column(column).clone());
        let columns =
            self.partition_columns.iter().map(column).collect::<Result<Vec<ArrayRef>>>()?;
        let encoded = self.partition_converter.convert_columns(&columns)?;
        let (mut first_rows, mut indices) = (Vec::new(), HashMap::new());
        let mut partition_of_row: Vec<u32> = Vec::with_capacity(rows.num_rows());
        for row in 0..rows.num_rows() {
            partition_of_row.push(match partition_of_row.last() {
                Some(&previous) if encoded.row(row) == encoded.row(row - 1) => previous,
                _ => *indices.entry(encoded.row(row)).or_insert_with(|| {
                    first_rows.push(row);
                    first_rows.len() as u32 - 1
                }),
            });
        }
        let partition = |row: usize| {
            let values = columns.iter().map(|column| Datum::from_array(column, row));
            let namer = self.store.partitions();
            let partition = BinaryRow::encode(namer.types(), &values.collect::<Result<Vec<_>>>()?);
            // Only here can a partition without a directory name still be traced to its row.
            namer.directory(&partition).map(|_| partition).map_err(|error| error.at_row(row))
        };
        Ok((first_rows.into_iter().map(partition).collect::<Result<_>>()?, partition_of_row))
    }
}

/// The rows of each slot that has any, in order.
fn group_rows(
    row_count: usize,
    slot_count: u64,
    slot: impl Fn(usize) -> u64,
) -> Vec<(u64, Vec<u32>)> {
    if slot_count > row_count as u64 {
        let mut rows: Vec<_> = (0..row_count).map(|row| (slot(row), row as u32)).collect();
        rows.sort_unstable();
        let groups = rows.chunk_by(|left, right| left.0 == right.0);
        return groups.map(|group| (group[0].0, group.iter().map(|row| row.1).collect())).collect();
    }
    let mut groups = vec![Vec::new(); slot_count as usize];
    (0..row_count).for_each(|row| groups[slot(row) as usize].push(row as u32));
    (0..).zip(groups).filter(|(_, rows)| !rows.is_empty()).collect()
}
