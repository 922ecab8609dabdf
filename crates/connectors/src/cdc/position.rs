//! What a job over messages stores beside its transport's position, whose version covers it too.

use alluvium_core::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::collections::{BTreeMap, BTreeSet};

use super::Dialect;
use super::apply::{DoubledKeys, SourceName, SourceTables};
use super::decode::Sequences;
use crate::resume::position::FORMAT_KEY;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct StreamState {
    pub sources: SourceTables,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub passed_over: BTreeSet<SourceName>,
    #[serde(skip_serializing_if = "Sequences::is_empty")]
    pub(super) sequences: Sequences,
    #[serde(skip_serializing_if = "DoubledKeys::is_empty")]
    pub(super) doubled_keys: DoubledKeys,
    /// The number of consumed messages, stored only in a job of several tables, which count their
    /// positions in files by it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message_count: Option<u64>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub inherited_millis: BTreeMap<String, i64>,
}

impl StreamState {
    pub(crate) fn of_position(position: &str) -> Result<Self> {
        serde_json::from_str(position)
            .map_err(|error| Error::corrupt(error).context("the job's position"))
    }

    /// A transport's position is an object.
    pub(super) fn added_to(&self, position: &str, dialect: Dialect) -> Result<String> {
        let mut members: Map<_, _> = serde_json::from_str(position).map_err(Error::internal)?;
        members.insert(FORMAT_KEY.into(), dialect.flags().into());
        if let Value::Object(own) = serde_json::json!(self) {
            members.extend(own);
        }
        Ok(Value::from(members).to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_states_are_read_and_written_as_they_were() {
        let first = r#"{"version":1,"format":"canal-json","sources":[{"name":["shop",null,"orders"],"topic":"cdc"}]"#;
        let later = r#","sequences":{"":{"lastDelete":{"keyHash":1,"transaction":2,"logPosition":null},"runs":{"9":{"first":[1,2],"last":[3,4],"transaction":2,"timeMillis":5,"transactionNumber":0,"sentMillis":6,"count":2,"fingerprint":7,"awaited":1,"unknownUntilMillis":4}},"nextOffset":8}},"doubledKeys":{"d.t":{"":{"id":2,"rows":{"7:1,":[{"id":"7"},{"id":"7","v":"a"}]}}}}"#;
        for stored in [format!("{first}}}"), format!("{first}{later}}}")] {
            let state = StreamState::of_position(&stored).unwrap();
            assert_eq!(state.added_to(r#"{"version":1}"#, Dialect::Canal).unwrap(), stored);
        }
    }
}
