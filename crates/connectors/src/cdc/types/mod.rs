//! The types of a source's columns, and how their values are written in JSON.

mod connect;
mod inferred;
mod mysql;
mod temporal;
mod wire;

use alluvium_core::cast::keeps_values;
use alluvium_core::{DataType, Result, TypeKind};
use indexmap::IndexMap;

pub(super) use inferred::{kind_of_value, widened_for_value};
pub(super) use wire::Wire;

const MAX_DIGIT_COUNT: usize = 38;

/// The part of a message that describes its columns.
#[derive(Debug, Clone, Copy)]
pub(super) enum SchemaText<'a> {
    /// Kafka Connect's schema of a change event.
    Envelope(&'a str),
    /// Kafka Connect's schema of a row.
    Row(&'a str),
    /// Canal's `mysqlType`.
    Mysql(&'a str),
}

/// What a message says of one column.
#[derive(Debug, Clone)]
pub(super) struct Declared {
    pub kind: TypeKind,
    pub wire: Wire,
    /// The message leaves the type open, so `kind` is only a safe choice for a new column.
    pub is_open: bool,
}

pub(super) type Declarations = IndexMap<String, Declared>;

impl<'a> SchemaText<'a> {
    pub(super) fn text(self) -> &'a str {
        let (Self::Envelope(text) | Self::Row(text) | Self::Mysql(text)) = self;
        text
    }

    pub(super) fn parse(self) -> Result<Declarations> {
        match self {
            Self::Envelope(text) => connect::columns(text, true),
            Self::Row(text) => connect::columns(text, false),
            Self::Mysql(text) => mysql::columns(text),
        }
    }
}

impl Declared {
    fn new(kind: TypeKind, wire: Wire) -> Self {
        Self { kind, wire, is_open: false }
    }

    fn open(kind: TypeKind, wire: Wire) -> Self {
        Self { kind, wire, is_open: true }
    }

    /// Text keeps a decimal that is too wide for Paimon's, or of no fixed scale.
    fn decimal(precision_and_scale: Option<(usize, usize)>, wire: Wire) -> Self {
        match precision_and_scale.and_then(|(precision, scale)| decimal(precision, scale)) {
            Some(kind) => Self::new(kind, wire),
            None => Self::open(TypeKind::STRING, wire),
        }
    }
}

fn decimal(precision: usize, scale: usize) -> Option<TypeKind> {
    let precision = precision.max(scale).max(1);
    (precision <= MAX_DIGIT_COUNT)
        .then_some(TypeKind::Decimal { precision: precision as u8, scale: scale as u8 })
}

/// The digits before and after the point that an exact number type has room for.
fn digit_counts(kind: &TypeKind) -> Option<(usize, usize)> {
    Some(match *kind {
        TypeKind::TinyInt => (3, 0),
        TypeKind::SmallInt => (5, 0),
        TypeKind::Int => (10, 0),
        TypeKind::BigInt => (19, 0),
        TypeKind::Decimal { precision, scale } => ((precision - scale).into(), scale.into()),
        _ => return None,
    })
}

/// The narrowest type from `stored` up that holds the values of both, if there is one.
pub(super) fn widened(stored: &TypeKind, source: &TypeKind) -> Option<TypeKind> {
    use TypeKind::*;
    let is_enough = match (stored, source) {
        // Lengths are not enforced, and every TIME has milliseconds.
        _ if stored.is_string() => source.is_string(),
        _ if stored.is_binary() => source.is_binary(),
        (Time(_), Time(_)) => true,
        // Java's CDC tables keep instants in UTC without a zone.
        (Timestamp(room) | TimestampLtz(room), Timestamp(need) | TimestampLtz(need)) => {
            room >= need
        }
        // A value with an unknown member is an error, so a ROW's members need no check here.
        (Row(_), Row(_)) => true,
        (Array(room), Array(need)) => return Some(Array(widened_member(room, need)?)),
        (Map(key, room), Map(_, need)) => {
            return Some(Map(key.clone(), widened_member(room, need)?));
        }
        _ => keeps_values(source, stored),
    };
    match (stored, source.timestamp_precision()) {
        _ if is_enough => Some(stored.clone()),
        (Timestamp(_), Some(precision)) => Some(Timestamp(precision)),
        (TimestampLtz(_), Some(precision)) => Some(TimestampLtz(precision)),
        _ if keeps_values(stored, source) => Some(source.clone()),
        _ => {
            let (room, need) = digit_counts(stored).zip(digit_counts(source))?;
            decimal(room.0.max(need.0) + room.1.max(need.1), room.1.max(need.1))
        }
    }
}

fn widened_member(stored: &DataType, source: &DataType) -> Option<Box<DataType>> {
    let mut member = stored.clone();
    member.kind = widened(&stored.kind, &source.kind)?;
    Some(member.into())
}
