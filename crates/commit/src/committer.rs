use std::collections::BTreeMap;
use std::sync::Arc;

use alluvium_core::options::Access;
use alluvium_core::{CommitMessage, CommitOutcome, DataFileMeta, Error, ErrorKind, Result};
use alluvium_format::{CommitKind, EntryKind, ManifestEntry, TableStore};

use crate::Precondition;
use crate::publication::Publication;

/// Everything that one checkpoint commits to one table.
#[derive(Debug, Default)]
pub struct Committable {
    pub identifier: i64,
    pub messages: Vec<CommitMessage>,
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
    pub fn commit(&self, committable: Committable) -> Result<CommitOutcome> {
        let mut outcome = CommitOutcome::new(committable.identifier);
        let error = match self.publish_both(&committable, &mut outcome) {
            Ok(()) => return Ok(outcome),
            Err(error) => error,
        };
        if !matches!(error.kind(), ErrorKind::CommitUnknown | ErrorKind::AlreadyExists) {
            self.discard(&committable.messages, outcome.append_snapshot_id.is_none());
        }
        Err(match outcome.append_snapshot_id {
            Some(id) => error.after_committing(id).context(format!(
                "the rows are committed in snapshot {id}, but their compaction is not"
            )),
            None => error,
        })
    }

    /// Deletes the files of messages that will never be committed.
    pub fn abort(&self, messages: &[CommitMessage]) {
        self.discard(messages, true);
    }

    fn discard(&self, messages: &[CommitMessage], with_new_files: bool) {
        for message in messages {
            let new_files = message.new_files.iter().filter(|_| with_new_files);
            self.store.discard_files(&message.bucket, new_files.chain(message.rewritten_files()));
        }
    }

    fn publish_both(
        &self,
        committable: &Committable,
        outcome: &mut CommitOutcome,
    ) -> Result<(), Error> {
        self.store.schemas().publish_staged()?;
        let messages = &committable.messages;
        let appended = entries(messages, EntryKind::Add, |message| &message.new_files);
        let mut compacted = entries(messages, EntryKind::Delete, |message| &message.compact_before);
        compacted.extend(entries(messages, EntryKind::Add, |message| &message.compact_after));

        let mut preconditions = committable.preconditions.as_slice();
        let mut publish = |kind, entries| {
            let preconditions = std::mem::take(&mut preconditions);
            Publication {
                store: &self.store,
                user: &self.user,
                committable,
                kind,
                entries,
                preconditions,
            }
            .publish()
        };
        // A position can move past rows that were all ignored, and must still be stored.
        let has_news =
            !appended.is_empty() || compacted.is_empty() && !committable.properties.is_empty();
        if has_news || self.store.options().commit.publish_empty {
            outcome.append_snapshot_id = Some(publish(CommitKind::Append, appended)?);
        }
        if !compacted.is_empty() {
            outcome.compact_snapshot_id = Some(publish(CommitKind::Compact, compacted)?);
        }
        Ok(())
    }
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
