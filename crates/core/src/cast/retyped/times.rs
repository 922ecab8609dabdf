//! Conversions to DATE, TIME and TIMESTAMP.

use chrono::NaiveDate;

use super::{Converted, is_digits, text_of};
use crate::cast::text::parse_date_time;
use crate::wall_clock::{self, MILLIS_PER_DAY};
use crate::{Datum, TypeKind};

pub(super) fn to_date(value: &Datum, from: &TypeKind) -> Converted {
    let (days, is_exact) = match *value {
        Datum::Timestamp { millis, nanos } => {
            let wall = wall_millis(millis, from);
            (wall.div_euclid(MILLIS_PER_DAY), wall % MILLIS_PER_DAY == 0 && nanos == 0)
        }
        _ => parse_date(text_of(value)?)?,
    };
    Some((Datum::Integer(days), is_exact))
}

pub(super) fn to_time(value: &Datum, from: &TypeKind, precision: u8) -> Converted {
    let (millis, is_exact) = match *value {
        Datum::Timestamp { millis, nanos } => {
            let wall = wall_millis(millis, from);
            (wall.rem_euclid(MILLIS_PER_DAY), (0..MILLIS_PER_DAY).contains(&wall) && nanos == 0)
        }
        _ => parse_time(text_of(value)?)?,
    };
    Some((Datum::Integer(millis), is_exact && millis % step_millis(precision) == 0))
}

pub(super) fn to_timestamp(value: &Datum, from: &TypeKind, to: &TypeKind) -> Converted {
    let precision = to.timestamp_precision()?;
    let is_instant = matches!(to, TypeKind::TimestampLtz(_));
    let of_wall = |millis| if is_instant { wall_clock::to_instant(millis) } else { millis };
    let ((millis, nanos), is_exact) = match (value, from) {
        (&Datum::Timestamp { millis, nanos }, TypeKind::TimestampLtz(_)) if is_instant => {
            ((millis, nanos), true)
        }
        (&Datum::Timestamp { millis, nanos }, _) => {
            ((of_wall(wall_millis(millis, from)), nanos), true)
        }
        (Datum::Integer(days), TypeKind::Date) => ((of_wall(days * MILLIS_PER_DAY), 0), true),
        // Java neither shifts nor truncates it.
        (&Datum::Integer(millis), TypeKind::Time(_)) => {
            return Some((
                Datum::Timestamp { millis, nanos: 0 },
                millis % step_millis(precision) == 0,
            ));
        }
        // Java takes what the wall clock shows then for the instant.
        (Datum::Integer(seconds), _) => {
            let (millis, overflowed) = seconds.overflowing_mul(1_000);
            let shown = if is_instant { wall_clock::at_instant(millis) } else { millis };
            ((shown, 0), !overflowed && shown == millis)
        }
        _ => {
            let ((millis, nanos), is_exact) = parse_timestamp(text_of(value)?, to)?;
            ((of_wall(millis), nanos), is_exact)
        }
    };
    let truncated = match u32::from(precision) {
        ..=3 => (millis - millis.rem_euclid(step_millis(precision)), 0),
        digits => (millis, nanos - nanos % 10u32.pow(9 - digits)),
    };
    let is_exact = is_exact && truncated == (millis, nanos);
    Some((Datum::Timestamp { millis: truncated.0, nanos: truncated.1 }, is_exact))
}

fn step_millis(precision: u8) -> i64 {
    10i64.pow(3 - u32::from(precision.min(3)))
}

fn wall_millis(millis: i64, kind: &TypeKind) -> i64 {
    if matches!(kind, TypeKind::TimestampLtz(_)) { wall_clock::at_instant(millis) } else { millis }
}

/// Up to three whole numbers, with a default for those that are left out.
fn three_numbers(text: &str, separator: char, default: u32) -> Option<[u32; 3]> {
    let mut parts =
        text.splitn(3, separator).map(|part| part.parse().ok().filter(|_| is_digits(part)));
    let mut next = || parts.next().unwrap_or(Some(default));
    Some([next()?, next()?, next()?])
}

/// To Java a bare number counts days, which is not what 20240229 means.
fn parse_date(text: &str) -> Option<(i64, bool)> {
    if let Ok(days) = text.parse::<i32>() {
        return Some((days.into(), false));
    }
    let (date, time) = text.split_once(' ').unwrap_or((text, ""));
    let [year, month, day] = three_numbers(date, '-', 1).filter(|[year, ..]| *year <= 9999)?;
    let days = NaiveDate::from_ymd_opt(year as i32, month, day)?.to_epoch_days();
    Some((days.into(), time.trim_matches(['0', ':', '.']).is_empty()))
}

fn parse_time(text: &str) -> Option<(i64, bool)> {
    if let Ok(millis) = text.parse::<i32>() {
        return Some((millis.into(), false));
    }
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let [hour, minute, second] = three_numbers(whole, ':', 0)?.map(i64::from);
    let digits = fraction.bytes().chain([b'0'; 4]).take(4).filter(|_| is_digits(fraction));
    let tenths = digits.map(|digit| i64::from(digit - b'0')).reduce(|all, next| all * 10 + next)?;
    let millis = (hour * 3_600 + minute * 60 + second) * 1_000 + (tenths + 5) / 10;
    let is_exact =
        fraction.trim_end_matches('0').len() <= 3 && hour < 24 && minute < 60 && second < 60;
    (whole == text || whole.matches(':').count() == 2).then_some((millis, is_exact))
}

/// Spellings that Java may fail on are read, but do not count as exact.
fn parse_timestamp(text: &str, to: &TypeKind) -> Option<((i64, u32), bool)> {
    let split = |nanos: i128| {
        Some((nanos.div_euclid(1_000_000).try_into().ok()?, nanos.rem_euclid(1_000_000) as u32))
    };
    if let (Ok(ticks), &TypeKind::Timestamp(precision @ (0 | 3 | 6 | 9))) =
        (text.parse::<i64>(), to)
    {
        return Some((split(i128::from(ticks) * 10i128.pow(9 - u32::from(precision)))?, false));
    }
    let parsed = parse_date_time(text).filter(|parsed| parsed.offset_seconds.is_none())?;
    let (date, time) = text.split_once(' ').unwrap_or((text, "0:0:0"));
    let is_javas = three_numbers(date, '-', 1).is_some()
        && time.matches(':').count() == 2
        && !time.ends_with('.');
    Some((split(parsed.local_nanos)?, is_javas))
}
