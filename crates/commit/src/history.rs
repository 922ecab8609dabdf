use std::time::{Duration, Instant};

use alluvium_core::SnapshotIdentity;
use alluvium_format::{CommitKind, Snapshot};
use alluvium_io::Clock;

/// What a committer remembers of its own snapshots.
#[derive(Debug)]
pub(crate) struct History {
    pub last: Option<SnapshotIdentity>,
    /// The last that is no compaction. Java may roll one of those back to make room for its commit.
    pub last_with_rows: Option<SnapshotIdentity>,
    /// Whether another job committed between this one's last two snapshots.
    has_rival: bool,
    clock: Clock,
    last_time: Instant,
    /// The schema of the last snapshot that this process published.
    pub schema_id: Option<i64>,
    /// Up to this snapshot, no other job has added rows unnoticed.
    pub checked_id: Option<i64>,
}

impl History {
    pub(crate) fn new(clock: &Clock) -> Self {
        Self {
            last: None,
            last_with_rows: None,
            has_rival: false,
            clock: clock.clone(),
            last_time: clock.instant(),
            schema_id: None,
            checked_id: None,
        }
    }

    pub(crate) fn note(&mut self, snapshot: &Snapshot, was_guarded: bool) {
        if was_guarded || self.checked_id == Some(snapshot.id - 1) {
            self.checked_id = Some(snapshot.id);
        }
        self.has_rival = self.last.as_ref().is_some_and(|last| last.id + 1 != snapshot.id);
        self.last = Some(snapshot.identity());
        if snapshot.commit_kind != CommitKind::Compact {
            self.last_with_rows = Some(snapshot.identity());
        }
        self.last_time = self.clock.instant();
        self.schema_id = Some(snapshot.schema_id);
    }

    /// Takes over from an earlier run of the job, whose prepared commits it may be given.
    pub(crate) fn resume(&mut self, last: &SnapshotIdentity) {
        if self.last.is_none() {
            self.last = Some(last.clone());
            self.last_with_rows = Some(last.clone());
            self.checked_id = Some(last.id);
        }
    }

    /// The committer's last snapshot, if that is likely to be the table's latest still.
    pub(crate) fn likely_latest(&self) -> Option<&SnapshotIdentity> {
        self.last.as_ref().filter(|_| !self.has_rival)
    }

    pub(crate) fn idle_time(&self) -> Duration {
        self.clock.since(self.last_time)
    }
}
