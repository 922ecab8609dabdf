//! The plan node that reads a table, in as many partitions as are worth a thread.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use alluvium_core::options::{ScanMode, TableKind};
use alluvium_core::{Filter, Result};
use alluvium_read::{Pruning, ScanPlan, ScanRequest, TaskOutline, Threads};
use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result as PlanResult;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::Expr;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, StatisticsArgs,
};

use super::PaimonTable;
use crate::execution::blocking_stream::blocking_stream;
use crate::types::plain_types::relabelled;

/// Less is read before a second partition would pay.
const MIN_PARTITION_SIZE_BYTES: u64 = 1 << 20;
/// The size of a value whose type has no fixed size.
const GUESSED_VALUE_SIZE_BYTES: usize = 32;

#[derive(Debug, Clone)]
pub(super) struct PaimonScan {
    pub source: PaimonTable,
    /// The source's, with this scan's columns, filter and limit.
    pub request: ScanRequest,
    /// The filter, as EXPLAIN shows it.
    condition: Option<String>,
    plan: Arc<ScanPlan>,
    /// Each partition's tasks.
    partitions: Vec<Range<usize>>,
    properties: Arc<PlanProperties>,
}

impl PaimonScan {
    pub(super) fn new(
        source: PaimonTable,
        columns: &[usize],
        filters: &[Expr],
        limit: Option<usize>,
        max_partition_count: usize,
    ) -> Result<Self> {
        let request = ScanRequest {
            columns: Some(
                columns.iter().map(|&column| source.fields[column].name.clone()).collect(),
            ),
            filter: (filters.iter().filter_map(|filter| source.filter(filter)))
                .chain(source.request.filter.clone())
                .reduce(Filter::and),
            limit,
            ..source.request.clone()
        };
        let plan = source.table.plan(&request)?;
        let partition_count = if limit.is_some() { 1 } else { max_partition_count };
        let partitions =
            divide(&plan.outlines(), partition_count, source.table.kind() == TableKind::Queue);
        let properties = PlanProperties::new(
            EquivalenceProperties::new(source.schema.project(columns)?.into()),
            Partitioning::UnknownPartitioning(partitions.len()),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        let condition = filters.iter().cloned().reduce(Expr::and).map(|all| all.to_string());
        Ok(Self {
            source,
            request,
            condition,
            plan: plan.into(),
            partitions,
            properties: properties.into(),
        })
    }

    /// The rows of a state that also pass `filter`, in one partition.
    pub(super) fn narrowed(&self, filter: Filter, mode: ScanMode) -> Result<Self> {
        let mut request = self.request.clone();
        request.filter = request.filter.into_iter().chain([filter]).reduce(Filter::and);
        request.options.mode = mode;
        let plan = self.source.table.plan(&request)?;
        let properties = PlanProperties::clone(&self.properties)
            .with_partitioning(Partitioning::UnknownPartitioning(1));
        Ok(Self {
            partitions: divide(&plan.outlines(), 1, false),
            plan: plan.into(),
            properties: properties.into(),
            request,
            ..self.clone()
        })
    }

    /// The most that it reads.
    pub(super) fn record_count(&self) -> usize {
        self.plan.pruning().records.total as usize
    }

    fn read(
        &self,
        partition: usize,
        send: &mut dyn FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let tasks = self.partitions[partition].clone();
        let schema = self.schema();
        let has_idle_threads = self.partitions.len() < self.source.table.context().thread_count();
        let threads = if has_idle_threads { Threads::Shared } else { Threads::Caller };
        let has_numbers = schema.fields().last() == self.source.schema.fields().last();
        let Some(numbers) = self.source.row_numbers.as_ref().filter(|_| has_numbers) else {
            return self
                .plan
                .read_tasks(tasks, threads)?
                .try_for_each(|batch| send(relabelled(&batch?, &schema)?));
        };
        self.plan.read_each(tasks, threads, |task, mut batches| {
            let file = numbers.index_of(task)?;
            batches.try_for_each(|batch| send(relabelled(&numbers.apply(file, batch?)?, &schema)?))
        })
    }

    /// The table, columns and filter.
    pub(super) fn describe(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let suffix = self.request.system_table.map(|table| format!("${table}")).unwrap_or_default();
        let columns = self.request.columns.as_deref().unwrap_or_default().join(", ");
        write!(f, "table={}{suffix}, columns=[{columns}]", self.source.table.name())?;
        if let Some(condition) = &self.condition {
            write!(f, ", filter={condition}")?;
        }
        Ok(())
    }
}

/// Consecutive tasks of about equal size. A queue's bucket stays whole, and so in order.
fn divide(tasks: &[TaskOutline], max_count: usize, keeps_buckets: bool) -> Vec<Range<usize>> {
    let size = |task: &TaskOutline| task.size_bytes;
    let total_size: u64 = tasks.iter().map(size).sum();
    let count = (total_size / MIN_PARTITION_SIZE_BYTES).clamp(1, max_count.max(1) as u64);
    let mut ranges = Vec::new();
    let mut start = 0;
    let mut size_so_far = 0;
    for (index, task) in tasks.iter().enumerate() {
        let is_past_share =
            (size_so_far + size(task) / 2) * count > total_size * (ranges.len() as u64 + 1);
        if is_past_share
            && index > start
            && !(keeps_buckets && tasks[index - 1].bucket == task.bucket)
        {
            ranges.push(std::mem::replace(&mut start, index)..index);
        }
        size_so_far += size(task);
    }
    ranges.push(start..tasks.len());
    ranges
}

pub(super) fn statistics(plan: &ScanPlan, schema: &Schema, is_guess: bool) -> Statistics {
    let (row_count, is_exact) = plan.row_count();
    let widths = schema
        .fields()
        .iter()
        .map(|field| field.data_type().primitive_width().unwrap_or(GUESSED_VALUE_SIZE_BYTES));
    let mut statistics = Statistics::new_unknown(schema)
        .with_num_rows(if is_exact && !is_guess {
            Precision::Exact(row_count)
        } else {
            Precision::Inexact(row_count)
        })
        .with_total_byte_size(Precision::Inexact(row_count.saturating_mul(widths.sum())));
    for (column, _) in statistics
        .column_statistics
        .iter_mut()
        .zip(schema.fields())
        .filter(|(_, field)| !field.is_nullable())
    {
        column.null_count = Precision::Exact(0);
    }
    statistics
}

impl DisplayAs for PaimonScan {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("PaimonScan: ")?;
        self.describe(f)?;
        if let Some(limit) = &self.request.limit {
            write!(f, ", limit={limit}")?;
        }
        let Pruning { manifests, buckets, files, .. } = self.plan.pruning();
        for (name, pruned) in [("manifests", manifests), ("buckets", buckets), ("files", files)] {
            write!(f, ", {name} skipped={} of {}", pruned.skipped, pruned.total)?;
        }
        write!(f, ", partitions={}", self.partitions.len())
    }
}

impl ExecutionPlan for PaimonScan {
    fn name(&self) -> &str {
        "PaimonScan"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> PlanResult<TreeNodeRecursion>,
    ) -> PlanResult<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> PlanResult<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        arguments: &StatisticsArgs,
    ) -> PlanResult<Arc<Statistics>> {
        let is_of_partition = arguments.partition().is_some() && self.partitions.len() > 1;
        Ok(statistics(&self.plan, &self.schema(), is_of_partition).into())
    }

    fn execute(
        &self,
        partition: usize,
        _: Arc<TaskContext>,
    ) -> PlanResult<SendableRecordBatchStream> {
        let scan = self.clone();
        let schema: SchemaRef = self.schema();
        Ok(blocking_stream(schema, move |send| scan.read(partition, send)))
    }
}
