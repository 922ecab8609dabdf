//! The rows of changes, each on its own, and the values that a transform can read of them.

use std::borrow::Cow;
use std::ops::Range;

use alluvium_core::TypeKind;

use crate::cdc::event::{Change, ChangeEvent, Coverage};
use crate::cdc::value::{Members, Value};

/// The row before a change, or the row after it.
pub(super) struct Image<'a> {
    /// The index of its event.
    pub event: usize,
    pub members: Members<'a>,
    pub standing: Standing,
    /// As in `+I`.
    pub operation: &'static str,
}

/// What an image's members say about its row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Standing {
    /// It is a new row with all its columns.
    Whole,
    /// It is a new row, and a column that it lacks is as it was.
    Partial,
    /// It is an old row, and the values that it has are true.
    Old,
    /// It is an old row, and only its key is to be trusted.
    Padded,
}

/// The images of some events, in the order of their changes. An update's old row comes first.
pub(super) struct Images<'a> {
    pub list: Vec<Image<'a>>,
    /// By event, which of them are its own.
    pub of_event: Vec<Range<usize>>,
}

/// A fact about an event that a transform can use as a column.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Metadata {
    Database,
    /// The database, if a schema follows it.
    Namespace,
    Schema,
    Table,
    Operation,
    /// In epoch milliseconds.
    Time,
}

impl<'a> Images<'a> {
    /// Leaves each change without its members, so that its kind can still be seen.
    pub(super) fn take(events: &mut [ChangeEvent<'a>], has_whole_old_rows: bool) -> Self {
        let mut list = Vec::with_capacity(2 * events.len());
        let mut of_event = Vec::with_capacity(events.len());
        for (index, event) in events.iter_mut().enumerate() {
            let start = list.len();
            let is_padded = event.may_pad_old_rows && !has_whole_old_rows;
            let old = if is_padded { Standing::Padded } else { Standing::Old };
            let lists_all = event.coverage == Coverage::AllColumns;
            let updated = if lists_all { Standing::Whole } else { Standing::Partial };
            let mut add = |members: &mut Members<'a>, standing, operation| {
                list.push(Image {
                    event: index,
                    members: std::mem::take(members),
                    standing,
                    operation,
                });
            };
            for change in &mut event.changes {
                match change {
                    Change::Insert(row) | Change::Upsert(row) => add(row, Standing::Whole, "+I"),
                    Change::Replace(row) => add(row, Standing::Whole, "+U"),
                    Change::Update { before, after } => {
                        if let Some(before) = before {
                            if !is_padded {
                                fill_from(before, after, lists_all);
                            }
                            add(before, old, "-U");
                        }
                        add(after, updated, "+U");
                    }
                    Change::Delete(row) => add(row, old, "-D"),
                    Change::Tombstone(key) => add(key, Standing::Padded, "-D"),
                    Change::Exclude(_) | Change::Amend(_) | Change::Truncate | Change::Alter(_) => {
                    }
                }
            }
            of_event.push(start..list.len());
        }
        Self { list, of_event }
    }
}

/// An expression needs the values that an update leaves out, and the old row may have them.
fn fill_from<'a>(before: &Members<'a>, after: &mut Members<'a>, lists_all: bool) {
    for (name, value) in after.iter_mut().filter(|(_, value)| *value == Value::Unchanged) {
        if let Some(position) = position_of(before, name) {
            *value = before[position].1.clone();
        }
    }
    if !lists_all && before.len() > after.len() {
        let lacking = before.iter().filter(|(name, _)| position_of(after, name).is_none());
        after.extend(Vec::from_iter(lacking.cloned()));
    }
}

/// A name in other letter case counts only if no member has it exactly.
#[inline]
pub(super) fn position_of(members: &Members, name: &str) -> Option<usize> {
    let loosely = || members.iter().position(|(own, _)| own.eq_ignore_ascii_case(name));
    members.iter().position(|(own, _)| own == name).or_else(loosely)
}

impl Standing {
    pub(super) fn is_new(self) -> bool {
        matches!(self, Self::Whole | Self::Partial)
    }
}

impl Metadata {
    /// Flink CDC has some names always, and others only if `metadata.list` has them.
    pub(super) fn named(name: &str, listed: &[String]) -> Option<Self> {
        let is_listed = listed.iter().any(|own| own == name);
        match name {
            "__namespace_name__" => Some(Self::Namespace),
            "__schema_name__" => Some(Self::Schema),
            "__table_name__" => Some(Self::Table),
            "__data_event_type__" => Some(Self::Operation),
            "database_name" if is_listed => Some(Self::Database),
            "schema_name" if is_listed => Some(Self::Schema),
            "table_name" if is_listed => Some(Self::Table),
            "op_ts" if is_listed => Some(Self::Time),
            _ => None,
        }
    }

    pub(super) fn kind(self) -> &'static TypeKind {
        if self == Self::Time { &TypeKind::BigInt } else { &TypeKind::STRING }
    }

    /// Whether all events of a source table have one value.
    pub(super) fn is_constant(self) -> bool {
        matches!(self, Self::Database | Self::Namespace | Self::Schema | Self::Table)
    }

    pub(super) fn of<'a>(self, event: &ChangeEvent<'a>, image: &Image) -> Value<'a> {
        let [database, schema, table] = &event.table;
        let text = |name: Option<&Cow<'a, str>>| name.cloned().map_or(Value::Null, Value::Text);
        match self {
            Self::Database => text(database.as_ref()),
            Self::Namespace => text(schema.as_ref().and(database.as_ref())),
            // MySQL has no schemas, and Flink CDC gives its database here.
            Self::Schema => text(schema.as_ref().or(database.as_ref())),
            Self::Table => text(table.as_ref()),
            Self::Operation => Value::Text(image.operation.into()),
            Self::Time => event.source_time_millis().map_or(Value::Null, Value::Integer),
        }
    }
}
