//! The changes of a relation, from those of its tables.
//!
//! They need not be the fewest. An update of one column takes the whole row away and brings it again, and
//! a join may bring a pair of rows that it also takes away:
//!
//! ```text
//! Δ(A ⋈ B)  =  ΔA ⋈ B after  +  A before ⋈ ΔB
//! ```
//!
//! Where one row decides the fate of others, as in an outer join or a ranking, the rows of the keys that
//! were touched are computed before and after.

use std::sync::Arc;

use datafusion::common::{JoinSide, JoinType};
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::LogicalPlan;

use super::plans::{self, columns, distinct, in_chunks, numbered, project, replacing, weighted};
use super::refresh::{Refresh, Span, Version};
use super::relation::{Join, Operator, Rank, Relation};
use super::restriction::{Restriction, looked_up};
use crate::PaimonTable;

impl Relation {
    /// Its columns and then the weight. `None` if none of its tables has changed.
    pub(super) fn changes(&self, refresh: &Arc<Refresh>) -> PlanResult<Option<LogicalPlan>> {
        match &self.operator {
            Operator::Scan(table, stored) => match refresh.changed_span(table) {
                Some(span) => self.table_changes(refresh, table, stored, span),
                None => Ok(None),
            },
            Operator::Constant(_) => Ok(None),
            Operator::Step(input, step) => {
                input.changes(refresh)?.map(|own| self.step(step, own)).transpose()
            }
            Operator::Union(inputs) => {
                let mut all = Vec::new();
                for input in inputs {
                    if let Some(changes) = input.changes(refresh)? {
                        all.push(project(changes, columns(&input.columns), &self.columns)?);
                    }
                }
                plans::union(all)
            }
            Operator::Join(join) => join_changes(join, refresh),
            Operator::Rank(rank) => rank_changes(rank, refresh),
        }
    }

    /// Whether its changes may have rows that go.
    pub(super) fn may_retract(&self, refresh: &Refresh) -> bool {
        match &self.operator {
            Operator::Scan(table, _) => refresh.changed_span(table).is_some_and(|span| {
                !span.files.removed.is_empty()
                    || table.table().kind().has_key() && span.before_id.is_some()
            }),
            Operator::Join(join) if join.join_type != JoinType::Inner => {
                join.left.may_retract(refresh) || join.right.has_changes(refresh)
            }
            Operator::Rank(rank) => rank.input.has_changes(refresh),
            _ => self.inputs().iter().any(|input| input.may_retract(refresh)),
        }
    }

    fn has_changes(&self, refresh: &Refresh) -> bool {
        match &self.operator {
            Operator::Scan(table, _) => refresh.changed_span(table).is_some(),
            _ => self.inputs().iter().any(|input| input.has_changes(refresh)),
        }
    }

    fn table_changes(
        &self,
        refresh: &Arc<Refresh>,
        table: &PaimonTable,
        stored: &[String],
        span: &Span,
    ) -> PlanResult<Option<LogicalPlan>> {
        let key = &table.table().schema().primary_keys;
        if key.is_empty() {
            let sides = [(&span.files.removed, -1), (&span.files.added, 1)];
            let rows =
                sides.iter().filter(|(files, _)| !files.is_empty()).map(|(files, weight)| {
                    weighted(
                        plans::scan(Arc::new(table.of_files(files)), stored, &self.columns)?,
                        *weight,
                    )
                });
            return plans::union(rows.collect::<PlanResult<Vec<_>>>()?);
        }
        if span.before_id.is_none() {
            return weighted(self.rows(refresh, Version::After)?, 1).map(Some);
        }
        let names = numbered("key", key.len());
        let touched = plans::scan(Arc::new(table.of_files(&span.files.added)), key, &names)?;
        let states = [Version::Before, Version::After].map(|own| refresh.table_at(table, own));
        let stored = stored.to_vec();
        let own_names = self.columns.clone();
        let changes =
            in_chunks(&refresh.runner, distinct(touched, columns(&names), &names)?, move |keys| {
                let [before, after] = states
                    .each_ref()
                    .map(|own| looked_up(own, keys.columns(), &stored, &own_names));
                replacing(before?, after?)
            });
        changes.map(Some)
    }
}

fn join_changes(join: &Arc<Join>, refresh: &Arc<Refresh>) -> PlanResult<Option<LogicalPlan>> {
    let mut all = Vec::new();
    if let Some(left) = join.left.changes(refresh)? {
        all.push(join.probe(refresh, Version::After, JoinSide::Left, left)?);
    }
    match join.right.changes(refresh)? {
        None => {}
        Some(right) if join.join_type == JoinType::Inner => {
            all.push(join.probe(refresh, Version::Before, JoinSide::Right, right)?);
        }
        Some(right) => {
            let names = numbered("key", join.right_keys.len());
            let touched = distinct(right, join.right_keys.clone(), &names)?;
            let join = join.clone();
            let own = refresh.clone();
            all.push(in_chunks(&refresh.runner, touched, move |keys| {
                let left = join.left.rows_among(&own, Version::Before, &join.left_keys, keys)?;
                let partners = Restriction::new(&join.right_keys, keys.columns());
                let joined = |version| {
                    join.over(left.clone(), join.right.find(&own, version, &partners)?.plan)
                };
                replacing(joined(Version::Before)?, joined(Version::After)?)
            })?);
        }
    }
    plans::union(all)
}

fn rank_changes(rank: &Arc<Rank>, refresh: &Arc<Refresh>) -> PlanResult<Option<LogicalPlan>> {
    let Some(changes) = rank.input.changes(refresh)? else { return Ok(None) };
    let touched =
        distinct(changes, rank.partition.clone(), &numbered("key", rank.partition.len()))?;
    let rank = rank.clone();
    let own = refresh.clone();
    let changes = in_chunks(&refresh.runner, touched, move |keys| {
        let ranked =
            |version| rank.over(rank.input.rows_among(&own, version, &rank.partition, keys)?);
        replacing(ranked(Version::Before)?, ranked(Version::After)?)
    });
    changes.map(Some)
}
