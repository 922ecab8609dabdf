//! `sum` and `product`. As in Java, an integer that overflows is an error, and a decimal null.

use std::sync::Arc;

use alluvium_core::{Error, Result};
use arrow::array::{Array, ArrayRef, ArrowNativeTypeOp, AsArray, PrimitiveArray};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type,
    Int32Type, Int64Type, i256,
};

use super::skipping_nulls;
use crate::engine::fold::{ColumnFold, Function};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Operation {
    Sum,
    Product,
}

/// `combine` applies the operation, or with `true` its inverse.
struct Arithmetic<'a, T: ArrowPrimitiveType, C> {
    inputs: &'a PrimitiveArray<T>,
    operation: Operation,
    combine: C,
}

pub(super) fn apply(operation: Operation, fold: &ColumnFold) -> Result<ArrayRef> {
    let inputs = fold.inputs()?;
    macro_rules! run {
        ($type:ty, $combine:expr) => {
            fold.run(Arithmetic {
                inputs: inputs.as_primitive::<$type>(),
                operation,
                combine: $combine,
            })
        };
    }
    match *inputs.data_type() {
        DataType::Int8 => run!(Int8Type, integers),
        DataType::Int16 => run!(Int16Type, integers),
        DataType::Int32 => run!(Int32Type, integers),
        DataType::Int64 => run!(Int64Type, integers),
        DataType::Float32 => run!(Float32Type, floats),
        DataType::Float64 => run!(Float64Type, floats),
        DataType::Decimal128(precision, scale) => {
            let decimals = Decimals {
                limit: 10_u128.pow(precision.into()),
                one: i256::from_i128(10_i128.pow(scale as u32)),
            };
            run!(Decimal128Type, |operation, is_inverse, left, right| decimals
                .combine(operation, is_inverse, left, right))
        }
        ref other => Err(Error::internal(format!("{other} is not a number"))),
    }
}

impl<T, C> Function for Arithmetic<'_, T, C>
where
    T: ArrowPrimitiveType,
    C: Fn(Operation, bool, T::Native, T::Native) -> Result<Option<T::Native>>,
{
    type Value = T::Native;

    #[inline]
    fn input(&self, step: usize) -> Result<Option<T::Native>> {
        Ok(self.inputs.is_valid(step).then(|| self.inputs.value(step)))
    }

    #[inline]
    fn add(
        &mut self,
        earlier: Option<T::Native>,
        later: Option<T::Native>,
    ) -> Result<Option<T::Native>> {
        skipping_nulls(earlier, later, |left, right| {
            (self.combine)(self.operation, false, left, right)
        })
    }

    fn retract(
        &self,
        so_far: Option<T::Native>,
        taken_back: Option<T::Native>,
    ) -> Result<Option<T::Native>> {
        // Subtracting from -0.0 negates a zero too.
        let nothing = (self.operation == Operation::Sum).then(|| T::Native::ZERO.neg_wrapping());
        match so_far.or(nothing).zip(taken_back) {
            Some((left, right)) => (self.combine)(self.operation, true, left, right),
            None => Ok(so_far),
        }
    }

    fn to_array(&self, results: Vec<Option<T::Native>>) -> Result<ArrayRef> {
        Ok(Arc::new(
            PrimitiveArray::<T>::from_iter(results).with_data_type(self.inputs.data_type().clone()),
        ))
    }
}

#[inline]
fn integers<N: ArrowNativeTypeOp>(
    operation: Operation,
    is_inverse: bool,
    left: N,
    right: N,
) -> Result<Option<N>> {
    let (result, sign) = match (operation, is_inverse) {
        (Operation::Sum, false) => (left.add_checked(right), '+'),
        (Operation::Sum, true) => (left.sub_checked(right), '-'),
        (Operation::Product, false) => (left.mul_checked(right), '*'),
        (Operation::Product, true) => (left.div_checked(right), '/'),
    };
    let overflow = |_| {
        Error::invalid_input(format!("{left:?} {sign} {right:?} does not fit the column's type"))
    };
    result.map(Some).map_err(overflow)
}

#[inline]
fn floats<N: ArrowNativeTypeOp>(
    operation: Operation,
    is_inverse: bool,
    left: N,
    right: N,
) -> Result<Option<N>> {
    Ok(Some(match (operation, is_inverse) {
        (Operation::Sum, false) => left.add_wrapping(right),
        (Operation::Sum, true) => left.sub_wrapping(right),
        (Operation::Product, false) => left.mul_wrapping(right),
        (Operation::Product, true) => left.div_wrapping(right),
    }))
}

/// One decimal type, in unscaled values.
struct Decimals {
    limit: u128,
    one: i256,
}

impl Decimals {
    #[inline]
    fn combine(
        &self,
        operation: Operation,
        is_inverse: bool,
        left: i128,
        right: i128,
    ) -> Result<Option<i128>> {
        let wide = i256::from_i128;
        let result = match (operation, is_inverse) {
            (Operation::Sum, false) => left.checked_add(right),
            (Operation::Sum, true) => left.checked_sub(right),
            (Operation::Product, false) => divide_half_up(wide(left) * wide(right), self.one),
            (Operation::Product, true) if right == 0 => {
                return Err(Error::invalid_input("a product cannot take back a zero"));
            }
            (Operation::Product, true) => divide_half_up(wide(left) * self.one, wide(right)),
        };
        Ok(result.filter(|result| result.unsigned_abs() < self.limit))
    }
}

fn divide_half_up(dividend: i256, divisor: i256) -> Option<i128> {
    let size =
        (dividend.wrapping_abs() + (divisor.wrapping_abs() >> 1_u8)) / divisor.wrapping_abs();
    (size * dividend.signum() * divisor.signum()).to_i128()
}
