//! The whole of `alluvium ingest`: find or stage the table, and connect the inputs to it.

use alluvium::{OverwriteScope, Table, TableLocation};
use alluvium_core::cast::find_field;
use alluvium_core::options::Access;
use alluvium_core::{DataType, Error, Field, Result, TableDefinition, excerpt};
use alluvium_runtime::{CommitPolicy, Job, JobControl, Pipeline, Progress};

use crate::infer::infer_fields;
use crate::{FileSource, InputProgress, Inputs};

/// What the user says about the table. For one that exists, it must be true.
#[derive(Debug, Clone, Default)]
pub struct TableSpec {
    /// Create the table from the input's columns if it is missing.
    pub create: bool,
    pub primary_key: Vec<String>,
    pub partition_by: Vec<String>,
    /// Types to use in place of the inferred ones.
    pub column_types: Vec<(String, DataType)>,
    pub options: Vec<(String, String)>,
}

/// A request to write inputs to a table.
#[derive(Debug)]
pub struct Ingest {
    pub location: TableLocation,
    pub table: TableSpec,
    pub inputs: Inputs,
    pub policy: CommitPolicy,
    pub parallelism: Option<usize>,
    pub overwrite: Option<OverwriteScope>,
    pub job: Option<Job>,
}

/// An [`Ingest`] that is checked and ready to run.
#[derive(Debug)]
pub struct IngestJob {
    pub table: Table,
    /// Whether the table appears with the job's first commit.
    pub creates_table: bool,
    /// Whether a signal should commit what was read: a pipe with a commit interval is meant to be
    /// ended by one, and a named job can go on later.
    pub commits_on_signal: bool,
    pipeline: Pipeline,
    source: FileSource,
}

impl Ingest {
    /// Changes nothing in the warehouse.
    pub fn plan(mut self) -> Result<IngestJob> {
        if self.job.is_some() {
            self.inputs.list.iter().try_for_each(|input| input.path().map(drop))?;
        }
        let existing = self.location.find()?;
        let creates_table = existing.is_none();
        let table = match existing {
            Some(table) => self.table.apply_to(&table)?,
            None if self.table.create => {
                self.location.stage(self.table.definition(&mut self.inputs)?)?
            }
            None => self.location.open().map_err(|error| {
                Error::new(
                    error.kind(),
                    format!("{error}; pass --create to make it from the input"),
                )
            })?,
        };
        table.check_support(Access::Write)?;
        let mut pipeline =
            Pipeline::new([table.clone()]).parallelism(self.parallelism).commit_policy(self.policy);
        if let Some(scope) = self.overwrite {
            pipeline = pipeline.overwrite(scope);
        }
        Ok(IngestJob {
            commits_on_signal: self.job.is_some()
                || self.inputs.has_pipe() && self.policy.interval.is_some(),
            pipeline: pipeline.job(self.job),
            source: FileSource::new(&table, self.inputs)?,
            creates_table,
            table,
        })
    }
}

impl IngestJob {
    pub fn control(&self) -> JobControl {
        self.pipeline.control()
    }

    pub fn input_progress(&self) -> InputProgress {
        self.source.progress()
    }

    pub fn run(self) -> Result<Progress> {
        self.pipeline.run(self.source)
    }
}

impl TableSpec {
    fn definition(&self, inputs: &mut Inputs) -> Result<TableDefinition> {
        let mut fields = infer_fields(inputs, self)?;
        for (name, data_type) in &self.column_types {
            let index = find("--column", name, &fields)?;
            fields[index].data_type = data_type.clone();
        }
        let primary_key = exact_names("--primary-key", &self.primary_key, &fields)?;
        let partition_by = exact_names("--partition-by", &self.partition_by, &fields)?;
        let definition =
            TableDefinition::new(fields).primary_key(primary_key).partition_by(partition_by);
        Ok(self
            .options
            .iter()
            .fold(definition, |definition, (key, value)| definition.option(key, value)))
    }

    fn apply_to(&self, table: &Table) -> Result<Table> {
        let schema = table.schema();
        let differs = |flag: &str, stored: String| {
            let message = format!("{flag} differs from table {}, which has {stored}", table.name());
            Err(Error::invalid_argument(message))
        };
        for (flag, given, stored) in [
            ("--primary-key", &self.primary_key, &schema.primary_keys),
            ("--partition-by", &self.partition_by, &schema.partition_keys),
        ] {
            if !given.is_empty() && exact_names(flag, given, &schema.fields)? != *stored {
                return differs(flag, format!("{stored:?}"));
            }
        }
        for (name, given) in &self.column_types {
            let stored = &schema.fields[find("--column", name, &schema.fields)?].data_type;
            // Stored ROW types carry field ids, which their spelling does not.
            if stored.kind.to_string() != given.kind.to_string()
                || stored.nullable && !given.nullable
            {
                return differs(&format!("--column {}", excerpt(name)), stored.to_string());
            }
        }
        table.with_options(self.options.iter().cloned())
    }
}

fn find(flag: &str, name: &str, fields: &[Field]) -> Result<usize> {
    find_field(name, fields).map_err(|error| Error::invalid_argument(error).context(flag))
}

fn exact_names(flag: &str, names: &[String], fields: &[Field]) -> Result<Vec<String>> {
    names.iter().map(|name| Ok(fields[find(flag, name, fields)?].name.clone())).collect()
}
