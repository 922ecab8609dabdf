//! The files that account for all that differs between two snapshots, whatever changelog the table has.
//!
//! Without a key, the difference is the rows of the added files less those of the removed ones. With a
//! key, the files only tell which keys to look up in both snapshots. They may have more keys than have
//! changed, but never fewer.

use std::collections::{BTreeMap, HashMap};

use alluvium_core::options::TableKind;
use alluvium_core::{BucketId, Result};
use alluvium_format::{CommitKind, EntryKind, IndexFiles, ManifestEntry, Snapshot};
use alluvium_meta::{BucketFiles, LoadedTable};

use super::overwrite;

/// The files whose records differ between two snapshots.
#[derive(Debug, Default)]
pub struct ChangedFiles {
    /// With a key, these have every key whose row may differ. Without one, they have the new rows.
    pub added: Vec<BucketFiles>,
    /// Without a key, the files whose rows have gone.
    pub removed: Vec<BucketFiles>,
    /// Whether merging the added files alone gives their keys' new rows. Each bucket is then there once.
    pub has_final_records: bool,
}

impl ChangedFiles {
    /// Those of the snapshots after `before`, up to and with `last_id`.
    pub fn between(table: &LoadedTable, before: Option<Snapshot>, last_id: i64) -> Result<Self> {
        let mut files = Self::default();
        let (first_id, mut index_manifest) =
            before.as_ref().map_or((1, None), |own| (own.id + 1, own.index_manifest.clone()));
        let mut has_overwrite = false;
        for id in first_id..=last_id {
            let snapshot = table.snapshots().get(id)?;
            let entries = table.layout().manifests().delta_entries(&snapshot)?;
            has_overwrite |= snapshot.commit_kind == CommitKind::Overwrite;
            let may_change_vectors = table.options().deletion_vectors.is_enabled
                && snapshot.index_manifest != index_manifest;
            if table.layout().record_layout().has_key() {
                if may_change_vectors {
                    files.add_marked(table, &snapshot, index_manifest.as_deref(), &entries)?;
                }
                files.add_keys(table, &snapshot, entries);
            } else {
                files.add_rows(table, &snapshot, entries, may_change_vectors)?;
            }
            index_manifest = snapshot.index_manifest;
        }
        for all in [&mut files.added, &mut files.removed] {
            all.retain(|bucket| !bucket.files.is_empty());
        }
        files.has_final_records = !has_overwrite && files.replace_all(table, before)?;
        if files.has_final_records {
            files.added.sort_by(|left, right| left.bucket.cmp(&right.bucket));
            files.added.dedup_by(|later, first| {
                let is_same = later.bucket == first.bucket;
                if is_same {
                    first.files.append(&mut later.files);
                }
                is_same
            });
        }
        Ok(files)
    }

    /// Whether each commit's records win against all that were there. Those of two jobs that wrote at
    /// once may not.
    fn replace_all(&self, table: &LoadedTable, before: Option<Snapshot>) -> Result<bool> {
        let options = table.options();
        if !matches!(options.bucket.kind, TableKind::FixedBucket | TableKind::DynamicBucket)
            || !options.merge.is_last_write()
            || options.rows.ignore_delete
            || options.deletion_vectors.is_enabled
            || options.reads_without_level0()
            || options.compaction.record_expiry.is_some()
        {
            return Ok(false);
        }
        let version = table.version(before.as_ref())?;
        let last_of =
            |own: &BucketFiles| own.files.iter().map(|file| file.max_sequence_number).max();
        let mut lasts = HashMap::new();
        for added in &self.added {
            let last = match lasts.insert(&added.bucket, last_of(added)) {
                Some(last) => last,
                None => last_of(&version.bucket(&added.bucket)?),
            };
            if added.files.iter().any(|file| Some(file.min_sequence_number) <= last) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The records of all its files.
    pub fn record_count(&self) -> u64 {
        let buckets = self.added.iter().chain(&self.removed);
        buckets.flat_map(|bucket| &bucket.files).map(|file| file.row_count).sum()
    }

    fn add_rows(
        &mut self,
        table: &LoadedTable,
        snapshot: &Snapshot,
        entries: Vec<ManifestEntry>,
        may_change_vectors: bool,
    ) -> Result<()> {
        let count = |kind| -> u64 {
            entries.iter().filter(|own| own.kind == kind).map(|own| own.file.row_count).sum()
        };
        let removed_count = count(EntryKind::Delete);
        if !may_change_vectors && removed_count == 0 {
            let mut added = by_bucket(entries);
            for bucket in &mut added {
                bucket.sort_as_written(table.options());
            }
            self.added.extend(added);
        } else if may_change_vectors
            || snapshot.commit_kind != CommitKind::Compact
            || removed_count != count(EntryKind::Add)
        {
            let [removed, added] = overwrite::removed_and_added(table, snapshot)?;
            self.removed.extend(removed);
            self.added.extend(added);
        }
        Ok(())
    }

    /// A compaction changes rows only if it brings them into sight, lets them expire, or may drop a
    /// delete that has hidden a later record.
    fn add_keys(
        &mut self,
        table: &LoadedTable,
        snapshot: &Snapshot,
        mut entries: Vec<ManifestEntry>,
    ) {
        let options = table.options();
        let hides_level0 = options.reads_without_level0();
        entries.retain(|entry| match snapshot.commit_kind {
            CommitKind::Compact if entry.kind == EntryKind::Add => false,
            CommitKind::Compact if options.compaction.record_expiry.is_some() => true,
            CommitKind::Compact if hides_level0 => entry.file.level == 0,
            CommitKind::Compact => !options.merge.is_last_write(),
            _ => !hides_level0 || entry.file.level > 0,
        });
        self.added.extend(by_bucket(entries));
    }

    /// Spark deletes rows by deletion vectors alone. In a compaction, the vectors follow from its files.
    fn add_marked(
        &mut self,
        table: &LoadedTable,
        snapshot: &Snapshot,
        earlier_manifest: Option<&str>,
        entries: &[ManifestEntry],
    ) -> Result<()> {
        let version = table.version(Some(snapshot))?;
        let later = version.index()?;
        let earlier = earlier_manifest.map(|name| table.layout().manifests().index(name));
        let earlier = earlier.transpose()?.unwrap_or_default();
        let mut buckets = Vec::from_iter(
            [&earlier, later]
                .iter()
                .flat_map(|own| &own.deletion_vector_files)
                .map(|own| &own.bucket),
        );
        buckets.sort();
        buckets.dedup();
        if snapshot.commit_kind == CommitKind::Compact {
            buckets.retain(|&bucket| entries.iter().all(|entry| entry.bucket != *bucket));
        }
        for bucket in buckets {
            let [before, after] = [&earlier, later].map(|index| vector_sizes(index, bucket));
            if earlier.deletion_vector_files_of(bucket) == later.deletion_vector_files_of(bucket) {
                continue;
            }
            let mut marked = version.bucket(bucket)?;
            marked.deletion_vector_files.clear();
            marked.files.retain(|file| {
                let size = after.get(&*file.file_name);
                size == Some(&None) || size != before.get(&*file.file_name)
            });
            self.added.push(marked);
        }
        Ok(())
    }
}

/// By data file, how many of its rows are deleted. Old index files do not tell.
fn vector_sizes<'a>(index: &'a IndexFiles, bucket: &BucketId) -> HashMap<&'a str, Option<u64>> {
    let vectors = index.deletion_vector_files_of(bucket).iter().flat_map(|file| &file.vectors);
    vectors.map(|own| (&*own.data_file_name, own.deleted_row_count)).collect()
}

fn by_bucket(entries: Vec<ManifestEntry>) -> Vec<BucketFiles> {
    let mut buckets = BTreeMap::new();
    for entry in entries {
        let empty = BucketFiles {
            bucket: entry.bucket.clone(),
            total_buckets: entry.total_buckets,
            files: Vec::new(),
            deletion_vector_files: Vec::new(),
        };
        buckets.entry(entry.bucket).or_insert(empty).files.push(entry.file);
    }
    buckets.into_values().collect()
}
