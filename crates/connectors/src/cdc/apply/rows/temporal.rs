//! Fits a source's dates and times to Paimon's, which have a smaller range, fewer digits and one zone.
//! A value that would change is an error, unless a flag says what to do with it.

use std::ops::RangeInclusive;

use alluvium_core::cast::find_field;
use alluvium_core::cast::text::parse_date_time;
use alluvium_core::{Error, Result, TypeKind, excerpt};
use chrono::{DateTime, MappedLocalTime};

use crate::cdc::event::Conventions;
use crate::cdc::value::{Clock, Value};
use crate::cdc::value_text::{NANOS_PER_SECOND, SECONDS_PER_DAY};
use crate::cdc::{ChangeOptions, OnBadValue, TimeUnit};

/// The days of the years 0 to 9999. Java's DATE and TIMESTAMP have no others.
const DAYS: RangeInclusive<i64> = -719_528..=2_932_896;
const NANOS_PER_DAY: i64 = SECONDS_PER_DAY * NANOS_PER_SECOND;

/// What one column's value is fitted with.
pub(crate) struct Fitting<'f> {
    pub options: &'f ChangeOptions,
    pub conventions: &'f dyn Conventions,
    /// The column's name and type.
    pub name: &'f str,
    pub kind: &'f TypeKind,
    /// `column` has chosen that type.
    pub is_pinned: bool,
    /// No schema gives the unit of its counts.
    pub is_unit_guessed: bool,
}

impl Fitting<'_> {
    pub(crate) fn fit(&self, value: &mut Value, kind: &TypeKind) -> Result<()> {
        use TypeKind::{Array, Date, Map, Row, Time, Timestamp, TimestampLtz};
        match (kind, &mut *value) {
            (Date | Timestamp(_) | TimestampLtz(_), _) => self.fit_date(value, kind),
            (&Time(precision), _) => self.fit_time(value, precision),
            (Array(element), Value::Array(elements)) => {
                elements.iter_mut().try_for_each(|own| self.fit(own, &element.kind))
            }
            (Map(key, inner), Value::Map(entries)) => entries.iter_mut().try_for_each(|entry| {
                self.fit(&mut entry[0], &key.kind)?;
                self.fit(&mut entry[1], &inner.kind)
            }),
            (Row(fields), Value::Row(members)) => {
                // A new member is added with its first value.
                members
                    .retain(|(name, own)| *own != Value::Null || find_field(name, fields).is_ok());
                for (name, member) in members {
                    if let Ok(position) = find_field(name, fields) {
                        self.fit(member, &fields[position].data_type.kind)?;
                    }
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn fit_date(&self, value: &mut Value, kind: &TypeKind) -> Result<()> {
        let (nanos, clock) = match &*value {
            Value::Date(days) => (i128::from(*days) * i128::from(NANOS_PER_DAY), Clock::Utc),
            Value::Timestamp { ticks, unit, clock } => {
                (i128::from(*ticks) * i128::from(unit.nanos()), *clock)
            }
            Value::Text(text) if is_no_date(text) => return self.invalid(value, "is no date"),
            // Only the start of the text shows a far year, so the rest is left to the cast.
            Value::Text(text) if has_far_year(text) => (i128::MAX, Clock::Utc),
            Value::Text(text) if matches!(kind, TypeKind::TimestampLtz(_)) => {
                match parse_date_time(text.trim()).filter(|own| own.offset_seconds.is_none()) {
                    Some(local) => (local.local_nanos, self.conventions.clock_of_text()),
                    None => return Ok(()),
                }
            }
            _ => return Ok(()),
        };
        let days = i64::try_from(nanos.div_euclid(NANOS_PER_DAY.into()));
        if !days.is_ok_and(|days| DAYS.contains(&days)) {
            return self.invalid(value, "is outside the years 0 to 9999");
        }
        if matches!(kind, TypeKind::TimestampLtz(_)) && clock != Clock::Utc {
            return self.place_in_zone(value, nanos, clock);
        }
        Ok(())
    }

    /// Turns what a clock showed into an instant.
    fn place_in_zone(&self, value: &mut Value, local_nanos: i128, clock: Clock) -> Result<()> {
        let Some(zone) = &self.options.source_time_zone else {
            if clock == Clock::Unknown {
                return Ok(());
            }
            return Err(Error::unsupported(format!(
                "{} is a local time, and the column holds instants; name the source's zone with \
                 ⟨source-time-zone⟩, as in Asia/Shanghai or UTC",
                excerpt(&value.to_string())
            )));
        };
        let seconds = local_nanos.div_euclid(NANOS_PER_SECOND.into()) as i64;
        let local = DateTime::from_timestamp(seconds, 0).unwrap_or_default().naive_utc();
        let offset_seconds = match zone.offset_seconds_at(local) {
            MappedLocalTime::Single(offset_seconds) => offset_seconds,
            MappedLocalTime::None => return self.invalid(value, "is skipped in the source's zone"),
            MappedLocalTime::Ambiguous(..) => {
                return self.invalid(value, "occurs twice in the source's zone");
            }
        };
        let nanos = local_nanos - i128::from(offset_seconds) * i128::from(NANOS_PER_SECOND);
        let unit = if nanos % 1_000 == 0 { TimeUnit::Micros } else { TimeUnit::Nanos };
        let Ok(ticks) = (nanos / i128::from(unit.nanos())).try_into() else {
            return self.invalid(value, "has nanoseconds, and is outside the years 1677 to 2262");
        };
        *value = Value::Timestamp { ticks, unit, clock: Clock::Utc };
        Ok(())
    }

    fn fit_time(&self, value: &mut Value, precision: u8) -> Result<()> {
        let nanos = match &*value {
            Value::Time(nanos) => Some(*nanos),
            Value::Text(text) => parse_time(text),
            _ => None,
        };
        let Some(nanos) = nanos else { return Ok(()) };
        if !(0..NANOS_PER_DAY).contains(&nanos) {
            return self.invalid(value, "is not a time of day");
        }
        let excess = nanos % (NANOS_PER_SECOND / 10i64.pow(precision.min(3).into()));
        if excess != 0 && !self.is_pinned {
            let name = self.name;
            return Err(Error::invalid_input(format!(
                "{} has more digits than TIME({}) keeps; pass ⟨column: '{name}=STRING'⟩ to keep them, \
                 or ⟨column: '{name}={}'⟩ to cut them",
                excerpt(&value.to_string()),
                precision.min(3),
                self.kind,
            )));
        }
        *value = Value::Time(nanos - excess);
        Ok(())
    }

    fn invalid(&self, value: &mut Value, cause: &str) -> Result<()> {
        if self.options.invalid_dates == OnBadValue::Null {
            *value = Value::Null;
            return Ok(());
        }
        let is_count = matches!(value, Value::Time(_) | Value::Timestamp { .. });
        let unit = if is_count && self.is_unit_guessed && self.options.time_unit.is_none() {
            "⟨time-unit⟩ if its number counts another unit, "
        } else {
            ""
        };
        Err(Error::invalid_input(format!(
            "{} {cause}; pass {unit}⟨invalid-dates: null⟩ to store null for it, or ⟨column: {}=STRING⟩ \
             to keep the column as text",
            excerpt(&value.to_string()),
            self.name,
        )))
    }
}

/// MySQL's zero dates, and PostgreSQL's infinite ones.
fn is_no_date(text: &str) -> bool {
    let has_zero_part = [5..7, 8..10].into_iter().any(|part| text.get(part) == Some("00"));
    has_zero_part && !has_far_year(text) || text.ends_with("infinity")
}

fn has_far_year(text: &str) -> bool {
    let Some((year, _)) = text.get(1..).and_then(|rest| rest.split_once('-')) else { return false };
    text[..=year.len()].parse().is_ok_and(|year: i64| !(0..=9_999).contains(&year))
}

/// Reads `[-]H:MM:SS[.F]`, with any number of hours.
fn parse_time(text: &str) -> Option<i64> {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (clock, fraction) = unsigned.split_once('.').unwrap_or((unsigned, "0"));
    let parts =
        clock.split(':').map(|part| part.parse::<u16>().ok()).collect::<Option<Vec<_>>>()?;
    let [hours, minutes @ ..60, seconds @ ..60] = parts[..] else { return None };
    let scale = 10i64.pow(9u32.checked_sub(fraction.len() as u32)?);
    let seconds = (i64::from(hours) * 60 + i64::from(minutes)) * 60 + i64::from(seconds);
    let nanos = seconds * NANOS_PER_SECOND + i64::from(fraction.parse::<u32>().ok()?) * scale;
    Some(if unsigned.len() < text.len() { -nanos } else { nanos })
}
