//! Reads a job file, which has the form of Flink CDC's pipeline YAML.

mod block;
mod catalog_config;
mod database;
mod schema_changes;
mod secrets;
mod sink;
mod source;
mod tables;
mod yaml;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use alluvium::{Catalog, Context};
use alluvium_core::setting::{Setting, interval};
use alluvium_core::{Error, Result};
use alluvium_text::decode_text;

use crate::cdc::rules::{Action, Evolution, Routing, Rules, RulesText, TablePolicy};
use crate::files::input::read_error;
use crate::job::ingest::DEFAULT_COMMIT_INTERVAL;
use crate::{ExpressionParser, JobDescription};
use block::Block;
pub use catalog_config::read_catalog_config;

const BLOCKS: &str = "source sink route transform pipeline";
const PIPELINE_KEYS: &str = "name parallelism local-time-zone schema.change.behavior route-mode \
    execution.runtime-mode execution.checkpointing.interval commit-interval metrics-address";
/// These steer Flink's operators, and change no row.
const IGNORED_PIPELINE_KEYS: &str = "operator.uid.prefix schema.operator.uid schema-operator.rpc-timeout sink.partitioning.strategy";
const REFUSED_KEYS: [(&str, &str); 3] = [
    (
        "user-defined-function",
        "user-defined functions are not supported, as they need a JVM; write it as an expression",
    ),
    ("model", "models are not supported, as they need a JVM"),
    (
        "transform.decimal.precision.mode",
        "this is not supported; CAST a result to the type that you want",
    ),
];
const MAX_SIZE_BYTES: u64 = 16 << 20;

/// A job file that has been read and checked, with its secrets put in.
pub struct JobFile {
    pub(crate) name: String,
    /// The file itself, and the directory that its relative paths start at.
    pub(crate) path: PathBuf,
    pub(crate) directory: PathBuf,
    pub(crate) description: JobDescription,
    pub(crate) rules: Arc<Rules>,
    warehouse: Option<PathBuf>,
    catalog_options: Vec<(String, String)>,
    /// Where the file wants the metrics served.
    pub metrics_address: Option<String>,
}

impl JobFile {
    /// Relative paths start at `directory`, which may be empty for the current one. Without a parser,
    /// a transform can only drop and rename columns.
    pub fn read(
        path: &Path,
        directory: &Path,
        parser: Option<&dyn ExpressionParser>,
    ) -> Result<Self> {
        let name = path.to_string_lossy();
        let path = directory.join(path);
        let failed =
            |error| read_error(&name, error).with_kind(alluvium::ErrorKind::InvalidArgument);
        if std::fs::metadata(&path).map_err(failed)?.len() > MAX_SIZE_BYTES {
            return Err(Error::invalid_argument(format!(
                "{name} is over 16 MiB, so it is no job file"
            )));
        }
        let text = decode_text(&std::fs::read(&path).map_err(failed)?);
        let text = text.map_err(|error| Error::invalid_argument(error).context(&name))?;
        let file =
            Self::parse(&text, directory, parser).map_err(|error| as_keys(error).context(&name))?;
        Ok(Self { path: std::path::absolute(path).map_err(Error::io)?, ..file })
    }

    fn parse(text: &str, directory: &Path, parser: Option<&dyn ExpressionParser>) -> Result<Self> {
        let document = yaml::parse(text)?;
        let root = Block::new("a job file", &document, directory)?;
        refuse_keys(root)?;
        root.check_keys(&[BLOCKS])?;
        let source = root.require("source")?.block("the source")?;
        let sink_block = root.require("sink")?.block("the sink")?;
        let mut description = JobDescription { destination: "{table}".into(), ..<_>::default() };
        source::read(source, &mut description)?;
        let sink = sink::read(sink_block)?;
        let pipeline = root
            .require("pipeline")
            .map_err(|error| error.followed_by(", with the job's `name`"))?;
        let pipeline = pipeline.block("the pipeline")?;
        refuse_keys(pipeline)?;
        pipeline.check_keys(&[PIPELINE_KEYS, IGNORED_PIPELINE_KEYS])?;
        let name = pipeline.require("name")?.text()?;
        read_pipeline(pipeline, &mut description)?;
        description.commits.job = Some(name.clone());

        let mut policy = TablePolicy { prefers_source_key: true, ..TablePolicy::default() };
        policy.options = description.changes.clone();
        if description.database.of_file.address.is_some() {
            policy.evolution = Evolution::all(Action::Apply);
        }
        schema_changes::read([source, sink_block, pipeline], &mut policy)?;
        tables::read_table_keys(source, &mut policy)?;
        policy.spec.create &= source.flag("create")?.unwrap_or(true);
        policy.spec.primary_key = source.names("primary-key")?.unwrap_or_default();
        policy.spec.partition_by = source.names("partition-by")?.unwrap_or_default();
        policy.spec.options = sink.table_options;
        policy.spec.extends_key = true;

        let mut rules = read_rules([root, source, pipeline], &description, policy, parser)?;
        rules.partition_keys = sink.partition_keys;
        let modes = [("STREAMING", false), ("BATCH", true)];
        let ends = pipeline.choice("execution.runtime-mode", &modes)?.or(source.flag("until-end")?);
        let file = Self {
            name,
            path: PathBuf::new(),
            directory: std::path::absolute(directory.join(".")).map_err(Error::io)?,
            description,
            rules: rules.into(),
            warehouse: sink.warehouse,
            catalog_options: sink.catalog_options,
            metrics_address: pipeline.text("metrics-address")?.or(source.text("metrics-address")?),
        };
        Ok(if ends == Some(true) { file.until_end() } else { file })
    }

    /// The job's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Makes the job end once it has what its source has when it starts. A job over files always ends.
    #[must_use]
    pub fn until_end(mut self) -> Self {
        self.description.database.until_end = true;
        #[cfg(feature = "kafka")]
        {
            self.description.kafka.until_end = true;
        }
        self
    }

    /// The warehouse, if the file names one.
    pub fn warehouse(&self) -> Option<&Path> {
        self.warehouse.as_deref()
    }

    /// The sink's `catalog.properties.` but for the warehouse and the defaults of tables.
    pub fn catalog_options(&self) -> &[(String, String)] {
        &self.catalog_options
    }

    /// The warehouse that the file names, or else the given one. The given options outrank the file's.
    pub fn catalog(
        &self,
        context: &Context,
        warehouse: &Path,
        options: Vec<(String, String)>,
    ) -> Result<Catalog> {
        let options = self.catalog_options.iter().cloned().chain(options);
        Catalog::with_options(context, self.warehouse.as_deref().unwrap_or(warehouse), options)
    }
}

/// It has secrets.
impl std::fmt::Debug for JobFile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("JobFile").field("name", &self.name).finish_non_exhaustive()
    }
}

fn refuse_keys(block: Block) -> Result<()> {
    for (key, reason) in REFUSED_KEYS {
        block.get(key).map_or(Ok(()), |entry| entry.refuse(reason))?;
    }
    Ok(())
}

fn read_pipeline(pipeline: Block, job: &mut JobDescription) -> Result<()> {
    job.parallelism = pipeline.read("parallelism", |text| {
        let count = text.parse().ok().filter(|count| (1..=1024).contains(count));
        count.ok_or_else(|| Error::invalid_argument("expected a number from 1 to 1024"))
    })?;
    let commits = &mut job.commits;
    for key in ["execution.checkpointing.interval", "commit-interval"] {
        commits.interval = pipeline.read(key, interval)?.or(commits.interval);
    }
    // A failed table costs the others their work since the last commit, so files have an interval too.
    commits.interval = commits.interval.or(Some(DEFAULT_COMMIT_INTERVAL));
    Ok(())
}

fn read_rules(
    [root, source, pipeline]: [Block; 3],
    job: &JobDescription,
    policy: TablePolicy,
    parser: Option<&dyn ExpressionParser>,
) -> Result<Rules> {
    let list = |key, name| root.get(key).map_or(Ok(Vec::new()), |entry| entry.blocks(name));
    let modes = [("ALL_MATCH", false), ("FIRST_MATCH", true)];
    let mut text = RulesText {
        tables: source.get("tables").map(tables::pattern).transpose()?,
        excluded_tables: source.get("tables.exclude").map(tables::pattern).transpose()?,
        source_tables: policy.options.source_tables.clone(),
        routes: list("route", "a route")?.into_iter().map(tables::route).collect::<Result<_>>()?,
        takes_first_route: pipeline.choice("route-mode", &modes)?.unwrap_or(false),
        ..RulesText::default()
    };
    let checked_zone = |zone: &str| {
        parser.map_or(Ok(()), |parser| parser.parse("1", Some(zone)).map(drop))?;
        Ok(zone.to_owned())
    };
    let common = tables::Common {
        policy: &policy,
        time_zone: pipeline.read("local-time-zone", checked_zone)?,
        listed_metadata: source::listed_metadata(source)?,
        parser,
    };
    let mut policies = Vec::new();
    let mut transforms = Vec::new();
    for block in list("transform", "a transform")? {
        let (own, policy, compiled) = tables::transform(block, &common)?;
        text.transforms.push(own);
        policies.push(policy);
        transforms.push(compiled);
    }
    database::drop_database(&mut text, job)?;
    let routing = Routing::new(text)?;
    Ok(Rules {
        routing,
        transforms: transforms.into(),
        policies,
        default_policy: policy.into(),
        partition_keys: <_>::default(),
    })
}

/// Spells the settings that an error names as the keys of a job file.
pub(crate) fn as_keys(error: Error) -> Error {
    error.respelled(|Setting { key, value }| {
        let key = match key {
            "primary-key" => "primary-keys",
            "partition-by" => "partition-keys",
            "option" => "table-options",
            "slot" => "slot.name",
            "publication" => "debezium.publication.name",
            // The flag of `job resync` is meant.
            "start" => return None,
            _ if source::has_key(key) => key,
            _ => return None,
        };
        Some(value.map_or_else(|| format!("`{key}`"), |value| format!("`{key}: {value}`")))
    })
}
