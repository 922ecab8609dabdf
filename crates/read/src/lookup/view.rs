//! One snapshot's buckets, and which of them may have a key.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};

use alluvium_core::options::TableKind;
use alluvium_core::{BinaryRow, BucketId, Datum, Result, SnapshotIdentity};
use alluvium_format::Snapshot;
use alluvium_mergetree::{BucketSource, Matches, PointLookup, SearchableBucket, SoughtKeys};
use alluvium_meta::{Scope, TableVersion};
use arrow::array::ArrayRef;
use parking_lot::Mutex;

use crate::plan::buckets::keyed_files;
use crate::plan::history::State;

/// About what a bucket that is ready to be searched holds for each of its files.
const FILE_SIZE_BYTES: usize = 1_500;
/// The size of rows is judged by the newest manifests up to this size, and by so many buckets.
const SAMPLE_SIZE_BYTES: u64 = 256 << 10;
const SAMPLE_BUCKET_COUNT: usize = 1_000;

/// The columns of the primary key, by name.
pub(super) type KeyColumns = HashMap<String, ArrayRef>;
/// A bucket, and the indices of the keys that it may have.
pub(super) type Route = (BucketId, Arc<[usize]>);
/// Buckets, each with the number that its partition has.
type Buckets = Arc<[(BucketId, i32)]>;

/// One snapshot. It loads only the partitions and buckets that keys lead to.
#[derive(Debug)]
pub(super) struct View {
    pub snapshot: Option<SnapshotIdentity>,
    version: TableVersion,
    state: State,
    /// The buckets, by the values of those partition columns that are in the key.
    partitions: Mutex<BTreeMap<Vec<Datum>, Buckets>>,
    prepared: Mutex<Prepared>,
    row_size_bytes: OnceLock<usize>,
}

/// The buckets that are ready to be searched.
#[derive(Debug, Default)]
struct Prepared {
    buckets: HashMap<BucketId, Arc<SearchableBucket>>,
    size_bytes: usize,
    /// The number of records that batch reads leave out.
    hidden_count: u64,
}

impl View {
    pub(super) fn new(version: TableVersion, state: State) -> Self {
        Self {
            snapshot: version.snapshot().map(Snapshot::identity),
            version,
            state,
            partitions: Mutex::default(),
            prepared: Mutex::default(),
            row_size_bytes: OnceLock::new(),
        }
    }

    /// The records that batch reads leave out, in the buckets that were searched.
    pub(super) fn hidden_count(&self) -> u64 {
        self.prepared.lock().hidden_count
    }

    /// A guess at the size of the largest rows, for which a large table is only sampled.
    pub(super) fn row_size_bytes(&self) -> Result<usize> {
        if let Some(&known) = self.row_size_bytes.get() {
            return Ok(known);
        }
        let mut later_size_bytes: u64 =
            self.version.manifests().map(|own| own.file_size_bytes).sum();
        let newest = self.version.narrowed(|manifest| {
            later_size_bytes -= manifest.file_size_bytes;
            later_size_bytes < SAMPLE_SIZE_BYTES
        });
        let mut largest = 1;
        for bucket in newest.files(Scope::All)?.take(SAMPLE_BUCKET_COUNT) {
            for file in bucket?.files {
                largest = file.row_size_bytes().max(largest);
            }
        }
        Ok(*self.row_size_bytes.get_or_init(|| largest))
    }

    /// The buckets of the partitions that have these values in the columns of the key.
    fn buckets_of(&self, values: &[Datum]) -> Result<Buckets> {
        let table = self.version.layout();
        let schema = table.schema();
        let types = table.partitions().types();
        let mut known = self.partitions.lock();
        if values.len() == types.len() && !known.contains_key(values) {
            let partition = BinaryRow::encode(types, values);
            let buckets = self.with_counts(self.version.buckets(Scope::Partition(&partition))?)?;
            // Keys that are in no partition must not fill the memory.
            if !buckets.is_empty() {
                known.insert(values.to_vec(), buckets);
            }
        } else if known.is_empty() {
            let mut groups: BTreeMap<Vec<_>, Vec<_>> = BTreeMap::new();
            for bucket in self.version.buckets(Scope::All)? {
                let columns =
                    bucket.partition.decode(types)?.into_iter().zip(&schema.partition_keys);
                let in_key = columns.filter(|(_, name)| schema.primary_keys.contains(name));
                groups.entry(in_key.map(|(value, _)| value).collect()).or_default().push(bucket);
            }
            let counted =
                groups.into_iter().map(|(values, own)| Ok((values, self.with_counts(own)?)));
            *known = counted.collect::<Result<_>>()?;
        }
        Ok(known.get(values).cloned().unwrap_or_default())
    }

    fn with_counts(&self, buckets: Vec<BucketId>) -> Result<Buckets> {
        let mut counted = Vec::new();
        for bucket in buckets {
            let count = match self.version.outline(&bucket)?.and_then(|own| own.total_buckets) {
                Some(count) => count,
                None => self.version.bucket(&bucket)?.total_buckets,
            };
            counted.push((bucket, count));
        }
        Ok(counted.into())
    }

    /// Only fixed buckets follow from the key. Of the others, the files' key ranges, bloom filters and
    /// page indexes rule out most at less cost than loading an index of all keys.
    pub(super) fn routes(&self, keys: &KeyColumns) -> Result<Vec<Route>> {
        let table = self.version.layout();
        let schema = table.schema();
        let options = &table.options().bucket;
        let partition_columns: Vec<_> =
            schema.partition_keys.iter().filter_map(|name| keys.get(name)).collect();
        let all_columns = Vec::from_iter(keys.values());
        let mut by_partition = BTreeMap::<_, Vec<_>>::new();
        let key_count = all_columns[0].len();
        let mut whole = Vec::from_iter(0..key_count);
        for nulls in all_columns.iter().filter_map(|column| column.nulls()) {
            whole.retain(|&probe| nulls.is_valid(probe));
        }
        if partition_columns.is_empty() {
            by_partition.insert(Vec::new(), whole);
        } else {
            for probe in whole {
                let values = partition_columns.iter().map(|own| Datum::from_array(own, probe));
                by_partition.entry(values.collect::<Result<Vec<_>>>()?).or_default().push(probe);
            }
        }
        let (types, hashed): (Vec<_>, Vec<_>) = schema
            .project(&options.key_columns)
            .into_iter()
            .map(|field| (field.data_type.kind, keys[&field.name].clone()))
            .unzip();
        let mut numbers_by_count = HashMap::new();
        let mut routes = Vec::new();
        for (partition, probes) in by_partition {
            let probes: Arc<[_]> = probes.into();
            let mut probes_by_count = HashMap::new();
            for &(ref bucket, count) in self.buckets_of(&partition)?.iter() {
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
                        .get(&(bucket.bucket as u32))
                        .map(|own| (bucket.clone(), own[..].into())),
                );
            }
        }
        Ok(routes)
    }

    pub(super) fn find(
        &self,
        search: &PointLookup,
        sought: &SoughtKeys,
        (bucket, probes): Route,
    ) -> Result<Vec<Matches>> {
        search.find(&*self.searchable(search, bucket)?, sought, probes.to_vec())
    }

    fn searchable(&self, search: &PointLookup, bucket: BucketId) -> Result<Arc<SearchableBucket>> {
        if let Some(known) = self.prepared.lock().buckets.get(&bucket) {
            return Ok(known.clone());
        }
        let table = self.version.layout();
        let mut live = self.version.bucket(&bucket)?;
        live.files.retain(|file| self.state.shows(file));
        let hidden_count = live.hide_uncompacted(table.options());
        let source = BucketSource::stored(table, bucket.clone(), &live.deletion_vector_files)?;
        let searchable =
            Arc::new(search.prepare(source, keyed_files(table.record_layout(), &live)?)?);

        let mut prepared = self.prepared.lock();
        if prepared.size_bytes > table.context().memory_plan().manifest_cache_size_bytes {
            prepared.buckets.clear();
            prepared.size_bytes = 0;
        }
        prepared.size_bytes += (1 + live.files.len()) * FILE_SIZE_BYTES;
        prepared.hidden_count += hidden_count;
        prepared.buckets.insert(bucket, searchable.clone());
        Ok(searchable)
    }
}

fn grouped(probes: &[usize], bucket_numbers: &[u32]) -> BTreeMap<u32, Vec<usize>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for &probe in probes {
        groups.entry(bucket_numbers[probe]).or_default().push(probe);
    }
    groups
}
