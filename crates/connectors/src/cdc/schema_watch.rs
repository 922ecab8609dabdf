//! Compares messages with their table, and wishes for the columns and types that it lacks.

use std::sync::Arc;

use alluvium_core::{Error, Result, TypeKind, excerpt};
use serde_json::value::RawValue;

use super::reading::Reading;
use super::target::{Column, Target};
use super::types::{Declarations, Wire, kind_of_value, widened, widened_for_value};
use super::wishes::Wishes;

#[derive(Default)]
pub(super) struct SchemaWatch {
    pub wishes: Wishes,
    /// By column, what the last message's schema says of the values.
    pub wires: Vec<Option<Wire>>,
    schema: Option<Arc<Declarations>>,
}

impl SchemaWatch {
    pub(super) fn new(target: &Target) -> Self {
        Self { wires: vec![None; target.columns.len()], ..Self::default() }
    }

    /// Compares the next message's schema with the table, unless it is that of the last.
    #[inline]
    pub(super) fn expect(
        &mut self,
        schema: Option<&Arc<Declarations>>,
        target: &Target,
    ) -> Result<()> {
        if schema.map(Arc::as_ptr) == self.schema.as_ref().map(Arc::as_ptr) {
            return Ok(());
        }
        self.wires.fill(None);
        self.schema = schema.cloned();
        let columns = schema.iter().flat_map(|schema| schema.iter());
        for (name, declared) in columns.filter(|(name, _)| *name != "__deleted") {
            let position = target.position(name, 0);
            position.into_iter().for_each(|at| self.wires[at] = Some(declared.wire.clone()));
            let column = position.map(|position| &target.columns[position]);
            let name = column.map_or(name, |column| &column.field.name);
            match self.current_kind(name, column) {
                None => self.wish(name, Some(declared.kind.clone())),
                Some(_) if declared.is_open || column.is_some_and(|column| column.is_pinned) => {}
                Some(current) => match widened(current, &declared.kind) {
                    None => return Err(changed_type(name, current, &declared.kind)),
                    // A key keeps its type, which does as long as the values fit.
                    Some(_) if column.is_some_and(|own| own.is_key || own.is_partition) => {}
                    Some(kind) if kind == *current => {}
                    wider => self.wish(name, wider),
                },
            }
        }
        Ok(())
    }

    /// Lets a value that no schema describes speak for its column.
    #[inline]
    pub(super) fn observe(
        &mut self,
        name: &str,
        column: Option<&Column>,
        value: &RawValue,
        reading: &Reading,
    ) -> Result<()> {
        let name = column.map_or(name, |column| &column.field.name);
        let is_declared = || self.schema.as_ref().is_some_and(|schema| schema.contains_key(name));
        let wished = match self.current_kind(name, column) {
            _ if column.is_some_and(|own| own.is_pinned || own.is_key || own.is_partition) => None,
            _ if column.is_none() && is_declared() => None,
            Some(kind) => widened_for_value(kind, value.get())?.map(Some),
            None => {
                let kind = kind_of_value(value.get(), reading.dialect);
                let kind = kind.filter(|_| !reading.is_gap(Some(value)));
                (kind.is_some() || column.is_none()).then_some(kind)
            }
        };
        wished.into_iter().for_each(|kind| self.wish(name, kind));
        Ok(())
    }

    /// The type that a column will have, if that is known yet.
    #[inline]
    fn current_kind<'a>(&'a self, name: &str, column: Option<&'a Column>) -> Option<&'a TypeKind> {
        let stored = column.filter(|own| !own.is_untyped).map(|own| &own.field.data_type.kind);
        match self.wishes.columns.is_empty() {
            true => stored,
            false => self.wishes.columns.get(name).and_then(Option::as_ref).or(stored),
        }
    }

    fn wish(&mut self, name: &str, kind: Option<TypeKind>) {
        self.wishes.columns.insert(name.to_owned(), kind);
    }
}

/// Not a fault of one message, so dead letters do not take it.
fn changed_type(name: &str, stored: &TypeKind, source: &TypeKind) -> Error {
    Error::unsupported(format!(
        "column {} is {stored} in the table and {source} in the source, and neither holds all values \
         of the other; alter the table, or give the table's type with --column to convert each value",
        excerpt(name)
    ))
}
