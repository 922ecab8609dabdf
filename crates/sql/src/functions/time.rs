//! Arithmetic on the calendar. An instant counts by the session's wall clock.

use std::sync::Arc;

use alluvium_core::{Error, Result, TypeKind, excerpt};
use arrow::array::{Array, ArrayRef, AsArray, Int32Array, Int64Array, StringArray};
use arrow::datatypes::{DataType, TimeUnit, TimestampMicrosecondType, TimestampNanosecondType};
use chrono::{DateTime, Datelike, Months, NaiveDate, NaiveDateTime, TimeDelta};

use super::{Call, Entry, TEXT, exactly};
use crate::types::assignment::assign;
use crate::types::time_zone::TimeZone;

const SECONDS_FORMAT: &str = "%Y-%m-%d %H:%M:%S";

pub(super) const FUNCTIONS: [Entry; 5] = [
    ("with_clock", [1, 1], clock_type, |call| call.converted(0, call.result_type)),
    ("timestamp_add", [3, 3], own_type, add),
    ("timestamp_diff", [3, 3], |_| Ok(DataType::Int32), difference),
    ("round_time", [3, 3], own_type, round),
    ("convert_tz", [3, 3], TEXT, convert_zone),
];

#[derive(Clone, Copy)]
enum Unit {
    Micros(i64),
    Months(i64),
}

fn unit(name: &str) -> Result<Unit> {
    const DAY: i64 = 86_400_000_000;
    Ok(match name.trim_start_matches("SQL_TSI_").trim_end_matches('S') {
        "MICROSECOND" => Unit::Micros(1),
        "MILLISECOND" => Unit::Micros(1_000),
        "SECOND" => Unit::Micros(1_000_000),
        "MINUTE" => Unit::Micros(60_000_000),
        "HOUR" => Unit::Micros(3_600_000_000),
        "DAY" => Unit::Micros(DAY),
        "WEEK" => Unit::Micros(7 * DAY),
        "MONTH" => Unit::Months(1),
        "QUARTER" => Unit::Months(3),
        "YEAR" => Unit::Months(12),
        _ => {
            return Err(Error::unsupported(format!(
                "the unit {} is not supported, only MICROSECOND to YEAR",
                excerpt(name)
            )));
        }
    })
}

fn own_type(types: &[DataType]) -> Result<DataType> {
    match &types[0] {
        own @ (DataType::Date32 | DataType::Timestamp(..)) => Ok(own.clone()),
        DataType::Utf8 | DataType::Null => Ok(DataType::Timestamp(TimeUnit::Millisecond, None)),
        other => {
            Err(Error::invalid_argument(format!("it takes a date or a timestamp, not {other}")))
        }
    }
}

fn clock_type(types: &[DataType]) -> Result<DataType> {
    own_type(if types[0] == DataType::Date32 { &[DataType::Null] } else { types })
}

fn wall_times(call: &Call, index: usize) -> Result<Vec<Option<NaiveDateTime>>> {
    let mut values = call.arguments[index].clone();
    if !matches!(values.data_type(), DataType::Timestamp(..)) {
        values = exactly(&values, &DataType::Timestamp(TimeUnit::Microsecond, None))?;
    }
    let times = if matches!(values.data_type(), DataType::Timestamp(TimeUnit::Nanosecond, _)) {
        let nanos = assign(&values, &TypeKind::Timestamp(9), call.zone)?;
        Vec::from_iter(
            nanos
                .as_primitive::<TimestampNanosecondType>()
                .iter()
                .map(|own| own.map(DateTime::from_timestamp_nanos)),
        )
    } else {
        let micros = assign(&values, &TypeKind::Timestamp(6), call.zone)?;
        Vec::from_iter(
            micros
                .as_primitive::<TimestampMicrosecondType>()
                .iter()
                .map(|own| DateTime::from_timestamp_micros(own?)),
        )
    };
    Ok(times.into_iter().map(|own| Some(own?.naive_utc())).collect())
}

/// Moves each time of the first argument. `shift` gets its row and its wall clock.
fn shifted(
    call: &Call,
    is_elapsed: bool,
    shift: impl Fn(usize, NaiveDateTime) -> Option<NaiveDateTime>,
) -> Result<ArrayRef> {
    let is_instant = matches!(call.result_type, DataType::Timestamp(_, Some(_)));
    let unit = match call.result_type {
        DataType::Timestamp(TimeUnit::Nanosecond, _) => TimeUnit::Nanosecond,
        _ => TimeUnit::Microsecond,
    };
    let mut ticks = Vec::new();
    for (row, time) in wall_times(call, 0)?.into_iter().enumerate() {
        let Some(time) = time.filter(|_| {
            call.arguments
                .iter()
                .all(|own| own.logical_nulls().is_none_or(|nulls| nulls.is_valid(row)))
        }) else {
            ticks.push(None);
            continue;
        };
        let tick = shift(row, time).and_then(|new| {
            // Hours that pass do not care whether the clocks are changed meanwhile.
            let offset = if is_instant {
                call.zone.offset_at_wall(if is_elapsed { time } else { new })
            } else {
                0
            };
            let instant = new.checked_sub_signed(TimeDelta::seconds(offset))?.and_utc();
            if unit == TimeUnit::Nanosecond {
                instant.timestamp_nanos_opt()
            } else {
                Some(instant.timestamp_micros())
            }
        });
        ticks.push(Some(tick.ok_or_else(|| Error::invalid_input("the time is out of range"))?));
    }
    let ticks = Int64Array::from(ticks);
    let typed = exactly(
        &(Arc::new(ticks) as _),
        &DataType::Timestamp(unit, is_instant.then(|| call.zone.name().clone())),
    )?;
    exactly(&typed, call.result_type)
}

fn plus(time: NaiveDateTime, unit: Unit, count: i64) -> Option<NaiveDateTime> {
    match unit {
        Unit::Micros(size) => {
            time.checked_add_signed(TimeDelta::microseconds(size.checked_mul(count)?))
        }
        Unit::Months(size) => {
            let months = Months::new(size.checked_mul(count)?.unsigned_abs().try_into().ok()?);
            if count < 0 {
                time.checked_sub_months(months)
            } else {
                time.checked_add_months(months)
            }
        }
    }
}

/// Takes a time, a unit and a count.
fn add(call: &Call) -> Result<ArrayRef> {
    let unit = unit(&call.word(1)?)?;
    let counts = call.integers(2)?;
    shifted(call, matches!(unit, Unit::Micros(_)), |row, time| plus(time, unit, counts.value(row)))
}

/// Takes a time, a unit, and FLOOR or CEIL.
fn round(call: &Call) -> Result<ArrayRef> {
    /// A week starts on a Sunday, and 1970 did on a Thursday.
    const FIRST_SUNDAY_MICROS: i64 = 3 * 86_400_000_000;
    let unit = unit(&call.word(1)?)?;
    let goes_up = call.word(2)? == "CEIL";
    shifted(call, matches!(unit, Unit::Micros(..=3_600_000_000)), |_, time| {
        let floor = match unit {
            Unit::Micros(size) => {
                let micros = time.and_utc().timestamp_micros();
                DateTime::from_timestamp_micros(
                    micros - (micros - FIRST_SUNDAY_MICROS).rem_euclid(size),
                )?
                .naive_utc()
            }
            Unit::Months(size) => NaiveDate::from_ymd_opt(
                time.year(),
                time.month0() / size as u32 * size as u32 + 1,
                1,
            )?
            .into(),
        };
        // From a week up, Flink looks only at the date.
        let has_clock = matches!(unit, Unit::Micros(..=86_400_000_000));
        if goes_up && if has_clock { floor != time } else { floor.date() != time.date() } {
            plus(floor, unit, 1)
        } else {
            Some(floor)
        }
    })
}

/// Takes two times and a unit, and counts the whole units from the first to the second.
fn difference(call: &Call) -> Result<ArrayRef> {
    let unit = unit(&call.word(2)?)?;
    let count = |(from, to): (Option<NaiveDateTime>, Option<NaiveDateTime>)| {
        let (from, to) = from.zip(to)?;
        Some(match unit {
            Unit::Micros(size) => (to - from).num_microseconds()? / size,
            Unit::Months(size) => {
                let count = months_between(from.date(), to.date());
                let reached = plus(from, Unit::Months(1), count)?;
                (count - i64::from(reached.date() == to.date() && to < reached)) / size
            }
        })
    };
    let counts = wall_times(call, 0)?.into_iter().zip(wall_times(call, 1)?).map(count);
    let too_many = |_| Error::invalid_input("TIMESTAMPDIFF gives an INT, which this count exceeds");
    let counts = counts.map(|own| own.map(i32::try_from).transpose().map_err(too_many));
    Ok(Arc::new(counts.collect::<Result<Int32Array>>()?))
}

fn months_between(from: NaiveDate, to: NaiveDate) -> i64 {
    if to < from {
        return -months_between(to, from);
    }
    let count =
        i64::from(to.year() - from.year()) * 12 + i64::from(to.month()) - i64::from(from.month());
    count - i64::from(plus(from.into(), Unit::Months(1), count) > Some(to.into()))
}

/// Takes a time as text, its zone and the wanted one. Text that is no time gives null.
fn convert_zone(call: &Call) -> Result<ArrayRef> {
    let [times, from, to] = [call.texts(0)?, call.texts(1)?, call.texts(2)?];
    let mut texts = Vec::new();
    for ((time, from), to) in times.iter().zip(&from).zip(&to) {
        let time =
            time.and_then(|own| NaiveDateTime::parse_and_remainder(own, SECONDS_FORMAT).ok());
        let (Some((time, _)), Some(from), Some(to)) = (time, from, to) else {
            texts.push(None);
            continue;
        };
        let seconds = time.and_utc().timestamp() - TimeZone::parse(from)?.offset_at_wall(time);
        let converted =
            DateTime::from_timestamp(seconds + TimeZone::parse(to)?.offset_seconds(seconds), 0);
        texts.push(converted.map(|own| own.format(SECONDS_FORMAT).to_string()));
    }
    Ok(Arc::new(StringArray::from(texts)))
}

/// The first argument, with so many digits after its seconds.
pub(super) fn texts(call: &Call, precision: usize) -> Result<StringArray> {
    let text = |time: Option<NaiveDateTime>| {
        let mut text = time?.format("%Y-%m-%d %H:%M:%S%.9f").to_string();
        text.truncate(text.len() - (9 - precision.min(9)) - usize::from(precision == 0));
        Some(text)
    };
    Ok(wall_times(call, 0)?.into_iter().map(text).collect())
}
