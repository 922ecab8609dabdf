use std::sync::Arc;

use alluvium_core::{Result, RowKind};
use alluvium_format::TableStore;
use arrow::array::{RecordBatch, UInt32Array};

use crate::row_rules::RowRules;
use crate::{BucketRouter, Changes, Gaps};

/// Tries rows against all that the write stack will demand of them, ahead of the write.
#[derive(Debug)]
pub struct RowScreen {
    store: Arc<TableStore>,
    router: BucketRouter,
    rules: RowRules,
}

impl RowScreen {
    /// For the store's schema and options. It writes nothing.
    pub fn new(store: &Arc<TableStore>) -> Result<Self> {
        Ok(Self {
            store: store.clone(),
            router: BucketRouter::new(store, 1)?,
            rules: RowRules::new(store)?,
        })
    }

    /// The rows in the table's types, or an error that blames one of them.
    pub fn check(
        &self,
        batch: &RecordBatch,
        kinds: Option<&[RowKind]>,
        gaps: Option<Gaps>,
    ) -> Result<RecordBatch> {
        let changes = Changes::new(&self.store, batch, kinds)?.with_gaps(gaps);
        let rows = UInt32Array::from_iter_values(0..batch.num_rows() as u32);
        self.rules.accept(&changes, &self.rules.checked_values(&changes)?, &rows)?;
        self.router.partitions(&changes)?;
        Ok(changes.rows)
    }
}
