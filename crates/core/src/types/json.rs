//! Types as schema files spell them: a string when flat, an object when nested.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::{Value, json};

use super::{DataType, Field, TypeKind};
use crate::{Error, Result};

impl Serialize for DataType {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let tag = |name: &str| format!("{name}{}", if self.nullable { "" } else { " NOT NULL" });
        match &self.kind {
            TypeKind::Array(element) => json!({"type": tag("ARRAY"), "element": element}),
            TypeKind::Multiset(element) => json!({"type": tag("MULTISET"), "element": element}),
            TypeKind::Map(key, value) => json!({"type": tag("MAP"), "key": key, "value": value}),
            TypeKind::Row(fields) => json!({"type": tag("ROW"), "fields": fields}),
            _ => json!(self.to_string()),
        }
        .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for DataType {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_json(&Value::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

impl DataType {
    pub(crate) fn from_json(json: &Value) -> Result<Self> {
        if let Some(text) = json.as_str() {
            return text.parse();
        }
        let tag = json["type"].as_str().unwrap_or_default();
        let member = |name: &str| Self::from_json(&json[name]).map(Box::new);
        let kind = match tag.trim_end_matches(" NOT NULL") {
            "ARRAY" => TypeKind::Array(member("element")?),
            "MULTISET" => TypeKind::Multiset(member("element")?),
            "MAP" => TypeKind::Map(member("key")?, member("value")?),
            "ROW" => TypeKind::Row(Field::list_from_json(&json["fields"])?),
            _ => return tag.parse(),
        };
        Ok(Self { kind, nullable: !tag.ends_with(" NOT NULL") })
    }
}

/// A field without its type.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FieldDetails {
    id: i32,
    name: String,
    description: Option<String>,
    default_value: Option<String>,
}

impl Field {
    /// Reads the types apart from the rest, because serde would flatten an unsupported one into a
    /// syntax error.
    pub(crate) fn list_from_json(json: &Value) -> Result<Vec<Self>> {
        let list = json.as_array().ok_or_else(|| Error::corrupt("its fields are not a list"))?;
        let mut fields = Vec::with_capacity(list.len());
        for field in list {
            let data_type = DataType::from_json(&field["type"])
                .map_err(|error| error.context(format!("column {}", field["name"])))?;
            let FieldDetails { id, name, description, default_value } =
                FieldDetails::deserialize(field).map_err(Error::corrupt)?;
            fields.push(Self { id, name, data_type, description, default_value });
        }
        Ok(fields)
    }
}
