use std::ops::Range;

use alluvium_core::Result;
use arrow::array::RecordBatch;
use arrow::compute::{concat_batches, partition};

use crate::Rows;

/// Gives `visit` rows that are sorted by some columns, with the range of each key. No key is divided
/// between two calls.
pub(super) fn for_each_key(
    rows: Rows,
    key: &[usize],
    mut visit: impl FnMut(&RecordBatch, &[Range<usize>]) -> Result<()>,
) -> Result<()> {
    let schema = rows.schema();
    // The rows of the last key so far.
    let mut open = Vec::<RecordBatch>::new();
    let ranges_of = |rows: &RecordBatch| -> Result<_> {
        let whole = std::iter::once(0..rows.num_rows()).collect();
        Ok(if key.is_empty() { whole } else { partition(rows.project(key)?.columns())?.ranges() })
    };
    for batch in rows {
        let batch = batch?;
        let last_start = ranges_of(&batch)?.last().map_or(0, |last| last.start);
        let last_row = open.last().map(|own| own.slice(own.num_rows() - 1, 1));
        let goes_on = match last_row.filter(|_| last_start == 0) {
            Some(last_row) => {
                ranges_of(&concat_batches(&schema, [&last_row, &batch.slice(0, 1)])?)?.len() == 1
            }
            None => false,
        };
        if !goes_on {
            open.push(batch.slice(0, last_start));
            let closed = concat_batches(&schema, &std::mem::take(&mut open))?;
            if closed.num_rows() > 0 {
                visit(&closed, &ranges_of(&closed)?)?;
            }
        }
        open.push(batch.slice(last_start, batch.num_rows() - last_start));
    }
    let last = concat_batches(&schema, &open)?;
    if last.num_rows() > 0 { visit(&last, &ranges_of(&last)?) } else { Ok(()) }
}
