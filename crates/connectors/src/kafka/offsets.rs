use std::collections::{BTreeMap, BTreeSet};

use alluvium_core::{Error, Result};
use alluvium_io::Versioned;
use rdkafka::{Offset, TopicPartitionList};
use serde::{Deserialize, Serialize};

use crate::resume::position;

const VERSION: u32 = 1;

/// The position of a job over Kafka.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Offsets {
    version: u32,
    /// Offsets mean nothing in another cluster.
    pub cluster_id: Option<String>,
    /// By topic and partition, the offset of the next message.
    pub topics: BTreeMap<String, BTreeMap<i32, i64>>,
    /// Nor do they in a topic that was made again under its name. Old brokers give a topic no id.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub topic_ids: BTreeMap<String, String>,
    /// The topics that the job has come to after retention had deleted their first messages.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub shortened_topics: BTreeSet<String>,
}

impl Versioned for Offsets {
    const VERSION: u32 = VERSION;
}

impl Offsets {
    pub(super) fn new() -> Self {
        Self {
            version: VERSION,
            cluster_id: None,
            topics: BTreeMap::new(),
            topic_ids: BTreeMap::new(),
            shortened_topics: BTreeSet::new(),
        }
    }

    pub(super) fn parse(text: &str) -> Result<Self> {
        position::parse(text, "Kafka")
    }

    pub(super) fn to_position(&self) -> String {
        serde_json::json!(self).to_string()
    }

    pub(super) fn get(&self, topic: &str, partition: i32) -> Option<i64> {
        self.topics.get(topic)?.get(&partition).copied()
    }

    pub(super) fn set(&mut self, topic: &str, partition: i32, offset: i64) {
        self.topics.entry(topic.to_owned()).or_default().insert(partition, offset);
    }

    /// Fails if a topic has another id than it had.
    pub(super) fn check_ids(&mut self, ids: Vec<(String, String)>) -> Result<()> {
        for (topic, id) in ids {
            let known = self.topic_ids.entry(topic.clone()).or_insert_with(|| id.clone());
            if *known != id {
                return Err(Error::not_found(format!(
                    "topic {topic} was deleted and made again: its id was {known}, and is {id}. The \
                     table would miss changes, so reload it from the source under another job name"
                )));
            }
        }
        Ok(())
    }

    pub(super) fn to_list(&self) -> Result<TopicPartitionList> {
        let mut list = TopicPartitionList::new();
        for (topic, partitions) in &self.topics {
            for (&partition, &offset) in partitions {
                (list.add_partition_offset(topic, partition, Offset::Offset(offset)))
                    .map_err(Error::internal)?;
            }
        }
        Ok(list)
    }
}

#[cfg(test)]
mod tests {
    use alluvium_core::ErrorKind;

    use super::*;

    const STORED: &str = r#"{"version":1,"clusterId":"c1","topics":{"orders":{"2":42,"10":7}}}"#;

    #[test]
    fn the_first_version_is_read_and_written_as_it_was() {
        // A snapshot has the source tables too.
        let committed = r#"{"version":1,"clusterId":"c1","topics":{"orders":{"2":42,"10":7}},"sources":[{"name":["shop",null,"orders"],"topic":"orders"}]}"#;
        for text in [STORED, committed] {
            let offsets = Offsets::parse(text).unwrap();
            assert_eq!(offsets.cluster_id.as_deref(), Some("c1"));
            assert_eq!(offsets.topics["orders"], BTreeMap::from([(2, 42), (10, 7)]));
            assert_eq!(offsets.to_position(), STORED);
        }
    }

    #[test]
    fn a_newer_version_is_told_from_a_position_over_files() {
        let kind = |text| Offsets::parse(text).unwrap_err().kind();
        assert_eq!(kind(r#"{"version":2,"topics":[]}"#), ErrorKind::Unsupported);
        assert_eq!(kind(r#"{"version":1,"files":"","open":null}"#), ErrorKind::InvalidArgument);
    }
}
