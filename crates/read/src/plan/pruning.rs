//! Leaves out what cannot hold a row that passes a predicate.
//!
//! With a key, that takes care. Say that the filter is `v = 1`, and one key has two records:
//!
//! ```text
//! older file   k=7 v=1
//! newer file   k=7 v=2
//! ```
//!
//! The newer file's statistics rule it out, but without it the older record would come back. So
//!
//! - tests of partition and key columns prune anything, as all records of a key agree on them;
//! - the whole predicate prunes files, row groups and pages where no other file has the same keys;
//! - it prunes files that overlap only all together, and only if the engine picks one record. An
//!   aggregate may pass where none of its parts does.

use std::collections::HashSet;
use std::sync::Arc;

use alluvium_core::{BucketId, ColumnFacts, DataFileMeta, Error, Field, Predicate, Result};
use alluvium_format::{FileFacts, FileIndex, ManifestMeta, Snapshot};
use alluvium_mergetree::{Differences, KeyedFile, Section, split_into_sections};
use alluvium_meta::{BucketFiles, LoadedTable, Scope, TableVersion};
use serde::Serialize;

use super::bucket_keys::BucketKeys;
use super::buckets::keyed_files;
use crate::candidate_keys::indexed_part;
use crate::task::{Bucket, ScanTask};

/// How much of a table a read passed over.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Pruning {
    /// The snapshot's manifests.
    pub manifests: Pruned,
    /// The buckets that those manifests list.
    pub buckets: Pruned,
    /// The files of the buckets that are read.
    pub files: Pruned,
    /// The records of the files that are read. Those that are skipped grow as the read goes on.
    pub records: Pruned,
}

/// A number of things, and how many of them are not read.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Pruned {
    /// How many there are: those that are read and those that are not.
    pub total: u64,
    /// The number of those that are not read.
    pub skipped: u64,
}

impl Pruned {
    fn note(&mut self, total: usize, kept: usize) {
        self.total += total as u64;
        self.skipped += (total - kept) as u64;
    }
}

#[derive(Clone)]
pub(crate) struct Pruner {
    table: Arc<LoadedTable>,
    /// The filter on the table's own columns.
    predicate: Predicate,
    key_predicate: Predicate,
    indexed: Option<Predicate>,
    partition_fields: Vec<Field>,
    bucket_keys: Option<BucketKeys>,
    pub report: Pruning,
    /// The records that are left out for want of a compaction.
    pub hidden_count: u64,
}

impl Pruner {
    pub(crate) fn new(table: &Arc<LoadedTable>, predicate: &Predicate) -> Result<Self> {
        let schema = table.schema();
        let predicate = predicate.weakened_to(&|field| schema.field_by_id(field.id).is_some());
        let is_in_key = |field: &Field| {
            schema.primary_keys.contains(&field.name) || schema.partition_keys.contains(&field.name)
        };
        Ok(Self {
            key_predicate: predicate.weakened_to(&is_in_key),
            indexed: indexed_part(table.layout(), &predicate),
            partition_fields: schema.fields_named(&schema.partition_keys),
            bucket_keys: BucketKeys::listed_by(&predicate, table.layout())?,
            report: Pruning::default(),
            hidden_count: 0,
            table: table.clone(),
            predicate,
        })
    }

    pub(crate) fn table(&self) -> &Arc<LoadedTable> {
        &self.table
    }

    /// A snapshot as far as it is needed, and those of its buckets that may pass.
    pub(crate) fn buckets_of(
        &mut self,
        snapshot: Option<&Snapshot>,
    ) -> Result<(TableVersion, Vec<BucketId>)> {
        let whole = self.table.version(snapshot)?;
        let of_partitions =
            self.predicate.weakened_to(&|field| self.partition_fields.contains(field));
        let version = whole
            .narrowed(|manifest| of_partitions.passes_all() || self.manifest_may_pass(manifest));
        self.report.manifests.note(whole.manifests().len(), version.manifests().len());
        let mut kept = Vec::new();
        for bucket in version.buckets(Scope::All)? {
            let Some(outline) = version.outline(&bucket)? else { continue };
            let bucket_count = match outline.total_buckets {
                Some(count) => count,
                None => version.bucket(&bucket)?.total_buckets,
            };
            let may_pass = self.bucket_may_pass(&bucket, bucket_count)?;
            if outline.added_count > outline.deleted_count {
                self.report.buckets.note(1, may_pass.into());
            }
            if may_pass {
                kept.push(bucket);
            }
        }
        Ok((version, kept))
    }

    pub(crate) fn manifests(&mut self, mut manifests: Vec<ManifestMeta>) -> Vec<ManifestMeta> {
        let total = manifests.len();
        manifests.retain(|manifest| self.manifest_may_pass(manifest));
        self.report.manifests.note(total, manifests.len());
        manifests
    }

    fn manifest_may_pass(&self, manifest: &ManifestMeta) -> bool {
        let entry_count = manifest.added_file_count + manifest.deleted_file_count;
        let facts =
            manifest.partition_stats.facts(self.table.layout().partitions().types(), entry_count);
        facts.is_none_or(|facts| self.partitions_may_pass(&facts))
    }

    pub(crate) fn buckets(
        &mut self,
        all_bucket_files: Vec<BucketFiles>,
    ) -> Result<Vec<BucketFiles>> {
        let total = all_bucket_files.len();
        let mut kept = Vec::new();
        for bucket_files in all_bucket_files {
            if self.bucket_may_pass(&bucket_files.bucket, bucket_files.total_buckets)? {
                kept.push(bucket_files);
            }
        }
        self.report.buckets.note(total, kept.len());
        Ok(kept)
    }

    /// The bucket's rows, merged.
    pub(crate) fn merged(&mut self, bucket_files: BucketFiles) -> Result<Vec<ScanTask>> {
        let options = self.table.options();
        if !options.bucket.kind.has_key()
            || options.has_one_record_per_key()
                && bucket_files.files.iter().all(|file| file.level > 0)
        {
            return self.unmerged(bucket_files);
        }
        let bucket = Bucket::of(&bucket_files);
        let mut tasks = Vec::new();
        for section in split_into_sections(self.passing(&bucket_files, &self.key_predicate)?) {
            if let [run] = section.runs() {
                tasks.extend(self.alone(&bucket, run.files().to_vec())?);
                continue;
            }
            let may_pass = |any, file: &KeyedFile| {
                Ok::<_, Error>(
                    any || self.file_may_pass(&bucket_files.bucket, &file.meta, &self.predicate)?,
                )
            };
            if section.files().try_fold(options.merge.engine.rules().is_some(), may_pass)? {
                let task = ScanTask::merge(&bucket, section, &self.key_predicate);
                tasks.push(task.narrowed_by(self.indexed.clone()));
            }
        }
        Ok(self.noted(bucket_files.files.len(), tasks))
    }

    /// The records of the bucket's files, one file after another.
    pub(crate) fn unmerged(&mut self, bucket_files: BucketFiles) -> Result<Vec<ScanTask>> {
        let tasks = self.alone(
            &Bucket::of(&bucket_files),
            keyed_files(self.table.layout().record_layout(), &bucket_files)?,
        )?;
        Ok(self.noted(bucket_files.files.len(), tasks))
    }

    /// The rows that differ between two states of one bucket, in a task for each range of keys.
    pub(crate) fn diff(
        &mut self,
        states: &[BucketFiles; 2],
        shown: Differences,
    ) -> Result<Vec<ScanTask>> {
        let identities = states.each_ref().map(|bucket_files| {
            bucket_files.files.iter().map(|file| file.identity()).collect::<HashSet<_>>()
        });
        let has = |side: usize, file: &KeyedFile| identities[side].contains(&file.meta.identity());
        let mut files = self.passing(&states[1], &self.key_predicate)?;
        let earlier = self.passing(&states[0], &self.key_predicate)?;
        files.extend(earlier.into_iter().filter(|file| !has(1, file)));
        let buckets = states.each_ref().map(Bucket::of);
        let mut tasks = Vec::new();
        for section in split_into_sections(files) {
            if states[0].deletion_vector_files != states[1].deletion_vector_files
                || !section.files().all(|file| has(0, file) && has(1, file))
            {
                let state = |side: usize| {
                    (
                        buckets[side].clone(),
                        section.files().filter(|file| has(side, file)).cloned().collect(),
                    )
                };
                tasks.push(ScanTask::diff([0, 1].map(state), shown, &self.key_predicate));
            }
        }
        Ok(self.noted(states.iter().map(|bucket_files| bucket_files.files.len()).sum(), tasks))
    }

    fn alone(&self, bucket: &Arc<Bucket>, files: Vec<KeyedFile>) -> Result<Vec<ScanTask>> {
        let mut tasks = Vec::new();
        for file in files {
            if self.file_may_pass(&bucket.id, &file.meta, &self.predicate)? {
                tasks.push(ScanTask::merge(bucket, Section::from(file), &self.predicate));
            }
        }
        Ok(tasks)
    }

    fn noted(&mut self, file_count: usize, tasks: Vec<ScanTask>) -> Vec<ScanTask> {
        let files = || tasks.iter().flat_map(ScanTask::files);
        self.report.files.note(file_count, files().count());
        self.report.records.total += files().map(|file| file.row_count).sum::<u64>();
        tasks
    }

    fn passing(&self, bucket_files: &BucketFiles, predicate: &Predicate) -> Result<Vec<KeyedFile>> {
        let check = |file: KeyedFile| {
            self.file_may_pass(&bucket_files.bucket, &file.meta, predicate)
                .map(|may| may.then_some(file))
                .transpose()
        };
        keyed_files(self.table.layout().record_layout(), bucket_files)?
            .into_iter()
            .filter_map(check)
            .collect()
    }

    fn file_may_pass(
        &self,
        bucket: &BucketId,
        file: &DataFileMeta,
        predicate: &Predicate,
    ) -> Result<bool> {
        Ok(predicate.passes_all()
            || FileFacts::of(self.table.layout(), bucket, file)?
                .may_pass(predicate, &FileIndex::embedded(file)?))
    }

    fn partitions_may_pass(&self, facts: &[ColumnFacts]) -> bool {
        self.predicate.may_pass(&mut |test| {
            let position = self.partition_fields.iter().position(|field| field.id == test.field.id);
            position.is_none_or(|position| test.may_pass(&facts[position]))
        })
    }

    fn bucket_may_pass(&mut self, bucket: &BucketId, bucket_count: i32) -> Result<bool> {
        if self.predicate.passes_all() {
            return Ok(true);
        }
        let values = bucket.partition.decode(self.table.layout().partitions().types())?;
        if !self.partitions_may_pass(&Vec::from_iter(values.into_iter().map(ColumnFacts::constant)))
        {
            return Ok(false);
        }
        self.bucket_keys.as_mut().map_or(Ok(true), |keys| keys.reach(bucket.bucket, bucket_count))
    }
}

#[cfg(test)]
mod tests {
    use alluvium_core::Filter;

    use super::*;
    use crate::test_tables::{bucket, file, names, table};

    /// Files a and b overlap, and c stands alone.
    fn tasks(options: &[(&str, &str)], filter: &str) -> Vec<String> {
        let table = table(options);
        let predicate = filter.parse::<Filter>().unwrap().bind(&table.schema().fields).unwrap();
        let files = [file("a", 1..=5, 1), file("b", 4..=8, 2), file("c", 10..=12, 3)];
        names(Pruner::new(&table, &predicate).unwrap().merged(bucket(0, files)).unwrap())
    }

    #[test]
    fn a_test_of_the_key_prunes_any_file() {
        assert_eq!(tasks(&[], "k = 2"), ["a"]);
        assert_eq!(tasks(&[], "k >= 4"), ["ab", "c"]);
    }

    #[test]
    fn a_test_of_a_value_prunes_overlapping_files_only_together() {
        assert_eq!(tasks(&[], "v = 1"), ["ab"]);
        assert_eq!(tasks(&[], "v = 3"), ["c"]);
    }

    #[test]
    fn an_aggregate_may_pass_where_none_of_its_parts_does() {
        let summing = [("merge-engine", "aggregation"), ("fields.v.aggregate-function", "sum")];
        assert_eq!(tasks(&summing, "v = 3"), ["ab", "c"]);
    }
}
