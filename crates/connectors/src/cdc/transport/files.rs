use std::ops::Range;

use alluvium_core::{Error, Result};
use alluvium_text::{InputOptions, LineReader, Next, RecordLimit};

use super::{Feed, FeedState, Messages};
use crate::cdc::StreamState;
use crate::files::input::Input;
use crate::files::input_queue::InputQueue;
use crate::resume::file_log::LogDirectory;
use crate::{InputProgress, Inputs};

/// The JSON values of files and pipes. A named job counts messages where it otherwise counts rows.
pub(crate) struct FileFeed {
    options: InputOptions,
    record_limit: RecordLimit,
    queue: InputQueue,
    open: Option<(super::Input, LineReader)>,
    /// Messages at the start of the open input that the job has committed already.
    skip_count: u64,
    /// The chunk has the last messages of its file.
    is_finishing: bool,
    /// How many messages the job has had in all its runs.
    message_count: u64,
    /// The count at which to end.
    end_count: u64,
}

impl FileFeed {
    pub(crate) fn new(inputs: Inputs, progress: InputProgress, log: Option<LogDirectory>) -> Self {
        Self {
            options: inputs.options,
            record_limit: inputs.record_limit,
            queue: InputQueue::new(inputs.list, progress, log),
            open: None,
            skip_count: 0,
            is_finishing: false,
            message_count: 0,
            end_count: u64::MAX,
        }
    }

    /// Ends at a position of a job of several tables.
    pub(crate) fn ending_at(self, position: &str) -> Result<Self> {
        Ok(Self { end_count: message_count_at(Some(position))?, ..self })
    }

    fn open(&self, input: Input) -> Result<(super::Input, LineReader)> {
        let name = input.name.clone();
        let lines =
            LineReader::new(self.queue.progress.counting(input.into_bytes()?), &self.options);
        let lines =
            lines.map_err(|error| error.context(&name))?.of_json().limited_to(self.record_limit);
        Ok((super::Input { name, partition: None, has_siblings: false }, lines))
    }

    /// Says whether the input has ended.
    fn read(
        &mut self,
        input: &super::Input,
        lines: &mut LineReader,
        chunk: &mut Messages,
    ) -> Result<bool> {
        while !chunk.is_full() && self.message_count < self.end_count {
            match lines.next_bytes() {
                Ok(Next::Line((bytes, _))) if bytes.trim_ascii().is_empty() => {}
                Ok(Next::Line(_)) if self.skip_count > 0 => self.skip_count -= 1,
                Ok(Next::Line((bytes, line))) => {
                    chunk.push(input, line, b"", bytes.trim_ascii());
                    self.message_count += 1;
                }
                Ok(Next::Idle) => break,
                Ok(Next::End) if self.skip_count > 0 => {
                    return Err(Error::invalid_argument(format!(
                        "the job has committed more messages of {} than that has now",
                        input.name
                    )));
                }
                Ok(Next::End) => return Ok(true),
                Err(error) => {
                    let line = lines.line_number();
                    return Err(error.context(format!("{}, line {line}", input.name)));
                }
            }
        }
        Ok(false)
    }
}

impl Feed for FileFeed {
    fn fill(&mut self, chunk: &mut Messages) -> Result<FeedState> {
        if self.message_count >= self.end_count {
            return Ok(FeedState::End);
        }
        let (input, mut lines) = match self.open.take() {
            Some(open) => open,
            None => match self.queue.start_next()? {
                Some(input) => self.open(input)?,
                None => return Ok(FeedState::End),
            },
        };
        let has_ended = self.read(&input, &mut lines, chunk)?;
        if !has_ended {
            self.open = Some((input, lines));
            return Ok(FeedState::Open);
        }
        self.is_finishing = true;
        Ok(if self.queue.has_more() { FeedState::EndOfFile } else { FeedState::End })
    }

    fn consume(&mut self, chunk: &Messages, indices: Range<usize>) -> Result<()> {
        if !indices.is_empty() {
            self.queue.add_records(indices.len())?;
        }
        if indices.end == chunk.len() && std::mem::take(&mut self.is_finishing) {
            self.queue.finish_input()?;
        }
        Ok(())
    }

    fn position(&self) -> Option<String> {
        self.queue.position()
    }

    fn resume(&mut self, position: Option<&str>, furthest: Option<&str>) -> Result<()> {
        self.skip_count = self.queue.resume(position, furthest, &self.options)?;
        self.message_count = message_count_at(position)?;
        Ok(())
    }

    fn stop_reading(&mut self) -> bool {
        self.queue.stop() && self.open.is_some()
    }
}

fn message_count_at(position: Option<&str>) -> Result<u64> {
    let state = position.map(StreamState::of_position).transpose()?;
    Ok(state.and_then(|state| state.message_count).unwrap_or(0))
}
