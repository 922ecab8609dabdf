use std::time::Instant;

use alluvium::{Context, Error, OverwriteScope, Result, TableLocation};
use alluvium_connectors::{Format, Ingest, IngestJob, InputOptions, Inputs, TableSpec};
use alluvium_runtime::{CommitPolicy, Job, Progress};
use indicatif::HumanCount;
use serde_json::json;

use crate::arguments::{IngestCommand, InputFormat};
use crate::terminal::{self, counted};
use crate::{read, signals};

const MAX_LISTED_COLUMN_COUNT: usize = 20;

pub(crate) fn run(
    command: IngestCommand,
    location: TableLocation,
    options: Vec<(String, String)>,
    context: &Context,
    shows_progress: bool,
) -> Result<()> {
    let (start, show, prints_json) = (Instant::now(), command.show, command.json);
    let dead_letter = command.dead_letter.clone();
    let job = request(command, location, options, context)?.plan()?;
    let (table, creates_table, control) = (job.table.clone(), job.creates_table, job.control());
    let (signalled, commits_on_signal) = (job.control(), job.commits_on_signal);
    signals::on_interrupt(
        move || if commits_on_signal { signalled.stop() } else { signalled.cancel() },
    )?;

    let input = job.input_progress();
    let outcome = run_with_bar(job, shows_progress);
    let dead_letter_count = input.dead_letter_count();
    if let Some(path) = dead_letter.filter(|_| dead_letter_count > 0) {
        let records = counted(dead_letter_count, "bad record");
        terminal::note(&format!("Set {records} aside in {}", path.display()));
    }
    let progress = outcome.map_err(|error| with_state(&error, control.progress()))?;
    if prints_json {
        let summary = json!({
            "table": table.name(),
            "created": creates_table,
            "rows": progress.committed_row_count,
            "dead_letters": dead_letter_count,
            "commits": progress.commit_count,
            "snapshot": progress.snapshot_id,
            "stopped": control.is_stopping(),
            "seconds": start.elapsed().as_secs_f64(),
        });
        return terminal::print(&summary.to_string());
    }
    if creates_table {
        let fields = &table.schema().fields;
        let shown = fields
            .iter()
            .take(MAX_LISTED_COLUMN_COUNT)
            .map(|f| format!("{} {}", f.name, f.data_type));
        let rest = (fields.len() > MAX_LISTED_COLUMN_COUNT).then(|| "...".to_owned());
        terminal::note(&format!(
            "Created {} ({}): {}",
            table.name(),
            shown.chain(rest).collect::<Vec<_>>().join(", "),
            table.kind()
        ));
    }
    terminal::note(&format!(
        "Ingested {} into {} in {:.1} s: {}{}{}",
        counted(progress.committed_row_count, "row"),
        table.name(),
        start.elapsed().as_secs_f64(),
        counted(progress.commit_count, "commit"),
        progress.snapshot_id.map_or(String::new(), |id| format!(", now at snapshot {id}")),
        if control.is_stopping() { "; a signal stopped it, so input may be left" } else { "" },
    ));
    if show { read::preview(&table) } else { Ok(()) }
}

fn request(
    command: IngestCommand,
    location: TableLocation,
    options: Vec<(String, String)>,
    context: &Context,
) -> Result<Ingest> {
    let input_options = InputOptions {
        format: command.format.map(|format| match format {
            InputFormat::Parquet => Format::Parquet,
            InputFormat::Csv => Format::Csv,
            InputFormat::Jsonl => Format::JsonLines,
        }),
        delimiter: command.delimiter,
        skip_line_count: command.skip_lines,
        null_text: command.null,
        encoding: command.encoding,
        decimal_mark: command.decimal_mark,
        date_order: command.date_order,
        numeric_dates: command.numeric_dates,
        dead_letter: command.dead_letter,
        resumes_repaired: command.resume_repaired,
    };
    Ok(Ingest {
        location,
        inputs: Inputs::resolve(&command.inputs, input_options, context)?,
        table: TableSpec {
            create: command.create,
            primary_key: command.primary_key,
            partition_by: command.partition_by,
            column_types: command.column_types,
            options,
        },
        policy: CommitPolicy {
            per_file: command.commit_per_file,
            row_count: command.commit_rows,
            interval: command.commit_interval,
        },
        parallelism: command.parallelism,
        job: command.job.map(|name| Job { name, assume_committed: command.assume_committed }),
        overwrite: command.overwrite.then(|| {
            command
                .partition
                .map_or(OverwriteScope::ByOption, |given| OverwriteScope::Partitions(given.0))
        }),
    })
}

fn run_with_bar(job: IngestJob, shows_progress: bool) -> Result<Progress> {
    let (control, input) = (job.control(), job.input_progress());
    let total_bytes = input.total_bytes();
    let status = move || {
        let Progress { read_row_count, commit_count, .. } = control.progress();
        (
            input.read_bytes(),
            format!("{} rows, {}", HumanCount(read_row_count), counted(commit_count, "commit")),
        )
    };
    terminal::with_progress(shows_progress, total_bytes, status, || job.run())
}

/// Tells what a failed job left in the table.
fn with_state(error: &Error, progress: Progress) -> Error {
    let state = match (progress.snapshot_id, error.kind()) {
        (Some(id), _) => {
            format!(
                " (the first {} were committed by snapshot {id})",
                counted(progress.committed_row_count, "row")
            )
        }
        (None, alluvium::ErrorKind::InvalidInput | alluvium::ErrorKind::Cancelled) => {
            " (nothing was committed)".into()
        }
        (None, _) => String::new(),
    };
    Error::new(error.kind(), format!("{error}{state}"))
}
