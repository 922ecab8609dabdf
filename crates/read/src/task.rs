//! The unit of reading, and the records that it yields.

use std::sync::{Arc, OnceLock};

use alluvium_core::batch::PickedRows;
use alluvium_core::{BucketId, DataFileMeta, DeletionVectorFile, Predicate, Result, RowKind};
use alluvium_format::{DataFileReader, Pushdown, RecordLayout, Snapshot, TableLayout};
use alluvium_mergetree::{
    BucketSource, DiffRows, Differences, KeyedFile, MergedRows, Merger, Retracts, Section,
};
use alluvium_meta::BucketFiles;
use arrow::array::Int8Array;

use crate::candidate_keys::candidate_keys;

/// One state of a bucket. The first task that needs its deletion vectors reads them.
#[derive(Debug)]
pub(crate) struct Bucket {
    pub id: BucketId,
    total_buckets: i32,
    deletion_vector_files: Vec<Arc<DeletionVectorFile>>,
    source: OnceLock<Result<Arc<BucketSource>>>,
}

/// Files that must be read together, and can be read apart from all others.
#[derive(Debug, Clone)]
pub(crate) struct ScanTask {
    work: Work,
    /// As much of the read's predicate as is safe below the merge.
    predicate: Predicate,
    /// The part of the rest by which an index finds [candidate keys](candidate_keys).
    indexed: Option<Predicate>,
    /// If its rows are a state that appears or goes as a whole: the kind that they all come as.
    kind: Option<RowKind>,
    /// Whether a value that does not fit its column's type of today is an error.
    refuses_loss: bool,
}

#[derive(Debug, Clone)]
enum Work {
    Merge(Arc<Bucket>, Section),
    Diff([(Arc<Bucket>, Vec<KeyedFile>); 2], Differences),
}

pub(crate) struct TaskRows {
    input: Input,
    kind: Option<RowKind>,
}

enum Input {
    Merged(MergedRows),
    /// `None` if no record of the file can pass.
    Unmerged(Option<Box<DataFileReader>>),
    Diff(DiffRows),
}

impl Bucket {
    pub(crate) fn of(bucket_files: &BucketFiles) -> Arc<Self> {
        Arc::new(Self {
            id: bucket_files.bucket.clone(),
            total_buckets: bucket_files.total_buckets,
            deletion_vector_files: bucket_files.deletion_vector_files.clone(),
            source: OnceLock::new(),
        })
    }

    fn source(&self, table: &TableLayout) -> Result<Arc<BucketSource>> {
        self.source
            .get_or_init(|| {
                BucketSource::stored(table, self.id.clone(), &self.deletion_vector_files)
            })
            .clone()
    }
}

impl ScanTask {
    pub(crate) fn merge(bucket: &Arc<Bucket>, section: Section, predicate: &Predicate) -> Self {
        Self::new(Work::Merge(bucket.clone(), section), predicate)
    }

    pub(crate) fn diff(
        states: [(Arc<Bucket>, Vec<KeyedFile>); 2],
        shown: Differences,
        predicate: &Predicate,
    ) -> Self {
        Self::new(Work::Diff(states, shown), predicate)
    }

    fn new(work: Work, predicate: &Predicate) -> Self {
        Self { work, predicate: predicate.clone(), indexed: None, kind: None, refuses_loss: false }
    }

    pub(crate) fn narrowed_by(self, indexed: Option<Predicate>) -> Self {
        Self { indexed, ..self }
    }

    pub(crate) fn is_diff(&self) -> bool {
        matches!(self.work, Work::Diff(..))
    }

    pub(crate) fn bucket(&self) -> &BucketId {
        match &self.work {
            Work::Merge(bucket, _) | Work::Diff([(bucket, _), _], _) => &bucket.id,
        }
    }

    /// Whether each of its records is a row, as far as the metadata tells.
    pub(crate) fn keeps_every_record(&self, table: &TableLayout) -> bool {
        let (Work::Merge(bucket, _), [file]) = (&self.work, &self.files()[..]) else {
            return false;
        };
        (!table.record_layout().has_key() || file.level > 0 && file.delete_row_count == Some(0))
            && !bucket.deletion_vector_files.iter().any(|vectors| vectors.covers(file))
    }

    pub(crate) fn files(&self) -> Vec<&DataFileMeta> {
        match &self.work {
            Work::Merge(_, section) => section.files().map(|file| &*file.meta).collect(),
            Work::Diff(states, _) => {
                states.iter().flat_map(|(_, files)| files).map(|file| &*file.meta).collect()
            }
        }
    }

    /// The files that give this task again, unless it is a diff.
    pub(crate) fn to_split(&self) -> Option<BucketFiles> {
        let Work::Merge(bucket, section) = &self.work else { return None };
        Some(BucketFiles {
            bucket: bucket.id.clone(),
            total_buckets: bucket.total_buckets,
            files: section.files().map(|file| file.meta.clone()).collect(),
            deletion_vector_files: bucket.deletion_vector_files.clone(),
        })
    }

    /// The pushdown's lanes are for all of the task's runs together.
    pub(crate) fn open(
        self,
        table: &TableLayout,
        merger: &Merger,
        pushdown: &Pushdown,
        retracts: Retracts,
    ) -> Result<TaskRows> {
        let mut pushdown = self.pushdown(pushdown);
        if let Some(indexed) = self.indexed.as_ref().filter(|_| !self.refuses_loss)
            && let Some(keys) = candidate_keys(table, self.bucket(), &self.files(), indexed)?
        {
            pushdown.predicate = Predicate::All(vec![pushdown.predicate, keys]);
        }
        let merger = merger.with_pushdown(pushdown);
        let retracts = if self.kind.is_some() { Retracts::Drop } else { retracts };
        let input = match self.work {
            Work::Merge(bucket, section) => {
                Input::Merged(merger.merge_section(&bucket.source(table)?, &section, retracts)?)
            }
            Work::Diff([before, after], shown) => {
                let shown = Differences { gone: shown.gone && retracts == Retracts::Keep, ..shown };
                let states =
                    [(before.0.source(table)?, before.1), (after.0.source(table)?, after.1)];
                Input::Diff(DiffRows::new(&merger, states, shown)?)
            }
        };
        Ok(TaskRows { input, kind: self.kind })
    }

    /// For a task that [keeps every record](Self::keeps_every_record), and so needs no keys.
    pub(crate) fn open_unmerged(
        self,
        table: &TableLayout,
        layout: &RecordLayout,
        pushdown: &Pushdown,
    ) -> Result<TaskRows> {
        let reader = self.pushdown(pushdown).open(table, self.bucket(), self.files()[0], layout)?;
        Ok(TaskRows { input: Input::Unmerged(reader.map(Box::new)), kind: self.kind })
    }

    fn pushdown(&self, shared: &Pushdown) -> Pushdown {
        let run_count = match &self.work {
            Work::Merge(_, section) => section.runs().len(),
            Work::Diff(..) => usize::MAX,
        };
        Pushdown {
            predicate: self.predicate.clone(),
            lane_count: shared.lane_count.div_ceil(run_count),
            refuses_loss: self.refuses_loss,
            ..shared.clone()
        }
    }
}

impl TaskRows {
    pub(crate) fn next_rows(&mut self) -> Result<Option<PickedRows>> {
        let rows = match &mut self.input {
            Input::Merged(merged) => merged.next_rows()?,
            Input::Unmerged(Some(reader)) => reader.next_batch()?.map(PickedRows::all),
            Input::Unmerged(None) => None,
            Input::Diff(diff) => diff.next_rows()?,
        };
        Ok(rows.map(|rows| match self.kind {
            Some(kind) => {
                let kinds = Int8Array::from_value(kind as i8, rows.row_count());
                rows.with_column(RecordLayout::KIND, Arc::new(kinds))
            }
            None => rows,
        }))
    }
}

/// Merged tasks, with their live rows as changes of one kind.
pub(crate) fn as_changes(kind: RowKind, tasks: Vec<ScanTask>) -> Vec<ScanTask> {
    tasks.into_iter().map(|task| ScanTask { kind: Some(kind), ..task }).collect()
}

/// Tasks that are read as of `snapshot`. If a column has narrowed since, the table never had a
/// wrapped or cut value at that time, and so none may be given.
pub(crate) fn guard_narrowed(
    table: &TableLayout,
    snapshot: &Snapshot,
    mut tasks: Vec<ScanTask>,
) -> Result<Vec<ScanTask>> {
    let schema = table.schemas().get(snapshot.schema_id)?;
    if schema.id < table.schema().id && table.schema().narrowed_since(&schema).next().is_some() {
        for task in &mut tasks {
            task.refuses_loss = true;
        }
    }
    Ok(tasks)
}

pub(crate) fn tasks_of<T>(
    all: impl IntoIterator<Item = T>,
    mut tasks: impl FnMut(T) -> Result<Vec<ScanTask>>,
) -> Result<Vec<ScanTask>> {
    all.into_iter().try_fold(Vec::new(), |mut so_far, next| {
        so_far.extend(tasks(next)?);
        Ok(so_far)
    })
}
