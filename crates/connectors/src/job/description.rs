//! The one description of a job. Flags produce it, and so can a file.
//!
//! Its keys are the names of the flags, and those by which errors name a setting.

use std::path::PathBuf;
use std::time::Duration;

use alluvium::{Catalog, Context, OverwriteScope};
use alluvium_core::setting::{interval, parsed_by};
use alluvium_core::{Error, Result};
use alluvium_runtime::{CommitPolicy, Job};
use alluvium_text::InputOptions;
use serde::{Deserialize, Deserializer};

use super::ingest::{Ingest, IngestInput};
use super::table_spec::pairs;
use crate::{
    ChangeOptions, DatabaseAddress, DatabaseOptions, Destination, IngestJob, Inputs, TableSpec,
};

/// What to read, where to write it, and when to commit.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct JobDescription {
    /// Files, directories, `-` for standard input, or the address of Kafka or of a database.
    pub inputs: Vec<PathBuf>,
    /// A table's name or path. For change events, also a pattern such as `ods.{table}`.
    pub destination: String,
    /// How to create a table that is missing, and what to check of one that exists.
    pub table: TableSpec,
    /// How to read the inputs. Their format decides whether they are rows or change events.
    pub input: InputOptions,
    /// How to read change events. For files of rows, anything but the default is refused.
    pub changes: ChangeOptions,
    /// How to reach Kafka, and where to start.
    #[cfg(feature = "kafka")]
    pub kafka: crate::KafkaOptions,
    /// What only a job that reads a database has.
    pub database: DatabaseOptions,
    /// When to commit, and as whom.
    pub commits: CommitOptions,
    /// The number of writer tasks; by default `sink.parallelism`, or one for each core.
    pub parallelism: Option<usize>,
}

/// When a job commits, besides at the end of its input. Endless input with neither a number of rows
/// nor an interval commits every ten seconds.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct CommitOptions {
    /// The name under which it resumes. Without one, a second run reads everything again.
    pub job: Option<String>,
    /// The user's finding, should a crash and expiry hide the outcome of the job's last commit.
    pub assume_committed: Option<bool>,
    /// Whether it commits after each file.
    #[serde(rename = "commit-per-file")]
    pub per_file: bool,
    /// It commits after so many rows.
    #[serde(rename = "commit-rows")]
    pub row_count: Option<usize>,
    /// It commits this often.
    #[serde(rename = "commit-interval", deserialize_with = "commit_interval")]
    pub interval: Option<Duration>,
    /// Whether its one commit replaces stored rows.
    pub overwrite: bool,
    /// The values of the partitions that an overwrite replaces; by default, those that get rows.
    #[serde(deserialize_with = "pairs")]
    pub partition: Vec<(String, String)>,
}

fn commit_interval<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Duration>, D::Error> {
    parsed_by(input, interval).map(Some)
}

impl JobDescription {
    /// Whether it is for [`Run::of_database`](crate::Run::of_database), and not for [`Self::plan`].
    pub fn reads_database(&self) -> bool {
        self.inputs.iter().any(|input| DatabaseAddress::is_meant(&input.to_string_lossy()))
    }

    /// Checks the description against the catalog and the inputs, and changes nothing there.
    pub fn plan(self, catalog: &Catalog) -> Result<IngestJob> {
        self.resolve(catalog)?.plan()
    }

    pub(crate) fn resolve(self, catalog: &Catalog) -> Result<Ingest> {
        self.database.check_unused()?;
        let commits = &self.commits;
        let mut ingest = Ingest {
            context: catalog.context().clone(),
            destination: Destination::resolve(catalog, &self.destination)?,
            input: self.resolve_input(catalog.context())?,
            policy: commits.policy()?,
            overwrite: commits.overwrite_scope()?,
            table: self.table,
            changes: self.changes,
            parallelism: self.parallelism,
            job: None,
        };
        let name = commits.job.clone();
        #[cfg(feature = "kafka")]
        let name =
            name.or_else(|| ingest.default_job_name().filter(|_| self.kafka.start.is_none()));
        if name.is_none() && commits.assume_committed.is_some() {
            return Err(Error::invalid_argument("⟨assume-committed⟩ needs ⟨job⟩"));
        }
        ingest.job = name.map(|name| Job { name, assume_committed: commits.assume_committed });
        Ok(ingest)
    }

    fn resolve_input(&self, context: &Context) -> Result<IngestInput> {
        if self.inputs.is_empty() {
            return Err(Error::invalid_argument("the job has no inputs"));
        }
        #[cfg(feature = "kafka")]
        if let [only] = &self.inputs[..]
            && let Some(address) = only.to_str().filter(|text| text.starts_with("kafka://"))
        {
            return Ok(IngestInput::Kafka(self.kafka.input(address)?, self.input.clone()));
        } else {
            self.kafka.check_unused()?;
        }
        Inputs::resolve(&self.inputs, self.input.clone(), context).map(IngestInput::Files)
    }
}

impl CommitOptions {
    fn policy(&self) -> Result<CommitPolicy> {
        if self.row_count == Some(0) {
            return Err(Error::invalid_argument("⟨commit-rows⟩ must be at least 1"));
        }
        if self.overwrite && (self.per_file || self.row_count.is_some() || self.interval.is_some())
        {
            return Err(Error::invalid_argument(
                "⟨overwrite⟩ is one commit, at the end of the input",
            ));
        }
        Ok(CommitPolicy {
            per_file: self.per_file,
            row_count: self.row_count,
            interval: self.interval,
        })
    }

    fn overwrite_scope(&self) -> Result<Option<OverwriteScope>> {
        match (self.overwrite, &self.partition[..]) {
            (false, []) => Ok(None),
            (false, _) => Err(Error::invalid_argument("⟨partition⟩ needs ⟨overwrite⟩")),
            (true, []) => Ok(Some(OverwriteScope::ByOption)),
            (true, values) => Ok(Some(OverwriteScope::Partitions(values.to_vec()))),
        }
    }
}
