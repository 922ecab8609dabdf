use std::sync::Arc;

use alluvium_commit::upkeep::DeletionMode;
use alluvium_core::Result;
use alluvium_core::options::IcebergOptions;
use alluvium_format::iceberg::TableMetadata;
use alluvium_meta::{CommitHook, LoadedTable, Tag};
use parking_lot::Mutex;

use crate::{IcebergMetadata, sweep, tags};

/// A view this far behind is pinned at once, as Java's expiry keeps ten snapshots and does not ask.
const MIN_PINNED_LAG: i64 = 8;

/// Keeps a table's Iceberg metadata current. It makes no request for a table without that option.
#[derive(Debug, Default)]
pub struct IcebergHook {
    metadata: Mutex<Option<IcebergMetadata>>,
    /// The earliest snapshot after the expiry that is under way, if a sweep is to follow that.
    sweep_before: Mutex<Option<i64>>,
}

/// What an update has left. Tags are changed after the hook's lock is released, as that calls the hook.
struct Outcome {
    current: Option<TableMetadata>,
    pins: Vec<Tag>,
}

impl IcebergHook {
    /// `None` for a table without the option. A running job learns of a new schema as it commits.
    fn update(&self, table: &LoadedTable) -> Result<Option<Outcome>> {
        let schema =
            table.layout().schemas().newest_known().unwrap_or_else(|| table.schema().clone());
        let mut metadata = self.metadata.lock();
        if metadata.as_ref().map(|own| &own.options) != IcebergOptions::of(&schema)?.as_ref() {
            *metadata = IcebergMetadata::open(table.entry(), &schema)?;
        }
        let Some(metadata) = metadata.as_mut() else { return Ok(None) };
        metadata.catch_up(table)?;
        Ok(Some(Outcome { current: metadata.current.clone(), pins: metadata.tags.pins() }))
    }

    /// Deletes the tags that kept the views of metadata which is gone.
    pub fn unpin_all(table: &Arc<LoadedTable>) -> Result<()> {
        let mut cache = tags::TagCache::default();
        cache.refresh(table)?;
        cache.pins().iter().try_for_each(|pin| tags::unpin(table, pin))
    }
}

impl Outcome {
    /// Pins the view if it is older than this snapshot.
    fn pin_view_before(&self, table: &Arc<LoadedTable>, id: i64) -> Result<()> {
        let is_pinned = |view_id: &i64| self.pins.iter().any(|pin| pin.snapshot.id == *view_id);
        let view_id = self.current.as_ref().and_then(|current| current.current_snapshot_id);
        match view_id.filter(|view_id| *view_id < id && !is_pinned(view_id)) {
            Some(view_id) => tags::pin(table, view_id),
            None => Ok(()),
        }
    }
}

impl CommitHook for IcebergHook {
    fn name(&self) -> &str {
        "the Iceberg metadata"
    }

    fn catch_up(&self, table: &Arc<LoadedTable>) -> Result<()> {
        let Some(outcome) = self.update(table)? else { return Ok(()) };
        let latest_id = outcome.current.as_ref().map_or(0, |current| current.last_sequence_number);
        outcome.pin_view_before(table, latest_id + 1 - MIN_PINNED_LAG)
    }

    fn before_expiry(&self, table: &Arc<LoadedTable>, earliest_id: i64) -> Result<()> {
        let known = self
            .metadata
            .lock()
            .as_ref()
            .map(|own| Outcome { current: own.current.clone(), pins: own.tags.pins() });
        let Some(outcome) = known else { return Ok(()) };
        outcome.pin_view_before(table, earliest_id)?;
        let Some(current) = &outcome.current else { return Ok(()) };
        for pin in &outcome.pins {
            // As with any snapshot, a former view's age counts from when the next one replaced it.
            let id = Some(pin.snapshot.id);
            let is_young = current
                .snapshots
                .iter()
                .any(|own| own.parent_snapshot_id == id && own.snapshot_id > earliest_id);
            if id != current.current_snapshot_id && !is_young {
                tags::unpin(table, pin)?;
            }
        }
        let interval = sweep::interval(current, earliest_id);
        let former_id = table.snapshots().files().earliest_hint()?.unwrap_or(0);
        *self.sweep_before.lock() =
            (former_id / interval != earliest_id / interval).then_some(earliest_id);
        Ok(())
    }

    fn before_deletion(&self, table: &Arc<LoadedTable>) -> Result<()> {
        self.update(table)?;
        let earliest_id = self.sweep_before.lock().take();
        if let (Some(earliest_id), Some(metadata)) = (earliest_id, &*self.metadata.lock())
            // The expiry may have given way to a rollback.
            && table.snapshots().find(earliest_id - 1)?.is_none()
            && let Err(error) = metadata.sweep(earliest_id, i64::MIN, DeletionMode::Delete)
        {
            tracing::warn!("old files of the Iceberg metadata remain: {error}");
        }
        Ok(())
    }
}
