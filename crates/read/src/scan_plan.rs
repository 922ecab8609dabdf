use std::ops::Range;
use std::sync::Arc;

use alluvium_core::{BucketId, DataFileMeta, Result, arrow_schema};
use alluvium_format::TableStore;
use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use crate::output::Output;
use crate::piece::Piece;
use crate::pruning::Pruner;
use crate::table_read::Threads;
use crate::{Pruning, Split, TableRead};

/// A batch read that is planned. It can be read more than once, and in parts.
#[derive(Debug)]
pub struct ScanPlan {
    content: Content,
    pruning: Pruning,
}

#[derive(Debug)]
enum Content {
    Pieces(Arc<TableStore>, Vec<Piece>, Output),
    Metadata(RecordBatch),
}

/// Files that can be read apart from all others. Without a key, one file.
#[derive(Debug)]
pub struct Part<'a> {
    /// The partition and bucket that all the files are in.
    pub bucket: &'a BucketId,
    /// Several only if their keys overlap.
    pub files: Vec<&'a DataFileMeta>,
}

impl ScanPlan {
    pub(crate) fn of_pieces(pruner: &Pruner, pieces: Vec<Piece>, output: Output) -> Self {
        Self {
            content: Content::Pieces(pruner.store().clone(), pieces, output),
            pruning: pruner.report,
        }
    }

    pub(crate) fn of_rows(rows: RecordBatch) -> Self {
        Self { content: Content::Metadata(rows), pruning: Pruning::default() }
    }

    /// The schema of every batch.
    pub fn schema(&self) -> SchemaRef {
        match &self.content {
            Content::Pieces(_, _, output) => arrow_schema(&output.fields),
            Content::Metadata(rows) => rows.schema(),
        }
    }

    /// What planning has passed over. Records are skipped only later: see [`TableRead::pruning`].
    pub fn pruning(&self) -> Pruning {
        self.pruning
    }

    /// In reading order. A table of metadata has none.
    pub fn parts(&self) -> Vec<Part<'_>> {
        match &self.content {
            Content::Pieces(_, pieces, _) => pieces
                .iter()
                .map(|piece| Part { bucket: piece.bucket(), files: piece.files() })
                .collect(),
            Content::Metadata(_) => Vec::new(),
        }
    }

    /// The schema that its rows have, and its pieces, joined within each bucket up to about this
    /// size. A table of metadata has neither.
    pub fn splits(&self, target_size_bytes: u64) -> Option<(i64, Vec<Split>)> {
        let Content::Pieces(store, pieces, _) = &self.content else { return None };
        let (mut splits, mut size_bytes) = (Vec::<Split>::new(), 0);
        for piece in pieces {
            let next = piece.to_split()?;
            let next_size_bytes: u64 = next.files.iter().map(|file| file.file_size_bytes).sum();
            size_bytes += next_size_bytes;
            match splits.last_mut() {
                Some(last) if last.bucket == next.bucket && size_bytes <= target_size_bytes => {
                    last.files.extend(next.files);
                }
                _ => {
                    size_bytes = next_size_bytes;
                    splits.push(next);
                }
            }
        }
        Some((store.schema().id, splits))
    }

    /// The most rows that it can have, and whether it has exactly those.
    pub fn row_count(&self) -> (usize, bool) {
        match &self.content {
            Content::Pieces(store, pieces, output) => {
                let is_exact = output.predicate.passes_all()
                    && pieces.iter().all(|piece| piece.keeps_every_record(store));
                (
                    (self.pruning.records.total as usize).min(output.limit.unwrap_or(usize::MAX)),
                    is_exact,
                )
            }
            Content::Metadata(rows) => (rows.num_rows(), true),
        }
    }

    /// Data files are opened as the batches are taken.
    pub fn read(&self) -> Result<TableRead> {
        self.read_parts(0..self.parts().len(), Threads::Shared)
    }

    /// The limit applies to each such read.
    pub fn read_parts(&self, parts: Range<usize>, threads: Threads) -> Result<TableRead> {
        match &self.content {
            Content::Pieces(store, pieces, output) => TableRead::start(
                store,
                self.pruning,
                pieces[parts].to_vec(),
                output.clone(),
                threads,
            ),
            Content::Metadata(rows) => Ok(TableRead::of_batch(rows.clone())),
        }
    }
}
