//! Copies chosen rows of a column.
//!
//! Arrow calls `memcpy` for each string, and the call costs more than a short copy. Here a fixed
//! number of bytes is moved, and those past the string's end are overwritten by the next.

use std::sync::Arc;

use alluvium_core::{Error, Result};
use arrow::array::{Array, ArrayRef, GenericByteArray, UInt32Array};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::compute::{interleave, take};
use arrow::datatypes::{BinaryType, ByteArrayType, DataType, Utf8Type};

use crate::byte_values::ByteValues;

const SHORT_MOVE_BYTES: usize = 16;
const LONG_MOVE_BYTES: usize = 48;

/// These rows of one array. None of `rows` is null.
pub fn take_rows(values: &dyn Array, rows: &UInt32Array) -> Result<ArrayRef> {
    let positions = rows.values().iter().map(|&row| (0, row as usize));
    gather_text(&[values], positions).unwrap_or_else(|| Ok(take(values, rows, None)?))
}

/// The rows at these (array, row) positions, of arrays of one type.
pub(crate) fn interleave_rows(
    sources: &[&dyn Array],
    positions: &[(usize, usize)],
) -> Result<ArrayRef> {
    gather_text(sources, positions.iter().copied())
        .unwrap_or_else(|| Ok(interleave(sources, positions)?))
}

fn gather_text(
    sources: &[&dyn Array],
    positions: impl ExactSizeIterator<Item = (usize, usize)> + Clone,
) -> Option<Result<ArrayRef>> {
    let all_are = |wanted| sources.iter().all(|source| *source.data_type() == wanted);
    match sources {
        [] => None,
        _ if all_are(DataType::Utf8) => Some(gather::<Utf8Type>(sources, positions)),
        _ if all_are(DataType::Binary) => Some(gather::<BinaryType>(sources, positions)),
        _ => None,
    }
}

/// Every source is of type `T`.
fn gather<T: ByteArrayType<Offset = i32>>(
    sources: &[&dyn Array],
    positions: impl ExactSizeIterator<Item = (usize, usize)> + Clone,
) -> Result<ArrayRef> {
    let values: Vec<_> = sources.iter().map(|&source| ByteValues::of(source)).collect();
    let (mut size_bytes, mut longest) = (0, 0);
    let mut offsets = Vec::with_capacity(positions.len() + 1);
    offsets.push(0);
    offsets.extend(positions.clone().map(|(source, row)| {
        let length = values[source].place(row).len();
        (size_bytes, longest) = (size_bytes + length, length.max(longest));
        size_bytes as i32
    }));
    if i32::try_from(size_bytes).is_err() {
        return Err(Error::invalid_input("a batch has more than 2 GiB in one column"));
    }
    let bytes = match longest <= SHORT_MOVE_BYTES {
        true => join::<SHORT_MOVE_BYTES>(&values, positions.clone(), size_bytes),
        false => join::<LONG_MOVE_BYTES>(&values, positions.clone(), size_bytes),
    };
    let nulls = sources.iter().any(|source| source.null_count() > 0).then(|| {
        let nulls: Vec<_> = sources.iter().map(|source| source.nulls()).collect();
        let is_valid =
            |(source, row): (usize, _)| nulls[source].is_none_or(|all| all.is_valid(row));
        NullBuffer::new(positions.map(is_valid).collect::<BooleanBuffer>())
    });
    #[expect(unsafe_code, reason = "validating again makes it about 30% slower")]
    // SAFETY: the offsets rise from zero to the length of `bytes` without overflow, and between each
    // two lies one whole value of a valid array of type `T`. There is one null bit for each.
    let array = unsafe {
        let offsets = OffsetBuffer::new_unchecked(offsets.into());
        GenericByteArray::<T>::new_unchecked(offsets, bytes.into(), nulls)
    };
    Ok(Arc::new(array))
}

fn join<const MOVE_BYTES: usize>(
    values: &[ByteValues],
    positions: impl Iterator<Item = (usize, usize)>,
    size_bytes: usize,
) -> Vec<u8> {
    let (mut joined, mut start) = (vec![0; size_bytes + MOVE_BYTES], 0);
    for (source, row) in positions {
        let (place, bytes) = (values[source].place(row), values[source].bytes);
        let length = place.len();
        match bytes[place.start..].first_chunk::<MOVE_BYTES>() {
            Some(moved) if length <= MOVE_BYTES => {
                joined[start..start + MOVE_BYTES].copy_from_slice(moved)
            }
            _ => joined[start..start + length].copy_from_slice(&bytes[place]),
        }
        start += length;
    }
    joined.truncate(size_bytes);
    joined
}

#[cfg(test)]
mod tests {
    use arrow::array::StringArray;
    use arrow::compute::cast;

    use super::*;

    #[test]
    fn strings_of_any_length_are_gathered_as_arrow_does() {
        for (longest, to) in [(7, DataType::Utf8), (40, DataType::Utf8), (40, DataType::Binary)] {
            let text = |row: usize| (row % 7 != 3).then(|| "ä".repeat(row % (longest + 1)));
            let all = cast(&(0..200).map(text).collect::<StringArray>(), &to).unwrap();
            let sources = [all.slice(0, 3), all.slice(50, 150)];
            let sources = sources.each_ref().map(AsRef::as_ref);
            let positions: Vec<_> =
                (0..600).map(|n| (n % 2, n * 7 / 2 % [3, 150][n % 2])).collect();
            let gathered = interleave_rows(&sources, &positions).unwrap();
            gathered.to_data().validate_full().unwrap();
            assert_eq!(&gathered, &interleave(&sources, &positions).unwrap());
            let rows = UInt32Array::from_iter_values((0..150).rev());
            assert_eq!(
                &take_rows(sources[1], &rows).unwrap(),
                &take(sources[1], &rows, None).unwrap()
            );
        }
    }
}
