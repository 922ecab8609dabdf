//! `$binlog`: the audit log with each value in an array, which for an update has the old and the new one.

use std::sync::Arc;

use alluvium_core::{Result, RowKind};
use arrow::array::{ArrayRef, AsArray, ListArray, RecordBatch, UInt32Array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{concat_batches, take};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use datafusion::catalog::TableProvider;

use super::{PaimonTable, computed_table};
use crate::error::own;
use crate::types::plain_types::relabelled;

pub(crate) fn binlog(audit_log: PaimonTable) -> Result<Arc<dyn TableProvider>> {
    let field = |own: &FieldRef| match &**own.name() {
        "rowkind" | "_SEQUENCE_NUMBER" => own.clone(),
        name => Field::new(name, DataType::new_list(own.data_type().clone(), true), true).into(),
    };
    let schema = Arc::new(Schema::new(Vec::from_iter(audit_log.schema.fields().iter().map(field))));
    computed_table(schema.clone(), move |send| {
        // A batch may end between the two rows of an update.
        let mut rest = RecordBatch::new_empty(audit_log.schema.clone());
        for batch in audit_log.table.plan(&audit_log.request)?.read()? {
            let batch = relabelled(&batch?, &audit_log.schema)?;
            let rows = concat_batches(&audit_log.schema, [&rest, &batch])?;
            let last_kind = rows.column(0).as_string::<i32>().iter().next_back().flatten();
            let rest_count = usize::from(last_kind == Some(RowKind::UpdateBefore.short_name()));
            let end = rows.num_rows() - rest_count;
            rest = rows.slice(end, rest_count);
            send(packed(&rows.slice(0, end), &schema)?)?;
        }
        send(packed(&rest, &schema)?)
    })
    .map_err(own)
}

/// An update has the kind of its new row, and the sequence number of its old one.
fn packed(rows: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let kinds = rows.column(0).as_string::<i32>();
    let is_kind =
        |row, kind: RowKind| row < rows.num_rows() && kinds.value(row) == kind.short_name();
    let starts_update =
        |row| is_kind(row, RowKind::UpdateBefore) && is_kind(row + 1, RowKind::UpdateAfter);
    let lasts = Vec::from_iter((0..rows.num_rows()).filter(|&row| !starts_update(row)));
    let ends = [0].into_iter().chain(lasts.iter().map(|&row| row as i32 + 1));
    let offsets = OffsetBuffer::new(ends.collect());
    let firsts =
        UInt32Array::from_iter_values(offsets[..lasts.len()].iter().map(|&row| row as u32));
    let lasts = UInt32Array::from_iter_values(lasts.iter().map(|&row| row as u32));
    let mut columns = Vec::<ArrayRef>::new();
    for (values, field) in rows.columns().iter().zip(schema.fields()) {
        columns.push(match field.data_type() {
            DataType::List(element) => Arc::new(ListArray::try_new(
                element.clone(),
                offsets.clone(),
                values.clone(),
                None,
            )?),
            DataType::Utf8 => take(values, &lasts, None)?,
            _ => take(values, &firsts, None)?,
        });
    }
    Ok(RecordBatch::try_new(schema.clone(), columns)?)
}
