//! Functions of text, and the text of other values.

use std::sync::Arc;

use alluvium_core::{Datum, Result, TypeKind, java_text};
use arrow::array::{ArrayRef, AsArray, StringArray};
use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, DFSchema};
use datafusion::config::ConfigOptions;
use datafusion::datasource::source_as_provider;
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Cast, Expr, ExprSchemable, LogicalPlan, Operator, TryCast, lit};
use datafusion::optimizer::AnalyzerRule;

use super::{Call, Entry, TEXT, function, time};
use crate::PaimonTable;
use crate::types::time_zone::TimeZone;

const SUBSTRING: Entry = ("flink_substring", [2, 3], TEXT, substring);
const AS_TEXT: Entry = ("as_text", [2, 2], TEXT, as_text);
pub(super) const FUNCTIONS: [Entry; 5] = [
    SUBSTRING,
    AS_TEXT,
    ("chr", [1, 1], TEXT, character),
    ("initcap", [1, 1], TEXT, capitalized),
    ("replace", [3, 3], TEXT, replace),
];

/// A negative start counts from the end, and 0 is the first character too.
fn substring(call: &Call) -> Result<ArrayRef> {
    let texts = call.texts(0)?;
    let starts = call.integers(1)?;
    let lengths = (call.arguments.len() > 2).then(|| call.integers(2)).transpose()?;
    let mut lengths = lengths.as_ref().map(|own| own.iter());
    let parts = texts.iter().zip(&starts).map(|(text, start)| {
        let length = lengths.as_mut().map_or(Some(i64::MAX), |own| own.next().flatten());
        let length = usize::try_from(length?).ok()?;
        let text = text?;
        let mut offsets = text.char_indices().map(|own| own.0);
        let offset = match start? {
            start @ 0.. => offsets.nth((start as usize).saturating_sub(1)),
            start => offsets.nth_back(start.unsigned_abs() as usize - 1),
        };
        let rest = &text[offset.unwrap_or(text.len())..];
        Some(&rest[..rest.char_indices().nth(length).map_or(rest.len(), |own| own.0)])
    });
    Ok(Arc::new(StringArray::from_iter(parts)))
}

/// In Flink, a word has only ASCII's letters and digits.
fn capitalized(call: &Call) -> Result<ArrayRef> {
    let of_text = |text: &str| {
        let mut is_in_word = false;
        let spell = |own: char| {
            let is_first = !std::mem::replace(&mut is_in_word, own.is_ascii_alphanumeric());
            if is_first { own.to_ascii_uppercase() } else { own.to_ascii_lowercase() }
        };
        String::from_iter(text.chars().map(spell))
    };
    Ok(Arc::new(StringArray::from_iter(call.texts(0)?.iter().map(|own| own.map(of_text)))))
}

/// Empty text is found before and after each character.
fn replace(call: &Call) -> Result<ArrayRef> {
    let [texts, old, new] = [call.texts(0)?, call.texts(1)?, call.texts(2)?];
    let rows = texts.iter().zip(&old).zip(&new);
    Ok(Arc::new(StringArray::from_iter(
        rows.map(|((own, old), new)| Some(own?.replace(old?, new?))),
    )))
}

/// Flink takes only a code's lowest byte.
fn character(call: &Call) -> Result<ArrayRef> {
    let text = |code: i64| String::from_iter((code >= 0).then_some(char::from(code as u8)));
    Ok(Arc::new(StringArray::from_iter(call.integers(0)?.iter().map(|own| own.map(text)))))
}

/// The second argument is a timestamp's precision.
fn as_text(call: &Call) -> Result<ArrayRef> {
    let values = &call.arguments[0];
    Ok(Arc::new(match values.data_type() {
        DataType::Boolean => values
            .as_boolean()
            .iter()
            .map(|own| Some(if own? { "TRUE" } else { "FALSE" }))
            .collect(),
        float @ (DataType::Float32 | DataType::Float64) => {
            let kind = if *float == DataType::Float32 { TypeKind::Float } else { TypeKind::Double };
            let text = |own: &Datum| {
                (*own != Datum::Null).then(|| java_text::of_value(&kind, own)).transpose()
            };
            Datum::all_of(values)?.iter().map(text).collect::<Result<_>>()?
        }
        _ => time::texts(call, call.integers(1)?.value(0) as usize)?,
    }))
}

/// Gives SUBSTRING, and a cast to text, Flink's meaning.
#[derive(Debug)]
pub(crate) struct FlinkText(pub TimeZone);

impl AnalyzerRule for FlinkText {
    fn name(&self) -> &str {
        "flink_text"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> PlanResult<LogicalPlan> {
        let rewrite = |node: LogicalPlan| {
            let inputs = Vec::from_iter(node.inputs().into_iter().cloned());
            let schema = merge_schema(&node.inputs());
            let names = NamePreserver::new(&node);
            let rewritten = node.map_expressions(|expression| {
                let name = names.save(&expression);
                let rewritten =
                    expression.transform_up(|own| Ok(self.rewrite(own, &schema, &inputs)))?;
                Ok(rewritten.update_data(|own| name.restore(own)))
            })?;
            if rewritten.transformed {
                rewritten.map_data(LogicalPlan::recompute_schema)
            } else {
                Ok(rewritten)
            }
        };
        plan.transform_up_with_subqueries(rewrite).data()
    }
}

impl FlinkText {
    fn rewrite(
        &self,
        mut expression: Expr,
        schema: &DFSchema,
        inputs: &[LogicalPlan],
    ) -> Transformed<Expr> {
        let spell = |value: &mut Expr| {
            let precision = match value.get_type(schema) {
                Ok(DataType::Timestamp(unit, _)) => {
                    declared_precision(value, inputs).unwrap_or(digit_count(unit))
                }
                Ok(DataType::Boolean | DataType::Float32 | DataType::Float64) => 0,
                _ => return false,
            };
            *value = function(AS_TEXT, &self.0).call(vec![std::mem::take(value), lit(precision)]);
            true
        };
        let is_changed = match &mut expression {
            Expr::ScalarFunction(call) if call.name() == "substr" && call.args.len() > 1 => {
                call.func = function(SUBSTRING, &self.0).into();
                true
            }
            Expr::Cast(Cast { expr, field }) | Expr::TryCast(TryCast { expr, field })
                if field.data_type().is_string() =>
            {
                spell(expr)
            }
            Expr::BinaryExpr(own)
                if own.op == Operator::StringConcat
                    && [&own.left, &own.right]
                        .iter()
                        .any(|side| side.get_type(schema).is_ok_and(|own| own.is_string())) =>
            {
                spell(&mut own.left) | spell(&mut own.right)
            }
            _ => false,
        };
        Transformed::new_transformed(expression, is_changed)
    }
}

fn digit_count(unit: TimeUnit) -> u8 {
    3 * unit as u8
}

/// That of the table's column which a time comes from. Arrow's types know only every third.
fn declared_precision(time: &Expr, inputs: &[LogicalPlan]) -> Option<u8> {
    match time {
        Expr::Column(column) => inputs.iter().find_map(|input| column_precision(column, input)),
        Expr::Alias(alias) => declared_precision(&alias.expr, inputs),
        Expr::Case(case) => {
            let results = case.when_then_expr.iter().map(|own| &own.1).chain(&case.else_expr);
            let times = results.filter(|own| !own.as_literal().is_some_and(|own| own.is_null()));
            let all: Option<Vec<_>> = times.map(|own| declared_precision(own, inputs)).collect();
            all?.into_iter().max()
        }
        Expr::BinaryExpr(own) => declared_precision(&own.left, inputs),
        Expr::AggregateFunction(call) => declared_precision(call.params.args.first()?, inputs),
        Expr::ScalarFunction(call)
            if ["timestamp_add", "with_clock", "round_time", "coalesce"].contains(&call.name()) =>
        {
            declared_precision(call.args.first()?, inputs)
        }
        _ => None,
    }
}

fn column_precision(column: &Column, plan: &LogicalPlan) -> Option<u8> {
    let index = plan.schema().maybe_index_of_column(column)?;
    let inputs = Vec::from_iter(plan.inputs().into_iter().cloned());
    match plan {
        LogicalPlan::TableScan(scan) => {
            let provider = source_as_provider(&scan.source).ok()?;
            let fields = provider.downcast_ref::<PaimonTable>()?.fields();
            match fields.iter().find(|own| own.name == column.name)?.data_type.kind {
                TypeKind::Timestamp(precision) | TypeKind::TimestampLtz(precision) => {
                    Some(precision)
                }
                _ => None,
            }
        }
        LogicalPlan::Projection(own) => declared_precision(&own.expr[index], &inputs),
        LogicalPlan::Aggregate(own) => {
            declared_precision(own.group_expr.iter().chain(&own.aggr_expr).nth(index)?, &inputs)
        }
        LogicalPlan::SubqueryAlias(_) | LogicalPlan::Union(_) => inputs
            .iter()
            .map(|input| column_precision(&input.schema().qualified_field(index).into(), input))
            .collect::<Option<Vec<_>>>()?
            .into_iter()
            .max(),
        _ => inputs.iter().find_map(|input| column_precision(column, input)),
    }
}
