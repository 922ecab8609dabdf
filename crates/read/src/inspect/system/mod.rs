//! The tables that Paimon derives from a table, with its columns and its spelling of their values.

mod files;
mod history;
mod indexes;

use std::fmt;
use std::str::FromStr;

use alluvium_core::{Datum, Error, Field, Result, arrow_schema, excerpt};
use alluvium_format::Snapshot;
use alluvium_meta::LoadedTable;
use arrow::array::RecordBatch;

/// A view of a table, called `table$name`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum SystemTable {
    /// The snapshots that have not expired.
    Snapshots,
    /// A snapshot's data files.
    Files,
    /// Every version of the schema.
    Schemas,
    /// The stored options.
    Options,
    /// A snapshot's partitions.
    Partitions,
    /// A snapshot's buckets.
    Buckets,
    /// A snapshot's manifests.
    Manifests,
    /// The tags.
    Tags,
    /// The consumers of streams.
    Consumers,
    /// The rows, each after its kind, and with those that retract their key.
    AuditLog,
    /// `$ro`: the rows as of each bucket's last full compaction, which need no merge.
    ReadOptimized,
    /// Each column, with the options that say how its values merge.
    AggregationFields,
    /// A snapshot's hash indexes and files of deletion vectors.
    TableIndexes,
}

const NAMES: [(&str, SystemTable); 13] = [
    ("snapshots", SystemTable::Snapshots),
    ("files", SystemTable::Files),
    ("schemas", SystemTable::Schemas),
    ("options", SystemTable::Options),
    ("partitions", SystemTable::Partitions),
    ("buckets", SystemTable::Buckets),
    ("manifests", SystemTable::Manifests),
    ("tags", SystemTable::Tags),
    ("consumers", SystemTable::Consumers),
    ("audit_log", SystemTable::AuditLog),
    ("ro", SystemTable::ReadOptimized),
    ("aggregation_fields", SystemTable::AggregationFields),
    ("table_indexes", SystemTable::TableIndexes),
];

type Rows = Vec<Vec<Datum>>;

impl SystemTable {
    /// Takes `orders$files` apart. In a path, a `$` that starts no system table's name is text.
    #[doc(hidden)]
    pub fn split_name(name: &str) -> Result<(&str, Option<Self>)> {
        match name.rsplit_once('$').map(|(table, own)| (table, own.parse())) {
            Some((table, Ok(system_table))) => Ok((table, Some(system_table))),
            Some((_, Err(error))) if !name.contains('/') => Err(error),
            _ => Ok((name, None)),
        }
    }

    pub(crate) fn has_rows_of_table(self) -> bool {
        matches!(self, Self::AuditLog | Self::ReadOptimized)
    }
}

impl FromStr for SystemTable {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let found = NAMES.iter().find(|(own, _)| own.eq_ignore_ascii_case(name));
        found.map(|&(_, table)| table).ok_or_else(|| {
            let names = NAMES.map(|(name, _)| name).join(", ");
            Error::not_found(format!("there is no system table {}, only {names}", excerpt(name)))
        })
    }
}

impl fmt::Display for SystemTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(NAMES[*self as usize].0)
    }
}

type Source = fn(&LoadedTable, Option<&Snapshot>) -> Result<Rows>;

fn definition(table: SystemTable) -> Result<(&'static str, Source)> {
    Ok(match table {
        SystemTable::Snapshots => (history::SNAPSHOTS, |table, _| history::snapshots(table)),
        SystemTable::Schemas => (history::SCHEMAS, |table, _| history::schemas(table)),
        SystemTable::Options => (history::OPTIONS, |table, _| history::options(table)),
        SystemTable::Tags => (history::TAGS, |table, _| history::tags(table)),
        SystemTable::Consumers => (history::CONSUMERS, |table, _| history::consumers(table)),
        SystemTable::Files => (files::FILES, files::files),
        SystemTable::Partitions => (files::PARTITIONS, files::partitions),
        SystemTable::Buckets => (files::BUCKETS, files::buckets),
        SystemTable::Manifests => (files::MANIFESTS, files::manifests),
        SystemTable::AggregationFields => {
            (history::AGGREGATION_FIELDS, |table, _| history::aggregation_fields(table))
        }
        SystemTable::TableIndexes => (indexes::TABLE_INDEXES, indexes::table_indexes),
        SystemTable::AuditLog | SystemTable::ReadOptimized => {
            return Err(Error::internal(format!("${table} is not metadata")));
        }
    })
}

/// The columns of a table of metadata. Each one's id is its position. A `;` stands for a comma within a type.
pub(crate) fn fields(table: SystemTable) -> Result<Vec<Field>> {
    let field = |(id, column): (i32, &str)| {
        let (name, type_name) = column.trim().split_once(' ').unwrap_or_default();
        Ok(Field::new(id, name, type_name.replace(';', ",").parse()?))
    };
    (0..).zip(definition(table)?.0.split(',')).map(field).collect()
}

pub(crate) fn rows(
    system_table: SystemTable,
    table: &LoadedTable,
    snapshot: Option<&Snapshot>,
) -> Result<(Vec<Field>, RecordBatch)> {
    let fields = fields(system_table)?;
    let rows = definition(system_table)?.1(table, snapshot)?;
    let column = |(at, field): (usize, &Field)| {
        if system_table == SystemTable::TableIndexes && field.data_type.kind.is_nested() {
            return indexes::vector_ranges(table, snapshot, &field.data_type.kind);
        }
        Datum::column(
            &Vec::from_iter(rows.iter().map(|row| row[at].clone())),
            &field.data_type.kind,
        )
    };
    let columns = fields.iter().enumerate().map(column).collect::<Result<_>>()?;
    RecordBatch::try_new(arrow_schema(&fields), columns)
        .map(|rows| (fields, rows))
        .map_err(Error::from)
}

fn text(value: impl fmt::Display) -> Datum {
    Datum::Bytes(value.to_string().into())
}

fn number(value: impl TryInto<i64>) -> Datum {
    value.try_into().map_or(Datum::Null, Datum::Integer)
}

fn wall_time(millis: i64) -> Datum {
    Datum::Timestamp { millis, nanos: 0 }
}

fn or_null<T>(value: Option<T>, datum: impl Fn(T) -> Datum) -> Datum {
    value.map_or(Datum::Null, datum)
}
