//! Flink's functions and literals, in DataFusion's terms.

use std::ops::ControlFlow;

use alluvium_core::{DataType as PaimonType, Error, Result, TypeKind, to_strftime};
use datafusion::sql::sqlparser::ast::{
    AccessExpr, CastKind, CharacterLength, DataType, DateTimeField, Expr, Function, FunctionArg,
    FunctionArgExpr, FunctionArguments, Value, visit_expressions,
};

use super::{Template, windows};

/// The functions to respell, by name and number of arguments.
const FUNCTIONS: [(&str, usize, &str); 29] = [
    ("proctime", 0, "now()"),
    ("current_row_timestamp", 0, "now()"),
    ("localtimestamp", 0, "CAST(now() AS TIMESTAMP(3))"),
    ("localtime", 0, "CAST(CAST(now() AS TIMESTAMP(3)) AS TIME)"),
    ("current_time", 0, "CAST(CAST(now() AS TIMESTAMP(3)) AS TIME)"),
    ("today", 0, "CAST(CAST(now() AS TIMESTAMP(3)) AS DATE)"),
    ("current_date", 0, "CAST(CAST(now() AS TIMESTAMP(3)) AS DATE)"),
    ("unix_timestamp", 0, "to_unixtime(now())"),
    ("unix_timestamp", 1, "to_unixtime(CAST($1 AS `TIMESTAMP_LTZ`))"),
    (
        "from_unixtime",
        1,
        "to_char(CAST(to_timestamp_seconds($1) AS `TIMESTAMP_LTZ`), '%Y-%m-%d %H:%M:%S')",
    ),
    (
        "to_timestamp_ltz",
        2,
        "to_timestamp_millis(CAST(CASE $2 WHEN 0 THEN $1 * 1000 WHEN 3 THEN $1 WHEN 6 THEN $1 / 1000 WHEN 9 THEN $1 / 1000000 END AS BIGINT))",
    ),
    ("year", 1, "date_part('year', $1)"),
    ("quarter", 1, "date_part('quarter', $1)"),
    ("month", 1, "date_part('month', $1)"),
    ("week", 1, "date_part('week', $1)"),
    ("dayofyear", 1, "date_part('doy', $1)"),
    ("dayofmonth", 1, "date_part('day', $1)"),
    ("dayofweek", 1, "date_part('dow', $1) + 1"),
    ("hour", 1, "date_part('hour', $1)"),
    ("minute", 1, "date_part('minute', $1)"),
    ("second", 1, "date_part('second', $1)"),
    ("if", 3, "CASE WHEN $1 THEN $2 ELSE $3 END"),
    ("log", 1, "ln($1)"),
    ("regexp_replace", 3, "regexp_replace($1, $2, $3, 'g')"),
    ("mod", 2, "$1 % $2"),
    ("rand_integer", 1, "CAST(floor(random() * $1) AS INT)"),
    ("split_index", 3, "string_to_array($1, $2)[$3 + 1]"),
    ("listagg", 1, "string_agg($1, ',')"),
    ("listagg", 2, "string_agg($1, $2)"),
];

/// The functions whose second argument is a date pattern.
const PATTERN_FUNCTIONS: [(&str, &str); 5] = [
    ("date_format", "to_char(CAST($1 AS `TIMESTAMP_LTZ`), $2)"),
    ("from_unixtime", "to_char(CAST(to_timestamp_seconds($1) AS `TIMESTAMP_LTZ`), $2)"),
    ("to_timestamp", "CAST(to_timestamp_millis($1, $2) AS TIMESTAMP(3))"),
    ("to_date", "to_date($1, $2)"),
    ("unix_timestamp", "to_unixtime(to_timestamp_millis($1, $2))"),
];

/// In Flink one null among their arguments makes the result null, where DataFusion passes over it.
const STRICT_FUNCTIONS: [&str; 3] = ["concat", "greatest", "least"];

/// Their spellings have an argument several times, so each level of nesting multiplies their size.
const REPEATING_FUNCTIONS: [&str; 3] = ["greatest", "least", "to_timestamp_ltz"];
const MAX_REPEATED_NODE_COUNT: usize = 20_000;

/// What to put in an expression's place, if anything.
pub(super) fn respell(expression: &mut Expr) -> Result<Option<Expr>> {
    match expression {
        Expr::Function(function) => return respell_call(function),
        // Flink counts Sunday as 1, and DataFusion as 0.
        Expr::Extract { field: DateTimeField::Dow, expr, .. } => {
            return Template::of(vec![(**expr).clone()])
                .expression("date_part('dow', $1) + 1")
                .map(Some);
        }
        // With an exponent a number is approximate, and otherwise a decimal.
        Expr::Value(value) => {
            if let Value::Number(digits, _) = &value.value
                && digits.contains(['e', 'E'])
            {
                return Template::of(vec![text(digits.clone())])
                    .expression("CAST($1 AS DOUBLE)")
                    .map(Some);
            }
        }
        Expr::TypedString(typed) => {
            if let (DataType::Timestamp(precision @ None, _), Value::SingleQuotedString(text)) =
                (&mut typed.data_type, &typed.value.value)
            {
                let fraction = text.split_once('.').map_or("", |(_, fraction)| fraction);
                let digit_count = fraction.bytes().take_while(u8::is_ascii_digit).count();
                *precision = Some((digit_count as u64).clamp(3, 9));
            }
        }
        Expr::Cast {
            data_type: DataType::Varchar(length) | DataType::Char(length), kind, ..
        } => {
            if let Some(CharacterLength::IntegerLength { length, .. }) = length.take()
                && *kind != CastKind::DoubleColon
            {
                return Template::of(vec![expression.clone()])
                    .expression(&format!("left($1, {length})"))
                    .map(Some);
            }
        }
        Expr::Cast { data_type: DataType::Custom(name, _), kind: CastKind::Cast, expr, .. } => {
            let written = name.0[0].as_ident().map_or("", |name| &name.value);
            if written.parse::<PaimonType>().is_ok_and(|parsed| has_row(&parsed.kind)) {
                let arguments = vec![(**expr).clone(), text(written.into())];
                return Template::of(arguments).expression("row_cast($1, $2)").map(Some);
            }
        }
        // After a subscript, DataFusion takes a field's name only as text.
        Expr::CompoundFieldAccess { access_chain, .. } => {
            let is_dot = |access: &&mut AccessExpr| matches!(access, AccessExpr::Dot(_));
            for access in access_chain.iter_mut().skip_while(is_dot) {
                if let AccessExpr::Dot(Expr::Identifier(name)) = access {
                    *access = AccessExpr::Dot(text(name.value.clone()));
                }
            }
        }
        _ => {}
    }
    Ok(None)
}

fn respell_call(function: &Function) -> Result<Option<Expr>> {
    let name = function.name.to_string().to_lowercase();
    if ["tumble", "tumble_start", "tumble_end"].contains(&name.as_str())
        && let Some(arguments) = plain_arguments(function)
        && !matches!(arguments.first(), Some(Expr::Subquery(_)))
    {
        return windows::respell_group(&name, arguments).map(Some);
    }
    let is_strict = STRICT_FUNCTIONS.contains(&name.as_str());
    let with_pattern = PATTERN_FUNCTIONS.iter().find(|known| known.0 == name);
    if !is_strict && with_pattern.is_none() && FUNCTIONS.iter().all(|known| known.0 != name) {
        return Ok(None);
    }
    let Some(mut arguments) = plain_arguments(function) else { return Ok(None) };
    if REPEATING_FUNCTIONS.contains(&name.as_str()) {
        check_repeatable(&name, &arguments)?;
    }
    if is_strict && arguments.len() > 1 {
        let body = strict_body(&name, arguments.len());
        return Template::of(arguments).expression(&body).map(Some);
    }
    if let Some((.., body)) =
        FUNCTIONS.iter().find(|known| (known.0, known.1) == (&name, arguments.len()))
    {
        return Template::of(arguments).expression(body).map(Some);
    }
    let (Some((_, body)), [_, pattern]) = (with_pattern, &mut arguments[..]) else {
        return Ok(None);
    };
    let constant =
        if let Expr::Value(value) = pattern { value.clone().into_string() } else { None };
    match constant {
        // DataFusion's functions of the same names take these.
        Some(constant) if constant.contains('%') => return Ok(None),
        Some(constant) => {
            let mut format = to_strftime(&constant)?;
            let has = |fields: [&str; 2]| fields.iter().any(|own| format.contains(own));
            // An hour without its minutes would be read as midnight.
            if body.contains("to_timestamp_millis")
                && (has(["%H", "%-H"]) || has(["%I", "%-I"]))
                && !has(["%M", "%-M"])
            {
                format.push_str(" %M");
                *pattern = text(format);
                let body = body.replace("$1", "$1 || ' 00'");
                return Template::of(arguments).expression(&body).map(Some);
            }
            *pattern = text(format);
        }
        None => return Err(Error::unsupported(format!("{name} takes only a constant pattern"))),
    }
    Template::of(arguments).expression(body).map(Some)
}

/// `None` if the call has more to it than a list of expressions.
pub(super) fn plain_arguments(function: &Function) -> Option<Vec<Expr>> {
    if function.over.is_some() || function.filter.is_some() || !function.within_group.is_empty() {
        return None;
    }
    let plain = |argument: &FunctionArg| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expression)) => Some(expression.clone()),
        _ => None,
    };
    match &function.args {
        FunctionArguments::None => Some(Vec::new()),
        FunctionArguments::List(list)
            if list.duplicate_treatment.is_none() && list.clauses.is_empty() =>
        {
            list.args.iter().map(plain).collect()
        }
        _ => None,
    }
}

pub(super) fn check_repeatable(name: &str, arguments: &Vec<Expr>) -> Result<()> {
    let mut node_count = 0;
    let _ = visit_expressions(arguments, |_| {
        node_count += 1;
        ControlFlow::<()>::Continue(())
    });
    if node_count > MAX_REPEATED_NODE_COUNT {
        let message = format!("{name} is nested too deeply, or its arguments are too long");
        return Err(Error::invalid_argument(message));
    }
    Ok(())
}

fn strict_body(name: &str, argument_count: usize) -> String {
    let each = |form: &str, joint: &str| {
        let numbered = (1..=argument_count).map(|number| form.replace('$', &format!("${number}")));
        numbered.collect::<Vec<_>>().join(joint)
    };
    match name {
        "concat" => format!("('' || {})", each("$", " || ")),
        _ => format!(
            "CASE WHEN {} THEN {name}({}) END",
            each("$ IS NOT NULL", " AND "),
            each("$", ", ")
        ),
    }
}

fn has_row(kind: &TypeKind) -> bool {
    matches!(kind, TypeKind::Row(_)) || kind.members().iter().any(|member| has_row(&member.kind))
}

pub(super) fn text(text: String) -> Expr {
    Expr::value(Value::SingleQuotedString(text))
}
