//! The compactions that readers depend on, for a changelog or to see rows at all, where no writer
//! will make them: after a crash between a commit's two snapshots, or after a lost compaction.

use std::sync::Arc;

use alluvium_commit::{Committer, SHARING_ADVICE};
use alluvium_core::options::ChangelogProducer;
use alluvium_core::{BucketId, Cancellation, CommitMessage, CommitOutcome, Error, Result};
use alluvium_format::TableStore;
use alluvium_write::{Checkpoint, CompactionScope, Purpose, SinkWrite, WriteJob};

const MAX_ATTEMPT_COUNT: usize = 10;

/// Compacts these buckets of a table with a key or of a queue, apart from any writer.
pub(crate) fn compact_buckets(
    store: &Arc<TableStore>,
    committer: &Committer,
    buckets: &[BucketId],
    scope: CompactionScope,
    cancellation: &Cancellation,
) -> Result<Vec<CommitMessage>> {
    let mut sink =
        SinkWrite::new(store, &WriteJob::new(committer.user(), Purpose::Compact, cancellation))?;
    buckets.iter().try_for_each(|bucket| sink.compact(bucket, scope))?;
    sink.prepare_commit(Checkpoint { id: 1, is_last: true })
}

/// Settles all buckets but those that are left out, and notes them in `outcome`.
pub(crate) fn settle(
    store: &Arc<TableStore>,
    committer: &mut Committer,
    is_left_out: impl Fn(&BucketId) -> bool,
    cancellation: &Cancellation,
    outcome: &mut CommitOutcome,
) -> Result<()> {
    let options = store.options();
    let scope = if options.changelog.producer == ChangelogProducer::FullCompaction {
        CompactionScope::Full
    } else {
        CompactionScope::Owed
    };
    let mut buckets = owing_buckets(store, |bucket| !is_left_out(bucket))?;
    for _ in 0..MAX_ATTEMPT_COUNT {
        if buckets.is_empty() {
            return Ok(());
        }
        let messages = compact_buckets(store, committer, &buckets, scope, cancellation)?;
        let settled = committer.commit_compaction(messages)?;
        outcome.compact_snapshot_id = settled.compact_snapshot_id.or(outcome.compact_snapshot_id);
        *outcome = outcome.clone().with_stale_buckets([outcome.stale_buckets(), &buckets].concat());
        buckets = owing_buckets(store, |bucket| settled.stale_buckets().contains(bucket))?;
    }
    Err(Error::conflict(format!("other jobs kept compacting first. {SHARING_ADVICE}")))
}

/// A partition that waits to be rescaled cannot be compacted.
fn owing_buckets(
    store: &TableStore,
    is_wanted: impl Fn(&BucketId) -> bool,
) -> Result<Vec<BucketId>> {
    let options = store.options();
    store.with_latest_files(|_, live| {
        let owes = |bucket: &&BucketId| {
            live.files(bucket).any(|file| options.owes_compaction(file.meta.level))
                && is_wanted(bucket)
                && live.other_bucket_count(bucket, options.bucket.count).is_none()
        };
        Ok(live.buckets().filter(owes).cloned().collect())
    })
}
