//! What a message's schema says of a row: its columns' types, and how their values are written.

use std::collections::HashMap;
use std::sync::Arc;

use alluvium_core::{Error, Field, Result, TypeKind, excerpt};
use indexmap::IndexMap;
use parking_lot::Mutex;

use super::wire::Wire;
use super::{connect, mysql};
use crate::cdc::event::{Backfill, SourceColumn, SourceSchema};
use crate::cdc::value::{Members, Value};
use crate::cdc::widening::decimal;

const MAX_CACHED_SIZE_BYTES: usize = 4 << 20;
/// Debezium's flattened rows have it in place of an operation.
pub(super) const DELETED_MARK: &str = "__deleted";

#[derive(Debug, Default)]
pub(super) struct Layout {
    pub schema: Arc<SourceSchema>,
    wires: IndexMap<String, Wire>,
}

/// What a schema says of one column, or of a member within one.
#[derive(Debug, Clone)]
pub(super) struct Declared {
    pub column: SourceColumn,
    pub wire: Wire,
}

/// The part of a JSON message that describes its columns.
#[derive(Debug, Clone, Copy)]
pub(super) enum SchemaText<'a> {
    /// Kafka Connect's schema of a change event.
    Envelope(&'a str),
    /// Kafka Connect's schema of a row.
    Row(&'a str),
    /// Canal's `mysqlType`.
    Mysql(&'a str),
}

/// Every JSON message repeats its schema, which is most of its size.
#[derive(Debug, Default)]
pub(super) struct LayoutCache(Mutex<Cached>);

#[derive(Debug, Default)]
struct Cached {
    layouts: HashMap<Box<str>, Arc<Layout>>,
    size_bytes: usize,
}

impl Layout {
    pub(super) fn new(columns: IndexMap<String, Declared>) -> Self {
        let mut schema = SourceSchema::new();
        let mut wires = IndexMap::new();
        for (name, Declared { column, wire }) in columns {
            if name != DELETED_MARK {
                schema.insert(name.clone(), column);
                wires.insert(name, wire);
            }
        }
        Self { schema: Arc::new(schema), wires }
    }

    /// Gives a row's values their declared types.
    pub(super) fn read(&self, row: &mut Members) -> Result<()> {
        for (index, (name, value)) in row.iter_mut().enumerate() {
            let in_order = self.wires.get_index(index).filter(|(own, _)| *own == name);
            let wire = in_order.map(|(_, wire)| wire).or_else(|| self.wires.get(&**name));
            if let Some(wire) = wire.filter(|wire| !matches!(wire, Wire::Plain)) {
                *value = wire.read(std::mem::take(value)).map_err(in_column(name))?;
            }
        }
        Ok(())
    }
}

pub(super) fn in_column(name: &str) -> impl Fn(Error) -> Error {
    move |error| error.context(format!("column {}", excerpt(name)))
}

impl Declared {
    pub(super) fn new(kind: TypeKind, wire: Wire) -> Self {
        let column = SourceColumn {
            kind,
            is_open: false,
            backfill: Backfill::default(),
            may_have_computed_default: false,
            former_names: Vec::new(),
        };
        Self { column, wire }
    }

    pub(super) fn open(kind: TypeKind, wire: Wire) -> Self {
        let mut declared = Self::new(kind, wire);
        declared.column.is_open = true;
        declared
    }

    /// Text keeps a decimal that is too wide for Paimon's, or of no fixed scale.
    pub(super) fn decimal(precision_and_scale: Option<(usize, usize)>, wire: Wire) -> Self {
        match precision_and_scale.and_then(|(precision, scale)| decimal(precision, scale)) {
            Some(kind) => Self::new(kind, wire),
            None => Self::open(TypeKind::STRING, wire),
        }
    }

    pub(super) fn array(element: Self) -> Self {
        let kind = TypeKind::Array(element.column.kind.nullable().into());
        let mut array = Self::new(kind, Wire::array(element.wire));
        array.column.is_open = element.column.is_open;
        array
    }

    pub(super) fn map(key: Self, value: Self) -> Self {
        let kinds = [key.column.kind, value.column.kind].map(|kind| kind.nullable().into());
        let [key_kind, value_kind] = kinds;
        Self::new(TypeKind::Map(key_kind, value_kind), Wire::map(key.wire, value.wire))
    }

    /// Paimon has no ROW without members.
    pub(super) fn row(members: IndexMap<String, Self>) -> Self {
        if members.is_empty() {
            return Self::new(TypeKind::STRING, Wire::Plain);
        }
        let field =
            |(name, own): (&String, &Self)| Field::new(0, name, own.column.kind.clone().nullable());
        let kind = TypeKind::Row(members.iter().map(field).collect());
        Self::new(kind, Wire::row(members.into_iter().map(|(name, own)| (name, own.wire))))
    }

    /// Notes what earlier rows hold if the column is added. `default` is written as its values are.
    pub(super) fn with_default(mut self, default: Option<Value>, is_required: bool) -> Self {
        let default = default.filter(|value| *value != Value::Null);
        self.column.backfill = match default.map(|value| self.wire.read(value)) {
            Some(Ok(value)) => Backfill::constant(value.to_string()),
            None if !is_required => Backfill::default(),
            _ => Backfill::UNKNOWN,
        };
        self
    }
}

impl<'a> SchemaText<'a> {
    pub(super) fn text(self) -> &'a str {
        let (Self::Envelope(text) | Self::Row(text) | Self::Mysql(text)) = self;
        text
    }
}

impl LayoutCache {
    pub(super) fn get(&self, schema: SchemaText) -> Result<Arc<Layout>> {
        if let Some(known) = self.0.lock().layouts.get(schema.text()) {
            return Ok(known.clone());
        }
        let layout = Arc::new(Layout::new(match schema {
            SchemaText::Envelope(text) => connect::envelope_columns(text)?,
            SchemaText::Row(text) => connect::row_columns(text)?,
            SchemaText::Mysql(text) => mysql::columns(text)?,
        }));
        let mut cached = self.0.lock();
        if cached.size_bytes > MAX_CACHED_SIZE_BYTES {
            *cached = Cached::default();
        }
        cached.size_bytes += schema.text().len();
        Ok(cached.layouts.entry(schema.text().into()).or_insert(layout).clone())
    }
}
