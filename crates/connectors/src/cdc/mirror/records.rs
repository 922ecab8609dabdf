//! One table's changes, as the records of a batch.

use std::borrow::Cow;
use std::mem::take;

use alluvium_core::{Result, RowKind};
use alluvium_runtime::SourceBatch;
use indexmap::IndexMap;

use super::Halt;
use super::target::{SourceConventions, Target, event_of};
use crate::cdc::database::{OldRow, Operation};
use crate::cdc::event::{Change, ChangeEvent};
use crate::cdc::value::{Members, Value};

pub(super) struct Records<'a> {
    target: &'a Target,
    /// Rows of the table's width, one after another.
    values: Vec<Value<'a>>,
    kinds: Vec<RowKind>,
    /// The changes of one inlet that await its transform.
    events: Vec<ChangeEvent<'a>>,
    inlet: usize,
    /// The first record of the open transaction, if two rows may have one key within it.
    deferred_start: Option<usize>,
    pub time_millis: Option<i64>,
}

/// Where the values of some rows go.
pub(super) struct Mapping {
    pub inlet: usize,
    /// For each value, its column in the table. With a transform, it is that in the inlet's shape.
    places: Vec<Option<usize>>,
}

impl Mapping {
    /// `places` leads from the rows' columns to those of the inlet's shape.
    pub(super) fn new(
        target: &Target,
        inlet: usize,
        places: impl Iterator<Item = Option<usize>>,
    ) -> Self {
        let own = &target.wanted.inlets[inlet];
        let in_table = |place: usize| target.position(&own.source.shape.columns[place].name);
        let has_transform = target.wanted.transform(own).is_some();
        Self {
            inlet,
            places: places
                .map(|place| if has_transform { place } else { in_table(place?) })
                .collect(),
        }
    }
}

/// Makes a batch of rows that a copy has read.
pub(super) fn copied<'a>(
    target: &'a Target,
    inlet: usize,
    mut values: Vec<Value<'a>>,
) -> Result<Option<SourceBatch>, Halt> {
    let own = &target.wanted.inlets[inlet];
    let width = own.source.shape.columns.len();
    let mapping = Mapping::new(target, inlet, (0..width).map(Some));
    if values.is_empty() {
        return Ok(None);
    }
    if target.wanted.transform(own).is_none() {
        let place = |column| mapping.places.iter().position(|&own| own == Some(column));
        let places = Vec::from_iter((0..target.fields().len()).map(place));
        return Ok(Some(target.batch(&mut values, (width, &places), None)?));
    }
    let mut records = Records::new(target);
    records.add(&mapping, &vec![Operation::Insert; values.len() / width], &mut values)?;
    records.time_millis = None;
    records.finish()
}

impl<'a> Records<'a> {
    pub(super) fn new(target: &'a Target) -> Self {
        Self {
            target,
            values: Vec::new(),
            kinds: Vec::new(),
            events: Vec::new(),
            inlet: 0,
            deferred_start: None,
            time_millis: None,
        }
    }

    /// Takes the values of the operations' rows.
    pub(super) fn add(
        &mut self,
        mapping: &Mapping,
        operations: &[Operation],
        mut values: &mut [Value<'a>],
    ) -> Result<(), Halt> {
        let target = self.target;
        let inlet = &target.wanted.inlets[mapping.inlet];
        if mapping.inlet != self.inlet {
            self.transform()?;
            self.inlet = mapping.inlet;
        }
        if inlet.source.shape.is_key_deferrable && target.has_key() {
            self.deferred_start.get_or_insert(self.kinds.len());
        }
        let mut event = target
            .wanted
            .transform(inlet)
            .map(|_| event_of(inlet, &target.schemas[mapping.inlet], self.time_millis));
        for &operation in operations {
            let mut next_row = || values.split_off_mut(..mapping.places.len()).unwrap_or_default();
            let (mut old, mut new) = match operation {
                Operation::Insert | Operation::Update(None) => (None, Some(next_row())),
                Operation::Update(Some(_)) => (Some(next_row()), Some(next_row())),
                Operation::Delete(_) => (Some(next_row()), None),
            };
            complete(target, operation, old.as_deref_mut(), new.as_deref_mut())?;
            let Some(event) = &mut event else {
                for row in old.into_iter().chain(new) {
                    self.push_row(row.iter_mut().map(take).zip(mapping.places.iter().copied()));
                }
                self.note(operation)?;
                continue;
            };
            let members = |row: &mut [Value<'a>]| {
                let columns = &inlet.source.shape.columns;
                let mut members = Members::from_iter(
                    columns.iter().map(|own| (own.name.as_str().into(), Value::Null)),
                );
                for (value, place) in row.iter_mut().zip(&mapping.places) {
                    if let Some(place) = *place {
                        members[place].1 = take(value);
                    }
                }
                members
            };
            event.changes.push(
                match (operation, old.map(members), new.map(members).unwrap_or_default()) {
                    (Operation::Delete(_), old, _) => Change::Delete(old.unwrap_or_default()),
                    (Operation::Update(_), before, after) => Change::Update { before, after },
                    (Operation::Insert, _, row) => Change::Insert(row),
                },
            );
        }
        self.events.extend(event);
        Ok(())
    }

    #[inline]
    fn push_row(&mut self, values: impl Iterator<Item = (Value<'a>, Option<usize>)>) {
        let start = self.values.len();
        self.values.resize_with(start + self.target.fields().len(), || Value::Null);
        for (value, place) in values {
            if let Some(place) = place {
                self.values[start + place] = value;
            }
        }
    }

    /// Gives their kinds to the rows that were pushed last.
    #[inline]
    fn note(&mut self, operation: Operation) -> Result<(), Halt> {
        let target = self.target;
        let width = target.fields().len();
        let last = self.values.len() - width;
        match operation {
            Operation::Insert => self.kinds.push(RowKind::Insert),
            _ if !target.has_key() => {
                return Err(Halt::Copy(
                    "a row has changed, and it has no key to find that by".into(),
                ));
            }
            Operation::Delete(_) => self.kinds.push(RowKind::Delete),
            Operation::Update(None) if target.logs_old_rows => {
                // The writer fills in the rest of the old row.
                let key = |at| {
                    if target.placing.contains(&at) {
                        self.values[last + at].clone()
                    } else {
                        Value::Absent
                    }
                };
                let old = Vec::from_iter((0..width).map(key));
                self.values.splice(last..last, old);
                self.kinds.extend([RowKind::UpdateBefore, RowKind::UpdateAfter]);
            }
            Operation::Update(None) => self.kinds.push(RowKind::UpdateAfter),
            Operation::Update(Some(_)) => {
                let (old, new) = self.values[last - width..].split_at(width);
                if target.placing.iter().any(|&at| old[at] != new[at]) {
                    if new.iter().any(Value::is_left_out) {
                        let cause = "a row's key has changed, and without REPLICA IDENTITY FULL the log lacks its large values";
                        return Err(Halt::Copy(cause.into()));
                    }
                    self.kinds.extend([RowKind::Delete, RowKind::Insert]);
                } else if target.logs_old_rows || self.deferred_start.is_some() {
                    self.kinds.extend([RowKind::UpdateBefore, RowKind::UpdateAfter]);
                } else {
                    self.values.drain(last - width..last);
                    self.kinds.push(RowKind::UpdateAfter);
                }
            }
        }
        Ok(())
    }

    fn transform(&mut self) -> Result<(), Halt> {
        let target = self.target;
        let transform = target.wanted.transform(&target.wanted.inlets[self.inlet]);
        let Some(transform) = transform.filter(|_| !self.events.is_empty()) else { return Ok(()) };
        for event in transform.apply(&mut take(&mut self.events), &SourceConventions) {
            for change in event?.changes {
                let (operation, rows) = match change {
                    Change::Insert(row) | Change::Upsert(row) | Change::Replace(row) => {
                        (Operation::Insert, [Some(row), None])
                    }
                    Change::Amend(row) => (Operation::Update(None), [Some(row), None]),
                    Change::Update { before, after } => (
                        Operation::Update(before.as_ref().map(|_| OldRow::Whole)),
                        [before, Some(after)],
                    ),
                    Change::Delete(row) | Change::Exclude(row) | Change::Tombstone(row) => {
                        (Operation::Delete(OldRow::Whole), [Some(row), None])
                    }
                    Change::Truncate | Change::Alter(_) => continue,
                };
                for row in rows.into_iter().flatten() {
                    let placed = |(guess, (name, value)): (usize, (Cow<str>, _))| {
                        (value, target.position_near(&name, guess))
                    };
                    self.push_row(row.into_iter().enumerate().map(placed));
                }
                self.note(operation)?;
            }
        }
        Ok(())
    }

    /// Comes at the end of a transaction, or of a part of one.
    ///
    /// Under a deferrable key, `SET id = id + 1` moves row 1 to 2 while row 2 is still there. So only
    /// the rows that are gone at the end are deleted, and then those that are new are inserted.
    pub(super) fn end_transaction(&mut self, is_whole: bool) -> Result<(), Halt> {
        let Some(start) = self.deferred_start else { return Ok(()) };
        self.transform()?;
        self.deferred_start = None;
        if self.kinds[start..].iter().all(|kind| *kind == RowKind::Insert) {
            return Ok(());
        }
        if !is_whole {
            return Err(Halt::Copy(
                "a large transaction has changed rows under a deferrable key".into(),
            ));
        }
        let width = self.target.fields().len();
        let values = self.values.split_off(start * width);
        let mut counts = IndexMap::new();
        for (row, kind) in values.chunks(width).zip(self.kinds.drain(start..)) {
            let (count, _) =
                counts.entry(Vec::from_iter(row.iter().map(Value::to_text))).or_insert((0, row));
            *count += if RowKind::is_retract_code(kind as i8) { -1 } else { 1 };
        }
        for (kind, sign) in [(RowKind::Delete, -1), (RowKind::Insert, 1)] {
            for (_, row) in counts.values().filter(|(count, _)| count * sign > 0) {
                self.values.extend_from_slice(row);
                self.kinds.push(kind);
            }
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<Option<SourceBatch>, Halt> {
        self.transform()?;
        if self.kinds.is_empty() {
            return Ok(None);
        }
        let width = self.target.fields().len();
        let places = Vec::from_iter((0..width).map(Some));
        let batch = self.target.batch(&mut self.values, (width, &places), Some(self.kinds))?;
        Ok(Some(SourceBatch { source_time_millis: self.time_millis, ..batch }))
    }
}

/// Marks what an old row lacks, and gives a new one the unchanged values that the old one has.
#[inline]
fn complete<'a>(
    target: &Target,
    operation: Operation,
    old: Option<&mut [Value<'a>]>,
    new: Option<&mut [Value<'a>]>,
) -> Result<(), Halt> {
    let is_whole = match operation {
        Operation::Insert => return Ok(()),
        Operation::Update(old) => old == Some(OldRow::Whole),
        Operation::Delete(old) => old == OldRow::Whole,
    };
    if target.needs_whole_old_rows && !is_whole {
        return Err(Halt::Copy("a change lacks its old row".into()));
    }
    let Some(old) = old else { return Ok(()) };
    for value in old.iter_mut().filter(|own| !is_whole && **own == Value::Null) {
        *value = Value::Absent;
    }
    for (value, earlier) in new.into_iter().flatten().zip(old) {
        if matches!(value, Value::Unchanged) && !earlier.is_left_out() {
            value.clone_from(earlier);
        }
    }
    Ok(())
}
