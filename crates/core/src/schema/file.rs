//! A schema as its file has it.

use serde::Deserialize;

use super::TableSchema;
use crate::options::OptionMap;
use crate::{Error, Field, Result};

/// Apart from [`TableSchema`], so that nothing can deserialise that without the old defaults.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SchemaFile {
    version: Option<u32>,
    id: i64,
    highest_field_id: i32,
    partition_keys: Vec<String>,
    primary_keys: Vec<String>,
    options: OptionMap,
    comment: Option<String>,
    #[serde(default)]
    time_millis: i64,
}

impl TableSchema {
    /// Reads a schema file, spelling out the defaults that old versions imply.
    #[doc(hidden)]
    pub fn from_json(bytes: &[u8]) -> Result<Self> {
        let json: serde_json::Value = serde_json::from_slice(bytes).map_err(Error::corrupt)?;
        let fields = Field::list_from_json(&json["fields"])?;
        let mut file = SchemaFile::deserialize(json).map_err(Error::corrupt)?;
        // Counting on from such ids could overflow. Paimon's own columns have the upper half.
        if file.id > i64::MAX / 2 || file.highest_field_id > i32::MAX / 2 {
            return Err(Error::corrupt("its id or its highestFieldId is out of range"));
        }
        let version = file.version.unwrap_or(1);
        if version <= 1 {
            file.options.entry("bucket".into()).or_insert_with(|| "1".into());
        }
        if version <= 2 {
            file.options.entry("file.format".into()).or_insert_with(|| "orc".into());
        }
        Ok(Self {
            version,
            id: file.id,
            fields,
            highest_field_id: file.highest_field_id,
            partition_keys: file.partition_keys,
            primary_keys: file.primary_keys,
            options: file.options,
            comment: file.comment,
            time_millis: file.time_millis,
        })
    }

    /// The schema file's bytes.
    #[doc(hidden)]
    pub fn to_json(&self) -> Result<Vec<u8>> {
        serde_json::to_vec_pretty(self).map_err(Error::internal)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorKind;

    fn schema_with(prefix: &str, column_type: &str) -> Result<TableSchema> {
        let text = format!(
            r#"{{{prefix} "id": 0, "fields": [{{"id": 0, "name": "v", "type": {column_type}}}],
                "highestFieldId": 0, "partitionKeys": [], "primaryKeys": [], "options": {{}}}}"#
        );
        TableSchema::from_json(text.as_bytes())
    }

    #[test]
    fn old_versions_imply_old_defaults() {
        let options = |prefix| schema_with(prefix, r#""INT""#).unwrap().options;
        assert_eq!(options("")["bucket"], "1");
        assert_eq!(options(r#""version": 2,"#)["file.format"], "orc");
        assert!(options(r#""version": 3,"#).is_empty());
    }

    #[test]
    fn an_unsupported_type_is_named_with_its_column() {
        let error = schema_with("", r#"{"type": "ARRAY", "element": "VARIANT"}"#).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported);
        assert!(error.to_string().starts_with(r#"column "v": type "VARIANT""#), "{error}");
    }
}
