use std::sync::Arc;

use alluvium_core::Result;
use alluvium_format::TableStore;

use crate::file_store_write::FileStoreWrite;
use crate::new_records::NewRecords;
use crate::row_rules::RowRules;
use crate::{BucketRows, Changes};

/// Applies the table's rules to a whole batch, and only then hands each bucket its rows.
#[derive(Debug)]
pub(crate) struct TableWrite {
    store: Arc<TableStore>,
    rules: RowRules,
    buckets: FileStoreWrite,
}

impl TableWrite {
    pub(crate) fn new(store: &Arc<TableStore>, buckets: FileStoreWrite) -> Result<Self> {
        Ok(Self { store: store.clone(), rules: RowRules::new(store)?, buckets })
    }

    pub(crate) fn buckets(&mut self) -> &mut FileStoreWrite {
        &mut self.buckets
    }

    pub(crate) fn open_bucket_count(&self) -> usize {
        self.buckets.open_count()
    }

    pub(crate) fn write(&mut self, changes: &Changes, routes: &[BucketRows]) -> Result<()> {
        let values = self.rules.checked_values(changes)?;
        let accepted = routes.iter().map(|route| self.rules.accept(changes, &values, &route.rows));
        for (route, (rows, kinds)) in routes.iter().zip(accepted.collect::<Result<Vec<_>>>()?) {
            if !rows.is_empty() {
                let records = NewRecords::copy(self.store.layout(), &values, &rows, &kinds)?;
                let gaps = changes.gaps.as_ref().map(|gaps| gaps.of_rows(rows.values()));
                self.buckets.write(&route.bucket, NewRecords { gaps, ..records })?;
            }
        }
        Ok(())
    }
}
