//! A bucket's log-structured merge tree: its levels, and the one merge that flushes,
//! compactions and reads all go through.
//!
//! ```text
//! write buffer ── SortedBuffer ──┐
//!                                ├─ KeyGroups ── engine ── PickedRows ── file or reader
//! files, spills ── Merge ────────┘
//! ```
//!
//! Only keys and row positions move through it. Whoever takes the [`PickedRows`] gathers the
//! values, once.
//!
//! [`PickedRows`]: alluvium_format::PickedRows

mod engine;
mod key_groups;
mod keys;
mod levels;
mod loser_tree;
mod merge;
mod merger;
mod run_reader;
mod sections;
mod sort;
mod sorted_run;
mod spill;
#[cfg(test)]
mod tests;

pub use engine::Retracts;
pub use key_groups::{KeyGroups, RecordOrigin};
pub use levels::{LevelRun, Levels};
pub use merger::{MergedRows, Merger};
pub use sections::{Section, split_into_sections};
pub use sort::buffering_order;
pub use sorted_run::{KeyedFile, SortedRun};
pub use spill::{SpillSpace, SpilledRun};
