use std::io::{self, IsTerminal};

use alluvium::arrow::array::RecordBatch;
use alluvium::arrow::datatypes::SchemaRef;
use alluvium::{Error, IncrementalMode, Pruning, Result, Scan, SystemTable, Table};
use alluvium_connectors::{OutputError, OutputFormat, write_rows};

use crate::arguments::{Changes, Output, ReadCommand};
use crate::terminal;

const TERMINAL_ROW_COUNT: usize = 100;
const PREVIEW_ROW_COUNT: usize = 20;

pub(crate) fn run(
    command: ReadCommand,
    table: &Table,
    system_table: Option<SystemTable>,
) -> Result<()> {
    let mut scan = command.filters.into_iter().fold(table.scan(), Scan::filter);
    scan = command.printing.columns.into_iter().fold(scan, Scan::columns);
    scan = system_table.into_iter().fold(scan, Scan::system_table);
    scan = command.travel.version().into_iter().fold(scan, Scan::version);
    if let Some((start, end)) = command.between {
        scan = scan.between(start, end);
    }
    if let Some(changes) = command.changes {
        scan = scan.incremental_mode(match changes {
            Changes::Delta => IncrementalMode::Delta,
            Changes::Changelog => IncrementalMode::Changelog,
            Changes::Diff => IncrementalMode::Diff,
        });
    }
    let format = output_format(command.printing.output)?;
    if format == OutputFormat::Table && io::stdout().is_terminal() && command.limit.is_none() {
        return print_start(scan, TERMINAL_ROW_COUNT, "pass --limit or --output csv for more");
    }
    let mut batches = scan.limit(command.limit.unwrap_or(usize::MAX)).read()?;
    quiet_if_closed(write_rows(io::stdout(), format, &batches.schema(), &mut batches))?;
    let Pruning { manifests, buckets, files, records, .. } = batches.pruning();
    let [manifests, buckets, files, records] = [manifests, buckets, files, records]
        .map(|part| format!("{} of {}", part.skipped, part.total));
    tracing::info!(
        "skipped {manifests} manifests, then {buckets} buckets, {files} files and {records} records"
    );
    Ok(())
}

pub(crate) fn output_format(asked: Option<Output>) -> Result<OutputFormat> {
    let is_terminal = io::stdout().is_terminal();
    Ok(match asked.unwrap_or(if is_terminal { Output::Table } else { Output::Csv }) {
        Output::Parquet | Output::Arrow if is_terminal => {
            return Err(Error::invalid_argument(
                "this --output is binary; redirect it to a file or a pipe",
            ));
        }
        Output::Table => OutputFormat::Table,
        Output::Csv => OutputFormat::Csv,
        Output::Jsonl => OutputFormat::JsonLines,
        Output::Parquet => OutputFormat::Parquet,
        Output::Arrow => OutputFormat::Arrow,
    })
}

pub(crate) fn preview(table: &Table) -> Result<()> {
    print_start(table.scan(), PREVIEW_ROW_COUNT, "`alluvium read` prints more")
}

fn print_start(scan: Scan, row_count: usize, advice: &str) -> Result<()> {
    // One row more tells whether the output is cut short.
    let batches = scan.limit(row_count + 1).read()?;
    print_first(&batches.schema(), batches, row_count, advice)
}

pub(crate) fn print_first(
    schema: &SchemaRef,
    mut batches: impl Iterator<Item = Result<RecordBatch>>,
    row_count: usize,
    advice: &str,
) -> Result<()> {
    let mut seen_count = 0;
    let shown = std::iter::from_fn(|| {
        let room = row_count.checked_sub(seen_count)?;
        let batch = batches.next()?.inspect(|batch| seen_count += batch.num_rows());
        Some(batch.map(|batch| batch.slice(0, batch.num_rows().min(room))))
    });
    quiet_if_closed(write_rows(io::stdout(), OutputFormat::Table, schema, shown))?;
    if seen_count > row_count {
        terminal::note(&format!("These are the first {row_count} rows; {advice}."));
    }
    Ok(())
}

pub(crate) fn quiet_if_closed(result: Result<(), OutputError>) -> Result<()> {
    match result {
        Ok(()) | Err(OutputError::Closed) => Ok(()),
        Err(OutputError::Failed(error)) => Err(error),
    }
}
