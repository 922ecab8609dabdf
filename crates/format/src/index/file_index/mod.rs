//! A data file's index: in its manifest entry if that is small, or else in a file beside it.
//!
//! ```text
//! magic, version, header size, column count
//! for each column   name, index count; for each index: kind, start, size
//! 0, and then the indexes
//! ```

mod bitmap;
mod bloom_filter;
mod writer;

use alluvium_core::{BucketId, DataFileMeta, Datum, Error, Field, Result};
use bytes::{Buf, BufMut, Bytes};
use roaring::RoaringBitmap;

use crate::TableLayout;
use bloom_filter::BloomFilter;
pub(crate) use writer::FileIndexWriter;

pub(crate) const SUFFIX: &str = ".index";
const MAGIC: i64 = 1_493_475_289_347_502;
const VERSION: i32 = 1;
const BLOOM_FILTER: &str = "bloom-filter";
const BITMAP: &str = "bitmap";

/// The bloom filters and bitmaps of one data file, by the encoded names that its columns have there.
#[derive(Debug, Default)]
pub struct FileIndex {
    filters: Vec<(Bytes, Bytes)>,
    bitmaps: Vec<(Bytes, Bytes)>,
}

impl FileIndex {
    /// The index that lies in the manifest entry.
    pub fn embedded(file: &DataFileMeta) -> Result<Self> {
        let decode = |bytes: &Vec<u8>| {
            Self::decode(bytes.clone().into()).map_err(|error| error.context(&file.file_name))
        };
        file.embedded_index.as_ref().map_or_else(|| Ok(Self::default()), decode)
    }

    /// Wherever it is.
    pub fn read(table: &TableLayout, bucket: &BucketId, file: &DataFileMeta) -> Result<Self> {
        let Some(name) = file.extra_files.iter().find(|name| name.ends_with(SUFFIX)) else {
            return Self::embedded(file);
        };
        let path = table.file_path(bucket, name)?;
        Self::decode(table.storage().read(&path)?)
            .map_err(|error| error.context(table.storage().location_of(&path)))
    }

    /// What its indexes take in memory; zero if it has none.
    pub fn size_bytes(&self) -> usize {
        self.filters.iter().chain(&self.bitmaps).map(|(_, index)| index.len()).sum()
    }

    /// Which values may be in a column, as the file stores it; `None` if it has no filter.
    pub(crate) fn may_contain(&self, stored: &Field, values: &[Datum]) -> Option<Vec<bool>> {
        let name = java_utf(&stored.name);
        let (_, filter) = self.filters.iter().find(|(column, _)| *column == name)?;
        let column = Datum::column(values, &stored.data_type.kind).ok()?;
        BloomFilter::from_bytes(filter)?.may_contain(&column).ok()
    }

    /// The rows that have one of the values in a column, as the file stores it; `None` if it has no bitmaps.
    pub(crate) fn rows_with(&self, stored: &Field, values: &[Datum]) -> Option<RoaringBitmap> {
        let name = java_utf(&stored.name);
        let (_, bitmaps) = self.bitmaps.iter().find(|(column, _)| *column == name)?;
        bitmap::rows_with(bitmaps, &stored.data_type.kind, values)
    }

    /// Each index comes with its column's name and its kind. Those of one column are next to each other.
    fn encode(indexes: &[(&str, &str, Vec<u8>)]) -> Vec<u8> {
        let columns = Vec::from_iter(indexes.chunk_by(|a, b| a.0 == b.0));
        let header = |size_bytes: usize| {
            let mut header = Vec::new();
            let mut start = size_bytes;
            header.put_i64(MAGIC);
            for number in [VERSION, size_bytes as i32, columns.len() as i32] {
                header.put_i32(number);
            }
            for of_column in &columns {
                put_name(&mut header, of_column[0].0);
                header.put_i32(of_column.len() as i32);
                for (_, kind, index) in *of_column {
                    put_name(&mut header, kind);
                    header.put_i32(start as i32);
                    header.put_i32(index.len() as i32);
                    start += index.len();
                }
            }
            header.put_i32(0);
            header
        };
        let mut bytes = header(header(0).len());
        for (.., index) in indexes {
            bytes.extend(index);
        }
        bytes
    }

    fn decode(bytes: Bytes) -> Result<Self> {
        indexes_of(&bytes).ok_or_else(|| Error::corrupt("its file index is damaged"))
    }
}

fn indexes_of(bytes: &Bytes) -> Option<FileIndex> {
    let mut header = bytes.clone();
    let mut all = FileIndex::default();
    (header.try_get_i64().ok()? == MAGIC).then_some(())?;
    if header.try_get_i32().ok()? != VERSION {
        return Some(all);
    }
    header.try_get_i32().ok()?;
    for _ in 0..header.try_get_i32().ok()? {
        let column = take_name(&mut header)?;
        for _ in 0..header.try_get_i32().ok()? {
            let kind = take_name(&mut header)?;
            let start = header.try_get_i32().ok()?;
            let size = header.try_get_u32().ok()?;
            let of_kind = match &kind {
                kind if kind == BLOOM_FILTER => &mut all.filters,
                kind if kind == BITMAP => &mut all.bitmaps,
                _ => continue,
            };
            // An index of no rows starts at -1.
            if let Ok(start) = usize::try_from(start) {
                of_kind.push((
                    column.clone(),
                    bytes.slice_ref(bytes.get(start..start + size as usize)?),
                ));
            }
        }
    }
    Some(all)
}

fn put_name(header: &mut Vec<u8>, name: &str) {
    let encoded = java_utf(name);
    header.put_u16(encoded.len() as u16);
    header.extend(encoded);
}

fn take_name(header: &mut Bytes) -> Option<Bytes> {
    let size_bytes = header.try_get_u16().ok()?.into();
    (size_bytes <= header.len()).then(|| header.split_to(size_bytes))
}

/// Java's modified UTF-8 encodes each UTF-16 unit alone, and NUL in two bytes.
fn java_utf(text: &str) -> Vec<u8> {
    let tail = |bits: u16| 0x80 | (bits & 0x3f) as u8;
    let encode = |unit: u16| match unit {
        1..0x80 => vec![unit as u8],
        ..0x800 => vec![0xc0 | (unit >> 6) as u8, tail(unit)],
        _ => vec![0xe0 | (unit >> 12) as u8, tail(unit >> 6), tail(unit)],
    };
    text.encode_utf16().flat_map(encode).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_index_that_is_cut_short_is_damaged() {
        let bytes = FileIndex::encode(&[
            ("a", BLOOM_FILTER, vec![1; 9]),
            ("\u{1f600}", BLOOM_FILTER, vec![2; 5]),
        ]);
        let index = FileIndex::decode(bytes.clone().into()).unwrap();
        assert_eq!(index.filters[1], (b"\xed\xa0\xbd\xed\xb8\x80"[..].into(), vec![2; 5].into()));
        assert!(
            (0..bytes.len()).all(|end| FileIndex::decode(bytes[..end].to_vec().into()).is_err())
        );
    }
}
