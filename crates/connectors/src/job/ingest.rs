//! Finds or stages the tables of a job, and connects its input to them.

use std::time::Duration;

use alluvium::{Context, MissingColumns, OverwriteScope};
use alluvium_core::options::Access;
use alluvium_core::{Error, Result};
use alluvium_runtime::{CommitPolicy, Job, JobControl, Pipeline, Progress};
use alluvium_text::{CsvHeader, Format, InputOptions};

use crate::cdc::{ChangeSource, Dialect};
use crate::files::disguised_events;
#[cfg(feature = "kafka")]
use crate::kafka::{GroupMirror, KafkaInput};
use crate::{ChangeOptions, Destination, FileSource, InputProgress, Inputs, Monitor, TableSpec};

/// For endless input, if nothing else is asked for.
pub(crate) const DEFAULT_COMMIT_INTERVAL: Duration = Duration::from_secs(10);

/// A job's description, with its names and inputs resolved.
#[derive(Debug)]
pub(crate) struct Ingest {
    pub context: Context,
    pub destination: Destination,
    pub table: TableSpec,
    pub input: IngestInput,
    pub changes: ChangeOptions,
    pub policy: CommitPolicy,
    pub parallelism: Option<usize>,
    /// The rows to replace; `None` adds to the table.
    pub overwrite: Option<OverwriteScope>,
    pub job: Option<Job>,
}

/// What an ingest reads.
#[derive(Debug)]
pub(crate) enum IngestInput {
    /// Files and pipes, one after another.
    Files(Inputs),
    /// A topic. Of the options, the format and the dead letters count.
    #[cfg(feature = "kafka")]
    Kafka(KafkaInput, InputOptions),
}

/// A job that is checked and ready to run.
pub struct IngestJob {
    /// Whether a signal should commit what was read: endless input is meant to be ended by one, and
    /// a named job can go on later.
    pub commits_on_signal: bool,
    /// The name of the one table that it writes; `None` if each source table has its own.
    pub table_name: Option<String>,
    pub(super) pipeline: Pipeline,
    source: AnySource,
    progress: InputProgress,
    #[cfg(feature = "kafka")]
    pub(super) mirror: Option<GroupMirror>,
    #[cfg(feature = "kafka")]
    pub(super) topics: Option<KafkaInput>,
}

pub(super) enum AnySource {
    Rows(Box<FileSource>),
    Messages(Box<ChangeSource>),
}

impl Ingest {
    /// Changes nothing in the warehouse.
    pub(crate) fn plan(mut self) -> Result<IngestJob> {
        let is_endless = self.is_endless();
        let commits_on_signal = self.job.is_some() || is_endless;
        let CommitPolicy { row_count, interval, .. } = self.policy;
        if is_endless && row_count.is_none() {
            self.policy.interval = interval.or(Some(DEFAULT_COMMIT_INTERVAL));
        }
        self.check_files()?;
        let policy = self.policy;
        let parallelism = self.parallelism;
        let job = self.job.clone();
        let table_name = match &self.destination {
            Destination::Table(location) => Some(location.name().to_owned()),
            Destination::Routed { .. } => None,
        };
        let mut planned = match self.dialect()? {
            Some(dialect) => self.plan_messages(dialect)?,
            None => self.plan_rows()?,
        };
        planned.pipeline = planned.pipeline.parallelism(parallelism).commit_policy(policy).job(job);
        Ok(IngestJob { commits_on_signal, table_name, ..planned })
    }

    pub(crate) fn check_files(&self) -> Result<()> {
        let Some(inputs) = self.input.files() else { return Ok(()) };
        for input in inputs.list.iter().filter(|_| self.job.is_some()) {
            input.path()?;
        }
        disguised_events::refuse(inputs)
    }

    /// The name of the job that reads these topics into this destination, if the user gives none. It
    /// leaves the brokers out, as a cluster has many addresses.
    #[cfg(feature = "kafka")]
    pub(crate) fn default_job_name(&self) -> Option<String> {
        let IngestInput::Kafka(input, _) = &self.input else { return None };
        Some(input.address.job_name(&self.destination.job_scope(), &self.changes.source_tables))
    }

    pub(crate) fn is_endless(&self) -> bool {
        match &self.input {
            IngestInput::Files(inputs) => inputs.has_pipe() && self.policy.interval.is_some(),
            #[cfg(feature = "kafka")]
            IngestInput::Kafka(input, _) => !input.until_end,
        }
    }

    /// `None` for files of rows. Refuses the flags that the input would ignore.
    pub(crate) fn dialect(&self) -> Result<Option<Dialect>> {
        let options = self.input.options();
        let is_kafka = self.input.files().is_none();
        let dialect = match options.format {
            Some(Format::DebeziumJson) if self.changes.is_flattened => Dialect::Flattened,
            Some(Format::DebeziumJson) => Dialect::Debezium,
            Some(Format::CanalJson) => Dialect::Canal,
            Some(Format::MaxwellJson) => Dialect::Maxwell,
            Some(Format::JsonLines) if is_kafka => Dialect::Plain,
            #[cfg(feature = "kafka")]
            Some(Format::DebeziumAvro) if is_kafka && self.changes.is_flattened => {
                Dialect::FlattenedAvro
            }
            #[cfg(feature = "kafka")]
            Some(Format::DebeziumAvro) if is_kafka => Dialect::DebeziumAvro,
            #[cfg(feature = "kafka")]
            Some(Format::Avro) if is_kafka => Dialect::PlainAvro,
            Some(Format::DebeziumAvro | Format::Avro) => {
                return Err(Error::invalid_argument("Avro is read only from a kafka:// input"));
            }
            _ if is_kafka => {
                return Err(Error::invalid_argument(
                    "Kafka needs ⟨format: debezium-json⟩, debezium-avro, canal-json, maxwell-json, \
                     jsonl or avro",
                ));
            }
            _ => return self.changes.check_fits(None).map(|()| None),
        };
        self.changes.check_fits(Some(dialect))?;
        let unfit = [
            ("⟨overwrite⟩", self.overwrite.is_some()),
            ("⟨delimiter⟩", options.delimiter.is_some()),
            ("⟨header: true⟩", options.header == CsvHeader::Present),
            ("⟨header: false⟩", options.header == CsvHeader::Absent),
            ("⟨column-names⟩", matches!(options.header, CsvHeader::Given(_))),
            ("⟨skip-after-header⟩", options.skip_after_header_count.is_some()),
            ("⟨skip-footer⟩", options.skip_footer_count.is_some()),
            ("⟨skip-blank-rows⟩", options.skips_blank_rows),
            ("⟨escape⟩", options.has_backslash_escapes),
            ("⟨missing-columns⟩", options.missing_columns != MissingColumns::Refuse),
            ("⟨assume-new⟩", is_kafka && options.assumes_new),
            ("⟨null⟩", options.null_text.is_some()),
            ("⟨decimal-mark⟩", options.decimal_mark.is_some()),
            ("⟨date-order⟩", options.date_order.is_some()),
            ("⟨numeric-dates⟩", options.numeric_dates.is_some()),
            ("⟨encoding⟩", is_kafka && options.encoding.is_some()),
            ("⟨skip-lines⟩", is_kafka && options.skip_line_count > 0),
            ("⟨commit-per-file⟩", is_kafka && self.policy.per_file),
        ];
        match unfit.iter().find(|(_, is_given)| *is_given) {
            Some((flag, _)) => Err(Error::invalid_argument(format!(
                "{flag} is for files of rows, not for {}",
                if is_kafka { "Kafka" } else { "change events" }
            ))),
            None => Ok(Some(dialect)),
        }
    }

    fn plan_rows(self) -> Result<IngestJob> {
        let (Destination::Table(location), IngestInput::Files(mut inputs)) =
            (self.destination, self.input)
        else {
            return Err(Error::invalid_argument("only change events name a table for each row"));
        };
        let existing = location.find()?;
        let creates_table = existing.is_none();
        let table = match existing {
            Some(table) => self.table.apply_to(&table)?,
            None if self.table.create => location.stage(self.table.definition(&mut inputs)?)?,
            None => TableSpec::open_existing(&location)?,
        };
        table.check_support(Access::Write)?;
        let source = FileSource::replacing(&table, inputs, self.overwrite.as_ref())?;
        let progress = source.progress();
        if creates_table {
            progress.add_created_table(table.name());
        }
        let mut pipeline = Pipeline::new([table]);
        if let Some(overwrite) = self.overwrite {
            pipeline = pipeline.overwrite(overwrite);
        }

        Ok(IngestJob::new(pipeline, AnySource::Rows(source.into()), progress))
    }
}

impl IngestInput {
    pub(super) fn files(&self) -> Option<&Inputs> {
        match self {
            Self::Files(inputs) => Some(inputs),
            #[cfg(feature = "kafka")]
            Self::Kafka(..) => None,
        }
    }

    pub(super) fn options(&self) -> &InputOptions {
        match self {
            Self::Files(inputs) => &inputs.options,
            #[cfg(feature = "kafka")]
            Self::Kafka(_, options) => options,
        }
    }
}

impl IngestJob {
    pub(super) fn new(pipeline: Pipeline, source: AnySource, progress: InputProgress) -> Self {
        Self {
            commits_on_signal: false,
            table_name: None,
            pipeline,
            source,
            progress,
            #[cfg(feature = "kafka")]
            mirror: None,
            #[cfg(feature = "kafka")]
            topics: None,
        }
    }

    /// A handle that watches or stops the job from another thread.
    pub fn control(&self) -> JobControl {
        self.pipeline.control()
    }

    /// A view that stays current while the job runs.
    pub fn input_progress(&self) -> InputProgress {
        self.progress.clone()
    }

    /// Has a monitor ask the job's brokers for its lag, until the process ends.
    pub fn probe_source(&self, monitor: &Monitor) -> Result<()> {
        #[cfg(feature = "kafka")]
        if let Some(input) = &self.topics {
            return monitor.probe(input);
        }
        _ = monitor;
        Ok(())
    }

    /// Like [`Self::run`], and tells a monitor what it does.
    pub fn run_watched(self, monitor: &Monitor) -> Result<Progress> {
        let _watch = monitor.watch(self.control(), self.input_progress());
        self.run()
    }

    /// Blocks until the input ends, the job is stopped, or a task fails.
    pub fn run(self) -> Result<Progress> {
        let result = match self.source {
            AnySource::Rows(source) => self.pipeline.run(*source),
            AnySource::Messages(source) => self.pipeline.run(*source),
        };
        #[cfg(feature = "kafka")]
        if let Some(mirror) = self.mirror {
            mirror.finish();
        }
        result
    }
}

impl std::fmt::Debug for IngestJob {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("IngestJob").field("pipeline", &self.pipeline).finish_non_exhaustive()
    }
}
