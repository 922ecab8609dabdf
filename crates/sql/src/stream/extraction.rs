//! Cuts the parts that need a [state](super::state) out of a plan, and puts reads of those in their places.

use std::collections::HashMap;
use std::sync::Arc;

use alluvium_connectors::fingerprint;
use alluvium_core::Error;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, DFSchema, JoinType};
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::{
    Expr, ExprSchemable, Join, LogicalPlan, Projection, Window, ident, lit,
};

use super::aggregates;
use super::arrivals::{Arrivals, COMMIT, NUMBER, PARTNER};
use super::identity::with_identity;
use super::layers::{StateHome, inputs_of, tables_in_role};
use super::lowering::{Obstacle, lower};
use super::plans::{self, columns};
use super::refresh::Refresh;
use super::relation::{Operator, Relation};
use super::state::{Content, State};
use super::state_table::{Shape, StateTable, is_key_type, is_value_type};
use crate::error::external;
use crate::plan::{Runner, is_arrival_order};
use crate::provider::Role;
use crate::types::time_zone::TimeZone;

const LOOKUP: &str = "a lookup join";
const RANKING: &str = "ORDER BY PROCTIME()";

pub(super) struct Extraction<'a> {
    /// Tells the query from any other.
    pub query: &'a str,
    pub home: StateHome<'a>,
    pub zone: TimeZone,
    /// One for changes, and one for whole tables.
    pub runners: [Runner; 2],
    pub states: Vec<State>,
}

impl Extraction<'_> {
    pub(super) fn extract(&mut self, plan: LogicalPlan) -> PlanResult<LogicalPlan> {
        let replace = |node: LogicalPlan| {
            let replaced = match &node {
                LogicalPlan::Aggregate(aggregate) if aggregates::is_kept(aggregate)? => {
                    self.replace_aggregate(aggregate)?
                }
                LogicalPlan::Join(join) if has_lookup(&node)? => {
                    self.replace_lookup(&node, join)?
                }
                LogicalPlan::Window(window) if window.window_expr.iter().any(has_arrival_order) => {
                    self.replace_arrival_order(window)?
                }
                LogicalPlan::Filter(filter) if let Some(kept) = self.replace_top(filter)? => kept,
                _ => return Ok(Transformed::no(node)),
            };
            Ok(Transformed::yes(replaced))
        };
        let plan = plan.transform_up(replace).data()?;
        if has_lookup(&plan)? {
            return Err(refusal(LOOKUP, Obstacle::Operator("a subquery in an expression".into())));
        }
        Ok(plan)
    }

    /// A read of the state, which is made unless an equal one has been. `plan` is all that it reads,
    /// and `details` is what else decides its rows.
    pub(super) fn state(
        &mut self,
        plan: &LogicalPlan,
        details: &[String],
        shape: &Shape,
        content: Content,
    ) -> PlanResult<LogicalPlan> {
        let inputs = inputs_of(plan)?;
        let tables = Vec::from_iter(inputs.iter().map(|own| own.table.name().rsplit('/').next()));
        let text = plan.display_indent_schema();
        let plan_id = fingerprint(&format!("{} {tables:?} {details:?} {text}", self.query));
        let is_of_arrivals = |own: &Content| matches!(own, Content::Arrivals(_));
        // Such a state cannot be computed again, so it must outlast a change of the plan.
        let name = if is_of_arrivals(&content) {
            let number = self.states.iter().filter(|own| is_of_arrivals(&own.content)).count();
            fingerprint(&format!("{} arrivals {number}", self.query))
        } else {
            plan_id.clone()
        };
        if let Some(known) = self.states.iter().find(|own| own.name == name) {
            return Ok(known.rows.read.clone());
        }
        let location = (self.home)(&name).map_err(external)?;
        let rows = StateTable::open(&name, &location, shape, &self.zone).map_err(external)?;
        let read = rows.read.clone();
        self.states.push(State {
            name,
            plan_id,
            content,
            inputs,
            rows,
            runners: self.runners.clone(),
        });
        Ok(read)
    }

    fn replace_lookup(&mut self, plan: &LogicalPlan, written: &Join) -> PlanResult<LogicalPlan> {
        let relation = lower(plan).map_err(|obstacle| refusal(LOOKUP, obstacle))?;
        let join = match &relation.operator {
            Operator::Join(join) if !join.right.has_table(Role::Followed) => join,
            _ => return Err(refusal(LOOKUP, Obstacle::Operator("a RIGHT JOIN".into()))),
        };
        let mut schemas = [written.left.schema(), written.right.schema()];
        if has_lookup(&written.left)? {
            schemas.reverse();
        }
        let mut labels = labels_of(&join.left, schemas[0]);
        labels.extend(labels_of(&join.right, schemas[1]));
        let (input, identity) = with_identity(&join.left)?;
        let read = self.arrivals(plan, Arrivals::new(input, &identity, Some(join), &labels))?;
        let is_wanted = match join.join_type {
            JoinType::Inner => ident(PARTNER).gt(lit(0_i64)),
            JoinType::LeftSemi => ident(PARTNER).eq(lit(1_i64)),
            JoinType::LeftAnti => ident(PARTNER).eq(lit(0_i64)),
            _ => lit(true),
        };
        in_place_of(plan.schema(), plans::filter(read, is_wanted)?, columns(&relation.columns))
    }

    /// The partition leads the state's key, so that its rows are found together.
    fn replace_arrival_order(&mut self, window: &Window) -> PlanResult<LogicalPlan> {
        let schema = window.input.schema();
        let relation = lower(&window.input).map_err(|obstacle| refusal(RANKING, obstacle))?;
        let mut leading = Vec::new();
        let mut functions = Vec::new();
        let new_fields = &window.schema.fields()[schema.fields().len()..];
        for (function, field) in window.window_expr.iter().zip(new_fields) {
            let mut function = function.clone().unalias_nested().data;
            if let Expr::WindowFunction(own) = &mut function {
                for column in own.params.partition_by.iter().filter_map(Expr::try_as_col) {
                    let index = schema.index_of_column(column)?;
                    if is_key_type(schema.field(index).data_type()) {
                        leading.push(relation.columns[index].clone());
                    }
                }
                for sort in std::mem::take(&mut own.params.order_by) {
                    if is_arrival_order(&sort.expr) {
                        let arrival = [COMMIT, NUMBER].map(|name| sort.with_expr(ident(name)));
                        own.params.order_by.extend(arrival);
                    } else {
                        own.params.order_by.push(sort);
                    }
                }
            }
            functions.push(function.alias(field.name()));
        }
        let (input, identity) = with_identity(&relation)?;
        let key = indexmap::IndexSet::<String>::from_iter(leading.into_iter().chain(identity));
        let labels = labels_of(&relation, schema);
        let arrivals = Arrivals::new(input, &Vec::from_iter(key), None, &labels);
        let read = self.arrivals(&window.input, arrivals)?;
        let mut values = named_like(schema, &read, columns(&relation.columns))?;
        values.extend([ident(COMMIT), ident(NUMBER)]);
        let rows = LogicalPlan::Projection(Projection::try_new(values, read.into())?);
        let ranked = LogicalPlan::Window(Window::try_new(functions, rows.into())?);
        let values = window.schema.columns().into_iter().map(Expr::Column);
        Projection::try_new(values.collect(), ranked.into()).map(LogicalPlan::Projection)
    }

    fn arrivals(&mut self, plan: &LogicalPlan, arrivals: Arrivals) -> PlanResult<LogicalPlan> {
        let shape = arrivals.shape(&Arc::new(Refresh::of_no_table(&self.runners[0])))?;
        let fields = shape.schema.fields();
        if let Some(field) = fields.iter().find(|own| !is_value_type(own.data_type())) {
            return Err(external(Error::unsupported(format!(
                "the rows of a lookup join or of a ranking by PROCTIME() are stored, which a value of type {} cannot be; compute it afterwards",
                field.data_type()
            ))));
        }
        let details = fields.iter().map(|own| format!("{} {}", own.name(), own.data_type()));
        self.state(plan, &Vec::from_iter(details), &shape, Content::Arrivals(arrivals))
    }
}

/// Such an operator cannot be recomputed, as its rows would change.
fn refusal(operator: &str, obstacle: Obstacle) -> datafusion::error::DataFusionError {
    external(match obstacle {
        Obstacle::Failure(error) => error,
        Obstacle::Operator(what) => Error::unsupported(format!(
            "{operator} cannot go with {what} in a streaming query; write the one into a table, and read that table for the other"
        )),
    })
}

/// The query's name for each column of a relation that was made from a plan with this schema.
fn labels_of(relation: &Relation, schema: &DFSchema) -> HashMap<String, String> {
    relation.columns.iter().cloned().zip(schema.columns().iter().map(Column::flat_name)).collect()
}

fn has_lookup(plan: &LogicalPlan) -> PlanResult<bool> {
    Ok(!tables_in_role(plan, Role::LookedUp)?.is_empty())
}

fn has_arrival_order(function: &Expr) -> bool {
    function.exists(|own| Ok(is_arrival_order(own))).unwrap_or(false)
}

/// Values over some rows, under the names and types of the plan whose place they take.
pub(super) fn in_place_of(
    schema: &DFSchema,
    rows: LogicalPlan,
    values: impl IntoIterator<Item = Expr>,
) -> PlanResult<LogicalPlan> {
    let values = named_like(schema, &rows, values)?;
    Projection::try_new(values, rows.into()).map(LogicalPlan::Projection)
}

fn named_like(
    schema: &DFSchema,
    rows: &LogicalPlan,
    values: impl IntoIterator<Item = Expr>,
) -> PlanResult<Vec<Expr>> {
    let mut named = Vec::new();
    for (value, (qualifier, field)) in values.into_iter().zip(schema.iter()) {
        let value = value.cast_to(field.data_type(), rows.schema())?;
        named.push(value.alias_qualified(qualifier.cloned(), field.name()));
    }
    Ok(named)
}
