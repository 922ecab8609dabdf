//! Flink's functions that no expression of DataFusion's can stand for.

mod json;
mod json_path;
mod lacking;
mod numbers;
mod patterns;
mod text;
mod time;

use std::hash::{Hash, Hasher};

use alluvium_core::Result;
use arrow::array::{ArrayRef, AsArray, Int64Array, StringArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::DataType;
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use crate::error::external;
use crate::types::time_zone::TimeZone;
pub(crate) use lacking::lacking_function;
pub(crate) use text::FlinkText;

type Typing = fn(&[DataType]) -> Result<DataType>;
type Body = fn(&Call) -> Result<ArrayRef>;

/// It takes any types, and converts its arguments itself.
#[derive(Debug)]
struct Function {
    name: &'static str,
    typing: Typing,
    body: Body,
    zone: TimeZone,
    signature: Signature,
}

/// A function's arguments, for a batch of rows.
struct Call<'a> {
    arguments: Vec<ArrayRef>,
    result_type: &'a DataType,
    zone: &'a TimeZone,
}

pub(crate) fn all(zone: &TimeZone) -> Vec<ScalarUDF> {
    let tables = [
        &json::FUNCTIONS[..],
        &text::FUNCTIONS,
        &time::FUNCTIONS,
        &numbers::FUNCTIONS,
        &patterns::FUNCTIONS,
    ];
    tables.concat().into_iter().map(|own| function(own, zone)).chain(numbers::roundings()).collect()
}

/// The name, the counts of arguments, the type of the result and how it is computed.
type Entry = (&'static str, [usize; 2], Typing, Body);

fn function((name, [least, most], typing, body): Entry, zone: &TimeZone) -> ScalarUDF {
    let counts = (least..=most).map(datafusion::logical_expr::TypeSignature::Any).collect();
    let signature = Signature::one_of(counts, Volatility::Immutable);
    Function { name, typing, body, zone: zone.clone(), signature }.into()
}

const TEXT: Typing = |_| Ok(DataType::Utf8);

fn exactly(values: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    let options = CastOptions { safe: false, ..CastOptions::default() };
    cast_with_options(values, data_type, &options).map_err(alluvium_core::Error::invalid_input)
}

impl Call<'_> {
    fn converted(&self, index: usize, data_type: &DataType) -> Result<ArrayRef> {
        exactly(&self.arguments[index], data_type)
    }

    fn texts(&self, index: usize) -> Result<StringArray> {
        Ok(self.converted(index, &DataType::Utf8)?.as_string().clone())
    }

    fn integers(&self, index: usize) -> Result<Int64Array> {
        Ok(self.converted(index, &DataType::Int64)?.as_primitive().clone())
    }

    /// An argument that the statement's respelling has made a constant.
    fn word(&self, index: usize) -> Result<String> {
        Ok(self.texts(index)?.iter().next().flatten().unwrap_or_default().into())
    }
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> PlanResult<DataType> {
        (self.typing)(types).map_err(external)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> PlanResult<ColumnarValue> {
        let result_type = call.return_type();
        if call.number_rows == 0 {
            return Ok(ColumnarValue::Array(arrow::array::new_empty_array(result_type)));
        }
        let arguments = call.args.iter().map(|own| own.to_array(call.number_rows));
        let own = Call {
            arguments: arguments.collect::<PlanResult<_>>()?,
            result_type,
            zone: &self.zone,
        };
        (self.body)(&own).map(ColumnarValue::Array).map_err(external)
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        (self.name, &self.zone) == (other.name, &other.zone)
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}
