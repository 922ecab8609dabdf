//! A Paimon table as DataFusion sees it.

mod binlog;
mod computed;
mod filters;
mod grouped_views;
mod lookup_join;
mod lookup_rule;
mod scan;

use std::sync::Arc;

use alluvium::{SystemTable, Table};
use alluvium_core::options::{Access, ScanMode};
use alluvium_core::{Field, Filter, Result, arrow_schema, with_views};
use alluvium_meta::BucketFiles;
use alluvium_read::{FileReading, ScanRequest};
use alluvium_write::RowNumbers;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{Column, Statistics};
use datafusion::error::{DataFusionError, Result as PlanResult};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;

use crate::error::external;
use crate::types::time_zone::TimeZone;
pub(crate) use binlog::binlog;
pub(crate) use computed::{Outlet, computed_table};
pub(crate) use filters::{distinct_positions, listed};
pub(crate) use grouped_views::with_grouped_views;
pub use lookup_rule::with_lookup_joins;
use scan::PaimonScan;

/// A [`TableProvider`] with the columns that its table had when it was made. Each scan reads the
/// latest snapshot, or what the table's `scan.*` options say.
///
/// ```
/// use alluvium_sql::PaimonTable;
/// use alluvium_sql::datafusion::prelude::SessionContext;
///
/// # let warehouse = tempfile::tempdir()?;
/// # let definition = alluvium::TableDefinition::from_columns([("id", "BIGINT")])?;
/// # let table = alluvium::Catalog::open(warehouse.path())?.create_table("orders", definition)?;
/// let context = SessionContext::new();
/// context.register_table("orders", std::sync::Arc::new(PaimonTable::new(table)?))?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone)]
pub struct PaimonTable {
    table: Table,
    request: ScanRequest,
    fields: Arc<[Field]>,
    schema: SchemaRef,
    /// If so, the last column has them.
    row_numbers: Option<Arc<RowNumbers>>,
    pub(crate) role: Role,
    /// The column after `FOR SYSTEM_TIME AS OF`, in a lookup join.
    pub(crate) as_of: Option<Column>,
    /// The columns that tell its rows apart, if its key does not stay with a row.
    pub(crate) identity: Option<Vec<String>>,
}

/// What a table's new snapshots mean to a query that is kept current.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// Nothing, as the query names a state of it.
    Fixed,
    /// Its changes change the result.
    Followed,
    /// Other tables' changes are joined with it as it then is.
    LookedUp,
}

impl PaimonTable {
    /// The table's rows.
    pub fn new(table: Table) -> Result<Self> {
        Self::of_request(ScanRequest::new(table.scan_options()?), table)
    }

    /// One of its system tables.
    pub fn system_table(table: Table, system_table: SystemTable) -> Result<Self> {
        let request = ScanRequest::new(table.scan_options()?);
        Self::of_request(ScanRequest { system_table: Some(system_table), ..request }, table)
    }

    pub(crate) fn of_request(request: ScanRequest, table: Table) -> Result<Self> {
        table.check_support(Access::Read)?;
        let fields = table.fields_of(&request)?;
        Ok(Self {
            schema: arrow_schema(&fields),
            fields: fields.into(),
            table,
            request,
            row_numbers: None,
            role: Role::Fixed,
            as_of: None,
            identity: None,
        })
    }

    pub(crate) fn in_zone(self, zone: &TimeZone) -> Self {
        Self { schema: zone.label(&self.schema), ..self }
    }

    fn with_views(mut self, names: Vec<String>) -> Self {
        self.schema = with_views(&self.schema, &names);
        self.request.view_names = names;
        self
    }

    pub(crate) fn numbered(self, row_numbers: Option<Arc<RowNumbers>>) -> Self {
        Self { row_numbers, ..self }
    }

    pub(crate) fn in_role(self, role: Role) -> Self {
        Self { role, ..self }
    }

    /// The rows of a snapshot, or none.
    pub(crate) fn at(&self, snapshot_id: Option<i64>) -> Self {
        let mut pinned = self.clone();
        pinned.request.options.mode = ScanMode::Pinned(snapshot_id);
        pinned
    }

    pub(crate) fn of_files(&self, files: &[BucketFiles], reading: FileReading) -> Arc<Self> {
        let mut own = self.clone();
        own.request.files = Some((files.into(), reading));
        own.into()
    }

    pub(crate) fn filtered(mut self, filter: Option<Filter>) -> Self {
        self.request.filter = filter;
        self
    }

    pub(crate) fn table(&self) -> &Table {
        &self.table
    }

    pub(crate) fn mode(&self) -> &ScanMode {
        &self.request.options.mode
    }

    pub(crate) fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn filter(&self, expression: &Expr) -> Option<Filter> {
        let stored = &self.fields[..self.fields.len() - usize::from(self.row_numbers.is_some())];
        filters::translate(expression).filter(|filter| filter.bind(stored).is_ok())
    }

    /// The columns whose rows a bitmap index finds.
    pub(crate) fn indexed_columns(&self) -> impl Iterator<Item = &String> {
        let is_plain = self.request.system_table.is_none() && self.row_numbers.is_none();
        let columns = self.table.options().file_index.bitmap_columns.iter();
        columns.filter(move |_| is_plain).map(|&own| &self.table.schema().fields[own].name)
    }

    /// Whether point lookups find the rows that a scan would.
    pub(crate) fn has_lookups(&self) -> bool {
        let request = &self.request;
        self.table.kind().has_key()
            && request.system_table.is_none()
            && request.files.is_none()
            && !matches!(request.options.mode, ScanMode::Between(..))
            && !(request.is_for_row_level_change && self.table.options().reads_without_level0())
    }
}

#[async_trait]
impl TableProvider for PaimonTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> PlanResult<Vec<TableProviderFilterPushDown>> {
        let support = |expression: &&Expr| match self.filter(expression) {
            Some(_) => TableProviderFilterPushDown::Exact,
            None => TableProviderFilterPushDown::Unsupported,
        };
        Ok(filters.iter().map(support).collect())
    }

    fn statistics(&self) -> Option<Statistics> {
        let plan = self.table.plan(&self.request).ok()?;
        Some(scan::statistics(&plan, &self.schema, false))
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&[usize]>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> PlanResult<Arc<dyn ExecutionPlan>> {
        let columns = projection.map_or_else(|| (0..self.fields.len()).collect(), <[_]>::to_vec);
        let source = self.clone();
        let filters = filters.to_vec();
        let partition_count = state.config().target_partitions();
        let planning = SpawnedTask::spawn_blocking(move || {
            PaimonScan::new(source, &columns, &filters, limit, partition_count)
        });
        let scan = planning
            .join_unwind()
            .await
            .map_err(|error| DataFusionError::ExecutionJoin(error.into()))?;
        Ok(Arc::new(scan.map_err(external)?))
    }
}
