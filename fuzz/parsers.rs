//! Any bytes as CSV, as JSON Lines and as each change format.

#![no_main]

use alluvium_connectors::fuzzing::check_change;
use alluvium_text::fuzzing::check_text;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    check_text(bytes);
    check_change(bytes);
});
