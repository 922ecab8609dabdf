//! Makes changes of transformed images again.
//!
//! With a filter, an update becomes what keeps the table equal to the rows that pass:
//!
//! ```text
//!                      old row passes    old row fails    old row is not told
//! new row passes       update            insert           update
//! new row fails        delete            nothing          the key has no row now
//! ```

use std::sync::Arc;

use alluvium_core::{Error, Result, TypeKind};

use super::Transform;
use super::evaluation::Evaluation;
use super::image::{Standing, position_of};
use crate::cdc::event::{Change, ChangeEvent, Coverage, SourceSchema};
use crate::cdc::rules::Converter;
use crate::cdc::value::{Members, Value};

pub(super) struct Reassembly<'e, 'a> {
    transform: &'a Transform,
    evaluation: Evaluation<'e, 'a>,
    /// Events that share a schema must go on sharing one, as each new one is compared with the table.
    schemas: Vec<ProjectedSchema>,
    /// The last key of the source, and what it has become.
    last_key: Option<[Arc<[String]>; 2]>,
}

struct ProjectedSchema {
    source: Option<Arc<SourceSchema>>,
    computed_kinds: Vec<Option<TypeKind>>,
    schema: Arc<SourceSchema>,
}

impl<'e, 'a> Reassembly<'e, 'a> {
    pub(super) fn new(transform: &'a Transform, evaluation: Evaluation<'e, 'a>) -> Self {
        Self { transform, evaluation, schemas: Vec::new(), last_key: None }
    }

    pub(super) fn event(&mut self, index: usize) -> Result<ChangeEvent<'a>> {
        let source = &self.evaluation.events[index];
        let mut event = source.without_changes();
        event.changes.reserve_exact(source.changes.len());
        event.schema = Some(self.schema(index));
        event.key = self.source_key(index).map(|key| self.key(&key)).transpose()?;
        let mut images = self.evaluation.images.of_event[index].clone();
        let mut next_image =
            || images.next().ok_or_else(|| Error::internal("a change has no image"));
        for change in &source.changes {
            match change {
                Change::Insert(_) => self.add_row(&mut event, next_image()?, Change::Insert)?,
                Change::Upsert(_) => self.add_row(&mut event, next_image()?, Change::Upsert)?,
                Change::Replace(_) => self.add_replacement(&mut event, next_image()?)?,
                Change::Update { before, .. } => {
                    let old = before.as_ref().map(|_| next_image()).transpose()?;
                    self.add_update(&mut event, old, next_image()?)?;
                }
                Change::Delete(_) => self.add_delete(&mut event, next_image()?)?,
                Change::Tombstone(_) => self.add_tombstone(&mut event, next_image()?)?,
                Change::Truncate if self.transform.is_log() => {}
                Change::Alter(statement) => {
                    let statement = self.transform.project_statement(statement);
                    event
                        .changes
                        .extend(statement.has_effect().then(|| Change::Alter(statement.into())));
                }
                other => event.changes.push(other.clone()),
            }
        }
        Ok(event)
    }

    /// The key that the job file assumes counts only for a source table that has its columns.
    fn source_key(&self, index: usize) -> Option<Arc<[String]>> {
        let named = self.evaluation.events[index].key.clone();
        let Some(assumed) = &self.transform.policy.assumed_source_key else { return named };
        if self.evaluation.conventions.has_plain_rows()
            || named.as_ref().is_some_and(|key| !key.is_empty())
        {
            return named;
        }
        let images = &self.evaluation.images;
        let row = &images.list[images.of_event[index].clone()].first()?.members;
        assumed.iter().all(|name| position_of(row, name).is_some()).then(|| assumed.clone())
    }

    /// Whether an image passes the filter, if it tells that.
    fn passes(&self, image: usize) -> Result<Option<bool>> {
        let Some(verdicts) = &self.evaluation.verdicts else { return Ok(Some(true)) };
        verdicts.check(image)?;
        let verdict = &verdicts.values[image];
        Ok((!verdict.is_left_out()).then(|| *verdict == Value::Boolean(true)))
    }

    fn row(&mut self, image: usize) -> Result<Members<'a>> {
        self.transform.project_row(&mut self.evaluation, image)
    }

    /// The columns of a row that fails the filter need not be computable.
    fn row_of_key(&mut self, image: usize) -> Result<Members<'a>> {
        self.evaluation.images.list[image].standing = Standing::Padded;
        for results in &mut self.evaluation.computed {
            results.forget_error(image);
        }
        self.row(image)
    }

    fn add_row(
        &mut self,
        event: &mut ChangeEvent<'a>,
        image: usize,
        change: fn(Members<'a>) -> Change<'a>,
    ) -> Result<()> {
        if self.passes(image)? != Some(true) {
            return Ok(());
        }
        let mut row = self.row(image)?;
        if self.transform.is_log() {
            for (_, value) in row.iter_mut().filter(|(_, value)| value.is_left_out()) {
                *value = Value::Null;
            }
        }
        event.changes.push(if self.transform.is_log() { Change::Insert(row) } else { change(row) });
        Ok(())
    }

    fn add_replacement(&mut self, event: &mut ChangeEvent<'a>, image: usize) -> Result<()> {
        if self.transform.is_log() || self.passes(image)? == Some(true) {
            return self.add_row(event, image, Change::Replace);
        }
        if !self.transform.filters_events {
            event.changes.push(Change::Exclude(self.row_of_key(image)?));
        }
        Ok(())
    }

    fn add_update(
        &mut self,
        event: &mut ChangeEvent<'a>,
        old: Option<usize>,
        new: usize,
    ) -> Result<()> {
        if self.transform.is_log() {
            return self.add_row(event, new, Change::Insert);
        }
        let has_filter = self.evaluation.verdicts.is_some();
        let old_passes = old.map_or(Ok((!has_filter).then_some(true)), |old| self.passes(old))?;
        let filters_events = self.transform.filters_events;
        let old_passes = if filters_events { Some(true) } else { old_passes };
        let change = match (old, old_passes, self.passes(new)? == Some(true)) {
            (_, _, false) if filters_events => return Ok(()),
            (_, Some(false), true) => Change::Insert(self.row(new)?),
            (_, Some(false), false) => return Ok(()),
            (Some(old), Some(true), false) => Change::Delete(self.row(old)?),
            (_, _, false) => Change::Exclude(self.row_of_key(old.unwrap_or(new))?),
            (Some(old), _, true) if self.leaves_row_behind(event, old, new) => {
                self.evaluation.images.list[old].operation = "-D";
                self.add_delete(event, old)?;
                Change::Insert(self.row(new)?)
            }
            (_, _, true) => {
                let before = old.map(|old| self.row(old)).transpose()?;
                Change::Update { before, after: self.row(new)? }
            }
        };
        event.changes.push(change);
        Ok(())
    }

    /// Whether an update changes the key of a row that is to be deleted softly.
    fn leaves_row_behind(&self, event: &ChangeEvent, old: usize, new: usize) -> bool {
        if self.transform.converter != Some(Converter::SoftDelete) {
            return false;
        }
        let value = |image: usize, name: &str| {
            let members = &self.evaluation.images.list[image].members;
            let value = &members[position_of(members, name)?].1;
            (!value.is_left_out() && *value != Value::Null).then_some(value)
        };
        let source = &self.evaluation.events[self.evaluation.images.list[old].event];
        let key = source.key.as_deref().or(self.table_key(event)).unwrap_or_default();
        key.iter().any(|name| value(old, name).zip(value(new, name)).is_some_and(|(a, b)| a != b))
    }

    fn add_delete(&mut self, event: &mut ChangeEvent<'a>, image: usize) -> Result<()> {
        let passes = self.passes(image)?;
        if passes == Some(false) {
            return Ok(());
        }
        let is_padded = self.evaluation.images.list[image].standing == Standing::Padded;
        let mut row = self.row(image)?;
        let Some(converter) = self.transform.converter else {
            event.changes.push(if passes.is_some() {
                Change::Delete(row)
            } else {
                Change::Exclude(row)
            });
            return Ok(());
        };
        // A made-up value must not be stored, so only the key and the facts of the event are left.
        let key = self.table_key(event);
        let is_true = |name: &str| {
            !is_padded
                || key.is_none_or(|key| key.iter().any(|own| own.eq_ignore_ascii_case(name)))
                || self
                    .transform
                    .item_named(name)
                    .is_some_and(|own| self.transform.is_of_event(own))
        };
        let change = match converter {
            Converter::SoftDelete if is_padded && key.is_none() => return Err(unknown_key()),
            Converter::SoftDelete => {
                row.retain(|(name, _)| is_true(name));
                Change::Amend(row)
            }
            Converter::AppendOnly => {
                for (name, value) in &mut row {
                    if value.is_left_out() || !is_true(name) {
                        *value = Value::Null;
                    }
                }
                Change::Insert(row)
            }
        };
        event.coverage = Coverage::Partial;
        event.changes.push(change);
        Ok(())
    }

    fn add_tombstone(&mut self, event: &mut ChangeEvent<'a>, image: usize) -> Result<()> {
        if self.passes(image)? == Some(false) {
            return Ok(());
        }
        let members = &mut self.evaluation.images.list[image].members;
        // A key that is a bare value has no name, and `source-key` gives it the one in the table.
        if matches!(&members[..], [(name, _)] if name.is_empty())
            && self.transform.converter.is_none()
        {
            event.changes.push(Change::Tombstone(std::mem::take(members)));
            return Ok(());
        }
        if self.transform.converter.is_none() {
            event.changes.push(Change::Exclude(self.row(image)?));
            return Ok(());
        }
        let names: Arc<[String]> = members.iter().map(|(name, _)| name.to_string()).collect();
        event.key = Some(self.key(&names)?);
        self.add_delete(event, image)?;
        // A tombstone's key is no news about the source's.
        event.key = None;
        Ok(())
    }

    /// The columns of the projection that identify a row, if anything names them.
    fn table_key<'k>(&self, event: &'k ChangeEvent) -> Option<&'k [String]>
    where
        'a: 'k,
    {
        let policy = &self.transform.policy;
        let named = [event.key.as_deref(), policy.options.source_key.as_deref()];
        named
            .into_iter()
            .flatten()
            .chain([&policy.spec.primary_key[..]])
            .find(|own| !own.is_empty())
    }

    fn key(&mut self, source: &Arc<[String]>) -> Result<Arc<[String]>> {
        if let Some([_, key]) = self.last_key.as_ref().filter(|[last, _]| last == source) {
            return Ok(key.clone());
        }
        let key = self.transform.project_key(source)?;
        self.last_key = Some([source.clone(), key.clone()]);
        Ok(key)
    }

    fn schema(&mut self, event: usize) -> Arc<SourceSchema> {
        let source = &self.evaluation.events[event].schema;
        let images = &self.evaluation.images.of_event[event];
        let computed = &self.evaluation.computed;
        let kinds = || computed.iter().map(|own| images.clone().rev().find_map(|at| own.kind(at)));
        let is_same = |known: &&ProjectedSchema| {
            known.source.as_ref().map(Arc::as_ptr) == source.as_ref().map(Arc::as_ptr)
                && known
                    .computed_kinds
                    .iter()
                    .zip(kinds())
                    .all(|(known, own)| known.as_ref() == own)
        };
        if let Some(known) = self.schemas.iter().rev().find(is_same) {
            return known.schema.clone();
        }
        let computed_kinds = Vec::from_iter(kinds().map(Option::<&TypeKind>::cloned));
        let schema = Arc::new(self.transform.project_schema(source.as_deref(), &computed_kinds));
        let source = source.clone();
        self.schemas.push(ProjectedSchema { source, computed_kinds, schema: schema.clone() });
        schema
    }
}

fn unknown_key() -> Error {
    Error::unsupported(
        "a soft delete has to know the row's key, which the events do not name; give the transform \
         `primary-keys`",
    )
}
