//! Checks options before they are stored. Java parses even those that Alluvium ignores, and one
//! bad value would keep it from opening the table.

use super::reader::{OptionReader, describe};
use super::{combinations, parse_duration, parse_size};
use crate::{Error, Result, TableSchema};

/// Each line is a key and the kind of its value. The interop suite compares it with Java's.
const JAVA_KINDS: &str = include_str!("java_kinds.txt");
const MIN_WRITE_BUFFER_PAGE_COUNT: u64 = 3;

/// The keys of Java's core options, each with its kind.
pub(super) fn java_options() -> impl Iterator<Item = (&'static str, &'static str)> {
    JAVA_KINDS.lines().filter_map(|line| line.split_once(' '))
}

pub(crate) fn check_storable(schema: &TableSchema) -> Result<()> {
    let options = &schema.options;
    for (key, value) in options {
        check_value(schema, key, value).map_err(|error| error.context(describe(key, value)))?;
    }
    let reader = OptionReader::new(options);
    let least_bytes =
        reader.size("page-size")?.unwrap_or(64 << 10).saturating_mul(MIN_WRITE_BUFFER_PAGE_COUNT);
    if reader.size("write-buffer-size")?.unwrap_or(256 << 20) < least_bytes {
        return Err(Error::invalid_argument(format!(
            "Java needs the option 'write-buffer-size' to hold three pages, or {least_bytes} bytes"
        )));
    }
    combinations::check(schema, &reader)
}

fn check_value(schema: &TableSchema, key: &str, value: &str) -> Result<()> {
    if key == "scan.snapshot-id" {
        return Err(Error::invalid_argument(
            "stored, it would hide every later commit; pass it to a read",
        ));
    }
    if key.starts_with("file-index.") && key.ends_with(".columns") {
        // A map column's entry is written `column[key]`.
        let mut names = value.split(',').filter_map(|entry| entry.split('[').next());
        return names.try_for_each(|name| schema.column_index(name.trim()).map(drop));
    }
    let kind = java_options().find(|(name, _)| *name == key).map_or("String", |(_, kind)| kind);
    let expect = |holds: bool, what: &str| match holds {
        true => Ok(()),
        false => Err(Error::invalid_argument(format!("expected {what}"))),
    };
    let is_among =
        |choices: &str| choices.split('|').any(|choice| choice.eq_ignore_ascii_case(value));
    match (kind, kind.strip_prefix("one-of ")) {
        (_, Some(choices)) => {
            expect(is_among(choices), &format!("one of {}", choices.replace('|', ", ")))
        }
        ("Boolean", _) => expect(is_among("true|false"), "true or false"),
        ("Integer", _) => expect(value.parse::<i32>().is_ok(), "a whole number"),
        ("Long", _) => expect(value.parse::<i64>().is_ok(), "a whole number"),
        ("Float" | "Double", _) => expect(value.parse::<f64>().is_ok(), "a number"),
        ("MemorySize", _) => expect(i64::try_from(parse_size(value)?).is_ok(), "a smaller size"),
        ("Duration", _) => parse_duration(value).map(drop),
        ("Map", _) => expect(
            value.is_empty() || value.split(',').all(|pair| pair.contains(':')),
            "pairs such as 0:a,1:b",
        ),
        _ => Ok(()),
    }
}
