use std::sync::Arc;
use std::time::Instant;

use alluvium_core::{BucketId, DataFileMeta, Result};
use alluvium_format::BackgroundTask;
use alluvium_mergetree::{KeyedFile, Levels, Retracts};

use super::task::{CompactionTask, TaskOutput};
use super::universal::{self, Pick, RunShape};
use super::{CompactionResult, CompactionScope};
use crate::bucket_writer::WriterSetup;

/// One bucket's levels and its running compaction.
#[derive(Debug)]
pub(crate) struct Compactor {
    setup: WriterSetup,
    bucket: BucketId,
    levels: Levels,
    running: Option<BackgroundTask<TaskOutput>>,
    last_full_start: Option<Instant>,
}

impl Compactor {
    pub(crate) fn new(
        setup: &WriterSetup,
        bucket: &BucketId,
        files: &[Arc<DataFileMeta>],
    ) -> Result<Self> {
        let mut compactor = Self {
            setup: WriterSetup { cancellation: setup.cancellation.child(), ..setup.clone() },
            bucket: bucket.clone(),
            levels: Levels::new(setup.store.options().compaction.level_count),
            running: None,
            last_full_start: None,
        };
        compactor.replace_files(&[], files)?;
        Ok(compactor)
    }

    pub(crate) fn add_level0(&mut self, files: &[Arc<DataFileMeta>]) -> Result<()> {
        self.replace_files(&[], files)
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = &Arc<DataFileMeta>> {
        self.levels.runs().flat_map(|run| run.run.files()).map(|file| &file.meta)
    }

    pub(crate) fn run_count(&self) -> usize {
        self.levels.run_count()
    }

    pub(crate) fn is_running(&self) -> bool {
        self.running.is_some()
    }

    /// Starts a compaction, unless one is running or there is nothing to do.
    pub(crate) fn start(&mut self, scope: CompactionScope) {
        if self.is_running() {
            return;
        }
        let Some(pick) = self.pick(scope) else { return };
        let is_everything = pick.run_count == self.levels.run_count();
        if is_everything {
            self.last_full_start = Some(Instant::now());
        }
        let runs = self.levels.runs().take(pick.run_count);
        let task = CompactionTask {
            setup: self.setup.clone(),
            bucket: self.bucket.clone(),
            files: runs.flat_map(|run| run.run.files()).cloned().collect(),
            output_level: pick.output_level,
            // An older run that stays behind may hold a key that a retraction hides.
            retracts: if is_everything { Retracts::Drop } else { Retracts::Keep },
        };
        self.running = Some(self.setup.store.context().spawn_background(|| task.run()));
    }

    /// Applies the running compaction's result to the levels, if it has ended or `wait` is set.
    pub(crate) fn collect(&mut self, wait: bool) -> Result<CompactionResult> {
        let Some(task) = self.running.take_if(|task| wait || task.is_done()) else {
            return Ok(CompactionResult::default());
        };
        let TaskOutput { before, mut upgraded, rewritten } = task.wait()?;
        upgraded.extend(rewritten.keep());
        self.replace_files(&before, &upgraded)?;
        Ok(CompactionResult { before, after: upgraded })
    }

    fn pick(&self, scope: CompactionScope) -> Option<Pick> {
        let runs = self.levels.runs();
        let runs: Vec<_> = runs
            .map(|run| RunShape { level: run.level, size_bytes: run.run.size_bytes() })
            .collect();
        let (options, top_level) =
            (&self.setup.store.options().compaction, self.levels.top_level());
        let is_full_due = (options.full_interval).is_some_and(|interval| {
            self.last_full_start.is_none_or(|start| start.elapsed() > interval)
        });
        match scope {
            CompactionScope::AsNeeded => universal::pick(&runs, top_level, options, is_full_due),
            CompactionScope::Full => universal::pick_full(&runs, top_level, options),
        }
    }

    fn replace_files(
        &mut self,
        removed: &[Arc<DataFileMeta>],
        added: &[Arc<DataFileMeta>],
    ) -> Result<()> {
        let key_types = self.setup.store.layout().key_types();
        let added = added.iter().map(|file| KeyedFile::new(file.clone(), &key_types));
        self.levels.replace(removed, added.collect::<Result<_>>()?)
    }
}

impl Drop for Compactor {
    fn drop(&mut self) {
        // Waiting lets the task delete its files before the process can end.
        self.setup.cancellation.cancel();
        drop(self.running.take().map(BackgroundTask::wait));
    }
}
