use alluvium::{Error, Finding, Result, Table};
use serde_json::json;

use crate::arguments::VerifyCommand;
use crate::output::progress;
use crate::output::spelling::about_table;
use crate::output::terminal::{self, counted};

pub(crate) fn run(command: &VerifyCommand, table: &Table, shows_progress: bool) -> Result<()> {
    let mut found = progress::with_bar(
        shows_progress,
        None,
        || (0, "verifying".into()),
        || table.verify(command.snapshot),
    )?;
    for problem in &mut found.problems {
        *problem = about_table(problem, table.name());
    }
    if command.json {
        let mut json = json!(found);
        json["table"] = table.name().into();
        terminal::print(&json.to_string())?;
    } else {
        for problem in &found.problems {
            terminal::note(problem);
        }
        for path in &found.delta_encoded_files {
            terminal::note(&format!("{path} has delta encodings"));
        }
    }
    if !found.delta_encoded_files.is_empty() {
        let files = counted(found.delta_encoded_files.len() as u64, "file");
        tracing::warn!(
            "{}",
            about_table(&Finding::of_delta_encodings(&files).message, table.name())
        );
    }
    let Some(id) = found.snapshot_id else {
        terminal::note(&format!("{} has no snapshot yet", table.name()));
        return Ok(());
    };
    if !found.problems.is_empty() {
        let remedy = if found.problems.iter().all(|own| own.starts_with("the Iceberg metadata")) {
            "the table's own files are sound"
        } else {
            "restore the files, or roll back to a snapshot that is sound"
        };
        return Err(Error::corrupt(format!(
            "snapshot {id} of {} has {}; {remedy}",
            table.name(),
            counted(found.problems.len() as u64, "problem")
        )));
    }
    terminal::note(&format!(
        "Snapshot {id} of {} is sound: {} in {}",
        table.name(),
        counted(found.record_count, "record"),
        counted(found.file_count, "file")
    ));
    Ok(())
}
