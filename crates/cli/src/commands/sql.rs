//! `sql`: runs scripts, and prints what their statements return.

use std::io::{self, IsTerminal, Read};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use alluvium::arrow::array::AsArray;
use alluvium::{Catalog, Error, ErrorKind, Result};
use alluvium_connectors::Monitor;
use alluvium_sql::{JobOptions, Outcome, Rows, Script, Session, Written};
use alluvium_text::{OutputFormat, decode_text, printable};

use super::shell;
use crate::arguments::SqlCommand;
use crate::output::progress;
use crate::output::rows::{self, output_format};
use crate::output::terminal::{self, counted};
use crate::signals;

const SHELL_ROW_COUNT: usize = 1_000;

pub(crate) struct Runner {
    session: Session,
    format: OutputFormat,
    is_shell: bool,
    has_printed: bool,
    /// How many signals have come since the statement began.
    signal_count: Arc<AtomicU32>,
}

pub(crate) fn run(command: SqlCommand, warehouse: Catalog) -> Result<()> {
    if !command.stray_words.is_empty() {
        return Err(Error::invalid_argument(
            "put -e before a statement, or -f before a script, as in: alluvium sql -e 'SELECT 1'",
        ));
    }
    let has_scripts = !command.files.is_empty() || !command.statements.is_empty();
    let monitor = Monitor::new(warehouse.context());
    progress::serve_metrics(&monitor, command.metrics_address.as_deref())?;
    let mut session = Session::new(warehouse)?;
    let options = JobOptions::default().name(command.job).until_end(command.until_end);
    session.set_job(options.rebuild(command.rebuild).monitor(monitor));
    let mut runner = Runner {
        session,
        format: output_format(command.output)?,
        is_shell: !has_scripts && io::stdin().is_terminal(),
        has_printed: false,
        signal_count: Arc::default(),
    };
    let files = if has_scripts || runner.is_shell { command.files } else { vec!["-".into()] };
    let mut scripts = files.into_iter().map(read_script).collect::<Result<Vec<_>>>()?;
    scripts.extend(command.statements.into_iter().map(|text| (String::new(), text)));
    let interrupter = runner.session.interrupter();
    let signal_count = runner.signal_count.clone();
    signals::on_each_interrupt(runner.is_shell, move || {
        interrupter.interrupt();
        signal_count.fetch_add(1, Relaxed) == 0
    })?;
    if runner.is_shell {
        return shell::run(&mut runner);
    }
    scripts.iter().try_for_each(|(name, text)| runner.run(name, text))?;
    runner.run_job()
}

/// Returns a script's name as the start of a place, and its text.
fn read_script(path: PathBuf) -> Result<(String, String)> {
    let mut bytes = Vec::new();
    let (name, read) = if path.as_os_str() == "-" {
        ("standard input".into(), io::stdin().read_to_end(&mut bytes))
    } else {
        (
            path.display().to_string(),
            std::fs::File::open(&path).and_then(|mut file| file.read_to_end(&mut bytes)),
        )
    };
    let text = read.map_err(Error::invalid_argument).and_then(|_| decode_text(&bytes));
    Ok((format!("{name}, "), text.map_err(|error| error.context(&name))?))
}

impl Runner {
    /// Stops at the first error.
    pub(crate) fn run(&mut self, name: &str, text: &str) -> Result<()> {
        self.run_statements(name, text).inspect_err(|_| self.session.discard_job())
    }

    /// Runs the streaming INSERTs that the statements so far have left.
    pub(crate) fn run_job(&mut self) -> Result<()> {
        if self.signal_count.swap(0, Relaxed) > 0 && !self.is_shell {
            return Ok(());
        }
        self.session.run_job()?.into_iter().try_for_each(|own| self.report(Outcome::Written(own)))
    }

    fn run_statements(&mut self, name: &str, text: &str) -> Result<()> {
        for statement in Script::new(text) {
            let place = format!("{name}line {}", statement.line());
            if self.signal_count.swap(0, Relaxed) > 0 && !self.is_shell {
                return Err(Error::new(
                    ErrorKind::Cancelled,
                    "the script was interrupted before it",
                )
                .context(place));
            }
            let reported = self.session.execute(statement).and_then(|outcome| self.report(outcome));
            reported.map_err(|error| {
                if self.is_shell && !text.trim().contains('\n') {
                    error
                } else {
                    error.context(place)
                }
            })?;
        }
        Ok(())
    }

    fn report(&mut self, outcome: Outcome) -> Result<()> {
        match outcome {
            Outcome::Rows(rows) => return self.print(rows),
            Outcome::Written(Written { table, row_count, snapshot_id, .. }) => {
                let snapshot = snapshot_id.map(|id| format!(", snapshot {id}")).unwrap_or_default();
                terminal::note(&format!(
                    "{} affected in {table}{snapshot}",
                    counted(row_count, "row")
                ));
            }
            _ if self.is_shell => terminal::note("OK"),
            _ => {}
        }
        Ok(())
    }

    fn print(&mut self, rows: Rows) -> Result<()> {
        if std::mem::replace(&mut self.has_printed, true) && self.format == OutputFormat::Parquet {
            return Err(Error::invalid_argument(
                "--output parquet holds one result, and this is the second",
            ));
        }
        if rows.is_text() && self.format == OutputFormat::Table {
            return print_text(rows);
        }
        let schema = rows.schema();
        let is_endless = rows.is_endless();
        // Only an interrupt ends endless rows, so there it is no failure.
        let rows = rows.take_while(|batch| {
            !(is_endless && batch.as_ref().is_err_and(|error| error.kind() == ErrorKind::Cancelled))
        });
        match self.format {
            OutputFormat::Table if is_endless => {
                rows::print(OutputFormat::LiveTable, &schema, rows)
            }
            OutputFormat::Table if self.is_shell => {
                rows::print_first(&schema, rows, SHELL_ROW_COUNT, "--output csv prints all")
            }
            format => rows::print(format, &schema, rows),
        }
    }
}

fn print_text(rows: Rows) -> Result<()> {
    for batch in rows {
        let batch = batch?;
        let texts = batch.columns().last().and_then(|last| last.as_string_opt::<i32>());
        for text in texts.into_iter().flatten().flatten() {
            terminal::print(&Vec::from_iter(text.lines().map(printable)).join("\n"))?;
        }
    }
    Ok(())
}
