//! Types for columns that no schema describes, from one value at a time.

use alluvium_core::{Error, Result, TypeKind, excerpt};

use super::{MAX_DIGIT_COUNT, decimal, digit_counts};
use crate::cdc::Dialect;
use crate::infer::{has_same_digits, prints_as};

/// Later values may be larger; this many digits still fit in a word.
const ROOMY_PRECISION: usize = 18;
/// A number with more decimals is rarely an amount.
const MAX_LIKELY_SCALE: usize = 10;

/// The digits that a number needs.
struct Digits {
    whole_count: usize,
    scale: usize,
    significant_count: usize,
}

/// The type of a new column with this JSON value, unless that is null. Strings and nested values
/// stay text: one value cannot show that all will be dates, or have the same members.
pub(in crate::cdc) fn kind_of_value(json: &str, dialect: Dialect) -> Option<TypeKind> {
    let Some(digits) = Digits::of(json) else {
        return match json {
            "null" => None,
            "true" | "false" => Some(TypeKind::Boolean),
            _ => Some(TypeKind::STRING),
        };
    };
    let written_scale = json.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    let is_float = match dialect {
        _ if json.contains(['e', 'E']) => true,
        // Maxwell writes decimals as numbers, and Debezium by default only floats.
        Dialect::Maxwell => written_scale > MAX_LIKELY_SCALE,
        _ => written_scale == 1 || written_scale > 1 && written_scale == digits.scale,
    };
    Some(match json.parse::<i64>() {
        Ok(_) => TypeKind::BigInt,
        Err(_) if is_float && fits_double(json) => TypeKind::Double,
        Err(_) => {
            let scale = written_scale.max(digits.scale);
            let precision = (digits.whole_count + scale).max(ROOMY_PRECISION);
            decimal(precision, scale).unwrap_or(TypeKind::STRING)
        }
    })
}

/// The type that a column needs to hold a value too, if that is wider. A value that no widening can
/// hold is left for the cast to refuse, except one that a DOUBLE would quietly round.
#[inline]
pub(in crate::cdc) fn widened_for_value(kind: &TypeKind, json: &str) -> Result<Option<TypeKind>> {
    let is_short_integer =
        |room: usize| json.len() < room && !json.bytes().any(|b| matches!(b, b'.' | b'e' | b'E'));
    match (kind, digit_counts(kind)) {
        _ if json.starts_with('"') && is_respelled(kind, &json[1..json.len() - 1]) => {
            Err(Error::invalid_input(format!(
                "{} is text, which {kind} would change; alter the column to STRING, or convert \
                 it with --column",
                excerpt(&json[1..json.len() - 1])
            )))
        }
        (_, Some((room, _))) if is_short_integer(room) => Ok(None),
        (_, Some(room)) => Ok(widened_number(kind, room, json)),
        (TypeKind::Double, _) if !fits_double(json) => Err(Error::invalid_input(format!(
            "{} has more digits than DOUBLE keeps; alter the column to a DECIMAL",
            excerpt(json)
        ))),
        (TypeKind::Timestamp(room @ ..6), _) if fraction_size(json) > usize::from(*room) => {
            Ok(Some(TypeKind::Timestamp(6)))
        }
        _ => Ok(None),
    }
}

fn widened_number(kind: &TypeKind, room: (usize, usize), json: &str) -> Option<TypeKind> {
    if let Ok(integer) = json.parse::<i64>() {
        let fits = match kind {
            TypeKind::TinyInt => Some(i8::try_from(integer).is_ok()),
            TypeKind::SmallInt => Some(i16::try_from(integer).is_ok()),
            TypeKind::Int => Some(i32::try_from(integer).is_ok()),
            TypeKind::BigInt => Some(true),
            _ => None,
        };
        if let Some(fits) = fits {
            return (!fits).then_some(TypeKind::BigInt);
        }
    }
    let need = Digits::of(json)?;
    let is_integer_type = !matches!(kind, TypeKind::Decimal { .. });
    let overflows = is_integer_type && need.whole_count == room.0;
    let (whole_count, scale) = (room.0.max(need.whole_count), room.1.max(need.scale));
    (overflows || (whole_count, scale) != room).then(|| decimal(whole_count + scale, scale))?
}

/// Whether a string would not come back from a column of numbers or truth values as it went in.
fn is_respelled(kind: &TypeKind, text: &str) -> bool {
    match kind {
        TypeKind::Boolean => !matches!(text, "true" | "false"),
        TypeKind::TinyInt | TypeKind::SmallInt | TypeKind::Int | TypeKind::BigInt => {
            text.contains(|c: char| c.is_ascii_digit())
                && !text.parse::<i64>().is_ok_and(|number| number.to_string() == text)
        }
        TypeKind::Float | TypeKind::Double => matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..]),
        _ => false,
    }
}

/// A number fits if it is some double's, printed with as few digits as will do or with more.
fn fits_double(json: &str) -> bool {
    let unsigned = json.trim_start_matches('-');
    let Some(double) = (json.len() > f64::DIGITS as usize).then(|| unsigned.parse().ok()).flatten()
    else {
        return true;
    };
    prints_as(double, unsigned)
        || Digits::of(unsigned).is_some_and(|digits| {
            let precision = digits.significant_count.clamp(1, MAX_DIGIT_COUNT) - 1;
            has_same_digits(&format!("{double:.precision$e}"), unsigned)
        })
}

/// The digits after the seconds of a timestamp in a JSON string, up to the last that is not zero.
fn fraction_size(json: &str) -> usize {
    let fraction = json.strip_prefix('"').and_then(|text| text.split_once('.'));
    let digits = fraction.and_then(|(_, rest)| rest.split(|c: char| !c.is_ascii_digit()).next());
    digits.map_or(0, |digits| digits.trim_end_matches('0').len())
}

impl Digits {
    /// `None` unless the JSON is a number.
    fn of(json: &str) -> Option<Self> {
        let unsigned = json.strip_prefix('-').unwrap_or(json);
        unsigned.as_bytes().first().filter(|first| first.is_ascii_digit())?;
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let digits = || whole.bytes().chain(fraction.bytes());
        let Some(start) = digits().position(|digit| digit != b'0') else {
            return Some(Self { whole_count: 0, scale: 0, significant_count: 0 });
        };
        let end = whole.len() + fraction.len() - digits().rev().position(|digit| digit != b'0')?;
        let point = whole.len() as i64 + i64::from(exponent.parse::<i16>().ok()?);
        Some(Self {
            whole_count: (point - start as i64).max(0) as usize,
            scale: (end as i64 - point).max(0) as usize,
            significant_count: end - start,
        })
    }
}
