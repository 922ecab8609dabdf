//! Avro files whose schemas carry Iceberg's field ids.
//!
//! The header has the schema as Iceberg spells it. Values are encoded and decoded without its logical
//! types, which make no difference to their bytes.

use alluvium_core::options::Compression;
use alluvium_core::{Error, ErrorKind, Result, catch_panic};
use alluvium_io::Ids;
use apache_avro::Schema;
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value;
use serde_json::{Value as Json, json};

use crate::avro_records::records::{AvroWriter, FromAvro, Record};
use crate::avro_records::unions::without_union;
use crate::codec::avro::container::{Block, Header};

#[derive(Debug)]
pub(super) struct AvroSchema {
    json: String,
    plain: Schema,
}

pub(super) fn required(id: i32, name: &str, avro_type: impl Into<Json>) -> Json {
    json!({"name": name, "type": avro_type.into(), "field-id": id})
}

pub(super) fn optional(id: i32, name: &str, avro_type: impl Into<Json>) -> Json {
    json!({"name": name, "type": ["null", avro_type.into()], "default": null, "field-id": id})
}

pub(super) fn record_type(name: &str, fields: Vec<Json>) -> Json {
    json!({"type": "record", "name": name, "fields": fields})
}

/// A column's name within Avro's rules, as Iceberg's own writer would change it.
pub(super) fn field_name(name: &str) -> String {
    let mut changed = String::new();
    for (position, character) in name.chars().enumerate() {
        match character {
            '0'..='9' if position == 0 => changed.extend(['_', character]),
            '0'..='9' | 'a'..='z' | 'A'..='Z' | '_' => changed.push(character),
            _ => changed += &format!("_x{:X}", u32::from(character)),
        }
    }
    changed
}

fn drop_logical_types(json: &mut Json) {
    match json {
        Json::Object(members) => {
            members.remove("logicalType");
            for member in members.values_mut() {
                drop_logical_types(member);
            }
        }
        Json::Array(items) => {
            for item in items {
                drop_logical_types(item);
            }
        }
        _ => {}
    }
}

impl AvroSchema {
    pub(super) fn new(mut json: Json) -> Result<Self> {
        let text = json.to_string();
        drop_logical_types(&mut json);
        Ok(Self { json: text, plain: Schema::parse(json).map_err(Error::corrupt)? })
    }

    pub(super) fn write(
        &self,
        records: impl Iterator<Item = Value>,
        metadata: &[[&str; 2]],
        compression: Compression,
        ids: &Ids,
    ) -> Result<Vec<u8>> {
        let mut writer =
            AvroWriter::with_header(&self.plain, &self.json, metadata, compression, ids)?;
        for record in records {
            writer.append(record)?;
        }
        writer.finish()
    }

    /// Decodes a file by the schema in its header, which is this one unless Java has written it.
    pub(super) fn read<T>(
        &self,
        bytes: &[u8],
        mut convert: impl FnMut(Record) -> Result<T>,
    ) -> Result<Vec<T>> {
        catch_panic(ErrorKind::Corrupt, || {
            let header = Header::read(bytes)?;
            let other;
            let mut schema = self;
            if header.schema_json != self.json {
                other =
                    Self::new(serde_json::from_str(&header.schema_json).map_err(Error::corrupt)?)?;
                schema = &other;
            }
            let reader =
                GenericDatumReader::builder(&schema.plain).build().map_err(Error::corrupt)?;
            let mut blocks = &bytes[header.size_bytes as usize..];
            let mut all = Vec::new();
            while let Some(mut block) =
                Block::read(&mut blocks, &header.marker).map_err(Error::corrupt)?
            {
                header.codec.decompress(&mut block.bytes).map_err(Error::corrupt)?;
                let mut rest = &block.bytes[..];
                for _ in 0..block.row_count {
                    let value =
                        without_union(reader.read_value(&mut rest).map_err(Error::corrupt)?);
                    let record = Record::from_avro(value);
                    all.push(convert(record.ok_or_else(|| Error::corrupt("it has no records"))?)?);
                }
            }
            Ok(all)
        })
    }
}
