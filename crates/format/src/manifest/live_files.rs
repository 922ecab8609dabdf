//! The one manifest scan: which files a snapshot consists of.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use alluvium_core::options::{FileFormat, TableKind};
use alluvium_core::{
    BinaryRow, BucketId, DataFileMeta, FileIdentity, IndexFileMeta, Result, TableContent,
    VectorFileMeta,
};

use super::{EntryKind, IndexFiles, ManifestEntry, ManifestMeta, Manifests};
use crate::Snapshot;

/// A data file of a snapshot.
#[derive(Debug, Clone)]
pub struct LiveFile {
    /// As the entry that added it has it.
    pub meta: Arc<DataFileMeta>,
    /// The number of buckets that its partition had when it was written.
    pub total_buckets: i32,
}

/// A snapshot with all that its committer knows of it.
#[derive(Debug)]
pub struct MadeSnapshot {
    /// Its manifests are written, but it may not be published yet.
    pub snapshot: Snapshot,
    /// `None` for a table's first.
    pub parent: Option<Snapshot>,
    /// Those of its base and its delta.
    pub manifests: Vec<ManifestMeta>,
    /// What its delta manifests hold, in their order.
    pub delta_entries: Vec<ManifestEntry>,
}

/// The files of one snapshot, kept between commits so that the next costs only its own changes.
///
/// It is keyed by file names, never by snapshot id, which a rollback reuses.
#[derive(Debug, Default)]
pub struct LiveFiles {
    delta_manifest_list: Option<String>,
    index_manifest: Option<String>,
    index: IndexFiles,
    manifests: Vec<ManifestMeta>,
    buckets: BTreeMap<BucketId, BTreeMap<FileIdentity, LiveFile>>,
    /// By partition and the number of buckets that they were written with. Looking through a
    /// partition's buckets for each of them would be quadratic.
    file_counts: BTreeMap<(BinaryRow, i32), usize>,
    /// DELETE entries that came ahead of their ADD, as they can in sorted manifests.
    early_deletes: HashSet<(BucketId, FileIdentity)>,
}

impl LiveFiles {
    /// What limits the changes to the table's schema.
    pub fn content(&self, kind: TableKind) -> TableContent {
        let is_orc = |file: &LiveFile| {
            FileFormat::of_file(&file.meta.file_name).is_ok_and(|format| format == FileFormat::Orc)
        };
        let is_unmerged = |bucket| {
            let level =
                self.files(bucket).map(|file| file.meta.level).max().filter(|&level| level > 0);
            self.files(bucket).any(|file| Some(file.meta.level) != level)
        };
        let has_retractions = self.all_files().any(|file| file.meta.delete_row_count > Some(0));
        TableContent {
            has_data: true,
            has_orc_files: self.all_files().any(is_orc),
            has_unmerged_records: kind.has_key()
                && (has_retractions || self.buckets().any(is_unmerged)),
            has_retractions,
        }
    }

    /// The snapshot's manifests, oldest first.
    pub fn manifests(&self) -> &[ManifestMeta] {
        &self.manifests
    }

    /// Empty if the snapshot has no index manifest, or after [`Self::of_manifests`].
    pub fn index(&self) -> &IndexFiles {
        &self.index
    }

    /// A partition's hash index files.
    pub fn hash_files(&self, partition: &BinaryRow) -> impl Iterator<Item = &IndexFileMeta> {
        let files = &self.index.hash_files;
        let start = files.partition_point(|file| file.bucket.partition < *partition);
        files[start..].iter().take_while(move |file| file.bucket.partition == *partition)
    }

    /// A bucket's deletion vectors. They count even if their option has been switched off.
    pub fn vector_files(&self, bucket: &BucketId) -> &[Arc<VectorFileMeta>] {
        self.index.vector_files_of(bucket)
    }

    /// The buckets that have files, by partition and number.
    pub fn buckets(&self) -> impl Iterator<Item = &BucketId> {
        self.buckets.keys()
    }

    /// Those of one partition.
    pub fn buckets_of(&self, partition: &BinaryRow) -> impl Iterator<Item = &BucketId> {
        let [first, last] =
            [i32::MIN, i32::MAX].map(|bucket| BucketId { partition: partition.clone(), bucket });
        self.buckets.range(first..=last).map(|(bucket, _)| bucket)
    }

    /// A bucket's files, by level and name.
    pub fn files(&self, bucket: &BucketId) -> impl Iterator<Item = &LiveFile> {
        self.buckets.get(bucket).into_iter().flat_map(BTreeMap::values)
    }

    /// The files of all buckets.
    pub fn all_files(&self) -> impl Iterator<Item = &LiveFile> {
        self.buckets.values().flat_map(BTreeMap::values)
    }

    /// Whether the bucket has this file at this level.
    pub fn contains(&self, bucket: &BucketId, file: &DataFileMeta) -> bool {
        self.buckets.get(bucket).is_some_and(|files| files.contains_key(&file.identity()))
    }

    /// A number of buckets other than `expected` that the bucket's partition was written with.
    pub fn other_bucket_count(&self, bucket: &BucketId, expected: i32) -> Option<i32> {
        let [least, most] = [1, i32::MAX].map(|count| (bucket.partition.clone(), count));
        let mut counts = self.file_counts.range(least..=most).map(|((_, count), _)| *count);
        counts.find(|&count| count != expected && expected > 0)
    }

    /// The files that remain of these manifests' entries.
    pub fn of_manifests(source: Manifests, manifests: Vec<ManifestMeta>) -> Result<Self> {
        Self::default().extended(source, manifests)
    }

    /// A snapshot's files, as far as these of its manifests tell. They are complete for each
    /// partition that the other manifests have no entry for.
    pub fn of_part(
        source: Manifests,
        snapshot: &Snapshot,
        manifests: Vec<ManifestMeta>,
    ) -> Result<Self> {
        Self { index: index_of(source, snapshot)?, ..Self::default() }.extended(source, manifests)
    }

    /// How many files are deleted without ever having been added.
    pub fn unmatched_delete_count(&self) -> usize {
        self.early_deletes.len()
    }

    /// The files of another snapshot, reading only the manifests that are new.
    pub fn advance(mut self, source: Manifests, snapshot: Option<&Snapshot>) -> Result<Self> {
        let Some(snapshot) = snapshot else { return Ok(Self::default()) };
        if self.index_manifest != snapshot.index_manifest {
            self.index = index_of(source, snapshot)?;
            self.index_manifest.clone_from(&snapshot.index_manifest);
        }
        if self.delta_manifest_list.as_ref() == Some(&snapshot.delta_manifest_list) {
            return Ok(self);
        }
        let mut next = self.extended(source, source.of_snapshot(snapshot)?)?;
        next.delta_manifest_list = Some(snapshot.delta_manifest_list.clone());
        Ok(next)
    }

    /// Moves on from its parent to a snapshot that this process made, without reading it back.
    pub(crate) fn follow(&mut self, made: MadeSnapshot) {
        if self.delta_manifest_list == made.parent.map(|parent| parent.delta_manifest_list) {
            made.delta_entries.into_iter().for_each(|entry| self.apply(entry));
            self.manifests = made.manifests;
            self.delta_manifest_list = Some(made.snapshot.delta_manifest_list);
        }
    }

    fn extended(mut self, source: Manifests, manifests: Vec<ManifestMeta>) -> Result<Self> {
        if !manifests.starts_with(&self.manifests) {
            self =
                Self { index: self.index, index_manifest: self.index_manifest, ..Self::default() };
        }
        for manifest in &manifests[self.manifests.len()..] {
            source.entries(manifest)?.into_iter().for_each(|entry| self.apply(entry));
        }
        Ok(Self { manifests, ..self })
    }

    fn apply(&mut self, entry: ManifestEntry) {
        let ManifestEntry { kind, bucket, total_buckets, file: meta } = entry;
        let (partition, key) = (bucket.partition.clone(), (bucket, meta.identity()));
        let gone = match kind {
            EntryKind::Add if self.early_deletes.remove(&key) => None,
            EntryKind::Add => {
                *self.file_counts.entry((partition.clone(), total_buckets)).or_default() += 1;
                self.buckets
                    .entry(key.0)
                    .or_default()
                    .insert(key.1, LiveFile { meta, total_buckets })
            }
            EntryKind::Delete => self.remove(key),
        };
        if let Some(LiveFile { total_buckets, .. }) = gone
            && let Entry::Occupied(mut count) = self.file_counts.entry((partition, total_buckets))
        {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
    }

    fn remove(&mut self, key: (BucketId, FileIdentity)) -> Option<LiveFile> {
        let files = self.buckets.get_mut(&key.0);
        let Some((file, was_last)) =
            files.and_then(|files| Some((files.remove(&key.1)?, files.is_empty())))
        else {
            self.early_deletes.insert(key);
            return None;
        };
        if was_last {
            self.buckets.remove(&key.0);
        }
        Some(file)
    }
}

fn index_of(source: Manifests, snapshot: &Snapshot) -> Result<IndexFiles> {
    snapshot
        .index_manifest
        .as_ref()
        .map_or_else(|| Ok(IndexFiles::default()), |name| source.index(name))
}
