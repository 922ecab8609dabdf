//! Any bytes as a database's messages. These decoders are far quicker than the parsers, and so run apart.

#![no_main]

use alluvium_connectors::fuzzing::check_database_record;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| check_database_record(bytes));
