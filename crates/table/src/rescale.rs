//! Moves rows into the number of buckets that the table has now, by overwriting them with
//! themselves.

use std::collections::{BTreeMap, HashSet};

use alluvium_commit::Overwrite;
use alluvium_core::{BucketId, Cancellation, CommitMessage, Precondition, Result};
use alluvium_read::{Split, TableRead, plan};

use crate::{Table, TableWriter};

/// Rewrites those of the splits that need it. Returns the snapshot, and each bucket's files before
/// and after.
pub(crate) fn run(
    table: &Table,
    mut splits: Vec<Split>,
    cancellation: &Cancellation,
) -> Result<(Option<i64>, Vec<CommitMessage>)> {
    let (store, bucket_count) = (table.store(), table.store().options().bucket.count);
    splits.retain(|split| bucket_count > 0 && split.total_buckets != bucket_count);
    if splits.is_empty() {
        return Ok((None, Vec::new()));
    }
    let partitions: HashSet<_> =
        splits.iter().map(|split| split.bucket.partition.clone()).collect();
    let mut writer = TableWriter::new(table, None, Some(Overwrite::Listed(partitions.clone())))?;
    let columns: Vec<_> = (0..table.schema().fields.len()).collect();
    for batch in TableRead::new(store, splits.clone(), &columns, None)? {
        cancellation.check()?;
        writer.write_stored(batch?)?;
    }
    let snapshot_id = writer.finish_if(unchanged(&splits, bucket_count))?.snapshot_id();

    let mut changes = BTreeMap::new();
    let message = |bucket: &BucketId| CommitMessage::new(bucket.clone(), bucket_count);
    for Split { bucket, files, .. } in splits {
        changes.entry(bucket).or_insert_with_key(message).compact_before = files;
    }
    let snapshot = snapshot_id.map(|id| store.snapshots().get(id)).transpose()?;
    for Split { bucket, files, .. } in plan(store, snapshot.as_ref())? {
        if partitions.contains(&bucket.partition) {
            changes.entry(bucket).or_insert_with_key(message).compact_after = files;
        }
    }
    Ok((snapshot_id, changes.into_values().collect()))
}

/// The overwrite would drop any row that another job has added to these partitions, under either
/// number of buckets.
fn unchanged(splits: &[Split], bucket_count: i32) -> Vec<Precondition> {
    let mut preconditions = Vec::new();
    for splits in splits.chunk_by(|left, right| left.bucket.partition == right.bucket.partition) {
        for number in 0..bucket_count.max(splits[0].total_buckets) {
            let split = splits.binary_search_by_key(&number, |split| split.bucket.bucket).ok();
            let files = split.iter().flat_map(|&at| &splits[at].files).map(|file| file.identity());
            let bucket = BucketId { partition: splits[0].bucket.partition.clone(), bucket: number };
            preconditions.push(Precondition::BucketFiles { bucket, files: files.collect() });
        }
    }
    preconditions
}
