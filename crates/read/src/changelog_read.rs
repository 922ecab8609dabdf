use std::ops::RangeInclusive;
use std::sync::Arc;
use std::vec::IntoIter;

use alluvium_core::options::ChangelogProducer;
use alluvium_core::{Error, Result, RowKind};
use alluvium_format::{
    CommitKind, DataFileReader, EntryKind, ManifestEntry, RecordLayout, Snapshot, TableStore,
};
use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int8Type;

/// Consecutive changes of one bucket in one snapshot.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ChangeBatch {
    /// The snapshot that published them.
    pub snapshot_id: i64,
    /// With the table's columns.
    pub rows: RecordBatch,
    /// One for each row.
    pub kinds: Vec<RowKind>,
}

/// The changelog of some snapshots, oldest first. It holds one batch at a time.
#[derive(Debug)]
pub struct ChangelogRead {
    store: Arc<TableStore>,
    later_ids: RangeInclusive<i64>,
    snapshot_id: i64,
    later_files: IntoIter<ManifestEntry>,
    open: Option<DataFileReader>,
    has_failed: bool,
}

impl ChangelogRead {
    pub fn new(store: &Arc<TableStore>, snapshot_ids: RangeInclusive<i64>) -> Self {
        Self {
            store: store.clone(),
            later_ids: snapshot_ids,
            snapshot_id: 0,
            later_files: IntoIter::default(),
            open: None,
            has_failed: false,
        }
    }

    fn next_changes(&mut self) -> Result<Option<ChangeBatch>> {
        loop {
            if let Some(reader) = &mut self.open
                && let Some(records) = reader.next_batch()?
            {
                return self.changes_of(&records).map(Some);
            }
            self.open = None;
            if let Some(ManifestEntry { bucket, file, .. }) = self.later_files.next() {
                self.open =
                    Some(DataFileReader::open(&self.store, &bucket, &file, self.store.layout())?);
                continue;
            }
            let Some(id) = self.later_ids.next() else { return Ok(None) };
            (self.snapshot_id, self.later_files) =
                (id, self.files_of(&self.store.snapshots().get(id)?)?.into_iter());
        }
    }

    /// If the table had no producer then, the new data files stand in for a changelog.
    fn files_of(&self, snapshot: &Snapshot) -> Result<Vec<ManifestEntry>> {
        if snapshot.commit_kind == CommitKind::Overwrite
            && let Some(key) = self.store.options().changelog.overwrite_option
        {
            return Err(Error::unsupported(format!(
                "snapshot {} is an overwrite, and option '{key}' is not supported",
                snapshot.id
            )));
        }
        let producer = self.store.at_schema(snapshot.schema_id)?.options().changelog.producer;
        let mut entries = match (producer, snapshot.commit_kind) {
            (ChangelogProducer::None, CommitKind::Append) => {
                self.store.manifests().delta_entries(snapshot)?
            }
            (ChangelogProducer::None, _) => Vec::new(),
            _ => self.store.manifests().changelog_entries(snapshot).map_err(|error| {
                error.context(format!("the changelog of snapshot {}", snapshot.id))
            })?,
        };
        entries.retain(|entry| entry.kind == EntryKind::Add);
        Ok(entries)
    }

    fn changes_of(&self, records: &RecordBatch) -> Result<ChangeBatch> {
        let codes = records.column(RecordLayout::KIND).as_primitive::<Int8Type>().values();
        let kinds = codes.iter().map(|&code| RowKind::from_code(code)).collect::<Option<_>>();
        Ok(ChangeBatch {
            snapshot_id: self.snapshot_id,
            rows: records
                .project(&Vec::from_iter(RecordLayout::FIRST_VALUE..records.num_columns()))?,
            kinds: kinds.ok_or_else(|| {
                Error::corrupt(format!(
                    "the changelog of snapshot {} has an unknown row kind",
                    self.snapshot_id
                ))
            })?,
        })
    }
}

impl Iterator for ChangelogRead {
    type Item = Result<ChangeBatch>;

    /// After an error there are no more batches: going on would leave a gap.
    fn next(&mut self) -> Option<Self::Item> {
        if self.has_failed {
            return None;
        }
        self.next_changes().inspect_err(|_| self.has_failed = true).transpose()
    }
}
