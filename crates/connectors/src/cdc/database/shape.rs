//! What a source's catalog says of a table. Jobs store it, and so can tell what has changed.

use std::collections::BTreeMap;

use alluvium_core::TypeKind;
use serde::{Deserialize, Serialize};

use crate::cdc::SourceName;
use crate::cdc::widening::decimal;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Shape {
    pub name: SourceName,
    /// What the log calls it.
    pub id: String,
    /// Those that the log has, in its order.
    pub columns: Vec<Column>,
    /// It is empty if nothing identifies a row.
    pub key: Vec<String>,
    /// Two rows may have one key until their transaction ends.
    pub is_key_deferrable: bool,
    /// The log has all values of a row that is changed or deleted, and not only its key.
    pub has_whole_old_rows: bool,
    /// PostgreSQL's highest column number, or the number of MariaDB's columns with its hidden ones.
    pub slot_count: usize,
    /// PostgreSQL's data files, by the table or partition that each is of.
    pub files: BTreeMap<u32, u32>,
    /// By partition, the PostgreSQL transaction that has attached it.
    pub attachments: BTreeMap<u32, String>,
    /// Changes when PostgreSQL's key is dropped and added again.
    pub key_id: Option<u32>,
    /// Changes when PostgreSQL's table leaves its publication and comes back.
    pub membership: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Column {
    pub name: String,
    pub codec: Codec,
    #[serde(flatten)]
    pub facts: ColumnFacts,
}

/// What shows a change of a column's values that the log does not.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct ColumnFacts {
    /// PostgreSQL's `attnum`, which a rename keeps.
    pub number: usize,
    /// PostgreSQL's OID of the type, or MySQL's name for it with any expression that computes it.
    pub type_name: String,
    /// PostgreSQL's type modifier, or MySQL's greatest length.
    pub size: i64,
    /// Known only of MySQL, which fills in nulls when a column gets it.
    pub is_required: bool,
    /// MySQL's index of the key has only a prefix or a hash of it, or sorts it against the first column.
    pub is_unsorted_in_key: bool,
    /// The PostgreSQL transaction that last changed its definition.
    pub revision: String,
    /// PostgreSQL gives it a value in the rows from before it was added.
    pub has_backfill: bool,
    /// The labels of PostgreSQL's enum, or the members of its composite type.
    pub members: Vec<String>,
}

/// How a column's values are read.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(crate) enum Codec {
    Boolean,
    Integer {
        size_bytes: u8,
        is_unsigned: bool,
    },
    Float,
    Double,
    Decimal {
        precision: usize,
        scale: usize,
    },
    /// In MySQL's character set of this name. PostgreSQL sends UTF-8.
    Text(String),
    /// With the length to which MySQL pads it.
    Bytes(usize),
    Date,
    /// A time of day, in milliseconds at most.
    Time(u8),
    /// MySQL's TIME, which spans weeks.
    Duration(u8),
    Timestamp(u8),
    Instant(u8),
    Array(Box<Codec>),
    Json,
    Enum(Vec<String>),
    Set(Vec<String>),
    Bits(usize),
    Year,
    Vector,
    Uuid,
    /// With its length in bytes.
    IpAddress(usize),
}

/// What a new shape means for the rows that were read under an older one.
#[derive(Debug, PartialEq)]
pub(crate) enum ShapeChange {
    /// They hold. For each old column, this has its place among the new ones, unless it is dropped.
    /// The other new ones are null in them.
    Columns(Vec<Option<usize>>),
    /// Only a new copy has their values, for this reason.
    Rows(String),
}

impl Shape {
    pub(crate) fn position(&self, column: &str) -> Option<usize> {
        self.columns.iter().position(|own| own.name == column)
    }

    /// Whether a statement such as TRUNCATE has given it, or a partition, a new file.
    pub(crate) fn is_rewritten_in(&self, new: &Self) -> bool {
        self.files.iter().any(|(oid, file)| new.files.get(oid).is_some_and(|own| own != file))
    }

    /// Checks what is common to both databases, once the columns are matched.
    pub(super) fn change_to(&self, new: &Self, places: Vec<Option<usize>>) -> ShapeChange {
        let new_name = |name: &String| Some(&new.columns[places[self.position(name)?]?].name);
        if !self.key.iter().map(new_name).eq(new.key.iter().map(Some))
            || self.is_key_deferrable != new.is_key_deferrable
        {
            return ShapeChange::Rows("its key has changed".into());
        }
        ShapeChange::Columns(places)
    }
}

impl Codec {
    pub(super) fn utf8() -> Self {
        Self::Text("utf8mb4".into())
    }

    /// The narrowest type that holds every value exactly.
    pub(crate) fn kind(&self) -> TypeKind {
        const UNSIGNED_64: TypeKind = TypeKind::Decimal { precision: 20, scale: 0 };
        match self {
            Self::Boolean | Self::Bits(1) => TypeKind::Boolean,
            &Self::Integer { size_bytes, is_unsigned } => {
                match size_bytes + u8::from(is_unsigned) {
                    1 => TypeKind::TinyInt,
                    2 => TypeKind::SmallInt,
                    3 | 4 => TypeKind::Int,
                    5..=8 => TypeKind::BigInt,
                    _ => UNSIGNED_64,
                }
            }
            Self::Bits(..64) => TypeKind::BigInt,
            Self::Bits(_) => UNSIGNED_64,
            Self::Year => TypeKind::Int,
            Self::Float => TypeKind::Float,
            Self::Double => TypeKind::Double,
            &Self::Decimal { precision, scale } => {
                decimal(precision, scale).unwrap_or(TypeKind::STRING)
            }
            Self::Bytes(_) => TypeKind::BYTES,
            Self::Date => TypeKind::Date,
            &Self::Time(precision) => TypeKind::Time(precision),
            &Self::Timestamp(precision) => TypeKind::Timestamp(precision),
            &Self::Instant(precision) => TypeKind::TimestampLtz(precision),
            Self::Array(element) => TypeKind::Array(element.kind().nullable().into()),
            Self::Vector => TypeKind::Array(TypeKind::Float.nullable().into()),
            Self::Text(_) | Self::Json | Self::Enum(_) | Self::Set(_) => TypeKind::STRING,
            Self::Duration(_) | Self::Uuid | Self::IpAddress(_) => TypeKind::STRING,
        }
    }
}
