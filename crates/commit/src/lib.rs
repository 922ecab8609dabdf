//! Turns commit messages into snapshots, and keeps a table's history in bounds.
//!
//! A commit publishes up to two snapshots: APPEND or OVERWRITE with the new files, then COMPACT
//! with what compaction did. Each goes to the table's snapshot log after everything that it names is
//! durable.
//!
//! This crate is a part of `alluvium`, and its items may change in any release.

mod checks;
mod committable;
mod committer;
mod history;
mod job;
pub(crate) mod overwrite;
mod publish;
pub(crate) mod recovery;
#[cfg(test)]
mod tests;
pub mod upkeep;

pub use checks::conflicts::SHARING_ADVICE;
pub use committable::Committable;
pub use committer::Committer;
pub use job::{JobCommit, SOURCE_POSITION, forget_job, job_directory, job_names, recorded_commit};
pub use overwrite::Overwrite;
pub use publish::hooks::notify as notify_hooks;
