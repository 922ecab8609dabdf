//! Values in the spellings that the table's cast reads, which are also those of a STRING column.

use std::fmt::{self, Display, Formatter, Write};

use base64::display::Base64Display;
use base64::prelude::BASE64_STANDARD;
use chrono::{Datelike, NaiveDate};

use super::value::{Clock, Value};

pub(super) const NANOS_PER_SECOND: i64 = 1_000_000_000;
pub(super) const SECONDS_PER_DAY: i64 = 86_400;
/// The calendar repeats itself after 400 years.
const DAYS_PER_CYCLE: i64 = 146_097;

impl Value<'_> {
    /// `None` for null, and for a value that is left out.
    pub(super) fn to_text(&self) -> Option<String> {
        (!self.is_left_out() && *self != Self::Null).then(|| self.to_string())
    }

    fn write_json(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let is_quoted = match self {
            Self::Float(number) => !number.is_finite(),
            Self::Double(number) => !number.is_finite(),
            Self::Text(_) | Self::Bytes(_) => true,
            Self::Date(_) | Self::Time(_) | Self::Timestamp { .. } => true,
            _ => false,
        };
        if is_quoted { write_quoted(self, f) } else { self.fmt(f) }
    }
}

impl Display for Value<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Absent | Self::Unchanged | Self::Null => f.write_str("null"),
            Self::Boolean(value) => value.fmt(f),
            Self::Integer(value) => value.fmt(f),
            Self::Number(text) | Self::Json(text) => f.write_str(text),
            Self::Text(text) => f.write_str(text),
            Self::Float(value) => f.write_str(&format!("{value:?}").replace("inf", "Infinity")),
            Self::Double(value) => f.write_str(&format!("{value:?}").replace("inf", "Infinity")),
            Self::Decimal { unscaled, scale } => {
                f.write_str(&with_point(&unscaled.to_string(), (*scale).into()))
            }
            Self::Bytes(bytes) => Base64Display::new(bytes, &BASE64_STANDARD).fmt(f),
            Self::Date(days) => write_date(*days, f),
            Self::Time(nanos) => write_time(*nanos, f),
            Self::Timestamp { ticks, unit, clock } => {
                let per_day = NANOS_PER_SECOND / unit.nanos() * SECONDS_PER_DAY;
                write_date(ticks.div_euclid(per_day), f)?;
                f.write_char(' ')?;
                write_time(ticks.rem_euclid(per_day) * unit.nanos(), f)?;
                f.write_str(if *clock == Clock::Utc { "Z" } else { "" })
            }
            Self::Array(elements) => {
                write_list(['[', ']'], elements, f, |element, f| element.write_json(f))
            }
            Self::Map(entries) => {
                write_list(['{', '}'], entries, f, |[key, value], f| write_member(key, value, f))
            }
            Self::Row(members) => {
                write_list(['{', '}'], members, f, |(name, value), f| write_member(name, value, f))
            }
        }
    }
}

/// An integer's digits, with the point put in. A negative scale adds zeros.
pub(super) fn with_point(integer: &str, scale: i32) -> String {
    let (sign, digits) = integer.split_at(usize::from(integer.starts_with('-')));
    let Ok(scale @ 1..) = usize::try_from(scale) else {
        return integer.to_owned() + &"0".repeat(scale.unsigned_abs() as usize);
    };
    let digits = format!("{digits:0>width$}", width = scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    [sign, whole, ".", fraction].concat()
}

/// PostgreSQL's years go further than chrono's.
fn write_date(days: i64, f: &mut Formatter<'_>) -> fmt::Result {
    let date = NaiveDate::from_epoch_days(days.rem_euclid(DAYS_PER_CYCLE) as i32);
    let date = date.ok_or(fmt::Error)?;
    let year = i64::from(date.year()) + 400 * days.div_euclid(DAYS_PER_CYCLE);
    if (0..=9_999).contains(&year) {
        write!(f, "{year:04}")?;
    } else {
        write!(f, "{year:+05}")?;
    }
    write!(f, "-{:02}-{:02}", date.month(), date.day())
}

fn write_time(nanos: i64, f: &mut Formatter<'_>) -> fmt::Result {
    let sign = if nanos < 0 { "-" } else { "" };
    let seconds = (nanos / NANOS_PER_SECOND).abs();
    write!(f, "{sign}{:02}:{:02}:{:02}", seconds / 3_600, seconds / 60 % 60, seconds % 60)?;
    match (nanos % NANOS_PER_SECOND).abs() {
        0 => Ok(()),
        fraction if fraction % 1_000_000 == 0 => write!(f, ".{:03}", fraction / 1_000_000),
        fraction if fraction % 1_000 == 0 => write!(f, ".{:06}", fraction / 1_000),
        fraction => write!(f, ".{fraction:09}"),
    }
}

fn write_list<T>(
    [open, close]: [char; 2],
    items: &[T],
    f: &mut Formatter<'_>,
    write_item: impl Fn(&T, &mut Formatter<'_>) -> fmt::Result,
) -> fmt::Result {
    f.write_char(open)?;
    for (index, item) in items.iter().enumerate() {
        f.write_str(if index == 0 { "" } else { "," })?;
        write_item(item, f)?;
    }
    f.write_char(close)
}

fn write_member(name: &impl Display, value: &Value, f: &mut Formatter<'_>) -> fmt::Result {
    write_quoted(name, f)?;
    f.write_char(':')?;
    value.write_json(f)
}

fn write_quoted(text: &impl Display, f: &mut Formatter<'_>) -> fmt::Result {
    serde_json::Value::from(text.to_string()).fmt(f)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cdc::TimeUnit;

    #[test]
    fn times_outside_paimons_range_have_a_text_too() {
        let timestamp = Value::Timestamp { ticks: -1, unit: TimeUnit::Micros, clock: Clock::Utc };
        for (value, text) in [
            (Value::Date(2_932_897), "+10000-01-01"),
            (Value::Date(2_145_042_905), "+5874897-12-31"),
            (Value::Date(-719_529), "-0001-12-31"),
            (Value::Time(86_400 * NANOS_PER_SECOND), "24:00:00"),
            (Value::Time(-1_500_000_000), "-00:00:01.500"),
            (Value::Array(vec![timestamp, Value::Null]), r#"["1969-12-31 23:59:59.999999Z",null]"#),
        ] {
            assert_eq!(value.to_string(), text);
        }
    }
}
