//! How manifests and snapshots are written.

use std::time::Duration;

use super::reader::OptionReader;
use super::{Compression, MAX_INT, MIB};
use crate::{Error, Result};

/// The shape of manifests, and when they are merged.
#[derive(Debug, Clone)]
pub struct ManifestOptions {
    /// `manifest.compression`
    pub compression: Compression,
    /// `manifest.target-file-size`
    pub target_size_bytes: u64,
    /// `manifest.full-compaction-threshold-size`
    pub full_merge_size_bytes: u64,
    /// `manifest.merge-min-count`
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
    /// `commit.user-prefix`
    pub user_prefix: Option<String>,
    /// `commit.max-retries`
    pub max_retry_count: u32,
    /// `commit.timeout`, for all attempts together.
    pub timeout: Option<Duration>,
    /// `commit.min-retry-wait`
    pub min_retry_wait: Duration,
    /// `commit.max-retry-wait`
    pub max_retry_wait: Duration,
    /// Publish a snapshot even for a checkpoint without files.
    pub publish_empty: bool,
    /// A commit looks whether files of this age are still there.
    pub recheck_age: Duration,
    /// An overwrite replaces only the partitions that get rows.
    pub dynamic_partition_overwrite: bool,
    /// An overwrite's files go to the top level if they do not overlap.
    pub overwrite_upgrade: bool,
}

impl CommitOptions {
    pub(super) fn parse(options: &OptionReader) -> Result<Self> {
        let wait = |key, millis| {
            Ok::<_, Error>(options.duration(key)?.unwrap_or(Duration::from_millis(millis)))
        };
        Ok(Self {
            user_prefix: options.text("commit.user-prefix").map(str::to_owned),
            // Java's 10 would end about one commit in a hundred among eight busy jobs.
            max_retry_count: options.number("commit.max-retries", 0..=u32::MAX)?.unwrap_or(100),
            timeout: options.duration("commit.timeout")?,
            recheck_age: wait("alluvium.commit.recheck-files-after", 60_000)?,
            min_retry_wait: wait("commit.min-retry-wait", 10)?,
            max_retry_wait: wait("commit.max-retry-wait", 10_000)?,
            dynamic_partition_overwrite: options.flag("dynamic-partition-overwrite", true)?,
            overwrite_upgrade: options.flag("overwrite-upgrade", true)?,
            publish_empty: options.flag("commit.force-create-snapshot", false)?
                || !options.flag("snapshot.ignore-empty-commit", true)?,
        })
    }
}
