use alluvium_core::{Datum, Result};
use arrow::array::{Array, AsArray, PrimitiveArray, downcast_primitive_array};
use arrow::compute::{
    max, max_binary, max_boolean, max_string, min, min_binary, min_boolean, min_string,
};
use arrow::datatypes::{ArrowPrimitiveType, DataType as ArrowType};

/// What is known of one column of a file.
#[derive(Debug, Clone, Default)]
pub(crate) struct ColumnBounds {
    pub range: Option<(Datum, Datum)>,
    pub null_count: Option<i64>,
}

/// Gathers a column's bounds from its values, for the formats whose encoders do not.
#[derive(Debug, Clone, Default)]
pub(crate) struct BoundsCollector {
    range: Option<(Datum, Datum)>,
    null_count: i64,
}

impl BoundsCollector {
    pub(crate) fn of(values: &dyn Array) -> Result<Self> {
        Ok(Self { range: range_of(values)?, null_count: values.null_count() as i64 })
    }

    pub(crate) fn merge(&mut self, other: Self) {
        self.null_count += other.null_count;
        let widen =
            |all: (Datum, Datum), next: (Datum, Datum)| (all.0.min(next.0), all.1.max(next.1));
        self.range = self.range.take().into_iter().chain(other.range).reduce(widen);
    }

    /// Readers disagree on where NaN sorts, so a column with one keeps no range.
    pub(crate) fn bounds(&self) -> ColumnBounds {
        let range = self.range.clone().filter(|(_, max)| !max.is_nan());
        ColumnBounds { range, null_count: Some(self.null_count) }
    }
}

fn range_of(values: &dyn Array) -> Result<Option<(Datum, Datum)>> {
    let bytes = |(min, max): (&[u8], &[u8])| (Datum::Bytes(min.into()), Datum::Bytes(max.into()));
    Ok(downcast_primitive_array! {
        values => primitive_range(values)?,
        ArrowType::Boolean => {
            let values = values.as_boolean();
            min_boolean(values).map(Datum::Boolean).zip(max_boolean(values).map(Datum::Boolean))
        }
        ArrowType::Utf8 => {
            let values = values.as_string::<i32>();
            min_string(values).map(str::as_bytes).zip(max_string(values).map(str::as_bytes)).map(bytes)
        }
        ArrowType::Binary => {
            let values = values.as_binary::<i32>();
            min_binary(values).zip(max_binary(values)).map(bytes)
        }
        _ => None,
    })
}

fn primitive_range<T: ArrowPrimitiveType>(
    values: &PrimitiveArray<T>,
) -> Result<Option<(Datum, Datum)>> {
    let Some(ends) = min(values).zip(max(values)) else { return Ok(None) };
    let ends = PrimitiveArray::<T>::from_iter_values([ends.0, ends.1])
        .with_data_type(values.data_type().clone());
    let (first, second) = (Datum::from_array(&ends, 0)?, Datum::from_array(&ends, 1)?);
    // Arrow puts a NaN with its sign bit set first, and Paimon last.
    Ok(Some(if first <= second { (first, second) } else { (second, first) }))
}
