//! What about a table's shape slows its readers or writers, and what to do about it.

use alluvium_core::options::{ChangelogProducer, TableKind, TableOptions};
use alluvium_format::TableStore;
use serde::Serialize;

use crate::Split;

/// A bucket is skewed if it has this many times the records of the average other one.
const SKEW_RATIO: f64 = 2.0;
/// With fewer records, chance explains it.
const MIN_SKEWED_RECORD_COUNT: f64 = 1_000.0;
/// A table of so many buckets that average under a MiB has too many partitions or buckets.
const MIN_SCATTERED_BUCKET_COUNT: usize = 100;
const SCATTERED_BUCKET_SIZE_BYTES: u64 = 1 << 20;

/// Something about a table's files that calls for action.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// What it is about.
    pub kind: FindingKind,
    /// The worst case, and the remedy.
    pub message: String,
}

/// The subject of a [`Finding`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum FindingKind {
    /// A bucket is much larger than the others of its partition.
    Skew,
    /// Files are far below their target size.
    SmallFiles,
    /// Compaction has not kept up.
    Backlog,
    /// Files have Parquet's delta encodings, which Java Paimon before 2.1 misreads.
    DeltaEncodings,
}

pub(crate) fn of(store: &TableStore, splits: &[Split]) -> Vec<Finding> {
    let messages = [
        (FindingKind::Skew, skew(store, splits)),
        (FindingKind::SmallFiles, small_files(store, splits).or_else(|| scattered(splits))),
        (FindingKind::Backlog, many_runs(store, splits)),
        (FindingKind::Backlog, owed(store.options(), splits)),
    ];
    messages
        .into_iter()
        .filter_map(|(kind, message)| Some(Finding { kind, message: message? }))
        .collect()
}

fn skew(store: &TableStore, splits: &[Split]) -> Option<String> {
    if !matches!(store.options().bucket.kind, TableKind::FixedBucket | TableKind::Queue) {
        return None;
    }
    let partitions = splits.chunk_by(|left, right| left.bucket.partition == right.bucket.partition);
    let skewed: Vec<_> = partitions.filter_map(skewed_bucket).collect();
    let (percent, split, more) = worst(&skewed)?;
    let (label, share) =
        (store.bucket_label(&split.bucket), 100.0 / f64::from(split.total_buckets));
    Some(format!(
        "{label} has {percent}% of its partition's records, where {share:.0}% would be even{more}. One writer takes them all; a 'bucket-key' with more distinct values would spread them"
    ))
}

/// A partition's largest bucket, if it stands out, with its percentage of the records.
fn skewed_bucket(buckets: &[Split]) -> Option<(u64, &Split)> {
    // Floats, so that the counts of a damaged manifest cannot overflow.
    let records = |split: &Split| split.files.iter().map(|file| file.row_count as f64).sum::<f64>();
    let largest = buckets.iter().max_by(|left, right| records(left).total_cmp(&records(right)))?;
    let (own, total) = (records(largest), buckets.iter().map(records).sum::<f64>());
    let others_mean = (total - own) / (f64::from(largest.total_buckets) - 1.0);
    let stands_out = own >= MIN_SKEWED_RECORD_COUNT && own >= SKEW_RATIO * others_mean;
    stands_out.then_some(((100.0 * own / total) as u64, largest))
}

/// With a key, level 0 is a matter of backlog, and each other level may end in a small file.
fn small_files(store: &TableStore, splits: &[Split]) -> Option<String> {
    let options = store.options();
    let limit_bytes =
        (options.file.target_size_bytes as f64 * options.compaction.small_file_ratio) as u64;
    let count = |split: &Split| {
        let small = split.files.iter().filter(|file| {
            file.file_size_bytes < limit_bytes && (file.level > 0 || !options.bucket.kind.has_key())
        });
        let levels: Vec<_> = small.map(|file| file.level).collect();
        levels.chunk_by(u32::eq).map(<[_]>::len).filter(|&count| count > 1).sum::<usize>() as u64
    };
    let crowded: Vec<_> = splits
        .iter()
        .map(|split| (count(split), split))
        .filter(|(count, _)| *count >= options.compaction.min_file_count as u64)
        .collect();
    let (count, split, more) = worst(&crowded)?;
    let label = store.bucket_label(&split.bucket);
    Some(format!(
        "{label} has {count} files well below 'target-file-size'{more}. `alluvium compact --full` joins them"
    ))
}

fn scattered(splits: &[Split]) -> Option<String> {
    let size_bytes: u64 =
        splits.iter().flat_map(|split| &split.files).map(|file| file.file_size_bytes).sum();
    let mean_bytes = size_bytes.checked_div(splits.len() as u64)?;
    (splits.len() >= MIN_SCATTERED_BUCKET_COUNT && mean_bytes < SCATTERED_BUCKET_SIZE_BYTES).then(|| {
        format!("{} buckets hold {} KiB each on average, and no compaction joins buckets. Use fewer, or coarser partitions", splits.len(), mean_bytes >> 10)
    })
}

fn many_runs(store: &TableStore, splits: &[Split]) -> Option<String> {
    let trigger = store.options().compaction.trigger_run_count as u64;
    let runs = |split: &Split| {
        split.files.chunk_by(|left, right| left.level == right.level && left.level > 0).count()
            as u64
    };
    let behind: Vec<_> = splits
        .iter()
        .map(|split| (runs(split), split))
        .filter(|(count, _)| *count > trigger && store.layout().has_key())
        .collect();
    let (count, split, more) = worst(&behind)?;
    let label = store.bucket_label(&split.bucket);
    Some(format!(
        "{label} has {count} sorted runs, where compaction starts at {trigger}{more}. Every read merges them; run `alluvium compact`"
    ))
}

fn owed(options: &TableOptions, splits: &[Split]) -> Option<String> {
    let files = splits.iter().flat_map(|split| &split.files);
    let count: u64 =
        files.filter(|file| options.owes_compaction(file.level)).map(|file| file.row_count).sum();
    let effect =
        if options.reads_without_level0() { "out of sight" } else { "not in the changelog" };
    let matters =
        options.reads_without_level0() || options.changelog.producer != ChangelogProducer::None;
    (count > 0 && matters).then(|| {
        let records = if count == 1 { "record is" } else { "records are" };
        format!("{count} {records} {effect} until compacted; run `alluvium compact`")
    })
}

/// The highest figure, its bucket, and a remark on the others.
fn worst<'a>(cases: &[(u64, &'a Split)]) -> Option<(u64, &'a Split, String)> {
    let (figure, split) = cases.iter().rev().max_by_key(|(figure, _)| *figure)?;
    let more = if cases.len() > 1 {
        format!(" ({} more like it)", cases.len() - 1)
    } else {
        String::new()
    };
    Some((*figure, *split, more))
}
