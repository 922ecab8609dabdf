//! The source tables that a job has taken rows of. They are saved with its position, so that a
//! restart forgets nothing that keeps two of them apart. That position's version covers them too.

use std::collections::BTreeSet;

use alluvium_core::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use wildmatch::WildMatch;

use super::Dialect;
use crate::position::FORMAT_KEY;

const POSITION_KEY: &str = "sources";

/// The database, schema and table, as far as the messages name them.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct SourceName(pub [Option<String>; 3]);

/// A source table, and the topic that it came in.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct SourceTable {
    pub name: SourceName,
    pub topic: Option<String>,
}

#[derive(Debug, Default)]
pub(super) struct SourceTables(pub BTreeSet<SourceTable>);

impl SourceName {
    pub(super) fn has_table(&self) -> bool {
        self.0[2].is_some()
    }

    pub(super) fn dotted(&self) -> String {
        self.dotted_from(0)
    }

    fn dotted_from(&self, part: usize) -> String {
        Vec::from_iter(self.0[part..].iter().flatten().map(String::as_str)).join(".")
    }

    /// The first part that tells two tables apart.
    pub(super) fn first_difference(&self, other: &Self) -> Option<usize> {
        self.0.iter().zip(&other.0).position(|(a, b)| a.is_some() && b.is_some() && a != b)
    }

    /// The first part that a selecting pattern speaks of. One may leave out the database, or that
    /// and the schema.
    pub(super) fn selected_from(&self, patterns: &[String]) -> Option<usize> {
        let start = |pattern: &String| {
            let pattern = WildMatch::new(pattern);
            (0..self.0.len()).rev().find(|&part| pattern.matches(&self.dotted_from(part)))
        };
        patterns.iter().filter_map(start).min()
    }
}

impl SourceTables {
    pub(super) fn of_position(position: &str) -> Result<Self> {
        let saved = serde_json::from_str::<Map<_, _>>(position).ok();
        let saved = saved.and_then(|mut members| members.remove(POSITION_KEY));
        (saved.map_or(Ok(BTreeSet::new()), serde_json::from_value).map(Self))
            .map_err(|error| Error::corrupt(format!("the job's source tables: {error}")))
    }

    /// A feed's position is an object.
    pub(super) fn added_to(&self, position: &str, dialect: Dialect) -> Result<String> {
        let mut members: Map<_, _> = serde_json::from_str(position).map_err(Error::internal)?;
        members.insert(FORMAT_KEY.into(), dialect.flags().into());
        members.insert(POSITION_KEY.into(), json!(self.0));
        Ok(Value::from(members).to_string())
    }

    /// The one table of a topic, for a message that names none.
    pub(super) fn only_name_in(&self, topic: &str) -> Result<Option<SourceName>> {
        let in_topic = self.0.iter().filter(|own| own.topic.as_deref() == Some(topic));
        let mut names = in_topic.map(|own| &own.name).filter(|name| name.has_table());
        match (names.next(), names.next()) {
            (Some(first), Some(second)) => Err(Error::unsupported(format!(
                "a tombstone names no table, and the topic has both {:?} and {:?}; let the \
                 connector write deletes as rows with \"__deleted\", and no tombstones",
                first.dotted(),
                second.dotted()
            ))),
            (only, _) => Ok(only.cloned()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_version_is_read_and_written_as_it_was() {
        let stored = r#"{"version":1,"format":"canal-json","sources":[{"name":["shop",null,"orders"],"topic":"cdc"}]}"#;
        let sources = SourceTables::of_position(stored).unwrap();
        assert_eq!(sources.only_name_in("cdc").unwrap().unwrap().dotted(), "shop.orders");
        assert_eq!(sources.added_to(r#"{"version":1}"#, Dialect::Canal).unwrap(), stored);
    }
}
