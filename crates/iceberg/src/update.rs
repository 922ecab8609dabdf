//! Works out the next version of the metadata, from the stored one and the table as it is.
//!
//! 1. Keep the listed snapshots that are ours, and that Paimon still has. Java's may show wrong rows.
//! 2. Add the readable snapshots that are new.
//! 3. Add those of tags, where they are missing.
//! 4. Drop all but the newest and the tagged ones.
//!
//! Java deletes a snapshot's manifests unless the next in the list has them too. So the list ends in one
//! line of parents and children, and the snapshots of step 3, which share nothing, stand before it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use alluvium_core::{ErrorKind, Result, TableSchema};
use alluvium_format::Snapshot;
use alluvium_format::iceberg::{self, LogEntry, Reference, TableMetadata};
use alluvium_io::unless;
use alluvium_meta::{LoadedTable, TableVersion};
use serde_json::json;

use crate::changes::Changes;
use crate::readability::Readability;
use crate::snapshot_writer::{Output, SnapshotWriter, settings};
use crate::summary::{SETTINGS, equals, identity_of};
use crate::tags::TagCache;

/// The property with the identity of the Paimon snapshot that a version is numbered by. Java drops it.
pub(crate) const LAST_SEEN: &str = "alluvium.last-seen";
/// The property with the ids of the tagged snapshots that are not readable.
const UNREADABLE: &str = "alluvium.unreadable-snapshots";
/// Every commit writes the whole list, so it must not grow with the table's history.
const MAX_LISTED_COUNT: usize = 100;
/// Further behind than this, describing every file anew is cheaper than reading each commit's changes.
pub(crate) const MAX_STEP_COUNT: i64 = 64;

pub(crate) struct Update<'a> {
    pub table: &'a LoadedTable,
    pub latest: &'a Snapshot,
    /// The table's newest schema.
    pub schema: &'a Arc<TableSchema>,
    pub tags: &'a TagCache,
    pub base: &'a TableMetadata,
    /// The snapshot up to which `base` is known to match Paimon's history.
    pub seen_id: Option<i64>,
    pub output: Output<'a>,
}

impl Update<'_> {
    /// `None` if no snapshot is readable.
    pub(crate) fn run(mut self) -> Result<Option<TableMetadata>> {
        let tagged = self.tags.snapshots();
        let mut listed = self.still_there(&tagged)?;
        self.advance(&mut listed, &tagged)?;
        let unreadable = self.add_tagged(&mut listed)?;
        let old_count = listed.len().saturating_sub(MAX_LISTED_COUNT);
        let newest = listed.split_off(old_count);
        listed.retain(|own| tagged.contains_key(&own.snapshot_id));
        listed.extend(newest);
        if listed.is_empty() { Ok(None) } else { self.metadata(listed, &unreadable).map(Some) }
    }

    fn find(&self, id: i64) -> Result<Option<Snapshot>> {
        if id == self.latest.id {
            Ok(Some(self.latest.clone()))
        } else {
            self.table.snapshots().find(id)
        }
    }

    fn version(&self, snapshot: &Snapshot) -> Result<TableVersion> {
        self.table
            .kept_version(&snapshot.identity())
            .map_or_else(|| self.table.past_version(snapshot), Ok)
    }

    fn still_there(&self, tagged: &HashMap<i64, &Snapshot>) -> Result<Vec<iceberg::Snapshot>> {
        let mut kept = Vec::new();
        if self.base.location != self.output.directory.table_uri
            || self.base.format_version != self.output.options.format_version
        {
            return Ok(kept);
        }
        // Snapshots expire in order, so one that is left vouches for the later ones.
        let mut first_left_id = i64::MAX;
        for listed in self.base.snapshots.iter().filter(|own| own.summary.contains_key(SETTINGS)) {
            let id = listed.snapshot_id;
            if id > self.latest.id {
                continue;
            }
            if id > first_left_id || tagged.get(&id).is_some_and(|own| equals(listed, own)) {
                kept.push(listed.clone());
            } else if self.find(id)?.is_some_and(|own| equals(listed, &own)) {
                kept.push(listed.clone());
                first_left_id = if self.seen_id.is_some() { id } else { i64::MAX };
            }
        }
        Ok(kept)
    }

    fn advance(
        &mut self,
        listed: &mut Vec<iceberg::Snapshot>,
        tagged: &HashMap<i64, &Snapshot>,
    ) -> Result<()> {
        let view_id = listed.last().map(|view| view.snapshot_id);
        let seen_id = self.seen_id.filter(|_| view_id == self.base.current_snapshot_id);
        let new_ids = seen_id.or(view_id).unwrap_or(0) + 1..=self.latest.id;
        let mut add = |id| -> Result<Option<bool>> {
            let Some(snapshot) = self.find(id)? else { return Ok(None) };
            let Some(next) = self.describe(&snapshot, listed.last(), tagged)? else {
                return Ok(Some(false));
            };
            listed.retain(|own| own.snapshot_id != id);
            listed.push(next);
            Ok(Some(true))
        };
        if view_id.is_some() && new_ids.end() - new_ids.start() < MAX_STEP_COUNT {
            return new_ids.into_iter().try_for_each(|id| add(id).map(drop));
        }
        // The search goes back to the newest readable snapshot, or to the last that has expired.
        for id in new_ids.rev() {
            if add(id)? != Some(false) {
                break;
            }
        }
        Ok(())
    }

    /// Writes the files of a snapshot's Iceberg twin, if it is readable.
    fn describe(
        &mut self,
        snapshot: &Snapshot,
        parent: Option<&iceberg::Snapshot>,
        tagged: &HashMap<i64, &Snapshot>,
    ) -> Result<Option<iceberg::Snapshot>> {
        let table = self.table;
        let rules = Readability::of(table.layout(), snapshot)?;
        if rules.rules_out(snapshot) {
            return Ok(None);
        }
        let version = self.version(snapshot)?;
        if let Some(parent) = parent
            && let Some((earlier, steps)) = self.steps(parent, snapshot, &rules, tagged)?
        {
            let extended =
                Changes::between(&earlier, &steps, &version, &rules).and_then(|changes| {
                    let writer = SnapshotWriter::new(
                        &mut self.output,
                        &version,
                        snapshot,
                        &rules,
                        snapshot.id,
                    );
                    changes
                        .keep_readable(&version, &rules)?
                        .then(|| writer.extend(parent, &changes))
                        .transpose()
                });
            match extended {
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Corrupt) => {
                    tracing::info!("the Iceberg metadata is written anew: {error}");
                }
                extended => return extended,
            }
        }
        if rules.obstacle_in(&version)?.is_some() {
            return Ok(None);
        }
        SnapshotWriter::new(&mut self.output, &version, snapshot, &rules, snapshot.id)
            .build(parent)
            .map(Some)
    }

    /// The parent's Paimon snapshot and those up to this one, if their changes tell all.
    fn steps(
        &self,
        parent: &iceberg::Snapshot,
        snapshot: &Snapshot,
        rules: &Readability,
        tagged: &HashMap<i64, &Snapshot>,
    ) -> Result<Option<(Snapshot, Vec<Snapshot>)>> {
        let parent_schema = self.table.layout().schemas().get(parent.schema_id)?;
        if snapshot.id - parent.snapshot_id > MAX_STEP_COUNT
            || parent.summary.get(SETTINGS) != Some(&settings(self.output.options, rules))
            || rules.schema.iceberg_change_since(&parent_schema).is_some()
        {
            return Ok(None);
        }
        let mut steps = Vec::new();
        for id in parent.snapshot_id + 1..=snapshot.id {
            // A snapshot without a uuid may be of a release whose files lack the ids of their columns.
            let Some(step) = self.find(id)?.filter(|step| step.uuid.is_some()) else {
                return Ok(None);
            };
            steps.push(step);
        }
        let earlier = match tagged.get(&parent.snapshot_id) {
            Some(&own) => Some(own.clone()),
            None => self.find(parent.snapshot_id)?,
        };
        Ok(earlier.map(|earlier| (earlier, steps)))
    }

    /// Returns the ids of the tagged snapshots that cannot be listed.
    fn add_tagged(&mut self, listed: &mut Vec<iceberg::Snapshot>) -> Result<BTreeSet<i64>> {
        let known = self.base.properties.get(UNREADABLE).filter(|_| self.seen_id.is_some());
        let known: BTreeSet<i64> =
            known.iter().flat_map(|ids| ids.split(',')).filter_map(|id| id.parse().ok()).collect();
        let mut ids: BTreeSet<_> = listed.iter().map(|own| own.snapshot_id).collect();
        let mut unreadable = BTreeSet::new();
        for tag in self.tags.of_users().into_iter().rev() {
            let snapshot = &tag.snapshot;
            if snapshot.id > self.latest.id || !ids.insert(snapshot.id) {
                continue;
            }
            let built =
                if known.contains(&snapshot.id) { Ok(None) } else { self.build_apart(snapshot) };
            // Its files are gone if it is just being deleted.
            match unless(ErrorKind::NotFound, built)?.flatten() {
                Some(built) => listed.insert(0, built),
                None => _ = unreadable.insert(snapshot.id),
            }
        }
        Ok(unreadable)
    }

    fn build_apart(&mut self, snapshot: &Snapshot) -> Result<Option<iceberg::Snapshot>> {
        let rules = Readability::of(self.table.layout(), snapshot)?;
        if rules.rules_out(snapshot) {
            return Ok(None);
        }
        let version = self.version(snapshot)?;
        if rules.obstacle_in(&version)?.is_some() {
            return Ok(None);
        }
        SnapshotWriter::new(&mut self.output, &version, snapshot, &rules, self.latest.id)
            .build(None)
            .map(Some)
    }

    /// The newest schema, unless the view's files cannot be read under it.
    fn current_schema_id(&self, view: &iceberg::Snapshot) -> Result<i64> {
        let own = self.table.layout().schemas().get(view.schema_id)?;
        // A narrower type was checked against the latest rows, and not against an older view's.
        let is_unchecked =
            view.snapshot_id < self.latest.id && self.schema.narrowed_since(&own).next().is_some();
        let fits =
            self.schema.iceberg_obstacle().or(self.schema.iceberg_change_since(&own)).is_none();
        Ok(if fits && !is_unchecked { self.schema.id } else { own.id })
    }

    fn metadata(
        &self,
        snapshots: Vec<iceberg::Snapshot>,
        unreadable: &BTreeSet<i64>,
    ) -> Result<TableMetadata> {
        let context = self.table.context();
        let view = &snapshots[snapshots.len() - 1];
        let mut schemas =
            if self.seen_id.is_some() { self.base.schemas.clone() } else { Vec::new() };
        let next_id =
            schemas.last().and_then(|own| own["schema-id"].as_i64()).map_or(0, |id| id + 1);
        for id in next_id..=self.schema.id {
            let schema = self.table.layout().schemas().get(id)?;
            schemas
                .extend(schema.iceberg_obstacle().is_none().then(|| iceberg::schema_json(&schema)));
        }

        let reference = |snapshot_id, kind: &str| Reference { snapshot_id, kind: kind.into() };
        let mut refs = BTreeMap::new();
        for tag in self.tags.of_users() {
            if tag.snapshot.id <= self.latest.id && !unreadable.contains(&tag.snapshot.id) {
                refs.insert(tag.name.clone(), reference(tag.snapshot.id, "tag"));
            }
        }
        refs.insert(Reference::MAIN.into(), reference(view.snapshot_id, "branch"));

        let mut properties = BTreeMap::from_iter(self.output.options.properties.clone());
        // Without this, Iceberg's own upkeep would delete Paimon's data files.
        properties.insert("gc.enabled".into(), "false".into());
        properties.insert(LAST_SEEN.into(), identity_of(self.latest));
        properties.insert(
            UNREADABLE.into(),
            Vec::from_iter(unreadable.iter().map(i64::to_string)).join(","),
        );

        let partition_fields = iceberg::partition_fields(self.schema);
        let snapshot_log = log_of(&snapshots);
        // A rollback frees numbers, and ClickHouse caches each version by its number and this id.
        let is_rolled_back = self.seen_id.is_none() && self.base.properties.contains_key(LAST_SEEN);
        let uuid =
            Some(self.base.table_uuid.clone()).filter(|uuid| !uuid.is_empty() && !is_rolled_back);
        Ok(TableMetadata {
            format_version: self.output.options.format_version,
            table_uuid: uuid.unwrap_or_else(|| context.ids().new_uuid().to_string()),
            location: self.output.directory.table_uri.clone(),
            last_sequence_number: self.latest.id,
            last_updated_ms: snapshot_log
                .iter()
                .map(|own| own.timestamp_ms)
                .fold(context.clock().now_millis(), i64::max),
            last_column_id: iceberg::highest_column_id(self.schema),
            schemas,
            current_schema_id: self.current_schema_id(view)?,
            last_partition_id: 999 + partition_fields.len() as i32,
            partition_specs: vec![json!({"spec-id": 0, "fields": partition_fields})],
            default_spec_id: 0,
            sort_orders: vec![json!({"order-id": 0, "fields": []})],
            default_sort_order_id: 0,
            properties,
            current_snapshot_id: Some(view.snapshot_id),
            next_row_id: (self.output.options.format_version >= 3)
                .then_some(self.output.next_row_id),
            refs,
            snapshot_log,
            snapshots,
        })
    }
}

/// The view and its ancestors up to the first gap, across which time travel would find the wrong one.
fn log_of(snapshots: &[iceberg::Snapshot]) -> Vec<LogEntry> {
    let gap = snapshots
        .windows(2)
        .rposition(|pair| pair[1].parent_snapshot_id != Some(pair[0].snapshot_id));
    let mut timestamp_ms = i64::MIN;
    let entry = |snapshot: &iceberg::Snapshot| {
        // The committers' clocks may differ, and readers refuse a log that goes back.
        timestamp_ms = timestamp_ms.max(snapshot.timestamp_ms);
        LogEntry { snapshot_id: snapshot.snapshot_id, timestamp_ms }
    };
    snapshots[gap.map_or(0, |index| index + 1)..].iter().map(entry).collect()
}
