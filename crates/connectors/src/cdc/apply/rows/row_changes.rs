//! A table's changes of one segment, with each row sorted into the table's columns.

use crate::cdc::event::Novelty;
use alluvium_core::{Error, Result, excerpt};

use super::old_rows;
use crate::cdc::apply::schema::shape::is_before_column;
use crate::cdc::apply::schema::watch::SchemaWatch;
use crate::cdc::apply::source_key::KeyFit;
use crate::cdc::apply::target::{Column, Retractions, Scope};
use crate::cdc::event::{Backfill, Change, Coverage};
use crate::cdc::value::{Members, Value};

/// The place of a row's first value among those of its segment.
pub(crate) type RowId = usize;

#[derive(Default)]
pub(crate) struct RowChanges<'a> {
    pub rows: Rows<'a>,
    pub list: Vec<RowChange<'a>>,
    /// `None` until there is a change.
    pub key_fit: Option<KeyFit>,
}

/// Rows of one width, one after another.
#[derive(Default)]
pub(crate) struct Rows<'a> {
    values: Vec<Value<'a>>,
    width: usize,
}

/// A change to the row of one key. A change of key is a delete and an insert.
#[derive(Debug, Clone, Copy)]
pub(crate) struct RowChange<'a> {
    pub op: Op,
    /// The new row, or the old one of a delete.
    pub row: RowId,
    /// Whether the old row has all its true values. Otherwise only its key counts.
    pub is_whole: bool,
    pub need: Need,
    /// Its key may be made up, which shows in that the table has no such row.
    pub must_exist: bool,
    /// It is passed over if the table has no such row.
    pub needs_row: bool,
    /// An insert that may have met another row of its key.
    pub may_double_key: bool,
    /// Its row is not the table's own, delivered twice: the event is known to be new, or the row has had
    /// another key.
    pub is_other_row: bool,
    pub transaction: Option<u64>,
    /// The messages that it is in order with.
    pub sequence: &'a str,
    /// The index of its message in the chunk.
    pub message: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Op {
    Insert,
    /// The insert of a changed key. What it leaves out is in the row that the change before has deleted.
    Move,
    Upsert,
    Update(Option<RowId>),
    Delete,
}

/// What a change has to know of its key's row in the table.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Need {
    Nothing,
    Existence,
    Values,
}

/// How far the changes have got.
#[derive(Clone, Copy)]
pub(crate) struct Mark {
    value_count: usize,
    change_count: usize,
}

impl<'a> Rows<'a> {
    #[inline]
    pub(crate) fn get(&self, row: RowId) -> &[Value<'a>] {
        &self.values[row..row + self.width]
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, row: RowId) -> &mut [Value<'a>] {
        &mut self.values[row..row + self.width]
    }

    pub(crate) fn push(&mut self, values: impl IntoIterator<Item = Value<'a>>) -> RowId {
        let row = self.values.len();
        self.values.extend(values);
        self.values.resize_with(row + self.width, Value::default);
        row
    }

    /// Sets a value of the row in the making, whose values mostly come in order.
    #[inline]
    fn set(&mut self, index: usize, value: Value<'a>) {
        if let Some(slot) = self.values.get_mut(index) {
            *slot = value;
            return;
        }
        while self.values.len() < index {
            self.values.push(Value::Absent);
        }
        self.values.push(value);
    }
}

impl<'a> RowChanges<'a> {
    pub(crate) fn mark(&self) -> Mark {
        Mark { value_count: self.rows.values.len(), change_count: self.list.len() }
    }

    pub(crate) fn value_count_since(&self, mark: Mark) -> usize {
        self.rows.values.len() - mark.value_count
    }

    pub(crate) fn roll_back(&mut self, mark: Mark) {
        self.rows.values.truncate(mark.value_count);
        self.list.truncate(mark.change_count);
    }

    /// `watch` has just checked the change, and has the columns of its members.
    pub(crate) fn push(
        &mut self,
        scope: &Scope<'_, 'a>,
        watch: &mut SchemaWatch,
        change: Change<'a>,
    ) -> Result<()> {
        if scope.target.table.is_none() {
            return Ok(());
        }
        self.rows.width = scope.target.columns.len();
        let key_fit = match self.key_fit {
            Some(known) => known,
            None => *self.key_fit.insert(KeyFit::checked(scope)?),
        };
        let old_rows = old_rows::Planner { scope, key_fit };
        let is_replace = matches!(change, Change::Replace(_));
        match change {
            Change::Insert(row) => {
                let row = self.new_row(scope, watch, row, false)?;
                old_rows.insert(self, row)
            }
            Change::Upsert(row) | Change::Replace(row) => {
                let row = self.new_row(scope, watch, row, false)?;
                old_rows.upsert(self, row, is_replace)
            }
            Change::Update { before, after } => {
                let row = self.new_row(scope, watch, after, true)?;
                let positions = &watch.old_positions;
                let old = before.map(|old| self.sort(scope, old, positions, &watch.is_declared));
                old_rows.update(self, old.transpose()?, row)
            }
            Change::Amend(row) => {
                let row = self.sort(scope, row, &watch.positions, &watch.is_declared)?;
                old_rows.amend(self, row)
            }
            Change::Delete(_) | Change::Tombstone(_) | Change::Exclude(_)
                if scope.target.retractions == Retractions::Ignored =>
            {
                Ok(())
            }
            Change::Delete(old) => {
                let old = self.sort(scope, old, &watch.positions, &watch.is_declared)?;
                old_rows.delete(self, old)
            }
            Change::Exclude(row) => {
                // The other values of a row that is filtered out need not fit their columns.
                let positions = Vec::from_iter(
                    watch
                        .positions
                        .iter()
                        .map(|position| position.filter(|&own| scope.target.columns[own].is_key)),
                );
                let key = self.sort(scope, row, &positions, &watch.is_declared)?;
                old_rows.exclude(self, key)
            }
            Change::Tombstone(_) if scope.target.retractions == Retractions::Refused => Ok(()),
            Change::Tombstone(key) => {
                let positions = key_positions(scope, &key, &watch.positions);
                let is_declared = vec![scope.event.schema.is_some(); self.rows.width];
                let key = self.sort(scope, key, &positions, &is_declared)?;
                old_rows.tombstone(self, key)
            }
            Change::Truncate | Change::Alter(_) => Ok(()),
        }
    }

    /// Puts each value in its column, in that column's terms.
    #[inline]
    fn sort(
        &mut self,
        scope: &Scope,
        members: Members<'a>,
        positions: &[Option<usize>],
        is_declared: &[bool],
    ) -> Result<RowId> {
        let row = self.rows.values.len();
        for ((_, mut value), position) in members.into_iter().zip(positions) {
            let Some(position) = *position else { continue };
            let column = &scope.target.columns[position];
            let reader = column.reader.as_ref().filter(|_| !is_declared[position]);
            if let Some(read) = reader {
                value = read(value).map_err(|error| in_column(error, column))?;
            }
            if column.needs_fitting {
                fit(scope, column, &mut value, reader.is_some())?;
            }
            self.rows.set(row + position, value);
        }
        self.rows.values.resize_with(row + self.rows.width, Value::default);
        Ok(row)
    }

    /// Adds a row, and fills the columns that the row lacks, but for those that an update keeps.
    #[inline]
    fn new_row(
        &mut self,
        scope: &Scope,
        watch: &mut SchemaWatch,
        members: Members<'a>,
        is_update: bool,
    ) -> Result<RowId> {
        let takes_defaults = scope.conventions.has_plain_rows();
        let is_complete = members.len() == self.rows.width && !takes_defaults;
        let row = self.sort(scope, members, &watch.positions, &watch.is_declared)?;
        if is_complete {
            return Ok(row);
        }
        let may_keep = is_update && scope.event.coverage == Coverage::Partial;
        for (column, value) in scope.target.columns.iter().zip(self.rows.get_mut(row)) {
            if *value == Value::Absent && (!may_keep || column.is_dropped()) {
                *value = lacking_value(scope, column)?;
                let is_lost = source_default(scope, column).is_some_and(|own| own.is_doubtful);
                if is_lost && !scope.target.needs_new_copy && !takes_any_time(scope) {
                    watch.needed.need_of_copy = Some(format!(
                        "a row lacks column {}, whose default the source computes",
                        excerpt(&column.field.name)
                    ));
                }
            } else if *value == Value::Null && takes_defaults {
                *value = Value::of_text(column.default.clone());
            }
        }
        Ok(row)
    }

    pub(crate) fn add(&mut self, scope: &Scope<'_, 'a>, op: Op, row: RowId) -> &mut RowChange<'a> {
        self.list.push_mut(RowChange {
            op,
            row,
            is_whole: false,
            need: Need::Nothing,
            must_exist: false,
            needs_row: false,
            may_double_key: false,
            is_other_row: op == Op::Move
                || scope.event.is_move
                || scope.event.novelty == Novelty::New,
            transaction: scope.event.transaction,
            sequence: scope.place.input.sequence(),
            message: scope.place.index,
        })
    }
}

/// What a column holds in a whole row that lacks it.
pub(crate) fn lacking_value<'a>(scope: &Scope, column: &Column) -> Result<Value<'a>> {
    let backfill = source_default(scope, column).and_then(|own| own.value.as_ref());
    let mut value = Value::of_text(backfill.or(column.default.as_ref()).cloned());
    if backfill.is_some() && column.needs_fitting {
        fit(scope, column, &mut value, false)?;
    }
    Ok(value)
}

/// What the source gives to such a row, if the stream has told that.
fn source_default<'c>(scope: &Scope, column: &'c Column) -> Option<&'c Backfill> {
    if column.is_dropped() {
        return None;
    }
    let later = column.facts.later_default.as_ref();
    if let Some(later) = later.filter(|own| scope.event.time_millis >= own.since_millis) {
        return Some(&later.value);
    }
    // A statement has the time of its start, and rows with the old columns are logged until its end.
    let has_statements = scope.target.facts.last_statement.is_some();
    let has_backfill = has_statements || takes_any_time(scope) || is_before_column(scope, column);
    has_backfill.then_some(&column.facts.backfill)
}

/// Whether rows of an older schema may come at any time: from another shard, or another producer.
fn takes_any_time(scope: &Scope) -> bool {
    scope.conventions.has_plain_rows() || scope.target.is_shared || scope.target.facts.is_shared
}

fn fit(scope: &Scope, column: &Column, value: &mut Value, is_unit_guessed: bool) -> Result<()> {
    let fitting = column.fitting(scope.options, scope.conventions, is_unit_guessed);
    fitting.fit(value, column.kind()).map_err(|error| in_column(error, column))
}

/// A key that is a bare value is the column that `source-key` names.
fn key_positions(scope: &Scope, key: &Members, positions: &[Option<usize>]) -> Vec<Option<usize>> {
    match (&key[..], scope.options.source_key.as_deref()) {
        ([(name, _)], Some([column])) if name.is_empty() => vec![scope.target.position(column)],
        _ => positions.to_vec(),
    }
}

pub(crate) fn in_column(error: Error, column: &Column) -> Error {
    error.context(format!("column {}", excerpt(&column.field.name)))
}
