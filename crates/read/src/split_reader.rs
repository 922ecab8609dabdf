use std::sync::Arc;
use std::vec::IntoIter;

use alluvium_core::{DataFileMeta, Result};
use alluvium_format::{DataFileReader, PickedRows, RecordLayout, TableStore};
use alluvium_mergetree::{
    BucketSource, KeyedFile, MergedRows, Merger, Retracts, Section, split_into_sections,
};

use crate::Split;

/// The rows of one split. Files are opened as their turn comes.
#[derive(Debug)]
pub(crate) enum SplitReader {
    /// With a key: each section of overlapping files is merged.
    Merging {
        merger: Merger,
        source: Arc<BucketSource>,
        sections: IntoIter<Section>,
        open: Option<Box<MergedRows>>,
    },
    /// Without one: the files follow one another.
    Concatenating {
        store: Arc<TableStore>,
        layout: RecordLayout,
        source: Arc<BucketSource>,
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
        let source = BucketSource::stored(store, split.bucket, &split.vector_files)?;
        let (files, layout) = (split.files.into_iter(), layout.clone());
        if !layout.has_key() {
            return Ok(Self::Concatenating {
                store: store.clone(),
                layout,
                source,
                files,
                open: None,
            });
        }
        let key_types = layout.key_types();
        let files: Vec<_> =
            files.map(|file| KeyedFile::new(file, &key_types)).collect::<Result<_>>()?;
        let sections = match store.options().has_one_record_per_key()
            && files.iter().all(|file| file.meta.level > 0)
        {
            true => files.into_iter().map(Section::from).collect(),
            false => split_into_sections(files),
        };
        Ok(Self::Merging {
            merger: Merger::new(store, layout)?,
            source,
            sections: sections.into_iter(),
            open: None,
        })
    }

    pub(crate) fn next_rows(&mut self) -> Result<Option<PickedRows>> {
        loop {
            match self {
                Self::Merging { merger, source, sections, open } => {
                    if let Some(merged) = open
                        && let Some(rows) = merged.next_rows()?
                    {
                        return Ok(Some(rows));
                    }
                    *open = None;
                    let Some(section) = sections.next() else { return Ok(None) };
                    *open = Some(merger.merge_section(source, &section, Retracts::Drop)?.into());
                }
                Self::Concatenating { store, layout, source, files, open } => {
                    if let Some(reader) = open
                        && let Some(batch) = reader.next_batch()?
                    {
                        return Ok(Some(PickedRows::all(batch)));
                    }
                    *open = None;
                    let Some(file) = files.next() else { return Ok(None) };
                    let reader = DataFileReader::open(store, &source.bucket, &file, layout)?;
                    *open = Some(reader.without_deleted(&source.vectors, &file).into());
                }
            }
        }
    }
}
