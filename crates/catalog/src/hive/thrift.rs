//! Thrift's binary protocol, as far as the metastore uses it.
//!
//! A struct keeps all of its fields, so a table that is altered loses none that a newer Hive has. The
//! generated client has 200,000 lines, and drops those.

use std::collections::BTreeMap;
use std::io::{self, Read};

use indexmap::IndexMap;

const STRICT_VERSION: u32 = 0x8001_0000;
const CALL: u32 = 1;
const EXCEPTION: u32 = 3;
const MAX_DEPTH: usize = 32;

mod code {
    pub(super) const STOP: u8 = 0;
    pub(super) const BOOL: u8 = 2;
    pub(super) const I16: u8 = 6;
    pub(super) const I32: u8 = 8;
    pub(super) const I64: u8 = 10;
    pub(super) const TEXT: u8 = 11;
    pub(super) const STRUCT: u8 = 12;
    pub(super) const MAP: u8 = 13;
    pub(super) const SET: u8 = 14;
    pub(super) const LIST: u8 = 15;
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Value {
    /// A number or a flag: its type, and its bits.
    Number(u8, u64),
    Text(Vec<u8>),
    Struct(Struct),
    /// A list or a set: its type, and that of its elements.
    List([u8; 2], Vec<Value>),
    /// With the types of its keys and of its values.
    Map([u8; 2], Vec<[Value; 2]>),
}

/// By their ids, its fields. One that is absent reads as empty.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Struct(pub BTreeMap<i16, Value>);

/// A server's answer. The result's field 0 has the value, and any other a declared exception.
pub(super) enum Reply {
    Result(Struct),
    /// Field 1 has a message, and field 2 its type.
    Failure(Struct),
}

impl Struct {
    #[must_use]
    pub(super) fn with(mut self, id: i16, value: impl Into<Value>) -> Self {
        self.0.insert(id, value.into());
        self
    }

    pub(super) fn of(id: i16, value: impl Into<Value>) -> Self {
        Self::default().with(id, value)
    }

    pub(super) fn text(&self, id: i16) -> String {
        self.0.get(&id).map(Value::text).unwrap_or_default()
    }

    pub(super) fn number(&self, id: i16) -> i64 {
        if let Some(Value::Number(_, bits)) = self.0.get(&id) { *bits as i64 } else { 0 }
    }

    pub(super) fn child(&self, id: i16) -> Self {
        self.0.get(&id).map(Value::fields).unwrap_or_default()
    }

    pub(super) fn list(&self, id: i16) -> &[Value] {
        if let Some(Value::List(_, items)) = self.0.get(&id) { items } else { &[] }
    }

    pub(super) fn map(&self, id: i16) -> IndexMap<String, String> {
        let Some(Value::Map(_, pairs)) = self.0.get(&id) else { return IndexMap::new() };
        pairs.iter().map(|[key, value]| (key.text(), value.text())).collect()
    }
}

impl Value {
    pub(super) fn text(&self) -> String {
        if let Self::Text(bytes) = self {
            String::from_utf8_lossy(bytes).into()
        } else {
            String::new()
        }
    }

    pub(super) fn fields(&self) -> Struct {
        if let Self::Struct(own) = self { own.clone() } else { Struct::default() }
    }

    fn code(&self) -> u8 {
        match self {
            Self::Number(code, _) | Self::List([code, _], _) => *code,
            Self::Text(_) => code::TEXT,
            Self::Struct(_) => code::STRUCT,
            Self::Map(..) => code::MAP,
        }
    }

    fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::Number(code, bits) => {
                out.extend(&bits.to_be_bytes()[8 - number_size(*code).unwrap_or(8)..]);
            }
            Self::Text(bytes) => {
                out.extend((bytes.len() as u32).to_be_bytes());
                out.extend(bytes);
            }
            Self::Struct(fields) => {
                for (id, value) in &fields.0 {
                    out.push(value.code());
                    out.extend(id.to_be_bytes());
                    value.write(out);
                }
                out.push(code::STOP);
            }
            Self::List([_, element], items) => {
                out.push(*element);
                out.extend((items.len() as u32).to_be_bytes());
                for item in items {
                    item.write(out);
                }
            }
            Self::Map(codes, pairs) => {
                out.extend(codes);
                out.extend((pairs.len() as u32).to_be_bytes());
                for part in pairs.as_flattened() {
                    part.write(out);
                }
            }
        }
    }

    /// It allocates only for the bytes that have come, whatever lengths they claim.
    fn read(input: &mut impl Read, code: u8, depth: usize) -> io::Result<Self> {
        let depth = depth.checked_sub(1).ok_or(io::ErrorKind::InvalidData)?;
        if let Some(size_bytes) = number_size(code) {
            return Ok(Self::Number(code, number(input, size_bytes)?));
        }
        Ok(match code {
            code::TEXT => {
                let length = number(input, 4)?;
                let mut bytes = Vec::new();
                if input.take(length).read_to_end(&mut bytes)? as u64 != length {
                    return Err(io::ErrorKind::UnexpectedEof.into());
                }
                Self::Text(bytes)
            }
            code::STRUCT => {
                let mut fields = Struct::default();
                while let code @ 1.. = number(input, 1)? as u8 {
                    fields.0.insert(number(input, 2)? as i16, Self::read(input, code, depth)?);
                }
                Self::Struct(fields)
            }
            code::LIST | code::SET => {
                let element = number(input, 1)? as u8;
                let items = (0..number(input, 4)?).map(|_| Self::read(input, element, depth));
                Self::List([code, element], items.collect::<io::Result<_>>()?)
            }
            code::MAP => {
                let codes = (number(input, 2)? as u16).to_be_bytes();
                let pairs = (0..number(input, 4)?).map(|_| {
                    Ok([Self::read(input, codes[0], depth)?, Self::read(input, codes[1], depth)?])
                });
                Self::Map(codes, pairs.collect::<io::Result<_>>()?)
            }
            _ => return Err(io::ErrorKind::InvalidData.into()),
        })
    }
}

/// Beside the named types, there are bytes and doubles.
fn number_size(code: u8) -> Option<usize> {
    match code {
        code::BOOL | 3 => Some(1),
        code::I16 => Some(2),
        code::I32 => Some(4),
        code::I64 | 4 => Some(8),
        _ => None,
    }
}

fn number(input: &mut impl Read, size_bytes: usize) -> io::Result<u64> {
    let mut bytes = [0; 8];
    input.read_exact(&mut bytes[8 - size_bytes..])?;
    Ok(u64::from_be_bytes(bytes))
}

pub(super) fn call(method: &str, arguments: Struct) -> Vec<u8> {
    let mut out = (STRICT_VERSION | CALL).to_be_bytes().to_vec();
    for part in [method.into(), Value::from(0), arguments.into()] {
        part.write(&mut out);
    }
    out
}

pub(super) fn read_reply(input: &mut impl Read) -> io::Result<Reply> {
    let head = number(input, 4)? as u32;
    if head & 0xFFFF_0000 != STRICT_VERSION {
        return Err(io::ErrorKind::InvalidData.into());
    }
    // The method's name, and the call's number.
    Value::read(input, code::TEXT, 1)?;
    number(input, 4)?;
    let body = Value::read(input, code::STRUCT, MAX_DEPTH)?.fields();
    Ok(if head & 0xFF == EXCEPTION { Reply::Failure(body) } else { Reply::Result(body) })
}

impl From<bool> for Value {
    fn from(flag: bool) -> Self {
        Self::Number(code::BOOL, flag.into())
    }
}

impl From<i32> for Value {
    fn from(number: i32) -> Self {
        Self::Number(code::I32, (number as u32).into())
    }
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Number(code::I64, number as u64)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<Struct> for Value {
    fn from(fields: Struct) -> Self {
        Self::Struct(fields)
    }
}

impl From<Vec<Struct>> for Value {
    fn from(items: Vec<Struct>) -> Self {
        Self::List([code::LIST, code::STRUCT], items.into_iter().map(Self::Struct).collect())
    }
}

impl From<Vec<String>> for Value {
    fn from(items: Vec<String>) -> Self {
        Self::List([code::LIST, code::TEXT], items.iter().map(|own| own.as_str().into()).collect())
    }
}

impl From<IndexMap<String, String>> for Value {
    fn from(pairs: IndexMap<String, String>) -> Self {
        let pairs = pairs.iter().map(|(key, value)| [key, value].map(|own| own.as_str().into()));
        Self::Map([code::TEXT; 2], pairs.collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_reads_back_and_no_damage_to_it_panics() {
        let inner =
            Struct::of(1, -5i64).with(2, true).with(7, IndexMap::from([("k".into(), "é".into())]));
        let sent = Struct::of(1, vec![inner]).with(300, vec!["a".to_owned()]).with(2, -1);
        let bytes = call("m", sent.clone());
        assert!(matches!(read_reply(&mut &bytes[..]), Ok(Reply::Result(own)) if own == sent));
        for at in 0..bytes.len() {
            assert!(read_reply(&mut &bytes[..at]).is_err());
            for byte in 0..=u8::MAX {
                let mut damaged = bytes.clone();
                damaged[at] = byte;
                _ = read_reply(&mut &damaged[..]);
            }
        }
    }
}
