//! The conditions that a scan can test itself, with exactly DataFusion's result.

use alluvium_core::{Comparison, Field, Filter, Literal, Result};
use arrow::array::{ArrayRef, UInt64Array};
use arrow::compute::{filter, is_not_null};
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};
use datafusion::common::HashSet;
use datafusion::logical_expr::{BinaryExpr, Expr, Like, Operator};
use datafusion::scalar::ScalarValue;

pub(super) fn translate(expression: &Expr) -> Option<Filter> {
    let negated_if = |is_negated: bool, filter: Filter| if is_negated { !filter } else { filter };
    Some(match expression {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::And, right }) => {
            translate(left)?.and(translate(right)?)
        }
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
            translate(left)?.or(translate(right)?)
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => match column(left) {
            Some(name) => Filter::compare(name, comparison(*op)?, literal(right)?),
            None => Filter::compare(column(right)?, comparison(op.swap()?)?, literal(left)?),
        },
        Expr::Not(inner) => !translate(inner)?,
        Expr::IsNull(inner) => Filter::is_null(column(inner)?),
        Expr::IsNotNull(inner) => !Filter::is_null(column(inner)?),
        Expr::Column(flag) => Filter::equals(&flag.name, true),
        Expr::InList(list) if !list.list.is_empty() => {
            let values: Vec<_> = list.list.iter().map(literal).collect::<Option<_>>()?;
            negated_if(list.negated, Filter::is_in(column(&list.expr)?, values))
        }
        Expr::Like(Like { negated, expr, pattern, escape_char: None, case_insensitive: false }) => {
            let prefix = pattern
                .as_literal()?
                .try_as_str()??
                .strip_suffix('%')
                .filter(|prefix| !prefix.contains(['%', '_', '\\']))?;
            negated_if(*negated, Filter::starts_with(column(expr)?, prefix))
        }
        _ => return None,
    })
}

/// The column has one of these values, which are of its type. Null counts as one.
pub(crate) fn listed(field: &Field, values: &ArrayRef) -> Result<Filter> {
    let listed = Filter::is_in(&field.name, [filter(values, &is_not_null(values)?)?]);
    Ok(if values.null_count() > 0 { listed.or(Filter::is_null(&field.name)) } else { listed })
}

/// Where each different row first is, up to `limit` of them.
pub(crate) fn distinct_positions(columns: &[ArrayRef], limit: usize) -> Result<UInt64Array> {
    let types = columns.iter().map(|column| SortField::new(column.data_type().clone()));
    let rows = RowConverter::new(types.collect())?.convert_columns(columns)?;
    let mut seen = HashSet::with_capacity(rows.num_rows().min(limit));
    let firsts = (0..).zip(&rows).filter(|(_, row)| seen.insert(row.data()));
    Ok(Vec::from_iter(firsts.map(|(position, _)| position).take(limit)).into())
}

fn column(expression: &Expr) -> Option<&str> {
    expression.try_as_col().map(|column| column.name.as_str())
}

/// A scan tells the two zeros apart, and has only one NaN.
fn literal(expression: &Expr) -> Option<Literal> {
    let value = expression.as_literal().filter(|value| !value.is_null())?;
    if value.data_type().is_floating()
        && let Ok(ScalarValue::Float64(Some(number))) = value.cast_to(&DataType::Float64)
        && (number == 0.0 || number.is_nan())
    {
        return None;
    }
    value.to_array().ok().map(Literal::from)
}

fn comparison(operator: Operator) -> Option<Comparison> {
    Some(match operator {
        Operator::Eq => Comparison::Equal,
        Operator::NotEq => Comparison::NotEqual,
        Operator::Lt => Comparison::Less,
        Operator::LtEq => Comparison::LessOrEqual,
        Operator::Gt => Comparison::Greater,
        Operator::GtEq => Comparison::GreaterOrEqual,
        _ => return None,
    })
}
