//! Functions that give numbers.

use std::sync::Arc;

use alluvium_core::{Error, Result};
use arrow::array::{Array, ArrayRef, AsArray, Int32Array, Int64Array};
use arrow::datatypes::{DataType, FieldRef, Int64Type};
use datafusion::error::Result as PlanResult;
use datafusion::functions::math;
use datafusion::logical_expr::{
    ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};

use super::{Call, Entry, exactly};

pub(super) const FUNCTIONS: [Entry; 4] = [
    ("null_if_negative", [1, 1], |_| Ok(DataType::Int64), null_if_negative),
    ("average", [2, 2], average_type, average),
    ("cardinality", [1, 1], |_| Ok(DataType::Int32), cardinality),
    ("not_negative", [1, 1], |_| Ok(DataType::Int64), not_negative),
];

fn average_type(types: &[DataType]) -> Result<DataType> {
    Ok(match types[0] {
        DataType::Decimal128(_, scale) => DataType::Decimal128(38, scale.max(6)),
        ref sum if sum.is_integer() => DataType::Int64,
        _ => DataType::Float64,
    })
}

/// Takes a sum and its count, into which AVG is respelled. A mean of integers is cut to an integer.
fn average(call: &Call) -> Result<ArrayRef> {
    use arrow::compute::kernels::{cmp, numeric};
    let counts = call.integers(1)?;
    let counts = arrow::compute::nullif(&counts, &cmp::eq(&counts, &Int64Array::new_scalar(0))?)?;
    // A quotient of decimals has four more digits, and the last cast rounds them away.
    let [sum_type, count_type] = match *call.result_type {
        DataType::Decimal128(_, scale) => {
            [DataType::Decimal256(60, scale), DataType::Decimal256(19, 0)]
        }
        ref other => [other.clone(), other.clone()],
    };
    let quotient = numeric::div(&call.converted(0, &sum_type)?, &exactly(&counts, &count_type)?)?;
    exactly(&quotient, call.result_type)
}

/// It counts the outermost elements.
fn cardinality(call: &Call) -> Result<ArrayRef> {
    let values = &call.arguments[0];
    let counts: ArrayRef = match values.as_map_opt() {
        Some(maps) => {
            let counts = maps.offsets().lengths().map(|own| own as i32).collect();
            Arc::new(Int32Array::new(counts, maps.nulls().cloned()))
        }
        None if values.data_type().is_null() => values.clone(),
        None if values.data_type().is_list() => arrow::compute::kernels::length::length(values)?,
        None => return Err(Error::invalid_argument("CARDINALITY takes an ARRAY or a MAP")),
    };
    exactly(&counts, &DataType::Int32)
}

fn null_if_negative(call: &Call) -> Result<ArrayRef> {
    Ok(Arc::new(call.integers(0)?.unary_opt::<_, Int64Type>(|own| (own >= 0).then_some(own))))
}

fn not_negative(call: &Call) -> Result<ArrayRef> {
    Ok(Arc::new(call.integers(0)?.unary::<_, Int64Type>(|own| own.max(0))))
}

pub(super) fn roundings() -> [ScalarUDF; 2] {
    let signature = Signature::user_defined(Volatility::Immutable);
    [math::floor(), math::ceil()]
        .map(|inner| Rounding { inner, signature: signature.clone() }.into())
}

/// FLOOR or CEIL that leaves an integer as it is, where DataFusion's makes a float of it.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Rounding {
    inner: Arc<ScalarUDF>,
    signature: Signature,
}

impl ScalarUDFImpl for Rounding {
    fn name(&self) -> &str {
        self.inner.name()
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, types: &[DataType]) -> PlanResult<Vec<DataType>> {
        let [own] = datafusion::common::utils::take_function_args(self.name(), types)?;
        let is_kept = own.is_numeric() && *own != DataType::Float16;
        Ok(vec![if is_kept { own.clone() } else { DataType::Float64 }])
    }

    fn return_type(&self, types: &[DataType]) -> PlanResult<DataType> {
        if types[0].is_integer() { Ok(types[0].clone()) } else { self.inner.return_type(types) }
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> PlanResult<FieldRef> {
        match &call.arg_fields[0] {
            own if own.data_type().is_integer() => Ok(own.clone()),
            _ => self.inner.return_field_from_args(call),
        }
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> PlanResult<ColumnarValue> {
        if call.return_type().is_integer() {
            return Ok(call.args.remove(0));
        }
        self.inner.invoke_with_args(call)
    }
}
