//! Conversions between flat types.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, make_array};
use arrow::compute::cast;
use arrow::compute::kernels::cmp::distinct;
use arrow::datatypes::{DataType as ArrowType, TimeUnit};
use arrow::util::display::array_value_to_string;

use super::{cannot_convert, text};
use crate::{Error, Result, TypeKind, excerpt};

const JULIAN_DAY_OF_EPOCH: i128 = 2_440_588;
const NANOS_PER_DAY: i128 = 86_400_000_000_000;

pub(super) fn convert(array: &ArrayRef, to: &TypeKind) -> Result<ArrayRef> {
    use ArrowType::{
        Binary, Boolean, Date32, Date64, FixedSizeBinary, Time32, Time64, Timestamp, Utf8,
    };
    let target = to.to_arrow();
    match (array.data_type(), &target) {
        (FixedSizeBinary(12), Timestamp(unit, _)) => retype(&from_int96(array, *unit, to)?, target),
        // Zones are labels on the same ticks. A timestamp without one counts as UTC.
        (Timestamp(from_unit, _), Timestamp(..) | Date32) => {
            let unzoned = retype(array, Timestamp(*from_unit, None))?;
            let unzoned_target = match &target {
                Timestamp(unit, _) => Timestamp(*unit, None),
                other => other.clone(),
            };
            retype(&exactly(&unzoned, &unzoned_target, to)?, target)
        }
        (Date32 | Date64, Date32 | Timestamp(..)) => {
            convert(&cast(array, &Timestamp(TimeUnit::Millisecond, None))?, to)
        }
        (Time32(_) | Time64(_), Time32(_)) => exactly(array, &target, to).map_err(|error| {
            error.context("Paimon keeps times of day to the millisecond, so round them first")
        }),
        (Binary, Utf8) => exactly(array, &target, to),
        // A float's shortest digits are what its author wrote; its binary expansion is not.
        (from, target) if from.is_floating() && target.is_numeric() && !target.is_floating() => {
            text::parse_column(cast(array, &Utf8)?.as_string(), to)
        }
        (ArrowType::Float64, ArrowType::Float32) => {
            text::parse_column(cast(array, &Utf8)?.as_string(), to)
        }
        (from, target) if from.is_numeric() && target.is_floating() && !from.is_integer() => {
            Ok(cast(array, target)?)
        }
        (from, target) if from.is_numeric() && target.is_numeric() => exactly(array, target, to),
        (from, Utf8) if from.is_integer() || *from == Boolean => Ok(cast(array, &Utf8)?),
        _ => Err(cannot_convert(array, to)),
    }
}

/// Casts there and back, and blames the first value that does not return.
fn exactly(array: &ArrayRef, target: &ArrowType, to: &TypeKind) -> Result<ArrayRef> {
    let converted = cast(array, target).map_err(|_| cannot_convert(array, to))?;
    let returned = cast(&converted, array.data_type()).map_err(|_| cannot_convert(array, to))?;
    match distinct(array, &returned)?.values().set_indices().next() {
        None => Ok(converted),
        Some(row) => Err(does_not_fit(array, row, to)),
    }
}

pub(super) fn does_not_fit(array: &dyn Array, row: usize, to: &TypeKind) -> Error {
    let value = array_value_to_string(array, row).unwrap_or_default();
    Error::invalid_input(format!("{} does not fit {to}", excerpt(&value))).at_row(row)
}

fn retype(array: &ArrayRef, target: ArrowType) -> Result<ArrayRef> {
    Ok(make_array(array.to_data().into_builder().data_type(target).build()?))
}

/// Parquet's INT96 arrives as its twelve bytes, because Arrow's own conversion wraps after 2262.
fn from_int96(array: &ArrayRef, unit: TimeUnit, to: &TypeKind) -> Result<ArrayRef> {
    let nanos_per_tick = text::nanos_per_tick(unit);
    let ticks = |(row, value): (usize, Option<&[u8]>)| {
        let Some((nanos, day)) = value.and_then(|v| v.first_chunk().zip(v.last_chunk())) else {
            return Ok(None);
        };
        let days = i128::from(i32::from_le_bytes(*day)) - JULIAN_DAY_OF_EPOCH;
        let nanos = days * NANOS_PER_DAY + i128::from(i64::from_le_bytes(*nanos));
        text::to_ticks(nanos, nanos_per_tick).map(Some).map_err(|cause| {
            Error::invalid_input(format!("a timestamp does not fit {to}: {cause}")).at_row(row)
        })
    };
    let values = array.as_fixed_size_binary().iter().enumerate().map(ticks);
    Ok(Arc::new(values.collect::<Result<Int64Array>>()?))
}
