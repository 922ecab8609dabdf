//! Conditions on rows: as users state them, and bound to a table's columns.

mod facts;
mod parse;
mod predicate;
#[cfg(test)]
mod tests;

use std::ops::Not;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Float64Array, Int32Array, Int64Array, StringArray};

pub use facts::ColumnFacts;
pub use predicate::{ColumnTest, Predicate};

/// A condition on rows. It parses from SQL's spelling:
///
/// ```
/// # use alluvium_core::{Comparison, Filter};
/// let parsed: Filter = "status IN ('paid', 'packed') AND NOT amount < 100".parse()?;
/// let built = Filter::is_in("status", ["paid", "packed"])
///     .and(!Filter::compare("amount", Comparison::Less, 100));
/// # Ok::<(), alluvium_core::Error>(())
/// ```
///
/// As in SQL, a null passes only [`Filter::is_null`], and not a comparison or its negation. Values
/// compare as Paimon orders keys: NaN is the largest number, and -0.0 is below 0.0.
#[derive(Debug, Clone)]
#[must_use]
pub struct Filter(Node);

#[derive(Debug, Clone)]
enum Node {
    All(Vec<Node>),
    Any(Vec<Node>),
    Not(Box<Node>),
    Column(String, Condition),
}

#[derive(Debug, Clone)]
enum Condition {
    IsNull,
    In(Vec<Literal>),
    Compare(Comparison, Literal),
    StartsWith(String),
}

/// How a column's value must relate to a [`Literal`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Comparison {
    /// `=`
    Equal,
    /// `<>`
    NotEqual,
    /// `<`
    Less,
    /// `<=`
    LessOrEqual,
    /// `>`
    Greater,
    /// `>=`
    GreaterOrEqual,
}

/// A value in a [`Filter`]. It is converted to its column's type as written rows are, so text can
/// stand for a date or a decimal. An Arrow array is one value, or a list for [`Filter::is_in`].
#[derive(Debug, Clone)]
pub struct Literal(ArrayRef);

macro_rules! literals {
    ($($type:ty => $array:ty),*) => {$(
        impl From<$type> for Literal {
            fn from(value: $type) -> Self {
                Self(Arc::new(<$array>::from(vec![value])))
            }
        }
    )*};
}

literals!(bool => BooleanArray, i32 => Int32Array, i64 => Int64Array, f64 => Float64Array,
          &str => StringArray, String => StringArray);

impl From<ArrayRef> for Literal {
    fn from(values: ArrayRef) -> Self {
        Self(values)
    }
}

impl Filter {
    /// `column = value`
    pub fn equals(column: impl Into<String>, value: impl Into<Literal>) -> Self {
        Self::compare(column, Comparison::Equal, value)
    }

    /// `column < value` and the like.
    pub fn compare(
        column: impl Into<String>,
        comparison: Comparison,
        value: impl Into<Literal>,
    ) -> Self {
        Self(Node::Column(column.into(), Condition::Compare(comparison, value.into())))
    }

    /// `column IN (values)`
    pub fn is_in(
        column: impl Into<String>,
        values: impl IntoIterator<Item: Into<Literal>>,
    ) -> Self {
        Self(Node::Column(
            column.into(),
            Condition::In(values.into_iter().map(Into::into).collect()),
        ))
    }

    /// `column IS NULL`
    pub fn is_null(column: impl Into<String>) -> Self {
        Self(Node::Column(column.into(), Condition::IsNull))
    }

    /// `column LIKE 'prefix%'`
    pub fn starts_with(column: impl Into<String>, prefix: impl Into<String>) -> Self {
        Self(Node::Column(column.into(), Condition::StartsWith(prefix.into())))
    }

    /// Both conditions.
    pub fn and(self, other: Self) -> Self {
        let mut parts = match self.0 {
            Node::All(parts) => parts,
            one => vec![one],
        };
        parts.push(other.0);
        Self(Node::All(parts))
    }

    /// Either condition.
    pub fn or(self, other: Self) -> Self {
        let mut parts = match self.0 {
            Node::Any(parts) => parts,
            one => vec![one],
        };
        parts.push(other.0);
        Self(Node::Any(parts))
    }
}

impl Not for Filter {
    type Output = Self;

    fn not(self) -> Self {
        Self(Node::Not(self.0.into()))
    }
}
