//! Parsers for the values of flags.

use std::time::Duration;

use alluvium::{DataType, Error};
use alluvium_core::options::parse_duration;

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

pub(super) fn partition(text: &str) -> Result<Partition, Error> {
    text.split(',').map(pair).collect::<Result<_, _>>().map(Partition)
}

pub(super) fn delimiter(text: &str) -> Result<u8, Error> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => Err(Error::invalid_argument("expected one ASCII character other than a quote")),
    }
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
