//! Turns a ROW_NUMBER that is filtered to its first rows into a read of its [state](super::winners).

use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, Filter, LogicalPlan, Operator as Comparison};

use super::extraction::{Extraction, in_place_of};
use super::identity::with_identity;
use super::layers::inputs_of;
use super::lowering::lower;
use super::plans::columns;
use super::refresh::Refresh;
use super::relation::Operator;
use super::state::Content;
use super::state_table::{is_key_type, is_value_type, stored_name};
use super::winners::Winners;

/// A partition's first rows are in memory together.
const MAX_LIMIT: u64 = 1_000;

impl Extraction<'_> {
    /// `None` unless the filter is such a one.
    pub(super) fn replace_top(&mut self, filter: &Filter) -> PlanResult<Option<LogicalPlan>> {
        for condition in split_conjunction(&filter.predicate) {
            if let Expr::BinaryExpr(BinaryExpr { left, op, right }) = condition
                && let Some(column) = left.try_as_col()
                && let Some(limit) = limit_of(*op, right)
                && let column = filter.input.schema().index_of_column(column)?
                && let Some(input) = self.with_winners(&filter.input, column, limit)?
            {
                let filter = Filter::try_new(filter.predicate.clone(), input.into())?;
                return Ok(Some(LogicalPlan::Filter(filter)));
            }
        }
        Ok(None)
    }

    /// The plan with only the rows whose number in a column is at most `limit`, if that is a ROW_NUMBER.
    fn with_winners(
        &mut self,
        plan: &LogicalPlan,
        column: usize,
        limit: u64,
    ) -> PlanResult<Option<LogicalPlan>> {
        let (input, column) = match plan {
            LogicalPlan::SubqueryAlias(alias) => (&alias.input, column),
            LogicalPlan::Projection(projection)
                if let Expr::Column(own) = projection.expr[column].clone().unalias() =>
            {
                (&projection.input, projection.input.schema().index_of_column(&own)?)
            }
            LogicalPlan::Window(window) if column == window.input.schema().fields().len() => {
                return self.replace_ranking(plan, limit);
            }
            _ => return Ok(None),
        };
        let input = self.with_winners(input, column, limit)?;
        input.map(|own| plan.with_new_exprs(plan.expressions(), vec![own])).transpose()
    }

    fn replace_ranking(
        &mut self,
        plan: &LogicalPlan,
        limit: u64,
    ) -> PlanResult<Option<LogicalPlan>> {
        let Ok(relation) = lower(plan) else { return Ok(None) };
        // Among several first rows, one changes its number when another comes, and is still the same row.
        let (ranked, identity) =
            if limit > 1 { with_identity(&relation)? } else { (relation.clone(), Vec::new()) };
        let Operator::Rank(rank) = &ranked.operator else { return Ok(None) };
        let Some(winners) = Winners::new(rank, limit) else { return Ok(None) };
        let mut shape = winners.shape(&Arc::new(Refresh::of_no_table(&self.runners[0])))?;
        let stored_names = identity.iter().map(|own| stored_name(own));
        shape.identity = (limit > 1).then(|| stored_names.collect());
        let mut types = shape.schema.fields().iter().map(|own| own.data_type());
        let is_kept = inputs_of(plan)?.iter().any(|own| own.followed.is_some())
            && types.by_ref().take(shape.key_count).all(is_key_type)
            && types.all(is_value_type);
        if !is_kept {
            return Ok(None);
        }
        let details = [limit.to_string(), shape.schema.to_string()];
        let read = self.state(plan, &details, &shape, Content::Winners(winners))?;
        in_place_of(plan.schema(), read, columns(&relation.columns)).map(Some)
    }
}

fn limit_of(comparison: Comparison, bound: &Expr) -> Option<u64> {
    let ScalarValue::UInt64(Some(bound)) = *bound.as_literal()? else { return None };
    let limit = match comparison {
        Comparison::Eq | Comparison::LtEq => bound,
        Comparison::Lt => bound.checked_sub(1)?,
        _ => return None,
    };
    (1..=MAX_LIMIT).contains(&limit).then_some(limit)
}
