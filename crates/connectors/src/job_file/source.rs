//! The block `source`, whose keys are the flags of `ingest`.

use alluvium_core::setting::interval;
use alluvium_core::{Error, Result};
use alluvium_text::Format;

use super::block::Block;
use super::database;
use super::tables::TABLE_KEYS;
use crate::JobDescription;
use crate::cdc::database::Engine;

const KEYS: &str = "type name path format tables tables.exclude source-table metadata.list flattened \
    decimal-encoding time-unit unavailable-value dead-letter primary-key partition-by create \
    assume-committed until-end commit-interval commit-rows metrics-address";
const FILE_KEYS: &str = "encoding skip-lines resume-repaired assume-new commit-per-file";
const KAFKA_KEYS: &str = "topic properties. kafka kafka-config start schema-registry";
const FORMATS: [(&str, Format); 6] = [
    ("debezium-json", Format::DebeziumJson),
    ("debezium-avro", Format::DebeziumAvro),
    ("canal-json", Format::CanalJson),
    ("maxwell-json", Format::MaxwellJson),
    ("jsonl", Format::JsonLines),
    ("avro", Format::Avro),
];

/// Fills in what the block says about the input and its commits.
pub(super) fn read(source: Block, job: &mut JobDescription) -> Result<()> {
    let kind = source.get("type");
    match kind.map(|kind| kind.text()).transpose()?.map(|own| own.to_lowercase()).as_deref() {
        Some("files") => files(source.check_keys(&[KEYS, TABLE_KEYS, FILE_KEYS])?, job)?,
        Some("kafka") => kafka(source.check_keys(&[KEYS, TABLE_KEYS, KAFKA_KEYS])?, job)?,
        Some("postgres") => {
            return database::read(source, Engine::Postgres, job)
                .and_then(|()| commits(source, job));
        }
        Some("mysql") => {
            return database::read(source, Engine::Mysql, job).and_then(|()| commits(source, job));
        }
        _ => {
            let kind = source
                .check_keys(&[KEYS, TABLE_KEYS, FILE_KEYS, KAFKA_KEYS])
                .and(source.require("type"));
            let kind = kind.or_else(|error| source.get("type").ok_or(error))?;
            return kind.refuse("expected postgres, mysql, kafka or files");
        }
    }
    source.require("format")?;
    job.input.format = source.choice("format", &FORMATS)?;
    job.input.spell_reason =
        Some(|reason| super::as_keys(Error::invalid_input(reason)).to_string());
    job.input.dead_letter = source.path("dead-letter")?;
    job.changes.source_tables = source.names("source-table")?.unwrap_or_default();
    job.changes.is_flattened = source.flag("flattened")?.unwrap_or(false);
    job.changes.decimal_encoding = source.parsed("decimal-encoding")?;
    job.changes.time_unit = source.parsed("time-unit")?;
    job.changes.unavailable_value = source.text("unavailable-value")?;
    commits(source, job)
}

fn commits(source: Block, job: &mut JobDescription) -> Result<()> {
    job.commits.assume_committed = source.flag("assume-committed")?;
    job.commits.row_count = source.number("commit-rows")?;
    job.commits.interval = source.read("commit-interval", interval)?;
    Ok(())
}

pub(super) fn has_key(key: &str) -> bool {
    [KEYS, TABLE_KEYS, FILE_KEYS, KAFKA_KEYS, database::KEYS]
        .iter()
        .flat_map(|list| list.split_whitespace())
        .any(|own| own == key)
}

/// The names without underscores that mean facts about an event.
pub(super) fn listed_metadata(source: Block) -> Result<Vec<String>> {
    const KNOWN: [&str; 4] = ["op_ts", "table_name", "schema_name", "database_name"];
    let Some(entry) = source.get("metadata.list") else { return Ok(Vec::new()) };
    let names = entry.names()?;
    if !names.iter().all(|name| KNOWN.contains(&name.as_str())) {
        return Err(
            entry.placed(Error::invalid_argument(format!("expected some of {}", KNOWN.join(", "))))
        );
    }
    Ok(names)
}

fn files(source: Block, job: &mut JobDescription) -> Result<()> {
    let path = source.require("path")?;
    for text in path.texts()? {
        if text == "-" || text.contains("://") {
            return path.refuse("expected local files or directories");
        }
        job.inputs.push(source.directory.join(text));
    }
    job.input.encoding = source.text("encoding")?;
    job.input.skip_line_count = source.number("skip-lines")?.unwrap_or(0);
    job.input.resumes_repaired = source.flag("resume-repaired")?.unwrap_or(false);
    job.input.assumes_new = source.flag("assume-new")?.unwrap_or(false);
    job.commits.per_file = source.flag("commit-per-file")?.unwrap_or(false);
    Ok(())
}

#[cfg(not(feature = "kafka"))]
fn kafka(source: Block, _: &mut JobDescription) -> Result<()> {
    source.require("type")?.refuse("this needs a build with the feature `kafka`")
}

#[cfg(feature = "kafka")]
fn kafka(source: Block, job: &mut JobDescription) -> Result<()> {
    const BROKERS: &str = "properties.bootstrap.servers";
    let (entry, address) = match (source.get("path"), source.get(BROKERS).or(source.get("topic"))) {
        (Some(_), Some(other)) => {
            return other.refuse("`path` names the brokers and the topics already");
        }
        (Some(path), None) => (path, path.text()?),
        (None, _) => {
            let brokers = source.require(BROKERS)?.names()?.join(",");
            let topic = source.require("topic")?;
            (topic, format!("kafka://{brokers}/{}", topic.names()?.join(",").replace(';', ",")))
        }
    };
    address.parse::<crate::KafkaAddress>().map_err(|error| entry.placed(error))?;
    job.inputs.push(address.into());
    let options = &mut job.kafka;
    for (key, entry) in source.under("properties.").filter(|(key, _)| *key != "bootstrap.servers") {
        options.properties.set(key, &entry.text()?);
    }
    for (key, value) in
        source.get("kafka").map(|own| own.pairs(None)).transpose()?.unwrap_or_default()
    {
        options.properties.set(&key, &value);
    }
    options.config_file = source.path("kafka-config")?;
    options.start = source.parsed("start")?;
    options.schema_registry = source.text("schema-registry")?.map(Into::into);
    Ok(())
}
