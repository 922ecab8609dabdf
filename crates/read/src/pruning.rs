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

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use alluvium_core::options::TableKind;
use alluvium_core::{BucketId, ColumnFacts, DataFileMeta, Datum, Error, Field, Predicate, Result};
use alluvium_format::{FileFacts, FileIndex, LiveFiles, ManifestMeta, Snapshot, TableStore};
use alluvium_mergetree::{KeyedFile, Section, split_into_sections};
use serde::Serialize;

use crate::Split;
use crate::piece::{Bucket, Piece};
use crate::split::splits_of;

/// With more combinations of bucket-key values, most buckets have one anyway.
const MAX_BUCKET_KEY_COUNT: usize = 10_000;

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
pub struct Pruned {
    /// All.
    pub total: u64,
    /// Those that are not read.
    pub skipped: u64,
}

impl Pruned {
    fn note(&mut self, total: usize, kept: usize) {
        self.total += total as u64;
        self.skipped += (total - kept) as u64;
    }
}

pub(crate) struct Pruner {
    store: Arc<TableStore>,
    /// On the table's own columns.
    predicate: Predicate,
    key_predicate: Predicate,
    partition_fields: Vec<Field>,
    /// The only bucket keys that pass, as columns, if they are a list.
    bucket_keys: Option<Vec<Vec<Datum>>>,
    /// Their buckets, for each number of buckets that has come up.
    bucket_numbers: HashMap<i32, HashSet<u32>>,
    pub report: Pruning,
}

impl Pruner {
    pub(crate) fn new(store: &Arc<TableStore>, predicate: &Predicate) -> Result<Self> {
        let schema = store.schema();
        let predicate = predicate.weakened_to(&|field| schema.field_by_id(field.id).is_some());
        let is_in_key = |field: &Field| {
            schema.primary_keys.contains(&field.name) || schema.partition_keys.contains(&field.name)
        };
        Ok(Self {
            key_predicate: predicate.weakened_to(&is_in_key),
            partition_fields: schema.fields_named(&schema.partition_keys),
            bucket_keys: bucket_keys(store, &predicate)?,
            bucket_numbers: HashMap::new(),
            report: Pruning::default(),
            store: store.clone(),
            predicate,
        })
    }

    pub(crate) fn store(&self) -> &Arc<TableStore> {
        &self.store
    }

    /// Those of a snapshot's splits whose partition and bucket may pass.
    pub(crate) fn splits(&mut self, snapshot: Option<&Snapshot>) -> Result<Vec<Split>> {
        let store = self.store.clone();
        let tests_partitions = !self
            .predicate
            .weakened_to(&|field| self.partition_fields.contains(field))
            .passes_all();
        let splits = match snapshot.filter(|_| tests_partitions) {
            Some(snapshot) => {
                let manifests = self.manifests(store.manifests().of_snapshot(snapshot)?);
                splits_of(&store, &LiveFiles::of_part(store.manifests(), snapshot, manifests)?)?
            }
            None => store.with_live_files(snapshot, |live| {
                self.report.manifests.total += live.manifests().len() as u64;
                splits_of(&store, live)
            })?,
        };
        self.buckets(splits)
    }

    pub(crate) fn manifests(&mut self, mut manifests: Vec<ManifestMeta>) -> Vec<ManifestMeta> {
        let total = manifests.len();
        manifests.retain(|manifest| {
            let entry_count = manifest.added_file_count + manifest.deleted_file_count;
            let facts =
                manifest.partition_stats.facts(self.store.partitions().types(), entry_count);
            facts.is_none_or(|facts| self.partitions_may_pass(&facts))
        });
        self.report.manifests.note(total, manifests.len());
        manifests
    }

    pub(crate) fn buckets(&mut self, splits: Vec<Split>) -> Result<Vec<Split>> {
        let (total, mut kept) = (splits.len(), Vec::new());
        for split in splits {
            if self.bucket_may_pass(&split.bucket, split.total_buckets)? {
                kept.push(split);
            }
        }
        self.report.buckets.note(total, kept.len());
        Ok(kept)
    }

    /// The split's rows, merged.
    pub(crate) fn merged(&mut self, split: Split) -> Result<Vec<Piece>> {
        let options = self.store.options();
        if !options.bucket.kind.has_key()
            || options.has_one_record_per_key() && split.files.iter().all(|file| file.level > 0)
        {
            return self.unmerged(split);
        }
        let (bucket, mut pieces) = (Bucket::of(&split), Vec::new());
        for section in split_into_sections(self.passing(&split, &self.key_predicate)?) {
            if let [run] = section.runs() {
                pieces.extend(self.alone(&bucket, run.files().to_vec())?);
                continue;
            }
            let may_pass = |any, file: &KeyedFile| {
                Ok::<_, Error>(
                    any || self.file_may_pass(&split.bucket, &file.meta, &self.predicate)?,
                )
            };
            if section.files().try_fold(options.merge.engine.rules().is_some(), may_pass)? {
                pieces.push(Piece::merge(&bucket, section, &self.key_predicate));
            }
        }
        Ok(self.noted(split.files.len(), pieces))
    }

    /// The records of the split's files, one file after another.
    pub(crate) fn unmerged(&mut self, split: Split) -> Result<Vec<Piece>> {
        let pieces = self.alone(&Bucket::of(&split), split.keyed_files(&self.store)?)?;
        Ok(self.noted(split.files.len(), pieces))
    }

    /// The rows that differ between two states of one bucket.
    pub(crate) fn diff(&mut self, states: [Split; 2]) -> Result<Vec<Piece>> {
        let state = |split: &Split| {
            self.passing(split, &self.key_predicate).map(|files| (Bucket::of(split), files))
        };
        let piece = Piece::diff([state(&states[0])?, state(&states[1])?], &self.key_predicate);
        Ok(self.noted(states.iter().map(|split| split.files.len()).sum(), vec![piece]))
    }

    fn alone(&self, bucket: &Arc<Bucket>, files: Vec<KeyedFile>) -> Result<Vec<Piece>> {
        let mut pieces = Vec::new();
        for file in files {
            if self.file_may_pass(&bucket.id, &file.meta, &self.predicate)? {
                pieces.push(Piece::merge(bucket, Section::from(file), &self.predicate));
            }
        }
        Ok(pieces)
    }

    fn noted(&mut self, file_count: usize, pieces: Vec<Piece>) -> Vec<Piece> {
        let files = || pieces.iter().flat_map(Piece::files);
        self.report.files.note(file_count, files().count());
        self.report.records.total += files().map(|file| file.row_count).sum::<u64>();
        pieces
    }

    fn passing(&self, split: &Split, predicate: &Predicate) -> Result<Vec<KeyedFile>> {
        let check = |file: KeyedFile| {
            self.file_may_pass(&split.bucket, &file.meta, predicate)
                .map(|may| may.then_some(file))
                .transpose()
        };
        split.keyed_files(&self.store)?.into_iter().filter_map(check).collect()
    }

    fn file_may_pass(
        &self,
        bucket: &BucketId,
        file: &DataFileMeta,
        predicate: &Predicate,
    ) -> Result<bool> {
        Ok(predicate.passes_all()
            || FileFacts::of(&self.store, bucket, file)?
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
        let values = bucket.partition.decode(self.store.partitions().types())?;
        if !self.partitions_may_pass(&Vec::from_iter(values.into_iter().map(ColumnFacts::constant)))
        {
            return Ok(false);
        }
        let Some(keys) = self.bucket_keys.as_ref().filter(|_| bucket_count > 1) else {
            return Ok(true);
        };
        if !self.bucket_numbers.contains_key(&bucket_count) {
            let options = &self.store.options().bucket;
            let types: Vec<_> = self
                .store
                .schema()
                .project(&options.key_columns)
                .into_iter()
                .map(|field| field.data_type.kind)
                .collect();
            let columns = keys
                .iter()
                .zip(&types)
                .map(|(values, kind)| Datum::column(values, kind))
                .collect::<Result<Vec<_>>>()?;
            let numbers =
                options.function.buckets(&types, &columns, keys[0].len(), bucket_count as u32);
            self.bucket_numbers.insert(bucket_count, numbers.into_iter().collect());
        }
        Ok(self.bucket_numbers[&bucket_count].contains(&(bucket.bucket as u32)))
    }
}

/// Every combination of the listed values of the bucket key's columns.
fn bucket_keys(store: &TableStore, predicate: &Predicate) -> Result<Option<Vec<Vec<Datum>>>> {
    let (options, schema) = (&store.options().bucket, store.schema());
    let fields = schema.project(&options.key_columns);
    // NaN has many hashes.
    let listed = |field: &Field| {
        predicate.listed_values(field.id).filter(|values| !values.iter().any(Datum::is_nan))
    };
    let Some(lists) = fields.iter().map(listed).collect::<Option<Vec<_>>>() else {
        return Ok(None);
    };
    let count = lists.iter().map(Vec::len).fold(1, usize::saturating_mul);
    let is_hashed = match options.kind {
        TableKind::FixedBucket => true,
        TableKind::Queue => {
            schema.options.contains_key("bucket-key") && always_had_types(store, &fields)?
        }
        _ => false,
    };
    let mut stride = 1;
    let column = |values: Vec<Datum>| {
        let column = (0..count).map(|row| values[row / stride % values.len()].clone()).collect();
        stride *= values.len();
        column
    };
    Ok((is_hashed && count <= MAX_BUCKET_KEY_COUNT)
        .then(|| lists.into_iter().map(column).collect()))
}

/// Java lets a queue's bucket key change its type, and with that its hash.
fn always_had_types(store: &TableStore, fields: &[Field]) -> Result<bool> {
    for id in store.schemas().ids()? {
        let schema = store.schemas().get(id)?;
        if fields.iter().any(|field| {
            schema
                .field_by_id(field.id)
                .is_none_or(|then| then.data_type.kind != field.data_type.kind)
        }) {
            return Ok(false);
        }
    }
    Ok(true)
}
