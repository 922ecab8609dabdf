use super::column_change::ColumnChange;
use super::{CURRENT_VERSION, TableContent, TableSchema};
use crate::options::OptionMap;
use crate::{DataType, Error, Field, Result, TypeKind, excerpt};

/// Changes to a table's columns and stored options, which become one new schema. Changes to columns
/// apply in the order given, and then those to options.
///
/// A column is named by its path: `address.city` for a member of a ROW, `items.element.price`
/// within an ARRAY, and `prices.value` within a MAP. A name that has a dot goes in backticks.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Alteration {
    columns: Vec<(String, ColumnChange)>,
    set: OptionMap,
    reset: Vec<String>,
    table_comment: Option<Option<String>>,
}

/// A place among a table's columns, or among a ROW's members.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum ColumnPosition {
    /// The column goes before all others.
    First,
    /// The column goes after all others.
    Last,
    /// Right before the one of this name.
    Before(String),
    /// Right after the one of this name.
    After(String),
}

impl std::str::FromStr for ColumnPosition {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (word, other) = text.split_once(':').unwrap_or((text, ""));
        match (word.to_lowercase().as_str(), other) {
            ("first", "") => Ok(Self::First),
            ("last", "") => Ok(Self::Last),
            ("before", _) => Ok(Self::Before(other.into())),
            ("after", _) => Ok(Self::After(other.into())),
            _ => Err(Error::invalid_argument("expected first, last, before:OTHER or after:OTHER")),
        }
    }
}

impl Alteration {
    /// Stores an option.
    pub fn set(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.set.insert(key.into(), value.into());
        self
    }

    /// Removes a stored option, so that its default applies.
    pub fn reset(mut self, key: impl Into<String>) -> Self {
        self.reset.push(key.into());
        self
    }

    /// Adds a column at the end. It is null in the rows that are written already.
    pub fn add_column(self, path: impl Into<String>, data_type: DataType) -> Self {
        self.change(path, ColumnChange::Add(data_type))
    }

    /// Drops a column. One that is added under its name later does not get its values.
    pub fn drop_column(self, path: impl Into<String>) -> Self {
        self.change(path, ColumnChange::Drop)
    }

    /// Renames a column, in the primary key and in options too.
    pub fn rename_column(self, path: impl Into<String>, name: impl Into<String>) -> Self {
        self.change(path, ColumnChange::Rename(name.into()))
    }

    /// Changes a column's type. Unless every value fits the new one, the stored values are checked.
    pub fn retype_column(self, path: impl Into<String>, kind: TypeKind) -> Self {
        self.change(path, ColumnChange::Retype(kind))
    }

    /// Moves a column.
    pub fn move_column(self, path: impl Into<String>, position: ColumnPosition) -> Self {
        self.change(path, ColumnChange::Move(position))
    }

    /// Lets a column take nulls, or makes it NOT NULL, which needs the option
    /// `alter-column-null-to-not-null.disabled` = `false`.
    pub fn set_nullable(self, path: impl Into<String>, is_nullable: bool) -> Self {
        self.change(path, ColumnChange::Nullable(is_nullable))
    }

    /// Sets or removes a column's comment.
    pub fn set_comment(self, path: impl Into<String>, comment: Option<String>) -> Self {
        self.change(path, ColumnChange::Comment(comment))
    }

    /// Sets or removes the text of the value that replaces a written null.
    pub fn set_default(self, path: impl Into<String>, value: Option<String>) -> Self {
        self.change(path, ColumnChange::Default(value))
    }

    /// Sets or removes the table's comment.
    pub fn set_table_comment(self, comment: Option<String>) -> Self {
        Self { table_comment: Some(comment), ..self }
    }

    /// Whether it asks for nothing.
    pub fn is_empty(&self) -> bool {
        self.columns.is_empty()
            && self.set.is_empty()
            && self.reset.is_empty()
            && self.table_comment.is_none()
    }

    #[doc(hidden)]
    pub fn new_options(&self) -> &OptionMap {
        &self.set
    }

    fn change(mut self, path: impl Into<String>, change: ColumnChange) -> Self {
        self.columns.push((path.into(), change));
        self
    }
}

impl TableSchema {
    /// The next schema. Whether the stored values fit it is for the caller to check.
    #[doc(hidden)]
    pub fn altered(
        &self,
        alteration: &Alteration,
        content: TableContent,
        time_millis: i64,
    ) -> Result<Self> {
        let mut next =
            Self { version: CURRENT_VERSION, id: self.id + 1, time_millis, ..self.clone() };
        if let Some(comment) = &alteration.table_comment {
            next.comment.clone_from(comment);
        }
        let mut rules = self.options.clone();
        rules.retain(|key, _| !alteration.reset.contains(key));
        rules.extend(alteration.set.clone());
        for (path, change) in &alteration.columns {
            next.change_column(path, change, &rules).map_err(|error| {
                error.context(format!("column {}", excerpt(&path.replace('`', ""))))
            })?;
        }
        if next.fields != self.fields {
            next.validate_columns()?;
        }
        let mut next =
            self.with_option_changes(next, &alteration.set, &alteration.reset, content)?;
        next.keep_virtual_columns(self)?;
        Ok(next)
    }

    /// The schema after this one that is the same as an earlier one. Field ids stay used up.
    #[doc(hidden)]
    #[must_use]
    pub fn undone(&self, earlier: &Self) -> Self {
        Self {
            id: self.id + 1,
            highest_field_id: self.highest_field_id,
            time_millis: self.time_millis,
            ..earlier.clone()
        }
    }

    /// The columns that cannot hold all that they could under an earlier schema, as they were and are.
    #[doc(hidden)]
    pub fn narrowed_since<'a>(
        &'a self,
        earlier: &'a Self,
    ) -> impl Iterator<Item = (&'a Field, &'a Field)> {
        let pairs = self.fields.iter().filter_map(|now| Some((earlier.field_by_id(now.id)?, now)));
        pairs.filter(|(before, now)| !before.data_type.fits_in(&now.data_type))
    }
}
