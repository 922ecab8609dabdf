//! Messages as they arrive from a file or a topic, a chunk at a time.

use std::ops::Range;
use std::sync::Arc;

use alluvium_core::Result;
use alluvium_runtime::RowOrigin;

/// Where messages come from.
pub(crate) trait Feed: Send {
    /// Adds messages until the chunk is full or the input pauses.
    fn fill(&mut self, chunk: &mut Messages) -> Result<FeedState>;

    /// Where to resume after the messages so far.
    fn position(&self) -> Option<String>;

    fn resume(&mut self, position: Option<&str>) -> Result<()>;

    /// As [`alluvium_runtime::Source::stop_reading`].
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
    /// Each file or partition.
    inputs: Vec<Input>,
    max_count: usize,
    max_size_bytes: usize,
}

#[derive(Debug)]
struct Entry {
    key: Range<usize>,
    value: Range<usize>,
    input: usize,
    number: u64,
}

#[derive(Debug, Clone)]
pub(crate) struct Input {
    pub name: Arc<str>,
    /// A topic's messages have offsets, and not lines.
    pub topic: Option<Arc<str>>,
    /// Messages of one source table may be in others too, in no order with these.
    pub has_siblings: bool,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Message<'a> {
    /// Empty if there is none.
    pub key: &'a [u8],
    pub value: &'a [u8],
    pub input: &'a Input,
    /// Its line or offset.
    pub number: u64,
}

impl Messages {
    pub(crate) fn reset(&mut self, max_count: usize, max_size_bytes: usize) {
        self.bytes.clear();
        self.entries.clear();
        self.inputs.clear();
        (self.max_count, self.max_size_bytes) = (max_count, max_size_bytes);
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
        let [key, value] = [key, value].map(|part| {
            self.bytes.extend_from_slice(part);
            self.bytes.len() - part.len()..self.bytes.len()
        });
        self.entries.push(Entry { key, value, input: self.inputs.len() - 1, number });
    }

    pub(crate) fn get(&self, index: usize) -> Message<'_> {
        let Entry { key, value, input, number } = &self.entries[index];
        Message {
            key: &self.bytes[key.clone()],
            value: &self.bytes[value.clone()],
            input: &self.inputs[*input],
            number: *number,
        }
    }

    /// The places of rows that came from these messages. A chunk has at most one file.
    pub(super) fn origin(&self, indices: &[u64]) -> RowOrigin {
        let messages = indices.iter().map(|&index| self.get(index as usize));
        match self.inputs.first().filter(|input| input.topic.is_none()) {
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

impl Message<'_> {
    pub(crate) fn unit(&self) -> &'static str {
        if self.input.topic.is_some() { "offset" } else { "line" }
    }

    pub(super) fn place(&self) -> String {
        format!("{}, {} {}", self.input.name, self.unit(), self.number)
    }
}
