//! The forms that become calls of [our own functions](crate::functions). A job file has other meanings
//! for some of them.

use std::ops::ControlFlow;

use alluvium_core::{Error, Result};
use datafusion::sql::sqlparser::ast::{
    CeilFloorKind, DataType, DateTimeField, Expr, Function, FunctionArg, FunctionArgExpr,
    FunctionArgumentClause, FunctionArguments, Ident, NullTreatment, Value, visit_expressions,
};

use super::Template;
use super::spellings::{check_repeatable, plain_arguments, text};

/// By name and number of arguments.
const FUNCTIONS: [(&str, usize, &str); 12] = [
    ("ceiling", 1, "ceil($1)"),
    ("lpad", 2, "lpad($1, null_if_negative($2))"),
    ("rpad", 2, "rpad($1, null_if_negative($2))"),
    ("lpad", 3, "lpad($1, null_if_negative($2), nullif($3, ''))"),
    ("rpad", 3, "rpad($1, null_if_negative($2), nullif($3, ''))"),
    ("split_index", 3, "string_to_array($1, $2)[null_if_negative($3) + 1]"),
    ("repeat", 2, "repeat($1, not_negative($2))"),
    ("left", 2, "left($1, not_negative($2))"),
    ("right", 2, "right($1, not_negative($2))"),
    ("regexp_replace", 3, "flink_regexp_replace($1, $2, $3)"),
    ("to_timestamp", 1, "CAST(to_timestamp($1) AS TIMESTAMP(3))"),
    (
        "array_position",
        2,
        "CASE WHEN $1 IS NOT NULL AND $2 IS NOT NULL THEN coalesce(CAST(array_position($1, $2) AS INT), 0) END",
    ),
];
const DATE_UNITS: [&str; 5] = ["DAY", "WEEK", "MONTH", "QUARTER", "YEAR"];

/// Has a cast to text keep the precision that its timestamp is written with, before that is respelled.
pub(super) fn keep_precision(expression: &mut Expr) -> Result<()> {
    let Expr::Cast {
        expr,
        data_type: DataType::String(_) | DataType::Varchar(_) | DataType::Char(_),
        ..
    } = expression
    else {
        return Ok(());
    };
    let precision = match &**expr {
        Expr::Cast { data_type: DataType::Timestamp(Some(precision), _), .. } => {
            *precision as usize
        }
        Expr::TypedString(typed)
            if let (DataType::Timestamp(None, _), Value::SingleQuotedString(text)) =
                (&typed.data_type, &typed.value.value) =>
        {
            text.split_once('.').map_or(0, |(_, fraction)| fraction.len())
        }
        _ => return Ok(()),
    };
    **expr =
        Template::of(vec![(**expr).clone()]).expression(&format!("as_text($1, {precision})"))?;
    Ok(())
}

/// DataFusion names an aggregate without its casts, and fails if `sum(i)` and `sum(CAST(i AS DOUBLE))`
/// then have one name. A condition that is always true tells them apart, and is optimised away.
pub(super) fn tell_casts_apart(expression: &mut Expr) -> Result<()> {
    let Expr::Function(Function { name, args: FunctionArguments::List(list), .. }) = expression
    else {
        return Ok(());
    };
    let [FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))] = &mut list.args[..] else {
        return Ok(());
    };
    if !["avg", "count", "max", "min", "sum"].contains(&&*name.to_string().to_lowercase()) {
        return Ok(());
    }
    let mut types = String::new();
    let _ = visit_expressions(argument, |part| {
        if let Expr::Cast { data_type, .. } = part {
            types += &data_type.to_string();
        }
        ControlFlow::<()>::Continue(())
    });
    if !types.is_empty() {
        *argument = Template::of(vec![text(types), argument.clone()])
            .expression("CASE WHEN $1 <> '' THEN $2 END")?;
    }
    Ok(())
}

/// What to put in an expression's place, if anything.
pub(super) fn respell(expression: &Expr) -> Result<Option<Expr>> {
    let (arguments, body) = match expression {
        Expr::Floor { expr, field: CeilFloorKind::DateTimeField(unit) }
            if *unit != DateTimeField::NoDateTime =>
        {
            (vec![(**expr).clone(), text(unit.to_string())], "round_time($1, $2, 'FLOOR')")
        }
        Expr::Ceil { expr, field: CeilFloorKind::DateTimeField(unit) }
            if *unit != DateTimeField::NoDateTime =>
        {
            (vec![(**expr).clone(), text(unit.to_string())], "round_time($1, $2, 'CEIL')")
        }
        // Flink stores text that is not Latin so.
        Expr::Prefixed { prefix, value } if prefix.value.to_uppercase().starts_with("_UTF") => {
            return Ok(Some((**value).clone()));
        }
        Expr::IsJson { expr, kind, unique_keys: None, negated } => {
            let kind = kind.as_ref().map_or("VALUE".into(), ToString::to_string);
            (
                vec![(**expr).clone(), text(kind)],
                if *negated { "NOT is_json($1, $2)" } else { "is_json($1, $2)" },
            )
        }
        Expr::Function(function) => match &*function.name.to_string().to_lowercase() {
            "avg" => {
                let named = |name| {
                    Expr::Function(Function {
                        name: vec![Ident::new(name)].into(),
                        ..function.clone()
                    })
                };
                (vec![named("sum"), named("count")], "average($1, $2)")
            }
            "first_value" | "last_value" if !has_null_treatment(function) => {
                let null_treatment = Some(NullTreatment::IgnoreNulls);
                return Ok(Some(Expr::Function(Function { null_treatment, ..function.clone() })));
            }
            name if FUNCTIONS.iter().any(|own| own.0 == name)
                && let Some(arguments) = plain_arguments(function)
                && let Some((.., body)) =
                    FUNCTIONS.iter().find(|own| (own.0, own.1) == (name, arguments.len())) =>
            {
                if name == "array_position" {
                    check_repeatable(name, &arguments)?;
                }
                (arguments, *body)
            }
            name @ ("timestampadd" | "timestampdiff") => {
                let Some([Expr::Identifier(unit), first, second]) =
                    plain_arguments(function).and_then(|own| <[Expr; 3]>::try_from(own).ok())
                else {
                    return Err(Error::invalid_argument(format!(
                        "{} takes a unit such as DAY, and two values",
                        name.to_uppercase()
                    )));
                };
                let unit = unit.value.to_uppercase();
                let body = match name {
                    "timestampdiff" => "timestamp_diff($2, $3, $1)",
                    _ if DATE_UNITS.iter().any(|own| unit.contains(own)) => {
                        "timestamp_add($3, $1, $2)"
                    }
                    // Hours make a timestamp of a date.
                    _ => "timestamp_add(with_clock($3), $1, $2)",
                };
                (vec![text(unit), first, second], body)
            }
            _ => return Ok(None),
        },
        _ => return Ok(None),
    };
    Template::of(arguments).expression(body).map(Some)
}

fn has_null_treatment(function: &Function) -> bool {
    let is_one = |own| matches!(own, &FunctionArgumentClause::IgnoreOrRespectNulls(_));
    function.null_treatment.is_some()
        || matches!(&function.args, FunctionArguments::List(list) if list.clauses.iter().any(is_one))
}
