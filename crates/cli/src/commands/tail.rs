use std::sync::Arc;

use alluvium::arrow::array::{ArrayRef, RecordBatch, StringArray};
use alluvium::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use alluvium::{ChangeBatch, Changelog, Error, Result, Table, Tail};
use alluvium_connectors::Monitor;
use alluvium_text::OutputFormat;

use crate::arguments::TailCommand;
use crate::output::progress;
use crate::output::rows::{self, output_format};
use crate::signals::{exit_when_stalled, on_interrupt};

pub(crate) fn run(command: TailCommand, table: &Table) -> Result<()> {
    let monitor = Monitor::new(table.context());
    monitor.note_table(table);
    progress::serve_metrics(&monitor, command.metrics_address.as_deref())?;
    let note = |changes: &ChangeBatch| monitor.note_read(changes.rows.num_rows() as u64);
    #[cfg(feature = "kafka")]
    if let Some(address) = &command.to {
        let address = address.parse()?;
        let properties =
            command.kafka.given_properties()?.over_file(command.kafka.kafka_config.as_deref())?;
        let changelog = start(command, table, table.tail().following_columns())?;
        monitor.note_start();
        let count =
            alluvium_connectors::publish_changes(table, changelog, &address, &properties, &note)?;
        crate::output::terminal::note(&format!(
            "Published {}",
            crate::output::terminal::counted(count, "message")
        ));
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
    let mut tail = table.tail();
    // The other formats name their columns once, at the start.
    if format == OutputFormat::JsonLines {
        tail = tail.following_columns();
    }
    let changelog = start(command, table, tail)?;
    let schema = with_kind_field(&changelog.schema());
    monitor.note_start();
    rows::print(format, &schema, changelog.map(|changes| with_kinds(&changes.inspect(note)?)))
}

fn with_kind_field(columns: &Schema) -> SchemaRef {
    let kind = Arc::new(Field::new("rowkind", DataType::Utf8, false));
    Arc::new(Schema::new([&[kind], &columns.fields()[..]].concat()))
}

fn with_kinds(changes: &ChangeBatch) -> Result<RecordBatch> {
    let names = changes.kinds.iter().map(|kind| kind.short_name());
    let kinds: ArrayRef = Arc::new(StringArray::from_iter_values(names));
    let columns = [&[kinds], changes.rows.columns()].concat();
    Ok(RecordBatch::try_new(with_kind_field(changes.rows.schema_ref()), columns)?)
}

fn has_consumer(command: &TailCommand, table: &Table) -> Result<bool> {
    Ok(command.consumer.is_some() || table.scan_options()?.consumer_id.is_some())
}

fn start(command: TailCommand, table: &Table, mut tail: Tail) -> Result<Changelog> {
    let has_consumer = has_consumer(&command, table)?;
    if let Some(columns) = command.printing.columns {
        tail = tail.columns(columns);
    }

    if let Some(snapshot_id) = command.from_snapshot {
        tail = tail.starting_at_snapshot(snapshot_id);
    }

    if let Some(time) = command.from_time {
        tail = tail.starting_at_time(time);
    }

    if let Some(consumer) = command.consumer {
        tail = tail.consumer(consumer);
    }

    tail = if command.from_now { tail.starting_now() } else { tail };
    let changelog = if command.until_end { tail.until_end() } else { tail }.start()?;
    // Without a consumer, an end that is cut short must not look like success.
    if has_consumer || !command.until_end {
        let stopper = changelog.stopper();
        on_interrupt(move || {
            stopper.stop();
            exit_when_stalled(move || stopper.batch_count());
        })?;
    }
    Ok(changelog)
}
