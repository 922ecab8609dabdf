//! A sum of floats from which a value can be taken away again.
//!
//! `1e20 + 1 - 1e20` is 0 in floats. Every finite float is an integer times a power of two, so the sum is
//! kept as a long integer, and rounded only when it is read.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, Float64Array};
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use datafusion::common::{ScalarValue, exec_datafusion_err};
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::{
    Accumulator, ColumnarValue, Expr, Volatility, create_udaf, create_udf,
};
use num_bigint::{BigInt, Sign};

const FRACTION_BIT_COUNT: u32 = 52;
/// The least float is two to this power.
const LEAST_EXPONENT: i64 = -1074;

/// It is stored as its counts and its exponent in 8 bytes each, and then its mantissa, all little-endian.
#[derive(Debug, Default)]
struct ExactSum {
    /// How many values are NaN, infinity, and minus infinity.
    counts: [i64; 3],
    /// The finite values add up to `mantissa` times two to the power of `exponent`.
    exponent: i64,
    mantissa: BigInt,
}

/// The aggregate of floats that each count `weight` times.
pub(super) fn of(value: Expr, weight: Expr) -> Expr {
    let function = create_udaf(
        "exact_sum",
        vec![DataType::Float64, DataType::Int64],
        DataType::Binary.into(),
        Volatility::Immutable,
        Arc::new(|_| Ok(Box::<ExactSum>::default())),
        vec![DataType::Binary].into(),
    );
    function.call(vec![value, weight])
}

/// The sum of two sums, of which null is the empty one.
pub(super) fn added(first: Expr, second: Expr) -> Expr {
    let add = |arguments: &[ColumnarValue]| {
        let arrays = ColumnarValue::values_to_arrays(arguments)?;
        let both = |row| {
            let mut sum = ExactSum::default();
            sum.merge_batch(&[arrays[0].slice(row, 1)])?;
            sum.merge_batch(&[arrays[1].slice(row, 1)])?;
            Ok(Some(sum.to_bytes()))
        };
        let sums = (0..arrays[0].len()).map(both).collect::<PlanResult<BinaryArray>>()?;
        Ok(ColumnarValue::Array(Arc::new(sums)))
    };
    let types = vec![DataType::Binary; 2];
    create_udf("add_exact_sums", types, DataType::Binary, Volatility::Immutable, Arc::new(add))
        .call(vec![first, second])
}

/// The float that is nearest to a sum.
pub(super) fn rounded(sum: Expr) -> Expr {
    let round = |arguments: &[ColumnarValue]| {
        let arrays = ColumnarValue::values_to_arrays(arguments)?;
        let float = |bytes| ExactSum::from_bytes(bytes).map(|own| own.to_float());
        let floats = arrays[0].as_binary::<i32>().iter().map(|own| own.map(float).transpose());
        Ok(ColumnarValue::Array(Arc::new(floats.collect::<PlanResult<Float64Array>>()?)))
    };
    let types = vec![DataType::Binary];
    create_udf("round_exact_sum", types, DataType::Float64, Volatility::Immutable, Arc::new(round))
        .call(vec![sum])
}

impl ExactSum {
    fn add_float(&mut self, value: f64, weight: i64) {
        if !value.is_finite() {
            let index = if value.is_nan() { 0 } else { 1 + usize::from(value < 0.0) };
            self.counts[index] += weight;
            return;
        }
        let bits = value.abs().to_bits();
        let biased = (bits >> FRACTION_BIT_COUNT) as i64;
        let leading_bit = u64::from(biased > 0) << FRACTION_BIT_COUNT;
        let mantissa = i128::from(bits % (1 << FRACTION_BIT_COUNT) + leading_bit);
        let factor = i128::from(if value < 0.0 { -weight } else { weight });
        self.add_finite((mantissa * factor).into(), (biased - 1).max(0) + LEAST_EXPONENT);
    }

    fn add_finite(&mut self, mantissa: BigInt, exponent: i64) {
        if mantissa.sign() == Sign::NoSign {
            return;
        }
        if exponent < self.exponent {
            self.mantissa <<= self.exponent - exponent;
            self.exponent = exponent;
        }
        self.mantissa += mantissa << (exponent - self.exponent);
    }

    fn to_float(&self) -> f64 {
        match self.counts {
            [0, 0, 0] => {}
            [0, _, 0] => return f64::INFINITY,
            [0, 0, _] => return f64::NEG_INFINITY,
            _ => return f64::NAN,
        }
        let magnitude = self.mantissa.magnitude();
        let dropped_count = magnitude.bits().saturating_sub(64);
        let leading = (magnitude >> dropped_count).iter_u64_digits().next().unwrap_or(0);
        // The last bit stands for the dropped ones, so that the conversion sees no false tie.
        let is_inexact = magnitude.trailing_zeros().is_some_and(|own| own < dropped_count);
        let exponent = (self.exponent + dropped_count as i64) as i32;
        // The whole power may be no float, though the result is one.
        let [first, second] = [exponent / 2, exponent - exponent / 2].map(|own| 2f64.powi(own));
        let value = (leading | u64::from(is_inexact)) as f64 * first * second;
        if self.mantissa.sign() == Sign::Minus { -value } else { value }
    }

    fn to_bytes(&self) -> Vec<u8> {
        let numbers = self.counts.iter().chain([&self.exponent]);
        numbers
            .flat_map(|own| own.to_le_bytes())
            .chain(self.mantissa.to_signed_bytes_le())
            .collect()
    }

    fn from_bytes(bytes: &[u8]) -> PlanResult<Self> {
        let [nan, positive, negative, exponent, ..] = *bytes.as_chunks().0 else {
            return Err(exec_datafusion_err!("a stored sum is cut short"));
        };
        Ok(Self {
            counts: [nan, positive, negative].map(i64::from_le_bytes),
            exponent: i64::from_le_bytes(exponent),
            mantissa: BigInt::from_signed_bytes_le(&bytes[4 * size_of::<i64>()..]),
        })
    }
}

impl Accumulator for ExactSum {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> PlanResult<()> {
        let weights = arguments[1].as_primitive::<Int64Type>().values();
        for (value, &weight) in arguments[0].as_primitive::<Float64Type>().iter().zip(weights) {
            self.add_float(value.unwrap_or(0.0), weight);
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> PlanResult<()> {
        for bytes in states[0].as_binary::<i32>().iter().flatten() {
            let other = Self::from_bytes(bytes)?;
            for (count, added) in self.counts.iter_mut().zip(other.counts) {
                *count += added;
            }
            self.add_finite(other.mantissa, other.exponent);
        }
        Ok(())
    }

    fn evaluate(&mut self) -> PlanResult<ScalarValue> {
        Ok(ScalarValue::Binary(Some(self.to_bytes())))
    }

    fn state(&mut self) -> PlanResult<Vec<ScalarValue>> {
        Ok(vec![self.evaluate()?])
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.mantissa.bits() as usize / 8
    }
}
