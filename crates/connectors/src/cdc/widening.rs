//! The types that hold both a column's values and its source's.

use alluvium_core::cast::{find_field, keeps_values};
use alluvium_core::{DataType, Field, TypeKind};

pub(super) const MAX_DIGIT_COUNT: usize = 38;

/// `None` if Paimon has no decimal so wide.
pub(super) fn decimal(precision: usize, scale: usize) -> Option<TypeKind> {
    let precision = precision.max(scale).max(1);
    (precision <= MAX_DIGIT_COUNT)
        .then_some(TypeKind::Decimal { precision: precision as u8, scale: scale as u8 })
}

/// The digits before and after the point that an exact number type has room for.
pub(super) fn digit_counts(kind: &TypeKind) -> Option<(usize, usize)> {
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
        (Row(room), Row(need)) => return widened_row(room, need).map(Row),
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

/// New members go last, and those that the source has dropped stay.
fn widened_row(stored: &[Field], source: &[Field]) -> Option<Vec<Field>> {
    let mut members = stored.to_vec();
    for member in source {
        match find_field(&member.name, stored) {
            Ok(at) => {
                members[at].data_type = *widened_member(&stored[at].data_type, &member.data_type)?
            }
            Err(_) => members.push(member.clone()),
        }
    }
    Some(members)
}
