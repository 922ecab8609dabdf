//! From the description of a job to a running pipeline.

pub(crate) mod description;
pub(crate) mod ingest;
pub(crate) mod messages;
pub(crate) mod table_spec;
