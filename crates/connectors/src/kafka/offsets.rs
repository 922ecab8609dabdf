use std::collections::BTreeMap;

use alluvium_core::{Error, Result};
use rdkafka::{Offset, TopicPartitionList};
use serde::{Deserialize, Serialize};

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
}

impl Offsets {
    pub(super) fn new(cluster_id: Option<String>) -> Self {
        Self { version: VERSION, cluster_id, topics: BTreeMap::new() }
    }

    pub(super) fn parse(position: &str) -> Result<Self> {
        match serde_json::from_str::<Self>(position) {
            Ok(offsets) if offsets.version == VERSION => Ok(offsets),
            Ok(_) => Err(Error::unsupported("the job's position was written by a newer Alluvium")),
            Err(_) => {
                Err(Error::invalid_argument("the job's position is not that of a job over Kafka"))
            }
        }
    }

    pub(super) fn set(&mut self, topic: &str, partition: i32, offset: i64) {
        self.topics.entry(topic.to_owned()).or_default().insert(partition, offset);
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
