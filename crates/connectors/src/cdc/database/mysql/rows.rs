//! The rows of MySQL's log.
//!
//! By default a table map has only the columns' storage types. Their names, signs, character sets and
//! labels come from the catalog.

use std::net::{Ipv4Addr, Ipv6Addr};

use alluvium_core::{Result, excerpt};
use mysql_common::binlog::events::{OptionalMetadataField, TableMapEvent};

use super::charsets::{Charset, Charsets};
use super::values::{Field, Moment, binary_decimal, decimal_size_bytes, padded};
use super::{json, table_id};
use crate::cdc::database::{Codec, Layout, OldRow, Operation, RowDecoder, Shape};
use crate::cdc::value::Value;
use alluvium_database::cursor::{Cursor, malformed};

#[derive(Debug, Default)]
pub(super) struct TableMap {
    id: String,
    /// Each column's type code and its two bytes of details.
    columns: Vec<(u8, [u8; 2])>,
    /// Under `binlog_row_metadata = FULL`, those of each ENUM and then those of each SET.
    labels: [Vec<Vec<Vec<u8>>>; 2],
    charsets: Charsets,
}

/// How long a value is.
#[derive(Debug, Clone, Copy)]
enum Width {
    Fixed(usize),
    /// So many bytes before it say that.
    Prefixed(usize),
}

struct Decoder {
    fields: Vec<(Field, Width)>,
    /// MariaDB's hashes of long unique keys, which come last.
    hidden_count: usize,
}

impl TableMap {
    pub(super) fn new(event: &TableMapEvent, charsets: Charsets) -> Self {
        let column = |index| {
            let code = event.get_raw_column_type(index).ok().flatten().map_or(0, |own| own as u8);
            let details = event.get_column_metadata(index).unwrap_or_default();
            (code, [0, 1].map(|at| details.get(at).copied().unwrap_or(0)))
        };
        let mut labels = [Vec::new(), Vec::new()];
        for field in event.iter_optional_meta().map_while(Result::ok) {
            if let OptionalMetadataField::EnumStrValue(all) = &field {
                let all = all.iter_values().map_while(Result::ok);
                labels[0].extend(
                    all.map(|own| {
                        own.values().iter().map(|own| own.value_raw().to_vec()).collect()
                    }),
                );
            } else if let OptionalMetadataField::SetStrValue(all) = &field {
                let all = all.iter_values().map_while(Result::ok);
                labels[1].extend(
                    all.map(|own| {
                        own.values().iter().map(|own| own.value_raw().to_vec()).collect()
                    }),
                );
            }
        }
        let columns = (0..event.columns_count() as usize).map(column).collect();
        Self {
            id: table_id(&event.database_name(), &event.table_name()),
            columns,
            labels,
            charsets,
        }
    }
}

impl Layout for TableMap {
    fn table_id(&self) -> &str {
        &self.id
    }

    fn decoder(&self, shape: &Shape) -> Option<Box<dyn RowDecoder>> {
        if self.columns.len() != shape.slot_count {
            return None;
        }
        let [mut of_enums, mut of_sets] = self.labels.each_ref().map(|own| own.iter());
        let mut fields = Vec::new();
        for (column, &(code, details)) in shape.columns.iter().zip(&self.columns) {
            let mut field = Field::of(column, &self.charsets);
            match &mut field.codec {
                Codec::Enum(labels) => mend(labels, of_enums.next()),
                Codec::Set(labels) => mend(labels, of_sets.next()),
                _ => {}
            }
            fields.push((field, width(&column.codec, code, details)?));
        }
        Some(Box::new(Decoder { hidden_count: self.columns.len() - fields.len(), fields }))
    }
}

/// The catalog has `?` for each character of four bytes.
fn mend(labels: &mut [String], logged: Option<&Vec<Vec<u8>>>) {
    for (label, bytes) in labels.iter_mut().zip(logged.into_iter().flatten()) {
        if let Some(text) = Charset::Utf8.decode(bytes).ok().filter(|_| label.contains('?')) {
            *label = text.into_owned();
        }
    }
}

/// `None` if the log's type is not the column's.
fn width(codec: &Codec, code: u8, [first, second]: [u8; 2]) -> Option<Width> {
    let prefixed = |max_length: usize| Width::Prefixed(if max_length > 255 { 2 } else { 1 });
    let is_string = matches!(
        codec,
        Codec::Text(_) | Codec::Bytes(_) | Codec::Vector | Codec::Uuid | Codec::IpAddress(_)
    );
    let fraction_bytes = usize::from(first).div_ceil(2);
    Some(match (codec, code) {
        (Codec::Boolean | Codec::Integer { size_bytes: 1, .. }, 1) | (Codec::Year, 13) => {
            Width::Fixed(1)
        }
        (Codec::Integer { size_bytes: 2, .. }, 2) => Width::Fixed(2),
        (Codec::Integer { size_bytes: 3, .. }, 9) | (Codec::Date, 10) => Width::Fixed(3),
        (Codec::Integer { size_bytes: 4, .. }, 3) | (Codec::Float, 4) => Width::Fixed(4),
        (Codec::Integer { size_bytes: 8, .. }, 8) | (Codec::Double, 5) => Width::Fixed(8),
        (&Codec::Decimal { precision, scale }, 246)
            if [precision, scale] == [first, second].map(usize::from) =>
        {
            Width::Fixed(decimal_size_bytes(precision, scale))
        }
        (Codec::Bits(count), 16) if *count == usize::from(first) + 8 * usize::from(second) => {
            Width::Fixed(count.div_ceil(8))
        }
        (Codec::Instant(count), 17) if *count == first => Width::Fixed(4 + fraction_bytes),
        (Codec::Timestamp(count), 18) if *count == first => Width::Fixed(5 + fraction_bytes),
        (Codec::Duration(count), 19) if *count == first => Width::Fixed(3 + fraction_bytes),
        (Codec::Enum(_), 254) if first == 247 && second <= 2 => Width::Fixed(second.into()),
        (Codec::Set(_), 254) if first == 248 && second <= 8 => Width::Fixed(second.into()),
        // Two bits of a long CHAR's length are hidden in the first byte.
        (_, 254) if is_string && first | 0x30 == 254 => {
            prefixed(usize::from(!first & 0x30) << 4 | usize::from(second))
        }
        (_, 15) if is_string => prefixed(u16::from_le_bytes([first, second]).into()),
        (_, 242 | 252 | 255) if is_string && first <= 4 => Width::Prefixed(first.into()),
        (Codec::Json, 245) if first <= 4 => Width::Prefixed(first.into()),
        _ => return None,
    })
}

impl RowDecoder for Decoder {
    fn decode<'a>(
        &self,
        record: &'a [u8],
        values: &mut Vec<Value<'a>>,
        operations: &mut Vec<Operation>,
    ) -> Result<()> {
        let mut record = Cursor(record);
        let operation = match record.byte()? {
            b'I' => Operation::Insert,
            b'U' => Operation::Update(Some(OldRow::Whole)),
            _ => Operation::Delete(OldRow::Whole),
        };
        while !record.0.is_empty() {
            self.row(&mut record, values)?;
            if matches!(operation, Operation::Update(_)) {
                self.row(&mut record, values)?;
            }
            operations.push(operation);
        }
        Ok(())
    }
}

impl Decoder {
    #[inline]
    fn row<'a>(&self, record: &mut Cursor<'a>, values: &mut Vec<Value<'a>>) -> Result<()> {
        let column_count = self.fields.len() + self.hidden_count;
        let nulls = record.take(column_count.div_ceil(8))?;
        let is_null = |index: usize| nulls[index / 8] >> (index % 8) & 1 == 1;
        for (index, (field, width)) in self.fields.iter().enumerate() {
            let length = match *width {
                _ if is_null(index) => {
                    values.push(Value::Null);
                    continue;
                }
                Width::Fixed(length) => length,
                Width::Prefixed(count) => record.little_endian(count)? as usize,
            };
            values.push(value(field, record.take(length)?).map_err(|error| field.placed(error))?);
        }
        for _ in (self.fields.len()..column_count).filter(|&index| !is_null(index)) {
            record.take(8)?;
        }
        Ok(())
    }
}

#[inline]
fn value<'a>(field: &Field, bytes: &'a [u8]) -> Result<Value<'a>> {
    let number = || Cursor(bytes).little_endian(bytes.len());
    Ok(match &field.codec {
        Codec::Integer { is_unsigned: true, .. } => field.integer(number()?.into()),
        Codec::Integer { .. } | Codec::Boolean => {
            let spare_bit_count = 64 - 8 * bytes.len();
            field.integer((((number()? << spare_bit_count) as i64) >> spare_bit_count).into())
        }
        Codec::Float => Value::Float(f32::from_bits(number()? as u32)),
        Codec::Double => Value::Double(f64::from_bits(number()?)),
        &Codec::Decimal { precision, scale } => binary_decimal(bytes, precision, scale)?,
        Codec::Year => {
            Value::Integer(number().map(|own| if own == 0 { 0 } else { own as i64 + 1900 })?)
        }
        Codec::Date => {
            let packed = number()? as u32;
            field.moment(Moment {
                date: [packed >> 9, packed >> 5 & 15, packed & 31],
                ..Moment::default()
            })
        }
        Codec::Instant(_) | Codec::Timestamp(_) | Codec::Duration(_) => temporal(field, bytes)?,
        Codec::Json => Value::Text(json::text(bytes)?.into()),
        // Without strict mode, an invalid label is stored as 0.
        Codec::Enum(labels) => match (number()? as usize).checked_sub(1) {
            Some(index) => {
                Value::Text(labels.get(index).ok_or_else(|| unknown_label(labels))?.clone().into())
            }
            None => Value::Text("".into()),
        },
        Codec::Set(labels) => {
            let mask = number()?;
            if mask.checked_shr(labels.len() as u32).is_some_and(|rest| rest != 0) {
                return Err(unknown_label(labels));
            }
            let members = labels.iter().enumerate().filter(|(index, _)| mask >> index & 1 == 1);
            Value::Text(Vec::from_iter(members.map(|(_, label)| label.as_str())).join(",").into())
        }
        Codec::Uuid => Value::Text(uuid::Uuid::from_bytes(fixed(bytes)?).to_string().into()),
        Codec::IpAddress(4) => Value::Text(Ipv4Addr::from(fixed::<4>(bytes)?).to_string().into()),
        Codec::IpAddress(_) => Value::Text(Ipv6Addr::from(fixed::<16>(bytes)?).to_string().into()),
        _ => field.of_bytes(bytes)?,
    })
}

fn fixed<const N: usize>(bytes: &[u8]) -> Result<[u8; N]> {
    (*padded(bytes, N)).try_into().map_err(|_| malformed("a value is too long"))
}

fn unknown_label(labels: &[String]) -> alluvium_core::Error {
    malformed(&format!("a value is none of the labels {}", excerpt(&labels.join(","))))
}

/// Each is a number with its high byte first, which ends with a byte for every two digits of the fraction.
fn temporal<'a>(field: &Field, bytes: &[u8]) -> Result<Value<'a>> {
    let fraction_bit_count = 8 * field.digit_count().div_ceil(2) as u32;
    let split = |number: u64| {
        let fraction = number & ((1 << fraction_bit_count) - 1);
        (number >> fraction_bit_count, fraction as u32 * 100u32.pow(3 - fraction_bit_count / 8))
    };
    let number = Cursor(bytes).big_endian(bytes.len())?;
    // The first bit of the other two is set in a value that is not negative.
    let signed = number.wrapping_sub(1 << (8 * bytes.len() - 1)) as i64;
    let (whole, micros) = split(signed.unsigned_abs());
    let packed = whole << 24 | u64::from(micros);
    Ok(match (&field.codec, split(number)) {
        (Codec::Instant(_), (0, 0)) => field.moment(Moment::default()),
        (Codec::Instant(_), (seconds, micros)) => field.timestamp(seconds as i64, micros),
        (Codec::Timestamp(_), _) => field.moment(Moment::of_packed(packed)),
        _ => Value::Text(
            Moment::duration_text(signed.signum() * packed as i64, field.digit_count()).into(),
        ),
    })
}

/// Decodes a record under each type of the log that its shape's one column can have.
pub(super) fn check_record(record: &[u8], shape: &Shape) {
    let details = match shape.columns[0].codec {
        Codec::Decimal { precision, scale } => [precision as u8, scale as u8],
        Codec::Bits(count) => [count as u8 % 8, count as u8 / 8],
        Codec::Duration(count) | Codec::Timestamp(count) | Codec::Instant(count) => [count, 0],
        Codec::Enum(_) => [247, 1],
        Codec::Set(_) => [248, 8],
        _ => [1, 0],
    };
    let shape = Shape { slot_count: 1, ..shape.clone() };
    for code in (1..20).chain(242..=255) {
        let map = TableMap { columns: vec![(code, details)], ..TableMap::default() };
        _ = map.decoder(&shape).map(|own| own.decode(record, &mut Vec::new(), &mut Vec::new()));
    }
}
