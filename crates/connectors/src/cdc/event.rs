//! What a source says has happened, whichever tool and format carried it.

use std::borrow::Cow;
use std::fmt::Debug;
use std::sync::Arc;

use alluvium_core::{Result, TypeKind};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::value::{Clock, Members, Value};

/// The changes that one message makes to one source table. A heartbeat has none.
#[derive(Debug, Clone, Default)]
pub(super) struct ChangeEvent<'a> {
    /// The database, schema and table, as far as the message names them.
    pub table: [Option<Cow<'a, str>>; 3],
    pub schema: Option<Arc<SourceSchema>>,
    /// The columns of the source's primary key: none if it has no key, and `None` if that is not told.
    pub key: Option<Arc<[String]>>,
    /// When the source made the change, in epoch milliseconds. It orders the events of a table's
    /// partitions against a change of its columns.
    pub time_millis: Option<i64>,
    /// The same time from a producer that is not trusted to order events by it.
    pub untrusted_time_millis: Option<i64>,
    /// Identifies the transaction, if its source may let two rows have one key until it ends.
    pub transaction: Option<u64>,
    /// Identifies the place in the source's log, which both halves of a change of key share.
    pub log_position: Option<u64>,
    /// Whether its insert is the second half of a change of key.
    pub is_move: bool,
    pub log_place: Option<LogPlace>,
    pub novelty: Novelty,
    /// Whether it is its table's first row in a snapshot.
    pub starts_snapshot: bool,
    pub coverage: Coverage,
    /// The source tells of a changed table only by the columns of its rows, so that a renamed column
    /// looks like a dropped one and a new one.
    pub has_no_statements: bool,
    /// Whether its old rows may have made-up values outside the source's key. Nothing in the values
    /// themselves tells that.
    pub may_pad_old_rows: bool,
    pub changes: Vec<Change<'a>>,
}

/// What tells an event that its connector sends again from a new one.
#[derive(Debug, Clone, Copy)]
pub(super) struct LogPlace {
    /// Identifies the connector, the source table and the log, within which positions compare.
    pub log: u64,
    /// A file or a transaction, and an offset in that. Several events may have one position.
    pub position: [u64; 2],
    /// Rises from one transaction to the next, even after a failover to a server with other files.
    pub transaction_number: u64,
    /// When the connector made the event, in epoch milliseconds.
    pub sent_millis: i64,
    /// A hash of its rows, and of its number among those of its position if that is told.
    pub fingerprint: u64,
    /// Another row of its position may have its fingerprint, as in PostgreSQL's `COPY`.
    pub may_have_twin: bool,
}

/// What an event's place in the log says about whether the table has had it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Novelty {
    #[default]
    Unknown,
    /// It lies beyond everything that the job has applied.
    New,
    /// It starts a resend of the last statement's rows, or is an equal row of it that comes late.
    Ambiguous,
    /// The job has applied it.
    Repeat,
}

/// What it means that a new row lacks a column.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Coverage {
    /// Nothing certain. An update may leave out what it does not change.
    #[default]
    Partial,
    /// The source table did not have the column at the time of the event.
    AllColumns,
}

#[derive(Debug, Clone)]
pub(super) enum Change<'a> {
    /// A row whose key had none.
    Insert(Members<'a>),
    /// A row as it is now, as from a snapshot.
    Upsert(Members<'a>),
    /// An insert or an update: the message does not say which.
    Replace(Members<'a>),
    Update {
        before: Option<Members<'a>>,
        after: Members<'a>,
    },
    Delete(Members<'a>),
    /// The key has no row now, and may have had none. A key that is a bare value has no name.
    Tombstone(Members<'a>),
    /// A filter leaves this row's key without a row. It may have had none, and only the key counts.
    Exclude(Members<'a>),
    /// If the key has a row, these columns of it change.
    Amend(Members<'a>),
    Truncate,
    Alter(Box<Statement>),
}

/// The columns that a message declares.
pub(super) type SourceSchema = IndexMap<String, SourceColumn>;

#[derive(Debug, Clone)]
pub(super) struct SourceColumn {
    pub kind: TypeKind,
    /// The message leaves the type open, so `kind` is only a safe choice for a new column.
    pub is_open: bool,
    pub backfill: Backfill,
    /// The backfill is a zero, which the source also declares for a default that it computes.
    pub may_have_computed_default: bool,
    /// The names that it had in earlier schemas.
    pub former_names: Vec<String>,
}

/// What an added column holds in the rows that the source had before. By default that is null.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Backfill {
    /// The value, as the table's cast reads it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    /// The rows may have other values, which only a new copy would bring.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_doubtful: bool,
}

/// What a statement does to a table's columns, or to its rows without an event for each.
#[derive(Debug, Clone, Default)]
pub(crate) struct Statement {
    /// The same each time that its message is read.
    pub id: u64,
    pub dropped: Vec<String>,
    /// Old and new names. They change all at once, so two columns can swap.
    pub renamed: Vec<[String; 2]>,
    pub added: Vec<AddedColumn>,
    /// The columns whose defaults it sets or removes, under their new names.
    pub defaults: Vec<(String, Backfill)>,
    /// It may give columns other types, as `MODIFY`, `CONVERT TO` and any unknown clause may.
    pub may_retype: bool,
    /// The statement's words that remove or replace rows, such as `DROP PARTITION`.
    pub unlogged_change: Option<String>,
    /// It does nothing but add indexes that are not unique, so the rows stay in their order.
    pub adds_plain_indexes: bool,
    /// The tables that it drops or renames, under their old and new names. Its message names only one.
    pub tables: Vec<TableName>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct TableName {
    pub database: Option<String>,
    pub table: String,
}

#[derive(Debug, Clone)]
pub(crate) struct AddedColumn {
    pub name: String,
    /// `None` leaves the type to the first row that has the column.
    pub kind: Option<TypeKind>,
    pub is_required: bool,
    pub backfill: Backfill,
}

/// What holds for all events of a stream, above all for values that no schema describes.
pub(super) trait Conventions: Debug + Send + Sync {
    /// Whether the messages are plain rows, whose nulls take the table's defaults as a file's do.
    fn has_plain_rows(&self) -> bool;

    /// The clock for a timestamp whose text has no offset.
    fn clock_of_text(&self) -> Clock;

    /// The type of a new column with this value, unless that is null.
    fn kind_of(&self, value: &Value) -> Option<TypeKind>;

    /// How values read in a column of this type, which has had the `earlier` ones. `None` if they
    /// read the same in any column.
    fn reader(&self, kind: &TypeKind, earlier: &[&TypeKind]) -> Option<Reader>;
}

/// Gives an untyped value the type that its column says it has.
pub(super) type Reader = Box<dyn for<'a> Fn(Value<'a>) -> Result<Value<'a>> + Send + Sync>;

impl ChangeEvent<'_> {
    pub(super) fn source_time_millis(&self) -> Option<i64> {
        self.time_millis.or(self.untrusted_time_millis)
    }

    /// Whether it has no rows, and its tables are found only when it is applied.
    pub(super) fn is_transformed_alone(&self) -> bool {
        matches!(self.changes.first(), Some(Change::Tombstone(_) | Change::Alter(_)))
    }

    /// Returns the whole event, and keeps one that tells only which kind of change comes first.
    pub(super) fn take_rows(&mut self) -> Self {
        let kind = match self.changes.first() {
            Some(Change::Insert(_)) => Change::Insert(Vec::new()),
            Some(Change::Upsert(_)) => Change::Upsert(Vec::new()),
            Some(Change::Delete(_)) => Change::Delete(Vec::new()),
            _ => Change::Replace(Vec::new()),
        };
        Self { changes: std::mem::replace(&mut self.changes, vec![kind]), ..self.without_changes() }
    }

    pub(super) fn without_changes(&self) -> Self {
        Self {
            table: self.table.clone(),
            schema: self.schema.clone(),
            key: self.key.clone(),
            changes: Vec::new(),
            ..*self
        }
    }

    pub(super) fn table_name(&self) -> [Option<&str>; 3] {
        self.table.each_ref().map(Option::as_deref)
    }
}

impl Change<'_> {
    pub(super) fn retain_columns(&mut self, keeps: impl Fn(&str) -> bool) {
        let (row, old_row) = match self {
            Self::Update { before, after } => (after, before.as_mut()),
            Self::Insert(row) | Self::Upsert(row) | Self::Replace(row) | Self::Delete(row) => {
                (row, None)
            }
            _ => return,
        };
        for row in old_row.into_iter().chain([row]) {
            row.retain(|(name, _)| keeps(name));
        }
    }
}

impl SourceColumn {
    pub(super) fn plain(kind: TypeKind) -> Self {
        Self {
            kind,
            is_open: false,
            backfill: Backfill::default(),
            may_have_computed_default: false,
            former_names: Vec::new(),
        }
    }
}

impl Backfill {
    pub(super) const UNKNOWN: Self = Self { value: None, is_doubtful: true };

    pub(super) fn constant(value: impl Into<String>) -> Self {
        Self { value: Some(value.into()), is_doubtful: false }
    }

    pub(super) fn is_null(&self) -> bool {
        self.value.is_none() && !self.is_doubtful
    }
}

impl Statement {
    pub(super) fn has_effect(&self) -> bool {
        !self.dropped.is_empty()
            || !self.renamed.is_empty()
            || !self.added.is_empty()
            || !self.defaults.is_empty()
            || self.unlogged_change.is_some()
    }

    /// Whether the rows before it and after it may differ in their columns. A new default alone
    /// changes no row.
    pub(super) fn may_change_columns(&self) -> bool {
        !self.dropped.is_empty()
            || !self.renamed.is_empty()
            || !self.added.is_empty()
            || self.may_retype
    }
}
