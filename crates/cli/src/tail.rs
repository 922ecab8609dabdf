use std::io;
use std::sync::Arc;

use alluvium::arrow::array::{ArrayRef, RecordBatch, StringArray};
use alluvium::arrow::datatypes::{DataType, Field, Schema};
use alluvium::{ChangeBatch, Result, Table};
use alluvium_connectors::write_rows;

use crate::arguments::TailCommand;
use crate::read::{output_format, quiet_if_closed};

pub(crate) fn run(command: &TailCommand, table: &Table) -> Result<()> {
    let changelog = table.changelog(command.from_snapshot..)?;
    let kind = Arc::new(Field::new("rowkind", DataType::Utf8, false));
    let schema = Arc::new(Schema::new([&[kind], &changelog.schema().fields()[..]].concat()));
    let with_kinds = |changes: ChangeBatch| {
        let kinds: ArrayRef = Arc::new(StringArray::from_iter_values(
            changes.kinds.iter().map(|kind| kind.short_name()),
        ));
        Ok(RecordBatch::try_new(schema.clone(), [&[kinds], changes.rows.columns()].concat())?)
    };
    let batches = changelog.map(|changes| changes.and_then(with_kinds));
    quiet_if_closed(write_rows(io::stdout(), output_format(command.output)?, &schema, batches))
}
