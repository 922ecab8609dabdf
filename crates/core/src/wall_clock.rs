//! Between instants and the wall clock of the process's time zone, both in epoch milliseconds.

use chrono::{DateTime, Local, TimeZone};

use crate::cast::text::parse_date_time;
use crate::{Error, Result, excerpt};

pub(crate) const MILLIS_PER_DAY: i64 = 86_400_000;

/// What the wall clock shows at an instant.
pub fn at_instant(millis: i64) -> i64 {
    millis.saturating_add(offset_millis(millis))
}

/// As in Java, a time that is repeated or skipped has the offset from before the change.
pub fn to_instant(wall_millis: i64) -> i64 {
    let [before, after] = [-MILLIS_PER_DAY, MILLIS_PER_DAY]
        .map(|shift| wall_millis.saturating_sub(offset_millis(wall_millis.saturating_add(shift))));
    let shows_it = |instant| at_instant(instant) == wall_millis;
    if shows_it(after) && !shows_it(before) { after } else { before }
}

/// Reads a date or time, which is on the wall clock unless it has an offset.
pub fn parse_instant(text: &str) -> Result<i64> {
    let parsed = parse_date_time(text.trim()).ok_or_else(|| {
        Error::invalid_argument(format!(
            "{} is not a time such as 2024-02-29, 2024-02-29 13:45:00 or 2024-02-29T13:45:00Z",
            excerpt(text)
        ))
    })?;
    let millis = parsed.local_nanos.div_euclid(1_000_000) as i64;
    Ok(parsed.offset_seconds.map_or_else(|| to_instant(millis), |offset| millis - offset * 1_000))
}

/// An instant for a message.
pub fn describe(millis: i64) -> String {
    match Local.timestamp_millis_opt(millis).single() {
        Some(time) => time.format("%F %T%.3f%:z").to_string(),
        None => format!("{millis} ms"),
    }
}

fn offset_millis(instant_millis: i64) -> i64 {
    DateTime::from_timestamp_millis(instant_millis).map_or(0, |time| {
        i64::from(Local.offset_from_utc_datetime(&time.naive_utc()).local_minus_utc()) * 1_000
    })
}
