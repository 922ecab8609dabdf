//! Joins each batch to the rows that have its keys.
//!
//! The hash join that was planned still does the joining, with the batch on one side and the rows
//! that were found in place of the scan. So every type of join and condition keeps its meaning, and
//! a lookup need only find no fewer rows than match.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use alluvium_core::options::ScanMode;
use alluvium_core::{Error, Field, Predicate, Result};
use alluvium_read::TableLookup;
use arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use arrow::compute::{cast, filter_record_batch, take_record_batch};
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinSide, internal_datafusion_err};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::{DataFusionError, Result as PlanResult};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::EmissionType;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning,
    PlanProperties,
};
use futures_util::{TryStreamExt, stream};

use super::filters::{distinct_positions, listed};
use super::scan::PaimonScan;
use crate::error::{external, own};
use crate::types::assignment::truncated;
use crate::types::plain_types::relabelled;

#[derive(Debug, Clone)]
pub(super) struct LookupJoin {
    probe: Arc<dyn ExecutionPlan>,
    planned: Arc<dyn ExecutionPlan>,
    table_side: JoinSide,
    scan: PaimonScan,
    way: Way,
    /// The columns that are sought, each with its values in the probing rows.
    keys: Vec<(Field, Arc<dyn PhysicalExpr>)>,
    properties: Arc<PlanProperties>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Way {
    /// Point lookups of the whole primary key.
    Key,
    /// A scan whose filter the bitmap indexes answer.
    Index,
}

/// One partition's state.
struct Prober {
    join: LookupJoin,
    /// `None` if an index finds the rows.
    lookup: Option<TableLookup>,
    mode: ScanMode,
    predicate: Predicate,
}

impl LookupJoin {
    pub(super) fn new(
        planned: Arc<dyn ExecutionPlan>,
        table_side: JoinSide,
        scan: PaimonScan,
        way: Way,
        keys: Vec<(Field, Arc<dyn PhysicalExpr>)>,
    ) -> Self {
        let probe = planned.children()[usize::from(table_side == JoinSide::Left)].clone();
        Self {
            properties: properties(&planned, &probe),
            probe,
            planned,
            table_side,
            scan,
            way,
            keys,
        }
    }

    fn prober(&self) -> Result<Prober> {
        let request = &self.scan.request;
        let source = &self.scan.source;
        let predicate = request
            .filter
            .as_ref()
            .map(|filter| filter.bind(&source.fields))
            .transpose()?
            .unwrap_or_default();
        let mut columns = request.columns.clone().unwrap_or_default();
        for name in predicate.tests().into_iter().map(|test| &test.field.name) {
            columns.extend((!columns.contains(name)).then(|| name.clone()));
        }
        let (mode, refresh_interval) = match &request.options.mode {
            // An endless join follows the table, as Flink's does.
            ScanMode::Pinned(_) if self.probe.boundedness().is_unbounded() => {
                (&ScanMode::LatestFull, Duration::ZERO)
            }
            mode => (mode, Duration::MAX),
        };
        let lookup = match self.way {
            Way::Key => Some(source.table.lookup_in(mode, Some(&columns), refresh_interval)?),
            Way::Index => None,
        };
        Ok(Prober { join: self.clone(), lookup, mode: mode.clone(), predicate })
    }

    /// The rows of keys are the side that is built, so that the probing rows keep their order. An index
    /// may find too many for that.
    fn join_of(
        &self,
        probes: RecordBatch,
        found: Arc<dyn ExecutionPlan>,
    ) -> PlanResult<Arc<dyn ExecutionPlan>> {
        let planned = self
            .planned
            .downcast_ref::<HashJoinExec>()
            .ok_or_else(|| internal_datafusion_err!("no hash join"))?;
        let is_left = self.table_side == JoinSide::Left;
        let replace_scan = |node: Arc<dyn ExecutionPlan>| {
            if node.is::<PaimonScan>() {
                Ok(Transformed::yes(found.clone()))
            } else {
                Ok(Transformed::no(node))
            }
        };
        let table = if is_left { &planned.left } else { &planned.right }
            .clone()
            .transform_up(replace_scan)
            .data()?;
        let inputs =
            if is_left { vec![table, in_memory(probes)?] } else { vec![in_memory(probes)?, table] };
        let join = planned
            .builder()
            .reset_state()
            .with_partition_mode(PartitionMode::CollectLeft)
            .with_new_children(inputs)?
            .build()?;
        if is_left == (self.way == Way::Key) {
            Ok(Arc::new(join))
        } else {
            join.swap_inputs(PartitionMode::CollectLeft)
        }
    }
}

fn in_memory(rows: RecordBatch) -> PlanResult<Arc<dyn ExecutionPlan>> {
    Ok(MemorySourceConfig::try_new_exec(&[vec![rows.clone()]], rows.schema(), None)?)
}

fn properties(
    planned: &Arc<dyn ExecutionPlan>,
    probe: &Arc<dyn ExecutionPlan>,
) -> Arc<PlanProperties> {
    Arc::new(PlanProperties::new(
        EquivalenceProperties::new(planned.schema()),
        Partitioning::UnknownPartitioning(probe.output_partitioning().partition_count()),
        EmissionType::Incremental,
        probe.boundedness(),
    ))
}

impl Prober {
    fn find(&self, keys: Vec<ArrayRef>) -> Result<Arc<dyn ExecutionPlan>> {
        // A value that does not fit its column becomes null or another value, and so matches no row.
        let fit = |((field, _), values): (&(Field, _), ArrayRef)| {
            let kind = &field.data_type.kind;
            Ok((field.name.clone(), truncated(&cast(&values, &kind.to_arrow())?, kind)?))
        };
        let keys = RecordBatch::try_from_iter(
            self.join.keys.iter().zip(keys).map(fit).collect::<Result<Vec<_>>>()?,
        )?;
        match &self.lookup {
            Some(lookup) => in_memory(self.look_up(lookup, &keys)?).map_err(own),
            None => {
                let fields = self.join.keys.iter().map(|(field, _)| field);
                let listed =
                    fields.zip(keys.columns()).map(|(field, values)| listed(field, values));
                let filter = listed.reduce(|first, second| Ok(first?.and(second?)));
                let filter = filter.ok_or_else(|| Error::internal("no column is sought"))??;
                Ok(Arc::new(self.join.scan.narrowed(filter, self.mode.clone())?))
            }
        }
    }

    fn look_up(&self, lookup: &TableLookup, keys: &RecordBatch) -> Result<RecordBatch> {
        let firsts = distinct_positions(keys.columns(), keys.num_rows())?;
        let found = lookup.get(&take_record_batch(keys, &firsts)?)?.rows;
        let passes = self.predicate.evaluate(found.num_rows(), &|field| {
            found
                .column_by_name(&field.name)
                .cloned()
                .ok_or_else(|| Error::internal("a tested column is not looked up"))
        })?;
        relabelled(
            &filter_record_batch(&found, &BooleanArray::new(passes, None))?,
            &self.join.scan.schema(),
        )
    }

    async fn join(
        self: Arc<Self>,
        probes: RecordBatch,
        task: Arc<TaskContext>,
    ) -> PlanResult<SendableRecordBatchStream> {
        let keys = self
            .join
            .keys
            .iter()
            .map(|(_, key)| key.evaluate(&probes)?.into_array(probes.num_rows()));
        let keys = keys.collect::<PlanResult<_>>()?;
        let prober = self.clone();
        let found = SpawnedTask::spawn_blocking(move || prober.find(keys)).join_unwind().await;
        let found = found
            .map_err(|error| DataFusionError::ExecutionJoin(error.into()))?
            .map_err(external)?;
        self.join.join_of(probes, found)?.execute(0, task)
    }
}

impl DisplayAs for LookupJoin {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let keys: Vec<_> =
            self.keys.iter().map(|(field, key)| format!("{} = {key}", field.name)).collect();
        let way = if self.way == Way::Key { "on" } else { "index" };
        write!(f, "PaimonLookupJoin: {way}=[{}], ", keys.join(", "))?;
        self.scan.describe(f)
    }
}

impl ExecutionPlan for LookupJoin {
    fn name(&self) -> &str {
        "PaimonLookupJoin"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.probe]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> PlanResult<TreeNodeRecursion>,
    ) -> PlanResult<TreeNodeRecursion> {
        self.planned.apply_expressions(visit)
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> PlanResult<Arc<dyn ExecutionPlan>> {
        let probe = children.swap_remove(0);
        Ok(Arc::new(Self {
            properties: properties(&self.planned, &probe),
            probe,
            ..Self::clone(&self)
        }))
    }

    fn execute(
        &self,
        partition: usize,
        task: Arc<TaskContext>,
    ) -> PlanResult<SendableRecordBatchStream> {
        let prober = Arc::new(self.prober().map_err(external)?);
        // The rows of one batch's keys are in memory together, and may be much wider than it.
        let key_count = prober.lookup.as_ref().map(TableLookup::batch_key_count).transpose();
        let step = key_count.map_err(external)?.unwrap_or(usize::MAX);
        let step = step.min(task.session_config().batch_size());
        let pieces = move |batch: RecordBatch| {
            let starts = (0..batch.num_rows()).step_by(step);
            stream::iter(starts.map(move |at| Ok(batch.slice(at, step.min(batch.num_rows() - at)))))
        };
        let probes = self.probe.execute(partition, task.clone())?.map_ok(pieces).try_flatten();
        let joined =
            probes.and_then(move |batch| prober.clone().join(batch, task.clone())).try_flatten();
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), joined)))
    }
}
