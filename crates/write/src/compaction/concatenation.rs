//! Compaction without keys: small files are joined, one after another.

use std::collections::HashSet;
use std::sync::Arc;

use alluvium_core::batch::PickedRows;
use alluvium_core::options::TableOptions;
use alluvium_core::{
    BucketId, Cancellation, DataFileMeta, DeletionVectorFile, Error, FileSource, Result,
};
use alluvium_format::{DataFile, DataFileReader, NewFiles, RollingWriter, TableLayout};
use alluvium_io::BackgroundTask;

use super::{CompactionResult, CompactionScope};

pub(super) type Files = Vec<Arc<DataFileMeta>>;

/// Joins groups of one bucket's files in the background. Dropping it deletes what it wrote.
#[derive(Debug)]
pub(super) struct Concatenation {
    inputs: Files,
    cancellation: Cancellation,
    task: Option<BackgroundTask<NewFiles>>,
}

/// A file with a deletion vector is left alone, as only Java updates the vectors of such tables.
pub(super) fn is_worth_joining(
    file: &DataFileMeta,
    deletion_vector_files: &[Arc<DeletionVectorFile>],
    options: &TableOptions,
) -> bool {
    !deletion_vector_files.iter().any(|vectors| vectors.covers(file))
        && file.row_count < options.file.target_row_count
        && (file.file_size_bytes as f64)
            < options.file.target_size_bytes as f64 * options.compaction.small_file_ratio
}

/// Cuts small files into consecutive packs of twice the target size. What remains is a pack too
/// once it has enough files.
pub(super) fn packs(
    files: &[Arc<DataFileMeta>],
    options: &TableOptions,
    scope: CompactionScope,
) -> Vec<Files> {
    let mut packs = Vec::new();
    let mut pack = Vec::new();
    let mut size_bytes = 0;
    for file in files {
        pack.push(file.clone());
        size_bytes += file.file_size_bytes;
        if pack.len() > 1 && size_bytes >= options.file.target_size_bytes.saturating_mul(2) {
            packs.push(std::mem::take(&mut pack));
            size_bytes = 0;
        }
    }
    let min_count =
        if scope == CompactionScope::Full { 2 } else { options.compaction.min_file_count.max(2) };
    packs.extend(Some(pack).filter(|rest| rest.len() >= min_count));
    packs
}

/// Gives a pack of its own to each other file that a full compaction must not leave: one with delta
/// encodings, which older Java releases misread, or any under `compaction.force-rewrite-all-files`.
pub(super) fn add_rewrites(
    packs: &mut Vec<Files>,
    table: &TableLayout,
    bucket: &BucketId,
    files: &[Arc<DataFileMeta>],
    deletion_vector_files: &[Arc<DeletionVectorFile>],
) -> Result<()> {
    let packed: HashSet<_> = packs.iter().flatten().map(|file| file.file_name.clone()).collect();
    let is_forced = table.options().compaction.force_rewrite_all_files;
    for file in files.iter().filter(|file| !packed.contains(&file.file_name)) {
        if !is_forced && !DataFile::is_delta_encoded(table, bucket, file)? {
            continue;
        }
        if deletion_vector_files.iter().any(|vectors| vectors.covers(file)) {
            return Err(Error::unsupported(format!(
                "{}: {} must be rewritten, and has a deletion vector that only Java updates; compact the table with Java Paimon 2.1 or later",
                table.bucket_label(bucket),
                file.file_name
            )));
        }
        packs.push(vec![file.clone()]);
    }
    Ok(())
}

impl Concatenation {
    /// Each pack's rows stay in their order, and in files of their own.
    pub(super) fn start(
        table: &Arc<TableLayout>,
        bucket: &BucketId,
        packs: Vec<Files>,
        cancellation: &Cancellation,
    ) -> Option<Self> {
        let inputs = Some(packs.concat()).filter(|inputs| !inputs.is_empty())?;
        let cancellation = cancellation.child();
        let context = table.context();
        let table = table.clone();
        let bucket = bucket.clone();
        let cancelled = cancellation.clone();
        let task = context.spawn_background(move || {
            let mut writer = RollingWriter::new(&table, &bucket, 0, FileSource::Compact);
            for pack in packs {
                for file in pack {
                    cancelled.check()?;
                    let mut reader =
                        DataFileReader::open(&table, &bucket, &file, table.record_layout())?;
                    while let Some(records) = reader.next_batch()? {
                        cancelled.check()?;
                        writer.write(&PickedRows::all(records))?;
                    }
                }
                writer.roll()?;
            }
            writer.finish()
        });
        Some(Self { inputs, cancellation, task: Some(task) })
    }

    pub(super) fn is_done(&self) -> bool {
        self.task.as_ref().is_none_or(BackgroundTask::is_done)
    }

    pub(super) fn wait(mut self) -> Result<CompactionResult> {
        let after = self.task.take().map(BackgroundTask::wait).transpose()?.map(NewFiles::keep);
        Ok(CompactionResult {
            before: std::mem::take(&mut self.inputs),
            after: after.unwrap_or_default(),
            changelog: Vec::new(),
        })
    }
}

impl Drop for Concatenation {
    fn drop(&mut self) {
        self.cancellation.cancel();
        drop(self.task.take().map(BackgroundTask::wait));
    }
}
