//! From a JSON value to the text that the table's cast reads.

use std::borrow::Cow;
use std::mem::discriminant;

use alluvium_core::cast::text::{JsonObject, json_text};
use alluvium_core::{Error, Result, TypeKind, excerpt};
use arrow::datatypes::i256;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::temporal;
use crate::cdc::{ChangeOptions, DecimalEncoding, Dialect, TimeUnit};

/// How a column's values are written.
#[derive(Debug, Clone, PartialEq)]
pub(in crate::cdc) enum Wire {
    /// As the cast reads them.
    Plain,
    /// A string is the base64 of the unscaled integer at this scale.
    Decimal(i32),
    /// A string is that, or the decimal's digits.
    DecimalOrText(i32),
    /// A number counts days.
    Date,
    /// A number counts this unit.
    Time(Option<TimeUnit>),
    Timestamp(Option<TimeUnit>),
    /// Base64 of up to this many bytes, the lowest first.
    Bits(usize),
    /// A character for each byte.
    Latin1,
    /// An index from 1.
    Enum(Vec<String>),
    /// A bit for each member.
    Set(Vec<String>),
    Array(Box<Wire>),
    Map(Box<[Wire; 2]>),
    Row(IndexMap<String, Wire>),
    /// The column's scale or unit has changed, and the source's may not have.
    Unsettled(Box<Wire>),
}

#[derive(Deserialize)]
struct ScaledDecimal {
    scale: i16,
    value: String,
}

impl Wire {
    /// Without a schema, the column's own type and the options have to say.
    pub(in crate::cdc) fn for_column(
        kind: &TypeKind,
        dialect: Dialect,
        options: &ChangeOptions,
    ) -> Self {
        let of = |kind| Self::for_column(kind, dialect, options);
        let unit = |precision| {
            let unit = options.time_unit.unwrap_or(TimeUnit::of_precision(precision));
            dialect.is_debezium().then_some(unit)
        };
        match kind {
            _ if dialect == Dialect::Plain => Self::Plain,
            &TypeKind::Decimal { scale, .. } if dialect.is_debezium() => {
                match options.decimal_encoding {
                    Some(DecimalEncoding::Base64) => Self::Decimal(scale.into()),
                    Some(DecimalEncoding::Text) => Self::Plain,
                    None => Self::DecimalOrText(scale.into()),
                }
            }
            TypeKind::Date => Self::Date,
            &TypeKind::Time(precision) => Self::Time(unit(precision)),
            &(TypeKind::Timestamp(precision) | TypeKind::TimestampLtz(precision)) => {
                Self::Timestamp(unit(precision))
            }
            _ if kind.is_binary() && dialect == Dialect::Canal => Self::Latin1,
            TypeKind::Array(element) => Self::array(of(&element.kind)),
            TypeKind::Map(key, value) => Self::map(of(&key.kind), of(&value.kind)),
            TypeKind::Row(fields) => {
                Self::row(fields.iter().map(|own| (own.name.clone(), of(&own.data_type.kind))))
            }
            _ => Self::Plain,
        }
    }

    /// For a column that has had other types.
    pub(in crate::cdc) fn after(self, mut earlier: impl Iterator<Item = Self>) -> Self {
        let is_alike = |other: &Self| discriminant(other) == discriminant(&self);
        match self {
            Self::Decimal(_) | Self::DecimalOrText(_) | Self::Time(_) | Self::Timestamp(_)
                if earlier.any(|own| is_alike(&own) && own != self) =>
            {
                Self::Unsettled(self.into())
            }
            _ => self,
        }
    }

    pub(super) fn array(element: Self) -> Self {
        if element == Self::Plain { element } else { Self::Array(element.into()) }
    }

    pub(super) fn map(key: Self, value: Self) -> Self {
        let pair = [key, value];
        if pair == [Self::Plain, Self::Plain] { Self::Plain } else { Self::Map(pair.into()) }
    }

    pub(super) fn row(members: impl Iterator<Item = (String, Self)>) -> Self {
        let members: IndexMap<_, _> = members.filter(|(_, own)| *own != Self::Plain).collect();
        if members.is_empty() { Self::Plain } else { Self::Row(members) }
    }

    /// `None` for null. What this wire does not explain is passed on for the cast to judge.
    #[inline]
    pub(in crate::cdc) fn text<'a>(
        &self,
        value: &'a RawValue,
        options: &ChangeOptions,
    ) -> Result<Option<Cow<'a, str>>> {
        match (self, json_text(value).map_err(Error::invalid_input)?) {
            (Self::Plain, text) | (_, text @ None) => Ok(text),
            (_, Some(text)) => self.decode(text, value.get().as_bytes()[0], options),
        }
    }

    fn decode<'a>(
        &self,
        text: Cow<'a, str>,
        first_byte: u8,
        options: &ChangeOptions,
    ) -> Result<Option<Cow<'a, str>>> {
        let count = if first_byte == b'"' { None } else { text.parse::<i64>().ok() };
        let decoded = match (self, first_byte, count) {
            (Self::Unsettled(wire), ..) => {
                return wire.decode_without_guess(text, first_byte, options);
            }
            (Self::Date, _, Some(days)) => return temporal::of_days(days, options),
            (&Self::Time(Some(unit)), _, Some(ticks)) => {
                return temporal::of_time_ticks(ticks, unit);
            }
            (&Self::Timestamp(Some(unit)), _, Some(ticks)) => {
                return temporal::of_ticks(ticks, unit, options);
            }
            (Self::Date | Self::Timestamp(_), b'"', _) => {
                return temporal::of_date_text(text, options);
            }
            (Self::Time(_), b'"', _) => temporal::of_time_text(&text),
            (Self::Decimal(_) | Self::DecimalOrText(_), b'{', _) => {
                let ScaledDecimal { scale, value } = parse(&text)?;
                decimal(&value, scale.into())?
            }
            (&Self::Decimal(scale), b'"', _) => decimal(&text, scale)?,
            (&Self::DecimalOrText(scale), b'"', _) => match decimal(&text, scale) {
                Ok(_) if text.parse::<f64>().is_ok() => return Err(ambiguous_decimal(&text)),
                Ok(decimal) => decimal,
                Err(_) => return Ok(Some(text)),
            },
            (&Self::Bits(size_bytes), b'"', _) => {
                let mut bytes = base64(&text)?;
                bytes.resize(size_bytes.max(bytes.len()), 0);
                bytes.reverse();
                BASE64_STANDARD.encode(bytes)
            }
            (Self::Latin1, ..) => {
                let bytes: Result<Vec<u8>, _> = text.chars().map(u8::try_from).collect();
                BASE64_STANDARD.encode(bytes.map_err(|_| bad(&text, "a character for each byte"))?)
            }
            (Self::Enum(labels) | Self::Set(labels), ..) => match text.parse::<i128>() {
                Ok(number) if !labels.is_empty() => (self.labelled(labels, number as u64))
                    .ok_or_else(|| bad(&text, "a member of its type"))?,
                _ => return Ok(Some(text)),
            },
            (Self::Array(_) | Self::Map(_) | Self::Row(_), b'[' | b'{', _) => {
                self.nested(&text, options)?.to_string()
            }
            _ => return Ok(Some(text)),
        };
        Ok(Some(decoded.into()))
    }

    /// Refuses a value whose reading depends on the column's scale or unit.
    fn decode_without_guess<'a>(
        &self,
        text: Cow<'a, str>,
        first_byte: u8,
        options: &ChangeOptions,
    ) -> Result<Option<Cow<'a, str>>> {
        let decoded = self.decode(text.clone(), first_byte, options)?;
        let is_string = first_byte == b'"';
        let is_guess = match self {
            Self::Time(_) | Self::Timestamp(_) => !is_string && text.parse::<i64>().is_ok(),
            _ => is_string && decoded.as_ref() != Some(&text),
        };
        if is_guess { Err(unsettled(&text)) } else { Ok(decoded) }
    }

    fn labelled(&self, labels: &[String], number: u64) -> Option<String> {
        if matches!(self, Self::Enum(_)) {
            let index = (number as usize).checked_sub(1);
            return index.map_or(Some(String::new()), |index| labels.get(index).cloned());
        }
        let bits = (0..64).filter(|bit| number >> bit & 1 == 1);
        let members: Option<Vec<_>> = bits.map(|bit| labels.get(bit).map(String::as_str)).collect();
        Some(members?.join(","))
    }

    /// The same JSON, with each member as its text in a string.
    fn nested(&self, text: &str, options: &ChangeOptions) -> Result<Value> {
        let member = |wire: &Self, value: &RawValue| Ok(json!(wire.text(value, options)?));
        match self {
            Self::Array(wire) => {
                parse::<Vec<&RawValue>>(text)?.iter().map(|value| member(wire, value)).collect()
            }
            Self::Map(wires) if text.starts_with('[') => (parse::<Vec<[&RawValue; 2]>>(text)?
                .iter())
            .map(|[key, value]| Ok(json!([member(&wires[0], key)?, member(&wires[1], value)?])))
            .collect(),
            _ => {
                let wire_of = |name: &str| match self {
                    Self::Map(wires) => &wires[1],
                    Self::Row(wires) => wires.get(name).unwrap_or(&Self::Plain),
                    _ => &Self::Plain,
                };
                (parse::<JsonObject>(text)?.0.iter())
                    .map(|(name, value)| Ok((&**name, member(wire_of(name), value)?)))
                    .collect()
            }
        }
    }
}

fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T> {
    serde_json::from_str(text).map_err(|_| bad(text, "what its type calls for"))
}

fn bad(text: &str, expected: &str) -> Error {
    Error::invalid_input(format!("{} is not {expected}", excerpt(text)))
}

fn ambiguous_decimal(text: &str) -> Error {
    Error::unsupported(format!(
        "{} is both a number and base64; pass --decimal-encoding base64 or text",
        excerpt(text)
    ))
}

fn unsettled(text: &str) -> Error {
    Error::unsupported(format!(
        "{} has no scale or unit of its own, and the column's has changed; if the source's is now \
         the same, confirm the type with --column",
        excerpt(text)
    ))
}

fn base64(text: &str) -> Result<Vec<u8>> {
    BASE64_STANDARD.decode(text).map_err(|_| bad(text, "base64"))
}

/// The digits of a big-endian integer in two's complement, with the point put in.
fn decimal(encoded: &str, scale: i32) -> Result<String> {
    let bytes = base64(encoded)?;
    let mut wide = [if bytes.first() >= Some(&0x80) { 0xff } else { 0 }; 32];
    let start = wide.len().checked_sub(bytes.len()).filter(|_| !bytes.is_empty());
    let start = start.ok_or_else(|| bad(encoded, "a decimal of up to 76 digits"))?;
    wide[start..].copy_from_slice(&bytes);
    let unscaled = i256::from_be_bytes(wide);
    let text = unscaled.to_i128().map_or_else(|| unscaled.to_string(), |small| small.to_string());
    let (sign, digits) = text.split_at(usize::from(unscaled.is_negative()));
    Ok(match usize::try_from(scale) {
        Ok(0) => text,
        Ok(scale) => {
            let digits = format!("{digits:0>width$}", width = scale + 1);
            let (whole, fraction) = digits.split_at(digits.len() - scale);
            [sign, whole, ".", fraction].concat()
        }
        Err(_) => text + &"0".repeat(scale.unsigned_abs() as usize),
    })
}
