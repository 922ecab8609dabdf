//! Says in words how a streaming query is kept current.

use std::sync::Arc;

use alluvium_core::Result;
use arrow::array::StringArray;
use datafusion::common::JoinType;
use datafusion::logical_expr::Expr;

use super::arrivals::Arrivals;
use super::grouping::{Accumulator, Grouping};
use super::layers::{Layers, Top};
use super::printing::temporary_layers;
use super::relation::{Operator, Relation};
use super::state::Content;
use super::upserts::Upserts;
use super::{QueuedInsert, has_streaming_inserts, target};
use crate::Rows;
use crate::environment::Environment;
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
    match &layers.top {
        Top::Incremental(relation) => {
            lines.insert(0, "Incremental: each refresh follows the changes.".into());
            describe(&layers, relation, 1, &mut lines);
        }
        Top::Recomputed(_, reason) => {
            lines.insert(
                0,
                format!("Recomputed: each refresh runs the query again, as it has {reason}."),
            );
            for input in &layers.inputs {
                describe_table(&layers, &input.table, Role::Fixed, 1, &mut lines);
            }
        }
    }
    Rows::of_columns([("plan", Arc::new(StringArray::from(vec![lines.join("\n")])) as _)]).map(Some)
}

fn describe(layers: &Layers, relation: &Relation, depth: usize, lines: &mut Vec<String>) {
    let text = match &relation.operator {
        Operator::Scan(table, _) => {
            return describe_table(layers, table.table(), table.role, depth, lines);
        }
        Operator::Constant(_) => return,
        Operator::Step(input, _) => return describe(layers, input, depth, lines),
        // This one gives an aggregate of no rows its row.
        Operator::Join(join) if join.left.is_constant() => {
            return describe(layers, &join.right, depth, lines);
        }
        Operator::Union(_) => "UNION ALL",
        Operator::Join(join) if join.left_keys.is_empty() => {
            "Join without an equality: a change reads the whole other side"
        }
        Operator::Join(join) if join.join_type == JoinType::Inner => {
            "Inner join: a change finds its partners by the join's key"
        }
        Operator::Join(_) => {
            "Outer join or subquery: the rows of each changed key are joined again"
        }
        Operator::Rank(_) => "Ranking: each changed partition is ranked again",
    };
    lines.push(format!("{}{text}", "  ".repeat(depth)));
    for input in relation.inputs() {
        describe(layers, input, depth + 1, lines);
    }
}

fn describe_table(
    layers: &Layers,
    table: &alluvium::Table,
    role: Role,
    depth: usize,
    lines: &mut Vec<String>,
) {
    let indent = "  ".repeat(depth);
    let Some(state) = layers.states.iter().find(|own| own.table().location() == table.location())
    else {
        let how = match role {
            Role::Followed => "Changes of",
            Role::LookedUp => "Lookups in",
            Role::Fixed => "All rows of",
        };
        return lines.push(format!("{indent}{how} {}", table.name()));
    };
    match &state.content {
        Content::Groups(grouping) => {
            lines.push(format!("{indent}GROUP BY in a state table: {}", way_of(grouping)));
            describe(layers, &grouping.input, depth + 1, lines);
        }
        Content::Arrivals(Arrivals { input, lookup: None, .. }) => {
            lines.push(format!("{indent}Rows in a state table, in the order of their arrival"));
            describe(layers, input, depth + 1, lines);
        }
        Content::Arrivals(Arrivals { input, lookup: Some(join), .. }) => {
            lines
                .push(format!("{indent}Lookup join in a state table: each row keeps its partners"));
            describe(layers, input, depth + 1, lines);
            describe(layers, &join.right, depth + 1, lines);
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
