//! Finds out what a job has committed. It never guesses: a wrong yes loses rows, and a wrong no
//! doubles them.

use alluvium_core::options::Access;
use alluvium_core::{Error, ErrorKind, Precondition, Result, SnapshotIdentity};
use alluvium_format::CommitKind;
use alluvium_io::unless;
use alluvium_meta::ChainStatus;

use crate::Committable;
use crate::history::History;
use crate::job::displacement::Presence;
use crate::job::entry::{Entry, Pending, Progress};
use crate::job::{JobCommit, JobRecord};
use crate::publish::publication::{new_commit_user, publish_upkeep};

const MAX_ROUND_COUNT: usize = 20;

/// What became of an intent.
enum Outcome {
    Committed,
    Lost,
    /// Its id is still free, so a stalled copy of the job could publish it yet.
    Open,
    RolledBack,
    /// Expiry has removed the snapshots that would tell.
    Hidden,
}

impl JobRecord {
    /// Reads the record, once, and finds out what became of a pending intent.
    pub(crate) fn recover(&mut self, assume_committed: Option<bool>) -> Result<Option<JobCommit>> {
        for _ in 0..MAX_ROUND_COUNT {
            if let Some((_, entry)) =
                self.current.as_ref().filter(|(_, entry)| entry.pending.is_none())
            {
                let commit = |progress: &Progress| JobCommit {
                    identifier: progress.identifier,
                    position: progress.position.clone(),
                };
                return Ok(entry.confirmed.as_ref().map(commit));
            }
            let (number, entry) = self.read()?;
            self.forgotten_id = entry.forgotten_id;
            let Some(confirmed) = self.resolve(number, &entry, assume_committed)? else { continue };
            let confirmed = self.or_later_snapshot(confirmed)?;
            let identity = |progress: &Option<Progress>| {
                progress.as_ref().map(|progress| progress.snapshot.clone())
            };
            if entry.pending.is_none() && identity(&confirmed) == identity(&entry.confirmed) {
                self.current = Some((number, entry));
            } else {
                self.append(number, confirmed, None)?;
            }
        }
        Err(Error::conflict(format!("another copy of job {:?} keeps committing", self.name)))
    }

    /// Before a rollback to `snapshot_id`: stops the job's live copies, and leaves word that its
    /// progress must be read from the snapshots, should the rollback be interrupted.
    pub(crate) fn expect_rollback(&mut self, snapshot_id: i64) -> Result<()> {
        loop {
            let (number, confirmed) = match self.recover(None) {
                Err(error) if error.kind() == ErrorKind::CommitUnknown => return Ok(()),
                // A damaged snapshot may be the very reason for the rollback.
                Err(error) if error.kind() == ErrorKind::Corrupt => match self.read()? {
                    (number, Entry { pending: Some(Pending::Intent { progress, .. }), .. }) => {
                        (number, Some(progress))
                    }
                    (number, entry) => (number, entry.confirmed),
                },
                recovered => recovered.map(|_| {
                    self.current
                        .take()
                        .map_or((0, None), |(number, entry)| (number, entry.confirmed))
                })?,
            };
            if confirmed.as_ref().is_none_or(|confirmed| confirmed.snapshot.id <= snapshot_id)
                || self.append(number, confirmed, Some(Pending::Rollback))?
            {
                return Ok(());
            }
        }
    }

    /// The job's true progress, or `None` to look again.
    fn resolve(
        &mut self,
        number: i64,
        entry: &Entry,
        assume_committed: Option<bool>,
    ) -> Result<Option<Option<Progress>>> {
        let confirmed = match &entry.pending {
            // Java may have committed under this name.
            None if number == 0 => return self.last_snapshot(0).map(Some),
            None => entry.confirmed.clone(),
            Some(Pending::Rollback) => return self.rewind(entry.confirmed.as_ref()).map(Some),
            Some(Pending::Intent { progress, parent }) => {
                match (self.outcome(&progress.snapshot, parent.as_ref())?, assume_committed) {
                    (Outcome::Committed, _) | (Outcome::Hidden, Some(true)) => {
                        Some(progress.clone())
                    }
                    (Outcome::Lost | Outcome::RolledBack, _) | (Outcome::Hidden, Some(false)) => {
                        entry.confirmed.clone()
                    }
                    (Outcome::Open, _) => return self.take_id_after(parent.clone()).map(|()| None),
                    (Outcome::Hidden, None) => return Err(self.hidden(progress)),
                }
            }
        };
        let Some(progress) = &confirmed else { return Ok(Some(None)) };
        match (self.presence(progress)?, assume_committed) {
            (Presence::Kept, _) => {}
            (Presence::Unproven, Some(true)) => self.assume_expiry(&progress.snapshot)?,
            (Presence::Unproven, _) => return Err(self.unproven(progress)),
            (Presence::Displaced, _) => {
                // What shows the loss may be gone by the next run.
                return self.append(number, confirmed, Some(Pending::Rollback)).map(|_| None);
            }
        }
        Ok(Some(confirmed))
    }

    /// On a store that lets two copies write the same file of the record, the loser's may have remained.
    fn or_later_snapshot(&self, recorded: Option<Progress>) -> Result<Option<Progress>> {
        if !self.table.storage().may_create_twice()? {
            return Ok(recorded);
        }
        let known_id = recorded.as_ref().map(|own| own.snapshot.id).or(self.forgotten_id);
        let last = self.last_snapshot(recorded.as_ref().map_or(0, |own| own.first_snapshot_id))?;
        Ok(last.filter(|own| Some(own.snapshot.id) > known_id).or(recorded))
    }

    fn outcome(
        &self,
        intended: &SnapshotIdentity,
        parent: Option<&SnapshotIdentity>,
    ) -> Result<Outcome> {
        let snapshots = self.table.snapshots();
        let latest = snapshots.latest()?.map(|latest| latest.identity());
        let Some(found) = snapshots.find(intended.id)? else {
            // Read again, as the snapshot may have come and expired since the first time.
            return Ok(match snapshots.latest()?.map(|latest| latest.identity()) {
                now if now.as_ref() == parent || now != latest && latest.as_ref() == parent => {
                    Outcome::Open
                }
                now if now.as_ref().is_none_or(|now| now.id < intended.id) => Outcome::RolledBack,
                _ => Outcome::Hidden,
            });
        };
        let is_ours = found.identity() == *intended;
        if !is_ours && snapshots.find(found.id - 1)?.is_some() {
            return Ok(Outcome::Lost);
        }
        Ok(match (is_ours, snapshots.chain_status(self.table.layout(), &found, parent)?) {
            (true, ChainStatus::OnChain) => Outcome::Committed,
            (true, ChainStatus::Stray) => {
                snapshots.files().withdraw(intended).map(|()| Outcome::Lost)?
            }
            (false, ChainStatus::OnChain) => Outcome::Lost,
            _ => Outcome::Hidden,
        })
    }

    /// Publishes an empty snapshot, so that an intent for its id can no longer come true.
    fn take_id_after(&self, parent: Option<SnapshotIdentity>) -> Result<()> {
        let empty = Committable {
            is_forced: true,
            preconditions: vec![Precondition::LatestSnapshot(parent)],
            ..Committable::default()
        };
        let table = &self.table;
        table.layout().check_support(Access::Write)?;
        table.check_publishing()?;
        let history = &mut History::new(table.context().clock());
        let published =
            publish_upkeep(table, &new_commit_user(table), history, CommitKind::Compact, empty);
        unless(ErrorKind::Conflict, published).map(drop)
    }

    fn last_snapshot(&self, first_snapshot_id: i64) -> Result<Option<Progress>> {
        let snapshots = self.table.snapshots();
        let last = snapshots.latest_of_user(snapshots.latest()?.as_ref(), &self.name)?;
        Ok(last.map(|snapshot| Progress::of(&snapshot, first_snapshot_id)))
    }

    /// The job's progress in a table that may have been rolled back.
    fn rewind(&self, recorded: Option<&Progress>) -> Result<Option<Progress>> {
        let first_snapshot_id = recorded.map_or(0, |recorded| recorded.first_snapshot_id);
        let last = self.last_snapshot(first_snapshot_id)?;
        // A rollback to a tag that was interrupted has left a gap, and nothing before it was searched.
        let ids = self.table.snapshots().ids()?;
        let unbroken = ids.chunk_by(|earlier, later| earlier + 1 == *later).next_back();
        let earliest_id = unbroken.map_or(1, |ids| ids[0]);
        if last.is_some() || earliest_id == 1 || earliest_id < first_snapshot_id {
            return Ok(last);
        }
        Err(Error::new(
            ErrorKind::CommitUnknown,
            format!(
                "the table was rolled back to before job {:?}'s last commit, or that was overwritten. Its earlier snapshots have \
             expired, so its position is unknown; start a job of another name with the input that is missing",
                self.name
            ),
        ))
    }

    fn unproven(&self, last: &Progress) -> Error {
        Error::new(
            ErrorKind::CommitUnknown,
            format!(
                "another engine may have overwritten or rolled back job {:?}'s last commit, snapshot {}. That id has \
                 expired, so its position is unknown; if that commit's rows are in the table, pass \
                 ⟨assume-committed: true⟩, and otherwise start a job of another name with the input that is missing",
                self.name, last.snapshot.id
            ),
        )
    }

    fn hidden(&self, intended: &Progress) -> Error {
        Error::new(
            ErrorKind::CommitUnknown,
            format!(
                "job {:?} stopped while publishing its commit {} as snapshot {}, which has expired since, so the \
             outcome is unknown; look for that commit's rows in the table, and pass ⟨assume-committed: true⟩ or false",
                self.name, intended.identifier, intended.snapshot.id
            ),
        )
    }
}
