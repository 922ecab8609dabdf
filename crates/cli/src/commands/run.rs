//! `run`: runs a job file, or says what it would do.

use std::path::Path;
use std::time::Instant;

use alluvium::{Catalog, Context, Error, Result};
use alluvium_connectors::{
    ExpressionParser, JobFile, JobPlan, Run, RunOutcome, TablePlan, TableState,
};
use alluvium_text::printable;
use serde_json::json;

use crate::arguments::{CatalogFlags, RunCommand};
use crate::output::progress;
use crate::output::spelling::{about_table, with_flags};
use crate::output::terminal::{self, counted};
use crate::signals;

const MAX_NAMED_TABLE_COUNT: usize = 5;

pub(crate) fn run(
    command: RunCommand,
    context: &Context,
    flags: &CatalogFlags,
    shows_progress: bool,
) -> Result<()> {
    let file = read(&command.file, Path::new(""))?;
    let file = if command.until_end { file.until_end() } else { file };
    let catalog = flags.open_for(&file, context, command.store.options)?;
    let address = command.metrics_address.or(file.metrics_address.clone());
    let run = Run::new(file, catalog)?;
    if command.check {
        return print_plan(run.check()?, command.json);
    }
    run_and_report(run, address.as_deref(), command.json, shows_progress)
}

pub(super) fn run_and_report(
    run: Run,
    metrics_address: Option<&str>,
    is_json: bool,
    shows_progress: bool,
) -> Result<()> {
    let start = Instant::now();
    let name = run.name().to_owned();
    let monitor = run.monitor();
    let stopper = run.stopper();
    progress::serve_metrics(&monitor, metrics_address)?;
    let outcome = run_until_signal(run, shows_progress)?;

    let tables = monitor.tables();
    let row_count = tables.iter().map(|(_, own)| own.row_count).sum();
    let commit_count = tables.iter().map(|(_, own)| own.commit_count).sum();
    if is_json {
        let behind = outcome.behind.iter().map(|(table, state, reason)| {
            json!({"table": table, "state": state, "reason": reason.as_ref().map(|own| about_table(own, table))})
        });
        let summary = json!({
            "job": name,
            "tables": Vec::from_iter(tables.iter().map(|(name, _)| name)),
            "created": tables.iter().any(|(_, own)| own.is_created),
            "rows": row_count,
            "commits": commit_count,
            "dead_letters": monitor.dead_letter_count(),
            "behind": Vec::from_iter(behind),
            "stopped": stopper.is_stopping(),
            "seconds": start.elapsed().as_secs_f64(),
        });
        terminal::print(&summary.to_string())?;
    } else {
        if monitor.dead_letter_count() > 0 {
            terminal::note(&format!(
                "Set {} aside",
                counted(monitor.dead_letter_count(), "bad record")
            ));
        }
        terminal::note(&format!(
            "Job {name} wrote {} to {} in {:.1} s: {}{}",
            counted(row_count, "row"),
            counted(tables.iter().filter(|(_, own)| own.commit_count > 0).count() as u64, "table"),
            start.elapsed().as_secs_f64(),
            counted(commit_count, "commit"),
            if stopper.is_stopping() { "; a signal stopped it, so input may be left" } else { "" },
        ));
    }
    if stopper.is_stopping() { Ok(()) } else { check_none_behind(&outcome, &name) }
}

#[cfg(feature = "sql")]
pub(super) const PARSER: Option<&dyn ExpressionParser> = Some(&alluvium_sql::TransformExpressions);
#[cfg(not(feature = "sql"))]
pub(super) const PARSER: Option<&dyn ExpressionParser> = None;

pub(super) fn read(path: &Path, directory: &Path) -> Result<JobFile> {
    JobFile::read(path, directory, PARSER)
}

/// Runs a job file's job up to the end of its input, in a warehouse that is open already.
pub(super) fn run_to_end(
    file: JobFile,
    catalog: Catalog,
    shows_progress: bool,
) -> Result<RunOutcome> {
    run_until_signal(Run::new(file.until_end(), catalog)?, shows_progress)
}

fn run_until_signal(run: Run, shows_progress: bool) -> Result<RunOutcome> {
    let stopper = run.stopper();
    signals::on_interrupt(move || stopper.stop())?;
    progress::with_tables(shows_progress, &run.monitor(), || run.run())
}

fn check_none_behind(outcome: &RunOutcome, job: &str) -> Result<()> {
    let message = match &outcome.behind[..] {
        [] => return Ok(()),
        [(table, TableState::Stopped, Some(reason))] => {
            format!(
                "table {table} has stopped, and the others are current: {}",
                about_table(reason, table)
            )
        }
        all => {
            let mut names =
                Vec::from_iter(all.iter().take(MAX_NAMED_TABLE_COUNT).map(|own| own.0.as_str()));
            names.extend((all.len() > names.len()).then_some("..."));
            format!(
                "{} cannot go on ({}), and the others are current; `alluvium job show {}` says why",
                counted(all.len() as u64, "table"),
                names.join(", "),
                crate::output::spelling::shell_word(job)
            )
        }
    };
    Err(Error::invalid_input(message))
}

fn print_plan(mut plan: JobPlan, is_json: bool) -> Result<()> {
    plan.problem = plan.problem.map(|own| with_flags(&own));
    for own in &mut plan.tables {
        own.problem = own.problem.take().map(|problem| about_table(&problem, &own.table));
    }
    if is_json {
        terminal::print(&json!(plan).to_string())?;
    } else {
        let sample = if plan.is_partial { "the first " } else { "" };
        let basis =
            plan.sampled_messages.map_or("the catalog".into(), |count| counted(count, "message"));
        let mut parts = vec![printable(&format!(
            "Plan for job {}, from {sample}{basis} of its source",
            plan.job
        ))];
        parts.extend(plan.tables.iter().map(table_lines));
        if !plan.left_out.is_empty() {
            parts.push(printable(&format!("Left out: {}", plan.left_out.join(", "))));
        }
        terminal::print(&parts.join("\n\n"))?;
    }
    for warning in &plan.warnings {
        tracing::warn!("{warning}");
    }
    let of_table =
        |own: TablePlan| Some(format!("table {} would stop: {}", own.table, own.problem?));
    let problem = plan.problem.or_else(|| plan.tables.into_iter().find_map(of_table));
    problem.map_or(Ok(()), |problem| Err(Error::invalid_argument(problem)))
}

fn table_lines(plan: &TablePlan) -> String {
    let facts = [
        ("From", plan.sources.join(", ")),
        ("Columns", plan.columns.join(", ")),
        ("Primary key", plan.primary_key.join(", ")),
        ("Partitioned by", plan.partition_keys.join(", ")),
        ("Options", plan.options.join(", ")),
        ("Filter", plan.filter.clone().unwrap_or_default()),
        ("Converter", plan.converter.unwrap_or_default().to_owned()),
        ("Would stop", plan.problem.clone().unwrap_or_default()),
    ];
    let known = facts.iter().filter(|(_, value)| !value.is_empty());
    let lines = known.map(|(name, value)| format!("\n  {name:<16}{}", printable(value)));
    format!("{}: {}{}", printable(&plan.table), plan.action, String::from_iter(lines))
}
