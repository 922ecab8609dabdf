//! The values of one `datagen` column.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use alluvium_core::cast::cast_input;
use alluvium_core::options::parse_duration;
use alluvium_core::{DataType, Datum, Error, Result, TypeKind, excerpt};
use arrow::array::{
    ArrayRef, BooleanArray, Float64Array, Int64Array, ListArray, MapArray, StringArray,
    StructArray, TimestampMillisecondArray,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{cast, nullif};
use arrow::datatypes::DataType as ArrowType;
use rand::RngExt;
use rand::rngs::StdRng;

use crate::assignment::assign;
use crate::named_values::NamedValues;
use crate::time_zone::TimeZone;

const DEFAULT_TEXT_LENGTH: usize = 100;
const DEFAULT_ARRAY_LENGTH: usize = 3;
const MAX_LENGTH: usize = 1 << 16;
/// Enough for any number or offset.
const VALUE_OVERHEAD_BYTES: u64 = 16;

#[derive(Debug, Clone)]
pub(super) struct Generator {
    kind: TypeKind,
    values: Values,
    null_rate: f64,
}

#[derive(Debug, Clone)]
enum Values {
    Sequence(RangeInclusive<i64>),
    Flags,
    /// Of a decimal, without its point.
    Integers(RangeInclusive<i128>),
    Floats(RangeInclusive<f64>),
    /// Hexadecimal digits, of one of these lengths.
    Text(RangeInclusive<usize>),
    /// The present, less up to this many milliseconds.
    Clock(i64),
    /// An ARRAY or MAP of this many entries, or a ROW.
    Nested(usize, Vec<Generator>),
}

impl Generator {
    /// `prefix` starts the keys of its options.
    pub(super) fn new(
        data_type: &DataType,
        prefix: &str,
        options: &mut NamedValues,
    ) -> Result<Self> {
        let (kind, key) = (&data_type.kind, |name: &str| format!("{prefix}.{name}"));
        let values = match options.take::<String>(&key("kind"))?.as_deref() {
            None | Some("random") => random_values(kind, prefix, options)?,
            Some("sequence") => {
                let (Some(start), Some(end)) =
                    (options.take(&key("start"))?, options.take(&key("end"))?)
                else {
                    return Err(Error::invalid_argument(
                        "a sequence needs the options start and end",
                    ));
                };
                cast_input(&(Arc::new(Int64Array::from(vec![start, end])) as _), kind)?;
                Values::Sequence(ordered(start, end)?)
            }
            Some(other) => {
                return Err(Error::invalid_argument(format!(
                    "its kind is random or sequence, not {}",
                    excerpt(other)
                )));
            }
        };
        let null_rate = options.take(&key("null-rate"))?.unwrap_or(0.0);
        if !(0.0..=f64::from(u8::from(data_type.nullable))).contains(&null_rate) {
            return Err(Error::invalid_argument(
                "its null-rate is from 0 to 1, and 0 if it is NOT NULL",
            ));
        }
        Ok(Self { kind: kind.clone(), values, null_rate })
    }

    pub(super) fn row_count(&self) -> Option<u64> {
        match &self.values {
            Values::Sequence(range) => Some(range.end().abs_diff(*range.start()).saturating_add(1)),
            Values::Nested(1, members) => members.iter().filter_map(Self::row_count).min(),
            _ => None,
        }
    }

    /// The most memory that one of its values takes, roughly.
    fn value_size_bytes(&self) -> u64 {
        let content_bytes = match &self.values {
            Values::Text(lengths) => *lengths.end() as u64,
            Values::Nested(length, members) => {
                row_size_bytes(members).saturating_mul(*length as u64)
            }
            _ => 0,
        };
        content_bytes.saturating_add(VALUE_OVERHEAD_BYTES)
    }

    pub(super) fn column(
        &self,
        rows: Range<u64>,
        rng: &mut StdRng,
        zone: &TimeZone,
    ) -> Result<ArrayRef> {
        let (kind, each) = (&self.kind, rows.clone());
        let column: ArrayRef = match &self.values {
            Values::Sequence(range) => Arc::new(Int64Array::from_iter_values(
                each.map(|row| range.start().wrapping_add_unsigned(row)),
            )),
            Values::Flags => {
                Arc::new(BooleanArray::from_iter(each.map(|_| Some(rng.random::<bool>()))))
            }
            Values::Integers(range) => {
                let datum = |value| {
                    if let TypeKind::Decimal { .. } = kind {
                        Datum::Decimal(value)
                    } else {
                        Datum::Integer(value as i64)
                    }
                };
                Datum::column(
                    &Vec::from_iter(each.map(|_| datum(rng.random_range(range.clone())))),
                    kind,
                )?
            }
            Values::Floats(range) => {
                let between = |share: f64| range.start() * (1.0 - share) + range.end() * share;
                cast(
                    &Float64Array::from_iter_values(each.map(|_| between(rng.random()))),
                    &kind.to_arrow(),
                )?
            }
            Values::Text(lengths) => {
                let mut text = || {
                    String::from_iter(
                        (0..rng.random_range(lengths.clone()))
                            .filter_map(|_| char::from_digit(rng.random_range(0..16), 16)),
                    )
                };
                cast(&StringArray::from_iter_values(each.map(|_| text())), &kind.to_arrow())?
            }
            Values::Clock(max_past_millis) => {
                let now = chrono::Utc::now().timestamp_millis();
                let instants = each.map(|_| now - rng.random_range(0..=*max_past_millis));
                Arc::new(TimestampMillisecondArray::from_iter_values(instants).with_timezone("UTC"))
            }
            &Values::Nested(length, ref members) => {
                let entries = rows.start * length as u64..rows.end * length as u64;
                let columns =
                    members.iter().map(|member| member.column(entries.clone(), rng, zone));
                nested(
                    kind,
                    OffsetBuffer::from_lengths(each.map(|_| length)),
                    columns.collect::<Result<_>>()?,
                )?
            }
        };
        let is_null = BooleanArray::from_iter(
            rows.map(|_| Some(self.null_rate > 0.0 && rng.random_bool(self.null_rate))),
        );
        Ok(nullif(&assign(&column, kind, zone)?, &is_null)?)
    }
}

pub(super) fn row_size_bytes(generators: &[Generator]) -> u64 {
    generators.iter().map(Generator::value_size_bytes).fold(0, u64::saturating_add)
}

fn random_values(kind: &TypeKind, prefix: &str, options: &mut NamedValues) -> Result<Values> {
    let key = |name: &str| format!("{prefix}.{name}");
    let mut length = |default: usize| match options.take(&key("length"))?.unwrap_or(default) {
        length @ 1..=MAX_LENGTH => Ok(length),
        _ => Err(Error::invalid_argument(format!("its length is from 1 to {MAX_LENGTH}"))),
    };
    let largest_integer = match *kind {
        TypeKind::Boolean => return Ok(Values::Flags),
        TypeKind::TinyInt => i8::MAX.into(),
        TypeKind::SmallInt => i16::MAX.into(),
        TypeKind::Int => i32::MAX.into(),
        TypeKind::BigInt => i64::MAX.into(),
        TypeKind::Decimal { precision, .. } => 10i128.pow(precision.into()) - 1,
        TypeKind::Float | TypeKind::Double => {
            let largest = if *kind == TypeKind::Float { f32::MAX.into() } else { f64::MAX };
            let (least, most) = (
                options.take(&key("min"))?.unwrap_or(0.0),
                options.take(&key("max"))?.unwrap_or(largest),
            );
            return ordered(least, most).map(Values::Floats);
        }
        TypeKind::Char(declared)
        | TypeKind::VarChar(declared)
        | TypeKind::Binary(declared)
        | TypeKind::VarBinary(declared) => {
            let most = length(
                Some(declared as usize)
                    .filter(|&declared| declared <= MAX_LENGTH)
                    .unwrap_or(DEFAULT_TEXT_LENGTH),
            )?;
            return Ok(Values::Text(
                if options.take(&key("var-len"))? == Some(true) { 1 } else { most }..=most,
            ));
        }
        _ if kind.is_nested() => {
            let (length, names) = match kind {
                TypeKind::Array(_) => (length(DEFAULT_ARRAY_LENGTH)?, vec!["element"]),
                TypeKind::Row(fields) => {
                    (1, fields.iter().map(|field| field.name.as_str()).collect())
                }
                // More random keys could repeat.
                _ => (1, vec!["key", "value"]),
            };
            let members = kind
                .members()
                .into_iter()
                .zip(names)
                .map(|(member, name)| Generator::new(&member, &key(name), options));
            return Ok(Values::Nested(length, members.collect::<Result<_>>()?));
        }
        _ => {
            let max_past = options
                .take::<String>(&key("max-past"))?
                .map(|text| parse_duration(&text))
                .transpose()?;
            return Ok(Values::Clock(
                max_past
                    .unwrap_or_default()
                    .as_millis()
                    .try_into()
                    .map_err(Error::invalid_argument)?,
            ));
        }
    };
    let mut bound = |name: &str, default: i128| {
        let Some(text) = options.take::<String>(&key(name))? else { return Ok(default) };
        match Datum::from_array(
            &cast_input(&(Arc::new(StringArray::from(vec![text])) as _), kind)?,
            0,
        )? {
            Datum::Integer(value) => Ok(value.into()),
            Datum::Decimal(value) => Ok(value),
            _ => Err(Error::invalid_argument(format!("its {name} is no number"))),
        }
    };
    let least = if let TypeKind::Decimal { .. } = kind { 0 } else { -largest_integer - 1 };
    ordered(bound("min", least)?, bound("max", largest_integer)?).map(Values::Integers)
}

fn ordered<T: PartialOrd>(least: T, most: T) -> Result<RangeInclusive<T>> {
    (least <= most)
        .then_some(least..=most)
        .ok_or_else(|| Error::invalid_argument("its range ends before it starts"))
}

fn nested(
    kind: &TypeKind,
    offsets: OffsetBuffer<i32>,
    mut columns: Vec<ArrayRef>,
) -> Result<ArrayRef> {
    let row = |data_type: &ArrowType, columns| match data_type {
        ArrowType::Struct(fields) => Ok(StructArray::try_new(fields.clone(), columns, None)?),
        _ => Err(Error::internal("the type has no members")),
    };
    Ok(match kind.to_arrow() {
        ArrowType::List(element) => {
            Arc::new(ListArray::try_new(element, offsets, columns.remove(0), None)?)
        }
        ArrowType::Map(entries, _) => Arc::new(MapArray::try_new(
            entries.clone(),
            offsets,
            row(entries.data_type(), columns)?,
            None,
            false,
        )?),
        other => Arc::new(row(&other, columns)?),
    })
}
