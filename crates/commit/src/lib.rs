//! Turns commit messages into snapshots.
//!
//! A commit publishes up to two snapshots: APPEND or OVERWRITE with the new files, then COMPACT
//! with what compaction did. Each appears by create-if-absent, after everything that it names is
//! durable.

mod committer;
mod conflicts;
mod manifest_merge;
mod overwrite;
mod preconditions;
mod publication;
#[cfg(test)]
mod tests;

pub use committer::{Committable, Committer};
pub use overwrite::Overwrite;
