//! MySQL's column types as Canal spells them, and updates as Canal and Maxwell write them.

use alluvium_core::{Error, Result, TypeKind};
use indexmap::IndexMap;

use super::layout::Declared;
use super::wire::Wire;
use crate::cdc::event::Change;
use crate::cdc::value::Members;

/// Makes an update from the row after it, and the old values of what has changed. MySQL logs no
/// update that changes nothing, so without old values the log is minimal, and has no old row.
pub(super) fn update<'a>(mut after: Members<'a>, old: Option<Members<'a>>) -> Change<'a> {
    let Some(old) = old.filter(|old| !old.is_empty()) else {
        return Change::Update { before: None, after };
    };
    let mut before = after.clone();
    for (name, value) in old {
        if let Some(column) = before.iter_mut().find(|(own, _)| *own == name) {
            column.1 = value;
        } else {
            // A minimal log has an unchanged key in the old row alone.
            after.push((name.clone(), value.clone()));
            before.push((name, value));
        }
    }
    Change::Update { before: Some(before), after }
}

pub(super) fn columns(text: &str) -> Result<IndexMap<String, Declared>> {
    let types: IndexMap<String, String> = serde_json::from_str(text)
        .map_err(|error| Error::invalid_input(format!("\"mysqlType\": {error}")))?;
    Ok(types.into_iter().map(|(name, spelling)| (name, declared(&spelling))).collect())
}

pub(super) fn declared(spelling: &str) -> Declared {
    use TypeKind::*;
    let spelling = spelling.trim();
    let (name, rest) = spelling.split_at(spelling.find(['(', ' ']).unwrap_or(spelling.len()));
    let (arguments, suffix) = rest.rsplit_once(')').unwrap_or(("", rest));
    let arguments = arguments.trim_start().trim_start_matches('(');
    let numbers: Vec<u8> = arguments.split(',').map_while(|n| n.trim().parse().ok()).collect();
    let is_unsigned = suffix.to_ascii_lowercase().contains("unsigned");
    let by_sign = |signed, unsigned| if is_unsigned { unsigned } else { signed };
    let unsigned_64 = Decimal { precision: 20, scale: 0 };
    let kind = match (name.to_ascii_lowercase().as_str(), numbers.first().copied()) {
        // `tinyint(1)` is often a flag, but holds any small number.
        ("tinyint", _) => by_sign(TinyInt, SmallInt),
        ("smallint", _) => by_sign(SmallInt, Int),
        ("mediumint" | "year", _) => Int,
        ("int" | "integer", _) => by_sign(Int, BigInt),
        ("bigint", _) => by_sign(BigInt, unsigned_64),
        ("bool" | "boolean", _) | ("bit", Some(1)) => Boolean,
        ("bit", Some(..64)) => BigInt,
        ("bit", _) => return Declared::open(unsigned_64, Wire::Plain),
        ("float", _) => Float,
        ("double" | "real", _) => Double,
        ("decimal" | "numeric" | "dec" | "fixed", precision) => {
            let scale = numbers.get(1).copied().unwrap_or(0);
            return Declared::decimal(precision.map(|p| (p.into(), scale.into())), Wire::Plain);
        }
        ("date", _) => Date,
        ("time", _) => Time(3),
        ("datetime" | "timestamp", Some(precision @ ..=6)) => Timestamp(precision),
        // Some producers leave every precision out.
        ("datetime" | "timestamp", _) => return Declared::open(Timestamp(6), Wire::Plain),
        ("enum", _) => return Declared::new(TypeKind::STRING, Wire::Enum(labels(arguments))),
        ("set", _) => return Declared::new(TypeKind::STRING, Wire::Set(labels(arguments))),
        (name, _) if is_binary(name) => return Declared::new(TypeKind::BYTES, Wire::Latin1),
        _ => TypeKind::STRING,
    };
    Declared::new(kind, Wire::Plain)
}

pub(in crate::cdc) fn is_binary(name: &str) -> bool {
    ["binary", "blob", "geometry", "point", "linestring", "polygon", "collection"]
        .iter()
        .any(|ending| name.ends_with(ending))
}

/// The members of `'a','it''s'`.
fn labels(list: &str) -> Vec<String> {
    let mut labels = Vec::new();
    let mut characters = list.chars().peekable();
    while let Some(quote) = characters.find(|character| ['\'', '"'].contains(character)) {
        let mut label = String::new();
        while let Some(character) = characters.next() {
            if character == quote && characters.next_if_eq(&quote).is_none() {
                break;
            }
            label.push(character);
        }
        labels.push(label);
    }
    labels
}
