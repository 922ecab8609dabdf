//! Paimon's type system.

mod arrow_mapping;
mod hive_name;
mod json;
mod parse;

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

pub use arrow_mapping::{arrow_schema, with_views};

/// The length that makes VARCHAR `STRING` and VARBINARY `BYTES`.
const MAX_LENGTH: u32 = i32::MAX as u32;

/// How deeply types may nest. A much deeper one would make a schema file that cannot be parsed.
pub(crate) const MAX_NESTING_DEPTH: usize = 32;

/// A Paimon type without its nullability. Numbers in parentheses are lengths or precisions.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum TypeKind {
    /// BOOLEAN
    Boolean,
    /// TINYINT: 8 bits.
    TinyInt,
    /// SMALLINT: 16 bits.
    SmallInt,
    /// INT: 32 bits.
    Int,
    /// BIGINT: 64 bits.
    BigInt,
    /// FLOAT: 32 bits.
    Float,
    /// DOUBLE: 64 bits.
    Double,
    /// CHAR. As in Java, no length is enforced on writes.
    Char(u32),
    /// VARCHAR; see also [`Self::STRING`].
    VarChar(u32),
    /// BINARY
    Binary(u32),
    /// VARBINARY; see also [`Self::BYTES`].
    VarBinary(u32),
    /// DECIMAL
    Decimal {
        /// All its digits: 1 to 38.
        precision: u8,
        /// The digits after the point.
        scale: u8,
    },
    /// DATE
    Date,
    /// TIME. Paimon keeps milliseconds, whatever the precision.
    Time(u8),
    /// TIMESTAMP: what a clock shows, in no zone. Above precision 6, from 1677 to 2262.
    Timestamp(u8),
    /// TIMESTAMP WITH LOCAL TIME ZONE: an instant.
    TimestampLtz(u8),
    /// ARRAY
    Array(Box<DataType>),
    /// MULTISET. In Arrow, a map from each element to its count.
    Multiset(Box<DataType>),
    /// MAP, by its key and value types.
    Map(Box<DataType>, Box<DataType>),
    /// ROW
    Row(Vec<Field>),
}

impl TypeKind {
    /// VARCHAR of any length.
    pub const STRING: Self = Self::VarChar(MAX_LENGTH);
    /// VARBINARY of any length.
    pub const BYTES: Self = Self::VarBinary(MAX_LENGTH);

    /// Whether this is an ARRAY, MULTISET, MAP or ROW.
    pub fn is_nested(&self) -> bool {
        matches!(self, Self::Array(_) | Self::Multiset(_) | Self::Map(..) | Self::Row(_))
    }

    /// Whether this is a CHAR or VARCHAR.
    pub fn is_string(&self) -> bool {
        matches!(self, Self::Char(_) | Self::VarChar(_))
    }

    /// Whether this is a BINARY or VARBINARY.
    pub fn is_binary(&self) -> bool {
        matches!(self, Self::Binary(_) | Self::VarBinary(_))
    }

    /// The precision of either kind of timestamp.
    #[doc(hidden)]
    pub fn timestamp_precision(&self) -> Option<u8> {
        match self {
            Self::Timestamp(precision) | Self::TimestampLtz(precision) => Some(*precision),
            _ => None,
        }
    }

    /// The types directly within this one: an element, a key and a value, or a ROW's members.
    #[doc(hidden)]
    pub fn members(&self) -> Vec<DataType> {
        match self {
            Self::Array(element) => vec![(**element).clone()],
            Self::Row(fields) => fields.iter().map(|field| field.data_type.clone()).collect(),
            _ => self.entry_types().map(|(key, value)| vec![key, value]).unwrap_or_default(),
        }
    }

    /// Whether this type, or one at any depth within it, passes the test.
    #[doc(hidden)]
    pub fn contains(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self) || self.members().iter().any(|member| member.kind.contains(test))
    }

    /// How many nested types lie within each other; 0 for a flat type.
    pub(crate) fn depth(&self) -> usize {
        match self {
            Self::Array(element) | Self::Multiset(element) => 1 + element.kind.depth(),
            Self::Map(key, value) => 1 + key.kind.depth().max(value.kind.depth()),
            Self::Row(fields) => {
                1 + fields.iter().map(|field| field.data_type.kind.depth()).max().unwrap_or(0)
            }
            _ => 0,
        }
    }

    /// This type, accepting nulls.
    pub fn nullable(self) -> DataType {
        DataType { kind: self, nullable: true }
    }

    /// This type, NOT NULL.
    pub fn not_null(self) -> DataType {
        DataType { kind: self, nullable: false }
    }
}

/// A Paimon type. It prints and parses as in SQL: `DECIMAL(10, 2) NOT NULL`, `ARRAY<INT>`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DataType {
    /// The type itself.
    pub kind: TypeKind,
    /// False for NOT NULL.
    pub nullable: bool,
}

/// A column, or a member of a ROW.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Field {
    /// Identifies the field across renames; unique in the table at every depth.
    pub id: i32,
    /// The current name.
    pub name: String,
    /// The current type.
    #[serde(rename = "type")]
    pub data_type: DataType,
    /// The comment.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// Text of the value that replaces a written null.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default_value: Option<String>,
}

impl Field {
    /// A field without comment or default. Creating a table assigns the ids anew.
    pub fn new(id: i32, name: impl Into<String>, data_type: DataType) -> Self {
        Self { id, name: name.into(), data_type, description: None, default_value: None }
    }
}

/// In backticks, as SQL, types and the paths of columns take any name.
pub fn quoted_name(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

impl Display for TypeKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Boolean => f.write_str("BOOLEAN"),
            Self::TinyInt => f.write_str("TINYINT"),
            Self::SmallInt => f.write_str("SMALLINT"),
            Self::Int => f.write_str("INT"),
            Self::BigInt => f.write_str("BIGINT"),
            Self::Float => f.write_str("FLOAT"),
            Self::Double => f.write_str("DOUBLE"),
            Self::Char(length) => write!(f, "CHAR({length})"),
            Self::VarChar(MAX_LENGTH) => f.write_str("STRING"),
            Self::VarChar(length) => write!(f, "VARCHAR({length})"),
            Self::Binary(length) => write!(f, "BINARY({length})"),
            Self::VarBinary(MAX_LENGTH) => f.write_str("BYTES"),
            Self::VarBinary(length) => write!(f, "VARBINARY({length})"),
            Self::Decimal { precision, scale } => write!(f, "DECIMAL({precision}, {scale})"),
            Self::Date => f.write_str("DATE"),
            Self::Time(precision) => write!(f, "TIME({precision})"),
            Self::Timestamp(precision) => write!(f, "TIMESTAMP({precision})"),
            Self::TimestampLtz(precision) => {
                write!(f, "TIMESTAMP({precision}) WITH LOCAL TIME ZONE")
            }
            Self::Array(element) => write!(f, "ARRAY<{element}>"),
            Self::Multiset(element) => write!(f, "MULTISET<{element}>"),
            Self::Map(key, value) => write!(f, "MAP<{key}, {value}>"),
            Self::Row(fields) => {
                let member = |field: &Field| {
                    let comment = field
                        .description
                        .as_ref()
                        .map(|text| format!(" '{}'", text.replace('\'', "''")));
                    format!(
                        "{} {}{}",
                        quoted_name(&field.name),
                        field.data_type,
                        comment.unwrap_or_default()
                    )
                };
                let members: Vec<_> = fields.iter().map(member).collect();
                write!(f, "ROW<{}>", members.join(", "))
            }
        }
    }
}

impl Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.kind, if self.nullable { "" } else { " NOT NULL" })
    }
}

pub(crate) fn nested_too_deeply() -> crate::Error {
    crate::Error::invalid_argument(format!(
        "it is nested too deeply; the limit is {MAX_NESTING_DEPTH} levels, so store the inner ones as a STRING"
    ))
}
