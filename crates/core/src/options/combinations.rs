//! Java's rules for options that are wrong together, or wrong for the table's keys and columns.
//! It checks them whenever it opens a table.

use super::reader::{OptionReader, describe};
use crate::{Error, Result, TableSchema, TypeKind};

/// Each scan mode that takes a parameter, with the options that can supply it.
const SCAN_PARAMETERS: &[(&str, &[&str])] = &[
    ("from-timestamp", &["scan.timestamp-millis", "scan.timestamp"]),
    ("from-snapshot", &["scan.snapshot-id", "scan.tag-name", "scan.watermark"]),
    ("from-snapshot-full", &["scan.snapshot-id"]),
    ("from-file-creation-time", &["scan.file-creation-time-millis"]),
    (
        "incremental",
        &["incremental-between", "incremental-between-timestamp", "incremental-to-auto-tag"],
    ),
];

pub(super) fn check(schema: &TableSchema, options: &OptionReader) -> Result<()> {
    check_keys(schema, options)?;
    check_retention(options)?;
    check_scan_mode(options)?;
    options.parsed("record-level.time-field", |name| {
        let kind = &schema.fields[schema.column_index(name)?].data_type.kind;
        match matches!(kind, TypeKind::Int | TypeKind::BigInt)
            || kind.timestamp_precision().is_some()
        {
            true => Ok(()),
            false => Err(Error::invalid_argument("the column must be INT, BIGINT or a timestamp")),
        }
    })?;
    Ok(())
}

/// Fails if `key` is switched on although `is_wrong`.
fn refuse_if(options: &OptionReader, is_wrong: bool, key: &str, reason: &str) -> Result<()> {
    let is_on = |value: &&str| !["false", "none"].iter().any(|off| off.eq_ignore_ascii_case(value));
    match options.text(key).filter(is_on) {
        Some(value) if is_wrong => {
            Err(Error::invalid_argument(reason).context(describe(key, value)))
        }
        _ => Ok(()),
    }
}

fn check_keys(schema: &TableSchema, options: &OptionReader) -> Result<()> {
    let has_key = !schema.primary_keys.is_empty();
    let has_buckets = options.text("bucket").is_some_and(|count| !count.trim().starts_with('-'));
    for key in
        ["changelog-producer", "streaming-read-overwrite", "table-read.sequence-number.enabled"]
    {
        refuse_if(options, !has_key, key, "the table needs a primary key")?;
    }
    refuse_if(options, has_key, "upsert-key", "the table has a primary key")?;
    let needs = "the table needs a primary key or buckets";
    refuse_if(options, !has_key && !has_buckets, "full-compaction.delta-commits", needs)?;
    let lacks_bucket_key = !has_key && has_buckets && options.text("bucket-key").is_none();
    refuse_if(
        options,
        lacks_bucket_key,
        "bucket",
        "a table without a primary key needs a 'bucket-key' of flat columns",
    )
}

fn check_retention(options: &OptionReader) -> Result<()> {
    let (mut min, mut max) = (10, i32::MAX);
    // The changelog's limits default to the snapshots'.
    for subject in ["snapshot", "changelog"] {
        let [min_key, max_key] = ["min", "max"].map(|end| format!("{subject}.num-retained.{end}"));
        min = options.number(&min_key, 1..=i32::MAX)?.unwrap_or(min);
        max = options.number(&max_key, 1..=i32::MAX)?.unwrap_or(max);
        if min > max {
            return Err(Error::invalid_argument(format!(
                "option '{min_key}' is {min}, above '{max_key}', which is {max}"
            )));
        }
    }
    Ok(())
}

fn check_scan_mode(options: &OptionReader) -> Result<()> {
    let mode = options.text("scan.mode").unwrap_or("default").to_lowercase();
    let parameters =
        SCAN_PARAMETERS.iter().find(|(name, _)| *name == mode).map_or(&[][..], |(_, keys)| keys);
    let mut given: Vec<_> = SCAN_PARAMETERS
        .iter()
        .flat_map(|(_, keys)| *keys)
        .filter(|key| options.text(key).is_some())
        .collect();
    given.sort();
    given.dedup();
    let reason = match given[..] {
        [] if parameters.is_empty() => return Ok(()),
        [key] if mode == "default" || parameters.contains(key) => return Ok(()),
        [] => format!("it needs the option '{}'", parameters[0]),
        [key] => format!("it does not take the option '{key}'"),
        [first, second, ..] => format!("the options '{first}' and '{second}' exclude each other"),
    };
    Err(Error::invalid_argument(reason).context(describe("scan.mode", &mode)))
}
