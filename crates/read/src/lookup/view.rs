//! One snapshot's buckets, and which of them may have a key.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};

use alluvium_core::options::TableKind;
use alluvium_core::{DataFileMeta, Datum, Result, SnapshotIdentity};
use alluvium_format::{Snapshot, TableStore};
use alluvium_mergetree::{BucketSource, Matches, PointLookup, SearchableBucket, SoughtKeys};
use arrow::array::ArrayRef;

use crate::history::State;
use crate::{Split, plan};

/// The columns of the primary key, by name.
pub(super) type KeyColumns = HashMap<String, ArrayRef>;
/// A bucket, and the indices of the keys that it may have.
pub(super) type Route = (Arc<Bucket>, Arc<[usize]>);

/// One snapshot's buckets, by the values of those partition columns that are in the key.
#[derive(Debug)]
pub(super) struct View {
    pub snapshot: Option<SnapshotIdentity>,
    /// The records that batch reads leave out.
    pub hidden_count: u64,
    buckets: BTreeMap<Vec<Datum>, Vec<Arc<Bucket>>>,
}

#[derive(Debug)]
pub(super) struct Bucket {
    split: Split,
    searchable: OnceLock<SearchableBucket>,
}

impl View {
    pub(super) fn of(
        store: &TableStore,
        state: &State,
        snapshot: Option<&Snapshot>,
    ) -> Result<Self> {
        let (schema, mut buckets) = (store.schema(), BTreeMap::<_, Vec<_>>::new());
        let mut hidden_count = 0;
        for mut split in plan(store, snapshot)? {
            split.files.retain(|file| state.shows(file));
            hidden_count += split.hide_uncompacted(store);
            let values = split
                .bucket
                .partition
                .decode(store.partitions().types())?
                .into_iter()
                .zip(&schema.partition_keys);
            let in_key = values
                .filter(|(_, name)| schema.primary_keys.contains(name))
                .map(|(value, _)| value);
            buckets
                .entry(in_key.collect())
                .or_default()
                .push(Arc::new(Bucket { split, searchable: OnceLock::new() }));
        }
        Ok(Self { snapshot: snapshot.map(Snapshot::identity), hidden_count, buckets })
    }

    pub(super) fn files(&self) -> impl Iterator<Item = &Arc<DataFileMeta>> {
        self.buckets.values().flatten().flat_map(|bucket| &bucket.split.files)
    }

    /// Only fixed buckets follow from the key. Of the others, the files' key ranges, bloom filters and
    /// page indexes rule out most at less cost than loading an index of all keys.
    pub(super) fn routes(&self, store: &TableStore, keys: &KeyColumns) -> Result<Vec<Route>> {
        let (schema, options) = (store.schema(), &store.options().bucket);
        let partition_columns: Vec<_> =
            schema.partition_keys.iter().filter_map(|name| keys.get(name)).collect();
        let (all_columns, mut by_partition) =
            (Vec::from_iter(keys.values()), BTreeMap::<_, Vec<_>>::new());
        let key_count = all_columns[0].len();
        for probe in
            (0..key_count).filter(|&probe| all_columns.iter().all(|column| column.is_valid(probe)))
        {
            let values = partition_columns.iter().map(|column| Datum::from_array(column, probe));
            by_partition.entry(values.collect::<Result<Vec<_>>>()?).or_default().push(probe);
        }
        let (types, hashed): (Vec<_>, Vec<_>) = schema
            .project(&options.key_columns)
            .into_iter()
            .map(|field| (field.data_type.kind, keys[&field.name].clone()))
            .unzip();
        let (mut numbers_by_count, mut routes) = (HashMap::new(), Vec::new());
        for (partition, probes) in by_partition {
            let (probes, mut probes_by_count): (Arc<[_]>, _) = (probes.into(), HashMap::new());
            for bucket in self.buckets.get(&partition).into_iter().flatten() {
                let count = bucket.split.total_buckets;
                if options.kind != TableKind::FixedBucket || count < 2 {
                    routes.push((bucket.clone(), probes.clone()));
                    continue;
                }
                let numbers = numbers_by_count.entry(count).or_insert_with(|| {
                    options.function.buckets(&types, &hashed, key_count, count as u32)
                });
                let by_number =
                    probes_by_count.entry(count).or_insert_with(|| grouped(&probes, numbers));
                routes.extend(
                    by_number
                        .get(&(bucket.split.bucket.bucket as u32))
                        .map(|own| (bucket.clone(), own[..].into())),
                );
            }
        }
        Ok(routes)
    }
}

fn grouped(probes: &[usize], bucket_numbers: &[u32]) -> HashMap<u32, Vec<usize>> {
    let mut groups = HashMap::<_, Vec<_>>::new();
    probes.iter().for_each(|&probe| groups.entry(bucket_numbers[probe]).or_default().push(probe));
    groups
}

impl Bucket {
    pub(super) fn find(
        &self,
        store: &TableStore,
        search: &PointLookup,
        sought: &SoughtKeys,
        probes: Vec<usize>,
    ) -> Result<Vec<Matches>> {
        let searchable = match self.searchable.get() {
            Some(searchable) => searchable,
            None => {
                let source = BucketSource::stored(
                    store,
                    self.split.bucket.clone(),
                    &self.split.vector_files,
                )?;
                let prepared = search.prepare(source, self.split.keyed_files(store)?)?;
                self.searchable.get_or_init(|| prepared)
            }
        };
        search.find(searchable, sought, probes)
    }
}
