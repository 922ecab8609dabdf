//! Finds what the names after FROM mean. Within a statement, a table stays at one snapshot.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use alluvium::{SystemTable, Table};
use alluvium_core::options::ScanMode;
use alluvium_core::{Error, ErrorKind, Result, TypeKind};
use alluvium_read::ScanRequest;
use arrow::array::AsArray;
use arrow::datatypes::TimestampMillisecondType;
use datafusion::catalog::TableProvider;
use datafusion::common::{self, DFSchema, TableReference};
use datafusion::datasource::provider_as_source;
use datafusion::error::Result as PlanResult;
use datafusion::execution::SessionState;
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::sql::sqlparser::ast::{self, ObjectName, TableFactor};
use parking_lot::Mutex;

use super::view_columns::{defined_names, with_view_columns};
use super::{Purpose, computed_columns, lateral_unnest, processing_time};
use crate::PaimonTable;
use crate::environment::Environment;
use crate::environment::namespace::{FullName, Place, Temporary, View};
use crate::error::{external, own};
use crate::provider::{Role, binlog};
use crate::sources::{Datagen, FileSpec};
use crate::syntax::{Column, CreateTable, Options, TableHints, name_of};
use crate::types::assignment::assign;
use crate::types::time_zone::TimeZone;

const MAX_VIEW_DEPTH: usize = 32;
/// With it, Flink looks rows up in only the newest partitions.
const DYNAMIC_PARTITION: &str = "lookup.dynamic-partition";

#[derive(Debug)]
pub(crate) struct Relations {
    environment: Environment,
    state: SessionState,
    zone: TimeZone,
    /// The views that are being planned, the innermost last.
    views: Mutex<Vec<ViewScope>>,
    /// The snapshot that the query reads, by each table's directory.
    snapshot_ids: Mutex<HashMap<String, Option<i64>>>,
    /// The table whose rows the statement changes.
    target: OnceLock<Arc<PaimonTable>>,
    has_endless_source: AtomicBool,
    purpose: Purpose,
    reads: Mutex<Reads>,
}

/// What names mean within a view.
#[derive(Debug)]
struct ViewScope {
    place: Place,
    is_stored: bool,
    /// The names that its own WITH clauses define, in lower case. Those of its reader must not count.
    defined: HashSet<String>,
}

/// What a query has been found to read.
#[derive(Debug, Default)]
struct Reads {
    /// Each table and view, with all that decides its rows.
    descriptions: Vec<String>,
    follows_table: bool,
    /// Why one of them cannot be followed.
    obstacle: Option<String>,
}

impl Relations {
    pub(super) fn new(
        environment: Environment,
        state: SessionState,
        zone: TimeZone,
        purpose: Purpose,
    ) -> Self {
        Self {
            environment,
            state,
            zone,
            views: Mutex::default(),
            snapshot_ids: Mutex::default(),
            target: OnceLock::new(),
            has_endless_source: false.into(),
            purpose,
            reads: Mutex::default(),
        }
    }

    pub(crate) fn zone(&self) -> &TimeZone {
        &self.zone
    }

    pub(crate) fn has_endless_source(&self) -> bool {
        self.has_endless_source.load(Relaxed)
    }

    /// Whether the query's result changes with a table. Fails if it has another input that could change.
    pub(super) fn can_follow(&self) -> Result<bool> {
        let reads = self.reads.lock();
        if !reads.follows_table || self.has_endless_source() {
            return Ok(false);
        }
        reads.obstacle.as_ref().map_or(Ok(true), |obstacle| Err(Error::unsupported(obstacle)))
    }

    /// With the query's text, this tells it from any other.
    pub(crate) fn describe_reads(&self) -> String {
        format!("{} {:?}", self.zone.name(), self.reads.lock().descriptions)
    }

    fn note_obstacle(&self, input: &str) {
        self.reads.lock().obstacle = Some(format!(
            "a streaming query cannot follow {input}; load it into a Paimon table first"
        ));
    }

    pub(crate) fn set_target(&self, target: PaimonTable) {
        self.target.get_or_init(|| target.in_zone(&self.zone).into());
    }

    /// The snapshot that was the latest when the statement first asked.
    pub(crate) fn snapshot_id(&self, table: &Table) -> Result<Option<i64>> {
        let mut known = self.snapshot_ids.lock();
        match known.get(table.location()) {
            Some(&id) => Ok(id),
            None => {
                let id = table.latest_snapshot_id()?;
                Ok(*known.entry(table.location().into()).or_insert(id))
            }
        }
    }

    pub(crate) fn paimon_table(&self, name: &FullName, options: Options) -> Result<PaimonTable> {
        let (own_name, system_table) = SystemTable::split_name(&name.table)?;
        let table =
            self.environment.open(&FullName { table: own_name.into(), ..name.clone() }, options)?;
        let mut request = ScanRequest { system_table, ..ScanRequest::new(table.scan_options()?) };
        let mut role = Role::Fixed;
        if request.options.mode == ScanMode::LatestFull {
            request.options.mode = ScanMode::Pinned(self.snapshot_id(&table)?);
            role = Role::Followed;
        } else if self.purpose == Purpose::Stream
            && (self.environment.settings.is_streaming() == Some(true)
                || request.options.mode == ScanMode::Latest)
        {
            return Err(Error::unsupported(
                "a streaming query starts with all rows of a table, so it takes no 'scan.mode' or earlier state; `alluvium tail` prints the changes from there, or SET 'execution.runtime-mode' = 'batch' to read that state",
            ));
        }
        let mut reads = self.reads.lock();
        let state = (role == Role::Fixed).then(|| format!("{:?}", request.options.mode));
        reads.descriptions.push(format!(
            "{}.{} {}",
            name.database,
            name.table,
            state.unwrap_or_default()
        ));
        drop(reads);
        if system_table.is_some() {
            self.note_obstacle(&name.table);
            role = Role::Fixed;
        }
        // Flink follows these, so one read of them must not pass for a streaming query.
        if matches!(system_table, Some(SystemTable::AuditLog | SystemTable::ReadOptimized)) {
            let mut reads = self.reads.lock();
            reads.follows_table = true;
            reads.obstacle = Some(format!(
                "a streaming query cannot follow $audit_log, $binlog or $ro; query {own_name} itself, \
                 whose changes a streaming SELECT prints, or SET 'execution.runtime-mode' = 'batch'"
            ));
        }
        Ok(PaimonTable::of_request(request, table)?.in_zone(&self.zone).in_role(role))
    }

    pub(crate) fn file(&self, file: &FileSpec) -> Result<Arc<dyn TableProvider>> {
        // Its author could otherwise make others read their own files.
        if self.views.lock().iter().any(|view| view.is_stored) {
            return Err(Error::unsupported("a stored view cannot read a file"));
        }
        self.note_obstacle("a file");
        file.open(&self.environment.executor, &self.environment.context, &self.state)
    }

    fn plan_table(
        &self,
        written: &ObjectName,
        mut hints: TableHints,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<LogicalPlan> {
        let name = name_of(written)?;
        let reference = context.object_name_to_table_reference(written.clone()).map_err(own)?;
        let scan = |provider| scan(reference.clone(), provider);
        if let Some(target) = self.target.get().filter(|_| hints.is_target) {
            return scan(target.clone());
        }
        let as_of = hints.as_of.as_ref().and_then(column_of);
        let is_now = |time: &ast::Expr| time.to_string().eq_ignore_ascii_case("proctime()");
        let is_lookup = hints.as_of.take_if(|time| as_of.is_some() || is_now(time)).is_some();
        if let Some(time) = hints.as_of.take() {
            hints.options.push((
                "scan.timestamp-millis".into(),
                self.instant_millis(time, context)?.to_string(),
            ));
        }
        if is_path(written, &hints) {
            return scan(self.file(&FileSpec { path: name.concat(), options: hints.options })?);
        }
        let place = self.views.lock().last().map(|view| view.place.clone());
        let name = place.as_ref().unwrap_or(&self.environment.namespace.current).table(&name)?;
        let is_plain = hints.options.is_empty() && !is_lookup;
        let plan_view = |view: &View, context| {
            if !is_plain {
                let message = format!("the view {name} takes no OPTIONS or AS OF");
                return Err(Error::invalid_argument(message));
            }
            self.plan_view(view, reference.clone(), context)
        };
        match self.environment.namespace.find_temporary(&name).map(|(_, temporary)| &**temporary) {
            None if let Some(base) = name.table.strip_suffix("$binlog") => {
                let audit_log = FullName { table: format!("{base}$audit_log"), ..name.clone() };
                scan(binlog(self.paimon_table(&audit_log, hints.options)?)?)
            }
            None => {
                let set = self.environment.settings.table_options(&name);
                let is_given =
                    set.iter().chain(&hints.options).any(|own| own.0 == DYNAMIC_PARTITION);
                let mut table = match self.paimon_table(&name, hints.options) {
                    Err(error) if error.kind() == ErrorKind::NotFound => {
                        let stored = self.environment.namespace.stored_view(&name)?.ok_or(error)?;
                        return plan_view(&View::stored(&name, stored)?, context);
                    }
                    table => table?,
                };
                let is_stored = table.table().schema().options.contains_key(DYNAMIC_PARTITION);
                if is_lookup && (is_given || is_stored) {
                    return Err(Error::unsupported(format!(
                        "option '{DYNAMIC_PARTITION}' is not supported; name the partition in the join's condition"
                    )));
                }
                table.as_of = as_of;
                let mut reads = self.reads.lock();
                if is_lookup && table.role == Role::Followed {
                    table.role = Role::LookedUp;
                    reads.descriptions.push("looked up".into());
                }
                reads.follows_table |= table.role == Role::Followed;
                drop(reads);
                let schema = table.table().schema();
                let is_system = SystemTable::split_name(&name.table)?.1.is_some();
                if is_system || schema.virtual_columns().is_empty() {
                    return scan(Arc::new(table));
                }
                // An earlier state has the columns of its time.
                let mut schema = schema.clone();
                schema.fields = table.fields().to_vec();
                let columns = CreateTable::of_schema(&schema).columns;
                self.with_computed_columns(scan(Arc::new(table))?, columns, reference, context)
            }
            Some(Temporary::File(FileSpec { path, options })) => {
                let file = FileSpec {
                    path: path.clone(),
                    options: [options.clone(), hints.options].concat(),
                };
                scan(self.file(&file)?)
            }
            Some(Temporary::Datagen(datagen)) => {
                self.plan_datagen(datagen.with_options(hints.options)?, reference, context)
            }
            Some(Temporary::View(view)) => plan_view(view, context),
        }
    }

    fn plan_datagen(
        &self,
        datagen: Datagen,
        name: TableReference,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<LogicalPlan> {
        self.has_endless_source.fetch_or(datagen.is_endless(), Relaxed);
        self.note_obstacle("datagen");
        let columns = datagen.definition.columns.clone();
        let stored = scan(name.clone(), datagen.provider(&self.zone)?)?;
        self.with_computed_columns(stored, columns, name, context)
    }

    fn with_computed_columns(
        &self,
        stored: LogicalPlan,
        columns: Vec<Column>,
        name: TableReference,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<LogicalPlan> {
        for column in &columns {
            if let Column::Computed(column) = column {
                self.reads.lock().descriptions.push(column.source.clone());
            }
        }
        let rows = computed_columns::with_computed_columns(stored, columns, context)?;
        LogicalPlanBuilder::new(rows).alias(name).and_then(LogicalPlanBuilder::build).map_err(own)
    }

    fn plan_view(
        &self,
        view: &View,
        name: TableReference,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<LogicalPlan> {
        if self.views.lock().len() == MAX_VIEW_DEPTH {
            return Err(Error::invalid_argument(format!(
                "the view {name} reads itself, or too many others"
            )));
        }
        self.reads.lock().descriptions.push(view.text.clone() + &view.columns.join(","));
        self.views.lock().push(ViewScope {
            place: view.place.clone(),
            is_stored: view.is_stored,
            defined: defined_names(&view.query),
        });
        let plan = context.plan(TableFactor::Derived {
            lateral: false,
            subquery: view.query.clone(),
            alias: None,
            sample: None,
        });
        self.views.lock().pop();
        let plan = plan.map_err(own).and_then(|plan| with_view_columns(plan, view));
        let plan = plan.map_err(|error| {
            if view.is_stored { error.context(format!("view {name}")) } else { error }
        })?;
        LogicalPlanBuilder::new(plan).alias(name).and_then(|own| own.build()).map_err(own)
    }

    fn instant_millis(
        &self,
        time: ast::Expr,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<i64> {
        let text = time.to_string();
        let schema = DFSchema::empty();
        let refusal = || processing_time::refusal(&text);
        let present = SimplifyContext::builder()
            .with_config_options(self.state.config_options().clone())
            .with_current_time();
        let simplifier = ExprSimplifier::new(present.build());
        let time = context.sql_to_expr(time, &schema).map_err(|_| refusal())?;
        let time = simplifier
            .coerce(time, &schema)
            .and_then(|time| simplifier.simplify(time))
            .map_err(own)?;
        let time = time
            .as_literal()
            .filter(|time| !time.is_null())
            .ok_or_else(refusal)?
            .to_array()
            .map_err(own)?;
        Ok(assign(&time, &TypeKind::TimestampLtz(3), &self.zone)?
            .as_primitive::<TimestampMillisecondType>()
            .value(0))
    }
}

fn column_of(expression: &ast::Expr) -> Option<common::Column> {
    let (name, qualifiers) = match expression {
        ast::Expr::Identifier(name) => (name, &[][..]),
        ast::Expr::CompoundIdentifier(parts) => parts.split_last()?,
        _ => return None,
    };
    let table = qualifiers.last().map(|own| TableReference::bare(&*own.value));
    Some(common::Column::new(table, &name.value))
}

fn is_path(name: &ObjectName, hints: &TableHints) -> bool {
    matches!(&name.0[..], [only] if hints.is_file || only.as_ident().is_some_and(|only| only.quote_style == Some('\'')))
}

fn scan(name: TableReference, provider: Arc<dyn TableProvider>) -> Result<LogicalPlan> {
    LogicalPlanBuilder::scan(name, provider_as_source(provider), None)
        .and_then(LogicalPlanBuilder::build)
        .map_err(own)
}

impl RelationPlanner for Relations {
    fn plan_relation(
        &self,
        relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> PlanResult<RelationPlanning> {
        if let TableFactor::UNNEST {
            alias,
            array_exprs,
            with_offset: false,
            with_ordinality: false,
            ..
        } = &relation
            && let [collection] = &array_exprs[..]
            && let collection = context.sql_to_expr(collection.clone(), &DFSchema::empty())?
            && collection.contains_outer()
        {
            let plan = lateral_unnest::placeholder(collection)?;
            return Ok(RelationPlanning::Planned(PlannedRelation::new(plan, alias.clone()).into()));
        }
        let TableFactor::Table { name, alias, args: None, with_hints, sample, .. } = &relation
        else {
            return Ok(RelationPlanning::Original(relation.into()));
        };
        if sample.is_some() {
            return Err(external(Error::unsupported("TABLESAMPLE is not supported")));
        }
        let is_visible = self.views.lock().last().is_none_or(|view| {
            name_of(name).is_ok_and(|own| view.defined.contains(&own.concat().to_lowercase()))
        });
        if with_hints.is_empty()
            && is_visible
            && context.get_cte(&context.object_name_to_table_reference(name.clone())?).is_some()
        {
            return Ok(RelationPlanning::Original(relation.into()));
        }
        let plan =
            self.plan_table(name, TableHints::decode(with_hints), context).map_err(external)?;
        Ok(RelationPlanning::Planned(PlannedRelation::new(plan, alias.clone()).into()))
    }
}
