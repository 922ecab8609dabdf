//! What the fuzz target and the property tests ask of the parsers of change events.

use alluvium_text::fuzzing::check_error;

/// Panics if the parser of a change format does, or if an error is not about the input.
pub fn check_change(bytes: &[u8]) {
    crate::cdc::check_message(bytes, check_error);
}

/// Panics if a decoder of a database's messages does.
#[cfg(feature = "databases")]
pub fn check_database_record(bytes: &[u8]) {
    crate::cdc::database::fuzzing::check_record(bytes);
}
