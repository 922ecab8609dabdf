//! Deletion vectors: the positions in a data file whose rows no longer count.
//!
//! ```text
//! file     1, then a vector for each data file
//! vector   BE length | magic, Roaring bitmap | BE CRC-32
//! ```

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use alluvium_core::{BucketId, DeletionVectorFile, DeletionVectorRange, Error, Result};
use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;
use roaring::{RoaringBitmap, RoaringTreemap};

use crate::TableLayout;

const FILE_VERSION: u8 = 1;
const MAGIC_32: [u8; 4] = 1_581_511_376_u32.to_be_bytes();
const MAGIC_64: [u8; 4] = 1_681_511_377_u32.to_le_bytes();

/// The deleted positions of one data file. Clones share them until one changes.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct DeletionVector(Arc<RoaringTreemap>);

/// One bucket's vectors, by the name of their data file.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct DeletionVectors(BTreeMap<String, DeletionVector>);

impl DeletionVector {
    /// Whether the row at this position, counted from 0, is deleted.
    pub fn contains(&self, position: u64) -> bool {
        self.0.contains(position)
    }

    /// How many rows are deleted.
    pub fn row_count(&self) -> u64 {
        self.0.len()
    }

    /// The highest deleted position; `None` if there is none.
    pub fn last(&self) -> Option<u64> {
        self.0.max()
    }

    /// The deleted positions, ascending.
    pub fn positions(&self) -> impl Iterator<Item = u64> {
        self.0.iter()
    }

    /// For each of these positions, whether its row remains.
    pub(crate) fn survivors(&self, positions: &[Range<u64>]) -> BooleanBuffer {
        let mut is_kept = BooleanBufferBuilder::new(0);
        for range in positions {
            let first_row = is_kept.len();
            is_kept.append_n((range.end - range.start) as usize, true);
            let mut deleted = self.0.iter();
            deleted.advance_to(range.start);
            for position in deleted.take_while(|&position| position < range.end) {
                is_kept.set_bit(first_row + (position - range.start) as usize, false)
            }
        }
        is_kept.finish()
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self> {
        let parts = bytes.split_first_chunk().and_then(|(length, rest)| {
            let (payload, rest) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
            Some((payload, u32::from_be_bytes(*rest.first_chunk()?)))
        });
        let (payload, checksum) = parts.ok_or_else(|| Error::corrupt("it is cut short"))?;
        if crc32fast::hash(payload) != checksum {
            return Err(Error::corrupt("its checksum is wrong"));
        }
        let positions = match payload.split_first_chunk() {
            Some((&MAGIC_32, bitmap)) => RoaringBitmap::deserialize_from(bitmap)
                .map(|low| RoaringTreemap::from_bitmaps([(0, low)])),
            Some((&MAGIC_64, bitmaps)) => RoaringTreemap::deserialize_from(bitmaps),
            _ => return Err(Error::corrupt("it is of an unknown form")),
        };
        // Java writes empty bitmaps into the gaps, which the iterator does not expect.
        let positions = positions.map_err(Error::corrupt)?;
        let filled = positions.bitmaps().filter(|(_, low)| !low.is_empty());
        Ok(Self(RoaringTreemap::from_bitmaps(filled.map(|(high, low)| (high, low.clone()))).into()))
    }

    /// The vector with its length and its checksum. Its 64-bit form is also Iceberg's.
    pub(crate) fn encode(&self, is_64_bit: bool) -> Result<Vec<u8>> {
        let payload = self.payload(is_64_bit)?;
        let length = (payload.len() as u32).to_be_bytes();
        Ok([&length[..], &payload, &crc32fast::hash(&payload).to_be_bytes()].concat())
    }

    fn payload(&self, is_64_bit: bool) -> Result<Vec<u8>> {
        let mut positions = RoaringTreemap::clone(&self.0);
        positions.optimize();
        let mut payload = Vec::from(if is_64_bit { MAGIC_64 } else { MAGIC_32 });
        match positions.bitmaps().next() {
            _ if is_64_bit => positions.serialize_into(&mut payload),
            Some((_, low)) if self.last() <= Some(i32::MAX as u64) => {
                low.serialize_into(&mut payload)
            }
            Some(_) => {
                return Err(Error::unsupported(
                    "a file of over 2^31 rows needs the option 'deletion-vectors.bitmap64'",
                ));
            }
            None => RoaringBitmap::new().serialize_into(&mut payload),
        }
        .map_err(Error::internal)?;
        Ok(payload)
    }
}

impl FromIterator<u64> for DeletionVector {
    fn from_iter<T: IntoIterator<Item = u64>>(positions: T) -> Self {
        Self(Arc::new(positions.into_iter().collect()))
    }
}

impl DeletionVectors {
    /// Loads the vectors of these index files, and verifies their checksums.
    pub fn read(table: &TableLayout, files: &[Arc<DeletionVectorFile>]) -> Result<Self> {
        let mut vectors = BTreeMap::new();
        for file in files {
            let bytes = table.storage().read(&file.path())?;
            for DeletionVectorRange { data_file_name, offset, .. } in &file.vectors {
                let vector =
                    DeletionVector::decode(bytes.get(*offset as usize..).unwrap_or_default());
                let vector = vector.map_err(|error| {
                    let location = table.storage().location_of(&file.path());
                    error.context(format!("{location}: the deletion vector of {data_file_name}"))
                })?;
                vectors.insert(data_file_name.clone(), vector);
            }
        }
        Ok(Self(vectors))
    }

    /// Writes them all as the bucket's one file, unless there are none.
    pub fn write(
        &self,
        table: &TableLayout,
        bucket: &BucketId,
    ) -> Result<Option<DeletionVectorFile>> {
        if self.0.is_empty() {
            return Ok(None);
        }
        let is_64_bit = table.options().deletion_vectors.is_64_bit;
        let mut bytes = vec![FILE_VERSION];
        let mut vectors = Vec::new();
        for (name, vector) in &self.0 {
            let encoded = vector.encode(is_64_bit)?;
            vectors.push(DeletionVectorRange {
                data_file_name: name.clone(),
                offset: bytes.len() as u32,
                // Only the 64-bit form counts its length and its checksum.
                length: encoded.len() as u32 - if is_64_bit { 0 } else { 8 },
                deleted_row_count: Some(vector.0.len()),
            });
            bytes.extend(encoded);
        }
        if i32::try_from(bytes.len()).is_err() {
            let label = table.bucket_label(bucket);
            return Err(Error::unsupported(format!(
                "{label}: its deletion vectors exceed 2 GiB; use more buckets"
            )));
        }
        let file = DeletionVectorFile {
            bucket: bucket.clone(),
            file_name: table.new_file_name("index-", ""),
            file_size_bytes: bytes.len() as u64,
            vectors,
        };
        table.storage().write(&file.path(), bytes)?;
        Ok(Some(file))
    }

    /// `None` if the file has no vector, and so no deleted rows.
    pub fn of(&self, data_file_name: &str) -> Option<&DeletionVector> {
        self.0.get(data_file_name)
    }

    /// Deletes more rows of a data file, in memory until [`Self::write`].
    pub fn mark(&mut self, data_file_name: &str, positions: impl Iterator<Item = u64>) {
        let vector = self.0.entry(data_file_name.to_owned()).or_default();
        Arc::make_mut(&mut vector.0).extend(positions);
    }

    /// Forgets a data file that has been rewritten.
    pub fn remove(&mut self, data_file_name: &str) {
        self.0.remove(data_file_name);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_damaged_byte_or_cut_is_noticed() {
        let vector = DeletionVector(Arc::new((5..900).chain([70_000]).collect()));
        for is_64_bit in [false, true] {
            let bytes = vector.encode(is_64_bit).unwrap();
            assert_eq!(DeletionVector::decode(&bytes).unwrap(), vector);
            for at in 0..bytes.len() {
                let mut damaged = bytes.clone();
                damaged[at] ^= 4;
                assert!(DeletionVector::decode(&damaged).is_err(), "{at}");
                assert!(DeletionVector::decode(&bytes[..at]).is_err(), "{at}");
            }
        }
    }
}
