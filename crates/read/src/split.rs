use std::sync::Arc;

use alluvium_core::{BucketId, DataFileMeta, Result};
use alluvium_format::{Snapshot, TableStore};

/// Files that must be read together, because one key can be in several of them.
#[derive(Debug, Clone)]
pub struct Split {
    pub bucket: BucketId,
    pub files: Vec<Arc<DataFileMeta>>,
}

/// A snapshot's splits, by partition value and then bucket.
pub fn plan(store: &TableStore, snapshot: Option<&Snapshot>) -> Result<Vec<Split>> {
    let mut splits = store.with_live_files(snapshot, |live| {
        let split = |bucket: &BucketId| {
            let order = (bucket.partition.decode(store.partitions().types())?, bucket.bucket);
            let files = live.files(bucket).map(|file| file.meta.clone()).collect();
            Ok((order, Split { bucket: bucket.clone(), files }))
        };
        live.buckets().map(split).collect::<Result<Vec<_>>>()
    })?;
    splits.sort_by(|left, right| left.0.cmp(&right.0));
    Ok(splits.into_iter().map(|(_, split)| split).collect())
}
