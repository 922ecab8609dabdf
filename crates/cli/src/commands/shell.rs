//! The SQL shell. A statement may span lines, and runs at its semicolon.

use std::path::{Path, PathBuf};

use alluvium::{Error, Result, may_hold_secret};
use alluvium_sql::Script;
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;

use super::sql::Runner;
use crate::output::terminal;

const HELP: &str =
    "End each statement with a semicolon. Ctrl-C interrupts it, and QUIT or Ctrl-D leaves.";

pub(crate) fn run(runner: &mut Runner) -> Result<()> {
    let mut editor = DefaultEditor::new().map_err(Error::io)?;
    let history = history_path();
    // There is none before the first use.
    if let Some(path) = &history {
        _ = editor.load_history(path);
    }
    terminal::note(HELP);
    let mut text = String::new();
    loop {
        match editor.readline(if text.is_empty() { "alluvium> " } else { "       -> " }) {
            Ok(line) => text += &(line + "\n"),
            Err(ReadlineError::Interrupted) => text.clear(),
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(Error::io(error)),
        }
        match text.trim().trim_end_matches(';').to_lowercase().as_str() {
            "quit" | "exit" | "\\q" => return Ok(()),
            "help" => terminal::note(HELP),
            _ if !Script::new(&text).is_complete() => continue,
            _ => {
                if editor.add_history_entry(text.trim()).map_err(Error::io)?
                    && !has_secret_option(&text)
                    && let Some(path) = &history
                {
                    remember(path, text.trim());
                }
                if let Err(error) = runner.run("", &text).and_then(|()| runner.run_job()) {
                    terminal::note_error(&error);
                }
            }
        }
        text.clear();
    }
}

fn history_path() -> Option<PathBuf> {
    std::env::home_dir().map(|home| home.join(".alluvium_history"))
}

/// Adds one entry to the file, and none of the others that the shell has in memory.
fn remember(path: &Path, entry: &str) {
    use rustyline::history::{FileHistory, History};
    let mut history = FileHistory::new();
    if let Err(error) = history.add(entry).and_then(|_| history.append(path)) {
        tracing::debug!("the history is not saved: {error}");
    }
}

fn has_secret_option(text: &str) -> bool {
    text.split('\'').any(may_hold_secret)
}
