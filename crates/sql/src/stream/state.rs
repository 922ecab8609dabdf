//! The Paimon table that holds one GROUP BY's result, and its refresh.
//!
//! It records its own position, so it is right whatever becomes of the commit above it, and can be
//! computed anew at any time. A key cannot be null, so each group column is stored as a flag and a value.
//! The first value of a group is its number of rows.

use std::sync::Arc;

use alluvium::{Table, TableLocation};
use alluvium_connectors::QueryPosition;
use alluvium_core::{ErrorKind, Field, Result, RowKind, TableDefinition, TypeKind};
use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{filter_record_batch, is_null};
use arrow::datatypes::{DataType, Field as ArrowField, Int64Type, SchemaRef};
use datafusion::common::{JoinType, ScalarValue};
use datafusion::error::Result as PlanResult;
use datafusion::functions::expr_fn::{coalesce, greatest, least};
use datafusion::functions_aggregate::expr_fn::{max, min, sum};
use datafusion::logical_expr::{Case, Expr, ExprSchemable, LogicalPlan, cast, ident, lit, when};

use super::aggregates::failure;
use super::lowering::lower;
use super::output::Output;
use super::plans::{self, WEIGHT, columns, held, in_chunks, join_groups, numbered, project};
use super::refresh::{Input, Refresh, Round, Version};
use super::relation::Relation;
use super::restriction::Restriction;
use crate::PaimonTable;
use crate::error::own;
use crate::plan::Runner;
use crate::provider::Role;
use crate::types::assignment::assign_to;
use crate::types::plain_types::plain_type;
use crate::types::time_zone::TimeZone;

const FLAG_SUFFIX: &str = "#is-null";
const COMMIT_USER: &str = "state";
/// The column that says of a group whether its least or greatest value may have gone.
const IS_DOUBTFUL: &str = "#doubtful";

#[derive(Debug)]
pub(super) struct State {
    pub name: String,
    /// Its groups and values, for the query above.
    pub read: LogicalPlan,
    pub grouping: Arc<Grouping>,
    pub inputs: Vec<Input>,
    stored: Arc<Relation>,
    output: Output,
    zone: TimeZone,
    /// One for changes, and one for whole tables.
    runners: [Runner; 2],
}

#[derive(Debug)]
pub(super) struct Grouping {
    pub input: Arc<Relation>,
    /// The first columns of the input.
    pub groups: Vec<String>,
    /// The aggregate of each value.
    pub functions: Vec<Expr>,
    /// The same, if each can follow changes.
    pub accumulators: Option<Vec<Accumulator>>,
    /// The groups and the values.
    pub schema: SchemaRef,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Accumulator {
    Total(Expr),
    Least(Expr),
    Greatest(Expr),
}

impl Accumulator {
    pub(super) fn map(self, change: impl Fn(&Expr) -> PlanResult<Expr>) -> PlanResult<Self> {
        Ok(match self {
            Self::Total(value) => Self::Total(change(&value)?),
            Self::Least(value) => Self::Least(change(&value)?),
            Self::Greatest(value) => Self::Greatest(change(&value)?),
        })
    }
}

pub(super) fn value_name(position: usize) -> String {
    format!("#value{position}")
}

fn kind_of(data_type: &DataType) -> Result<TypeKind> {
    Ok(Field::from_arrow(&ArrowField::new("", plain_type(data_type), true))?.data_type.kind)
}

/// Whether a table gives such values back as they were.
pub(super) fn is_value_type(data_type: &DataType) -> bool {
    kind_of(data_type).is_ok() && !matches!(data_type, DataType::Null | DataType::Time64(_))
}

/// Whether a table also tells them apart as a GROUP BY does.
pub(super) fn is_key_type(data_type: &DataType) -> bool {
    is_value_type(data_type) && !data_type.is_nested() && !data_type.is_floating()
}

/// A group column as it is stored: whether each value is null, and the value or a stand-in.
pub(super) fn key_columns(values: &ArrayRef) -> Result<[ArrayRef; 2]> {
    let flags = is_null(values)?;
    let stand_in = ScalarValue::new_default(values.data_type())
        .and_then(|own| own.to_scalar())
        .map_err(own)?;
    let filled = zip(&flags, &stand_in, values)?;
    Ok([Arc::new(flags), filled])
}

/// The names of the value and the flag, if the expression reads a stored group column.
pub(super) fn as_nullable_key(expression: &Expr) -> Option<(&str, &str)> {
    let Expr::Case(Case { expr: None, when_then_expr, else_expr: Some(value) }) = expression else {
        return None;
    };
    let [(flag, null)] = &when_then_expr[..] else { return None };
    let value = &value.try_as_col()?.name;
    let flag = &flag.try_as_col()?.name;
    (null.as_literal()?.is_null() && *flag == flag_name(value)).then_some((value, flag))
}

fn flag_name(key: &str) -> String {
    format!("{key}{FLAG_SUFFIX}")
}

pub(super) fn is_flag(name: &str) -> bool {
    name.ends_with(FLAG_SUFFIX)
}

impl State {
    pub(super) fn open(
        name: String,
        location: &TableLocation,
        grouping: Grouping,
        inputs: Vec<Input>,
        zone: &TimeZone,
        runners: [Runner; 2],
    ) -> Result<Self> {
        let table = match location.find()? {
            Some(table) => table,
            None => match location.create(definition(&grouping)?) {
                // Another copy of the job was quicker. One of the two stops at its first commit.
                Err(error) if error.kind() == ErrorKind::AlreadyExists => location.open()?,
                created => created?,
            },
        };
        let provider = PaimonTable::new(table.clone())?.in_zone(zone).in_role(Role::Followed);
        let read = read(&name, provider, &grouping).map_err(own)?;
        Ok(Self {
            stored: lower(&read).map_err(|obstacle| own(failure(obstacle)))?,
            output: Output::open(table, COMMIT_USER)?,
            grouping: grouping.into(),
            zone: zone.clone(),
            name,
            read,
            inputs,
            runners,
        })
    }

    pub(super) fn table(&self) -> &Table {
        &self.output.table
    }

    pub(super) fn position(&self) -> Option<&QueryPosition> {
        self.output.position.as_ref()
    }

    pub(super) fn finish(self) -> Result<()> {
        self.output.finish().map(drop)
    }

    /// Says whether it has committed.
    pub(super) fn refresh(&mut self, round: &mut Round, basis: &str) -> Result<bool> {
        let recorded = self.position().filter(|own| own.basis == basis);
        let refresh = Refresh::new(&self.runners[0], &self.inputs, recorded, round)?;
        if refresh.is_idle() {
            return Ok(false);
        }
        let mut position = QueryPosition::new(self.name.clone(), String::new());
        position.basis = basis.into();
        position.sources =
            self.inputs.iter().map(|own| round.position_of(&own.table)).collect::<Result<_>>()?;
        let refresh = refresh.with_table(self.table())?;
        round.forget(self.table());
        // Reading a group's rows again would look up today's partners, and move rows between groups.
        let rereads_lookups =
            self.grouping.accumulators.is_none() && self.grouping.input.has_lookup();
        if refresh.is_incremental && !rereads_lookups {
            match self.follow(&refresh) {
                Ok(()) => return self.output.commit(position).map(|()| true),
                Err(error) if Refresh::may_recompute_after(&error) => self.output.abandon(&error),
                Err(error) => return Err(error),
            }
        }
        let grouping = &self.grouping;
        let groups =
            grouping.input.rows(&refresh, Version::After).and_then(|rows| grouping.over(rows));
        let rows = self.runners[1].rows(&groups.map_err(own)?)?;
        let fields = self.table().schema().fields.clone();
        let rows = rows.map(|batch| encoded(&batch?, &fields, grouping.groups.len(), &self.zone));
        self.output.overwrite(rows, position).map(|()| true)
    }

    fn follow(&mut self, refresh: &Arc<Refresh>) -> Result<()> {
        let grouping = &self.grouping;
        let Some(changes) = grouping.input.changes(refresh).map_err(own)? else { return Ok(()) };
        let groups = match grouping.accumulators {
            Some(_) => accumulated(grouping, &self.stored, refresh, changes),
            None => recomputed(grouping, refresh, changes),
        };
        let group_count = grouping.groups.len();
        for batch in refresh.runner.rows(&groups.map_err(own)?)? {
            let batch = batch?;
            let kind = |count: Option<i64>| {
                if count > Some(0) { RowKind::Insert } else { RowKind::Delete }
            };
            let kinds = Vec::from_iter(
                batch.column(group_count).as_primitive::<Int64Type>().iter().map(kind),
            );
            let rows = encoded(&batch, &self.table().schema().fields, group_count, &self.zone)?;
            self.output.write(&rows, Some(&kinds))?;
        }
        Ok(())
    }
}

impl Grouping {
    fn value_names(&self) -> Vec<String> {
        (0..self.functions.len()).map(value_name).collect()
    }

    /// The groups of some rows of the input.
    fn over(&self, rows: LogicalPlan) -> PlanResult<LogicalPlan> {
        let values = self
            .functions
            .iter()
            .zip(self.value_names())
            .map(|(own, name)| own.clone().alias(name));
        plans::aggregate(rows, &self.groups, values.collect())
    }
}

fn definition(grouping: &Grouping) -> Result<TableDefinition> {
    let mut fields = Vec::new();
    let mut key = Vec::new();
    for (index, field) in grouping.schema.fields().iter().enumerate() {
        let name = field.name().trim_start_matches('#');
        if index < grouping.groups.len() {
            fields.push(Field::new(0, flag_name(name), TypeKind::Boolean.not_null()));
            key.extend([flag_name(name), name.into()]);
        }
        fields.push(Field::new(0, name, kind_of(field.data_type())?.nullable()));
    }
    // The query above is at most a few snapshots behind, unless it keeps failing.
    Ok(TableDefinition::new(fields)
        .primary_key(key)
        .option("bucket", "1")
        .option("snapshot.num-retained.max", "20"))
}

/// The inverse of [`encoded`].
fn read(name: &str, table: PaimonTable, grouping: &Grouping) -> PlanResult<LogicalPlan> {
    let source = datafusion::datasource::provider_as_source(Arc::new(table));
    let scan =
        datafusion::logical_expr::LogicalPlanBuilder::scan(format!("state_{name}"), source, None)?;
    let mut values = Vec::new();
    for (index, field) in grouping.schema.fields().iter().enumerate() {
        let stored = field.name().trim_start_matches('#');
        let mut value = ident(stored);
        if index < grouping.groups.len() {
            let null = lit(ScalarValue::try_new_null(&value.get_type(scan.schema())?)?);
            value = when(ident(flag_name(stored)), null).otherwise(value)?;
        }
        values.push(value.cast_to(field.data_type(), scan.schema())?.alias(field.name()));
    }
    scan.project(values)?.build()
}

/// Groups and values, as the table's columns.
fn encoded(
    batch: &RecordBatch,
    fields: &[Field],
    group_count: usize,
    zone: &TimeZone,
) -> Result<RecordBatch> {
    let mut stored = Vec::new();
    for (index, values) in batch.columns().iter().enumerate() {
        if index < group_count {
            stored.extend(key_columns(&assign_to(values, &fields[stored.len() + 1], zone)?)?);
        } else {
            stored.push(assign_to(values, &fields[stored.len()], zone)?);
        }
    }
    Ok(RecordBatch::try_from_iter(fields.iter().map(|own| &own.name).zip(stored))?)
}

/// Each group that has changed, from its rows. One that has gone has only nulls.
fn recomputed(
    grouping: &Arc<Grouping>,
    refresh: &Arc<Refresh>,
    changes: LogicalPlan,
) -> PlanResult<LogicalPlan> {
    let keys = numbered("key", grouping.groups.len());
    let touched = plans::distinct(changes, columns(&grouping.groups), &keys)?;
    let grouping = grouping.clone();
    let own = refresh.clone();
    in_chunks(&refresh.runner, touched, move |chunk| {
        let groups = columns(&grouping.groups);
        let found =
            grouping.over(grouping.input.rows_among(&own, Version::After, &groups, chunk)?)?;
        let all = join_groups(
            held(chunk)?,
            found,
            JoinType::Left,
            columns(&keys).into_iter().zip(groups),
        )?;
        let names = [keys.clone(), grouping.value_names()].concat();
        project(all, columns(&names), &names)
    })
}

/// Each group that has changed, from its stored values and its changes.
fn accumulated(
    grouping: &Arc<Grouping>,
    stored: &Arc<Relation>,
    refresh: &Arc<Refresh>,
    changes: LogicalPlan,
) -> PlanResult<LogicalPlan> {
    let group_count = grouping.groups.len();
    let mut of_changes = Vec::new();
    let mut values = Vec::new();
    let mut doubts = Vec::new();
    for (index, accumulator) in grouping.accumulators.iter().flatten().enumerate() {
        let data_type = grouping.schema.field(group_count + index).data_type();
        let old = ident(&stored.columns[group_count + index]);
        let [come, gone] = ["come", "gone"].map(|prefix| format!("#{prefix}{index}"));
        let of_sign =
            |value: &Expr, weight: i64| when(ident(WEIGHT).eq(lit(weight)), value.clone()).end();
        match accumulator {
            Accumulator::Total(value) => {
                let sign = if data_type.is_integer() {
                    ident(WEIGHT)
                } else {
                    cast(ident(WEIGHT), DataType::Decimal128(1, 0))
                };
                of_changes.push(sum(value.clone() * sign).alias(&come));
                let zero = lit(ScalarValue::new_zero(data_type)?);
                let [old, come] = [old, ident(come)].map(|own| coalesce(vec![own, zero.clone()]));
                values.push(cast(old + come, data_type.clone()));
            }
            Accumulator::Least(value) => {
                of_changes.extend([
                    min(of_sign(value, 1)?).alias(&come),
                    min(of_sign(value, -1)?).alias(&gone),
                ]);
                let candidate = least(vec![old, ident(come)]);
                doubts.push(ident(gone).lt_eq(candidate.clone()));
                values.push(candidate);
            }
            Accumulator::Greatest(value) => {
                of_changes.extend([
                    max(of_sign(value, 1)?).alias(&come),
                    max(of_sign(value, -1)?).alias(&gone),
                ]);
                let candidate = greatest(vec![old, ident(come)]);
                doubts.push(ident(gone).gt_eq(candidate.clone()));
                values.push(candidate);
            }
        }
    }
    let keys = numbered("key", group_count);
    let mut names = [keys.clone(), numbered("new", values.len())].concat();
    let mut values = [columns(&keys), values].concat();
    let doubt = doubts.into_iter().reduce(Expr::or);
    if let Some(doubt) = &doubt {
        values.push(doubt.clone().is_true());
        names.push(IS_DOUBTFUL.into());
    }
    // The stored groups' names may be those of the input's columns.
    let deltas = plans::aggregate(changes, &grouping.groups, of_changes)?;
    let delta_names = [&keys[..], &plans::names_of(&deltas)[group_count..]].concat();
    let deltas = project(deltas.clone(), columns(&plans::names_of(&deltas)), &delta_names)?;
    let stored = stored.clone();
    let own = refresh.clone();
    let groups = in_chunks(&refresh.runner, deltas, move |chunk| {
        let groups = columns(&stored.columns[..group_count]);
        let found =
            stored.find(&own, Version::After, &Restriction::new(&groups, chunk.columns()))?;
        let both = join_groups(
            held(chunk)?,
            found.plan,
            JoinType::Left,
            columns(&keys).into_iter().zip(groups),
        )?;
        project(both, values.clone(), &names)
    })?;
    if doubt.is_some() { with_extremes(grouping, refresh, groups) } else { Ok(groups) }
}

/// Finds the least and the greatest values anew, in the groups that may have lost one.
fn with_extremes(
    grouping: &Arc<Grouping>,
    refresh: &Arc<Refresh>,
    groups: LogicalPlan,
) -> PlanResult<LogicalPlan> {
    let group_count = grouping.groups.len();
    let mut names = plans::names_of(&groups);
    names.pop();
    let grouping = grouping.clone();
    let own = refresh.clone();
    in_chunks(&refresh.runner, groups, move |chunk| {
        let doubtful = filter_record_batch(chunk, chunk.column(names.len()).as_boolean())?;
        let mut values = columns(&names);
        if doubtful.num_rows() == 0 {
            return project(held(chunk)?, values, &names);
        }
        let mut functions = Vec::new();
        let mut tests = Vec::new();
        for (index, accumulator) in grouping.accumulators.iter().flatten().enumerate() {
            if let Accumulator::Least(value) | Accumulator::Greatest(value) = accumulator {
                functions.push(grouping.functions[index].clone().alias(value_name(index)));
                tests.push(value.clone().is_not_null());
                let kept = values[group_count + index].clone();
                values[group_count + index] =
                    when(ident(IS_DOUBTFUL), ident(value_name(index))).otherwise(kept)?;
            }
        }
        let groups = columns(&grouping.groups);
        let rows = grouping
            .input
            .find(&own, Version::After, &Restriction::new(&groups, doubtful.columns()))?
            .plan;
        // This leaves out the whole branch of the input that only counts and sums need.
        let rows = plans::filter(rows, tests.into_iter().reduce(Expr::or).unwrap_or(lit(true)))?;
        let found = plans::aggregate(rows, &grouping.groups, functions)?;
        let both = join_groups(
            held(chunk)?,
            found,
            JoinType::Left,
            columns(&names).into_iter().zip(groups),
        )?;
        project(both, values, &names)
    })
}
