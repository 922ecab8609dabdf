//! Avro records by field name. Each file is decoded with its own schema, because one table can
//! mix the manifests of several Paimon releases.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use alluvium_core::options::Compression;
use alluvium_core::{BinaryRow, Error, ErrorKind, Result, SimpleStats, UnknownField, catch_panic};
use alluvium_io::Ids;
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value;
use apache_avro::writer::datum::GenericDatumWriter;
use apache_avro::{Codec, Schema};
use parking_lot::Mutex;

use super::encoding::Encoding;
use super::schemas::KnownSchema;
use super::unions::{nullable, without_union};
use super::unknown_fields::Slot;
use crate::codec::avro::container::{self, Block, Header, SyncMarker};

const BLOCK_SIZE_BYTES: usize = 64 << 10;
/// No file has more bytes or rows. Within this, their sums and small multiples do not overflow.
const MAX_COUNT: u64 = 1 << 48;

pub(crate) struct AvroWriter<'a> {
    encoder: GenericDatumWriter<'a>,
    codec: Codec,
    marker: SyncMarker,
    file: Vec<u8>,
    block: Block,
}

impl<'a> AvroWriter<'a> {
    pub(crate) fn new(schema: &'a Schema, compression: Compression, ids: &Ids) -> Result<Self> {
        let json = serde_json::to_string(schema).map_err(Error::internal)?;
        Self::with_header(schema, &json, &[], compression, ids)
    }

    /// `json` is the schema as the header spells it.
    pub(crate) fn with_header(
        schema: &'a Schema,
        json: &str,
        metadata: &[[&str; 2]],
        compression: Compression,
        ids: &Ids,
    ) -> Result<Self> {
        let codec = container::codec(compression, 1);
        let marker = ids.new_uuid().into_bytes();
        let encoder = GenericDatumWriter::builder(schema).build().map_err(Error::internal)?;
        let file = container::header_with(json, codec, &marker, metadata);
        Ok(Self { encoder, codec, marker, file, block: Block::default() })
    }

    pub(crate) fn append(&mut self, record: Value) -> Result<()> {
        self.encoder.write_value_ref(&mut self.block.bytes, &record).map_err(Error::internal)?;
        self.block.row_count += 1;
        if self.block.bytes.len() >= BLOCK_SIZE_BYTES { self.end_block() } else { Ok(()) }
    }

    pub(crate) fn size_bytes(&self) -> u64 {
        self.file.len() as u64
    }

    pub(crate) fn finish(mut self) -> Result<Vec<u8>> {
        if self.block.row_count > 0 {
            self.end_block()?;
        }
        Ok(self.file)
    }

    fn end_block(&mut self) -> Result<()> {
        let block = std::mem::take(&mut self.block);
        block.compress_to(&mut self.file, self.codec, &self.marker).map_err(Error::internal)
    }
}

/// Parsing a file's schema costs more than decoding a small manifest, and a table has only a few.
#[derive(Debug, Default)]
pub(crate) struct AvroDecoder {
    schemas: Mutex<HashMap<String, Arc<StoredSchema>>>,
}

/// The schema of one file's records.
#[derive(Debug)]
pub(crate) struct StoredSchema {
    schema: Schema,
    unknown_fields: Vec<Slot>,
    pub encoding: Encoding,
}

impl StoredSchema {
    /// Decodes records until `bytes` ends. `visit` gets each, and apart from it the fields that our
    /// own schema lacks. Returns how many there were.
    pub(crate) fn decode(
        &self,
        mut bytes: &[u8],
        mut visit: impl FnMut(Record, Vec<UnknownField>) -> Result<()>,
    ) -> Result<usize> {
        let reader = GenericDatumReader::builder(&self.schema).build().map_err(Error::corrupt)?;
        let mut count = 0;
        while !bytes.is_empty() {
            let read = || reader.read_value(&mut bytes).map_err(Error::corrupt);
            let mut value = without_union(catch_panic(ErrorKind::Corrupt, read)?);
            let mut unknown_fields = Vec::new();
            for slot in &self.unknown_fields {
                unknown_fields.extend(slot.take(&mut value)?);
            }
            let record = Record::from_avro(value)
                .ok_or_else(|| Error::corrupt("it holds something other than records"))?;
            visit(record, unknown_fields)?;
            count += 1;
        }
        Ok(count)
    }
}

impl AvroDecoder {
    /// Gives `visit` each of a file's records.
    pub(crate) fn read_records(
        &self,
        bytes: &[u8],
        known: &KnownSchema,
        mut visit: impl FnMut(Record, Vec<UnknownField>) -> Result<()>,
    ) -> Result<()> {
        let decode = |schema: &StoredSchema, block: Block| {
            check_record_count(&block, schema.decode(&block.bytes, &mut visit)?)
        };
        self.read_blocks(bytes, known, decode).map(drop)
    }

    /// Gives `visit` each of a file's blocks, decompressed, and returns their schema.
    pub(crate) fn read_blocks(
        &self,
        bytes: &[u8],
        known: &KnownSchema,
        mut visit: impl FnMut(&StoredSchema, Block) -> Result<()>,
    ) -> Result<Arc<StoredSchema>> {
        catch_panic(ErrorKind::Corrupt, || {
            let header = Header::read(bytes)?;
            let stored = self.schema(header.schema_json, known)?;
            let mut blocks = &bytes[header.size_bytes as usize..];
            while let Some(mut block) =
                Block::read(&mut blocks, &header.marker).map_err(Error::corrupt)?
            {
                header.codec.decompress(&mut block.bytes).map_err(Error::corrupt)?;
                visit(&stored, block)?;
            }
            Ok(stored)
        })
    }

    fn schema(&self, json: String, known: &KnownSchema) -> Result<Arc<StoredSchema>> {
        Ok(match self.schemas.lock().entry(json) {
            Entry::Occupied(seen) => seen.get().clone(),
            Entry::Vacant(new) => {
                let schema = Schema::parse_str(new.key()).map_err(Error::corrupt)?;
                let json = serde_json::from_str(new.key()).map_err(Error::corrupt)?;
                let unknown_fields = Slot::all_of(&json, &known.json, &[])?;
                let encoding = Encoding::of_schema(&json)?;
                new.insert(StoredSchema { schema, unknown_fields, encoding }.into()).clone()
            }
        })
    }
}

pub(crate) fn check_record_count(block: &Block, count: usize) -> Result<()> {
    if count == block.row_count {
        return Ok(());
    }
    Err(Error::corrupt(format!("a block has {count} records, not {}", block.row_count)))
}

/// A decoded record whose fields are taken out one by one.
pub(crate) struct Record(Vec<(String, Value)>);

impl Record {
    /// A field that may be null, or absent from an older file.
    pub(crate) fn optional<T: FromAvro>(&mut self, name: &str) -> Result<Option<T>> {
        let field = self.0.iter_mut().find(|(field_name, _)| field_name == name);
        let value = field.map_or(Value::Null, |(_, value)| std::mem::replace(value, Value::Null));
        Option::from_avro(without_union(value))
            .ok_or_else(|| Error::corrupt(format!("{name} has an impossible value")))
    }

    pub(crate) fn required<T: FromAvro>(&mut self, name: &str) -> Result<T> {
        self.optional(name)?.ok_or_else(|| Error::corrupt(format!("{name} is missing")))
    }
}

pub(crate) trait FromAvro: Sized {
    fn from_avro(value: Value) -> Option<Self>;
}

macro_rules! from_avro {
    ($($type:ty: $pattern:pat => $converted:expr;)*) => {$(
        impl FromAvro for $type {
            fn from_avro(value: Value) -> Option<Self> {
                if let $pattern = value { $converted } else { None }
            }
        }
    )*};
}

from_avro! {
    i32: Value::Int(number) => Some(number);
    u32: Value::Int(number) => number.try_into().ok();
    i64: Value::Long(number) | Value::TimestampMillis(number) => Some(number);
    u64: Value::Long(number) => u64::try_from(number).ok().filter(|&count| count <= MAX_COUNT);
    String: Value::String(text) => Some(text);
    Box<[u8]>: Value::Bytes(bytes) => Some(bytes.into());
    BinaryRow: Value::Bytes(bytes) => Some(BinaryRow::from_serialized(&bytes));
    Record: Value::Record(fields) => Some(Record(fields));
}

impl FromAvro for Value {
    fn from_avro(value: Value) -> Option<Self> {
        Some(value)
    }
}

impl<T: FromAvro> FromAvro for Option<T> {
    fn from_avro(value: Value) -> Option<Self> {
        if matches!(value, Value::Null) { Some(None) } else { T::from_avro(value).map(Some) }
    }
}

impl<T: FromAvro> FromAvro for Vec<T> {
    fn from_avro(value: Value) -> Option<Self> {
        let Value::Array(items) = value else { return None };
        items.into_iter().map(|item| T::from_avro(without_union(item))).collect()
    }
}

impl FromAvro for SimpleStats {
    fn from_avro(value: Value) -> Option<Self> {
        let mut record = Record::from_avro(value)?;
        Some(Self {
            min_values: record.required("_MIN_VALUES").ok()?,
            max_values: record.required("_MAX_VALUES").ok()?,
            null_counts: record.optional("_NULL_COUNTS").ok()?.unwrap_or_default(),
        })
    }
}

pub(crate) fn record<const N: usize>(fields: [(&str, Value); N]) -> Value {
    Value::Record(fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
}

pub(crate) fn strings(texts: &[String]) -> Value {
    Value::Array(texts.iter().map(|text| text.as_str().into()).collect())
}

pub(crate) fn row(row: &BinaryRow) -> Value {
    Value::Bytes(row.serialized().into())
}

pub(crate) fn stats(stats: &SimpleStats) -> Value {
    let null_counts = stats.null_counts.iter().map(|count| nullable(*count)).collect();
    record([
        ("_MIN_VALUES", row(&stats.min_values)),
        ("_MAX_VALUES", row(&stats.max_values)),
        ("_NULL_COUNTS", nullable(Some(Value::Array(null_counts)))),
    ])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_that_no_file_has_is_damage() {
        let size = |number| {
            Record(vec![("_FILE_SIZE".into(), Value::Long(number))]).required::<u64>("_FILE_SIZE")
        };
        assert_eq!(size(5 << 40).unwrap(), 5 << 40);
        for number in [-1, i64::MAX] {
            assert_eq!(size(number).unwrap_err().to_string(), "_FILE_SIZE has an impossible value");
        }
    }
}
