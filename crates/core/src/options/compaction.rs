use std::time::Duration;

use super::MAX_INT;
use super::reader::OptionReader;
use crate::{Error, Result};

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
    /// How many small files of a table without a key are worth joining.
    pub min_file_count: usize,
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
            min_file_count: options.number("compaction.min.file-num", 1..=MAX_INT)?.unwrap_or(5),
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
