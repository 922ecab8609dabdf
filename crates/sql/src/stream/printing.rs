//! A streaming SELECT: the query's rows and then its changes, each after its kind in a column `op`.

use std::sync::Arc;

use alluvium::Catalog;
use alluvium_connectors::QueryPosition;
use alluvium_core::{Error, Result, RowKind};
use arrow::array::{AsArray, RecordBatch, StringArray, UInt64Array};
use arrow::compute::take_record_batch;
use arrow::datatypes::{DataType, Field, Int64Type, Schema, SchemaRef};
use datafusion::error::Result as PlanResult;
use datafusion::functions_aggregate::expr_fn::sum;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, ident, lit};
use datafusion::sql::sqlparser::ast::Query;
use tempfile::TempDir;

use super::arrivals::is_arrival_column;
use super::job::Job;
use super::key_groups::for_each_key;
use super::layers::Layers;
use super::plans::{self, WEIGHT, replacing};
use super::refresh::{Refresh, Round, Version};
use super::relation::{Operator, Relation, Step};
use super::state_table::is_flag;
use crate::Rows;
use crate::environment::Environment;
use crate::error::{interrupted, own};
use crate::plan::{Planner, Purpose};
use crate::types::plain_types::{plain_schema, relabelled};

/// How often a row comes, or if negative how often it goes.
const BALANCE: &str = "#balance";

struct Printer {
    layers: Layers,
    position: Option<QueryPosition>,
    schema: SchemaRef,
    /// The columns by which a row that goes and one that comes are an update.
    key: Option<Vec<usize>>,
    _state_directory: TempDir,
}

/// A query whose state lasts only as long as the directory.
pub(super) fn temporary_layers(
    environment: &Environment,
    plan: LogicalPlan,
) -> Result<(Layers, TempDir)> {
    let directory = tempfile::tempdir_in(environment.context.temp_dir()).map_err(Error::io)?;
    let catalog = Catalog::with_context(&environment.context, directory.path())?;
    Ok((Layers::new(environment, plan, "", &|name| catalog.location(name))?, directory))
}

/// `None` if the query follows no table.
pub(super) fn start(environment: &mut Environment, query: &Query) -> Result<Option<Rows>> {
    let Some(plan) = Planner::new(environment, Purpose::Stream)?.plan_stream(query)? else {
        return Ok(None);
    };
    let mut fields = vec![Arc::new(Field::new("op", DataType::Utf8, true))];
    fields.extend(plan.schema().fields().iter().cloned());
    let schema = plain_schema(&Schema::new(fields));
    let (layers, directory) = temporary_layers(environment, plan)?;
    let key = layers.relation().and_then(|own| key_of(own));
    let mut printer = Printer {
        layers,
        position: None,
        schema: schema.clone(),
        key,
        _state_directory: directory,
    };
    let mut job = Job::of_queued(environment)?;
    let token = environment.interrupter.query_token();
    let rows = Rows::produced(
        &environment.executor,
        schema,
        !environment.job.until_end,
        token,
        move |_, token, send| {
            job.run(token, |round| {
                printer.print(round, &|batch| send(batch).then_some(()).ok_or_else(interrupted))
            })?;
            job.finish().map(drop)
        },
    );
    rows.map(Some)
}

impl Printer {
    fn print(&mut self, round: &mut Round, send: &dyn Fn(RecordBatch) -> Result<()>) -> Result<()> {
        let altered =
            || Error::conflict("a table of the query has been altered; run the query again");
        if self.layers.is_outdated(round)? {
            return Err(altered());
        }
        self.layers.refresh_states(round, &[])?;
        if self.position.as_ref().is_some_and(|own| own.basis != self.layers.basis) {
            return Err(altered());
        }
        let layers = &self.layers;
        let refresh = Refresh::new(&layers.runner, &layers.inputs, self.position.as_ref(), round)?;
        let refresh = Arc::new(refresh);
        if refresh.is_idle() {
            return Ok(());
        }
        let rows = |version| layers.rows(&refresh, version).map_err(own);
        match layers.relation().filter(|_| refresh.is_incremental) {
            _ if self.position.is_none() => self.print_inserts(&rows(Version::After)?, send)?,
            Some(relation) => match relation.changes(&refresh).map_err(own)? {
                Some(changes) if relation.may_retract(&refresh) => {
                    self.print_changes(changes, send)?
                }
                Some(changes) => self.print_inserts(&changes, send)?,
                None => {}
            },
            None => {
                let changes = replacing(rows(Version::Before)?, rows(Version::After)?);
                self.print_changes(changes.map_err(own)?, send)?;
            }
        }
        self.position =
            Some(self.layers.position(QueryPosition::new(String::new(), String::new()), round)?);
        Ok(())
    }

    fn print_inserts(
        &self,
        rows: &LogicalPlan,
        send: &dyn Fn(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        for batch in self.layers.runner.rows(rows)? {
            let batch = batch?;
            send(self.labelled(&batch, &vec![RowKind::Insert; batch.num_rows()])?)?;
        }
        Ok(())
    }

    fn print_changes(
        &self,
        changes: LogicalPlan,
        send: &dyn Fn(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let all = Vec::from_iter(0..self.layers.columns.len());
        let rows = self.layers.runner.rows(&self.balances(changes).map_err(own)?)?;
        for_each_key(rows, self.key.as_ref().unwrap_or(&all), |rows, keys| {
            let balances = rows.column(all.len()).as_primitive::<Int64Type>().values();
            let mut picks = Vec::new();
            let mut kinds = Vec::new();
            for key in keys {
                let is_update = self.key.is_some() && balances[key.clone()] == [-1, 1];
                for row in key.clone() {
                    let kind = match (is_update, balances[row] > 0) {
                        (true, true) => RowKind::UpdateAfter,
                        (true, false) => RowKind::UpdateBefore,
                        (false, true) => RowKind::Insert,
                        (false, false) => RowKind::Delete,
                    };
                    picks.extend(std::iter::repeat_n(
                        row as u64,
                        balances[row].unsigned_abs() as usize,
                    ));
                    kinds.resize(picks.len(), kind);
                }
            }
            send(self.labelled(&take_record_batch(rows, &UInt64Array::from(picks))?, &kinds)?)
        })
    }

    /// Each row that really comes or goes. Of one key, those that go come first.
    fn balances(&self, changes: LogicalPlan) -> PlanResult<LogicalPlan> {
        let names = &self.layers.columns;
        let balances = plans::aggregate(changes, names, vec![sum(ident(WEIGHT)).alias(BALANCE)])?;
        let key = self.key.iter().flatten().map(|&column| ident(&names[column]));
        let order = Vec::from_iter(key.chain([ident(BALANCE)]).map(|own| own.sort(true, true)));
        LogicalPlanBuilder::new(balances)
            .filter(ident(BALANCE).not_eq(lit(0_i64)))?
            .sort(order)?
            .build()
    }

    fn labelled(&self, rows: &RecordBatch, kinds: &[RowKind]) -> Result<RecordBatch> {
        let kinds =
            Arc::new(StringArray::from_iter_values(kinds.iter().map(|own| own.short_name())));
        let values = [kinds as _].into_iter().chain(rows.columns().to_vec());
        let names = self.schema.fields().iter().map(|field| field.name());
        relabelled(&RecordBatch::try_from_iter(names.zip(values))?, &self.schema)
    }
}

/// The columns that show the key of the relation's first table, or its groups. It only decides labels.
fn key_of(relation: &Relation) -> Option<Vec<usize>> {
    let position = |names: &[String], name: &String| names.iter().position(|own| own == name);
    let input = match &relation.operator {
        Operator::Scan(table, stored) => {
            let key = table.table().schema().primary_keys.iter();
            let key = key.filter(|name| !is_flag(name) && !is_arrival_column(name));
            return key
                .map(|name| position(stored, name))
                .collect::<Option<Vec<_>>>()
                .filter(|own| !own.is_empty());
        }
        Operator::Constant(_) => return Some(Vec::new()),
        Operator::Union(_) | Operator::Step(_, Step::Unnest(..)) => return None,
        Operator::Rank(rank) => {
            return rank
                .partition
                .iter()
                .map(|own| position(&relation.columns, &own.try_as_col()?.name))
                .collect();
        }
        Operator::Step(input, _) => input,
        Operator::Join(join) => &join.left,
    };
    let shown = |column: usize| {
        let name = &input.columns[column];
        let has_column = |value: &Expr| value.column_refs().iter().any(|own| own.name == *name);
        match &relation.operator {
            Operator::Step(_, Step::Project(values)) => values.iter().position(has_column),
            _ => position(&relation.columns, name),
        }
    };
    key_of(input)?.into_iter().map(shown).collect()
}
