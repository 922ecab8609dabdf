//! One table's changes of a segment, as the batch that the table gets.

pub(crate) mod arrays;
pub(crate) mod doubled_keys;
pub(crate) mod old_rows;
pub(crate) mod row_changes;
pub(crate) mod stored_rows;
pub(crate) mod temporal;

use std::collections::{HashMap, HashSet};
use std::fmt::Write;
use std::sync::Arc;

use alluvium::Table;
use alluvium_core::{Error, Result, RowKind};
use alluvium_write::{UnchangedCause, UnchangedValues};
use arrow::array::RecordBatch;

use super::Targets;
use super::replay::{Record, Replay};
use super::table_position::Ordinals;
use super::target::{Column, Retractions, Target};
use crate::cdc::OnBadValue;
use crate::cdc::value::Value;
use arrays::array_of;
use row_changes::{Need, Op, RowChange, RowChanges, Rows};
use stored_rows::{Progress, Sought, Stored, key_hash};

pub(in crate::cdc) struct TableRows {
    pub table: Table,
    pub rows: RecordBatch,
    pub kinds: Vec<RowKind>,
    /// `None` for plain rows that need no more than a file's do.
    pub unchanged: Option<UnchangedValues>,
    /// For each row, the index of its message.
    pub messages: Vec<usize>,
    pub progress: Progress,
    pub source_time_millis: Option<i64>,
}

/// Why a segment cannot become rows as it is.
pub(in crate::cdc) enum Obstacle {
    /// It needs a row that is not committed yet, of the table of this name.
    Uncommitted(Arc<str>),
    /// The segment is too long: from the message of this index on, the stored rows that it needs
    /// would not fit in memory.
    TooLong(usize),
    /// The errors of its messages, by their indices.
    BadMessages(Vec<(usize, Error)>),
    Failed(Error),
}

impl Obstacle {
    pub(super) fn of_table(self, name: &str) -> Self {
        match self {
            Self::Failed(error) => Self::Failed(error.of_table(name)),
            Self::BadMessages(all) => Self::BadMessages(
                all.into_iter().map(|(index, error)| (index, error.of_table(name))).collect(),
            ),
            other => other,
        }
    }
}

impl From<Error> for Obstacle {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl TableRows {
    pub(super) fn new(
        targets: &mut Targets,
        route: usize,
        changes: RowChanges,
        ordinals: Ordinals,
        has_statement: bool,
    ) -> Result<Option<Self>, Obstacle> {
        let RowChanges { mut rows, mut list, key_fit } = changes;
        let target = &mut targets.list[route];
        let options = &target.policy.clone().options;
        let Some(table) = target.table.clone() else { return Ok(None) };
        let doubled = targets.doubled.get(table.name()).cloned().unwrap_or_default();
        let Some(key_fit) = key_fit else {
            let progress =
                Progress { target: route, has_statement, doubled, ordinals, ..Progress::default() };
            return Ok(has_statement.then(|| Self::without_rows(table, progress)));
        };
        target.stored.note_updates(&list);
        let may_be_deferrable = options.has_whole_old_rows || !target.stored.lacks_old_rows();
        let may_delete_inserted = list.iter().any(|change| change.may_double_key)
            && (may_be_deferrable || list.iter().any(|change| change.op == Op::Delete));
        let needs_keys = target.stored.notes_keys()
            || may_delete_inserted
            || !doubled.is_empty()
            || list.iter().any(|change| change.need != Need::Nothing);
        let key_of = |change: &RowChange| key_text(&target.columns, rows.get(change.row));
        let keys = Vec::from_iter(list.iter().filter(|_| needs_keys).map(key_of));
        if may_delete_inserted {
            mark_deleted_inserts(&mut list, &keys, may_be_deferrable);
        }
        let sought = look_up(target, &table, &mut rows, &list, &keys)?;

        let target = &targets.list[route];
        let lost_values = options.lost_values;
        let records = Vec::with_capacity(list.len());
        let mut replay = Replay {
            target,
            key_fit,
            lost_values,
            rows: &mut rows,
            sought,
            doubled,
            records,
            deleted: None,
        };
        let mut written = Vec::new();
        let mut bad = Vec::new();
        for (index, change) in list.iter().enumerate() {
            let key = keys.get(index).map_or("", String::as_str);
            match replay.apply(change, key) {
                Ok(has_row) => written.extend(needs_keys.then(|| (key_hash(key), has_row))),
                Err(error) => bad.push((change.message, error)),
            }
        }
        let Replay { doubled, records, .. } = replay;
        if !bad.is_empty() {
            return Err(Obstacle::BadMessages(bad));
        }
        doubled.check_size().map_err(|error| error.context(format!("table {}", table.name())))?;
        let has_rows = !records.is_empty();
        let written = needs_keys.then_some(written);
        let is_retraction = |record: &Record| RowKind::is_retract_code(record.kind as i8);
        let has_unchanged =
            !targets.conventions.has_plain_rows() || records.iter().any(is_retraction);
        Ok(Some(Self {
            rows: batch(target, &table, &rows, &records)?,
            kinds: records.iter().map(|record| record.kind).collect(),
            unchanged: has_unchanged.then(|| unchanged(target, &rows, &records, lost_values)),
            messages: records.iter().map(|record| record.message).collect(),
            progress: Progress {
                target: route,
                has_rows,
                has_statement,
                written,
                doubled,
                ordinals,
            },
            table,
            source_time_millis: None,
        }))
    }

    fn without_rows(table: Table, progress: Progress) -> Self {
        let rows = RecordBatch::new_empty(alluvium_core::arrow_schema(&[]));
        Self {
            table,
            rows,
            kinds: Vec::new(),
            unchanged: None,
            messages: Vec::new(),
            progress,
            source_time_millis: None,
        }
    }
}

/// Equal for equal keys, as each source spells a value in one way.
fn key_text(columns: &[Column], row: &[Value]) -> String {
    let mut text = String::new();
    for (_, value) in columns.iter().zip(row).filter(|(column, _)| column.is_key) {
        let start = text.len();
        _ = write!(text, "{value}");
        _ = write!(text, ":{},", text.len() - start);
    }
    text
}

/// An insert whose key its transaction goes on to delete may have met another row of that key.
///
/// A transaction that is still open may do so in a later segment. Allowing for that takes a lookup in
/// nearly every segment, which is spared where the key cannot be deferrable.
fn mark_deleted_inserts(changes: &mut [RowChange], keys: &[String], may_be_deferrable: bool) {
    let mut deleted_later = HashSet::new();
    let mut open_transactions = HashMap::new();
    for (change, key) in changes.iter_mut().zip(keys).rev() {
        let Some(transaction) = change.transaction else { continue };
        let is_open = may_be_deferrable
            && *open_transactions.entry(change.sequence).or_insert(transaction) == transaction;
        if change.op == Op::Delete {
            deleted_later.insert((transaction, key));
        } else if change.may_double_key && (is_open || deleted_later.contains(&(transaction, key)))
        {
            change.need = Need::Values;
        }
    }
}

/// The keys that changes have a need of, each with its row from before the segment where that matters.
fn look_up<'k>(
    target: &mut Target,
    table: &Table,
    rows: &mut Rows,
    changes: &[RowChange],
    keys: &'k [String],
) -> Result<HashMap<&'k str, (Need, Stored)>, Obstacle> {
    let mut needs = HashMap::new();
    for (change, key) in changes.iter().zip(keys).filter(|(change, _)| change.need != Need::Nothing)
    {
        let (need, _) = needs.entry(key.as_str()).or_insert((change.need, Stored::Missing));
        *need = change.need.max(*need);
    }
    let mut seen = HashSet::new();
    let mut sought = Vec::new();
    let mut messages = Vec::new();
    for (change, key) in changes.iter().zip(keys) {
        let Some(&(need, _)) = needs.get(key.as_str()).filter(|_| seen.insert(key)) else {
            continue;
        };
        // A first change that needs nothing and leaves nothing out makes the earlier row irrelevant.
        let has_unchanged =
            change.op != Op::Delete && rows.get(change.row).iter().any(Value::is_left_out);
        if change.need != Need::Nothing || has_unchanged || matches!(change.op, Op::Update(_)) {
            sought.push(Sought { key, row: change.row, need });
            messages.push(change.message);
        } else if let Some((_, stored)) = needs.get_mut(key.as_str()) {
            *stored = Stored::Present;
        }
    }
    if sought.is_empty() {
        return Ok(needs);
    }
    let mut of_values = sought.iter().zip(&messages).filter(|(own, _)| own.need == Need::Values);
    if let Some((_, &message)) = of_values.nth(target.stored.max_row_count(table)?)
        && message > messages[0]
    {
        return Err(Obstacle::TooLong(message));
    }
    let found = target.stored.find(table, &target.columns, rows, &sought).map_err(|error| {
        match error.row_index() {
            Some(index) => Obstacle::BadMessages(vec![(messages[index], error)]),
            None => Obstacle::Failed(error),
        }
    })?;
    for (own, stored) in
        sought.iter().zip(found.ok_or_else(|| Obstacle::Uncommitted(table.name().into()))?)
    {
        needs.insert(own.key, (own.need, stored));
    }
    Ok(needs)
}

/// Whether a record lacks its value in a column.
#[inline]
fn is_unchanged(record: &Record, column: &Column, value: &Value) -> bool {
    value.is_left_out() || record.has_only_key && !column.is_key
}

fn batch(target: &Target, table: &Table, rows: &Rows, records: &[Record]) -> Result<RecordBatch> {
    let array = |(position, column): (usize, &Column)| {
        let filler = Value::of_text(column.filler.clone());
        let default = Value::of_text(column.default.clone().or(column.filler.clone()));
        let value_of = |record: &Record| {
            let value = &rows.get(record.row)[position];
            let is_retraction = RowKind::is_retract_code(record.kind as i8);
            match value {
                _ if is_retraction
                    && (is_unchanged(record, column, value) || *value == Value::Null) =>
                {
                    &filler
                }
                // It stays if the key has no previous row.
                Value::Absent => &default,
                Value::Unchanged => &filler,
                _ => value,
            }
        };
        let values = Vec::from_iter(records.iter().map(value_of));
        Ok((column.field.name.clone(), array_of(&values, column.kind())?))
    };
    let columns = target.columns.iter().enumerate().collect();
    let size_bytes = records.len() * target.columns.len() * size_of::<Value>();
    let arrays = table.context().map_parallel(columns, size_bytes, array)?;
    Ok(RecordBatch::try_from_iter(arrays)?)
}

/// The values that the writer takes from each key's previous row.
fn unchanged(
    target: &Target,
    rows: &Rows,
    records: &[Record],
    lost_values: OnBadValue,
) -> UnchangedValues {
    let mut unchanged =
        UnchangedValues { cause: UnchangedCause::Change, ..UnchangedValues::default() };
    for (index, record) in (0..).zip(records) {
        let is_retraction = RowKind::is_retract_code(record.kind as i8);
        if is_retraction && target.retractions != Retractions::Logged {
            continue;
        }
        for (position, (column, value)) in
            target.columns.iter().zip(rows.get(record.row)).enumerate()
        {
            if is_unchanged(record, column, value) && !column.is_placing() {
                unchanged.cells.push((index, position));
                if *value == Value::Unchanged && lost_values == OnBadValue::Fail {
                    unchanged.unchanged_columns.insert(position);
                }
            }
        }
    }
    unchanged
}
