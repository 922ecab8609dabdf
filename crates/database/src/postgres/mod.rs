//! A client for PostgreSQL's simple queries and its replication mode.

mod connection;
mod socket;
mod tls;

pub use connection::{Connection, Row, error_field, next_value, server_error};

/// Text as SQL. Connections have `standard_conforming_strings`, so a backslash is an ordinary character.
pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// A name as SQL.
pub fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
