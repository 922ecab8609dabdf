//! What events need of a table before their rows fit.

use alluvium_core::{Error, TypeKind};
use indexmap::IndexMap;

use crate::cdc::apply::source_facts::{SourceFacts, StatementMark};
use crate::cdc::event::{Backfill, Statement};

#[derive(Debug, Default)]
pub(in crate::cdc) struct SchemaChanges {
    /// New columns and new types, by the names that the table is to have.
    pub(crate) columns: IndexMap<String, PlannedColumn>,
    /// All that the table is to remember of its source, apart from what these changes add.
    pub(crate) facts: Option<SourceFacts>,
    pub(crate) statement: Option<(Statement, Option<StatementMark>)>,
    /// The source's time of the event that brings them.
    pub(crate) time_millis: Option<i64>,
    /// Events that are later than it may have been applied already, as they come by other partitions.
    pub(crate) may_be_late: bool,
    /// Events from before a drop may yet come by other partitions, and would bring its column back.
    pub(crate) may_bring_dropped: bool,
    /// Why the table's rows differ from the source's.
    pub(crate) need_of_copy: Option<String>,
    /// The index of the message that empties the table.
    pub(crate) truncation: Option<usize>,
    /// Why the job stops, once the rows before are committed. A person who then alters the table must
    /// not meet those again.
    pub(crate) refusal: Option<Error>,
    /// They must come after the rows of earlier events, and before those of later ones.
    pub(crate) is_ordered: bool,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct PlannedColumn {
    /// `None` as long as its values are null.
    pub kind: Option<TypeKind>,
    /// Only for a column that the source has added.
    pub backfill: Option<Backfill>,
    /// No row of the source has null in it.
    pub is_required: bool,
}

impl SchemaChanges {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.columns.is_empty()
            && self.facts.is_none()
            && self.statement.is_none()
            && self.need_of_copy.is_none()
            && self.truncation.is_none()
            && self.refusal.is_none()
    }

    pub(in crate::cdc) fn truncates(&self) -> bool {
        self.truncation.is_some()
    }

    /// Adds those of a later event.
    pub(crate) fn extend(&mut self, later: Self) {
        for (name, column) in later.columns {
            let planned = self.columns.entry(name).or_insert_with(|| column.clone());
            planned.kind = column.kind;
        }
        self.facts = later.facts.or(self.facts.take());
        self.statement = later.statement.or(self.statement.take());
        self.time_millis = self.time_millis.or(later.time_millis);
        self.may_be_late |= later.may_be_late;
        self.may_bring_dropped |= later.may_bring_dropped;
        self.need_of_copy = self.need_of_copy.take().or(later.need_of_copy);
        self.truncation = self.truncation.or(later.truncation);
        self.refusal = self.refusal.take().or(later.refusal);
        self.is_ordered |= later.is_ordered;
    }
}
