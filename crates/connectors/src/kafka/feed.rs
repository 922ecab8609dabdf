//! Every partition of some topics, assigned by hand: the offsets are the job's, not a group's.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use alluvium_core::{Error, ErrorKind, Result};
use crossbeam_channel::Sender;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::Headers;
use rdkafka::{Message, Offset, TopicPartitionList};
use wildmatch::WildMatch;

use super::address::is_pattern;
use super::client::{Listener, REQUEST_TIMEOUT, is_passing};
use super::fetcher::{Fetcher, connect};
use super::offsets::Offsets;
use super::partitions::{
    check_history, check_retention, explained, has_group_offsets, partition_ids, start_offset,
};
use super::topic_ids::topic_ids;
use super::{GroupMirror, KafkaInput, KafkaStart};
use crate::InputProgress;
use crate::cdc::{self, Feed, FeedState, Input, Messages};

/// However steadily messages trickle, those read so far are handed on this often.
const PAUSE_INTERVAL: Duration = Duration::from_millis(100);
const DISCOVERY_INTERVAL: Duration = Duration::from_secs(5);
/// Reading waits for a discovery, so one takes longer only after another has failed.
const DISCOVERY_TIMEOUT: Duration = Duration::from_secs(1);

/// The headers of Debezium and of schema registries start so.
const HEADER_PREFIX: &str = "__";

pub(crate) struct KafkaFeed {
    /// The consumer for all but fetching.
    consumer: Arc<BaseConsumer<Listener>>,
    fetcher: Fetcher,
    input: KafkaInput,
    group: String,
    has_group: bool,
    /// The next offsets, also of topics that the job read once and does not now.
    offsets: Offsets,
    is_resumed: bool,
    /// Where a replay ends.
    end: Option<Offsets>,
    /// A topic without an offset has to have all the messages that it ever had.
    needs_history: bool,
    /// The address has been seen to work, so a silent broker is worth waiting for.
    is_known: bool,
    topics: HashMap<String, BTreeMap<i32, Partition>>,
    /// `None` before the first.
    discovery_time: Option<Instant>,
    has_discovery_failed: bool,
    broker_count: usize,
    id_check_time: Option<Instant>,
    progress: InputProgress,
}

struct Partition {
    input: Input,
    next_offset: i64,
    /// As last heard, or with `until_end` at the start.
    end_offset: i64,
}

impl KafkaFeed {
    /// A job's name is its consumer group, unless the properties name one.
    pub(crate) fn new(
        input: KafkaInput,
        job: Option<&str>,
        batch_size_bytes: usize,
        progress: InputProgress,
    ) -> Result<Self> {
        let has_group = job.is_some() || input.properties.0.contains_key("group.id");
        if input.start == KafkaStart::Group && !has_group {
            return Err(Error::invalid_argument("⟨start: group⟩ needs ⟨kafka: group⟩.id=NAME"));
        }
        let group = job.unwrap_or("alluvium").to_owned();
        Ok(Self {
            consumer: Arc::new(connect(&input, &group, [batch_size_bytes; 2])?),
            fetcher: Fetcher::new(&input, &group, 8 * batch_size_bytes)?,
            input,
            group,
            has_group,
            offsets: Offsets::new(),
            is_resumed: false,
            end: None,
            needs_history: false,
            is_known: false,
            topics: HashMap::new(),
            discovery_time: None,
            has_discovery_failed: false,
            broker_count: 1,
            id_check_time: None,
            progress,
        })
    }

    /// Reads up to a position of the job's first run. The input must end.
    pub(crate) fn ending_at(self, position: &str, needs_history: bool) -> Result<Self> {
        Ok(Self { end: Some(Offsets::parse(position)?), needs_history, has_group: false, ..self })
    }

    pub(crate) fn mirror(&self) -> Result<Option<(GroupMirror, Sender<String>)>> {
        self.has_group.then(|| GroupMirror::start(self.consumer.clone())).transpose()
    }

    fn start(&mut self) -> Result<()> {
        let found = partition_ids(&self.consumer, &self.input.address.topics, REQUEST_TIMEOUT);
        let (found, broker_count) = found.map_err(|error| explained(&self.consumer, error))?;
        self.broker_count = broker_count;
        self.is_known = true;
        self.check_all_match(&found)?;
        let cluster_id = self.consumer.client().fetch_cluster_id(REQUEST_TIMEOUT);
        if let Some((stored, now)) = self.offsets.cluster_id.as_ref().zip(cluster_id.as_ref())
            && stored != now
        {
            return Err(Error::invalid_argument(format!(
                "the job's offsets are of Kafka cluster {stored}, and this is {now}; use another job name"
            )));
        }
        self.offsets.cluster_id = cluster_id.or(self.offsets.cluster_id.take());
        let topics = BTreeSet::from_iter(found.iter().map(|(topic, _)| topic.as_str()));
        if !topics.is_empty() {
            let ids = topic_ids(&self.consumer, topics.into_iter(), REQUEST_TIMEOUT);
            self.offsets
                .check_ids(ids.ok_or_else(|| Error::io("Kafka does not describe its topics"))?)?;
        }
        let start = if self.is_resumed { KafkaStart::Earliest } else { self.input.start };
        // With a mistyped group, every message would be applied again.
        if start == KafkaStart::Group
            && !found.is_empty()
            && !has_group_offsets(&self.consumer, &found)
                .map_err(|error| explained(&self.consumer, error))?
        {
            return Err(Error::invalid_argument(
                "the consumer group has no offsets in these topics; name the right one with \
                 ⟨kafka: group.id=NAME⟩, or pass ⟨start: earliest⟩",
            ));
        }
        for (topic, id) in &found {
            let stored = self.offsets.topics.get(topic).map(|known| known.get(id).unwrap_or(&0));
            if let Some(&offset) = stored {
                check_retention(&self.consumer, topic, *id, offset)?;
            } else if self.needs_history {
                check_history(&self.consumer, topic, *id)?;
            }
        }
        self.assign(found, start).map_err(|error| explained(&self.consumer, error))
    }

    /// A job that runs on waits for the topics of a pattern, which its producer may be yet to make.
    fn check_all_match(&self, found: &[(String, i32)]) -> Result<()> {
        for topic in &self.input.address.topics {
            if found.iter().any(|(name, _)| WildMatch::new(topic).matches(name)) {
                continue;
            }
            let brokers = &self.input.address.brokers;
            let message =
                format!("Kafka at {brokers} has no topic {topic}, or none that this user may see");
            if self.input.until_end || !is_pattern(topic) {
                return Err(Error::not_found(message));
            }
            tracing::warn!("{message}; waiting for one");
        }
        Ok(())
    }

    /// Comes after reading, and before those messages are handed on. A client may also fall silent on a
    /// topic that was made again, so now and then all topics are checked.
    fn check_topic_ids(&mut self, chunk: Option<&Messages>) -> Result<()> {
        let is_due = self.id_check_time.is_none_or(|time| time.elapsed() >= DISCOVERY_INTERVAL);
        let mut topics = BTreeSet::new();
        if let Some(chunk) = chunk.filter(|_| !is_due) {
            topics.extend((0..chunk.len()).filter_map(|index| chunk.get(index).input.topic()));
        } else {
            topics.extend(self.topics.keys().map(String::as_str));
            self.id_check_time = Some(Instant::now());
        }
        if topics.is_empty() {
            return Ok(());
        }
        // While no broker answers, none sends messages either.
        let ids = topic_ids(&self.consumer, topics.into_iter(), DISCOVERY_TIMEOUT);
        self.offsets.check_ids(ids.unwrap_or_default())
    }

    fn resize_fetches(&mut self) -> Result<()> {
        let Some(size_bytes) = self.fetcher.better_size_bytes(self.broker_count) else {
            return Ok(());
        };
        tracing::debug!("Kafka: a fetch now has up to {size_bytes} bytes");
        let room_bytes = self.fetcher.room_bytes();
        self.fetcher = Fetcher::with_size(&self.input, &self.group, room_bytes, size_bytes)?;
        let mut list = TopicPartitionList::new();
        for (topic, partitions) in &self.topics {
            for (&id, partition) in partitions {
                let offset = Offset::Offset(partition.next_offset);
                list.add_partition_offset(topic, id, offset).map_err(Error::internal)?;
            }
        }
        let consumer = &self.fetcher.consumer;
        consumer.incremental_assign(&list).map_err(|error| explained(consumer, error))
    }

    /// Starts on those of the partitions that are new, all or none.
    fn assign(&mut self, mut ids: Vec<(String, i32)>, start: KafkaStart) -> Result<(), KafkaError> {
        ids.retain(|(topic, id)| {
            self.topics.get(topic).is_none_or(|known| !known.contains_key(id))
        });
        let mut list = TopicPartitionList::new();
        let mut partitions = Vec::new();
        for (topic, id) in &ids {
            let (low, end_offset) = self.consumer.fetch_watermarks(topic, *id, REQUEST_TIMEOUT)?;
            // A replay has checked that already, or was told to take what is left.
            let is_new = self.is_resumed && self.end.is_none();
            if low > 0 && is_new && !self.offsets.topics.contains_key(topic) {
                self.offsets.shortened_topics.insert(topic.clone());
            }
            let next_offset = match self.offsets.topics.get(topic) {
                // All of a partition that was added to a known topic is the job's to read.
                Some(known) => known.get(id).copied().unwrap_or_else(|| {
                    tracing::warn!(
                        "topic {topic} has the new partition {id}; a key that moves there may get \
                         its changes out of order"
                    );
                    0
                }),
                None => start_offset(&self.consumer, topic, *id, start, [low, end_offset])?,
            };
            let end_offset = match &self.end {
                Some(end) => end.get(topic, *id).unwrap_or(next_offset),
                None => end_offset,
            };
            list.add_partition_offset(topic, *id, Offset::Offset(next_offset))?;
            let name = format!("topic {topic}, partition {id}").into();
            let partition =
                Some(cdc::Partition { topic: topic.as_str().into(), id: *id, lacks_start: false });
            let input = Input { name, partition, has_siblings: false };
            partitions.push(Partition { input, next_offset, end_offset });
        }
        if !ids.is_empty() {
            self.fetcher.consumer.incremental_assign(&list)?;
        }
        for ((topic, id), mut partition) in ids.into_iter().zip(partitions) {
            if let Some(own) = &mut partition.input.partition {
                own.lacks_start =
                    self.end.is_none() && self.offsets.shortened_topics.contains(&topic);
            }
            self.offsets.set(&topic, id, partition.next_offset);
            self.topics.entry(topic).or_default().insert(id, partition);
        }
        for partitions in self.topics.values_mut().filter(|partitions| partitions.len() > 1) {
            for partition in partitions.values_mut() {
                partition.input.has_siblings = true;
            }
        }
        Ok(())
    }

    /// Explains an error that ends the job.
    fn read_failure(&mut self, error: KafkaError) -> Error {
        if let Err(error) = self.check_topic_ids(None) {
            return error;
        }
        let is_lost = error.rdkafka_error_code() == Some(RDKafkaErrorCode::AutoOffsetReset);
        let failure = self.fetcher.consumer.context().failure(error);
        let checked = self.topics.iter().filter(|_| is_lost).try_for_each(|(topic, partitions)| {
            partitions.iter().try_for_each(|(&id, own)| {
                check_retention(&self.consumer, topic, id, own.next_offset)
            })
        });
        checked.err().unwrap_or(failure)
    }

    fn awaits_brokers(&self) -> bool {
        (self.is_known || self.is_resumed)
            && !self.input.until_end
            && !self.consumer.context().is_refused()
    }

    fn discover(&mut self) -> Result<()> {
        match self.discovery_time {
            None => match self.start() {
                Err(error) if error.kind() == ErrorKind::Io && self.awaits_brokers() => {
                    tracing::warn!("{error}; trying again");
                    return Ok(());
                }
                started => started?,
            },
            Some(time) if self.input.until_end || time.elapsed() < DISCOVERY_INTERVAL => {
                return Ok(());
            }
            Some(_) => {
                let is_retry = self.has_discovery_failed;
                let ids = partition_ids(
                    &self.consumer,
                    &self.input.address.topics,
                    if is_retry { REQUEST_TIMEOUT } else { DISCOVERY_TIMEOUT },
                );
                let found = ids.and_then(|(ids, broker_count)| {
                    self.broker_count = broker_count;
                    self.assign(ids, KafkaStart::Earliest)
                });
                self.has_discovery_failed = found.is_err();
                if let Some(error) = found.err().filter(|_| is_retry) {
                    tracing::warn!("Kafka: new partitions cannot be looked for: {error}");
                }
            }
        }
        self.discovery_time = Some(Instant::now());
        Ok(())
    }

    fn read(&mut self, chunk: &mut Messages) -> Result<(), KafkaError> {
        // The other client has only its logs and errors to tell.
        while self.consumer.poll(Duration::ZERO).is_some() {}
        let consumer = &self.fetcher.consumer;
        let deadline = Instant::now() + PAUSE_INTERVAL;
        while let Some(patience) = deadline.checked_duration_since(Instant::now())
            && !chunk.is_full()
        {
            let message = match consumer.poll(patience) {
                Some(Ok(message)) => message,
                Some(Err(error)) if !is_passing(&error) => return Err(error),
                _ => continue,
            };
            let partitions = self.topics.get_mut(message.topic());
            let Some(partition) = partitions.and_then(|all| all.get_mut(&message.partition()))
            else {
                return Err(KafkaError::MessageConsumption(RDKafkaErrorCode::UnknownPartition));
            };
            if !self.input.until_end || message.offset() < partition.end_offset {
                let key = message.key();
                let value = message.payload();
                let offset = message.offset() as u64;
                chunk.push(
                    &partition.input,
                    offset,
                    key.unwrap_or_default(),
                    value.unwrap_or_default(),
                );
                for header in message.headers().iter().flat_map(|headers| headers.iter()) {
                    if header.key.starts_with(HEADER_PREFIX) {
                        chunk.push_header(header.key, header.value.unwrap_or_default());
                    }
                }
                partition.next_offset = message.offset() + 1;
            }
        }
        Ok(())
    }

    /// The consumer's own position is also past the markers and aborted messages of transactions.
    fn take_stock(&mut self) -> Result<u64> {
        let consumer = &self.fetcher.consumer;
        let positions = consumer.position().map_err(|error| explained(consumer, error))?;
        let ends = consumer.context().take_ends().filter(|_| !self.input.until_end);
        let mut lag = 0;
        for element in positions.elements() {
            let topic = element.topic();
            let id = element.partition();
            let Some(partition) = self.topics.get_mut(topic).and_then(|all| all.get_mut(&id))
            else {
                continue;
            };
            if let Offset::Offset(offset) = element.offset() {
                let limit = if self.input.until_end { partition.end_offset } else { i64::MAX };
                partition.next_offset = partition.next_offset.max(offset.min(limit));
            }
            if let Some(end) = ends.as_ref().and_then(|ends| ends.get(&(topic.to_owned(), id))) {
                partition.end_offset = partition.end_offset.max(*end);
            }
        }
        for partition in self.topics.values().flat_map(BTreeMap::values) {
            lag += (partition.end_offset - partition.next_offset).max(0) as u64;
        }
        self.progress.set_lag(lag);
        Ok(lag)
    }
}

impl Feed for KafkaFeed {
    fn fill(&mut self, chunk: &mut Messages) -> Result<FeedState> {
        self.discover()?;
        self.resize_fetches()?;
        self.read(chunk).map_err(|error| self.read_failure(error))?;
        self.check_topic_ids(Some(chunk))?;
        let is_at_end = self.take_stock()? == 0 && self.input.until_end;
        Ok(if is_at_end { FeedState::End } else { FeedState::Open })
    }

    fn consume(&mut self, chunk: &Messages, indices: Range<usize>) -> Result<()> {
        if indices.end == chunk.len() {
            for (topic, partitions) in &self.topics {
                for (&id, partition) in partitions {
                    self.offsets.set(topic, id, partition.next_offset);
                }
            }
            return Ok(());
        }
        for message in indices.map(|index| chunk.get(index)) {
            if let Some(cdc::Partition { topic, id, .. }) = &message.input.partition {
                self.offsets.set(topic, *id, message.number as i64 + 1);
            }
        }
        Ok(())
    }

    fn position(&self) -> Option<String> {
        self.discovery_time.map(|_| self.offsets.to_position())
    }

    fn resume(&mut self, position: Option<&str>, furthest: Option<&str>) -> Result<()> {
        if let Some(position) = position {
            self.offsets = Offsets::parse(position)?;
            self.is_resumed = true;
        }
        if let Some(furthest) = furthest {
            // Some tables have offsets in these topics.
            self.offsets.topic_ids.extend(Offsets::parse(furthest)?.topic_ids);
        }
        Ok(())
    }
}
