//! Partition directory names. Readers recompute them, so they must equal Java's to the letter.

use std::fmt::Write;

use arrow::array::timezone::Tz;

use crate::options::PartitionOptions;
use crate::row::java_text::{self, date_time, iso_timestamp, sql_timestamp};
use crate::{BinaryRow, Datum, Error, Field, Result, TypeKind, excerpt};

/// The limit of common local filesystems.
const MAX_NAME_SIZE_BYTES: usize = 255;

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
                let name = excerpt(name);
                let text = excerpt(&text);
                return Err(Error::invalid_input(format!(
                    "column {name}: {text} is too long to name a partition's directory"
                )));
            }
            directory.push('/');
        }
        Ok(directory)
    }

    /// The columns and their values, as a catalog lists the partition.
    pub fn spec(&self, partition: &BinaryRow) -> Result<Vec<(String, String)>> {
        Ok(self
            .names
            .iter()
            .cloned()
            .zip(self.texts(partition, self.options.legacy_name)?)
            .collect())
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
        Ok(match (value, kind, &self.zone) {
            (Datum::Null, ..) => String::new(),
            (Datum::Integer(value), ..) if legacy => value.to_string(),
            (Datum::Timestamp { millis, nanos }, ..) if legacy => {
                iso_timestamp(date_time(millis, nanos)?)
            }
            (Datum::Timestamp { millis, nanos }, TypeKind::TimestampLtz(precision), Some(zone)) => {
                let shown = date_time(millis, nanos)?.and_utc().with_timezone(zone);
                sql_timestamp(shown.naive_local(), *precision)
            }
            (value, ..) => java_text::of_value(kind, &value)?,
        })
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
    use crate::java_vectors::partition_vectors;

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
