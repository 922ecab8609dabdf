use std::io::{self, IsTerminal};

use alluvium::{Error, Result, Scan, Table};
use alluvium_connectors::{OutputError, OutputFormat, write_rows};

use crate::arguments::{Output, ReadCommand};
use crate::terminal;

const TERMINAL_ROW_COUNT: usize = 100;
const PREVIEW_ROW_COUNT: usize = 20;

pub(crate) fn run(command: ReadCommand, table: &Table) -> Result<()> {
    let mut scan = table.scan();
    if !command.columns.is_empty() {
        scan = scan.columns(command.columns);
    }
    if let Some(id) = command.snapshot {
        scan = scan.snapshot(id);
    }
    if let Some(name) = command.tag {
        scan = scan.tag(name);
    }
    let format = output_format(command.output)?;
    if format == OutputFormat::Table && io::stdout().is_terminal() && command.limit.is_none() {
        return print_first(scan, TERMINAL_ROW_COUNT, "pass --limit or --output csv for more");
    }
    let batches = scan.limit(command.limit.unwrap_or(usize::MAX)).read()?;
    quiet_if_closed(write_rows(io::stdout(), format, &batches.schema(), batches))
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
    print_first(table.scan(), PREVIEW_ROW_COUNT, "`alluvium read` prints more")
}

fn print_first(scan: Scan, row_count: usize, advice: &str) -> Result<()> {
    // One row more tells whether the output is cut short.
    let batches = scan.limit(row_count + 1).read()?;
    let (schema, mut seen_count) = (batches.schema(), 0);
    let shown = batches.map(|batch| {
        let batch = batch?;
        let shown_count = batch.num_rows().min(row_count - seen_count);
        seen_count += batch.num_rows();
        Ok(batch.slice(0, shown_count))
    });
    quiet_if_closed(write_rows(io::stdout(), OutputFormat::Table, &schema, shown))?;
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
