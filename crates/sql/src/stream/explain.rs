//! Says in words how a streaming query is kept current.

use std::sync::Arc;

use alluvium::Table;
use alluvium_core::Result;
use arrow::array::StringArray;
use datafusion::common::JoinType;
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::Expr;

use super::arrivals::Arrivals;
use super::grouping::{Accumulator, Grouping};
use super::layers::{Layers, Top};
use super::plans::columns;
use super::printing::temporary_layers;
use super::relation::{Operator, Relation, Step};
use super::restriction::{Restriction, substituted};
use super::state::Content;
use super::upserts::Upserts;
use super::winners::Winners;
use super::{QueuedInsert, has_streaming_inserts, target};
use crate::Rows;
use crate::environment::Environment;
use crate::error::own;
use crate::plan::{Planner, Purpose};
use crate::provider::Role;
use crate::syntax::Explain;

/// `None` unless the statement is a streaming one.
pub(crate) fn explain(environment: &Environment, explain: &Explain) -> Result<Option<Rows>> {
    let is_streaming = match &explain.insert {
        Some(insert) => !insert.is_overwrite && has_streaming_inserts(environment),
        None => environment.settings.is_streaming() == Some(true),
    };
    let Some(query) = explain.query.as_ref().filter(|_| is_streaming) else { return Ok(None) };
    let Some(mut plan) = Planner::new(environment, Purpose::Stream)?.plan_stream(query)? else {
        return Ok(None);
    };
    let mut lines = Vec::new();
    if let Some(insert) = &explain.insert {
        let table;
        (table, _, plan) = target::plan(&[QueuedInsert::new(environment, insert.clone())?.into()])?;
        let name = table.name();
        lines.push(match Upserts::of(&table) {
            Some(Upserts::Fill(rules)) if !table.options().rows.ignore_delete => format!(
                "Table {name} gets the rows of the keys that change, and is overwritten when a value must become null{}.",
                if rules.removes_on_delete { "" } else { " or a row must go" }
            ),
            Some(_) => format!("Table {name} gets the rows of the keys that change."),
            None if !table.kind().has_key() => {
                format!("Table {name} gets the new rows, and loses those that have gone.")
            }
            None => format!(
                "Table {name} gets new rows, and is overwritten when a row has changed or gone. A table with a \
                 primary key and the default merge engine would get only the changes."
            ),
        });
    }
    let (layers, _directory) = temporary_layers(environment, plan)?;
    let mut outline = Outline { layers: &layers, lines };
    let first = match &layers.top {
        Top::Incremental(relation) => {
            outline.relation(relation, &[], 1).map_err(own)?;
            "Incremental: each refresh follows the changes.".into()
        }
        Top::Recomputed(_, reason) => {
            for input in &layers.inputs {
                outline.table(&input.table, Role::Fixed, None, 1).map_err(own)?;
            }
            format!("Recomputed: each refresh runs the query again, as it has {reason}.")
        }
    };
    let lines = [vec![first], outline.lines].concat();
    Rows::of_columns([("plan", Arc::new(StringArray::from(vec![lines.join("\n")])) as _)]).map(Some)
}

/// A line for each operator, indented below the one that reads it.
struct Outline<'a> {
    layers: &'a Layers,
    lines: Vec<String>,
}

impl Outline<'_> {
    fn add(&mut self, depth: usize, text: &str) {
        self.lines.push(format!("{}{text}", "  ".repeat(depth)));
    }

    /// The operator above looks for its rows by `sought`.
    fn relation(&mut self, relation: &Relation, sought: &[Expr], depth: usize) -> PlanResult<()> {
        let below = |values: &[Expr]| -> PlanResult<Vec<Expr>> {
            sought.iter().map(|own| substituted(own, &relation.columns, values)).collect()
        };
        match &relation.operator {
            Operator::Scan(table, stored) => {
                let way = Restriction::without_keys(&below(&columns(stored))?).way_in(table);
                self.table(table.table(), table.role, way, depth)
            }
            Operator::Constant(_) => Ok(()),
            Operator::Step(input, Step::Project(own)) => self.relation(input, &below(own)?, depth),
            Operator::Step(input, _) => self.relation(input, sought, depth),
            // This one gives an aggregate of no rows its row.
            Operator::Join(join) if join.left.is_constant() => {
                self.relation(&join.right, &[], depth)
            }
            Operator::Join(join) => {
                let text = match join.join_type {
                    _ if join.left_keys.is_empty() => {
                        "Join without an equality: a change reads the whole other side"
                    }
                    JoinType::Inner => "Inner join: a change finds its partners by the join's key",
                    _ => "Outer join or subquery: the rows of each changed key are joined again",
                };
                self.add(depth, text);
                self.relation(&join.left, &join.left_keys, depth + 1)?;
                self.relation(&join.right, &join.right_keys, depth + 1)
            }
            Operator::Union(inputs) => {
                self.add(depth, "UNION ALL");
                for input in inputs {
                    self.relation(input, &below(&columns(&input.columns))?, depth + 1)?;
                }
                Ok(())
            }
            Operator::Rank(rank) => {
                self.add(depth, "Ranking: each changed partition is ranked again");
                self.relation(&rank.input, &rank.partition, depth + 1)
            }
        }
    }

    fn table(
        &mut self,
        table: &Table,
        role: Role,
        way: Option<String>,
        depth: usize,
    ) -> PlanResult<()> {
        let state =
            self.layers.states.iter().find(|own| own.table().location() == table.location());
        match state.map(|own| &own.content) {
            None => {
                let how = match role {
                    Role::Followed => "Changes of",
                    Role::LookedUp => "Lookups in",
                    Role::Fixed => "All rows of",
                };
                let way = way.map(|own| format!("; rows are found by {own}")).unwrap_or_default();
                self.add(depth, &format!("{how} {}{way}", table.name()));
                Ok(())
            }
            Some(Content::Groups(grouping)) => {
                self.add(depth, &format!("GROUP BY in a state table: {}", way_of(grouping)));
                self.relation(&grouping.input, &[], depth + 1)
            }
            Some(Content::Winners(Winners { rank, limit, .. })) => {
                let text = format!(
                    "ROW_NUMBER up to {limit} in a state table; a partition that loses such a row is searched again"
                );
                self.add(depth, &text);
                self.relation(&rank.input, &rank.partition, depth + 1)
            }
            Some(Content::Arrivals(Arrivals { input, lookup: None, .. })) => {
                self.add(depth, "Rows in a state table, in the order of their arrival");
                self.relation(input, &[], depth + 1)
            }
            Some(Content::Arrivals(Arrivals { input, lookup: Some(join), .. })) => {
                self.add(depth, "Lookup join in a state table: each row keeps its partners");
                self.relation(input, &[], depth + 1)?;
                self.relation(&join.right, &join.right_keys, depth + 1)
            }
        }
    }
}

fn way_of(grouping: &Grouping) -> String {
    let is_total =
        |own: &Accumulator| matches!(own, Accumulator::Total(_) | Accumulator::FloatTotal(_));
    match &grouping.accumulators {
        Some(all) if all.iter().all(is_total) => "running totals".into(),
        Some(_) => {
            "running totals and extremes; a group that loses its extreme is searched again".into()
        }
        None => {
            let name = |own: &Expr| own.to_string().split('(').next().map(str::to_owned);
            let names = Vec::from_iter(grouping.functions[1..].iter().filter_map(name));
            format!("each changed group is computed again, for {}", names.join(", "))
        }
    }
}

impl Relation {
    fn is_constant(&self) -> bool {
        !matches!(self.operator, Operator::Scan(..))
            && self.inputs().iter().all(|own| own.is_constant())
    }
}
