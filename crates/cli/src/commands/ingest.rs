use std::path::Path;
use std::time::Instant;

use alluvium::{Catalog, Error, Result, Table};
use alluvium_connectors::{
    ChangeOptions, CommitOptions, DatabaseOptions, IngestJob, JobDescription, Monitor, Run,
    TableSpec,
};
use alluvium_runtime::Progress;
use alluvium_text::InputOptions;
use indicatif::HumanCount;
use serde_json::json;

use super::read;
use crate::arguments::IngestCommand;
use crate::output::progress;
use crate::output::spelling::{shell_word, with_flags};
use crate::output::terminal::{self, counted};
use crate::signals;

const MAX_LISTED_COLUMN_COUNT: usize = 20;

pub(crate) fn run(
    command: IngestCommand,
    catalog: &Catalog,
    options: Vec<(String, String)>,
    shows_progress: bool,
) -> Result<()> {
    check_order(&command)?;
    let start = Instant::now();
    let show = command.show;
    let prints_json = command.json;
    let dead_letter = command.dead_letter.clone();
    let metrics_address = command.metrics_address.clone();
    let description = description(command, options)?;
    if description.reads_database() {
        let run = Run::of_database(description, catalog.clone())?;
        let monitor = run.monitor();
        super::run::run_and_report(run, metrics_address.as_deref(), prints_json, shows_progress)?;
        let mut tables = monitor.tables().into_iter().filter(|_| show);
        return tables.try_for_each(|(name, _)| read::preview(&catalog.table(&name)?));
    }
    let job = description.plan(catalog)?;
    let name = job.table_name.clone();
    let control = job.control();
    let input = job.input_progress();
    let signalled = job.control();
    let commits_on_signal = job.commits_on_signal;
    signals::on_interrupt(
        move || if commits_on_signal { signalled.stop() } else { signalled.cancel() },
    )?;
    let monitor = Monitor::new(catalog.context());
    if metrics_address.is_some() {
        job.probe_source(&monitor)?;
    }
    progress::serve_metrics(&monitor, metrics_address.as_deref())?;

    let outcome = if job.table_name.is_some() {
        run_with_bar(job, &monitor, shows_progress)
    } else {
        progress::with_tables(shows_progress, &monitor, || job.run_watched(&monitor))
    };
    let dead_letter_count = input.dead_letter_count();
    if let Some(path) = dead_letter.filter(|_| dead_letter_count > 0) {
        let records = counted(dead_letter_count, "bad record");
        terminal::note(&format!("Set {records} aside in {}", path.display()));
    }
    let mut progress = outcome.map_err(|error| with_state(&error, control.progress()))?;
    progress.snapshot_id = progress.snapshot_id.filter(|_| name.is_some());
    let tables = control.tables();
    let created = input.created_tables();
    if prints_json {
        let summary = json!({
            "table": name,
            "tables": tables.iter().map(Table::name).collect::<Vec<_>>(),
            "created": !created.is_empty(),
            "rows": progress.committed_row_count,
            "dead_letters": dead_letter_count,
            "commits": progress.commit_count,
            "snapshot": progress.snapshot_id,
            "stopped": control.is_stopping(),
            "seconds": start.elapsed().as_secs_f64(),
        });
        return terminal::print(&summary.to_string());
    }
    for table in tables.iter().filter(|table| created.iter().any(|own| own == table.name())) {
        note_created(table);
    }
    terminal::note(&format!(
        "Ingested {} into {} in {:.1} s: {}{}{}",
        counted(progress.committed_row_count, "row"),
        name.filter(|_| !tables.is_empty())
            .unwrap_or_else(|| counted(tables.len() as u64, "table")),
        start.elapsed().as_secs_f64(),
        counted(progress.commit_count, "commit"),
        progress.snapshot_id.map_or(String::new(), |id| format!(", now at snapshot {id}")),
        if control.is_stopping() { "; a signal stopped it, so input may be left" } else { "" },
    ));
    tables.iter().filter(|_| show).try_for_each(read::preview)
}

/// `cp` and `mv` take their source first, so people give the file before the table. An address is not
/// shown, as it may have a password.
fn check_order(command: &IngestCommand) -> Result<()> {
    let table = &command.target.table;
    match command.inputs.last() {
        Some(last)
            if Path::new(table).is_file()
                && !last.exists()
                && !last.to_string_lossy().contains("://") =>
        {
            Err(Error::invalid_argument(format!(
                "that is a file, and the table comes first: `alluvium ingest {} {}`",
                shell_word(&last.to_string_lossy()),
                shell_word(table)
            )))
        }
        _ => Ok(()),
    }
}

fn note_created(table: &Table) {
    let fields = &table.schema().fields;
    let shown =
        fields.iter().take(MAX_LISTED_COLUMN_COUNT).map(|f| format!("{} {}", f.name, f.data_type));
    let rest = (fields.len() > MAX_LISTED_COLUMN_COUNT).then(|| "...".to_owned());
    let columns = shown.chain(rest).collect::<Vec<_>>().join(", ");
    terminal::note(&format!("Created {} ({columns}): {}", table.name(), table.kind()));
}

fn input_options(command: &IngestCommand) -> InputOptions {
    InputOptions {
        missing_columns: command.missing_columns.unwrap_or_default(),
        assumes_new: command.assume_new,
        dead_letter: command.dead_letter.clone(),
        resumes_repaired: command.resume_repaired,
        spell_reason: Some(with_flags),
        ..command.input.options()
    }
}

fn description(command: IngestCommand, options: Vec<(String, String)>) -> Result<JobDescription> {
    Ok(JobDescription {
        input: input_options(&command),
        inputs: command.inputs,
        destination: command.target.table,
        #[cfg(feature = "kafka")]
        kafka: alluvium_connectors::KafkaOptions {
            properties: command.kafka.client.given_properties()?,
            config_file: command.kafka.client.kafka_config,
            start: command.kafka.start,
            until_end: command.until_end,
            schema_registry: command.kafka.schema_registry.map(Into::into),
        },
        database: DatabaseOptions::new(
            command.accept_unlogged,
            [command.slot, command.publication],
            command.until_end,
        ),
        changes: ChangeOptions {
            source_tables: command.changes.source_table,
            source_key: (command.changes.source_key)
                .map(|names| names.into_iter().filter(|name| !name.is_empty()).collect()),
            has_whole_old_rows: command.changes.whole_old_rows,
            source_time_zone: command.changes.source_time_zone,
            is_flattened: command.changes.flattened,
            on_truncate: command.changes.on_truncate,
            decimal_encoding: command.changes.decimal_encoding,
            time_unit: command.changes.time_unit,
            invalid_dates: command.changes.invalid_dates,
            unavailable_value: command.changes.unavailable_value,
            lost_values: command.changes.lost_values,
        },
        table: TableSpec {
            create: command.create,
            primary_key: command.primary_key,
            partition_by: command.partition_by,
            column_types: command.column_types,
            options,
            extends_key: false,
        },
        commits: CommitOptions {
            job: command.job,
            assume_committed: command.assume_committed,
            per_file: command.commit_per_file,
            row_count: command.commit_rows,
            interval: command.commit_interval,
            overwrite: command.overwrite,
            partition: command.partition.map(|given| given.0).unwrap_or_default(),
        },
        parallelism: command.parallelism,
    })
}

fn run_with_bar(job: IngestJob, monitor: &Monitor, shows_progress: bool) -> Result<Progress> {
    let control = job.control();
    let input = job.input_progress();
    let total_bytes = input.total_bytes();
    let status = move || {
        let Progress { read_row_count, commit_count, .. } = control.progress();
        (
            input.read_bytes(),
            format!("{} rows, {}", HumanCount(read_row_count), counted(commit_count, "commit")),
        )
    };
    progress::with_bar(shows_progress, total_bytes, status, || job.run_watched(monitor))
}

/// Tells what a failed job left in the table.
fn with_state(error: &Error, progress: Progress) -> Error {
    let state = match (progress.snapshot_id, error.kind()) {
        (Some(id), _) => {
            format!(
                " (the first {} {} committed by snapshot {id})",
                counted(progress.committed_row_count, "row"),
                if progress.committed_row_count == 1 { "was" } else { "were" }
            )
        }
        (None, alluvium::ErrorKind::InvalidInput | alluvium::ErrorKind::Cancelled) => {
            " (nothing was committed)".into()
        }
        (None, _) => String::new(),
    };
    error.clone().followed_by(&state)
}
