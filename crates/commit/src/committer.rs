use std::sync::Arc;

use alluvium_core::options::Access;
use alluvium_core::{CommitMessage, CommitOutcome, Error, ErrorKind, Result};
use alluvium_format::CommitKind;
use alluvium_meta::LoadedTable;

use crate::history::History;
use crate::job::JobRecord;
use crate::overwrite::{self, Overwrite};
use crate::publish::draft::Draft;
use crate::publish::hooks;
use crate::publish::publication::{
    Publication, abort_if_unused, leaves_files_unused, new_commit_user, publish_upkeep,
};
use crate::{Committable, JobCommit};

/// Commits to one table as one user.
#[derive(Debug)]
pub struct Committer {
    table: Arc<LoadedTable>,
    user: String,
    /// For commits that are no checkpoint, which must not advance `user`'s identifier.
    upkeep_user: String,
    /// Only a user with a name can come back, and so only that one keeps a record.
    record: Option<JobRecord>,
    history: History,
    position: Option<String>,
}

impl Committer {
    /// A committer for the job `user`, or else for a user that has never committed.
    pub fn new(table: &Arc<LoadedTable>, user: Option<&str>) -> Result<Self> {
        table.layout().check_support(Access::Write)?;
        let record = user.map(|user| JobRecord::new(table, user)).transpose()?;
        table.check_publishing()?;
        Ok(Self {
            table: table.clone(),
            user: user.map_or_else(|| new_commit_user(table), str::to_owned),
            upkeep_user: new_commit_user(table),
            history: History::new(table.context().clock()),
            position: None,
            record,
        })
    }

    /// The `commitUser` of its checkpoints: the job's name, or a random one.
    pub fn user(&self) -> &str {
        &self.user
    }

    /// The job's last commit. From the first call on, a commit by another copy of the job fences
    /// this one off. `assume_committed` settles an outcome that cannot be learnt.
    pub fn recover(&mut self, assume_committed: Option<bool>) -> Result<Option<JobCommit>> {
        let Some(record) = &mut self.record else { return Ok(None) };
        let is_first = !record.has_recovered();
        let last = record.recover(assume_committed)?;
        if is_first {
            hooks::notify(&self.table);
        }
        if let Some(snapshot) = record.confirmed_snapshot() {
            self.history.resume(snapshot);
        }
        self.position = last.as_ref().and_then(|last| last.position.clone());
        Ok(last)
    }

    /// Publishes a checkpoint. A compaction that no longer fits is dropped. On failure, the files
    /// that are known to be unused are deleted.
    pub fn commit(&mut self, committable: Committable) -> Result<CommitOutcome> {
        let outcome = self.commit_and_go_on(committable);
        self.finish_writes();
        outcome
    }

    /// Waits for the hint and the job's record to show the last commit. Says whether the record does.
    pub fn finish_writes(&self) -> bool {
        self.table.snapshots().finish_writes();
        self.record.as_ref().is_none_or(|record| record.finish_writes())
    }

    /// Like [`Self::commit`], without [`Self::finish_writes`], for a process that keeps running.
    pub fn commit_and_go_on(&mut self, committable: Committable) -> Result<CommitOutcome> {
        let layout = self.table.layout().clone();
        let mut outcome = CommitOutcome::new(committable.identifier);
        let mut draft = Draft::new(&layout, committable);
        match (self.publish_both(&mut draft, &mut outcome), outcome.append_snapshot_id) {
            (Ok(()), _) => Ok(outcome.with_stale_buckets(draft.stale_buckets)),
            (Err(error), None) => Err(self.judge_retry(abort_if_unused(draft, error))),
            (Err(error), Some(id)) => {
                if leaves_files_unused(&error) {
                    draft.drop_all_compactions();
                }
                Err(self.judge_retry(error.after_committing(id).context(format!(
                    "the rows are committed in snapshot {id}, but their compaction is not"
                ))))
            }
        }
    }

    /// Marks a failure as lasting if the rows may be in the table, and a second run would not know.
    pub fn judge_retry(&self, error: Error) -> Error {
        let may_have_rows =
            error.kind() == ErrorKind::CommitUnknown || error.committed_snapshot_id().is_some();
        if may_have_rows && self.record.is_none() { error.with_transience(false) } else { error }
    }

    /// The table's latest schema when this committer last published, if it has.
    pub(crate) fn last_schema_id(&self) -> Option<i64> {
        self.history.schema_id
    }

    /// Publishes compactions that were made apart from any writer, except those that are lost.
    pub fn commit_compaction(&mut self, messages: Vec<CommitMessage>) -> Result<CommitOutcome> {
        self.commit_upkeep(CommitKind::Compact, Committable { messages, ..Committable::default() })
    }

    /// Publishes an empty snapshot, and returns its id. A commit that is under way then loses that id
    /// to it, and is checked again against the table's latest schema.
    pub fn fence(&mut self) -> Result<Option<i64>> {
        Ok(self.commit_upkeep(CommitKind::Append, Committable::default())?.snapshot_id())
    }

    /// Deletes the files of a commit that will never be made.
    pub fn abort(&self, committable: Committable) {
        Draft::new(self.table.layout(), committable).abort();
    }

    /// Publishes one snapshot that is no checkpoint of the job.
    pub(crate) fn commit_upkeep(
        &mut self,
        kind: CommitKind,
        committable: Committable,
    ) -> Result<CommitOutcome> {
        publish_upkeep(&self.table, &self.upkeep_user, &mut self.history, kind, committable)
    }

    fn publish_both(&mut self, draft: &mut Draft, outcome: &mut CommitOutcome) -> Result<()> {
        let identifier = draft.commit.identifier;
        if self.record.is_some()
            && let Some(last) = self.recover(None)?.filter(|last| identifier <= last.identifier)
        {
            let message = format!(
                "job {:?} has committed up to identifier {}, so {identifier} is not new",
                self.user, last.identifier
            );
            return Err(Error::new(ErrorKind::AlreadyExists, message));
        }
        self.table.create_if_staged()?;
        let has_new_records = self.has_new_records(draft);
        draft.commit.position = draft.commit.position.take().or(self.position.clone());
        let mut kind = CommitKind::Append;
        if draft.commit.overwrite.is_some() {
            overwrite::upgrade(self.table.layout(), &mut draft.commit.messages)?;
            kind = CommitKind::Overwrite;
        } else if !draft.commit.removals().is_empty() {
            // As in Java: readers of an APPEND expect nothing but new files.
            kind = CommitKind::Overwrite;
        }
        let table = &self.table;
        let user = &self.user;
        let history = &mut self.history;
        let mut record = self.record.as_mut();
        if has_new_records {
            outcome.append_snapshot_id =
                Publication { table, user, kind, draft, history, record: record.take() }
                    .publish()?;
            self.position.clone_from(&draft.commit.position);
            draft.commit.preconditions.clear();
            draft.discard_superseded();
        }
        draft.commit.is_forced = false;
        draft.commit.row_level_change = None;
        let compaction =
            Publication { table, user, kind: CommitKind::Compact, draft, history, record };
        // Without an APPEND before it, a conflict may be the fence or a broken precondition.
        match compaction.publish() {
            Err(error) if error.kind() == ErrorKind::Conflict && has_new_records => {
                tracing::warn!("a compaction is dropped: {error}");
                draft.drop_all_compactions();
            }
            published => outcome.compact_snapshot_id = published?,
        }
        Ok(())
    }

    /// Whether the commit needs a snapshot besides its compaction's.
    fn has_new_records(&self, draft: &Draft) -> bool {
        let Committable { messages, index_files, position, overwrite, is_forced, .. } =
            &draft.commit;
        let has_files = !index_files.is_empty()
            || !draft.commit.removals().is_empty()
            || messages.iter().any(|message| message.flushed_files().next().is_some());
        // A position can move past rows that were all ignored, and must still be stored.
        let has_moved = position.is_some() && *position != self.position;
        match overwrite {
            None => {
                has_files || has_moved || *is_forced || self.table.options().commit.publish_empty
            }
            Some(Overwrite::WrittenPartitions) => has_files || has_moved,
            Some(_) => true,
        }
    }
}
