//! An expression of a job file. Flink CDC evaluates those itself, and differs from Flink's SQL in places.

use std::ops::ControlFlow;

use alluvium_core::{Error, Result, excerpt, to_strftime};
use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, Value, VisitMut, VisitorMut};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::Tokenizer;

use super::parser::StatementParser;
use super::spellings::{plain_arguments, text};
use super::{Template, tokens};

/// It is evaluated on threads that have a small stack.
const MAX_DEPTH: usize = 100;
const FUNCTIONS: [(&str, usize, &str); 11] = [
    ("startswith", 2, "starts_with($1, $2)"),
    ("endswith", 2, "ends_with($1, $2)"),
    ("locate", 2, "strpos($2, $1)"),
    (
        "locate",
        3,
        "CASE strpos(substr($2, $3), $1) WHEN 0 THEN 0 ELSE strpos(substr($2, $3), $1) + $3 - 1 END",
    ),
    ("to_base64", 1, "rpad(encode($1, 'base64'), (octet_length($1) + 2) / 3 * 4, '=')"),
    ("to_timestamp", 1, "CAST($1 AS TIMESTAMP(3))"),
    ("to_timestamp_ltz", 1, "CAST($1 AS `TIMESTAMP_LTZ(3)`)"),
    ("to_date", 1, "CAST($1 AS DATE)"),
    (
        "date_add",
        2,
        "format_time(CAST($1 AS DATE) + CAST(CAST($2 AS STRING) || ' day' AS INTERVAL), '%Y-%m-%d')",
    ),
    ("regexp_extract", 2, "regexp_match($1, '(' || $2 || ')')[1]"),
    ("regexp_extract", 3, "regexp_match($1, '(' || $2 || ')')[$3 + 1]"),
];
/// A start of 0 is the first character too, and a negative one counts from the end.
const SUBSTRING_START: &str = "CASE WHEN $2 > 0 THEN $2 WHEN $2 = 0 THEN 1 \
    WHEN $2 < -char_length($1) THEN char_length($1) + 1 ELSE char_length($1) + $2 + 1 END";
const MILLIS_OF_UNITS: [(&str, i64); 4] =
    [("second", 1_000), ("minute", 60_000), ("hour", 3_600_000), ("day", 86_400_000)];

#[derive(Default)]
struct Meanings {
    depth: usize,
}

pub(crate) fn parse_transform_expression(text: &str) -> Result<Expr> {
    let tokens = Tokenizer::new(&GenericDialect, text).tokenize_with_location();
    let (tokens, hints) = tokens::prepare(tokens.map_err(Error::invalid_argument)?)?;
    let mut parser = StatementParser::new(tokens, hints);
    parser.is_transform = true;
    let mut expression = parser.cursor.expression()?;
    if !parser.cursor.is_at_end() {
        return Err(parser.cursor.unexpected("the end of the expression"));
    }
    expression.visit(&mut Meanings::default()).break_value().map_or(Ok(()), Err)?;
    parser.tree(|_| Ok(expression))
}

impl VisitorMut for Meanings {
    type Break = Error;

    fn pre_visit_expr(&mut self, _: &mut Expr) -> ControlFlow<Error> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            let message =
                format!("it is nested over {MAX_DEPTH} deep; write a long chain of OR as IN");
            return ControlFlow::Break(Error::invalid_argument(message));
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expression: &mut Expr) -> ControlFlow<Error> {
        self.depth -= 1;
        match respell(expression) {
            Ok(Some(respelled)) => *expression = respelled,
            Ok(None) => {}
            Err(error) => return ControlFlow::Break(error),
        }
        ControlFlow::Continue(())
    }
}

fn respell(expression: &Expr) -> Result<Option<Expr>> {
    use BinaryOperator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    let (arguments, body) = match expression {
        // A comparison with null is false, and so its negation is true.
        Expr::BinaryOp { op: Eq | Gt | GtEq | Lt | LtEq, .. }
        | Expr::InList { negated: false, .. }
        | Expr::Between { negated: false, .. } => {
            (vec![expression.clone()], "($1) IS TRUE".to_owned())
        }
        Expr::BinaryOp { op: NotEq, .. } | Expr::InList { .. } | Expr::Between { .. } => {
            (vec![expression.clone()], "($1) IS NOT FALSE".to_owned())
        }
        Expr::Like { negated, expr, pattern, escape_char: None, any: false } => {
            if constant(pattern).is_some_and(|pattern| pattern.contains('%')) {
                return Err(Error::invalid_argument(
                    "in a job file LIKE searches for a regular expression, in which % is no wildcard; write \
                     ^ and $ instead, or add ESCAPE '\\' for SQL's LIKE",
                ));
            }
            let negation = if *negated { "NOT " } else { "" };
            (vec![(**expr).clone(), (**pattern).clone()], format!("{negation}regexp_like($1, $2)"))
        }
        Expr::Substring { expr, substring_from: Some(start), substring_for, .. } => {
            let arguments =
                [expr, start].into_iter().chain(substring_for).map(|own| (**own).clone());
            let length = if substring_for.is_some() { ", $3" } else { "" };
            match &**start {
                Expr::Value(value) if matches!(&value.value, Value::Number(digits, _) if digits != "0") =>
                {
                    return Ok(None);
                }
                _ => (arguments.collect(), format!("substr($1, {SUBSTRING_START}{length})")),
            }
        }
        Expr::Function(function) => {
            let name = function.name.to_string().to_lowercase();
            let Some(mut arguments) = plain_arguments(function) else { return Ok(None) };
            let Some(body) = body_of_call(&name, &mut arguments)? else { return Ok(None) };
            (arguments, body)
        }
        _ => return Ok(None),
    };
    Template::of(arguments).expression(&body).map(Some)
}

fn body_of_call(name: &str, arguments: &mut [Expr]) -> Result<Option<String>> {
    if let Some((.., body)) = FUNCTIONS.iter().find(|own| (own.0, own.1) == (name, arguments.len()))
    {
        return Ok(Some((*body).to_owned()));
    }
    let body = match (name, arguments) {
        ("date_format", [_, pattern]) => {
            as_strftime(pattern).map(|()| "format_time($1, $2)")?.to_owned()
        }
        ("date_format_tz", [_, pattern, _]) => {
            as_strftime(pattern).map(|()| "format_time($1, $2, $3)")?.to_owned()
        }
        ("timestampadd", [unit, _, _]) => {
            format!("$3 + CAST(CAST($2 AS STRING) || ' {}' AS INTERVAL)", unit_of(unit)?)
        }
        ("timestampdiff" | "timestamp_diff", [unit, _, _]) => difference(&unit_of(unit)?),
        _ => return Ok(None),
    };
    Ok(Some(body))
}

/// The whole units from `$2` to `$3`.
fn difference(unit: &str) -> String {
    let [start, end] = ["$2", "$3"].map(|own| format!("CAST({own} AS TIMESTAMP(3))"));
    if let Some((_, millis)) = MILLIS_OF_UNITS.iter().find(|(name, _)| *name == unit) {
        let [start, end] = [start, end].map(|own| format!("arrow_cast({own}, 'Int64')"));
        return format!("CAST(({end} - {start}) / {millis} AS INT)");
    }
    // A month has 40 days here, which keeps the order of times and makes each month equally long.
    let [start, end] = [start, end].map(|own| {
        format!(
            "((date_part('year', {own}) * 12 + date_part('month', {own})) * 40000000000 \
             + CAST(format_time({own}, '%d%H%M%S%3f') AS BIGINT))"
        )
    });
    format!(
        "CAST(({end} - {start}) / 40000000000 / {} AS INT)",
        if unit == "year" { 12 } else { 1 }
    )
}

fn unit_of(argument: &Expr) -> Result<String> {
    let written = match argument {
        Expr::Identifier(name) => name.value.clone(),
        other => constant(other).unwrap_or_else(|| other.to_string()),
    };
    let unit = written.to_lowercase();
    if ["month", "year"].contains(&&*unit) || MILLIS_OF_UNITS.iter().any(|(name, _)| *name == unit)
    {
        return Ok(unit);
    }
    let message =
        format!("{} is none of SECOND, MINUTE, HOUR, DAY, MONTH and YEAR", excerpt(&written));
    Err(Error::invalid_argument(message))
}

fn as_strftime(pattern: &mut Expr) -> Result<()> {
    let written =
        constant(pattern).ok_or_else(|| Error::unsupported("a date pattern must be a constant"))?;
    *pattern = text(to_strftime(&written)?);
    Ok(())
}

fn constant(expression: &Expr) -> Option<String> {
    let Expr::Value(value) = expression else { return None };
    value.clone().into_string()
}
