//! Checksums of rows. Their sum is that of a set of rows, in any order. Jobs store such sums.

use std::hash::Hasher;

use twox_hash::XxHash64;

use crate::cdc::value::Value;

pub(crate) fn checksum_of(values: &[Value], row_width: usize) -> u64 {
    let mut sum = 0u64;
    for row in values.chunks(row_width) {
        let mut hasher = XxHash64::with_seed(0);
        for value in row {
            feed(&mut hasher, value);
        }
        sum = sum.wrapping_add(hasher.finish());
    }
    sum
}

fn feed(hasher: &mut XxHash64, value: &Value) {
    let mut write = |bytes: &[u8]| {
        hasher.write(&(bytes.len() as u64).to_le_bytes());
        hasher.write(bytes);
    };
    match value {
        Value::Null => hasher.write(&u64::MAX.to_le_bytes()),
        Value::Integer(number) | Value::Date(number) | Value::Timestamp { ticks: number, .. } => {
            write(&number.to_le_bytes());
        }
        Value::Double(number) => write(&number.to_le_bytes()),
        Value::Decimal { unscaled, .. } => write(&unscaled.to_le_bytes()),
        Value::Text(text) => write(text.as_bytes()),
        Value::Bytes(bytes) => write(bytes),
        rare => write(rare.to_text().unwrap_or_default().as_bytes()),
    }
}
