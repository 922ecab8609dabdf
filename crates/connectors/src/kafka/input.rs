use std::path::PathBuf;
use std::str::FromStr;

use alluvium_core::setting::{instant, parsed_some};
use alluvium_core::{Error, Result};
use serde::Deserialize;

use super::{KafkaAddress, KafkaProperties};

/// What a job's description says about Kafka, besides the address.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct KafkaOptions {
    /// The properties of librdkafka. They outrank those in the file.
    #[serde(rename = "kafka")]
    pub properties: KafkaProperties,
    /// A file of such properties.
    #[serde(rename = "kafka-config")]
    pub config_file: Option<PathBuf>,
    /// Where a job without a position starts. With `None`, that is the earliest message, and the job
    /// gets a name if it has none.
    #[serde(deserialize_with = "parsed_some")]
    pub start: Option<KafkaStart>,
    /// Whether the job ends at the messages that are the last when it starts.
    pub until_end: bool,
    /// Where Avro's schemas are. With `None`, the property `schema.registry.url` says it.
    pub schema_registry: Option<RegistryUrl>,
}

/// The topics that an ingest reads, with the options' file read and their defaults filled in.
#[derive(Debug, Clone)]
pub(crate) struct KafkaInput {
    pub address: KafkaAddress,
    pub properties: KafkaProperties,
    pub start: KafkaStart,
    pub until_end: bool,
    pub schema_registry: Option<RegistryUrl>,
}

impl KafkaInput {
    /// The same brokers, for a run that reads some of the topics and then ends.
    pub(crate) fn confined_to(mut self, topics: Vec<String>, start: KafkaStart) -> Self {
        self.address.topics = topics;
        Self { start, until_end: true, ..self }
    }
}

impl KafkaOptions {
    pub(crate) fn input(&self, address: &str) -> Result<KafkaInput> {
        Ok(KafkaInput {
            address: address.parse()?,
            properties: self.properties.over_file(self.config_file.as_deref())?,
            start: self.start.unwrap_or_default(),
            until_end: self.until_end,
            schema_registry: self.schema_registry.clone(),
        })
    }

    /// Fails if any is given that an input of files would ignore.
    pub(crate) fn check_unused(&self) -> Result<()> {
        let has_client = !self.properties.0.is_empty() || self.config_file.is_some();
        if has_client || self.start.is_some() || self.schema_registry.is_some() {
            let message = "⟨start⟩, ⟨kafka⟩ and ⟨schema-registry⟩ need one kafka:// input";
            return Err(Error::invalid_argument(message));
        }
        Ok(())
    }
}

/// A schema registry's address. It may have a password, so it is never printed.
#[derive(Clone, Deserialize)]
pub struct RegistryUrl(pub(crate) String);

impl From<String> for RegistryUrl {
    fn from(url: String) -> Self {
        Self(url)
    }
}

impl std::fmt::Debug for RegistryUrl {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("RegistryUrl")
    }
}

/// Where to start in each partition.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum KafkaStart {
    /// Start at the oldest message that is retained.
    #[default]
    Earliest,
    /// Start after the last message that is there now.
    Latest,
    /// Start at the offsets of `group.id`, or where it has none at the earliest.
    Group,
    /// Start at the first message from this instant on, in epoch milliseconds.
    Time(i64),
}

impl FromStr for KafkaStart {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "earliest" => Ok(Self::Earliest),
            "latest" => Ok(Self::Latest),
            "group" => Ok(Self::Group),
            _ => instant(text)
                .map(Self::Time)
                .map_err(|error| error.context("not earliest, latest or group")),
        }
    }
}
