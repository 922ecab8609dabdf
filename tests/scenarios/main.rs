//! Scenarios through the library and the pipeline, in one binary to keep linking short.

#![cfg(test)]

mod catalog;
mod compaction;
mod damaged_files;
mod java_fixtures;
mod memory;
mod pipeline;
mod random_histories;
mod support;
mod writer;
