//! Makes the values that a copy and the log have in common, so that the two cannot differ.

use std::borrow::Cow;
use std::fmt::Write;

use alluvium_core::{Error, Result, excerpt};
use chrono::NaiveDate;

use super::charsets::{Charset, Charsets};
use crate::cdc::TimeUnit;
use crate::cdc::database::Codec;
use crate::cdc::database::shape::Column;
use crate::cdc::value::{Clock, Value};
use alluvium_database::cursor::{Cursor, malformed, utf8};

/// How one column is read.
#[derive(Debug, Clone)]
pub(super) struct Field {
    name: String,
    pub codec: Codec,
    pub charset: Charset,
}

/// A date and a time, which MySQL allows to be no real ones.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Moment {
    pub date: [u32; 3],
    pub time: [u32; 3],
    pub micros: u32,
}

impl Field {
    pub(super) fn of(column: &Column, charsets: &Charsets) -> Self {
        let charset = if let Codec::Text(name) = &column.codec { charsets.get(name) } else { None };
        Self {
            name: column.name.clone(),
            codec: column.codec.clone(),
            charset: charset.unwrap_or(Charset::Utf8),
        }
    }

    /// Says which column an error is about.
    #[cold]
    pub(super) fn placed(&self, error: Error) -> Error {
        error.context(format!("column {}", excerpt(&self.name)))
    }

    #[inline]
    pub(super) fn integer<'a>(&self, number: i128) -> Value<'a> {
        match (&self.codec, number) {
            (Codec::Boolean | Codec::Bits(1), 0 | 1) => Value::Boolean(number == 1),
            (Codec::Integer { size_bytes: 8, is_unsigned: true } | Codec::Bits(64), _) => {
                Value::Decimal { unscaled: number, scale: 0 }
            }
            _ => Value::Integer(number as i64),
        }
    }

    /// For the types that both a copy and the log have as the same bytes.
    #[inline]
    pub(super) fn of_bytes<'a>(&self, bytes: &'a [u8]) -> Result<Value<'a>> {
        Ok(match self.codec {
            Codec::Bytes(length) => Value::Bytes(padded(bytes, length)),
            Codec::Bits(_) => self.integer(Cursor(bytes).big_endian(bytes.len())?.into()),
            Codec::Vector => Value::Array(
                bytes
                    .as_chunks()
                    .0
                    .iter()
                    .map(|own| Value::Float(f32::from_le_bytes(*own)))
                    .collect(),
            ),
            _ => Value::Text(self.charset.decode(bytes)?),
        })
    }

    /// A date that does not exist stays text, which only a STRING column takes.
    pub(super) fn moment<'a>(&self, own: Moment) -> Value<'a> {
        let [year, month, day] = own.date;
        let days = NaiveDate::from_ymd_opt(year as i32, month, day)
            .map(|date| i64::from(date.to_epoch_days()));
        match (days, &self.codec) {
            (Some(days), Codec::Date) => Value::Date(days),
            (None, Codec::Date) => Value::Text(own.date_text().into()),
            (Some(days), _) => {
                let [hours, minutes, seconds] = own.time.map(i64::from);
                self.timestamp(((days * 24 + hours) * 60 + minutes) * 60 + seconds, own.micros)
            }
            (None, _) => Value::Text(
                format!("{} {}", own.date_text(), own.time_text(false, self.digit_count())).into(),
            ),
        }
    }

    pub(super) fn timestamp<'a>(&self, seconds: i64, micros: u32) -> Value<'a> {
        let clock = if matches!(self.codec, Codec::Instant(_)) { Clock::Utc } else { Clock::Local };
        Value::Timestamp {
            ticks: seconds * 1_000_000 + i64::from(micros),
            unit: TimeUnit::Micros,
            clock,
        }
    }

    /// Those of a second's fraction.
    pub(super) fn digit_count(&self) -> usize {
        match self.codec {
            Codec::Duration(count) | Codec::Timestamp(count) | Codec::Instant(count) => {
                count.into()
            }
            _ => 0,
        }
    }
}

impl Moment {
    /// MySQL's packed form, which has 24 bits for the fraction.
    pub(super) fn of_packed(packed: u64) -> Self {
        let bits = |start: u32, count: u32| (packed >> start & ((1 << count) - 1)) as u32;
        let months = bits(46, 17);
        Self {
            date: [months / 13, months % 13, bits(41, 5)],
            time: [bits(36, 5), bits(30, 6), bits(24, 6)],
            micros: bits(0, 24),
        }
    }

    /// The text of a TIME in the packed form, whose hours have ten bits.
    pub(super) fn duration_text(packed: i64, digit_count: usize) -> String {
        let mut own = Self::of_packed(packed.unsigned_abs());
        own.time[0] = (packed.unsigned_abs() >> 36 & 0x3ff) as u32;
        own.time_text(packed < 0, digit_count)
    }

    pub(super) fn date_text(self) -> String {
        let [year, month, day] = self.date;
        format!("{year:04}-{month:02}-{day:02}")
    }

    pub(super) fn time_text(self, is_negative: bool, digit_count: usize) -> String {
        let [hours, minutes, seconds] = self.time;
        let mut text =
            format!("{}{hours:02}:{minutes:02}:{seconds:02}", if is_negative { "-" } else { "" });
        if digit_count > 0 {
            _ = write!(text, ".{}", &format!("{:06}", self.micros)[..digit_count.min(6)]);
        }
        text
    }
}

/// The log leaves out the zeros at the end of a BINARY.
pub(super) fn padded(bytes: &[u8], length: usize) -> Cow<'_, [u8]> {
    let mut bytes = Cow::Borrowed(bytes);
    if bytes.len() < length {
        bytes.to_mut().resize(length, 0);
    }
    bytes
}

/// Makes a decimal of its digits, which have no point. Past 38 of them, it is text.
pub(super) fn decimal<'a>(
    is_negative: bool,
    digits: &[u8],
    precision: usize,
    scale: usize,
) -> Result<Value<'a>> {
    let digits = &digits[digits
        .iter()
        .position(|&digit| digit != b'0')
        .unwrap_or(digits.len().saturating_sub(1))..];
    if !digits.iter().all(u8::is_ascii_digit) || digits.len() > precision {
        return Err(malformed("a decimal has too many digits"));
    }
    if precision <= 38 {
        let unscaled = digits.iter().fold(0, |sum, digit| sum * 10 + i128::from(digit - b'0'));
        return Ok(Value::Decimal {
            unscaled: if is_negative { -unscaled } else { unscaled },
            scale: scale as u8,
        });
    }
    let integer = [if is_negative { "-" } else { "" }, utf8(digits)?].concat();
    Ok(Value::Text(crate::cdc::value_text::with_point(&integer, scale as i32).into()))
}

/// The bytes of MySQL's binary form that hold so many digits.
fn group_size_bytes(digit_count: usize) -> usize {
    digit_count / 9 * 4 + (digit_count % 9).div_ceil(2)
}

pub(super) fn decimal_size_bytes(precision: usize, scale: usize) -> usize {
    group_size_bytes(precision.saturating_sub(scale)) + group_size_bytes(scale)
}

/// That form has groups of nine digits on either side of the point. The first bit is set in a number
/// that is not negative, and a negative one has all its bits inverted.
pub(super) fn binary_decimal<'a>(
    bytes: &[u8],
    precision: usize,
    scale: usize,
) -> Result<Value<'a>> {
    let mut digits = [0; 96];
    if scale > precision || precision > digits.len() {
        return Err(malformed("a decimal has too many digits"));
    }
    let is_negative = bytes.first().is_some_and(|first| first & 0x80 == 0);
    let whole_count = precision - scale;
    let full_groups = std::iter::repeat_n(9, whole_count / 9 + scale / 9);
    let mut cursor = Cursor(bytes);
    let mut length = 0;
    for count in
        [whole_count % 9].into_iter().chain(full_groups).chain([scale % 9]).filter(|&own| own > 0)
    {
        let bit_count = 8 * group_size_bytes(count);
        let mut group =
            cursor.big_endian(bit_count / 8)? ^ if length == 0 { 1 << (bit_count - 1) } else { 0 };
        if is_negative {
            group ^= (1 << bit_count) - 1;
        }
        for digit in digits[length..length + count].iter_mut().rev() {
            *digit = b'0' + (group % 10) as u8;
            group /= 10;
        }
        length += count;
    }
    decimal(is_negative, &digits[..length], precision, scale)
}
