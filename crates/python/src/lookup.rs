use alluvium::Lookup;
use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use arrow_pyarrow::PyArrowType;
use pyo3::prelude::*;

use crate::calls;
use crate::errors::OrRaise;
use crate::input::CheckedBatch;
use crate::process_local::ProcessLocal;
use crate::table::{State, Table};

#[pyclass(frozen, module = "alluvium._native")]
#[derive(Debug)]
pub(crate) struct KeyReader(ProcessLocal<alluvium::KeyReader>);

#[pymethods]
impl KeyReader {
    #[new]
    fn new(
        py: Python<'_>,
        table: &Table,
        columns: Option<Vec<String>>,
        state: Option<State>,
    ) -> PyResult<Self> {
        let lookup = columns.into_iter().fold(table.get(py)?.lookup(), Lookup::columns);
        let lookup = state.into_iter().map(Into::into).fold(lookup, Lookup::version);
        calls::read(py, move || Ok(Self(ProcessLocal::new(lookup.open()?))))
    }

    fn schema(&self, py: Python<'_>) -> PyResult<PyArrowType<Schema>> {
        Ok(PyArrowType(Schema::clone(&self.0.get().or_raise(py)?.schema())))
    }

    fn get(&self, py: Python<'_>, keys: CheckedBatch) -> PyResult<Vec<PyArrowType<RecordBatch>>> {
        let (reader, keys) = (self.0.get().or_raise(py)?, keys.0);
        let (mut found, mut start) = (Vec::new(), 0);
        while start < keys.num_rows() {
            let (reader, rest) = (reader.clone(), keys.slice(start, keys.num_rows() - start));
            let (key_count, rows) = calls::read(py, move || {
                let key_count = reader.batch_key_count()?.min(rest.num_rows());
                Ok((key_count, reader.get(&rest.slice(0, key_count))?.rows))
            })?;
            found.push(PyArrowType(rows));
            start += key_count;
        }
        Ok(found)
    }
}
