//! A snapshot's files, by bucket and in reading order.

use std::sync::Arc;

use alluvium_core::options::{ChangelogProducer, TableKind};
use alluvium_core::{BucketId, DataFileMeta, Datum, Result, VectorFileMeta};
use alluvium_format::{LiveFiles, Snapshot, TableStore};
use alluvium_mergetree::KeyedFile;
use serde::{Deserialize, Serialize};

/// One bucket's files. With a key they must be merged; without, they are in reading order.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Split {
    /// The partition and the bucket's number.
    pub bucket: BucketId,
    /// The number of buckets that its partition was written with.
    pub total_buckets: i32,
    /// Data files, or changelog files in a split of changes.
    pub files: Vec<Arc<DataFileMeta>>,
    /// The bucket's deletion vectors, which may also cover files that are not in this split.
    pub vector_files: Vec<Arc<VectorFileMeta>>,
}

impl Split {
    /// All of a bucket's live files, in no order.
    pub(crate) fn of_bucket(live: &LiveFiles, bucket: &BucketId) -> Self {
        Self {
            bucket: bucket.clone(),
            total_buckets: live.files(bucket).next().map_or(-1, |file| file.total_buckets),
            files: live.files(bucket).map(|file| file.meta.clone()).collect(),
            vector_files: live.vector_files(bucket).to_vec(),
        }
    }

    /// Leaves out level 0 where batch reads do, and says how many records that hides.
    pub(crate) fn hide_uncompacted(&mut self, store: &TableStore) -> u64 {
        let is_hidden = |file: &mut Arc<DataFileMeta>| {
            file.level == 0 && store.options().reads_without_level0()
        };
        self.files.extract_if(.., is_hidden).map(|file| file.row_count).sum()
    }

    /// Leaves out the files whose changelog is still to come, and whose rows a stream so lacks.
    pub(crate) fn hide_unlogged(&mut self, store: &TableStore) {
        let least_level = match store.options().changelog.producer {
            ChangelogProducer::None | ChangelogProducer::Input => 0,
            ChangelogProducer::Lookup => 1,
            // That is the top, unless options have raised it since the last full compaction.
            ChangelogProducer::FullCompaction => {
                self.files.iter().map(|file| file.level).fold(1, u32::max)
            }
        };
        self.files.retain(|file| file.level >= least_level);
    }

    /// Puts the files of a table without a key in reading order.
    pub(crate) fn sort_as_written(&mut self, store: &TableStore) {
        match store.options().bucket.kind {
            TableKind::Queue => self.files.sort_by_key(|file| file.min_sequence_number),
            TableKind::Append => {
                self.files.sort_by_key(|file| (file.creation_time_millis, file.min_sequence_number))
            }
            _ => {}
        }
    }

    pub(crate) fn keyed_files(&self, store: &TableStore) -> Result<Vec<KeyedFile>> {
        let key_types = store.layout().key_types();
        self.files.iter().map(|file| KeyedFile::new(file.clone(), &key_types)).collect()
    }
}

pub(crate) fn warn_of_hidden(record_count: u64) {
    match record_count {
        0 => {}
        1 => tracing::warn!("1 row is out of sight until the table is compacted"),
        _ => tracing::warn!("{record_count} rows are out of sight until the table is compacted"),
    }
}

/// A snapshot's splits, by partition value and then bucket.
pub fn plan(store: &TableStore, snapshot: Option<&Snapshot>) -> Result<Vec<Split>> {
    store.with_live_files(snapshot, |live| splits_of(store, live))
}

/// The latest snapshot's.
pub fn plan_latest(store: &TableStore) -> Result<Vec<Split>> {
    store.with_latest_files(|_, live| splits_of(store, live))
}

/// Partitions always come by value, which is what `scan.plan-sort-partition` asks for.
pub(crate) fn reading_order(store: &TableStore, bucket: &BucketId) -> Result<(Vec<Datum>, i32)> {
    Ok((bucket.partition.decode(store.partitions().types())?, bucket.bucket))
}

pub(crate) fn splits_of(store: &TableStore, live: &LiveFiles) -> Result<Vec<Split>> {
    let split = |bucket: &BucketId| {
        let mut split = Split::of_bucket(live, bucket);
        split.sort_as_written(store);
        Ok((reading_order(store, bucket)?, split))
    };
    let mut splits = live.buckets().map(split).collect::<Result<Vec<_>>>()?;
    splits.sort_by(|left, right| left.0.cmp(&right.0));
    Ok(splits.into_iter().map(|(_, split)| split).collect())
}
