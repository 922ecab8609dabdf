//! Feeds any bytes to the decoders of both databases, none of which may panic.

use std::sync::LazyLock;

use alluvium::Context;

use super::shape::Column;
use super::{Codec, Shape, mysql, postgres};

static CONTEXT: LazyLock<Context> =
    LazyLock::new(|| Context::builder().build().expect("the default context is valid"));

/// The first two bytes choose the type of a table's one column.
pub(crate) fn check_record(bytes: &[u8]) {
    let [choice, size, record @ ..] = bytes else { return };
    let digit_count = size % 7;
    let codecs = [
        Codec::Boolean,
        Codec::Integer {
            size_bytes: [1, 2, 3, 4, 8][usize::from(size % 5)],
            is_unsigned: size % 2 == 1,
        },
        Codec::Float,
        Codec::Double,
        Codec::Decimal { precision: usize::from(size % 66), scale: usize::from(size % 66 / 3) },
        Codec::Text(["utf8mb4", "latin1", "utf16", "utf32", "gbk"][usize::from(size % 5)].into()),
        Codec::Bytes(usize::from(*size)),
        Codec::Date,
        Codec::Time(digit_count),
        Codec::Duration(digit_count),
        Codec::Timestamp(digit_count),
        Codec::Instant(digit_count),
        Codec::Json,
        Codec::Enum(vec!["a".into()]),
        Codec::Set(vec!["a".into()]),
        Codec::Bits(usize::from(size % 64) + 1),
        Codec::Year,
        Codec::Vector,
        Codec::Uuid,
        Codec::IpAddress(16),
    ];
    let codec = codecs[usize::from(*choice) % codecs.len()].clone();
    let codec = if *choice >= 200 { Codec::Array(codec.into()) } else { codec };
    let column = Column { name: "a".into(), codec, facts: <_>::default() };
    let shape = Shape { columns: vec![column], ..Shape::default() };
    postgres::check_record(record, &shape, &CONTEXT);
    mysql::check_record(record, &shape);
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn no_mutation_of_a_record_makes_a_decoder_panic() {
        let samples: [&[u8]; 8] = [
            b"-9223372036854775808.50",
            b"294276-12-31 23:59:59.999999+00 BC",
            b"{\"a\\\"\",NULL,2026-01-01,\\x00}",
            b"UO\0\x01t\0\0\0\x0212N\0\x01u",
            b"B\nR\0\0\0\x01s\0t\0d\0\x01\x01a\0\0\0\0\x17\0\0\0\0\nI\0\0\0\x01N\0\x01n\nT\0\0\0\x01\0\0\0\0\x01",
            b"U\0\x80\0\x01\x02\x03\x04\x05\x06\x07\0\x99\xb0\x42\0\0\0\0\0",
            b"\0\x01\0\x0c\0\x0b\0\x01\0\x05\x01\0a",
            b"/*!40000 ALTER TABLE `a`.b ADD c INT, RENAME TO d */",
        ];
        let mut rng = StdRng::seed_from_u64(1);
        for _ in 0..30_000 {
            let mut bytes = vec![rng.random(), rng.random()];
            bytes.extend(samples[rng.random_range(0..samples.len())]);
            for _ in 0..rng.random_range(0..4) {
                let at = rng.random_range(0..bytes.len());
                match rng.random_range(0..3) {
                    0 => bytes[at] = rng.random(),
                    1 => bytes.insert(at, rng.random_range(b'0'..=b'9')),
                    _ => bytes.truncate(at + 1),
                }
            }
            check_record(&bytes);
        }
    }
}
