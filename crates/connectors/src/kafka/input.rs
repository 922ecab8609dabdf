use super::{KafkaAddress, KafkaProperties};

/// The topics that an ingest reads.
#[derive(Debug, Clone)]
pub struct KafkaInput {
    /// The brokers and the topics.
    pub address: KafkaAddress,
    /// `--kafka` and `--kafka-config`
    pub properties: KafkaProperties,
    /// For a job without a position.
    pub start: KafkaStart,
    /// Ends at the messages that are the last when the job starts.
    pub until_end: bool,
    /// For Avro. With `None`, the property `schema.registry.url` says where it is.
    pub schema_registry: Option<RegistryUrl>,
}

/// It may have a password, so it is never printed.
#[derive(Clone)]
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
    /// At the oldest message that is retained.
    #[default]
    Earliest,
    /// After the last message that is there now.
    Latest,
    /// At the offsets of `group.id`, or where it has none at the earliest.
    Group,
    /// At the first message from this instant on, in epoch milliseconds.
    Time(i64),
}
