//! A user's batches, which can be of any size, as slices that suit the memory budget.

use std::sync::Arc;

use alluvium::{
    ColumnGuard, Error, MissingColumns, MissingColumnsAdvice, Result, RowKind, Table, TypeKind,
};
use alluvium_core::cast::cast_input;
use alluvium_core::excerpt;
use alluvium_runtime::{RowOrigin, SourceBatch};
use arrow::array::{Array, AsArray, GenericListArray, OffsetSizeTrait, RecordBatch};
use arrow::datatypes::DataType;
use arrow_pyarrow::FromPyArrowUnchecked;
use pyo3::prelude::*;

const ADVICE: MissingColumnsAdvice =
    MissingColumnsAdvice { keep: "missing_columns=\"keep\"", null: "missing_columns=\"null\"" };

/// Makes the guard for the argument `missing_columns`.
pub(crate) fn column_guard(
    table: &Table,
    policy: Option<&str>,
    overwrite: Option<&alluvium::OverwriteScope>,
) -> Result<ColumnGuard> {
    let policy = policy.map_or(Ok(MissingColumns::Refuse), str::parse)?;
    ColumnGuard::new(table, policy, overwrite, ADVICE)
}

/// A `pyarrow.RecordBatch`, shared without a copy.
#[derive(Debug)]
pub(crate) struct CheckedBatch(pub RecordBatch);

impl FromPyObject<'_, '_> for CheckedBatch {
    type Error = PyErr;

    #[expect(unsafe_code, reason = "Arrow's C data interface")]
    fn extract(batch: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        // Arrow's own check here would hold the GIL, and read the whole text that a slice is cut from.
        batch.py().import("alluvium._inputs")?.call_method1("validate", (batch,))?;
        // SAFETY: pyarrow has just checked the buffers, offsets and text of this very batch.
        unsafe { RecordBatch::from_pyarrow_bound_unchecked(&batch) }.map(Self)
    }
}

/// The batches of one write, in order.
#[derive(Debug)]
pub(crate) struct Input {
    table: Arc<Table>,
    kind_column: Option<String>,
    /// What is left of the last batch, and how many of its rows make a slice.
    rest: Option<(RecordBatch, usize)>,
    taken_row_count: u64,
}

impl Input {
    pub(crate) fn new(table: Arc<Table>, kind_column: Option<String>) -> Result<Self> {
        if let Some(name) = &kind_column {
            if table.options().rows.kind_column.is_some() {
                return Err(Error::invalid_argument(
                    "the table takes row kinds from its 'rowkind.field', and from no kind_column",
                ));
            }
            if table.schema().column_index(name).is_ok() {
                let message = format!("kind_column {} is a column of the table", excerpt(name));
                return Err(Error::invalid_argument(message));
            }
        }
        Ok(Self { table, kind_column, rest: None, taken_row_count: 0 })
    }

    /// The last batch must be used up.
    pub(crate) fn put(&mut self, batch: RecordBatch) {
        let size_bytes: usize = batch.columns().iter().map(|column| size_bytes(column)).sum();
        let plan = self.table.context().memory_plan();
        // The columns that the batch lacks take memory too.
        let missing_count = self.table.schema().fields.len().saturating_sub(batch.num_columns());
        let size_bytes = size_bytes + missing_count * batch.num_rows() * size_of::<i128>();
        let slice_count = size_bytes.div_ceil(plan.input_batch_size_bytes).max(1);
        let slice_row_count = batch.num_rows().div_ceil(slice_count);
        self.rest = Some((batch, slice_row_count));
    }

    /// An empty batch gives one empty slice, so that its columns are checked too.
    pub(crate) fn next_slice(&mut self, max_row_count: usize) -> Result<Option<SourceBatch>> {
        let Some((batch, slice_row_count)) = self.rest.take() else { return Ok(None) };
        let row_count = batch.num_rows().min(slice_row_count).min(max_row_count);
        let rest = batch.slice(row_count, batch.num_rows() - row_count);
        self.rest = (rest.num_rows() > 0).then_some((rest, slice_row_count));
        let origin = RowOrigin::Rows { input: "data".into(), first_row: self.taken_row_count + 1 };
        self.taken_row_count += row_count as u64;
        let mut rows = batch.slice(0, row_count);
        let kinds = self.kind_column.as_ref().map(|name| take_kinds(&mut rows, name));
        Ok(Some(SourceBatch {
            table: self.table.name().into(),
            schema_id: self.table.schema().id,
            kinds: kinds.transpose().map_err(|error| origin.locate(error))?,
            unchanged: None,
            rows,
            origin,
            source_time_millis: None,
        }))
    }
}

fn take_kinds(rows: &mut RecordBatch, name: &str) -> Result<Vec<RowKind>> {
    let refuse =
        |cause: String| Error::invalid_input(format!("kind_column {}: {cause}", excerpt(name)));
    let index = rows.schema_ref().index_of(name).map_err(|_| refuse("it is missing".into()))?;
    let names = cast_input(&rows.remove_column(index), &TypeKind::STRING)?;
    let kind = |(row, text): (usize, Option<&str>)| {
        text.and_then(RowKind::from_short_name).ok_or_else(|| {
            let found = text.map_or("null".into(), excerpt);
            refuse(format!("{found} is none of +I, -U, +U and -D")).at_row(row)
        })
    };
    names.as_string::<i32>().iter().enumerate().map(kind).collect()
}

/// What these rows take once converted, without the rest of the buffers that they share.
fn size_bytes(array: &dyn Array) -> usize {
    fn of_list<Offset: OffsetSizeTrait>(list: &GenericListArray<Offset>) -> usize {
        let start = list.offsets()[0].as_usize();
        let end = list.offsets()[list.len()].as_usize();
        size_bytes(&list.values().slice(start, end - start))
    }
    let of_views = |lengths: &mut dyn Iterator<Item = u32>| {
        lengths.map(|length| size_of::<i32>() + length as usize).sum()
    };
    match array.data_type() {
        DataType::Utf8View => of_views(&mut array.as_string_view().lengths()),
        DataType::BinaryView => of_views(&mut array.as_binary_view().lengths()),
        DataType::List(_) => of_list(array.as_list::<i32>()),
        DataType::LargeList(_) => of_list(array.as_list::<i64>()),
        DataType::Map(..) => {
            let map = array.as_map();
            let start = map.offsets()[0] as usize;
            let end = map.offsets()[map.len()] as usize;
            size_bytes(&map.entries().slice(start, end - start))
        }
        DataType::Struct(_) => {
            array.as_struct().columns().iter().map(|member| size_bytes(member)).sum()
        }
        DataType::Dictionary(..) => {
            let values = array.as_any_dictionary().values();
            size_bytes(values).div_ceil(values.len().max(1)) * array.len()
        }
        _ => array.to_data().get_slice_memory_size().unwrap_or(array.get_buffer_memory_size()),
    }
}
