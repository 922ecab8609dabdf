use std::collections::BTreeMap;
use std::sync::Arc;

use alluvium_core::options::Access;
use alluvium_core::{
    CommitMessage, CommitOutcome, DataFileMeta, Error, ErrorKind, IndexFileMeta, Precondition,
    Result,
};
use alluvium_format::{CommitKind, EntryKind, ManifestEntry, TableStore};

use crate::overwrite::{self, Overwrite};
use crate::publication::Publication;

/// Everything that one checkpoint commits to one table.
#[derive(Debug, Default)]
pub struct Committable {
    pub identifier: i64,
    pub messages: Vec<CommitMessage>,
    /// Each replaces its bucket's hash index file.
    pub index_files: Vec<IndexFileMeta>,
    /// The new files replace these partitions, instead of adding to them.
    pub overwrite: Option<Overwrite>,
    /// Stored in the snapshots, so that a source's position commits with its rows.
    pub properties: BTreeMap<String, String>,
    /// Checked on every attempt to publish the commit's first snapshot.
    pub preconditions: Vec<Precondition>,
}

/// Commits to one table as one user.
#[derive(Debug)]
pub struct Committer {
    store: Arc<TableStore>,
    user: String,
}

impl Committer {
    /// A committer for `user`, or else for a user that has never committed.
    pub fn new(store: &Arc<TableStore>, user: Option<&str>) -> Result<Self> {
        store.check_support(Access::Write)?;
        let new_user = || match &store.options().commit.user_prefix {
            Some(prefix) => format!("{prefix}_{}", uuid::Uuid::new_v4()),
            None => uuid::Uuid::new_v4().to_string(),
        };
        Ok(Self { store: store.clone(), user: user.map_or_else(new_user, str::to_owned) })
    }

    pub fn user(&self) -> &str {
        &self.user
    }

    /// Publishes the commit. On failure, the files that are known to be unused are deleted.
    pub fn commit(&self, mut committable: Committable) -> Result<CommitOutcome> {
        let mut outcome = CommitOutcome::new(committable.identifier);
        let Err(error) = self.publish_both(&mut committable, &mut outcome) else {
            return Ok(outcome);
        };
        if leaves_files_unused(&error) {
            match outcome.append_snapshot_id {
                None => self.abort(&committable.messages, &committable.index_files),
                Some(_) => self.discard(&committable.messages, false),
            }
        }
        Err(match outcome.append_snapshot_id {
            Some(id) => error.after_committing(id).context(format!(
                "the rows are committed in snapshot {id}, but their compaction is not"
            )),
            None => error,
        })
    }

    /// Publishes a compaction that was made apart from any writer, and returns its snapshot.
    pub fn commit_compaction(
        &self,
        identifier: i64,
        messages: Vec<CommitMessage>,
    ) -> Result<Option<i64>> {
        let committable = Committable { identifier, messages, ..Committable::default() };
        let published = self.publish_compaction(&committable, &[]);
        published.inspect_err(|error| {
            if leaves_files_unused(error) {
                self.discard(&committable.messages, false)
            }
        })
    }

    /// Deletes the files of a commit that will never be made.
    pub fn abort(&self, messages: &[CommitMessage], index_files: &[IndexFileMeta]) {
        self.discard(messages, true);
        index_files.iter().for_each(|file| self.store.hash_index_files().discard(file));
    }

    fn discard(&self, messages: &[CommitMessage], with_new_files: bool) {
        for message in messages {
            let new_files = message.new_files.iter().filter(|_| with_new_files);
            self.store.discard_files(&message.bucket, new_files.chain(message.rewritten_files()));
        }
    }

    fn publish_both(
        &self,
        committable: &mut Committable,
        outcome: &mut CommitOutcome,
    ) -> Result<()> {
        self.store.schemas().publish_staged()?;
        if committable.overwrite.is_some() {
            overwrite::upgrade(&self.store, &mut committable.messages)?;
        }
        let committable = &*committable;
        let mut preconditions = committable.preconditions.as_slice();
        if self.has_news(committable) {
            let publication = Publication {
                store: &self.store,
                user: &self.user,
                committable,
                kind: if committable.overwrite.is_some() {
                    CommitKind::Overwrite
                } else {
                    CommitKind::Append
                },
                entries: entries(&committable.messages, EntryKind::Add, |message| {
                    &message.new_files
                }),
                preconditions: std::mem::take(&mut preconditions),
            };
            outcome.append_snapshot_id = Some(publication.publish()?);
        }
        outcome.compact_snapshot_id = self.publish_compaction(committable, preconditions)?;
        Ok(())
    }

    /// Whether the commit needs a snapshot besides its compaction's.
    fn has_news(&self, committable: &Committable) -> bool {
        let Committable { messages, index_files, properties, overwrite, .. } = committable;
        let has_files =
            !index_files.is_empty() || messages.iter().any(|message| !message.new_files.is_empty());
        // A position can move past rows that were all ignored, and must still be stored.
        let has_only_position =
            !properties.is_empty() && messages.iter().all(CommitMessage::is_empty);
        match overwrite {
            None => has_files || has_only_position || self.store.options().commit.publish_empty,
            Some(Overwrite::WrittenPartitions) => has_files,
            Some(_) => true,
        }
    }

    fn publish_compaction(
        &self,
        committable: &Committable,
        preconditions: &[Precondition],
    ) -> Result<Option<i64>> {
        let messages = &committable.messages;
        let mut changes = entries(messages, EntryKind::Delete, |message| &message.compact_before);
        changes.extend(entries(messages, EntryKind::Add, |message| &message.compact_after));
        if changes.is_empty() {
            return Ok(None);
        }
        let (store, user, kind) = (&self.store, &self.user, CommitKind::Compact);
        Publication { store, user, committable, kind, entries: changes, preconditions }
            .publish()
            .map(Some)
    }
}

/// Whether it is certain that no snapshot names the files of a commit that failed so.
fn leaves_files_unused(error: &Error) -> bool {
    !matches!(error.kind(), ErrorKind::CommitUnknown | ErrorKind::AlreadyExists)
}

fn entries(
    messages: &[CommitMessage],
    kind: EntryKind,
    files: fn(&CommitMessage) -> &Vec<Arc<DataFileMeta>>,
) -> Vec<ManifestEntry> {
    let mut entries = Vec::new();
    for message in messages {
        let (bucket, total_buckets) = (&message.bucket, message.total_buckets);
        let entry = |file: &Arc<DataFileMeta>| ManifestEntry {
            kind,
            bucket: bucket.clone(),
            total_buckets,
            file: file.clone(),
        };
        entries.extend(files(message).iter().map(entry));
    }
    entries
}
