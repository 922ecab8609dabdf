//! SQL's assignment of a value to a column. It rounds a decimal's fraction and cuts a time's, moves
//! between instants and the wall clock, and takes a ROW's members in order. The exact cast of all
//! writes follows, and refuses what still does not fit.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use alluvium_core::cast::cast_input;
use alluvium_core::{Error, Field, Result, TypeKind, excerpt};
use alluvium_write::ColumnDefaults;
use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray};
use arrow::compute::{CastOptions, cast, cast_with_options};
use arrow::datatypes::{DataType, Field as ArrowField, Int64Type, TimeUnit};
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::sql::sqlparser::ast::{Expr, Value};

use crate::error::external;
use crate::plan::Planner;
use crate::rows::plain_type;
use crate::syntax::call;
use crate::time_zone::TimeZone;

/// Converts an expression to one column's type, within a query.
#[derive(Debug)]
struct Assignment {
    name: String,
    field: Field,
    zone: TimeZone,
    /// Where a null stands for the default.
    defaults: Option<ColumnDefaults>,
    signature: Signature,
}

/// Lets a query call [`assigned`] for these columns.
pub(super) fn declare(planner: &mut Planner, fields: &[Field]) -> Result<()> {
    for (field, takes_default) in fields.iter().flat_map(|field| [(field, false), (field, true)]) {
        let function = Assignment {
            name: function_name(field, takes_default),
            defaults: takes_default
                .then(|| ColumnDefaults::new(std::slice::from_ref(field)))
                .transpose()?,
            field: field.clone(),
            zone: planner.relations.zone().clone(),
            signature: Signature::any(1, Volatility::Immutable),
        };
        planner.add_function(function.into())?;
    }
    Ok(())
}

/// The value as the column's. The word DEFAULT, and a null where `takes_default`, give its default.
pub(super) fn assigned(field: &Field, value: Expr, takes_default: bool) -> Expr {
    match value {
        Expr::Identifier(word)
            if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("DEFAULT") =>
        {
            call(&function_name(field, true), Expr::value(Value::Null))
        }
        value => call(&function_name(field, takes_default), value),
    }
}

fn function_name(field: &Field, takes_default: bool) -> String {
    format!("{}_column_{}", if takes_default { "insert" } else { "assign" }, field.id)
}

pub(super) fn assign_to(values: &ArrayRef, field: &Field, zone: &TimeZone) -> Result<ArrayRef> {
    assign(values, &field.data_type.kind, zone)
        .map_err(|error| error.context(format!("column {}", excerpt(&field.name))))
}

pub(crate) fn assign(values: &ArrayRef, kind: &TypeKind, zone: &TimeZone) -> Result<ArrayRef> {
    cast_input(&adapted(&cast(values, &plain_type(values.data_type()))?, kind, zone)?, kind)
}

fn adapted(values: &ArrayRef, kind: &TypeKind, zone: &TimeZone) -> Result<ArrayRef> {
    use DataType::{Date32, Decimal128, Decimal256, Float32, Float64, Timestamp, Utf8};
    let strictly = |values: &ArrayRef, to: &DataType| {
        cast_with_options(values, to, &CastOptions { safe: false, ..CastOptions::default() })
            .map_err(Error::invalid_input)
    };
    match (values.data_type(), kind) {
        (Decimal128(_, from) | Decimal256(_, from), &TypeKind::Decimal { scale, .. })
            if *from > scale as i8 =>
        {
            strictly(values, &Decimal128(38, scale as i8))
        }
        (Float32 | Float64, &TypeKind::Decimal { scale, .. }) => {
            strictly(values, &Decimal128(38, scale as i8))
        }
        (Utf8 | Date32 | Timestamp(_, None), TypeKind::TimestampLtz(_)) => {
            truncated(&strictly(values, &zone.labelled(&kind.to_arrow()))?, kind)
        }
        (
            &Timestamp(unit, Some(_)),
            TypeKind::Timestamp(_) | TypeKind::Date | TypeKind::Time(_),
        ) => {
            let per_second = 10i64.pow(digit_count(unit).into());
            let wall = |ticks: i64| {
                ticks.saturating_add(zone.offset_seconds(ticks.div_euclid(per_second)) * per_second)
            };
            adapted(&with_ticks(values, &Timestamp(unit, None), wall)?, kind, zone)
        }
        (Timestamp(..), TypeKind::Date | TypeKind::Time(_)) => {
            truncated(&strictly(values, &kind.to_arrow())?, kind)
        }
        _ if kind.is_nested() => with_adapted_members(values, kind, zone),
        _ => truncated(values, kind),
    }
}

/// Without the fractions of a second that a type has no digits for.
pub(crate) fn truncated(values: &ArrayRef, kind: &TypeKind) -> Result<ArrayRef> {
    let (unit, precision) = match (values.data_type(), kind) {
        (
            DataType::Timestamp(unit, _),
            &(TypeKind::Timestamp(precision) | TypeKind::TimestampLtz(precision)),
        ) => (*unit, precision),
        (DataType::Time32(unit) | DataType::Time64(unit), &TypeKind::Time(precision)) => {
            (*unit, precision.min(3))
        }
        _ => return Ok(values.clone()),
    };
    match 10i64.pow(digit_count(unit).saturating_sub(precision).into()) {
        1 => Ok(values.clone()),
        step => with_ticks(values, values.data_type(), |ticks| {
            ticks.wrapping_sub(ticks.rem_euclid(step))
        }),
    }
}

fn digit_count(unit: TimeUnit) -> u8 {
    match unit {
        TimeUnit::Second => 0,
        TimeUnit::Millisecond => 3,
        TimeUnit::Microsecond => 6,
        TimeUnit::Nanosecond => 9,
    }
}

fn with_ticks(values: &ArrayRef, to: &DataType, change: impl Fn(i64) -> i64) -> Result<ArrayRef> {
    let ticks =
        cast(values, &DataType::Int64)?.as_primitive::<Int64Type>().unary::<_, Int64Type>(change);
    let storage = if let DataType::Time32(_) = to { DataType::Int32 } else { DataType::Int64 };
    Ok(cast(&cast(&ticks, &storage)?, to)?)
}

fn with_adapted_members(values: &ArrayRef, kind: &TypeKind, zone: &TimeZone) -> Result<ArrayRef> {
    let (members, nulls) = (kind.members(), values.nulls().cloned());
    let field = |name: &str, column: &ArrayRef| {
        Arc::new(ArrowField::new(name, column.data_type().clone(), true))
    };
    Ok(match (values.data_type(), kind) {
        (DataType::List(_), TypeKind::Array(element)) => {
            let elements = adapted(values.as_list::<i32>().values(), &element.kind, zone)?;
            Arc::new(ListArray::try_new(
                field("element", &elements),
                values.as_list::<i32>().offsets().clone(),
                elements,
                nulls,
            )?)
        }
        (DataType::Map(..), TypeKind::Map(..) | TypeKind::Multiset(_)) => {
            let map = values.as_map();
            let [keys, items] = [(map.keys(), &members[0]), (map.values(), &members[1])]
                .map(|(column, member)| adapted(column, &member.kind, zone));
            let (keys, items) = (keys?, items?);
            let key_field = Arc::new(ArrowField::new("key", keys.data_type().clone(), false));
            let entries = StructArray::try_new(
                [key_field, field("value", &items)].into(),
                vec![keys, items],
                None,
            )?;
            let entries_field = ArrowField::new("entries", entries.data_type().clone(), false);
            Arc::new(MapArray::try_new(
                entries_field.into(),
                map.offsets().clone(),
                entries,
                nulls,
                false,
            )?)
        }
        (DataType::Struct(given), TypeKind::Row(wanted)) => {
            if given.len() != wanted.len() {
                return Err(Error::invalid_input(format!(
                    "a ROW of {} members cannot become {kind}",
                    given.len()
                )));
            }
            let by_name: Option<Vec<_>> = wanted
                .iter()
                .map(|member| values.as_struct().column_by_name(&member.name))
                .collect();
            let sources = by_name.unwrap_or_else(|| values.as_struct().columns().iter().collect());
            let columns = sources
                .into_iter()
                .zip(&members)
                .map(|(column, member)| adapted(column, &member.kind, zone));
            let columns = columns.collect::<Result<Vec<_>>>()?;
            let fields =
                wanted.iter().zip(&columns).map(|(member, column)| field(&member.name, column));
            Arc::new(StructArray::try_new(fields.collect(), columns, nulls)?)
        }
        _ => values.clone(),
    })
}

impl ScalarUDFImpl for Assignment {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> PlanResult<DataType> {
        Ok(self.field.data_type.kind.to_arrow())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> PlanResult<ColumnarValue> {
        let values = assign_to(&call.args[0].to_array(call.number_rows)?, &self.field, &self.zone);
        let filled = values.and_then(|values| {
            self.defaults.iter().try_fold(values, |values, defaults| defaults.fill(0, values))
        });
        filled.map(ColumnarValue::Array).map_err(external)
    }
}

impl PartialEq for Assignment {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Assignment {}

impl Hash for Assignment {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}
