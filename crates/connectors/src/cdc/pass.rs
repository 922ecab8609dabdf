//! One pass over a chunk's messages: they are decoded side by side, and applied in order.

use std::collections::BTreeMap;
use std::ops::Range;

use alluvium::Context;
use alluvium_core::{Error, ErrorKind, Result};

use super::Targets;
use super::apply::{Flow, Place, Segment, Transformed};
use super::decode::Sequences;
use super::event::ChangeEvent;
use super::reading::{Read, Reading, windows};
use super::transport::Messages;

/// So many messages are decoded at a time, as a short message is many times larger once decoded.
const WINDOW_MESSAGE_COUNT: usize = 1024;

/// The errors of a chunk's bad messages, by their indices. `None` if the first ends the job.
pub(super) type BadMessages = Option<BTreeMap<usize, Error>>;

pub(super) struct Pass<'a> {
    reading: Reading<'a>,
    pub segment: Segment<'a>,
    pub sequences: Sequences,
    /// The first message that is not in the segment.
    pub end: usize,
    /// How many of its events have come before.
    pub repeat_count: usize,
}

impl<'a> Pass<'a> {
    /// Takes the messages up to the first at which the segment is cut, and passes over the bad ones.
    pub(super) fn run(
        reading: Reading<'a>,
        indices: Range<usize>,
        targets: &mut Targets,
        sequences: Sequences,
        bad: &mut BadMessages,
        context: &Context,
    ) -> Result<Self> {
        let mut pass = Self {
            reading,
            segment: Segment::new(reading.plan),
            sequences,
            end: indices.start,
            repeat_count: 0,
        };
        let mut windows = windows(indices, WINDOW_MESSAGE_COUNT);
        let mut events = reading.read(context, windows.next().unwrap_or_default())?;
        for next in windows {
            let start = next.start;
            let decode_next = || reading.read(context, next);
            events = context.beside(decode_next, || pass.add_all(events, targets, bad))?;
            if pass.end < start {
                return Ok(pass);
            }
        }
        pass.add_all(events, targets, bad)?;
        Ok(pass)
    }

    fn add_all(
        &mut self,
        mut events: Vec<Vec<Read<'a>>>,
        targets: &mut Targets,
        bad: &mut BadMessages,
    ) -> Result<()> {
        for Read { index, event, transformed } in events.iter_mut().flatten() {
            let index = *index;
            if bad.as_ref().is_none_or(|bad| !bad.contains_key(&index)) {
                let added = match event {
                    Ok(event) => self.add(index, event, transformed, targets),
                    Err(error) => self.blame(index, error, targets),
                };
                match added {
                    Ok(Flow::Taken) => {}
                    Ok(Flow::Cut) => break,
                    Err(error) => set_aside(bad, self.reading.chunk, index, error)?,
                }
            }
            self.end = index + 1;
        }
        Ok(())
    }

    /// Under a job file, a message that cannot be read fails only its own tables, if those are known.
    fn blame(&self, index: usize, error: &Error, targets: &Targets) -> Result<Flow> {
        let Some(plan) = self.reading.plan else { return Err(error.clone()) };
        let topic = self.reading.chunk.get(index).input.topic();
        match topic.and_then(|topic| targets.tables_of_topic(topic)).as_deref() {
            Some([table, ..]) => Err(error.clone().of_table(table)),
            Some([]) => Ok(Flow::Taken),
            // The job's first run has set it aside.
            None if plan.table_count().is_some() => Ok(Flow::Taken),
            None => Err(error.clone()),
        }
    }

    #[inline]
    fn add(
        &mut self,
        index: usize,
        event: &mut ChangeEvent<'a>,
        transformed: &mut Transformed<'a>,
        targets: &mut Targets,
    ) -> Result<Flow> {
        let chunk = self.reading.chunk;
        let message = chunk.get(index);
        let step = self.sequences.explain(&message, event);
        let is_of_file = message.input.partition.is_none();
        let ordinal = if is_of_file { chunk.earlier_count + index as u64 } else { message.number };
        let place = Place { input: message.input, number: message.number, ordinal, index };
        let flow = self.segment.add(targets, place, event, transformed)?;
        if flow == Flow::Taken {
            self.repeat_count += usize::from(step.is_repeat);
            self.sequences.note(&message, step);
        }
        Ok(flow)
    }
}

/// Fails unless the error is one message's alone, and there are dead letters. The failure has the
/// message's index as its row.
pub(super) fn set_aside(
    bad: &mut BadMessages,
    chunk: &Messages,
    index: usize,
    error: Error,
) -> Result<()> {
    match bad {
        Some(bad) if error.kind() == ErrorKind::InvalidInput => {
            bad.entry(index).or_insert(error);
            Ok(())
        }
        _ => {
            let message = chunk.get(index);
            let error = error.context(message.input.place_of(message.number));
            Err(error.at_row(index))
        }
    }
}
