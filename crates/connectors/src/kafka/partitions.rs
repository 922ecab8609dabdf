//! Asks the brokers which partitions there are, and which offsets they have.

use std::time::Duration;

use alluvium_core::{Error, Result};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::{Offset, TopicPartitionList};
use wildmatch::WildMatch;

use super::KafkaStart;
use super::client::{Listener, REQUEST_TIMEOUT};

/// How long a failed request waits for the client's account of it.
const REASON_TIMEOUT: Duration = Duration::from_millis(100);

/// The partitions of the topics that match, and the number of brokers.
pub(super) fn partition_ids(
    consumer: &BaseConsumer<Listener>,
    patterns: &[String],
    timeout: Duration,
) -> Result<(Vec<(String, i32)>, usize), KafkaError> {
    let metadata = consumer.fetch_metadata(None, timeout)?;
    let is_wanted = |name: &str| {
        patterns
            .iter()
            .any(|own| own == name || !name.starts_with("__") && WildMatch::new(own).matches(name))
    };
    let mut ids = Vec::new();
    for topic in metadata.topics().iter().filter(|topic| is_wanted(topic.name())) {
        ids.extend(topic.partitions().iter().map(|own| (topic.name().to_owned(), own.id())));
    }
    Ok((ids, metadata.brokers().len()))
}

pub(super) fn start_offset(
    consumer: &BaseConsumer<Listener>,
    topic: &str,
    id: i32,
    start: KafkaStart,
    [low, high]: [i64; 2],
) -> Result<i64, KafkaError> {
    let mut list = TopicPartitionList::new();
    let (found, otherwise) = match start {
        KafkaStart::Earliest => return Ok(low),
        KafkaStart::Latest => return Ok(high),
        KafkaStart::Group => {
            list.add_partition(topic, id);
            (consumer.committed_offsets(list, REQUEST_TIMEOUT)?, low)
        }
        KafkaStart::Time(millis) => {
            list.add_partition_offset(topic, id, Offset::Offset(millis.max(0)))?;
            (consumer.offsets_for_times(list, REQUEST_TIMEOUT)?, high)
        }
    };
    let elements = found.elements();
    for element in &elements {
        element.error()?;
    }
    Ok(match elements.first().map(|element| element.offset()) {
        Some(Offset::Offset(offset)) => offset,
        _ => otherwise,
    })
}

/// Whether the consumer group has an offset in any of these partitions.
pub(super) fn has_group_offsets(
    consumer: &BaseConsumer<Listener>,
    partitions: &[(String, i32)],
) -> Result<bool, KafkaError> {
    let mut list = TopicPartitionList::new();
    for (topic, id) in partitions {
        list.add_partition(topic, *id);
    }
    let committed = consumer.committed_offsets(list, REQUEST_TIMEOUT)?;
    for element in committed.elements() {
        element.error()?;
        if matches!(element.offset(), Offset::Offset(_)) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Fails if a partition no longer has the message that comes next.
pub(super) fn check_retention(
    consumer: &BaseConsumer<Listener>,
    topic: &str,
    id: i32,
    next: i64,
) -> Result<()> {
    let watermarks = consumer.fetch_watermarks(topic, id, REQUEST_TIMEOUT);
    let cause = match watermarks.map_err(|error| explained(consumer, error))? {
        (low, _) if next < low => {
            format!("offsets {next} to {} were lost to retention", low - 1)
        }
        (_, high) if next > high => {
            format!(
                "the job is at offset {next}, but the partition ends at {high}; it was cut or made anew"
            )
        }
        _ => return Ok(()),
    };
    Err(Error::not_found(format!(
        "topic {topic}, partition {id}: {cause}. The table would miss changes, so reload it from \
         the source under another job name"
    )))
}

/// Fails if retention has deleted a partition's first messages.
pub(super) fn check_history(consumer: &BaseConsumer<Listener>, topic: &str, id: i32) -> Result<()> {
    let watermarks = consumer.fetch_watermarks(topic, id, REQUEST_TIMEOUT);
    match watermarks.map_err(|error| explained(consumer, error))? {
        (..=0, _) => Ok(()),
        (low, _) => Err(Error::not_found(format!(
            "topic {topic}, partition {id}: offsets 0 to {} were lost to retention, so a table would \
             lack their rows. Have the source send a new snapshot, and resync with the time before it \
             as ⟨start⟩; or resync with ⟨start: earliest⟩ to take what is left",
            low - 1
        ))),
    }
}

/// The reasons wait in the consumer's queue. Messages there are dropped, so this is only for a
/// job that has no partitions yet, or ends.
pub(super) fn explained(consumer: &BaseConsumer<Listener>, error: KafkaError) -> Error {
    consumer.poll(REASON_TIMEOUT);
    for _ in (0..100).map_while(|_| consumer.poll(Duration::from_millis(1))) {}
    consumer.context().failure(error)
}
