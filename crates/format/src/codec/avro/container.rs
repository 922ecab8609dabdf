//! Avro's object container: a header, then blocks of rows, each ending in the header's marker.

use std::io::{self, BufRead, Read};

use alluvium_core::options::Compression;
use alluvium_core::{Error, Result};
use apache_avro::{Codec, DeflateSettings, ZstandardSettings};
use arrow_avro::compression::CompressionCodec;
use arrow_avro::reader::read_header_info;

use crate::codec::interface::decoding;
use crate::codec::{checked_zstd, varint};

pub(crate) type SyncMarker = [u8; 16];

#[derive(Default)]
pub(crate) struct Block {
    pub row_count: usize,
    pub bytes: Vec<u8>,
}

pub(crate) struct Header {
    pub schema_json: String,
    pub codec: Codec,
    pub marker: SyncMarker,
    pub size_bytes: u64,
}

impl Header {
    pub(crate) fn read(input: impl BufRead) -> Result<Self> {
        let header = decoding(|| read_header_info(input))?;
        let codec = match header.compression().map_err(Error::corrupt)? {
            None => Codec::Null,
            Some(CompressionCodec::Snappy) => Codec::Snappy,
            Some(CompressionCodec::Deflate) => Codec::Deflate(DeflateSettings::default()),
            Some(CompressionCodec::ZStandard) => Codec::Zstandard(ZstandardSettings::default()),
            Some(other) => {
                return Err(Error::unsupported(format!(
                    "the compression {other:?} is not supported"
                )));
            }
        };
        let schema_json = header.writer_schema().map_err(Error::corrupt)?.json_string;
        Ok(Self { schema_json, codec, marker: header.sync(), size_bytes: header.header_len() })
    }
}

pub(crate) fn codec(compression: Compression, zstd_level: i32) -> Codec {
    match compression {
        Compression::None => Codec::Null,
        Compression::Snappy => Codec::Snappy,
        Compression::Gzip => Codec::Deflate(DeflateSettings::default()),
        Compression::Zstd | Compression::Lz4 => {
            Codec::Zstandard(ZstandardSettings::new(zstd_level as u8))
        }
    }
}

pub(crate) fn header(schema_json: &str, codec: Codec, marker: &SyncMarker) -> Vec<u8> {
    header_with(schema_json, codec, marker, &[])
}

/// A header that also has some keys and values of the writer's own.
pub(crate) fn header_with(
    schema_json: &str,
    codec: Codec,
    marker: &SyncMarker,
    metadata: &[[&str; 2]],
) -> Vec<u8> {
    let mut bytes = b"Obj\x01".to_vec();
    let pairs = [&[["avro.schema", schema_json], ["avro.codec", codec.into()]], metadata].concat();
    varint::push_signed(&mut bytes, pairs.len() as i128);
    for text in pairs.as_flattened() {
        push_bytes(&mut bytes, text.as_bytes());
    }
    bytes.push(0);
    bytes.extend(marker);
    bytes
}

impl Block {
    pub(crate) fn compress_to(
        mut self,
        output: &mut Vec<u8>,
        codec: Codec,
        marker: &SyncMarker,
    ) -> io::Result<()> {
        match codec {
            Codec::Zstandard(settings) => {
                self.bytes = checked_zstd::compress(&self.bytes, settings.compression_level.into())?
            }
            other => other.compress(&mut self.bytes).map_err(io::Error::other)?,
        }
        self.push_to(output, marker);
        Ok(())
    }

    pub(super) fn push_to(&self, output: &mut Vec<u8>, marker: &SyncMarker) {
        varint::push_signed(output, self.row_count as i128);
        push_bytes(output, &self.bytes);
        output.extend(marker);
    }

    /// `None` at the end of the file.
    pub(crate) fn read(input: &mut impl BufRead, marker: &SyncMarker) -> io::Result<Option<Self>> {
        if input.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let row_count = read_count(input)?;
        let size_bytes = read_count(input)?;
        let mut bytes = Vec::new();
        let mut end = SyncMarker::default();
        // A damaged size must not become a huge allocation, so the buffer grows as it is filled.
        input.take(size_bytes as u64).read_to_end(&mut bytes)?;
        input.read_exact(&mut end)?;
        if end == *marker {
            Ok(Some(Self { row_count, bytes }))
        } else {
            Err(io::Error::other("a block does not end in the file's marker"))
        }
    }
}

fn push_bytes(output: &mut Vec<u8>, bytes: &[u8]) {
    varint::push_signed(output, bytes.len() as i128);
    output.extend_from_slice(bytes);
}

fn read_count(input: &mut impl Read) -> io::Result<usize> {
    usize::try_from(varint::read_signed(input)?)
        .map_err(|_| io::Error::other("a block has a negative size"))
}
