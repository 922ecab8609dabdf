//! What a table remembers of its source, as JSON in its option `alluvium.source`.
//!
//! It is in the table, and not in a job's position, so that it changes together with the columns and
//! holds from one run to the next without a job. Every later release must read it, so a member may
//! be added only if its absence means what was done before.

use std::collections::BTreeMap;

use alluvium_core::options::SOURCE_FACTS;
use alluvium_core::{Error, Result, TableSchema};
use serde::{Deserialize, Serialize};

use crate::cdc::event::Backfill;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct SourceFacts {
    /// The source's primary key, which is empty if it has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<Vec<String>>,
    /// The name of the first source table whose events list all its columns.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub table: Option<String>,
    /// Another source table has written here too, so what one lacks is not dropped.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_shared: bool,
    /// The source's time of the first such event.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since_millis: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_statement: Option<StatementMark>,
    /// The ids of earlier statements that have the time of the last. MySQL logs whole seconds.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub simultaneous_statements: Vec<u64>,
    /// Rows from before this time of the source have a name that now means another column.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reused_name_millis: Option<i64>,
    /// The source's time of the last snapshot that has begun.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot_millis: Option<i64>,
    /// Changes from the source's log have come.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_changes: bool,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub columns: BTreeMap<String, ColumnFacts>,
}

/// Tells a statement that comes again from a new one.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct StatementMark {
    pub id: u64,
    pub time_millis: Option<i64>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct ColumnFacts {
    /// For the rows of events from before the column, which other partitions may still bring.
    #[serde(skip_serializing_if = "Backfill::is_null")]
    pub backfill: Backfill,
    /// The stored rows have yet to get the backfill. No event is applied meanwhile.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_unfilled: bool,
    /// The source's time at which it was added.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since_millis: Option<i64>,
    /// The source's time at which it was dropped, or 0 if that is not told.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dropped_millis: Option<i64>,
    /// The source has renamed it, and Paimon cannot rename a partition column.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source_name: Option<String>,
    /// A statement has given it another default than the backfill.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub later_default: Option<LaterDefault>,
}

/// For the inserts of a minimal log, which lack the columns that took their defaults.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct LaterDefault {
    pub value: Backfill,
    /// The start of the statement's second, as rows are timed no more finely.
    pub since_millis: Option<i64>,
}

impl SourceFacts {
    pub(in crate::cdc) fn of(schema: &TableSchema) -> Result<Self> {
        let Some(text) = schema.options.get(SOURCE_FACTS) else { return Ok(Self::default()) };
        serde_json::from_str(text).map_err(|error| {
            Error::corrupt(format!(
                "option '{SOURCE_FACTS}' is damaged: {error}; remove it with ⟨reset of TABLE: {SOURCE_FACTS}⟩"
            ))
        })
    }

    pub(super) fn column(&mut self, name: &str) -> &mut ColumnFacts {
        self.columns.entry(name.to_owned()).or_default()
    }

    pub(super) fn note_statement(&mut self, mark: StatementMark) {
        match self.last_statement.replace(mark) {
            Some(last) if last.time_millis.is_some() && last.time_millis == mark.time_millis => {
                self.simultaneous_statements.push(last.id)
            }
            _ => self.simultaneous_statements.clear(),
        }
    }

    pub(super) fn note_reused_name(&mut self, time_millis: Option<i64>) {
        self.reused_name_millis = self.reused_name_millis.max(time_millis);
    }

    /// `None` if there is nothing to remember.
    pub(super) fn into_option(mut self) -> Option<String> {
        self.columns.retain(|_, facts| *facts != ColumnFacts::default());
        (self != Self::default()).then(|| serde_json::json!(self).to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_version_is_read_and_written_as_it_was() {
        let stored = r#"{"key":["id"],"table":"shop.t","isShared":true,"sinceMillis":1,"lastStatement":{"id":7,"timeMillis":2},"simultaneousStatements":[6],"reusedNameMillis":2,"snapshotMillis":1,"hasChanges":true,"columns":{"a":{"backfill":{"value":"0","isDoubtful":true},"isUnfilled":true,"sinceMillis":3,"droppedMillis":4,"sourceName":"b","laterDefault":{"value":{"value":"1"},"sinceMillis":5000}}}}"#;
        let facts: SourceFacts = serde_json::from_str(stored).unwrap();
        assert_eq!(facts.into_option().unwrap(), stored);
    }
}
