//! Manifest lists. Each snapshot has one.

use alluvium_core::Result;
use alluvium_core::options::IcebergOptions;
use alluvium_io::Ids;
use apache_avro::types::Value;
use serde_json::{Value as Json, json};

use super::avro::{optional, record_type, required};
use super::values::{bound, sort_key};
use super::{Content, Entry, ManifestFormat, Status};
use crate::avro_records::records::{Record, record};
use crate::avro_records::unions::{nullable, without_union};

/// The order of the counts in a list.
const STATUSES: [Status; 3] = [Status::Added, Status::Existing, Status::Deleted];
const FILE_COUNTS: [&str; 3] = ["added_files_count", "existing_files_count", "deleted_files_count"];
/// The names up to Iceberg 1.4, by which Athena looks for the counts.
const LEGACY_FILE_COUNTS: [&str; 3] =
    ["added_data_files_count", "existing_data_files_count", "deleted_data_files_count"];
const ROW_COUNTS: [&str; 3] = ["added_rows_count", "existing_rows_count", "deleted_rows_count"];

/// One line of a manifest list.
#[derive(Debug, Clone)]
pub struct ManifestFile {
    /// The manifest's URI.
    pub path: String,
    /// The manifest's size.
    pub size_bytes: u64,
    /// What its files hold.
    pub content: Content,
    /// The snapshot that wrote it, whose id is also its sequence number.
    pub snapshot_id: i64,
    /// From format version 3 on, the id of the first row that has none of its own.
    pub first_row_id: Option<i64>,
    min_sequence_number: i64,
    file_counts: [i32; 3],
    row_counts: [i64; 3],
    partitions: Option<Value>,
}

impl ManifestFile {
    /// Sums up the entries that a snapshot is about to write. The caller fills in path and size.
    pub fn of(
        entries: &[Entry],
        content: Content,
        snapshot_id: i64,
        format: &ManifestFormat,
    ) -> Self {
        let of_status = |status| entries.iter().filter(move |entry| entry.status == status);
        let live = entries.iter().filter(|entry| entry.status != Status::Deleted);
        let columns = 0..format.partition_columns.len();
        Self {
            path: String::new(),
            size_bytes: 0,
            content,
            snapshot_id,
            first_row_id: None,
            min_sequence_number: live.map(|own| own.sequence_number).min().unwrap_or(snapshot_id),
            file_counts: STATUSES.map(|status| of_status(status).count() as i32),
            row_counts: STATUSES
                .map(|status| of_status(status).map(|own| own.file.record_count as i64).sum()),
            partitions: Some(Value::Array(columns.map(|own| summary(entries, own)).collect())),
        }
    }

    /// How many of its files are live.
    pub fn file_count(&self) -> usize {
        (self.file_counts[0] + self.file_counts[1]) as usize
    }

    /// The rows of the files that it adds, which are those that need ids.
    pub fn added_row_count(&self) -> i64 {
        self.row_counts[0]
    }

    fn from_avro(mut record: Record) -> Result<Self> {
        let mut file_counts = [0; 3];
        let mut row_counts = [0; 3];
        for index in 0..STATUSES.len() {
            file_counts[index] = match record.optional(LEGACY_FILE_COUNTS[index])? {
                Some(count) => count,
                None => record.required(FILE_COUNTS[index])?,
            };
            row_counts[index] = record.required(ROW_COUNTS[index])?;
        }
        Ok(Self {
            path: record.required("manifest_path")?,
            size_bytes: record.required("manifest_length")?,
            content: Content::of_code(record.required("content")?),
            snapshot_id: record.required("sequence_number")?,
            first_row_id: record.optional("first_row_id")?,
            min_sequence_number: record.required("min_sequence_number")?,
            file_counts,
            row_counts,
            partitions: record.optional("partitions")?,
        })
    }

    fn to_avro(&self, format: &ManifestFormat) -> Value {
        let mut fields = vec![
            ("manifest_path", self.path.as_str().into()),
            ("manifest_length", Value::Long(self.size_bytes as i64)),
            ("partition_spec_id", Value::Int(0)),
            ("content", Value::Int(self.content as i32)),
            ("sequence_number", self.snapshot_id.into()),
            ("min_sequence_number", self.min_sequence_number.into()),
            ("added_snapshot_id", self.snapshot_id.into()),
        ];
        let names = file_count_names(format.has_legacy_names);
        fields.extend(names.into_iter().zip(self.file_counts.map(Value::Int)));
        fields.extend(ROW_COUNTS.into_iter().zip(self.row_counts.map(Value::Long)));
        fields.push(("partitions", nullable(self.partitions.clone())));
        if format.version >= 3 {
            fields.push(("first_row_id", nullable(self.first_row_id)));
        }
        Value::Record(fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
    }
}

impl ManifestFormat {
    /// The bytes of a snapshot's list.
    pub fn encode_list(
        &self,
        manifests: &[ManifestFile],
        snapshot_id: i64,
        ids: &Ids,
    ) -> Result<Vec<u8>> {
        let id = snapshot_id.to_string();
        let metadata = [
            ["snapshot-id", &id],
            ["sequence-number", &id],
            ["format-version", &self.version.to_string()],
        ];
        let records = manifests.iter().map(|manifest| manifest.to_avro(self));
        self.list_schema.write(records, &metadata, self.compression, ids)
    }

    /// The manifests that a list names.
    pub fn decode_list(&self, bytes: &[u8]) -> Result<Vec<ManifestFile>> {
        self.list_schema.read(bytes, ManifestFile::from_avro)
    }
}

/// The range of one partition column.
fn summary(entries: &[Entry], column: usize) -> Value {
    let value_of = |entry: &Entry| match &entry.file.partition {
        Value::Record(fields) => without_union(fields[column].1.clone()),
        _ => Value::Null,
    };
    let mut values = Vec::from_iter(entries.iter().map(value_of));
    let has_null = values.extract_if(.., |value| *value == Value::Null).count() > 0;
    let has_nan = values.extract_if(.., |value| sort_key(value).is_nan()).count() > 0;
    record([
        ("contains_null", has_null.into()),
        ("contains_nan", nullable(Some(has_nan))),
        ("lower_bound", nullable(values.iter().min_by_key(|own| sort_key(own)).map(bound))),
        ("upper_bound", nullable(values.iter().max_by_key(|own| sort_key(own)).map(bound))),
    ])
}

fn file_count_names(is_legacy: bool) -> [&'static str; 3] {
    if is_legacy { LEGACY_FILE_COUNTS } else { FILE_COUNTS }
}

pub(super) fn avro_schema(options: &IcebergOptions) -> Json {
    let summary = vec![
        required(509, "contains_null", "boolean"),
        optional(518, "contains_nan", "boolean"),
        optional(510, "lower_bound", "bytes"),
        optional(511, "upper_bound", "bytes"),
    ];
    let mut fields = vec![
        required(500, "manifest_path", "string"),
        required(501, "manifest_length", "long"),
        required(502, "partition_spec_id", "int"),
        required(517, "content", "int"),
        required(515, "sequence_number", "long"),
        required(516, "min_sequence_number", "long"),
        required(503, "added_snapshot_id", "long"),
    ];
    let names = file_count_names(options.has_legacy_names);
    fields.extend((504..).zip(names).map(|(id, name)| required(id, name, "int")));
    fields.extend((512..).zip(ROW_COUNTS).map(|(id, name)| required(id, name, "long")));
    let summaries =
        json!({"type": "array", "items": record_type("r508", summary), "element-id": 508});
    fields.push(optional(507, "partitions", summaries));
    if options.format_version >= 3 {
        fields.push(optional(520, "first_row_id", "long"));
    }
    record_type("manifest_file", fields)
}
