use std::sync::Arc;

use alluvium_core::options::{ScanMode, ScanOptions};
use alluvium_core::{Cancellation, Error, ErrorKind, Field, Filter, Predicate, Result};
use alluvium_format::{RecordLayout, Snapshot};
use alluvium_mergetree::Retracts;
use alluvium_meta::{BucketFiles, LoadedTable};
use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;

use super::buckets::warn_of_hidden;
use super::changes;
use super::history::State;
use super::pruning::Pruner;
use super::task_list::TaskList;
use crate::inspect::system;
use crate::output::{Output, chosen_fields, row_kind_field};
use crate::task::tasks_of;
use crate::{ScanPlan, SystemTable};

/// A batch read.
#[derive(Debug, Clone)]
pub struct ScanRequest {
    /// The `scan.*` and `incremental-between*` options, which choose the snapshots.
    pub options: ScanOptions,
    /// `None` for the table itself.
    pub system_table: Option<SystemTable>,
    /// Files that are read in place of a snapshot's.
    pub files: Option<(Arc<[BucketFiles]>, FileReading)>,
    /// The columns, in the order of the result; `None` for all.
    pub columns: Option<Vec<String>>,
    /// Columns of a table's rows whose strings are wanted as views.
    pub view_names: Vec<String>,
    /// It may test columns that are not returned.
    pub filter: Option<Filter>,
    /// The most rows to return, counted after the filter.
    pub limit: Option<usize>,
    /// The rows are about to be changed, so none stays out of sight for want of a compaction.
    /// Without a key, their sequence numbers tell their places in their files.
    pub is_for_row_level_change: bool,
    /// Checked before each batch.
    pub cancellation: Cancellation,
}

/// What a read makes of some given files.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileReading {
    /// Every record as it is, retractions too.
    Records,
    /// One merged record for each key, retractions too.
    Keys,
    /// The merged rows.
    Rows,
}

impl ScanRequest {
    /// Every row and column.
    pub fn new(options: ScanOptions) -> Self {
        Self {
            options,
            system_table: None,
            files: None,
            columns: None,
            view_names: Vec::new(),
            filter: None,
            limit: None,
            is_for_row_level_change: false,
            cancellation: Cancellation::default(),
        }
    }

    /// The columns that it can choose from.
    pub fn fields(&self, table: &Arc<LoadedTable>) -> Result<Vec<Field>> {
        match (self.system_table.filter(|table| !table.has_rows_of_table()), &self.options.mode) {
            (Some(table), _) => system::fields(table),
            (None, ScanMode::Between(..)) => Ok(self.row_fields(table)),
            (None, mode) => Ok(self.row_fields(&*State::of(table, mode)?.table(table)?)),
        }
    }

    /// Opens no data file.
    pub fn plan(&self, table: &Arc<LoadedTable>) -> Result<ScanPlan> {
        if let Some((files, reading)) = &self.files {
            return self.plan_tasks(table, |pruner| {
                let tasks = tasks_of(pruner.buckets(files.to_vec())?, |own| match reading {
                    FileReading::Records => pruner.unmerged(own),
                    FileReading::Keys | FileReading::Rows => pruner.merged(own),
                })?;
                Ok(TaskList::of(table.layout(), tasks))
            });
        }
        if let (ScanMode::Between(start, end), None | Some(SystemTable::AuditLog)) =
            (&self.options.mode, self.system_table)
        {
            return self.plan_tasks(table, |pruner| {
                let tasks = changes::between(pruner, [start, end], &self.options, self.retracts())?;
                Ok(TaskList::of(table.layout(), tasks))
            });
        }
        let state = State::of(table, &self.options.mode)?;
        let table = &state.table(table)?;
        loop {
            let snapshot = state.snapshot(table)?;
            let read = match self.system_table.filter(|table| !table.has_rows_of_table()) {
                Some(system_table) => system::rows(system_table, table, snapshot.as_ref())
                    .and_then(|(fields, rows)| self.plan_metadata(&fields, &rows)),
                None => {
                    let table = &super::history::keyed_as(table, snapshot.as_ref())?;
                    self.plan_tasks(table, |pruner| self.tasks(pruner, &state, snapshot.as_ref()))
                }
            };
            match (read, &state, snapshot) {
                // It was the latest, and has expired already.
                (Err(error), State::Latest { .. }, Some(snapshot))
                    if error.kind() == ErrorKind::NotFound
                        && !table.snapshots().has(&snapshot.identity())? => {}
                (read, ..) => return read,
            }
        }
    }

    /// Reads one of [`ScanPlan::splits`], and no manifest.
    pub fn plan_split(
        &self,
        table: &Arc<LoadedTable>,
        bucket_files: BucketFiles,
    ) -> Result<ScanPlan> {
        self.plan_tasks(table, |pruner| {
            Ok(TaskList::of(table.layout(), pruner.merged(bucket_files)?))
        })
    }

    fn row_fields(&self, table: &LoadedTable) -> Vec<Field> {
        let columns = table.schema().fields.iter().cloned();
        let number = table.layout().record_layout().fields()[RecordLayout::SEQUENCE_NUMBER].clone();
        if self.system_table == Some(SystemTable::AuditLog) {
            let number = self.options.shows_sequence_numbers.then_some(number);
            return [row_kind_field()].into_iter().chain(number).chain(columns).collect();
        }
        columns
            .chain(
                (self.is_for_row_level_change && !table.layout().record_layout().has_key())
                    .then_some(number),
            )
            .collect()
    }

    fn retracts(&self) -> Retracts {
        if self.system_table == Some(SystemTable::AuditLog)
            || matches!(self.files, Some((_, FileReading::Records | FileReading::Keys)))
        {
            Retracts::Keep
        } else {
            Retracts::Drop
        }
    }

    fn plan_tasks(
        &self,
        table: &Arc<LoadedTable>,
        plan: impl FnOnce(&mut Pruner) -> Result<TaskList>,
    ) -> Result<ScanPlan> {
        let fields = self.row_fields(table);
        let predicate = self.predicate(&fields)?;
        let fields = chosen_fields(&fields, self.columns.as_deref())?;
        let mut pruner = Pruner::new(table, &predicate)?;
        let tasks = plan(&mut pruner)?;
        Ok(ScanPlan::of_tasks(
            &pruner,
            tasks,
            Output {
                fields,
                view_names: self.view_names.clone(),
                predicate,
                retracts: self.retracts(),
                limit: self.limit,
                cancellation: self.cancellation.clone(),
            },
        ))
    }

    fn tasks(
        &self,
        pruner: &mut Pruner,
        state: &State,
        snapshot: Option<&Snapshot>,
    ) -> Result<TaskList> {
        let table = pruner.table().clone();
        let newer = snapshot.filter(|snapshot| snapshot.schema_id > table.schema().id);
        newer.map_or(Ok(()), |snapshot| table.check_merges_alike(snapshot))?;
        let is_optimized = self.system_table == Some(SystemTable::ReadOptimized)
            && table.layout().record_layout().has_key();
        let least_level = if is_optimized { table.options().compaction.level_count - 1 } else { 0 };
        let state = state.clone();
        let hides_uncompacted = !self.is_for_row_level_change;
        let tasks = TaskList::of_snapshot(pruner, snapshot, move |pruner, mut bucket| {
            bucket.files.retain(|file| file.level >= least_level && state.shows(file));
            if hides_uncompacted {
                pruner.hidden_count += bucket.hide_uncompacted(table.options());
            }
            pruner.merged(bucket)
        })?;
        warn_of_hidden(pruner.hidden_count);
        Ok(tasks)
    }

    fn plan_metadata(&self, fields: &[Field], rows: &RecordBatch) -> Result<ScanPlan> {
        let position = |field: &Field| field.id as usize;
        let passes = self.predicate(fields)?.evaluate(rows.num_rows(), &|field| {
            Ok::<_, Error>(rows.column(position(field)).clone())
        })?;
        let columns: Vec<_> =
            chosen_fields(fields, self.columns.as_deref())?.iter().map(position).collect();
        let rows = filter_record_batch(&rows.project(&columns)?, &BooleanArray::new(passes, None))?;
        Ok(ScanPlan::of_rows(rows.slice(0, rows.num_rows().min(self.limit.unwrap_or(usize::MAX)))))
    }

    fn predicate(&self, fields: &[Field]) -> Result<Predicate> {
        self.filter.as_ref().map_or_else(|| Ok(Predicate::default()), |filter| filter.bind(fields))
    }
}
