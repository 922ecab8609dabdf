//! One table that changes go to, and what its kind demands of them.

use std::collections::HashMap;

use alluvium::{Table, TableKind, TableLocation};
use alluvium_core::cast::find_field;
use alluvium_core::options::{Access, ChangelogProducer, MergeEngine};
use alluvium_core::{Error, Field, Result, TypeKind};
use serde_json::{Map, Value};

use super::types::Wire;
use super::wishes::is_untyped;
use super::{ChangeOptions, Dialect};
use crate::TableSpec;

#[derive(Debug)]
pub(super) struct Target {
    pub location: TableLocation,
    /// `None` until it is created.
    pub table: Option<Table>,
    pub columns: Vec<Column>,
    pub retractions: Retractions,
    /// Whether the writer can take a value from the key's previous row.
    pub fills_gaps: bool,
    positions: HashMap<String, usize>,
}

#[derive(Debug)]
pub(super) struct Column {
    pub field: Field,
    /// For messages without a schema.
    pub wire: Wire,
    pub is_key: bool,
    pub is_partition: bool,
    /// `--column` has chosen its type.
    pub is_pinned: bool,
    pub is_untyped: bool,
    /// Stands in for a value that a NOT NULL column must have, but that nobody will see.
    pub filler: Option<String>,
}

/// What a table does with the values of a row that is taken back.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Retractions {
    /// Nothing, so an update needs no row from before it.
    ByKey,
    /// Compares `sequence.field`.
    BySequence,
    /// Puts them in its changelog.
    Logged,
    /// Subtracts them, or has no key and refuses them.
    ByValue,
}

impl Target {
    pub(super) fn new(
        location: TableLocation,
        table: Option<Table>,
        spec: &TableSpec,
        dialect: Dialect,
        options: &ChangeOptions,
    ) -> Result<Self> {
        let Some(table) = table else {
            let (columns, positions, retractions) =
                (Vec::new(), HashMap::new(), Retractions::ByKey);
            return Ok(Self { location, table, columns, retractions, fills_gaps: true, positions });
        };
        table.check_support(Access::Write)?;
        if dialect != Dialect::Plain {
            check_takes_changes(&table)
                .map_err(|e| e.context(format!("table {}", table.name())))?;
        }
        let schema = table.schema();
        let earlier = (0..schema.id).map(|id| table.store().schemas().get(id));
        let earlier = earlier.collect::<Result<Vec<_>>>()?;
        let column = |field: &Field| {
            let is_pinned = spec.type_of(&field.name).is_some();
            let wire_of = |field: &Field| Wire::for_column(&field.data_type.kind, dialect, options);
            let earlier = earlier.iter().filter_map(|own| own.field_by_id(field.id));
            let is_key = schema.primary_keys.contains(&field.name);
            Column {
                wire: wire_of(field).after(earlier.filter(|_| !is_pinned).map(wire_of)),
                is_key,
                is_partition: schema.partition_keys.contains(&field.name),
                is_pinned,
                is_untyped: is_untyped(field),
                filler: (!is_key && !field.data_type.nullable).then(|| zero(&field.data_type.kind)),
                field: field.clone(),
            }
        };
        let is_deduplicate =
            matches!(table.store().options().merge.engine, MergeEngine::Deduplicate);
        Ok(Self {
            location,
            columns: schema.fields.iter().map(column).collect(),
            retractions: Retractions::of(&table),
            fills_gaps: is_deduplicate && !schema.primary_keys.is_empty(),
            positions: schema.fields.iter().map(|field| field.name.clone()).zip(0..).collect(),
            table: Some(table),
        })
    }

    /// The column that a message means by `name`, which is usually `guess`.
    #[inline]
    pub(super) fn position(&self, name: &str, guess: usize) -> Option<usize> {
        if self.columns.get(guess).is_some_and(|column| column.field.name == name) {
            return Some(guess);
        }
        let loosely = || find_field(name, &self.table.as_ref()?.schema().fields).ok();
        self.positions.get(name).copied().or_else(loosely)
    }
}

impl Retractions {
    fn of(table: &Table) -> Self {
        let (options, is_keyless) =
            (table.store().options(), table.schema().primary_keys.is_empty());
        match options.merge.engine {
            _ if options.rows.ignore_delete => Self::ByKey,
            _ if is_keyless => Self::ByValue,
            MergeEngine::Aggregation(_) => Self::ByValue,
            _ if !options.merge.sequence_columns.is_empty() => Self::BySequence,
            MergeEngine::Deduplicate if options.changelog.producer == ChangelogProducer::Input => {
                Self::Logged
            }
            _ => Self::ByKey,
        }
    }
}

fn check_takes_changes(table: &Table) -> Result<()> {
    let schema = table.schema();
    if table.store().options().rows.kind_column.is_some() {
        return Err(Error::invalid_argument(
            "option 'rowkind.field' would override the kinds of the change events",
        ));
    }
    match schema.partition_keys.iter().find(|name| !schema.primary_keys.contains(name)) {
        Some(name) if table.kind() == TableKind::FixedBucket => {
            Err(Error::invalid_argument(format!(
                "a change may not tell a row's old {name:?}, so the row could not be found; use \
                 'bucket' = '-1'"
            )))
        }
        _ => Ok(()),
    }
}

fn zero(kind: &TypeKind) -> String {
    match kind {
        TypeKind::Date | TypeKind::Timestamp(_) | TypeKind::TimestampLtz(_) => "1970-01-01".into(),
        TypeKind::Time(_) => "00:00".into(),
        TypeKind::Row(fields) => {
            let member = |field: &Field| (field.name.clone(), zero(&field.data_type.kind).into());
            Value::from(fields.iter().map(member).collect::<Map<_, _>>()).to_string()
        }
        _ if kind.is_nested() => "[]".into(),
        _ if kind.is_string() || kind.is_binary() => String::new(),
        _ => "0".into(),
    }
}
