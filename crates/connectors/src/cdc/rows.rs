//! One table's changes of one chunk, as rows of text, or as wishes where they do not fit.

use alluvium_core::{Error, Result, RowKind, excerpt};
use alluvium_write::{GapCause, Gaps};

use super::events::{Change, Image};
use super::reading::{Reading, Slots};
use super::schema_watch::SchemaWatch;
use super::target::{Retractions, Target};
use super::{ChangeOptions, OnBadValue};
use crate::text::{TextBatch, TextColumns, check_depth};

#[derive(Default)]
pub(super) struct TableRows {
    pub watch: SchemaWatch,
    columns: TextColumns,
    kinds: Vec<RowKind>,
    gaps: Vec<(u32, usize)>,
    /// By column, if the messages say.
    source_key: Option<Vec<bool>>,
}

impl TableRows {
    pub(super) fn new(target: &Target) -> Result<Self> {
        let mut rows = Self { watch: SchemaWatch::new(target), ..Self::default() };
        for column in &target.columns {
            rows.columns.add(&column.field.name, 0)?;
        }
        Ok(rows)
    }

    pub(super) fn learn_source_key(&mut self, target: &Target) {
        self.source_key = self.watch.wishes.key_names.as_ref().map(|names| {
            let positions =
                Vec::from_iter(names.iter().filter_map(|name| target.position(name, 0)));
            (0..target.columns.len()).map(|column| positions.contains(&column)).collect()
        });
    }

    /// Each row comes with the index of its message.
    pub(super) fn take(
        &mut self,
        options: &ChangeOptions,
    ) -> Result<Option<(TextBatch, Vec<RowKind>, Gaps)>> {
        let may_stay_null = options.lost_values == OnBadValue::Null;
        let gaps = Gaps {
            cells: std::mem::take(&mut self.gaps),
            cause: GapCause::Unchanged { may_stay_null },
        };
        let kinds = std::mem::take(&mut self.kinds);
        Ok(self.columns.take_batch()?.map(|batch| (batch, kinds, gaps)))
    }

    pub(super) fn push(&mut self, change: Change, reading: &Reading) -> Result<()> {
        let pushed = self.push_change(change, reading);
        pushed.inspect_err(|_| self.columns.discard_open_row())
    }

    fn push_change(&mut self, change: Change, reading: &Reading) -> Result<()> {
        let mut slots = |image| self.slots(image, reading);
        match change {
            Change::Insert(row) => {
                let row = slots(row)?;
                self.push_new_key(&row, reading)
            }
            Change::Upsert(row) => {
                let row = slots(row)?;
                self.push_row(RowKind::Insert, &row, false, reading)
            }
            Change::Delete(row) => {
                let row = slots(row)?;
                self.check_finds_row(Some(&row), reading)?;
                self.push_retraction(RowKind::Delete, &row, reading.has_only_key(&row), reading)
            }
            Change::Update { before, after } => {
                let (after, before) = (slots(after)?, before.map(slots).transpose()?);
                self.check_finds_row(before.as_ref(), reading)?;
                self.push_update(before, after, reading)
            }
            Change::Truncate => self.take(reading.options).map(drop),
        }
    }

    /// A change that has only the source's key cannot find its row by a longer one. Where the
    /// messages do not say which that is, a blank partition is the sign.
    fn check_finds_row(&self, before: Option<&Slots>, reading: &Reading) -> Result<()> {
        let columns = || reading.target.columns.iter().enumerate();
        let is_told = |at: usize| before.is_some_and(|row| !reading.is_blank(row[at]));
        let untold = match &self.source_key {
            // A topic may be keyed by something else than its table's primary key.
            Some(in_key)
                if before.is_none()
                    && (!in_key.contains(&true)
                        || columns().any(|(at, own)| in_key[at] && !own.is_key)) =>
            {
                None
            }
            Some(in_key) => columns()
                .find(|&(at, own)| own.is_key && !in_key[at])
                .filter(|_| columns().all(|(at, _)| in_key[at] || !is_told(at))),
            None => columns()
                .find(|&(at, own)| own.is_key && own.is_partition && !is_told(at))
                .filter(|_| before.is_some_and(|row| reading.has_only_key(row))),
        };
        let Some((_, column)) = untold else { return Ok(()) };
        Err(Error::unsupported(format!(
            "the change does not tell the row's old {}, which is in the table's primary key; set \
             REPLICA IDENTITY FULL at the source, or give the table the source's key and 'bucket' = '-1'",
            excerpt(&column.field.name)
        )))
    }

    fn push_update<'a>(
        &mut self,
        before: Option<Slots<'a>>,
        mut after: Slots<'a>,
        reading: &Reading,
    ) -> Result<()> {
        let has_only_key = before.as_ref().is_none_or(|before| reading.has_only_key(before));
        if let Some(before) = before.as_ref().filter(|_| !has_only_key) {
            let unchanged = after.iter_mut().zip(before).filter(|(new, _)| reading.is_gap(**new));
            unchanged.filter(|(_, old)| old.is_some()).for_each(|(new, old)| *new = *old);
        }
        if let Some(before) = before.as_ref().filter(|old| reading.has_moved(old, &after)) {
            self.push_retraction(RowKind::Delete, before, has_only_key, reading)?;
            return self.push_new_key(&after, reading);
        }
        if matches!(reading.target.retractions, Retractions::Logged | Retractions::ByValue) {
            let before = before.as_ref().filter(|_| !has_only_key).unwrap_or(&after);
            self.push_retraction(RowKind::UpdateBefore, before, has_only_key, reading)?;
        }
        self.push_row(RowKind::UpdateAfter, &after, false, reading)
    }

    fn push_new_key(&mut self, row: &Slots, reading: &Reading) -> Result<()> {
        let gap = row.iter().position(|value| reading.is_gap(*value));
        match gap.filter(|_| reading.options.lost_values == OnBadValue::Fail) {
            // No dead letter: the old key's delete has been applied, and the row would be gone.
            Some(column) => Err(Error::unsupported(format!(
                "column {}: the value is left out as unchanged, but the row has a new key, so there \
                 is none to keep; set REPLICA IDENTITY FULL at the source, or pass --lost-values null",
                excerpt(&reading.target.columns[column].field.name)
            ))),
            None => self.push_row(RowKind::Insert, row, false, reading),
        }
    }

    fn push_retraction(
        &mut self,
        kind: RowKind,
        row: &Slots,
        has_only_key: bool,
        reading: &Reading,
    ) -> Result<()> {
        match (reading.target.retractions, has_only_key) {
            (Retractions::BySequence | Retractions::ByValue, true) => Err(Error::invalid_input(
                "the change lacks the row's old values, which a table without a primary key, with \
                 'sequence.field' or with aggregates needs; set REPLICA IDENTITY FULL at the source",
            )),
            (Retractions::Logged, true) => self.push_row(kind, row, true, reading),
            _ => self.push_row(kind, row, false, reading),
        }
    }

    /// With `is_from_stored`, all values but the key's are the stored row's.
    fn push_row(
        &mut self,
        kind: RowKind,
        row: &Slots,
        is_from_stored: bool,
        reading: &Reading,
    ) -> Result<()> {
        let is_retraction = RowKind::is_retract_code(kind as i8);
        for (index, (column, value)) in reading.target.columns.iter().zip(row).enumerate() {
            let in_column =
                |error: Error| error.context(format!("column {}", excerpt(&column.field.name)));
            let is_placed = column.is_key || column.is_partition;
            let is_gap = is_from_stored && !is_placed || reading.is_gap(*value);
            let wire = self.watch.wires[index].as_ref().unwrap_or(&column.wire);
            let text = value.filter(|_| !is_gap).map(|value| wire.text(value, reading.options));
            let text = text.transpose().map_err(in_column)?.flatten();
            if is_gap && (is_placed || !reading.target.fills_gaps) {
                return Err(in_column(Error::invalid_input(
                    "the value is left out as unchanged, and only 'deduplicate' can keep it, outside \
                     the key and the partition; set REPLICA IDENTITY FULL at the source",
                )));
            }
            if is_gap && (!is_retraction || reading.target.retractions == Retractions::Logged) {
                self.gaps.push((self.kinds.len() as u32, index));
            }
            let filler = column.filler.as_deref().filter(|_| is_gap || is_retraction);
            self.columns.push(index, text.as_deref().or(filler))?;
        }
        self.columns.end_row(reading.message as u64);
        self.kinds.push(kind);
        Ok(())
    }

    /// Sorts a row's values into the table's columns, and notes what they wish for.
    fn slots<'a>(&mut self, image: Image<'a>, reading: &Reading) -> Result<Slots<'a>> {
        let (target, mut next) = (reading.target, 0);
        let mut slots = vec![None; target.columns.len()];
        for (name, value) in image {
            let in_column = |error: Error| error.context(format!("column {}", excerpt(&name)));
            check_depth(&name, value.get())?;
            let position = target.position(&name, next);
            if position.is_none_or(|position| self.watch.wires[position].is_none()) {
                let column = position.map(|position| &target.columns[position]);
                self.watch.observe(&name, column, value, reading).map_err(in_column)?;
            }
            let Some(position) = position else { continue };
            if slots[position].replace(value).is_some() {
                return Err(in_column(Error::invalid_input("it is repeated")));
            }
            next = position + 1;
        }
        Ok(slots)
    }
}
