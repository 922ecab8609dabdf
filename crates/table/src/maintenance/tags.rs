use std::time::Duration;

use alluvium_commit::upkeep::{self, DeletionMode, Deletions};
use alluvium_core::{Error, ErrorKind, Result, wall_clock};
use alluvium_meta::Tag;
use serde::Serialize;

use crate::Table;

/// A name for a snapshot, which keeps its rows readable after it expires.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct TagSummary {
    /// The tag's name.
    pub name: String,
    /// The snapshot that it copies.
    pub snapshot_id: i64,
    /// When that was committed, in epoch milliseconds.
    pub time_millis: i64,
    /// When the tag is to be deleted, in epoch milliseconds.
    pub expiry_time_millis: Option<i64>,
}

impl TagSummary {
    fn of(tag: Tag) -> Self {
        let expiry_time_millis = tag
            .expiry_time()
            .map(|local| wall_clock::to_instant(local.and_utc().timestamp_millis()));
        Self {
            name: tag.name,
            snapshot_id: tag.snapshot.id,
            time_millis: tag.snapshot.time_millis,
            expiry_time_millis,
        }
    }
}

impl Table {
    /// Tags a snapshot, by default the latest, until it is deleted or `retention` has passed. An
    /// expired snapshot will do if it has another tag.
    pub fn create_tag(
        &self,
        name: &str,
        snapshot_id: Option<i64>,
        retention: Option<Duration>,
    ) -> Result<TagSummary> {
        self.loaded().check_changeable()?;
        let snapshots = self.loaded().snapshots();
        let snapshot = match snapshot_id {
            Some(id) => match snapshots.get(id) {
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    let mut tagged =
                        self.loaded().tags().all()?.into_iter().map(|own| own.snapshot);
                    tagged.find(|own| own.id == id).ok_or(error)?
                }
                found => found?,
            },
            None => snapshots.latest()?.ok_or_else(|| {
                Error::not_found(format!("table {} has no snapshot to tag", self.name()))
            })?,
        };
        let retention = retention.or(self.loaded().options().upkeep.tag_retention);
        upkeep::create_tag(self.loaded(), name, &snapshot, retention).map(TagSummary::of)
    }

    /// The tags, by snapshot.
    pub fn tags(&self) -> Result<Vec<TagSummary>> {
        Ok(self.loaded().tags().all()?.into_iter().map(TagSummary::of).collect())
    }

    /// Deletes a tag, and the files that only it has kept.
    pub fn delete_tag(&self, name: &str, mode: DeletionMode) -> Result<Deletions> {
        self.check_upkeep(mode)?;
        let mut deleted = Deletions::default();
        match self.loaded().tags().get(name) {
            Err(error) if error.kind() == ErrorKind::Corrupt => {
                tracing::warn!("only `clean` can find the tag's files: {error}");
                deleted.tags.push(name.to_owned());
                if mode == DeletionMode::Delete {
                    self.loaded().tags().delete(name)?;
                    alluvium_commit::notify_hooks(self.loaded());
                }
            }
            tag => upkeep::delete_tag(self.loaded(), &tag?, mode, &mut deleted)?,
        }
        Ok(deleted)
    }
}
