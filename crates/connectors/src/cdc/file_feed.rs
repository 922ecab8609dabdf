use std::io::Read;

use alluvium_core::{Cancellation, Error, Result};

use super::feed::{self, Feed, FeedState, Messages};
use crate::input::{Content, Input};
use crate::ledger::Ledger;
use crate::text::{LineReader, Next};
use crate::{InputOptions, InputProgress, Inputs};

/// The JSON values of files and pipes. A named job counts messages where it otherwise counts rows.
pub(crate) struct FileFeed {
    options: InputOptions,
    unopened: std::vec::IntoIter<Input>,
    open: Option<(feed::Input, LineReader)>,
    /// Silences the open input, if it is a pipe.
    pipe_switch: Option<Cancellation>,
    is_stopped: bool,
    ledger: Option<Ledger>,
    /// Messages at the start of the open input that the job has committed already.
    skip_count: u64,
    progress: InputProgress,
}

impl FileFeed {
    pub(crate) fn new(inputs: Inputs, progress: InputProgress) -> Self {
        Self {
            options: inputs.options,
            unopened: inputs.list.into_iter(),
            open: None,
            pipe_switch: None,
            is_stopped: false,
            ledger: None,
            skip_count: 0,
            progress,
        }
    }

    fn open(&mut self, input: Input) -> Result<(feed::Input, LineReader)> {
        self.ledger.iter_mut().try_for_each(|ledger| ledger.start_file(&input))?;
        self.pipe_switch = None;
        let bytes: Box<dyn Read + Send> = match input.content {
            Content::Pipe(pipe) => {
                self.pipe_switch = Some(pipe.stop_switch());
                Box::new(pipe)
            }
            _ => Box::new(input.open_file()?),
        };
        let lines = LineReader::new(self.progress.counting(bytes), &self.options);
        let lines = lines.map_err(|error| error.context(&input.name))?.of_json();
        Ok((feed::Input { name: input.name, topic: None, has_siblings: false }, lines))
    }

    /// Says whether the input has ended.
    fn read(
        &mut self,
        input: &feed::Input,
        lines: &mut LineReader,
        chunk: &mut Messages,
    ) -> Result<bool> {
        while !chunk.is_full() {
            match lines.next_bytes() {
                Ok(Next::Line((bytes, _))) if bytes.trim_ascii().is_empty() => {}
                Ok(Next::Line(_)) if self.skip_count > 0 => self.skip_count -= 1,
                Ok(Next::Line((bytes, line))) => chunk.push(input, line, b"", bytes.trim_ascii()),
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
        let (input, mut lines) = match self.open.take() {
            Some(open) => open,
            None => match self.unopened.next() {
                Some(input) => self.open(input)?,
                None => return Ok(FeedState::End),
            },
        };
        let has_ended = self.read(&input, &mut lines, chunk)?;
        if let Some(ledger) = self.ledger.as_mut().filter(|_| chunk.len() > 0) {
            ledger.add_rows(chunk.len())?;
        }
        if !has_ended {
            self.open = Some((input, lines));
            return Ok(FeedState::Open);
        }
        self.ledger.iter_mut().try_for_each(Ledger::finish_file)?;
        let is_last = self.is_stopped || self.unopened.len() == 0;
        Ok(if is_last { FeedState::End } else { FeedState::EndOfFile })
    }

    fn position(&self) -> Option<String> {
        self.ledger.as_ref().map(Ledger::position)
    }

    fn resume(&mut self, position: Option<&str>) -> Result<()> {
        let mut inputs: Vec<_> = self.unopened.by_ref().collect();
        let (ledger, skip_count) = Ledger::resume(position, &mut inputs, &self.options)?;
        self.progress.leave(inputs.iter().filter_map(Input::size_bytes).sum());
        (self.ledger, self.skip_count, self.unopened) =
            (Some(ledger), skip_count, inputs.into_iter());
        Ok(())
    }

    fn stop_reading(&mut self) -> bool {
        self.is_stopped = true;
        self.pipe_switch.as_ref().inspect(|switch| switch.cancel()).is_some() && self.open.is_some()
    }
}
