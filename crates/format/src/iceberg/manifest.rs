//! Manifests, each of which lists data files or delete files.

use alluvium_core::options::{Compression, FileFormat, IcebergOptions};
use alluvium_core::{BinaryRow, DataFileMeta, Error, Field, Result, TableSchema};
use alluvium_io::Ids;
use apache_avro::types::Value;
use serde_json::{Value as Json, json};

use super::avro::{AvroSchema, field_name, optional, record_type, required};
use super::deletes::PATH_FIELD_ID;
use super::schema::{FIRST_PARTITION_FIELD_ID, partition_fields, schema_json};
use super::values::{avro_type, avro_value, bound};
use super::{ManifestFile, manifest_list};
use crate::avro_records::records::{Record, record};
use crate::avro_records::unions::nullable;
use crate::codec::column_bounds::has_bounds_in_manifests;

const STATISTICS: [&str; 4] = ["value_counts", "null_value_counts", "lower_bounds", "upper_bounds"];

/// What a file, or all files of a manifest, hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Content {
    /// Rows.
    Data = 0,
    /// The positions of one data file's deleted rows.
    Deletes = 1,
}

/// What the snapshot that wrote a manifest did with a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Status {
    /// It kept the file.
    Existing = 0,
    /// It added the file.
    Added = 1,
    /// It removed the file, which readers pass over.
    Deleted = 2,
}

/// One line of a manifest.
#[derive(Debug, Clone)]
pub struct Entry {
    /// Whether the file is new, kept or gone.
    pub status: Status,
    /// The snapshot that added the file, or that removed it.
    pub snapshot_id: i64,
    /// The sequence number of the snapshot that added the file.
    pub sequence_number: i64,
    /// The file itself.
    pub file: ContentFile,
}

/// A data file, a file of position deletes, or one vector in a Puffin file.
#[derive(Debug, Clone)]
pub struct ContentFile {
    /// The file's URI.
    pub path: String,
    /// Its rows, or the rows that it deletes.
    pub record_count: u64,
    /// The size of the whole file.
    pub size_bytes: u64,
    /// The URI of the data file whose rows it deletes.
    pub data_path: Option<String>,
    /// The offset and the length of a vector within its Puffin file.
    pub blob: Option<(u64, u64)>,
    pub(super) partition: Value,
    statistics: [Option<Value>; 4],
    first_row_id: Option<i64>,
}

/// How one table's manifests and their lists are encoded.
#[derive(Debug)]
pub struct ManifestFormat {
    pub(super) version: u8,
    pub(super) compression: Compression,
    pub(super) has_legacy_names: bool,
    pub(super) list_schema: AvroSchema,
    pub(super) partition_columns: Vec<Field>,
    entry_schema: AvroSchema,
}

impl Content {
    pub(super) fn of_code(code: i32) -> Self {
        if code == Self::Data as i32 { Self::Data } else { Self::Deletes }
    }
}

impl ContentFile {
    /// The data file that it is, or whose rows it deletes.
    pub fn subject(&self) -> &str {
        self.data_path.as_ref().unwrap_or(&self.path)
    }

    fn content(&self) -> Content {
        if self.data_path.is_some() { Content::Deletes } else { Content::Data }
    }
}

impl ManifestFormat {
    /// The partition columns never change, so any of the table's schemas will do.
    pub fn new(schema: &TableSchema, options: &IcebergOptions) -> Result<Self> {
        let partition_columns = schema.fields_named(&schema.partition_keys);
        Ok(Self {
            version: options.format_version,
            compression: options.compression,
            has_legacy_names: options.has_legacy_names,
            list_schema: AvroSchema::new(manifest_list::avro_schema(options))?,
            entry_schema: AvroSchema::new(avro_schema(&partition_columns, options.format_version))?,
            partition_columns,
        })
    }

    /// Describes a Parquet file that was written under `written`, with bounds in the types of `current`.
    pub fn data_file(
        &self,
        path: String,
        partition: &BinaryRow,
        file: &DataFileMeta,
        [written, current]: [&TableSchema; 2],
    ) -> Result<ContentFile> {
        let fields = file.counted_fields(written);
        let types = Vec::from_iter(fields.iter().map(|field| field.data_type.kind.clone()));
        let facts = file.value_stats.facts(&types, file.row_count).unwrap_or_default();
        let [mut value_counts, mut null_counts, mut lower, mut upper] = [const { Vec::new() }; 4];
        for ((field, facts), null_count) in
            fields.iter().zip(facts).zip(&file.value_stats.null_counts)
        {
            let column = current.field_by_id(field.id).map(|own| &own.data_type.kind);
            let Some(kind) = column.filter(|kind| !kind.is_nested()) else { continue };
            if let Some(null_count) = null_count {
                value_counts.push(pair(field.id, Value::Long(file.row_count as i64)));
                null_counts.push(pair(field.id, Value::Long(*null_count)));
            }
            if let Some((min, max)) = facts.bounds().filter(|_| has_bounds_in_manifests(kind)) {
                let encoded =
                    |value| Some(pair(field.id, Value::Bytes(bound(&avro_value(value, kind)?))));
                lower.extend(encoded(min));
                upper.extend(encoded(max));
            }
        }
        Ok(ContentFile {
            path,
            record_count: file.row_count,
            size_bytes: file.file_size_bytes,
            data_path: None,
            blob: None,
            partition: self.partition(partition)?,
            statistics: [value_counts, null_counts, lower, upper]
                .map(|own| Some(Value::Array(own))),
            first_row_id: None,
        })
    }

    /// Describes the deletes of one data file. The caller fills in where they are stored.
    pub fn delete_file(
        &self,
        data_path: &str,
        partition: &BinaryRow,
        count: u64,
    ) -> Result<ContentFile> {
        // Readers that do not know `referenced_data_file` tell the data file by these bounds.
        let bounds = Value::Array(vec![pair(PATH_FIELD_ID, Value::Bytes(data_path.into()))]);
        Ok(ContentFile {
            path: String::new(),
            record_count: count,
            size_bytes: 0,
            data_path: Some(data_path.into()),
            blob: None,
            partition: self.partition(partition)?,
            statistics: [None, None, Some(bounds.clone()), Some(bounds)],
            first_row_id: None,
        })
    }

    fn partition(&self, partition: &BinaryRow) -> Result<Value> {
        let columns = &self.partition_columns;
        let types = Vec::from_iter(columns.iter().map(|column| column.data_type.kind.clone()));
        let values = columns.iter().zip(partition.decode(&types)?).map(|(column, value)| {
            (field_name(&column.name), nullable(avro_value(&value, &column.data_type.kind)))
        });
        Ok(Value::Record(values.collect()))
    }

    /// The bytes of a manifest. `schema` is that of the snapshot that writes it.
    pub fn encode(
        &self,
        entries: Vec<Entry>,
        content: Content,
        schema: &TableSchema,
        ids: &Ids,
    ) -> Result<Vec<u8>> {
        let metadata = [
            ["schema", &schema_json(schema).to_string()],
            ["schema-id", &schema.id.to_string()],
            ["partition-spec", &json!(partition_fields(schema)).to_string()],
            ["partition-spec-id", "0"],
            ["format-version", &self.version.to_string()],
            ["content", if content == Content::Data { "data" } else { "deletes" }],
        ];
        let records = entries.into_iter().map(|entry| self.to_avro(entry));
        self.entry_schema.write(records, &metadata, self.compression, ids)
    }

    /// A manifest's live entries, with what they inherit from their list.
    pub fn decode(&self, bytes: &[u8], manifest: &ManifestFile) -> Result<Vec<Entry>> {
        let mut entries = self.entry_schema.read(bytes, |record| from_avro(record, manifest))?;
        entries.retain(|entry| entry.status != Status::Deleted);
        if let Some(mut next_row_id) = manifest.first_row_id {
            for entry in entries.iter_mut().filter(|entry| entry.file.first_row_id.is_none()) {
                entry.file.first_row_id = Some(next_row_id);
                next_row_id += entry.file.record_count as i64;
            }
        }
        Ok(entries)
    }

    fn to_avro(&self, Entry { status, snapshot_id, sequence_number, file }: Entry) -> Value {
        let format =
            if file.blob.is_some() { "puffin".into() } else { FileFormat::Parquet.to_string() };
        let mut fields = vec![
            ("content", Value::Int(file.content() as i32)),
            ("file_path", file.path.into()),
            ("file_format", format.to_uppercase().into()),
            ("partition", file.partition),
            ("record_count", Value::Long(file.record_count as i64)),
            ("file_size_in_bytes", Value::Long(file.size_bytes as i64)),
        ];
        fields.extend(STATISTICS.into_iter().zip(file.statistics.map(nullable)));
        fields.push(("referenced_data_file", nullable(file.data_path)));
        if self.version >= 3 {
            fields.extend([
                ("content_offset", nullable(file.blob.map(|(offset, _)| offset as i64))),
                ("content_size_in_bytes", nullable(file.blob.map(|(_, length)| length as i64))),
                ("first_row_id", nullable(file.first_row_id)),
            ]);
        }
        let fields = fields.into_iter().map(|(name, value)| (name.to_owned(), value));
        record([
            ("status", Value::Int(status as i32)),
            ("snapshot_id", nullable(Some(snapshot_id))),
            ("sequence_number", nullable(Some(sequence_number))),
            ("file_sequence_number", nullable(Some(sequence_number))),
            ("data_file", Value::Record(fields.collect())),
        ])
    }
}

fn from_avro(mut record: Record, manifest: &ManifestFile) -> Result<Entry> {
    let mut file: Record = record.required("data_file")?;
    let mut statistics = [const { None }; 4];
    for (own, name) in statistics.iter_mut().zip(STATISTICS) {
        *own = file.optional(name)?;
    }
    Ok(Entry {
        status: match record.required("status")? {
            0i32 => Status::Existing,
            1 => Status::Added,
            2 => Status::Deleted,
            other => return Err(Error::corrupt(format!("an entry's status is {other}"))),
        },
        snapshot_id: record.optional("snapshot_id")?.unwrap_or(manifest.snapshot_id),
        sequence_number: record.optional("sequence_number")?.unwrap_or(manifest.snapshot_id),
        file: ContentFile {
            path: file.required("file_path")?,
            record_count: file.required("record_count")?,
            size_bytes: file.required("file_size_in_bytes")?,
            data_path: file.optional("referenced_data_file")?,
            blob: file.optional("content_offset")?.zip(file.optional("content_size_in_bytes")?),
            partition: file.required("partition")?,
            statistics,
            first_row_id: file.optional("first_row_id")?,
        },
    })
}

fn pair(column_id: i32, value: Value) -> Value {
    record([("key", column_id.into()), ("value", value)])
}

/// Avro's own maps have only strings as keys.
fn by_column(key_id: i32, value_type: &str) -> Json {
    let fields = vec![required(key_id, "key", "int"), required(key_id + 1, "value", value_type)];
    let pair = record_type(&format!("k{key_id}_v{}", key_id + 1), fields);
    json!({"type": "array", "logicalType": "map", "items": pair})
}

fn avro_schema(partition_columns: &[Field], version: u8) -> Json {
    let partition = partition_columns.iter().zip(FIRST_PARTITION_FIELD_ID..).map(|(column, id)| {
        optional(id, &field_name(&column.name), avro_type(&column.data_type.kind, id))
    });
    let mut file = vec![
        required(134, "content", "int"),
        required(100, "file_path", "string"),
        required(101, "file_format", "string"),
        required(102, "partition", record_type("r102", partition.collect())),
        required(103, "record_count", "long"),
        required(104, "file_size_in_bytes", "long"),
        optional(109, "value_counts", by_column(119, "long")),
        optional(110, "null_value_counts", by_column(121, "long")),
        optional(125, "lower_bounds", by_column(126, "bytes")),
        optional(128, "upper_bounds", by_column(129, "bytes")),
        optional(143, "referenced_data_file", "string"),
    ];
    if version >= 3 {
        file.extend([
            optional(144, "content_offset", "long"),
            optional(145, "content_size_in_bytes", "long"),
            optional(142, "first_row_id", "long"),
        ]);
    }
    let entry = vec![
        required(0, "status", "int"),
        optional(1, "snapshot_id", "long"),
        optional(3, "sequence_number", "long"),
        optional(4, "file_sequence_number", "long"),
        required(2, "data_file", record_type("r2", file)),
    ];
    record_type("manifest_entry", entry)
}
