use std::sync::Arc;

use alluvium_core::cast::first_null;
use alluvium_core::{Error, Result, RowKind, excerpt};
use alluvium_format::TableStore;
use arrow::array::{ArrayRef, AsArray, BooleanArray, Int8Array, UInt32Array};
use arrow::compute::{filter, take};

use crate::column_defaults::ColumnDefaults;
use crate::file_store_write::FileStoreWrite;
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
        let accepted = routes.iter().map(|route| self.accept(changes, &route.rows));
        for (route, columns) in routes.iter().zip(accepted.collect::<Result<Vec<_>>>()?) {
            if !columns[0].is_empty() {
                self.buckets.write(&route.bucket, columns)?;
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

    /// The kinds and then the values of those `rows` that the table does not ignore.
    fn accept(&self, changes: &Changes, rows: &UInt32Array) -> Result<Vec<ArrayRef>> {
        // Copying even a whole batch frees the buffer from whatever larger one it is a slice of.
        let value = |(column, values): (usize, &ArrayRef)| {
            self.defaults.fill(column, take(values, rows, None)?)
        };
        let values =
            changes.rows.columns().iter().enumerate().map(value).collect::<Result<Vec<_>>>()?;
        let options = &self.store.options().rows;
        let kinds = match (options.kind_column, &changes.kinds) {
            (Some(column), _) => parse_kinds(&values[column]).map_err(|error| {
                let name = excerpt(&self.store.schema().fields[column].name);
                error.context(format!("column {name}")).map_row(|row| rows.value(row) as usize)
            })?,
            (None, Some(kinds)) => take(kinds, rows, None)?.as_primitive().clone(),
            (None, None) => Int8Array::from_value(RowKind::Insert as i8, rows.len()),
        };
        let is_kept = (options.ignore_delete || options.ignore_update_before).then(|| {
            BooleanArray::from_unary(&kinds, |code| match options.ignore_delete {
                true => !RowKind::is_retract_code(code),
                false => code != RowKind::UpdateBefore as i8,
            })
        });
        let columns = [Arc::new(kinds) as ArrayRef].into_iter().chain(values);
        match is_kept {
            Some(is_kept) => columns.map(|column| Ok(filter(&column, &is_kept)?)).collect(),
            None => Ok(columns.collect()),
        }
    }
}

fn parse_kinds(column: &ArrayRef) -> Result<Int8Array> {
    let code = |(row, text): (usize, Option<&str>)| {
        text.and_then(RowKind::from_short_name).map(|kind| kind as i8).ok_or_else(|| {
            let found = text.map_or("null".into(), excerpt);
            let message =
                format!("{found} is not a row kind; 'rowkind.field' takes +I, -U, +U or -D");
            Error::invalid_input(message).at_row(row)
        })
    };
    column
        .as_string::<i32>()
        .iter()
        .enumerate()
        .map(code)
        .collect::<Result<Vec<_>>>()
        .map(Int8Array::from)
}
