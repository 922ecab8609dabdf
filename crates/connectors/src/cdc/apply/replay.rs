//! Goes through a segment's changes in order, and says which records each becomes.

use std::collections::HashMap;

use alluvium_core::cast::cast_input;
use alluvium_core::{Error, Result, RowKind};

use super::rows::arrays::array_of;
use super::rows::doubled_keys::{TableKeys, TextRow};
use super::rows::old_rows::untold_key;
use super::rows::row_changes::{Need, Op, RowChange, RowId, Rows, in_column};
use super::rows::stored_rows::Stored;
use super::source_key::KeyFit;
use super::target::{Retractions, Target};
use crate::cdc::OnBadValue;
use crate::cdc::value::Value;

/// One row of the batch that the table gets.
#[derive(Debug, Clone, Copy)]
pub(super) struct Record {
    pub kind: RowKind,
    pub row: RowId,
    /// Only its key is to be trusted.
    pub has_only_key: bool,
    pub message: usize,
}

pub(super) struct Replay<'r, 'a> {
    pub target: &'r Target,
    pub key_fit: KeyFit,
    pub lost_values: OnBadValue,
    pub rows: &'r mut Rows<'a>,
    /// The keys that a change has a need of, each with the greatest.
    pub sought: HashMap<&'r str, (Need, Stored)>,
    pub doubled: TableKeys,
    pub records: Vec<Record>,
    /// The row that the last change has deleted, if its values are known.
    pub deleted: Option<RowId>,
}

impl Replay<'_, '_> {
    /// Says whether the key has a row afterwards.
    #[inline]
    pub(super) fn apply(&mut self, change: &RowChange, key: &str) -> Result<bool> {
        let known = self.sought.get(key).map(|(_, stored)| *stored);
        if change.needs_row && known == Some(Stored::Missing) {
            return Ok(false);
        }
        let is_doubled = self.doubled.rows_of(change, key).is_some();
        let row = match change.op {
            Op::Insert | Op::Move => Some(self.insert(change, key, known)?),
            Op::Delete if is_doubled => Some(self.change_one_of_several(change, key, change.row)?),
            Op::Update(Some(old)) if is_doubled => {
                Some(self.change_one_of_several(change, key, old)?)
            }
            Op::Delete => self.delete(change, known).map(|()| None)?,
            Op::Update(_) | Op::Upsert => {
                self.doubled.remove(change, key);
                Some(self.replace(change, known)?)
            }
        };
        if let Some((need, stored)) = self.sought.get_mut(key) {
            *stored = match row {
                None => Stored::Missing,
                Some(row) if *need == Need::Values => Stored::Row(row),
                Some(_) => Stored::Present,
            };
        }
        Ok(row.is_some())
    }

    fn insert(&mut self, change: &RowChange, key: &str, known: Option<Stored>) -> Result<RowId> {
        if change.op == Op::Move {
            self.fill(change.row, self.deleted)?;
        }
        // Unless it is known to be another, a row that equals the stored one is that, delivered twice.
        let is_second_row = matches!(known, Some(Stored::Row(stored))
            if change.need == Need::Values && (change.is_other_row || !self.are_equal(stored, change.row)));
        let columns = &self.target.columns;
        let text_row = |row| TextRow::of(columns, self.rows.get(row));
        let displaced = match (self.doubled.rows_of(change, key), known) {
            _ if !change.may_double_key => {
                self.doubled.remove(change, key);
                None
            }
            (Some(rows), _) => {
                let displaced = rows.last().map(|row| row.values(self.target));
                rows.push(text_row(change.row));
                displaced.map(|values| self.rows.push(values))
            }
            (None, Some(Stored::Row(stored))) if is_second_row => {
                self.doubled.add(change, key, vec![text_row(stored), text_row(change.row)]);
                Some(stored)
            }
            _ => None,
        };
        self.put_in_place_of(displaced, change, change.row);
        Ok(change.row)
    }

    /// The table spells values in its own way, so they are compared in its types.
    fn are_equal(&self, stored: RowId, new: RowId) -> bool {
        self.target.columns.iter().enumerate().all(|(position, column)| {
            let typed = |row| {
                cast_input(
                    &array_of(&[&self.rows.get(row)[position]], column.kind())?,
                    column.kind(),
                )
            };
            typed(stored).is_ok_and(|stored| typed(new).is_ok_and(|new| *stored == *new))
        })
    }

    /// Returns the row that the table has for the key afterwards.
    fn change_one_of_several(
        &mut self,
        change: &RowChange,
        key: &str,
        old: RowId,
    ) -> Result<RowId> {
        if self.target.retractions == Retractions::BySequence {
            return Err(Error::unsupported(
                "two rows of the source share a key within a transaction, and 'sequence.field' would \
                 choose between them by its own order; load a new table without that option",
            ));
        }
        let mut rows = self.doubled.rows_of(change, key).map(std::mem::take).unwrap_or_default();
        let mut index = TextRow::find(&rows, &self.target.columns, self.rows.get(old));
        let is_in_table = index + 1 == rows.len();
        let changed = self.rows.push(rows.remove(index).values(self.target));
        if change.op == Op::Delete {
            self.deleted = Some(changed);
        } else {
            self.fill(change.row, Some(changed))?;
            // A row that is applied a second time passes through the state that the table has of it.
            if index == 1 && !change.is_other_row {
                let stored = self.rows.push(rows[0].values(self.target));
                if self.are_equal(stored, change.row) {
                    rows.remove(0);
                    index = 0;
                }
            }
            rows.insert(index, TextRow::of(&self.target.columns, self.rows.get(change.row)));
        }
        let last = rows.last().ok_or_else(|| Error::internal("a doubled key has one row"))?;
        let last = self.rows.push(last.values(self.target));
        if is_in_table {
            self.put_in_place_of(Some(changed), change, last);
        }
        if rows.len() > 1 {
            self.doubled.add(change, key, rows);
        } else {
            self.doubled.remove(change, key);
        }
        Ok(last)
    }

    fn put_in_place_of(&mut self, displaced: Option<RowId>, change: &RowChange, row: RowId) {
        if let Some(old) = displaced.filter(|_| self.target.retractions == Retractions::Logged) {
            self.record(RowKind::Delete, old, false, change);
        }
        self.record(RowKind::Insert, row, false, change);
    }

    fn delete(&mut self, change: &RowChange, known: Option<Stored>) -> Result<()> {
        self.deleted = None;
        match (known, self.key_fit) {
            (Some(Stored::Missing), KeyFit::Longer(position) | KeyFit::PerhapsLonger(position))
                if change.must_exist =>
            {
                return Err(untold_key(&self.target.columns, position, self.key_fit));
            }
            (Some(Stored::Missing), _) if change.need != Need::Nothing && !change.is_whole => {}
            (Some(Stored::Row(stored)), _) => {
                self.deleted = Some(stored);
                let old = if change.is_whole { change.row } else { stored };
                self.record(RowKind::Delete, old, false, change);
            }
            _ => self.record(RowKind::Delete, change.row, !change.is_whole, change),
        }
        Ok(())
    }

    #[inline]
    fn replace(&mut self, change: &RowChange, known: Option<Stored>) -> Result<RowId> {
        let stored = if let Some(Stored::Row(row)) = known { Some(row) } else { None };
        if stored.is_some() || known == Some(Stored::Missing) {
            self.fill(change.row, stored)?;
        }
        let Op::Update(old) = change.op else {
            self.record(RowKind::Insert, change.row, false, change);
            return Ok(change.row);
        };
        let old = old.filter(|_| change.is_whole).or(stored);
        match (self.target.retractions, old) {
            (Retractions::Logged | Retractions::ByValue, Some(old)) => {
                self.record(RowKind::UpdateBefore, old, false, change)
            }
            (Retractions::Logged, None) => {
                self.record(RowKind::UpdateBefore, change.row, true, change)
            }
            _ => {}
        }
        self.record(RowKind::UpdateAfter, change.row, false, change);
        Ok(change.row)
    }

    /// Takes the values that a row leaves out from the row before it.
    fn fill(&mut self, row: RowId, previous: Option<RowId>) -> Result<()> {
        for (position, column) in self.target.columns.iter().enumerate() {
            let value = &self.rows.get(row)[position];
            if !value.is_left_out() {
                continue;
            }
            let earlier = previous.map(|previous| self.rows.get(previous)[position].clone());
            let earlier = earlier.unwrap_or_else(|| Value::of_text(column.default.clone()));
            // Only large values are left out as unchanged, so a null is not the one that is meant.
            let is_lost =
                *value == Value::Unchanged && (previous.is_none() || earlier == Value::Null);
            if is_lost && self.lost_values == OnBadValue::Fail {
                let message = "the change leaves the value out as unchanged, but the table has no \
                               earlier one; start with a snapshot of the source, set REPLICA IDENTITY \
                               FULL there, or pass ⟨lost-values: null⟩";
                return Err(in_column(Error::unsupported(message), column));
            }
            self.rows.get_mut(row)[position] = if is_lost { Value::Null } else { earlier };
        }
        Ok(())
    }

    #[inline]
    fn record(&mut self, kind: RowKind, row: RowId, has_only_key: bool, change: &RowChange) {
        self.records.push(Record { kind, row, has_only_key, message: change.message });
    }
}
