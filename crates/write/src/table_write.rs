use std::sync::Arc;

use alluvium_core::cast::first_null;
use alluvium_core::{Error, Result, RowKind, excerpt};
use alluvium_format::TableStore;
use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int8Array, UInt32Array};
use arrow::compute::{filter, take};

use crate::column_defaults::ColumnDefaults;
use crate::file_store_write::FileStoreWrite;
use crate::new_records::NewRecords;
use crate::{BucketRows, Changes};

/// Applies the table's rules to rows, in Java's order, and hands each bucket its own.
#[derive(Debug)]
pub(crate) struct TableWrite {
    store: Arc<TableStore>,
    defaults: ColumnDefaults,
    buckets: FileStoreWrite,
}

impl TableWrite {
    pub(crate) fn new(store: &Arc<TableStore>, buckets: FileStoreWrite) -> Result<Self> {
        Ok(Self {
            store: store.clone(),
            defaults: ColumnDefaults::new(&store.schema().fields)?,
            buckets,
        })
    }

    pub(crate) fn buckets(&mut self) -> &mut FileStoreWrite {
        &mut self.buckets
    }

    pub(crate) fn open_bucket_count(&self) -> usize {
        self.buckets.open_count()
    }

    pub(crate) fn write(&mut self, changes: &Changes, routes: &[BucketRows]) -> Result<()> {
        self.check_not_null(changes)?;
        let fill =
            |(column, values): (usize, &ArrayRef)| self.defaults.fill(column, values.clone());
        let values =
            changes.rows.columns().iter().enumerate().map(fill).collect::<Result<Vec<_>>>()?;
        let accepted =
            routes.iter().map(|route| self.accept(&values, changes.kinds.as_ref(), &route.rows));
        for (route, (rows, kinds)) in routes.iter().zip(accepted.collect::<Result<Vec<_>>>()?) {
            if !rows.is_empty() {
                let records = NewRecords::copy(self.store.layout(), &values, &rows, &kinds)?;
                self.buckets.write(&route.bucket, records)?;
            }
        }
        Ok(())
    }

    /// A default does not rescue a null here, and neither does being an ignored delete.
    fn check_not_null(&self, changes: &Changes) -> Result<()> {
        let schema = self.store.schema();
        let columns = schema.fields.iter().zip(changes.rows.columns());
        let required = columns.filter(|(field, _)| !field.data_type.nullable);
        let nulls = required.filter_map(|(field, column)| Some((first_null(column)?, &field.name)));
        let Some((row, name)) = nulls.min() else { return Ok(()) };
        let role =
            if schema.primary_keys.contains(name) { "in the primary key" } else { "NOT NULL" };
        let message =
            format!("column {}: the value is missing, but the column is {role}", excerpt(name));
        Err(Error::invalid_input(message).at_row(row))
    }

    /// Those of `rows` that the table does not ignore, and their kinds.
    fn accept(
        &self,
        values: &[ArrayRef],
        kinds: Option<&Int8Array>,
        rows: &UInt32Array,
    ) -> Result<(UInt32Array, Int8Array)> {
        let options = &self.store.options().rows;
        let kinds = match (options.kind_column, kinds) {
            (Some(column), _) => parse_kinds(&values[column], rows).map_err(|error| {
                error.context(format!(
                    "column {}",
                    excerpt(&self.store.schema().fields[column].name)
                ))
            })?,
            (None, Some(kinds)) => take(kinds, rows, None)?.as_primitive().clone(),
            (None, None) => Int8Array::from_value(RowKind::Insert as i8, rows.len()),
        };
        if !options.ignore_delete && !options.ignore_update_before {
            return Ok((rows.clone(), kinds));
        }
        let is_kept = BooleanArray::from_unary(&kinds, |code| match options.ignore_delete {
            true => !RowKind::is_retract_code(code),
            false => code != RowKind::UpdateBefore as i8,
        });
        Ok((
            filter(rows, &is_kept)?.as_primitive().clone(),
            filter(&kinds, &is_kept)?.as_primitive().clone(),
        ))
    }
}

fn parse_kinds(column: &ArrayRef, rows: &UInt32Array) -> Result<Int8Array> {
    let column = column.as_string::<i32>();
    let code = |row: usize| {
        let text = column.is_valid(row).then(|| column.value(row));
        text.and_then(RowKind::from_short_name).map(|kind| kind as i8).ok_or_else(|| {
            let found = text.map_or("null".into(), excerpt);
            let message =
                format!("{found} is not a row kind; 'rowkind.field' takes +I, -U, +U or -D");
            Error::invalid_input(message).at_row(row)
        })
    };
    rows.values()
        .iter()
        .map(|&row| code(row as usize))
        .collect::<Result<Vec<_>>>()
        .map(Int8Array::from)
}
