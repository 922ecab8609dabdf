//! PostgreSQL's values, from their text.
//!
//! The log can only be all text or all binary, and many types have no documented binary form. A value
//! that its column's type cannot hold stays text, so a STRING column takes it and any other refuses it.

use std::borrow::Cow;

use alluvium_core::Result;
use chrono::NaiveDate;

use crate::cdc::TimeUnit;
use crate::cdc::database::Codec;
use crate::cdc::value::{Clock, Value};
use alluvium_database::cursor::utf8;

const MICROS_PER_SECOND: i64 = 1_000_000;

#[inline]
pub(super) fn decode<'a>(codec: &Codec, bytes: &'a [u8]) -> Result<Value<'a>> {
    match typed(codec, bytes) {
        Some(value) => Ok(value),
        None => Ok(Value::Text(utf8(bytes)?.into())),
    }
}

#[inline]
fn typed<'a>(codec: &Codec, bytes: &[u8]) -> Option<Value<'a>> {
    let text = || str::from_utf8(bytes).ok();
    Some(match codec {
        Codec::Boolean => Value::Boolean(bytes == b"t"),
        Codec::Integer { .. } => Value::Integer(match bytes {
            [b'-', digits @ ..] => 0i64.checked_sub_unsigned(number(digits)?)?,
            digits => number(digits)?.try_into().ok()?,
        }),
        Codec::Float => Value::Float(text()?.parse().ok()?),
        Codec::Double => Value::Double(text()?.parse().ok()?),
        Codec::Decimal { precision: ..=38, .. } => decimal(bytes)?,
        Codec::Bytes(_) => Value::Bytes(hex::decode(bytes.strip_prefix(b"\\x")?).ok()?.into()),
        Codec::Date => Value::Date(date(bytes)?.0),
        Codec::Time(_) => Value::Time(time_micros(bytes)? * 1_000),
        Codec::Timestamp(_) => timestamp(bytes, Clock::Local)?,
        Codec::Instant(_) => timestamp(bytes, Clock::Utc)?,
        Codec::Array(element) => array(element, text()?)?,
        _ => return None,
    })
}

#[inline]
fn number(digits: &[u8]) -> Option<u64> {
    if digits.is_empty() || digits.len() > 19 {
        return None;
    }
    let add =
        |sum: u64, digit: &u8| digit.is_ascii_digit().then(|| sum * 10 + u64::from(digit - b'0'));
    digits.iter().try_fold(0, add)
}

fn decimal<'a>(bytes: &[u8]) -> Option<Value<'a>> {
    let digits = bytes.strip_prefix(b"-").unwrap_or(bytes);
    let mut unscaled = 0i128;
    let mut scale = 0;
    for (index, &digit) in digits.iter().enumerate() {
        match digit {
            b'.' => scale = u8::try_from(digits.len() - index - 1).ok()?,
            b'0'..=b'9' if unscaled < i128::MAX / 10 => {
                unscaled = unscaled * 10 + i128::from(digit - b'0')
            }
            _ => return None,
        }
    }
    Some(Value::Decimal {
        unscaled: if digits.len() < bytes.len() { -unscaled } else { unscaled },
        scale,
    })
}

/// The days since 1970 of `YEAR-MM-DD`, and what follows it before any `BC`.
fn date(bytes: &[u8]) -> Option<(i64, &[u8])> {
    let in_era = bytes.strip_suffix(b" BC").unwrap_or(bytes);
    let (year, rest) = in_era.split_at(in_era.iter().take(8).position(|&byte| byte == b'-')?);
    let year = number(year)? as i64;
    let year = if in_era.len() < bytes.len() { 1 - year } else { year };
    let [month, day] = [number(rest.get(1..3)?)?, number(rest.get(4..6)?)?];
    // PostgreSQL's years go further than chrono's, and the calendar repeats itself after 400.
    let in_cycle = NaiveDate::from_ymd_opt(year.rem_euclid(400) as i32, month as u32, day as u32)?;
    Some((i64::from(in_cycle.to_epoch_days()) + year.div_euclid(400) * 146_097, &rest[6..]))
}

fn time_micros(bytes: &[u8]) -> Option<i64> {
    let part = |start: usize| Some(number(bytes.get(start..start + 2)?)? as i64);
    let seconds = (part(0)? * 60 + part(3)?) * 60 + part(6)?;
    let fraction = match bytes.get(9..) {
        Some(digits) => {
            10i64.pow(6usize.checked_sub(digits.len())? as u32) * number(digits)? as i64
        }
        None => 0,
    };
    Some(seconds * MICROS_PER_SECOND + fraction)
}

fn timestamp<'a>(bytes: &[u8], clock: Clock) -> Option<Value<'a>> {
    let (days, rest) = date(bytes)?;
    let time = time_micros(rest.strip_suffix(b"+00").unwrap_or(rest).get(1..)?)?;
    let ticks = days.checked_mul(86_400 * MICROS_PER_SECOND)?.checked_add(time)?;
    Some(Value::Timestamp { ticks, unit: TimeUnit::Micros, clock })
}

/// `None` unless it has one dimension, which starts at 1.
fn array<'a>(element: &Codec, text: &str) -> Option<Value<'a>> {
    let mut characters = text.strip_prefix('{')?.strip_suffix('}')?.chars().peekable();
    let mut elements = Vec::new();
    while characters.peek().is_some() {
        let is_quoted = characters.next_if_eq(&'"').is_some();
        let mut own = String::new();
        while let Some(character) = characters.next() {
            match (character, is_quoted) {
                ('\\', true) => own.push(characters.next()?),
                ('"', true) | (',', false) => break,
                ('{', false) => return None,
                _ => own.push(character),
            }
        }
        if is_quoted {
            characters.next();
        }
        elements.push(match typed(element, own.as_bytes()) {
            _ if !is_quoted && own == "NULL" => Value::Null,
            Some(value) => value,
            None => Value::Text(Cow::Owned(own)),
        });
    }
    Some(Value::Array(elements))
}
