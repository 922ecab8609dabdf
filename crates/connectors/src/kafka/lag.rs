//! Asks the brokers where the topics end. It has a client of its own, so it gets an answer also while
//! the job reads nothing because its store is slow.

use std::collections::BTreeMap;
use std::time::Duration;

use alluvium_core::Result;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::{Offset, TopicPartitionList};

use super::KafkaInput;
use super::client::Listener;
use super::fetcher::connect;
use super::offsets::Offsets;
use super::partitions::partition_ids;

const TIMEOUT: Duration = Duration::from_secs(5);
/// It fetches no message.
const QUEUE_SIZE_BYTES: usize = 1 << 20;

pub(crate) struct LagProbe {
    consumer: BaseConsumer<Listener>,
    topics: Vec<String>,
}

impl LagProbe {
    pub(crate) fn new(input: &KafkaInput) -> Result<Self> {
        let consumer = connect(input, "alluvium", [QUEUE_SIZE_BYTES; 2])?;
        Ok(Self { consumer, topics: input.address.topics.clone() })
    }

    /// By topic, how many offsets lie after a job's position. Without one, no topic has a lag yet.
    pub(crate) fn lag(&self, position: Option<&str>) -> Result<BTreeMap<String, u64>> {
        while self.consumer.poll(Duration::ZERO).is_some() {}
        let failed = |error| self.consumer.context().failure(error);
        let ids = partition_ids(&self.consumer, &self.topics, TIMEOUT).map_err(failed)?.0;
        let ends = self.offsets(&ids, Offset::End).map_err(failed)?;
        let mut lag = BTreeMap::new();
        let Some(offsets) = position.map(Offsets::parse).transpose()? else { return Ok(lag) };
        let unread = ids.into_iter().filter(|(topic, id)| offsets.get(topic, *id).is_none());
        let starts = self.offsets(&Vec::from_iter(unread), Offset::Beginning).map_err(failed)?;
        for (partition, end) in ends {
            let start = starts.get(&partition).copied();
            let (topic, id) = partition;
            let behind = end - offsets.get(&topic, id).or(start).unwrap_or(0);
            *lag.entry(topic).or_default() += behind.max(0) as u64;
        }
        Ok(lag)
    }

    /// Where each of these partitions starts or ends.
    fn offsets(
        &self,
        ids: &[(String, i32)],
        place: Offset,
    ) -> Result<BTreeMap<(String, i32), i64>, KafkaError> {
        let mut found = BTreeMap::new();
        if ids.is_empty() {
            return Ok(found);
        }
        let mut list = TopicPartitionList::new();
        for (topic, id) in ids {
            list.add_partition_offset(topic, *id, place)?;
        }
        for element in self.consumer.offsets_for_times(list, TIMEOUT)?.elements() {
            element.error()?;
            if let Offset::Offset(offset) = element.offset() {
                found.insert((element.topic().to_owned(), element.partition()), offset);
            }
        }
        Ok(found)
    }
}
