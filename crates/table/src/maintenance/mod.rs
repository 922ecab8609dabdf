//! What is done to a table on request, beside reading and writing rows.

pub(crate) mod compaction;
pub(crate) mod consumers;
mod iceberg;
mod replacement;
pub(crate) mod required_compaction;
pub(crate) mod rescale;
pub(crate) mod tags;
pub(crate) mod upkeep;
pub(crate) mod verification;
