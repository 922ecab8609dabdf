//! A schema as its file has it.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::TableSchema;
use crate::options::OptionMap;
use crate::{Error, Field, Result};

const SCHEMA_MEMBERS: &str =
    "version id fields highestFieldId partitionKeys primaryKeys options comment timeMillis";
const FIELD_MEMBERS: &str = "id name type description defaultValue";

/// What a newer Paimon has put in a schema file. The table's next schema has it too.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct UnknownMembers {
    of_schema: Map<String, Value>,
    by_field_id: BTreeMap<i64, Map<String, Value>>,
}

impl UnknownMembers {
    fn of(json: &mut Value) -> Self {
        let others = |object: &Value, known: &str| -> Map<_, _> {
            let members = object.as_object().into_iter().flatten();
            members
                .filter(|(name, _)| !known.split(' ').any(|own| own == *name))
                .map(|(name, value)| (name.clone(), value.clone()))
                .collect()
        };
        let mut by_field_id = BTreeMap::new();
        visit_fields(json, &mut |id, field| {
            by_field_id.insert(id, others(field, FIELD_MEMBERS));
        });
        by_field_id.retain(|_, members| !members.is_empty());
        Self { of_schema: others(json, SCHEMA_MEMBERS), by_field_id }
    }

    fn add_to(&self, json: &mut Value) {
        let add = |object: &mut Value, members: &Map<String, Value>| {
            for (name, value) in members {
                object[name] = value.clone();
            }
        };
        visit_fields(json, &mut |id, field| {
            if let Some(members) = self.by_field_id.get(&id) {
                add(field, members);
            }
        });
        add(json, &self.of_schema);
    }
}

/// Visits the fields of a schema or a type, at every depth.
fn visit_fields(json: &mut Value, visit: &mut impl FnMut(i64, &mut Value)) {
    for field in json.get_mut("fields").and_then(Value::as_array_mut).into_iter().flatten() {
        if let Some(id) = field["id"].as_i64() {
            visit(id, field);
        }
        visit_fields(field, visit);
    }
    for name in ["type", "element", "key", "value"] {
        if let Some(inner) = json.get_mut(name) {
            visit_fields(inner, visit);
        }
    }
}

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
        let mut json: Value = serde_json::from_slice(bytes).map_err(Error::corrupt)?;
        let fields = Field::list_from_json(&json["fields"])?;
        let unknown = UnknownMembers::of(&mut json);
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
            unknown,
        })
    }

    /// The schema file's bytes.
    #[doc(hidden)]
    pub fn to_json(&self) -> Result<Vec<u8>> {
        let mut json = serde_json::to_value(self).map_err(Error::internal)?;
        self.unknown.add_to(&mut json);
        serde_json::to_vec_pretty(&json).map_err(Error::internal)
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
    fn the_next_schema_keeps_what_a_newer_paimon_wrote() {
        let row = r#"{"type": "ARRAY", "element": {"type": "ROW", "fields":
            [{"id": 1, "name": "x", "type": "INT", "unit": "kg"}]}}"#;
        let schema = schema_with(r#""version": 3, "owner": {"team": 7},"#, row).unwrap();
        let change = crate::Alteration::default().rename_column("v", "w");
        let next = schema.altered(&change, Default::default(), 0).unwrap();
        let json: Value = serde_json::from_slice(&next.to_json().unwrap()).unwrap();
        assert_eq!(json["owner"]["team"], 7);
        assert_eq!(json["fields"][0]["name"], "w");
        assert_eq!(json["fields"][0]["type"]["element"]["fields"][0]["unit"], "kg");
    }

    #[test]
    fn an_unsupported_type_is_named_with_its_column() {
        let error = schema_with("", r#"{"type": "ARRAY", "element": "VARIANT"}"#).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported);
        assert!(error.to_string().starts_with(r#"column "v": type "VARIANT""#), "{error}");
    }
}
