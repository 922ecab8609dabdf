use alluvium_core::{BucketId, Error, IndexFileMeta, Result};
use apache_avro::types::Value;

use super::avro::{Record, nullable, record, row};

const VERSION: i32 = 1;
const HASH: &str = "HASH";

/// What an index manifest lists. It is complete state, not a list of changes.
#[derive(Debug, Default)]
pub struct IndexFiles {
    /// One for each dynamic bucket, in the order of the buckets.
    pub hash_files: Vec<IndexFileMeta>,
    /// All others, which Alluvium cannot rewrite.
    pub other_files: Vec<OtherIndexFile>,
}

#[derive(Debug)]
pub struct OtherIndexFile {
    pub index_type: String,
    pub file_name: String,
}

impl IndexFiles {
    pub fn file_names(&self) -> impl Iterator<Item = &String> {
        self.hash_files
            .iter()
            .map(|file| &file.file_name)
            .chain(self.other_files.iter().map(|file| &file.file_name))
    }
}

/// A hash index file, or else one of some other kind.
pub(super) fn entry_from_avro(mut record: Record) -> Result<Result<IndexFileMeta, OtherIndexFile>> {
    let index_type: String = record.required("_INDEX_TYPE")?;
    if index_type != HASH {
        return Ok(Err(OtherIndexFile { index_type, file_name: record.required("_FILE_NAME")? }));
    }
    if record.optional::<String>("_EXTERNAL_PATH")?.is_some() {
        return Err(Error::unsupported(
            "index files placed by 'data-file.external-paths' are not supported",
        ));
    }
    Ok(Ok(IndexFileMeta {
        bucket: BucketId {
            partition: record.required("_PARTITION")?,
            bucket: record.required("_BUCKET")?,
        },
        file_name: record.required("_FILE_NAME")?,
        file_size_bytes: record.required("_FILE_SIZE")?,
        hash_count: record.required("_ROW_COUNT")?,
    }))
}

pub(super) fn entry_to_avro(file: &IndexFileMeta) -> Value {
    let null = || nullable(None::<Value>);
    record([
        ("_VERSION", VERSION.into()),
        ("_KIND", Value::Int(0)),
        ("_PARTITION", row(&file.bucket.partition)),
        ("_BUCKET", file.bucket.bucket.into()),
        ("_INDEX_TYPE", HASH.into()),
        ("_FILE_NAME", file.file_name.as_str().into()),
        ("_FILE_SIZE", Value::Long(file.file_size_bytes as i64)),
        ("_ROW_COUNT", Value::Long(file.hash_count as i64)),
        ("_DELETIONS_VECTORS_RANGES", null()),
        ("_EXTERNAL_PATH", null()),
        ("_GLOBAL_INDEX", null()),
    ])
}
