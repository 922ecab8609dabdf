//! Flink's window table functions, as subqueries that give each row its windows.
//!
//! A window is then a group like any other, so a late row corrects it.

use alluvium_core::{Error, Result, excerpt};
use datafusion::sql::sqlparser::ast::{
    DateTimeField, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, TableFactor,
    UnaryOperator,
};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::Template;
use super::cursor::is_word;
use super::spellings::plain_arguments;

/// Each function, with its parameters in order.
const FUNCTIONS: [(&str, &[&str]); 4] = [
    ("TUMBLE", &["DATA", "TIMECOL", "SIZE", "OFFSET"]),
    ("HOP", &["DATA", "TIMECOL", "SLIDE", "SIZE", "OFFSET"]),
    ("CUMULATE", &["DATA", "TIMECOL", "STEP", "SIZE", "OFFSET"]),
    ("SESSION", &[]),
];
/// The most windows that one row may be in.
const MAX_WINDOW_COUNT: i64 = 100_000;
/// `$1` as the milliseconds of its wall clock.
const MILLIS: &str = "CAST(CAST($1 AS TIMESTAMP(3)) AS BIGINT)";

/// Turns each argument `TABLE name` of a window function into a subquery, which the parser takes.
pub(super) fn with_subqueries(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut kept = Vec::<TokenWithSpan>::new();
    let mut is_in_name = false;
    let mut tokens = tokens.into_iter().peekable();
    while let Some(token) = tokens.next() {
        let placed = |own| TokenWithSpan::new(own, token.span);
        let starts_data = match &kept[..] {
            [.., name, last] if last.token == Token::LParen => {
                FUNCTIONS.iter().any(|(own, _)| is_word(&name.token, own))
            }
            [.., name, last] => last.token == Token::RArrow && is_word(&name.token, "DATA"),
            _ => false,
        };
        if starts_data && is_word(&token.token, "TABLE") {
            is_in_name = tokens.peek().is_some_and(|next| next.token != Token::LParen);
            if is_in_name {
                let [select, from] = ["SELECT", "FROM"].map(Token::make_keyword);
                kept.extend([Token::LParen, select, Token::Mul, from].map(placed));
            }
            continue;
        }
        let ends_name = matches!(token.token, Token::Comma | Token::RParen)
            || is_word(&token.token, "PARTITION");
        if is_in_name && ends_name {
            is_in_name = false;
            kept.push(placed(Token::RParen));
        }
        kept.push(token);
    }
    kept
}

/// Replaces a call of a window function.
pub(super) fn respell(table: &mut TableFactor) -> Result<()> {
    let (name, arguments, alias) = match &*table {
        TableFactor::TableFunction { expr: Expr::Function(function), alias } => {
            let FunctionArguments::List(list) = &function.args else { return Ok(()) };
            (&function.name, &list.args, alias)
        }
        TableFactor::Table { name, args: Some(arguments), alias, .. } => {
            (name, &arguments.args, alias)
        }
        _ => return Ok(()),
    };
    let name = name.to_string().to_uppercase();
    let Some((_, parameters)) = FUNCTIONS.iter().find(|own| own.0 == name) else { return Ok(()) };
    let mut windowed =
        windowed(&name, parameters, arguments).map_err(|error| error.context(&name))?;
    if let TableFactor::Derived { alias: own, .. } = &mut windowed {
        own.clone_from(alias);
    }
    *table = windowed;
    Ok(())
}

fn windowed(name: &str, parameters: &[&str], arguments: &[FunctionArg]) -> Result<TableFactor> {
    if parameters.is_empty() {
        return Err(Error::unsupported("it is not supported, only TUMBLE, HOP and CUMULATE"));
    }
    let find = |parameter: &str| {
        let is_it = |(position, argument): &(usize, &FunctionArg)| match argument {
            FunctionArg::Named { name, .. } => name.value.eq_ignore_ascii_case(parameter),
            _ => parameters.get(*position) == Some(&parameter),
        };
        match arguments.iter().enumerate().find(is_it)?.1 {
            FunctionArg::Named { arg: FunctionArgExpr::Expr(own), .. }
            | FunctionArg::Unnamed(FunctionArgExpr::Expr(own)) => Some(own),
            _ => None,
        }
    };
    let usage = || {
        Error::invalid_argument(format!(
            "it takes TABLE name, DESCRIPTOR(column), and intervals for {}",
            parameters[2..].join(", ")
        ))
    };
    let (Some(Expr::Subquery(data)), Some(Expr::Function(descriptor))) =
        (find("DATA"), find("TIMECOL"))
    else {
        return Err(usage());
    };
    let time = plain_arguments(descriptor).filter(|own| own.len() == 1).ok_or_else(usage)?;
    if parameters.iter().filter_map(|own| find(own)).count() != arguments.len() {
        return Err(usage());
    }
    let length = |parameter| length_millis(find(parameter).ok_or_else(usage)?);
    let size = length("SIZE")?;
    let step = length(parameters[2])?;
    let offset = find("OFFSET").map_or(Ok(0), interval_millis)?;
    if size / step > MAX_WINDOW_COUNT || name == "CUMULATE" && size % step != 0 {
        return Err(Error::invalid_argument(format!(
            "SIZE must be at most {MAX_WINDOW_COUNT} times {}, and for CUMULATE a multiple of it",
            parameters[2]
        )));
    }
    let first = start_millis(if name == "HOP" { step } else { size }, offset);
    let (edge, start, end) = match name {
        "TUMBLE" => (first, "`#edge`".into(), format!("`#edge` + {size}")),
        "HOP" => (
            format!("unnest(range({first}, {MILLIS} - {size}, -{step}))"),
            "`#edge`".into(),
            format!("`#edge` + {size}"),
        ),
        _ => {
            (format!("unnest(range({first} + {size}, {MILLIS}, -{step}))"), first, "`#edge`".into())
        }
    };
    let mut template = Template::of(time);
    let data = template.hold_table(TableFactor::Derived {
        lateral: false,
        subquery: data.clone(),
        alias: None,
        sample: None,
    });
    let subquery = template.query(&format!(
        "SELECT * EXCEPT (`#edge`), {} AS window_start, {} AS window_end, {} AS window_time
         FROM (SELECT *, {edge} AS `#edge` FROM {data} WHERE $1 IS NOT NULL)",
        as_time(&start),
        as_time(&end),
        as_time(&format!("{end} - 1")),
    ))?;
    Ok(TableFactor::Derived { lateral: false, subquery, alias: None, sample: None })
}

/// The older `GROUP BY TUMBLE(time, size)`, and the functions that name its window's ends.
pub(super) fn respell_group(name: &str, arguments: Vec<Expr>) -> Result<Expr> {
    let [_, size] = &arguments[..] else {
        return Err(Error::invalid_argument(format!(
            "{} takes a time and an interval",
            name.to_uppercase()
        )));
    };
    let size = length_millis(size)?;
    let start = as_time(&start_millis(size, 0));
    let body = match name {
        "tumble_end" => format!("{start} + INTERVAL '{size} milliseconds'"),
        _ => start,
    };
    Template::of(arguments).expression(&body)
}

/// The last start of a window that is not after `$1`.
fn start_millis(period: i64, offset: i64) -> String {
    format!("({MILLIS} - (({MILLIS} - ({offset})) % {period} + {period}) % {period})")
}

fn as_time(millis: &str) -> String {
    format!("arrow_cast({millis}, 'Timestamp(Millisecond, None)')")
}

fn length_millis(interval: &Expr) -> Result<i64> {
    let millis = interval_millis(interval)?;
    if millis > 0 {
        Ok(millis)
    } else {
        Err(Error::invalid_argument("a window's length must be above zero"))
    }
}

fn interval_millis(expression: &Expr) -> Result<i64> {
    use DateTimeField::*;
    let millis = match expression {
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } => return Ok(-interval_millis(expr)?),
        Expr::Interval(interval) if interval.last_field.is_none() => {
            let unit_millis = match interval.leading_field {
                Some(Second | Seconds) => Some(1e3),
                Some(Minute | Minutes) => Some(6e4),
                Some(Hour | Hours) => Some(36e5),
                Some(Day | Days) => Some(864e5),
                _ => None,
            };
            let count = interval.value.to_string().trim_matches('\'').parse::<f64>().ok();
            count.zip(unit_millis).map(|(count, unit)| (count * unit).round())
        }
        _ => None,
    };
    millis.filter(|own| own.abs() < 1e15).map(|own| own as i64).ok_or_else(|| {
        Error::invalid_argument(format!(
            "{} is no constant interval of seconds, minutes, hours or days, such as INTERVAL '10' MINUTE",
            excerpt(&expression.to_string())
        ))
    })
}
