//! Scenarios through the library and the pipeline, in one binary to keep linking short.

#![cfg(test)]

mod catalog;
mod change_jobs;
mod commit_hooks;
mod compaction;
mod concurrency;
mod damaged_files;
mod distribution;
mod file_formats;
mod history;
mod indexed_buckets;
mod java_fixtures;
mod job_descriptions;
mod job_files;
mod keyless_tables;
mod lookups;
mod many_tables;
mod memory;
mod merge_engines;
mod model;
mod moved_keys;
mod ordered_keys;
mod overwrite;
mod pipeline;
mod point_lookups;
mod pruning;
mod random_histories;
mod random_tables;
mod recovery;
mod running_writers;
mod schema_evolution;
mod scoped_metadata;
mod shapes;
mod stored_options;
mod streamed_rows;
mod streams;
mod upkeep;
mod writer;
