//! The statistics that a manifest keeps for a data file.

use alluvium_core::options::StatsMode;
use alluvium_core::{BinaryRow, Datum, SimpleStats, TypeKind};

use crate::column_bounds::ColumnBounds;

pub(super) const KEY_STATS_MODE: StatsMode = StatsMode::Truncate(128);

/// What `mode` keeps of a column's bounds.
pub(super) fn reduce(bounds: &ColumnBounds, kind: &TypeKind, mode: StatsMode) -> ColumnBounds {
    let range = match (mode, bounds.range.clone()) {
        (StatsMode::None, _) => return ColumnBounds::default(),
        (StatsMode::Counts, _) => None,
        (StatsMode::Truncate(length), Some((Datum::Bytes(min), Datum::Bytes(max)))) => {
            let truncate = if kind.is_string() { truncate_strings } else { truncate_binaries };
            truncate(&min, &max, length).map(|(min, max)| (Datum::Bytes(min), Datum::Bytes(max)))
        }
        (_, range) => range,
    };
    ColumnBounds { range, null_count: bounds.null_count }
}

pub(super) fn to_simple_stats(columns: Vec<(TypeKind, ColumnBounds)>) -> SimpleStats {
    let (types, bounds): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
    let null_counts = bounds.iter().map(|bounds| bounds.null_count).collect();
    let (min, max): (Vec<_>, Vec<_>) =
        bounds.into_iter().map(|bounds| bounds.range.unwrap_or((Datum::Null, Datum::Null))).unzip();
    SimpleStats {
        min_values: BinaryRow::encode(&types, &min),
        max_values: BinaryRow::encode(&types, &max),
        null_counts,
    }
}

type ByteRange = (Vec<u8>, Vec<u8>);

fn truncate_strings(min: &[u8], max: &[u8], length: usize) -> Option<ByteRange> {
    let chars = |bytes| Some(str::from_utf8(bytes).ok()?.chars().collect::<Vec<_>>());
    let next = |unit: char| (unit..=char::MAX).nth(1);
    let (min, max) = truncate(chars(min)?, chars(max)?, length, next)?;
    Some((String::from_iter(min).into_bytes(), String::from_iter(max).into_bytes()))
}

fn truncate_binaries(min: &[u8], max: &[u8], length: usize) -> Option<ByteRange> {
    truncate(min.into(), max.into(), length, |byte| byte.checked_add(1))
}

/// A shortened maximum has its last unit raised, so that it still bounds what was cut off.
fn truncate<T: Copy>(
    mut min: Vec<T>,
    mut max: Vec<T>,
    length: usize,
    next: impl Fn(T) -> Option<T>,
) -> Option<(Vec<T>, Vec<T>)> {
    min.truncate(length);
    if max.len() > length {
        let (position, raised) = (0..length).rev().find_map(|at| Some((at, next(max[at])?)))?;
        max.truncate(position);
        max.push(raised);
    }
    Some((min, max))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shortened_maximum_still_bounds_the_value() {
        let strings = |max: &str| {
            truncate_strings("äbc".as_bytes(), max.as_bytes(), 2)
                .map(|(min, max)| [min, max].map(|bytes| String::from_utf8(bytes).unwrap()))
        };
        assert_eq!(strings("öx").unwrap(), ["äb", "öx"]);
        assert_eq!(strings("öxy").unwrap(), ["äb", "öy"]);
        assert_eq!(strings("ö\u{d7ff}y").unwrap()[1], "ö\u{e000}");
        assert_eq!(strings("x\u{10ffff}y").unwrap()[1], "y");
        assert_eq!(truncate_binaries(&[0], &[255, 255, 1], 2), None);
    }
}
