use std::sync::Arc;

use alluvium::Context;
use alluvium_core::{Error, ErrorKind, Result};
use alluvium_runtime::{Bookmark, Reconfiguration, Source, SourceBatch, SourceEvent, TableOpener};

use super::apply::{Obstacle, Router, SchemaChanges, TableRows};
use super::decode::Sequences;
use super::pass::{BadMessages, Pass, set_aside};
use super::position::StreamState;
use super::reading::Reading;
use super::rules::Plan;
use super::transport::{Feed, FeedState, Messages};
use super::{Decoder, Targets};
use crate::dead_letters::{DeadLetters, refused_rows};
use crate::resume::position::check_format;

/// Hears that a table cannot go on, and from where it has to. The job's other tables go on once it
/// has returned.
pub(crate) type OnStop = Box<dyn FnMut(&str, Error, Bookmark) -> Result<()> + Send>;

/// Turns a feed's messages into rows, and keeps their tables able to take them.
pub(crate) struct ChangeSource {
    feed: Box<dyn Feed>,
    decoder: Decoder,
    targets: Targets,
    plan: Option<Arc<Plan>>,
    dead_letters: Option<DeadLetters>,
    /// Without this, a table's failure ends the job.
    on_stop: Option<OnStop>,
    /// The failure that the next reconfiguration is for.
    failure: Option<Error>,
    context: Context,
    chunk: Messages,
    /// The first of the chunk's messages that is yet to be consumed. `None` once all are.
    next_index: Option<usize>,
    /// How many of the chunk's messages a segment may have.
    max_segment_length: usize,
    feed_state: FeedState,
    bad: BadMessages,
    sequences: Sequences,
    /// By target, what the next reconfiguration makes.
    schema_changes: Vec<(usize, SchemaChanges)>,
    /// The positions that the last segment has moved.
    table_positions: Vec<(Arc<str>, String)>,
    /// In all of the job's runs, how many messages are consumed.
    message_count: u64,
    /// The position after the messages that are consumed.
    position: Option<String>,
}

impl ChangeSource {
    pub(crate) fn new(
        feed: Box<dyn Feed>,
        decoder: Decoder,
        targets: Targets,
        dead_letters: Option<DeadLetters>,
        context: &Context,
    ) -> Self {
        Self {
            feed,
            decoder,
            table_positions: Vec::new(),
            message_count: 0,
            plan: match &targets.router {
                Router::Rules(plan) => Some(plan.clone()),
                Router::Flags(..) => None,
            },
            on_stop: None,
            failure: None,
            targets,
            bad: dead_letters.as_ref().map(|_| Default::default()),
            dead_letters,
            context: context.clone(),
            chunk: Messages::default(),
            next_index: None,
            max_segment_length: usize::MAX,
            feed_state: FeedState::Open,
            sequences: Sequences::default(),
            schema_changes: Vec::new(),
            position: None,
        }
    }

    pub(crate) fn stopping_tables_alone(self, on_stop: Option<OnStop>) -> Self {
        Self { on_stop, ..self }
    }

    fn fill(&mut self, max_message_count: usize) -> Result<()> {
        self.chunk.reset(max_message_count, 2 * self.context.memory_plan().input_batch_size_bytes);
        self.feed_state = self.feed.fill(&mut self.chunk)?;
        self.max_segment_length = usize::MAX;
        self.targets.forget_truncations();
        #[cfg(feature = "kafka")]
        self.decoder.prepare(&self.chunk)?;
        Ok(())
    }

    /// The rows of the segment from this message on, unless something has to come first.
    fn next_segment(&mut self, start: usize) -> Result<Next> {
        let mut end = self.chunk.len();
        loop {
            let error = match self.segment_within(start, end) {
                Err(error) if self.stops_alone(&error) => error,
                other => return other,
            };
            match error.row_index() {
                // The table gets every event before the one at which it stops.
                Some(index) if start < index && index < end => end = index,
                _ => {
                    let table = error.table().filter(|name| self.targets.is_open(name));
                    let closed = Vec::from_iter(table.map(Arc::from));
                    self.schema_changes.clear();
                    self.failure = Some(error);
                    return Ok(Next::Reconfigure(Reconfiguration {
                        closed,
                        committed: Vec::new(),
                    }));
                }
            }
        }
    }

    fn stops_alone(&self, error: &Error) -> bool {
        self.on_stop.is_some() && error.table().is_some() && !error.is_transient()
    }

    /// Stops the table of a failure, if it is one table's alone.
    fn contain(&mut self, outcome: Result<()>, tables: &dyn TableOpener) -> Result<()> {
        let error = match outcome {
            Err(error) if self.stops_alone(&error) => error,
            other => return other,
        };
        let table = error.table().unwrap_or_default().to_owned();
        self.targets.stop(&table);
        self.on_stop.as_mut().map_or(Ok(()), |stop| stop(&table, error, tables.bookmark(&table)))
    }

    fn reading(&self) -> Reading<'_> {
        Reading { chunk: &self.chunk, decoder: &self.decoder, plan: self.plan.as_deref() }
    }

    fn segment_within(&mut self, start: usize, end: usize) -> Result<Next> {
        loop {
            let indices = start..end.min(start.saturating_add(self.max_segment_length));
            let Pass { mut segment, sequences, end, repeat_count, .. } = Pass::run(
                Reading { chunk: &self.chunk, decoder: &self.decoder, plan: self.plan.as_deref() },
                indices,
                &mut self.targets,
                self.sequences.clone(),
                &mut self.bad,
                &self.context,
            )?;
            self.schema_changes = segment.take_schema_changes();
            if !self.schema_changes.is_empty() || self.targets.awaits_opening() {
                let closed =
                    self.schema_changes.iter().filter_map(|(own, _)| self.targets.open_name(*own));
                return Ok(Next::Reconfigure(Reconfiguration {
                    closed: closed.collect(),
                    committed: Vec::new(),
                }));
            }
            let mut refused = match segment.into_rows(&mut self.targets) {
                Ok(all) => match self.batches(all)? {
                    Ok(batches) => {
                        self.sequences = sequences;
                        if repeat_count > 0 {
                            tracing::warn!(
                                "{repeat_count} events are passed over, as their connector has sent them before"
                            );
                        }
                        return Ok(Next::Rows { batches, end });
                    }
                    Err(refused) => refused,
                },
                Err(Obstacle::BadMessages(refused)) => refused,
                Err(Obstacle::TooLong(index)) => {
                    self.max_segment_length = index - start;
                    continue;
                }
                Err(Obstacle::Uncommitted(table)) => {
                    // No event is looked at before that commit is made.
                    self.targets.note_commit(&table);
                    return Ok(Next::Reconfigure(Reconfiguration {
                        committed: vec![table],
                        closed: Vec::new(),
                    }));
                }
                Err(Obstacle::Failed(error)) => return Err(error),
            };
            refused.sort_by_key(|(index, _)| *index);
            for (index, error) in refused {
                set_aside(&mut self.bad, &self.chunk, index, error)?;
            }
        }
    }

    /// The messages that have a row which its table would refuse, if there are any and the job could
    /// go on without them.
    fn batches(&mut self, all: Vec<TableRows>) -> Result<Result<Vec<SourceBatch>, Refused>> {
        let mut batches = Vec::new();
        let mut progress = Vec::new();
        let mut refused = Vec::new();
        for TableRows {
            table,
            rows,
            kinds,
            unchanged,
            messages,
            progress: own,
            source_time_millis,
        } in all
        {
            progress.push(own);
            if messages.is_empty() {
                continue;
            }
            let mut batch = SourceBatch {
                table: table.name().into(),
                schema_id: table.schema().id,
                rows,
                kinds: Some(kinds),
                unchanged,
                origin: self.chunk.origin(&messages),
                source_time_millis,
            };
            if self.dead_letters.is_some() || self.on_stop.is_some() {
                let found = table.row_screen().and_then(|screen| refused_rows(&screen, &mut batch));
                for (row, error) in found.map_err(|error| error.of_table(table.name()))? {
                    let error = error.with_kind(ErrorKind::InvalidInput).of_table(table.name());
                    refused.push((messages[row], error));
                }
            }
            batches.push(batch);
        }
        if !refused.is_empty() {
            return Ok(Err(refused));
        }
        for own in progress {
            self.table_positions.extend(self.targets.note(own));
        }
        Ok(Ok(batches))
    }

    /// Writes the letters of the messages before this one.
    fn write_dead_letters(&mut self, end: usize) -> Result<()> {
        let Some(bad) = self.bad.as_mut().map(std::mem::take) else { return Ok(()) };
        // A later one may fit the table that it will meet.
        let bad = bad.into_iter().filter(|(index, _)| *index < end);
        let bad =
            Vec::from_iter(bad.map(|(index, own)| (index, own, self.reading().is_hidden(index))));
        let Some(letters) = &mut self.dead_letters else { return Ok(()) };
        for (index, error, is_hidden) in bad {
            let message = self.chunk.get(index);
            let place = (&*message.input.name, message.input.unit(), message.number);
            letters.add_message(
                place,
                &error,
                (!is_hidden).then_some([message.key, message.value]),
            )?;
        }
        letters.sync()
    }

    fn current_position(&self) -> Result<Option<String>> {
        let Some(position) = self.feed.position() else { return Ok(None) };
        let mut state = StreamState {
            sources: self.targets.routes.sources.clone(),
            passed_over: self.targets.routes.passed_over.clone(),
            sequences: self.sequences.clone(),
            inherited_millis: self.targets.inherited_millis.clone(),
            ..StreamState::default()
        };
        if self.targets.has_table_positions {
            state.message_count = Some(self.message_count);
        } else {
            state.doubled_keys = self.targets.doubled.clone();
        }
        state.added_to(&position, self.decoder.dialect()).map(Some)
    }
}

enum Next {
    /// The segment's rows, with the first message that they leave.
    Rows {
        batches: Vec<SourceBatch>,
        end: usize,
    },
    Reconfigure(Reconfiguration),
}

/// The errors of messages, by their indices.
type Refused = Vec<(usize, Error)>;

impl Source for ChangeSource {
    fn next_event(&mut self, max_row_count: usize) -> Result<SourceEvent> {
        if self.plan.as_ref().and_then(|plan| plan.table_count())
            == Some(self.targets.stopped.len())
        {
            return Ok(SourceEvent::End);
        }
        if self.next_index.is_none() {
            match std::mem::replace(&mut self.feed_state, FeedState::Open) {
                FeedState::Open => self.fill(max_row_count)?,
                FeedState::EndOfFile => return Ok(SourceEvent::EndOfFile),
                FeedState::End => {
                    self.targets.warn_of_unused_flags();
                    return Ok(SourceEvent::End);
                }
            }
        }
        let start = *self.next_index.get_or_insert(0);
        let (batches, end) = match self.next_segment(start)? {
            Next::Rows { batches, end } => (batches, end),
            Next::Reconfigure(tables) => {
                // Where a job has started must be saved before any table gets ahead of that.
                if self.position.is_none() && self.targets.has_table_positions {
                    self.position = self.current_position()?;
                }
                return Ok(SourceEvent::Reconfigure(tables));
            }
        };
        self.write_dead_letters(end)?;
        self.feed.consume(&self.chunk, start..end)?;
        self.message_count += (end - start) as u64;
        self.next_index = (end < self.chunk.len()).then_some(end);
        let position = self.current_position()?;
        let earlier = std::mem::replace(&mut self.position, position);
        let is_idle = self.chunk.len() == 0 && self.feed_state == FeedState::Open;
        if is_idle && earlier == self.position {
            return Ok(SourceEvent::Idle);
        }
        Ok(SourceEvent::Batches(batches))
    }

    fn reconfigure(&mut self, tables: &mut dyn TableOpener) -> Result<()> {
        let failure = self.failure.take();
        self.contain(failure.map_or(Ok(()), Err), tables)?;
        for (target, changes) in std::mem::take(&mut self.schema_changes) {
            let changed = self.targets.change(target, changes);
            let outcome =
                changed.and_then(|own| own.map_or(Ok(()), |table| tables.truncate(&table)));
            self.contain(outcome, tables)?;
        }
        for target in self.targets.unopened() {
            let outcome = self.targets.open(target, tables);
            self.contain(outcome, tables)?;
        }
        Ok(())
    }

    fn take_table_positions(&mut self) -> Vec<(Arc<str>, String)> {
        std::mem::take(&mut self.table_positions)
    }

    fn position(&self) -> Option<String> {
        self.position.clone()
    }

    fn resume(&mut self, position: Option<&str>, furthest: Option<&str>) -> Result<()> {
        let format = self.decoder.dialect().flags();
        for text in position.iter().chain(&furthest) {
            check_format(text, Some(format))?;
        }
        self.feed.resume(position, furthest)?;
        let state = position.map(StreamState::of_position).transpose()?.unwrap_or_default();
        if position.is_some() {
            self.targets.inherited_millis = state.inherited_millis;
        }
        self.targets.resume_routes(state.sources, state.passed_over)?;
        self.targets.doubled = state.doubled_keys;
        self.targets.has_table_positions = self.targets.is_routed();
        self.sequences = state.sequences;
        self.message_count = state.message_count.unwrap_or(0);
        self.chunk.earlier_count = self.message_count;
        Ok(())
    }

    fn reopen(&mut self, table: &str) -> Result<()> {
        self.targets.reopen(table)
    }

    fn stop_reading(&mut self) -> bool {
        // A pipe's last chunk cannot be read again either.
        self.feed.stop_reading() || self.next_index.is_some() && self.feed.position().is_none()
    }
}
