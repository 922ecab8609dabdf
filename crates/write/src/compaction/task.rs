//! Carries out one compaction:
//!
//! 1. Split the files into sections that do not overlap.
//! 2. Upgrade a file that overlaps nothing: only its level changes, in the manifest. A small one
//!    is rewritten instead if it has a neighbour to be joined with.
//! 3. Merge and rewrite the rest. An output file never spans an upgraded one, as the two would
//!    overlap in one level.

use std::sync::Arc;

use alluvium_core::{BucketId, DataFileMeta, FileSource, Result};
use alluvium_format::{NewFiles, RollingWriter};
use alluvium_mergetree::{KeyedFile, Retracts, Section, split_into_sections};

use crate::bucket_writer::WriterSetup;

pub(super) struct CompactionTask {
    pub setup: WriterSetup,
    pub bucket: BucketId,
    pub files: Vec<KeyedFile>,
    pub output_level: u32,
    pub retracts: Retracts,
}

#[derive(Debug)]
pub(super) struct TaskOutput {
    pub before: Vec<Arc<DataFileMeta>>,
    pub upgraded: Vec<Arc<DataFileMeta>>,
    pub rewritten: NewFiles,
}

impl CompactionTask {
    pub(super) fn run(mut self) -> Result<TaskOutput> {
        let sections = split_into_sections(std::mem::take(&mut self.files));
        let store = &self.setup.store;
        let mut writer =
            RollingWriter::new(store, &self.bucket, self.output_level, FileSource::Compact);
        let (mut before, mut upgraded) = (Vec::new(), Vec::new());
        for group in
            sections.chunk_by(|left, right| !self.stands_alone(left) && !self.stands_alone(right))
        {
            let only_file =
                group[0].only_file().filter(|_| group.len() == 1).map(|file| &file.meta);
            match only_file.filter(|file| !self.must_rewrite(file)) {
                Some(file) if file.level == self.output_level => {}
                Some(file) => {
                    before.push(file.clone());
                    upgraded.push(Arc::new(DataFileMeta {
                        level: self.output_level,
                        ..(**file).clone()
                    }));
                }
                None => {
                    before.extend(
                        group.iter().flat_map(Section::files).map(|file| file.meta.clone()),
                    );
                    self.rewrite(group, &mut writer)?;
                }
            }
        }
        tracing::info!(
            "compaction: {} to level {} rewrote {} files and upgraded {}",
            store.bucket_label(&self.bucket),
            self.output_level,
            before.len() - upgraded.len(),
            upgraded.len(),
        );
        Ok(TaskOutput { before, upgraded, rewritten: writer.finish()? })
    }

    fn stands_alone(&self, section: &Section) -> bool {
        let options = self.setup.store.options();
        let min_size_bytes =
            options.file.target_size_bytes as f64 * options.compaction.small_file_ratio;
        section.only_file().is_some_and(|file| file.meta.file_size_bytes as f64 >= min_size_bytes)
    }

    /// Readers trust the top level to hold no retractions, and a level may have a format of its own.
    fn must_rewrite(&self, file: &DataFileMeta) -> bool {
        let options = self.setup.store.options();
        self.retracts == Retracts::Drop && file.delete_row_count != Some(0)
            || options.compaction.force_rewrite_all_files
            || !options.file.may_move(&file.file_name, self.output_level)
    }

    fn rewrite(&self, sections: &[Section], writer: &mut RollingWriter) -> Result<()> {
        for section in sections {
            self.setup.cancellation.check()?;
            let mut merged =
                self.setup.merger.merge_section(&self.bucket, section, self.retracts)?;
            while let Some(rows) = merged.next_rows()? {
                self.setup.cancellation.check()?;
                writer.write(&rows)?;
            }
        }
        writer.roll()
    }
}
