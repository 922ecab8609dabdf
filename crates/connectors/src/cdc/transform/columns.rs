//! What a projection makes of a source's columns: in its rows, its schema, its key and its statements.

use std::borrow::Cow;
use std::sync::Arc;

use alluvium_core::{Error, Result, TypeKind, excerpt};

use super::evaluation::Evaluation;
use super::image::position_of;
use super::{Input, Item, Transform};
use crate::cdc::event::{SourceColumn, SourceSchema, Statement};
use crate::cdc::rules::{Converter, TablePolicy};
use crate::cdc::value::{Members, Value};

impl Transform {
    /// Takes an image's members, and returns those of the projection.
    pub(super) fn project_row<'a>(
        &'a self,
        evaluation: &mut Evaluation<'_, 'a>,
        index: usize,
    ) -> Result<Members<'a>> {
        let mut row = std::mem::take(&mut evaluation.spare_row);
        row.reserve_exact(self.items.len());
        let mut place_of_rest = None;
        for item in &self.items {
            let Item::Named(name, input) = item else {
                place_of_rest = Some(row.len());
                continue;
            };
            let image = &evaluation.images.list[index];
            let value = match input {
                Input::Column { name, kind } => match position_of(&image.members, name) {
                    Some(position) => image.members[position].1.clone(),
                    None => evaluation.lacking(image, name, kind.as_ref())?,
                },
                Input::Metadata(own) => own.of(&evaluation.events[image.event], image),
                Input::Computed(own) => {
                    evaluation.computed[*own].check(index)?;
                    std::mem::take(&mut evaluation.computed[*own].values[index])
                }
            };
            if value != Value::Absent {
                row.push((Cow::Borrowed(name.as_str()), value));
            }
        }
        let Some(place) = place_of_rest else { return Ok(row) };
        let mut rest = std::mem::take(&mut evaluation.images.list[index].members);
        rest.retain(|(name, _)| self.item_named(name).is_none());
        rest.extend(row.drain(place..));
        if !row.is_empty() {
            rest.splice(0..0, row.drain(..));
        }
        evaluation.spare_row = row;
        Ok(rest)
    }

    /// `computed_kinds` has the type of each expression, as far as the event shows it. Where the source
    /// has no schema, this one describes only the columns that the transform adds.
    pub(super) fn project_schema(
        &self,
        source: Option<&SourceSchema>,
        computed_kinds: &[Option<TypeKind>],
    ) -> SourceSchema {
        let mut schema = SourceSchema::new();
        let declared = || source.into_iter().flatten();
        for item in &self.items {
            let Item::Named(name, input) = item else {
                let rest = declared().filter(|(name, _)| self.item_named(name).is_none());
                schema.extend(rest.map(|(name, column)| (name.clone(), column.clone())));
                continue;
            };
            let column = match input {
                Input::Column { name, .. } => {
                    let loosely = || declared().find(|(own, _)| own.eq_ignore_ascii_case(name));
                    let found = declared().find(|(own, _)| *own == name).or_else(loosely);
                    found.map(|(_, own)| SourceColumn { former_names: Vec::new(), ..own.clone() })
                }
                Input::Metadata(own) => Some(SourceColumn::plain(own.kind().clone())),
                Input::Computed(own) => computed_kinds[*own].clone().map(SourceColumn::plain),
            };
            schema.extend(column.map(|column| (name.clone(), column)));
        }
        schema
    }

    /// The columns that identify a row afterwards. A column of the table's key belongs to them if the
    /// source's key and name decide its value, as no update can then change it.
    pub(super) fn project_key(&self, source: &[String]) -> Result<Arc<[String]>> {
        let chosen = &self.policy.spec.primary_key;
        let is_chosen = |name: &str| chosen.iter().any(|own| own.eq_ignore_ascii_case(name));
        let mut key = Vec::new();
        let mut lost = Vec::new();
        for column in source {
            let mut copies = Vec::from_iter(self.names_of(column));
            copies.sort_by_key(|name| !is_chosen(name));
            match copies.first() {
                Some(name) => key.push((*name).to_owned()),
                None if self.has_all_columns() && self.item_named(column).is_none() => {
                    key.push(column.clone());
                }
                None if chosen.is_empty() && self.converter != Some(Converter::AppendOnly) => {
                    return Err(lost_key(column));
                }
                None => lost.push(format!("{column} (dropped)")),
            }
        }
        for (name, input) in self.named_items() {
            let is_made = !matches!(input, Input::Column { .. });
            if is_made && is_chosen(name) && self.follows_from(input, source) {
                key.push(name.to_owned());
            }
        }
        // The table's key can then change in an update, and only a whole old row finds the row.
        if chosen.iter().any(|name| !key.iter().any(|own| own.eq_ignore_ascii_case(name))) {
            key.extend(lost);
        }
        Ok(key.into())
    }

    /// A key that the source gives for all tables has the source's names.
    pub(super) fn projected_policy(&self) -> TablePolicy {
        let mut policy = TablePolicy::clone(&self.policy);
        for name in policy.spec.primary_key.iter_mut().filter(|_| self.policy.prefers_source_key) {
            let is_kept = self.has_all_columns() || self.item_named(name).is_some();
            let new_name = self.names_of(name).next().filter(|_| !is_kept).map(str::to_owned);
            *name = new_name.unwrap_or(std::mem::take(name));
        }
        let volatile = self.named_items().filter(|(_, input)| self.is_volatile(input));
        policy.volatile_columns = volatile.map(|(name, _)| name.to_owned()).collect();
        policy.drops_events = self.filters_events;
        policy
    }

    /// Whether a value may differ between two events that have the same row.
    pub(super) fn is_volatile(&self, input: &Input) -> bool {
        match input {
            Input::Column { .. } => false,
            Input::Metadata(own) => !own.is_constant(),
            Input::Computed(own) => {
                let computed = &self.computed[*own];
                computed.is_volatile() || computed.inputs.iter().any(|own| self.is_volatile(own))
            }
        }
    }

    /// Whether a value is the same in all changes of a row with this key.
    pub(super) fn follows_from(&self, input: &Input, key: &[String]) -> bool {
        match input {
            Input::Column { name, .. } => key.iter().any(|own| own.eq_ignore_ascii_case(name)),
            Input::Metadata(own) => own.is_constant(),
            Input::Computed(own) => {
                self.computed[*own].inputs.iter().all(|input| self.follows_from(input, key))
            }
        }
    }

    /// Whether a column of the projection has a value that no column of the source decides.
    pub(super) fn is_of_event(&self, input: &Input) -> bool {
        match input {
            Input::Column { .. } => false,
            Input::Metadata(_) => true,
            Input::Computed(own) => {
                self.computed[*own].inputs.iter().all(|input| self.is_of_event(input))
            }
        }
    }

    /// Leaves what a statement says about the projection's columns, under their names there.
    pub(super) fn project_statement(&self, source: &Statement) -> Statement {
        let is_passed = |name: &str| self.has_all_columns() && self.item_named(name).is_none();
        let names = |name: &str| {
            let own = is_passed(name).then_some(name);
            Vec::from_iter(own.into_iter().chain(self.names_of(name)).map(str::to_owned))
        };
        let mut statement = source.clone();
        statement.renamed.retain(|pair| pair.iter().all(|name| is_passed(name)));
        statement.dropped = source.dropped.iter().flat_map(|name| names(name)).collect();
        statement.added.clear();
        for added in &source.added {
            for name in names(&added.name) {
                statement.added.push_mut(added.clone()).name = name;
            }
        }
        statement.defaults.clear();
        for (name, default) in &source.defaults {
            statement.defaults.extend(names(name).into_iter().map(|name| (name, default.clone())));
        }
        statement
    }

    /// The names that the projection gives to plain copies of a column.
    fn names_of<'t>(&'t self, column: &'t str) -> impl Iterator<Item = &'t str> {
        self.named_items().filter_map(move |(name, input)| match input {
            Input::Column { name: own, .. } if own.eq_ignore_ascii_case(column) => Some(name),
            _ => None,
        })
    }
}

fn lost_key(column: &str) -> Error {
    Error::unsupported(format!(
        "the projection drops or changes column {} of the source's key; add it, or give the transform `primary-keys`",
        excerpt(column)
    ))
}
