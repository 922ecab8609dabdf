//! The state of an operator that depends on when its rows came: a lookup join, or a ranking by
//! `PROCTIME()`.
//!
//! Each input row is stored once for each partner that it found, or once with partner 0. When the row
//! goes, those stored rows go, whatever has become of the partners.
//!
//! ```text
//! identity  commit  number  partner │ input         │ looked up
//! order 7   1       0       1       │ customer 3, … │ Oslo
//! order 9   4       0       0       │ customer 5, … │ null
//! ```
//!
//! `commit` and `number` give the order of arrival. The [identity](super::identity) finds a row quickly,
//! and tells it from one with equal values.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use alluvium_connectors::fingerprint;
use alluvium_core::{Error, Result, RowKind};
use arrow::array::{AsArray, BooleanArray, Int64Array, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{DataType, Int64Type};
use datafusion::common::{JoinSide, JoinType};
use datafusion::error::Result as PlanResult;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::{
    ExprFunctionExt, LogicalPlan, LogicalPlanBuilder, cast, ident, lit, when,
};

use super::net_changes::{Gone, net_changes};
use super::plans::{self, columns, held, project, replacing, with_column};
use super::refresh::{Refresh, Version};
use super::relation::{Join, Relation, Step};
use super::restriction::Restriction;
use super::state_table::{self, Shape, StateTable};
use crate::error::own;

pub(super) const COMMIT: &str = "#arrival-commit";
pub(super) const NUMBER: &str = "#arrival-number";
pub(super) const PARTNER: &str = "#arrival-partner";
/// It is null in a row without a partner.
const IS_MATCHED: &str = "#matched";

#[derive(Debug)]
pub(super) struct Arrivals {
    pub input: Arc<Relation>,
    /// A left join of the numbered input.
    pub lookup: Option<Arc<Join>>,
    /// The columns of the stored rows.
    names: Vec<String>,
    /// The table's names for them, which do not depend on the order of a source's columns.
    stored_names: Vec<String>,
    identity_count: usize,
}

/// Whether a state table has a column of this name for its own use.
pub(super) fn is_arrival_column(name: &str) -> bool {
    [COMMIT, NUMBER, PARTNER].iter().any(|own| state_table::stored_name(own) == name)
}

impl Arrivals {
    /// The identity is among the columns of the input, which are those of the join's left side and more.
    /// `labels` has the query's own name for each column that it reads.
    pub(super) fn new(
        input: Arc<Relation>,
        identity: &[String],
        join: Option<&Join>,
        labels: &HashMap<String, String>,
    ) -> Self {
        let stored_name = |name: &String| match labels.get(name) {
            Some(label) => fingerprint(label),
            None => state_table::stored_name(name),
        };
        let looked_up = join.iter().flat_map(|own| &own.right.columns);
        let mut values = Vec::from_iter(input.columns.iter().chain(looked_up));
        values.retain(|name| !identity.contains(name));
        values.sort_by_key(|name| stored_name(name));
        let own_names = [COMMIT, NUMBER, PARTNER].map(String::from);
        let names = Vec::from_iter(identity.iter().chain(&own_names).chain(values).cloned());
        Self {
            stored_names: names.iter().map(stored_name).collect(),
            names,
            identity_count: identity.len(),
            lookup: join.map(|own| marking_partners(&input, own).into()),
            input,
        }
    }

    pub(super) fn shape(&self, refresh: &Arc<Refresh>) -> PlanResult<Shape> {
        let rows = with_column(self.input.rows(refresh, Version::After)?, NUMBER, lit(0_i64))?;
        Ok(Shape {
            schema: self.stored_rows(refresh, rows, 0)?.schema().inner().clone(),
            stored_names: self.stored_names.clone(),
            key_count: self.identity_count + 3,
            nullable_key_count: self.identity_count,
            identity: None,
        })
    }

    pub(super) fn follow(&self, refresh: &Arc<Refresh>, table: &mut StateTable) -> Result<()> {
        let Some(changes) = self.input.changes(refresh).map_err(own)? else { return Ok(()) };
        if self.input.may_retract(refresh) {
            self.apply(refresh, changes, table)
        } else {
            self.append(refresh, &changes, table)
        }
    }

    /// Compares all rows of the input with the stored ones, so that those which stay keep their partners.
    pub(super) fn compare_all(&self, refresh: &Arc<Refresh>, table: &mut StateTable) -> Result<()> {
        let rows = self.input.rows(refresh, Version::After).map_err(own)?;
        if !table.output.table.has_files()? {
            return self.append(refresh, &rows, table);
        }
        let changes = || {
            let stored = self.named(table.stored.rows(refresh, Version::After)?, table)?;
            let once = plans::filter(stored, ident(PARTNER).lt_eq(lit(1_i64)))?;
            replacing(project(once, columns(&self.input.columns), &self.input.columns)?, rows)
        };
        self.apply(refresh, changes().map_err(own)?, table)
    }

    fn append(
        &self,
        refresh: &Arc<Refresh>,
        rows: &LogicalPlan,
        table: &mut StateTable,
    ) -> Result<()> {
        let mut clock = Clock::of(table)?;
        for chunk in plans::chunks(&refresh.runner, rows)? {
            self.add(refresh, &chunk?, &mut clock, table)?;
        }
        Ok(())
    }

    fn apply(
        &self,
        refresh: &Arc<Refresh>,
        changes: LogicalPlan,
        table: &mut StateTable,
    ) -> Result<()> {
        let mut clock = Clock::of(table)?;
        for chunk in net_changes(&refresh.runner, changes)? {
            let chunk = chunk?;
            if !chunk.gone.is_empty() {
                self.remove(refresh, chunk.gone, table)?;
            }
            if chunk.come.num_rows() > 0 {
                self.add(refresh, &chunk.come, &mut clock, table)?;
            }
        }
        Ok(())
    }

    /// The first columns of the rows are those of the input.
    fn add(
        &self,
        refresh: &Arc<Refresh>,
        rows: &RecordBatch,
        clock: &mut Clock,
        table: &mut StateTable,
    ) -> Result<()> {
        let numbers = Int64Array::from_iter_values((clock.number..).take(rows.num_rows()));
        clock.number += rows.num_rows() as i64;
        let named = self.input.columns.iter().map(String::as_str).zip(rows.columns().to_vec());
        let rows = RecordBatch::try_from_iter(named.chain([(NUMBER, Arc::new(numbers) as _)]))?;
        let stored = held(&rows).and_then(|rows| self.stored_rows(refresh, rows, clock.commit));
        refresh.runner.rows(&stored.map_err(own)?)?.try_for_each(|batch| table.write(&batch?, None))
    }

    /// What is stored for some numbered rows of the input.
    fn stored_rows(
        &self,
        refresh: &Arc<Refresh>,
        mut rows: LogicalPlan,
        commit: i64,
    ) -> PlanResult<LogicalPlan> {
        let mut partner = lit(0_i64);
        if let Some(lookup) = &self.lookup {
            let joined = lookup.probe(refresh, Version::After, JoinSide::Left, rows)?;
            let place = row_number().partition_by(vec![ident(NUMBER)]).build()?;
            rows = LogicalPlanBuilder::new(joined).window([place.alias("#place")])?.build()?;
            partner = when(ident(IS_MATCHED), cast(ident("#place"), DataType::Int64))
                .otherwise(partner)?;
        }
        let rows = with_column(with_column(rows, PARTNER, partner)?, COMMIT, lit(commit))?;
        project(rows, columns(&self.names), &self.names)
    }

    /// Of several equal rows, the one that came first goes.
    fn remove(&self, refresh: &Arc<Refresh>, mut gone: Gone, table: &mut StateTable) -> Result<()> {
        let position = |name| self.names.iter().position(|own| own == name);
        let of_input = Vec::from_iter(self.input.columns.iter().filter_map(position));
        let stored = Vec::from_iter(of_input.iter().map(|&own| ident(&table.stored.columns[own])));
        let restriction = Restriction::new(&stored, gone.rows.columns());
        let found = table.stored.find(refresh, Version::After, &restriction).map_err(own)?;
        let mut taken = HashSet::new();
        for batch in refresh.runner.rows(&found.plan)? {
            let batch = batch?;
            let [commits, numbers] = [0, 1]
                .map(|own| batch.column(self.identity_count + own).as_primitive::<Int64Type>());
            let bytes = gone.encode(&batch.project(&of_input)?)?;
            let goes = BooleanArray::from_iter((0..batch.num_rows()).map(|row| {
                let arrival = (commits.value(row), numbers.value(row));
                Some(
                    taken.contains(&arrival)
                        || gone.take(bytes.value(row)) && taken.insert(arrival),
                )
            }));
            let rows = filter_record_batch(&batch, &goes)?;
            table.write(&rows, Some(&vec![RowKind::Delete; rows.num_rows()]))?;
        }
        if gone.is_empty() {
            Ok(())
        } else {
            Err(Error::not_found("a row that has gone is not among those that came"))
        }
    }

    /// A read of the table, under the names that the rows were written with.
    fn named(&self, stored: LogicalPlan, table: &StateTable) -> PlanResult<LogicalPlan> {
        project(stored, columns(&table.stored.columns), &self.names)
    }
}

/// The arrival of the next row.
struct Clock {
    commit: i64,
    number: i64,
}

impl Clock {
    fn of(table: &StateTable) -> Result<Self> {
        Ok(Self { commit: table.output.table.latest_snapshot_id()?.unwrap_or(0) + 1, number: 0 })
    }
}

/// The left join with the same condition, which tells a row without a partner from one with nulls.
fn marking_partners(input: &Arc<Relation>, join: &Join) -> Join {
    let values = [columns(&join.right.columns), vec![lit(true)]].concat();
    let names = [&join.right.columns[..], &[IS_MATCHED.into()]].concat();
    let right = Relation::step_over(join.right.clone(), Step::Project(values), names);
    Join {
        columns: [&input.columns[..], &[NUMBER.into()], &right.columns].concat(),
        left: input.clone(),
        right,
        join_type: JoinType::Left,
        ..join.clone()
    }
}
