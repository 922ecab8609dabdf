//! Parsers for the values of flags.

use std::time::Duration;

use alluvium::{ColumnPosition, DataType, Error, Version};
use alluvium_core::options::parse_duration;
use alluvium_core::wall_clock::parse_instant;

use super::Partition;

pub(super) fn pair(text: &str) -> Result<(String, String), Error> {
    let (key, value) =
        text.split_once('=').ok_or_else(|| Error::invalid_argument("expected an '='"))?;
    Ok((key.trim().to_owned(), value.to_owned()))
}

pub(super) fn column_type(text: &str) -> Result<(String, DataType), Error> {
    let (name, type_name) = pair(text)?;
    Ok((name, type_name.parse()?))
}

pub(super) fn column_position(text: &str) -> Result<(String, ColumnPosition), Error> {
    let (name, place) = pair(text)?;
    let (word, other) = place.split_once(':').unwrap_or((&place, ""));
    let position = match (word.to_lowercase().as_str(), other) {
        ("first", "") => ColumnPosition::First,
        ("last", "") => ColumnPosition::Last,
        ("before", _) => ColumnPosition::Before(other.into()),
        ("after", _) => ColumnPosition::After(other.into()),
        _ => {
            return Err(Error::invalid_argument(
                "expected first, last, before:OTHER or after:OTHER",
            ));
        }
    };
    Ok((name, position))
}

/// Smaller numbers are from before 1973, and more likely seconds or a date without dashes.
pub(super) fn instant(text: &str) -> Result<i64, Error> {
    const MIN_MILLIS: i64 = 100_000_000_000;
    text.parse()
        .ok()
        .filter(|&millis| millis >= MIN_MILLIS || millis == 0)
        .map_or_else(|| parse_instant(text), Ok)
}

pub(super) fn versions(text: &str) -> Result<(Version, Version), Error> {
    let (start, end) = text.split_once(',').ok_or_else(|| {
        Error::invalid_argument("expected a start and an end, with a comma between")
    })?;
    Ok((Version::Named(start.trim().into()), Version::Named(end.trim().into())))
}

pub(super) fn partition(text: &str) -> Result<Partition, Error> {
    text.split(',').map(pair).collect::<Result<_, _>>().map(Partition)
}

pub(super) fn age(text: &str) -> Result<Duration, Error> {
    // Paimon reads a bare number as milliseconds, which nobody means here.
    if text != "0" && text.ends_with(|c: char| c.is_ascii_digit()) {
        return Err(Error::invalid_argument("expected a time with a unit, such as 10s or 1d"));
    }
    parse_duration(text)
}

pub(super) fn interval(text: &str) -> Result<Duration, Error> {
    Some(age(text)?)
        .filter(|interval| interval.as_millis() > 0)
        .ok_or_else(|| Error::invalid_argument("expected a positive time, such as 10s"))
}

#[cfg(feature = "kafka")]
pub(super) fn kafka_start(text: &str) -> Result<alluvium_connectors::KafkaStart, Error> {
    use alluvium_connectors::KafkaStart;
    Ok(match text {
        "earliest" => KafkaStart::Earliest,
        "latest" => KafkaStart::Latest,
        "group" => KafkaStart::Group,
        _ => {
            KafkaStart::Time(instant(text).map_err(|e| e.context("not earliest, latest or group"))?)
        }
    })
}
