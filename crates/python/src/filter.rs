use alluvium::{Comparison, Error, Filter, Result};
use alluvium_core::excerpt;
use arrow::array::{ArrayData, make_array};
use arrow_pyarrow::PyArrowType;
use pyo3::prelude::*;

/// SQL's spelling, or a column, an operator and the values.
#[derive(Debug, FromPyObject)]
pub(crate) enum Condition {
    Text(String),
    Test(String, String, PyArrowType<ArrayData>),
}

impl Condition {
    pub(crate) fn into_filter(self) -> Result<Filter> {
        let (column, operator, values) = match self {
            Self::Text(text) => {
                return text.parse().map_err(|error: Error| error.context("filter"));
            }
            Self::Test(column, operator, values) => (column, operator, make_array(values.0)),
        };
        let comparison = match operator.as_str() {
            "=" | "==" => Comparison::Equal,
            "!=" | "<>" => Comparison::NotEqual,
            "<" => Comparison::Less,
            "<=" => Comparison::LessOrEqual,
            ">" => Comparison::Greater,
            ">=" => Comparison::GreaterOrEqual,
            "in" => return Ok(Filter::is_in(column, [values])),
            "not in" => return Ok(!Filter::is_in(column, [values])),
            "is" => return Ok(Filter::is_null(column)),
            "is not" => return Ok(!Filter::is_null(column)),
            _ => {
                return Err(Error::invalid_argument(format!(
                    "filter: {} is none of =, !=, <, <=, >, >=, in, not in, is and is not",
                    excerpt(&operator)
                )));
            }
        };
        Ok(Filter::compare(column, comparison, values))
    }
}
