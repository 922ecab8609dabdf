//! Reads every file of a snapshot, and checks what readers and writers take on trust.

use std::collections::HashSet;
use std::sync::Arc;

use alluvium_core::options::TableKind;
use alluvium_core::{
    BucketId, DataFileMeta, Datum, Error, ErrorKind, IndexFileMeta, Result, RowKind, hash_rows,
};
use alluvium_format::{
    DataFile, DataFileReader, DeletionVector, DeletionVectors, FileIndex, RecordLayout, Snapshot,
    TableLayout,
};
use alluvium_mergetree::{KeyedFile, Levels};
use alluvium_meta::{BucketFiles, LoadedTable, Scope, TableVersion};
use alluvium_read::TableRead;
use alluvium_write::{BucketRouter, Changes, check_unique_keys};
use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{Int8Type, Int64Type};
use serde::Serialize;

use crate::Table;

/// What [`Table::verify`] found.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Verification {
    /// The snapshot that was checked, unless the table has none.
    pub snapshot_id: Option<i64>,
    /// The number of data files.
    pub file_count: u64,
    /// The records in them.
    pub record_count: u64,
    /// One line for each file or bucket at fault, which it names.
    pub problems: Vec<String>,
    /// The paths of the data files that have Parquet's delta encodings. They are sound, but Java
    /// Paimon before 2.1 misreads them. A full compaction rewrites them.
    pub delta_encoded_files: Vec<String>,
}

impl Table {
    /// Checks a snapshot, by default the latest. An error means that the check itself could not go on.
    pub fn verify(&self, snapshot_id: Option<i64>) -> Result<Verification> {
        let snapshots = self.loaded().snapshots();
        let snapshot =
            snapshot_id.map_or_else(|| snapshots.latest(), |id| snapshots.get(id).map(Some))?;
        let Some(snapshot) = snapshot else { return Ok(Verification::default()) };
        let table = self.at_schema(snapshot.schema_id)?;
        let layout = table.layout();
        let version = TableVersion::read(layout, &snapshot)?;
        let mut found = Verification { snapshot_id: Some(snapshot.id), ..Verification::default() };
        found.check_counts(&version, &snapshot)?;
        found.note(check_changelog(table.loaded(), &snapshot))?;
        let router = BucketRouter::new(layout, 1)?;
        let mut partition = None;
        let mut partition_hashes = HashSet::new();
        for bucket_files in version.files(Scope::All)? {
            let bucket_files = &bucket_files?;
            if partition.as_ref() != Some(&bucket_files.bucket.partition) {
                partition = Some(bucket_files.bucket.partition.clone());
                partition_hashes.clear();
            }
            let index_files = version.index()?.hash_files_of(&bucket_files.bucket.partition);
            let index_file = index_files.iter().find(|file| file.bucket == bucket_files.bucket);
            let hashes = found
                .note(read_index(layout, bucket_files, index_file, &mut partition_hashes))?
                .flatten();
            found.note(check_shape(&version, bucket_files))?;
            found.note(check_deletion_vectors(layout, bucket_files))?;
            let check = BucketCheck { router: &router, table: layout, bucket_files, hashes };
            for file in &bucket_files.files {
                let is_sound = found.note(check.file(file))?.is_some();
                if is_sound && DataFile::is_delta_encoded(layout, &bucket_files.bucket, file)? {
                    found
                        .delta_encoded_files
                        .push(layout.file_path(&bucket_files.bucket, &file.file_name)?);
                }
            }
        }
        // Damaged files have been named once already.
        if found.problems.is_empty() {
            found.note(check_unique_keys(&version))?;
            drop(version);
            // The latest snapshot is read with today's types, which may be wider than its own.
            let reading = if snapshot_id.is_none() { self } else { &table };
            found.note(check_merges(reading.loaded(), &snapshot))?;
            if snapshot_id.is_none() {
                found.problems.extend(alluvium_iceberg::verify(
                    &*self.loaded().at_latest_schema()?,
                    &snapshot,
                )?);
            }
        }
        Ok(found)
    }
}

impl Verification {
    fn check_counts(&mut self, version: &TableVersion, snapshot: &Snapshot) -> Result<()> {
        for bucket in version.files(Scope::All)? {
            let files = bucket?.files;
            self.file_count += files.len() as u64;
            self.record_count += files.iter().map(|file| file.row_count).sum::<u64>();
        }
        let unmatched_count = version.unmatched_delete_count()?;
        if unmatched_count > 0 {
            self.problems.push(format!(
                "snapshot {} deletes {unmatched_count} files that were never added",
                snapshot.id
            ));
        }
        if let Some(total) =
            snapshot.total_record_count.filter(|&total| total != self.record_count as i64)
        {
            self.problems.push(format!(
                "snapshot {} counts {total} records, but its files have {}",
                snapshot.id, self.record_count
            ));
        }
        Ok(())
    }

    /// Damage is a finding, and any other failure ends the check.
    fn note<T>(&mut self, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) if matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::NotFound) => {
                self.problems.push(error.to_string());
                Ok(None)
            }
            other => other.map(Some),
        }
    }
}

fn fault(table: &TableLayout, bucket: &BucketId, cause: impl std::fmt::Display) -> Error {
    Error::corrupt(cause.to_string()).context(table.bucket_label(bucket))
}

/// Sound files can hold parts whose sum does not fit its column, and then no read succeeds.
fn check_merges(loaded: &Arc<LoadedTable>, snapshot: &Snapshot) -> Result<()> {
    if loaded.options().merge.engine.rules().is_none() {
        return Ok(());
    }
    for rows in TableRead::of_snapshot(loaded, Some(snapshot))? {
        rows.map_err(|error| match error.kind() {
            ErrorKind::InvalidInput => error.with_kind(ErrorKind::Corrupt),
            _ => error,
        })?;
    }
    Ok(())
}

fn check_shape(version: &TableVersion, bucket_files: &BucketFiles) -> Result<()> {
    let table = version.layout();
    if let Some(other) =
        version.other_bucket_count(&bucket_files.bucket.partition, bucket_files.total_buckets)?
    {
        return Err(fault(
            table,
            &bucket_files.bucket,
            format!("its partition has both {} and {other} buckets", bucket_files.total_buckets),
        ));
    }
    let key_types = table.record_layout().key_types();
    let keyed = bucket_files
        .files
        .iter()
        .filter(|_| table.record_layout().has_key())
        .map(|file| KeyedFile::new(file.clone(), &key_types));
    let levels = keyed
        .collect::<Result<_>>()
        .and_then(|files| Levels::new(table.options().compaction.level_count).replace(&[], files));
    levels.map_err(|error| fault(table, &bucket_files.bucket, error))
}

fn check_changelog(loaded: &LoadedTable, snapshot: &Snapshot) -> Result<()> {
    // The earliest snapshot may have come back from a tag, which keeps no changelog.
    let entries = match loaded.layout().manifests().changelog_entries(snapshot) {
        Err(error)
            if error.kind() == ErrorKind::NotFound
                && loaded.snapshots().ids()?.first() == Some(&snapshot.id) =>
        {
            Vec::new()
        }
        entries => entries?,
    };
    for entry in entries {
        let mut reader = DataFileReader::open(
            loaded.layout(),
            &entry.bucket,
            &entry.file,
            loaded.layout().record_layout(),
        )?;
        while reader.next_batch()?.is_some() {}
    }
    Ok(())
}

fn check_deletion_vectors(table: &TableLayout, bucket_files: &BucketFiles) -> Result<()> {
    let vectors = DeletionVectors::read(table, &bucket_files.deletion_vector_files)?;
    let is_exceeded = |file: &&Arc<DataFileMeta>| {
        vectors.of(&file.file_name).and_then(DeletionVector::last) >= Some(file.row_count)
    };
    match bucket_files.files.iter().find(is_exceeded) {
        None => Ok(()),
        Some(file) => Err(fault(
            table,
            &bucket_files.bucket,
            format!("{}: its deletion vector goes past its end", file.file_name),
        )),
    }
}

/// A dynamic bucket's hashes, which no other bucket of its partition may have.
fn read_index(
    table: &TableLayout,
    bucket_files: &BucketFiles,
    file: Option<&IndexFileMeta>,
    of_partition: &mut HashSet<i32>,
) -> Result<Option<HashSet<i32>>> {
    if table.options().bucket.kind != TableKind::DynamicBucket {
        return Ok(None);
    }
    let file = file.ok_or_else(|| fault(table, &bucket_files.bucket, "it has no hash index"))?;
    let mut hashes = HashSet::new();
    table.hash_index_files().read(file, |hash| _ = hashes.insert(hash))?;
    match hashes.iter().filter(|&&hash| !of_partition.insert(hash)).count() {
        0 => Ok(Some(hashes)),
        count => Err(fault(
            table,
            &bucket_files.bucket,
            format!("{count} keys of {} are in another bucket too", file.file_name),
        )),
    }
}

struct BucketCheck<'a> {
    table: &'a Arc<TableLayout>,
    bucket_files: &'a BucketFiles,
    router: &'a BucketRouter,
    hashes: Option<HashSet<i32>>,
}

impl BucketCheck<'_> {
    fn file(&self, file: &DataFileMeta) -> Result<()> {
        let table = self.table;
        let bucket = &self.bucket_files.bucket;
        let layout = self.table.record_layout();
        let require = |holds: bool, cause: &str| {
            holds
                .then_some(())
                .ok_or_else(|| fault(table, bucket, format!("{}: {cause}", file.file_name)))
        };
        FileIndex::read(table, bucket, file)?;
        let mut reader = DataFileReader::open(table, bucket, file, layout)?;
        let key_types = layout.key_types();
        let mut last_key = None;
        let mut delete_count = 0;
        while let Some(records) = reader.next_batch()? {
            require(
                self.is_in_place(&records)?,
                "it has rows of another partition or bucket, or keys that the index lacks",
            )?;
            let numbers =
                records.column(RecordLayout::SEQUENCE_NUMBER).as_primitive::<Int64Type>().values();
            let recorded = file.min_sequence_number..=file.max_sequence_number;
            require(
                !layout.has_key() || numbers.iter().all(|number| recorded.contains(number)),
                "its sequence numbers are not the manifest's",
            )?;
            let kinds = records.column(RecordLayout::KIND).as_primitive::<Int8Type>().values();
            require(
                kinds.iter().all(|&code| RowKind::from_code(code).is_some()),
                "it has an unknown row kind",
            )?;
            delete_count +=
                kinds.iter().filter(|&&kind| RowKind::is_retract_code(kind)).count() as u64;
            for row in (0..records.num_rows()).filter(|_| layout.has_key()) {
                let key = layout
                    .key_columns()
                    .iter()
                    .map(|&column| Datum::from_array(records.column(column), row))
                    .collect::<Result<Vec<_>>>()?;
                match &last_key {
                    Some(last_key) => {
                        require(*last_key < key, "its keys are out of order or repeated")?
                    }
                    None => require(
                        key == file.min_key.decode(&key_types)?,
                        "its first key is not the manifest's",
                    )?,
                }
                last_key = Some(key);
            }
        }
        require(
            last_key.is_none() || last_key == Some(file.max_key.decode(&key_types)?),
            "its last key is not the manifest's",
        )?;
        require(
            !layout.has_key() || file.delete_row_count.is_none_or(|count| count == delete_count),
            "its deletes are not the manifest's",
        )
    }

    fn is_in_place(&self, records: &RecordBatch) -> Result<bool> {
        let options = &self.table.options().bucket;
        let bucket = &self.bucket_files.bucket;
        let rows =
            records.project(&Vec::from_iter(RecordLayout::FIRST_VALUE..records.num_columns()))?;
        let keys: Vec<ArrayRef> =
            options.key_columns.iter().map(|&column| rows.column(column).clone()).collect();
        if let Some(known) = &self.hashes
            && !hash_rows(&self.table.record_layout().key_types(), &keys, rows.num_rows())
                .iter()
                .all(|hash| known.contains(hash))
        {
            return Ok(false);
        }
        if self.router.partitions_of(&rows)? != [bucket.partition.clone()] {
            return Ok(false);
        }
        // A partition that waits to be rescaled has buckets that the router no longer computes.
        let is_hashed = options.count > 0
            && options.count == self.bucket_files.total_buckets
            && !keys.is_empty();
        Ok(!is_hashed
            || self
                .router
                .route(&mut Changes::stored(rows))?
                .iter()
                .all(|route| route.bucket == *bucket))
    }
}
