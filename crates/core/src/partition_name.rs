//! Partition directory names. Readers recompute them, so they must equal Java's to the letter.

use std::fmt::{LowerExp, Write};

use arrow::array::timezone::Tz;
use arrow::datatypes::{Decimal128Type, DecimalType};
use chrono::{DateTime, Local, NaiveDateTime, Timelike};

use crate::options::PartitionOptions;
use crate::{BinaryRow, Datum, Error, Field, Result, TypeKind, excerpt};

/// The limit of common local filesystems.
const MAX_NAME_SIZE_BYTES: usize = 255;
const MILLIS_PER_DAY: i64 = 86_400_000;

/// Turns a partition's values into its directory.
#[derive(Debug, Clone)]
pub struct PartitionNamer {
    names: Vec<String>,
    types: Vec<TypeKind>,
    options: PartitionOptions,
    /// Stands in for the process's time zone in tests.
    zone: Option<Tz>,
}

impl PartitionNamer {
    /// A namer for these partition columns, unless Java could not find their directories again.
    pub fn new(fields: &[Field], options: &PartitionOptions) -> Result<Self> {
        if let Some(field) = fields.iter().find(|field| field.data_type.kind.is_binary())
            && options.legacy_name
        {
            return Err(Error::unsupported(format!(
                "the binary partition column {} needs the option 'partition.legacy-name' = 'false'",
                excerpt(&field.name)
            )));
        }
        Ok(Self {
            names: fields.iter().map(|field| field.name.clone()).collect(),
            types: fields.iter().map(|field| field.data_type.kind.clone()).collect(),
            options: options.clone(),
            zone: None,
        })
    }

    /// The partition columns' types.
    pub fn types(&self) -> &[TypeKind] {
        &self.types
    }

    /// The directory under the table's root, with a trailing slash; empty without partitions.
    pub fn directory(&self, partition: &BinaryRow) -> Result<String> {
        let mut directory = String::new();
        for (name, text) in self.names.iter().zip(self.texts(partition, self.options.legacy_name)?)
        {
            let start = directory.len();
            push_escaped(&mut directory, name);
            directory.push('=');
            push_escaped(&mut directory, &text);
            if directory.len() - start > MAX_NAME_SIZE_BYTES {
                let (name, text) = (excerpt(name), excerpt(&text));
                return Err(Error::invalid_input(format!(
                    "column {name}: {text} is too long to name a partition's directory"
                )));
            }
            directory.push('/');
        }
        Ok(directory)
    }

    /// The partition for people: `dt=2024-02-29/city=Oslo`, whatever the directory is called.
    pub fn label(&self, partition: &BinaryRow) -> Result<String> {
        let pairs = self.names.iter().zip(self.texts(partition, false)?);
        Ok(pairs.map(|(name, text)| format!("{name}={text}")).collect::<Vec<_>>().join("/"))
    }

    /// Each value as text; with `legacy`, as old directories spell it.
    pub fn texts(&self, partition: &BinaryRow, legacy: bool) -> Result<Vec<String>> {
        let text = |(kind, value): (&TypeKind, Datum)| {
            let text = self.text(kind, value, legacy)?;
            let is_blank = text.chars().all(is_java_whitespace);
            Ok(if is_blank { self.options.default_name.clone() } else { text })
        };
        self.types.iter().zip(partition.decode(&self.types)?).map(text).collect()
    }

    fn text(&self, kind: &TypeKind, value: Datum, legacy: bool) -> Result<String> {
        Ok(match (value, kind) {
            (Datum::Null, _) => String::new(),
            (Datum::Boolean(value), _) => value.to_string(),
            (Datum::Float(value), _) => java_float(value),
            (Datum::Double(value), _) => java_float(value),
            (Datum::Bytes(bytes), _) => String::from_utf8_lossy(&bytes).into_owned(),
            (Datum::Decimal(unscaled), TypeKind::Decimal { precision, scale }) => {
                Decimal128Type::format_decimal(unscaled, *precision, *scale as i8)
            }
            (Datum::Decimal(unscaled), _) => unscaled.to_string(),
            (Datum::Integer(days), TypeKind::Date) if !legacy => {
                date_time(days * MILLIS_PER_DAY, 0)?.format("%Y-%m-%d").to_string()
            }
            (Datum::Integer(millis), TypeKind::Time(precision)) if !legacy => {
                sql_time(date_time(millis, 0)?, *precision)
            }
            (Datum::Integer(value), _) => value.to_string(),
            (Datum::Timestamp { millis, nanos }, _) if legacy => {
                iso_timestamp(date_time(millis, nanos)?)
            }
            (Datum::Timestamp { millis, nanos }, _) => {
                let utc = date_time(millis, nanos)?;
                let shown = match (kind, &self.zone) {
                    (TypeKind::Timestamp(_), _) => utc,
                    (_, Some(zone)) => utc.and_utc().with_timezone(zone).naive_local(),
                    (_, None) => utc.and_utc().with_timezone(&Local).naive_local(),
                };
                sql_timestamp(shown, kind.timestamp_precision().unwrap_or_default())
            }
        })
    }
}

fn date_time(millis: i64, nanos: u32) -> Result<NaiveDateTime> {
    DateTime::from_timestamp_millis(millis)
        .and_then(|time| time.checked_add_signed(chrono::Duration::nanoseconds(nanos.into())))
        .map(|time| time.naive_utc())
        .ok_or_else(|| Error::invalid_input("a partition's date is out of range"))
}

/// As `LocalDateTime.toString`: only the parts that are not zero.
fn iso_timestamp(time: NaiveDateTime) -> String {
    let on_the_minute = time.second() == 0 && time.nanosecond() == 0;
    time.format(if on_the_minute { "%Y-%m-%dT%H:%M" } else { "%Y-%m-%dT%H:%M:%S%.f" }).to_string()
}

fn sql_timestamp(time: NaiveDateTime, precision: u8) -> String {
    let fraction = format!(".{:09}", time.nanosecond());
    let fraction = if precision == 0 { "" } else { &fraction[..=precision.into()] };
    format!("{}{fraction}", time.format("%Y-%m-%d %H:%M:%S"))
}

fn sql_time(time: NaiveDateTime, precision: u8) -> String {
    let fraction = format!(".{:09}", time.nanosecond());
    let needed_digits = (fraction.trim_end_matches('0').len() - 1).max(1);
    let fraction = match precision {
        0 => "",
        _ => &fraction[..=needed_digits.min(precision.into())],
    };
    format!("{}{fraction}", time.format("%H:%M:%S"))
}

fn java_float<F: Into<f64> + LowerExp + ToString + Copy>(value: F) -> String {
    let with_point =
        |digits: &str| format!("{digits}{}", if digits.contains('.') { "" } else { ".0" });
    let wide: f64 = value.into();
    if wide.is_nan() {
        "NaN".into()
    } else if wide.is_infinite() {
        if wide > 0.0 { "Infinity".into() } else { "-Infinity".into() }
    } else if wide == 0.0 || (1e-3..1e7).contains(&wide.abs()) {
        with_point(&value.to_string())
    } else {
        let scientific = format!("{value:e}");
        let (digits, exponent) = scientific.split_once('e').unwrap_or((&scientific, "0"));
        format!("{}E{exponent}", with_point(digits))
    }
}

fn is_java_whitespace(c: char) -> bool {
    matches!(c, '\u{1c}'..='\u{1f}')
        || c.is_whitespace() && !matches!(c, '\u{85}' | '\u{a0}' | '\u{2007}' | '\u{202f}')
}

fn push_escaped(directory: &mut String, text: &str) {
    for c in text.chars() {
        if c.is_ascii_control() || "\"#%'*/:=?\\{}[]^".contains(c) {
            let _ = write!(directory, "%{:02X}", c as u8);
        } else {
            directory.push(c);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::vectors::partition_vectors;

    #[test]
    fn directories_equal_javas() {
        for vector in partition_vectors() {
            let json = &vector.json;
            let row = BinaryRow::encode(&vector.types, &vector.values);
            assert_eq!(hex::encode(row.serialized()), json["partition"], "{}", vector.name);
            let fields: Vec<_> = (json["columns"].as_array().unwrap().iter().zip(&vector.types))
                .map(|(name, kind)| Field::new(0, name.as_str().unwrap(), kind.clone().nullable()))
                .collect();
            for (legacy_name, key) in [(true, "legacy"), (false, "non_legacy")] {
                let default_name = json["default_name"].as_str().unwrap_or("__DEFAULT_PARTITION__");
                let options = PartitionOptions { default_name: default_name.into(), legacy_name };
                let directory = PartitionNamer::new(&fields, &options).ok().map(|mut namer| {
                    namer.zone = json["jvm_time_zone"].as_str().unwrap_or("UTC").parse().ok();
                    namer.directory(&row).unwrap()
                });
                assert_eq!(directory.as_deref(), json[key].as_str(), "{key} {}", vector.name);
            }
        }
    }
}
