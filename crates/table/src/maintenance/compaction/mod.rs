mod tasks;
pub(crate) mod watch;

use std::collections::HashMap;
use std::sync::Arc;

use alluvium_commit::upkeep::Upkeep;
use alluvium_commit::{Committer, SHARING_ADVICE};
use alluvium_core::options::{Access, TableKind};
use alluvium_core::{BucketId, Cancellation, CommitMessage, DataFileMeta, Error, Result};
use alluvium_meta::{BucketFiles, Scope};
use alluvium_write::{AppendCoordinator, CompactionScope};

use super::required_compaction::compact_buckets;
use super::rescale;
use crate::Table;

/// What to compact: by default, whatever the table's compaction options call for in any bucket.
/// It also compacts a `write-only` table, and does the upkeep that its writers leave undone.
#[derive(Debug, Clone)]
#[must_use]
pub struct Compaction {
    table: Table,
    scope: CompactionScope,
    partitions: Vec<Vec<(String, String)>>,
    cancellation: Cancellation,
}

/// What a compaction did.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct CompactionReport {
    /// The new snapshot, unless there was nothing to do.
    pub snapshot_id: Option<i64>,
    /// The buckets that changed.
    pub bucket_count: usize,
    /// The files that went in.
    pub file_count_before: usize,
    /// The files that came out.
    pub file_count_after: usize,
    /// The size of the files that went in.
    pub size_bytes_before: u64,
    /// The size of the files that came out.
    pub size_bytes_after: u64,
}

/// What lasts from one round to the next, while the table's schema does.
struct Service {
    committer: Committer,
    upkeep: Option<Upkeep>,
    /// A hash of each bucket's files when it was last looked at.
    seen: HashMap<BucketId, u64>,
    /// Stands in for a commit identifier. A single run is round 0.
    round_number: i64,
}

impl Compaction {
    pub(crate) fn new(table: Table) -> Self {
        let cancellation = Cancellation::default();
        Self { table, scope: CompactionScope::Required, partitions: Vec::new(), cancellation }
    }

    /// Merges each bucket into one sorted run, dropping deleted rows. Without a key, joins all
    /// small files.
    pub fn full(mut self) -> Self {
        self.scope = CompactionScope::Full;
        self
    }

    /// Selects the partitions whose columns have these values, given as text. Call it again to
    /// select more. In a cross-partition table with deletion vectors or a lookup changelog, level 0
    /// of the others is compacted too if keys may have moved.
    pub fn partition(
        mut self,
        values: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        self.partitions
            .push(values.into_iter().map(|(name, text)| (name.into(), text.into())).collect());
        self
    }

    /// Lets another thread stop it.
    pub fn cancellation(mut self, cancellation: Cancellation) -> Self {
        self.cancellation = cancellation;
        self
    }

    /// Compacts, and commits the result as one snapshot. If another job compacts a bucket first,
    /// the other buckets are committed and the result is an [`ErrorKind::Conflict`](crate::ErrorKind::Conflict).
    pub fn run(self) -> Result<CompactionReport> {
        let mut service = self.service()?;
        // There may be nothing to compact, and no commit to make up for a crash before a hook.
        alluvium_commit::notify_hooks(self.table.loaded());
        let all_bucket_files = self.existing_splits()?;
        self.round(&mut service, all_bucket_files).and_then(unless_lost)
    }

    /// Instead of compacting, rewrites the partitions whose number of buckets is not the table's
    /// `bucket`, as one OVERWRITE snapshot.
    pub fn rescale(mut self) -> Result<CompactionReport> {
        self.table = self.table.at_latest_schema()?;
        self.table.check_support(Access::Write)?;
        rescale::deliver_changelog(&self.table, &self.existing_splits()?, &self.cancellation)?;
        let all_bucket_files = self.existing_splits()?;
        // The rows are written again, and would lose any column that this schema lacks.
        let table = self.table.at_latest_schema()?;
        let (snapshot_id, changes) = rescale::run(&table, all_bucket_files, &self.cancellation)?;
        Ok(CompactionReport { snapshot_id, ..CompactionReport::of(&changes) })
    }

    fn service(&self) -> Result<Service> {
        self.table.check_support(Access::Write)?;
        let upkeep = self
            .table
            .check_support(Access::Upkeep)
            .inspect_err(|error| tracing::warn!("nothing is expired: {error}"));
        let loaded = self.table.loaded();
        Ok(Service {
            committer: Committer::new(loaded, None)?,
            upkeep: upkeep.ok().map(|()| Upkeep::new(loaded)),
            seen: HashMap::new(),
            round_number: 0,
        })
    }

    /// Compacts once, and returns how many buckets' compactions were lost.
    fn round(
        &self,
        service: &mut Service,
        all_bucket_files: Vec<BucketFiles>,
    ) -> Result<(CompactionReport, usize)> {
        let buckets =
            all_bucket_files.into_iter().map(|bucket_files| bucket_files.bucket).collect();
        let messages = self.compact(service, buckets)?;
        self.publish(service, messages)
    }

    fn compact(&self, service: &Service, buckets: Vec<BucketId>) -> Result<Vec<CommitMessage>> {
        let loaded = self.table.loaded();
        let scope = if self.is_full_due(service) { CompactionScope::Full } else { self.scope };
        if self.table.kind() != TableKind::Append {
            return compact_buckets(
                loaded,
                &service.committer,
                &buckets,
                scope,
                &self.cancellation,
            );
        }
        let mut coordinator = AppendCoordinator::new(loaded, &self.cancellation);
        coordinator.notice(buckets);
        coordinator.start(scope)?;
        coordinator.collect(true)
    }

    fn publish(
        &self,
        service: &mut Service,
        mut messages: Vec<CommitMessage>,
    ) -> Result<(CompactionReport, usize)> {
        let outcome = service.committer.commit_compaction(messages.clone())?;
        messages.retain(|message| !outcome.stale_buckets().contains(&message.bucket));
        self.keep_up(service);
        Ok((
            CompactionReport {
                snapshot_id: outcome.snapshot_id(),
                ..CompactionReport::of(&messages)
            },
            outcome.stale_buckets().len(),
        ))
    }

    fn keep_up(&self, service: &mut Service) {
        if let Some(upkeep) = &mut service.upkeep {
            let latest = self.table.loaded().snapshots().latest().ok().flatten();
            upkeep.after_commit(&mut service.committer, latest.map(|latest| latest.id), false);
        }
    }

    fn is_full_due(&self, service: &Service) -> bool {
        let interval_count = self.table.loaded().options().compaction.full_interval_count;
        interval_count.is_some_and(|count| service.round_number % count == 0)
    }

    fn existing_splits(&self) -> Result<Vec<BucketFiles>> {
        match self.selected_splits()? {
            all_bucket_files if all_bucket_files.is_empty() && !self.partitions.is_empty() => {
                Err(Error::not_found(format!("table {} has no such partition", self.table.name())))
            }
            all_bucket_files => Ok(all_bucket_files),
        }
    }

    fn selected_splits(&self) -> Result<Vec<BucketFiles>> {
        let filters = self
            .partitions
            .iter()
            .map(|values| self.table.partition_filter(values))
            .collect::<Result<Vec<_>>>()?;
        self.table.loaded().with_latest(|version| {
            let mut selected = Vec::new();
            for bucket in version.buckets(Scope::All)? {
                let verdicts = filters.iter().map(|filter| filter.selects(&bucket.partition));
                if filters.is_empty() || verdicts.collect::<Result<Vec<_>>>()?.contains(&true) {
                    selected.push(version.bucket(&bucket)?);
                }
            }
            selected.retain(|bucket| !bucket.files.is_empty());
            Ok(selected)
        })
    }
}

fn unless_lost((report, lost_count): (CompactionReport, usize)) -> Result<CompactionReport> {
    match lost_count {
        0 => Ok(report),
        _ => Err(Error::conflict(format!(
            "another job changed {lost_count} of the buckets first, so their compaction is dropped. {SHARING_ADVICE}"
        ))),
    }
}

impl CompactionReport {
    fn of(messages: &[CommitMessage]) -> Self {
        let before = || messages.iter().flat_map(|message| &message.compact_before);
        let after = || messages.iter().flat_map(|message| &message.compact_after);
        let size = |file: &Arc<DataFileMeta>| file.file_size_bytes;
        Self {
            snapshot_id: None,
            bucket_count: messages.len(),
            file_count_before: before().count(),
            file_count_after: after().count(),
            size_bytes_before: before().map(size).sum(),
            size_bytes_after: after().map(size).sum(),
        }
    }
}
