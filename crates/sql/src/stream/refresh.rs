//! One step of a query: from the snapshots that its table has recorded to those of this round.

use std::collections::HashMap;
use std::sync::Arc;

use alluvium::Table;
use alluvium_connectors::{QueryPosition, SourcePosition};
use alluvium_core::{Error, Field, Result};
use alluvium_format::Snapshot;
use alluvium_read::ChangedFiles;

use crate::PaimonTable;
use crate::plan::Runner;
use crate::provider::Role;

/// Fewer changed records are followed even if they are most of their tables.
const MIN_RECOMPUTED_COUNT: u64 = 100_000;

/// The snapshot at which all queries of one round read each table, by its directory.
#[derive(Debug, Default)]
pub(super) struct Round(HashMap<String, Option<Snapshot>>);

/// A table that a query reads at each round's snapshot.
#[derive(Debug, Clone)]
pub(super) struct Input {
    pub table: Table,
    /// The columns whose changes count. `None` if it is only looked up.
    pub followed: Option<Vec<Field>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Version {
    Before,
    After,
}

#[derive(Debug)]
pub(super) struct Refresh {
    pub runner: Runner,
    spans: HashMap<String, Span>,
    /// Whether the changed files are known, and few enough to be worth following.
    pub is_incremental: bool,
}

/// What a refresh covers of one table.
#[derive(Debug, Default)]
pub(super) struct Span {
    pub before_id: Option<i64>,
    pub after_id: Option<i64>,
    pub record_count: u64,
    pub files: ChangedFiles,
}

impl Round {
    pub(super) fn snapshot(&mut self, table: &Table) -> Result<Option<&Snapshot>> {
        if !self.0.contains_key(table.location()) {
            self.0.insert(table.location().into(), table.latest_snapshot()?);
        }
        Ok(self.0[table.location()].as_ref())
    }

    /// Lets the later queries of the round see a commit to this table.
    pub(super) fn forget(&mut self, table: &Table) {
        self.0.remove(table.location());
    }

    pub(super) fn position_of(&mut self, table: &Table) -> Result<SourcePosition> {
        Ok(SourcePosition {
            table: table.name().into(),
            location: table.location().into(),
            snapshot: self.snapshot(table)?.map(Snapshot::identity),
        })
    }
}

impl Refresh {
    /// Without a `position`, the query must be computed anew.
    pub(super) fn new(
        runner: &Runner,
        inputs: &[Input],
        position: Option<&QueryPosition>,
        round: &mut Round,
    ) -> Result<Self> {
        let mut spans = HashMap::new();
        let mut is_incremental = position.is_some();
        for Input { table, followed } in inputs {
            let after = round.snapshot(table)?;
            let recorded = position.and_then(|own| own.find(table.location()));
            let before = recorded.and_then(|own| own.snapshot.as_ref());
            let mut span = Span {
                before_id: before.map(|own| own.id),
                after_id: after.map(|own| own.id),
                record_count: record_count(after),
                files: ChangedFiles::default(),
            };
            is_incremental &= recorded.is_some();
            if let Some(fields) = followed.as_ref().filter(|_| is_incremental) {
                let is_same = before == after.map(Snapshot::identity).as_ref();
                let is_unaltered = after.is_none_or(|own| own.schema_id == table.schema().id);
                if !is_same || !is_unaltered {
                    let files = table.changed_files(before, span.after_id.unwrap_or(0), fields)?;
                    is_incremental = files
                        .as_ref()
                        .is_some_and(|own| own.added.is_empty() || !has_float_key(table));
                    span.files = files.unwrap_or_default();
                }
            }
            spans.insert(table.location().to_owned(), span);
        }
        // Each changed key is looked up twice, which costs more than reading many rows. New rows of a
        // table without a key are only read.
        let changed_count: u64 = (inputs.iter())
            .map(|own| (own.table.kind().has_key(), &spans[own.table.location()].files))
            .filter(|(has_key, files)| *has_key || !files.removed.is_empty())
            .map(|(_, files)| files.record_count())
            .sum();
        let total_count: u64 = spans.values().map(|own| own.record_count).sum();
        is_incremental &= changed_count < MIN_RECOMPUTED_COUNT.max(total_count / 3);
        Ok(Self { runner: runner.clone(), spans, is_incremental })
    }

    /// One whose plans only tell their columns.
    pub(super) fn of_no_table(runner: &Runner) -> Self {
        Self { runner: runner.clone(), spans: HashMap::new(), is_incremental: false }
    }

    /// Whether it is known that no row of its tables has changed.
    pub(super) fn is_idle(&self) -> bool {
        self.is_incremental && !self.spans.values().any(Span::has_changes)
    }

    /// Adds a table that is only read at its latest snapshot.
    pub(super) fn with_table(mut self, table: &Table) -> Result<Arc<Self>> {
        let latest = table.latest_snapshot()?;
        let record_count = record_count(latest.as_ref());
        let span = Span { after_id: latest.map(|own| own.id), record_count, ..Span::default() };
        self.spans.insert(table.location().into(), span);
        Ok(self.into())
    }

    /// `None` for a table whose state the query has named.
    pub(super) fn span(&self, table: &PaimonTable) -> Option<&Span> {
        self.spans.get(table.table().location()).filter(|_| table.role != Role::Fixed)
    }

    /// `None` unless the table has changes that the query follows.
    pub(super) fn changed_span(&self, table: &PaimonTable) -> Option<&Span> {
        self.span(table).filter(|span| table.role == Role::Followed && span.has_changes())
    }

    pub(super) fn table_at(&self, table: &PaimonTable, version: Version) -> PaimonTable {
        match self.span(table) {
            None => table.clone(),
            Some(span) if version == Version::Before && table.role == Role::Followed => {
                table.at(span.before_id)
            }
            Some(span) => table.at(span.after_id),
        }
    }

    /// Whether computing the query anew may get round a failure of following its changes. A snapshot
    /// may have expired, or an expression may fail on a pair of rows that never were there together.
    pub(super) fn may_recompute_after(error: &Error) -> bool {
        use alluvium_core::ErrorKind::{InvalidInput, NotFound};
        matches!(error.kind(), NotFound | InvalidInput)
    }
}

impl Span {
    fn has_changes(&self) -> bool {
        !self.files.added.is_empty() || !self.files.removed.is_empty()
    }
}

/// It is 0 without a snapshot, and for one that does not tell.
pub(super) fn record_count(snapshot: Option<&Snapshot>) -> u64 {
    snapshot.and_then(|own| own.total_record_count).unwrap_or(0).max(0) as u64
}

/// SQL takes the two zeros for one key, and the table for two.
fn has_float_key(table: &Table) -> bool {
    let keys = table.schema().fields_named(&table.schema().primary_keys);
    keys.iter().any(|key| key.data_type.kind.to_arrow().is_floating())
}
