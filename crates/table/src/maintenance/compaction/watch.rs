//! A compaction that goes on in rounds, beside the table's writers.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, Instant};

use alluvium_core::{ErrorKind, Result};

use super::{Compaction, CompactionReport, Service};

const CANCELLATION_CHECK_INTERVAL: Duration = Duration::from_millis(50);

/// One table's rounds, for a caller that takes several tables in turn.
pub struct CompactionWatch {
    compaction: Compaction,
    service: Service,
}

impl CompactionWatch {
    /// Compacts the buckets that have changed since the last round, and returns the report of a commit.
    /// A failure that the next round may get past is only logged.
    pub fn round(&mut self) -> Result<Option<CompactionReport>> {
        let error = match self.compaction.watch_round(&mut self.service) {
            Ok(report) => return Ok(report.snapshot_id.is_some().then_some(report)),
            Err(error) => error,
        };
        if !matches!(error.kind(), ErrorKind::Conflict | ErrorKind::Io | ErrorKind::CommitUnknown) {
            return Err(error);
        }
        let table = self.compaction.table.name();
        tracing::warn!(table, "compaction will be tried again: {error}");
        self.service.seen.clear();
        if !error.is_transient() && error.kind() == ErrorKind::Io {
            // On a full disk no compaction succeeds until expiry has made room.
            self.compaction.keep_up(&mut self.service);
        }
        Ok(None)
    }
}

impl std::fmt::Debug for CompactionWatch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("CompactionWatch")
            .field("compaction", &self.compaction)
            .finish_non_exhaustive()
    }
}

impl Compaction {
    /// Compacts the buckets that change, looking for them every `interval`, until it is cancelled.
    /// It outlasts conflicts and failures of the store, and follows changes of the schema.
    pub fn watch(
        self,
        interval: Duration,
        mut on_commit: impl FnMut(&CompactionReport),
    ) -> Result<()> {
        let cancellation = self.cancellation.clone();
        let mut watch = self.start_watch()?;
        loop {
            let start = Instant::now();
            match watch.round() {
                Ok(Some(report)) => on_commit(&report),
                Ok(None) => {}
                Err(error) if error.kind() == ErrorKind::Cancelled => return Ok(()),
                Err(error) => return Err(error),
            }
            while cancellation.check().is_ok() && start.elapsed() < interval {
                std::thread::sleep(CANCELLATION_CHECK_INTERVAL.min(interval));
            }
            if cancellation.check().is_err() {
                return Ok(());
            }
        }
    }

    /// Like [`Self::watch`], but leaves it to the caller when each round is made.
    #[doc(hidden)]
    pub fn start_watch(self) -> Result<CompactionWatch> {
        Ok(CompactionWatch { service: self.service()?, compaction: self })
    }

    fn watch_round(&mut self, service: &mut Service) -> Result<CompactionReport> {
        let table = self.table.at_latest_schema()?;
        if table.schema().id != self.table.schema().id {
            self.table = table;
            *service = self.service()?;
        }
        let mut all_bucket_files = self.selected_splits()?;
        let seen = std::mem::take(&mut service.seen);
        let bucket_count = self.table.loaded().options().bucket.count;
        service.round_number += 1;
        let is_full_due = self.is_full_due(service);
        let top_level = self.table.loaded().options().compaction.level_count - 1;
        all_bucket_files.retain(|bucket_files| {
            let mut hasher = DefaultHasher::new();
            for file in &bucket_files.files {
                (file.level, &file.file_name).hash(&mut hasher);
            }
            service.seen.insert(bucket_files.bucket.clone(), hasher.finish());
            // A partition that waits to be rescaled must not stop the others.
            (seen.get(&bucket_files.bucket) != Some(&hasher.finish())
                || is_full_due && bucket_files.files.iter().any(|file| file.level < top_level))
                && (bucket_count < 0 || bucket_files.total_buckets == bucket_count)
        });
        let (report, lost_count) = self.round(service, all_bucket_files)?;
        if lost_count > 0 {
            service.seen.clear();
        }
        Ok(report)
    }
}
