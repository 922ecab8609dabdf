//! What a message's images of a row do and do not tell.

use serde_json::value::RawValue;

use super::placeholder::Placeholder;
use super::target::Target;
use super::{ChangeOptions, Dialect};

/// What Debezium writes for the columns that an image of only the key lacks.
const BLANKS: [&str; 9] =
    ["null", "0", "0.0", "\"\"", "false", "\"AA==\"", "[]", "{}", "\"1970-01-01T00:00:00Z\""];

/// A row's values by the table's columns.
pub(super) type Slots<'a> = Vec<Option<&'a RawValue>>;

/// What the rows of one message are read with.
pub(super) struct Reading<'a> {
    pub target: &'a Target,
    pub dialect: Dialect,
    pub options: &'a ChangeOptions,
    pub placeholder: &'a Placeholder,
    /// Whether an image of only the key may have [`BLANKS`] for the other columns.
    pub pads_keys: bool,
    /// The message's index in its chunk.
    pub message: usize,
}

impl Reading<'_> {
    #[inline]
    pub(super) fn is_gap(&self, value: Option<&RawValue>) -> bool {
        self.dialect.is_debezium() && value.is_some_and(|own| self.placeholder.matches(own.get()))
    }

    pub(super) fn has_only_key(&self, row: &Slots) -> bool {
        let mut others =
            self.target.columns.iter().zip(row).filter(|(own, _)| !own.is_key).peekable();
        self.dialect.is_debezium()
            && others.peek().is_some()
            && others.all(|(_, value)| self.is_blank(*value))
    }

    pub(super) fn is_blank(&self, value: Option<&RawValue>) -> bool {
        value.is_none_or(|value| self.pads_keys && BLANKS.contains(&value.get()))
    }

    /// A key column that the old row lacks cannot show a change.
    pub(super) fn has_moved(&self, before: &Slots, after: &Slots) -> bool {
        let columns = self.target.columns.iter().zip(before.iter().zip(after));
        columns.filter(|(column, _)| column.is_key).any(|(_, (old, new))| {
            let [old, new] = [old, new].map(|value| value.map_or("null", RawValue::get));
            old != new && old != "null"
        })
    }
}
