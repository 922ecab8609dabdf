//! The Paimon table in which a [state](super::state) keeps its rows.
//!
//! A key cannot be null, so a key column that may be is stored as a flag and a value.

use std::sync::Arc;

use alluvium::{Table, TableLocation};
use alluvium_connectors::QueryPosition;
use alluvium_core::cast::keeps_values;
use alluvium_core::{
    Alteration, Error, ErrorKind, Field, Result, RowKind, TableDefinition, TypeKind, quoted_name,
};
use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::is_null;
use arrow::compute::kernels::zip::zip;
use arrow::datatypes::{DataType, Field as ArrowField, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::datasource::provider_as_source;
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::{
    Case, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, ident, lit, when,
};

use super::lowering::lower;
use super::output::Output;
use super::relation::Relation;
use crate::error::own;
use crate::provider::Role;
use crate::types::assignment::assign_to;
use crate::types::plain_types::plain_type;
use crate::types::time_zone::TimeZone;
use crate::{PaimonTable, Rows};

const FLAG_SUFFIX: &str = "#is-null";
const COMMIT_USER: &str = "state";

/// The columns of a state's rows.
#[derive(Debug)]
pub(super) struct Shape {
    pub schema: SchemaRef,
    /// The table's name for each.
    pub stored_names: Vec<String>,
    /// So many of the first columns are the key.
    pub key_count: usize,
    /// So many of those, again the first, may be null.
    pub nullable_key_count: usize,
    /// The stored columns that tell rows apart, if the key does not stay with a row.
    pub identity: Option<Vec<String>>,
}

#[derive(Debug)]
pub(super) struct StateTable {
    /// Its rows, under the names of the shape.
    pub read: LogicalPlan,
    /// The same, under names of its own.
    pub stored: Arc<Relation>,
    pub output: Output,
    encoder: Encoder,
}

/// Turns rows of a shape into those of its table.
#[derive(Debug)]
struct Encoder {
    fields: Vec<Field>,
    nullable_key_count: usize,
    zone: TimeZone,
}

fn kind_of(data_type: &DataType) -> Result<TypeKind> {
    Ok(Field::from_arrow(&ArrowField::new("", plain_type(data_type), true))?.data_type.kind)
}

/// Whether a table gives such values back as they were.
pub(super) fn is_value_type(data_type: &DataType) -> bool {
    kind_of(data_type).is_ok() && !matches!(data_type, DataType::Null | DataType::Time64(_))
}

/// Whether a table also tells them apart as a GROUP BY does.
pub(super) fn is_key_type(data_type: &DataType) -> bool {
    is_value_type(data_type) && !data_type.is_nested() && !data_type.is_floating()
}

/// A key column as it is stored: whether each value is null, and the value or a stand-in.
pub(super) fn key_columns(values: &ArrayRef) -> Result<[ArrayRef; 2]> {
    let flags = is_null(values)?;
    let stand_in = ScalarValue::new_default(values.data_type())
        .and_then(|own| own.to_scalar())
        .map_err(own)?;
    let filled = zip(&flags, &stand_in, values)?;
    Ok([Arc::new(flags), filled])
}

/// The names of the value and the flag, if the expression reads a stored key column.
pub(super) fn as_nullable_key(expression: &Expr) -> Option<(&str, &str)> {
    let Expr::Case(Case { expr: None, when_then_expr, else_expr: Some(value) }) = expression else {
        return None;
    };
    let [(flag, null)] = &when_then_expr[..] else { return None };
    let value = &value.try_as_col()?.name;
    let flag = &flag.try_as_col()?.name;
    (null.as_literal()?.is_null() && *flag == flag_name(value)).then_some((value, flag))
}

/// A table's name for a column of a plan, which must not be confused with that.
pub(super) fn stored_name(name: &str) -> String {
    name.trim_start_matches('#').into()
}

fn flag_name(key: &str) -> String {
    format!("{key}{FLAG_SUFFIX}")
}

pub(super) fn is_flag(name: &str) -> bool {
    name.ends_with(FLAG_SUFFIX)
}

impl Shape {
    /// One whose key may be null, and whose table has the same names.
    pub(super) fn keyed(schema: SchemaRef, key_count: usize) -> Self {
        let names = schema.fields().iter().map(|own| stored_name(own.name()));
        Self {
            stored_names: names.collect(),
            schema,
            key_count,
            nullable_key_count: key_count,
            identity: None,
        }
    }
}

impl StateTable {
    pub(super) fn open(
        name: &str,
        location: &TableLocation,
        shape: &Shape,
        zone: &TimeZone,
    ) -> Result<Self> {
        let table = match location.find()? {
            Some(table) => fitted(table, location, shape)?,
            None => match location.create(definition(shape)?) {
                // Another copy of the job was quicker. One of the two stops at its first commit.
                Err(error) if error.kind() == ErrorKind::AlreadyExists => location.open()?,
                created => created?,
            },
        };
        let mut provider = PaimonTable::new(table.clone())?.in_zone(zone).in_role(Role::Followed);
        provider.identity.clone_from(&shape.identity);
        let read = read(name, provider, shape).map_err(own)?;
        Ok(Self {
            stored: lower(&read).map_err(|obstacle| own(obstacle.into_failure()))?,
            encoder: Encoder {
                fields: table.schema().fields.clone(),
                nullable_key_count: shape.nullable_key_count,
                zone: zone.clone(),
            },
            output: Output::open(table, COMMIT_USER)?,
            read,
        })
    }

    /// Without kinds, the rows are inserts.
    pub(super) fn write(&mut self, rows: &RecordBatch, kinds: Option<&[RowKind]>) -> Result<()> {
        self.output.write(&self.encoder.encode(rows)?, kinds)
    }

    pub(super) fn overwrite(&mut self, rows: Rows, position: QueryPosition) -> Result<()> {
        self.output.overwrite(rows.map(|batch| self.encoder.encode(&batch?)), position)
    }
}

/// Only a state of [arrivals](super::arrivals) keeps its name when its shape changes. Its rows cannot
/// be computed again, so it is widened where that will do, and never replaced unasked.
fn fitted(table: Table, location: &TableLocation, shape: &Shape) -> Result<Table> {
    let refusal = || {
        Error::invalid_argument(
            "the columns of its lookup join or of its ranking by PROCTIME() no longer fit the rows \
             that it has stored; pass ⟨rebuild⟩ to take all rows as if they came now",
        )
    };
    let stored = table.schema();
    let wanted = definition(shape)?.into_schema(0)?;
    if (stored.fields.len(), &stored.primary_keys) != (wanted.fields.len(), &wanted.primary_keys) {
        return Err(refusal());
    }
    let mut widening = None::<Alteration>;
    for (old, new) in stored.fields.iter().zip(&wanted.fields) {
        let [old_kind, new_kind] = [old, new].map(|own| &own.data_type.kind);
        if old.name == new.name && old_kind == new_kind {
            continue;
        }
        let is_key = stored.primary_keys.contains(&old.name);
        if old.name != new.name || is_key || !keeps_values(old_kind, new_kind) {
            return Err(refusal());
        }
        let name = quoted_name(&new.name);
        widening = Some(widening.unwrap_or_default().retype_column(name, new_kind.clone()));
    }
    let Some(widening) = widening else { return Ok(table) };
    location.alter(&widening)?;
    location.open()
}

fn definition(shape: &Shape) -> Result<TableDefinition> {
    let mut fields = Vec::new();
    let mut key = Vec::new();
    for (index, field) in shape.schema.fields().iter().enumerate() {
        let name = &*shape.stored_names[index];
        if index < shape.nullable_key_count {
            fields.push(Field::new(0, flag_name(name), TypeKind::Boolean.not_null()));
            key.push(flag_name(name));
        }
        if index < shape.key_count {
            key.push(name.into());
        }
        fields.push(Field::new(0, name, kind_of(field.data_type())?.nullable()));
    }
    // The query above is at most a few snapshots behind, unless it keeps failing.
    Ok(TableDefinition::new(fields)
        .primary_key(key)
        .option("bucket", "1")
        .option("snapshot.num-retained.max", "20"))
}

/// The inverse of [`Encoder::encode`].
fn read(name: &str, table: PaimonTable, shape: &Shape) -> PlanResult<LogicalPlan> {
    let source = provider_as_source(Arc::new(table));
    let scan = LogicalPlanBuilder::scan(format!("state_{name}"), source, None)?;
    let mut values = Vec::new();
    for (index, field) in shape.schema.fields().iter().enumerate() {
        let stored = &*shape.stored_names[index];
        let mut value = ident(stored);
        if index < shape.nullable_key_count {
            let null = lit(ScalarValue::try_new_null(&value.get_type(scan.schema())?)?);
            value = when(ident(flag_name(stored)), null).otherwise(value)?;
        }
        values.push(value.cast_to(field.data_type(), scan.schema())?.alias(field.name()));
    }
    scan.project(values)?.build()
}

impl Encoder {
    fn encode(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let mut stored = Vec::new();
        for (index, values) in rows.columns().iter().enumerate() {
            if index < self.nullable_key_count {
                let field = &self.fields[stored.len() + 1];
                stored.extend(key_columns(&assign_to(values, field, &self.zone)?)?);
            } else {
                stored.push(assign_to(values, &self.fields[stored.len()], &self.zone)?);
            }
        }
        Ok(RecordBatch::try_from_iter(self.fields.iter().map(|own| &own.name).zip(stored))?)
    }
}
