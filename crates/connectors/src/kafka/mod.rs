//! Kafka, through librdkafka: topics as a feed of messages, and a table's changes to a topic.

mod address;
mod client;
mod debezium;
mod feed;
mod fetcher;
mod input;
mod lag;
mod mirror;
mod offsets;
mod partitions;
mod publisher;
mod topic_ids;

pub use address::{KafkaAddress, KafkaProperties};
pub(crate) use feed::KafkaFeed;
pub(crate) use input::KafkaInput;
pub use input::{KafkaOptions, KafkaStart, RegistryUrl};
pub(crate) use lag::LagProbe;
pub(crate) use mirror::GroupMirror;
pub use publisher::publish_changes;
