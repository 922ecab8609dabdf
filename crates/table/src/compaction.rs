use std::sync::Arc;

use alluvium_commit::{Committable, Committer};
use alluvium_core::cast::cast_input;
use alluvium_core::options::Access;
use alluvium_core::{
    BucketId, Cancellation, CommitMessage, DataFileMeta, Datum, Error, ErrorKind, Result, excerpt,
};
use alluvium_read::plan;
use alluvium_write::{Checkpoint, CompactionScope, SinkWrite};
use arrow::array::{ArrayRef, StringArray};

use crate::Table;

/// What to compact: by default, whatever the table's compaction options call for in any bucket.
/// It also compacts a `write-only` table.
#[derive(Debug, Clone)]
#[must_use]
pub struct Compaction {
    table: Table,
    scope: CompactionScope,
    partitions: Vec<Vec<(String, String)>>,
    cancellation: Cancellation,
}

/// What a compaction did.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct CompactionReport {
    /// The COMPACT snapshot, unless there was nothing to do.
    pub snapshot_id: Option<i64>,
    /// The buckets that changed.
    pub bucket_count: usize,
    /// The files that went in.
    pub file_count_before: usize,
    /// The files that came out.
    pub file_count_after: usize,
    /// The size of the files that went in.
    pub size_bytes_before: u64,
    /// The size of the files that came out.
    pub size_bytes_after: u64,
}

impl Compaction {
    pub(crate) fn new(table: Table) -> Self {
        let cancellation = Cancellation::default();
        Self { table, scope: CompactionScope::AsNeeded, partitions: Vec::new(), cancellation }
    }

    /// Merges each bucket into one sorted run, dropping deleted rows.
    pub fn full(mut self) -> Self {
        self.scope = CompactionScope::Full;
        self
    }

    /// Selects the partitions whose columns have these values, given as text. Call it again to
    /// select more.
    pub fn partition(
        mut self,
        values: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        self.partitions
            .push(values.into_iter().map(|(name, text)| (name.into(), text.into())).collect());
        self
    }

    #[doc(hidden)]
    pub fn cancellation(mut self, cancellation: Cancellation) -> Self {
        self.cancellation = cancellation;
        self
    }

    /// Compacts, and commits the result as one snapshot.
    pub fn run(self) -> Result<CompactionReport> {
        let options =
            [("commit.force-create-snapshot", "false"), ("snapshot.ignore-empty-commit", "true")];
        let table = self.table.with_options(options)?;
        table.check_support(Access::Write)?;
        let committer = Committer::new(table.store(), None)?;
        let mut sink =
            SinkWrite::for_compaction(table.store(), committer.user(), &self.cancellation)?;
        for bucket in self.selected_buckets(&table)? {
            sink.compact(&bucket, self.scope)?;
        }
        // Java's batch jobs commit under this identifier.
        let identifier = i64::MAX;
        let messages = sink.prepare_commit(Checkpoint { id: identifier, is_last: true })?;
        let report = CompactionReport::of(&messages);
        let outcome =
            committer.commit(Committable { identifier, messages, ..Committable::default() })?;
        Ok(CompactionReport { snapshot_id: outcome.snapshot_id(), ..report })
    }

    fn selected_buckets(&self, table: &Table) -> Result<Vec<BucketId>> {
        let store = table.store();
        let parse = |values: &Vec<(String, String)>| {
            values
                .iter()
                .map(|(name, text)| partition_value(table, name, text))
                .collect::<Result<Vec<_>>>()
        };
        let filters = self.partitions.iter().map(parse).collect::<Result<Vec<_>>>()?;
        let mut buckets = Vec::new();
        for split in plan(store, store.snapshots().latest()?.as_ref())? {
            let values = split.bucket.partition.decode(store.partitions().types())?;
            let matches = |filter: &Vec<(usize, Datum)>| {
                filter.iter().all(|(at, value)| values[*at] == *value)
            };
            if filters.is_empty() || filters.iter().any(matches) {
                buckets.push(split.bucket);
            }
        }
        if buckets.is_empty() && !filters.is_empty() {
            return Err(Error::not_found(format!("table {} has no such partition", table.name())));
        }
        Ok(buckets)
    }
}

/// A partition column's position among the partition columns, and a value of it.
fn partition_value(table: &Table, name: &str, text: &str) -> Result<(usize, Datum)> {
    let (store, keys) = (table.store(), &table.schema().partition_keys);
    let position = keys.iter().position(|key| key == name).ok_or_else(|| {
        Error::invalid_argument(format!(
            "{} is not among the partition columns {keys:?}",
            excerpt(name)
        ))
    })?;
    let text = Some(text).filter(|text| *text != store.options().partition.default_name);
    let column: ArrayRef = Arc::new(StringArray::from(vec![text]));
    let value = cast_input(&column, &store.partitions().types()[position]).map_err(|error| {
        Error::new(ErrorKind::InvalidArgument, error)
            .context(format!("partition column {}", excerpt(name)))
    })?;
    Ok((position, Datum::from_array(&value, 0)?))
}

impl CompactionReport {
    fn of(messages: &[CommitMessage]) -> Self {
        let before = || messages.iter().flat_map(|message| &message.compact_before);
        let after = || messages.iter().flat_map(|message| &message.compact_after);
        let size = |file: &Arc<DataFileMeta>| file.file_size_bytes;
        Self {
            snapshot_id: None,
            bucket_count: messages.len(),
            file_count_before: before().count(),
            file_count_after: after().count(),
            size_bytes_before: before().map(size).sum(),
            size_bytes_after: after().map(size).sum(),
        }
    }
}
