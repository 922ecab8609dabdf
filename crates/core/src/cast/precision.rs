//! Limits that a Paimon type has and its Arrow type lacks.

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray};
use arrow::datatypes::{
    Decimal128Type, Time32MillisecondType, TimestampMicrosecondType, TimestampMillisecondType,
    TimestampNanosecondType,
};

use super::flat::does_not_fit;
use crate::{Result, TypeKind};

const MILLIS_PER_DAY: i32 = 86_400_000;

/// Checks a flat column that already has the Arrow type of `kind`.
pub(super) fn check(array: &ArrayRef, kind: &TypeKind) -> Result<()> {
    let step = |precision: u8, digits: u8| 10i64.pow((digits - precision.min(digits)).into());
    match *kind {
        TypeKind::Decimal { precision, .. } => {
            let limit = 10u128.pow(precision.into());
            each::<Decimal128Type>(array, kind, |value| value.unsigned_abs() < limit)
        }
        TypeKind::Time(precision) => each::<Time32MillisecondType>(array, kind, |millis| {
            (0..MILLIS_PER_DAY).contains(&millis) && i64::from(millis) % step(precision, 3) == 0
        }),
        TypeKind::Timestamp(precision) | TypeKind::TimestampLtz(precision) => match precision {
            0..=2 => each::<TimestampMillisecondType>(array, kind, |t| t % step(precision, 3) == 0),
            4..=5 => each::<TimestampMicrosecondType>(array, kind, |t| t % step(precision, 6) == 0),
            7..=8 => each::<TimestampNanosecondType>(array, kind, |t| t % step(precision, 9) == 0),
            _ => Ok(()),
        },
        _ => Ok(()),
    }
}

fn each<T: ArrowPrimitiveType>(
    array: &ArrayRef,
    kind: &TypeKind,
    fits: impl Fn(T::Native) -> bool,
) -> Result<()> {
    let values = array.as_primitive::<T>().values();
    match (0..values.len()).find(|&row| !fits(values[row]) && array.is_valid(row)) {
        None => Ok(()),
        Some(row) => Err(does_not_fit(array, row, kind)),
    }
}
