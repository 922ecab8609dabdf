//! Expiry, cleaning and rollback on request.

use std::time::Duration;

use alluvium_commit::upkeep::{self, DeletionMode, Deletions, RollbackTarget, Upkeep};
use alluvium_core::options::{Access, Retention};
use alluvium_core::{Error, Result};
use alluvium_iceberg::IcebergMetadata;
use alluvium_io::millis_of;

use crate::Table;
use crate::alter::narrowing::TypeCheck;

/// A younger file may belong to a commit that is being prepared.
const LEAST_ORPHAN_AGE: Duration = Duration::from_secs(3_600);

/// Which snapshots to expire: by default, what the table's options say.
#[derive(Debug, Clone, Copy, Default)]
#[must_use]
pub struct Expiry {
    retained_count: Option<usize>,
    age: Option<Duration>,
}

impl Expiry {
    /// Keeps this many of the newest snapshots, and without [`Self::older_than`] no others.
    pub fn retain(self, snapshot_count: usize) -> Self {
        Self { retained_count: Some(snapshot_count.max(1)), ..self }
    }

    /// Expires only snapshots that stopped being the latest at least this long ago.
    pub fn older_than(self, age: Duration) -> Self {
        Self { age: Some(age), ..self }
    }
}

impl Table {
    /// Expires old snapshots, and the tags, consumers and partitions whose time has passed. What a
    /// tag, a consumer or a branch needs stays.
    pub fn expire(&self, expiry: Expiry, mode: DeletionMode) -> Result<Deletions> {
        let mut retention =
            Retention { step_count: usize::MAX, ..self.loaded().options().upkeep.snapshots };
        if expiry.retained_count.is_some() || expiry.age.is_some() {
            retention.min_count =
                expiry.retained_count.unwrap_or(retention.min_count).min(i32::MAX as usize);
            retention.max_count =
                if expiry.age.is_some() { i32::MAX as usize } else { retention.min_count };
            retention.time = expiry.age.unwrap_or_default();
        }
        self.expire_by(retention, mode)
    }

    #[doc(hidden)]
    pub fn expire_by(&self, retention: Retention, mode: DeletionMode) -> Result<Deletions> {
        self.check_upkeep(mode)?;
        Upkeep::new(self.loaded()).expire(retention, mode)
    }

    /// Drops the partitions whose time has passed and nothing else, and returns their labels.
    #[doc(hidden)]
    pub fn expire_partitions(&self) -> Result<Vec<String>> {
        self.check_upkeep(DeletionMode::Delete)?;
        let mut deleted = Deletions::default();
        Upkeep::new(self.loaded()).expire_partitions(DeletionMode::Delete, &mut deleted)?;
        Ok(deleted.partitions)
    }

    /// Deletes the files that nothing names and that have at least this age, an hour or more.
    pub fn clean(&self, age: Duration, mode: DeletionMode) -> Result<Deletions> {
        if age < LEAST_ORPHAN_AGE && mode == DeletionMode::Delete {
            return Err(Error::invalid_argument(
                "files younger than an hour may belong to a running job; use a greater age, or ⟨force⟩ if none is running",
            ));
        }
        self.force_clean(age, mode)
    }

    /// Like [`Self::clean`] at any age. A job whose prepared files it takes will fail.
    pub fn force_clean(&self, age: Duration, mode: DeletionMode) -> Result<Deletions> {
        self.check_upkeep(mode)?;
        let now_millis = self.loaded().context().clock().now_millis();
        let cutoff_millis = now_millis.saturating_sub(millis_of(age));
        let mut deleted = upkeep::clean(self.loaded(), cutoff_millis, mode)?;
        if let Some(metadata) = IcebergMetadata::open(self.loaded().entry(), self.schema())? {
            let inside = format!("{}/", self.location());
            let files = metadata.clean(self.loaded(), cutoff_millis, mode)?;
            deleted
                .files
                .extend(files.iter().map(|own| own.strip_prefix(&inside).unwrap_or(own).into()));
        }
        Ok(deleted)
    }

    /// By its path, a catalog's table may seem to have another latest snapshot than the catalog knows.
    pub(super) fn check_upkeep(&self, mode: DeletionMode) -> Result<()> {
        self.check_support(Access::Upkeep)?;
        // The hooks go by the newest schema that has been read, which may have turned Iceberg metadata on.
        self.layout().schemas().latest()?;
        if mode == DeletionMode::Delete { self.loaded().check_changeable() } else { Ok(()) }
    }

    /// Deletes the snapshots and tags after the target, and rewinds the jobs that committed them.
    pub fn rollback(&self, target: &RollbackTarget, mode: DeletionMode) -> Result<Deletions> {
        self.check_support(Access::Upkeep)?;
        // The schema stays, so the old records must read rightly under it.
        let loaded = self.loaded().at_latest_schema()?;
        let snapshot = target.snapshot(self.loaded())?;
        loaded.check_merges_alike(&snapshot)?;
        let type_check =
            TypeCheck::new(&loaded.with_columns_of(snapshot.schema_id)?, loaded.schema());
        type_check.map_or(Ok(()), |mut check| check.of_rollback(&snapshot))?;
        upkeep::rollback(self.loaded(), target, mode)
    }
}
