//! How the files that readers see differ between two snapshots, by the manifests of those in between.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use alluvium_core::{BucketId, DataFileMeta, Result};
use alluvium_format::{CommitKind, DeletionVectors, EntryKind, IndexFiles, Snapshot};
use alluvium_meta::TableVersion;

use crate::readability::Readability;

/// The changes to one bucket.
#[derive(Debug, Default)]
pub(crate) struct BucketChanges {
    pub added: Vec<Arc<DataFileMeta>>,
    /// The names of data files.
    pub removed: Vec<String>,
    /// The data files whose vector in the earlier snapshot no longer holds.
    pub outdated_vectors: Vec<String>,
    /// The data files whose vector in the later snapshot, if they have one, must be written.
    pub new_vectors: BTreeSet<String>,
}

#[derive(Debug, Default)]
pub(crate) struct Changes {
    pub buckets: BTreeMap<BucketId, BucketChanges>,
    /// The buckets with any entry, even one that a later entry undoes.
    touched: BTreeSet<BucketId>,
}

impl Changes {
    /// `steps` are the snapshots after `earlier`, up to that of `later`.
    pub(crate) fn between(
        earlier: &Snapshot,
        steps: &[Snapshot],
        later: &TableVersion,
        rules: &Readability,
    ) -> Result<Self> {
        let mut changes = Self::default();
        // A move to another level is a DELETE and an ADD of one name, which cancel.
        let mut balances: BTreeMap<(BucketId, String), (i32, Arc<DataFileMeta>)> = BTreeMap::new();
        for step in steps {
            for entry in later.layout().manifests().delta_entries(step)? {
                if rules.shows(&entry.file) {
                    changes.touched.insert(entry.bucket.clone());
                    let key = (entry.bucket, entry.file.file_name.clone());
                    let balance = balances.entry(key).or_insert((0, entry.file));
                    balance.0 += if entry.kind == EntryKind::Add { 1 } else { -1 };
                }
            }
        }
        for ((bucket, name), (balance, file)) in balances {
            let own = changes.buckets.entry(bucket).or_default();
            match balance {
                1.. => own.added.push(file),
                ..0 => own.removed.push(name),
                0 => {}
            }
        }
        let index = later.index()?;
        let read;
        let mut earlier_index = index;
        if later.snapshot().is_some_and(|own| own.index_manifest != earlier.index_manifest) {
            let name = earlier.index_manifest.as_ref();
            read = name
                .map(|name| later.layout().manifests().index(name))
                .transpose()?
                .unwrap_or_default();
            earlier_index = &read;
            for [own, other] in [[index, earlier_index], [earlier_index, index]] {
                for file in &own.deletion_vector_files {
                    if !other.deletion_vector_files_of(&file.bucket).contains(file) {
                        changes.buckets.entry(file.bucket.clone()).or_default();
                    }
                }
            }
        }
        let may_revive_rows = steps.iter().any(|step| step.commit_kind == CommitKind::Overwrite);
        for (bucket, own) in &mut changes.buckets {
            own.compare_vectors(
                [earlier_index, index].map(|index| vectors_of(index, bucket)),
                may_revive_rows,
            );
        }
        Ok(changes)
    }

    /// Whether the later snapshot is readable, given that the earlier one is.
    pub(crate) fn keep_readable(&self, later: &TableVersion, rules: &Readability) -> Result<bool> {
        for file in self.buckets.values().flat_map(|own| &own.added) {
            if rules.obstacle_in_file(file)?.is_some() {
                return Ok(false);
            }
        }
        for bucket in self.touched.iter().filter(|_| rules.may_need_merging()) {
            if rules.needs_merging(&later.bucket(bucket)?) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// By the name of its data file, the index file that has a vector, and how many rows that deletes.
type VectorPlaces<'a> = HashMap<&'a str, (&'a str, Option<u64>)>;

fn vectors_of<'a>(index: &'a IndexFiles, bucket: &BucketId) -> VectorPlaces<'a> {
    let mut places = HashMap::new();
    for file in index.deletion_vector_files_of(bucket) {
        for vector in &file.vectors {
            places.insert(&*vector.data_file_name, (&*file.file_name, vector.deleted_row_count));
        }
    }
    places
}

impl BucketChanges {
    /// A vector only grows, unless an overwrite puts an old one back. So the same count means the same rows.
    fn compare_vectors(&mut self, [earlier, later]: [VectorPlaces; 2], may_revive_rows: bool) {
        let added = self.added.iter().map(|file| file.file_name.as_str());
        let moved: HashSet<_> = added.chain(self.removed.iter().map(String::as_str)).collect();
        let is_unchanged = |name: &str| match (earlier.get(name), later.get(name)) {
            (Some((file, count)), Some((later_file, later_count))) if !moved.contains(name) => {
                file == later_file || count.is_some() && count == later_count && !may_revive_rows
            }
            _ => false,
        };
        let changed = |places: &VectorPlaces| {
            Vec::from_iter(
                places.keys().filter(|name| !is_unchanged(name)).map(|name| name.to_string()),
            )
        };
        self.outdated_vectors = changed(&earlier);
        self.new_vectors = changed(&later).into_iter().collect();
    }

    /// Loads the index files that have the new vectors.
    pub(crate) fn read_vectors(
        &self,
        version: &TableVersion,
        bucket: &BucketId,
    ) -> Result<DeletionVectors> {
        let mut files = version.index()?.deletion_vector_files_of(bucket).to_vec();
        files.retain(|file| {
            file.vectors.iter().any(|own| self.new_vectors.contains(&own.data_file_name))
        });
        DeletionVectors::read(version.layout(), &files)
    }
}
