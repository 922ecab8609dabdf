//! Turns each key's records into its one result.

use alluvium_core::options::{MergeEngine, TableOptions};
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

#[derive(Debug, Clone, Copy)]
pub(crate) struct Engine {
    kind: MergeEngine,
    /// Retractions can be in files from before the option was set.
    ignores_retracts: bool,
}

impl Engine {
    pub(crate) fn new(options: &TableOptions) -> Self {
        Self { kind: options.merge.engine, ignores_retracts: options.rows.ignore_delete }
    }
}

pub(crate) fn reduce(engine: Engine, groups: KeyGroups, retracts: Retracts) -> Result<PickedRows> {
    match groups {
        KeyGroups::Stretch(batch) if retracts == Retracts::Keep => {
            Ok(PickedRows::all(batch.records))
        }
        KeyGroups::Stretch(batch) => without_retracts(batch.records).map(PickedRows::all),
        KeyGroups::Interleaved(groups) => Ok(pick_results(engine, &groups, retracts)),
    }
}

fn pick_results(engine: Engine, groups: &Interleaved, retracts: Retracts) -> PickedRows {
    let batches = &groups.batches;
    let is_retract = |&(batch, row): &Position| RowKind::is_retract_code(batches[batch].kinds[row]);
    let result = |records: &[Position]| match (records, engine.kind) {
        // As in Java, a lone record passes untouched, whatever the engine would make of it.
        ([only], _) => Some(*only),
        (_, MergeEngine::Deduplicate) => {
            records.iter().copied().rfind(|record| !(engine.ignores_retracts && is_retract(record)))
        }
    };
    let mut picks = Vec::with_capacity(groups.records.len());
    picks.extend(groups.groups().filter_map(result));
    if retracts == Retracts::Drop {
        picks.retain(|pick| !is_retract(pick));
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
