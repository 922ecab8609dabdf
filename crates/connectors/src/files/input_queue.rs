//! The files and pipes that a job has yet to read, and its place among them.

use alluvium_core::{Cancellation, Error, Result};
use alluvium_text::InputOptions;

use super::input::{Content, Input};
use crate::InputProgress;
use crate::resume::file_log::LogDirectory;
use crate::resume::ingested_files::IngestedFiles;

pub(crate) struct InputQueue {
    unopened: std::vec::IntoIter<Input>,
    /// Silences the open input, if it is a pipe.
    pipe_switch: Option<Cancellation>,
    is_stopped: bool,
    /// What has been read so far, known only in a named job.
    ingested: Option<IngestedFiles>,
    /// Where a named job keeps its list of files.
    log: Option<LogDirectory>,
    pub progress: InputProgress,
}

impl InputQueue {
    pub(crate) fn new(
        inputs: Vec<Input>,
        progress: InputProgress,
        log: Option<LogDirectory>,
    ) -> Self {
        Self {
            unopened: inputs.into_iter(),
            pipe_switch: None,
            is_stopped: false,
            ingested: None,
            log,
            progress,
        }
    }

    /// Leaves out the files that the job has finished. Returns how many records at the start of the
    /// next one it has committed already.
    pub(crate) fn resume(
        &mut self,
        position: Option<&str>,
        furthest: Option<&str>,
        options: &InputOptions,
    ) -> Result<u64> {
        let mut inputs: Vec<_> = self.unopened.by_ref().collect();
        let log = self.log.clone().ok_or_else(|| Error::internal("only a job resumes"))?;
        let (ingested, skip_count) =
            IngestedFiles::resume(log, position, furthest, &mut inputs, options)?;
        self.progress.leave(inputs.iter().filter_map(Input::size_bytes).sum());
        self.ingested = Some(ingested);
        self.unopened = inputs.into_iter();
        Ok(skip_count)
    }

    pub(crate) fn position(&self) -> Option<String> {
        self.ingested.as_ref().map(IngestedFiles::position)
    }

    /// Whether the count that [`Self::resume`] has returned includes blank rows.
    pub(crate) fn counts_blank_rows(&self) -> bool {
        self.ingested.as_ref().is_none_or(IngestedFiles::counts_blank_rows)
    }

    pub(crate) fn start_next(&mut self) -> Result<Option<Input>> {
        let Some(input) = self.unopened.next() else { return Ok(None) };
        if let Some(ingested) = &mut self.ingested {
            ingested.start_file(&input)?;
        }
        self.pipe_switch = match &input.content {
            Content::Pipe(pipe) => Some(pipe.stop_switch()),
            _ => None,
        };
        Ok(Some(input))
    }

    /// Moves the position past this many rows or messages of the open input.
    pub(crate) fn add_records(&mut self, count: usize) -> Result<()> {
        self.ingested.as_mut().map_or(Ok(()), |ingested| ingested.add_rows(count))
    }

    pub(crate) fn finish_input(&mut self) -> Result<()> {
        self.ingested.as_mut().map_or(Ok(()), IngestedFiles::finish_file)
    }

    /// Whether another input is to be read after the open one.
    pub(crate) fn has_more(&self) -> bool {
        !self.is_stopped && self.unopened.len() > 0
    }

    /// Says whether the last input that was started is a pipe, whose buffer must still be drained.
    pub(crate) fn stop(&mut self) -> bool {
        self.is_stopped = true;
        if let Some(switch) = &self.pipe_switch {
            switch.cancel();
        }
        self.pipe_switch.is_some()
    }
}
