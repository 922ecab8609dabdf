//! The table's tags: those that become references, and those that keep a view's files.

use std::collections::HashMap;
use std::sync::Arc;

use alluvium_commit::upkeep::{self, DeletionMode, Deletions};
use alluvium_core::{ErrorKind, Result};
use alluvium_format::Snapshot;
use alluvium_format::paths::TAGS;
use alluvium_io::StoredFile;
use alluvium_meta::{LoadedTable, Tag};

/// A tag of this name and a snapshot's id keeps the view from every engine's expiry.
const PIN_PREFIX: &str = "iceberg-view-";

/// The tags, each of which is read only when its file is new.
#[derive(Debug, Default)]
pub(crate) struct TagCache {
    files: Vec<StoredFile>,
    tags: HashMap<String, Tag>,
}

impl TagCache {
    /// Lists the tags, and says whether they have changed.
    pub(crate) fn refresh(&mut self, table: &LoadedTable) -> Result<bool> {
        let mut files = table.storage().list_files(TAGS)?;
        files.retain(|file| !file.is_unfinished());
        files.sort_by(|left, right| left.name.cmp(&right.name));
        if files == self.files {
            return Ok(false);
        }
        let mut tags = HashMap::new();
        for file in &files {
            let Some(name) = file.name.strip_prefix("tag-") else { continue };
            let known = self.files.binary_search_by(|own| own.name.cmp(&file.name));
            let tag = if known.is_ok_and(|index| self.files[index] == *file) {
                Ok(self.tags.get(name).cloned())
            } else {
                table.tags().find(name)
            };
            match tag {
                // A tag that cannot be read keeps nothing.
                Err(error)
                    if matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::InvalidArgument) => {}
                tag => tags.extend(tag?.map(|tag| (name.to_owned(), tag))),
            }
        }
        *self = Self { files, tags };
        Ok(true)
    }

    /// The tagged snapshots, by their ids.
    pub(crate) fn snapshots(&self) -> HashMap<i64, &Snapshot> {
        self.tags.values().map(|tag| (tag.snapshot.id, &tag.snapshot)).collect()
    }

    /// The tags that people and their jobs have made, by snapshot.
    pub(crate) fn of_users(&self) -> Vec<&Tag> {
        let mut tags = Vec::from_iter(self.tags.values().filter(|tag| !is_pin(tag)));
        tags.sort_by_key(|tag| tag.snapshot.id);
        tags
    }

    pub(crate) fn pins(&self) -> Vec<Tag> {
        self.tags.values().filter(|tag| is_pin(tag)).cloned().collect()
    }
}

fn is_pin(tag: &Tag) -> bool {
    tag.name.strip_prefix(PIN_PREFIX) == Some(&tag.snapshot.id.to_string())
}

/// Tags the view, unless its snapshot has expired. This calls the hooks.
pub(crate) fn pin(table: &Arc<LoadedTable>, id: i64) -> Result<()> {
    match table.snapshots().find(id)? {
        Some(snapshot) => {
            upkeep::create_tag(table, &format!("{PIN_PREFIX}{id}"), &snapshot, None).map(drop)
        }
        None => Ok(()),
    }
}

/// Deletes such a tag, and the files that only it has kept. This calls the hooks.
pub(crate) fn unpin(table: &Arc<LoadedTable>, pin: &Tag) -> Result<()> {
    upkeep::delete_tag(table, pin, DeletionMode::Delete, &mut Deletions::default())
}
