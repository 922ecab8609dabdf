//! Writers, committers, and what passes between the two.

mod added_columns;
pub(crate) mod committer;
pub(crate) mod missing_columns;
pub(crate) mod overwrite;
pub(crate) mod prepared_commit;
pub(crate) mod row_edits;
pub(crate) mod shuffle;
pub(crate) mod sink;
pub(crate) mod stored_values;
pub(crate) mod writer;
