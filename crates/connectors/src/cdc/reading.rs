//! Decodes a chunk's messages side by side, and transforms their events.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use alluvium::Context;
use alluvium_core::{Error, ErrorKind, Result};

use super::Decoder;
use super::apply::{SourceName, Transformed};
use super::event::ChangeEvent;
use super::rules::{Branch, Plan};
use super::transport::{Message, Messages};

const TASK_MESSAGE_COUNT: usize = 64;
/// An expression is evaluated once for all of a task's events.
const TRANSFORMING_TASK_MESSAGE_COUNT: usize = 256;

/// What a message has become.
pub(super) struct Read<'a> {
    /// The index of the message in its chunk.
    pub index: usize,
    /// If all its branches have transforms, its changes no longer have their rows.
    pub event: Result<ChangeEvent<'a>>,
    pub transformed: Transformed<'a>,
}

#[derive(Clone, Copy)]
pub(super) struct Reading<'a> {
    pub chunk: &'a Messages,
    pub decoder: &'a Decoder,
    pub plan: Option<&'a Plan>,
}

impl<'a> Reading<'a> {
    /// The lists follow each other.
    pub(super) fn read(
        self,
        context: &Context,
        indices: Range<usize>,
    ) -> Result<Vec<Vec<Read<'a>>>> {
        let size_bytes = indices.clone().map(|index| self.chunk.get(index).value.len()).sum();
        let transforming =
            self.plan.filter(|plan| plan.rules.transforms.iter().any(Option::is_some));
        let length = transforming.map_or(TASK_MESSAGE_COUNT, |_| TRANSFORMING_TASK_MESSAGE_COUNT);
        context.map_parallel(windows(indices, length).collect(), size_bytes, |indices| {
            let mut reader = self.decoder.reader();
            let read = |index| {
                let message = self.chunk.get(index);
                let event = self.completed(reader.read(message), message);
                Read { index, event, transformed: Vec::new() }
            };
            let mut all = Vec::from_iter(indices.map(read));
            if let Some(plan) = transforming {
                self.transform(plan, &mut all);
            }
            Ok(all)
        })
    }

    /// Whether a message may have a value of a column that a transform drops.
    pub(super) fn is_hidden(self, index: usize) -> bool {
        let Some(plan) = self.plan else { return false };
        let message = self.chunk.get(index);
        let event = self.completed(self.decoder.reader().read(message), message);
        plan.rules.hides_columns(event.ok().map(|own| SourceName::of(own.table_name())).as_ref())
    }

    #[inline]
    fn completed(
        self,
        event: Result<ChangeEvent<'a>>,
        message: Message<'a>,
    ) -> Result<ChangeEvent<'a>> {
        let Some(plan) = self.plan else { return event };
        match event {
            Ok(mut event) => {
                if let Some(topic) = message.input.topic().filter(|_| event.table[2].is_none()) {
                    event.table = name_of_topic(topic);
                }
                Ok(event)
            }
            Err(error)
                if error.kind() == ErrorKind::InvalidInput && plan.rules.hides_columns(None) =>
            {
                Err(Error::invalid_input(
                    "the message cannot be read (its text is not shown, as the job leaves out columns or tables); set \
                     it aside with ⟨dead-letter: FILE⟩",
                ))
            }
            failed => failed,
        }
    }

    fn transform(self, plan: &'a Plan, all: &mut [Read<'a>]) {
        // By transform: the events' places in `all`, their branches, and the events themselves.
        let mut work = BTreeMap::<usize, (Vec<[usize; 2]>, Vec<ChangeEvent<'a>>)>::new();
        let count = all.len();
        let mut last: Option<(SourceName, Arc<[Branch]>)> = None;
        for (place, read) in all.iter_mut().enumerate() {
            let Ok(event) = &mut read.event else { continue };
            if event.changes.is_empty() || event.is_transformed_alone() {
                continue;
            }
            last.take_if(|(name, _)| name.parts() != event.table_name());
            let (_, branches) = last.get_or_insert_with(|| {
                let name = SourceName::of(event.table_name());
                let branches = plan.branches(&name);
                (name, branches)
            });
            for (number, branch) in branches.iter().enumerate() {
                let Some(index) =
                    branch.transform.filter(|_| plan.rules.transform(branch).is_some())
                else {
                    continue;
                };
                let (places, events) = work
                    .entry(index)
                    .or_insert_with(|| (Vec::with_capacity(count), Vec::with_capacity(count)));
                places.push([place, number]);
                events.push(if branches.len() == 1 { event.take_rows() } else { event.clone() });
                if read.transformed.is_empty() {
                    read.transformed = branches.iter().map(|_| None).collect();
                }
            }
        }
        let conventions = self.decoder.conventions();
        for (index, (places, mut events)) in work {
            let Some(transform) = &plan.rules.transforms[index] else { continue };
            let results = transform.apply(&mut events, &*conventions);
            for ([place, branch], result) in places.into_iter().zip(results) {
                all[place].transformed[branch] = Some(result);
            }
        }
    }
}

/// Plain rows name no table, so their topic's name is theirs, as in `shop.public.orders`.
fn name_of_topic(topic: &str) -> [Option<Cow<'_, str>>; 3] {
    let mut parts = topic.rsplit('.').map(Cow::Borrowed);
    match [parts.next(), parts.next(), parts.next()] {
        [table, database, None] => [database, None, table],
        [table, schema, database] => [database, schema, table],
    }
}

pub(super) fn windows(all: Range<usize>, length: usize) -> impl Iterator<Item = Range<usize>> {
    all.clone().step_by(length).map(move |start| start..all.end.min(start + length))
}
