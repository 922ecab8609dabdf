//! Messages as they arrive from a file or a topic, a chunk at a time.

mod files;

use std::ops::Range;
use std::sync::Arc;

use alluvium_core::Result;
use alluvium_runtime::RowOrigin;

pub(crate) use files::FileFeed;

/// Where messages come from.
pub(crate) trait Feed: Send {
    /// Adds messages until the chunk is full or the input pauses.
    fn fill(&mut self, chunk: &mut Messages) -> Result<FeedState>;

    /// Moves the position past the next of the chunk's messages. A chunk is consumed in order, and
    /// whole before the next is filled.
    fn consume(&mut self, chunk: &Messages, indices: Range<usize>) -> Result<()>;

    /// Where to resume after the messages that are consumed.
    fn position(&self) -> Option<String>;

    /// Resumes as in [`alluvium_runtime::Source::resume`].
    fn resume(&mut self, position: Option<&str>, furthest: Option<&str>) -> Result<()>;

    /// Stops as in [`alluvium_runtime::Source::stop_reading`].
    fn stop_reading(&mut self) -> bool {
        false
    }
}

/// What follows the messages that a feed has just added.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum FeedState {
    Open,
    EndOfFile,
    End,
}

/// A chunk of messages, in order.
#[derive(Debug, Default)]
pub(crate) struct Messages {
    bytes: Vec<u8>,
    entries: Vec<Entry>,
    /// Names and values, in the order of their messages.
    headers: Vec<[Range<usize>; 2]>,
    /// Each file or partition.
    inputs: Vec<Input>,
    /// How many messages the job has had before these.
    pub earlier_count: u64,
    max_count: usize,
    max_size_bytes: usize,
}

#[derive(Debug)]
struct Entry {
    key: Range<usize>,
    value: Range<usize>,
    headers: Range<usize>,
    input: usize,
    number: u64,
}

#[derive(Debug, Clone)]
pub(crate) struct Input {
    pub name: Arc<str>,
    /// `None` for a file, whose messages have lines in place of offsets.
    pub partition: Option<Partition>,
    /// Messages of one source table may be in others too, in no order with these.
    pub has_siblings: bool,
}

#[derive(Debug, Clone)]
pub(crate) struct Partition {
    pub topic: Arc<str>,
    #[cfg(feature = "kafka")]
    pub id: i32,
    /// Retention had deleted the first messages of the topic when the job came to it.
    pub lacks_start: bool,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Message<'a> {
    /// The message's key, which is empty if there is none.
    pub key: &'a [u8],
    pub value: &'a [u8],
    pub input: &'a Input,
    /// The message's line or offset.
    pub number: u64,
    headers: &'a [[Range<usize>; 2]],
    /// The bytes of the whole chunk.
    bytes: &'a [u8],
}

impl Input {
    pub(crate) fn topic(&self) -> Option<&str> {
        self.partition.as_ref().map(|partition| &*partition.topic)
    }

    pub(crate) fn lacks_start(&self) -> bool {
        self.partition.as_ref().is_some_and(|partition| partition.lacks_start)
    }

    /// What its messages' numbers count.
    pub(super) fn unit(&self) -> &'static str {
        if self.partition.is_some() { "offset" } else { "line" }
    }

    pub(super) fn place_of(&self, number: u64) -> String {
        format!("{}, {} {number}", self.name, self.unit())
    }

    /// Names a sequence of messages that are in order. All files of a job are one. Jobs store it.
    pub(super) fn sequence(&self) -> &str {
        if self.partition.is_some() { &self.name } else { "files" }
    }
}

impl Messages {
    pub(crate) fn reset(&mut self, max_count: usize, max_size_bytes: usize) {
        self.earlier_count += self.len() as u64;
        self.bytes.clear();
        self.entries.clear();
        self.headers.clear();
        self.inputs.clear();
        self.max_count = max_count;
        self.max_size_bytes = max_size_bytes;
    }

    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(crate) fn is_full(&self) -> bool {
        self.len() >= self.max_count
            || self.bytes.len() + self.len() * size_of::<Entry>() >= self.max_size_bytes
    }

    pub(crate) fn push(&mut self, input: &Input, number: u64, key: &[u8], value: &[u8]) {
        if self.inputs.last().is_none_or(|last| !Arc::ptr_eq(&last.name, &input.name)) {
            self.inputs.push(input.clone());
        }
        let [key, value] = [key, value].map(|part| self.store(part));
        let headers = self.headers.len()..self.headers.len();
        self.entries.push(Entry { key, value, headers, input: self.inputs.len() - 1, number });
    }

    /// Adds a header to the last message.
    #[cfg(feature = "kafka")]
    pub(crate) fn push_header(&mut self, name: &str, value: &[u8]) {
        let header = [name.as_bytes(), value].map(|part| self.store(part));
        self.headers.push(header);
        if let Some(entry) = self.entries.last_mut() {
            entry.headers.end = self.headers.len();
        }
    }

    fn store(&mut self, part: &[u8]) -> Range<usize> {
        self.bytes.extend_from_slice(part);
        self.bytes.len() - part.len()..self.bytes.len()
    }

    pub(crate) fn get(&self, index: usize) -> Message<'_> {
        let Entry { key, value, headers, input, number } = &self.entries[index];
        Message {
            key: &self.bytes[key.clone()],
            value: &self.bytes[value.clone()],
            input: &self.inputs[*input],
            number: *number,
            headers: &self.headers[headers.clone()],
            bytes: &self.bytes,
        }
    }

    /// The places of rows that came from these messages. A chunk has at most one file.
    pub(super) fn origin(&self, indices: &[usize]) -> RowOrigin {
        let messages = indices.iter().map(|&index| self.get(index));
        match self.inputs.first().filter(|input| input.partition.is_none()) {
            Some(file) => RowOrigin::Lines {
                input: file.name.clone(),
                lines: messages.map(|message| message.number).collect(),
            },
            None => RowOrigin::Offsets(
                messages.map(|message| (message.input.name.clone(), message.number)).collect(),
            ),
        }
    }
}

impl<'a> Message<'a> {
    pub(super) fn header(&self, name: &str) -> Option<&'a [u8]> {
        let mut headers = self.headers.iter().rev();
        let [_, value] = headers.find(|[own, _]| self.bytes[own.clone()] == *name.as_bytes())?;
        Some(&self.bytes[value.clone()])
    }
}
