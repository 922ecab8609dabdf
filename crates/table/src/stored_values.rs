//! Whether the rows that a write may replace have values in a column.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use alluvium_core::{BinaryRow, Result};
use alluvium_read::plan_latest;

use crate::{Filter, Scan, ScanSplit, Table};

/// Each file is searched at most once for each column.
#[derive(Debug, Default)]
pub(crate) struct StoredValues {
    /// By column, the splits that may still have a value.
    unsearched: HashMap<usize, Vec<ScanSplit>>,
    /// The partitions with rows that await their compaction, which a read with deletion vectors does
    /// not see.
    unreadable: Option<Vec<BinaryRow>>,
}

impl StoredValues {
    /// Looks only in the partitions that `selects` takes.
    pub(crate) fn are_in(
        &mut self,
        table: &Table,
        column: usize,
        selects: &dyn Fn(&BinaryRow) -> Result<bool>,
    ) -> Result<bool> {
        if self.unreadable.is_none() {
            self.unreadable = Some(unreadable_partitions(table)?);
        }
        for partition in self.unreadable.iter().flatten() {
            if selects(partition)? {
                return Ok(true);
            }
        }
        let name = &table.schema().fields[column].name;
        let scan = table.scan().columns([name]).filter(!Filter::is_null(name)).limit(1);
        let splits = match self.unsearched.entry(column) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) if table.store().snapshots().latest()?.is_none() => {
                entry.insert(Vec::new())
            }
            Entry::Vacant(entry) => entry.insert(scan.splits()?.1),
        };
        for index in (0..splits.len()).rev() {
            if selects(&splits[index].files.bucket.partition)? {
                if has_row(&scan, splits[index].clone())? {
                    return Ok(true);
                }
                splits.swap_remove(index);
            }
        }
        Ok(false)
    }
}

fn unreadable_partitions(table: &Table) -> Result<Vec<BinaryRow>> {
    if !table.store().options().merge.uses_lookups {
        return Ok(Vec::new());
    }
    let mut splits = plan_latest(table.store())?;
    splits.retain(|split| split.files.iter().any(|file| file.level == 0));
    Ok(splits.into_iter().map(|split| split.bucket.partition).collect())
}

fn has_row(scan: &Scan, split: ScanSplit) -> Result<bool> {
    for batch in scan.read_split(split)? {
        if batch?.num_rows() > 0 {
            return Ok(true);
        }
    }
    Ok(false)
}
