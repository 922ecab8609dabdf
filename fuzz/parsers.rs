//! Any bytes as CSV, as JSON Lines, as each change format and as a database's messages.

#![no_main]

use alluvium_connectors::fuzzing::{check_change, check_database_record};
use alluvium_text::fuzzing::check_text;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    check_text(bytes);
    check_change(bytes);
    check_database_record(bytes);
});
