//! Prints the binary JSON of MySQL's log as the server prints it in a copy.

use std::fmt::Write;
use std::io;

use alluvium_core::Result;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use mysql_common::binlog::jsonb::{ObjectKey, OpaqueValue, Value};
use mysql_common::constants::ColumnType;
use mysql_common::io::ParseBuf;

use super::values::{Moment, binary_decimal};
use alluvium_database::cursor::{Cursor, malformed, utf8};

/// MySQL's own limit.
const MAX_DEPTH: usize = 100;
/// No document's text is this many times longer than its binary form, unless its members overlap.
const MAX_GROWTH: usize = 64;

struct Printer {
    text: String,
    max_length: usize,
}

pub(super) fn text(bytes: &[u8]) -> Result<String> {
    let mut printer = Printer { text: String::new(), max_length: MAX_GROWTH * (bytes.len() + 1) };
    printer.value(&checked(ParseBuf(bytes).parse(()))?, 0)?;
    Ok(printer.text)
}

fn checked<T>(outcome: io::Result<T>) -> Result<T> {
    outcome.map_err(|_| malformed("a JSON value is damaged"))
}

impl Printer {
    fn value(&mut self, value: &Value, depth: usize) -> Result<()> {
        if depth > MAX_DEPTH || self.text.len() > self.max_length {
            return Err(malformed("a JSON value is damaged"));
        }
        let scalar = match value {
            Value::Null => "null".to_owned(),
            Value::Bool(truth) => truth.to_string(),
            Value::I16(number) => number.to_string(),
            Value::U16(number) => number.to_string(),
            Value::I32(number) => number.to_string(),
            Value::U32(number) => number.to_string(),
            Value::I64(number) => number.to_string(),
            Value::U64(number) => number.to_string(),
            Value::F64(number) => double(*number),
            Value::String(text) => quoted(text.str_raw())?,
            Value::Opaque(own) => opaque(own)?,
            Value::SmallArray(own) => {
                return self.members(['[', ']'], own.iter().map(|own| Ok((None, own?))), depth);
            }
            Value::LargeArray(own) => {
                return self.members(['[', ']'], own.iter().map(|own| Ok((None, own?))), depth);
            }
            Value::SmallObject(own) => {
                return self.members(['{', '}'], own.iter().map(named), depth);
            }
            Value::LargeObject(own) => {
                return self.members(['{', '}'], own.iter().map(named), depth);
            }
        };
        self.text += &scalar;
        Ok(())
    }

    fn members<'a>(
        &mut self,
        [open, close]: [char; 2],
        members: impl Iterator<Item = io::Result<(Option<ObjectKey<'a>>, Value<'a>)>>,
        depth: usize,
    ) -> Result<()> {
        self.text.push(open);
        for (index, member) in members.enumerate() {
            let (key, value) = checked(member)?;
            self.text += if index == 0 { "" } else { ", " };
            if let Some(key) = key {
                _ = write!(self.text, "{}: ", quoted(key.value_raw())?);
            }
            self.value(&value, depth + 1)?;
        }
        self.text.push(close);
        Ok(())
    }
}

fn named<'a>(
    member: io::Result<(ObjectKey<'a>, Value<'a>)>,
) -> io::Result<(Option<ObjectKey<'a>>, Value<'a>)> {
    member.map(|(key, value)| (Some(key), value))
}

fn quoted(bytes: &[u8]) -> Result<String> {
    Ok(serde_json::Value::from(utf8(bytes)?).to_string())
}

/// MySQL prints the fewest digits that tell the number, and an exponent only far from 1.
fn double(number: f64) -> String {
    let scientific = format!("{number:e}");
    let exponent = scientific.rsplit('e').next().and_then(|own| own.parse().ok()).unwrap_or(0);
    let has_fraction = number.fract() != 0.0;
    match exponent {
        -15.. if has_fraction => number.to_string(),
        0..15 => format!("{number}.0"),
        _ => scientific,
    }
}

/// A value of one of SQL's types.
fn opaque(value: &OpaqueValue) -> Result<String> {
    use ColumnType::*;
    let mut bytes = Cursor(value.data_raw());
    let text = match value.value_type() {
        MYSQL_TYPE_NEWDECIMAL => {
            let [precision, scale] = [bytes.byte()?, bytes.byte()?].map(usize::from);
            return Ok(binary_decimal(bytes.0, precision, scale)?.to_string());
        }
        MYSQL_TYPE_DATE => Moment::of_packed(bytes.little_endian(8)?).date_text(),
        MYSQL_TYPE_TIME => Moment::duration_text(bytes.little_endian(8)? as i64, 6),
        MYSQL_TYPE_DATETIME | MYSQL_TYPE_TIMESTAMP => {
            let moment = Moment::of_packed(bytes.little_endian(8)?);
            format!("{} {}", moment.date_text(), moment.time_text(false, 6))
        }
        MYSQL_TYPE_VAR_STRING => return quoted(bytes.0),
        other => {
            let lines = Vec::from_iter(bytes.0.chunks(57).map(|own| BASE64_STANDARD.encode(own)));
            format!("base64:type{}:{}", other as u8, lines.join("\\n"))
        }
    };
    Ok(format!("\"{text}\""))
}
