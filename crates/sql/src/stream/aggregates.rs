//! Turns a GROUP BY into a read of its [state](super::grouping).
//!
//! A count or a sum is a running total. `count(DISTINCT x)`, and `min(x)` where rows may go, must know
//! which values a group has. So they aggregate a state of their own, which has a row for each:
//!
//! ```text
//! SELECT g, sum(a), count(DISTINCT x) FROM t GROUP BY g
//!
//! SELECT g, sum(a), count(x) FROM (
//!   SELECT g, a, NULL AS x FROM t  UNION ALL  SELECT g, NULL, x FROM t GROUP BY g, x
//! ) GROUP BY g
//! ```

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::{JoinType, ScalarValue};
use datafusion::error::Result as PlanResult;
use datafusion::functions_aggregate::expr_fn::count;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{
    Aggregate, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, ident, lit, when,
};

use super::exact_sum;
use super::extraction::{Extraction, in_place_of};
use super::grouping::{Accumulator, Grouping, value_name};
use super::layers::inputs_of;
use super::lowering::{Obstacle, lower, renamed};
use super::plans::{self, columns, names_of, numbered, project};
use super::state::Content;
use super::state_table::{Shape, is_key_type, is_value_type};

/// An aggregate that can follow changes, with its FILTER moved into its argument.
struct Measure {
    function: Function,
    argument: Expr,
    /// Whether it takes each value of a group once.
    reads_values: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Function {
    Count,
    Sum,
    FloatSum,
    Min,
    Max,
}

impl Extraction<'_> {
    pub(super) fn replace_aggregate(&mut self, aggregate: &Aggregate) -> PlanResult<LogicalPlan> {
        let mut groups =
            Vec::from_iter(aggregate.group_expr.iter().map(|own| own.clone().unalias()));
        let is_global = groups.is_empty();
        if is_global {
            groups.push(lit(0));
        }
        let may_retract = inputs_of(&aggregate.input)?
            .iter()
            .any(|own| own.followed.is_some() && own.table.kind().has_key());
        let measures =
            aggregate.aggr_expr.iter().map(|own| measure(own, &aggregate.input, may_retract));
        let input = LogicalPlan::clone(&aggregate.input);
        let (mut stored, mut values) = match measures.collect::<PlanResult<Option<Vec<_>>>>()? {
            Some(measures) => self.accumulated(input, &groups, &measures)?,
            None => self.recomputed(input, &groups, &aggregate.aggr_expr)?,
        };
        let keys = columns(&names_of(&stored)[..groups.len()]);
        if is_global {
            // Without GROUP BY, there is a row even for no input.
            let one =
                project(LogicalPlanBuilder::empty(true).build()?, [lit(0)], &["#one".into()])?;
            stored = plans::join_groups(
                one,
                stored,
                JoinType::Left,
                [(ident("#one"), keys[0].clone())],
            )?;
            for ((value, function), field) in
                values.iter_mut().zip(&aggregate.aggr_expr).zip(aggregate.schema.fields())
            {
                if let Some(function) = function_of(function) {
                    let empty = lit(function.func.default_value(field.data_type())?);
                    let own = value.clone().cast_to(field.data_type(), stored.schema())?;
                    *value = when(keys[0].clone().is_null(), empty).otherwise(own)?;
                }
            }
        }
        let all = keys.into_iter().filter(|_| !is_global).chain(values);
        in_place_of(&aggregate.schema, stored, all)
    }

    /// A read of the state, and each measure's value in it.
    fn accumulated(
        &mut self,
        input: LogicalPlan,
        groups: &[Expr],
        measures: &[Measure],
    ) -> PlanResult<(LogicalPlan, Vec<Expr>)> {
        let group_names = numbered("group", groups.len());
        let mut arguments = Vec::new();
        let mut positions = Vec::new();
        for measure in measures {
            let own = (measure.argument.clone(), measure.reads_values);
            arguments.extend((!arguments.contains(&own)).then(|| own.clone()));
            positions.extend(arguments.iter().position(|other| *other == own));
        }
        let argument_names = numbered("argument", arguments.len());
        let names = [&group_names[..], &argument_names].concat();
        let nulls = arguments
            .iter()
            .map(|(own, _)| Ok(lit(ScalarValue::try_new_null(&own.get_type(input.schema())?)?)));
        let nulls = nulls.collect::<PlanResult<Vec<_>>>()?;

        let of_rows = arguments
            .iter()
            .zip(&nulls)
            .map(|((own, reads_values), null)| if *reads_values { null } else { own });
        let mut branches =
            vec![project(input.clone(), groups.iter().chain(of_rows).cloned(), &names)?];
        for (index, (argument, _)) in arguments.iter().enumerate().filter(|(_, own)| own.1) {
            let pair = [groups, std::slice::from_ref(argument)].concat();
            let rows = plans::filter(input.clone(), argument.clone().is_not_null())?;
            let (pairs, _) = self.accumulated(rows, &pair, &[])?;
            let stored = columns(&names_of(&pairs));
            let mut values = nulls.clone();
            values[index] = stored[groups.len()]
                .clone()
                .cast_to(&argument.get_type(input.schema())?, pairs.schema())?;
            let own_groups = stored
                .into_iter()
                .zip(groups)
                .map(|(own, group)| own.cast_to(&group.get_type(input.schema())?, pairs.schema()));
            let own_groups = own_groups.collect::<PlanResult<Vec<_>>>()?;
            branches.push(project(pairs, own_groups.into_iter().chain(values), &names)?);
        }
        let input = plans::union(branches)?.unwrap_or(input);

        let mut accumulators = vec![Accumulator::Total(lit(1_i64))];
        let mut column = |accumulator: Accumulator| {
            accumulators
                .extend((!accumulators.contains(&accumulator)).then(|| accumulator.clone()));
            let position =
                accumulators.iter().position(|own| *own == accumulator).unwrap_or_default();
            ident(value_name(position))
        };
        let mut values = Vec::new();
        for (measure, position) in measures.iter().zip(positions) {
            let argument = ident(&argument_names[position]);
            let is_there = Accumulator::Total(datafusion::logical_expr::cast(
                argument.clone().is_not_null(),
                DataType::Int64,
            ));
            values.push(match measure.function {
                Function::Count => column(is_there),
                Function::Sum => {
                    when(column(is_there).gt(lit(0_i64)), column(Accumulator::Total(argument)))
                        .end()?
                }
                Function::FloatSum => {
                    let sum = exact_sum::rounded(column(Accumulator::FloatTotal(argument)));
                    when(column(is_there).gt(lit(0_i64)), sum).end()?
                }
                Function::Min => column(Accumulator::Least(argument)),
                Function::Max => column(Accumulator::Greatest(argument)),
            });
        }
        let functions = accumulators.iter().map(Accumulator::function).collect();
        Ok((self.groups(&input, groups.len(), functions, Some(accumulators))?, values))
    }

    /// As [`Self::accumulated`], for a state whose groups are computed anew when their rows change.
    fn recomputed(
        &mut self,
        input: LogicalPlan,
        groups: &[Expr],
        functions: &[Expr],
    ) -> PlanResult<(LogicalPlan, Vec<Expr>)> {
        let others = numbered("argument", input.schema().fields().len());
        let mut all = vec![count(lit(1))];
        for function in functions {
            all.push(renamed(function, input.schema(), &others).map_err(Obstacle::into_failure)?);
        }
        let values =
            groups.iter().cloned().chain(input.schema().columns().into_iter().map(Expr::Column));
        let input = project(input, values, &[numbered("group", groups.len()), others].concat())?;
        let values = (1..all.len()).map(|position| ident(value_name(position))).collect();
        Ok((self.groups(&input, groups.len(), all, None)?, values))
    }

    /// A read of the state of this aggregate.
    fn groups(
        &mut self,
        input: &LogicalPlan,
        group_count: usize,
        functions: Vec<Expr>,
        accumulators: Option<Vec<Accumulator>>,
    ) -> PlanResult<LogicalPlan> {
        let texts = Vec::from_iter(functions.iter().map(Expr::to_string));
        let values = functions
            .iter()
            .enumerate()
            .map(|(position, own)| own.clone().alias(value_name(position)));
        let groups = numbered("group", group_count);
        let schema =
            plans::aggregate(input.clone(), &groups, values.collect())?.schema().inner().clone();
        let relation = lower(input).map_err(Obstacle::into_failure)?;
        let rename = |own: &Expr| {
            renamed(own, input.schema(), &relation.columns).map_err(Obstacle::into_failure)
        };
        let rename_within = |own: Accumulator| own.map(rename);
        let grouping = Grouping {
            groups: relation.columns[..group_count].to_vec(),
            functions: functions.iter().map(rename).collect::<PlanResult<_>>()?,
            accumulators: accumulators
                .map(|all| all.into_iter().map(rename_within).collect())
                .transpose()?,
            input: relation.clone(),
        };
        let shape = Shape::keyed(schema, group_count);
        self.state(input, &texts, &shape, Content::Groups(Arc::new(grouping)))
    }
}

/// Whether an aggregate changes, and can have a state table.
pub(super) fn is_kept(aggregate: &Aggregate) -> PlanResult<bool> {
    let Ok(input) = lower(&aggregate.input) else { return Ok(false) };
    let mut expressions = aggregate.group_expr.iter().chain(&aggregate.aggr_expr);
    let mut types = aggregate.schema.fields().iter().map(|own| own.data_type());
    Ok(inputs_of(&aggregate.input)?.iter().any(|own| own.followed.is_some())
        && !aggregate.group_expr.iter().any(|own| matches!(own, Expr::GroupingSet(_)))
        && expressions.all(|own| renamed(own, aggregate.input.schema(), &input.columns).is_ok())
        && types.by_ref().take(aggregate.group_expr.len()).all(is_key_type)
        && types.all(is_value_type))
}

fn function_of(expression: &Expr) -> Option<&AggregateFunction> {
    match expression {
        Expr::Alias(alias) => function_of(&alias.expr),
        Expr::AggregateFunction(function) => Some(function),
        _ => None,
    }
}

/// `None` for a function whose groups must be computed anew.
fn measure(
    expression: &Expr,
    input: &LogicalPlan,
    may_retract: bool,
) -> PlanResult<Option<Measure>> {
    let Some(AggregateFunction { func, params }) = function_of(expression) else { return Ok(None) };
    let [argument] = &params.args[..] else { return Ok(None) };
    let data_type = argument.get_type(input.schema())?;
    let is_key = is_key_type(&data_type);
    let (function, reads_values) = match func.name() {
        "count" => (Function::Count, params.distinct),
        "sum" if matches!(data_type, DataType::Int64 | DataType::Decimal128(..)) => {
            (Function::Sum, params.distinct)
        }
        "sum" if data_type == DataType::Float64 => (Function::FloatSum, params.distinct),
        "min" if !data_type.is_nested() => (Function::Min, may_retract && is_key),
        "max" if !data_type.is_nested() => (Function::Max, may_retract && is_key),
        _ => return Ok(None),
    };
    let argument = match &params.filter {
        Some(condition) => when(Expr::clone(condition), argument.clone()).end()?,
        None => argument.clone(),
    };
    Ok((is_key || !reads_values).then_some(Measure { function, argument, reads_values }))
}
