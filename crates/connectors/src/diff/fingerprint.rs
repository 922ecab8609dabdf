//! A row as its key and a digest of the rest. Values count as they print, so equal ones of two file
//! formats are equal here.

use std::hash::Hasher;

use alluvium_core::Result;
use alluvium_text::row_texts;
use arrow::array::RecordBatch;
use twox_hash::XxHash64;

use super::buckets::{Buckets, Side};

/// No UTF-8 has these bytes.
const END: u8 = 0xff;
const NULL: u8 = 0xfe;

pub(super) struct Fingerprinter {
    /// So many of the first columns are the key.
    pub key_count: usize,
}

impl Fingerprinter {
    pub(super) fn add(&self, rows: &RecordBatch, side: Side, buckets: &mut Buckets) -> Result<()> {
        let mut key = Vec::new();
        for row in row_texts(rows)? {
            let (key_values, other_values) = row.split_at(self.key_count);
            key.clear();
            encode(key_values, |bytes| key.extend_from_slice(bytes));
            let mut digest = XxHash64::default();
            encode(other_values, |bytes| digest.write(bytes));
            buckets.add(&key, digest.finish(), side)?;
        }
        Ok(())
    }
}

fn encode(values: &[Option<String>], mut write: impl FnMut(&[u8])) {
    for value in values {
        write(value.as_ref().map_or(&[NULL], String::as_bytes));
        write(&[END]);
    }
}

pub(super) fn values_of(key: &[u8]) -> Vec<Option<String>> {
    let values = key.strip_suffix(&[END]).unwrap_or(key).split(|&byte| byte == END);
    values.map(|own| (own != [NULL]).then(|| String::from_utf8_lossy(own).into_owned())).collect()
}
