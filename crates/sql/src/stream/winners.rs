//! The state of a deduplication or a top N: the first rows of each partition, with their ROW_NUMBER.
//!
//! A refresh ranks the changes together with the stored rows of their partitions, and a row that goes
//! before an equal one that is there. If none of the first rows is one that goes, they are the new first
//! rows. Otherwise the next best is unknown, and that partition is ranked anew from its input.

use std::sync::Arc;

use alluvium_core::{Result, RowKind};
use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::{concat_batches, filter_record_batch};
use arrow::datatypes::{DataType, Int64Type};
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, cast, ident, lit};
use indexmap::IndexSet;

use super::key_groups::for_each_key;
use super::plans::{self, WEIGHT, columns, in_chunks, numbered, project, weighted};
use super::refresh::{Refresh, Version};
use super::relation::Rank;
use super::state_table::{Shape, StateTable};
use crate::error::own;

#[derive(Debug)]
pub(super) struct Winners {
    pub rank: Arc<Rank>,
    pub limit: u64,
    /// The columns of the stored rows: the partition, the number, and the input's other columns.
    names: Vec<String>,
    partition_count: usize,
}

impl Winners {
    /// `None` unless the ranking is one ROW_NUMBER whose partition is columns.
    pub(super) fn new(rank: &Arc<Rank>, limit: u64) -> Option<Self> {
        let [Expr::Alias(number)] = &rank.functions[..] else { return None };
        if !matches!(&*number.expr, Expr::WindowFunction(own) if own.fun.name() == "row_number") {
            return None;
        }
        let partition = rank.partition.iter().map(|own| Some(own.try_as_col()?.name.clone()));
        let mut names = partition.collect::<Option<IndexSet<_>>>()?;
        let partition_count = names.len();
        names.insert(number.name.clone());
        names.extend(rank.input.columns.iter().cloned());
        Some(Self { rank: rank.clone(), limit, names: Vec::from_iter(names), partition_count })
    }

    /// With one row for each partition, that alone is the key, and can be looked up.
    pub(super) fn shape(&self, refresh: &Arc<Refresh>) -> PlanResult<Shape> {
        Ok(Shape {
            key_count: self.partition_count + usize::from(self.limit > 1),
            ..Shape::keyed(self.all(refresh)?.schema().inner().clone(), self.partition_count)
        })
    }

    pub(super) fn all(&self, refresh: &Arc<Refresh>) -> PlanResult<LogicalPlan> {
        self.first_rows(&self.rank, self.rank.input.rows(refresh, Version::After)?)
    }

    pub(super) fn follow(&self, refresh: &Arc<Refresh>, table: &mut StateTable) -> Result<()> {
        let Some(changes) = self.rank.input.changes(refresh).map_err(own)? else { return Ok(()) };
        let candidates = self.candidates(refresh, changes, table).map_err(own)?;
        let partition = Vec::from_iter(0..self.partition_count);
        let stored = Vec::from_iter(0..self.names.len());
        let mut doubtful = Vec::new();
        let mut doubtful_size_bytes = 0;
        for_each_key(refresh.runner.rows(&candidates)?, &partition, |rows, partitions| {
            let weights = rows.column(stored.len()).as_primitive::<Int64Type>().values();
            let mut kinds = Vec::new();
            let mut is_written = Vec::new();
            for own in partitions {
                let weights = &weights[own.clone()];
                let kind = if weights.contains(&-1) { RowKind::Delete } else { RowKind::Insert };
                let has_change = weights.iter().any(|weight| *weight != 0);
                is_written.resize(own.end, has_change);
                kinds.extend(std::iter::repeat_n(kind, if has_change { own.len() } else { 0 }));
            }
            let rows = filter_record_batch(&rows.project(&stored)?, &is_written.into())?;
            table.write(&rows, Some(&kinds))?;
            let goes =
                BooleanArray::from_iter(kinds.iter().map(|own| Some(*own == RowKind::Delete)));
            if goes.true_count() > 0 {
                let keys = filter_record_batch(&rows.project(&partition)?, &goes)?;
                doubtful_size_bytes += refresh.runner.measure(&keys);
                doubtful.push(keys);
            }
            if doubtful_size_bytes > refresh.runner.chunk_size_bytes() {
                doubtful_size_bytes = 0;
                self.rank_anew(refresh, &std::mem::take(&mut doubtful), table)?;
            }
            Ok(())
        })?;
        self.rank_anew(refresh, &doubtful, table)
    }

    /// The first rows among the changes and the stored rows, which have weight 0, by partition.
    fn candidates(
        &self,
        refresh: &Arc<Refresh>,
        changes: LogicalPlan,
        table: &StateTable,
    ) -> PlanResult<LogicalPlan> {
        let partition = &self.names[..self.partition_count];
        let keys = numbered("key", partition.len());
        let touched = plans::sorted_distinct(changes.clone(), columns(partition), &keys)?;
        let relation = table.stored.clone();
        let own = refresh.clone();
        let stored = in_chunks(&refresh.runner, touched, move |keys| {
            let partition = columns(&relation.columns[..keys.num_columns()]);
            relation.rows_among(&own, Version::After, &partition, keys)
        })?;
        let stored = weighted(project(stored, columns(&table.stored.columns), &self.names)?, 0)?;
        let input = &self.rank.input.columns;
        let [stored, changes] = [stored, changes].map(|own| project(own, columns(input), input));
        let both = LogicalPlanBuilder::new(stored?).union(changes?)?.build()?;
        let first = self.first_rows(&self.rank.breaking_ties_by(&[WEIGHT.into()]), both)?;
        plans::sorted(first, partition)
    }

    fn rank_anew(
        &self,
        refresh: &Arc<Refresh>,
        partitions: &[RecordBatch],
        table: &mut StateTable,
    ) -> Result<()> {
        let Some(first) = partitions.first() else { return Ok(()) };
        let keys = concat_batches(first.schema_ref(), partitions)?;
        let partition = columns(&self.names[..self.partition_count]);
        let rows = self.rank.input.rows_among(refresh, Version::After, &partition, &keys);
        let rows = rows.and_then(|rows| self.first_rows(&self.rank, rows)).map_err(own)?;
        refresh.runner.rows(&rows)?.try_for_each(|batch| table.write(&batch?, None))
    }

    /// They have the stored columns, and then the rows' weight if they had one.
    fn first_rows(&self, rank: &Rank, rows: LogicalPlan) -> PlanResult<LogicalPlan> {
        let number = ident(&self.names[self.partition_count]);
        let first = plans::filter(rank.over(rows)?, number.clone().lt_eq(lit(self.limit)))?;
        let mut values = columns(&self.names);
        values[self.partition_count] = cast(number, DataType::Int64);
        project(first, values, &self.names)
    }
}
