//! The upkeep that follows commits, in Java's order: tags, partitions, consumers, snapshots.

use alluvium_core::PartitionsInUse;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use alluvium_core::options::{Access, Retention, TagTrigger};
use alluvium_core::{BinaryRow, ErrorKind, Result};
use alluvium_io::millis_of;
use alluvium_meta::LoadedTable;

use super::automatic_tags::AutomaticTags;
use super::expiry::SnapshotExpiry;
use super::rollback::ROLLBACK_CONSUMER;
use super::{DeletionMode, Deletions, delete_tag, partition_expiry};
use crate::Committer;

/// Listing the tags would be a quarter of the waiting of commits that follow each other closely.
const MIN_TAG_CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// One job's upkeep of one table.
#[derive(Debug)]
pub struct Upkeep {
    table: Arc<LoadedTable>,
    expiry: SnapshotExpiry,
    automatic_tags: Option<AutomaticTags>,
    last_partition_check: Option<Instant>,
    last_tag_check: Option<Instant>,
    /// The partitions that were written since the last check. An assigner in another process may still
    /// have their indexes loaded.
    indexed_partitions: HashSet<BinaryRow>,
    partitions_in_use: PartitionsInUse,
}

impl Upkeep {
    /// Keep it from commit to commit: what it remembers spares most of them any listing.
    pub fn new(table: &Arc<LoadedTable>) -> Self {
        Self {
            table: table.clone(),
            expiry: SnapshotExpiry::new(table),
            automatic_tags: table.options().upkeep.automatic_tags.clone().map(AutomaticTags::new),
            last_partition_check: None,
            last_tag_check: None,
            indexed_partitions: HashSet::new(),
            partitions_in_use: PartitionsInUse::default(),
        }
    }

    /// Whether an automatic tag is waiting for a snapshot, even an empty one.
    pub fn wants_snapshot(&self) -> bool {
        let now_millis = self.table.context().clock().now_millis();
        self.automatic_tags.as_ref().is_some_and(|tags| tags.is_due(now_millis))
    }

    /// Notes partitions whose hash index the job relies on.
    pub fn spare(&mut self, partitions: impl Iterator<Item = BinaryRow>) {
        if self.table.options().upkeep.partitions.is_some() {
            self.indexed_partitions.extend(partitions);
        }
    }

    /// The partitions that it spares for assigners in this process.
    pub fn partitions_in_use(&self) -> &PartitionsInUse {
        &self.partitions_in_use
    }

    /// Does what is due after snapshot `latest_id`, or after a checkpoint without one. A failure
    /// harms no commit, so it is logged.
    pub fn after_commit(
        &mut self,
        committer: &mut Committer,
        latest_id: Option<i64>,
        is_end_of_input: bool,
    ) {
        if let Err(error) = self.follow_schema(committer, is_end_of_input) {
            tracing::warn!("nothing is expired: {error}");
            return;
        }
        let table = self.table.clone();
        let deleted = &mut Deletions::default();
        let warn = |what: &str, result: Result<()>| {
            _ = result.inspect_err(|error| tracing::warn!("{what} failed: {error}"))
        };
        if let Some(tags) =
            self.automatic_tags.as_mut().filter(|_| latest_id.is_some() || is_end_of_input)
        {
            warn("automatic tagging", tags.run(&table, is_end_of_input, deleted));
        }
        if self.is_partition_check_due(is_end_of_input) {
            self.last_partition_check = Some(table.context().clock().instant());
            let written = std::mem::take(&mut self.indexed_partitions);
            let expired = self.partitions_in_use.while_unchanged(|mut spared| {
                spared.extend(written);
                spared.retain(|_| !is_end_of_input);
                partition_expiry::run(&table, committer, &spared, DeletionMode::Delete, deleted)
            });
            warn("partition expiry", expired);
        }
        let Some(latest_id) = latest_id else { return };
        let clock = table.context().clock();
        if is_end_of_input
            || self.last_tag_check.is_none_or(|last| clock.since(last) >= MIN_TAG_CHECK_INTERVAL)
        {
            self.last_tag_check = Some(clock.instant());
            warn("tag expiry", self.expire_tags(DeletionMode::Delete, deleted));
        }
        warn("consumer expiry", self.expire_consumers(DeletionMode::Delete, deleted));
        let retention = table.options().upkeep.snapshots;
        // Until the job's record has its outcome, only the snapshot can tell that.
        if !self.expiry.is_quiet(retention, latest_id) && committer.finish_writes() {
            warn(
                "snapshot expiry",
                self.expire_snapshots(retention, DeletionMode::Delete, deleted),
            );
        }
    }

    /// A job that runs for months must not delete by a retention that has been changed since.
    fn follow_schema(&mut self, committer: &Committer, is_end_of_input: bool) -> Result<()> {
        if committer.last_schema_id() <= Some(self.table.schema().id)
            && !self.is_partition_check_due(is_end_of_input)
        {
            return Ok(());
        }
        let latest = self.table.at_latest_schema()?;
        if latest.schema().id != self.table.schema().id {
            latest.layout().check_support(Access::Upkeep)?;
            let indexed_partitions = std::mem::take(&mut self.indexed_partitions);
            let partitions_in_use = self.partitions_in_use.clone();
            *self = Self { indexed_partitions, partitions_in_use, ..Self::new(&latest) };
        }
        Ok(())
    }

    fn is_partition_check_due(&self, is_end_of_input: bool) -> bool {
        self.table.options().upkeep.partitions.as_ref().is_some_and(|options| {
            self.last_partition_check.is_none_or(|last| {
                self.table.context().clock().since(last) >= options.check_interval
            }) || is_end_of_input && options.checks_at_end_of_input
        })
    }

    /// Expires all that is due now, with this retention for snapshots.
    pub fn expire(&mut self, retention: Retention, mode: DeletionMode) -> Result<Deletions> {
        let mut deleted = Deletions::default();
        match self.expire_all(retention, mode, &mut deleted) {
            // New tags and the dropping of partitions need room, which a full store gets this way.
            Err(error) if error.kind() == ErrorKind::Io && !error.is_transient() => {
                self.expire_consumers(mode, &mut deleted)?;
                self.expire_snapshots(retention, mode, &mut deleted)?;
                self.expire_all(retention, mode, &mut deleted)?;
            }
            expired => expired?,
        }
        self.tell_of_consumers(retention)?;
        Ok(deleted)
    }

    fn expire_all(
        &mut self,
        retention: Retention,
        mode: DeletionMode,
        deleted: &mut Deletions,
    ) -> Result<()> {
        if let Some(tags) = self.automatic_tags.as_mut().filter(|_| mode == DeletionMode::Delete) {
            tags.run(&self.table, false, deleted)?;
        }
        self.expire_tags(mode, deleted)?;
        self.expire_partitions(mode, deleted)?;
        self.expire_consumers(mode, deleted)?;
        self.expire_snapshots(retention, mode, deleted)
    }

    /// Drops the partitions that are due now.
    pub fn expire_partitions(&self, mode: DeletionMode, deleted: &mut Deletions) -> Result<()> {
        if self.table.options().upkeep.partitions.is_none() {
            return Ok(());
        }
        let mut committer = Committer::new(&self.table, None)?;
        partition_expiry::run(&self.table, &mut committer, &HashSet::new(), mode, deleted)
    }

    fn expire_snapshots(
        &mut self,
        retention: Retention,
        mode: DeletionMode,
        deleted: &mut Deletions,
    ) -> Result<()> {
        self.expiry.first_untagged_id =
            self.automatic_tags.as_ref().and_then(|tags| tags.first_untagged_id);
        self.expiry.run(retention, mode, deleted)
    }

    /// At the end of a `write-only` job, whose compactor cannot know where a batch ends.
    pub fn tag_batch(table: &Arc<LoadedTable>) {
        let options = table.options().upkeep.automatic_tags.clone();
        let tag = |options| {
            table.layout().option_faults().check(Access::Upkeep, true)?;
            AutomaticTags::new(options).run(table, true, &mut Deletions::default())
        };
        if let Some(options) = options.filter(|options| options.trigger == TagTrigger::Batch)
            && let Err(error) = tag(options)
        {
            tracing::warn!("automatic tagging failed: {error}");
        }
    }

    fn tell_of_consumers(&self, retention: Retention) -> Result<()> {
        let ids = self.table.snapshots().ids()?;
        for consumer in self.table.consumers().all()? {
            if ids.len() > retention.min_count && ids.first() >= Some(&consumer.next_snapshot_id) {
                tracing::warn!(
                    "consumer {:?} keeps the snapshots from {} on",
                    consumer.id,
                    consumer.next_snapshot_id
                );
            }
        }
        Ok(())
    }

    fn expire_tags(&self, mode: DeletionMode, deleted: &mut Deletions) -> Result<()> {
        if !self.table.options().upkeep.expires_tags {
            return Ok(());
        }
        let tags = self.table.tags().all()?;
        let now = self.table.context().clock().local_time();
        let mut expired =
            tags.iter().filter(|tag| tag.expiry_time().is_some_and(|time| time < now));
        expired.try_for_each(|tag| delete_tag(&self.table, tag, mode, deleted))
    }

    fn expire_consumers(&self, mode: DeletionMode, deleted: &mut Deletions) -> Result<()> {
        let Some(lifetime) = self.table.options().upkeep.consumer_lifetime else { return Ok(()) };
        for consumer in self
            .table
            .consumers()
            .all()?
            .into_iter()
            .filter(|consumer| consumer.id != ROLLBACK_CONSUMER)
        {
            if self.table.context().clock().now_millis() - consumer.modified_millis
                > millis_of(lifetime)
            {
                if mode == DeletionMode::Delete {
                    self.table.consumers().delete(&consumer.id)?;
                }
                deleted.consumers.push(consumer.id);
            }
        }
        Ok(())
    }
}
