//! What a manifest records about data files and index files.

use serde::{Deserialize, Serialize};

use crate::{BinaryRow, BucketId, ColumnFacts, Field, TableSchema, TypeKind};

/// Bounds and null counts of some columns. A null bound or count means unknown.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SimpleStats {
    pub min_values: BinaryRow,
    pub max_values: BinaryRow,
    pub null_counts: Vec<Option<i64>>,
}

impl SimpleStats {
    /// What they say of each column, if they are for columns of these types.
    pub fn facts(&self, types: &[TypeKind], row_count: u64) -> Option<Vec<ColumnFacts>> {
        let (mins, maxes) =
            (self.min_values.decode(types).ok()?, self.max_values.decode(types).ok()?);
        let facts =
            |(bounds, &null_count)| ColumnFacts::of_statistics(Some(bounds), null_count, row_count);
        (self.null_counts.len() == types.len())
            .then(|| mins.into_iter().zip(maxes).zip(&self.null_counts).map(facts).collect())
    }
}

/// What wrote a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum FileSource {
    Append,
    Compact,
}

/// One data file, as manifests describe it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DataFileMeta {
    pub file_name: String,
    /// Exact: readers find the footer by it.
    pub file_size_bytes: u64,
    pub row_count: u64,
    pub min_key: BinaryRow,
    pub max_key: BinaryRow,
    pub key_stats: SimpleStats,
    pub value_stats: SimpleStats,
    pub min_sequence_number: i64,
    pub max_sequence_number: i64,
    /// The schema that the file was written with, which names its columns.
    pub schema_id: i64,
    pub level: u32,
    pub extra_files: Vec<String>,
    /// The writer's wall clock, stored as if it were UTC.
    pub creation_time_millis: Option<i64>,
    /// How many rows retract their key; unknown in old files.
    pub delete_row_count: Option<u64>,
    pub embedded_index: Option<Vec<u8>>,
    pub file_source: Option<FileSource>,
    /// The columns of `value_stats`; `None` means all.
    pub value_stats_columns: Option<Vec<String>>,
    pub external_path: Option<String>,
    pub first_row_id: Option<i64>,
    pub write_columns: Option<Vec<String>>,
}

/// The hashes of one dynamic bucket's keys.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct IndexFileMeta {
    pub bucket: BucketId,
    pub file_name: String,
    pub file_size_bytes: u64,
    pub hash_count: u64,
}

/// A file of deletion vectors. A bucket of a table with a key has at most one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct VectorFileMeta {
    pub bucket: BucketId,
    pub file_name: String,
    pub file_size_bytes: u64,
    pub vectors: Vec<VectorRange>,
}

impl VectorFileMeta {
    /// Within the table's directory.
    pub fn path(&self) -> String {
        format!("index/{}", self.file_name)
    }

    pub fn covers(&self, file: &DataFileMeta) -> bool {
        self.vectors.iter().any(|vector| vector.data_file_name == file.file_name)
    }
}

/// Where the deleted positions of one data file are, within a [`VectorFileMeta`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct VectorRange {
    pub data_file_name: String,
    pub offset: u32,
    pub length: u32,
    /// Unknown in old files.
    pub deleted_row_count: Option<u64>,
}

/// What a DELETE entry must match, within its bucket, to cancel an ADD.
///
/// The level is part of it: an upgrade deletes and adds one file name.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FileIdentity {
    level: u32,
    file_name: String,
    extra_files: Vec<String>,
    embedded_index: Option<Vec<u8>>,
    external_path: Option<String>,
}

impl DataFileMeta {
    /// About how much larger records are decoded than stored.
    pub const EXPANSION_FACTOR: u64 = 4;

    /// A guess at the size of a decoded record, without opening the file.
    pub fn row_size_bytes(&self) -> usize {
        (Self::EXPANSION_FACTOR * self.file_size_bytes / self.row_count.max(1)).max(1) as usize
    }

    /// Now, as `creation_time_millis` counts it.
    pub fn wall_clock_millis() -> i64 {
        chrono::Local::now().naive_local().and_utc().timestamp_millis()
    }

    /// The columns of `value_stats`, given the schema that wrote the file.
    pub fn counted_fields(&self, schema: &TableSchema) -> Vec<Field> {
        self.value_stats_columns
            .as_deref()
            .map_or_else(|| schema.fields.clone(), |names| schema.fields_named(names))
    }

    /// The file's identity within its bucket.
    pub fn identity(&self) -> FileIdentity {
        FileIdentity {
            level: self.level,
            file_name: self.file_name.clone(),
            extra_files: self.extra_files.clone(),
            embedded_index: self.embedded_index.clone(),
            external_path: self.external_path.clone(),
        }
    }

    /// A file of one row with the empty key, for tests to override.
    #[doc(hidden)]
    pub fn placeholder(file_name: &str) -> Self {
        let empty = BinaryRow::empty;
        let stats = SimpleStats { min_values: empty(), max_values: empty(), null_counts: vec![] };
        Self {
            file_name: file_name.into(),
            file_size_bytes: 1,
            row_count: 1,
            min_key: empty(),
            max_key: empty(),
            key_stats: stats.clone(),
            value_stats: stats,
            min_sequence_number: 0,
            max_sequence_number: 0,
            schema_id: 0,
            level: 0,
            extra_files: vec![],
            creation_time_millis: None,
            delete_row_count: Some(0),
            embedded_index: None,
            file_source: None,
            value_stats_columns: None,
            external_path: None,
            first_row_id: None,
            write_columns: None,
        }
    }
}
