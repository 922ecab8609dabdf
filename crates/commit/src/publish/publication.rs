//! Publishes one snapshot:
//!
//! 1. Check the changes against the latest snapshot. Drop a lost compaction, renumber rows that
//!    another writer's would hide, and check again.
//! 2. Write the manifests, and make sure that no cleaner has taken the files for orphans.
//! 3. Note the intent in the job's record.
//! 4. Give the snapshot to the table's log. If another job was faster, take the catalog's lock, if
//!    there is one, and go back to 1. A job that commits without a pause would otherwise always win.
//! 5. Confirm it in the record, and tell the hooks.
//!
//! A job that has been committing alone takes its own last snapshot for the latest in step 1, and
//! makes sure of that in step 2. All requests of that step go out at once, so a snapshot waits for
//! three in a row: those, its own creation, and the look at its parent. A job's record adds two.
//!
//! An error in step 4 can hide the outcome, and then nothing is deleted.

use std::sync::Arc;
use std::time::Duration;

use alluvium_core::{CommitOutcome, Error, ErrorKind, Precondition, Result, SnapshotIdentity};
use alluvium_format::{CommitKind, ManifestMeta, NewManifests, Snapshot};
use alluvium_io::{Backoff, RetryPolicy};
use alluvium_meta::{LoadedTable, TableVersion};

use super::draft::Draft;
use super::next_snapshot::{NextSnapshot, latest_schema_id, set_schema};
use super::renumbering::{self, Renumbering};
use super::{hooks, moved_keys};
use crate::Committable;
use crate::checks::conflicts::{self, SHARING_ADVICE};
use crate::checks::preconditions::{self, TableState};
use crate::checks::{orphan_guard, repeats, row_level_change};
use crate::history::History;
use crate::job::JobRecord;

/// How often a commit may be renumbered, or lose a compaction.
const MAX_AMENDMENT_COUNT: u32 = 64;
/// Java's batch jobs commit under this identifier.
const BATCH_IDENTIFIER: i64 = i64::MAX;

pub(crate) struct Publication<'a, 'd> {
    pub table: &'a Arc<LoadedTable>,
    pub user: &'a str,
    pub kind: CommitKind,
    pub draft: &'a mut Draft<'d>,
    pub history: &'a mut History,
    pub record: Option<&'a mut JobRecord>,
}

/// What the latest snapshot means for the commit.
enum Verdict {
    Fits(Box<NextSnapshot>),
    /// These messages' compactions are lost.
    Drop(Vec<usize>),
    Renumber(Vec<Renumbering>),
}

/// How an attempt knows that it builds on the latest snapshot.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Parent {
    Read,
    Assumed,
}

/// The manifests that no snapshot names yet.
struct Unpublished<'a> {
    /// The manifests of the commit's own files, which serve every attempt until the files change.
    own: Option<Vec<ManifestMeta>>,
    of_commit: NewManifests<'a>,
    of_attempt: NewManifests<'a>,
}

impl Publication<'_, '_> {
    /// Returns the new snapshot's id, unless there is no compaction left to publish.
    pub(crate) fn publish(mut self) -> Result<Option<i64>> {
        let layout = self.table.layout();
        let mut unpublished = Unpublished {
            own: None,
            of_commit: NewManifests::new(layout),
            of_attempt: NewManifests::new(layout),
        };
        let result = self.attempt_until_published(&mut unpublished);
        if let Ok(Some(_)) = result {
            hooks::notify(self.table);
        }
        if result.as_ref().is_err_and(|error| error.kind() != ErrorKind::CommitUnknown) {
            unpublished.of_commit.discard();
            unpublished.of_attempt.discard();
            self.record_outcome(false);
        }
        if let (Err(error), Some(record)) = (&result, &mut self.record)
            && error.kind() == ErrorKind::Conflict
            && let Err(error) = record.record_any_loss()
        {
            tracing::info!("the job's record is left as it is: {error}");
        }
        result
    }

    fn attempt_until_published(&mut self, unpublished: &mut Unpublished) -> Result<Option<i64>> {
        let table = self.table;
        let options = &table.options().commit;
        let policy = RetryPolicy {
            max_retry_count: options.max_retry_count as usize,
            timeout: options.timeout.unwrap_or(Duration::MAX),
            first_wait: options.min_retry_wait,
            longest_wait: options.max_retry_wait,
        };
        let mut backoff = Backoff::new(table.context(), policy);
        let mut amendment_count = 0;
        let mut reservation = None;
        let mut assumed = self.history.likely_latest().and_then(|last| table.kept_version(last));
        while amendment_count < MAX_AMENDMENT_COUNT {
            if self.kind == CommitKind::Compact
                && !self.draft.has_compaction()
                && !self.draft.commit.is_forced
            {
                self.record_outcome(false);
                return Ok(None);
            }
            if let Some(version) = assumed.take()
                // Only the real latest snapshot may have a commit refused or amended.
                && let Ok(Verdict::Fits(next)) = self.judge(&version)
            {
                if let Some(id) = self.attempt(*next, Parent::Assumed, unpublished)? {
                    return Ok(Some(id));
                }
                unpublished.of_attempt.discard();
            }
            match table.with_latest(|version| self.judge(version))? {
                Verdict::Fits(next) => {
                    if let Some(id) = self.attempt(*next, Parent::Read, unpublished)? {
                        return Ok(Some(id));
                    }
                    drop(reservation.take());
                    unpublished.of_attempt.discard();
                    if !backoff.wait() {
                        break;
                    }
                    reservation = table.snapshots().files().reserve()?;
                    continue;
                }
                Verdict::Drop(messages) => {
                    for message in messages {
                        self.draft.drop_compaction(message);
                    }
                }
                Verdict::Renumber(renumberings) => {
                    // Others must not wait while files are written.
                    let was_reserved = reservation.take().is_some();
                    for renumbering in renumberings {
                        renumbering.apply(table.layout(), self.draft, amendment_count)?;
                    }
                    if was_reserved {
                        reservation = table.snapshots().files().reserve()?;
                    }
                }
            }
            unpublished.own = None;
            unpublished.of_commit.discard();
            amendment_count += 1;
        }
        Err(Error::conflict(format!(
            "other jobs kept committing first; raise 'commit.max-retries' or 'commit.timeout'. {SHARING_ADVICE}"
        )))
    }

    fn record_outcome(&mut self, is_committed: bool) {
        if let Some(record) = &mut self.record {
            record.record_outcome(is_committed);
        }
    }

    fn judge(&self, version: &TableVersion) -> Result<Verdict> {
        let commit = &self.draft.commit;
        let state = TableState { table: self.table, history: self.history, version };
        state.check_not_replaced()?;
        // Until a rebuilt table has its rows, its files are of another key than its schema.
        if let Some(latest) = state.latest().filter(|_| commit.overwrite.is_none()) {
            self.table.check_keyed_alike(latest)?;
        }
        if self.record.is_some() || !commit.preconditions.is_empty() {
            state.check_not_rolled_back()?;
        }
        if let Some(record) = &self.record {
            state.check_not_displaced(record)?;
        }
        if let Some(record) = &self.record
            && self.table.storage().may_create_twice()?
        {
            state.check_no_other_copy(self.user, record.known_snapshot_id())?;
        }
        preconditions::check(&state, &commit.preconditions)?;
        repeats::check(&state, &commit.preconditions)?;
        if let Some(row_level_change) = &commit.row_level_change {
            row_level_change::check(&state, row_level_change, &commit.messages)?;
        }
        let entries = self.draft.entries(self.kind);
        conflicts::check_not_committed(version, &entries, self.kind)?;
        if self.kind == CommitKind::Compact {
            let lost = conflicts::lost_compactions(version, &commit.messages)?;
            if !lost.is_empty() {
                return Ok(Verdict::Drop(lost));
            }
            let premature = moved_keys::premature_compactions(&state, &commit.messages)?;
            if !premature.is_empty() {
                return Ok(Verdict::Drop(premature));
            }
        } else if commit.overwrite.is_none() {
            conflicts::check_bucket_counts(version, &commit.messages)?;
            let renumberings = renumbering::plan(version, &commit.messages)?;
            if !renumberings.is_empty() {
                return Ok(Verdict::Renumber(renumberings));
            }
        }
        Ok(Verdict::Fits(NextSnapshot::plan(version, self.kind, self.draft, entries)?.into()))
    }

    /// `None` if another job was faster.
    fn attempt(
        &mut self,
        next: NextSnapshot,
        knowledge: Parent,
        unpublished: &mut Unpublished,
    ) -> Result<Option<i64>> {
        let table = self.table;
        let parent = next.parent.snapshot().map(Snapshot::identity);
        let own = match &mut unpublished.own {
            Some(own) => own,
            none => none.insert(unpublished.of_commit.write_entries(&next.entries)?),
        };
        let file_count = next.entries.len();
        let commit = &self.draft.commit;
        let (mut snapshot, manifests) =
            match next.write(self.user, commit, own, &mut unpublished.of_attempt) {
                // The manifests that it was merging have expired meanwhile.
                Err(error)
                    if error.kind() == ErrorKind::NotFound
                        && !table.snapshots().is_latest(parent.as_ref())? =>
                {
                    return Ok(None);
                }
                written => written?,
            };
        let Some(schema_id) = self.check_table(parent.as_ref(), knowledge)? else {
            return Ok(None);
        };
        set_schema(&mut snapshot, schema_id);
        unpublished.of_commit.wait()?;
        unpublished.of_attempt.wait()?;
        let id = snapshot.id;
        if let Some(record) = &mut self.record {
            record.intend(&snapshot, parent.clone())?;
        }
        if !table.snapshots().publish(table.layout(), &snapshot, parent.as_ref())? {
            return Ok(None);
        }
        self.record_outcome(true);
        let is_guard = |precondition: &Precondition| {
            matches!(precondition, Precondition::NoOtherWriter { .. })
        };
        self.history.note(&snapshot, self.draft.commit.preconditions.iter().any(is_guard));
        tracing::info!("snapshot {id}: {:?} of {file_count} files", self.kind);
        let mut contents = unpublished.of_commit.take_contents();
        contents.extend(unpublished.of_attempt.take_contents());
        table.note_published(snapshot, manifests, contents);
        Ok(Some(id))
    }

    /// Returns the latest schema's id, unless an assumed parent is not the latest snapshot.
    fn check_table(
        &self,
        parent: Option<&SnapshotIdentity>,
        knowledge: Parent,
    ) -> Result<Option<i64>> {
        let table = self.table;
        let storage = table.storage();
        let commit = &self.draft.commit;
        let idle_time = self.history.idle_time();
        let schema_id = || latest_schema_id(table.layout());
        let guard = || orphan_guard::check(table.layout(), commit, self.kind, idle_time);
        let ((schema_id, guarded), is_latest) = storage.together(
            || storage.together(schema_id, guard),
            || {
                if knowledge == Parent::Read {
                    Ok(true)
                } else {
                    table.snapshots().is_latest(parent)
                }
            },
        );
        if !is_latest? {
            return Ok(None);
        }
        let schema_id = schema_id?;
        guarded.map(|()| Some(schema_id))
    }
}

/// A commit user that has never committed.
pub(crate) fn new_commit_user(table: &LoadedTable) -> String {
    let uuid = table.context().ids().new_uuid();
    match &table.options().commit.user_prefix {
        Some(prefix) => format!("{prefix}_{uuid}"),
        None => uuid.to_string(),
    }
}

/// Publishes one snapshot that is no checkpoint of any job.
pub(crate) fn publish_upkeep(
    table: &Arc<LoadedTable>,
    user: &str,
    history: &mut History,
    kind: CommitKind,
    committable: Committable,
) -> Result<CommitOutcome> {
    let committable = Committable { identifier: BATCH_IDENTIFIER, ..committable };
    let mut draft = Draft::new(table.layout(), committable);
    let publication = Publication { table, user, kind, draft: &mut draft, history, record: None };
    let id = match publication.publish() {
        Ok(id) => id,
        Err(error) => return Err(abort_if_unused(draft, error)),
    };
    table.snapshots().finish_writes();
    let mut outcome = CommitOutcome::new(BATCH_IDENTIFIER).with_stale_buckets(draft.stale_buckets);
    match kind {
        CommitKind::Compact => outcome.compact_snapshot_id = id,
        _ => outcome.append_snapshot_id = id,
    }
    Ok(outcome)
}

/// Whether it is certain that no snapshot names the files of a commit that failed so.
pub(crate) fn leaves_files_unused(error: &Error) -> bool {
    !matches!(error.kind(), ErrorKind::CommitUnknown | ErrorKind::AlreadyExists)
}

pub(crate) fn abort_if_unused(draft: Draft, error: Error) -> Error {
    if leaves_files_unused(&error) {
        draft.abort();
    }
    error
}
