//! Has a table's Iceberg metadata follow what no commit tells of: new options, a new name, or its end.
//!
//! The table is right without, so a failure is logged.

use alluvium_commit::notify_hooks;
use alluvium_core::{Result, TableSchema};
use alluvium_iceberg::{IcebergHook, IcebergMetadata, IcebergView};
use alluvium_meta::TableEntry;

use crate::{Table, TableLocation};

impl Table {
    /// What Iceberg's readers get, or `None` without the option `metadata.iceberg.storage`.
    pub fn iceberg_view(&self) -> Result<Option<IcebergView>> {
        IcebergView::of(&*self.loaded().at_latest_schema()?)
    }

    /// Brings the metadata up to date, and says so if readers do not get the latest rows.
    pub(crate) fn publish_to_iceberg(&self) -> Result<()> {
        notify_hooks(self.loaded());
        if let Some(IcebergView { snapshot_id, remark: Some(remark), .. }) = self.iceberg_view()? {
            let seen = snapshot_id.map_or("nothing".into(), |id| format!("the old snapshot {id}"));
            tracing::warn!("Iceberg's readers get {seen} of table {}: {remark}", self.name());
        }
        Ok(())
    }
}

impl TableLocation {
    /// Follows an alteration.
    pub(crate) fn update_iceberg(&self, entry: &TableEntry, old: &TableSchema, new: &TableSchema) {
        let update = || {
            // The old options may be the faulty ones that the alteration mends.
            let old = IcebergMetadata::open(entry, old).ok().flatten();
            let new = IcebergMetadata::open(entry, new)?;
            if let Some(old) = &old {
                old.remove(new.as_ref())?;
            }
            match (old, new) {
                (None, None) => Ok(()),
                (Some(_), None) => IcebergHook::unpin_all(self.open()?.loaded()),
                (_, Some(_)) => self.open()?.publish_to_iceberg(),
            }
        };
        if let Err(error) = update() {
            tracing::warn!("the Iceberg metadata does not follow the change: {error}");
        }
    }

    /// Deletes the metadata, before the table leaves this name. Says whether there was any to keep.
    pub(crate) fn remove_iceberg(&self) -> bool {
        let remove = || -> Result<bool> {
            let entry = self.entry()?;
            // A table that is damaged can still be dropped.
            let Ok(Some(schema)) = self.metastore.latest_schema(&entry) else { return Ok(false) };
            let Some(metadata) = IcebergMetadata::open(&entry, &schema)? else { return Ok(false) };
            metadata.remove(None).map(|()| true)
        };
        remove().unwrap_or_else(|error| {
            tracing::warn!("the Iceberg metadata of table {} remains: {error}", self.name());
            true
        })
    }

    /// Writes the metadata anew, after [`Self::remove_iceberg`].
    pub(crate) fn restore_iceberg(&self) {
        if let Err(error) = self.open().and_then(|table| table.publish_to_iceberg()) {
            tracing::warn!(
                "table {} has no Iceberg metadata until its next commit: {error}",
                self.name()
            );
        }
    }
}
