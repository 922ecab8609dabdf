//! Paimon's bitmap index: for each value of a column, the positions of the rows that have it.
//!
//! ```text
//! version, row count, value count, whether there are nulls, and if so their place
//! version 1   each value with its place
//! version 2   block count; each block's first value and start; the size of all blocks; the blocks,
//!             each with its count, and then each value with its place and its bitmap's size
//! the Roaring bitmaps
//! ```
//!
//! A place is a bitmap's start, or for a value of one row -1 less that row's position.

use std::collections::BTreeMap;

use alluvium_core::{Datum, Result, TypeKind};
use arrow::array::ArrayRef;
use bytes::{Buf, BufMut};
use roaring::RoaringBitmap;

const VERSION: u8 = 2;
/// Java's default. A reader searches only the block that may have its value.
const BLOCK_SIZE_BYTES: usize = 16 << 10;
/// A file with more different values gets no index, which would take over 60 MB to build.
const MAX_VALUE_COUNT: usize = 1_000_000;

/// Collects one file's values.
#[derive(Debug)]
pub(crate) struct BitmapWriter {
    kind: TypeKind,
    /// A number for each value, in the order in which they have come.
    codes: BTreeMap<Datum, u32>,
    /// Each row's code. `None` once there are too many values.
    rows: Option<Vec<u32>>,
}

/// A value as the index orders and stores it. A timestamp is a count of its unit, microseconds at most.
fn key_of(value: &Datum, kind: &TypeKind) -> Datum {
    match *value {
        Datum::Timestamp { millis, .. } if kind.timestamp_precision() <= Some(3) => {
            Datum::Integer(millis)
        }
        Datum::Timestamp { millis, nanos } => {
            Datum::Integer(millis.wrapping_mul(1000).wrapping_add((nanos / 1000).into()))
        }
        Datum::Float(number) if number.is_nan() => Datum::Float(f32::NAN),
        Datum::Double(number) if number.is_nan() => Datum::Double(f64::NAN),
        _ => value.clone(),
    }
}

fn integer_size_bytes(kind: &TypeKind) -> usize {
    kind.to_arrow().primitive_width().unwrap_or(size_of::<i64>())
}

fn put_key(bytes: &mut Vec<u8>, key: &Datum, kind: &TypeKind) {
    match key {
        Datum::Boolean(flag) => bytes.put_u8((*flag).into()),
        Datum::Integer(number) => bytes.put_int(*number, integer_size_bytes(kind)),
        Datum::Float(number) => bytes.put_f32(*number),
        Datum::Double(number) => bytes.put_f64(*number),
        Datum::Bytes(text) => {
            bytes.put_u32(text.len() as u32);
            bytes.extend(text);
        }
        // None of these is a key.
        Datum::Null | Datum::Decimal(_) | Datum::Timestamp { .. } => {}
    }
}

fn take_key(bytes: &mut &[u8], kind: &TypeKind) -> Option<Datum> {
    Some(match kind {
        TypeKind::Boolean => Datum::Boolean(bytes.try_get_u8().ok()? != 0),
        TypeKind::Float => Datum::Float(bytes.try_get_f32().ok()?),
        TypeKind::Double => Datum::Double(bytes.try_get_f64().ok()?),
        _ if kind.is_string() => {
            let size_bytes = bytes.try_get_u32().ok()? as usize;
            Datum::Bytes(bytes.split_off(..size_bytes)?.into())
        }
        _ => {
            let size_bytes = integer_size_bytes(kind);
            let unused_bits = 64 - 8 * size_bytes;
            Datum::Integer(
                (bytes.try_get_uint(size_bytes).ok()? << unused_bits) as i64 >> unused_bits,
            )
        }
    })
}

impl BitmapWriter {
    pub(crate) fn new(kind: &TypeKind) -> Self {
        Self { kind: kind.clone(), codes: BTreeMap::new(), rows: Some(Vec::new()) }
    }

    pub(crate) fn add(&mut self, values: &ArrayRef) -> Result<()> {
        let Some(rows) = &mut self.rows else { return Ok(()) };
        for value in Datum::all_of(values)? {
            let next = self.codes.len() as u32;
            rows.push(*self.codes.entry(key_of(&value, &self.kind)).or_insert(next));
        }
        if self.codes.len() > MAX_VALUE_COUNT {
            tracing::warn!(
                "a file gets no bitmap index, as its column has over a million different values"
            );
            self.codes.clear();
            self.rows = None;
        }
        Ok(())
    }

    pub(crate) fn finish(self) -> Result<Option<Vec<u8>>> {
        let Some(codes) = self.rows else { return Ok(None) };
        let mut positions = Vec::from_iter(0..codes.len() as u32);
        positions.sort_by_key(|&row| codes[row as usize]);
        let by_code =
            Vec::from_iter(positions.chunk_by(|&a, &b| codes[a as usize] == codes[b as usize]));
        let mut bitmaps = Vec::new();
        let mut null_place = None;
        // Each with its first key, its number of entries, and those.
        let mut blocks = Vec::<(&Datum, u32, Vec<u8>)>::new();
        for (key, &code) in &self.codes {
            let rows = by_code[code as usize];
            let mut place = [-1 - rows[0] as i32, -1];
            if rows.len() > 1 {
                let mut bitmap = RoaringBitmap::from_iter(rows);
                bitmap.optimize();
                place = [bitmaps.len() as i32, bitmap.serialized_size() as i32];
                bitmap.serialize_into(&mut bitmaps).map_err(alluvium_core::Error::internal)?;
            }
            let place = place.map(i32::to_be_bytes).concat();
            if *key == Datum::Null {
                null_place = Some(place);
                continue;
            }
            let mut entry = Vec::new();
            put_key(&mut entry, key, &self.kind);
            entry.extend(place);
            match blocks
                .last_mut()
                .filter(|own| size_of::<u32>() + own.2.len() + entry.len() <= BLOCK_SIZE_BYTES)
            {
                Some((_, count, entries)) => {
                    *count += 1;
                    entries.extend(entry);
                }
                None => blocks.push((key, 1, entry)),
            }
        }
        let mut bytes = vec![VERSION];
        bytes.put_u32(codes.len() as u32);
        bytes.put_u32(blocks.iter().map(|own| own.1).sum());
        bytes.put_u8(null_place.is_some().into());
        bytes.extend(null_place.unwrap_or_default());
        bytes.put_u32(blocks.len() as u32);
        let mut start = 0;
        for (first, _, entries) in &blocks {
            put_key(&mut bytes, first, &self.kind);
            bytes.put_u32(start);
            start += (size_of::<u32>() + entries.len()) as u32;
        }
        bytes.put_u32(start);
        for (_, count, entries) in blocks {
            bytes.put_u32(count);
            bytes.extend(entries);
        }
        bytes.extend(bitmaps);
        Ok(Some(bytes))
    }
}

/// The positions of the rows that have one of the values. `None` if the index is damaged, or of a newer
/// version.
pub(super) fn rows_with(
    mut bytes: &[u8],
    kind: &TypeKind,
    values: &[Datum],
) -> Option<RoaringBitmap> {
    let mut keys = Vec::from_iter(values.iter().map(|own| key_of(own, kind)));
    keys.sort();
    let version = bytes.try_get_u8().ok().filter(|own| (1..=VERSION).contains(own))?;
    let place_size_bytes = size_of::<i32>() * usize::from(version);
    bytes.try_get_u32().ok()?;
    let value_count = bytes.try_get_u32().ok()?;
    if bytes.try_get_u8().ok()? != 0 {
        bytes.split_off(..place_size_bytes)?;
    }
    let mut places = Vec::new();
    let mut search = |entries: &mut &[u8], count: u32| {
        for _ in 0..count {
            let key = take_key(entries, kind)?;
            let place = entries.split_off(..place_size_bytes)?.get_i32();
            places.extend(keys.binary_search(&key).is_ok().then_some(place));
        }
        Some(())
    };
    if version == 1 {
        search(&mut bytes, value_count)?;
    } else {
        let block_count = bytes.try_get_u32().ok()?;
        let block = |_| Some((take_key(&mut bytes, kind)?, bytes.try_get_u32().ok()? as usize));
        let blocks = (0..block_count).map(block).collect::<Option<Vec<_>>>()?;
        let size_bytes = bytes.try_get_u32().ok()? as usize;
        let all = bytes.split_off(..size_bytes)?;
        let mut wanted = Vec::from_iter(
            keys.iter()
                .filter_map(|key| blocks.partition_point(|own| own.0 <= *key).checked_sub(1)),
        );
        wanted.dedup();
        for index in wanted {
            let mut entries = all.get(blocks[index].1..)?;
            let count = entries.try_get_u32().ok()?;
            search(&mut entries, count)?;
        }
    }
    let mut rows = RoaringBitmap::new();
    for place in places {
        match usize::try_from(place) {
            Ok(start) => rows |= RoaringBitmap::deserialize_from(bytes.get(start..)?).ok()?,
            Err(_) => _ = rows.insert((-1 - place) as u32),
        }
    }
    Some(rows)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::Int16Array;

    use super::*;

    #[test]
    fn values_are_found_in_every_block_and_damage_is_no_answer() {
        let value = |row: i16| (row % 7 != 0).then_some(row % 4000 - 2000);
        let mut writer = BitmapWriter::new(&TypeKind::SmallInt);
        writer.add(&(Arc::new(Int16Array::from_iter((0..6000).map(value))) as _)).unwrap();
        let bytes = writer.finish().unwrap().unwrap();
        let sought = [-2001, -1999, 5, 1998, 3000];
        let find = |bytes| {
            rows_with(bytes, &TypeKind::SmallInt, &sought.map(|own| Datum::Integer(own.into())))
        };
        let expected = (0..6000).filter(|&row| value(row).is_some_and(|own| sought.contains(&own)));
        assert_eq!(find(&bytes), Some(expected.map(|row| row as u32).collect()));
        assert!((0..bytes.len() / 2).step_by(97).all(|end| find(&bytes[..end]).is_none()));
    }
}
