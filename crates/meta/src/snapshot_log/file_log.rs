use std::sync::Arc;
use std::time::Duration;

use alluvium_core::{Error, ErrorKind, Result, SnapshotIdentity};
use alluvium_format::{Snapshot, TableLayout};
use alluvium_io::{Storage, TrailingWrites};
use parking_lot::Mutex;

use super::files::finish_hints;
use super::{ChainStatus, SnapshotFiles, SnapshotLog, chain};

/// Answers that lie further apart may not be of the same state of the table.
const MAX_ROUND_TIME: Duration = Duration::from_secs(1);

/// The log of a table whose snapshot files decide: whoever creates the next one has committed.
///
/// Creating a file must fail if its name is taken. Either the store sees to that, or a lock that
/// the storage is [under](Storage::under_lock).
#[derive(Debug)]
pub struct FileLog {
    files: SnapshotFiles,
    hints: TrailingWrites,
    /// The id that it has published last, until another turns out to be the latest.
    published_id: Mutex<Option<i64>>,
}

impl FileLog {
    /// The log of the table in this directory.
    pub fn new(storage: Storage) -> Self {
        Self {
            files: SnapshotFiles::new(storage),
            hints: TrailingWrites::default(),
            published_id: Mutex::default(),
        }
    }

    /// The snapshot of this id if it is the latest, asking all that it takes at once. That is wrong
    /// only if its successor is committed, followed and expired between two of the answers.
    fn find_if_latest(&self, id: i64) -> Result<Option<Snapshot>> {
        let files = &self.files;
        let storage = files.storage();
        let clock = storage.context().clock();
        let start = clock.instant();
        let neighbours = || storage.map_together(vec![id - 1, id + 1], |own| files.has_id(own));
        let (hint, (neighbours, found)) = storage
            .together(|| files.latest_hint(), || storage.together(neighbours, || files.find(id)));
        let neighbours = neighbours.into_iter().collect::<Result<Vec<_>>>()?;
        let is_latest = hint? <= Some(id) && neighbours == [true, false];
        if is_latest && clock.since(start) < MAX_ROUND_TIME { found } else { Ok(None) }
    }

    fn as_log(&self) -> &(dyn SnapshotLog + 'static) {
        self
    }
}

impl SnapshotLog for FileLog {
    fn files(&self) -> &SnapshotFiles {
        &self.files
    }

    /// The hint may lag, lead or be garbage, so it is only a first guess.
    fn latest(&self) -> Result<Option<Snapshot>> {
        let files = &self.files;
        let published_id = *self.published_id.lock();
        if let Some(id) = published_id.filter(|id| (2..i64::MAX).contains(id)) {
            match self.find_if_latest(id)? {
                Some(snapshot) => return Ok(Some(snapshot)),
                None => _ = self.published_id.lock().take_if(|own| *own == id),
            }
        }
        // Without its parent, the hinted one could be a stray that a stalled job has left.
        if let Some(id) = files.latest_hint()?
            && !files.has_id(id.saturating_add(1))?
            && let Some(snapshot) = files.find(id)?
            && (id > 1 && files.has_id(id - 1)?)
        {
            return Ok(Some(snapshot));
        }
        let mut missing_id = None;
        // The highest can expire or be rolled back between the listing and the read.
        while let Some(id) = files.ids()?.pop() {
            if missing_id.replace(id) == Some(id) {
                return self.as_log().get(id).map(Some);
            }
            if let Some(snapshot) = files.find(id)? {
                return Ok(Some(snapshot));
            }
        }
        Ok(None)
    }

    fn check_publishing(&self) -> Result<()> {
        self.files.storage().check_creation()
    }

    fn publish(
        &self,
        table: &Arc<TableLayout>,
        snapshot: &Snapshot,
        parent: Option<&SnapshotIdentity>,
    ) -> Result<bool> {
        let unknown = |cause: &dyn std::fmt::Display| {
            let message = format!("snapshot {} may or may not be committed: {cause}", snapshot.id);
            Error::new(ErrorKind::CommitUnknown, message)
        };
        // A failure to get the lock leaves no doubt about the commit.
        let reservation = self.files.reserve()?;
        let created = self.files.create(snapshot);
        drop(reservation);
        // On a full disk, the files of a commit that is known to have failed must not stay.
        if created.is_err()
            && self.files.storage().fails_for_certain()
            && self.as_log().is_latest(parent).unwrap_or(false)
        {
            return created;
        }
        let status =
            chain::confirm(&self.files, table, snapshot, parent, created).map_err(|error| {
                unknown(&error).with_transience(error.is_transient()).caused_by(error)
            })?;
        match status {
            None => Ok(false),
            Some(ChainStatus::OnChain) => {
                *self.published_id.lock() = Some(snapshot.id);
                self.files.update_hints(snapshot.id, &self.hints);
                Ok(true)
            }
            Some(ChainStatus::Unknown) => Err(unknown(&"it expired while this job was stalled")),
            Some(ChainStatus::Stray) => Err(Error::conflict(
                "this job stalled while the table was rolled back or its snapshots expired; its commit is withdrawn",
            )),
        }
    }

    fn finish_writes(&self) {
        finish_hints(&self.hints);
    }

    fn chain_status(
        &self,
        table: &Arc<TableLayout>,
        snapshot: &Snapshot,
        parent: Option<&SnapshotIdentity>,
    ) -> Result<ChainStatus> {
        chain::status(&self.files, table, snapshot, parent)
    }

    fn roll_back(&self, target: &Snapshot) -> Result<Vec<i64>> {
        let files = &self.files;
        self.finish_writes();
        if !files.has(&target.identity())? {
            files.delete(target.id)?;
            files.create(target)?;
            files.set_earliest_hint(files.ids()?.first().copied().unwrap_or(target.id))?;
        }
        files.set_latest_hint(target.id)?;
        let mut removed = Vec::new();
        // A running job may add more meanwhile.
        loop {
            let mut later = files.ids()?;
            later.retain(|&id| id > target.id);
            if later.is_empty() {
                return Ok(removed);
            }
            // Newest first, so that those that are left are always a chain.
            for &id in later.iter().rev() {
                files.delete(id)?;
            }
            removed.extend(later);
        }
    }
}
