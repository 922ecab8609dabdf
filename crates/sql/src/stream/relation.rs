//! A query whose changes can be derived, and its rows before or after a refresh.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::{Column, JoinConstraint, JoinSide, JoinType, NullEquality, UnnestOptions};
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::{self, Expr, LogicalPlan, LogicalPlanBuilder, WindowFrame, ident};

use super::plans::{self, columns, held, in_chunks, project};
use super::refresh::{Refresh, Version};
use super::restriction::Restriction;
use crate::PaimonTable;
use crate::provider::Role;

#[derive(Debug)]
pub(super) struct Relation {
    /// No other relation of the query has these names, unless it passes the same values on.
    pub columns: Vec<String>,
    pub operator: Operator,
}

#[derive(Debug)]
pub(super) enum Operator {
    /// With the table's own name for each column.
    Scan(Box<PaimonTable>, Vec<String>),
    Constant(Box<LogicalPlan>),
    /// It makes its rows from each input row alone.
    Step(Arc<Relation>, Step),
    Union(Vec<Arc<Relation>>),
    Join(Arc<Join>),
    Rank(Arc<Rank>),
}

#[derive(Debug, Clone)]
pub(super) enum Step {
    Filter(Expr),
    Project(Vec<Expr>),
    /// These columns of lists become columns of their elements.
    Unnest(Vec<String>, UnnestOptions),
}

/// An inner join, or one that gives a result for each left row.
#[derive(Debug, Clone)]
pub(super) struct Join {
    pub left: Arc<Relation>,
    pub right: Arc<Relation>,
    pub left_keys: Vec<Expr>,
    pub right_keys: Vec<Expr>,
    pub filter: Option<Expr>,
    pub join_type: JoinType,
    pub nulls: NullEquality,
    pub columns: Vec<String>,
}

/// ROW_NUMBER and its kin, over partitions.
#[derive(Debug, Clone)]
pub(super) struct Rank {
    pub input: Arc<Relation>,
    pub functions: Vec<Expr>,
    pub partition: Vec<Expr>,
}

/// A plan with at least the rows that a restriction asks for.
pub(super) struct Found {
    pub plan: LogicalPlan,
    /// Whether the restriction has reached the tables, so that the rows are few.
    pub is_narrow: bool,
}

impl Relation {
    pub(super) fn step_over(input: Arc<Self>, step: Step, columns: Vec<String>) -> Arc<Self> {
        Arc::new(Self { columns, operator: Operator::Step(input, step) })
    }

    /// The records of its tables. Those of a state that the query names are not known, and count as many.
    pub(super) fn record_count(&self, refresh: &Refresh) -> u64 {
        match &self.operator {
            Operator::Scan(table, _) => {
                refresh.span(table).map_or(u64::MAX, |own| own.record_count)
            }
            _ => self
                .inputs()
                .iter()
                .map(|own| own.record_count(refresh))
                .fold(0, u64::saturating_add),
        }
    }

    pub(super) fn has_table(&self, role: Role) -> bool {
        match &self.operator {
            Operator::Scan(table, _) => table.role == role,
            _ => self.inputs().iter().any(|input| input.has_table(role)),
        }
    }

    pub(super) fn rows(&self, refresh: &Arc<Refresh>, version: Version) -> PlanResult<LogicalPlan> {
        Ok(self.find(refresh, version, &Restriction::default())?.plan)
    }

    /// Exactly the rows in which some expressions have the values of one of the `keys`.
    pub(super) fn rows_among(
        &self,
        refresh: &Arc<Refresh>,
        version: Version,
        values: &[Expr],
        keys: &RecordBatch,
    ) -> PlanResult<LogicalPlan> {
        let found = self.find(refresh, version, &Restriction::new(values, keys.columns()))?;
        plans::among(found.plan, values, keys)
    }

    pub(super) fn find(
        &self,
        refresh: &Arc<Refresh>,
        version: Version,
        restriction: &Restriction,
    ) -> PlanResult<Found> {
        match &self.operator {
            Operator::Scan(table, stored) => {
                let record_count = self.record_count(refresh);
                let own = restriction.substituted(&self.columns, &columns(stored))?;
                own.scan(
                    &refresh.runner,
                    refresh.table_at(table, version),
                    record_count,
                    stored,
                    &self.columns,
                )
            }
            Operator::Constant(plan) => {
                Ok(Found { plan: LogicalPlan::clone(plan), is_narrow: true })
            }
            Operator::Step(input, step) => {
                let below = match step {
                    Step::Filter(_) => restriction.clone(),
                    Step::Project(values) => restriction.substituted(&self.columns, values)?,
                    Step::Unnest(lists, _) => restriction.on(|name| !lists.contains(name)),
                };
                let found = input.find(refresh, version, &below)?;
                Ok(Found { plan: self.step(step, found.plan)?, ..found })
            }
            Operator::Union(inputs) => {
                let mut all = Vec::new();
                let mut is_narrow = true;
                for input in inputs {
                    let below = restriction.substituted(&self.columns, &columns(&input.columns))?;
                    let found = input.find(refresh, version, &below)?;
                    is_narrow &= found.is_narrow;
                    all.push(project(found.plan, columns(&input.columns), &self.columns)?);
                }
                let plan = plans::union(all)?
                    .map_or_else(|| LogicalPlanBuilder::empty(false).build(), Ok)?;
                Ok(Found { plan, is_narrow })
            }
            Operator::Join(join) => join.find(refresh, version, restriction),
            Operator::Rank(rank) => {
                let partitions = Vec::from_iter(rank.partition.iter().filter_map(Expr::try_as_col));
                let below = restriction.on(|name| partitions.iter().any(|own| own.name == *name));
                let found = rank.input.find(refresh, version, &below)?;
                Ok(Found { plan: rank.over(found.plan)?, ..found })
            }
        }
    }

    pub(super) fn step(&self, step: &Step, input: LogicalPlan) -> PlanResult<LogicalPlan> {
        match step {
            Step::Filter(condition) => plans::filter(input, condition.clone()),
            Step::Project(values) => project(input, values.clone(), &self.columns),
            Step::Unnest(lists, options) => {
                let lists = lists.iter().map(Column::new_unqualified).collect();
                LogicalPlanBuilder::new(input)
                    .unnest_columns_with_options(lists, options.clone())?
                    .build()
            }
        }
    }

    pub(super) fn inputs(&self) -> Vec<&Arc<Self>> {
        match &self.operator {
            Operator::Scan(..) | Operator::Constant(_) => Vec::new(),
            Operator::Step(input, _) => vec![input],
            Operator::Union(inputs) => inputs.iter().collect(),
            Operator::Join(join) => vec![&join.left, &join.right],
            Operator::Rank(rank) => vec![&rank.input],
        }
    }
}

impl Join {
    pub(super) fn over(&self, left: LogicalPlan, right: LogicalPlan) -> PlanResult<LogicalPlan> {
        let on = self.left_keys.iter().cloned().zip(self.right_keys.clone()).collect();
        let join = logical_expr::Join::try_new(
            left.into(),
            right.into(),
            on,
            self.filter.clone(),
            self.join_type,
            JoinConstraint::On,
            self.nulls,
            false,
        )?;
        project(LogicalPlan::Join(join), columns(&self.columns), &self.columns)
    }

    /// The same with the right rows in the hash table, so that the left ones stream through.
    pub(super) fn building_right(
        &self,
        left: LogicalPlan,
        right: LogicalPlan,
    ) -> PlanResult<LogicalPlan> {
        let swapped = Self {
            left: self.right.clone(),
            right: self.left.clone(),
            left_keys: self.right_keys.clone(),
            right_keys: self.left_keys.clone(),
            join_type: self.join_type.swap(),
            ..self.clone()
        };
        swapped.over(right, left)
    }

    /// Joins a few rows of one side to those of the other side that have their keys.
    pub(super) fn probe(
        self: &Arc<Self>,
        refresh: &Arc<Refresh>,
        version: Version,
        side: JoinSide,
        few: LogicalPlan,
    ) -> PlanResult<LogicalPlan> {
        let join = self.clone();
        let own = refresh.clone();
        in_chunks(&refresh.runner, few, move |chunk| {
            if side == JoinSide::Left {
                let keys =
                    Restriction::by_values(&own.runner, &join.right_keys, &join.left_keys, chunk)?;
                join.over(held(chunk)?, join.right.find(&own, version, &keys)?.plan)
            } else {
                let keys =
                    Restriction::by_values(&own.runner, &join.left_keys, &join.right_keys, chunk)?;
                join.over(join.left.find(&own, version, &keys)?.plan, held(chunk)?)
            }
        })
    }

    fn find(
        self: &Arc<Self>,
        refresh: &Arc<Refresh>,
        version: Version,
        restriction: &Restriction,
    ) -> PlanResult<Found> {
        let probe = |side, few| {
            Ok(Found { plan: self.probe(refresh, version, side, few)?, is_narrow: true })
        };
        let left = self.left.find(
            refresh,
            version,
            &restriction.on(|name| self.left.columns.contains(name)),
        )?;
        if left.is_narrow {
            return probe(JoinSide::Left, left.plan);
        }
        // In any other join, a left row without a partner would be wrong if its partner was only left out.
        let is_inner = self.join_type == JoinType::Inner;
        let right = self.right.find(
            refresh,
            version,
            &restriction.on(|name| is_inner && self.right.columns.contains(name)),
        )?;
        if right.is_narrow && is_inner {
            return probe(JoinSide::Right, right.plan);
        }
        Ok(Found { plan: self.over(left.plan, right.plan)?, is_narrow: false })
    }
}

impl Rank {
    /// The same, with ROW_NUMBER ordered by these columns too.
    pub(super) fn breaking_ties_by(&self, names: &[String]) -> Self {
        let mut rank = self.clone();
        for function in &mut rank.functions {
            if let Expr::Alias(alias) = function
                && let Expr::WindowFunction(own) = &mut *alias.expr
                && own.fun.name() == "row_number"
            {
                own.params.order_by.extend(names.iter().map(|name| ident(name).sort(true, true)));
                // It ignores its frame, but one of ranges would refuse some types.
                own.params.window_frame = WindowFrame::new(Some(true));
            }
        }
        rank
    }

    pub(super) fn over(&self, input: LogicalPlan) -> PlanResult<LogicalPlan> {
        LogicalPlanBuilder::new(input).window(self.functions.clone())?.build()
    }
}
