//! Scenarios through the library and the pipeline, in one binary to keep linking short.

#![cfg(test)]

mod catalog;
mod compaction;
mod concurrency;
mod damaged_files;
mod faulty_store;
mod file_formats;
mod indexed_buckets;
mod java_fixtures;
mod keyless_tables;
mod lookups;
mod memory;
mod merge_engines;
mod model;
mod overwrite;
mod pipeline;
mod random_histories;
mod recovery;
mod support;
mod upkeep;
mod writer;
