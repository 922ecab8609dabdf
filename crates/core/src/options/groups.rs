//! The options that Alluvium honours, by subject, with Java's defaults.

use std::time::Duration;

use super::DELTA_ENCODING;
use super::reader::{OptionReader, describe};
use crate::{BucketFunction, Error, Result, TableSchema, excerpt};

const MIB: u64 = 1 << 20;
const MAX_INT: usize = i32::MAX as usize;

fn column_list(list: &str) -> Vec<String> {
    // Java does not trim here, so "a, b" names a column " b".
    list.split(',').map(str::to_owned).collect()
}

/// How rows are spread over buckets.
#[derive(Debug, Clone)]
pub struct BucketOptions {
    /// `bucket`: positive when fixed.
    pub count: i32,
    /// `bucket-key`, or else the trimmed primary key, as column positions.
    pub key_columns: Vec<usize>,
    pub function: BucketFunction,
}

impl BucketOptions {
    pub(super) fn parse(options: &OptionReader, schema: &TableSchema) -> Result<Self> {
        let count = options.parsed("bucket", |value| {
            (value.trim().parse().ok().filter(|&count: &i32| count >= -2 && count != 0))
                .ok_or_else(|| Error::invalid_argument("expected a positive number of buckets"))
        })?;
        let trimmed_key = schema.trimmed_primary_keys();
        let key_columns = options.parsed("bucket-key", |list| {
            let names = column_list(list);
            let columns = schema.flat_columns(&names)?;
            match names.iter().find(|name| !trimmed_key.contains(name)) {
                Some(name) if !trimmed_key.is_empty() => Err(Error::invalid_argument(format!(
                    "{} must be in the primary key and not be a partition column",
                    excerpt(name)
                ))),
                _ => Ok(columns),
            }
        })?;
        let key_columns = key_columns.map_or_else(|| schema.column_indices(&trimmed_key), Ok)?;

        const FUNCTION: &str = "bucket-function.type";
        use BucketFunction::{Default, Hive, Mod};
        let function =
            options.choice(FUNCTION, &[("default", Default), ("mod", Mod), ("hive", Hive)])?;
        let function = function.unwrap_or(Default);
        let types: Vec<_> =
            schema.project(&key_columns).into_iter().map(|f| f.data_type.kind).collect();
        if !function.accepts(&types) {
            return Err(Error::invalid_argument(format!(
                "option '{FUNCTION}' does not fit the bucket key: mod needs one INT or BIGINT \
                 column, and hive takes no timestamps"
            )));
        }
        Ok(Self { count: count.unwrap_or(-1), key_columns, function })
    }
}

/// How partition directories are named.
#[derive(Debug, Clone)]
pub struct PartitionOptions {
    pub default_name: String,
    pub legacy_name: bool,
}

impl PartitionOptions {
    pub(super) fn parse(options: &OptionReader) -> Result<Self> {
        let default_name =
            options.text("partition.default-name").unwrap_or("__DEFAULT_PARTITION__");
        Ok(Self {
            default_name: default_name.to_owned(),
            legacy_name: options.flag("partition.legacy-name", true)?,
        })
    }
}

/// Where a row's kind comes from, and which kinds are dropped.
#[derive(Debug, Clone)]
pub struct RowOptions {
    /// `rowkind.field`
    pub kind_column: Option<usize>,
    pub ignore_delete: bool,
    pub ignore_update_before: bool,
}

impl RowOptions {
    pub(super) fn parse(options: &OptionReader, schema: &TableSchema) -> Result<Self> {
        let kind_column = options.parsed("rowkind.field", |name| {
            let index = schema.column_index(name)?;
            match schema.fields[index].data_type.kind.is_string() {
                true => Ok(index),
                false => Err(Error::invalid_argument("the column must be a string")),
            }
        })?;
        Ok(Self {
            kind_column,
            ignore_delete: options.flag("ignore-delete", false)?,
            ignore_update_before: options.flag("ignore-update-before", false)?,
        })
    }
}

/// `merge-engine`: what a key's records become.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MergeEngine {
    /// The last record wins.
    Deduplicate,
}

/// How the records of one key are ordered and merged.
#[derive(Debug, Clone)]
pub struct MergeOptions {
    pub engine: MergeEngine,
    /// `sequence.field`
    pub sequence_columns: Vec<usize>,
    pub sequence_descending: bool,
    /// `write.sequence-number-init-mode` is `snapshot`.
    pub sequence_from_snapshot: bool,
}

impl MergeOptions {
    pub(super) fn parse(options: &OptionReader, schema: &TableSchema) -> Result<Self> {
        let sequence_columns = options.parsed("sequence.field", |list| {
            if !schema.partition_keys.iter().all(|key| schema.primary_keys.contains(key)) {
                return Err(Error::invalid_argument(
                    "the primary key must contain every partition column",
                ));
            }
            let names: Vec<_> = list.split(',').map(|name| name.trim().to_owned()).collect();
            schema.flat_columns(&names)
        })?;
        let either = |key, no, yes| options.choice(key, &[(no, false), (yes, true)]);
        let descending = either("sequence.field.sort-order", "ascending", "descending")?;
        let from_snapshot = either("write.sequence-number-init-mode", "scan", "snapshot")?;
        let engine =
            options.choice("merge-engine", &[("deduplicate", MergeEngine::Deduplicate)])?;
        Ok(Self {
            engine: engine.unwrap_or(MergeEngine::Deduplicate),
            sequence_columns: sequence_columns.unwrap_or_default(),
            sequence_descending: descending.unwrap_or(false),
            sequence_from_snapshot: from_snapshot.unwrap_or(false),
        })
    }
}

/// The write buffer.
#[derive(Debug, Clone)]
pub struct BufferOptions {
    /// A ceiling for one writer task, within the memory budget.
    pub size_bytes: u64,
    pub spillable: bool,
    pub max_spill_size_bytes: u64,
}

impl BufferOptions {
    pub(super) fn parse(options: &OptionReader) -> Result<Self> {
        Ok(Self {
            size_bytes: options.size("write-buffer-size")?.unwrap_or(256 * MIB),
            spillable: options.flag("write-buffer-spillable", true)?,
            max_spill_size_bytes: options
                .size("write-buffer-spill.max-disk-size")?
                .unwrap_or(u64::MAX),
        })
    }
}

/// A compression codec.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Compression {
    None,
    Snappy,
    Gzip,
    Lz4,
    Zstd,
}

/// The shape of data files.
#[derive(Debug, Clone)]
pub struct FileOptions {
    pub name_prefix: String,
    pub target_size_bytes: u64,
    pub target_row_count: u64,
    /// A ceiling for a row group, within the memory budget.
    pub block_size_bytes: u64,
    pub compression: Compression,
    pub zstd_level: i32,
    pub delta_encoding: bool,
    pub dictionary_encoding: bool,
    /// `data-file.thin-mode`: leave out the `_KEY_` columns.
    pub thin_mode: bool,
}

impl FileOptions {
    pub(super) fn parse(options: &OptionReader) -> Result<Self> {
        use Compression::{Gzip, Lz4, None, Snappy, Zstd};
        let codecs = [
            ("zstd", Zstd),
            ("snappy", Snappy),
            ("lz4", Lz4),
            ("lz4_raw", Lz4),
            ("gzip", Gzip),
            ("none", None),
            ("uncompressed", None),
        ];
        let name_prefix = options.parsed("data-file.prefix", |prefix| {
            match prefix.contains(|c: char| c == '/' || c == '#' || c.is_control()) {
                true => Err(Error::invalid_argument("a prefix cannot hold '/' or '#'")),
                false => Ok(prefix.to_owned()),
            }
        })?;
        Ok(Self {
            name_prefix: name_prefix.unwrap_or_else(|| "data-".into()),
            target_size_bytes: options.size("target-file-size")?.unwrap_or(128 * MIB),
            target_row_count: options
                .number("target-file-row-num", 1..=u64::MAX)?
                .unwrap_or(u64::MAX),
            block_size_bytes: options.size("file.block-size")?.unwrap_or(128 * MIB),
            compression: options.choice("file.compression", &codecs)?.unwrap_or(Zstd),
            zstd_level: options.number("file.compression.zstd-level", 1..=22)?.unwrap_or(1),
            delta_encoding: options.flag(DELTA_ENCODING, false)?,
            dictionary_encoding: options.flag("parquet.enable.dictionary", true)?,
            thin_mode: options.flag("data-file.thin-mode", false)?,
        })
    }
}

/// What a manifest records about a column.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StatsMode {
    None,
    /// Only the null count.
    Counts,
    /// Bounds too, with strings and binaries cut to this length.
    Truncate(usize),
    Full,
}

impl StatsMode {
    fn parse(text: &str) -> Result<Self> {
        let text = text.trim().to_lowercase();
        let length = text.strip_prefix("truncate(").and_then(|rest| rest.strip_suffix(')'));
        match (text.as_str(), length.and_then(|length| length.parse().ok())) {
            ("none", _) => Ok(Self::None),
            ("counts", _) => Ok(Self::Counts),
            ("full", _) => Ok(Self::Full),
            (_, Some(length @ 1..=MAX_INT)) => Ok(Self::Truncate(length)),
            _ => Err(Error::invalid_argument("expected none, counts, full or truncate(16)")),
        }
    }
}

/// The statistics in manifests.
#[derive(Debug, Clone)]
pub struct StatsOptions {
    table_mode: StatsMode,
    level_modes: Vec<(u32, StatsMode)>,
    column_modes: Vec<Option<StatsMode>>,
    /// Leave out the columns that have no statistics.
    pub dense: bool,
}

impl StatsOptions {
    pub(super) fn parse(options: &OptionReader, schema: &TableSchema) -> Result<Self> {
        let kept_count = options.number("metadata.stats-keep-first-n-columns", -1..=i32::MAX)?;
        let kept_count = kept_count.and_then(|count| count.try_into().ok()).unwrap_or(usize::MAX);
        let mut column_modes: Vec<_> = (0..schema.fields.len())
            .map(|index| (index >= kept_count).then_some(StatsMode::None))
            .collect();
        for key in options.keys() {
            let name =
                key.strip_prefix("fields.").and_then(|rest| rest.strip_suffix(".stats-mode"));
            if let Some(name) = name {
                let place = describe(key, options.text(key).unwrap_or_default());
                let index = schema.column_index(name).map_err(|error| error.context(place))?;
                column_modes[index] = options.parsed(key, StatsMode::parse)?;
            }
        }
        let level_mode = |pair: &str| {
            (pair
                .split_once(':')
                .and_then(|(level, mode)| Some((level.trim().parse().ok()?, mode))))
            .ok_or_else(|| Error::invalid_argument("expected pairs such as 0:none,1:counts"))
            .and_then(|(level, mode)| Ok((level, StatsMode::parse(mode)?)))
        };
        let level_modes = options.parsed("metadata.stats-mode.per.level", |pairs| {
            pairs.split(',').filter(|pair| !pair.is_empty()).map(level_mode).collect()
        })?;
        let table_mode = options.parsed("metadata.stats-mode", StatsMode::parse)?;
        Ok(Self {
            table_mode: table_mode.unwrap_or(StatsMode::Truncate(16)),
            level_modes: level_modes.unwrap_or_default(),
            column_modes,
            dense: options.flag("metadata.stats-dense-store", true)?,
        })
    }

    /// The mode of one column in a file of one level.
    pub fn mode(&self, column: usize, level: u32) -> StatsMode {
        let level_mode =
            self.level_modes.iter().find(|(at, _)| *at == level).map(|(_, mode)| *mode);
        self.column_modes[column].or(level_mode).unwrap_or(self.table_mode)
    }
}

/// When and what to compact.
#[derive(Debug, Clone)]
pub struct CompactionOptions {
    pub write_only: bool,
    pub trigger_run_count: usize,
    /// Above this many sorted runs, a flush waits for the running compaction.
    pub stop_run_count: usize,
    pub level_count: u32,
    pub max_size_amplification_percent: u32,
    pub size_ratio_percent: u32,
    /// Files below this share of the target size are rewritten with their neighbours.
    pub small_file_ratio: f64,
    pub force_up_level0: bool,
    pub force_rewrite_all_files: bool,
    /// `commit.force-compact`
    pub wait_at_every_commit: bool,
    /// `compaction.optimization-interval`
    pub full_interval: Option<Duration>,
    /// `compaction.total-size-threshold`
    pub full_below_size_bytes: Option<u64>,
    /// `compaction.incremental-size-threshold`
    pub full_above_incremental_size_bytes: Option<u64>,
}

impl CompactionOptions {
    pub(super) fn parse(options: &OptionReader) -> Result<Self> {
        let trigger =
            options.number("num-sorted-run.compaction-trigger", 1..=MAX_INT)?.unwrap_or(5);
        let stop = options.number("num-sorted-run.stop-trigger", 1..=MAX_INT)?;
        let percent =
            |key, default| Ok::<_, Error>(options.number(key, 0..=u32::MAX)?.unwrap_or(default));
        Ok(Self {
            write_only: options.flag("write-only", false)?,
            trigger_run_count: trigger,
            stop_run_count: stop.unwrap_or(trigger + 3).max(trigger),
            level_count: (options.number("num-levels", 2..=MAX_INT)?.unwrap_or(trigger + 1))
                .min(MAX_INT) as u32,
            max_size_amplification_percent: percent(
                "compaction.max-size-amplification-percent",
                200,
            )?,
            size_ratio_percent: percent("compaction.size-ratio", 1)?,
            small_file_ratio: options
                .number("compaction.small-file-ratio", 0.0..=1.0)?
                .unwrap_or(0.7),
            force_up_level0: options.flag("compaction.force-up-level-0", false)?,
            force_rewrite_all_files: options.flag("compaction.force-rewrite-all-files", false)?,
            wait_at_every_commit: options.flag("commit.force-compact", false)?,
            full_interval: options.duration("compaction.optimization-interval")?,
            full_below_size_bytes: options.size("compaction.total-size-threshold")?,
            full_above_incremental_size_bytes: options
                .size("compaction.incremental-size-threshold")?,
        })
    }
}

/// The shape of manifests, and when they are merged.
#[derive(Debug, Clone)]
pub struct ManifestOptions {
    pub compression: Compression,
    pub target_size_bytes: u64,
    pub full_merge_size_bytes: u64,
    pub merge_min_count: usize,
}

impl ManifestOptions {
    pub(super) fn parse(options: &OptionReader) -> Result<Self> {
        use Compression::{Gzip, None, Snappy, Zstd};
        let codecs = [
            ("zstd", Zstd),
            ("zstandard", Zstd),
            ("snappy", Snappy),
            ("deflate", Gzip),
            ("null", None),
        ];
        let full_merge_size = options.size("manifest.full-compaction-threshold-size")?;
        Ok(Self {
            compression: options.choice("manifest.compression", &codecs)?.unwrap_or(Zstd),
            target_size_bytes: options.size("manifest.target-file-size")?.unwrap_or(8 * MIB),
            full_merge_size_bytes: full_merge_size.unwrap_or(16 * MIB),
            merge_min_count: options.number("manifest.merge-min-count", 0..=MAX_INT)?.unwrap_or(30),
        })
    }
}

/// How snapshots are published.
#[derive(Debug, Clone)]
pub struct CommitOptions {
    pub user_prefix: Option<String>,
    pub max_retry_count: u32,
    pub timeout: Option<Duration>,
    pub min_retry_wait: Duration,
    pub max_retry_wait: Duration,
    /// Publish a snapshot even for a checkpoint without files.
    pub publish_empty: bool,
}

impl CommitOptions {
    pub(super) fn parse(options: &OptionReader) -> Result<Self> {
        let wait = |key, millis| {
            Ok::<_, Error>(options.duration(key)?.unwrap_or(Duration::from_millis(millis)))
        };
        Ok(Self {
            user_prefix: options.text("commit.user-prefix").map(str::to_owned),
            max_retry_count: options.number("commit.max-retries", 0..=u32::MAX)?.unwrap_or(10),
            timeout: options.duration("commit.timeout")?,
            min_retry_wait: wait("commit.min-retry-wait", 10)?,
            max_retry_wait: wait("commit.max-retry-wait", 10_000)?,
            publish_empty: options.flag("commit.force-create-snapshot", false)?
                || !options.flag("snapshot.ignore-empty-commit", true)?,
        })
    }
}
