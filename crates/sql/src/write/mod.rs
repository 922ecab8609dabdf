//! The statements that write rows. Each runs a query, and feeds its rows to a pipeline.

mod column_functions;
mod feed;
mod insert;
mod row_level;

pub(crate) use column_functions::{assigned_kind, assignment};
pub(crate) use insert::{Mapping, create_from_query, created_columns, insert, partition_values};
pub(crate) use row_level::change_rows;
