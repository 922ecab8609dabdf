//! A query, cut into its state tables and what is left above them.

use std::collections::HashSet;
use std::sync::Arc;

use alluvium::TableLocation;
use alluvium_connectors::{QueryPosition, fingerprint};
use alluvium_core::options::ScanMode;
use alluvium_core::{Error, Field, Result};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::datasource::provider_as_source;
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan};

use super::extraction::Extraction;
use super::lowering::{Obstacle, lower, table_of};
use super::plans::{numbered, project};
use super::refresh::{Input, Refresh, Round, Version};
use super::relation::Relation;
use super::state::State;
use crate::PaimonTable;
use crate::environment::Environment;
use crate::error::own;
use crate::plan::{Planner, Purpose, Runner, is_arrival_order};
use crate::provider::Role;

const SAMPLE_ROW_COUNT: usize = 256;

/// Gives the place of a state table by its name.
pub(super) type StateHome<'a> = &'a dyn Fn(&str) -> Result<TableLocation>;

#[derive(Debug)]
pub(super) struct Layers {
    pub runner: Runner,
    /// The tables that the query names.
    pub sources: Vec<Input>,
    /// Each comes after those that it reads.
    pub states: Vec<State>,
    /// What the top reads: sources and state tables.
    pub inputs: Vec<Input>,
    pub top: Top,
    /// The names of the top's columns.
    pub columns: Vec<String>,
    /// That of this round's positions. A result with another is computed anew.
    pub basis: String,
    /// The tables that the query reads in a state which it names.
    fixed: Vec<PaimonTable>,
    /// The directories of the sources that have had a snapshot.
    filled: HashSet<String>,
}

#[derive(Debug)]
pub(super) enum Top {
    Incremental(Arc<Relation>),
    /// With the reason.
    Recomputed(Box<LogicalPlan>, String),
}

impl Layers {
    /// `query` tells the plan from that of any other query.
    pub(super) fn new(
        environment: &Environment,
        plan: LogicalPlan,
        query: &str,
        home: StateHome,
    ) -> Result<Self> {
        check_deterministic(&plan)?;
        let sources = inputs_of(&plan).map_err(own)?;
        let fixed = tables_in_role(&plan, Role::Fixed).map_err(own)?;
        let runner = Planner::new(environment, Purpose::Write)?.runner().for_refreshes();
        sample_rows(&runner, &plan)?;
        let parallel = Planner::new(environment, Purpose::Query)?.runner().sized_like(&runner);
        let mut extraction = Extraction {
            query,
            home,
            zone: environment.settings.time_zone()?,
            runners: [runner.clone(), parallel],
            states: Vec::new(),
        };
        let plan = extraction.extract(plan).map_err(own)?;
        let inputs = inputs_of(&plan).map_err(own)?;
        let (columns, top) = match lower(&plan) {
            Ok(relation) => (relation.columns.clone(), Top::Incremental(relation)),
            Err(Obstacle::Failure(error)) => return Err(error),
            Err(Obstacle::Operator(reason)) => {
                let names = numbered("column", plan.schema().fields().len());
                let values = plan.schema().columns().into_iter().map(Expr::Column);
                let named = project(plan, values, &names).map_err(own)?;
                (names, Top::Recomputed(named.into(), reason))
            }
        };
        Ok(Self {
            runner,
            sources,
            states: extraction.states,
            inputs,
            top,
            columns,
            basis: String::new(),
            fixed,
            filled: HashSet::new(),
        })
    }

    /// Brings the state tables to the round's snapshots. Says whether any had to follow a change.
    pub(super) fn refresh_states(&mut self, round: &mut Round, written: &[Field]) -> Result<bool> {
        let column = |own: &Field| {
            let default_value = own.default_value.as_deref().unwrap_or_default();
            format!("{} {} {default_value}", own.id, own.data_type)
        };
        let mut basis = Vec::from_iter(written.iter().map(column));
        for table in self.fixed.iter().filter(|own| !matches!(own.mode(), ScanMode::Between(..))) {
            let snapshot = table.table().snapshot_in(table.mode())?;
            basis.extend(snapshot.map(|own| format!("{} {}", own.id, own.time_millis)));
        }
        self.basis = fingerprint(&basis.join("\n"));
        let mut has_moved = false;
        for state in &mut self.states {
            has_moved |= state.refresh(round, &self.basis)?;
        }
        Ok(has_moved)
    }

    /// Whether a source has gone, or has a commit under a newer schema than the query was planned with.
    pub(super) fn is_outdated(&mut self, round: &mut Round) -> Result<bool> {
        for Input { table, .. } in &self.sources {
            let schema_id = round.snapshot(table)?.map(|own| own.schema_id);
            if table.check_not_replaced().is_err() {
                // The round may have seen it while it was missing.
                round.forget(table);
                return Ok(true);
            }
            match schema_id {
                Some(id) if id > table.schema().id => return Ok(true),
                Some(_) => drop(self.filled.insert(table.location().into())),
                // Its rows would otherwise go from the result too.
                None if self.filled.contains(table.location()) => {
                    return Err(Error::not_found(format!(
                        "table {} is being dropped",
                        table.name()
                    )));
                }
                None => {}
            }
        }
        Ok(false)
    }

    pub(super) fn position(
        &self,
        mut position: QueryPosition,
        round: &mut Round,
    ) -> Result<QueryPosition> {
        position.basis.clone_from(&self.basis);
        position.sources =
            self.sources.iter().map(|own| round.position_of(&own.table)).collect::<Result<_>>()?;
        position.state =
            self.states.iter().map(|own| round.position_of(own.table())).collect::<Result<_>>()?;
        Ok(position)
    }

    pub(super) fn relation(&self) -> Option<&Arc<Relation>> {
        match &self.top {
            Top::Incremental(relation) => Some(relation),
            Top::Recomputed(..) => None,
        }
    }

    /// All rows of the query.
    pub(super) fn rows(&self, refresh: &Arc<Refresh>, version: Version) -> PlanResult<LogicalPlan> {
        let plan = match &self.top {
            Top::Incremental(relation) => return relation.rows(refresh, version),
            Top::Recomputed(plan, _) => LogicalPlan::clone(plan),
        };
        let pin = |node| match node {
            LogicalPlan::TableScan(scan) if let Some(table) = table_of(&scan) => {
                let source = provider_as_source(Arc::new(refresh.table_at(&table, version)));
                Ok(Transformed::yes(LogicalPlan::TableScan(TableScan { source, ..scan })))
            }
            other => Ok(Transformed::no(other)),
        };
        plan.transform_up_with_subqueries(pin).data()
    }
}

/// The tables that a plan reads at each round's snapshot.
pub(super) fn inputs_of(plan: &LogicalPlan) -> PlanResult<Vec<Input>> {
    let mut inputs = Vec::<Input>::new();
    plan.apply_with_subqueries(|node| {
        let LogicalPlan::TableScan(scan) = node else { return Ok(TreeNodeRecursion::Continue) };
        let Some(table) = table_of(scan).filter(|own| own.role != Role::Fixed) else {
            return Ok(TreeNodeRecursion::Continue);
        };
        let index = inputs.iter().position(|own| own.table.location() == table.table().location());
        let index = index.unwrap_or_else(|| {
            inputs.push(Input { table: table.table().clone(), followed: None });
            inputs.len() - 1
        });
        if table.role == Role::Followed {
            let tested = Vec::from_iter(scan.filters.iter().flat_map(Expr::column_refs));
            let read = table.fields().iter().filter(|field| {
                scan.projected_schema.has_column_with_unqualified_name(&field.name)
                    || tested.iter().any(|own| own.name == field.name)
            });
            inputs[index].followed.get_or_insert_default().extend(read.cloned());
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(inputs)
}

/// Shows the runner the first rows of each table whose columns may be wide.
fn sample_rows(runner: &Runner, plan: &LogicalPlan) -> Result<()> {
    let mut samples = Vec::new();
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node
            && scan.projected_schema.fields().iter().any(|own| !own.data_type().is_primitive())
        {
            let scan =
                TableScan { filters: Vec::new(), fetch: Some(SAMPLE_ROW_COUNT), ..scan.clone() };
            samples.push(LogicalPlan::TableScan(scan));
        }
        Ok(TreeNodeRecursion::Continue)
    })
    .map_err(own)?;
    for sample in samples {
        // What cannot be read now is for the refresh to report.
        if let Ok(Some(Ok(rows))) = runner.rows(&sample).map(|mut own| own.next()) {
            runner.measure(&rows);
        }
    }
    Ok(())
}

pub(super) fn tables_in_role(plan: &LogicalPlan, role: Role) -> PlanResult<Vec<PaimonTable>> {
    let mut tables = Vec::new();
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node {
            tables.extend(table_of(scan).filter(|own| own.role == role));
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(tables)
}

fn check_deterministic(plan: &LogicalPlan) -> Result<()> {
    let mut name = None;
    let mut note = |part: &Expr| {
        if let Expr::ScalarFunction(call) = part
            && part.is_volatile_node()
            && !is_arrival_order(part)
        {
            name = Some(call.name().to_owned());
        }
        Ok(TreeNodeRecursion::Continue)
    };
    plan.apply_with_subqueries(|node| node.apply_expressions(|own| own.apply(&mut note)))
        .map_err(own)?;
    match name.as_deref() {
        None => Ok(()),
        Some("now") => Err(Error::unsupported(
            "a streaming query cannot use the present time or PROCTIME(), except in a lookup join or to order \
             ROW_NUMBER, as its result must follow from its tables; use a time column of the source, and \
             list the other columns in place of a * that has such a column",
        )),
        Some(name) => Err(Error::unsupported(format!(
            "a streaming query cannot use {name}(), as its result must follow from its tables"
        ))),
    }
}
