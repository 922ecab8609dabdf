//! What a SQL job commits with a table's rows: the snapshots of which they are the query's result.

use alluvium::{Catalog, Table};
use alluvium_core::{Result, SnapshotIdentity};
use alluvium_io::Versioned;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash64;

const STATE_DIRECTORY: &str = "alluvium/state";

/// The position of a table that a query keeps current.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct QueryPosition {
    version: u32,
    /// Tells the query from any other.
    pub query: String,
    /// Tells what else decides the rows: the table's columns, and the states that the query reads by name.
    pub basis: String,
    /// The name under which the job keeps the sources' snapshots from expiring.
    pub consumer: String,
    /// The tables that the query names.
    pub sources: Vec<SourcePosition>,
    /// The job's own tables that hold the query's aggregates.
    pub state: Vec<SourcePosition>,
}

/// One table, as a query has read it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SourcePosition {
    /// `database.table`
    pub table: String,
    /// Its directory.
    pub location: String,
    /// `None` before its first commit.
    pub snapshot: Option<SnapshotIdentity>,
}

impl Versioned for QueryPosition {
    const VERSION: u32 = 1;
}

/// A name for a text that is the same in every release.
pub fn fingerprint(text: &str) -> String {
    format!("{:016x}", XxHash64::oneshot(0, text.as_bytes()))
}

impl QueryPosition {
    /// One that names no table yet.
    pub fn new(query: String, consumer: String) -> Self {
        Self {
            version: Self::VERSION,
            query,
            basis: String::new(),
            consumer,
            sources: Vec::new(),
            state: Vec::new(),
        }
    }

    /// `None` if it is the position of another kind of job.
    pub fn parse(text: &str) -> Result<Option<Self>> {
        let json: serde_json::Value = serde_json::from_str(text).unwrap_or_default();
        json["query"].is_string().then(|| Self::from_json(json)).transpose()
    }

    /// As it is stored.
    pub fn to_text(&self) -> String {
        serde_json::json!(self).to_string()
    }

    /// A source or a state table, by its directory.
    pub fn find(&self, location: &str) -> Option<&SourcePosition> {
        self.sources.iter().chain(&self.state).find(|own| own.location == location)
    }

    /// Where a job's state tables are, within the directory of the table that it writes.
    pub fn state_directory(job: &str) -> String {
        format!("{STATE_DIRECTORY}/{}", fingerprint(job))
    }

    /// Deletes the state, and lets the sources' snapshots expire.
    pub fn release(&self, catalog: &Catalog, table: &Table, job: &str) -> Result<()> {
        self.release_sources(catalog);
        table.subdirectory(STATE_DIRECTORY).delete_directory(&fingerprint(job))
    }

    /// Deletes the job's consumers, and warns of those that stay.
    pub fn release_sources(&self, catalog: &Catalog) {
        for source in &self.sources {
            let by_name = catalog.table(&source.table).ok();
            let found = match by_name.filter(|own| own.location() == source.location) {
                Some(table) => Ok(Some(table)),
                None => catalog.resolve(&source.location).and_then(|location| location.find()),
            };
            let released = found.and_then(|own| {
                own.map(|own| own.hold_snapshots(&self.consumer, None)).transpose()
            });
            if let Err(error) = released {
                tracing::warn!(
                    "table {} keeps its snapshots until you delete its consumer {}: {error}",
                    source.table,
                    self.consumer
                );
            }
        }
    }
}
