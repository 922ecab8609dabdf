//! The binary, run as a user would run it.

#![cfg(test)]

mod changes;
mod commits;
mod common_errors;
mod csv_layouts;
mod dead_letters;
mod diff;
mod directories;
mod empty_overwrite;
mod full_disk;
mod input_files;
mod jobs;
mod kinds;
#[cfg(feature = "sql")]
mod manual;
mod many_tables;
mod missing_columns;
mod printing;
mod reading;
mod readme;
mod reference_case;
#[cfg(feature = "orc")]
mod released_warehouse;
mod row_kinds;
mod spellings;
#[cfg(feature = "sql")]
mod sql;
mod stalled_pipe;
mod support;
mod upkeep;
mod usage;
