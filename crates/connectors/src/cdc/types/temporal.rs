//! Dates and times, from counts since the epoch or a database's text, to ISO text.

use std::borrow::Cow;
use std::sync::Once;

use alluvium_core::{Error, Result, excerpt};
use chrono::{DateTime, Datelike, NaiveDate};

use crate::cdc::{ChangeOptions, OnBadValue, TimeUnit};

const NANOS_PER_SECOND: i64 = 1_000_000_000;
const MILLIS_PER_DAY: i64 = 86_400_000;
/// Java's DATE and TIMESTAMP have no others.
const YEARS: std::ops::RangeInclusive<i32> = 0..=9_999;

type Text<'a> = Result<Option<Cow<'a, str>>>;

pub(super) fn of_days<'a>(days: i64, options: &ChangeOptions) -> Text<'a> {
    let date = i32::try_from(days).ok().and_then(NaiveDate::from_epoch_days);
    match date.filter(|date| YEARS.contains(&date.year())) {
        Some(date) => Ok(Some(date.to_string().into())),
        None => invalid(&days.to_string(), "is infinite, or not a count of days", options),
    }
}

pub(super) fn of_ticks<'a>(ticks: i64, unit: TimeUnit, options: &ChangeOptions) -> Text<'a> {
    let per_second = NANOS_PER_SECOND / unit.nanos();
    let nanos = ticks.rem_euclid(per_second) * unit.nanos();
    let time = DateTime::from_timestamp(ticks.div_euclid(per_second), nanos as u32);
    // PostgreSQL's infinities are near the ends of the integers, which in nanoseconds are dates.
    let is_sentinel = ticks.unsigned_abs() >= 9_223_372_036_825_200_000;
    match time.filter(|time| YEARS.contains(&time.year()) && !is_sentinel) {
        Some(time) => Ok(Some(time.naive_utc().to_string().into())),
        None if is_sentinel => invalid(&ticks.to_string(), "is infinite", options),
        None => Err(Error::invalid_input(format!(
            "{ticks} is outside the years 0 to 9999; if no schema gives its unit, pass --time-unit"
        ))),
    }
}

pub(super) fn of_time_ticks<'a>(ticks: i64, unit: TimeUnit) -> Text<'a> {
    let per_milli = TimeUnit::Millis.nanos() / unit.nanos();
    let millis = ticks.div_euclid(per_milli);
    if !(0..MILLIS_PER_DAY).contains(&millis) {
        return Err(Error::invalid_input(format!(
            "{ticks} is not a time of day; if no schema gives its unit, pass --time-unit"
        )));
    }
    if ticks % per_milli != 0 {
        warn_of_cut_time();
    }
    let (seconds, millis) = (millis / 1_000, millis % 1_000);
    let (hour, minute, second) = (seconds / 3_600, seconds / 60 % 60, seconds % 60);
    Ok(Some(format!("{hour:02}:{minute:02}:{second:02}.{millis:03}").into()))
}

pub(super) fn of_time_text(text: &str) -> String {
    let text = text.strip_suffix('Z').unwrap_or(text);
    let end = text.find('.').map_or(text.len(), |point| point + ".000".len());
    match text.split_at_checked(end) {
        Some((kept, cut)) if cut.bytes().all(|byte| byte.is_ascii_digit()) => {
            if cut.bytes().any(|digit| digit != b'0') {
                warn_of_cut_time();
            }
            kept.into()
        }
        _ => text.into(),
    }
}

/// Of a date or a timestamp.
pub(super) fn of_date_text<'a>(text: Cow<'a, str>, options: &ChangeOptions) -> Text<'a> {
    let has_zero_part = [5..7, 8..10].into_iter().any(|part| text.get(part) == Some("00"));
    match text.strip_suffix('Z').filter(|date| !date.contains(':')) {
        _ if has_zero_part || text.ends_with("infinity") => invalid(&text, "is no date", options),
        Some(date) => Ok(Some(date.to_owned().into())),
        None => Ok(Some(text)),
    }
}

fn invalid<'a>(value: &str, cause: &str, options: &ChangeOptions) -> Text<'a> {
    match options.invalid_dates {
        OnBadValue::Null => Ok(None),
        OnBadValue::Fail => Err(Error::invalid_input(format!(
            "{} {cause}; pass --invalid-dates null to store null for it",
            excerpt(value)
        ))),
    }
}

fn warn_of_cut_time() {
    static WARNING: Once = Once::new();
    WARNING.call_once(|| {
        tracing::warn!("Paimon's TIME has milliseconds, so finer times of day are cut to them");
    });
}
