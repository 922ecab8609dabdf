use std::sync::Arc;

use alluvium::arrow::array::{ArrayRef, RecordBatch, StringArray};
use alluvium::arrow::datatypes::{DataType, Field, Schema};
use alluvium::{ChangeBatch, Changelog, Error, Result, Table, Tail};
use alluvium_connectors::OutputFormat;

use crate::arguments::TailCommand;
use crate::rows::{self, output_format};
use crate::signals::on_interrupt;

pub(crate) fn run(command: TailCommand, table: &Table) -> Result<()> {
    #[cfg(feature = "kafka")]
    if let Some(address) = &command.to {
        let (address, properties) = (address.parse()?, command.kafka.properties()?);
        let changelog = start(command, table)?;
        let count = alluvium_connectors::publish_changes(table, changelog, &address, &properties)?;
        crate::terminal::note(&format!("Published {}", crate::terminal::counted(count, "message")));
        return Ok(());
    } else if command.kafka.is_given() {
        return Err(Error::invalid_argument("--kafka and --kafka-config need --to"));
    }
    let has_consumer = has_consumer(&command, table)?;
    let format = match output_format(command.printing.output)? {
        // A consumer's place is saved as rows are printed, so none may wait in a buffer.
        format if command.until_end && !has_consumer => format,
        OutputFormat::Table => OutputFormat::LiveTable,
        OutputFormat::Parquet => {
            return Err(Error::invalid_argument(
                "Parquet is readable only once it ends, so it needs --until-end and no consumer; use --output arrow",
            ));
        }
        format => format,
    };
    let changelog = start(command, table)?;
    let kind = Arc::new(Field::new("rowkind", DataType::Utf8, false));
    let schema = Arc::new(Schema::new([&[kind], &changelog.schema().fields()[..]].concat()));
    let with_kinds = |changes: ChangeBatch| {
        let kinds: ArrayRef = Arc::new(StringArray::from_iter_values(
            changes.kinds.iter().map(|kind| kind.short_name()),
        ));
        Ok(RecordBatch::try_new(schema.clone(), [&[kinds], changes.rows.columns()].concat())?)
    };
    let batches = changelog.map(|changes| changes.and_then(with_kinds));
    rows::print(format, &schema, batches)
}

fn has_consumer(command: &TailCommand, table: &Table) -> Result<bool> {
    Ok(command.consumer.is_some() || table.store().scan_options()?.consumer_id.is_some())
}

fn start(command: TailCommand, table: &Table) -> Result<Changelog> {
    let has_consumer = has_consumer(&command, table)?;
    let mut tail = command.printing.columns.into_iter().fold(table.tail(), Tail::columns);
    tail = command.from_snapshot.into_iter().fold(tail, Tail::starting_at_snapshot);
    tail = command.from_time.into_iter().fold(tail, Tail::starting_at_time);
    tail = command.consumer.into_iter().fold(tail, Tail::consumer);
    tail = if command.from_now { tail.starting_now() } else { tail };
    let changelog = if command.until_end { tail.until_end() } else { tail }.start()?;
    // Without a consumer, an end that is cut short must not look like success.
    if has_consumer || !command.until_end {
        let stopper = changelog.stopper();
        on_interrupt(move || stopper.stop())?;
    }
    Ok(changelog)
}
