//! Where a job's rows come from: files and pipes of rows, change events from those and from Kafka, and
//! databases.
//!
//! This crate is a part of `alluvium`, and its items may change in any release.

mod cdc;
mod dead_letters;
mod diff;
mod files;
pub mod fuzzing;
mod job;
mod job_file;
#[cfg(feature = "kafka")]
mod kafka;
mod monitor;
mod resume;
mod run;
mod suggestion;

pub(crate) use cdc::Destination;
pub use cdc::database::DatabaseAddress;
pub use cdc::mirror::{DatabaseOptions, DatabaseSide};
pub use cdc::transform::{Evaluator, Expression, ExpressionParser};
pub use cdc::{ChangeOptions, DecimalEncoding, OnBadValue, OnTruncate, TimeUnit};
pub use diff::{Comparison, Difference, DifferenceCounts, OtherSide};
pub use files::input::Inputs;
pub use files::keys::{KeyFile, parse_keys};
pub use files::progress::InputProgress;
pub use files::source::FileSource;
pub use files::table::FileTable;
pub use job::description::{CommitOptions, JobDescription};
pub use job::ingest::IngestJob;
pub use job::table_spec::TableSpec;
pub use job_file::{JobFile, read_catalog_config};
#[cfg(feature = "kafka")]
pub use kafka::{
    KafkaAddress, KafkaOptions, KafkaProperties, KafkaStart, RegistryUrl, publish_changes,
};
pub use monitor::{JOB_LOG, Monitor, TableFigures, TableState};
pub use run::check::{JobPlan, TablePlan};
pub use run::inspect::{JobSummary, JobTable, Jobs};
pub use run::query_position::{QueryPosition, SourcePosition, fingerprint};
pub use run::requests::{ResyncRequest, ResyncStatus};
pub use run::{Run, RunOutcome, RunStopper};
