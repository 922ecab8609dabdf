//! Results go to standard output; progress, logs and summaries to standard error.

use std::io::{self, Write};

use alluvium::{Error, ErrorKind, Result};
use alluvium_text::{escape_controls, printable, printable_json};
use comfy_table::presets;
use indicatif::HumanCount;
use tracing::Level;

use super::log;

/// Passes text on with escapes for what a terminal would act on. Each write must be whole characters.
pub(crate) struct Escaping<W> {
    pub output: W,
    pub escape: fn(&str) -> String,
}

impl<W: Write> Write for Escaping<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.output.write_all((self.escape)(&String::from_utf8_lossy(bytes)).as_bytes())?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }
}

/// Ends the process as clap does, but without the control characters of an argument that it quotes.
pub(crate) fn exit_with_usage(error: &clap::Error) -> ! {
    let is_plain = |word: std::ffi::OsString| {
        let word = word.to_string_lossy();
        escape_controls(&word) == word
    };
    if !error.use_stderr() || std::env::args_os().all(is_plain) {
        error.exit();
    }
    let _ = write!(io::stderr(), "{}", escape_controls(&error.to_string()));
    std::process::exit(error.exit_code())
}

/// Prints a result, as JSON or as lines that are [`printable`]. A closed pipe is no failure.
pub(crate) fn print(text: &str) -> Result<()> {
    unless_closed(writeln!(io::stdout(), "{}", printable_json(text)))
}

/// A reader that has closed the pipe wants no more, which is no failure.
pub(crate) fn unless_closed(written: io::Result<()>) -> Result<()> {
    match written {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Error::of_io(error)),
        _ => Ok(()),
    }
}

/// Prints one line for the person at the terminal.
pub(crate) fn note(text: &str) {
    log::note(Level::INFO, "", text);
}

pub(crate) fn note_error(error: &Error) {
    let label = if error.kind() == ErrorKind::Internal { "internal error: " } else { "error: " };
    log::note(Level::ERROR, label, &error.to_string());
}

pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

pub(crate) fn utc_time(millis: i64) -> String {
    chrono::DateTime::from_timestamp_millis(millis)
        .unwrap_or_default()
        .format("%F %T UTC")
        .to_string()
}

/// Columns that are empty in every row are left out.
pub(crate) fn grid(header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let rows: Vec<_> = rows.collect();
    let shown: Vec<_> =
        (0..header.len()).filter(|&at| rows.iter().any(|row| !row[at].is_empty())).collect();
    let mut grid = comfy_table::Table::new();
    grid.load_style(presets::UTF8_FULL_CONDENSED).set_header(shown.iter().map(|&at| header[at]));
    grid.add_rows(rows.iter().map(|row| shown.iter().map(|&at| printable(&row[at]))));
    grid.to_string()
}
