//! What a mirror commits: to its journal, and to each table with its rows.

use std::collections::BTreeMap;

use alluvium::{Catalog, Table};
use alluvium_core::Result;
use alluvium_io::Versioned;
use alluvium_runtime::JournalSummary;
use serde::{Deserialize, Serialize};

use crate::cdc::database::{Boundary, History, Point, Position};
use crate::resume::position;

const VERSION: u32 = 1;
const INPUT: &str = "a database";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct JobPosition {
    version: u32,
    /// Every table that has joined by `epoch` has all up to here.
    pub log: Position,
    /// The follower has once been this far.
    pub furthest: History,
    /// Counts the times that tables have been handed to the follower.
    pub epoch: u64,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct TablePosition {
    version: u32,
    /// The end of the last transaction that it has rows of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log: Option<Point>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub copy: Option<CopyPosition>,
}

/// A copy has all rows up to here. If its table has a key, it may have some after.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct CopyPosition {
    /// How many source tables are complete.
    pub source_count: usize,
    /// Within the next.
    pub after: Option<Boundary>,
    /// The rows up to there, as read and after any filter.
    pub counts: RowCounts,
    /// Those of them that are of the next source table. They stand in for an `after` that has a value
    /// which a transform hides, as that must not be stored.
    pub last_counts: RowCounts,
    /// By source table without ranges and by its partition, if it has any, the rows so far.
    pub prefixes: BTreeMap<usize, BTreeMap<String, Prefix>>,
    /// The transactions that the rows of a table without a key stem from, where the source tells them.
    pub transactions: Option<String>,
    /// No row has a later change.
    pub furthest: Option<Position>,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct RowCounts {
    pub read: u64,
    pub kept: u64,
}

/// The first rows that a query has returned.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Prefix {
    pub counts: RowCounts,
    /// Only a table without a key needs it.
    pub checksum: u64,
}

impl std::ops::AddAssign for RowCounts {
    fn add_assign(&mut self, other: Self) {
        self.read += other.read;
        self.kept += other.kept;
    }
}

impl Versioned for JobPosition {
    const VERSION: u32 = VERSION;
}

impl Versioned for TablePosition {
    const VERSION: u32 = VERSION;
}

impl JobPosition {
    pub(super) fn at(log: Position) -> Self {
        Self { version: VERSION, furthest: History::up_to(&log), log, epoch: 0 }
    }

    pub(super) fn parse(text: &str) -> Result<Self> {
        position::parse(text, INPUT)
    }

    /// From the journal, or else the job's start. Its `furthest` covers commits that were under way.
    pub(super) fn read(catalog: &Catalog, job: &str, start: &Position) -> Result<Self> {
        let journal = JournalSummary::read(catalog, job)?.unwrap_or_default();
        let mut own =
            journal.position.as_deref().map_or(Ok(Self::at(start.clone())), Self::parse)?;
        if let Some(furthest) = &journal.furthest {
            let History { end, marked } = Self::parse(furthest)?.furthest;
            own.furthest.add(&marked);
            own.furthest.end.add(&end);
        }
        Ok(own)
    }

    pub(super) fn text(&self) -> String {
        serde_json::json!(self).to_string()
    }
}

impl TablePosition {
    pub(super) fn parse(text: Option<&str>) -> Result<Self> {
        text.map_or(Ok(Self::default()), |text| position::parse(text, INPUT))
    }

    /// With the identifier of the job's last commit, or 0.
    pub(super) fn read(table: &Table, job: &str) -> Result<(Self, i64)> {
        let last = table.committer(Some(job))?.recover()?;
        let own = Self::parse(last.as_ref().and_then(|last| last.position.as_deref()))?;
        Ok((own, last.map_or(0, |last| last.identifier)))
    }

    pub(super) fn text(log: Option<&Point>, copy: Option<&CopyPosition>) -> String {
        serde_json::json!(Self { version: VERSION, log: log.cloned(), copy: copy.cloned() })
            .to_string()
    }
}
