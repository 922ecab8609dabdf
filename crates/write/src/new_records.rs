use std::sync::Arc;

use alluvium_core::{BucketId, Result};
use alluvium_format::{RecordLayout, take_rows};
use alluvium_mergetree::buffering_order;
use arrow::array::{ArrayRef, AsArray, Int8Array, Int64Array, RecordBatch, UInt32Array};
use arrow::datatypes::Int64Type;

use crate::Gaps;

/// One bucket's rows of one batch that the table's rules let through, with the kind of each.
pub(crate) struct AcceptedRows<'a> {
    pub bucket: &'a BucketId,
    pub rows: UInt32Array,
    pub kinds: Int8Array,
}

/// One bucket's rows of one batch, copied out of it. Their sequence numbers count from zero in
/// arrival order until the bucket's writer gives them their own.
#[derive(Debug)]
pub(crate) struct NewRecords {
    pub batch: RecordBatch,
    /// By arrival.
    pub gaps: Option<Gaps>,
}

impl NewRecords {
    /// Copies `rows` of the table's columns. `kinds` has one kind for each of `rows`.
    pub(crate) fn copy(
        layout: &RecordLayout,
        values: &[ArrayRef],
        rows: &UInt32Array,
        kinds: &Int8Array,
    ) -> Result<Self> {
        let Some(key_column) = layout.key_columns().first() else {
            return Self::copy_in_order(layout, values, rows, kinds);
        };
        let first_key = &values[key_column - RecordLayout::FIRST_VALUE];
        let order = UInt32Array::from(buffering_order(&take_rows(first_key, rows)?));
        let rows: UInt32Array = order.unary(|arrival| rows.value(arrival as usize));
        let arrivals: Int64Array = order.unary(i64::from);
        let mut columns = vec![Arc::new(arrivals) as ArrayRef, take_rows(kinds, &order)?];
        for column in values {
            columns.push(take_rows(column, &rows)?);
        }
        Ok(Self { batch: RecordBatch::try_new(layout.schema().clone(), columns)?, gaps: None })
    }

    fn copy_in_order(
        layout: &RecordLayout,
        values: &[ArrayRef],
        rows: &UInt32Array,
        kinds: &Int8Array,
    ) -> Result<Self> {
        let arrivals = Int64Array::from_iter_values(0..rows.len() as i64);
        let mut columns = vec![Arc::new(arrivals) as ArrayRef, Arc::new(kinds.clone())];
        for column in values {
            columns.push(if rows.len() == column.len() {
                column.clone()
            } else {
                take_rows(column, rows)?
            });
        }
        Ok(Self { batch: RecordBatch::try_new(layout.schema().clone(), columns)?, gaps: None })
    }

    pub(crate) fn numbered_from(self, first_sequence_number: i64) -> Result<RecordBatch> {
        let (schema, mut columns, _) = self.batch.into_parts();
        let arrivals = columns[RecordLayout::SEQUENCE_NUMBER].as_primitive::<Int64Type>();
        let numbers: Int64Array = arrivals.unary(|arrival| first_sequence_number + arrival);
        columns[RecordLayout::SEQUENCE_NUMBER] = Arc::new(numbers);
        Ok(RecordBatch::try_new(schema, columns)?)
    }
}
