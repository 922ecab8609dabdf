//! A table's changes, to a topic as Debezium JSON.

use std::time::Duration;

use alluvium::{ChangeBatch, Changelog, Table};
use alluvium_core::{Error, Result};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use super::address::is_pattern;
use super::client::{Listener, REQUEST_TIMEOUT, Settings};
use super::debezium::DebeziumEncoder;
use super::{KafkaAddress, KafkaProperties};

const POLL_INTERVAL: Duration = Duration::from_millis(5);
const MIN_QUEUE_SIZE_BYTES: usize = 32 << 20;

/// Publishes each change at least once, and a key's changes in order. Returns how many messages it
/// sent. A consumer's place moves on only when the brokers have all that came before it.
pub fn publish_changes(
    table: &Table,
    changelog: Changelog,
    address: &KafkaAddress,
    properties: &KafkaProperties,
    on_published: &dyn Fn(&ChangeBatch),
) -> Result<u64> {
    let topic = match &address.topics[..] {
        [topic] if !is_pattern(topic) => topic,
        _ => return Err(Error::invalid_argument("changes go to one topic")),
    };
    // A missing key column is refused before any change is waited for.
    DebeziumEncoder::new(table, &changelog.schema())?;
    let producer = connect(address, properties)?;
    if let Err(error) = producer.client().fetch_metadata(Some(topic), REQUEST_TIMEOUT) {
        for _ in 0..100 {
            producer.poll(Duration::ZERO);
        }
        return Err(producer.context().failure(error));
    }
    let mut message_count = 0;
    for changes in changelog {
        let changes = changes?;
        // The columns may follow the table's, and so move.
        let encoder = DebeziumEncoder::new(table, changes.rows.schema_ref())?;
        encoder.encode(&changes, |key, value| {
            message_count += 1;
            let mut record = BaseRecord::<str, str>::to(topic);
            record.key = key;
            record.payload = value;
            send(&producer, record)
        })?;
        while producer.in_flight_count() > 0 {
            wait(&producer)?;
        }
        on_published(&changes);
    }
    Ok(message_count)
}

fn connect(address: &KafkaAddress, properties: &KafkaProperties) -> Result<BaseProducer<Listener>> {
    // A message that is larger than the queue would wait for room for ever.
    let message_size_bytes = properties.size_bytes("message.max.bytes")?.unwrap_or(0);
    let queue_size_kib = message_size_bytes.max(MIN_QUEUE_SIZE_BYTES).div_ceil(1 << 10).to_string();
    let settings = Settings {
        // Java's clients choose a key's partition this way.
        defaults: &[
            ("partitioner", "murmur2_random"),
            ("queue.buffering.max.kbytes", &queue_size_kib),
        ],
        // Otherwise a retry could reorder a key's messages.
        fixed: &[("enable.idempotence", "true")],
    };
    settings.connect(address, properties)
}

fn send(producer: &BaseProducer<Listener>, mut record: BaseRecord<str, str>) -> Result<()> {
    loop {
        match producer.send(record) {
            Ok(()) => return Ok(()),
            Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), unsent)) => {
                record = unsent;
                wait(producer)?;
            }
            Err((error, _)) => return Err(producer.context().failure(error)),
        }
    }
}

fn wait(producer: &BaseProducer<Listener>) -> Result<()> {
    producer.poll(POLL_INTERVAL);
    let listener = producer.context();
    listener.take_failed_delivery().map_or(Ok(()), |error| Err(listener.failure(error)))
}
