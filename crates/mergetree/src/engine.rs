//! Turns each key's records into its one result.

use alluvium_core::options::MergeEngine;
use alluvium_core::{Result, RowKind};
use alluvium_format::{PickedRows, RecordLayout};
use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::Int8Type;

use crate::key_groups::{Interleaved, KeyGroups, Position};

/// What becomes of a result that retracts its key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Retracts {
    /// Older records may exist elsewhere, and it must go on hiding them.
    Keep,
    /// The merge saw every record of the key.
    Drop,
}

pub(crate) fn reduce(
    engine: MergeEngine,
    groups: KeyGroups,
    retracts: Retracts,
) -> Result<PickedRows> {
    match groups {
        KeyGroups::Stretch(batch) if retracts == Retracts::Keep => {
            Ok(PickedRows::all(batch.records))
        }
        KeyGroups::Stretch(batch) => without_retracts(batch.records).map(PickedRows::all),
        KeyGroups::Interleaved(groups) => Ok(pick_results(engine, &groups, retracts)),
    }
}

fn pick_results(engine: MergeEngine, groups: &Interleaved, retracts: Retracts) -> PickedRows {
    let result = |records: &[Position]| match (records, engine) {
        // As in Java, a lone record passes untouched, whatever the engine would make of it.
        ([only], _) => *only,
        (_, MergeEngine::Deduplicate) => records[records.len() - 1],
    };
    let batches = &groups.batches;
    let mut picks: Vec<_> = groups.groups().map(result).collect();
    if retracts == Retracts::Drop {
        picks.retain(|&(batch, row)| !RowKind::is_retract_code(batches[batch].kinds[row]));
    }
    let size_bytes: usize = batches.iter().map(|batch| batch.size_bytes).sum();
    let row_count: usize = batches.iter().map(|batch| batch.row_count()).sum();
    let records = batches.iter().map(|batch| batch.run_batch.records.clone()).collect();
    PickedRows::new(records, picks, size_bytes / row_count.max(1))
}

fn without_retracts(records: RecordBatch) -> Result<RecordBatch> {
    let kinds = records.column(RecordLayout::KIND).as_primitive::<Int8Type>();
    let is_kept = BooleanArray::from_unary(kinds, |code| !RowKind::is_retract_code(code));
    Ok(filter_record_batch(&records, &is_kept)?)
}
