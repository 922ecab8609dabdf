//! Reads the times that name partitions and automatic tags.

use chrono::NaiveDateTime;
use chrono::format::{Parsed, StrftimeItems};

/// The format must give a day; the parts of the time that it lacks are zero.
pub(super) fn parse_time(text: &str, format: &str) -> Option<NaiveDateTime> {
    let mut parsed = Parsed::new();
    chrono::format::parse(&mut parsed, text, StrftimeItems::new(format)).ok()?;
    let hour = parsed.hour_div_12().unwrap_or(0) * 12 + parsed.hour_mod_12().unwrap_or(0);
    parsed.to_naive_date().ok()?.and_hms_opt(
        hour,
        parsed.minute().unwrap_or(0),
        parsed.second().unwrap_or(0),
    )
}
