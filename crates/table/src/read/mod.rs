//! Scans, changelogs and lookups.

pub(crate) mod changelog;
mod following;
pub(crate) mod lookup;
pub(crate) mod scan;
pub(crate) mod scan_split;
