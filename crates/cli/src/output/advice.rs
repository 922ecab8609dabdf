//! Completes an error with what only the command knows: its table, and its flags for a way out.

use alluvium::{Error, ErrorKind, TableLocation};

use super::spelling::table_command;
use crate::arguments::Command;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Work {
    Ingest { has_dead_letters: bool },
    Verify,
    Other,
}

impl Work {
    pub(crate) fn of(command: &Command) -> Self {
        match command {
            Command::Ingest(own) => Self::Ingest { has_dead_letters: own.dead_letter.is_some() },
            Command::Verify(_) => Self::Verify,
            _ => Self::Other,
        }
    }
}

pub(crate) fn completed(error: Error, location: &TableLocation, work: Work) -> Error {
    let name = location.name();
    let is_named = error.to_string().contains(name);
    let advice = match (error.kind(), work) {
        (ErrorKind::InvalidInput, Work::Ingest { has_dead_letters: false })
            if error.row_index().is_some() =>
        {
            ". To set bad records aside and go on, pass --dead-letter FILE"
        }
        (ErrorKind::Corrupt, Work::Other) => {
            ". `alluvium verify` lists the damaged files; restore them, or roll back to a sound snapshot"
        }
        (ErrorKind::NotFound, Work::Other | Work::Verify)
            if matches!(location.exists(), Ok(false)) =>
        {
            "; `alluvium tables` lists the tables, and --warehouse says where to look"
        }
        _ => "",
    };
    let error = error.followed_by(advice);
    // The errors of a job of many tables name their own.
    if name.contains('{') {
        return error;
    }
    let error = error.respelled(|setting| table_command(setting, name));
    if is_named { error } else { error.context(format!("table {name}")) }
}
