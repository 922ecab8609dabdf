//! One value of a change event.

use std::borrow::Cow;

use super::TimeUnit;

/// A value in its source's own type. Without a schema, that is one of JSON's.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) enum Value<'a> {
    /// The event does not list the column.
    #[default]
    Absent,
    /// The event says that the value is as before, and leaves it out.
    Unchanged,
    Null,
    Boolean(bool),
    Integer(i64),
    /// Any other number in JSON, with the digits that were written.
    Number(&'a str),
    #[cfg_attr(
        not(any(feature = "kafka", feature = "databases")),
        expect(dead_code, reason = "JSON has no floats")
    )]
    Float(f32),
    Double(f64),
    Decimal {
        unscaled: i128,
        scale: u8,
    },
    /// Text, or any other type's value, spelt as the table's cast reads it.
    Text(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
    /// Days since 1970.
    Date(i64),
    /// Nanoseconds since midnight. Databases allow more than a day, and less than none.
    Time(i64),
    Timestamp {
        /// The ticks since 1970.
        ticks: i64,
        unit: TimeUnit,
        clock: Clock,
    },
    /// An array or an object that nothing has needed to take apart.
    Json(&'a str),
    Array(Vec<Value<'a>>),
    Map(Vec<[Value<'a>; 2]>),
    Row(Members<'a>),
}

/// Named values, in the source's order.
pub(crate) type Members<'a> = Vec<(Cow<'a, str>, Value<'a>)>;

/// What a timestamp was read from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Clock {
    Utc,
    /// A clock in the source's zone, which the user has to name.
    Local,
    /// The source does not say. It counts as UTC unless the user names a zone.
    Unknown,
}

impl Value<'_> {
    /// Whether it stands for a value that the event does not have.
    pub(super) fn is_left_out(&self) -> bool {
        matches!(self, Self::Absent | Self::Unchanged)
    }

    pub(super) fn of_text(text: Option<String>) -> Self {
        text.map_or(Self::Null, |text| Self::Text(text.into()))
    }
}
