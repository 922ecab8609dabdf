use std::collections::BTreeSet;

use alluvium::Context;
use alluvium_core::Result;
use alluvium_runtime::{Source, SourceBatch, SourceEvent, Stage};
use alluvium_write::RowScreen;

use super::decoder::{BadMessages, Decoded, Decoder};
use super::feed::{Feed, FeedState, Messages};
use super::source_tables::SourceTables;
use super::wishes::Wishes;
use super::{Dialect, Targets};
use crate::dead_letters::{DeadLetters, refused_rows};
use crate::position::check_format;

/// Turns a feed's messages into rows, and keeps their tables able to take them.
pub(crate) struct ChangeSource {
    feed: Box<dyn Feed>,
    decoder: Decoder,
    dead_letters: Option<DeadLetters>,
    chunk_size_bytes: usize,
    chunk: Messages,
    /// Whether the chunk's rows are yet to be returned.
    is_pending: bool,
    feed_state: FeedState,
    bad: BadMessages,
    /// By target.
    wishes: Vec<(usize, Wishes)>,
    /// How many tables the pipeline's stage writes.
    table_count: usize,
    /// The targets that have been emptied for this chunk.
    truncated: BTreeSet<usize>,
    /// The feed's, before a pending chunk.
    position: Option<String>,
}

impl ChangeSource {
    pub(crate) fn new(
        feed: Box<dyn Feed>,
        targets: Targets,
        dead_letters: Option<DeadLetters>,
        context: &Context,
    ) -> Self {
        Self {
            feed,
            table_count: targets.tables().len(),
            decoder: Decoder::new(targets, context.clone()),
            dead_letters,
            chunk_size_bytes: context.memory_plan().input_batch_size_bytes * 2,
            chunk: Messages::default(),
            is_pending: false,
            feed_state: FeedState::Open,
            bad: BadMessages::new(),
            wishes: Vec::new(),
            truncated: BTreeSet::new(),
            position: None,
        }
    }

    /// The chunk's rows, or `None` if it has wishes or is the first for a table.
    fn decode(&mut self) -> Result<Option<Vec<SourceBatch>>> {
        loop {
            let bad = self.dead_letters.is_some().then_some(&mut self.bad);
            let mut decoded = self.decoder.decode(&self.chunk, bad)?;
            for (&target, rows) in &mut decoded {
                let mut wishes = std::mem::take(&mut rows.watch.wishes);
                wishes.truncation &= !self.truncated.contains(&target);
                self.wishes.extend((!wishes.is_empty()).then_some((target, wishes)));
            }
            if !self.wishes.is_empty() || self.decoder.targets.tables().len() > self.table_count {
                return Ok(None);
            }
            let bad_count = self.bad.len();
            let batches = self.batches(decoded)?;
            if self.bad.len() == bad_count {
                return Ok(Some(batches));
            }
        }
    }

    /// With dead letters, also finds the messages that have a row which its table would refuse.
    fn batches(&mut self, decoded: Decoded) -> Result<Vec<SourceBatch>> {
        let (targets, mut batches) = (&self.decoder.targets, Vec::new());
        for (target, mut rows) in decoded {
            let taken = rows.take(&targets.options)?.zip(targets.list[target].table.as_ref());
            let Some(((text, kinds, gaps), table)) = taken else { continue };
            let mut batch = SourceBatch {
                table: table.name().into(),
                schema_id: table.schema().id,
                rows: text.rows,
                kinds: Some(kinds),
                gaps: (targets.dialect != Dialect::Plain).then_some(gaps),
                origin: self.chunk.origin(&text.lines),
            };
            if self.dead_letters.is_some() {
                for (row, error) in refused_rows(&RowScreen::new(table.store())?, &mut batch)? {
                    self.bad.entry(text.lines[row] as usize).or_insert(error);
                }
            }
            batches.push(batch);
        }
        Ok(batches)
    }

    fn set_aside(&mut self) -> Result<()> {
        let Some(letters) = &mut self.dead_letters else { return Ok(()) };
        for (index, error) in std::mem::take(&mut self.bad) {
            let message = self.chunk.get(index);
            let place = (&*message.input.name, message.unit(), message.number);
            letters.add_message(place, &error, message.key, message.value)?;
        }
        letters.sync()
    }
}

impl Source for ChangeSource {
    fn next_event(&mut self, max_row_count: usize) -> Result<SourceEvent> {
        if !self.is_pending {
            match std::mem::replace(&mut self.feed_state, FeedState::Open) {
                FeedState::Open => {}
                FeedState::EndOfFile => return Ok(SourceEvent::EndOfFile),
                FeedState::End => {
                    self.decoder.targets.warn_of_unused_flags();
                    return Ok(SourceEvent::End);
                }
            }
            self.chunk.reset(max_row_count, self.chunk_size_bytes);
            self.truncated.clear();
            self.feed_state = self.feed.fill(&mut self.chunk)?;
            self.is_pending = true;
        }
        let Some(batches) = self.decode()? else { return Ok(SourceEvent::EndOfStage) };
        self.set_aside()?;
        self.is_pending = false;
        let Targets { sources, dialect, .. } = &self.decoder.targets;
        let position = self.feed.position().map(|own| sources.added_to(&own, *dialect));
        let earlier = std::mem::replace(&mut self.position, position.transpose()?);
        let is_idle = self.chunk.len() == 0 && self.feed_state == FeedState::Open;
        Ok(match is_idle && earlier == self.position {
            true => SourceEvent::Idle,
            false => SourceEvent::Batches(batches),
        })
    }

    fn next_stage(&mut self) -> Result<Stage> {
        let (targets, mut truncated) = (&mut self.decoder.targets, Vec::new());
        for (target, wishes) in std::mem::take(&mut self.wishes) {
            if !wishes.columns.is_empty() {
                targets.grant(target, &wishes)?;
            }
            if wishes.truncation {
                self.truncated.insert(target);
                truncated.extend(targets.list[target].table.clone());
            }
        }
        let tables = targets.tables();
        self.table_count = tables.len();
        Ok(Stage { tables, truncated })
    }

    fn position(&self) -> Option<String> {
        self.position.clone()
    }

    fn resume(&mut self, position: Option<&str>) -> Result<()> {
        let format = self.decoder.targets.dialect.flags();
        position.iter().try_for_each(|text| check_format(text, Some(format)))?;
        self.feed.resume(position)?;
        self.decoder.targets.sources =
            position.map(SourceTables::of_position).transpose()?.unwrap_or_default();
        Ok(())
    }

    fn stop_reading(&mut self) -> bool {
        // A pipe's last chunk cannot be read again either.
        self.feed.stop_reading() || self.is_pending && self.feed.position().is_none()
    }
}
