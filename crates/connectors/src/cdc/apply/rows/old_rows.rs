//! Decides what a change needs of the row before it, and where that is to come from.
//!
//! An old row counts as whole only if its producer always sends it so, or the user says that it
//! does. Its values are no evidence: where PostgreSQL logs only the key, Debezium fills the other
//! columns with their defaults. What such a change lacks comes from the table.

use alluvium_core::{Error, Result, excerpt};

use super::row_changes::{Need, Op, RowChanges, RowId, in_column, lacking_value};
use crate::cdc::OnBadValue;
use crate::cdc::apply::source_key::KeyFit;
use crate::cdc::apply::target::{Column, Engine, Retractions, Scope};
use crate::cdc::event::Coverage;
use crate::cdc::value::Value;

const WHOLE_ROWS_ADVICE: &str = "make the source send whole old rows, as with PostgreSQL's REPLICA \
                                 IDENTITY FULL or MySQL's binlog_row_image=FULL, and pass \
                                 ⟨whole-old-rows⟩";

pub(crate) struct Planner<'p, 'a> {
    pub scope: &'p Scope<'p, 'a>,
    pub key_fit: KeyFit,
}

impl<'a> Planner<'_, 'a> {
    pub(crate) fn insert(&self, changes: &mut RowChanges<'a>, row: RowId) -> Result<()> {
        for (column, value) in self.columns().iter().zip(changes.rows.get_mut(row)) {
            if *value != Value::Unchanged {
                continue;
            }
            if self.scope.options.lost_values == OnBadValue::Fail {
                // No dead letter: the old key's delete has been applied, and the row would be gone.
                let message = "the value is left out as unchanged, but the row has a new key, so there \
                               is none to keep; set REPLICA IDENTITY FULL at the source, or pass \
                               ⟨lost-values: null⟩";
                return Err(in_column(Error::unsupported(message), column));
            }
            *value = Value::Null;
        }
        let change = changes.add(self.scope, Op::Insert, row);
        change.may_double_key = self.may_double_keys();
        if change.may_double_key && self.scope.event.is_move {
            change.need = Need::Values;
        }
        Ok(())
    }

    pub(crate) fn upsert(
        &self,
        changes: &mut RowChanges<'a>,
        row: RowId,
        may_be_update: bool,
    ) -> Result<()> {
        if may_be_update && self.scope.target.retractions != Retractions::Ignored {
            self.check_finds_row(None)?;
        }
        let need = self.need_for_unchanged(changes.rows.get_mut(row), false)?;
        // A second snapshot must not add its rows to those of the first.
        let subtracts_stored = self.scope.target.retractions == Retractions::ByValue
            && self.key_fit == KeyFit::Same
            && !may_be_update
            && !self.scope.conventions.has_plain_rows();
        if subtracts_stored {
            changes.add(self.scope, Op::Update(None), row).need = Need::Values;
        } else {
            changes.add(self.scope, Op::Upsert, row).need = need;
        }
        Ok(())
    }

    pub(crate) fn update(
        &self,
        changes: &mut RowChanges<'a>,
        old: Option<RowId>,
        row: RowId,
    ) -> Result<()> {
        let retractions = self.scope.target.retractions;
        self.check_takes_back()?;
        let is_whole = old.map_or(Ok(false), |old| self.complete(changes.rows.get_mut(old)))?;
        let mut has_moved = false;
        let mut may_leave_partition = false;
        for (position, column) in self.columns().iter().enumerate().filter(|_| old.is_some()) {
            let before = &changes.rows.get(old.unwrap_or(row))[position];
            let after = &changes.rows.get(row)[position];
            let is_told = !before.is_left_out() && (is_whole || column.is_key);
            if after.is_left_out() && is_told && (column.is_key || *after == Value::Unchanged) {
                changes.rows.get_mut(row)[position] = before.clone();
            } else if column.is_placing() && !before.is_left_out() && before != after {
                has_moved |= column.is_key && *before != Value::Null;
                may_leave_partition = true;
            }
        }
        if retractions == Retractions::Ignored {
            let need = self.need_for_unchanged(changes.rows.get_mut(row), may_leave_partition)?;
            changes.add(self.scope, Op::Update(None), row).need = need;
            return Ok(());
        }
        self.check_finds_row(old.map(|old| changes.rows.get(old)))?;
        let need = self.need_for_unchanged(changes.rows.get_mut(row), may_leave_partition)?;
        if let Some(old) = old.filter(|_| has_moved) {
            return self.change_key(changes, old, is_whole, row);
        }
        let subtracts_stored = retractions == Retractions::ByValue && !is_whole;
        let need = if subtracts_stored { self.need_to_take_back(false)? } else { need };
        let change = changes.add(self.scope, Op::Update(old), row);
        change.is_whole = is_whole;
        change.need = need;
        Ok(())
    }

    fn change_key(
        &self,
        changes: &mut RowChanges<'a>,
        old: RowId,
        is_whole: bool,
        row: RowId,
    ) -> Result<()> {
        let has_unchanged = changes.rows.get(row).iter().any(Value::is_left_out);
        let need = if has_unchanged { Need::Values } else { Need::Nothing };
        self.add_delete(changes, old, is_whole, need)?;
        let change = changes.add(self.scope, Op::Move, row);
        change.may_double_key = self.may_double_keys();
        if change.may_double_key {
            change.need = Need::Values;
        }
        Ok(())
    }

    pub(crate) fn delete(&self, changes: &mut RowChanges<'a>, old: RowId) -> Result<()> {
        self.check_takes_back()?;
        let is_whole = self.complete(changes.rows.get_mut(old))?;
        self.check_finds_row(Some(changes.rows.get(old)))?;
        self.add_delete(changes, old, is_whole, Need::Nothing)
    }

    fn add_delete(
        &self,
        changes: &mut RowChanges<'a>,
        old: RowId,
        is_whole: bool,
        need: Need,
    ) -> Result<()> {
        let is_longer = matches!(self.key_fit, KeyFit::Longer(_) | KeyFit::PerhapsLonger(_));
        let must_exist = is_longer && self.may_be_padded();
        let to_check = if must_exist { Need::Existence } else { Need::Nothing };
        let need = need.max(to_check).max(self.need_to_take_back(is_whole)?);
        let change = changes.add(self.scope, Op::Delete, old);
        change.is_whole = is_whole;
        change.must_exist = must_exist;
        change.need = need;
        Ok(())
    }

    pub(crate) fn exclude(&self, changes: &mut RowChanges<'a>, key: RowId) -> Result<()> {
        self.check_takes_back()?;
        self.check_finds_row(None)?;
        self.tombstone(changes, key)
    }

    pub(crate) fn amend(&self, changes: &mut RowChanges<'a>, row: RowId) -> Result<()> {
        self.check_takes_back()?;
        self.check_finds_row(Some(changes.rows.get(row)))?;
        let need = self.need_for_unchanged(changes.rows.get_mut(row), false)?;
        let need = need.max(self.need_to_take_back(false)?).max(Need::Existence);
        let change = changes.add(self.scope, Op::Update(None), row);
        change.need = need;
        change.needs_row = true;
        Ok(())
    }

    pub(crate) fn tombstone(&self, changes: &mut RowChanges<'a>, key: RowId) -> Result<()> {
        let mut values = self.columns().iter().zip(changes.rows.get(key));
        if let Some((column, _)) =
            values.find(|(column, value)| column.is_key && value.is_left_out())
        {
            return Err(Error::invalid_input(format!(
                "the message is a tombstone, and its key lacks column {} of the table's; if the key is \
                 that column's bare value, pass ⟨source-key: {}⟩",
                excerpt(&column.field.name),
                column.field.name
            )));
        }
        let need = match self.scope.target.retractions {
            // A changelog must not get the delete of a row that it never had.
            Retractions::Logged => Need::Existence,
            _ => self.need_to_take_back(false)?,
        };
        let change = changes.add(self.scope, Op::Delete, key);
        change.need = need;
        change.transaction = None;
        Ok(())
    }

    /// Says whether an old row is whole, and if so fills the columns that it lacks.
    fn complete(&self, old: &mut [Value]) -> Result<bool> {
        let lacks_nothing = self.scope.options.has_whole_old_rows
            || self.scope.event.coverage == Coverage::AllColumns
            || self
                .columns()
                .iter()
                .zip(&*old)
                .all(|own| *own.1 != Value::Absent || own.0.is_dropped());
        if self.may_be_padded() || !lacks_nothing || old.contains(&Value::Unchanged) {
            return Ok(false);
        }
        for (column, value) in self.columns().iter().zip(old) {
            if *value == Value::Absent && !column.is_key {
                *value = lacking_value(self.scope, column)?;
            }
        }
        Ok(true)
    }

    fn may_be_padded(&self) -> bool {
        self.scope.event.may_pad_old_rows && !self.scope.options.has_whole_old_rows
    }

    fn may_double_keys(&self) -> bool {
        self.scope.event.transaction.is_some() && self.scope.target.replaces_rows()
    }

    /// Fails if the table's key has a column whose old value the change does not tell.
    fn check_finds_row(&self, old: Option<&[Value]>) -> Result<()> {
        let (KeyFit::Longer(position) | KeyFit::PerhapsLonger(position) | KeyFit::Other(position)) =
            self.key_fit
        else {
            return Ok(());
        };
        let has_key = old.is_some_and(|old| {
            let mut key = self.columns().iter().zip(old).filter(|(column, _)| column.is_key);
            key.all(|(_, value)| !value.is_left_out() && *value != Value::Null)
        });
        // Under a key of other columns, a made-up one could be another row's.
        if has_key && !(matches!(self.key_fit, KeyFit::Other(_)) && self.may_be_padded()) {
            return Ok(());
        }
        Err(untold_key(self.columns(), position, self.key_fit))
    }

    fn check_takes_back(&self) -> Result<()> {
        if self.scope.target.retractions != Retractions::Refused {
            return Ok(());
        }
        Err(Error::unsupported(
            "the source updates or deletes a row, which a table without a primary key cannot; load a \
             new table with ⟨primary-key⟩, naming columns that identify a row, or give this one the \
             option 'ignore-delete' = 'true' to keep every version of a row",
        ))
    }

    fn need_to_take_back(&self, is_whole: bool) -> Result<Need> {
        match self.scope.target.retractions {
            Retractions::BySequence if !is_whole => Ok(Need::Values),
            Retractions::ByValue if !is_whole && self.key_fit == KeyFit::Same => Ok(Need::Values),
            // The stored row may be the sum of several of the source's.
            Retractions::ByValue if !is_whole => Err(Error::unsupported(format!(
                "the table has aggregates, which need a changed row's old values; {WHOLE_ROWS_ADVICE}, \
                 or if the table has the source's own key, name it with ⟨source-key⟩"
            ))),
            _ => Ok(Need::Nothing),
        }
    }

    /// The writer can fill the values that a row leaves out, but only from the same partition.
    #[inline]
    fn need_for_unchanged(&self, row: &mut [Value], may_leave_partition: bool) -> Result<Need> {
        let target = self.scope.target;
        let mut need = Need::Nothing;
        for (position, value) in row.iter_mut().enumerate().filter(|(_, value)| value.is_left_out())
        {
            let column = &target.columns[position];
            if column.is_key {
                let message = "the update leaves out this column of the table's key; make the source \
                               log whole rows, as with MySQL's binlog_row_image=FULL";
                return Err(in_column(Error::invalid_input(message), column));
            }
            let is_same_key = self.key_fit == KeyFit::Same;
            let orders_rows = target.sequence_columns().contains(&position);
            match target.engine {
                _ if !target.has_key() && *value == Value::Unchanged => {
                    let message =
                        format!("the value is left out as unchanged; {WHOLE_ROWS_ADVICE}");
                    return Err(in_column(Error::invalid_input(message), column));
                }
                _ if !target.has_key() => *value = Value::Null,
                _ if orders_rows => need = Need::Values,
                Engine::Aggregation
                    if is_same_key && target.retractions == Retractions::ByValue =>
                {
                    need = Need::Values
                }
                Engine::Aggregation | Engine::Other => *value = Value::Null,
                Engine::Deduplicate => {
                    let may_move =
                        may_leave_partition || column.is_partition || *value == Value::Absent;
                    if may_move && target.is_cross_partition() {
                        need = Need::Values;
                    }
                }
            }
        }
        Ok(need)
    }

    fn columns(&self) -> &[Column] {
        &self.scope.target.columns
    }
}

/// This error is not a fault of one message, so dead letters do not take it.
pub(crate) fn untold_key(columns: &[Column], position: usize, key_fit: KeyFit) -> Error {
    let key = Vec::from_iter(columns.iter().filter(|own| own.is_key).map(|own| &*own.field.name));
    let name = excerpt(&columns[position].field.name);
    let question = match key_fit {
        KeyFit::PerhapsLonger(_) => "perhaps not in the source's, which no message names",
        _ => "not in the source's",
    };
    Error::unsupported(format!(
        "the change does not tell the row's old {name}, which is in the table's primary key and \
         {question}; if a row's {name} never changes and each change has it, pass ⟨source-key: {}⟩; \
         otherwise {WHOLE_ROWS_ADVICE}, or give the table the source's key and 'bucket' = '-1'",
        key.join(",")
    ))
}
