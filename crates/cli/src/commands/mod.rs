//! One module for each command, or for a few that report alike.

pub(crate) mod alter;
pub(crate) mod compact;
pub(crate) mod completions;
pub(crate) mod consumer;
pub(crate) mod describe;
pub(crate) mod diff;
pub(crate) mod ingest;
pub(crate) mod job;
pub(crate) mod lookup;
pub(crate) mod many_tables;
pub(crate) mod read;
pub(crate) mod run;
#[cfg(feature = "sql")]
pub(crate) mod shell;
#[cfg(feature = "sql")]
pub(crate) mod sql;
pub(crate) mod tables;
pub(crate) mod tag;
pub(crate) mod tail;
pub(crate) mod upkeep;
pub(crate) mod verify;
mod watch;
