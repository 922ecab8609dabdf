//! Flink's statements. Queries and expressions are left to DataFusion's parser; the rest is parsed
//! here, because that parser has no Flink dialect.

mod column_names;
mod command;
mod cursor;
mod definition;
pub(crate) mod flink_schema;
mod functions;
mod hints;
mod json_clauses;
mod parser;
mod script;
mod spellings;
mod statement;
mod table_body;
mod template;
mod tokens;
mod transform;
mod windows;

use alluvium_core::{Error, Result};
use datafusion::sql::sqlparser::ast::ObjectName;

pub(crate) use command::{
    Column, Command, Computed, CreateTable, CreateView, Definition, Explain, Insert, Like, Pattern,
    RowLevelStatement, Show, TableChange,
};
pub(crate) use hints::TableHints;
pub(crate) use script::stored_query;
pub use script::{Script, Statement};
pub(crate) use template::{Template, call, table_named};
pub(crate) use transform::parse_transform_expression;

/// The parts of `catalog.database.table`, or as many as were written.
pub(crate) type Name = Vec<String>;
pub(crate) type Options = Vec<(String, String)>;
/// Values as text; `None` for null.
pub(crate) type PartitionSpec = Vec<(String, Option<String>)>;

pub(crate) fn name_of(name: &ObjectName) -> Result<Name> {
    let parts = name.0.iter().map(|part| part.as_ident().map(|part| part.value.clone()));
    parts
        .collect::<Option<_>>()
        .ok_or_else(|| Error::unsupported("a computed name is not supported"))
}

pub(crate) fn quoted_text(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}
