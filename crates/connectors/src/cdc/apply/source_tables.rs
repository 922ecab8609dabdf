//! The source tables that a job has taken rows of. They are saved with its position, so that a
//! restart forgets nothing that keeps two of them apart.

use std::collections::BTreeSet;

use alluvium_core::{Error, Result};
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

/// The database, schema and table, as far as the messages name them.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct SourceName(pub [Option<String>; 3]);

/// A source table, and the topic that it came in.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct SourceTable {
    pub name: SourceName,
    pub topic: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct SourceTables(pub BTreeSet<SourceTable>);

impl SourceTable {
    pub(super) fn nameless(topic: Option<&str>) -> Self {
        Self { name: SourceName::default(), topic: topic.map(str::to_owned) }
    }
}

impl SourceName {
    pub(in crate::cdc) fn of(parts: [Option<&str>; 3]) -> Self {
        Self(parts.map(|part| part.map(str::to_owned)))
    }

    pub(in crate::cdc) fn parts(&self) -> [Option<&str>; 3] {
        self.0.each_ref().map(Option::as_deref)
    }

    /// The last part.
    pub(crate) fn table(&self) -> &str {
        self.0[2].as_deref().unwrap_or_default()
    }

    pub(crate) fn has_table(&self) -> bool {
        self.0[2].is_some()
    }

    pub(crate) fn dotted(&self) -> String {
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
    pub(crate) fn selected_from(&self, patterns: &[String]) -> Option<usize> {
        let start = |pattern: &String| {
            let pattern = WildMatch::new(pattern);
            (0..self.0.len()).rev().find(|&part| pattern.matches(&self.dotted_from(part)))
        };
        patterns.iter().filter_map(start).min()
    }
}

impl SourceTables {
    /// The one table of a topic, for a message that names none.
    pub(in crate::cdc) fn only_name_in(&self, topic: &str) -> Result<Option<SourceName>> {
        let in_topic = self.0.iter().filter(|own| own.topic.as_deref() == Some(topic));
        let mut names = in_topic.map(|own| &own.name).filter(|name| name.has_table());
        match (names.next(), names.next()) {
            (Some(first), Some(second)) => Err(Error::unsupported(format!(
                "a tombstone names no table, and the topic has both {:?} and {:?}; give each table a \
                 topic of its own, or let the connector write its deletes and no tombstones",
                first.dotted(),
                second.dotted()
            ))),
            (only, _) => Ok(only.cloned()),
        }
    }
}
