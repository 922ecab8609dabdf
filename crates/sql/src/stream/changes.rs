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

use alluvium_read::FileReading;
use arrow::array::RecordBatch;
use datafusion::common::{JoinSide, JoinType};
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::{Expr, LogicalPlan};

use super::plans::{self, columns, distinct, in_chunks, numbered, project, replacing, weighted};
use super::refresh::{Refresh, Span, Version};
use super::relation::{Join, Operator, Rank, Relation, Step};
use super::restriction::{Restriction, looked_up, substituted};
use crate::PaimonTable;

/// A table with no more records than this for each change is read whole, while the changes are found.
const MAX_READ_RECORDS_PER_CHANGE: u64 = 2;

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

    /// At least the values that some expressions have in the rows that come or go, with repeats.
    pub(super) fn touched(
        &self,
        refresh: &Arc<Refresh>,
        values: Vec<Expr>,
    ) -> PlanResult<Option<LogicalPlan>> {
        let rows = match &self.operator {
            Operator::Step(input, Step::Project(own)) => {
                let below = values.iter().map(|value| substituted(value, &self.columns, own));
                return input.touched(refresh, below.collect::<PlanResult<_>>()?);
            }
            // Values that follow from the key need no lookup.
            Operator::Scan(table, stored)
                if let Some(span) = refresh.changed_span(table)
                    && let Some(key) = self.key_columns(table, stored)
                    && values
                        .iter()
                        .flat_map(Expr::column_refs)
                        .all(|own| key.contains(&own.name)) =>
            {
                Some(touched_keys(table, span, &key)?)
            }
            _ => self.changes(refresh)?,
        };
        let names = numbered("touched", values.len());
        rows.map(|rows| project(rows, values, &names)).transpose()
    }

    /// `None` unless the scan has a whole key.
    fn key_columns(&self, table: &PaimonTable, stored: &[String]) -> Option<Vec<String>> {
        let column = |name| Some(self.columns[stored.iter().position(|own| own == name)?].clone());
        let key: Vec<_> =
            table.table().schema().primary_keys.iter().map(column).collect::<Option<_>>()?;
        Some(key).filter(|own| !own.is_empty())
    }

    /// Whether its changes may have rows that go.
    pub(super) fn may_retract(&self, refresh: &Refresh) -> bool {
        match &self.operator {
            Operator::Scan(table, _) => refresh.changed_span(table).is_some_and(|span| {
                !span.files.removed.is_empty()
                    || table.table().kind().has_key() && span.before_id.is_some()
            }),
            Operator::Join(join) if join.join_type != JoinType::Inner => {
                join.left.may_retract(refresh) || join.right.changed_count(refresh) > 0
            }
            Operator::Rank(rank) => rank.input.changed_count(refresh) > 0,
            _ => self.inputs().iter().any(|input| input.may_retract(refresh)),
        }
    }

    /// The records of its tables' changed files.
    fn changed_count(&self, refresh: &Refresh) -> u64 {
        match &self.operator {
            Operator::Scan(table, _) => {
                refresh.changed_span(table).map_or(0, |span| span.files.record_count())
            }
            _ => self.inputs().iter().map(|input| input.changed_count(refresh)).sum(),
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
                        plans::scan(
                            table.of_files(files, FileReading::Records),
                            stored,
                            &self.columns,
                        )?,
                        *weight,
                    )
                });
            return plans::union(rows.collect::<PlanResult<Vec<_>>>()?);
        }
        if span.before_id.is_none() {
            return weighted(self.rows(refresh, Version::After)?, 1).map(Some);
        }
        let touched = touched_keys(table, span, &numbered("key", key.len()))?;
        let [before, after] =
            [Version::Before, Version::After].map(|own| refresh.table_at(table, own));
        let own_stored = stored.to_vec();
        let names = self.columns.clone();
        let runner = refresh.runner.clone();
        let rows_of = move |table: &_, keys: &RecordBatch| {
            looked_up(&runner, table, keys.columns(), &own_stored, &names)
        };
        let changes = if span.files.has_final_records {
            let gone = in_chunks(&refresh.runner, touched, move |keys| rows_of(&before, keys))?;
            let records = table.of_files(&span.files.added, FileReading::Rows);
            replacing(gone, plans::scan(records, stored, &self.columns)?)
        } else {
            in_chunks(&refresh.runner, touched, move |keys| {
                replacing(rows_of(&before, keys)?, rows_of(&after, keys)?)
            })
        };
        changes.map(Some)
    }
}

/// Each key of the changed files once, under these names. They are in order, at least within a bucket.
fn touched_keys(table: &PaimonTable, span: &Span, names: &[String]) -> PlanResult<LogicalPlan> {
    let key = &table.table().schema().primary_keys;
    let keys = |reading| plans::scan(table.of_files(&span.files.added, reading), key, names);
    if span.files.has_final_records {
        return keys(FileReading::Keys);
    }
    plans::sorted_distinct(keys(FileReading::Records)?, columns(names), names)
}

fn join_changes(join: &Arc<Join>, refresh: &Arc<Refresh>) -> PlanResult<Option<LogicalPlan>> {
    let mut all = Vec::new();
    if let Some(left) = join.left.changes(refresh)? {
        let max_count = join.left.changed_count(refresh) * MAX_READ_RECORDS_PER_CHANGE;
        all.push(if join.right.record_count(refresh) <= max_count {
            join.building_right(left, join.right.rows(refresh, Version::After)?)?
        } else {
            join.probe(refresh, Version::After, JoinSide::Left, left)?
        });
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
