use alluvium_core::options::Access;
use alluvium_core::{Error, Result, excerpt};
use alluvium_read::{TableRead, plan, plan_latest};
use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use crate::Table;

/// What to read of a table: by default every row and column of the latest snapshot.
#[derive(Debug, Clone)]
#[must_use]
pub struct Scan {
    table: Table,
    columns: Option<Vec<String>>,
    limit: Option<usize>,
    snapshot_id: Option<i64>,
    tag: Option<String>,
}

/// A table's rows, merged as they are read. They come bucket by bucket: for a queue in the order
/// written, and in key order unless deletion vectors or `first-row` make a merge needless.
#[derive(Debug)]
pub struct Batches(TableRead);

impl Scan {
    pub(crate) fn new(table: Table) -> Self {
        let snapshot_id = table.store().options().scan_snapshot_id;
        Self { table, columns: None, limit: None, tag: None, snapshot_id }
    }

    /// Reads only these columns, in this order.
    pub fn columns(mut self, columns: impl IntoIterator<Item: Into<String>>) -> Self {
        self.columns = Some(columns.into_iter().map(Into::into).collect());
        self
    }

    /// Stops after this many rows.
    pub fn limit(mut self, row_count: usize) -> Self {
        self.limit = Some(row_count);
        self
    }

    /// Reads an earlier snapshot, with the columns that the table had then.
    pub fn snapshot(mut self, snapshot_id: i64) -> Self {
        (self.snapshot_id, self.tag) = (Some(snapshot_id), None);
        self
    }

    /// Reads the snapshot that a tag keeps.
    pub fn tag(mut self, name: impl Into<String>) -> Self {
        self.tag = Some(name.into());
        self
    }

    /// Plans the read. Data files are opened as the batches are taken.
    pub fn read(self) -> Result<Batches> {
        self.table.check_support(Access::Read)?;
        let current = self.table.store();
        let earlier = match (&self.tag, self.snapshot_id) {
            (Some(name), _) => Some(current.tags().get(name)?.snapshot),
            (None, id) => id.map(|id| current.snapshots().get(id)).transpose()?,
        };
        let store = current.at_schema(
            earlier.as_ref().map_or(current.schema().id, |snapshot| snapshot.schema_id),
        )?;
        let columns = match &self.columns {
            None => (0..store.schema().fields.len()).collect(),
            Some(names) => {
                if let Some((_, name)) =
                    names.iter().enumerate().find(|(at, name)| names[..*at].contains(name))
                {
                    return Err(Error::invalid_argument(format!(
                        "column {} is repeated",
                        excerpt(name)
                    )));
                }
                store.schema().column_indices(names)?
            }
        };
        let mut splits =
            if earlier.is_some() { plan(&store, earlier.as_ref()) } else { plan_latest(&store) }?;
        if store.options().reads_without_level0() {
            let hidden = splits
                .iter_mut()
                .flat_map(|split| split.files.extract_if(.., |file| file.level == 0));
            let hidden_count: u64 = hidden.map(|file| file.row_count).sum();
            if hidden_count > 0 {
                tracing::warn!("{hidden_count} rows are out of sight until the table is compacted");
            }
        }
        TableRead::new(&store, splits, &columns, self.limit).map(Batches)
    }
}

impl Batches {
    /// The schema of every batch.
    pub fn schema(&self) -> SchemaRef {
        self.0.schema()
    }
}

impl Iterator for Batches {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next()
    }
}
