use std::sync::Arc;
use std::vec::IntoIter;

use alluvium_core::{BucketId, DataFileMeta, Result};
use alluvium_format::{DataFileReader, PickedRows, RecordLayout, TableStore};
use alluvium_mergetree::{KeyedFile, MergedRows, Merger, Retracts, Section, split_into_sections};

use crate::Split;

/// The rows of one split. Files are opened as their turn comes.
#[derive(Debug)]
pub(crate) enum SplitReader {
    /// With a key: each section of overlapping files is merged.
    Merging {
        merger: Merger,
        bucket: BucketId,
        sections: IntoIter<Section>,
        open: Option<Box<MergedRows>>,
    },
    /// Without one: the files follow one another.
    Concatenating {
        store: Arc<TableStore>,
        layout: RecordLayout,
        bucket: BucketId,
        files: IntoIter<Arc<DataFileMeta>>,
        open: Option<Box<DataFileReader>>,
    },
}

impl SplitReader {
    pub(crate) fn new(
        store: &Arc<TableStore>,
        layout: &RecordLayout,
        split: Split,
    ) -> Result<Self> {
        let (bucket, files, layout) = (split.bucket, split.files.into_iter(), layout.clone());
        if !layout.has_key() {
            return Ok(Self::Concatenating {
                store: store.clone(),
                layout,
                bucket,
                files,
                open: None,
            });
        }
        let key_types = layout.key_types();
        let files = files.map(|file| KeyedFile::new(file, &key_types)).collect::<Result<_>>()?;
        let sections = split_into_sections(files).into_iter();
        Ok(Self::Merging { merger: Merger::new(store, layout)?, bucket, sections, open: None })
    }

    pub(crate) fn next_rows(&mut self) -> Result<Option<PickedRows>> {
        loop {
            match self {
                Self::Merging { merger, bucket, sections, open } => {
                    if let Some(merged) = open
                        && let Some(rows) = merged.next_rows()?
                    {
                        return Ok(Some(rows));
                    }
                    *open = None;
                    let Some(section) = sections.next() else { return Ok(None) };
                    *open = Some(merger.merge_section(bucket, &section, Retracts::Drop)?.into());
                }
                Self::Concatenating { store, layout, bucket, files, open } => {
                    if let Some(reader) = open
                        && let Some(batch) = reader.next_batch()?
                    {
                        return Ok(Some(PickedRows::all(batch)));
                    }
                    *open = None;
                    let Some(file) = files.next() else { return Ok(None) };
                    *open = Some(DataFileReader::open(store, bucket, &file, layout)?.into());
                }
            }
        }
    }
}
